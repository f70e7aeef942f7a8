//! `run_command`.

use std::{env, time::Duration};

use harness_core::{
    Context, Output, Risk, Tool, ToolError, ToolSpec, Value,
    tool::{Settled, Target, TypedTool},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Exit, Ran, Shell, consent::Ending};
use crate::{folder::secrets, is_secret_name, workspace};

pub(crate) const RUN_COMMAND: &str = "run_command";

/// Time to end a command and look at what it changed, and for hooks.
pub(super) const GRACE: Duration = Duration::from_secs(120);
/// Linux takes no longer argument.
const MAX_COMMAND_BYTES: usize = (128 << 10) - 1;

#[derive(Deserialize, JsonSchema)]
struct Args {
    command: String,
    /// Seconds after which to end it, if sooner than the limit.
    timeout: Option<u32>,
}

struct RunCommand(Shell);

impl Shell {
    /// The `run_command` tool, which runs the model's commands in the run's workspace.
    ///
    /// It is reversible in the sandbox, and external with the network or with no sandbox.
    pub fn tool(&self) -> impl Tool + use<> {
        RunCommand(self.clone().with(|grants| grants.is_models = true))
    }

    /// Why a command can reach beyond the machine's files, if it can.
    pub(super) fn reach(&self) -> Option<String> {
        let unconfined = self
            .why_unconfined()
            .map(|why| format!("It runs with no sandbox: {why}."));
        unconfined.or_else(|| {
            self.0
                .settings
                .network
                .then(|| "It runs in the sandbox, with the network.".into())
        })
    }
}

impl TypedTool for RunCommand {
    type Args = Args;

    fn spec(&self) -> ToolSpec {
        let settings = &self.0.0.settings;
        let contained = self.0.reach().is_none();
        let description = format!(
            "Run a shell command in the workspace root, for {} at most. Each call starts afresh: background \
             processes and temporary files end with it. There is no input{}.",
            settings.timeout,
            if contained { " and no network" } else { "" },
        );
        ToolSpec::of::<Args>(RUN_COMMAND, &description)
            .risk(if contained {
                Risk::Reversible
            } else {
                Risk::External
            })
            .undo(self.0.undo_kind())
            .timeout(settings.timeout.0.saturating_add(GRACE))
            .long_results()
    }

    async fn precondition(&self, args: Args, cx: &Context) -> Result<(), ToolError> {
        workspace(cx)?;
        match args.command {
            line if line.trim().is_empty() => Err(ToolError::invalid("`command` is empty")),
            line if line.contains('\0') => {
                Err(ToolError::invalid("`command` holds a NUL character"))
            }
            line if line.len() > MAX_COMMAND_BYTES => Err(ToolError::invalid(
                "`command` is over 128 KiB; put it in a file",
            )),
            _ => Ok(()),
        }
    }

    fn targets(&self, args: Args, _: &Context) -> Vec<Target> {
        vec![Target::Command(args.command)]
    }

    async fn preview(&self, args: Args, _: &Context) -> Option<String> {
        Some(
            format!("$ {}\n{}", args.command, self.0.reach().unwrap_or_default())
                .trim_end()
                .into(),
        )
    }

    async fn call(&self, args: Args, cx: &Context) -> Result<Output, ToolError> {
        let limit = self.0.0.settings.timeout;
        let asked_for = args
            .timeout
            .filter(|seconds| *seconds > 0)
            .map(|seconds| Duration::from_secs(seconds.into()));
        let timeout = asked_for.map_or(limit.0, |asked_for| asked_for.min(limit.0));
        let describe = |ran: Ran| {
            let is_at_limit = ran.exit == Exit::TimedOut(limit.0);
            let note = if is_at_limit {
                "; the setting `sandbox.timeout` allows longer"
            } else {
                ""
            };
            let text = format!("{}\n[{}{note}]", ran.output.trim_end(), ran.exit);
            (text.trim_start_matches('\n').into(), Ending::default())
        };
        self.0
            .run_for_model(&args.command, timeout, cx, describe)
            .await
    }

    async fn undo(&self, _: Args, kept: &Value, cx: &Context) -> Result<(), ToolError> {
        self.0.undo_for_model(kept, cx).await
    }

    async fn settle(&self, args: Args, cx: &Context) -> Settled {
        self.0.settle_for_model(&args.command, cx).await
    }

    fn secrets(&self) -> Vec<String> {
        let names = self.0.0.settings.env.iter().chain(&self.0.0.setup.env);
        let mut secrets = Vec::new();
        for (name, value) in names.filter_map(|name| Some((name, env::var(name).ok()?))) {
            secrets.extend(secrets::secrets_in("", &format!("{name}={value}"), false));
            secrets.extend((is_secret_name(name) && value.trim().len() >= 8).then_some(value));
        }
        secrets
    }
}
