//! Sets of paths, as a contract writes them.

use std::fmt;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use harness_core::{document::names, family::needs_expanding};
use serde::{Deserialize, Deserializer, de};

/// Globs from the workspace's root. A folder stands for all that is in it, and `*.py` matches at any depth.
#[derive(Clone, Debug, Default)]
pub(crate) struct Globs {
    written: Vec<String>,
    set: GlobSet,
}

impl Globs {
    pub(crate) fn new(written: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, String> {
        let written: Vec<String> = written.into_iter().map(Into::into).collect();
        let mut set = GlobSetBuilder::new();
        for glob in &written {
            let bare = glob.trim().trim_start_matches("./").trim_end_matches('/');
            if glob.trim().is_empty()
                || glob.starts_with(['/', '!'])
                || needs_expanding(glob)
                || glob.contains('\\')
                || bare.split('/').any(|p| p == "..")
            {
                return Err(format!("`{glob}` is not a path in the workspace; write it like src/**/*.rs"));
            }
            let bare = if matches!(bare, "" | ".") { "**" } else { bare };
            let depth = if bare.contains('*') && !glob.contains('/') && bare != "**" { "**/" } else { "" };
            for form in [format!("{depth}{bare}"), format!("{depth}{bare}/**")] {
                set.add(GlobBuilder::new(&form).literal_separator(true).build().map_err(|e| e.to_string())?);
            }
        }
        Ok(Self { set: set.build().map_err(|error| error.to_string())?, written })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    pub(crate) fn matches(&self, path: &str) -> bool {
        self.set.is_match(path)
    }

    /// The globs that match none of `paths`.
    pub(crate) fn unmatched<'a>(&self, paths: impl IntoIterator<Item = &'a String>) -> Vec<&str> {
        let mut used = vec![false; self.written.len()];
        // Each glob was added in two forms.
        paths.into_iter().flat_map(|path| self.set.matches(path)).for_each(|form| used[form / 2] = true);
        self.written.iter().zip(used).filter(|(_, used)| !used).map(|(glob, _)| glob.as_str()).collect()
    }
}

impl fmt::Display for Globs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written.join(", "))
    }
}

impl<'de> Deserialize<'de> for Globs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(names::<D, String>(deserializer)?).map_err(de::Error::custom)
    }
}
