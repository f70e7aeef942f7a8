//! `ask`: one reply. It is a run of one step in memory, so that limits, retries and masking hold for it too.

use std::io::Read;

use harness_core::{
    Decision, Error, Result, Spent, Stop, Value,
    journal::Event,
    json,
    model::{Call, Finish},
    policy,
};

use crate::{
    App,
    args::Ask,
    console::{failed, tell},
    launch::limits_of,
};

const MOST_PROMPT_BYTES: u64 = 32 << 20;

impl App {
    pub async fn ask(mut self, ask: Ask) -> Result<u8> {
        let prompt = if ask.prompt == "-" { read_stdin()? } else { ask.prompt };
        if prompt.trim().is_empty() {
            return Err(Error::Invalid("the prompt is empty".into()));
        }
        self.project.choose_model(ask.model.model.as_deref(), ask.model.base_url.as_deref())?;
        let builder = if ask.tools { self.project.detached().await? } else { self.project.model_alone()? };
        let harness = builder.policy(policy(|_| Decision::deny("no tool runs here"))).build()?;
        let receipt = harness.run(prompt).limits(limits_of(&self.project)[0].steps(1)).await?;
        let reply = harness.journal(receipt.run()).await?.into_iter().find_map(|record| match record.event {
            Event::Replied { reply, .. } => Some(reply),
            _ => None,
        });
        let Some(reply) = reply else {
            return Err(failed("there is no reply", receipt.stopped().unwrap_or(&Stop::Cancelled)));
        };
        let (Spent { usage, cost, .. }, cut_off) = (*receipt.usage(), reply.finish == Finish::CutOff);
        let calls: Vec<_> =
            reply.calls().map(|call| json!({"name": call.name, "arguments": arguments(call)})).collect();
        let called = reply.calls().map(|call| format!("\n→ {} {}", call.name, arguments(call)));
        let text = reply.joined_text().into_owned() + &called.collect::<String>();
        let value =
            json!({"text": reply.joined_text(), "calls": calls, "cut_off": cut_off, "usage": usage, "cost": cost});
        self.console.result(&value, text.trim_start_matches('\n'))?;
        if cut_off {
            tell("warning: the reply ran out of tokens and was cut off");
        }
        Ok(0)
    }
}

/// The arguments as JSON, or as the text that the model wrote if that is not JSON.
fn arguments(call: &Call) -> Value {
    let text = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin().take(MOST_PROMPT_BYTES + 1).read_to_end(&mut bytes).map_err(|error| failed("stdin", error))?;
    if bytes.len() as u64 > MOST_PROMPT_BYTES {
        return Err(Error::Invalid("the prompt is over the limit of 32 MiB".into()));
    }
    String::from_utf8(bytes).map_err(|_| Error::Invalid("the prompt is not UTF-8 text".into()))
}
