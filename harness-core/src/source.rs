//! What the model is shown besides the conversation: the [`ContextSource`] trait.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::Context;

/// Supplies material for the model, such as a project's rules or a customer's record.
///
/// It is asked before every step. What it returns is masked, journaled and appended to the conversation,
/// so it should return each thing once; [`Context::step`] is 0 before the first step.
///
/// ```
/// use harness_core::{async_trait, source::*, Context};
///
/// struct OpeningHours;
///
/// #[async_trait]
/// impl ContextSource for OpeningHours {
///     async fn provide(&self, cx: &Context) -> Result<Vec<Excerpt>, String> {
///         Ok(if cx.step() == 0 { vec![Excerpt::new("opening hours", "9 to 5")] } else { vec![] })
///     }
/// }
/// ```
#[async_trait]
pub trait ContextSource: Send + Sync + 'static {
    /// What to show now. On an error the run returns it, and can be resumed.
    async fn provide(&self, cx: &Context) -> Result<Vec<Excerpt>, String>;
}

/// A piece of material, and where it came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Excerpt {
    /// A path, address or title.
    pub source: String,
    /// The material.
    pub text: Arc<str>,
    /// Whether compaction keeps it, for as long as it is the latest from its source.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pinned: bool,
}

impl Excerpt {
    /// An excerpt of `source`.
    pub fn new(source: impl Into<String>, text: impl Into<Arc<str>>) -> Self {
        Self { source: source.into(), text: text.into(), pinned: false }
    }

    /// Keeps the excerpt through compaction, until a later one from the same source takes its place.
    pub fn pinned(self) -> Self {
        Self { pinned: true, ..self }
    }
}
