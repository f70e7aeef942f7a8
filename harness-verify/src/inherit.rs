//! The changes of an earlier run that a new one must not take for its baseline.

use std::io;

use harness_core::{Criterion, Value, json, workspace::Change};
use harness_tools::{Folder, PathSet};
use serde::Deserialize;

use crate::{
    command::existing::MayChangeTests,
    protection::Protection,
    test_files::{is_test, overrides, with_test_modules},
    work::{lossy, paths_now},
};

/// Those of an unverified run's `changes` that a new run should not take for its baseline, as it would.
///
/// They are the changes that a `protect`, an `unchanged` or an `only` among the `earlier` criteria forbids. Under a `run`
/// or a `fixes`, so is each that takes a line from an existing test or steers its runner, unless those or the `next` criteria give leave.
pub async fn forbidden_changes(
    folder: &Folder,
    changes: &[Change],
    earlier: &[Criterion],
    next: &[Criterion],
) -> io::Result<Vec<Change>> {
    if changes.is_empty() {
        return Ok(Vec::new());
    }
    let files = paths_now(folder).await?;
    let earlier = checks(&json!(earlier));
    let next = checks(&json!(next));
    let mut protections = Vec::new();
    for check in &earlier {
        let only = if check["only"].is_null() {
            Vec::new()
        } else {
            vec![globs(&check["only"]), globs(&check["changed"])]
        };
        protections.push(Protection {
            closed: globs(&check["protect"]),
            with_overrides: true,
            only: Vec::new(),
        });
        protections.push(Protection {
            closed: globs(&check["unchanged"]),
            with_overrides: false,
            only,
        });
    }
    let tests: Vec<_> = protections
        .iter()
        .flat_map(|protection| protection.tests(&files))
        .collect();
    let all_tests: Vec<_> = files
        .into_iter()
        .filter(|path| is_test(path) || path.ends_with(".rs"))
        .collect();
    let runs_tests = earlier
        .iter()
        .any(|check| check["run"].is_string() || check["fixes"].is_string());
    let leaves: Vec<_> = earlier
        .iter()
        .chain(&next)
        .flat_map(|check| MayChangeTests::deserialize(&check["may_change_tests"]))
        .collect();

    let mut forbidden = Vec::new();
    for change in changes {
        let path = &change.path;
        let is_held = runs_tests && !leaves.iter().any(|leave| leave.covers(path));
        if protections
            .iter()
            .any(|protection| protection.forbids(path, &tests))
            || (is_held
                && (overrides(path, &all_tests) || has_lost_test_lines(folder, change).await))
        {
            forbidden.push(change.clone());
        }
    }
    Ok(forbidden)
}

/// A test file whose versions are no longer saved may have.
async fn has_lost_test_lines(folder: &Folder, change: &Change) -> bool {
    let is_whole = is_test(&change.path);
    if change.before.is_none() || !(is_whole || change.path.ends_with(".rs")) {
        return false;
    }
    let tests = async |version: &Option<String>| {
        let Some(version) = version else {
            return Some(String::new());
        };
        let text = lossy(&folder.saved(version).await.ok()?);
        Some(if is_whole {
            text
        } else {
            with_test_modules("", &text)
        })
    };
    let Some((before, after)) = tests(&change.before).await.zip(tests(&change.after).await) else {
        return is_whole;
    };
    let mut remaining = after.lines();
    !before
        .lines()
        .all(|line| remaining.any(|kept| kept == line))
}

/// A glob that is malformed keeps its run from starting.
fn globs(written: &Value) -> PathSet {
    PathSet::deserialize(written).unwrap_or_default()
}

/// Each set of options among `criteria`, those of groups' parts and those that stand under their kind included.
fn checks(criteria: &Value) -> Vec<Value> {
    match criteria {
        Value::Array(items) => items.iter().flat_map(checks).collect(),
        Value::Object(_) => {
            let inner = ["run", "fixes", "changed", "unchanged", "all", "any"]
                .map(|kind| checks(&criteria[kind]));
            inner
                .into_iter()
                .flatten()
                .chain([criteria.clone()])
                .collect()
        }
        _ => Vec::new(),
    }
}
