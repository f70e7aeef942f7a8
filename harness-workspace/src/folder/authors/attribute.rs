//! Compares the write log with the differences between two states, to attribute each to the command or to someone else.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    fs, io,
    os::unix::fs::MetadataExt,
};

use blake3::Hash;
use harness_core::workspace::{Author, Change, Checkpoint, Interval, Overlap};

use super::log::{Stamp, Touch, Window};
use crate::folder::{
    Folder,
    disk::os_path,
    parents,
    store::Objects,
    tree::{self, FOLDER, Version},
    uncounted,
};

impl Window {
    pub(super) fn attribute(
        &self,
        folder: &Folder,
        to: &Checkpoint,
        interval: &Interval,
    ) -> io::Result<Vec<(Change, Author)>> {
        let objects = folder.0.store.open()?;
        let from = tree::state(&self.from)?;
        let mut found = Vec::new();
        let mut files = BTreeMap::new();
        for difference in tree::differences(&objects, Some(from), tree::state(to)?)? {
            let is_ours = self.touched.contains_key(&difference.path)
                || self.claims(&difference.path)
                || self.uncounted.get(&difference.path) == Some(&None);
            found.extend(
                difference
                    .of_folder()
                    .map(|change| (change, self.author(is_ours))),
            );
            files.extend(
                difference
                    .of_file()
                    .map(|change| (change.path, (change.before, change.after))),
            );
        }
        // A file that ends as it began may have held someone else's work in between.
        let mut listings = HashMap::new();
        for (path, _) in self
            .touched
            .iter()
            .filter(|(_, touch)| touch.version.is_some())
        {
            if !files.contains_key(path) && folder.counts_file(path) {
                let version =
                    find(&objects, from, path, &mut listings)?.map(|version| version.to_string());
                files.insert(path.clone(), (version.clone(), version));
            }
        }
        for (path, (first, last)) in files {
            let now = folder.metadata(&path);
            let is_ours = self.claims(&path)
                || first.is_none() && self.created_uncounted(folder, &path, now.as_ref(), interval)
                || now
                    .as_ref()
                    .is_some_and(|now| self.linked.contains(&Stamp::of(now).0));
            let steps = match self.touched.get(&path).filter(|_| !self.is_blind()) {
                None => vec![(first, last, self.author(is_ours))],
                Some(touch) => {
                    let author = match if is_ours {
                        Author::Run
                    } else {
                        self.last_author(touch, now)
                    } {
                        Author::Run if touch.version != first => Author::Both(Overlap::RunLast),
                        author => author,
                    };
                    vec![
                        (first, touch.version.clone(), Author::Other),
                        (touch.version.clone(), last, author),
                    ]
                }
            };
            for (before, after, author) in steps
                .into_iter()
                .filter(|(before, after, _)| before != after)
            {
                let change = Change {
                    path: path.clone(),
                    before,
                    after,
                };
                if author == Author::Both(Overlap::RunLast) {
                    // The snapshot has it too, so undo does not depend on this.
                    let _ = keep_replaced(folder, &objects, &change, interval);
                }
                found.push((change, author));
            }
        }
        Ok(found)
    }

    fn claims(&self, path: &str) -> bool {
        parents(path)
            .chain([path])
            .any(|path| self.claimed.contains(path))
    }

    /// Whether the run created a file in a directory that has only now come to count. Undo must not remove any other.
    fn created_uncounted(
        &self,
        folder: &Folder,
        path: &str,
        now: Option<&fs::Metadata>,
        interval: &Interval,
    ) -> bool {
        let is_new = |version| folder.0.store.products.is_new(&interval.nonce, &version);
        match self.uncounted.get(path) {
            _ if self.touched.contains_key(path) => false,
            Some(before) => before.is_none_or(is_new),
            None => now.and_then(uncounted::Version::of).is_some_and(is_new),
        }
    }

    fn author(&self, is_ours: bool) -> Author {
        match is_ours {
            true if !self.is_blind() => Author::Run,
            false if !self.is_blind() && self.is_whole() => Author::Other,
            _ => Author::Presumed,
        }
    }

    /// Who brought a path that the command touched to what is there `now`.
    fn last_author(&self, touch: &Touch, now: Option<fs::Metadata>) -> Author {
        match touch.left {
            Some(left) if left == now.as_ref().map(Stamp::of).unwrap_or_default() => Author::Run,
            _ if !self.is_whole() => Author::Presumed,
            Some(left) if left == touch.found => Author::Other,
            // The harness died before the command had finished with it, and the log ends when the command did.
            None if now
                .as_ref()
                .is_none_or(|now| (now.ctime(), now.ctime_nsec()) <= self.last_written) =>
            {
                Author::Run
            }
            _ => Author::Both(Overlap::OtherLast),
        }
    }
}

/// The version of a file or link in a saved state.
fn find(
    objects: &Objects,
    state: Hash,
    path: &str,
    listings: &mut HashMap<Hash, HashMap<String, Version>>,
) -> io::Result<Option<Version>> {
    let mut at = Some(Version {
        mode: FOLDER,
        hash: state,
    });
    for name in path.split('/') {
        let Some(folder) = at.filter(|at| at.is(FOLDER)) else {
            return Ok(None);
        };
        let listing = match listings.entry(folder.hash) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(tree::entries(objects, &folder.hash)?.into_iter().collect())
            }
        };
        at = listing.get(name).copied();
    }
    Ok(at.filter(|at| !at.is(FOLDER)))
}

/// Puts someone else's version where they can get it without undoing the run.
fn keep_replaced(
    folder: &Folder,
    objects: &Objects,
    change: &Change,
    interval: &Interval,
) -> io::Result<()> {
    let [Some(version), _] = Version::sides(change)? else {
        return Ok(());
    };
    let copies = folder
        .root()
        .join(".harness/replaced")
        .join(format!("{}-{}", interval.nonce, interval.number));
    let copy = copies.join(os_path(&change.path));
    // An earlier end of the same watch may have made one.
    let _ = fs::remove_file(&copy);
    objects.export(&version.hash, &copy)
}
