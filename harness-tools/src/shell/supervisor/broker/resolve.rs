//! Follows a path one name at a time, as the kernel would if the view were made of mounts.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, Metadata},
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, Mode, OFlags, ResolveFlags},
    io::Errno,
};

use super::{Broker, Caller, PathArguments, calls::Follow, tree::Access};

const MAX_LINKS: usize = 40;

/// Where a path ends. Nothing needs to be there yet.
#[derive(Clone)]
pub(super) struct Place {
    /// As the command sees it, with no links.
    pub(super) path: PathBuf,
    pub(super) real: PathBuf,
    pub(super) access: Access,
    pub(super) volume: usize,
    pub(super) found: Option<Metadata>,
    /// The target, if a symbolic link is here.
    pub(super) link: Option<PathBuf>,
    /// Whether the path ended in a slash, and whether in `.` or `..`.
    pub(super) has_slash: bool,
    pub(super) has_dots: bool,
    /// What the link `real` in `/proc` reads, if it leads to something with no name, such as a pipe.
    pub(super) unnamed: Option<PathBuf>,
}

/// A file that is held open, so that it stays the one that was checked.
pub(super) struct Pinned(pub(super) OwnedFd);

impl Pinned {
    fn open(real: &Path) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let direct = ResolveFlags::NO_SYMLINKS;
        Ok(Self(rustix::fs::openat2(
            CWD,
            real,
            flags,
            Mode::empty(),
            direct,
        )?))
    }

    /// A path that leads to the file, and no further even if that is a link.
    pub(super) fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

impl Place {
    pub(super) fn exists(&self) -> bool {
        self.found.is_some() || self.link.is_some() || self.access == Access::Empty
    }

    pub(super) fn is_dir(&self) -> bool {
        self.access == Access::Empty || self.found.as_ref().is_some_and(Metadata::is_dir)
    }

    pub(super) fn existing(self) -> io::Result<Self> {
        Ok(self.exists().then_some(self).ok_or(Errno::NOENT)?)
    }

    pub(super) fn writable(self) -> io::Result<Self> {
        Ok((self.access == Access::Write)
            .then_some(self)
            .ok_or(Errno::ROFS)?)
    }

    /// Fails if another command has put a link in the way since the path was followed.
    pub(super) fn pin(&self) -> io::Result<Pinned> {
        let Some(expected) = &self.unnamed else {
            return Pinned::open(&self.real);
        };
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let pinned = Pinned(rustix::fs::open(&self.real, flags, Mode::empty())?);
        let is_same = fs::read_link(pinned.path())? == *expected;
        Ok(is_same.then_some(pinned).ok_or(Errno::NOENT)?)
    }

    /// The directory that holds the place, and its name there.
    pub(super) fn pin_parent(&self) -> io::Result<(Pinned, OsString)> {
        let parts = self.real.parent().zip(self.real.file_name());
        let (parent, name) = parts
            .filter(|_| self.unnamed.is_none())
            .ok_or(Errno::BUSY)?;
        let mut name = name.to_owned();
        if self.has_slash {
            name.push("/");
        }
        Ok((Pinned::open(parent)?, name))
    }
}

impl Broker {
    /// The place that a call's arguments name.
    pub(super) fn place(
        &self,
        caller: &Caller,
        at: PathArguments,
        follow: Follow,
    ) -> io::Result<Place> {
        let PathArguments(directory, path) = at;
        let flags = match follow {
            Follow::Flags(index) | Follow::LinkFlags(index) => caller.argument(index) as i32,
            _ => 0,
        };
        let directory = directory.map_or(libc::AT_FDCWD, |index| caller.argument(index) as i32);
        let address = path.map_or(0, |index| caller.argument(index));
        let text = caller.text(address)?;
        let means_descriptor = flags & libc::AT_EMPTY_PATH != 0 || (address == 0 && directory >= 0);
        if text.is_empty() && means_descriptor {
            return self.resolve(
                caller,
                libc::AT_FDCWD,
                &link_to(caller, directory),
                Follow::Yes,
            );
        }
        let follow = match follow {
            Follow::Flags(_) if flags & libc::AT_SYMLINK_NOFOLLOW != 0 => Follow::No,
            Follow::LinkFlags(_) if flags & libc::AT_SYMLINK_FOLLOW == 0 => Follow::No,
            other => other,
        };
        self.resolve(caller, directory, text.as_ref(), follow)
    }

    pub(super) fn resolve(
        &self,
        caller: &Caller,
        directory: i32,
        text: &Path,
        follow: Follow,
    ) -> io::Result<Place> {
        let bytes = text.as_os_str().as_bytes();
        let last = names(text).next().ok_or(Errno::NOENT);
        let has_dots = last.is_ok_and(|name| name == "." || name == "..");
        let has_slash = bytes.ends_with(b"/");
        let start = match bytes.first().ok_or(Errno::NOENT)? {
            b'/' => self.tree.meant(text),
            _ => {
                let start = fs::read_link(link_to(caller, directory)).map_err(|_| Errno::BADF)?;
                start
                    .is_absolute()
                    .then(|| self.tree.seen(start).join(text))
                    .ok_or(Errno::NOTDIR)?
            }
        };
        let mut rest: Vec<_> = names(&start).collect();
        if has_dots {
            rest.insert(0, ".".into());
        }
        let follows = match follow {
            Follow::Name => false,
            Follow::No => has_slash,
            _ => true,
        };
        let place = self.walk(caller, rest, follows)?;
        if has_slash && follows && place.exists() && !place.is_dir() {
            return Err(Errno::NOTDIR.into());
        }
        Ok(Place {
            has_slash,
            has_dots,
            ..place
        })
    }

    /// `rest` holds the names still to follow, the next one last.
    fn walk(
        &self,
        caller: &Caller,
        mut rest: Vec<OsString>,
        mut follows: bool,
    ) -> io::Result<Place> {
        let mut above = Vec::new();
        let mut here = self.mount("/".into()).ok_or(Errno::NOENT)?;
        let mut links = 0;
        while let Some(name) = rest.pop() {
            if !here.is_dir() {
                return Err(if here.exists() {
                    Errno::NOTDIR
                } else {
                    Errno::NOENT
                }
                .into());
            }
            if name == "." {
                continue;
            }
            if name == ".." {
                here = above.pop().unwrap_or(here);
                continue;
            }
            let next = self.step(caller, &here, &name)?;
            let Some(target) = next.link.as_ref().filter(|_| follows || !rest.is_empty()) else {
                above.push(std::mem::replace(&mut here, next));
                continue;
            };
            links += 1;
            if links > MAX_LINKS {
                return Err(Errno::LOOP.into());
            }
            // Such a link leads to what a process has open, whatever its text says.
            if next.access == Access::Processes && here.path != Path::new("/proc") {
                if let Some(unnamed) = self.unnamed(&next, target)? {
                    return Ok(rest.is_empty().then_some(unnamed).ok_or(Errno::NOENT)?);
                }
                follows &= !rest.is_empty();
            }
            rest.extend(names(target));
            if target.is_absolute() {
                here = above.drain(..).next().unwrap_or(here);
            }
        }
        Ok(here)
    }

    fn mount(&self, path: PathBuf) -> Option<Place> {
        let node = self.tree.node(&path)?;
        let is_real = node.link.is_none() && node.access != Access::Empty;
        let found = is_real.then(|| node.real.symlink_metadata().ok()).flatten();
        let is_link = found.as_ref().is_some_and(Metadata::is_symlink);
        let link = is_link.then(|| node.real.read_link().ok()).flatten();
        Some(Place {
            path,
            real: node.real.clone(),
            access: node.access,
            volume: node.volume,
            found,
            link: link.or_else(|| node.link.clone()),
            has_slash: false,
            has_dots: false,
            unnamed: None,
        })
    }

    fn step(&self, caller: &Caller, parent: &Place, name: &OsStr) -> io::Result<Place> {
        let path = parent.path.join(name);
        if let Some(mount) = self.mount(path.clone()) {
            return Ok(mount);
        }
        let mut place = Place {
            path,
            real: parent.real.join(name),
            found: None,
            link: None,
            unnamed: None,
            ..*parent
        };
        let is_in_proc = parent.access == Access::Processes && parent.path == Path::new("/proc");
        let process = name
            .to_str()
            .and_then(|name| name.parse().ok())
            .filter(|_| is_in_proc);
        if parent.access != Access::Empty && process.is_none_or(|id| self.family.contains(id)) {
            place.found = match place.real.symlink_metadata() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                found => Some(found?),
            };
        }
        let Some(found) = &place.found else {
            if self.tree.leads_to_mount(&place.path) {
                place.access = Access::Empty;
            } else if parent.access == Access::Empty {
                place.access = Access::Read;
            }
            return Ok(place);
        };
        if let Some(mount) = self.tree.other_spelling(&place.path, found) {
            return Ok(self.mount(mount.into()).ok_or(Errno::NOENT)?);
        }
        if is_in_proc && (name == "self" || name == "thread-self") {
            let process = PathBuf::from(caller.status("Tgid")?);
            let thread = process.join(format!("task/{}", caller.0.pid));
            place.link = Some(if name == "self" { process } else { thread });
        } else if found.is_symlink() && place.access == Access::Processes {
            place.link = Some(self.tree.seen(place.real.read_link()?));
        } else if found.is_symlink() {
            place.link = Some(place.real.read_link()?);
        }
        Ok(place)
    }

    /// A deleted file keeps the access of the path that it had.
    fn unnamed(&self, link: &Place, target: &Path) -> io::Result<Option<Place>> {
        let text = link.real.read_link()?;
        let found = link.real.metadata()?;
        if target.is_absolute() && found.nlink() > 0 {
            return Ok(None);
        }
        let seen = self.tree.seen(text.clone());
        let bytes = seen.as_os_str().as_bytes();
        let path = Path::new(OsStr::from_bytes(
            bytes.strip_suffix(b" (deleted)").unwrap_or(bytes),
        ));
        let (_, node) = self.tree.nearest(path).unzip();
        let access = match node.map(|node| node.access) {
            None => Access::Write,
            _ if bytes.starts_with(b"/memfd:") => Access::Write,
            Some(access @ (Access::Read | Access::Write)) => access,
            Some(_) => return Err(Errno::ACCESS.into()),
        };
        Ok(Some(Place {
            access,
            volume: node.map_or(usize::MAX, |node| node.volume),
            found: Some(found),
            link: None,
            unnamed: Some(text),
            ..link.clone()
        }))
    }
}

/// The link in `/proc` for a descriptor, or for the working directory.
pub(super) fn link_to(caller: &Caller, descriptor: i32) -> PathBuf {
    match descriptor {
        libc::AT_FDCWD => caller.own("cwd"),
        _ => caller.own(format!("fd/{descriptor}")),
    }
}

/// A path's names, from the last to the first.
fn names(path: &Path) -> impl Iterator<Item = OsString> {
    let parts = path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/');
    parts
        .filter(|name| !name.is_empty())
        .map(|name| OsStr::from_bytes(name).into())
}
