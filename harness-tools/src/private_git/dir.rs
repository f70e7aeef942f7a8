//! A directory in which no symbolic link is followed. A command, even one that is still running, may have put a link
//! anywhere in its git directory.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::File,
    io::{self, Read, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
    time::SystemTime,
};

use rustix::{
    fd::OwnedFd,
    fs::{self, AtFlags, FileType, Mode, OFlags},
    io::Errno,
};

use crate::folder::{os_path, path_text};

const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_DEPTH: usize = 64;

/// A file's inode, size and time of last change, which differ once it has been written.
pub(super) type Stamp = [i64; 4];
pub(super) type Stamps = BTreeMap<String, Stamp>;

/// Its methods take relative paths with `/` between their parts.
pub(super) struct Dir(OwnedFd);

const DIRECTORY: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

impl Dir {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(fs::open(path, DIRECTORY, Mode::empty())?))
    }

    /// The directory at `path`, which is made if `create` is set.
    pub(super) fn inner(&self, path: &str, create: bool) -> io::Result<Self> {
        let mut at = self.0.try_clone()?;
        for part in path.split('/').filter(|part| !part.is_empty()) {
            let part = &*os_path(part);
            if create {
                match fs::mkdirat(&at, part, Mode::from_raw_mode(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            at = fs::openat(&at, part, DIRECTORY | OFlags::NOFOLLOW, Mode::empty())?;
        }
        Ok(Self(at))
    }

    fn parent<'a>(&self, path: &'a str, create: bool) -> io::Result<(Self, &'a str)> {
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
        Ok((self.inner(parent, create)?, name))
    }

    /// The regular file at `path`, if there is one.
    pub(super) fn file(&self, path: &str) -> io::Result<Option<File>> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let opened = self.parent(path, false).and_then(|(parent, name)| {
            Ok(fs::openat(
                &parent.0,
                &*os_path(name),
                flags,
                Mode::empty(),
            )?)
        });
        let file = match opened {
            Err(error) if is_absent(&error) => return Ok(None),
            opened => File::from(opened?),
        };
        Ok(file.metadata()?.is_file().then_some(file))
    }

    pub(super) fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = self.file(path)? else {
            return Ok(None);
        };
        if file.metadata()?.len() > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("`{path}` is over 1 GiB")));
        }
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }

    /// The file's bytes as text, from which [`os_path`] gets them back.
    pub(super) fn text(&self, path: &str) -> io::Result<Option<String>> {
        Ok(self.read(path)?.as_deref().map(text_of))
    }

    /// Replaces the file in one step.
    pub(super) fn write(
        &self,
        path: &str,
        bytes: &[u8],
        modified: Option<SystemTime>,
    ) -> io::Result<()> {
        let (parent, name) = self.parent(path, true)?;
        let staged = format!("{:016x}.lock", getrandom::u64()?);
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(0o666);
        let mut file = File::from(fs::openat(&parent.0, &staged, flags, mode)?);
        file.write_all(bytes)?;
        modified.map_or(Ok(()), |time| file.set_modified(time))?;
        parent.move_to(&staged, &parent, name)
    }

    pub(super) fn move_to(&self, path: &str, other: &Self, to: &str) -> io::Result<()> {
        let (from, name) = self.parent(path, false)?;
        let (into, new_name) = other.parent(to, true)?;
        Ok(fs::renameat(
            &from.0,
            &*os_path(name),
            &into.0,
            &*os_path(new_name),
        )?)
    }

    pub(super) fn link(&self, path: &str, target: &Path) -> io::Result<()> {
        let (parent, name) = self.parent(path, true)?;
        match fs::symlinkat(target, &parent.0, &*os_path(name)) {
            Ok(()) | Err(Errno::EXIST) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn unlink(&self, path: &str, flags: AtFlags) -> io::Result<()> {
        let (parent, name) = self.parent(path, false)?;
        Ok(fs::unlinkat(&parent.0, &*os_path(name), flags)?)
    }

    /// Removes a file and the directories that this leaves empty, since git takes `rebase-merge/` for a rebase.
    pub(super) fn remove(&self, path: &str) -> io::Result<()> {
        match self.unlink(path, AtFlags::empty()) {
            Err(error) if !is_absent(&error) => return Err(error),
            _ => self.remove_empty_parents(path),
        }
        Ok(())
    }

    pub(super) fn remove_empty_parents(&self, path: &str) {
        for (end, _) in path.rmatch_indices('/') {
            let directory = &path[..end];
            let is_needed = ["refs", "refs/heads", "refs/tags"].contains(&directory);
            if is_needed || self.unlink(directory, AtFlags::REMOVEDIR).is_err() {
                break;
            }
        }
    }

    /// The regular files whose paths are `wanted`. A directory's path ends in `/`.
    pub(super) fn list(&self, wanted: &dyn Fn(&str) -> bool) -> io::Result<Stamps> {
        let mut found = Stamps::new();
        self.list_into(&mut found, "", wanted)?;
        Ok(found)
    }

    fn list_into(
        &self,
        found: &mut Stamps,
        prefix: &str,
        wanted: &dyn Fn(&str) -> bool,
    ) -> io::Result<()> {
        if prefix.matches('/').count() > MAX_DEPTH {
            return Err(io::Error::other("its directories are nested too deep"));
        }
        for entry in fs::Dir::read_from(&self.0)? {
            let entry = entry?;
            let name = text_of(entry.file_name().to_bytes());
            let path = format!("{prefix}{name}");
            let as_directory = format!("{path}/");
            if name == "." || name == ".." || !(wanted(&path) || wanted(&as_directory)) {
                continue;
            }
            let stat = match fs::statat(&self.0, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW) {
                Err(Errno::NOENT) => continue,
                stat => stat?,
            };
            match FileType::from_raw_mode(stat.st_mode) {
                FileType::Directory if wanted(&as_directory) => match self.inner(&name, false) {
                    Err(error) if is_absent(&error) => {}
                    inner => inner?.list_into(found, &as_directory, wanted)?,
                },
                FileType::RegularFile if wanted(&path) => {
                    found.insert(path, stamp(&stat));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

#[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
fn stamp(stat: &fs::Stat) -> Stamp {
    [
        stat.st_ino as i64,
        stat.st_size as i64,
        stat.st_ctime as i64,
        stat.st_ctime_nsec as i64,
    ]
}

fn is_absent(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP)
    )
}

pub(super) fn text_of(bytes: &[u8]) -> String {
    path_text(OsStr::from_bytes(bytes))
}

pub(super) fn bytes_of(text: &str) -> Vec<u8> {
    os_path(text).as_bytes().into()
}
