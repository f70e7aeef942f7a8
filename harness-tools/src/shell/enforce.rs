//! Holds what a command has changed to the path rules.

use std::{
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use harness_core::{
    Answer, CallId, Context, Decision, Output, ToolError, Value,
    text::shorten,
    tool::{Effect, Target},
    workspace::{Author, Change, Checkpoint, Overlap, Workspace},
};
use serde::{Deserialize, Serialize};

use crate::{
    Folder,
    folder::{authors::Watch, is_protected},
};

const NOTE: &str = "run_command:held";

/// A call whose command has run, and does not run again.
#[derive(Serialize, Deserialize)]
struct Held {
    call: Option<CallId>,
    text: String,
    denied: bool,
    #[serde(default)]
    ending: Ending,
    /// Changes that seem to be someone else's, and stay unless a person refuses them.
    unclaimed: Option<Question>,
    /// Changes that were taken back until a person approves them.
    held: Option<Question>,
}

/// What a command's call comes to, whatever becomes of its changes.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ending {
    /// Whether the call has failed, and so only may have taken effect.
    pub(super) failed: bool,
    /// For its undo.
    pub(super) kept: Value,
}

impl Ending {
    fn mark(self, mut error: ToolError) -> ToolError {
        error.effect = if self.failed { Effect::Possible } else { Effect::Happened };
        error.keep_for_undo(self.kept)
    }
}

#[derive(Serialize, Deserialize)]
struct Question {
    text: String,
    changes: Vec<Change>,
}

pub(super) fn workspace(cx: &Context) -> Result<Folder, ToolError> {
    Folder::of(cx.workspace())
        .ok_or_else(|| ToolError::not_done("Commands need a workspace: add `.workspace(Folder::open(..)?)`."))
}

async fn changes_since(from: Option<Checkpoint>, cx: &Context) -> io::Result<Vec<Change>> {
    let (Some(from), Some(workspace)) = (from, cx.workspace()) else { return Ok(Vec::new()) };
    workspace.changes(&from, &workspace.checkpoint().await?).await
}

pub(crate) async fn authorize(change: &Change, cx: &Context) -> io::Result<Decision> {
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
    let Some(folder) = Folder::of(cx.workspace()).filter(|_| write != append) else { return Ok(write) };
    Ok(if folder.saved(after).await?.starts_with(&folder.saved(before).await?) { append } else { write })
}

/// Whether the rules have nothing against the files as they are now.
pub(super) async fn is_within_rules(cx: &Context) -> bool {
    let Ok(changes) = changes_since(cx.baseline(), cx).await else { return false };
    for change in &changes {
        if !matches!(authorize(change, cx).await, Ok(Decision::Abstain | Decision::Allow)) {
            return false;
        }
    }
    true
}

/// The changes to files that the rules have to judge. One under a `frozen` path cannot be a command's.
pub(crate) fn subject_to_rules(mut found: Vec<(Change, Author)>, frozen: &[PathBuf]) -> Vec<(Change, Author)> {
    found.retain(|(change, _)| !change.is_folder() && !frozen.iter().any(|it| Path::new(&change.path).starts_with(it)));
    found
}

/// Whether the file, as the change leaves it, seems to be someone else's work.
pub(crate) fn is_foreign(author: Author) -> bool {
    matches!(author, Author::Other | Author::Both(Overlap::OtherLast))
}

/// Takes back what the command may not do, and gives the call's result.
pub(super) async fn enforce(
    mut text: String,
    ending: Ending,
    frozen: &[PathBuf],
    watch: Option<Watch>,
    cx: &Context,
) -> Result<Output, ToolError> {
    let mut was_refused = false;
    let found = match &watch {
        Some(watch) => {
            let cleared = crate::shell::placeholders::clear(watch, cx).await?;
            text.insert_str(0, &cleared.note);
            was_refused = cleared.was_refused;
            cleared.changes
        }
        None => {
            changes_since(cx.checkpoint(), cx).await?.into_iter().map(|change| (change, Author::Presumed)).collect()
        }
    };
    let shared = found.iter().filter(|(_, author)| matches!(author, Author::Both(_))).map(|(change, _)| &*change.path);
    if let shared @ [_, ..] = &shared.collect::<Vec<_>>()[..] {
        text = format!(
            "Someone else changed these too while the command ran (any version of theirs that it replaced is in \
             .harness/replaced): {}\n\n{text}",
            shorten(&shared.join(", "), 2000)
        );
    }
    let (mut denied, mut held, mut unclaimed) = (Vec::new(), Vec::new(), Vec::new());
    for (change, author) in subject_to_rules(found, frozen) {
        match authorize(&change, cx).await? {
            Decision::Deny(why) | Decision::Ask(why) if is_foreign(author) => unclaimed.push((change, why)),
            Decision::Deny(why) => denied.push((change, why)),
            Decision::Ask(why) => held.push((change, why)),
            Decision::Abstain | Decision::Allow => {}
        }
    }
    let offences: Vec<_> = denied.iter().chain(&held).map(|(change, _)| change.clone()).collect();
    if !offences.is_empty() {
        let (kept, left) = take_back(&offences, cx).await?;
        if !denied.is_empty() {
            let (reasons, kept) = (reasons(&denied), kept.display());
            text = format!(
                "The command ran, but these changes were taken back (copies are in {kept}):\n{reasons}\n\n{text}"
            );
        }
        text = with_conflicts(text, &left);
        if let Some(watch) = watch {
            watch.end().await?;
        }
    }
    // A program can disguise its write as a stranger's, so only a person can say that it was one.
    let unclaimed = question(
        "While a command ran, files changed that the rules keep it from. Someone else seems to have done that, so \
         they are left as they are. Keep them?",
        unclaimed,
        cx,
    );
    let held = question("A command has made changes that need approval. Keep them?", held, cx);
    let (unclaimed, held) = (unclaimed.await?, held.await?);
    Held { call: cx.call(), text, denied: was_refused || !denied.is_empty(), ending, unclaimed, held }.ask(cx)
}

/// Ends a check's watch, takes back what its command may not do, and says so. `policy.write` does not hold, since
/// it names neither reports nor lock files.
pub(super) async fn enforce_for_check(watch: &Watch, frozen: &[PathBuf], cx: &Context) -> io::Result<Option<String>> {
    let mut refused = Vec::new();
    for (change, author) in subject_to_rules(watch.end().await?, frozen) {
        match authorize(&change, &cx.acting_as(harness_core::Actor::Check)).await? {
            Decision::Deny(why) | Decision::Ask(why) if !is_foreign(author) => refused.push((change, why)),
            _ => {}
        }
    }
    if refused.is_empty() {
        return Ok(None);
    }
    let changes: Vec<_> = refused.iter().map(|(change, _)| change.clone()).collect();
    let (kept, left) = take_back(&changes, cx).await.map_err(|error| io::Error::other(error.to_string()))?;
    watch.end().await?;
    let text = format!(
        "The check's command made changes that the rules keep it from, and they were taken back (copies are in {}). \
         Remove what makes them, or make them yourself beforehand if they only need approval:\n{}",
        kept.display(),
        reasons(&refused)
    );
    Ok(Some(with_conflicts(text, &left)))
}

async fn question(opening: &str, changes: Vec<(Change, String)>, cx: &Context) -> io::Result<Option<Question>> {
    let mut text = format!("{opening}\n{}", reasons(&changes));
    let changes: Vec<_> = changes.into_iter().map(|(change, _)| change).collect();
    if let Some(folder) = Folder::of(cx.workspace()).filter(|_| !changes.is_empty()) {
        text.extend(["\n\n", &folder.diff(&changes).await?]);
    }
    Ok((!changes.is_empty()).then_some(Question { text, changes }))
}

impl Held {
    /// Asks the next question, or gives the call's result if there is none.
    fn ask(mut self, cx: &Context) -> Result<Output, ToolError> {
        let Some(next) = self.unclaimed.as_mut().or(self.held.as_mut()) else { return self.result() };
        let question = std::mem::take(&mut next.text);
        self.text = shorten(&self.text, 64 << 10).into();
        cx.set_note(NOTE, serde_json::to_value(&self)?);
        Err(self.ending.mark(ToolError::needs_consent(question)))
    }

    fn result(self) -> Result<Output, ToolError> {
        if self.denied {
            Err(self.ending.mark(ToolError::denied(self.text)))
        } else if self.ending.failed {
            Err(ToolError::maybe_done(self.text))
        } else {
            Ok(Output::text(self.text).keep_for_undo(self.ending.kept))
        }
    }

    async fn take_answer(mut self, cx: &Context) -> Result<Output, ToolError> {
        let (is_unclaimed, approved) = (self.unclaimed.is_some(), cx.answer() == Some(&Answer::Approve));
        let changes = self.unclaimed.take().or_else(|| self.held.take()).map(|asked| asked.changes).unwrap_or_default();
        if is_unclaimed {
            // Whatever the answer, they are not the run's to undo.
            workspace(cx)?.intend(&[], cx).await?;
        }
        if !approved {
            let why = if let Some(Answer::Reject(why) | Answer::Reply(why)) = cx.answer() { why } else { "" };
            let paths = changes.iter().map(|change| &*change.path).collect::<Vec<_>>().join(", ");
            self.text = format!("The command ran, but a person refused its changes to {paths}. {why}\n\n{}", self.text);
            self.denied = true;
        }
        let left = match (is_unclaimed, approved) {
            (true, false) => take_back(&changes, cx).await?.1,
            (false, true) => workspace(cx)?.apply(&changes).await?,
            _ => Vec::new(),
        };
        self.text = with_conflicts(self.text, &left);
        self.ask(cx)
    }
}

/// The result of a call that has run already, and has waited for a person's word on its changes.
pub(super) async fn answered(cx: &Context) -> Option<Result<Output, ToolError>> {
    let held = Held::deserialize(cx.note(NOTE)?).ok().filter(|held| held.call == cx.call())?;
    // The note stays, so that a crash from here on cannot make the command run again.
    Some(held.take_answer(cx).await)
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

/// Takes changes back, and returns where their copies are and which paths it left. A file may hold a person's work,
/// so none is just thrown away.
pub(crate) async fn take_back(changes: &[Change], cx: &Context) -> Result<(PathBuf, Vec<String>), ToolError> {
    // All of a run's checks have the same key.
    let turn = cx.interval().filter(|_| cx.call().is_none()).map(|interval| format!("-{}", interval.number));
    let name = cx.idempotency_key() + &turn.unwrap_or_default();
    let folder = workspace(cx)?;
    let root = folder.root();
    let kept = Path::new(".harness/refused").join(name);
    let files: Vec<_> =
        changes.iter().map(|change| (root.join(&change.path), root.join(&kept).join(&change.path))).collect();
    let copy = move || {
        for (from, to) in files.iter().filter(|(from, _)| from.symlink_metadata().is_ok_and(|file| file.is_file())) {
            DirBuilder::new().recursive(true).mode(0o700).create(to.parent().unwrap_or(to))?;
            fs::copy(from, to)?;
        }
        Ok::<_, io::Error>(kept)
    };
    let kept = tokio::task::spawn_blocking(copy).await.map_err(io::Error::other)??;
    Ok((kept, folder.restore(changes).await?))
}
