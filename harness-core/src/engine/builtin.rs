//! The tools that the harness itself offers, each only when its feature is in use.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::session::Session;
use crate::{
    Answer, CallId, Context, Prompt, Risk, Stop, Tool, ToolError, ToolSpec,
    approval::UNATTENDED,
    prompts::Prompts,
    spec::{ESCALATE, READ_RESULT},
    state::suspension::Asker,
    tool_with,
};

#[derive(Deserialize, JsonSchema)]
struct Page {
    /// The number that the shortened or cleared result gave.
    result: u32,
    /// The byte to start from.
    offset: usize,
}

pub(crate) fn read_result(prompts: &Prompts, page_size: usize) -> Arc<dyn Tool> {
    let read = move |page: Page, cx: Context| async move {
        let whole = Session::of(&cx).read(|state| {
            state
                .history
                .whole_results
                .get(&CallId(page.result))
                .cloned()
        });
        let whole = whole.ok_or_else(|| {
            ToolError::missing(format!(
                "No result {} was shortened or cleared.",
                page.result
            ))
        })?;
        if page.offset > whole.len() {
            return Err(ToolError::invalid(format!(
                "The result has only {} bytes.",
                whole.len()
            )));
        }
        // The footer must fit too, or the page itself would be shortened.
        let start = whole.floor_char_boundary(page.offset);
        let end = whole.floor_char_boundary(start + page_size - 100);
        let footer = if end < whole.len() {
            format!("continue at offset {end}")
        } else {
            "the end".into()
        };
        Ok(format!(
            "{}\n[bytes {start} to {end} of {}; {footer}]",
            &whole[start..end],
            whole.len()
        ))
    };
    let tool = tool_with(READ_RESULT, prompts.get(Prompt::ReadResultTool), read);
    Arc::new(tool.risk(Risk::Read).with_spec(ToolSpec::on_demand))
}

#[derive(Deserialize, JsonSchema)]
struct Escalation {
    /// What is in the way, and what the person must decide.
    question: String,
}

pub(crate) fn escalate(prompts: &Prompts) -> Arc<dyn Tool> {
    let ask = |Escalation { question }, cx: Context| async move {
        let session = Session::of(&cx);
        let signed = session.read(|state| {
            state
                .calls
                .get(cx.call?)?
                .answered(Asker::Tool)?
                .answer
                .clone()
        });
        let is_unattended = signed.is_some_and(|signed| signed.by.as_deref() == Some(UNATTENDED));
        match cx.answer() {
            None => Err(ToolError::waiting(question)),
            Some(_) if is_unattended => {
                session.stop(Stop::Blocked(cx.mask(&question).into()));
                Ok(session.shared.prompts.get(Prompt::NobodyToAsk).to_owned())
            }
            Some(Answer::Reply(text)) => Ok(format!("The person answered: {text}")),
            Some(Answer::Reject(reason)) => Ok(format!("The person said no: {reason}")),
            Some(_) => Ok("The person said yes.".to_owned()),
        }
    };
    let tool = tool_with(ESCALATE, prompts.get(Prompt::EscalateTool), ask);
    Arc::new(tool.risk(Risk::Read).with_spec(ToolSpec::on_demand))
}
