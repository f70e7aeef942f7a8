//! What the model has been told and has said, and what that cost.

use std::sync::Arc;

use crate::{
    Prompt,
    journal::{Event, Record},
    model::{Content, Message, ModelErrorKind, Reply},
    source::Excerpt,
    spec::READ_RESULT,
    state::{Phase, State, history::Role},
};

impl State {
    pub(super) fn apply_to_conversation(&mut self, record: &Record) {
        match &record.event {
            Event::Configured(setup) => {
                if self
                    .setup
                    .replace(setup.clone())
                    .is_some_and(|old| old.model != setup.model)
                {
                    self.history.ceiling = None;
                }
                self.first_setup.get_or_insert_with(|| setup.clone());
                self.history.set_prefix(setup.token_bound);
            }
            Event::OptionsSet(options) => self.options = options.clone(),
            Event::Shown(excerpts) => {
                for Excerpt {
                    source,
                    text,
                    pinned,
                } in excerpts
                {
                    let role = if *pinned {
                        Role::Pinned(source.clone())
                    } else {
                        Role::Plain
                    };
                    self.history.push(
                        Message::user(format!("<context source={source:?}>\n{text}\n</context>")),
                        role,
                    );
                }
                self.shown_before = Some(self.step);
            }
            Event::TaskSent(content) => {
                self.history
                    .push(Message::User(content.clone()), Role::Kept);
                self.shown_before = Some(self.step);
                self.phase = Phase::Working;
            }
            Event::Delivered => {
                self.inbox
                    .steering
                    .drain(..)
                    .for_each(|(message, role)| self.history.push(Message::User(message), role));
                self.phase = Phase::Working;
            }
            Event::Compacted(plan) => {
                self.history.compact(plan);
                self.reveal(&[READ_RESULT.into()]);
            }
            Event::Requested {
                worst,
                retry,
                aside,
            } => {
                self.main_request = if *aside {
                    self.main_request
                } else {
                    record.seq
                };
                self.ledger.hold(record.seq, *worst);
                self.ledger
                    .spend(|spent| spent.steps += u64::from(*retry == 0));
            }
            Event::Replied {
                request,
                reply,
                cost,
            } => {
                self.ledger.settle(*request, reply.usage, *cost);
                self.take_reply(reply);
            }
            Event::Consulted {
                request,
                usage,
                cost,
                ..
            } => self.ledger.settle(*request, *usage, *cost),
            Event::ModelFailed {
                request,
                error,
                cost,
            } => {
                self.ledger.settle(*request, error.usage, *cost);
                if error.kind == ModelErrorKind::ContextOverflow && *request == self.main_request {
                    self.history.overflowed();
                }
            }
            Event::FeedbackSent { prompt, text } => {
                let role = if *prompt == Prompt::ChecksFailed {
                    Role::Evidence
                } else {
                    Role::Plain
                };
                self.history.push(
                    Message::User(Content {
                        text: text.clone(),
                        images: Vec::new(),
                    }),
                    role,
                );
                self.phase = Phase::Working;
                if *prompt == Prompt::ChecksFailed {
                    self.gate.withdraw_request();
                }
            }
            _ => {}
        }
    }

    fn take_reply(&mut self, reply: &Arc<Reply>) {
        self.step += 1;
        self.answer = None;
        self.gate.allow_reruns();
        self.history.push_reply(reply);
        self.calls.begin(reply);
        self.phase = if self.calls.open_from(0).is_some() {
            Phase::Working
        } else {
            Phase::Replied(reply.clone())
        };
    }
}
