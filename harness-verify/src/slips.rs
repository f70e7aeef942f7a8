//! Entries such as `test/**` for `tests/**`, which match nothing and so would let a check pass whatever was done.

use std::collections::BTreeSet;

use harness_core::workspace::Change;

use crate::{
    globs::Globs,
    verifier::{Halt, Judged},
};

/// What the entries of one option that match no file may have been meant as.
pub(crate) struct Slips<'a> {
    option: &'static str,
    globs: &'a Globs,
    /// Each entry, with a reading of it.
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
        Self { option, globs, readings: idle.flat_map(read).collect() }
    }

    /// Whether only a reading of an entry takes `path` in.
    pub(crate) fn hides(&self, path: &str) -> bool {
        self.reading_for(path).is_some()
    }

    /// Why the check cannot pass, if it is only for a slip that `path`, which has this `fault`, does not count.
    pub(crate) fn doubt(&self, path: &str, fault: &str) -> Option<Halt> {
        let ((entry, meant), option) = (self.reading_for(path)?, self.option);
        Some(Halt::Unsure(format!(
            "`{option}: {entry}` matches no file; if it is right, write `./{entry}`. If `{meant}` was meant, {fault}"
        )))
    }

    /// For an option that names what may not change: no change may have got past it by a slip.
    pub(crate) fn spare(&self, changes: &[Change]) -> Judged<()> {
        let fault = |change: &Change| self.doubt(&change.path, &format!("{} may not change, and has.", change.path));
        changes.iter().find_map(fault).map_or(Ok(()), Err)
    }

    fn reading_for(&self, path: &str) -> Option<&(&'a str, Globs)> {
        self.readings.iter().find(|(_, meant)| meant.matches(path) && !self.globs.matches(path))
    }
}

/// The entry with its first name that is not there replaced by each that differs in case, or by one letter.
fn respelt(entry: &str, files: &[String]) -> Vec<String> {
    let mut start = 0;
    for name in entry.split('/').take_while(|name| !name.contains(['*', '?', '[', '{'])) {
        let (before, after) = (&entry[..start], &entry[start + name.len()..]);
        let there: BTreeSet<_> = files.iter().filter_map(|path| path.strip_prefix(before)?.split('/').next()).collect();
        if !there.contains(name) {
            let is_near = |other: &&str| {
                other.len().abs_diff(name.len()) <= 4
                    && strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase()) <= 1
            };
            return there.into_iter().filter(is_near).map(|other| format!("{before}{other}{after}")).collect();
        }
        start += name.len() + 1;
    }
    Vec::new()
}
