//! Answers the calls that ask about a file.

use std::{io, os::unix::ffi::OsStringExt, path::PathBuf};

use rustix::{
    fs::{self, AtFlags, CWD},
    io::Errno,
};

use super::{
    Answer, Broker, Caller, PathArguments,
    calls::{Follow, Lookup},
    tree::Access,
};
use crate::shell::launch::{self, Description};

/// Linux has no longer extended attribute, or list of their names.
pub(super) const MAX_EXTENDED_BYTES: u64 = 64 << 10;

impl Broker {
    pub(super) fn look_up(
        &self,
        caller: &Caller,
        at: PathArguments,
        follow: Follow,
        lookup: Lookup,
    ) -> io::Result<Answer> {
        let place = self.place(caller, at, follow)?.existing()?;
        let argument = |offset: usize| caller.argument(at.end() + offset);
        // What is asked here the kernel would tell the command too, so a race with another command does no harm.
        let real = match place.access {
            Access::Empty if !place.real.is_dir() => self.tree.stand_in(&place.path)?,
            // Any link describes one that only the command sees.
            _ if place.link.is_some() && place.found.is_none() => PathBuf::from("/proc/self"),
            _ => place.real.clone(),
        };
        let follows = place.link.is_none();
        let describe = |what, address| {
            Ok(Answer::Data(
                0,
                address,
                launch::describe(&real, follows, what)?,
            ))
        };
        let sized = |address, size: u64, fill: &dyn Fn(&mut [u8]) -> Result<usize, Errno>| {
            let mut bytes = vec![0; size.min(MAX_EXTENDED_BYTES) as usize];
            let length = fill(&mut bytes)?;
            bytes.truncate(length);
            Ok(Answer::Data(length as i64, address, bytes))
        };
        match lookup {
            Lookup::Stat => describe(Description::Stat, argument(0)),
            Lookup::Statx => describe(Description::Statx(argument(1) as u32), argument(2)),
            Lookup::FileSystem => describe(Description::FileSystem, argument(0)),
            Lookup::Access => {
                let wanted = fs::Access::from_bits_retain(argument(0) as _);
                let is_closed = matches!(
                    place.access,
                    Access::Read | Access::Empty | Access::Processes
                );
                if place.access == Access::Hidden && !wanted.is_empty() {
                    return Err(Errno::ACCESS.into());
                }
                if is_closed && wanted.contains(fs::Access::WRITE_OK) {
                    return Err(Errno::ROFS.into());
                }
                if follows {
                    fs::accessat(CWD, &real, wanted, AtFlags::EACCESS)?;
                }
                Ok(Answer::DONE)
            }
            Lookup::Link => {
                let mut target = place.link.ok_or(Errno::INVAL)?.into_os_string().into_vec();
                target.truncate(argument(1) as u32 as usize);
                Ok(Answer::Data(target.len() as i64, argument(0), target))
            }
            Lookup::Extended => {
                let name = caller.text(argument(0))?;
                sized(argument(1), argument(2), &|value| {
                    fs::lgetxattr(&real, &name, value)
                })
            }
            Lookup::ExtendedNames => sized(argument(0), argument(1), &|names| {
                fs::llistxattr(&real, names)
            }),
        }
    }

    pub(super) fn working_directory(&self, caller: &Caller) -> io::Result<Answer> {
        let real = caller.own("cwd").read_link()?;
        let seen = self.tree.seen(real.clone());
        if seen == real {
            return Ok(Answer::Continue);
        }
        let mut text = seen.into_os_string().into_vec();
        text.push(0);
        if text.len() as u64 > caller.argument(1) {
            return Err(Errno::RANGE.into());
        }
        Ok(Answer::Data(text.len() as i64, caller.argument(0), text))
    }
}
