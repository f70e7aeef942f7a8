//! A saved state is a tree of hashes, one object for each folder, so that two states share all they have in
//! common and comparing them costs only as much as they differ.

use std::{ffi::CStr, fmt, io, str::FromStr};

use blake3::Hash;
use harness_core::workspace::{Change, Checkpoint};

use super::{invalid, join, store::Objects};

pub(super) const KIND: u32 = 0o170_000;
pub(super) const FILE: u32 = 0o100_000;
pub(super) const FOLDER: u32 = 0o040_000;
pub(super) const LINK: u32 = 0o120_000;

/// A file, link or folder as it once was: its kind and permissions, and the hash of its content.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Version {
    pub(super) mode: u32,
    pub(super) hash: Hash,
}

impl Version {
    pub(super) fn is(&self, kind: u32) -> bool {
        self.mode & KIND == kind
    }

    /// A folder by itself, whatever it holds.
    pub(super) fn of_folder(mode: u32) -> Self {
        Self {
            mode,
            hash: Hash::from_bytes([0; 32]),
        }
    }

    /// A change's versions before and after.
    pub(super) fn sides(change: &Change) -> io::Result<[Option<Self>; 2]> {
        let [before, after] =
            [&change.before, &change.after].map(|name| name.as_deref().map(str::parse).transpose());
        Ok([before?, after?])
    }

    /// The hash of the content, if `name` is a version's.
    pub(super) fn hash_in(name: &str) -> Option<Hash> {
        name.parse().ok().map(|version: Self| version.hash)
    }

    /// Adds this version to a folder's object.
    pub(super) fn list(&self, name: &str, listing: &mut Vec<u8>) {
        listing.extend_from_slice(&self.mode.to_le_bytes());
        listing.extend_from_slice(self.hash.as_bytes());
        listing.extend_from_slice(name.as_bytes());
        listing.push(0);
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:o}:{}", self.mode, self.hash)
    }
}

impl FromStr for Version {
    type Err = io::Error;

    fn from_str(name: &str) -> io::Result<Self> {
        let parse = |(mode, hash): (&str, &str)| {
            Some(Self {
                mode: u32::from_str_radix(mode, 8).ok()?,
                hash: hash.parse().ok()?,
            })
        };
        let version = name
            .split_once(':')
            .and_then(parse)
            .filter(|v| v.is(FILE) || v.is(LINK) || v.is(FOLDER));
        version.ok_or_else(|| invalid(format!("{name:?} is not the version of a file")))
    }
}

/// The name of `version` with the permissions of `like`, made executable or not.
pub fn with_mode(
    version: &str,
    like: Option<String>,
    executable: Option<bool>,
) -> io::Result<String> {
    let version: Version = version.parse()?;
    let mode = like.map_or(Ok(version), |like| like.parse())?.mode;
    let mode = executable.map_or(mode, |yes| {
        if yes {
            mode | (mode & 0o444) >> 2
        } else {
            mode & !0o111
        }
    });
    Ok(Version { mode, ..version }.to_string())
}

pub(super) fn checkpoint(state: Hash) -> Checkpoint {
    Checkpoint(state.to_hex().as_str().into())
}

pub(super) fn state(checkpoint: &Checkpoint) -> io::Result<Hash> {
    hash(&checkpoint.0)
}

pub(super) fn hash(state: &str) -> io::Result<Hash> {
    state
        .parse()
        .map_err(|_| invalid(format!("{state:?} is not a checkpoint of a folder")))
}

pub(super) fn entries(objects: &Objects, folder: &Hash) -> io::Result<Vec<(String, Version)>> {
    let listing = objects.read(folder)?;
    let entries = parse(&listing)?.into_iter();
    Ok(entries.map(|(name, it)| (name.to_owned(), it)).collect())
}

/// The entries of a folder's object, which are in order of name.
fn parse(mut listing: &[u8]) -> io::Result<Vec<(&str, Version)>> {
    let mut entries = Vec::new();
    while !listing.is_empty() {
        entries
            .push(next_entry(&mut listing).ok_or_else(|| invalid("that is not a saved folder"))?);
    }
    Ok(entries)
}

fn next_entry<'a>(listing: &mut &'a [u8]) -> Option<(&'a str, Version)> {
    let (mode, rest) = listing.split_first_chunk()?;
    let (hash, rest) = rest.split_first_chunk()?;
    let name = CStr::from_bytes_until_nul(rest).ok()?.to_str().ok()?;
    *listing = rest.get(name.len() + 1..)?;
    let version = Version {
        mode: u32::from_le_bytes(*mode),
        hash: Hash::from_bytes(*hash),
    };
    Some((name, version))
}

/// A path, perhaps a folder's, that is not the same in two states.
pub(super) struct Difference {
    pub(super) path: String,
    pub(super) before: Option<Version>,
    pub(super) after: Option<Version>,
}

impl Difference {
    pub(super) fn of_folder(&self) -> Option<Change> {
        let folder = |version: Option<Version>| {
            Some(Version::of_folder(version.filter(|v| v.is(FOLDER))?.mode).to_string())
        };
        let before = folder(self.before);
        let after = folder(self.after);
        (before != after).then(|| Change {
            path: format!("{}/", self.path),
            before,
            after,
        })
    }

    pub(super) fn of_file(&self) -> Option<Change> {
        let file = |version: Option<Version>| {
            version
                .filter(|version| !version.is(FOLDER))
                .map(|v| v.to_string())
        };
        let before = file(self.before);
        let after = file(self.after);
        (before != after).then(|| Change {
            path: self.path.clone(),
            before,
            after,
        })
    }
}

/// Every difference, with each folder before what it holds.
pub(super) fn differences(
    objects: &Objects,
    from: Option<Hash>,
    to: Hash,
) -> io::Result<Vec<Difference>> {
    let mut found = Vec::new();
    let mut open = vec![(String::new(), [from, Some(to)])];
    while let Some((folder, sides)) = open.pop() {
        let [old, new] = sides.map(|side| side.map_or(Ok(Vec::new()), |hash| objects.read(&hash)));
        let listings = [old?, new?];
        let mut old = parse(&listings[0])?.into_iter().peekable();
        let mut new = parse(&listings[1])?.into_iter().peekable();
        while let Some(name) = [old.peek(), new.peek()]
            .into_iter()
            .flatten()
            .map(|(name, _)| *name)
            .min()
        {
            let before = old.next_if(|(next, _)| *next == name).map(|(_, it)| it);
            let after = new.next_if(|(next, _)| *next == name).map(|(_, it)| it);
            if before == after {
                continue;
            }
            let path = join(&folder, name);
            let inside = [before, after]
                .map(|version| version.filter(|version| version.is(FOLDER)).map(|v| v.hash));
            if inside[0] != inside[1] {
                open.push((path.clone(), inside));
            }
            found.push(Difference {
                path,
                before,
                after,
            });
        }
    }
    found.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(found)
}
