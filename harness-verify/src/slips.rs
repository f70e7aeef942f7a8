//! Entries such as `test/**` for `tests/**`, which match nothing and so would let a check pass whatever was done.

use std::collections::BTreeSet;

use harness_core::workspace::Change;

use crate::{globs::Globs, verifier::Halt};

/// What the entries of one option that match no file may have been meant as.
pub(crate) struct Slips<'a> {
    option: &'static str,
    /// Each entry, with a reading of it.
    readings: Vec<(&'a str, Globs)>,
}

impl<'a> Slips<'a> {
    /// An entry that starts with `./` is taken at its word.
    pub(crate) fn among(option: &'static str, globs: &'a Globs, files: &[String]) -> Self {
        let idle = globs.unmatched(files).into_iter().filter(|entry| !entry.starts_with("./"));
        let read = |entry: &'a str| {
            let deeper =
                Globs::new([format!("**/{entry}")]).ok().filter(|it| files.iter().any(|path| it.matches(path)));
            let respelt = respelt(entry, files).into_iter().filter_map(|meant| Globs::new([meant]).ok());
            respelt.chain(deeper).map(move |meant| (entry, meant))
        };
        Self { option, readings: idle.flat_map(read).collect() }
    }

    pub(crate) fn may_mean(&self, path: &str) -> bool {
        self.readings.iter().any(|(_, meant)| meant.matches(path))
    }

    /// Why the check cannot pass, if it has a `fault` under any reading.
    pub(crate) fn doubt(&self, fault: impl Fn(&Globs) -> Option<String>) -> Option<Halt> {
        self.readings.iter().find_map(|(entry, meant)| {
            let (option, fault) = (self.option, fault(meant)?);
            Some(Halt::Unsure(format!(
                "`{option}: {entry}` matches no file; if it is right, write `./{entry}`. If `{meant}` was meant, {fault}"
            )))
        })
    }
}

/// The fault of a change to what may not change.
pub(crate) fn breach(change: &Change) -> String {
    format!("{} may not change, and has.", change.path)
}

/// The entry with one of its names replaced by that of a file or folder which is much like it.
fn respelt(entry: &str, files: &[String]) -> Vec<String> {
    let (parts, mut readings) = (entry.split('/').collect::<Vec<_>>(), Vec::new());
    let names: BTreeSet<_> = files.iter().flat_map(|path| path.split('/')).collect();
    let has_wildcard = |part: &&str| part.contains(['*', '?', '[', '{']);
    for (at, part) in parts.iter().enumerate().filter(|(_, part)| !has_wildcard(part)) {
        // After a wildcard it is held against every name in the tree, where `dist` would find `list`.
        let is_anywhere = parts[..at].iter().any(has_wildcard);
        let is_near = |name: &&&str| is_slip(part, name) && (!is_anywhere || letters(part) == letters(name));
        let with = |name: &&str| [&parts[..at], &[name], &parts[at + 1..]].concat().join("/");
        readings.extend(names.iter().filter(is_near).map(with));
    }
    readings
}

/// Whether two names differ only in case, or by one letter. `.env` is no slip for `env`.
fn is_slip(written: &str, name: &str) -> bool {
    written != name
        && written.starts_with('.') == name.starts_with('.')
        && written.len().abs_diff(name.len()) <= 4
        && strsim::osa_distance(&written.to_lowercase(), &name.to_lowercase()) <= 1
}

/// The same for names that differ only in case, order or a final `s`.
fn letters(name: &str) -> Vec<char> {
    let mut letters: Vec<_> = name.to_lowercase().trim_end_matches('s').chars().collect();
    letters.sort_unstable();
    letters
}
