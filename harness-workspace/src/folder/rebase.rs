//! Saves the state that is a run's baseline plus someone else's changes. It reads only the folders that they are in.

use std::{collections::BTreeMap, io};

use blake3::Hash;
use harness_core::workspace::Change;

use super::{
    Folder,
    merge::merge,
    paths,
    store::{Objects, Pack},
    tree::{self, FILE, FOLDER, Version},
};

/// For a folder that the run made, and in which someone else has put a file.
const NEW_FOLDER: u32 = FOLDER | 0o755;

/// What someone else did to one name, oldest first, and to the names below it.
#[derive(Default)]
struct Edits<'a> {
    file: Vec<[Option<Version>; 2]>,
    folder: Vec<[Option<Version>; 2]>,
    below: BTreeMap<&'a str, Edits<'a>>,
}

struct Rebase<'a> {
    objects: &'a Objects<'a>,
    pack: Pack<'a>,
}

impl Folder {
    pub(super) fn save_rebased(&self, baseline: Hash, changes: &[Change]) -> io::Result<Hash> {
        let mut root = Edits::default();
        for change in changes {
            let path = change.path.strip_suffix('/').unwrap_or(&change.path);
            paths::check(path)?;
            let edits = path.split('/').fold(&mut root, |edits, name| {
                edits.below.entry(name).or_default()
            });
            let steps = if change.is_folder() {
                &mut edits.folder
            } else {
                &mut edits.file
            };
            steps.push(Version::sides(change)?);
        }
        let objects = self.0.store.open()?;
        let mut rebase = Rebase {
            objects: &objects,
            pack: objects.pack(),
        };
        let listing = rebase.listing(Some(baseline), &root)?;
        let state = rebase.pack.add_listing(&listing)?;
        rebase.pack.finish()?;
        objects.touch(&state, "")?;
        Ok(state)
    }
}

impl Rebase<'_> {
    fn listing(&mut self, folder: Option<Hash>, edits: &Edits) -> io::Result<Vec<u8>> {
        let entries = folder
            .map(|folder| tree::entries(self.objects, &folder))
            .transpose()?;
        let mut entries: BTreeMap<_, _> = entries.into_iter().flatten().collect();
        for (&name, edits) in &edits.below {
            let old = entries.remove(name);
            let file = self.file(old.filter(|old| !old.is(FOLDER)), &edits.file)?;
            let folder = self.folder(old.filter(|old| old.is(FOLDER)), edits)?;
            // If the name is now wanted for both, the baseline's kind gives way.
            let new = if old.is_some_and(|old| old.is(FOLDER)) {
                file.or(folder)
            } else {
                folder.or(file)
            };
            entries.extend(new.map(|new| (name.to_owned(), new)));
        }
        let mut listing = Vec::new();
        entries
            .iter()
            .for_each(|(name, version)| version.list(name, &mut listing));
        Ok(listing)
    }

    /// A folder stays while it holds anything, such as a file that the run removed.
    fn folder(&mut self, old: Option<Version>, edits: &Edits) -> io::Result<Option<Version>> {
        let mut mode = old.map(|old| old.mode);
        for [before, after] in &edits.folder {
            if mode.is_some() || before.is_none() {
                mode = after.map(|after| after.mode);
            }
        }
        let listing = self.listing(old.map(|old| old.hash), edits)?;
        if mode.is_none() && !listing.is_empty() {
            mode = Some(old.map_or(NEW_FOLDER, |old| old.mode));
        }
        mode.map(|mode| {
            Ok(Version {
                mode,
                hash: self.pack.add_listing(&listing)?,
            })
        })
        .transpose()
    }

    fn file(
        &mut self,
        mut file: Option<Version>,
        steps: &[[Option<Version>; 2]],
    ) -> io::Result<Option<Version>> {
        // A merged text is not in the store until the end, and a later step may need it.
        let mut merged = None;
        for &[before, after] in steps {
            let earlier = merged.take();
            file = match (file, before, after) {
                // The run created it, and it is still the run's addition.
                (None, Some(_), _) => None,
                (Some(old), Some(before), Some(after))
                    if [old, before, after].iter().all(|it| it.is(FILE)) =>
                {
                    let mode = if before.mode == after.mode {
                        old.mode
                    } else {
                        after.mode
                    };
                    let mut hash = if before.hash == after.hash {
                        old.hash
                    } else {
                        after.hash
                    };
                    if before.hash == after.hash {
                        merged = earlier;
                    } else if old.hash != before.hash
                        && let Some(old) = earlier.or(self.objects.text(&old.hash)?)
                        && let Some(before) = self.objects.text(&before.hash)?
                        && let Some(after) = self.objects.text(&after.hash)?
                    {
                        hash = self.pack.add(merged.insert(merge(&old, &before, &after)))?;
                    }
                    Some(Version { mode, hash })
                }
                _ => after,
            };
        }
        Ok(file)
    }
}
