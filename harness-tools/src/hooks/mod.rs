//! Hooks that make a rule automatic: [`AfterEdit`] runs the formatter and the linter on what the model edits.

mod line;

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use harness_core::{
    Context, Error, Output, Proposal, Result, TimeSpan, ToolError, async_trait,
    document::names,
    json,
    text::shorten,
    tool::{Hook, Target, Undo},
    verify::Candidate,
};
use serde::Deserialize;

use crate::{
    Folder, PathSet, Shell, files,
    folder::authors::Watch,
    shell::{
        enforce::{Objection, Review, refuse},
        placeholders,
    },
};

const MAX_COMPLAINT_BYTES: usize = 4000;

/// An [`AfterEdit`] as a settings file describes it.
///
/// ```yaml
/// files: "*.py"
/// format: ruff format {files}
/// lint: ruff check {files}
/// timeout: 30s
/// ```
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HookSettings {
    #[serde(default, deserialize_with = "names")]
    files: Vec<String>,
    format: Option<String>,
    lint: Option<String>,
    timeout: Option<TimeSpan>,
}

impl HookSettings {
    /// Makes the hook, whose commands run in `shell`.
    ///
    /// # Errors
    /// If a glob is wrong, or there is no command.
    pub fn build(&self, shell: Shell) -> Result<AfterEdit> {
        if [&self.format, &self.lint]
            .into_iter()
            .flatten()
            .all(|command| command.trim().is_empty())
        {
            return Err(Error::Invalid(
                "a hook needs a `format` or a `lint` command".into(),
            ));
        }
        AfterEdit::new(shell, &self.files).map(|hook| AfterEdit {
            settings: self.clone(),
            ..hook
        })
    }
}

/// Runs a formatter and a linter, in the sandbox, after each edit by a file tool. In a command, `{files}` stands for
/// the paths that were edited.
///
/// The formatter's changes are part of the edit and are undone with it. A complaint makes the call a failed check,
/// and the edit stays so that the model can repair it.
///
/// With no sandbox, a command runs only if the policies would let `run_command` run it without asking.
///
/// ```
/// use harness_tools::{Shell, hooks::AfterEdit};
///
/// let python = AfterEdit::new(Shell::default(), ["*.py"])?.format("ruff format {files}").lint("ruff check {files}");
/// # harness_core::testing::builder().hook(python);
/// # harness_core::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct AfterEdit {
    shell: Shell,
    files: PathSet,
    settings: HookSettings,
}

impl AfterEdit {
    /// A hook for the files that match any of `globs`, with no command yet. They are read as a [`PathSet`], `.ini` also
    /// means `*.ini`, and no globs mean every file.
    ///
    /// # Errors
    /// If a glob is malformed, or is like `src/*.py`: write `/src/*.py` or `src/**/*.py`.
    pub fn new(shell: Shell, globs: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let settings = HookSettings {
            files: globs.into_iter().map(Into::into).collect(),
            ..HookSettings::default()
        };
        let is_ambiguous =
            |glob: &&String| !glob.starts_with('/') && !glob.contains("**") && glob.contains("/*.");
        if let Some(glob) = settings.files.iter().find(is_ambiguous) {
            let deep = glob.replace("/*.", "/**/*.");
            let ways =
                format!("write `/{glob}` for that directory only, or `{deep}` for any depth");
            return Err(Error::Invalid(format!(
                "files: `{glob}` is ambiguous; {ways}"
            )));
        }
        let files = PathSet::with_extensions(settings.files.iter().map(String::as_str));
        Ok(Self {
            shell,
            files: files.map_err(|why| Error::Invalid(format!("files: {why}")))?,
            settings,
        })
    }

    /// Sets the command that rewrites the files. The model is shown what it changed.
    pub fn format(mut self, command: impl Into<String>) -> Self {
        self.settings.format = Some(command.into());
        self
    }

    /// Sets the command that checks the files. If it fails, the model is given its output.
    pub fn lint(mut self, command: impl Into<String>) -> Self {
        self.settings.lint = Some(command.into());
        self
    }

    /// Sets how long each command may take. The default is two minutes, and with the edit they have ten in all.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = Some(TimeSpan(timeout));
        self
    }

    /// Runs the commands until one fails, and returns its complaint. `frozen` gets what the first could not change.
    async fn run(
        &self,
        paths: &[&str],
        watch: &Watch,
        frozen: &mut Option<Vec<PathBuf>>,
        output: &mut Output,
        cx: &Context,
    ) -> Result<(), String> {
        let timeout = self
            .settings
            .timeout
            .map_or(Duration::from_secs(120), |timeout| timeout.0);
        for command in [&self.settings.format, &self.settings.lint]
            .into_iter()
            .flatten()
        {
            let line = line::fill(command, paths)?;
            if !self.may_run(&line, cx).await {
                output.text += &format!(
                    "\nThe hook `{line}` was not run: with no sandbox, a person must allow it in `policy.commands.allow`."
                );
                continue;
            }
            let ended = self
                .shell
                .execute(&line, watch.folder().root(), timeout, Some(cx), Some(watch))
                .await;
            let ended = ended.map_err(|error| error.to_string())?;
            frozen.get_or_insert(ended.frozen);
            if !ended.ran.success() {
                let complaint = shorten(ended.ran.output.trim_end(), MAX_COMPLAINT_BYTES);
                return Err(format!("`{line}`: {}\n{complaint}", ended.ran.exit));
            }
        }
        Ok(())
    }

    /// A formatter or linter may run the model's code or settings, so with no sandbox it needs what `run_command` needs.
    async fn may_run(&self, line: &str, cx: &Context) -> bool {
        self.shell.why_unconfined().is_none()
            || Candidate::new("hook", cx)
                .permit(&self.shell.tool(), json!({"command": line}))
                .await
                .is_ok()
    }
}

#[async_trait]
impl Hook for AfterEdit {
    fn writes_directly(&self) -> bool {
        false
    }

    async fn after(&self, call: &Proposal<'_>, output: &mut Output) -> Result<(), ToolError> {
        let cx = call.cx;
        let Some(folder) = Folder::of(cx.workspace()) else {
            return Ok(());
        };
        let mut edited = edited_paths(call, &folder);
        edited.retain(|path| self.files.is_empty() || self.files.matches(path));
        if edited.is_empty() {
            return Ok(());
        }
        let watch = Watch::begin(&folder, cx, None).await?;
        let paths: Vec<_> = edited.iter().map(String::as_str).collect();
        let mut frozen = None;
        let result = self.run(&paths, &watch, &mut frozen, output, cx).await;
        let resolved = placeholders::resolve(&watch, cx).await?;
        let Review {
            mut allowed,
            denied,
            held,
            foreign,
        } = Review::of(resolved.changes, &frozen.unwrap_or_default(), cx).await?;
        // The call itself had permission for its own targets.
        let is_target =
            |(change, _): &Objection| call.targets().contains(&Target::Write(change.path.clone()));
        let (permitted, mut refused): (Vec<_>, Vec<_>) =
            denied.into_iter().chain(held).partition(is_target);
        allowed.extend(permitted.into_iter().map(|(change, _)| change));
        // A hook cannot wait to ask whose edit it was.
        refused.extend(
            foreign
                .into_iter()
                .filter(|objection| !is_target(objection)),
        );
        // The sandbox keeps commands from the rule files that exist, so a change to one is a person's.
        refused.retain(|(change, _)| change.before.is_none() || !folder.protects(&change.path));
        let refusal = refuse(
            "Changes by a hook that the rules forbid were taken back",
            &refused,
            &watch,
            cx,
        )
        .await?;
        output.text += format!("\n{}{refusal}", resolved.note).trim_end();
        let shown = files::report_changes(&allowed, cx).await?;
        if !shown.is_empty() {
            output.text += &format!("\nThe formatter then ran.\n{shown}");
        }
        result.map_err(ToolError::maybe_done)
    }
}

/// The files that a call has written, unless it is a command or a sub-agent, whose own edits have had their hooks.
fn edited_paths(call: &Proposal<'_>, folder: &Folder) -> BTreeSet<String> {
    match call.undo() {
        Undo::Run => BTreeSet::new(),
        Undo::Workspace if folder.is_mirror() => {
            let written = |target| match target {
                Target::Write(path) | Target::Append(path) => folder.resolve(&path).ok(),
                _ => None,
            };
            call.targets().into_iter().filter_map(written).collect()
        }
        _ => call
            .cx
            .intended()
            .into_iter()
            .filter_map(|change| change.after.and(Some(change.path)))
            .collect(),
    }
}
