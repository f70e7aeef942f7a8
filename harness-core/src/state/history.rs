use std::sync::Arc;

use crate::model::{Message, Reply};

/// The conversation, with a running bound on its size in tokens.
#[derive(Default)]
pub(crate) struct History {
    /// Lent to a model by cloning the `Arc`. The loan is over before the next push, so nothing is copied.
    pub(crate) messages: Arc<Vec<Message>>,
    bound: u64,
    /// The input that the provider last reported, and `bound` as it was then.
    reported: Option<(u64, u64)>,
}

impl History {
    pub(crate) fn push(&mut self, message: Message) {
        self.bound += message.token_bound();
        Arc::make_mut(&mut self.messages).push(message);
    }

    pub(crate) fn push_reply(&mut self, reply: &Arc<Reply>) {
        let usage = reply.usage.unwrap_or_default();
        if usage.all_input() > 0 {
            self.reported = Some((usage.all_input(), self.bound));
        }
        // Providers reject a turn that says nothing.
        if reply.calls().next().is_some() || !reply.joined_text().trim().is_empty() {
            // Hidden reasoning comes back as input, and can be longer than what we hold of it.
            self.bound = self.bound.saturating_add(usage.output.saturating_sub(reply.token_bound()).min(1 << 32));
            self.push(Message::Assistant(reply.clone()));
        }
    }

    /// The last report no longer describes the start of the next request.
    pub(crate) fn forget_report(&mut self) {
        self.reported = None;
    }

    /// The most input tokens that the next request can take.
    pub(crate) fn input_bound(&self, prefix: u64) -> u64 {
        self.reported.map_or(prefix + self.bound, |(input, then)| input.saturating_add(self.bound - then))
    }
}
