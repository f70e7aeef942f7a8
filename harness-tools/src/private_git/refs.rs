//! Reads refs from their files, and changes them under git's own locks.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use super::{
    dir::{Dir, bytes_of},
    names::{self, Kind},
    repository::Repository,
};
use crate::folder::{directory_of, os_path};

/// How long to wait for a lock that an editor's git may hold for a moment.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// Each ref's object name, or `ref: TARGET`, by the path of its loose file.
#[derive(Clone)]
pub(super) struct Refs(pub(super) BTreeMap<String, String>);

impl Refs {
    pub(super) fn read(dir: &Dir, repository: &Repository) -> io::Result<Self> {
        let own = &repository.own;
        let mut refs = BTreeMap::new();
        let is_ref = |path: &str| {
            names::is_listed(path, own)
                && (path.ends_with('/') || names::kind(path, own) == Some(Kind::Ref))
        };
        // Loose refs go first, since git packs a ref before it removes its file.
        for path in dir.list(&is_ref)?.into_keys() {
            if path != "packed-refs"
                && let Some(value) = dir.text(&path)?
            {
                refs.insert(path, value.trim_end().to_owned());
            }
        }
        for line in dir.text("packed-refs")?.unwrap_or_default().lines() {
            if let Some((object, name)) = line.split_once(' ')
                && name.starts_with("refs/")
            {
                refs.entry(name.into()).or_insert_with(|| object.into());
            }
        }
        Ok(Self(refs))
    }

    /// The object that a ref leads to.
    pub(super) fn resolve<'a>(&'a self, mut name: &'a str) -> Option<&'a String> {
        for _ in 0..5 {
            let value = self.0.get(name)?;
            match target(value) {
                Some(next) => name = next,
                None => return Some(value),
            }
        }
        None
    }

    /// Whether `name` and another ref would need the same path, one as a file and one as a directory.
    pub(super) fn clashes(&self, name: &str) -> bool {
        let inside = format!("{name}/");
        let next = self.0.range(inside.clone()..).next();
        next.is_some_and(|(other, _)| other.starts_with(&inside))
            || crate::folder::parents(name).any(|parent| self.0.contains_key(parent))
    }
}

/// What a symbolic ref names.
pub(super) fn target(value: &str) -> Option<&str> {
    value.strip_prefix("ref: ")
}

pub(super) fn is_object_name(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}

/// See git-check-ref-format(1).
pub(super) fn is_valid_name(name: &str) -> bool {
    let is_part =
        |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    name.split('/').all(is_part)
        && !name.contains(|c: char| c.is_ascii_control() || " ~^:?*[\\".contains(c))
        && !name.contains("..")
        && !name.contains("@{")
        && !name.ends_with('.')
}

/// Git's lock on one file, which becomes its next version.
pub(super) struct Lock {
    path: PathBuf,
    lock: Option<PathBuf>,
    file: File,
}

impl Lock {
    pub(super) fn take(common: &Path, name: &str) -> io::Result<Self> {
        let path = common.join(os_path(name));
        let lock = common.join(os_path(&format!("{name}.lock")));
        let began = Instant::now();
        loop {
            fs::create_dir_all(directory_of(&path))?;
            match File::create_new(&lock) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                file => {
                    return Ok(Self {
                        file: file?,
                        path,
                        lock: Some(lock),
                    });
                }
            }
            if began.elapsed() > LOCK_PATIENCE {
                let why = format!("another git process holds `{}`", lock.display());
                return Err(io::Error::other(why));
            }
            thread::sleep(Duration::from_millis(10));
        }
    }

    pub(super) fn commit(mut self, bytes: &[u8], like: Option<&File>) -> io::Result<()> {
        self.file.write_all(bytes)?;
        if let Some(like) = like {
            self.file.set_modified(like.metadata()?.modified()?)?;
        }
        self.file.sync_data()?;
        // Git leaves the directories of deleted refs behind.
        let _ = fs::remove_dir(&self.path);
        if let Some(lock) = &self.lock {
            fs::rename(lock, &self.path)?;
        }
        self.lock = None;
        Ok(())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.lock.as_ref().map(fs::remove_file);
    }
}

/// The line of `packed-refs` that has `name`.
fn packed_line<'a>(packed: &'a str, name: &str) -> Option<&'a str> {
    let has_name = |line: &&str| {
        line.trim_end()
            .split_once(' ')
            .is_some_and(|(_, it)| it == name)
    };
    packed.split_inclusive('\n').find(has_name)
}

/// Sets or removes a ref, unless it has changed from `old`.
pub(super) fn swap(
    common: &Path,
    name: &str,
    old: Option<&str>,
    new: Option<&str>,
) -> io::Result<()> {
    let dir = Dir::open(common)?;
    let lock = Lock::take(common, name)?;
    let current = match dir.text(name)? {
        Some(loose) => Some(loose.trim_end().to_owned()),
        None => packed_line(&dir.text("packed-refs")?.unwrap_or_default(), name)
            .and_then(|line| Some(line.split_once(' ')?.0.to_owned())),
    };
    if current.as_deref() != old {
        return Err(io::Error::other(format!("someone has just moved `{name}`")));
    }
    if let Some(new) = new {
        return lock.commit(&bytes_of(&format!("{new}\n")), None);
    }
    let packed_lock = Lock::take(common, "packed-refs")?;
    let packed = dir.text("packed-refs")?.unwrap_or_default();
    if let Some(line) = packed_line(&packed, name) {
        let mut is_removed = false;
        let rest = packed.split_inclusive('\n').filter(|other| {
            // A line that begins with `^` has the commit of the tag before it.
            is_removed = *other == line || (is_removed && other.starts_with('^'));
            !is_removed
        });
        packed_lock.commit(&bytes_of(&rest.collect::<String>()), None)?;
    }
    dir.remove(name)?;
    drop(lock);
    dir.remove_empty_parents(name);
    Ok(())
}
