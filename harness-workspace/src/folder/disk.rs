//! Opens paths one component at a time and follows no link, so that a racing rename cannot lead outside the root.

use std::{
    ffi::OsStr,
    fs::{DirBuilder, File},
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::DirBuilderExt},
    },
    path::{Path, PathBuf},
};

use blake3::Hash;
use rustix::{
    fs::{AtFlags, Mode, OFlags, Stat, mkdirat, openat, readlinkat, statat},
    io::Errno,
};

use super::{
    store::{Pack, hash_of},
    tree::{FILE, KIND, LINK, Version},
    with_path,
};
pub(super) use crate::{os_path, path_text};

const DIRECTORY_FLAGS: OFlags = OFlags::RDONLY
    .union(OFlags::DIRECTORY)
    .union(OFlags::CLOEXEC);

pub(super) fn open_root(root: &Path) -> io::Result<OwnedFd> {
    rustix::fs::open(root, DIRECTORY_FLAGS, Mode::empty()).map_err(with_path(root.display()))
}

pub(super) fn open_folder(parent: impl AsFd, name: &str) -> rustix::io::Result<OwnedFd> {
    openat(
        parent,
        &*os_path(name),
        DIRECTORY_FLAGS | OFlags::NOFOLLOW,
        Mode::empty(),
    )
}

/// Opening does not wait, in case the file has become a pipe.
pub(super) fn open_file(parent: impl AsFd, name: &str) -> rustix::io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    openat(parent, &*os_path(name), flags, Mode::empty()).map(File::from)
}

pub(super) fn stat(parent: impl AsFd, name: &str) -> rustix::io::Result<Stat> {
    statat(parent, &*os_path(name), AtFlags::SYMLINK_NOFOLLOW)
}

#[allow(
    clippy::useless_conversion,
    reason = "the field's type differs between systems"
)]
pub(super) fn mode_of(stat: &Stat) -> u32 {
    u32::from(stat.st_mode)
}

pub(super) fn permissions(mode: u32) -> Mode {
    Mode::from_raw_mode((mode & 0o7777) as _)
}

/// Turns "there is no such thing" into `None`.
pub(super) fn present<T>(result: rustix::io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        result => Ok(Some(result?)),
    }
}

/// The folder that holds `path`, made if `create` says so, and the last name in the path.
pub(super) fn parent<'a>(
    root: &Path,
    path: &'a str,
    create: bool,
) -> io::Result<Option<(OwnedFd, &'a str)>> {
    let mut folder = open_root(root)?;
    let mut rest = path;
    while let Some((name, below)) = rest.split_once('/') {
        let mut opened = open_folder(&folder, name);
        if create && matches!(opened, Err(Errno::NOENT)) {
            mkdirat(&folder, &*os_path(name), permissions(0o777))
                .or_else(|e| if e == Errno::EXIST { Ok(()) } else { Err(e) })?;
            rustix::fs::fsync(&folder)?;
            opened = open_folder(&folder, name);
        }
        let Some(opened) = present(opened)? else {
            return Ok(None);
        };
        folder = opened;
        rest = below;
    }
    Ok(Some((folder, rest)))
}

/// The version of a file or link, whose content goes into `pack` if there is one. Anything else has none.
pub(super) fn version(
    parent: impl AsFd,
    name: &str,
    pack: Option<&mut Pack>,
) -> io::Result<Option<Version>> {
    let Some(found) = present(stat(&parent, name))? else {
        return Ok(None);
    };
    let mode = mode_of(&found);
    if mode & KIND == LINK {
        let Ok(target) = readlinkat(parent, &*os_path(name), Vec::new()) else {
            return Ok(None);
        };
        let hash = pack.map_or(Ok(blake3::hash(target.as_bytes())), |pack| {
            pack.add(target.as_bytes())
        })?;
        return Ok(Some(Version { mode: LINK, hash }));
    }
    if mode & KIND != FILE {
        return Ok(None);
    }
    let hash: Hash = match open_file(parent, name) {
        // It cannot be saved, but a change to it can still be noticed.
        Err(Errno::ACCESS | Errno::PERM) => blake3::hash(
            format!(
                "unreadable {} {} {}",
                found.st_size, found.st_mtime, found.st_mtime_nsec
            )
            .as_bytes(),
        ),
        opened => {
            let Some(file) = present(opened)? else {
                return Ok(None);
            };
            match (file.metadata()?, pack) {
                (opened, _) if !opened.is_file() => return Ok(None),
                (opened, Some(pack)) => pack.add_file(&file, opened.len())?,
                (_, None) => hash_of(file)?,
            }
        }
    };
    Ok(Some(Version { mode, hash }))
}

pub(super) fn version_at(
    root: &Path,
    path: &str,
    pack: Option<&mut Pack>,
) -> io::Result<Option<Version>> {
    parent(root, path, false)?.map_or(Ok(None), |(parent, name)| version(parent, name, pack))
}

/// The names in a folder, in order.
pub(super) fn names(folder: impl AsFd) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in rustix::fs::Dir::read_from(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        if name != b"." && name != b".." {
            names.push(path_text(OsStr::from_bytes(name)));
        }
    }
    names.sort_unstable();
    Ok(names)
}

/// Creates a directory and its missing parents, which only their owner can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// The paths of what a directory holds.
pub(super) fn children(directory: &Path) -> io::Result<Vec<PathBuf>> {
    directory
        .read_dir()?
        .map(|entry| Ok(entry?.path()))
        .collect()
}

/// A random name.
pub(super) fn unique() -> io::Result<String> {
    Ok(format!("{:016x}", getrandom::u64()?))
}

/// The directory that holds `file`, which is `.` for a bare name.
pub fn directory_of(file: &Path) -> &Path {
    file.parent()
        .filter(|folder| *folder != Path::new(""))
        .unwrap_or(Path::new("."))
}

/// Gives `file` these bytes whole or not at all, and returns once that would survive a loss of power.
/// They are gathered in `staging`, which must be on the same file system.
pub fn write_durably(bytes: &[u8], staging: &Path, file: &Path) -> io::Result<()> {
    let mut staged = tempfile::NamedTempFile::new_in(staging)?;
    io::Write::write_all(&mut staged, bytes)?;
    staged.as_file().sync_all()?;
    staged.persist(file)?;
    File::open(directory_of(file))?.sync_all()
}
