use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Amendment, Answer, RequestId, approval::Signed, mask::Masker, model::Content};

/// Something for a run, from someone who does not own it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mail {
    /// A message that gets a turn of its own.
    FollowUp(Content),
    /// The same, with an id. Only the first with that id counts.
    Named(Arc<str>, Content),
    /// A message for the next step.
    Steer(Content),
    /// The answer to a request.
    Answer(RequestId, Signed),
    /// A new contract.
    Amend(Box<Amendment>),
    /// Stop at the next step.
    Cancel,
}

impl Mail {
    /// What it says to the model, if it is a message.
    pub fn message(&self) -> Option<&Content> {
        match self {
            Self::FollowUp(message) | Self::Named(_, message) | Self::Steer(message) => {
                Some(message)
            }
            Self::Answer(..) | Self::Amend(_) | Self::Cancel => None,
        }
    }

    pub(crate) fn weight(&self) -> usize {
        self.message().map_or(0, Content::bytes)
    }

    /// The text that a person or an application wrote in it, which guards screen.
    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Self::Answer(
                _,
                Signed {
                    answer: Answer::Reject(text) | Answer::Reply(text),
                    ..
                },
            ) => Some(text),
            _ => self.message().map(|message| &*message.text),
        }
    }

    pub(crate) fn set_text(&mut self, new: String) {
        match self {
            Self::FollowUp(message) | Self::Named(_, message) | Self::Steer(message) => {
                message.text = new.into()
            }
            Self::Answer(
                _,
                Signed {
                    answer: Answer::Reject(text) | Answer::Reply(text),
                    ..
                },
            ) => *text = new,
            _ => {}
        }
    }

    /// An amendment is left as it is, since it was masked when the harness validated it.
    pub(crate) fn masked(mut self, masker: &Masker) -> Self {
        if let Some(text) = self.text() {
            self.set_text(masker.text(text).into_owned());
        }
        // Masked arguments would no longer be the ones that were approved.
        if let Self::Answer(_, signed) = &mut self
            && let Answer::ApproveWith(args) = &mut signed.answer
            && masker.json(args)
        {
            signed.answer = Answer::reject("the edited arguments held a secret");
        }
        self
    }
}
