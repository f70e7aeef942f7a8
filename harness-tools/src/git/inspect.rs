//! The tools that only read.

use harness_core::{Context, Output, Risk, ToolError, ToolSpec, tool::TypedTool};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    repository::{Repository, pathspec},
    spec,
};

fn or_else(text: String, nothing: &str) -> Result<Output, ToolError> {
    Ok(Output::text(if text.is_empty() {
        nothing.into()
    } else {
        text
    }))
}

async fn commit(repository: &Repository, revision: &str) -> Result<String, ToolError> {
    let missing = || {
        ToolError::missing(format!(
            "`{revision}` names no commit. `git_log` lists them."
        ))
    };
    repository.commit_of(revision).await.ok_or_else(missing)
}

pub(super) struct Status;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Nothing {}

impl TypedTool for Status {
    type Args = Nothing;

    async fn has_work(&self, cx: &Context) -> bool {
        Repository::may_exist(cx)
    }

    fn spec(&self) -> ToolSpec {
        spec::<Nothing>(
            "git_status",
            "Show the current branch and the uncommitted files.",
            Risk::Read,
        )
    }

    async fn call(&self, _: Nothing, cx: &Context) -> Result<Output, ToolError> {
        let args = [
            "status",
            "--short",
            "--branch",
            "--ignore-submodules=all",
            "--",
            ".",
            ":(exclude).harness",
        ];
        Repository::open(cx)
            .await?
            .git(&args)
            .await
            .map(Output::text)
    }
}

pub(super) struct Diff;

#[derive(Deserialize, JsonSchema)]
pub(super) struct DiffArgs {
    /// A commit or branch. The default is HEAD.
    from: Option<String>,
    /// The default is the files as they are now.
    to: Option<String>,
    path: Option<String>,
}

impl TypedTool for Diff {
    type Args = DiffArgs;

    async fn has_work(&self, cx: &Context) -> bool {
        Repository::may_exist(cx)
    }

    fn spec(&self) -> ToolSpec {
        spec::<DiffArgs>(
            "git_diff",
            "Show changes to the files that git tracks.",
            Risk::Read,
        )
        .long_results()
    }

    async fn call(&self, args: DiffArgs, cx: &Context) -> Result<Output, ToolError> {
        let repository = Repository::open(cx).await?;
        let mut revisions =
            vec![commit(&repository, args.from.as_deref().unwrap_or("HEAD")).await?];
        if let Some(to) = &args.to {
            revisions.push(commit(&repository, to).await?);
        }
        let within = pathspec(args.path.as_deref())?;
        let diff = |form: &'static str| {
            let options = [
                "--no-ext-diff",
                "--no-textconv",
                "--no-renames",
                "--ignore-submodules=all",
                "--relative",
            ];
            let rest = revisions.iter().map(String::as_str).chain(["--", &*within]);
            ["diff", form, "-z"]
                .into_iter()
                .chain(options)
                .chain(rest)
                .collect::<Vec<_>>()
        };
        let mut closed = repository.paths(&diff("--name-only")).await?;
        closed.retain(|path| repository.is_closed(path));
        let excluded: Vec<_> = closed
            .iter()
            .map(|path| format!(":(exclude,literal){path}"))
            .collect();
        let mut patch = diff("--patch");
        patch.extend(excluded.iter().map(String::as_str));
        let mut text = repository.git(&patch).await?;
        if !closed.is_empty() {
            text += &format!("\n[Also changed, and closed to you: {}]", closed.join(", "));
        }
        or_else(text, "No changes.")
    }
}

pub(super) struct Log;

#[derive(Deserialize, JsonSchema)]
pub(super) struct LogArgs {
    /// A commit or branch. The default is HEAD.
    from: Option<String>,
    path: Option<String>,
    /// The default is 20.
    count: Option<u16>,
}

impl TypedTool for Log {
    type Args = LogArgs;

    async fn has_work(&self, cx: &Context) -> bool {
        Repository::may_exist(cx)
    }

    fn spec(&self) -> ToolSpec {
        spec::<LogArgs>("git_log", "List commits, newest first.", Risk::Read)
    }

    async fn call(&self, args: LogArgs, cx: &Context) -> Result<Output, ToolError> {
        let repository = Repository::open(cx).await?;
        let from = match &args.from {
            Some(from) => Some(commit(&repository, from).await?),
            None => repository.commit_of("HEAD").await,
        };
        let Some(from) = from else {
            return Ok(Output::text("No commits."));
        };
        let count = args.count.unwrap_or(20).to_string();
        let within = pathspec(args.path.as_deref())?;
        let log = [
            "log",
            "--format=%h %as %an: %s",
            "-n",
            &count,
            &from,
            "--",
            &within,
        ];
        or_else(repository.git(&log).await?, "No commits.")
    }
}
