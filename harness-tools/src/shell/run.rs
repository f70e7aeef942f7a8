//! One command line, from its start to what it printed.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use harness_core::{Context, ToolError};

use super::{Exit, KEPT, Ran, Shell, enforce, environment, launch, process, sandbox::Sandbox};
use crate::folder::authors::Watch;

pub(crate) struct Ended {
    pub(crate) ran: Ran,
    /// What the command could not change, relative to the root.
    pub(crate) frozen: Vec<PathBuf>,
}

impl Shell {
    /// Runs `line` in the folder `root`, which it may change, with bash or else `sh`.
    ///
    /// A command that fails or times out is an `Ok`; an `Err` means that it could not be started. Every process
    /// that it starts ends with it, and also when this future is dropped or this process dies.
    ///
    /// In the sandbox, what someone else changes in the run's workspace meanwhile is not put down to the run.
    /// There, what a check's command changes against a path rule is [taken back](Ran::taken_back).
    pub async fn run(&self, line: &str, root: impl AsRef<Path>, timeout: Duration, cx: &Context) -> io::Result<Ran> {
        if self.must_leave_no_trace(cx) {
            return self.run_without_trace(line, root.as_ref(), timeout, cx).await;
        }
        let watch = Watch::begin(cx, None).await?;
        let run = Some((cx, watch.as_ref()));
        let ended = self.execute(line, root.as_ref(), timeout, run, |text| cx.mask(text).into_owned()).await;
        let Some(watch) = watch else { return Ok(ended?.ran) };
        match ended {
            // A tool's call has been before the policies. A check has not. With no sandbox, any change may be a person's.
            Ok(Ended { ran, frozen }) if ran.confined && (cx.call().is_none() || self.0.is_check) => {
                let frozen = if root.as_ref() == watch.root() { frozen } else { Vec::new() };
                Ok(Ran { taken_back: enforce::enforce_for_check(&watch, &frozen, cx).await?, ..ran })
            }
            ended => {
                // If the workspace cannot be looked at, the harness's own look will say so.
                let _ = watch.end().await;
                Ok(ended?.ran)
            }
        }
    }

    /// Runs a line in the workspace, with the paths that the rules close made read-only.
    pub(crate) async fn run_under_rules(
        &self,
        line: &str,
        timeout: Duration,
        cx: &Context,
        watch: Option<&Watch>,
    ) -> Result<Ended, ToolError> {
        let shell = self.clone().with(|grants| grants.obeys_write_rules = true);
        let folder = enforce::workspace(cx)?;
        let root = folder.root();
        let ended = shell.execute(line, root, timeout, Some((cx, watch)), |text| cx.mask(text).into_owned()).await;
        ended.map_err(ToolError::not_done)
    }

    pub(super) async fn execute(
        &self,
        line: &str,
        root: &Path,
        timeout: Duration,
        run: Option<(&Context, Option<&Watch>)>,
        mask: impl Fn(&str) -> String,
    ) -> io::Result<Ended> {
        let located = |error: io::Error| {
            io::Error::new(error.kind(), format!("could not start a command in {}: {error}", root.display()))
        };
        self.check_protected().map_err(io::Error::other).map_err(located)?;
        let program = [if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }, "-c", "--", line];
        let confined = self.why_unconfined().is_none();
        let environment = environment::of(&self.0, confined);
        let kept = self.0.settings.keep_output.unwrap_or(KEPT);
        let (cx, watch) = (run.map(|(cx, _)| cx), run.and_then(|(_, watch)| watch));
        watch.iter().for_each(|watch| watch.write_log().started());
        if !confined {
            let (mut command, scratch) = (process::unconfined(&program, None), tempfile::tempdir()?);
            command.current_dir(root).env("TMPDIR", scratch.path()).envs(environment);
            let (exit, captured) = process::run(command, false, timeout, kept).await.map_err(located)?;
            learn_secrets(cx).await?;
            return Ok(Ended {
                ran: Ran {
                    exit,
                    shortened: captured.is_shortened(),
                    output: captured.text(mask),
                    confined,
                    taken_back: None,
                },
                frozen: Vec::new(),
            });
        }
        let mut command = process::confined(&program);
        command.env("TMPDIR", "/tmp").envs(&environment);
        let (grants, folder, owned) = (self.0.clone(), root.to_owned(), cx.cloned());
        let plan = move || Sandbox::plan(&grants, &environment, &folder, owned.as_ref());
        let sandbox = tokio::task::spawn_blocking(plan).await?.map_err(located)?;
        let supervisor = launch::confine(&mut command, &sandbox, watch)?;
        let (exit, captured) = process::run(command, true, timeout, kept).await.map_err(located)?;
        let notes = tokio::task::spawn_blocking(move || supervisor.map(|mut it| it.stop())).await?;
        learn_secrets(cx).await?;
        let shortened = captured.is_shortened();
        let mut output = captured.text(mask);
        for hint in sandbox.hints(line, &output, exit != Exit::Code(0)).into_iter().chain(notes.unwrap_or_default()) {
            output.extend(["\n[sandbox] ", &hint]);
        }
        Ok(Ended { ran: Ran { exit, output, shortened, confined, taken_back: None }, frozen: sandbox.frozen })
    }
}

/// The command may have made a secret and printed it.
async fn learn_secrets(cx: Option<&Context>) -> io::Result<()> {
    let Some(cx) = cx else { return Ok(()) };
    cx.learn_secrets().await.map_err(io::Error::other)
}
