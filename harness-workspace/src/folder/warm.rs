//! Gives a copy the build output of the folder that it was made from, so that its first build is not a full one.
//!
//! Build tools compare times. So output keeps its time, and is copied only if it is older than every file in which the
//! two folders differ.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    time::SystemTime,
};

use super::{
    Folder,
    copy::{self, Listing},
    disk::{self, os_path},
    dry_run, is_credential,
    tree::{self, FILE, FOLDER, Version},
};

/// Past this, copying would save little over building afresh.
const MAX_BYTES: u64 = 4 << 30;

/// Decides by its path within a build directory whether a file or directory is copied.
type Filter<'a> = &'a dyn Fn(&Path, &fs::Metadata) -> bool;

impl Folder {
    /// Copies this folder's build output to `copy`, the root of a [scratch copy](Self::scratch) or of a dry run's.
    /// A second call does nothing, and nor does one with any other path. The sandbox calls it before each command.
    ///
    /// Most build output holds absolute paths. So unless commands see the copy `at_own_path`, that is, where this
    /// folder is, it gets only what Cargo has built. At its own path, its unchanged files also get their times, and:
    ///
    /// - a dry run gets every build directory;
    /// - a scratch copy gets Cargo's and CMake's, without the programs, since those were built from other code.
    ///
    /// At most 4 GB are copied.
    pub fn warm(&self, copy: &Path, at_own_path: bool) -> io::Result<()> {
        let place = copy.parent().and_then(|place| place.file_name()?.to_str());
        let is_dry_run = match place {
            Some(name) if name.starts_with(dry_run::PREFIX) => true,
            Some(name) if name.starts_with(copy::PREFIX) => false,
            _ => return Ok(()),
        };
        let mark = copy.with_added_extension(if at_own_path { "warm" } else { "cargo" });
        let mut mark = File::options().append(true).create(true).open(mark)?;
        mark.lock()?;
        let mut outcome = Ok(());
        if mark.metadata()?.len() == 0 {
            mark.write_all(b"done")?;
            outcome = self.copy_builds(copy, at_own_path, is_dry_run);
        }
        // A child that another thread has just forked would keep the lock until it ends.
        mark.unlock().and(outcome)
    }

    fn copy_builds(&self, copy: &Path, at_own_path: bool, is_dry_run: bool) -> io::Result<()> {
        let state = self.save_state()?;
        let entries = tree::differences(&self.0.store.open()?, None, state)?;
        let mut directories = vec![String::new()];
        let mut first_change = SystemTime::now();
        for entry in entries {
            match entry.after {
                Some(version) if version.is(FOLDER) => directories.push(entry.path),
                Some(version) if version.is(FILE) => {
                    let is_same = at_own_path && self.lend_time(copy, &entry.path, version)?;
                    let found = copy.join(os_path(&entry.path)).symlink_metadata();
                    if let (false, Ok(found)) = (is_same, found) {
                        first_change = first_change.min(found.modified()?);
                    }
                }
                _ => {}
            }
        }
        let mut room = MAX_BYTES;
        for path in directories.iter().flat_map(|it| self.uncounted_in(it)) {
            let from = self.root().join(os_path(&path));
            let is_cargos = from.join("debug/.fingerprint").is_dir();
            let filter: Filter = match () {
                _ if self.0.counts.skips("", &path) => continue,
                _ if is_cargos => &is_for_cargo,
                _ if !at_own_path => continue,
                _ if is_dry_run => &|_, _| true,
                _ if from.join("CMakeCache.txt").is_file() => {
                    &|inside, found| is_for_cmake(&from.join(inside), found)
                }
                _ => continue,
            };
            let is_vacant = disk::parent(copy, &path, false)?.is_some()
                && copy.join(os_path(&path)).symlink_metadata().is_err();
            if !is_vacant {
                continue;
            }
            let listing = Listing::of(&from, &|inside, found| {
                filter(inside, found) && !is_credential(&inside.to_string_lossy())
            })?;
            if listing.bytes() <= room && listing.is_older_than(first_change) {
                room -= listing.bytes();
                self.install(&listing, copy, &path)?;
            }
        }
        Ok(())
    }

    /// Gives the copy of a file the time of this folder's, if both are `version`, and says whether they are.
    fn lend_time(&self, copy: &Path, path: &str, version: Version) -> io::Result<bool> {
        // The time is read first, so that it cannot be that of a later version.
        let Some(found) = self.metadata(path) else {
            return Ok(false);
        };
        let own = match self.saved_version(path) {
            None => disk::version_at(self.root(), path, None)?,
            known => known,
        };
        if own != Some(version) || disk::version_at(copy, path, None)? != own {
            return Ok(false);
        }
        let Some((parent, name)) = disk::parent(copy, path, false)? else {
            return Ok(false);
        };
        disk::open_file(parent, name)?.set_modified(found.modified()?)?;
        Ok(true)
    }

    /// Puts a build directory in the copy, whole or not at all.
    fn install(&self, listing: &Listing, copy: &Path, path: &str) -> io::Result<()> {
        let staging = tempfile::tempdir_in(disk::directory_of(copy))?;
        let staged = staging.path().join("build");
        listing.copy_to(&staged)?;
        let to = copy.join(os_path(path));
        fs::rename(&staged, &to)?;
        // With other manifests or ignore rules it may count there, and would then look like a change.
        if self.0.counts.folder(copy, path) {
            fs::rename(&to, &staged)?;
        }
        Ok(())
    }
}

/// Test programs are most of the bytes, and are linked again anyway.
fn is_for_cargo(inside: &Path, _: &fs::Metadata) -> bool {
    let is_program = inside.parent() == Some(Path::new("debug/deps"))
        && inside.extension().is_none_or(|end| end == "o");
    let parts = ["debug/deps", "debug/build", "debug/.fingerprint"];
    let is_needed = parts.iter().any(|part| inside.starts_with(part));
    inside == Path::new("debug") || inside == Path::new("CACHEDIR.TAG") || is_needed && !is_program
}

/// Nothing may run before a build has made it anew. Without `cmake.check_cache`, that build configures the project first.
fn is_for_cmake(file: &Path, found: &fs::Metadata) -> bool {
    let is_program = || {
        let mut start = [0; 4];
        let read = File::open(file).and_then(|mut file| file.read_exact(&mut start));
        read.is_ok() && start == *b"\x7fELF"
    };
    let is_executable = found.is_file() && found.mode() & 0o100 != 0;
    !(file.ends_with("CTestTestfile.cmake")
        || file.ends_with("cmake.check_cache")
        || is_executable && is_program())
}
