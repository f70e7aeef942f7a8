//! `ask`: one reply. It is a run of one step in memory, so that limits, retries and masking apply to it too.

use std::{io::Read, sync::Arc};

use harness_core::{
    Decision, Harness, Limits, Result, Spent, Stop, Value,
    journal::Event,
    json,
    model::{Finish, Reply},
    policy,
};

use crate::{App, args::Ask, console::warn, error::Context};

const MAX_PROMPT_BYTES: u64 = 32 << 20;

impl App {
    pub async fn ask(mut self, ask: Ask) -> Result<u8> {
        let prompt = if ask.prompt == "-" {
            read_stdin()?
        } else {
            ask.prompt
        };
        if prompt.trim().is_empty() {
            bail!("the prompt is empty");
        }
        ask.model.apply(&mut self.project)?;
        let builder = if ask.tools {
            self.project.detached().await?
        } else {
            self.project.model_only()?
        };
        let harness = builder
            .policy(policy(|_| Decision::deny("no tool runs here")))
            .build()?;
        let (reply, Spent { usage, cost, .. }) =
            one_reply(&harness, &prompt, self.project.limits()[0]).await?;
        let mut text = reply.joined_text().into_owned();
        let mut calls = Vec::new();
        for call in reply.calls() {
            let written = if call.arguments.trim().is_empty() {
                "{}"
            } else {
                &call.arguments
            };
            let arguments: Value = serde_json::from_str(written).unwrap_or(written.into());
            text += &format!("\n→ {} {arguments}", call.name);
            calls.push(json!({"name": call.name, "arguments": arguments}));
        }
        let cut_off = reply.finish == Finish::CutOff;
        if cut_off {
            warn("the reply ran out of tokens and was cut off");
        }
        let value = json!({"text": reply.joined_text(), "calls": calls, "cut_off": cut_off, "usage": usage, "cost": cost});
        self.console.result(value, text.trim_start_matches('\n'))
    }
}

/// The model's first reply to `prompt`, and what it cost.
pub async fn one_reply(
    harness: &Harness,
    prompt: &str,
    limits: Limits,
) -> Result<(Arc<Reply>, Spent)> {
    let receipt = harness.run(prompt).limits(limits.steps(1)).await?;
    for record in harness.journal(receipt.run()).await? {
        if let Event::Replied { reply, .. } = record.event {
            return Ok((reply, *receipt.usage()));
        }
    }
    fail!(
        "there is no reply: {}",
        receipt.stopped().unwrap_or(&Stop::Cancelled)
    )
}

fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    if std::io::stdin()
        .take(MAX_PROMPT_BYTES + 1)
        .read_to_end(&mut bytes)
        .context("stdin")? as u64
        > MAX_PROMPT_BYTES
    {
        bail!("the prompt is over the limit of 32 MiB");
    }
    String::from_utf8(bytes).invalid("the prompt is not UTF-8 text")
}
