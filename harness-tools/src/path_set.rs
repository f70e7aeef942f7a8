//! [`PathSet`]: the glob patterns of rules, criteria, hooks and change sets.

use std::{
    collections::BTreeSet,
    fmt,
    path::{Path, PathBuf},
};

use globset::{GlobBuilder, GlobSet};
use harness_core::{
    Value,
    document::{names, needs_expanding},
    text::suggestion,
};
use serde::{Deserialize, Deserializer, de};

pub(crate) const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];
const OPTIONAL: &str = "optional: ";

/// A set of paths in a workspace, given as glob patterns.
///
/// | Pattern | Matches |
/// |---|---|
/// | `src`, `src/`, `./src`, `/src` | `src` at the workspace's root, and everything in it. |
/// | `src/*.py` | Files directly in `src`, since `*` does not match `/`. |
/// | `src/**/*.py` | Files at any depth in `src`. |
/// | `*.py`, `**/*.py` | Files at any depth. |
/// | `/*.py` | Files at the root. |
/// | `{optional: PATTERN}` in a file, `"optional: PATTERN"` in code | The same as `PATTERN`, but it is never reported as [unmatched](Self::unmatched). |
///
/// ```
/// let tests = harness_tools::PathSet::new(["tests", "*.snap"])?;
/// assert!(tests.matches("tests/shop.rs") && tests.matches("src/shop.snap"));
/// assert!(!tests.matches("src/tests"));
/// # Ok::<(), harness_core::Error>(())
/// ```
///
/// [`Rules`](crate::Rules) reads the same patterns on the safe side. A rule that restricts ignores case, and matches a
/// name without a slash at any depth. A rule that allows refuses a bare `*.py`. In such a rule, a hook or
/// a change set, `src/*` leaves subdirectories out.
#[derive(Clone, Debug, Default)]
pub struct PathSet {
    patterns: Vec<Pattern>,
    /// Two globs for each pattern: one for the path itself, and one for what is inside it.
    globs: GlobSet,
}

#[derive(Clone, Debug)]
struct Pattern {
    written: String,
    /// What every matching path starts with, in lower case.
    prefix: String,
    is_optional: bool,
}

/// What a match leads to, which decides on which side to err.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// The files that a criterion is about.
    Select,
    /// The files that a hook or a change set works on.
    Edit,
    Allow,
    Restrict,
}

impl Purpose {
    fn is_rule(self) -> bool {
        matches!(self, Self::Allow | Self::Restrict)
    }
}

impl PathSet {
    /// # Errors
    /// If a pattern is malformed, or leads outside the workspace.
    pub fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> harness_core::Result<Self> {
        Self::compile(patterns, Purpose::Select).map_err(harness_core::Error::Invalid)
    }

    pub(crate) fn compile(
        entries: impl IntoIterator<Item = impl AsRef<str>>,
        purpose: Purpose,
    ) -> Result<Self, String> {
        let mut globs = GlobSet::builder();
        let mut patterns = Vec::new();
        for entry in entries {
            let written = without_mark(entry.as_ref());
            let glob = from_root(written, purpose)?;
            let itself = glob
                .strip_suffix("/**")
                .filter(|_| purpose.is_rule())
                .unwrap_or(&glob);
            let name = glob.rsplit('/').next().unwrap_or_default();
            // Where a match lets a file change, `src/*` leaves out the contents of `src/ui`. A hook for `*.js` is not
            // for the contents of `chart.js` either.
            let is_for_files = match purpose {
                Purpose::Edit => name.ends_with('*') || name.starts_with("*."),
                Purpose::Allow => name.ends_with('*'),
                Purpose::Select | Purpose::Restrict => false,
            };
            let inside = if is_for_files {
                &glob
            } else {
                &format!("{itself}/**")
            };
            for form in [itself, inside] {
                let built = GlobBuilder::new(form)
                    .literal_separator(true)
                    .case_insensitive(purpose == Purpose::Restrict)
                    .build();
                globs.add(
                    built
                        .map_err(|error| format!("`{written}` is not a glob: {}", error.kind()))?,
                );
            }
            let prefix = glob
                .split(WILDCARDS)
                .next()
                .unwrap_or_default()
                .to_lowercase();
            patterns.push(Pattern {
                written: written.into(),
                prefix,
                is_optional: is_optional(entry.as_ref()),
            });
        }
        Ok(Self {
            patterns,
            globs: globs.build().map_err(|error| error.to_string())?,
        })
    }

    /// For hooks and change sets, in which `.ini` also means `*.ini`.
    pub(crate) fn with_extensions<'a>(
        patterns: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self, String> {
        let forms = patterns.into_iter().flat_map(|pattern| {
            let is_extension = pattern
                .strip_prefix('.')
                .is_some_and(|rest| rest.chars().all(char::is_alphanumeric));
            is_extension
                .then(|| format!("*{pattern}"))
                .into_iter()
                .chain([pattern.into()])
        });
        Self::compile(forms, Purpose::Edit)
    }

    /// Whether there are no patterns, so that nothing matches.
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Whether it has a path, which is given from the workspace's root.
    pub fn matches(&self, path: &str) -> bool {
        self.globs.is_match(path)
    }

    /// Whether something inside `directory` could match.
    pub fn may_match_inside(&self, directory: &str) -> bool {
        let directory = format!("{}/", directory.trim_end_matches('/').to_lowercase());
        self.patterns
            .iter()
            .any(|it| it.prefix.starts_with(&directory) || directory.starts_with(&it.prefix))
    }

    /// The patterns that match none of `paths`, and are not optional.
    pub fn unmatched<'a>(&self, paths: impl IntoIterator<Item = &'a String>) -> Vec<&str> {
        let matched: BTreeSet<_> = paths
            .into_iter()
            .flat_map(|path| self.globs.matches(path))
            .map(|at| at / 2)
            .collect();
        let patterns = self.patterns.iter().enumerate();
        patterns
            .filter(|(at, it)| !it.is_optional && !matched.contains(at))
            .map(|(_, it)| &*it.written)
            .collect()
    }

    /// For each [unmatched](Self::unmatched) pattern, an error message with a hint and the way to make it optional.
    pub fn explain_unmatched(&self, paths: &[String]) -> Vec<String> {
        let explain = |pattern: &str| {
            format!(
                "`{pattern}` matches nothing in the workspace.{} If it may be absent, write `{{optional: {pattern:?}}}` \
                 in its place.",
                hint(pattern, paths)
            )
        };
        self.unmatched(paths).into_iter().map(explain).collect()
    }
}

/// The glob that a pattern stands for, starting at the workspace's root.
fn from_root(written: &str, purpose: Purpose) -> Result<String, String> {
    let mut parts: Vec<_> = written
        .split('/')
        .filter(|part| !matches!(*part, "" | "."))
        .collect();
    // `/docs` starts at the workspace's root, unless it goes on like a path of this machine. Rules know the root, and
    // check this exactly.
    let start: PathBuf = Path::new(written).iter().take(3).collect();
    let is_absolute =
        !purpose.is_rule() && start.is_absolute() && parts.len() > 1 && start.exists();
    if written.is_empty()
        || is_absolute
        || written.starts_with('!')
        || (written.starts_with('~') && purpose.is_rule())
        || written.contains('\\')
        || needs_expanding(written)
        || parts.contains(&"..")
    {
        return Err(format!(
            "`{written}` is not a path in the workspace; write it from the workspace's root, like docs or src/**/*.rs"
        ));
    }
    let is_bare_wildcard = written.contains('*') && !written.contains('/') && written != "**";
    if is_bare_wildcard && purpose == Purpose::Allow {
        return Err(format!(
            "`{written}` is ambiguous; write `/{written}` for the root only, or `**/{written}` for any depth"
        ));
    }
    let is_bare_name = !written.trim_end_matches('/').contains('/');
    if parts.is_empty() || is_bare_wildcard || (is_bare_name && purpose == Purpose::Restrict) {
        parts.insert(0, "**");
    }
    Ok(parts.join("/"))
}

/// What a pattern that matches nothing may have been meant as.
fn hint(pattern: &str, paths: &[String]) -> String {
    let deeper = format!("**/{pattern}");
    let names: BTreeSet<_> = paths.iter().flat_map(|path| path.split('/')).collect();
    let is_unknown = |part: &&str| {
        !matches!(*part, "" | ".") && !part.contains(WILDCARDS) && !names.contains(part)
    };
    match pattern.split('/').find(is_unknown) {
        _ if pattern.starts_with('/') && Path::new(pattern.trim_end_matches("/**")).exists() => {
            " It starts at the workspace's root, and says nothing about files outside it.".into()
        }
        Some(part) if part.split(' ').any(|word| names.contains(word)) => {
            " Write several as a list, like [a, b].".into()
        }
        Some(part) => suggestion(part, names),
        None if PathSet::new([&deeper]).is_ok_and(|it| it.unmatched(paths).is_empty()) => {
            format!(" Did you mean `{deeper}`?")
        }
        None => String::new(),
    }
}

/// An entry of a list, without its `optional: ` mark.
pub(crate) fn without_mark(entry: &str) -> &str {
    entry.strip_prefix(OPTIONAL).unwrap_or(entry).trim()
}

pub(crate) fn is_optional(entry: &str) -> bool {
    entry.starts_with(OPTIONAL)
}

/// Reads one entry or a list of them, and turns `{optional: x}` into `"optional: x"`.
pub(crate) fn entries<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<String>, D::Error> {
    let read = |entry: Value| match (&entry, &entry["optional"]) {
        (Value::String(text), _) => Ok(text.clone()),
        (Value::Number(_) | Value::Bool(_), _) => Ok(entry.to_string()),
        (Value::Object(keys), Value::String(text)) if keys.len() == 1 => {
            Ok(format!("{OPTIONAL}{text}"))
        }
        _ => Err(de::Error::custom(format!(
            "`{entry}` is not text, which may need quotes, or {{optional: text}}"
        ))),
    };
    names(list)?.into_iter().map(read).collect()
}

impl fmt::Display for PathSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self
                .patterns
                .iter()
                .map(|pattern| &*pattern.written)
                .collect::<Vec<_>>()
                .join(", "),
        )
    }
}

impl<'de> Deserialize<'de> for PathSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(entries(deserializer)?).map_err(de::Error::custom)
    }
}
