//! The `reviewer:` and `gates:` blocks.

use std::sync::Arc;

use harness_core::{Builder, Model, Result, Verifier};
use harness_models::ModelSettings;
use harness_tools::Shell;
use harness_verify::{Kinds, Reviewer, with_groups};
use serde::Deserialize;

use crate::Project;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ReviewerSettings {
    /// In place of the run's own.
    pub(crate) model: Option<ModelSettings>,
}

impl Project {
    /// Every built-in verifier for a shell, with the reviewer that the settings describe.
    pub(crate) fn kinds(&self) -> Result<impl Fn(Shell) -> Kinds + Send + Sync + use<>> {
        let model = self.reviewers_model()?;
        Ok(move |shell: Shell| {
            let mut kinds = harness_verify::all(shell.clone());
            let review = kinds.iter_mut().find(|(kind, _)| *kind == "review");
            if let Some(((_, verifier), model)) = review.zip(model.clone()) {
                *verifier = Arc::new(Reviewer::new(shell).model(model)) as Arc<dyn Verifier>;
            }
            with_groups(kinds)
        })
    }

    fn reviewers_model(&self) -> Result<Option<Arc<dyn Model>>> {
        let Some(model) = &self.settings.reviewer.model else { return Ok(None) };
        Ok(Some(Arc::new(model.build().map_err(|why| self.mistake("reviewer", format!("reviewer.model: {why}")))?)))
    }

    /// A short key is a local server's stand-in, and masking it would garble ordinary text.
    pub(crate) fn reviewers_secrets(&self) -> Result<Vec<String>> {
        let secrets = self.reviewers_model()?.into_iter().flat_map(|model| model.secrets());
        Ok(secrets.filter(|secret| secret.trim().len() >= 8).collect())
    }

    pub(crate) fn gated(&self, mut builder: Builder) -> Result<Builder> {
        for (index, settings) in self.settings.gates.iter().enumerate() {
            let wrong = |why| self.mistake("gates", format!("gates[{index}]: {why}"));
            builder =
                settings.build(self.shell(), self.kinds()?).map_err(wrong)?.into_iter().fold(builder, Builder::hook);
        }
        Ok(builder)
    }
}
