//! The one way in which files are written: save both versions, then swap them if the file is still as expected.
//! The file tools, undo and plans all go through it.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    os::fd::{AsFd, OwnedFd},
    path::Path,
};

use harness_core::workspace::Change;
use rustix::fs::{AtFlags, OFlags, fchmod, fsync, openat, renameat, symlinkat, unlinkat};

use super::{
    Folder, attributes,
    disk::{self, os_path},
    invalid, paths,
    prune::contents,
    store::Objects,
    tree::{FILE, FOLDER, KIND, LINK, Version},
    with_path,
};

/// The checksum of some bytes, in hex.
pub fn checksum(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_string()
}

/// The [`checksum`] of the content of a file's version.
pub fn checksum_in(version: &str) -> &str {
    version.rsplit(':').next().unwrap_or(version)
}

/// What is to happen to one path.
struct Swap<'a> {
    path: &'a str,
    from: Option<Version>,
    to: Option<Version>,
}

impl Folder {
    /// The bytes of a file, or `None` if there is none. The path is relative, with [no links](Self::resolve) in it.
    ///
    /// A file of more than `max_bytes` bytes is an error of kind `FileTooLarge`.
    pub async fn read(&self, path: &str, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
        let path = path.to_owned();
        self.blocking(move |folder| folder.read_blocking(&path, max_bytes))
            .await
    }

    /// Like [`read`](Self::read), for use inside [`blocking`](Self::blocking).
    pub fn read_blocking(&self, path: &str, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = self.open_file(path)? else {
            return Ok(None);
        };
        let size = file.metadata()?.len();
        let mut bytes = Vec::new();
        if size > max_bytes
            || file
                .take(max_bytes.saturating_add(1))
                .read_to_end(&mut bytes)? as u64
                > max_bytes
        {
            return Err(io::Error::new(
                io::ErrorKind::FileTooLarge,
                format!("`{path}` is over the limit of {max_bytes} bytes"),
            ));
        }
        Ok(Some(bytes))
    }

    /// Opens an ordinary file for reading, or gives `None` if there is none. It follows no link.
    pub fn open_file(&self, path: &str) -> io::Result<Option<File>> {
        paths::check(path)?;

        let Some((parent, name)) =
            disk::parent(self.root(), path, false).map_err(with_path(path))?
        else {
            return Ok(None);
        };
        match disk::present(disk::stat(&parent, name))
            .map_err(with_path(path))?
            .map(|found| disk::mode_of(&found) & KIND)
        {
            None => Ok(None),
            Some(FILE) => disk::present(disk::open_file(parent, name)).map_err(with_path(path)),
            Some(FOLDER) => Err(io::Error::new(
                io::ErrorKind::IsADirectory,
                format!("`{path}` is a folder"),
            )),
            Some(_) => Err(invalid(format!("`{path}` is not an ordinary file"))),
        }
    }

    /// The present version of a file or link, as a [`Change`] would name it.
    pub async fn version(&self, path: &str) -> io::Result<Option<String>> {
        paths::check(path)?;
        let path = path.to_owned();
        let version = self.blocking(move |folder| {
            disk::version_at(folder.root(), &path, None).map_err(with_path(&path))
        });
        Ok(version.await?.map(|version| version.to_string()))
    }

    /// Prepares to give each path new bytes, or with `None` to remove it, and touches no file yet.
    ///
    /// Both versions are saved durably, so the changes are their own undo record: [`apply`](Self::apply) makes
    /// them and `restore` takes them back. A file keeps its permissions.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> std::io::Result<()> {
    /// # let dir = tempfile::tempdir()?;
    /// let folder = harness_workspace::Folder::open(&dir)?;
    /// let changes = folder.stage(vec![("a.txt".into(), Some(b"ours".to_vec()))]).await?;
    /// std::fs::write(folder.root().join("a.txt"), "theirs")?;
    /// assert_eq!(folder.apply(&changes).await?, ["a.txt"]); // left alone
    /// # Ok(()) }
    /// ```
    pub async fn stage(&self, files: Vec<(String, Option<Vec<u8>>)>) -> io::Result<Vec<Change>> {
        self.blocking(move |folder| {
            let objects = folder.0.store.open()?;
            let mut pack = objects.pack();
            let mut changes = Vec::new();
            for (path, bytes) in files {
                paths::check(&path)?;
                let before = disk::version_at(folder.root(), &path, Some(&mut pack))
                    .map_err(with_path(&path))?;
                let mode = before
                    .filter(|old| old.is(FILE))
                    .map_or_else(|| new_mode(&objects), |old| Ok(old.mode))?;
                let after = bytes
                    .map(|bytes| pack.add(&bytes))
                    .transpose()?
                    .map(|hash| Version { mode, hash });
                changes.push(Change {
                    path,
                    before: before.map(|v| v.to_string()),
                    after: after.map(|v| v.to_string()),
                });
            }
            changes
                .iter()
                .flat_map(contents)
                .try_for_each(|hash| objects.touch(&hash, ".file"))?;
            pack.finish().map(|_| changes)
        })
        .await
    }

    /// Makes `changes`, in order, each file atomically, and returns the paths that it left alone.
    ///
    /// A path that is already as a change leaves it is passed over, so it is safe to apply again after a crash.
    /// One that is neither as the change found it nor as it leaves it holds someone else's work. If a path cannot
    /// be written, the others still are, and then the error is returned.
    ///
    /// If this future is dropped, the writes either never start or are all in the next checkpoint.
    pub async fn apply(&self, changes: &[Change]) -> io::Result<Vec<String>> {
        self.apply_all(changes, true).await
    }

    /// The paths that [`apply`](Self::apply) would leave alone. It changes nothing.
    pub async fn conflicts(&self, changes: &[Change]) -> io::Result<Vec<String>> {
        self.apply_all(changes, false).await
    }

    async fn apply_all(&self, changes: &[Change], writes: bool) -> io::Result<Vec<String>> {
        let changes = self.imported(changes).await?;
        self.with_write_lock(move |folder, objects| {
            let (folders, files): (Vec<_>, Vec<_>) = by_path(&changes)?
                .into_iter()
                .partition(|(path, _)| path.ends_with('/'));
            let mut rearranged = Vec::new();
            for (path, steps) in folders.iter().filter(|_| writes) {
                let path = path.trim_end_matches('/');
                let from = folder.folder_version(path).map_err(with_path(path))?;
                let (to, _) = follow(from, steps);
                if to != from {
                    from.map_or(Ok(()), |from| folder.unlock_folder(path, from))
                        .map_err(with_path(path))?;
                    rearranged.push((path, to));
                }
            }
            let (mut swaps, mut left) = folder.swaps(objects, &files)?;
            // Removals come first, since a file may be taking the place of a folder, or the reverse.
            swaps.sort_by_key(|swap| swap.to.is_some());
            let mut outcome = Ok(());
            for swap in swaps.iter().filter(|_| writes) {
                match folder.swap(objects, swap) {
                    Ok(true) => {}
                    Ok(false) => left.push(swap.path.into()),
                    Err(error) => outcome = outcome.and(Err(with_path(swap.path)(error))),
                }
            }
            outcome = outcome.and(if writes {
                folder.sync_parents(&swaps)
            } else {
                Ok(())
            });
            for (path, to) in rearranged.into_iter().rev() {
                outcome = outcome.and(folder.set_folder(path, to).map_err(with_path(path)));
            }
            left.sort();
            left.dedup();
            outcome.map(|()| left)
        })
        .await
    }

    /// Works out where each path's changes lead from its present version, so that it is written only once.
    fn swaps<'a>(
        &self,
        objects: &Objects,
        files: &[(&'a str, Steps)],
    ) -> io::Result<(Vec<Swap<'a>>, Vec<String>)> {
        let mut swaps = Vec::new();
        let mut left = Vec::new();
        for &(path, ref steps) in files {
            let from = disk::version_at(self.root(), path, None).map_err(with_path(path))?;
            let (to, fits) = follow(from, steps);
            // A file that could not be read was never saved.
            let is_saved = to == from || to.is_none_or(|version| objects.has(&version.hash));
            if !fits || !is_saved {
                left.push(path.into());
            }
            if to != from && is_saved {
                swaps.push(Swap { path, from, to });
            }
        }
        Ok((swaps, left))
    }

    fn swap(&self, objects: &Objects, swap: &Swap) -> io::Result<bool> {
        let Some((parent, name)) = disk::parent(self.root(), swap.path, swap.to.is_some())? else {
            return Ok(false);
        };
        let as_expected = || Ok::<_, io::Error>(disk::version(&parent, name, None)? == swap.from);
        Ok(match swap.to {
            None => {
                as_expected()?
                    && unlinkat(&parent, &*os_path(name), AtFlags::empty()).map(|()| true)?
            }
            Some(version) => {
                let put = |staging: &OwnedFd| -> io::Result<bool> {
                    let staged = Staged::new(staging)?;
                    write(
                        objects,
                        version,
                        staging,
                        &staged.name,
                        Some((&parent, name)),
                    )?;
                    // The comparison comes last, to keep the window for a racing write as short as possible.
                    let is_free = as_expected()?
                        && (swap.from.is_some() || remove_empty_directories(&parent, name)?);
                    Ok(is_free
                        && renameat(staging, &staged.name, &parent, &*os_path(name))
                            .map(|()| true)?)
                };
                // Staged in the store, so that a crash leaves nothing among the user's files.
                match put(&disk::open_root(&objects.store.part("staged")?)?) {
                    Err(error) if error.kind() == io::ErrorKind::CrossesDevices => put(&parent)?,
                    swapped => swapped?,
                }
            }
        })
    }

    /// Makes the swaps durable, with one sync for each folder. Until then a crash leaves each file old or new.
    fn sync_parents(&self, swaps: &[Swap]) -> io::Result<()> {
        let one_in_each: BTreeMap<_, _> = swaps
            .iter()
            .map(|swap| (Path::new(swap.path).parent(), swap.path))
            .collect();
        one_in_each.into_values().try_for_each(|path| {
            let parent = disk::parent(self.root(), path, false).map_err(with_path(path))?;
            parent.map_or(Ok(()), |(parent, _)| fsync(parent).map_err(with_path(path)))
        })
    }
}

/// One path's versions before and after each of its changes.
type Steps = Vec<[Option<Version>; 2]>;

fn by_path(changes: &[Change]) -> io::Result<BTreeMap<&str, Steps>> {
    let mut by_path = BTreeMap::<_, Steps>::new();
    for change in changes {
        paths::check(change.path.strip_suffix('/').unwrap_or(&change.path))?;
        by_path
            .entry(change.path.as_str())
            .or_default()
            .push(Version::sides(change)?);
    }
    Ok(by_path)
}

/// Applies each step whose old version matches the version so far. It returns the resulting version, and whether that
/// is the one that the last step wanted.
fn follow(from: Option<Version>, steps: &Steps) -> (Option<Version>, bool) {
    let to = steps.iter().fold(
        from,
        |at, &[before, after]| if at == before { after } else { at },
    );
    (to, steps.last().is_none_or(|[_, after]| to == *after))
}

/// The name of a temporary file, which is removed on drop unless it has been renamed.
struct Staged<'a> {
    folder: &'a OwnedFd,
    name: String,
}

impl<'a> Staged<'a> {
    fn new(folder: &'a OwnedFd) -> io::Result<Self> {
        Ok(Self {
            folder,
            name: format!(".staged-{}", disk::unique()?),
        })
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        let _ = unlinkat(self.folder, &self.name, AtFlags::empty());
    }
}

const CREATE: OFlags = OFlags::WRONLY
    .union(OFlags::CREATE)
    .union(OFlags::EXCL)
    .union(OFlags::CLOEXEC);

/// The mode that the umask gives a new file. Asking for the umask itself would change it for every thread.
fn new_mode(objects: &Objects) -> io::Result<u32> {
    let staging = disk::open_root(&objects.store.part("staged")?)?;
    let probe = Staged::new(&staging)?;
    Ok(disk::mode_of(&rustix::fs::fstat(openat(
        &staging,
        &probe.name,
        CREATE,
        disk::permissions(0o666),
    )?)?))
}

/// Makes a new file or link. With a `destination`, it inherits the attributes of the file there, and is synced.
pub(super) fn write(
    objects: &Objects,
    version: Version,
    folder: impl AsFd,
    name: &str,
    destination: Option<(&OwnedFd, &str)>,
) -> io::Result<()> {
    if version.is(LINK) {
        return Ok(symlinkat(
            objects.read(&version.hash)?,
            folder,
            &*os_path(name),
        )?);
    }
    let mut file = File::from(openat(
        folder,
        &*os_path(name),
        CREATE,
        disk::permissions(0o600),
    )?);
    objects.copy(&version.hash, &mut file)?;
    if let Some((parent, name)) = destination {
        attributes::inherit(&file, parent, name)?;
    }
    fchmod(&file, disk::permissions(version.mode))?;
    destination.map_or(Ok(()), |_| file.sync_all())
}

/// Removes folders that hold no files, and says whether the name is now free.
fn remove_empty_directories(parent: &OwnedFd, name: &str) -> io::Result<bool> {
    if let Some(folder) = disk::present(disk::open_folder(parent, name))? {
        for inner in disk::names(&folder)? {
            if !remove_empty_directories(&folder, &inner)? {
                return Ok(false);
            }
        }
        unlinkat(parent, &*os_path(name), AtFlags::REMOVEDIR)?;
    }
    Ok(disk::present(disk::stat(parent, name))?.is_none())
}
