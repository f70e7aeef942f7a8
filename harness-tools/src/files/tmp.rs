//! The run's `/tmp`, as the file tools reach it.
//!
//! Commands can put anything there, at any time. So links are resolved without leaving the directory, and a path is
//! then opened one name at a time with no link followed.

use std::{
    ffi::OsStr,
    fs::{self, File, Permissions},
    io::{self, Write},
    os::{fd::OwnedFd, unix::fs::PermissionsExt},
    path::{Component, Path, PathBuf},
};

use harness_core::Context;
use rustix::{
    fs::{AtFlags, Mode, OFlags, mkdirat, openat, renameat, unlinkat},
    io::Errno,
};

use crate::{
    Folder,
    folder::{os_path, path_text},
    run_tmp,
};

const TMP: &str = "/tmp";
const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;
const NO_LINK: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

/// Whether a resolved path is in the run's `/tmp`. Those in the workspace are relative.
pub(super) fn is_temporary(real: &str) -> bool {
    real.starts_with('/')
}

pub(super) struct Tmp {
    /// Where it is on this machine.
    pub(super) directory: PathBuf,
    /// What the model called it: `/tmp`, or the directory itself, which some commands have as `$TMPDIR`.
    pub(super) name: PathBuf,
    workspace: Folder,
}

impl Tmp {
    /// The run's `/tmp`, if `path` starts there. Only the spelling decides, so the answer cannot change between the
    /// policy's look at a call and the call.
    pub(super) fn holding(
        path: &str,
        workspace: &Folder,
        cx: &Context,
    ) -> io::Result<Option<Self>> {
        let path = Path::new(path);
        if path.is_relative() || path.as_os_str().len() > MAX_PATH_BYTES {
            return Ok(None);
        }
        if starts_in(workspace, path) {
            return Ok(None);
        }
        let directory = run_tmp::directory(cx)?;
        let name = [&directory, Path::new(TMP)]
            .into_iter()
            .find(|name| path.starts_with(name))
            .map(Path::to_owned);
        Ok(name.map(|name| Self {
            directory,
            name,
            workspace: workspace.clone(),
        }))
    }

    /// The absolute path that `path` leads to, with every link followed. It need not exist.
    pub(super) fn resolve(&self, path: &str) -> io::Result<String> {
        if path.contains('\0') {
            return Err(invalid("That is not a path.".into()));
        }
        let outside = || {
            let why = format!(
                "`{path}` leads out of {}. Name the file itself, by its path in the workspace if it is there.",
                self.name.display()
            );
            io::Error::new(io::ErrorKind::PermissionDenied, why)
        };
        let mut real = PathBuf::new();
        let mut rest = PathBuf::from(&*os_path(path));
        let mut links = 0;
        loop {
            if rest.is_absolute() {
                let inside = rest.strip_prefix(&self.directory);
                let inside = inside.or_else(|_| rest.strip_prefix(TMP));
                rest = inside.map_err(|_| outside())?.into();
                real.clear();
            }
            let mut parts = rest.components();
            let mut link = PathBuf::new();
            match parts.next() {
                None => break,
                Some(Component::ParentDir) if !real.pop() => return Err(outside()),
                Some(Component::Normal(name)) => {
                    match fs::read_link(self.directory.join(&real).join(name)) {
                        Ok(_) if links == MAX_LINKS => {
                            return Err(invalid(format!("`{path}` is a loop of links.")));
                        }
                        Ok(target) => {
                            link = target;
                            links += 1;
                        }
                        Err(_) => real.push(name),
                    }
                }
                Some(_) => {}
            }
            rest = link.join(parts.as_path());
        }
        let real: PathBuf = self.name.components().chain(real.components()).collect();
        // A workspace under `/tmp` is there for commands too, and hides what the run's `/tmp` has in its place.
        if starts_in(&self.workspace, &real) {
            return Err(outside());
        }
        Ok(path_text(real.as_os_str()))
    }

    /// A resolved path, relative to the directory.
    fn inside(&self, real: &str) -> PathBuf {
        let names = self.name.components().count();
        Path::new(&os_path(real)).components().skip(names).collect()
    }

    /// Where a resolved path is on this machine.
    pub(super) fn on_disk(&self, real: &str) -> PathBuf {
        let inside = self.inside(real);
        let parts = self.directory.components().chain(inside.components());
        parts.collect()
    }

    /// Calls `act` with the directory that holds `real` and with its last name.
    fn in_parent<T>(
        &self,
        real: &str,
        create: bool,
        act: impl FnOnce(&OwnedFd, &OsStr) -> io::Result<T>,
    ) -> io::Result<T> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | NO_LINK;
        let inside = self.inside(real);
        let mut names = inside.iter();
        let last = names.next_back().unwrap_or(".".as_ref());
        let mut parent = rustix::fs::open(&self.directory, flags, Mode::empty())?;
        for name in names {
            if create {
                match mkdirat(&parent, name, Mode::from_raw_mode(0o755)) {
                    Err(Errno::EXIST) => {}
                    made => made?,
                }
            }
            parent = openat(&parent, name, flags, Mode::empty())?;
        }
        act(&parent, last)
    }

    /// Opens an ordinary file for reading, or gives `None` if there is none.
    pub(super) fn open(&self, real: &str) -> io::Result<Option<File>> {
        // Opening does not wait, in case the file is a pipe.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | NO_LINK;
        let opened = self.in_parent(real, false, |parent, name| {
            Ok(File::from(openat(parent, name, flags, Mode::empty())?))
        });
        let file = match opened {
            Ok(file) => file,
            Err(error) if is_absence(&error) => return Ok(None),
            Err(error) => return Err(io::Error::new(error.kind(), format!("{real}: {error}"))),
        };
        match file.metadata()?.file_type() {
            kind if kind.is_file() => Ok(Some(file)),
            kind if kind.is_dir() => Err(io::Error::new(
                io::ErrorKind::IsADirectory,
                format!("`{real}` is a folder"),
            )),
            _ => Err(invalid(format!("`{real}` is not an ordinary file"))),
        }
    }

    /// The permissions of a file, or those that a new one gets.
    pub(super) fn mode(&self, real: &str) -> u32 {
        let found = self.on_disk(real).symlink_metadata().ok();
        let file = found.filter(|found| found.is_file());
        file.map_or(0o644, |file| file.permissions().mode() & 0o777)
    }

    /// Creates or replaces a file, atomically. A hard link is replaced, not written through.
    pub(super) fn write(&self, real: &str, bytes: &[u8], mode: u32) -> io::Result<()> {
        let staged = format!(".staged-{:016x}", getrandom::u64()?);
        self.in_parent(real, true, |parent, name| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | NO_LINK;
            let mut file = File::from(openat(parent, &staged, flags, Mode::RUSR | Mode::WUSR)?);
            let written = file
                .write_all(bytes)
                .and_then(|()| file.set_permissions(Permissions::from_mode(mode)))
                .and_then(|()| Ok(renameat(parent, &staged, parent, name)?));
            written.inspect_err(|_| _ = unlinkat(parent, &staged, AtFlags::empty()))
        })
    }

    /// Removes a file or a link.
    pub(super) fn remove(&self, real: &str) -> io::Result<()> {
        self.in_parent(real, false, |parent, name| {
            Ok(unlinkat(parent, name, AtFlags::empty())?)
        })
    }
}

/// Whether an absolute path starts with the workspace's root, wherever it leads from there.
fn starts_in(workspace: &Folder, path: &Path) -> bool {
    let mut starts = path.ancestors().map(|start| path_text(start.as_os_str()));
    starts.any(|start| workspace.resolve(&start).is_ok())
}

fn is_absence(error: &io::Error) -> bool {
    let absences = [Errno::NOENT, Errno::NOTDIR, Errno::LOOP];
    Errno::from_io_error(error).is_some_and(|errno| absences.contains(&errno))
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}
