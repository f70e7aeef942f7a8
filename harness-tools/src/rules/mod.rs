//! [`Rules`]: a policy made of lists of paths, commands, hosts, branches, tools and arguments.

mod arguments;
mod commands;
mod names;
mod paths;
mod settings;
mod validate;
mod wrappers;

use arguments::Arguments;
use commands::Commands;
use harness_core::{
    Context, Decision, Policy, Proposal, Risk, async_trait, source::Opening, tool::Target,
};
use names::Lists;
use paths::{Access, Paths};
pub use settings::{NameRules, RuleSettings};

use crate::{Folder, shell::RUN_COMMAND};

/// Allows, asks and denies by what a call touches, whichever tool makes it.
///
/// Rules about paths, hosts and branches only ever tighten: an external call within them still needs approval.
///
/// ```
/// let rules = harness_tools::Rules::builder()
///     .write(["src/**", "tests/**"])
///     .ask(["Cargo.toml"])
///     .deny_commands(["cargo publish"])
///     .allow_branches(["feature/*"])
///     .build()?;
/// let builder = harness_core::testing::builder().policy(rules);
/// # Ok::<(), harness_core::Error>(())
/// ```
///
/// # Command lines
///
/// A line is [parsed](crate::syntax), and each simple command in it is matched by itself. `ask` and `deny` also match a
/// literal command among the arguments of a wrapper such as `env`, `sudo`, `timeout`, `xargs`, `find`, `uv run` or
/// `python -m`, and in the script of `sh -c`. Anything that is not literal needs approval:
///
/// | What the line does not show | Examples |
/// |---|---|
/// | An argument that the rule may be about | `git $A`, `rm *`, `xargs git` |
/// | The program, or any argument of a wrapper or a shell | `$G push`, `timeout 5 make $T`, `find . -exec ls {} +` |
/// | Whether an option is another spelling of the rule's | `--har` for `--hard`, `-R` or `--recursive` for `-r`, `git -c alias.p=push p` |
/// | Code that is put together as the line runs | `eval`, `watch`, `parallel`, `flock`, `su`, `env -S`, text piped into a shell |
/// | What a [partly parsed](crate::syntax::CommandLine::is_partial) line runs | Backticks, `case`, functions, most here-documents in or beside `$( )` |
///
/// An allowed line that also uses `cd` or redirects a file is left to the ladder.
///
/// # Checks and hooks
///
/// A check or a hook cannot change the files and folders that `read_only` matches when it starts. What a hook changes
/// against any other rule is taken back.
///
/// What a check's command changes against `deny`, `read_only`, `append_only` or `ask` is taken back too, as is a rule
/// file that it creates, and the check fails with the reason. A check cannot ask, so keep its reports out of `ask`. A
/// verifier of your own sees this in `Ran::success` and `Ran::taken_back`. Where that ends:
///
/// - A check is not held to `write`, since it writes reports and lock files, so code that it runs can change paths that
///   no list names. The receipt lists such changes, and a `changed` criterion with `only` forbids them.
/// - With no sandbox, a check is held to no path rule, since its changes cannot be told from a person's.
/// - Nothing is taken back if the run is cancelled or dies during the check, or if the change seems to be a person's.
///
/// # Names
///
/// A tool that `tools.deny` names is not offered to the model or to its sub-agents. One that a rule file denies is
/// still offered, since rule files can change during a run.
///
/// A rule that would hold nothing keeps a run from starting:
///
/// - A tool's name that is neither the run's nor built in, or an argument that its tool lacks.
/// - A path in `deny`, `read_only`, `append_only`, `ask`, `delete.ask` or `delete.deny` that matches nothing.
/// - An absolute path into the workspace.
///
/// An entry with a wildcard, other than a final `/**`, need not match. Nor need one that is marked optional:
/// `{optional: secrets}` in a file, and `"optional: secrets"` in code. [`RuleSettings::check_names`] finds the same
/// before any run.
pub struct Rules {
    written: RuleSettings,
    paths: Paths,
    commands: Commands,
    hosts: Lists<String>,
    branches: Lists<String>,
    tools: Lists<String>,
    arguments: Arguments,
}

impl Rules {
    /// Starts with no rules.
    pub fn builder() -> RuleSettings {
        RuleSettings::default()
    }

    /// These rules, written in a directory above the workspace such as a monorepo's root. `path` leads from there to
    /// the workspace, as in `packages/app`.
    #[must_use]
    pub fn for_package(mut self, path: &str) -> Self {
        self.paths.package = path.into();
        self
    }

    fn new(settings: &RuleSettings) -> Result<Self, String> {
        Ok(Self {
            written: settings.clone(),
            paths: Paths::new(settings)?,
            commands: Commands::new(&settings.commands)?,
            hosts: Lists::new("hosts", &settings.hosts, names::host_rule)?,
            branches: Lists::new("branches", &settings.branches, names::branch_rule)?,
            tools: Lists::new("tools", &settings.tools, names::name_rule)?,
            arguments: Arguments::new(settings)?,
        })
    }
}

#[async_trait]
impl Policy for Rules {
    async fn decide(&self, call: &Proposal<'_>) -> Decision {
        let answers = call
            .targets()
            .into_iter()
            .map(|target| self.judge(&target, call.cx));
        let by_target = match answers.fold(Decision::Abstain, Decision::strictest) {
            // An allowed command is no approval for another tool that runs it.
            Decision::Allow if call.tool != RUN_COMMAND || call.risk == Risk::Irreversible => {
                Decision::Abstain
            }
            decision => decision,
        };
        match (self.tools.listed(call.tool), by_target) {
            // To ask would lift the ladder's denial, which only a rule that names the tool may do.
            (Decision::Abstain, ask @ Decision::Ask(_)) => {
                ask.strictest(Decision::for_risk(call.risk))
            }
            (by_name, by_target) => by_name.strictest(by_target),
        }
    }

    fn validate(&self, call: &Proposal<'_>) -> Result<(), String> {
        self.arguments.check(call.tool, call.args)
    }

    fn check_rules(&self, run: &Opening<'_>) -> Result<(), String> {
        let folder = Folder::of(run.workspace());
        let root = folder.as_ref().map(|it| it.origin().unwrap_or(it).root());
        let tools: Vec<_> = run.tools().cloned().collect();
        self.written.find_mistake(&tools, root)?;
        // A sub-agent may have fewer tools than its parent, and starts on files that its parent has changed.
        let unmatched = if run.is_sub_agent() {
            Vec::new()
        } else {
            self.written.unmatched(&tools, root)
        };
        unmatched.into_iter().next().map_or(Ok(()), Err)
    }

    fn hides(&self, tool: &str) -> bool {
        matches!(self.tools.listed(tool), Decision::Deny(_))
    }

    fn judge(&self, target: &Target, cx: &Context) -> Decision {
        let path = |path, access| self.paths.authorize(path, access, cx);
        match target {
            Target::Read(spelled) => path(spelled, Access::Read),
            Target::ReadAbove(spelled) => self.paths.authorize_above(spelled),
            Target::Append(spelled) => path(spelled, Access::Append),
            Target::Write(spelled) => path(spelled, Access::Write),
            Target::Delete(spelled) => path(spelled, Access::Delete),
            Target::Command(line) => self.commands.authorize(line),
            Target::Host(host) => self.hosts.confine(&names::host(host)),
            Target::Branch(branch) => self.branches.confine(branch),
            _ => Decision::Abstain,
        }
    }
}

impl std::fmt::Debug for Rules {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Rules").finish_non_exhaustive()
    }
}
