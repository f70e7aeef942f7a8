//! Tells build products, which the receipt and the patch leave out, from the run's work.

use std::collections::HashSet;

use super::session::Session;
use crate::{
    journal::{Cause, Event},
    state::State,
    tool::Undo,
    workspace::Workspace,
};

pub(super) fn is_ignore_file(path: &str) -> bool {
    path.rsplit('/').next() == Some(".gitignore")
}

impl Session {
    /// Records which of the files that commands have just `created` are products. With new ignore rules, it looks at
    /// the earlier ones again.
    pub(super) async fn classify(
        &self,
        workspace: &dyn Workspace,
        cause: Cause,
        mut created: Vec<String>,
        has_new_rules: bool,
    ) {
        if has_new_rules {
            self.read(|state| {
                let earlier = state.effects.created_unnamed().into_iter();
                created.extend(
                    earlier
                        .filter(|path| !path.ends_with('/'))
                        .map(String::from),
                );
            });
            created.sort();
            created.dedup();
        }
        let mut products = Vec::new();
        if !created.is_empty() {
            products = workspace.ignored(created.clone()).await;
        }
        let ignored: HashSet<_> = products.iter().collect();
        created.retain(|path| !ignored.contains(path));
        let mut work = created;
        self.read(|state| {
            work.extend(written_by_tool(state, cause));
            work.retain(|path| state.effects.products.contains(path));
            products.retain(|path| !state.effects.products.contains(path));
        });
        if !products.is_empty() || !work.is_empty() {
            self.record_in_workspace(&Event::Classified { products, work });
        }
    }

    /// Records an event for this run, and for those above it that have the same files and will take its changes for
    /// their own.
    pub(super) fn record_in_workspace(&self, event: &Event) {
        let root = self.workspace.as_deref().map(Workspace::root);
        self.lineage()
            .take_while(|run| run.workspace.as_deref().map(Workspace::root) == root)
            .for_each(|run| run.record(event.clone()));
    }
}

/// What a file tool writes is work, whatever the project ignores. A sub-agent has classified its own files.
fn written_by_tool(state: &State, cause: Cause) -> Vec<String> {
    let Cause::Call(call) = cause else {
        return Vec::new();
    };
    let is_own = |_: &_| {
        state
            .effects
            .get(call)
            .is_some_and(|it| it.undo != Undo::Run)
    };
    let (intent, _) = state
        .effects
        .intent(call)
        .filter(is_own)
        .unwrap_or_default();
    intent.iter().map(|change| change.path.clone()).collect()
}
