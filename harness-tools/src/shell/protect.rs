//! A shell as a policy, which keeps other tools from the paths that it protects.

use std::path::Path;

use harness_core::{
    Decision, Policy, Proposal, async_trait, document::expand_home, source::Opening, tool::Target,
};

use super::{Shell, settings::refuse_glob};
use crate::Folder;

impl Shell {
    /// Refuses a glob, which would protect nothing.
    pub(super) fn check_protected(&self) -> Result<(), String> {
        self.0
            .settings
            .protect
            .iter()
            .try_for_each(|path| refuse_glob(path))
            .map_err(|why| format!("protect: {why}"))
    }
}

/// Keeps other tools from changing the paths that the shell [protects](Shell::protect).
#[async_trait]
impl Policy for Shell {
    fn check_rules(&self, _: &Opening<'_>) -> Result<(), String> {
        self.check_protected()
    }

    async fn decide(&self, call: &Proposal<'_>) -> Decision {
        let Some(folder) = Folder::of(call.cx.workspace()) else {
            return Decision::Abstain;
        };
        let protected = self
            .0
            .settings
            .protect
            .iter()
            .filter_map(|path| folder.resolve(expand_home(path).to_str()?).ok());
        for protected in protected {
            for target in call.targets() {
                let (Target::Write(path) | Target::Append(path) | Target::Delete(path)) = &target
                else {
                    continue;
                };
                let takes_it_along = |real: &str| {
                    matches!(target, Target::Delete(_)) && Path::new(&protected).starts_with(real)
                };
                if folder.resolve(path).is_ok_and(|real| {
                    Path::new(&real).starts_with(&protected) || takes_it_along(&real)
                }) {
                    return Decision::Deny(format!("`{path}` is in `sandbox.protect`"));
                }
            }
        }
        Decision::Abstain
    }
}
