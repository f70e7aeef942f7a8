//! Removes the saved states that nothing needs any more.

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use blake3::Hash;
use harness_core::{Harness, RunId, Status, journal::Event, store::Query, workspace::Change};

use super::{
    Folder,
    authors::log,
    disk::children,
    dry_run::Record,
    store::{self, Objects},
    tree::{self, FOLDER, Version},
};

/// A run in progress may have taken a checkpoint that is not in its journal yet.
const GRACE: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct Needed {
    runs: HashSet<RunId>,
    /// The names of the folders with their commands' logs.
    logs: HashSet<String>,
    /// The records of changes in build directories.
    records: HashSet<String>,
    states: HashSet<Hash>,
    files: HashSet<Hash>,
}

impl Folder {
    /// Frees the snapshots, build directories' originals and dry-run copies that no run of `harness` needs and that were last used more than
    /// `age` ago. It returns how many bytes of snapshots went. Call it after [`Harness::prune`].
    ///
    /// Runs that `harness` cannot list, in another scope or store, are protected only by `age`.
    pub async fn prune(&self, harness: &Harness, mut age: Duration) -> io::Result<u64> {
        let now = SystemTime::now();
        let mut needed = Needed::default();
        for run in harness
            .runs(Query::default())
            .await
            .map_err(io::Error::other)?
        {
            if run.status == Status::Running {
                age = age.max(GRACE);
            }
            for record in harness.journal(&run.run).await.map_err(io::Error::other)? {
                match &record.event {
                    Event::Observed(to) | Event::Rebased { baseline: to, .. } => {
                        needed.states.extend(tree::state(to).ok())
                    }
                    Event::Changed { to, changes, .. } => {
                        needed.states.extend(tree::state(to).ok());
                        needed.files.extend(changes.iter().flat_map(contents));
                    }
                    Event::Intended { changes, .. } => {
                        needed.files.extend(changes.iter().flat_map(contents))
                    }
                    Event::ChangedUncounted(record) => {
                        needed.records.insert(record.clone());
                    }
                    Event::Started(start) => {
                        needed.runs.insert(start.run.clone());
                        needed.logs.insert(log::folder_name(&start.nonce));
                    }
                    Event::Forked { nonce, .. } => {
                        needed.logs.insert(log::folder_name(nonce));
                    }
                    _ => {}
                }
            }
        }
        self.blocking(move |folder| {
            folder.sweep(
                needed,
                now.checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH),
            )
        })
        .await
    }

    fn sweep(&self, mut needed: Needed, cutoff: SystemTime) -> io::Result<u64> {
        let store = &self.0.store;
        let hold = store.lock_file("era")?;
        hold.lock()?;
        store::new_generation(&hold)?;
        let objects = store.held(hold)?;
        let is_old = |path: &Path| {
            path.metadata()
                .and_then(|found| found.modified())
                .is_ok_and(|time| time <= cutoff)
        };

        for path in children(&store.part("dry")?)? {
            match Record::read(&path)? {
                record if is_old(&path) && !needed.runs.contains(&record.run) => {
                    record.remove_copy()?;
                    fs::remove_file(path)?;
                }
                record => needed.states.extend(tree::hash(&record.state).ok()),
            }
        }
        let mut originals = Vec::new();
        for logs in children(&store.part(log::LOGS)?)? {
            if is_old(&logs)
                && !logs
                    .file_name()
                    .and_then(|name| name.to_str())
                    .is_some_and(|name| needed.logs.contains(name))
            {
                fs::remove_dir_all(logs)?;
                continue;
            }
            for path in children(&logs)? {
                let (notes, _) = log::notes(&path)?;
                originals.extend(notes.iter().filter_map(|note| note.before));
                let (states, versions) = log::needs(&path)?;
                needed
                    .states
                    .extend(states.iter().filter_map(|state| tree::state(state).ok()));
                needed
                    .files
                    .extend(versions.iter().filter_map(|name| Version::hash_in(name)));
            }
        }
        for mark in children(&store.part("taken")?)? {
            let hash = mark
                .file_stem()
                .and_then(|name| tree::hash(name.to_str()?).ok());
            match mark.extension() {
                _ if is_old(&mark) => fs::remove_file(mark)?,
                Some(_) => needed.files.extend(hash),
                None => needed.states.extend(hash),
            }
        }
        children(&store.part("staged")?)?
            .iter()
            .try_for_each(fs::remove_file)?;
        // They are of an earlier generation, and some are of paths that the folder no longer has.
        let is_scan_cache = |path: &&PathBuf| {
            path.extension()
                .is_some_and(|extension| extension == "known")
        };
        children(&store.dir)?
            .iter()
            .filter(is_scan_cache)
            .try_for_each(fs::remove_file)?;
        let uncounted = self.prune_uncounted(&needed.records, originals, is_old)?;
        let needed = reachable(&objects, needed)?;
        self.prune_links(&needed)?;
        let freed = repack(&objects, &needed).map(|freed| freed + uncounted);
        // What was loaded during the sweep is out of date as well.
        store::new_generation(&objects.hold).and(freed)
    }
}

pub(super) fn contents(change: &Change) -> impl Iterator<Item = Hash> {
    [&change.before, &change.after]
        .into_iter()
        .filter_map(|name| Version::hash_in(name.as_ref()?))
}

fn reachable(objects: &Objects, needed: Needed) -> io::Result<HashSet<Hash>> {
    let Needed {
        mut states,
        mut files,
        ..
    } = needed;
    let mut open: Vec<_> = states.iter().copied().collect();
    while let Some(folder) = open.pop() {
        let entries = match tree::entries(objects, &folder) {
            // The run worked in another folder.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            entries => entries?,
        };
        for (_, version) in entries {
            if !version.is(FOLDER) {
                files.insert(version.hash);
            } else if states.insert(version.hash) {
                open.push(version.hash);
            }
        }
    }
    files.extend(states);
    with_chunks(objects, files)
}

/// Adds the chunks of what is needed. Two packs may have cut one object differently, and either may be read later.
fn with_chunks(objects: &Objects, mut needed: HashSet<Hash>) -> io::Result<HashSet<Hash>> {
    let mut chunked = HashMap::<_, Vec<_>>::new();
    let packs = store::packs(&objects.store.dir)?;
    for pack in &packs {
        for (hash, row) in store::rows(pack).unwrap_or_default() {
            if row.is_chunked {
                chunked.entry(hash).or_default().push((pack, row));
            }
        }
    }
    let mut open: Vec<_> = needed.iter().copied().collect();
    while let Some(hash) = open.pop() {
        for (pack, row) in chunked.remove(&hash).unwrap_or_default() {
            let chunks = match objects.chunks(pack, row) {
                // An interrupted prune can leave a recipe without its chunks.
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                chunks => chunks?,
            };
            open.extend(chunks.into_iter().filter(|chunk| needed.insert(*chunk)));
        }
    }
    Ok(needed)
}

/// Copies what is needed out of the packs that hold anything else, and only then removes them.
fn repack(objects: &Objects, needed: &HashSet<Hash>) -> io::Result<u64> {
    let mut pack = objects.pack();
    let mut kept = HashSet::new();
    let mut spent = Vec::new();
    let mut freed = 0;
    for path in store::packs(&objects.store.dir)? {
        let Ok(rows) = store::rows(&path) else {
            continue;
        };
        if rows.iter().all(|(hash, _)| needed.contains(hash)) {
            continue;
        }
        let file = fs::File::open(&path)?;
        for (hash, row) in rows {
            if needed.contains(&hash) && kept.insert(hash) {
                pack.copy_row(&file, hash, row)?;
            } else {
                freed += row.length;
            }
        }
        spent.push(path);
    }
    let new = pack.finish()?;
    spent
        .iter()
        .filter(|path| Some(*path) != new.as_ref())
        .try_for_each(fs::remove_file)
        .map(|()| freed)
}
