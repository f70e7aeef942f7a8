//! Sets of paths, as a contract writes them.

use std::{collections::BTreeSet, fmt};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use harness_core::{Value, document::names, family::needs_expanding, text::suggestion};
use serde::{Deserialize, Deserializer, de};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// Globs from the workspace's root. A folder stands for all that is in it, and `*.py` matches at any depth.
#[derive(Clone, Debug, Default)]
pub(crate) struct Globs {
    entries: Vec<Entry>,
    set: GlobSet,
}

#[derive(Clone, Debug)]
struct Entry {
    written: String,
    /// What every path that it matches starts with.
    start: String,
    /// Whether it was written `{optional: GLOB}`, and so may match nothing.
    is_optional: bool,
}

impl Globs {
    pub(crate) fn new(written: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, String> {
        Self::compile(written.into_iter().map(|glob| (glob.into(), false)).collect())
    }

    fn compile(globs: Vec<(String, bool)>) -> Result<Self, String> {
        let mut set = GlobSetBuilder::new();
        let mut entries = Vec::new();
        for (glob, is_optional) in globs {
            let bare = glob.trim().trim_start_matches("./").trim_end_matches('/');
            if glob.trim().is_empty()
                || glob.starts_with(['/', '!'])
                || needs_expanding(&glob)
                || glob.contains('\\')
                || bare.split('/').any(|p| p == "..")
            {
                return Err(format!("`{glob}` is not a path in the workspace; write it like src/**/*.rs"));
            }
            let bare = if matches!(bare, "" | ".") { "**" } else { bare };
            let depth = if bare.contains('*') && !glob.contains('/') && bare != "**" { "**/" } else { "" };
            let pattern = format!("{depth}{bare}");
            for form in [&pattern, &format!("{pattern}/**")] {
                set.add(GlobBuilder::new(form).literal_separator(true).build().map_err(|e| e.to_string())?);
            }
            let start = pattern.split(WILDCARDS).next().unwrap_or_default().into();
            entries.push(Entry { written: glob, start, is_optional });
        }
        Ok(Self { set: set.build().map_err(|error| error.to_string())?, entries })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn is_all_optional(&self) -> bool {
        !self.is_empty() && self.entries.iter().all(|entry| entry.is_optional)
    }

    pub(crate) fn matches(&self, path: &str) -> bool {
        self.set.is_match(path)
    }

    /// Whether something in `folder`, which ends with `/`, could match.
    pub(crate) fn may_reach_into(&self, folder: &str) -> bool {
        self.entries.iter().any(|entry| entry.start.starts_with(folder) || folder.starts_with(&entry.start))
    }

    /// The globs that match none of `paths`, and are not optional.
    pub(crate) fn unmatched<'a>(&self, paths: impl IntoIterator<Item = &'a String>) -> Vec<&str> {
        let mut is_met: Vec<_> = self.entries.iter().map(|entry| entry.is_optional).collect();
        // Each glob was added in two forms.
        paths.into_iter().flat_map(|path| self.set.matches(path)).for_each(|form| is_met[form / 2] = true);
        self.entries.iter().zip(is_met).filter(|(_, is_met)| !is_met).map(|(entry, _)| &*entry.written).collect()
    }

    /// Refuses a glob of the option `key` that matches none of `files`.
    pub(crate) fn require_matches(&self, key: &str, files: &[String]) -> Result<(), String> {
        let Some(glob) = self.unmatched(files).first().copied() else { return Ok(()) };
        Err(format!(
            "`{key}: {glob}` matches no file.{} If it may match none, write `{key}: [{{optional: {glob:?}}}]`.",
            hint(glob, files)
        ))
    }
}

/// What a glob that matches nothing may be a typo for.
fn hint(glob: &str, files: &[String]) -> String {
    let deeper = format!("**/{glob}");
    if Globs::new([&deeper]).is_ok_and(|deeper| files.iter().any(|path| deeper.matches(path))) {
        return format!(" Did you mean `{deeper}`?");
    }
    let names: BTreeSet<_> = files.iter().flat_map(|path| path.split('/')).collect();
    let unknown = glob.split('/').find(|part| !part.contains(WILDCARDS) && *part != "." && !names.contains(part));
    unknown.map(|part| suggestion(part, names)).unwrap_or_default()
}

impl fmt::Display for Globs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.entries.iter().map(|entry| &*entry.written).collect::<Vec<_>>().join(", "))
    }
}

impl<'de> Deserialize<'de> for Globs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let read = |entry: Value| match (&entry, &entry["optional"]) {
            (Value::String(glob), _) => Ok((glob.clone(), false)),
            (Value::Object(keys), Value::String(glob)) if keys.len() == 1 => Ok((glob.clone(), true)),
            _ => Err(format!("`{entry}` is not a path; write it like \"tests/**\" or {{optional: \"tests/**\"}}")),
        };
        let entries: Result<_, _> = names::<D, Value>(deserializer)?.into_iter().map(read).collect();
        entries.and_then(Self::compile).map_err(de::Error::custom)
    }
}
