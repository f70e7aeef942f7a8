//! `run_command`.

use std::{env, time::Duration};

use harness_core::{
    Context, Output, Risk, Tool, ToolError, ToolSpec, Value,
    tool::{Settled, Target, TypedTool},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Exit, Ran, Shell,
    consent::Ending,
    job::{Mode, Wait},
    settings::check_hosts,
};
use crate::{folder::secrets, is_secret_name, workspace};

pub(crate) const RUN_COMMAND: &str = "run_command";

/// Time to end a command and look at what it changed, and for hooks.
pub(super) const GRACE: Duration = Duration::from_secs(120);
/// Linux takes no argument or variable of more than 128 KiB, its name included.
const MAX_COMMAND_BYTES: usize = (128 << 10) - 32;
/// How long a call waits for a job that prints nothing.
const JOB_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Deserialize, JsonSchema)]
struct Args {
    #[serde(default)]
    command: String,
    /// Seconds after which to end it, if sooner than the limit. For a job: how long to wait for it to end.
    timeout: Option<u32>,
    /// Start it as a job on a terminal, and return its first output.
    #[serde(default)]
    background: bool,
    /// Read this job's new output. Any `command` is typed into it first, as a line; `^C` and `^D` are those keys.
    job: Option<u32>,
    /// Kill the `job`.
    #[serde(default)]
    stop: bool,
}

/// The arguments where there can be no jobs.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct ForegroundArgs {
    command: String,
    /// Seconds after which to end it, if sooner than the limit.
    timeout: Option<u32>,
}

impl Args {
    fn timeout(&self) -> Option<Duration> {
        let seconds = self.timeout.filter(|seconds| *seconds > 0)?;
        Some(Duration::from_secs(seconds.into()))
    }

    fn mode(&self) -> Mode {
        let wait = match self.timeout() {
            Some(_) => Wait::UntilEnd,
            None => Wait::UntilQuiet,
        };
        // Jobs count from 1, and some models write 0 for an argument that they do not mean to give.
        match self.job.filter(|job| *job > 0) {
            Some(job) if self.stop => Mode::Stop(job),
            Some(job) => Mode::Attend(job, wait),
            None if self.background => Mode::Background(wait),
            None => Mode::Foreground,
        }
    }
}

struct RunCommand(Shell);

impl Shell {
    /// The `run_command` tool, which runs the model's commands in the run's workspace.
    ///
    /// It is reversible in the sandbox, and external with the network or with no sandbox.
    pub fn tool(&self) -> impl Tool + use<> {
        let shell = self.clone().with(|grants| grants.is_models = true);
        RunCommand(if self.0.settings.hosts.is_empty() {
            shell
        } else {
            shell.trusting()
        })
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
        let network = match &settings.hosts[..] {
            _ if !contained => String::new(),
            // Seatbelt could not tell a command's servers from the machine's.
            _ if cfg!(target_os = "macos") && self.0.0.custom.is_none() => {
                ", with no network".into()
            }
            [] => ", with no network but its own localhost".into(),
            hosts => format!(
                ", with no network but its own localhost and {}",
                hosts.join(", ")
            ),
        };
        let opening = format!(
            "Run a shell command in the workspace root{network}, for {} at most. The directory and variables do not \
             carry over to the next call.",
            settings.timeout,
        );
        let spec = if self.0.keeps_jobs() {
            let rest = "/tmp does, and so do processes in the background. Those are jobs, which run only during calls \
                of this tool and end when the run waits or its checks run.";
            ToolSpec::of::<Args>(RUN_COMMAND, &format!("{opening} {rest}"))
        } else {
            let rest = "Files in $TMPDIR do. Background processes end with the command, and there is no input.";
            ToolSpec::of::<ForegroundArgs>(RUN_COMMAND, &format!("{opening} {rest}"))
        };
        spec.risk(if contained {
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
        let settings = &self.0.0.settings;
        check_hosts(&settings.hosts).map_err(ToolError::not_done)?;
        if settings.network && !settings.hosts.is_empty() {
            return Err(ToolError::not_done(
                "`sandbox.network` grants every host, so `sandbox.hosts` would limit nothing. A person must remove one.",
            ));
        }
        let is_new = matches!(args.mode(), Mode::Foreground | Mode::Background(_));
        match args.command {
            _ if is_new && args.stop => Err(ToolError::invalid("`stop` needs a `job`")),
            line if is_new && line.trim().is_empty() => {
                Err(ToolError::invalid("`command` is empty"))
            }
            line => check_line(&line),
        }
    }

    fn targets(&self, args: Args, _: &Context) -> Vec<Target> {
        // What is typed into a job may be a command too, since the job may be a shell.
        let line = Some(args.command).filter(|line| !line.is_empty());
        line.into_iter().map(Target::Command).collect()
    }

    async fn preview(&self, args: Args, _: &Context) -> Option<String> {
        let line = &args.command;
        let action = match args.mode() {
            Mode::Foreground => format!("$ {line}"),
            Mode::Background(_) => format!("$ {line}\nIt stays running, and can be typed into."),
            Mode::Attend(job, _) if line.is_empty() => format!("Read the output of job {job}."),
            Mode::Attend(job, _) => format!("Type into job {job}: {line}"),
            Mode::Stop(job) => format!("Stop job {job}."),
        };
        let reach = self.0.reach().unwrap_or_default();
        Some(format!("{action}\n{reach}").trim_end().into())
    }

    async fn call(&self, args: Args, cx: &Context) -> Result<Output, ToolError> {
        let limit = self.0.0.settings.timeout;
        let mode = args.mode();
        let default = if mode == Mode::Foreground {
            limit.0
        } else {
            JOB_TIMEOUT
        };
        let timeout = args.timeout().unwrap_or(default).min(limit.0);
        let describe = |ran: Ran| {
            let is_at_limit = ran.exit == Exit::TimedOut(limit.0);
            let note = if is_at_limit {
                "; the setting `sandbox.timeout` allows longer"
            } else {
                ""
            };
            let mut text = ran.output.trim_end().to_owned();
            if mode == Mode::Foreground {
                text += &format!("\n[{}{note}]", ran.exit);
            }
            (text.trim_start_matches('\n').into(), Ending::default())
        };
        let shell = self.0.clone().with(|grants| grants.mode = mode);
        shell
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
        secrets_in_variables(names.map(String::as_str))
    }
}

pub(super) fn check_line(line: &str) -> Result<(), ToolError> {
    if line.contains('\0') {
        Err(ToolError::invalid("`command` holds a NUL character"))
    } else if line.len() > MAX_COMMAND_BYTES {
        Err(ToolError::invalid(
            "`command` is over 128 KiB; put it in a file",
        ))
    } else {
        Ok(())
    }
}

pub(super) fn secrets_in_variables<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut secrets = Vec::new();
    for (name, value) in names.filter_map(|name| Some((name, env::var(name).ok()?))) {
        secrets.extend(secrets::secrets_in("", &format!("{name}={value}"), false));
        secrets.extend((is_secret_name(name) && value.trim().len() >= 8).then_some(value));
    }
    secrets
}
