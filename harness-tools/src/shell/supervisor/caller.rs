//! Works out from outside the sandbox what a waiting thread's arguments mean to it.

use std::{
    ffi::OsString,
    fs,
    io::{self, Read},
    os::unix::ffi::OsStringExt,
    path::{Component, Path, PathBuf},
};

use libc::seccomp_notif;
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};

use super::calls::PathArguments;
use crate::shell::launch::read_memory;

const MAX_LINKS: usize = 40;
/// No page is smaller, and no path longer.
const PAGE: u64 = 4096;
/// Most paths are shorter.
const CHUNK: u64 = 256;

pub(super) struct Caller(pub(super) seccomp_notif);

impl Caller {
    pub(super) fn argument(&self, index: usize) -> u64 {
        self.0.data.args.get(index).copied().unwrap_or_default()
    }

    pub(super) fn read(&self, address: u64, length: u64) -> io::Result<Vec<u8>> {
        read_memory(self.0.pid, address, length as usize)
    }

    pub(super) fn word(&self, address: u64) -> io::Result<u64> {
        let bytes = self.read(address, 8)?.try_into();
        Ok(u64::from_ne_bytes(bytes.map_err(|_| Errno::FAULT)?))
    }

    /// A field of proc_pid_status(5).
    pub(super) fn status(&self, name: &str) -> io::Result<String> {
        let mut status = [0; 1024];
        let length = fs::File::open(self.own("status"))?.read(&mut status)?;
        let status = String::from_utf8_lossy(&status[..length]);
        let value = status
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        Ok(value.ok_or(Errno::SRCH)?.trim().into())
    }

    /// The permissions that the thread's umask leaves of a new file's mode.
    pub(super) fn masked(&self, mode: u64) -> io::Result<Mode> {
        let umask = u32::from_str_radix(&self.status("Umask")?, 8).map_err(io::Error::other)?;
        Ok(Mode::from_raw_mode(mode as u32 & !umask))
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

    /// Reads to the end of a page at most, since the next may not be there.
    pub(super) fn text(&self, address: u64) -> io::Result<OsString> {
        let mut text = Vec::new();
        while address != 0 && !text.contains(&0) && (text.len() as u64) < PAGE {
            let next = address.wrapping_add(text.len() as u64);
            text.extend(self.read(next, (PAGE - next % PAGE).min(CHUNK))?);
        }
        let length = text
            .iter()
            .position(|byte| *byte == 0)
            .unwrap_or(text.len());
        if length as u64 >= PAGE {
            return Err(Errno::NAMETOOLONG.into());
        }
        text.truncate(length);
        Ok(OsString::from_vec(text))
    }

    pub(super) fn own(&self, name: impl AsRef<Path>) -> PathBuf {
        Path::new("/proc").join(self.0.pid.to_string()).join(name)
    }
}
