//! The built-in verifiers, under the names that contracts use.

use std::sync::Arc;

use harness_tools::Shell;

use crate::{
    Approval, Changed, Command, Data, Draft, Fixes, Json, Kinds, Migration, Pattern, Reviewer,
    with_groups,
};

/// Every built-in verifier under its kind. Those that run commands use `shell`.
pub fn all(shell: Shell) -> Kinds {
    with_groups(vec![
        ("run", Arc::new(Command::new(shell.clone()))),
        ("fixes", Arc::new(Fixes::new(shell.clone()))),
        ("changed", Arc::new(Changed)),
        ("unchanged", Arc::new(Changed)),
        ("json", Arc::new(Json)),
        ("data", Arc::new(Data)),
        ("migration", Arc::new(Migration::new(shell.clone()))),
        #[cfg(feature = "sqlite")]
        ("sqlite_migration", Arc::new(crate::SqliteMigration)),
        #[cfg(feature = "web")]
        ("page", Arc::new(crate::Page)),
        #[cfg(feature = "browser")]
        ("flow", Arc::new(crate::Flow::default())),
        ("draft", Arc::new(Draft)),
        ("forbid", Arc::new(Pattern)),
        ("require", Arc::new(Pattern)),
        ("review", Arc::new(Reviewer::new(shell))),
        ("approval", Arc::new(Approval)),
    ])
}
