//! What the harness says to the model, and how it takes a reply with no call. Nothing here has an effect.

use std::{fmt::Write, sync::Arc};

use super::{checks::Bound, session::Session};
use crate::{
    Contract, Criterion, Prompt, Result, Risk,
    journal::{Event, Setup},
    model::{Content, Finish, Request},
    state::{Phase, State},
    text::shorten,
    tool::{Effect, builtin::ESCALATE},
    verify::Outcome,
};

/// The most of one failing check's evidence that the model is handed.
const EVIDENCE_BYTES: usize = 4000;

impl Session {
    /// The instructions and the tools that the next request is to open with.
    pub(crate) fn setup(&self) -> Setup {
        let (shared, prompts) = (&self.shared, &self.shared.prompts);
        let hidden = |name: &str| self.lineage().flat_map(|run| &run.shared.policies).any(|policy| policy.hides(name));
        let tools: Vec<_> = shared.tools.iter().filter(|tool| !hidden(&tool.spec.name)).collect();
        self.read(|state| {
            let contract = &state.start.contract;
            let may_block = !contract.constraints.is_empty() || !contract.done_when.is_empty();
            let revealed = |name: &str| (name == ESCALATE && may_block) || state.revealed.iter().any(|r| r == name);
            let offered = || tools.iter().filter(|tool| !tool.spec.on_demand || revealed(&tool.spec.name));
            let answer = self.answer_schema.as_ref().map(|s| prompts.with(Prompt::AnswerFormat, &s.json.to_string()));
            let parts = [
                shared.has_own_tools.then(|| prompts.get(Prompt::Tools)),
                state.start.rungs.iter().any(Option::is_some).then(|| prompts.get(Prompt::Checks)),
                Some(shared.instructions.as_str()),
                state.terms.instructions.as_deref(),
                answer.as_deref(),
            ];
            let instructions =
                parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n");
            Setup {
                model: shared.info.name.clone(),
                tools: offered().map(|tool| tool.spec.clone()).collect(),
                token_bound: Request::prefix_bound(&instructions, offered().map(|tool| tool.token_bound).sum()),
                instructions,
            }
        })
    }

    pub(super) async fn brief(self: &Arc<Self>) -> Result<()> {
        if self.show_context().await? {
            self.record(self.briefing());
        }
        Ok(())
    }

    /// The contract, then what is already known about it.
    pub(crate) fn briefing(&self) -> Event {
        let prompts = &self.shared.prompts;
        let checks = self.checks();
        let criteria = self.shared.masker.all(described(&checks.start.contract, &checks.bound));
        self.read(|state| {
            let contract = &state.start.contract;
            let is_shown = |input: &str| {
                let tag = format!("<context source={input:?}>");
                state.history.messages.iter().any(|message| message.text().starts_with(&tag))
            };
            let marked =
                |input: &String| if is_shown(input) { prompts.with(Prompt::InputShown, input) } else { input.clone() };
            let inputs: Vec<_> = contract.inputs.iter().map(marked).collect();
            let mut text = task_text(contract, &inputs, &criteria);
            let known = [(Prompt::InheritedWork, state.work.to_string()), (Prompt::FailingAtStart, failures(state))];
            for (prompt, detail) in known.into_iter().filter(|(_, detail)| !detail.is_empty()) {
                let _ = write!(text, "\n\n{}", prompts.with(prompt, detail.trim_end()));
            }
            if self.can_act() && !failures(state).is_empty() {
                let _ = write!(text, "\n\n{}", prompts.get(Prompt::Diagnose));
            }
            Event::Briefed(Content { text: text.into(), images: contract.images.clone() })
        })
    }

    fn can_act(&self) -> bool {
        self.shared.tools.iter().any(|tool| tool.spec.risk != Risk::Read)
    }

    fn nudge(&self, prompt: Prompt, detail: &str) -> Event {
        Event::Nudged { prompt, text: self.shared.masker.text(&self.shared.prompts.with(prompt, detail)).into() }
    }

    pub(crate) fn repair(&self) -> Event {
        let prompts = &self.shared.prompts;
        let mut text = prompts.with(Prompt::ChecksFailed, &self.read(failures));
        let is_idle = |state: &State| {
            state.deeds.calls.iter().all(|deed| deed.effect == Effect::None || deed.step <= state.attempt.began)
        };
        if self.can_act() {
            let advice = if self.read(is_idle) { Prompt::NothingChanged } else { Prompt::Diagnose };
            text = format!("{text} {}", prompts.get(advice));
        }
        Event::Nudged { prompt: Prompt::ChecksFailed, text: text.into() }
    }

    pub(crate) fn loop_warning(&self) -> Event {
        let prompts = &self.shared.prompts;
        let passing = self.read(|state| state.gate.proved()).then(|| prompts.get(Prompt::ChecksPass));
        Event::Nudged { prompt: Prompt::Loop, text: passing.unwrap_or(prompts.get(Prompt::Loop)).into() }
    }

    /// Takes a reply with no call as a claim to be done, or says why it is not an answer.
    pub(crate) fn judge(&self) -> Event {
        let Phase::Replied(reply) = self.read(|state| state.phase.clone()) else {
            return self.nudge(Prompt::EmptyReply, "");
        };
        let text = reply.joined_text();
        let text = text.trim();
        let claim = |answer: &str| Event::Claimed { answer: self.shared.masker.text(answer).into() };
        if reply.finish == Finish::CutOff {
            return self.nudge(Prompt::CutOff, "");
        }
        if text.is_empty() {
            return self.nudge(Prompt::EmptyReply, "");
        }
        let typed = self.answer_schema.as_ref().map(|schema| {
            let value = schema.parse(unfenced(text))?;
            self.answer_fits.map_or(Ok(()), |fits| fits(&value))
        });
        match (typed, &reply.unrun_call) {
            (Some(Ok(())), _) => claim(unfenced(text)),
            (_, Some(tool)) => self.nudge(Prompt::CallAsText, tool),
            (Some(Err(violation)), None) => self.nudge(Prompt::InvalidAnswer, &violation),
            (None, None) => claim(text),
        }
    }
}

/// The contract as the model reads it.
pub(crate) fn task_text(contract: &Contract, inputs: &[String], criteria: &[String]) -> String {
    let lists = [
        ("Inputs", inputs),
        ("Constraints", &contract.constraints),
        ("Deliverable", contract.deliverable.as_slice()),
        ("Done when", criteria),
    ];
    let mut text = contract.objective.clone();
    for (title, items) in lists.into_iter().filter(|(_, items)| !items.is_empty()) {
        let _ = write!(text, "\n\n{title}:\n- {}", items.join("\n- "));
    }
    text
}

/// Each criterion's name, with what its verifier says about it.
pub(crate) fn described(contract: &Contract, checks: &[Option<Bound>]) -> Vec<String> {
    let describe = |(criterion, bound): (&Criterion, &Option<Bound>)| {
        let how = bound.as_ref().and_then(|bound| bound.verifier.describe(&bound.criterion));
        how.map_or_else(|| criterion.name(), |how| format!("{}: {how}", criterion.name()))
    };
    contract.done_when.iter().zip(checks).map(describe).collect()
}

/// The fresh failing evidence, cheapest check first.
fn failures(state: &State) -> String {
    let failed = state.gate.fresh().filter(|found| found.verdict.outcome == Outcome::Fail);
    let shown = failed
        .map(|found| format!("Not met: {}\n{}", found.name, shorten(found.verdict.evidence.trim(), EVIDENCE_BYTES)));
    shown.collect::<Vec<_>>().join("\n\n")
}

/// The inside of a reply that is one fenced block of code.
fn unfenced(text: &str) -> &str {
    let inside = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    inside.map_or(text, |(_language, code)| code.trim())
}
