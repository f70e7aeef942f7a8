use std::path::Path;

use harness_core::{Decision, Policy, Proposal, async_trait, family::expand_home, tool::Target};

use super::Shell;
use crate::Folder;

/// Keeps other tools from changing the paths that the shell [protects](Shell::protect).
#[async_trait]
impl Policy for Shell {
    async fn decide(&self, call: &Proposal<'_>) -> Decision {
        let Some(folder) = call.cx.workspace_as::<Folder>() else { return Decision::Abstain };
        let protected =
            self.0.settings.protect.iter().filter_map(|path| folder.resolve(expand_home(path).to_str()?).ok());
        for protected in protected {
            for target in call.targets() {
                let (Target::Write(path) | Target::Append(path) | Target::Delete(path)) = &target else { continue };
                let takes_it_along =
                    |real: &str| matches!(target, Target::Delete(_)) && Path::new(&protected).starts_with(real);
                if folder
                    .resolve(path)
                    .is_ok_and(|real| Path::new(&real).starts_with(&protected) || takes_it_along(&real))
                {
                    return Decision::Deny(format!("`{path}` is in `sandbox.protect`"));
                }
            }
        }
        Decision::Abstain
    }
}
