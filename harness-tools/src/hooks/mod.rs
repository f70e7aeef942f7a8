//! Hooks that make a rule automatic: [`AfterEdit`] runs the formatter and the linter on what the model edits.

mod line;

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use globset::{Glob, GlobSet};
use harness_core::{
    Context, Decision, Error, Output, Proposal, Result, TimeSpan, ToolError, async_trait,
    document::names,
    text::shorten,
    tool::{Hook, Target, Undo},
};
use serde::Deserialize;

use crate::{
    Folder, Shell, files,
    folder::authors::Watch,
    globs,
    shell::{Ended, enforce},
};

const LONGEST_COMPLAINT: usize = 4000;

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
        if [&self.format, &self.lint].into_iter().flatten().all(|command| command.trim().is_empty()) {
            return Err(Error::Invalid("a hook needs a `format` or a `lint` command".into()));
        }
        AfterEdit::new(shell, &self.files).map(|hook| AfterEdit { settings: self.clone(), ..hook })
    }
}

/// Runs a formatter and a linter, in the sandbox, after each edit by a file tool. In a command, `{files}` stands for
/// the paths that were edited.
///
/// The formatter's changes are part of the edit and are undone with it. A complaint makes the call a failed check,
/// and the edit stays so that the model can repair it.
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
    files: GlobSet,
    settings: HookSettings,
}

impl AfterEdit {
    /// A hook for the files that match any of `globs`, with no command yet. A `*` also matches `/`, a folder
    /// stands for all that is in it, and no globs mean every file.
    pub fn new(shell: Shell, globs: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let settings = HookSettings { files: globs.into_iter().map(Into::into).collect(), ..HookSettings::default() };
        let forms = settings.files.iter().map(|glob| globs::forms(glob)).collect::<Result<Vec<_>, _>>();
        let forms = forms.map_err(|why| Error::Invalid(format!("files: {why}")))?;
        let globs = forms.iter().flatten().map(|glob| Glob::new(glob.trim_start_matches('/')));
        let files = globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new);
        Ok(Self { shell, files: files.map_err(|error| Error::Invalid(error.to_string()))?, settings })
    }

    /// Sets the command that rewrites the files. The model is shown what it changed.
    pub fn format(mut self, command: impl Into<String>) -> Self {
        self.settings.format = Some(command.into());
        self
    }

    /// Sets the command that judges the files. If it fails, the model is given its output.
    pub fn lint(mut self, command: impl Into<String>) -> Self {
        self.settings.lint = Some(command.into());
        self
    }

    /// Sets how long each command may take. The default is two minutes, and with the edit they have ten in all.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = Some(TimeSpan(timeout));
        self
    }

    /// Runs the commands until one fails. Gives its complaint, and what the first could not change, and so none of them.
    async fn run(&self, paths: &[&str], watch: &Watch, cx: &Context) -> (Option<String>, Vec<PathBuf>) {
        let timeout = self.settings.timeout.map_or(Duration::from_secs(120), |timeout| timeout.0);
        let mut closed = None::<Vec<_>>;
        for command in [&self.settings.format, &self.settings.lint].into_iter().flatten() {
            let line = match line::fill(command, paths) {
                Ok(line) => line,
                Err(why) => return (Some(why), closed.unwrap_or_default()),
            };
            let (ran, frozen) = match self.shell.run_under_rules(&line, timeout, cx, Some(watch)).await {
                Ok(Ended { ran, frozen }) => (ran, closed.get_or_insert(frozen)),
                Err(error) => return (Some(error.to_string()), closed.unwrap_or_default()),
            };
            if !ran.success() {
                let output = shorten(ran.output.trim_end(), LONGEST_COMPLAINT);
                return (Some(format!("`{line}`: {}\n{output}", ran.exit)), std::mem::take(frozen));
            }
        }
        (None, closed.unwrap_or_default())
    }
}

#[async_trait]
impl Hook for AfterEdit {
    fn writes_directly(&self) -> bool {
        false
    }

    async fn after(&self, call: &Proposal<'_>, output: &mut Output) -> Result<(), ToolError> {
        let cx = call.cx;
        let Some(folder) = Folder::of(cx.workspace()) else { return Ok(()) };
        let mut edited = edited_paths(call, &folder);
        edited.retain(|path| self.files.is_empty() || self.files.is_match(path));
        if edited.is_empty() {
            return Ok(());
        }
        let Some(watch) = Watch::begin(cx, None).await? else { return Ok(()) };
        let paths: Vec<_> = edited.iter().map(String::as_str).collect();
        let (complaint, frozen) = self.run(&paths, &watch, cx).await;
        let (mut own, mut forbidden) = (Vec::new(), Vec::new());
        let cleared = crate::shell::placeholders::clear(&watch, cx).await?;
        output.text += &cleared.note;
        for (change, author) in enforce::subject_to_rules(cleared.changes, &frozen) {
            // The sandbox keeps commands from the rule files that exist, so a change to one is a person's.
            if change.before.is_some() && folder.protects(&change.path) {
                continue;
            }
            // A formatter may run the model's code or settings, so the path rules hold for it too.
            let is_permitted = matches!(enforce::authorize(&change, cx).await?, Decision::Abstain | Decision::Allow);
            if !is_permitted && !call.targets().contains(&Target::Write(change.path.clone())) {
                forbidden.push(change);
            } else if !enforce::is_foreign(author) {
                own.push(change);
            }
        }
        if !forbidden.is_empty() {
            let (kept, _) = enforce::take_back(&forbidden, cx).await?;
            watch.end().await?;
            output.text += &format!("\nChanges by a hook that the rules forbid were moved to {}.", kept.display());
        }
        let shown = files::report_changes(&own, cx).await?;
        if !shown.is_empty() {
            output.text += &format!("\nThe formatter then ran.\n{shown}");
        }
        complaint.map_or(Ok(()), |complaint| Err(ToolError::maybe_done(complaint)))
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
        _ => call.cx.intended().into_iter().filter_map(|change| change.after.and(Some(change.path))).collect(),
    }
}
