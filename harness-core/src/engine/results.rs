//! Turns what came of a call into its one result: masked, shortened and recorded.

use std::sync::Arc;

use super::session::Session;
use crate::{
    CallId, Prompt, ToolError,
    context::Host,
    journal::{CallEnd, Event, Stage},
    model::{Content, Image},
    spec::READ_RESULT,
    state::calls::Slot,
    text::{ends, shorten},
    tool::{Effect, Output},
};

/// The most of one result that is kept for paging.
pub(super) const KEPT_BYTES: usize = 64 << 20;

impl Session {
    pub(super) fn finish(
        &self,
        slot: &Slot,
        digest: u64,
        stage: Stage,
        outcome: Result<(Output, Effect), ToolError>,
    ) {
        let call = slot.call();
        let masker = &self.shared.masker;
        let prompts = &self.shared.prompts;
        let (mut output, mut effect) = outcome.unwrap_or_else(|error| {
            let kept = error.kept.map(|kept| *kept).unwrap_or_default();
            (
                Output {
                    failure: Some(error.failure),
                    kept,
                    ..Output::text(error.message)
                },
                error.effect,
            )
        });
        if let Some((earlier, kept)) = slot.acted.as_deref() {
            if effect == Effect::None {
                effect = *earlier;
                output.text = format!("The call ran, and then asked a person. {}", output.text);
            }
            if output.kept.is_null() {
                output.kept = kept.clone();
            }
        }
        if slot.maybe_done && effect == Effect::None {
            effect = Effect::Possible;
        }
        if effect == Effect::Possible {
            output.text = format!("{}\n{}", output.text, prompts.get(Prompt::MaybeDone));
        }
        if let Some(edited) = &slot.edited {
            output.text = format!(
                "{}\n{}",
                prompts.with(Prompt::Edited, &edited.to_string()),
                output.text
            );
        }
        let images = output.images.len();
        output.images.retain(Image::is_sendable);
        output.images.truncate(Image::MAX_COUNT);
        if let left_out @ 1.. = images - output.images.len() {
            output.text += &format!("\n[{left_out} image(s) left out: {}]", Image::RULE);
        }
        // Masking comes first, so that a cut never leaves half of a secret.
        let room = if output.is_paged {
            self.page_bytes()
        } else {
            self.shared.result_bytes
        };
        let (text, whole) = self.fit(call.id, &masker.text(&output.text), room);
        output
            .reveals
            .extend(whole.is_some().then(|| READ_RESULT.to_owned()));
        masker.json(&mut output.kept);
        self.record(Event::CallFinished(Box::new(CallEnd {
            call: call.id,
            tool: if stage == Stage::Schema {
                masker.text(&call.name).into()
            } else {
                call.name.clone()
            },
            digest,
            content: Content {
                text,
                images: output.images,
            },
            stage,
            failure: output.failure,
            effect,
            whole,
            kept: output.kept,
            reveals: output.reveals,
        })));
    }

    /// What the model is shown of `text`, and the whole if that is less.
    fn fit(&self, call: CallId, text: &str, room: usize) -> (Arc<str>, Option<Arc<str>>) {
        if text.len() <= room {
            return (text.into(), None);
        }
        let whole = shorten(text, KEPT_BYTES);
        let (head, tail) = ends(&whole, room - 200);
        let missing = whole.len() - head.len() - tail.len();
        let result = call.0;
        let offset = head.len();
        let detail = format!(
            r#"{missing} bytes left out; to read on, call {READ_RESULT} {{"result": {result}, "offset": {offset}}}"#
        );
        let shown = format!(
            "{head}{}{tail}",
            self.shared.prompts.with(Prompt::Shortened, &detail)
        );
        (shown.into(), Some(whole.into()))
    }
}
