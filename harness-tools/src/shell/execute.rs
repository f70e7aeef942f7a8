//! Starts one command line, in the sandbox or without one, and words what came of it.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use harness_core::Context;

use super::{
    Captured, DEFAULT_OUTPUT_BYTES, Exit, Ran, Shell,
    confinement::Mechanism,
    environment::{self, Environment},
    executor, process,
    sandbox::Sandbox,
};
use crate::{folder::authors::Watch, run_tmp};

pub(crate) struct Ended {
    pub(crate) ran: Ran,
    /// What the command could not change, relative to the workspace's root.
    pub(crate) frozen: Vec<PathBuf>,
}

/// A command's result, before it is masked and worded.
pub(super) struct Finished {
    pub(super) exit: Exit,
    pub(super) captured: Captured,
    /// What the sandbox has to tell the model.
    pub(super) notes: Vec<String>,
}

pub(super) fn shell() -> &'static str {
    if Path::new("/bin/bash").exists() {
        "/bin/bash"
    } else {
        "/bin/sh"
    }
}

impl Shell {
    /// Starts the command and waits for it. In the sandbox, the paths that the rules close to `cx`'s actor are read-only.
    pub(crate) async fn execute(
        &self,
        line: &str,
        root: &Path,
        timeout: Duration,
        cx: Option<&Context>,
        watch: Option<&Watch>,
    ) -> io::Result<Ended> {
        let located = |error: io::Error| {
            io::Error::new(
                error.kind(),
                format!("could not start a command in {}: {error}", root.display()),
            )
        };
        self.check_protected()
            .map_err(io::Error::other)
            .map_err(located)?;
        let confined = self.why_unconfined().is_none();
        // An executor that has failed its probe is still where commands belong.
        let mechanism = match &self.0.custom {
            Some(custom) => Some(Mechanism::Executor(custom.executor.clone())),
            None => self.confinement().ok().map(|it| it.mechanism.clone()),
        };
        let (finished, sandbox) = if let Some(mechanism) = mechanism {
            let ran = self
                .start_confined(mechanism, line, root, timeout, cx, watch)
                .await;
            ran.map(|(finished, sandbox)| (finished, Some(sandbox)))
                .map_err(located)?
        } else {
            watch.iter().for_each(|watch| watch.write_log().started());
            (
                self.start_unconfined(line, root, timeout, cx)
                    .await
                    .map_err(located)?,
                None,
            )
        };
        let Finished {
            exit,
            captured,
            notes,
        } = finished;
        if let Some(cx) = cx {
            // The command may have made a secret and printed it.
            cx.learn_secrets().await.map_err(io::Error::other)?;
        }
        let shortened = captured.is_shortened();
        let mut output =
            captured.text(|text| cx.map_or(text.into(), |cx| cx.mask(text)).into_owned());
        let mut frozen = Vec::new();
        if let Some(sandbox) = sandbox {
            for hint in sandbox
                .hints(line, &output, exit != Exit::Code(0))
                .into_iter()
                .chain(notes)
            {
                output.extend(["\n[sandbox] ", &hint]);
            }
            if watch.is_some_and(|watch| watch.folder().root() == root) {
                frozen = sandbox.frozen;
            }
        }
        Ok(Ended {
            ran: Ran {
                exit,
                output,
                shortened,
                confined,
                taken_back: None,
            },
            frozen,
        })
    }

    async fn start_confined(
        &self,
        mechanism: Mechanism,
        line: &str,
        root: &Path,
        timeout: Duration,
        cx: Option<&Context>,
        watch: Option<&Watch>,
    ) -> io::Result<(Finished, Sandbox)> {
        let mut environment = environment::of(&self.0, self.why_unconfined().is_none());
        if mechanism.can_bind() {
            environment.entry("TMPDIR".into()).or_insert("/tmp".into());
        }
        let plan = {
            let grants = self.0.clone();
            let environment = environment.clone();
            let root = root.to_owned();
            let cx = cx.cloned();
            move || Sandbox::plan(&grants, mechanism, &environment, &root, cx.as_ref())
        };
        #[cfg_attr(not(target_os = "linux"), allow(unused_mut))]
        let mut sandbox = tokio::task::spawn_blocking(plan).await??;
        #[cfg(target_os = "linux")]
        match (cx, watch) {
            (Some(cx), Some(watch)) if self.0.is_models && self.keeps_jobs() => {
                let call = super::session::Call {
                    line,
                    mode: self.0.mode,
                    environment,
                    // What is sent to a host would be an effect beyond a dry run's copy.
                    hosts: if watch.folder().is_dry_run() {
                        &[]
                    } else {
                        &self.0.settings.hosts
                    },
                    timeout,
                    kept: self.kept_output(),
                    watch,
                    cx,
                };
                return Ok((call.run(&mut sandbox).await?, sandbox));
            }
            (Some(cx), _) if cx.call().is_none() => super::session::end(cx).await,
            _ => {}
        }
        watch.iter().for_each(|watch| watch.write_log().started());
        let finished = run_alone(
            &sandbox,
            line,
            environment,
            watch,
            timeout,
            self.kept_output(),
        )
        .await?;
        Ok((finished, sandbox))
    }

    async fn start_unconfined(
        &self,
        line: &str,
        root: &Path,
        timeout: Duration,
        cx: Option<&Context>,
    ) -> io::Result<Finished> {
        let scratch = tempfile::tempdir()?;
        let tmp = match cx.filter(|_| self.0.is_models) {
            Some(cx) => run_tmp::directory(cx)?,
            None => scratch.path().into(),
        };
        let mut command = process::unconfined(&[shell(), "-c", "--", line], None);
        command
            .current_dir(root)
            .env("TMPDIR", tmp)
            .envs(environment::of(&self.0, false));
        let (exit, captured) = process::run(command, false, timeout, self.kept_output()).await?;
        let notes = Vec::new();
        Ok(Finished {
            exit,
            captured,
            notes,
        })
    }

    /// Whether the model's commands can leave processes running.
    pub(super) fn keeps_jobs(&self) -> bool {
        #[cfg(target_os = "linux")]
        let can_listen = super::launch::can_listen().is_ok();
        #[cfg(not(target_os = "linux"))]
        let can_listen = false;
        let is_built_in = self.confinement().is_ok_and(|it| it.mechanism.can_bind());
        is_built_in && can_listen && !self.0.setting_up
    }

    fn kept_output(&self) -> usize {
        self.0.settings.keep_output.unwrap_or(DEFAULT_OUTPUT_BYTES)
    }
}

/// Runs a command that shares nothing with others, and whose processes all end with it.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(super) async fn run_alone(
    sandbox: &Sandbox,
    line: &str,
    environment: Environment,
    watch: Option<&Watch>,
    timeout: Duration,
    kept: usize,
) -> io::Result<Finished> {
    if let Mechanism::Executor(executor) = &sandbox.mechanism {
        return executor::run(&**executor, sandbox, line, &environment, timeout, kept).await;
    }
    #[cfg(not(target_os = "linux"))]
    return Err(io::Error::other("this is not Linux"));
    #[cfg(target_os = "linux")]
    {
        let mut command = process::confined(&[shell(), "-c", "--", line]);
        command.envs(environment);
        let supervisor = super::launch::confine(&mut command, sandbox, watch)?;
        let running = process::Running::start(command, true)?;
        let watchdog = sandbox.limits.watch(running.child.id())?;
        let (exit, captured) = process::finish(running, timeout, kept).await?;
        let stop = move || {
            let mut notes = supervisor.map(|mut it| it.stop()).unwrap_or_default();
            notes.extend(watchdog.finish());
            notes
        };
        let notes = tokio::task::spawn_blocking(stop).await?;
        Ok(Finished {
            exit,
            captured,
            notes,
        })
    }
}
