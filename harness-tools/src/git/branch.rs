//! The `git_branch` tool.

use harness_core::{
    Context, Output, Risk, ToolError, ToolSpec, Value,
    tool::{Target, TypedTool, Undo},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{repository::Repository, spec};

pub(super) struct Branch;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    name: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct UndoRecord {
    /// The branch that was checked out, if any was.
    left: Option<String>,
    commit: Option<String>,
    made: bool,
}

impl TypedTool for Branch {
    type Args = Args;

    async fn has_work(&self, cx: &Context) -> bool {
        Repository::may_exist(cx)
    }

    fn spec(&self) -> ToolSpec {
        let description = "Start a branch at the current commit and switch to it, or with no name list the branches.";
        spec::<Args>("git_branch", description, Risk::Reversible)
            .repeatable()
            .undo(Undo::Tool)
    }

    fn risk_of(&self, args: Args) -> Option<Risk> {
        args.name.is_none().then_some(Risk::Read)
    }

    fn targets(&self, args: Args, _: &Context) -> Vec<Target> {
        args.name.into_iter().map(Target::Branch).collect()
    }

    async fn preview(&self, args: Args, cx: &Context) -> Option<String> {
        let commit = Repository::open(cx).await.ok()?.commit_of("HEAD").await?;
        Some(format!(
            "Switch to the branch `{}`, at {commit:.12}",
            args.name?
        ))
    }

    async fn call(&self, args: Args, cx: &Context) -> Result<Output, ToolError> {
        let repository = Repository::open(cx).await?;
        let Some(name) = args.name else {
            return repository
                .git(&["branch", "--list"])
                .await
                .map(Output::text);
        };
        let reference = repository.reference(&name).await?;
        repository.require_no_merge().await?;
        let commit = repository.commit_of("HEAD").await;
        let existing = repository.commit_of(&reference).await;
        if existing.is_some() && existing != commit {
            let why =
                "is at another commit, and switching to it would change files. Choose a new name.";
            return Err(ToolError::not_done(format!("The branch `{name}` {why}")));
        }
        let left = repository.branch().await.ok();
        let elsewhere = repository
            .git(&["for-each-ref", "--format=%(worktreepath)", &reference])
            .await?;
        if existing.is_some() && left.as_ref() != Some(&name) && !elsewhere.is_empty() {
            return Err(ToolError::not_done(format!(
                "The branch `{name}` is checked out elsewhere. Choose a new name."
            )));
        }
        if let (Some(commit), None) = (&commit, &existing) {
            repository
                .git(&[
                    "update-ref",
                    "-m",
                    "branch: Created from HEAD",
                    &reference,
                    commit,
                    "",
                ])
                .await?;
        }
        repository
            .git(&["symbolic-ref", "-m", "git_branch", "HEAD", &reference])
            .await?;
        let kept = UndoRecord {
            left,
            commit,
            made: existing.is_none(),
        };
        Ok(Output::text(format!("On the branch `{name}`."))
            .keep_for_undo(serde_json::to_value(kept)?))
    }

    async fn undo(&self, args: Args, kept: &Value, cx: &Context) -> Result<(), ToolError> {
        let repository = Repository::open(cx).await?;
        let kept = UndoRecord::deserialize(kept)?;
        let name = args.name.unwrap_or_default();
        let reference = format!("refs/heads/{name}");
        let left = kept.left.map(|left| format!("refs/heads/{left}"));
        let mut unmoved = repository.commit_of(&reference).await == kept.commit;
        let is_current = repository
            .branch()
            .await
            .is_ok_and(|current| current == name);
        if let Some(left) = left.as_ref().filter(|_| is_current) {
            unmoved &= repository.commit_of(left).await == kept.commit;
        }
        if !unmoved {
            return Err(ToolError::not_done(format!(
                "`{name}` stays, because someone has committed since"
            )));
        }
        match (&left, &kept.commit) {
            (Some(left), _) if is_current => {
                drop(repository.git(&["symbolic-ref", "HEAD", left]).await?)
            }
            (None, Some(commit)) if is_current => drop(
                repository
                    .git(&["update-ref", "--no-deref", "HEAD", commit])
                    .await?,
            ),
            _ => {}
        }
        if let Some(commit) = kept.commit.filter(|_| kept.made) {
            repository
                .git(&["update-ref", "-d", &reference, &commit])
                .await?;
        }
        Ok(())
    }
}
