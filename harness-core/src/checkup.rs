//! Eleven questions to ask before an agent is left alone, answered from a harness's real parts.
//!
//! ```
//! # fn main() -> harness_core::Result<()> {
//! use harness_core::checkup::{Checkup, Question};
//!
//! let harness = harness_core::testing::builder().build()?;
//! let checkup = Checkup::of(&harness, &"Say hello".into())?;
//! assert_eq!((checkup.level(), checkup.is_met(Question::Resume)), (0, false));
//! # Ok(()) }
//! ```

use std::fmt;

use serde::Serialize;

use crate::{
    Contract, Harness, Limits, Result, Risk, ToolSpec,
    inspect::Description,
    text::{listed, printable},
    tool::Undo,
    update_state::UPDATE_STATE,
};

macro_rules! questions {
    ($($name:ident, $level:expr, $text:literal;)*) => {
        /// The questions, in order.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
        #[serde(rename_all = "snake_case")]
        #[non_exhaustive]
        pub enum Question {
            $(#[doc = $text] $name,)*
        }

        impl Question {
            const ALL: [Self; 11] = [$(Self::$name),*];

            /// The question in words.
            pub fn text(self) -> &'static str {
                match self { $(Self::$name => $text,)* }
            }

            /// The first level that needs a yes to it, if any does.
            pub fn level(self) -> Option<u8> {
                match self { $(Self::$name => $level,)* }
            }
        }
    };
}

questions! {
    Success, Some(1), "Is success defined before the run starts?";
    Context, Some(1), "Can the agent find its context without loading everything?";
    Tools, Some(1), "Does every tool have a purpose, a schema and a way to fail?";
    Decisions, Some(2), "Are decisions kept outside the conversation?";
    Evidence, Some(2), "Does finishing need evidence?";
    Permissions, Some(3), "Are risky actions guarded?";
    Bounds, Some(2), "Does every loop have a limit?";
    Resume, Some(3), "Can a run go on after an interruption?";
    Trace, Some(3), "Can every action be reconstructed?";
    Learning, None, "Can a failure improve a rule, tool, test, map or permission?";
    Undo, None, "Can the changes be undone?";
}

/// One question with its answer.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Item {
    /// The question.
    pub question: Question,
    /// Whether the answer is yes.
    pub yes: bool,
    /// What shows it, or what is missing.
    pub why: String,
}

/// The answers for one harness and contract. It prints as a checklist.
///
/// It sees which parts there are, and not how good they are or what a policy's code allows.
///
/// ```
/// use harness_core::{Contract, checkup::Checkup, testing};
///
/// let checkup = Checkup::of(&testing::builder().build()?, &Contract::new("Fix the build"))?;
/// println!("{checkup}");
/// assert_eq!(checkup.level(), 0);
/// # Ok::<_, harness_core::Error>(())
/// ```
///
/// | | Question | Yes when | Level |
/// |---|---|---|---|
/// | 1 | Is success defined before the run starts? | The contract has `done_when`. | 1 |
/// | 2 | Can the agent find its context without loading everything? | There is a source of context; for the command, the map. | 1 |
/// | 3 | Does every tool have a purpose, a schema and a way to fail? | There are tools, each with a description. | 1 |
/// | 4 | Are decisions kept outside the conversation? | `work_state` or `memory` is on. | 2 |
/// | 5 | Does finishing need evidence? | Every criterion has a verifier. | 2 |
/// | 6 | Are risky actions guarded? | Each change has an undo, an approval or a policy; for the command, `tools.allow` names no risky tool. | 3 |
/// | 7 | Does every loop have a limit? | `steps` and `verifications` are limited. | 2 |
/// | 8 | Can a run go on after an interruption? | The store is durable. | 3 |
/// | 9 | Can every action be reconstructed? | The store is durable, or there is a tracer. | 3 |
/// | 10 | Can a failure improve a rule, tool, test, map or permission? | The store is durable; for the command, `rules` is on. | |
/// | 11 | Can the changes be undone? | Every tool that changes something has an undo. | |
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Checkup {
    /// The eleven answers.
    pub items: Vec<Item>,
}

impl Checkup {
    /// Answers the questions, and runs nothing. It fails for a contract that the harness would refuse.
    pub fn of(harness: &Harness, contract: &Contract) -> Result<Self> {
        harness.check(contract)?;
        let bound = harness.shared.verifiers.bind_all(contract)?;
        let unchecked = contract
            .done_when
            .iter()
            .zip(bound)
            .filter(|(_, bound)| bound.is_none());
        let unchecked: Vec<_> = unchecked.map(|(criterion, _)| criterion.name()).collect();
        let parts = harness.describe();
        let item = |question| {
            let found = match question {
                Question::Tools if !harness.shared.has_own_tools => {
                    Err("there are no tools".into())
                }
                Question::Evidence if !unchecked.is_empty() => {
                    Err(format!("no verifier checks {}", listed(&unchecked)))
                }
                _ => answer(question, &parts, contract),
            };
            Item {
                question,
                yes: found.is_ok(),
                why: found.unwrap_or_else(|why| why),
            }
        };
        Ok(Self {
            items: Question::ALL.map(item).into(),
        })
    }

    /// Whether the answer to this question is yes.
    pub fn is_met(&self, question: Question) -> bool {
        self.items
            .iter()
            .any(|item| item.question == question && item.yes)
    }

    /// Replaces an answer with a no, for an application that knows more than a [`Description`] shows.
    pub fn deny(&mut self, question: Question, why: impl Into<String>) {
        if let Some(item) = self.items.iter_mut().find(|item| item.question == question) {
            item.yes = false;
            item.why = why.into();
        }
    }

    /// The highest level, from 0 to 3, that has a yes to all its questions and to those of the levels below.
    pub fn level(&self) -> u8 {
        let unmet = self
            .items
            .iter()
            .filter(|item| !item.yes)
            .filter_map(|item| item.question.level());
        unmet.min().map_or(3, |level| level - 1)
    }
}

fn answer(question: Question, parts: &Description, contract: &Contract) -> Result<String, String> {
    let either =
        |holds: bool, yes: String, no: &str| if holds { Ok(yes) } else { Err(no.to_owned()) };
    let tools = |pick: &dyn Fn(&ToolSpec) -> bool| {
        let names: Vec<_> = parts
            .tools
            .iter()
            .filter(|tool| pick(tool))
            .map(|tool| &*tool.name)
            .collect();
        (!names.is_empty()).then(|| listed(names))
    };
    let is_final = |tool: &ToolSpec| {
        tool.risk != Risk::Read
            && (tool.undo == Undo::None || (tool.undo == Undo::Workspace && !parts.workspace))
    };
    let criteria = contract.done_when.len();
    let in_memory = "runs are kept only in memory; give the harness a store";
    match question {
        Question::Success => either(
            criteria > 0,
            format!("criteria in `done_when`: {criteria}"),
            "the contract has no `done_when`",
        ),
        Question::Context => {
            let sources = format!("it is shown {}", listed(&parts.sources));
            either(
                !parts.sources.is_empty(),
                sources,
                "there is no project map or other source of context",
            )
        }
        Question::Tools => match tools(&|tool| tool.description.trim().is_empty()) {
            Some(names) => Err(format!("there is no description of {names}")),
            None => Ok(format!(
                "all {} are described, and their calls are validated",
                parts.tools.len()
            )),
        },
        Question::Decisions => {
            match tools(&|tool| matches!(&*tool.name, UPDATE_STATE | "remember")) {
                Some(names) => Ok(format!("the agent records them with {names}")),
                None => Err("neither `work_state` nor `memory` is on".into()),
            }
        }
        Question::Evidence => either(
            criteria > 0,
            "every criterion has a verifier".into(),
            "nothing is checked",
        ),
        Question::Permissions => {
            let unasked = |tool: &ToolSpec| {
                !contract
                    .approval_required
                    .iter()
                    .any(|name| **name == *tool.name)
            };
            let loose =
                tools(&|tool| tool.risk == Risk::Reversible && is_final(tool) && unasked(tool));
            match (
                loose.filter(|_| parts.policies == 0),
                tools(&|tool| tool.risk >= Risk::External),
            ) {
                (Some(names), _) => {
                    Err(format!("there is no approval, policy or undo for {names}"))
                }
                (None, Some(names)) => Ok(format!("it takes a person or a policy to run {names}")),
                (None, None) => Ok("no tool declares an external or irreversible effect".into()),
            }
        }
        Question::Bounds => {
            let limit = |of: fn(&Limits) -> Option<u64>| {
                of(&parts.limits).into_iter().chain(of(&parts.totals)).min()
            };
            match (
                limit(|limits| limits.steps),
                limit(|limits| limits.verifications),
            ) {
                (Some(steps), Some(claims)) => {
                    Ok(format!("{steps} steps and {claims} refuted claims at most"))
                }
                (None, _) => Err("there is no limit on `steps`".into()),
                (_, None) => Err("there is no limit on `verifications`".into()),
            }
        }
        Question::Resume => either(parts.durable, "the store is durable".into(), in_memory),
        Question::Trace if parts.tracers > 0 => Ok("a tracer gets every record".into()),
        Question::Trace => either(
            parts.durable,
            "the journal keeps every request and call".into(),
            in_memory,
        ),
        Question::Learning => either(
            parts.durable,
            "stored runs can be audited".into(),
            in_memory,
        ),
        Question::Undo => match tools(&is_final) {
            Some(names) => Err(format!("there is no undo for {names}")),
            None => Ok("every tool that changes something has an undo".into()),
        },
    }
}

impl fmt::Display for Checkup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (Item { question, yes, why }, number) in self.items.iter().zip(1..) {
            let answer = if *yes { "yes" } else { "no" };
            let why = printable(why).replace('\n', " ");
            writeln!(
                f,
                "{number:>2}. {answer:<3}  {}\n         {why}",
                question.text()
            )?;
        }
        let level = self.level();
        let name = match level {
            0 => "a prompt and a model",
            1 => "a contract, a map and tools",
            2 => "state, verification and a bounded loop",
            _ => "permissions, traces, recovery and human gates",
        };
        write!(f, "\nLevel {level}: {name}.")?;
        let wanted = self
            .items
            .iter()
            .zip(1..)
            .filter(|(it, _)| !it.yes && it.question.level() == Some(level + 1));
        match wanted
            .map(|(_, number): (_, u8)| number.to_string())
            .collect::<Vec<_>>()
            .join(", ")
            .as_str()
        {
            "" => writeln!(f),
            numbers => writeln!(f, " Level {} needs a yes to {numbers}.", level + 1),
        }
    }
}
