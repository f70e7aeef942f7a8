//! Converts paths to text and back without loss, even if they are not UTF-8.

use std::{
    borrow::Cow,
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
};

/// The bytes of a name that is not UTF-8 are carried as private-use characters from here on.
const STRAY: u32 = 0x10_FE00;

fn stray(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(STRAY)?)
        .ok()
        .filter(|byte| !byte.is_ascii())
}

/// A name or path as text, from which [`os_path`] gets the same bytes back. No name changes how another is spelled.
pub fn path_text(path: &OsStr) -> String {
    let carry =
        |byte: &u8| char::from_u32(u32::from(*byte) + if byte.is_ascii() { 0 } else { STRAY });
    let name = |name: &[u8]| {
        plain(name).map_or_else(|| name.iter().filter_map(carry).collect(), String::from)
    };
    let path = path.as_bytes();
    plain(path).map_or_else(
        || {
            path.split_inclusive(|byte| *byte == b'/')
                .map(name)
                .collect()
        },
        String::from,
    )
}

fn plain(name: &[u8]) -> Option<&str> {
    str::from_utf8(name)
        .ok()
        .filter(|name| name.is_ascii() || name.chars().all(|c| stray(c).is_none()))
}

/// The path that [`path_text`] turned into `name`.
pub fn os_path(name: &str) -> Cow<'_, OsStr> {
    if name.is_ascii() {
        return OsStr::new(name).into();
    }
    let bytes = |c: char| stray(c).map_or_else(|| c.to_string().into_bytes(), |byte| vec![byte]);
    OsString::from_vec(name.chars().flat_map(bytes).collect()).into()
}
