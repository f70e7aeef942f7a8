use std::{collections::HashMap, sync::Arc};

use crate::{
    CallId,
    compaction::Compacted,
    model::{Message, Reply},
};

/// The conversation, with a running bound on its size in tokens.
#[derive(Default)]
pub(crate) struct History {
    /// Lent to a model by cloning the `Arc`. The loan is over before the next push, so nothing is copied.
    pub(crate) messages: Arc<Vec<Message>>,
    pub(super) roles: Vec<Role>,
    /// The bound on the instructions and tools, and on the messages.
    pub(super) prefix: u64,
    pub(super) bound: u64,
    /// The most that the input can have been at some point, and `bound` as it was then.
    known: Option<(u64, u64)>,
    /// Reported tokens for each thousand of the bound.
    density: u64,
    /// The size of a request that the provider has refused as too long.
    pub(super) ceiling: Option<u64>,
    /// The replies in the conversation, and how many of them came since turns were last dropped.
    pub(super) turns: usize,
    pub(super) turns_since_cut: usize,
    pub(crate) summary: Option<Arc<str>>,
    /// The full text of results that were shortened or cleared.
    pub(crate) whole_results: HashMap<CallId, Arc<str>>,
}

/// What a message is to compaction.
#[derive(Clone, PartialEq)]
pub(crate) enum Role {
    Plain,
    /// The contract, or steering.
    Kept,
    /// The message that began a turn of the conversation.
    FollowUp,
    /// The latest from this source is kept.
    Pinned(String),
    /// The latest of each of these three is kept.
    Environment,
    Budget,
    Evidence,
    Recap,
}

impl History {
    pub(crate) fn push(&mut self, message: Message, role: Role) {
        self.bound += message.token_bound();
        self.turns += usize::from(matches!(message, Message::Assistant(_)));
        Arc::make_mut(&mut self.messages).push(message);
        self.roles.push(role);
    }

    pub(crate) fn push_reply(&mut self, reply: &Arc<Reply>) {
        let usage = reply.usage.unwrap_or_default();
        if let input @ 1.. = usage.all_input() {
            self.known = Some((input, self.bound));
            self.density = input.saturating_mul(1000) / self.size().max(1);
        }
        // Providers reject a turn that says nothing.
        if reply.calls().next().is_some() || !reply.joined_text().trim().is_empty() {
            // Hidden reasoning comes back as input, and can be longer than what we hold of it.
            let hidden = usage.output.saturating_sub(reply.token_bound());
            let (input, then) = self.known.unwrap_or((self.size(), self.bound));
            self.known = Some((input.saturating_add(hidden), then));
            self.turns_since_cut += 1;
            self.push(Message::Assistant(reply.clone()), Role::Plain);
        }
    }

    /// New instructions or tools: the last report no longer describes the start of the next request.
    pub(crate) fn set_prefix(&mut self, prefix: u64) {
        self.prefix = prefix;
        self.known = None;
    }

    pub(crate) fn size(&self) -> u64 {
        self.prefix + self.bound
    }

    /// The most input tokens that the next request can take.
    pub(crate) fn input_bound(&self) -> u64 {
        self.known.map_or(self.size(), |(input, then)| {
            input.saturating_add(self.bound - then)
        })
    }

    /// What comes next may be denser than what was reported, so this is never less than code usually is.
    pub(super) fn density(&self) -> u64 {
        self.density.max(300)
    }

    /// About how many input tokens the next request will take.
    pub(crate) fn estimate(&self) -> u64 {
        self.size().saturating_mul(self.density()) / 1000
    }

    pub(crate) fn overflowed(&mut self) {
        self.ceiling = Some(self.size());
    }

    pub(crate) fn dropped_by(&self, plan: &Compacted) -> Vec<Message> {
        let goes =
            |at: &usize| self.roles[*at] != Role::Recap && plan.kept.binary_search(at).is_err();
        (0..plan.cut)
            .filter(goes)
            .map(|at| self.messages[at].clone())
            .collect()
    }

    pub(crate) fn compact(&mut self, plan: &Compacted) {
        let before = self.input_bound();
        let mut messages = Arc::unwrap_or_clone(std::mem::take(&mut self.messages));
        for &at in &plan.cleared {
            if let Some(Message::Tool(result)) = messages.get_mut(at) {
                self.whole_results
                    .entry(result.call)
                    .or_insert_with(|| result.content.text.clone());
                result.content = plan.stub.replace("{}", &result.call.0.to_string()).into();
            }
        }
        let mut old = messages
            .into_iter()
            .zip(std::mem::take(&mut self.roles))
            .enumerate();
        self.bound = 0;
        self.turns = 0;
        for (at, (message, role)) in old.by_ref().take(plan.cut) {
            match message {
                _ if plan.kept.binary_search(&at).is_ok() => self.push(message, role),
                Message::Tool(result) => drop(
                    self.whole_results
                        .entry(result.call)
                        .or_insert(result.content.text),
                ),
                _ => {}
            }
        }
        let recap = plan.recap.as_deref().map(Message::user);
        let added = recap.as_ref().map_or(0, Message::token_bound)
            + (plan.cleared.len() * plan.stub.len()) as u64;
        if let Some(recap) = recap {
            self.push(recap, Role::Recap);
            self.turns_since_cut = 0;
        }
        old.for_each(|(_, (message, role))| self.push(message, role));
        // Taking text away cannot add tokens, so the old bound still holds, and is often the tighter.
        self.known = Some((self.size().min(before.saturating_add(added)), self.bound));
        self.summary = plan.summary.clone().or(self.summary.take());
    }
}
