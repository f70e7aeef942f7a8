//! A run's secrets: those of the harness, and those that its workspace holds.

use std::{borrow::Cow, ops::Range, sync::Arc};

use crate::{Context, Error, Result, harness::Shared, workspace::Workspace};

impl Shared {
    /// The parts for one run that has a workspace.
    pub(crate) fn for_workspace(self: &Arc<Self>) -> Arc<Self> {
        self.clone()
    }

    /// Has the run's masker learn the secrets that the workspace holds now.
    pub(crate) async fn learn_secrets(&self, workspace: &dyn Workspace) -> Result<()> {
        workspace.secrets().await.map(drop).map_err(Error::workspace)
    }
}

impl Context {
    /// Replaces every secret with [`MASK`](crate::MASK). Results are masked anyway; a tool needs this only
    /// before it cuts text itself, since half of a secret cannot be recognised.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.session.shared.masker.text(text)
    }

    /// Where the secrets in `text` lie, in order, for a tool that must put them back after the model's edit.
    #[doc(hidden)]
    pub fn secrets_in(&self, text: &str) -> Vec<Range<usize>> {
        self.session.shared.masker.find(text)
    }
}
