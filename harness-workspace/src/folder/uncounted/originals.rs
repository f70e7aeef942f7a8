//! The files that commands have removed from build directories or overwritten there.
//!
//! They lie in the workspace even if the snapshots do not, since a hard link cannot leave its file system.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::{self, File},
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::PathBuf,
};

use rustix::fs::{
    AtFlags, CWD, OFlags, Timespec, Timestamps, fchmod, futimens, linkat, openat, readlinkat,
    renameat, symlinkat, unlinkat, utimensat,
};

use super::Version;
use crate::folder::{
    Folder,
    disk::{self, os_path},
    tree::LINK,
};

/// A directory, and a name in it.
type At<'a> = (BorrowedFd<'a>, &'a OsStr);

pub(super) struct Originals<'a> {
    folder: &'a Folder,
    dir: PathBuf,
}

impl Folder {
    pub(super) fn originals(&self) -> Originals<'_> {
        Originals {
            folder: self,
            dir: self.root().join(".harness/originals"),
        }
    }
}

impl Originals<'_> {
    fn place(&self, version: &Version) -> PathBuf {
        self.dir.join(version.name())
    }

    fn kept(&self, version: &Version) -> Option<Version> {
        Version::of(&self.place(version).symlink_metadata().ok()?)
    }

    /// Someone may have written to a kept file through another link, so its name alone proves nothing.
    pub(super) fn has(&self, version: &Version) -> bool {
        Version::are_alike(self.kept(version), Some(*version))
    }

    /// Whether this version is kept as a hard link, and so would be lost by a write to the file.
    pub(super) fn is_linked(&self, version: &Version) -> bool {
        self.kept(version) == Some(*version)
    }

    /// Keeps the file at `path`, which is like `version`, as a hard link.
    pub(super) fn link(&self, path: &str, version: &Version) -> io::Result<()> {
        let (parent, name) = self.parent(path, false)?;
        let place = self.place(version);
        let link = || linkat(&parent, &*os_path(name), CWD, &place, AtFlags::empty());
        if link().is_err() {
            self.create()?;
            self.release(version);
            link()?;
        }
        Ok(())
    }

    /// Keeps a copy of the file at `path`, which is like `version`.
    pub(super) fn copy(&self, path: &str, version: &Version) -> io::Result<()> {
        let (parent, name) = self.parent(path, false)?;
        self.create()?;
        let dir = disk::open_root(&self.dir)?;
        copy(
            (parent.as_fd(), &os_path(name)),
            (dir.as_fd(), version.name().as_ref()),
            version,
        )
    }

    /// Puts a kept version at `path`, where nothing is.
    pub(super) fn put_back(&self, path: &str, version: &Version) -> io::Result<()> {
        let (parent, name) = self.parent(path, true)?;
        let name = os_path(name);
        let place = self.place(version);
        match linkat(CWD, &place, &parent, &*name, AtFlags::empty()) {
            Err(error) if error != rustix::io::Errno::EXIST => {
                copy((CWD, place.as_ref()), (parent.as_fd(), &name), version)
            }
            linked => Ok(linked?),
        }
    }

    /// Writes a kept version into the file at `path`, so that the file's other hard links get it too.
    pub(super) fn write_into(&self, path: &str, version: &Version) -> io::Result<()> {
        let (parent, name) = self.parent(path, false)?;
        let from = File::open(self.place(version))?;
        let to = open(
            (parent.as_fd(), &os_path(name)),
            OFlags::WRONLY | OFlags::TRUNC,
        )?;
        fill(from, to, version)
    }

    pub(super) fn release(&self, version: &Version) {
        let _ = fs::remove_file(self.place(version));
    }

    /// Removes every file but those of `versions`, and returns their size.
    pub(super) fn keep_only(&self, versions: &[Version]) -> io::Result<u64> {
        let needed: HashSet<_> = versions.iter().map(|it| self.place(it)).collect();
        let mut freed = 0;
        if self.dir.is_dir() {
            for file in disk::children(&self.dir)? {
                if !needed.contains(&file) && !file.ends_with(".gitignore") {
                    freed += file.symlink_metadata()?.len();
                    fs::remove_file(file)?;
                }
            }
        }
        Ok(freed)
    }

    fn create(&self) -> io::Result<()> {
        if !self.dir.is_dir() {
            disk::create_private_dir(&self.dir)?;
            fs::write(self.dir.join(".gitignore"), "*\n")?;
        }
        Ok(())
    }

    fn parent<'a>(&self, path: &'a str, create: bool) -> io::Result<(OwnedFd, &'a str)> {
        disk::parent(self.folder.root(), path, create)?.ok_or(io::ErrorKind::NotFound.into())
    }
}

fn open((dir, name): At, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(openat(dir, name, flags, disk::permissions(0o600))?.into())
}

/// A build tool goes by the time of modification, so a copy keeps it.
fn times(version: &Version) -> Timestamps {
    let time = Timespec {
        tv_sec: version.modified.0,
        tv_nsec: version.modified.1 as _,
    };
    Timestamps {
        last_access: time,
        last_modification: time,
    }
}

fn fill(mut from: File, mut to: File, version: &Version) -> io::Result<()> {
    // Where the file system can, this shares the blocks instead of copying them.
    io::copy(&mut from, &mut to)?;
    fchmod(&to, disk::permissions(version.mode))?;
    Ok(futimens(&to, &times(version))?)
}

/// Copies a file or link, whole or not at all.
fn copy(from: At, (dir, name): At, version: &Version) -> io::Result<()> {
    let staged = format!(".staged-{}", disk::unique()?);
    let write = || {
        if version.is(LINK) {
            symlinkat(readlinkat(from.0, from.1, Vec::new())?, dir, &staged)?;
            utimensat(dir, &staged, &times(version), AtFlags::SYMLINK_NOFOLLOW)?;
        } else {
            let create = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
            let from = open(from, OFlags::RDONLY)?;
            fill(from, open((dir, staged.as_ref()), create)?, version)?;
        }
        io::Result::Ok(renameat(dir, &staged, dir, name)?)
    };
    write().inspect_err(|_| _ = unlinkat(dir, &staged, AtFlags::empty()))
}
