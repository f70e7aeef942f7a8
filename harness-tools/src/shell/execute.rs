//! Starts one command line, in the sandbox or without one, and words what came of it.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use harness_core::Context;

use super::{
    DEFAULT_OUTPUT_BYTES, Exit, Ran, Shell, environment, launch, process, sandbox::Sandbox,
};
use crate::{folder::authors::Watch, run_tmp};

pub(crate) struct Ended {
    pub(crate) ran: Ran,
    /// What the command could not change, relative to the workspace's root.
    pub(crate) frozen: Vec<PathBuf>,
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
        let program = [
            if Path::new("/bin/bash").exists() {
                "/bin/bash"
            } else {
                "/bin/sh"
            },
            "-c",
            "--",
            line,
        ];
        let confined = self.why_unconfined().is_none();
        let environment = environment::of(&self.0, confined);
        let kept = self.0.settings.keep_output.unwrap_or(DEFAULT_OUTPUT_BYTES);
        watch.iter().for_each(|watch| watch.write_log().started());
        let (exit, captured, sandboxed) = if confined {
            let mut command = process::confined(&program);
            command.env("TMPDIR", "/tmp").envs(&environment);
            let grants = self.0.clone();
            let root = root.to_owned();
            let cx = cx.cloned();
            let plan = move || Sandbox::plan(&grants, &environment, &root, cx.as_ref());
            let sandbox = tokio::task::spawn_blocking(plan).await?.map_err(located)?;
            let supervisor = launch::confine(&mut command, &sandbox, watch)?;
            let (exit, captured) = process::run(command, true, timeout, kept)
                .await
                .map_err(located)?;
            let notes =
                tokio::task::spawn_blocking(move || supervisor.map(|mut it| it.stop())).await?;
            (exit, captured, Some((sandbox, notes.unwrap_or_default())))
        } else {
            let scratch = tempfile::tempdir()?;
            let tmp = match cx.filter(|_| self.0.is_models) {
                Some(cx) => run_tmp::directory(cx)?,
                None => scratch.path().into(),
            };
            let mut command = process::unconfined(&program, None);
            command
                .current_dir(root)
                .env("TMPDIR", tmp)
                .envs(environment);
            let (exit, captured) = process::run(command, false, timeout, kept)
                .await
                .map_err(located)?;
            (exit, captured, None)
        };
        if let Some(cx) = cx {
            // The command may have made a secret and printed it.
            cx.learn_secrets().await.map_err(io::Error::other)?;
        }
        let shortened = captured.is_shortened();
        let mut output =
            captured.text(|text| cx.map_or(text.into(), |cx| cx.mask(text)).into_owned());
        let mut frozen = Vec::new();
        if let Some((sandbox, notes)) = sandboxed {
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
}
