//! Keeps a run going when its model turns out not to take the images in a result.

use super::session::Session;
use crate::{
    Prompt,
    compaction::Compacted,
    journal::Event,
    model::{Message, ModelError, ModelErrorKind},
};

impl Session {
    /// Clears the newest results that hold images, if they may be why a request was refused, and says whether it did.
    ///
    /// The request before had none of them and was answered. If they were not the cause, the next one fails too.
    pub(super) fn withdraw_images(&self, error: &ModelError) -> bool {
        let may_be_about_images = match error.kind {
            ModelErrorKind::BadRequest => true,
            ModelErrorKind::Stopped => false,
            // Some servers report it as a fault of their own, or as a missing endpoint.
            _ => error.message.to_lowercase().contains("image"),
        };
        let mut cleared: Vec<_> = self.read(|state| {
            let messages = state.history.messages.iter().enumerate().rev();
            messages
                .take_while(|(_, message)| !matches!(message, Message::Assistant(_)))
                .filter(|(_, message)| has_images(message))
                .map(|(at, _)| at)
                .collect()
        });
        if !may_be_about_images || cleared.is_empty() {
            return false;
        }
        cleared.reverse();
        self.memo.clear();
        self.record(Event::Compacted(Box::new(Compacted {
            cleared,
            stub: self.shared.prompts.get(Prompt::ImageRefused).into(),
            error: Some("their images were refused".into()),
            ..Compacted::default()
        })));
        true
    }
}

fn has_images(message: &Message) -> bool {
    matches!(message, Message::Tool(result) if !result.content.images.is_empty())
}
