//! The changes of an earlier run that a new one must not take for its baseline.

use std::io;

use harness_core::{
    Criterion, Value, json,
    workspace::{Change, Workspace},
};
use harness_tools::Folder;
use serde::Deserialize;

use crate::{
    command::{existing::Leave, suite::is_test},
    globs::Globs,
    protection::Protection,
};

/// Those of an earlier run's `changes` that would let a run with the `next` criteria pass wrongly, since it measures
/// from the files as it finds them.
///
/// They are the changes that a `protect` or an `unchanged` forbids. The `unproved` criteria are the earlier run's, if it
/// did not end verified. Their `only` holds too, and under their `run` or `fixes` no existing test file may lose a line.
pub async fn forbidden_changes(
    folder: &Folder,
    changes: &[Change],
    unproved: &[Criterion],
    next: &[Criterion],
) -> io::Result<Vec<Change>> {
    let files: Vec<_> = folder.files_at(&folder.checkpoint().await?).await?.into_iter().map(|(path, _)| path).collect();
    let unproved = checks(&json!(unproved));
    let next = checks(&json!(next));
    let mut protections = Vec::new();
    for check in unproved.iter().chain(&next) {
        protections.push(Protection { closed: globs(&check["protect"]), with_overrides: true, only: Vec::new() });
        protections.push(Protection { closed: globs(&check["unchanged"]), ..Protection::default() });
    }
    for check in unproved.iter().filter(|check| !check["only"].is_null()) {
        let only = vec![globs(&check["only"]), globs(&check["changed"])];
        protections.push(Protection { only, ..Protection::default() });
    }
    let tests: Vec<_> = protections.iter().flat_map(|protection| protection.tests(&files)).collect();
    let runs = unproved.iter().filter(|check| check["run"].is_string() || check["fixes"].is_string());
    let leaves: Vec<_> = runs.map(|check| Leave::deserialize(&check["may_change_tests"]).unwrap_or_default()).collect();

    let mut forbidden = Vec::new();
    for change in changes {
        let is_held = is_test(&change.path) && leaves.iter().any(|leave| !leave.covers(&change.path));
        if protections.iter().any(|protection| protection.forbids(&change.path, &tests))
            || (is_held && change.before.is_some() && !only_adds_lines(folder, change).await)
        {
            forbidden.push(change.clone());
        }
    }
    Ok(forbidden)
}

async fn only_adds_lines(folder: &Folder, change: &Change) -> bool {
    let diff = folder.diff(std::slice::from_ref(change)).await.unwrap_or_default();
    let hunks: Vec<_> = diff.lines().skip_while(|line| !line.starts_with("@@")).collect();
    !hunks.is_empty() && !hunks.iter().any(|line| line.starts_with('-'))
}

/// A glob that is malformed keeps its run from starting.
fn globs(written: &Value) -> Globs {
    Globs::deserialize(written).unwrap_or_default()
}

/// Each set of options among `criteria`, those of groups' parts and those that stand under their kind included.
fn checks(criteria: &Value) -> Vec<Value> {
    match criteria {
        Value::Array(items) => items.iter().flat_map(checks).collect(),
        Value::Object(_) => {
            let inner = ["run", "fixes", "changed", "unchanged", "all", "any"].map(|kind| checks(&criteria[kind]));
            inner.into_iter().flatten().chain([criteria.clone()]).collect()
        }
        _ => Vec::new(),
    }
}
