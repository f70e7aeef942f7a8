//! What the harness says to the model, and how it takes a reply with no call. Nothing here has an effect.

use std::{fmt::Write, sync::Arc};

use super::{checks::Bound, session::Session};
use crate::{
    Contract, Criterion, Prompt, Result, Risk,
    journal::Event,
    model::{Content, Finish},
    state::{Phase, State},
    text::shorten,
    tool::Effect,
    verify::Outcome,
};

/// The most of one failing check's evidence that the model is handed.
const EVIDENCE_BYTES: usize = 4000;

impl Session {
    /// The system prompt.
    pub(super) fn instructions(&self, state: &State) -> String {
        let prompts = &self.shared.prompts;
        let answer = self
            .answer_schema
            .as_ref()
            .map(|s| prompts.with(Prompt::AnswerFormat, &s.json.to_string()));
        let parts = [
            self.shared
                .has_own_tools
                .then(|| prompts.get(Prompt::Tools)),
            state
                .start
                .rungs
                .iter()
                .any(Option::is_some)
                .then(|| prompts.get(Prompt::Checks)),
            Some(self.shared.instructions.as_str()),
            state.terms.instructions.as_deref(),
            answer.as_deref(),
        ];
        parts
            .into_iter()
            .flatten()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    pub(super) async fn send_task(self: &Arc<Self>) -> Result<()> {
        if self.load_tools().await? && self.show_context().await? && self.orient().await {
            self.record(self.task_message());
        }
        Ok(())
    }

    /// The contract, then what is already known about it.
    pub(crate) fn task_message(&self) -> Event {
        let prompts = &self.shared.prompts;
        let checks = self.checks();
        let criteria = self
            .shared
            .masker
            .all(described(&checks.start.contract, &checks.bound));
        self.read(|state| {
            let contract = &state.start.contract;
            let is_shown = |input: &str| {
                let tag = format!("<context source={input:?}>");
                state
                    .history
                    .messages
                    .iter()
                    .any(|message| message.text().starts_with(&tag))
            };
            let marked = |input: &String| {
                if is_shown(input) {
                    prompts.with(Prompt::InputShown, input)
                } else {
                    input.clone()
                }
            };
            let inputs: Vec<_> = contract.inputs.iter().map(marked).collect();
            let mut text = task_text(contract, &inputs, &criteria);
            let known = [
                (Prompt::InheritedWork, state.work.to_string()),
                (Prompt::FailingAtStart, failures(state)),
            ];
            for (prompt, detail) in known.into_iter().filter(|(_, detail)| !detail.is_empty()) {
                let _ = write!(text, "\n\n{}", prompts.with(prompt, detail.trim_end()));
            }
            Event::TaskSent(Content {
                text: text.into(),
                images: contract.images.clone(),
            })
        })
    }

    fn can_act(&self) -> bool {
        self.tools().iter().any(|tool| tool.spec.risk != Risk::Read)
    }

    pub(crate) fn feedback(&self, prompt: Prompt, detail: &str) -> Event {
        Event::FeedbackSent {
            prompt,
            text: self
                .shared
                .masker
                .text(&self.shared.prompts.with(prompt, detail))
                .into(),
        }
    }

    pub(crate) fn repair(&self) -> Event {
        let prompts = &self.shared.prompts;
        let mut text = prompts.with(Prompt::ChecksFailed, &self.read(failures));
        let is_idle = |state: &State| {
            state
                .effects
                .calls
                .iter()
                .all(|entry| entry.effect == Effect::None || entry.step <= state.attempt.began)
        };
        if self.can_act() {
            let advice = if self.read(is_idle) {
                Prompt::NothingChanged
            } else {
                Prompt::Diagnose
            };
            text = format!("{text} {}", prompts.get(advice));
        }
        Event::FeedbackSent {
            prompt: Prompt::ChecksFailed,
            text: text.into(),
        }
    }

    pub(crate) fn loop_warning(&self) -> Event {
        let prompts = &self.shared.prompts;
        let passing = self
            .read(|state| state.gate.proved())
            .then(|| prompts.get(Prompt::ChecksPass));
        Event::FeedbackSent {
            prompt: Prompt::Loop,
            text: passing.unwrap_or(prompts.get(Prompt::Loop)).into(),
        }
    }

    /// Takes a reply with no call as a claim to be done, or says why it is not an answer.
    ///
    /// `screened` is its text as the guards left it, if there are any.
    pub(crate) fn classify_reply(&self, screened: Option<&str>) -> Event {
        let Phase::Replied(reply) = self.read(|state| state.phase.clone()) else {
            return self.feedback(Prompt::EmptyReply, "");
        };
        let text = reply.joined_text();
        let text = screened.unwrap_or(&text).trim();
        let claim = |answer: &str| Event::Claimed {
            answer: self.shared.masker.text(answer).into(),
        };
        if reply.finish == Finish::CutOff {
            return self.feedback(Prompt::CutOff, "");
        }
        // Some servers ignore a request's tool choice.
        if self.read(|state| state.options.forced_tool.is_some() || state.options.requires_call) {
            return self.feedback(Prompt::CallRequired, &self.list_tools(""));
        }
        if text.is_empty() {
            return self.feedback(Prompt::EmptyReply, "");
        }
        let typed = self.answer_schema.as_ref().map(|schema| {
            let value = schema.parse(unfenced(text))?;
            self.answer_fits.map_or(Ok(()), |fits| fits(&value))
        });
        match (typed, &reply.unrun_call) {
            (Some(Ok(())), _) => claim(unfenced(text)),
            (_, Some(tool)) => self.feedback(Prompt::CallAsText, tool),
            (Some(Err(violation)), None) => self.feedback(Prompt::InvalidAnswer, &violation),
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
        let how = bound
            .as_ref()
            .and_then(|bound| bound.verifier.describe(&bound.criterion));
        how.map_or_else(
            || criterion.name(),
            |how| format!("{}: {how}", criterion.name()),
        )
    };
    contract
        .done_when
        .iter()
        .zip(checks)
        .map(describe)
        .collect()
}

/// The fresh failing evidence, cheapest check first.
fn failures(state: &State) -> String {
    let failed = state
        .gate
        .fresh()
        .filter(|found| found.verdict.outcome == Outcome::Fail);
    let shown = failed.map(|found| {
        format!(
            "Not met: {}\n{}",
            found.name,
            shorten(found.verdict.evidence.trim(), EVIDENCE_BYTES)
        )
    });
    shown.collect::<Vec<_>>().join("\n\n")
}

/// The inside of a reply that is one fenced block of code.
fn unfenced(text: &str) -> &str {
    let inside = text
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    inside.map_or(text, |(_language, code)| code.trim())
}
