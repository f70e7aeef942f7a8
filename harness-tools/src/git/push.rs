use harness_core::{
    Context, Output, Risk, ToolError, ToolSpec,
    tool::{Effect, Settled, Target, TypedTool},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    remote::{host, refusals},
    repository::Repository,
    spec,
};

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
        let missing = || ToolError::missing(format!("There is no branch `{}` with a commit.", self.branch));
        let commit = repository.commit_of(&reference).await.ok_or_else(missing)?;
        Ok((repository, reference, commit))
    }
}

impl TypedTool for Push {
    type Args = Args;

    fn spec(&self) -> ToolSpec {
        spec::<Args>("git_push", "Push a branch to the branch of the same name on a remote.", Risk::External)
    }

    async fn precondition(&self, args: Args, cx: &Context) -> Result<(), ToolError> {
        args.find(cx).await.map(drop)
    }

    fn targets(&self, args: Args, cx: &Context) -> Vec<Target> {
        let addresses = Repository::peek(cx, &args.addresses()).unwrap_or_default();
        let hosts = addresses.lines().filter_map(host).map(|host| Target::Host(host.into()));
        hosts.chain([Target::Branch(args.branch)]).collect()
    }

    async fn preview(&self, args: Args, cx: &Context) -> Option<String> {
        let ((repository, _, commit), remote) = (args.find(cx).await.ok()?, args.remote());
        let addresses = repository.git(&args.addresses()).await.ok()?;
        let places: Vec<_> = addresses.lines().map(|address| host(address).unwrap_or(address)).collect();
        let known = format!("--remotes={remote}");
        let commits =
            repository.git(&["log", "--format=%h %s", "-n", "50", &commit, "--not", &known, "--"]).await.ok()?;
        Some(format!("Push `{}` to {remote} ({}):\n{commits}", args.branch, places.join(", ")))
    }

    async fn call(&self, args: Args, cx: &Context) -> Result<Output, ToolError> {
        let (repository, reference, commit) = args.find(cx).await?;
        let (remote, refspec) = (args.remote(), format!("{commit}:{reference}"));
        let addresses = repository.git(&args.addresses()).await?.lines().count();
        let options = ["--porcelain", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"];
        match repository.git(&[&["push"], &options[..], &["--", remote, &refspec]].concat()).await {
            Ok(_) => Ok(Output::text(format!("Pushed {commit:.10} to `{}` on {remote}.", args.branch))),
            Err(mut error) => {
                // A connection can break after the remote has taken the commits, and one address can take what another refuses.
                error.effect = if refusals(&error.message) == addresses { Effect::None } else { Effect::Possible };
                Err(error)
            }
        }
    }

    async fn settle(&self, args: Args, cx: &Context) -> Settled {
        let look = async {
            let (repository, reference, commit) = args.find(cx).await.ok()?;
            let addresses = repository.git(&args.addresses()).await.ok().filter(|all| all.lines().count() == 1)?;
            let theirs = repository.git(&["ls-remote", "--", &addresses, &reference]).await.ok()?;
            Some(theirs.lines().any(|line| line == format!("{commit}\t{reference}")))
        };
        match look.await {
            Some(true) => Settled::Happened(Output::text(format!("Pushed `{}` to {}.", args.branch, args.remote()))),
            // The same commit can be pushed twice with no harm, since the push is never forced.
            Some(false) => Settled::DidNotHappen,
            None => Settled::Unknown,
        }
    }
}
