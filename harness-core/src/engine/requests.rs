//! Records what a run asks of a person.

use std::sync::Arc;

use serde_json::Value;

use super::{gateway::Valid, session::Session};
use crate::{Pending, RequestId, approval::Need, journal::Event, text::shorten};

impl Session {
    pub(super) async fn ask_with_preview(&self, call: &Valid<'_>, kind: Need, reason: &str) {
        let preview = self.watch(call.tool.spec.timeout, call.tool.tool.preview(&call.args, &call.cx)).await;
        self.ask_about(call, kind, reason, preview.ok().flatten());
    }

    pub(super) fn ask_about(&self, call: &Valid<'_>, kind: Need, reason: &str, preview: Option<String>) {
        let (masker, mut arguments) = (&self.shared.masker, call.args.clone());
        masker.json(&mut arguments);
        let request = Pending {
            call: Some(call.slot.call().id),
            arguments,
            preview: preview.map(|preview| shorten(&masker.text(&preview), 1 << 20).into_owned()),
            ..self.request(kind, call.tool.spec.name.clone(), reason)
        };
        self.record(Event::Asked { request: Arc::new(request), check: None });
    }

    /// Asks, in this run's name, what a sub-agent asks.
    pub(super) fn relay(&self, call: &Valid<'_>, request: Pending) {
        let (id, origin) = (RequestId(self.read(|state| state.asked) + 1), Some((request.run.clone(), request.id)));
        let request = Pending { run: self.run.clone(), id, call: call.cx.call, origin, ..request };
        self.record(Event::Asked { request: Arc::new(request), check: None });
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
