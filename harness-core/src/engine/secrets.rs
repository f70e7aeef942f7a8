//! A run's secrets: those of the harness, and those that its workspace holds.

use std::{borrow::Cow, ops::Range, sync::Arc};

use super::session::Session;
use crate::{Context, Error, Harness, Result, harness::Shared, workspace::Workspace};

impl Shared {
    /// The parts for one run that has a workspace. What its masker learns, no other run's does.
    pub(crate) fn for_workspace(&self) -> Arc<Self> {
        Arc::new(Self { masker: Arc::new(self.masker.fork()), ..self.clone() })
    }

    /// Has the run's masker learn the secrets that the workspace holds now.
    pub(crate) async fn learn_secrets(&self, workspace: &dyn Workspace) -> Result<()> {
        self.masker.learn("workspace", &workspace.secrets().await.map_err(Error::workspace)?)
    }
}

impl Session {
    pub(crate) async fn learn_secrets(&self) -> Result<()> {
        let Some(workspace) = &self.workspace else { return Ok(()) };
        Box::pin(self.shared.learn_secrets(&**workspace)).await
    }

    /// Learns the secrets that a call or check may have made, before what it says is masked. If they cannot be learned,
    /// `text` is withheld.
    pub(super) async fn learn_or_withhold(&self, text: &mut String) {
        if let Err(error) = self.learn_secrets().await {
            *text = format!("The output is withheld, since it could not be searched for secrets: {error}");
        }
    }
}

impl Harness {
    /// Like [`mask`](Self::mask), and also masks the [secrets of `workspace`](Workspace::secrets), as a run in it does.
    pub async fn mask_in(&self, workspace: &dyn Workspace, text: &str) -> std::io::Result<String> {
        let masker = self.shared.masker.fork();
        masker.learn("workspace", &workspace.secrets().await?).map_err(std::io::Error::other)?;
        Ok(masker.text(text).into_owned())
    }
}

impl Context {
    /// Replaces every secret with its [placeholder](crate::MASK). Results are masked anyway; a tool needs this only
    /// before it cuts text itself, since half of a secret cannot be recognised.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.session.shared.masker.text(text)
    }

    /// What [`mask`](Self::mask) would replace in `text`, in order, and with which placeholder. It is for a tool that
    /// must put secrets back after the model's edit.
    pub fn secrets_in(&self, text: &str) -> Vec<(Range<usize>, String)> {
        self.session.shared.masker.placeholders(text)
    }

    /// Learns the [workspace's secrets](Workspace::secrets) again. The harness does so around every call and check, so
    /// a tool needs this only if it changes files and then [masks](Self::mask) text itself.
    pub async fn learn_secrets(&self) -> Result<()> {
        self.session.learn_secrets().await
    }
}
