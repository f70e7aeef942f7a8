//! Names of files as text, whatever their bytes.

use std::{
    borrow::Cow,
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
};

/// The bytes of a name that is not UTF-8 are carried as private-use characters from here on.
const STRAY: u32 = 0x10_FE00;

fn stray(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(STRAY)?).ok().filter(|byte| !byte.is_ascii())
}

/// A name as text, from which [`raw`] gets the same bytes back.
pub(crate) fn name_of(name: &OsStr) -> String {
    let carry = |byte: &u8| char::from_u32(u32::from(*byte) + if byte.is_ascii() { 0 } else { STRAY });
    let plain = name.to_str().filter(|name| name.is_ascii() || name.chars().all(|c| stray(c).is_none()));
    plain.map_or_else(|| name.as_bytes().iter().filter_map(carry).collect(), String::from)
}

pub(crate) fn raw(name: &str) -> Cow<'_, OsStr> {
    if name.is_ascii() {
        return OsStr::new(name).into();
    }
    let bytes = |c: char| stray(c).map_or_else(|| c.to_string().into_bytes(), |byte| vec![byte]);
    OsString::from_vec(name.chars().flat_map(bytes).collect()).into()
}

/// A path as text. Each of its names is as [`name_of`] has it.
pub(crate) fn path_of(path: &[u8]) -> String {
    path.split(|byte| *byte == b'/').map(|name| name_of(OsStr::from_bytes(name))).collect::<Vec<_>>().join("/")
}
