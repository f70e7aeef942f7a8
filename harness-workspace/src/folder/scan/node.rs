//! The tree as it was last seen, with what is known of each file.

use std::{
    collections::HashSet,
    io,
    os::fd::{AsFd, BorrowedFd},
};

use blake3::Hash;

use crate::folder::{
    disk, join,
    links::Link,
    store::Pack,
    tree::{FILE, FOLDER, KIND, Version},
    with_path,
};

#[derive(Default)]
pub(super) struct Node {
    pub(super) name: String,
    /// Zero for what is gone or does not count.
    pub(super) mode: u32,
    pub(super) size: u64,
    pub(super) inode: u64,
    pub(super) links: u64,
    /// Its [fingerprint](super::fingerprint).
    pub(super) stamp: u64,
    /// `None` when it has to be computed again.
    pub(super) hash: Option<Hash>,
    pub(super) look: Look,
    /// Whether it is a directory that does not count.
    pub(super) is_uncounted: bool,
    /// In order of name.
    pub(super) children: Vec<Node>,
}

/// What the next walk has to look at.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Look {
    Nothing,
    /// The node, and those of its children that say so.
    Itself,
    #[default]
    Everything,
}

/// What a checkpoint adds to the store.
pub(super) struct Saving<'a> {
    pub(super) pack: Pack<'a>,
    /// The paths that have had several hard links.
    pub(super) linked: &'a mut HashSet<String>,
    pub(super) links: Vec<Link>,
}

impl Node {
    fn position(&self, name: &str) -> Option<usize> {
        let found = self
            .children
            .binary_search_by(|it| it.name.as_str().cmp(name));
        found.ok()
    }

    pub(super) fn find(&self, path: &str) -> Option<&Self> {
        path.split('/')
            .try_fold(self, |node, name| node.children.get(node.position(name)?))
    }

    /// Leads the next walk to `path`. If that is new, its directory is listed again. Returns the last node on the way.
    pub(super) fn notice(&mut self, path: &str, is_directory: bool) -> &mut Self {
        let mut node = self;
        for name in path.split('/') {
            node.look = node.look.max(Look::Itself);
            let Some(at) = node.position(name) else {
                node.stamp = 0;
                return node;
            };
            node = &mut node.children[at];
        }
        node.look = node.look.max(if is_directory {
            Look::Everything
        } else {
            Look::Itself
        });
        node
    }

    pub(super) fn leave_out(&mut self) {
        *self = Self {
            look: Look::Nothing,
            name: std::mem::take(&mut self.name),
            ..Self::default()
        };
    }

    /// How many files have to be read, and their size.
    pub(super) fn unsaved_size(&self) -> (u64, u64) {
        match self.mode & KIND {
            _ if self.hash.is_some() || self.mode == 0 => (0, 0),
            FOLDER => self
                .children
                .iter()
                .map(Self::unsaved_size)
                .fold((0, 0), |a, b| (a.0 + b.0, a.1.saturating_add(b.1))),
            _ => (1, self.size),
        }
    }

    pub(super) fn largest_path(&self) -> String {
        let child = self
            .children
            .iter()
            .max_by_key(|child| child.unsaved_size().1);
        child.map_or_else(
            || self.name.clone(),
            |child| join(&self.name, &child.largest_path()),
        )
    }

    /// Saves what is new in this folder.
    pub(super) fn save(
        &mut self,
        dir: BorrowedFd,
        path: &str,
        saving: &mut Saving,
    ) -> io::Result<Hash> {
        if let Some(hash) = self.hash {
            return Ok(hash);
        }
        let mut listing = Vec::new();
        for child in self.children.iter_mut().filter(|child| child.mode != 0) {
            if child.hash.is_none() {
                child.save_in(dir, &join(path, &child.name), saving)?;
            }
            child.hash.inspect(|&hash| {
                Version {
                    mode: child.mode,
                    hash,
                }
                .list(&child.name, &mut listing)
            });
        }
        Ok(*self.hash.insert(saving.pack.add_listing(&listing)?))
    }

    fn save_in(&mut self, parent: BorrowedFd, path: &str, saving: &mut Saving) -> io::Result<()> {
        if self.mode & KIND != FOLDER {
            match disk::version(parent, &self.name, Some(&mut saving.pack))
                .map_err(with_path(path))?
            {
                Some(version) => {
                    self.mode = version.mode;
                    self.hash = Some(version.hash);
                    if version.is(FILE) && (self.links > 1 || saving.linked.contains(path)) {
                        saving.linked.insert(path.into());
                        saving.links.push(Link {
                            path: path.into(),
                            version: version.to_string(),
                            inode: self.inode,
                            links: self.links,
                        });
                    }
                }
                None => self.leave_out(),
            }
        } else if self.children.is_empty() {
            self.hash = Some(saving.pack.add(&[])?);
        } else {
            match disk::present(disk::open_folder(parent, &self.name)).map_err(with_path(path))? {
                Some(dir) => drop(self.save(dir.as_fd(), path, saving)?),
                None => self.leave_out(),
            }
        }
        Ok(())
    }

    pub(super) fn write(&self, to: &mut Vec<u8>) {
        let numbers = [
            self.mode.into(),
            self.stamp,
            self.name.len() as u64,
            self.children.len() as u64,
        ];
        to.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
        to.extend(self.hash.map_or([0; 32], Into::into));
        to.extend(self.name.as_bytes());
        self.children.iter().for_each(|child| child.write(to));
    }

    pub(super) fn read(from: &mut &[u8]) -> Option<Self> {
        let mut number = || Some(u64::from_le_bytes(from.split_off(..8)?.try_into().ok()?));
        let mode = number()? as u32;
        let stamp = number()?;
        let name = number()? as usize;
        let children = number()?;
        let hash = Hash::from_slice(from.split_off(..32)?)
            .ok()
            .filter(|_| mode != 0);
        let name = str::from_utf8(from.split_off(..name)?).ok()?.to_owned();
        let children = (0..children)
            .map(|_| Self::read(from))
            .collect::<Option<_>>()?;
        Some(Self {
            name,
            mode,
            stamp,
            hash,
            children,
            ..Self::default()
        })
    }
}
