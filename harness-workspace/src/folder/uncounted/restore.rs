//! Takes records back, or makes them again. What that displaces is kept, so either can follow the other.

use std::{collections::BTreeMap, io, os::unix::fs::MetadataExt};

use harness_core::workspace::{Direction, Restored};
use rustix::fs::{AtFlags, unlinkat};

use super::{Version, read};
use crate::folder::{
    Folder,
    build_output::may_be_output,
    disk::{self, os_path},
    parents, paths,
    tree::{self, FILE, FOLDER},
    with_path,
};

/// Where a build directory has more paths than this in one list, the list names the directory instead.
const MAX_NAMED: usize = 10;

/// One path's versions before and after each step, in the order in which they are to be taken.
type Steps = Vec<[Option<Version>; 2]>;

/// What is to happen to one path.
struct Swap {
    path: String,
    /// What is there, as a record names it.
    from: Option<Version>,
    to: Option<Version>,
    /// Whether the file was overwritten in place and has other hard links.
    in_place: bool,
}

fn file(version: Option<Version>) -> Option<Version> {
    version.filter(|version| !version.is(FOLDER))
}

fn directory(version: Option<Version>) -> Option<tree::Version> {
    let version = version.filter(|version| version.is(FOLDER))?;
    Some(tree::Version::of_folder(version.mode))
}

impl Folder {
    pub(in crate::folder) fn replay(
        &self,
        records: &[String],
        direction: Direction,
    ) -> io::Result<Restored> {
        let mut report = Restored::default();
        let mut swaps = Vec::new();
        let mut lost = Vec::new();
        for (path, steps) in self.steps(records, direction)? {
            let (swap, fits) = self.follow(path, &steps);
            let is_done = Version::are_alike(swap.from, swap.to);
            if !is_done && file(swap.to).is_some_and(|to| !self.originals().has(&to)) {
                lost.push(swap.path);
                continue;
            }
            // A product that someone has built again is no loss, unless it stands in an original's way.
            if !fits && steps.last().is_some_and(|[_, to]| file(*to).is_some()) {
                report.left.push(swap.path.clone());
            }
            swaps.extend((!is_done).then_some(swap));
        }
        let busy = self.open_elsewhere(swaps.iter().map(|swap| &*swap.path));
        swaps.retain(|swap| !busy.contains(&swap.path));
        self.swap_all(&swaps)?;

        let restored = swaps.into_iter().filter(|swap| file(swap.to).is_some());
        report.restored = summary(restored.map(|swap| swap.path).collect());
        report.in_use = summary(busy.into_iter().collect());
        report.left = summary(report.left);
        report.lost = summary(lost);
        Ok(report)
    }

    fn steps(
        &self,
        records: &[String],
        direction: Direction,
    ) -> io::Result<BTreeMap<String, Steps>> {
        let mut by_path = BTreeMap::<_, Steps>::new();
        for record in records {
            let steps = match read(&self.record_path_of(record)?) {
                // It went with the snapshots. If those are needed too, their undo says so.
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                steps => steps?,
            };
            for step in steps {
                paths::check(&step.path)?;
                let steps = by_path.entry(step.path).or_default();
                match direction {
                    Direction::Undo => steps.insert(0, [step.after, step.before]),
                    Direction::Redo => steps.push([step.before, step.after]),
                }
            }
        }
        Ok(by_path)
    }

    /// Works out where the steps lead from what is at `path`, and whether that is where the last one wanted.
    fn follow(&self, path: String, steps: &Steps) -> (Swap, bool) {
        let found = self.metadata(&path);
        let now = found.as_ref().and_then(Version::of);
        let mut from = None;
        let mut at = now;
        for &[before, after] in steps {
            // Nobody's work is at stake where nothing is.
            if Version::are_alike(at, before) || (now.is_none() && from.is_none()) {
                from.get_or_insert(now.and(before));
                at = after;
            }
        }
        let is_same_file =
            |(now, to): (Version, Version)| now.is(FILE) && now.identity == to.identity;
        let swap = Swap {
            path,
            from: from.unwrap_or(now),
            to: at,
            in_place: found.is_some_and(|it| it.nlink() > 1)
                && now.zip(at).is_some_and(is_same_file),
        };
        let wanted = steps.last().map_or(at, |[_, after]| *after);
        (swap, Version::are_alike(at, wanted))
    }

    /// Removals come first, since a file may be taking the place of a directory, or the reverse. If a path cannot be
    /// written, the others still are.
    fn swap_all(&self, swaps: &[Swap]) -> io::Result<()> {
        let mut outcome = Ok(());
        let mut attempt = |swap: &Swap, result: io::Result<()>| {
            if outcome.is_ok() {
                outcome = result.map_err(with_path(&swap.path));
            }
        };
        for swap in swaps {
            attempt(swap, self.displace(swap));
        }
        for swap in swaps.iter().rev() {
            if directory(swap.from).is_some() && directory(swap.to).is_none() {
                attempt(swap, self.set_folder(&swap.path, None));
            }
        }
        let originals = self.originals();
        for swap in swaps {
            match file(swap.to) {
                Some(to) if swap.in_place => attempt(swap, originals.write_into(&swap.path, &to)),
                Some(to) => attempt(swap, originals.put_back(&swap.path, &to)),
                None => {}
            }
        }
        for swap in swaps.iter().rev() {
            if let to @ Some(_) = directory(swap.to) {
                attempt(swap, self.set_folder(&swap.path, to));
            }
        }
        outcome?;
        // These are live files again, and a write to one would change what is kept.
        for version in swaps.iter().filter_map(|swap| file(swap.to)) {
            originals.release(&version);
        }
        Ok(())
    }

    fn displace(&self, swap: &Swap) -> io::Result<()> {
        let Swap { path, from, .. } = swap;
        if let Some(directory) = directory(*from) {
            return self.unlock_folder(path, directory);
        }
        let (Some(from), Some((parent, name))) = (from, disk::parent(self.root(), path, false)?)
        else {
            return Ok(());
        };
        let originals = self.originals();
        if swap.in_place {
            return originals.copy(path, from);
        }
        if !originals.has(from) && originals.link(path, from).is_err() {
            originals.copy(path, from)?;
        }
        Ok(unlinkat(parent, &*os_path(name), AtFlags::empty())?)
    }
}

fn summary(paths: Vec<String>) -> Vec<String> {
    let mut by_directory = BTreeMap::<_, Vec<_>>::new();
    for path in &paths {
        let directory = parents(path).find(|parent| may_be_output(parent));
        by_directory
            .entry(directory)
            .or_default()
            .push(path.clone());
    }
    let named = |(directory, paths): (Option<&str>, Vec<String>)| match directory {
        Some(directory) if paths.len() > MAX_NAMED => vec![format!("{directory}/")],
        _ => paths,
    };
    by_directory.into_iter().flat_map(named).collect()
}
