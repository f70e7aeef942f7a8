//! Entries such as `test/**` for `tests/**`, which match nothing and so would let a check pass whatever was done.

use std::collections::BTreeSet;

use harness_core::workspace::Change;

use crate::{globs::Globs, verifier::Halt};

/// What the entries of one option that match no file may have been meant as.
pub(crate) struct Slips<'a> {
    option: &'static str,
    /// Each entry, with a reading of it that does match.
    readings: Vec<(&'a str, Globs)>,
}

impl<'a> Slips<'a> {
    /// An entry that starts with `./` is taken at its word.
    pub(crate) fn among(option: &'static str, globs: &'a Globs, files: &[String]) -> Self {
        let idle = globs.unmatched(files).into_iter().filter(|entry| !entry.starts_with("./"));
        let read = |entry: &'a str| {
            let meant = respelt(entry, files).into_iter().chain([format!("**/{entry}")]);
            meant.filter_map(move |meant| Some((entry, Globs::new([meant]).ok()?)))
        };
        let readings = idle.flat_map(read).filter(|(_, meant)| files.iter().any(|path| meant.matches(path)));
        Self { option, readings: readings.collect() }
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

/// The entry with one of its names replaced by that of a file or folder which differs in case, or by one letter.
fn respelt(entry: &str, files: &[String]) -> Vec<String> {
    let (parts, mut readings) = (entry.split('/').collect::<Vec<_>>(), Vec::new());
    let names: BTreeSet<_> = files.iter().flat_map(|path| path.split('/')).collect();
    for (at, part) in parts.iter().enumerate().filter(|(_, part)| !part.contains(['*', '?', '[', '{'])) {
        let is_near = |name: &&&str| {
            name.len().abs_diff(part.len()) <= 4
                && strsim::osa_distance(&part.to_lowercase(), &name.to_lowercase()) <= 1
        };
        let with = |name: &&str| [&parts[..at], &[name], &parts[at + 1..]].concat().join("/");
        readings.extend(names.iter().filter(is_near).map(with));
    }
    readings
}
