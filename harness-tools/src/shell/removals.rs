//! Treats the files that a model's command removes as `delete_file` would be treated.

use std::collections::HashSet;

use harness_core::{Context, ToolError, workspace::Change};

use super::enforce::Review;
use crate::{Folder, folder::checksum_in};

pub(super) const AT_LIMIT: &str = "the run has reached its limit on destructive actions";

/// Whether the change removes a file other than a build product.
pub(super) fn is_removal(change: &Change, cx: &Context) -> bool {
    change.after.is_none()
        && !change.is_folder()
        && Folder::of(cx.workspace()).is_some_and(|folder| folder.counts_file(&change.path))
}

/// Whether the contract of this run, or of one above it, has `delete_file` approved.
pub(super) fn need_approval(cx: &Context) -> bool {
    let mut runs = std::iter::successors(Some(cx.clone()), Context::parent);
    runs.any(|run| {
        run.contract()
            .approval_required
            .iter()
            .any(|tool| tool == "delete_file")
    })
}

/// The files that the run had made before this call.
async fn made_by_run(cx: &Context) -> Result<HashSet<String>, ToolError> {
    let (Some(workspace), Some(baseline), Some(now)) =
        (cx.workspace(), cx.baseline(), cx.checkpoint())
    else {
        return Ok(HashSet::new());
    };
    let changes = workspace.changes(&baseline, &now).await?;
    let added = changes.into_iter().filter(|change| change.before.is_none());
    Ok(added.map(|change| change.path).collect())
}

/// Holds the removals that need approval. If `counts` is set, a command that removes any is one destructive action,
/// and at the limit they are denied. The run's own files are exempt from both, and a move is not destructive.
///
/// Returns whether the action is still to be counted, when the held changes are approved.
pub(super) async fn apply(
    review: &mut Review,
    counts: bool,
    cx: &Context,
) -> Result<bool, ToolError> {
    let held = review.held.iter().map(|(change, _)| change);
    if !review
        .allowed
        .iter()
        .chain(held.clone())
        .any(|change| is_removal(change, cx))
    {
        return Ok(false);
    }
    let own = made_by_run(cx).await?;
    let added = review
        .allowed
        .iter()
        .chain(held)
        .filter(|change| change.before.is_none());
    let added: HashSet<_> = added
        .filter_map(|change| Some(checksum_in(change.after.as_ref()?).to_owned()))
        .collect();
    let is_own = |path: &String| own.contains(path) || cx.file_history(path).is_made_by_run();
    let is_foreign = |change: &Change| is_removal(change, cx) && !is_own(&change.path);
    let destroys = |change: &Change| {
        counts
            && is_foreign(change)
            && change
                .before
                .as_ref()
                .is_some_and(|old| !added.contains(checksum_in(old)))
    };
    if need_approval(cx) {
        let removed = review.allowed.extract_if(.., |change| is_foreign(change));
        review.held.extend(removed.map(|change| {
            let why = format!(
                "it removes `{}`, and the contract requires approval for `delete_file`",
                change.path
            );
            (change, why)
        }));
    }
    if !review.allowed.iter().any(destroys) {
        return Ok(review.held.iter().any(|(change, _)| destroys(change)));
    }
    if !cx.count_as_destructive().await? {
        let removed = review.allowed.extract_if(.., |change| destroys(change));
        review.denied.extend(removed.map(|change| {
            let why = format!("it removes `{}`, and {AT_LIMIT}", change.path);
            (change, why)
        }));
        return Ok(review.held.iter().any(|(change, _)| destroys(change)));
    }
    Ok(false)
}
