//! Holds what a command has changed to the path rules.

use std::{
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use harness_core::{
    Answer, CallId, Context, Decision, Output, ToolError, Value,
    text::shorten,
    tool::{Effect, Failure, Target},
    workspace::{Change, Checkpoint, Workspace},
};
use serde::{Deserialize, Serialize};

use crate::{Folder, folder::is_protected};

const NOTE: &str = "run_command:held";

/// Changes that were taken back until a person approves them. The command does not run again.
#[derive(Serialize, Deserialize)]
struct Held {
    call: Option<CallId>,
    text: String,
    denied: bool,
    changes: Vec<Change>,
}

pub(super) fn workspace(cx: &Context) -> Result<&Arc<dyn Workspace>, ToolError> {
    cx.workspace().ok_or_else(|| ToolError::not_done("Commands need a workspace: add `.workspace(Folder::open(..)?)`."))
}

async fn changes_since(from: Option<Checkpoint>, cx: &Context) -> io::Result<Vec<Change>> {
    let (Some(from), Some(workspace)) = (from, cx.workspace()) else { return Ok(Vec::new()) };
    workspace.changes(&from, &workspace.checkpoint().await?).await
}

pub(crate) async fn judge(change: &Change, cx: &Context) -> io::Result<Decision> {
    let path = || change.path.clone();
    let (before, after) = match (&change.before, &change.after) {
        (None, _) if is_protected(&change.path) => {
            return Ok(Decision::Deny(format!("`{}` would hold settings or rules", change.path)));
        }
        (None, _) => return Ok(cx.judge(&Target::Append(path()))),
        (_, None) => return Ok(cx.judge(&Target::Delete(path()))),
        (Some(before), Some(after)) => (before, after),
    };
    let (write, append) = (cx.judge(&Target::Write(path())), cx.judge(&Target::Append(path())));
    let Some(folder) = cx.workspace_as::<Folder>().filter(|_| write != append) else { return Ok(write) };
    Ok(if folder.saved(after).await?.starts_with(&folder.saved(before).await?) { append } else { write })
}

/// Whether the rules have nothing against the files as they are now.
pub(super) async fn is_within_rules(cx: &Context) -> bool {
    let Ok(changes) = changes_since(cx.baseline(), cx).await else { return false };
    for change in &changes {
        if !matches!(judge(change, cx).await, Ok(Decision::Abstain | Decision::Allow)) {
            return false;
        }
    }
    true
}

/// Takes back what the command may not do, and gives the call's result. A change under one of the `frozen` paths
/// cannot be the command's, so it stays.
pub(super) async fn enforce(mut text: String, frozen: &[PathBuf], cx: &Context) -> Result<Output, ToolError> {
    let (mut denied, mut held) = (Vec::new(), Vec::new());
    for change in changes_since(cx.checkpoint(), cx).await? {
        if !frozen.iter().any(|frozen| Path::new(&change.path).starts_with(frozen)) {
            match judge(&change, cx).await? {
                Decision::Deny(why) => denied.push((change, why)),
                Decision::Ask(why) => held.push((change, why)),
                Decision::Abstain | Decision::Allow => {}
            }
        }
    }
    let offences: Vec<_> = denied.iter().chain(&held).map(|(change, _)| change.clone()).collect();
    if offences.is_empty() {
        return Ok(Output::text(text));
    }
    let workspace = workspace(cx)?;
    let kept = keep_copies(workspace.root(), &offences, cx).await?;
    let left = workspace.restore(&offences).await?;
    if !denied.is_empty() {
        let (reasons, kept) = (reasons(&denied), kept.display());
        text =
            format!("The command ran, but these changes were taken back (copies are in {kept}):\n{reasons}\n\n{text}");
    }
    text = with_conflicts(text, &left);
    if held.is_empty() {
        return result(text, true);
    }
    let mut question = format!("A command has made changes that need approval. Keep them?\n{}", reasons(&held));
    let changes: Vec<_> = held.into_iter().map(|(change, _)| change).collect();
    if let Some(folder) = cx.workspace_as::<Folder>() {
        question.extend(["\n\n", &folder.diff(&changes).await?]);
    }
    let held = Held { call: cx.call(), text: shorten(&text, 64 << 10).into(), denied: !denied.is_empty(), changes };
    cx.set_note(NOTE, serde_json::to_value(held)?);
    Err(ToolError::waiting(question))
}

/// The result of a call that has run already, and has waited for a person's word on its changes.
pub(super) async fn answered(cx: &Context) -> Option<Result<Output, ToolError>> {
    let held = Held::deserialize(cx.note(NOTE)?).ok().filter(|held| held.call == cx.call())?;
    cx.set_note(NOTE, Value::Null);
    if cx.answer() != Some(&Answer::Approve) {
        let why = if let Some(Answer::Reject(why) | Answer::Reply(why)) = cx.answer() { why } else { "" };
        let paths = held.changes.iter().map(|change| &*change.path).collect::<Vec<_>>().join(", ");
        let text = format!("The command ran, but a person refused its changes to {paths}. {why}\n\n{}", held.text);
        return Some(result(text, true));
    }
    let again =
        held.changes.into_iter().map(|Change { path, before, after }| Change { path, before: after, after: before });
    let left = cx.workspace()?.restore(&again.collect::<Vec<_>>()).await;
    Some(left.map_err(Into::into).and_then(|left| result(with_conflicts(held.text, &left), held.denied)))
}

fn result(text: String, denied: bool) -> Result<Output, ToolError> {
    if denied { Err(ToolError::new(Failure::Denied, Effect::Happened, text)) } else { Ok(Output::text(text)) }
}

fn reasons(changes: &[(Change, String)]) -> String {
    shorten(&changes.iter().map(|(_, why)| format!("- {why}")).collect::<Vec<_>>().join("\n"), 2000).into()
}

fn with_conflicts(text: String, left: &[String]) -> String {
    match left {
        [] => text,
        _ => format!("Left alone, since someone else has changed them: {}\n\n{text}", shorten(&left.join(", "), 2000)),
    }
}

/// A file that a person saved while the command ran looks like the command's own, so none is just thrown away.
pub(crate) async fn keep_copies(root: &Path, changes: &[Change], cx: &Context) -> io::Result<PathBuf> {
    let kept = Path::new(".harness/refused").join(cx.idempotency_key());
    let files: Vec<_> =
        changes.iter().map(|change| (root.join(&change.path), root.join(&kept).join(&change.path))).collect();
    let copy = move || {
        for (from, to) in files.iter().filter(|(from, _)| from.symlink_metadata().is_ok_and(|file| file.is_file())) {
            DirBuilder::new().recursive(true).mode(0o700).create(to.parent().unwrap_or(to))?;
            fs::copy(from, to)?;
        }
        Ok(kept)
    };
    tokio::task::spawn_blocking(copy).await?
}
