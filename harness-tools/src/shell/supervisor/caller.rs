//! Works out from outside the sandbox what a waiting thread's arguments mean to it.

use std::{
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Component, Path, PathBuf},
};

use libc::seccomp_notif;
use rustix::fs::{Mode, OFlags};

use super::calls::PathArguments;
use crate::shell::launch::read_memory;

const MAX_LINKS: usize = 40;
/// No page is smaller, and no path longer.
const PAGE: u64 = 4096;

pub(super) struct Caller(pub(super) seccomp_notif);

impl Caller {
    pub(super) fn argument(&self, index: usize) -> u64 {
        self.0.data.args.get(index).copied().unwrap_or_default()
    }

    pub(super) fn read(&self, address: u64, length: u64) -> io::Result<Vec<u8>> {
        read_memory(self.0.pid, address, length as usize)
    }

    /// Whether the thread is surely past its call. One that is running could be on either side of it.
    pub(super) fn has_returned(&self) -> bool {
        let call = self
            .0
            .data
            .args
            .iter()
            .fold(self.0.data.nr.to_string(), |call, word| {
                format!("{call} {word:#x}")
            });
        match fs::read_to_string(self.own("syscall")) {
            Ok(now) => !now.starts_with("running") && !now.starts_with(&call),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }

    /// Where a call will act, as a path with no links in it. `None` if it is bound to fail.
    pub(super) fn locate(
        &self,
        PathArguments(folder, path): PathArguments,
        follow: bool,
    ) -> io::Result<Option<PathBuf>> {
        let root = rustix::fs::open(
            self.own("root"),
            OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        let mut rest =
            PathBuf::from(path.map_or(Ok(OsString::new()), |path| self.text(self.argument(path)))?);
        let start = match folder.map_or(libc::AT_FDCWD, |folder| self.argument(folder) as i32) {
            _ if rest.is_absolute() => Ok(PathBuf::new()),
            libc::AT_FDCWD => fs::read_link(self.own("cwd")),
            descriptor => fs::read_link(self.own(format!("fd/{descriptor}"))),
        };
        let (mut real, mut links) = match start {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            start => (start?, 0),
        };
        let target = |link: &Path| match ["/proc/self", "/proc/thread-self"]
            .iter()
            .find_map(|own| link.strip_prefix(own).ok())
        {
            Some(own) => fs::read_link(self.own(own)).ok(),
            None => {
                let target =
                    rustix::fs::readlinkat(&root, link.strip_prefix("/").ok()?, Vec::new()).ok()?;
                Some(OsString::from_vec(target.into_bytes()).into())
            }
        };
        while links <= MAX_LINKS {
            let mut parts = rest.components();
            let mut link = PathBuf::new();
            match parts.next() {
                None => return Ok(Some(real)),
                Some(Component::RootDir) => real = "/".into(),
                Some(Component::ParentDir) => drop(real.pop()),
                Some(Component::Normal(name)) => {
                    let is_passed = follow || parts.clone().next().is_some();
                    match is_passed.then(|| target(&real.join(name))).flatten() {
                        Some(target) => {
                            link = target;
                            links += 1;
                        }
                        None => real.push(name),
                    }
                }
                Some(_) => {}
            }
            rest = link.join(parts.as_path());
        }
        Ok(None)
    }

    /// Reads a page at a time, since the next may not be there.
    fn text(&self, address: u64) -> io::Result<OsString> {
        let mut text = Vec::new();
        while address != 0 && !text.contains(&0) && (text.len() as u64) < PAGE {
            let next = address.wrapping_add(text.len() as u64);
            text.extend(self.read(next, PAGE - next % PAGE)?);
        }
        Ok(OsStr::from_bytes(text.split(|byte| *byte == 0).next().unwrap_or_default()).into())
    }

    fn own(&self, name: impl AsRef<Path>) -> PathBuf {
        Path::new("/proc").join(self.0.pid.to_string()).join(name)
    }
}
