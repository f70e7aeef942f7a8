//! The spans of one step: its request, and the calls in its reply.

use harness_core::{
    CallId, Money,
    journal::CallEnd,
    model::{Reply, Usage},
    tool::Failure,
};

use super::{Open, Run};
use crate::{
    content,
    names::*,
    span::{Kind, Span},
};

impl Run {
    pub(super) fn begin_request(&mut self, seq: u64, aside: bool) -> Option<&mut Span> {
        let model = self.model.clone();
        let context = self.innermost()?;
        let step = self.step;
        let exported = !aside || self.requesting.is_empty();
        let counted = self.parent.is_none();
        let new_messages = self
            .new_messages
            .as_ref()
            .filter(|_| !aside)
            .map(|new_messages| (new_messages.instructions.clone(), new_messages.messages()));
        let span = self.begin(Open::Request(seq), Kind::Request, seq, CHAT.into())?;
        span.exported = exported;
        span.counted = counted;
        span.set(OPERATION, CHAT)
            .set(PROVIDER, provider_and_model("").0);
        if aside {
            span.context = context;
        } else {
            name_model(span.set(STEP, step + 1), &model);
        }
        let (instructions, messages) = new_messages.unzip();
        Some(span.set(INSTRUCTIONS, instructions).set(INPUT, messages))
    }

    pub(super) fn end_request(
        &mut self,
        request: u64,
        usage: Option<Usage>,
        cost: Money,
    ) -> Option<&mut Span> {
        let span = self.end(Open::Request(request))?;
        if let Some(usage) = usage.filter(|usage| usage.total() > 0) {
            span.set(INPUT_TOKENS, usage.all_input())
                .set(OUTPUT_TOKENS, usage.output);
            span.set(CACHE_READ, usage.cache_read)
                .set(CACHE_WRITE, usage.cache_write);
        }
        Some(span.set(COST, (cost > Money::ZERO).then(|| cost.as_dollars())))
    }

    pub(super) fn end_reply(&mut self, request: u64, reply: &Reply, cost: Money) -> Option<()> {
        let content = self.new_messages.is_some();
        self.step += 1;
        let calls = reply.calls().map(|call| {
            (
                call.id,
                (
                    call.name.clone(),
                    content.then(|| content::clip(&call.arguments)),
                ),
            )
        });
        self.calls = calls.collect();
        let span = self.end_request(request, reply.usage, cost)?;
        span.set(
            RESPONSE_MODEL,
            reply
                .model
                .as_deref()
                .map(|model| provider_and_model(model).1),
        );
        span.set(FINISH_REASONS, [content::finish_reason(reply)])
            .set(OUTPUT, content.then(|| content::reply(reply)));
        Some(())
    }

    /// The call's span, which covers all its attempts.
    pub(super) fn call(&mut self, call: CallId) -> Option<&mut Span> {
        if !self.open.contains_key(&Open::Call(call)) {
            let (tool, arguments) = self.calls.get(&call)?.clone();
            let span = self.begin(
                Open::Call(call),
                Kind::Call,
                0,
                format!("{EXECUTE_TOOL} {tool}"),
            )?;
            span.set(OPERATION, EXECUTE_TOOL)
                .set(TOOL, tool)
                .set(CALL_ID, call.to_string())
                .set(ARGUMENTS, arguments);
        }
        self.open.get_mut(&Open::Call(call))
    }

    pub(super) fn end_call(&mut self, end: &CallEnd) -> Option<()> {
        let content = self.new_messages.is_some();
        if end.failure == Some(Failure::UnknownTool) {
            // The model made the name up, so it is content.
            self.calls.get_mut(&end.call)?.0 = "unknown".into();
        }
        self.call(end.call)?;
        self.calls.remove(&end.call);
        let span = self
            .end(Open::Call(end.call))?
            .set(RESULT, content.then(|| content::clip(&end.content.text)));
        span.set(STAGE, end.stage)
            .fail(end.failure?, content.then_some(&end.content.text));
        Some(())
    }
}

pub(super) fn name_model(span: &mut Span, name: &str) {
    let (provider, model) = provider_and_model(name);
    span.set(PROVIDER, provider).set(REQUEST_MODEL, model).name = format!("{CHAT} {model}");
}
