//! A project's rule files and skills: shown, recalled and enforced.

mod enforce;
mod files;
mod front_matter;
mod levels;
mod loaded_rules;
mod skills;

use std::{collections::HashMap, sync::Arc};

use harness_core::{
    BoxError, Builder, Bundle, Context, Decision, Error, Policy, Proposal, ToolError, ToolSpec,
    async_trait,
    document::{names, needs_expanding},
    source::{ContextSource, Excerpt, Opening},
    tool::{Hook, Target},
};
use harness_tools::Folder;
use parking_lot::Mutex;
use serde::Deserialize;

use super::{NEEDS_FOLDER, blocking};
use enforce::{CompiledRule, is_within, resolved_paths};
use files::RuleFile;
use levels::is_above;
use loaded_rules::{DIGEST, DISCLOSED, disclose, disclosed_at, load, loaded, notes};

/// A criterion with no verifier, added to a contract that has none. Without it, passing the project's standing checks
/// would count as having done the task.
const OBJECTIVE: &str = "the objective is met";
const MAX_CACHED: usize = 256;

/// A project's rule files and skills. Their text is shown and recalled; the rules and checks in their front matter
/// are enforced, and can only tighten the application's policy. Cheap to clone, and its own settings type.
///
/// The files of the directories above the workspace apply too, up to the root of its git repository.
///
/// ```
/// # fn main() -> std::io::Result<()> {
/// use harness_memory::ProjectRules;
/// use harness_tools::Folder;
///
/// let builder = harness_core::testing::builder().workspace(Folder::open(".")?).with(ProjectRules::default().strict());
/// # Ok(()) }
/// ```
#[derive(Clone, Default, Deserialize, derive_more::Debug)]
#[serde(transparent)]
#[must_use]
#[debug("ProjectRules({settings:?})")]
pub struct ProjectRules {
    settings: Settings,
    #[serde(skip)]
    compiled: Arc<Mutex<HashMap<String, Arc<[CompiledRule]>>>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    #[serde(deserialize_with = "in_project")]
    files: Vec<String>,
    strict: bool,
    every: u64,
    run_checks: bool,
    #[serde(deserialize_with = "in_project")]
    skills: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        let skills = [".ai/skills", ".agents/skills", ".claude/skills", "skills"]
            .map(String::from)
            .into();
        Self {
            files: Vec::new(),
            strict: false,
            every: 10,
            run_checks: true,
            skills,
        }
    }
}

impl ProjectRules {
    /// Keeps a run from starting if a rule file is missing or malformed, or has a rule that matches nothing.
    pub fn strict(mut self) -> Self {
        self.settings.strict = true;
        self
    }

    /// Adds rule files, with `*` in a file's name. In strict mode it must match a file.
    pub fn files(mut self, pattern: impl Into<String>) -> Self {
        self.settings.files.push(pattern.into());
        self
    }

    /// After how many steps the files are read and shown again. The default is 10, and 0 means never.
    pub fn every(mut self, steps: u64) -> Self {
        self.settings.every = steps;
        self
    }

    /// Whether the files' checks run, as they do by default. If not, they are reported as not verified.
    pub fn run_checks(mut self, run: bool) -> Self {
        self.settings.run_checks = run;
        self
    }

    /// Sets the folders whose subfolders hold a `SKILL.md`, in place of `.ai/skills`, `.agents/skills`,
    /// `.claude/skills` and `skills`. With none, there is no `load_skill` tool.
    pub fn skills(mut self, folders: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.skills = folders.into_iter().map(Into::into).collect();
        self
    }

    /// A warning for each rule file that binds `folder` and is malformed, and for each of their rules that
    /// [matches nothing](harness_tools::rules::RuleSettings::unmatched).
    pub fn check_names(
        &self,
        folder: &Folder,
        tools: &[ToolSpec],
    ) -> harness_core::Result<Vec<String>> {
        let files = files::find(folder, &self.settings).unwrap_or_default();
        let warnings = files.iter().map(|file| {
            file.check_names(tools, folder.root())
                .map_err(Error::Invalid)
        });
        Ok(warnings.collect::<Result<Vec<_>, _>>()?.concat())
    }

    async fn read(&self, root: Folder) -> Result<(Vec<RuleFile>, Vec<skills::Skill>), String> {
        let settings = self.settings.clone();
        blocking(move || {
            Ok((
                files::find(&root, &settings)?,
                skills::find(&root, &settings)?,
            ))
        })
        .await
    }

    /// The rules that bind the run.
    fn active_rules(&self, cx: &Context) -> Result<(Folder, Arc<[CompiledRule]>), String> {
        let root = Folder::of(cx.workspace()).ok_or(NEEDS_FOLDER)?;
        // A sub-agent with a harness of its own has none yet, nor has a run that began without rules.
        if cx.note(DIGEST).is_none() {
            load(cx, &files::find(&root, &self.settings)?);
        }
        let digest = cx.note(DIGEST).unwrap_or_default().to_string();
        let mut compiled = self.compiled.lock();
        if compiled.len() > MAX_CACHED {
            compiled.clear();
        }
        let rules = compiled
            .entry(digest)
            .or_insert_with(|| loaded(cx).into_iter().map(CompiledRule::new).collect());
        Ok((root, rules.clone()))
    }

    /// Schedules the rule files of the folders that contain `path` to be shown before the next step, once each.
    fn disclose_for(&self, cx: &Context, path: &str) {
        let Ok((root, rules)) = self.active_rules(cx) else {
            return;
        };
        let nested = || {
            rules
                .iter()
                .map(|file| &file.rule)
                .filter(|rule| !rule.folder.is_empty())
        };
        for resolved in nested()
            .next()
            .into_iter()
            .flat_map(|_| resolved_paths(&root, path))
        {
            nested()
                .filter(|rule| is_within(&resolved, &rule.folder))
                .for_each(|rule| disclose(cx, &rule.path));
        }
    }

    fn require_checks(&self, run: &mut Opening<'_>, file: &RuleFile) -> Result<(), String> {
        let path = &file.rule.path;
        let mut problem = file.rule.front.clone().err();
        for check in &file.checks {
            let name = check.name();
            let check = if !is_above(path) {
                if self.settings.run_checks {
                    check.clone()
                } else {
                    format!("{name} ({path})").into()
                }
            } else if run
                .contract()
                .done_when
                .iter()
                .any(|own| own.name() == name)
            {
                continue;
            } else {
                // Its commands and paths start above the workspace. Run here, it could pass for the wrong reason.
                format!(
                    "{name} ({path}, which cannot run in a package; add a check of that name here)"
                )
                .into()
            };
            problem = problem.or(run
                .require(check)
                .err()
                .map(|why| format!("{path}: done_when: {why}")));
        }
        match problem {
            Some(problem) if self.settings.strict => Err(problem),
            Some(problem) => run.require(format!("the rules are followed, but {problem}")),
            None => Ok(()),
        }
    }
}

impl Bundle for ProjectRules {
    fn add_to(self, builder: Builder) -> Builder {
        let builder = builder
            .source(self.clone())
            .policy(self.clone())
            .hook(self.clone());
        if self.settings.skills.is_empty() {
            builder
        } else {
            builder.tool(skills::tool(self.settings))
        }
    }
}

#[async_trait]
impl ContextSource for ProjectRules {
    async fn prepare(&self, run: &mut Opening<'_>) -> Result<(), BoxError> {
        let root = super::opening_folder(run).ok_or(NEEDS_FOLDER)?;
        let (files, _) = self.read(root.clone()).await?;
        notes(Vec::new(), &files)
            .into_iter()
            .for_each(|(key, value)| run.set_note(key, value));
        // A sub-agent's work is checked with its parent's.
        if run.is_sub_agent() {
            return Ok(());
        }
        let tools: Vec<_> = run.tools().cloned().collect();
        for file in &files {
            let warnings = file.check_names(&tools, root.root())?;
            if let Some(warning) = warnings.first().filter(|_| self.settings.strict) {
                return Err(warning.as_str().into());
            }
        }
        if run.contract().done_when.is_empty() && files.iter().any(|file| !file.checks.is_empty()) {
            run.require(OBJECTIVE)?;
        }
        let (above, own): (Vec<_>, Vec<_>) =
            files.iter().partition(|file| is_above(&file.rule.path));
        Ok(own
            .into_iter()
            .chain(above)
            .try_for_each(|file| self.require_checks(run, file))?)
    }

    async fn provide(&self, cx: &Context) -> Result<Vec<Excerpt>, BoxError> {
        let step = cx.step();
        let recall = step.is_multiple_of(self.settings.every);
        if !recall && cx.note(DISCLOSED) != Some(step.into()) {
            return Ok(Vec::new());
        }
        let (files, mut skills) = self
            .read(Folder::of(cx.workspace()).ok_or(NEEDS_FOLDER)?)
            .await?;
        load(cx, &files);
        if step == 0 {
            cx.contract()
                .inputs
                .iter()
                .for_each(|input| self.disclose_for(cx, input));
        }
        let is_due = |file: &RuleFile| match disclosed_at(cx, &file.rule.path) {
            Some(at) => recall || at == step,
            None => recall && file.rule.folder.is_empty(),
        };
        let due = files
            .into_iter()
            .filter(|file| !file.text.trim().is_empty() && is_due(file));
        let mut shown: Vec<_> = due.map(|file| (file.rule.path, file.text)).collect();
        shown.retain(|(path, _)| may_show(cx, path));
        skills.retain(|skill| may_show(cx, &skill.path));
        if step == 0 && !skills.is_empty() {
            shown.push(("skills".into(), skills::listed(&skills)));
        }
        skills.retain(|skill| disclosed_at(cx, &skill.path) == Some(step));
        shown.extend(skills.into_iter().map(|skill| (skill.path, skill.text)));
        Ok(shown
            .into_iter()
            .map(|(source, text)| Excerpt::new(source, text.trim()).pinned())
            .collect())
    }
}

#[async_trait]
impl Hook for ProjectRules {
    fn writes_directly(&self) -> bool {
        false
    }

    async fn before(&self, call: &Proposal<'_>) -> Result<(), ToolError> {
        for target in call.targets() {
            match &target {
                Target::Read(path)
                | Target::Write(path)
                | Target::Append(path)
                | Target::Delete(path) => {
                    self.disclose_for(call.cx, path);
                }
                Target::Command(line) => {
                    let words =
                        line.split(|c: char| c.is_whitespace() || "'\";&|<>()=".contains(c));
                    words
                        .filter(|word| !word.is_empty())
                        .take(100)
                        .for_each(|word| self.disclose_for(call.cx, word));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Policy for ProjectRules {
    async fn decide(&self, call: &Proposal<'_>) -> Decision {
        let rules = match self.active_rules(call.cx) {
            Ok((_, rules)) => rules,
            Err(why) => return Decision::Deny(why),
        };
        let answers = call
            .targets()
            .into_iter()
            .map(|target| self.judge(&target, call.cx));
        let mut decision = answers.fold(Decision::Abstain, Decision::strictest);
        for file in rules.iter() {
            decision = decision.strictest(file.decide(call).await);
        }
        decision
    }

    fn validate(&self, call: &Proposal<'_>) -> Result<(), String> {
        // If the rules cannot be loaded, `decide` denies the call.
        self.active_rules(call.cx).map_or(Ok(()), |(_, rules)| {
            rules.iter().try_for_each(|file| file.validate(call))
        })
    }

    fn judge(&self, target: &Target, cx: &Context) -> Decision {
        self.active_rules(cx)
            .map_or_else(Decision::Deny, |(root, rules)| match target {
                Target::Write(path) | Target::Append(path)
                    if files::is_named_by(&self.settings.files, path, &root) =>
                {
                    Decision::Deny(format!("`{path}` is a rule file"))
                }
                _ => enforce::authorize(&rules, target, &root, cx),
            })
    }

    fn only_tightens(&self) -> bool {
        true
    }
}

/// The workspace's rules say nothing about the files above it.
fn may_show(cx: &Context, path: &str) -> bool {
    is_above(path) || super::may_show(cx, path)
}

/// Rule files and skills are read through the workspace, so those in the home folder would never be found.
fn in_project<'de, D: serde::Deserializer<'de>>(list: D) -> Result<Vec<String>, D::Error> {
    let paths: Vec<String> = names(list)?;
    match paths.iter().find(|path| needs_expanding(path)) {
        Some(path) => Err(serde::de::Error::custom(format!(
            "`{path}` is not a path in the project; copy it there"
        ))),
        None => Ok(paths),
    }
}
