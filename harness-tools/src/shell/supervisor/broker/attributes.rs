//! Changes a file's mode, owner, length, times or extended attributes. Landlock restricts none of these but the length.

use std::io;

use rustix::{
    fs::{self, AtFlags, CWD, Mode, OFlags, Timespec, Timestamps, XattrFlags},
    io::Errno,
};

use super::{
    Answer, Broker, Caller, PathArguments,
    calls::{Attribute, Follow},
    lookups::MAX_EXTENDED_BYTES,
};

impl Broker {
    pub(super) fn set(
        &self,
        caller: &Caller,
        at: PathArguments,
        follow: Follow,
        attribute: Attribute,
    ) -> io::Result<Answer> {
        let place = self.place(caller, at, follow)?.existing()?.writable()?;
        let pinned = place.pin()?;
        let path = pinned.path();
        let argument = |offset: usize| caller.argument(at.end() + offset);
        match attribute {
            Attribute::Mode => fs::chmod(&path, Mode::from_raw_mode(argument(0) as u32))?,
            Attribute::Owner => {
                let id = |offset| Some(argument(offset) as u32).filter(|id| *id != u32::MAX);
                std::os::unix::fs::chown(&path, id(0), id(1))?;
            }
            Attribute::Length => {
                if !fs::FileType::from_raw_mode(fs::fstat(&pinned.0)?.st_mode).is_file() {
                    return Err(if place.is_dir() {
                        Errno::ISDIR
                    } else {
                        Errno::INVAL
                    }
                    .into());
                }
                let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
                fs::ftruncate(fs::open(&path, flags, Mode::empty())?, argument(0))?;
            }
            Attribute::Times(unit) => {
                fs::utimensat(
                    CWD,
                    &path,
                    &times(caller, argument(0), unit)?,
                    AtFlags::empty(),
                )?;
            }
            Attribute::Extended => {
                if argument(2) > MAX_EXTENDED_BYTES {
                    return Err(Errno::TOOBIG.into());
                }
                let value = caller.read(argument(1), argument(2))?;
                let flags = XattrFlags::from_bits_retain(argument(3) as u32);
                fs::setxattr(&path, caller.text(argument(0))?, &value, flags)?;
            }
            Attribute::NoExtended => fs::removexattr(&path, caller.text(argument(0))?)?,
        }
        Ok(Answer::DONE)
    }
}

fn times(caller: &Caller, address: u64, unit: Option<i64>) -> io::Result<Timestamps> {
    let time = |index: u64| {
        if address == 0 {
            return Ok(Timespec {
                tv_sec: 0,
                tv_nsec: fs::UTIME_NOW,
            });
        }
        let field = |index: u64| {
            caller
                .word(address.wrapping_add(8 * index))
                .map(u64::cast_signed)
        };
        Ok::<_, io::Error>(match unit {
            Some(unit) => Timespec {
                tv_sec: field(2 * index)?,
                tv_nsec: field(2 * index + 1)?.saturating_mul(unit),
            },
            None => Timespec {
                tv_sec: field(index)?,
                tv_nsec: 0,
            },
        })
    };
    Ok(Timestamps {
        last_access: time(0)?,
        last_modification: time(1)?,
    })
}
