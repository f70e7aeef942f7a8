//! Keeps a long run inside the model's window. The journal keeps everything all the same.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{BoxError, Context, model::Message};

/// When the conversation is made shorter. By default that is when it nears the model's window.
///
/// First old tool results are cleared, and the model can fetch them again. If that is not enough, old turns are
/// dropped in one block, and a [`Compactor`] may summarize them. The contract, pinned excerpts, the work state, the
/// latest failing evidence and steering always stay.
///
/// ```
/// use harness_core::compaction::Compaction;
/// # harness_core::testing::builder().compaction(
/// Compaction::default().turns(20)
/// # );
/// ```
///
/// Size is estimated from the provider's last count. If the provider refuses a request as too long all the same, the
/// run notes the size, compacts and asks again. If nothing can shrink, it stops with the provider's message.
///
/// A summary draws on the run's budget. If it fails, the turns are dropped all the same and the earlier summary stays.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct Compaction {
    /// Whether to compact at all.
    pub enabled: bool,
    /// The window to stay within, in tokens, if it is to be less than the model's. With neither, it is 128,000.
    pub window: Option<u32>,
    /// The most turns to keep. One more, and the older half is dropped.
    pub turns: Option<usize>,
    /// After this many steps, all but the last quarter of them are dropped.
    pub every: Option<usize>,
}

impl Default for Compaction {
    fn default() -> Self {
        Self {
            enabled: true,
            window: None,
            turns: None,
            every: None,
        }
    }
}

impl Compaction {
    /// Never compacts. A conversation that outgrows the window stops the run.
    pub fn off() -> Self {
        Self {
            enabled: false,
            ..Self::default()
        }
    }

    /// Sets [`window`](field@Self::window).
    pub fn window(self, tokens: u32) -> Self {
        Self {
            window: Some(tokens),
            ..self
        }
    }

    /// Sets [`turns`](field@Self::turns). A turn is one reply with its results.
    pub fn turns(self, turns: usize) -> Self {
        Self {
            turns: Some(turns),
            ..self
        }
    }

    /// Sets [`every`](field@Self::every), which suits a harness with a [`Compactor`].
    pub fn every(self, steps: usize) -> Self {
        Self {
            every: Some(steps),
            ..self
        }
    }
}

/// Writes the summary that stands in for dropped turns.
///
/// ```
/// use harness_core::{BoxError, Context, async_trait, compaction::*, model::Message};
///
/// /// Keeps what the user said, and nothing else.
/// struct UserWords;
///
/// #[async_trait]
/// impl Compactor for UserWords {
///     async fn summarize(&self, dropped: &Dropped<'_>, _: &Context) -> Result<String, BoxError> {
///         let said = dropped.messages.iter().filter(|message| matches!(message, Message::User(_))).map(Message::text);
///         Ok(dropped.earlier.map(Into::into).into_iter().chain(said).collect::<Vec<_>>().join("\n"))
///     }
/// }
/// # let _ = harness_core::testing::builder().compactor(UserWords);
/// ```
#[async_trait]
pub trait Compactor: Send + Sync + 'static {
    /// Returns a summary that replaces the earlier one. On an error the turns are dropped all the same,
    /// and the earlier summary stays.
    async fn summarize(&self, dropped: &Dropped<'_>, cx: &Context) -> Result<String, BoxError>;
}

/// What a [`Compactor`] is to summarize.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Dropped<'a> {
    /// The messages that are about to leave the conversation.
    pub messages: &'a [Message],
    /// The summary of all that left before them.
    pub earlier: Option<&'a str>,
    /// How long the summary may be. More is cut.
    pub most_bytes: usize,
}

impl<'a> Dropped<'a> {
    /// These messages, with no earlier summary and room for 4,000 bytes.
    pub fn new(messages: &'a [Message]) -> Self {
        Self {
            messages,
            earlier: None,
            most_bytes: 4000,
        }
    }
}

/// The tokens that a model is taken to hold if it does not say.
pub(crate) const ASSUMED_WINDOW: u32 = 128_000;

/// One compaction, as the journal holds it. Numbers are places in the conversation as it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Compacted {
    /// The results that are replaced by `stub`, with the call's number in the place of its `{}`.
    pub cleared: Vec<usize>,
    /// See `cleared`.
    pub stub: Arc<str>,
    /// The messages before this place are dropped, but for those in `kept`.
    pub cut: usize,
    /// See `cut`.
    pub kept: Vec<usize>,
    /// What the model is told in the place of the dropped messages.
    pub recap: Option<Arc<str>>,
    /// The compactor's new summary, which the recap includes.
    pub summary: Option<Arc<str>>,
    /// Why there is no new summary, if the compactor failed.
    pub error: Option<String>,
}
