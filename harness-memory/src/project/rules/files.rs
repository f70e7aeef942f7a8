//! Finding and reading rule files.

use std::{cmp::Reverse, collections::BTreeMap, path::Path};

use globset::GlobBuilder;
use harness_core::{Criterion, ToolSpec, document::Document};
use harness_tools::{Folder, rules::RuleSettings};
use serde::{Deserialize, Serialize};

use super::{
    Settings,
    enforce::places,
    front::{Front, front_matter, parse, refuse_stray},
    levels::{Level, is_above, levels},
};
use crate::project::{join, read, split, walk};

const USUAL: [&str; 4] = ["AGENTS.md", ".ai/rules.md", ".ai/rules/*.md", ".ai/*.rules.md"];
pub(super) const MOST_BYTES: usize = 64 << 10;
pub(super) const MOST_FILES: usize = 5000;

/// What must be known of a rule file to enforce it. The journal keeps it, so it holds for the whole run.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Terms {
    pub(super) path: String,
    /// Where that leads, if it is a link.
    pub(super) real: String,
    /// The folder that it governs; empty for the whole project.
    pub(super) folder: String,
    /// For a file above the workspace, the workspace's path from the directory that it governs.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) package: String,
    /// Its front matter, or why that cannot be enforced.
    pub(super) front: Result<String, String>,
}

/// Gives a mistake its file and line, from the field that it starts with and the word that it quotes.
fn placed(path: &str, front: &str, why: &str) -> String {
    let field = why.split(':').next().unwrap_or_default().split('.');
    Document::new(path, front).error_at(&field.chain(why.split('`').nth(1)).collect::<Vec<_>>(), why).to_string()
}

pub(super) struct RuleFile {
    pub(super) terms: Terms,
    pub(super) text: String,
    pub(super) checks: Vec<Criterion>,
    /// Empty if the file is malformed.
    policy: RuleSettings,
}

impl RuleFile {
    /// Warnings about rules that hold nothing, or an error for one that is surely wrong.
    ///
    /// A rule file serves many harnesses and checkouts, so a tool or a path that is missing here is no error.
    pub(super) fn check_names(&self, tools: &[ToolSpec], root: &Path) -> Result<Vec<String>, String> {
        // The paths of a file above the workspace may be another package's.
        let root = (!is_above(&self.terms.path)).then(|| root.join(&self.terms.folder));
        self.policy.find_mistake(tools, root.as_deref()).map_err(|why| self.placed(&why))?;
        let unmatched = self.policy.unmatched(tools, root.as_deref());
        Ok(self.terms.front.clone().err().into_iter().chain(unmatched.iter().map(|why| self.placed(why))).collect())
    }

    fn placed(&self, why: &str) -> String {
        placed(&self.terms.path, self.terms.front.as_deref().unwrap_or_default(), why)
    }

    fn read(level: &Level, own_path: &str, folder: String) -> Self {
        let path = format!("{}{own_path}", level.up);
        let (mut text, mut checks, mut rules) = (String::new(), Vec::new(), RuleSettings::default());
        let whole = read(&level.folder, own_path, MOST_BYTES).map_err(|why| format!("{}{why}", level.up));
        let front = whole.and_then(|whole| {
            text = whole;
            let front = front_matter(&path, &text)?;
            refuse_stray(&path, &text, &front)?;
            let Front { policy, done_when, .. } = parse(&path, &front)?;
            if policy.tools.allow.is_some() {
                let why = "a rule file cannot allow tools; use `ask` or `deny`";
                return Err(Document::new(&path, &front).error_at(&["policy", "tools"], why).to_string());
            }
            policy.build().map_err(|why| placed(&path, &front, &why.to_string()))?;
            (checks, rules) = (done_when, policy);
            Ok(front)
        });
        let real = level.folder.resolve(own_path).unwrap_or_default();
        let real = Path::new(&real).strip_prefix(&level.package).unwrap_or(Path::new("")).to_string_lossy().into();
        let package = level.package.clone();
        if is_above(&path) && !text.trim().is_empty() {
            text += &format!("\n(Paths above start from a directory in which your workspace is `{package}`.)");
        }
        Self { terms: Terms { path, real, folder, package, front }, text, checks, policy: rules }
    }
}

/// The entries of a folder, in order, as paths. A folder that does not exist has none.
pub(super) fn entries(root: &Folder, folder: &str) -> Result<Vec<String>, String> {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    let path = |entry: std::fs::DirEntry| join(folder, &entry.file_name().to_string_lossy());
    let listed = root.resolve(folder).and_then(|real| root.root().join(real).read_dir());
    let mut paths = match listed.and_then(|all| all.map(|entry| entry.map(path)).collect::<Result<Vec<_>, _>>()) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Vec::new(),
        listed => listed.map_err(|error| format!("{folder}: {error}"))?,
    };
    paths.sort();
    Ok(paths)
}

fn matching(root: &Folder, pattern: &str) -> Result<Vec<String>, String> {
    let (folder, name) = split(pattern.trim_start_matches("./"));
    if folder.contains('*') || name.contains("**") {
        return Err(format!("`{pattern}` cannot name rule files: `*` may stand only in a file's name"));
    }
    let glob =
        GlobBuilder::new(name).case_insensitive(true).build().map_err(|error| error.to_string())?.compile_matcher();
    // Editors and archives leave hidden files beside the real ones.
    let fits = |found: &str| glob.is_match(found) && (name.starts_with('.') || !found.starts_with('.'));
    Ok(entries(root, folder)?.into_iter().filter(|path| fits(split(path).1)).collect())
}

/// Whether a file at this path, which need not exist, would be found by one of `patterns`.
pub(super) fn is_named_by(patterns: &[String], spelled: &str, root: &Folder) -> bool {
    patterns.iter().any(|pattern| {
        let (folder, name) = split(pattern.trim_start_matches("./"));
        let Ok(folder) = root.resolve(folder) else { return false };
        let glob = || GlobBuilder::new(name).case_insensitive(true).build().map(|glob| glob.compile_matcher());
        places(root, spelled).any(|place| {
            let (parent, found) = split(&place);
            parent.eq_ignore_ascii_case(&folder) && glob().is_ok_and(|glob| glob.is_match(found))
        })
    })
}

/// Every rule file, the outermost first. In strict mode, one that is missing or malformed is an error.
pub(super) fn find(root: &Folder, settings: &Settings) -> Result<Vec<RuleFile>, String> {
    let levels = levels(root)?;
    // Ignore files are not used, since an agent could hide a rule by editing one.
    let nested = walk(root, false, |name| name.eq_ignore_ascii_case("AGENTS.md"));
    let mut found: BTreeMap<_, _> = nested.iter().map(|path| ((0, path.clone()), split(path).0)).collect();
    for pattern in USUAL.into_iter().chain(settings.files.iter().map(String::as_str)) {
        let mut paths = Vec::new();
        for (height, level) in levels.iter().enumerate() {
            paths.extend(matching(&level.folder, pattern)?.into_iter().map(|path| (height, path)));
        }
        if paths.is_empty() && settings.strict && settings.files.iter().any(|named| named == pattern) {
            return Err(format!("the rules are strict, and no file matches `{pattern}`"));
        }
        for path in paths {
            found.entry(path).or_default();
        }
    }
    if found.len() > MOST_FILES {
        return Err(format!("the project passes the limit of {MOST_FILES} rule files"));
    }
    if found.is_empty() && settings.strict {
        return Err("the rules are strict, and there is no rule file: add `AGENTS.md` or `.ai/rules.md`".into());
    }
    let read =
        |((height, path), folder): ((usize, String), &str)| RuleFile::read(&levels[height], &path, folder.into());
    let mut files: Vec<_> = found.into_iter().map(read).collect();
    files.sort_by_key(|file| (Reverse(file.terms.package.len()), file.terms.folder.clone()));
    let empty = |file: &RuleFile| file.text.trim().is_empty().then(|| format!("{}: it is empty", file.terms.path));
    match files.iter().find_map(|file| file.terms.front.clone().err().or_else(|| empty(file))) {
        Some(problem) if settings.strict => Err(problem),
        _ => Ok(files),
    }
}
