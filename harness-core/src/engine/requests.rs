//! Records what a run asks of a person.

use std::sync::Arc;

use serde_json::Value;

use super::{gateway::Valid, session::Session};
use crate::{
    Pending, RequestId, ToolError,
    approval::Need,
    family::lock,
    journal::Event,
    text::shorten,
    tool::{Effect, Pause},
};

const OUTDATED: &str = "The workspace changed after an earlier answer, so that one no longer counts. \
    If a file such as a log keeps changing, have the workspace skip it.";

/// A question that a check has put through its [`Candidate`](crate::Candidate).
pub(crate) struct Question {
    /// What its answer is kept under.
    pub(crate) key: u64,
    pub(crate) need: Need,
    /// The arguments of the call that the check needs permission for.
    pub(crate) arguments: Value,
}

impl Session {
    /// Asks what the check of the criterion at `index` is waiting for.
    pub(super) fn ask_for_check(&self, index: usize, name: &str, reason: &str, question: Option<Box<Question>>) {
        let mut request = self.request(Need::Review, name.into(), reason);
        let key = question.as_ref().map(|question| question.key);
        if let Some(question) = question {
            request.kind = question.need;
            request.arguments = question.arguments;
            self.shared.masker.json(&mut request.arguments);
        }
        self.record(Event::Asked { request: Arc::new(request), check: Some(index), hook: None, acted: None, key });
    }

    pub(super) async fn ask_with_preview(&self, call: &Valid<'_>, kind: Need, reason: &str) {
        let request = self.about(call, kind, reason, self.preview(call, &call.args).await);
        let key = (kind == Need::Approval).then(|| call.definition(&call.args));
        self.record(Event::Asked { request, check: None, hook: None, acted: None, key });
    }

    /// Asks what a tool or a hook is [waiting](ToolError::waiting) for.
    pub(super) fn ask_question(&self, call: &Valid<'_>, error: ToolError) {
        let (need, hook) = match error.pause {
            Some(Pause::Question(need, hook)) => (need, hook),
            _ => (Need::Question, None),
        };
        let mut kept = error.kept.map(|kept| *kept).unwrap_or_default();
        self.shared.masker.json(&mut kept);
        let acted = (error.effect != Effect::None).then(|| Arc::new((error.effect, kept)));
        let why_again = (hook.is_some() && call.slot.outdated).then(|| OUTDATED.into());
        let request = self.about(call, need, &error.message, why_again);
        let key = lock(&self.question).take().filter(|_| hook.is_some()).map(|question| question.key);
        self.record(Event::Asked { request, check: None, hook, acted, key });
    }

    fn about(&self, call: &Valid<'_>, kind: Need, reason: &str, preview: Option<String>) -> Arc<Pending> {
        let (masker, mut arguments) = (&self.shared.masker, call.args.clone());
        masker.json(&mut arguments);
        Arc::new(Pending {
            call: Some(call.slot.call().id),
            arguments,
            preview,
            ..self.request(kind, call.tool.spec.name.clone(), reason)
        })
    }

    /// Asks, in this run's name, what a sub-agent asks.
    pub(super) fn relay(&self, call: &Valid<'_>, request: Pending) {
        let (id, origin) = (RequestId(self.read(|state| state.asked) + 1), Some((request.run.clone(), request.id)));
        let request = Pending { run: self.run.clone(), id, call: call.cx.call, origin, ..request };
        self.record(Event::Asked { request: Arc::new(request), check: None, hook: None, acted: None, key: None });
    }

    pub(super) fn request(&self, kind: Need, subject: Arc<str>, reason: &str) -> Pending {
        let id = RequestId(self.read(|state| state.asked) + 1);
        let reason = shorten(&self.shared.masker.text(reason), 1 << 16).into_owned();
        Pending {
            run: self.run.clone(),
            id,
            kind,
            subject,
            call: None,
            arguments: Value::Null,
            reason,
            preview: None,
            origin: None,
        }
    }
}
