//! What every tool that changes files has in common. Each only works out the new bytes.

use std::marker::PhantomData;

use harness_core::{
    Context, Output, Risk, ToolError, ToolSpec,
    text::shorten,
    tool::{Target, TypedTool, Undo},
    workspace::Workspace,
};
use serde::de::DeserializeOwned;

use super::{
    access::{Access, LARGEST, refusal, stale},
    text::Text,
};
use crate::folder::{checksum, diff::hunks};

/// The model wrote the change itself, so a long diff would tell it little.
const LONGEST_DIFF: usize = 2000;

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
}

impl Draft {
    pub(super) fn new(path: String, before: Option<Vec<u8>>, after: Option<Vec<u8>>) -> Self {
        Self { path, before, after }
    }

    /// Both sides are masked before they are compared, since a diff can show part of a secret.
    pub(super) fn diff(&self, cx: &Context) -> String {
        let shown =
            |bytes: &Option<Vec<u8>>| Text::new("", bytes.as_deref().unwrap_or_default(), cx).map(|text| text.shown);
        let verb = match (&self.before, &self.after) {
            (None, _) => "Created",
            (_, None) => "Deleted",
            _ => "Changed",
        };
        let lines = shown(&self.before).and_then(|old| Ok(hunks(old.as_bytes(), shown(&self.after)?.as_bytes())));
        format!("{verb} {}\n{}", self.path, String::from_utf8_lossy(&lines.unwrap_or_default()))
    }
}

pub(super) struct Changing<R>(PhantomData<fn(R)>);

impl<R> Default for Changing<R> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

fn checked(request: &impl Request, access: &Access) -> Result<Vec<Draft>, ToolError> {
    let mut drafts = request.drafts(access)?;
    drafts.retain(|draft| draft.before != draft.after);
    for Draft { path, after, .. } in &drafts {
        if after.as_ref().is_some_and(|after| after.len() as u64 > LARGEST) {
            return Err(ToolError::invalid(format!("`{path}` would be over the limit of {LARGEST} bytes.")));
        }
        if access.folder.root().join(path).symlink_metadata().is_ok_and(|found| found.permissions().readonly()) {
            return Err(ToolError::denied(format!("`{path}` is marked read-only.")));
        }
        let mut parents = path.match_indices('/').map(|(at, _)| &path[..at]);
        if let Some(file) = parents.find(|parent| access.folder.root().join(parent).is_file()) {
            return Err(ToolError::invalid(format!("`{file}` is a file, so it cannot hold `{path}`.")));
        }
    }
    if drafts.is_empty() {
        return Err(ToolError::invalid("That changes nothing: the file already holds this text."));
    }
    Ok(drafts)
}

impl<R: Request> TypedTool for Changing<R> {
    type Args = R;

    fn spec(&self) -> ToolSpec {
        R::spec().risk(Risk::Reversible).undo(Undo::Workspace)
    }

    fn targets(&self, request: R, cx: &Context) -> Vec<Target> {
        request.targets(cx)
    }

    async fn precondition(&self, request: R, cx: &Context) -> Result<(), ToolError> {
        Access::with(cx, move |access| checked(&request, access).map(drop)).await
    }

    async fn preview(&self, request: R, cx: &Context) -> Option<String> {
        let diffs = move |access: &Access| Ok(checked(&request, access)?.iter().map(|d| d.diff(&access.cx)).collect());
        Access::with(cx, diffs).await.ok()
    }

    async fn call(&self, request: R, cx: &Context) -> Result<Output, ToolError> {
        let drafts = Access::with(cx, move |access| checked(&request, access)).await?;
        commit(&drafts, cx).await?;
        Access::with(cx, move |access| {
            Ok(Output::text(drafts.iter().map(|draft| report(draft, access)).collect::<String>()))
        })
        .await
    }
}

/// Makes all of the changes, or none.
async fn commit(drafts: &[Draft], cx: &Context) -> Result<(), ToolError> {
    let folder = Access::of(cx)?.folder;
    let files = drafts.iter().map(|draft| (draft.path.clone(), draft.after.clone())).collect();
    let changes = folder.stage(files).await.map_err(refusal)?;
    for (draft, change) in drafts.iter().zip(&changes) {
        let found = change.before.as_deref().and_then(|version| version.rsplit(':').next());
        if found != draft.before.as_deref().map(checksum).as_deref() {
            return Err(stale(&draft.path));
        }
    }
    let error = match folder.apply(&changes).await.map(|left| left.into_iter().next()) {
        Ok(None) => return Ok(()),
        Ok(Some(left)) => stale(&left),
        Err(error) => refusal(error),
    };
    folder.restore(&changes).await?;
    Err(error)
}

/// Notes what the model now knows of the file, and tells it what changed.
pub(super) fn report(draft: &Draft, access: &Access) -> String {
    let knew =
        access.seen(&draft.path).is_some_and(|seen| seen == checksum(draft.before.as_deref().unwrap_or_default()));
    if knew || draft.before.is_none() || draft.after.is_none() {
        access.saw(&draft.path, draft.after.as_deref());
    }
    shorten(&draft.diff(&access.cx), LONGEST_DIFF).into_owned()
}
