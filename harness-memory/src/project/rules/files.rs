//! Finding and reading rule files.

use std::{cmp::Reverse, collections::BTreeMap, path::Path};

use globset::GlobBuilder;
use harness_core::{Criterion, CriterionSource, ToolSpec, document::Document};
use harness_tools::{Folder, rules::RuleSettings};
use serde::{Deserialize, Serialize};

use super::{
    Settings,
    enforce::resolved_paths,
    front_matter::{FrontMatter, front_matter, parse, reject_misplaced_rules},
    levels::{Level, is_above, levels},
};
use crate::project::{split, walk};

const DEFAULT_PATTERNS: [&str; 4] = [
    "AGENTS.md",
    ".ai/rules.md",
    ".ai/rules/*.md",
    ".ai/*.rules.md",
];
pub(super) const MAX_FILES: usize = 5000;

/// The part of a rule file that is needed to enforce it. The journal keeps it, so it holds for the whole run.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct LoadedRule {
    pub(super) path: String,
    /// The path with symbolic links resolved. It is empty if that lies outside the workspace.
    pub(super) real: String,
    /// The folder that it governs; empty for the whole project.
    pub(super) folder: String,
    /// For a file above the workspace, the workspace's path from the directory that it governs.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) package: String,
    /// Its front matter, or why that cannot be enforced.
    pub(super) front: Result<String, String>,
}

/// Adds the file and line to an error. The line is found from the field that the error starts with and the word that it
/// quotes.
fn with_location(path: &str, front: &str, why: &str) -> String {
    let field = why.split(':').next().unwrap_or_default().split('.');
    Document::new(path, front)
        .error_at(&field.chain(why.split('`').nth(1)).collect::<Vec<_>>(), why)
        .to_string()
}

pub(super) struct RuleFile {
    pub(super) rule: LoadedRule,
    pub(super) text: String,
    pub(super) checks: Vec<Criterion>,
    /// Empty if the file is malformed.
    policy: RuleSettings,
}

impl RuleFile {
    /// Returns warnings for rules that match nothing, or an error for a rule that is certainly wrong.
    ///
    /// A rule file serves many harnesses and checkouts, so a tool or a path that is missing here is no error.
    pub(super) fn check_names(
        &self,
        tools: &[ToolSpec],
        root: &Path,
    ) -> Result<Vec<String>, String> {
        // The paths of a file above the workspace may be another package's.
        let root = (!is_above(&self.rule.path)).then(|| root.join(&self.rule.folder));
        self.policy
            .find_mistake(tools, root.as_deref())
            .map_err(|why| self.with_location(&why))?;
        let unmatched = self.policy.unmatched(tools, root.as_deref());
        Ok(self
            .rule
            .front
            .clone()
            .err()
            .into_iter()
            .chain(unmatched.iter().map(|why| self.with_location(why)))
            .collect())
    }

    fn with_location(&self, why: &str) -> String {
        with_location(
            &self.rule.path,
            self.rule.front.as_deref().unwrap_or_default(),
            why,
        )
    }

    fn read(level: &Level, own_path: &str, folder: String) -> Self {
        let path = format!("{}{own_path}", level.up);
        let mut text = String::new();
        let mut checks = Vec::new();
        let mut rules = RuleSettings::default();
        let front = level.read(own_path).and_then(|whole| {
            text = whole;
            let front = front_matter(&path, &text)?;
            reject_misplaced_rules(&path, &text, &front)?;
            let FrontMatter {
                policy, done_when, ..
            } = parse(&path, &front)?;
            if policy.tools.allow.is_some() {
                let why = "a rule file cannot allow tools; use `ask` or `deny`";
                return Err(Document::new(&path, &front)
                    .error_at(&["policy", "tools"], why)
                    .to_string());
            }
            policy
                .build()
                .map_err(|why| with_location(&path, &front, &why.to_string()))?;
            let source = CriterionSource {
                path: path.clone(),
                last_line: Some(front.lines().count()),
            };
            checks = done_when
                .into_iter()
                .map(|check| check.with_source(Some(source.clone())))
                .collect();
            rules = policy;
            Ok(front)
        });
        let real = level.folder.resolve(own_path).unwrap_or_default();
        let real = Path::new(&real)
            .strip_prefix(&level.package)
            .unwrap_or(Path::new(""))
            .to_string_lossy()
            .into();
        let package = level.package.clone();
        if is_above(&path) && !text.trim().is_empty() {
            text += &format!(
                "\n(Paths above start from a directory in which your workspace is `{package}`.)"
            );
        }
        Self {
            rule: LoadedRule {
                path,
                real,
                folder,
                package,
                front,
            },
            text,
            checks,
            policy: rules,
        }
    }
}

/// Splits a pattern for rule files into its folder, and a test for the name of a file in that folder.
fn parse_pattern(pattern: &str) -> Result<(&str, impl Fn(&str) -> bool), String> {
    let (folder, name) = split(pattern.trim_start_matches("./"));
    if folder.contains('*') || name.contains("**") {
        return Err(format!(
            "`{pattern}` cannot name rule files: `*` may stand only in a file's name"
        ));
    }
    let glob = GlobBuilder::new(name)
        .case_insensitive(true)
        .build()
        .map_err(|error| error.to_string())?
        .compile_matcher();
    // Editors and archives leave hidden files beside the real ones.
    Ok((folder, move |found: &str| {
        glob.is_match(found) && (name.starts_with('.') || !found.starts_with('.'))
    }))
}

/// Whether a file at this path, which need not exist, would be found by one of `patterns`.
pub(super) fn is_named_by(patterns: &[String], given: &str, root: &Folder) -> bool {
    patterns
        .iter()
        .flat_map(|pattern| parse_pattern(pattern))
        .any(|(folder, matches)| {
            let Ok(folder) = root.resolve(folder) else {
                return false;
            };
            resolved_paths(root, given).any(|resolved| {
                let (parent, name) = split(&resolved);
                parent.eq_ignore_ascii_case(&folder) && matches(name)
            })
        })
}

/// Every rule file, the outermost first. In strict mode, one that is missing or malformed is an error.
pub(super) fn find(root: &Folder, settings: &Settings) -> Result<Vec<RuleFile>, String> {
    let levels = levels(root)?;
    // Ignore files are not used, since an agent could hide a rule by editing one.
    let nested = walk(root, false, |name| name.eq_ignore_ascii_case("AGENTS.md"));
    let mut found: BTreeMap<_, _> = nested
        .iter()
        .map(|path| ((0, path.clone()), split(path).0))
        .collect();
    for pattern in DEFAULT_PATTERNS
        .into_iter()
        .chain(settings.files.iter().map(String::as_str))
    {
        let (folder, matches) = parse_pattern(pattern)?;
        let mut paths = Vec::new();
        for (height, level) in levels.iter().enumerate() {
            paths.extend(
                level
                    .entries(folder)?
                    .into_iter()
                    .filter(|path| matches(split(path).1))
                    .map(|path| (height, path)),
            );
        }
        if paths.is_empty()
            && settings.strict
            && settings.files.iter().any(|named| named == pattern)
        {
            return Err(format!(
                "the rules are strict, and no file matches `{pattern}`"
            ));
        }
        for path in paths {
            found.entry(path).or_default();
        }
    }
    if found.len() > MAX_FILES {
        return Err(format!(
            "the project passes the limit of {MAX_FILES} rule files"
        ));
    }
    if found.is_empty() && settings.strict {
        return Err(
            "the rules are strict, and there is no rule file: add `AGENTS.md` or `.ai/rules.md`"
                .into(),
        );
    }
    let read = |((height, path), folder): ((usize, String), &str)| {
        RuleFile::read(&levels[height], &path, folder.into())
    };
    let mut files: Vec<_> = found.into_iter().map(read).collect();
    files.sort_by_key(|file| (Reverse(file.rule.package.len()), file.rule.folder.clone()));
    let empty = |file: &RuleFile| {
        file.text
            .trim()
            .is_empty()
            .then(|| format!("{}: it is empty", file.rule.path))
    };
    match files
        .iter()
        .find_map(|file| file.rule.front.clone().err().or_else(|| empty(file)))
    {
        Some(problem) if settings.strict => Err(problem),
        _ => Ok(files),
    }
}
