//! `install_packages`.

use harness_core::{
    Context, Output, Risk, Tool, ToolError, ToolSpec, Value,
    tool::{Target, TypedTool, Undo},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Ran, Shell,
    consent::Ending,
    setup::CONNECTION,
    tool::{GRACE, check_line, secrets_in_variables},
};
use crate::workspace;

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// Such as `npm install zod`, `cargo fetch` or `.venv/bin/pip install rich`
    command: String,
}

struct Install(Shell);

impl Shell {
    /// The `install_packages` tool, with which the model asks to run one command as a [setup](Self::setup) command
    /// would: with the network, and able to change `node_modules`, virtual environments and package caches.
    ///
    /// It is external, so each call needs approval. It is a tool of its own so that a rule which allows `run_command`,
    /// or one of its lines, grants no network. Undo takes back what it changes in the workspace, with the installed
    /// packages. What it adds to the machine's package caches stays.
    ///
    /// ```
    /// let shell = harness_tools::Shell::default();
    /// let builder = harness_core::testing::builder().tool(shell.tool()).tool(shell.install_tool());
    /// ```
    pub fn install_tool(&self) -> impl Tool + use<> {
        Install(self.clone())
    }
}

impl TypedTool for Install {
    type Args = Args;

    fn spec(&self) -> ToolSpec {
        let description = "Run one shell command that installs dependencies, in the workspace root. Unlike other \
            commands it has the network and can change installed packages, so a person must approve it. Declare the \
            dependencies in the project's manifest, and install all that you need in one call.";
        let has_grants = !self.0.0.setup.write.is_empty();
        ToolSpec::of::<Args>("install_packages", description)
            .risk(Risk::External)
            .undo(if has_grants {
                Undo::None
            } else {
                self.0.undo_kind()
            })
            .timeout(self.0.0.settings.timeout.0.saturating_add(GRACE))
            .long_results()
    }

    async fn has_work(&self, cx: &Context) -> bool {
        workspace(cx).is_ok_and(|workspace| !workspace.is_dry_run())
    }

    async fn precondition(&self, args: Args, cx: &Context) -> Result<(), ToolError> {
        if workspace(cx)?.is_dry_run() {
            return Err(ToolError::not_done(
                "A dry run cannot install packages, since that changes the machine's caches. Say what is needed.",
            ));
        }
        if args.command.trim().is_empty() {
            return Err(ToolError::invalid("`command` is empty"));
        }
        check_line(&args.command)
    }

    fn targets(&self, args: Args, _: &Context) -> Vec<Target> {
        vec![Target::Command(args.command)]
    }

    async fn preview(&self, args: Args, _: &Context) -> Option<String> {
        let setup = &self.0.0.setup;
        let mut preview = format!("$ {}\n", args.command);
        preview += &match self.0.why_unconfined() {
            Some(why) => format!("It runs with no sandbox: {why}."),
            None => "It runs in the sandbox, with the network, and can change installed packages and their caches.".into(),
        };
        preview += " It may run install scripts, also ones that this run has changed.";
        let files = setup
            .read
            .iter()
            .chain(&setup.write)
            .map(|path| path.display().to_string());
        let grants: Vec<_> = setup.env.iter().cloned().chain(files).collect();
        if !grants.is_empty() {
            preview += &format!(" It also gets {}.", grants.join(", "));
        }
        Some(preview)
    }

    async fn call(&self, args: Args, cx: &Context) -> Result<Output, ToolError> {
        let shell = self.0.installing(workspace(cx)?.root());
        let shell = shell.with(|grants| grants.is_models = true);
        let describe = |ran: Ran| {
            let text = format!("{}\n[{}]", ran.output.trim_end(), ran.exit);
            (text.trim_start().into(), Ending::default())
        };
        let timeout = self.0.0.settings.timeout.0;
        shell
            .run_for_model(&args.command, timeout, cx, describe)
            .await
    }

    async fn undo(&self, _: Args, kept: &Value, cx: &Context) -> Result<(), ToolError> {
        self.0.undo_for_model(kept, cx).await
    }

    fn secrets(&self) -> Vec<String> {
        let names = self.0.0.settings.env.iter().chain(&self.0.0.setup.env);
        secrets_in_variables(names.map(String::as_str).chain(CONNECTION.split(' ')))
    }
}
