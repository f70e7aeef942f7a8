//! The `reviewer:` and `gates:` blocks.

use std::sync::Arc;

use harness_core::{Builder, Model, Result};
use harness_tools::Shell;
use harness_verify::{Kinds, Reviewer, with_groups};

use crate::Project;

impl Project {
    /// Every built-in verifier for a shell, with the reviewer that the settings describe.
    pub(crate) fn verifiers(&self) -> Result<impl Fn(Shell) -> Kinds + Send + Sync + use<>> {
        let model = self.reviewer_model()?;
        Ok(move |shell: Shell| {
            let mut kinds = harness_verify::all(shell.clone());
            let review = kinds.iter_mut().find(|(kind, _)| *kind == "review");
            if let Some(((_, verifier), model)) = review.zip(model.clone()) {
                *verifier = Arc::new(Reviewer::new(shell).model(model));
            }
            with_groups(kinds)
        })
    }

    pub(crate) fn reviewer_model(&self) -> Result<Option<Arc<dyn Model>>> {
        let Some(model) = &self.settings.reviewer.model else {
            return Ok(None);
        };
        Ok(Some(Arc::new(
            model.build().map_err(self.locate("reviewer.model"))?,
        )))
    }

    pub(crate) fn with_gates(&self, mut builder: Builder) -> Result<Builder> {
        for (index, settings) in self.settings.gates.iter().enumerate() {
            let gates = settings
                .build(self.shell(), self.verifiers()?)
                .map_err(self.locate(&format!("gates[{index}]")))?;
            builder = gates.into_iter().fold(builder, Builder::hook);
        }
        Ok(builder)
    }
}
