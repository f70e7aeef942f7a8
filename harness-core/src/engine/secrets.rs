//! A run's secrets: those of the harness, and those that its workspace holds.

use super::{Shared, session::Session};
use crate::{Error, Result, workspace::Workspace};

impl Shared {
    /// Has the run's masker learn the secrets that the workspace holds now.
    pub(crate) async fn learn_secrets(&self, workspace: &dyn Workspace) -> Result<()> {
        self.masker.learn(
            "workspace",
            &workspace.secrets().await.map_err(Error::workspace)?,
        )
    }
}

impl Session {
    pub(crate) async fn learn_secrets(&self) -> Result<()> {
        let Some(workspace) = &self.workspace else {
            return Ok(());
        };
        Box::pin(self.shared.learn_secrets(&**workspace)).await
    }

    /// Learns the secrets that a call or check may have made, before what it says is masked. If they cannot be learned,
    /// `text` is withheld.
    pub(super) async fn learn_or_withhold(&self, text: &mut String) {
        if let Err(error) = self.learn_secrets().await {
            *text = format!(
                "The output is withheld, since it could not be searched for secrets: {error}"
            );
        }
    }
}
