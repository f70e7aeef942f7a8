//! What the model is shown besides the conversation: the [`ContextSource`] trait.

use std::{any::Any, sync::Arc};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{BoxError, Context, Contract, Criterion, ToolSpec, Value, workspace::Workspace};

/// Supplies material for the model, such as a project's rules or a customer's record.
///
/// It is asked before every step. What it returns is masked, journaled and appended to the conversation,
/// so it should return each thing once; [`Context::step`] is 0 before the first step.
///
/// ```
/// use harness_core::{async_trait, source::*, BoxError, Context};
///
/// struct OpeningHours;
///
/// #[async_trait]
/// impl ContextSource for OpeningHours {
///     async fn provide(&self, cx: &Context) -> Result<Vec<Excerpt>, BoxError> {
///         Ok(if cx.step() == 0 { vec![Excerpt::new("opening hours", "9 to 5")] } else { vec![] })
///     }
/// }
/// ```
#[async_trait]
pub trait ContextSource: Send + Sync + 'static {
    /// What to show now. On an error the run returns it, and can be resumed.
    async fn provide(&self, cx: &Context) -> Result<Vec<Excerpt>, BoxError>;

    /// Runs once, before a new run is journaled. An error keeps the run from starting.
    async fn prepare(&self, _run: &mut Opening<'_>) -> Result<(), BoxError> {
        Ok(())
    }

    /// What a [`Description`](crate::inspect::Description) calls it. The default is the name of its type.
    fn label(&self) -> &str {
        let path = std::any::type_name::<Self>()
            .split('<')
            .next()
            .unwrap_or_default();
        path.rsplit("::").next().unwrap_or(path)
    }
}

/// A run that is about to start. A source can add to what it must prove, and take nothing away.
pub struct Opening<'a> {
    pub(crate) tools: Vec<&'a ToolSpec>,
    pub(crate) is_sub_agent: bool,
    pub(crate) workspace: Option<&'a Arc<dyn Workspace>>,
    pub(crate) contract: &'a mut Contract,
    /// Masks a criterion and puts its kind first, or says why no verifier takes it.
    pub(crate) validate: &'a (dyn Fn(Criterion) -> Result<Criterion, String> + Sync),
    pub(crate) notes: &'a mut Vec<(String, Value)>,
}

crate::debug::debug!(Opening<'a>, contract);

impl Opening<'_> {
    /// The run's contract so far.
    pub fn contract(&self) -> &Contract {
        self.contract
    }

    /// The run's workspace.
    pub fn workspace(&self) -> Option<&Arc<dyn Workspace>> {
        self.workspace
    }

    /// The run's workspace, if it is a `W`.
    pub fn workspace_as<W: Workspace>(&self) -> Option<Arc<W>> {
        let workspace: Arc<dyn Any + Send + Sync> = self.workspace?.clone();
        workspace.downcast().ok()
    }

    /// The harness's tools. Those of a [tool set](crate::tool::ToolSet) are not among them.
    pub fn tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tools.iter().copied()
    }

    /// Whether the run works for another, which has criteria of its own.
    pub fn is_sub_agent(&self) -> bool {
        self.is_sub_agent
    }

    /// Adds a criterion to the contract, unless it is there. The error says why no verifier takes it.
    pub fn require(&mut self, criterion: impl Into<Criterion>) -> Result<(), String> {
        let criterion = (self.validate)(criterion.into())?;
        if !self.contract.done_when.contains(&criterion) {
            self.contract.done_when.push(criterion);
        }
        Ok(())
    }

    /// Starts the run with this [note](Context::note).
    pub fn set_note(&mut self, key: &str, value: Value) {
        self.notes.push((key.into(), value));
    }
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
        Self {
            source: source.into(),
            text: text.into(),
            pinned: false,
        }
    }

    /// Keeps the excerpt through compaction, until a later one from the same source takes its place.
    pub fn pinned(self) -> Self {
        Self {
            pinned: true,
            ..self
        }
    }
}
