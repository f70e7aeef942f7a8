//! The `git_push` tool.

use harness_core::{
    Context, Output, Risk, ToolError, ToolSpec,
    tool::{Effect, Settled, Target, TypedTool},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    hooks,
    remote::{host, refusals, without_login},
    repository::Repository,
    spec,
};

/// Options for `git log` that find the latest commit to add or change a Git LFS file.
const ADDS_LFS_POINTER: [&str; 6] = [
    "-1",
    "--format=%h",
    "--no-patch",
    "--no-textconv",
    "--diff-filter=d",
    "-G^oid sha256:[0-9a-f]{64}$",
];

pub(super) struct Push;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    branch: String,
    /// The default is "origin".
    remote: Option<String>,
}

impl Args {
    fn remote(&self) -> &str {
        self.remote.as_deref().unwrap_or("origin")
    }

    fn addresses(&self) -> [&str; 6] {
        ["remote", "get-url", "--push", "--all", "--", self.remote()]
    }

    /// Runs `git log` on the commits up to `tip` that the remote is not known to have.
    async fn log(
        &self,
        git: &Repository,
        tip: &str,
        options: &[&str],
    ) -> Result<String, ToolError> {
        let known = format!("--remotes={}", self.remote());
        git.git(&[&["log"], options, &[tip, "--not", &known, "--"]].concat())
            .await
    }

    /// The repository, the branch's full name and its commit.
    async fn find(&self, cx: &Context) -> Result<(Repository, String, String), ToolError> {
        let repository = Repository::open(cx).await?;
        let remotes = repository.git(&["remote"]).await?;
        if !remotes.lines().any(|remote| remote == self.remote()) {
            let known = remotes.replace('\n', ", ");
            return Err(ToolError::missing(format!(
                "There is no remote `{}`. The remotes are: {known}",
                self.remote()
            )));
        }
        let reference = repository.reference(&self.branch).await?;
        let missing = || {
            ToolError::missing(format!(
                "There is no branch `{}` with a commit.",
                self.branch
            ))
        };
        let commit = repository.commit_of(&reference).await.ok_or_else(missing)?;
        Ok((repository, reference, commit))
    }
}

impl TypedTool for Push {
    type Args = Args;

    async fn has_work(&self, cx: &Context) -> bool {
        Repository::may_exist(cx)
    }

    fn spec(&self) -> ToolSpec {
        spec::<Args>(
            "git_push",
            "Push a branch to the branch of the same name on a remote.",
            Risk::External,
        )
    }

    async fn precondition(&self, args: Args, cx: &Context) -> Result<(), ToolError> {
        let (repository, _, commit) = args.find(cx).await?;
        let uses_lfs = [
            "grep",
            "-q",
            "-F",
            "filter=lfs",
            &commit,
            "--",
            ":(top,glob)**/.gitattributes",
        ];
        if repository.git(&uses_lfs).await.is_err() {
            return Ok(());
        }
        // To upload the files would be to run git-lfs with settings that the work can change.
        let with_lfs = args.log(&repository, &commit, &ADDS_LFS_POINTER).await?;
        if with_lfs.is_empty() {
            return Ok(());
        }
        Err(ToolError::not_done(format!(
            "The commit {with_lfs} holds Git LFS files, which this tool cannot upload. Say in your answer that a person \
             has to push `{}`.",
            args.branch
        )))
    }

    fn targets(&self, args: Args, cx: &Context) -> Vec<Target> {
        let addresses = Repository::git_blocking(cx, &args.addresses()).unwrap_or_default();
        let hosts = addresses
            .lines()
            .filter_map(host)
            .map(|host| Target::Host(host.into()));
        hosts.chain([Target::Branch(args.branch)]).collect()
    }

    async fn preview(&self, args: Args, cx: &Context) -> Option<String> {
        let (repository, _, commit) = args.find(cx).await.ok()?;
        let remote = args.remote();
        let addresses = repository.git(&args.addresses()).await.ok()?;
        let places = addresses
            .lines()
            .map(without_login)
            .collect::<Vec<_>>()
            .join(", ");
        let commits = args
            .log(&repository, &commit, &["--format=%h %s", "-n", "50"])
            .await
            .ok()?;
        let skipped = hooks::skipped(&repository, &["pre-push"]).await.ok()?;
        Some(format!(
            "Push `{}` at {commit:.12} to {remote} ({places}):\n{commits}{skipped}",
            args.branch
        ))
    }

    async fn call(&self, args: Args, cx: &Context) -> Result<Output, ToolError> {
        let (repository, reference, commit) = args.find(cx).await?;
        let remote = args.remote();
        let refspec = format!("{commit}:{reference}");
        let addresses = repository.git(&args.addresses()).await?.lines().count();
        let skipped = hooks::skipped(&repository, &["pre-push"]).await?;
        let options = [
            "--porcelain",
            "--no-verify",
            "--no-follow-tags",
            "--no-signed",
            "--recurse-submodules=no",
        ];
        match repository
            .git(&[&["push"], &options[..], &["--", remote, &refspec]].concat())
            .await
        {
            Ok(_) => Ok(Output::text(format!(
                "Pushed {commit:.10} to `{}` on {remote}.{skipped}",
                args.branch
            ))),
            Err(mut error) => {
                // A connection can break after the remote has taken the commits, and one address can take what another refuses.
                error.effect = if refusals(&error.message) == addresses {
                    Effect::None
                } else {
                    Effect::Possible
                };
                Err(error)
            }
        }
    }

    async fn settle(&self, args: Args, cx: &Context) -> Settled {
        let look = async {
            let (repository, reference, commit) = args.find(cx).await.ok()?;
            let addresses = repository
                .git(&args.addresses())
                .await
                .ok()
                .filter(|all| all.lines().count() == 1)?;
            let theirs = repository
                .git(&["ls-remote", "--", &addresses, &reference])
                .await
                .ok()?;
            Some(
                theirs
                    .lines()
                    .any(|line| line == format!("{commit}\t{reference}")),
            )
        };
        match look.await {
            Some(true) => Settled::Happened(Output::text(format!(
                "Pushed `{}` to {}.",
                args.branch,
                args.remote()
            ))),
            // The same commit can be pushed twice with no harm, since the push is never forced.
            Some(false) => Settled::DidNotHappen,
            None => Settled::Unknown,
        }
    }
}
