use std::{fmt, sync::Arc};

use serde::Serialize;

use crate::{
    Error, Result,
    journal::{CallEnd, Event, Record, Setup},
    model::{Content, Message, Part, Reply},
    text::printable,
    verify::Evidence,
};

/// Exactly what the model saw at one step, and what it did there.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StepView {
    /// The step, counted from 1.
    pub step: u64,
    /// The model, instructions and tools.
    pub setup: Option<Arc<Setup>>,
    /// The conversation as it was sent, after any compaction.
    pub messages: Vec<Message>,
    /// The reply, if one came.
    pub reply: Option<Arc<Reply>>,
    /// What came of its calls.
    pub results: Vec<CallEnd>,
    /// The checks that ran before the next step.
    pub checks: Vec<Arc<Evidence>>,
}

impl StepView {
    /// Rebuilds one step of a whole journal.
    pub fn of(journal: &[Record], step: u64) -> Result<Self> {
        let mut state = super::before(journal)?;
        let mut view = None;
        for record in journal {
            match (&record.event, &mut view) {
                // A later attempt at the step may have followed a compaction, and is the one that counts.
                (Event::Requested { aside: false, .. }, _) if state.step + 1 == step => {
                    let setup = state.setup.clone();
                    let messages = state.history.messages.to_vec();
                    view = Some(Self {
                        step,
                        setup,
                        messages,
                        reply: None,
                        results: Vec::new(),
                        checks: Vec::new(),
                    });
                }
                (Event::Requested { aside: false, .. }, Some(_)) => break,
                (Event::Replied { reply, .. }, Some(view)) => view.reply = Some(reply.clone()),
                (Event::CallFinished(end), Some(view)) => view.results.push(CallEnd {
                    whole: None,
                    ..(**end).clone()
                }),
                (Event::Checked(evidence), Some(view)) => view.checks.push(evidence.clone()),
                _ => {}
            }
            state.apply(record);
        }
        view.ok_or_else(|| {
            Error::Invalid(format!(
                "run `{}` has no step {step}; it has {}",
                state.run, state.step
            ))
        })
    }
}

impl fmt::Display for StepView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "What the model saw at step {}", self.step)?;
        if let Some(setup) = &self.setup {
            block(
                f,
                &format!("instructions for {}", setup.model),
                &setup.instructions,
            )?;
            for tool in &setup.tools {
                block(
                    f,
                    &format!("tool {}", tool.name),
                    &format!("{}\n{}", tool.description, tool.schema),
                )?;
            }
        }
        for message in &self.messages {
            match message {
                Message::User(said) => content(f, "user", said)?,
                Message::Assistant(said) => reply(f, said)?,
                Message::Tool(result) => {
                    content(f, &format!("result {}", result.call.0), &result.content)?
                }
            }
        }
        writeln!(f, "\nWhat it did")?;
        self.reply.iter().try_for_each(|said| reply(f, said))?;
        self.results
            .iter()
            .try_for_each(|end| content(f, &format!("result {}", end.call.0), &end.content))?;
        self.checks.iter().try_for_each(|found| {
            block(
                f,
                &format!("check {}", found.name),
                &found.verdict.to_string(),
            )
        })
    }
}

fn reply(f: &mut fmt::Formatter<'_>, reply: &Reply) -> fmt::Result {
    reply.parts.iter().try_for_each(|part| match part {
        Part::Text { text, .. } => block(f, "model", text),
        Part::Reasoning { text, .. } => block(f, "reasoning", text),
        Part::Call(call) => block(
            f,
            &format!("call {} {}", call.id.0, call.name),
            &call.arguments,
        ),
    })
}

fn content(f: &mut fmt::Formatter<'_>, title: &str, content: &Content) -> fmt::Result {
    block(f, title, &content.text)?;
    content.images.iter().try_for_each(|image| {
        writeln!(
            f,
            "  {}",
            printable(&format!("{image:?}")).replace('\n', " ")
        )
    })
}

/// The text is quoted, so that it cannot pass for a heading.
fn block(f: &mut fmt::Formatter<'_>, title: &str, text: &str) -> fmt::Result {
    writeln!(f, "\n[{}]", printable(title).replace('\n', " "))?;
    printable(text)
        .lines()
        .try_for_each(|line| writeln!(f, "  | {line}"))
}
