//! Suspends a call or a check until it has an answer.

use std::sync::Arc;

use serde_json::Value;

use super::{session::Session, validate::ValidCall};
use crate::{
    Pending, RequestId, ToolError,
    approval::Need,
    call::Suspend,
    context::Question,
    journal::{Event, Interruption},
    tool::Effect,
};

const OUTDATED: &str = "The workspace changed after an earlier answer, so that one no longer counts. \
    If a file such as a log keeps changing, have the workspace skip it.";

impl Session {
    /// Asks what the check of the criterion at `index` is waiting for.
    pub(super) fn ask_for_check(
        &self,
        index: usize,
        name: &str,
        reason: &str,
        question: Option<Box<Question>>,
    ) {
        let key = question.as_ref().map(|question| question.key);
        let (need, arguments) =
            question.map_or((Need::Review, Value::Null), |it| (it.need, it.arguments));
        let request = self.request(need, name.into(), arguments, reason).into();
        self.record(Event::Asked {
            request,
            check: Some(index),
            hook: None,
            acted: None,
            key,
            saved: None,
        });
    }

    /// Asks for the call's approval, or for its outcome.
    pub(super) async fn ask_with_preview(&self, call: &ValidCall, need: Need, reason: &str) {
        let request = self.about(call, need, reason, self.preview(call, &call.args).await);
        let key = (need == Need::Approval).then(|| call.definition(&call.args));
        self.record(Event::Asked {
            request,
            check: None,
            hook: None,
            acted: None,
            key,
            saved: None,
        });
    }

    /// Suspends a call as its tool or one of its hooks has asked.
    pub(super) fn suspend(&self, call: &ValidCall, error: ToolError) {
        let id = call.slot.call().id;
        let masked = |mut value| {
            self.shared.masker.json(&mut value);
            value
        };
        self.record(match error.suspend.map(|suspend| *suspend) {
            Some(Suspend::Ask { need, hook, saved }) => {
                let kept = error.kept.map(|kept| *kept).unwrap_or_default();
                let acted =
                    (error.effect != Effect::None).then(|| Arc::new((error.effect, masked(kept))));
                let why_again =
                    (hook.is_some() && call.slot.is_outdated()).then(|| OUTDATED.into());
                let request = self.about(call, need, &error.message, why_again);
                let key = self
                    .question
                    .lock()
                    .take()
                    .filter(|_| hook.is_some())
                    .map(|question| question.key);
                let saved = (!saved.is_null()).then(|| masked(saved).into());
                Event::Asked {
                    request,
                    check: None,
                    hook,
                    acted,
                    key,
                    saved,
                }
            }
            Some(Suspend::Relay(request)) => {
                let origin = Some((request.run.clone(), request.id));
                let request = Pending {
                    run: self.run.clone(),
                    id: self.next_request(),
                    call: Some(id),
                    origin,
                    ..request
                };
                Event::Asked {
                    request: request.into(),
                    check: None,
                    hook: None,
                    acted: None,
                    key: None,
                    saved: None,
                }
            }
            Some(Suspend::Interrupted) | None => Event::CallInterrupted {
                call: id,
                cause: Interruption::Stopped,
            },
        });
    }

    fn about(
        &self,
        call: &ValidCall,
        need: Need,
        reason: &str,
        preview: Option<String>,
    ) -> Arc<Pending> {
        let request = self.request(need, call.tool.spec.name.clone(), call.args.clone(), reason);
        Arc::new(Pending {
            call: Some(call.slot.call().id),
            preview,
            ..request
        })
    }

    fn request(
        &self,
        kind: Need,
        subject: Arc<str>,
        mut arguments: Value,
        reason: &str,
    ) -> Pending {
        self.shared.masker.json(&mut arguments);
        let reason = self.shared.masker.within(reason, 1 << 16);
        let id = self.next_request();
        Pending {
            run: self.run.clone(),
            id,
            kind,
            subject,
            call: None,
            arguments,
            reason,
            preview: None,
            origin: None,
        }
    }

    fn next_request(&self) -> RequestId {
        RequestId(self.read(|state| state.asked) + 1)
    }
}
