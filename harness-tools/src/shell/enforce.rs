//! Applies the path rules to what a command has changed, and rolls back what they forbid.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use harness_core::{
    Context, Decision, ToolError,
    text::shorten,
    tool::Target,
    workspace::{Author, Change, Overlap, Workspace},
};

use super::removals;
use crate::{
    Folder,
    folder::{authors::Watch, create_private_dir, directory_of, is_protected, os_path},
    workspace,
};

pub(super) const REFUSED: &str = "The command ran, but these changes were taken back";

/// A change, and why it may not simply stay.
pub(crate) type Objection = (Change, String);

/// The files that changed during a command, by what the rules say of them.
#[derive(Default)]
pub(crate) struct Review {
    pub(crate) allowed: Vec<Change>,
    pub(crate) denied: Vec<Objection>,
    /// These need approval.
    pub(crate) held: Vec<Objection>,
    /// The rules object to these too, but someone else seems to have made them.
    pub(crate) foreign: Vec<Objection>,
}

impl Review {
    /// Leaves out what is under a `frozen` path, which the command could not change.
    pub(crate) async fn of(
        found: Vec<(Change, Author)>,
        frozen: &[PathBuf],
        cx: &Context,
    ) -> Result<Self, ToolError> {
        let mut review = Self::default();
        for (change, author) in found {
            if change.is_folder()
                || frozen
                    .iter()
                    .any(|path| Path::new(&change.path).starts_with(path))
            {
                continue;
            }
            match authorize(&change, cx).await? {
                Decision::Deny(why) | Decision::Ask(why) if is_foreign(author) => {
                    review.foreign.push((change, why))
                }
                Decision::Deny(why) => review.denied.push((change, why)),
                Decision::Ask(why) => review.held.push((change, why)),
                _ if is_foreign(author) => {}
                Decision::Abstain | Decision::Allow => review.allowed.push(change),
            }
        }
        Ok(review)
    }
}

pub(super) async fn authorize(change: &Change, cx: &Context) -> Result<Decision, ToolError> {
    let decide = |target: fn(String) -> Target| cx.judge(&target(change.path.clone()));
    Ok(match (&change.before, &change.after) {
        (None, _) if is_protected(&change.path) => {
            Decision::Deny(format!("`{}` would hold settings or rules", change.path))
        }
        (None, _) => decide(Target::Append),
        (_, None) => decide(Target::Delete),
        (Some(before), Some(after)) => {
            let write = decide(Target::Write);
            let append = decide(Target::Append);
            let folder = workspace(cx)?;
            let only_appends = write != append
                && folder
                    .saved(after)
                    .await?
                    .starts_with(&folder.saved(before).await?);
            if only_appends { append } else { write }
        }
    })
}

/// Whether it is known that the rules allow all that the run has changed so far.
pub(super) async fn is_within_rules(cx: &Context) -> bool {
    let changes = async {
        let workspace = cx.workspace()?;
        let now = workspace.checkpoint().await.ok()?;
        workspace.changes(&cx.baseline()?, &now).await.ok()
    };
    let Some(changes) = changes.await else {
        return false;
    };
    for change in changes {
        let is_allowed = matches!(
            authorize(&change, cx).await,
            Ok(Decision::Abstain | Decision::Allow)
        );
        if !is_allowed || (removals::is_removal(&change, cx) && removals::need_approval(cx)) {
            return false;
        }
    }
    true
}

/// Whether the file, as the change leaves it, seems to be someone else's work.
pub(super) fn is_foreign(author: Author) -> bool {
    matches!(author, Author::Other | Author::Both(Overlap::OtherLast))
}

pub(super) fn changes_of(objections: &[Objection]) -> Vec<Change> {
    objections
        .iter()
        .map(|(change, _)| change.clone())
        .collect()
}

pub(super) fn reasons(objections: &[Objection]) -> String {
    shorten(
        &objections
            .iter()
            .map(|(_, why)| format!("- {why}"))
            .collect::<Vec<_>>()
            .join("\n"),
        2000,
    )
    .into()
}

pub(super) fn with_conflicts(text: String, left: &[String]) -> String {
    match left {
        [] => text,
        _ => format!(
            "Left alone, since someone else has changed them: {}\n\n{text}",
            shorten(&left.join(", "), 2000)
        ),
    }
}

/// Rolls back changes under a watch, and returns what to tell the model, which is nothing if there are none.
pub(crate) async fn refuse(
    opening: &str,
    objections: &[Objection],
    watch: &Watch,
    cx: &Context,
) -> Result<String, ToolError> {
    if objections.is_empty() {
        return Ok(String::new());
    }
    let (copies, left) = roll_back(&changes_of(objections), cx).await?;
    watch.end().await?;
    let text = format!(
        "{opening} (copies are in {}):\n{}\n\n",
        copies.display(),
        reasons(objections)
    );
    Ok(with_conflicts(text, &left))
}

/// Rolls changes back, and returns where their copies are and which paths it left alone. A file may hold a person's
/// work, so each is copied first.
pub(super) async fn roll_back(
    changes: &[Change],
    cx: &Context,
) -> Result<(PathBuf, Vec<String>), ToolError> {
    // All of a run's checks have the same key.
    let suffix = cx
        .interval()
        .filter(|_| cx.call().is_none())
        .map(|interval| format!("-{}", interval.number));
    let copies =
        Path::new(".harness/refused").join(cx.idempotency_key() + &suffix.unwrap_or_default());
    let paths: Vec<_> = changes
        .iter()
        .map(|change| os_path(&change.path).into_owned())
        .collect();
    let copy = move |folder: &Folder| {
        for path in paths {
            let from = folder.root().join(&path);
            let to = folder.root().join(&copies).join(path);
            if from.symlink_metadata().is_ok_and(|file| file.is_file()) {
                create_private_dir(directory_of(&to))?;
                fs::copy(from, to)?;
            }
        }
        io::Result::Ok(copies)
    };
    let folder = workspace(cx)?;
    Ok((folder.blocking(copy).await?, folder.restore(changes).await?))
}
