//! What every tool that changes files has in common. Each only works out the new bytes.

use std::{marker::PhantomData, time::Duration};

use harness_core::{
    Context, Output, Risk, ToolError, ToolSpec,
    text::shorten,
    tool::{Settled, Target, TypedTool, Undo},
    workspace::{Change, Workspace},
};
use serde::de::DeserializeOwned;

use super::{
    access::{Access, MAX_BYTES, refusal},
    seen::stale,
    text::Text,
    tmp::is_temporary,
};
use crate::{
    folder::{checksum, checksum_in, diff::hunks, may_show, parents, with_mode},
    workspace,
};

/// The model wrote the change itself, so a long diff would tell it little.
const MAX_DIFF_BYTES: usize = 2000;
const MAX_REPORTED: usize = 20;

/// A linter that runs after the edit shares its time.
const TIMEOUT_WITH_HOOKS: Duration = Duration::from_secs(600);

/// The arguments of a tool that changes files.
pub(super) trait Request: DeserializeOwned + Send + 'static {
    fn spec() -> ToolSpec;

    fn targets(&self, cx: &Context) -> Vec<Target>;

    /// Works out the changes, and makes none.
    fn drafts(&self, access: &Access) -> Result<Vec<Draft>, ToolError>;
}

/// One file's bytes before and after.
pub(super) struct Draft {
    pub(super) path: String,
    pub(super) before: Option<Vec<u8>>,
    pub(super) after: Option<Vec<u8>>,
    pub(super) executable: Option<bool>,
    /// The file whose permissions it takes over.
    pub(super) moved_from: Option<String>,
}

impl Draft {
    pub(super) fn new(path: String, before: Option<Vec<u8>>, after: Option<Vec<u8>>) -> Self {
        Self {
            path,
            before,
            after,
            executable: None,
            moved_from: None,
        }
    }

    /// Both sides are masked before they are compared, since a diff can show part of a secret.
    pub(super) fn diff(&self, cx: &Context) -> String {
        let shown = |bytes: &Option<Vec<u8>>| {
            Text::new("", bytes.as_deref().unwrap_or_default(), cx).map(|text| text.shown)
        };
        let verb = match (&self.before, &self.after) {
            (None, _) => "Created",
            (_, None) => "Deleted",
            _ => "Changed",
        };
        let lines = shown(&self.before)
            .and_then(|old| Ok(hunks(old.as_bytes(), shown(&self.after)?.as_bytes())));
        format!(
            "{verb} {}\n{}",
            self.path,
            String::from_utf8_lossy(&lines.unwrap_or_default())
        )
    }
}

pub(super) struct ChangeTool<R>(PhantomData<fn(R)>);

impl<R> Default for ChangeTool<R> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

fn validate(request: &impl Request, access: &Access) -> Result<Vec<Draft>, ToolError> {
    let mut drafts = request.drafts(access)?;
    drafts.retain(|draft| draft.before != draft.after || draft.executable.is_some());
    for Draft { path, after, .. } in &drafts {
        if after
            .as_ref()
            .is_some_and(|after| after.len() as u64 > MAX_BYTES)
        {
            return Err(ToolError::invalid(format!(
                "`{path}` would be over the limit of {MAX_BYTES} bytes."
            )));
        }
        let found = access.on_disk(path)?.symlink_metadata();
        if found.is_ok_and(|found| found.permissions().readonly()) {
            return Err(ToolError::denied(format!(
                "`{path}` is marked read-only. If it must change, ask a person, or first run `chmod u+w` on it."
            )));
        }
        let is_file = |parent: &&str| access.on_disk(parent).is_ok_and(|it| it.is_file());
        if let Some(file) = parents(path).find(is_file) {
            return Err(ToolError::invalid(format!(
                "`{file}` is a file, so it cannot hold `{path}`."
            )));
        }
    }
    if drafts.is_empty() {
        return Err(ToolError::invalid(
            "That changes nothing: the file already holds this text.",
        ));
    }
    let temporary = drafts.iter().filter(|draft| is_temporary(&draft.path));
    if (1..drafts.len()).contains(&temporary.count()) {
        return Err(ToolError::invalid(
            "One call cannot change both the workspace and /tmp. Make a call for each.",
        ));
    }
    Ok(drafts)
}

impl<R: Request> TypedTool for ChangeTool<R> {
    type Args = R;

    fn spec(&self) -> ToolSpec {
        R::spec()
            .risk(Risk::Reversible)
            .undo(Undo::Workspace)
            .timeout(TIMEOUT_WITH_HOOKS)
    }

    fn targets(&self, request: R, cx: &Context) -> Vec<Target> {
        request.targets(cx)
    }

    async fn precondition(&self, request: R, cx: &Context) -> Result<(), ToolError> {
        Access::with(cx, move |access| validate(&request, access).map(drop)).await
    }

    async fn preview(&self, request: R, cx: &Context) -> Option<String> {
        let diffs = move |access: &Access| {
            let drafts = validate(&request, access)?;
            let diffs: String = drafts.iter().map(|draft| draft.diff(&access.cx)).collect();
            // An approval is bound to this text, and a diff shows neither binary content nor modes.
            let digest = |bytes: &Option<Vec<u8>>| bytes.as_deref().map(checksum);
            let exact: Vec<_> = drafts
                .iter()
                .map(|d| (&d.path, digest(&d.before), digest(&d.after), d.executable))
                .collect();
            Ok(format!(
                "{diffs}Checksum: {:.12}\n",
                checksum(&serde_json::to_vec(&exact)?)
            ))
        };
        Access::with(cx, diffs).await.ok()
    }

    async fn call(&self, request: R, cx: &Context) -> Result<Output, ToolError> {
        workspace(cx)?.intend(&[], cx).await?;
        let drafts = Access::with(cx, move |access| validate(&request, access)).await?;
        if drafts.iter().any(|draft| is_temporary(&draft.path)) {
            let commit = move |access: &Access| commit_temporary(&drafts, access);
            return Access::with(cx, commit).await.map(Output::text);
        }
        commit(&drafts, cx).await?;
        report_all(drafts, cx).await.map(Output::text)
    }

    async fn settle(&self, request: R, cx: &Context) -> Settled {
        // Only a call in `/tmp` has no target, and the journal does not record what is written there.
        if request.targets(cx).is_empty() {
            return Settled::Happened(Output::text(
                "The call was interrupted. Read the file to see whether your change is in it.",
            ));
        }
        let Some(folder) = workspace(cx).ok().filter(|folder| !folder.is_mirror()) else {
            return Settled::Unknown;
        };
        let changes = cx.intended();
        // This waits for a write that is still under way.
        let Ok(unclear) = folder.conflicts(&changes).await else {
            return Settled::Unknown;
        };
        let mut made = Vec::new();
        let mut text = String::new();
        for change in changes {
            if unclear.contains(&change.path) {
                text += &format!(
                    "Someone else has changed {}. Read it to see whether your change is in it.\n",
                    change.path
                );
            } else if folder
                .version(&change.path)
                .await
                .is_ok_and(|now| now == change.after)
            {
                made.push(change);
            } else {
                text += &format!(
                    "The call was interrupted before it changed {}.\n",
                    change.path
                );
            }
        }
        if made.is_empty() && unclear.is_empty() {
            return Settled::DidNotHappen;
        }
        Settled::Happened(Output::text(
            report_changes(&made, cx).await.unwrap_or_default() + &text,
        ))
    }
}

/// Makes all of the changes, or none.
async fn commit(drafts: &[Draft], cx: &Context) -> Result<(), ToolError> {
    let folder = workspace(cx)?;
    let files = drafts
        .iter()
        .map(|draft| (draft.path.clone(), draft.after.clone()))
        .collect();
    let mut changes = folder.stage(files).await.map_err(refusal)?;
    for (draft, change) in drafts.iter().zip(&changes) {
        let found = change.before.as_deref().map(checksum_in);
        if found != draft.before.as_deref().map(checksum).as_deref() {
            return Err(stale(&draft.path));
        }
    }
    for (at, draft) in drafts.iter().enumerate() {
        let source = draft
            .moved_from
            .as_ref()
            .and_then(|from| changes.iter().find(|change| change.path == *from));
        let like = source.and_then(|source| source.before.clone());
        changes[at].after = changes[at]
            .after
            .as_ref()
            .map(|new| with_mode(new, like, draft.executable))
            .transpose()?;
    }
    folder.intend(&changes, cx).await?;
    let error = match folder
        .apply(&changes)
        .await
        .map(|left| left.into_iter().next())
    {
        Ok(None) => return Ok(()),
        Ok(Some(left)) => stale(&left),
        Err(error) => refusal(error),
    };
    folder.restore(&changes).await?;
    Err(error)
}

/// Makes changes in the run's `/tmp`, which are neither journaled nor undone, and reports them.
fn commit_temporary(drafts: &[Draft], access: &Access) -> Result<String, ToolError> {
    // A file that is moved is written at its new place before it goes from the old.
    let (written, removed): (Vec<_>, Vec<_>) = drafts.iter().partition(|it| it.after.is_some());
    let mut text = String::new();
    for draft in written.into_iter().chain(removed) {
        let path = &draft.path;
        let tmp = access.tmp(path)?.ok_or_else(|| access.missing(path))?;
        let mode = tmp.mode(draft.moved_from.as_ref().unwrap_or(path));
        let mode = match draft.executable {
            Some(true) => mode | 0o111,
            Some(false) => mode & !0o111,
            None => mode,
        };
        let made = match &draft.after {
            Some(bytes) => tmp.write(path, bytes, mode),
            None => tmp.remove(path),
        };
        made.map_err(|error| ToolError::not_done(format!("{text}{path}: {error}")))?;
        text += &report(draft, access);
    }
    Ok(text)
}

/// Notes what the model now knows of the file, and tells it what changed.
fn report(draft: &Draft, access: &Access) -> String {
    access.mark_changed(&draft.path, draft.before.as_deref(), draft.after.as_deref());
    shorten(&draft.diff(&access.cx), MAX_DIFF_BYTES).into_owned()
}

/// Like the result of a file tool, for changes that were made on the model's behalf.
pub(crate) async fn report_changes(changes: &[Change], cx: &Context) -> Result<String, ToolError> {
    let folder = workspace(cx)?;
    let mut drafts = Vec::new();
    for change in changes
        .iter()
        .filter(|change| may_show(cx, &change.path))
        .take(MAX_REPORTED)
    {
        let saved = async |version: &Option<String>| match version {
            Some(version) => folder.saved(version).await.map(Some),
            None => Ok(None),
        };
        drafts.push(Draft::new(
            change.path.clone(),
            saved(&change.before).await?,
            saved(&change.after).await?,
        ));
    }
    report_all(drafts, cx).await
}

async fn report_all(drafts: Vec<Draft>, cx: &Context) -> Result<String, ToolError> {
    Access::with(cx, move |access| {
        Ok(drafts.iter().map(|draft| report(draft, access)).collect())
    })
    .await
}
