//! Makes, removes and moves names, with the errors that mounts would give.

use std::{ffi::OsString, io};

use rustix::{
    fs::{self, AtFlags, CWD, FileType, Mode, RenameFlags},
    io::Errno,
};

use super::{
    Answer, Broker, Caller, PathArguments, Place,
    calls::{Change, Follow},
    resolve::Pinned,
};

impl Broker {
    pub(super) fn change_name(
        &self,
        caller: &Caller,
        at: PathArguments,
        change: Change,
    ) -> io::Result<Answer> {
        let place = self.place(caller, at, Follow::Name)?;
        let argument = caller.argument(at.end());
        match change {
            Change::Directory => {
                let (parent, name) = self.new_name(&place)?;
                let mode = caller.masked(argument)?;
                fs::mkdirat(&parent.0, name, mode)?;
                restore_mode(place, mode);
            }
            Change::Node => {
                let kind = match FileType::from_raw_mode(argument as u32) {
                    FileType::CharacterDevice | FileType::BlockDevice => {
                        return Err(Errno::PERM.into());
                    }
                    FileType::Unknown => FileType::RegularFile,
                    kind => kind,
                };
                let (parent, name) = self.new_name(&place)?;
                let mode = caller.masked(argument)?;
                fs::mknodat(&parent.0, name, kind, mode, 0)?;
                restore_mode(place, mode);
            }
            Change::Symlink => {
                let (parent, name) = self.new_name(&place)?;
                fs::symlinkat(caller.text(caller.argument(0))?, &parent.0, name)?;
            }
            Change::Link(from, follow) => {
                let from = self.place(caller, from, follow)?.existing()?;
                let (parent, name) = self.new_name(&place)?;
                // A second name would have the access of its own directory.
                if from.access != place.access || from.volume != place.volume {
                    return Err(Errno::XDEV.into());
                }
                fs::linkat(
                    CWD,
                    from.pin()?.path(),
                    &parent.0,
                    name,
                    AtFlags::SYMLINK_FOLLOW,
                )?;
            }
            Change::Remove(flags) => {
                let flags = flags as u32 | at.0.map_or(0, |_| argument as u32);
                let (parent, name) = self.free_name(&place.existing()?)?;
                fs::unlinkat(&parent.0, name, AtFlags::from_bits_retain(flags))?;
            }
            Change::RenameTo(to, flags) => {
                let flags = RenameFlags::from_bits_retain(
                    flags.map_or(0, |index| caller.argument(index) as u32),
                );
                if flags.contains(RenameFlags::WHITEOUT) {
                    return Err(Errno::PERM.into());
                }
                let from = place.existing()?;
                let to = self.place(caller, to, Follow::Name)?;
                if to.exists() && flags.contains(RenameFlags::NOREPLACE) {
                    return Err(Errno::EXIST.into());
                }
                let (old_parent, old_name) = self.free_name(&from)?;
                let (new_parent, new_name) = self.free_name(&to)?;
                if from.volume != to.volume {
                    return Err(Errno::XDEV.into());
                }
                fs::renameat_with(&old_parent.0, old_name, &new_parent.0, new_name, flags)?;
            }
        }
        Ok(Answer::DONE)
    }

    pub(super) fn new_name(&self, place: &Place) -> io::Result<(Pinned, OsString)> {
        if place.exists() {
            return Err(Errno::EXIST.into());
        }
        self.free_name(place)
    }

    /// A name that the command may change. If a mount or a directory above one could move, the view would miss it.
    fn free_name(&self, place: &Place) -> io::Result<(Pinned, OsString)> {
        if place.has_dots {
            return Err(Errno::INVAL.into());
        }
        if self.tree.node(&place.path).is_some() || self.tree.leads_to_mount(&place.path) {
            return Err(Errno::BUSY.into());
        }
        place.clone().writable()?.pin_parent()
    }
}

/// The harness's own umask has been applied too, and may have taken more.
fn restore_mode(place: Place, mode: Mode) {
    let Ok(pinned) = place.pin() else { return };
    let Ok(made) = fs::fstat(&pinned.0) else {
        return;
    };
    let made = Mode::from_raw_mode(made.st_mode);
    if !made.contains(mode) {
        let _ = fs::chmod(pinned.path(), made | mode);
    }
}
