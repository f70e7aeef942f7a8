//! The calls that only the caller itself can make: running a program, changing directory and watching a file.
//!
//! Where the view shows a file at another path, the call is restarted with the machine's path. None of this is needed
//! for safety: Landlock decides what can be run, and a directory gives no access to what is in it.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read},
    os::unix::ffi::OsStrExt,
};

use rustix::{
    fs::{self, AtFlags, CWD},
    io::Errno,
};

use super::{
    Answer, Broker, Caller, PathArguments, Place, calls::Follow, resolve::link_to, tree::Access,
};
use crate::shell::launch::Replacement;

/// How much of a script's first line Linux reads, and how many scripts may be each other's interpreter.
const SHEBANG_BYTES: u64 = 256;
const MAX_INTERPRETERS: usize = 4;
const MAX_ARGUMENTS: u64 = 1 << 18;

impl Broker {
    pub(super) fn enter(
        &self,
        caller: &Caller,
        at: PathArguments,
        follow: Follow,
    ) -> io::Result<Answer> {
        let place = self.place(caller, at, follow)?.existing()?;
        let real = match place.access {
            Access::Empty if !place.real.is_dir() => self.tree.stand_in(&place.path)?,
            _ if place.is_what_the_kernel_finds(caller, at, true) => return Ok(Answer::Continue),
            _ => place.real,
        };
        let real = self.tree.spelled(real);
        if caller.text(caller.argument(at.end() - 1))? == real {
            return Ok(Answer::Continue);
        }
        Ok(Answer::Restart(vec![(
            at.end() - 1,
            Replacement::Text(real),
        )]))
    }

    pub(super) fn execute(
        &self,
        caller: &Caller,
        at: PathArguments,
        follow: Follow,
    ) -> io::Result<Answer> {
        let mut program = runnable(self.place(caller, at, follow)?)?;
        let mut is_redirected = !program.is_what_the_kernel_finds(caller, at, true);
        // The kernel would look for a script's interpreter among the machine's files.
        let mut leading = vec![caller.text(caller.argument(at.end() - 1))?];
        let mut depth = 0;
        while let Some(words) = shebang(&program) {
            depth += 1;
            let interpreter = words
                .first()
                .filter(|_| depth <= MAX_INTERPRETERS)
                .ok_or(Errno::NOEXEC)?;
            program = runnable(self.resolve(
                caller,
                libc::AT_FDCWD,
                interpreter.as_ref(),
                Follow::Yes,
            )?)?;
            is_redirected |=
                !program.is_at(&link_to(caller, libc::AT_FDCWD).join(interpreter), true);
            leading.splice(..0, words);
        }
        if !is_redirected {
            return Ok(Answer::Continue);
        }
        let mut replaced = vec![(
            at.end() - 1,
            Replacement::Text(self.tree.spelled(program.real)),
        )];
        if depth > 0 {
            let list = caller.argument(at.end());
            let mut kept = Vec::new();
            for index in 0..MAX_ARGUMENTS {
                match caller.word(list.wrapping_add(8 * index))? {
                    0 => break,
                    pointer => kept.extend((index > 0).then_some(pointer)),
                }
            }
            replaced.push((at.end(), Replacement::List(leading, kept)));
        }
        Ok(Answer::Restart(replaced))
    }
}

fn runnable(place: Place) -> io::Result<Place> {
    let place = place.existing()?;
    if !place.found.as_ref().is_some_and(|found| found.is_file()) {
        return Err(Errno::ACCESS.into());
    }
    fs::accessat(CWD, &place.real, fs::Access::EXEC_OK, AtFlags::EACCESS)?;
    Ok(place)
}

/// The interpreter that a script names, and its one argument if it has one.
fn shebang(script: &Place) -> Option<Vec<OsString>> {
    let pinned = script.pin().ok()?;
    let is_file = fs::FileType::from_raw_mode(fs::fstat(&pinned.0).ok()?.st_mode).is_file();
    let file = is_file.then(|| File::open(pinned.path()).ok())??;
    let mut start = Vec::new();
    file.take(SHEBANG_BYTES).read_to_end(&mut start).ok()?;
    let line = start
        .strip_prefix(b"#!")?
        .split(|byte| *byte == b'\n')
        .next()?;
    let words = line.trim_ascii().splitn(2, |byte| b" \t".contains(byte));
    let words = words
        .map(<[u8]>::trim_ascii)
        .filter(|word| !word.is_empty());
    Some(words.map(|word| OsStr::from_bytes(word).into()).collect())
}
