//! Commits through an index of its own, so that what a person has staged is neither taken along nor lost.

use std::{collections::BTreeSet, path::Path};

use harness_core::{
    Context, Output, Proposal, ToolError, ToolSpec, Value,
    tool::{Target, TypedTool, Undo},
};
use serde::{Deserialize, Serialize};

use super::{
    hooks,
    repository::{Repository, TOOL_TIMEOUT, pathspec},
};
use crate::commit_call::{self, Args};

/// Keeps a command line within the system's limit.
const MAX_PATHS_PER_COMMAND: usize = 200;

pub(super) struct Commit;

#[derive(Serialize, Deserialize)]
struct UndoRecord {
    branch: String,
    parent: Option<String>,
    commit: String,
}

/// The files that the call names and that differ from the last commit.
async fn chosen(
    args: &Args,
    repository: &Repository,
    cx: &Context,
) -> Result<Vec<String>, ToolError> {
    let files = uncommitted(args.paths.as_deref(), repository, cx).await?;
    if files.is_empty() {
        return Err(ToolError::not_done(
            "There is nothing to commit. Credentials and ignored files never are.",
        ));
    }
    Ok(files)
}

/// The run's changes that would still be uncommitted after this call, if it is to `git_commit` or `git_push`.
pub async fn left_out(call: &Proposal<'_>) -> Result<Vec<String>, ToolError> {
    let paths = match call.tool {
        "git_commit" => Args::deserialize(call.args)
            .ok()
            .and_then(|args| args.paths),
        "git_push" => Some(Vec::new()),
        _ => None,
    };
    let Some(paths) = paths else {
        return Ok(Vec::new());
    };
    let repository = Repository::open(call.cx).await?;
    let taken = uncommitted(Some(&paths), &repository, call.cx).await?;
    let mut files = uncommitted(None, &repository, call.cx).await?;
    files.retain(|file| taken.binary_search(file).is_err());
    Ok(files)
}

/// The files under `paths`, or else among the run's changes, that differ from the last commit. They are sorted.
async fn uncommitted(
    paths: Option<&[String]>,
    repository: &Repository,
    cx: &Context,
) -> Result<Vec<String>, ToolError> {
    let mut wanted = BTreeSet::new();
    if let Some(paths) = paths {
        paths
            .iter()
            .try_for_each(|path| pathspec(Some(path)).map(drop))?;
        wanted.extend(
            paths
                .iter()
                .map(|path| Path::new(path).iter().filter(|part| *part != ".").collect()),
        );
    } else if let (Some(workspace), Some(from)) = (cx.workspace(), cx.baseline()) {
        let changes = workspace
            .changes(&from, &workspace.checkpoint().await?)
            .await?;
        wanted.extend(
            changes
                .into_iter()
                .map(|change| std::path::PathBuf::from(change.path)),
        );
    }
    let mut files = repository
        .paths(&[
            "ls-files",
            "-z",
            "--modified",
            "--others",
            "--exclude-standard",
        ])
        .await?;
    let staged = [
        "diff",
        "--cached",
        "--name-only",
        "-z",
        "--no-renames",
        "--relative",
        "--ignore-submodules=all",
    ];
    files.extend(repository.paths(&staged).await?);
    let folder = crate::workspace(cx)?;
    files.retain(|file| {
        // Git lists a repository inside this one as a folder.
        let is_folder = repository
            .root
            .join(crate::folder::os_path(file))
            .symlink_metadata()
            .is_ok_and(|found| found.is_dir());

        Path::new(file)
            .ancestors()
            .any(|path| wanted.contains(path))
            && !is_folder
            && folder.counts(file)
            && !repository.is_closed(file)
    });
    files.sort();
    files.dedup();
    Ok(files)
}

async fn with_paths(
    repository: &Repository,
    args: &[&str],
    paths: &[String],
) -> Result<(), ToolError> {
    for paths in paths.chunks(MAX_PATHS_PER_COMMAND) {
        let paths = paths.iter().map(String::as_str);
        repository
            .git(
                &args
                    .iter()
                    .copied()
                    .chain(["--"])
                    .chain(paths)
                    .collect::<Vec<_>>(),
            )
            .await?;
    }
    Ok(())
}

const STAGE: [&str; 4] = ["update-index", "--add", "--remove", "--replace"];

const HOOKS: [&str; 4] = [
    "pre-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
];

/// A commit that is ready to be made. A preview shows it, so an approval covers exactly this.
struct Draft {
    repository: Repository,
    branch: String,
    files: Vec<String>,
    parent: Option<String>,
    /// The parent's tree, with the files as they are now.
    tree: String,
    skipped_hooks: String,
}

impl Draft {
    async fn of(args: &Args, cx: &Context) -> Result<Self, ToolError> {
        let repository = Repository::open(cx).await?;
        let branch = repository.branch().await?;
        let files = chosen(args, &repository, cx).await?;
        let parent = repository.commit_of("HEAD").await;
        let scratch = tempfile::tempdir()?;
        let mut apart = repository.clone();
        apart.index = Some(scratch.path().join("index"));
        apart
            .git(&["read-tree", parent.as_deref().unwrap_or("--empty")])
            .await?;
        with_paths(&apart, &STAGE, &files).await?;
        let tree = apart.git(&["write-tree"]).await?;
        let skipped_hooks = hooks::skipped(&repository, &HOOKS).await?;
        Ok(Self {
            repository,
            branch,
            files,
            parent,
            tree,
            skipped_hooks,
        })
    }
}

impl TypedTool for Commit {
    type Args = Args;

    async fn has_work(&self, cx: &Context) -> bool {
        Repository::may_exist(cx)
    }

    fn spec(&self) -> ToolSpec {
        // A second try finds nothing left to commit.
        commit_call::spec()
            .timeout(TOOL_TIMEOUT)
            .repeatable()
            .undo(Undo::Tool)
    }

    async fn precondition(&self, args: Args, cx: &Context) -> Result<(), ToolError> {
        if args.message.trim().is_empty() {
            return Err(ToolError::invalid("`message` is empty"));
        }
        let repository = Repository::open(cx).await?;
        repository.require_no_merge().await?;
        repository.branch().await?;
        chosen(&args, &repository, cx).await.map(drop)
    }

    fn targets(&self, _: Args, cx: &Context) -> Vec<Target> {
        vec![Target::Branch(
            Repository::git_blocking(cx, &["branch", "--show-current"]).unwrap_or_default(),
        )]
    }

    async fn preview(&self, args: Args, cx: &Context) -> Option<String> {
        let Draft {
            branch,
            files,
            parent,
            tree,
            skipped_hooks,
            ..
        } = Draft::of(&args, cx).await.ok()?;
        let parent = parent.as_deref().unwrap_or("none");
        let files = files.join("\n");
        Some(format!(
            "Commit to `{branch}`: {}\n{files}\nParent: {parent:.12}, tree: {tree:.12}{skipped_hooks}",
            args.message
        ))
    }

    async fn call(&self, args: Args, cx: &Context) -> Result<Output, ToolError> {
        let Draft {
            repository,
            branch,
            files,
            parent,
            tree,
            skipped_hooks,
        } = Draft::of(&args, cx).await?;
        if repository
            .git(&["rev-parse", "-q", "--verify", "HEAD^{tree}"])
            .await
            .is_ok_and(|last| last == tree)
        {
            return Err(ToolError::not_done("There is nothing to commit."));
        }
        let message = cx.mask(args.message.trim());
        let mut commit = vec!["commit-tree", &tree, "-m", &message];
        commit.extend(parent.iter().flat_map(|parent| ["-p", parent]));
        let commit = repository.git(&commit).await?;
        // The index goes first: it may be locked, and nothing has been committed if so.
        with_paths(&repository, &STAGE, &files).await?;
        let reference = format!("refs/heads/{branch}");
        let old = parent.as_deref().unwrap_or_default();
        repository
            .git(&["update-ref", "-m", "git_commit", &reference, &commit, old])
            .await?;
        let text = format!(
            "Committed {commit:.10} to `{branch}`:\n{}{skipped_hooks}",
            files.join("\n")
        );
        Ok(
            Output::text(text).keep_for_undo(serde_json::to_value(UndoRecord {
                branch,
                parent,
                commit,
            })?),
        )
    }

    async fn undo(&self, _: Args, kept: &Value, cx: &Context) -> Result<(), ToolError> {
        let repository = Repository::open(cx).await?;
        let UndoRecord {
            branch,
            parent,
            commit,
        } = UndoRecord::deserialize(kept)?;
        let reference = format!("refs/heads/{branch}");
        let stays = |why| {
            Err(ToolError::not_done(format!(
                "the commit {commit:.10} stays, because {why}"
            )))
        };
        match repository.commit_of(&reference).await {
            tip if tip == parent => return Ok(()),
            tip if tip.as_ref() != Some(&commit) => {
                return stays("someone has moved its branch since");
            }
            _ if !repository
                .git(&["branch", "--remotes", "--contains", &commit])
                .await?
                .is_empty() =>
            {
                return stays("it has been pushed");
            }
            _ => {}
        }
        let names = [
            "--name-only",
            "-z",
            "--no-renames",
            "--relative",
            "--ignore-submodules=all",
        ];
        let own = [
            &["diff-tree", "-r", "--root", "--no-commit-id"],
            &names[..],
            &[&*commit],
        ]
        .concat();
        let restaged = repository
            .paths(&[&["diff", "--cached"], &names[..]].concat())
            .await?;
        let restaged: BTreeSet<_> = restaged.into_iter().collect();
        let own = repository
            .paths(&own)
            .await?
            .into_iter()
            .filter(|file| !restaged.contains(file));
        match &parent {
            Some(parent) => {
                repository
                    .git(&["update-ref", "-m", "undo", &reference, parent, &commit])
                    .await?
            }
            None => {
                repository
                    .git(&["update-ref", "-d", &reference, &commit])
                    .await?
            }
        };
        if repository
            .branch()
            .await
            .is_ok_and(|current| current == branch)
        {
            let own: Vec<_> = own.map(|file| format!(":(literal){file}")).collect();
            with_paths(&repository, &["reset", "-q"], &own).await?;
        }
        Ok(())
    }
}
