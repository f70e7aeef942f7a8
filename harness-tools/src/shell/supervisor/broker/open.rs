//! Opens a file for a command, and hands it the descriptor.

use std::{
    collections::HashMap,
    fs, io,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use rustix::{
    fs::{FileType, Mode, OFlags},
    io::Errno,
};

use super::{
    Answer, Broker, Caller, PathArguments, Place, calls::Follow, resolve::Pinned, tree::Access,
};
use crate::shell::{launch, supervisor::calls::WRITE_FLAGS};

/// No terminal becomes the harness's own, and no descriptor leaks to a program that it starts.
const ALWAYS: OFlags = OFlags::NOCTTY.union(OFlags::CLOEXEC);
/// The major number of the devices in `/dev/pts`.
const PSEUDO_TERMINALS: u32 = 136;

/// The terminals that the command has made, by number. The machine's others are in the same directory.
#[derive(Default)]
pub(super) struct Terminals(HashMap<PathBuf, OwnedFd>);

/// The named pipes on which a thread waits for the other end. Dropping this ends the wait.
#[derive(Default)]
pub(super) struct Fifos(Vec<Weak<Pinned>>);

impl Drop for Fifos {
    fn drop(&mut self) {
        for fifo in self.0.iter().filter_map(Weak::upgrade) {
            let _ = rustix::fs::open(
                fifo.path(),
                OFlags::RDWR | OFlags::NONBLOCK | ALWAYS,
                Mode::empty(),
            );
        }
    }
}

impl Broker {
    pub(super) fn open(
        &mut self,
        caller: &Caller,
        at: PathArguments,
        flags: Option<usize>,
    ) -> io::Result<Answer> {
        let mode = caller.argument(flags.unwrap_or_default() + 1);
        let mut flags = flags.map_or(OFlags::CREATE | OFlags::WRONLY | OFlags::TRUNC, |index| {
            OFlags::from_bits_retain(caller.argument(index) as u32)
        });
        let closes_on_exec = flags.contains(OFlags::CLOEXEC);
        let descriptor = move |file| Answer::Descriptor {
            file,
            closes_on_exec,
        };
        let is_exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let follows = !flags.contains(OFlags::NOFOLLOW) && !is_exclusive;
        let place = self.place(caller, at, if follows { Follow::Yes } else { Follow::No })?;
        if flags.contains(OFlags::PATH) {
            // Such a descriptor gives no access to the file, and the kernel cannot hand one over.
            if place
                .clone()
                .existing()?
                .is_what_the_kernel_finds(caller, at, follows)
            {
                return Ok(Answer::Continue);
            }
            if place.link.is_some() {
                return Err(Errno::OPNOTSUPP.into());
            }
            flags = (flags & OFlags::DIRECTORY) | OFlags::NONBLOCK;
        } else if !place.exists() && flags.contains(OFlags::CREATE) {
            let (parent, name) = place.writable()?.pin_parent()?;
            let mode = caller.masked(mode)?;
            let new = flags | OFlags::EXCL | ALWAYS;
            return match rustix::fs::openat(&parent.0, name, new, mode) {
                // Another command has made it meanwhile.
                Err(Errno::EXIST) if !is_exclusive => Err(Errno::AGAIN.into()),
                file => Ok(descriptor(with_mode(file?, mode))),
            };
        } else if is_exclusive {
            return Err(Errno::EXIST.into());
        }
        let place = place.existing()?;
        let writes = WRITE_FLAGS
            .iter()
            .any(|flag| *flag != libc::O_CREAT && flags.bits() & *flag as u32 != 0);
        let flags = (flags - OFlags::NOFOLLOW) | ALWAYS;
        let reopen = move |path: &Path| rustix::fs::open(path, flags, Mode::empty());
        let pinned = match place.access {
            _ if place.link.is_some() => return Err(Errno::LOOP.into()),
            Access::Hidden => return Err(Errno::ACCESS.into()),
            Access::Empty if writes => return Err(Errno::ROFS.into()),
            Access::Empty => return Ok(descriptor(reopen(&self.tree.stand_in(&place.path)?)?)),
            Access::Device | Access::Terminals if !place.is_dir() => {
                return self.open_device(caller, &place, flags).map(descriptor);
            }
            _ => place.pin()?,
        };
        // A pipe opens at once, unlike a FIFO, even one whose name is gone.
        let is_pipe = place
            .unnamed
            .as_ref()
            .is_some_and(|text| !text.is_absolute());
        match FileType::from_raw_mode(rustix::fs::fstat(&pinned.0)?.st_mode) {
            FileType::CharacterDevice | FileType::BlockDevice => Err(Errno::ACCESS.into()),
            FileType::Fifo if !is_pipe && !flags.contains(OFlags::NONBLOCK) => {
                let fifo = Arc::new(pinned);
                self.fifos.0.retain(|fifo| fifo.strong_count() > 0);
                self.fifos.0.push(Arc::downgrade(&fifo));
                Ok(Answer::Blocking(Box::new(move || {
                    Ok(descriptor(reopen(&fifo.path())?))
                })))
            }
            FileType::RegularFile | FileType::Directory
                if writes && place.access != Access::Write =>
            {
                Err(Errno::ROFS.into())
            }
            _ if flags.contains(OFlags::TMPFILE) => {
                let mode = caller.masked(mode)?;
                Ok(descriptor(with_mode(
                    rustix::fs::open(pinned.path(), flags, mode)?,
                    mode,
                )))
            }
            _ => Ok(descriptor(reopen(&pinned.path())?)),
        }
    }

    fn open_device(
        &mut self,
        caller: &Caller,
        place: &Place,
        flags: OFlags,
    ) -> io::Result<OwnedFd> {
        let open =
            |path: &Path, flags| rustix::fs::open(path, flags - OFlags::CREATE, Mode::empty());
        if place.path == Path::new("/dev/tty") {
            // Opened here, it would be the harness's terminal.
            return Ok(open(
                &controlling_terminal(caller).ok_or(Errno::NXIO)?,
                flags,
            )?);
        }
        if place.access == Access::Device {
            return Ok(open(&place.real, flags)?);
        }
        if place.path.ends_with("ptmx") {
            let master = open("/dev/ptmx".as_ref(), flags)?;
            let path = PathBuf::from(format!("/dev/pts/{}", launch::terminal_number(&master)?));
            let held = open(&path, OFlags::PATH | ALWAYS)?;
            self.terminals.0.insert(path, held);
            return Ok(master);
        }
        // A terminal that was closed has no links, and its number may be someone else's by now.
        let held = self.terminals.0.get(&place.path);
        let is_made =
            held.is_some_and(|held| rustix::fs::fstat(held).is_ok_and(|it| it.st_nlink > 0));
        if is_made || controlling_terminal(caller).as_ref() == Some(&place.path) {
            Ok(open(&place.real, flags)?)
        } else {
            Err(Errno::ACCESS.into())
        }
    }
}

fn controlling_terminal(caller: &Caller) -> Option<PathBuf> {
    let device = crate::shell::processes::Process::read(caller.0.pid)?.terminal;
    let number = rustix::fs::minor(device);
    (rustix::fs::major(device) == PSEUDO_TERMINALS).then(|| format!("/dev/pts/{number}").into())
}

/// The harness's own umask has been applied too, and may have taken more.
fn with_mode(file: OwnedFd, mode: Mode) -> OwnedFd {
    if rustix::fs::fstat(&file).is_ok_and(|made| !Mode::from_raw_mode(made.st_mode).contains(mode))
    {
        let _ = rustix::fs::fchmod(&file, mode);
    }
    file
}

impl Place {
    /// Whether the caller's own call would end here too, with no view.
    pub(super) fn is_what_the_kernel_finds(
        &self,
        caller: &Caller,
        at: PathArguments,
        follows: bool,
    ) -> bool {
        let PathArguments(directory, path) = at;
        let directory = directory.map_or(libc::AT_FDCWD, |index| caller.argument(index) as i32);
        let text = caller.text(path.map_or(0, |index| caller.argument(index)));
        text.is_ok_and(|text| {
            text.is_empty()
                || self.is_at(
                    &super::resolve::link_to(caller, directory).join(text),
                    follows,
                )
        })
    }

    /// Whether a path of the machine's leads here.
    pub(super) fn is_at(&self, path: &Path, follows: bool) -> bool {
        let identity =
            |file: io::Result<fs::Metadata>| file.ok().map(|file| (file.dev(), file.ino()));
        let theirs = identity(if follows {
            path.metadata()
        } else {
            path.symlink_metadata()
        });
        self.unnamed.is_some()
            || theirs.is_some_and(|theirs| Some(theirs) == identity(self.real.symlink_metadata()))
    }
}
