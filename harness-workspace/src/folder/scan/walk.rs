//! Brings the [nodes](Node) up to date with the metadata on disk.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    sync::atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use rayon_core::{Scope, ThreadPool};
use rustix::{fs::Stat, io::Errno};

use super::{
    fingerprint,
    node::{Look, Node},
};
use crate::folder::{
    Folder,
    build_output::{is_generated, may_be_output},
    disk, is_private, join,
    tree::{FILE, FOLDER, KIND, LINK},
    with_path,
};

const MAX_DEPTH: usize = 200;

pub(super) struct Walk<'a> {
    folder: &'a Folder,
    /// The file system's own time, in nanoseconds, before anything was looked at.
    began: i128,
    /// A walk that follows a few notices is cheaper without them.
    threads: Option<&'a ThreadPool>,
    /// Whether it has found a change that may have come with others of which there is no notice.
    suspects_more: AtomicBool,
    failure: Mutex<Option<io::Error>>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(folder: &'a Folder, began: i128, threads: Option<&'a ThreadPool>) -> Self {
        Self {
            folder,
            began,
            threads,
            suspects_more: AtomicBool::new(false),
            failure: Mutex::default(),
        }
    }

    /// Walks the tree, and says whether it [suspects more](Self::suspects_more).
    pub(super) fn root(self, node: &mut Node, dir: BorrowedFd) -> io::Result<bool> {
        if node.look == Look::Nothing {
            return Ok(false);
        }
        self.folder.monitor("");
        self.refresh(node, &rustix::fs::fstat(dir)?);
        match self.threads {
            Some(threads) => threads.install(|| self.folder(node, dir, ""))?,
            None => self.folder(node, dir, "")?,
        }
        let suspects_more = self.suspects_more.into_inner();
        self.failure.into_inner().map_or(Ok(suspects_more), Err)
    }

    /// Takes in new metadata, and forgets the hash unless the node is surely as it was.
    #[allow(
        clippy::useless_conversion,
        reason = "the fields' types differ between systems"
    )]
    fn refresh(&self, node: &mut Node, stat: &Stat) {
        let mode = disk::mode_of(stat);
        let mode = if mode & KIND == LINK { LINK } else { mode };
        let stamp = fingerprint(stat, self.began);
        node.inode = stat.st_ino.into();
        node.links = stat.st_nlink.into();
        node.is_uncounted = false;
        if stamp == 0 || stamp != node.stamp || mode != node.mode {
            node.mode = mode;
            node.size = stat.st_size as u64;
            node.stamp = stamp;
            node.hash = None;
        }
    }

    fn folder(&self, node: &mut Node, dir: BorrowedFd, path: &str) -> io::Result<()> {
        // A folder's own metadata changes whenever its names do.
        if node.hash.is_none() {
            let mut old = std::mem::take(&mut node.children).into_iter().peekable();
            for name in disk::names(dir)?
                .into_iter()
                .filter(|name| !is_private(name))
            {
                while old.next_if(|child| child.name < name).is_some() {}
                node.children
                    .push(old.next_if(|child| child.name == name).unwrap_or(Node {
                        name,
                        ..Node::default()
                    }));
            }
        }
        if node.look == Look::Everything {
            for child in &mut node.children {
                child.look = Look::Everything;
            }
        }
        let listed = |children: &[Node]| {
            children
                .iter()
                .map(|child| child.mode != 0)
                .collect::<Vec<_>>()
        };
        let before = listed(&node.children);
        if self.threads.is_some() {
            rayon_core::in_place_scope(|scope| {
                for children in node.children.chunks_mut(256) {
                    scope.spawn(move |scope| {
                        children
                            .iter_mut()
                            .for_each(|child| self.child(child, dir, path, Some(scope)))
                    });
                }
            });
        } else {
            let noticed = node
                .children
                .iter_mut()
                .filter(|it| it.look != Look::Nothing);
            noticed.for_each(|child| self.child(child, dir, path, None));
        }
        let is_stale = |child: &Node| child.mode != 0 && child.hash.is_none();
        if node.children.iter().any(is_stale) || before != listed(&node.children) {
            node.hash = None;
        }
        let looks = node.children.iter().map(|child| child.look);
        node.look = looks.max().unwrap_or(Look::Nothing).min(Look::Itself);
        Ok(())
    }

    fn child<'s>(
        &'s self,
        node: &'s mut Node,
        dir: BorrowedFd<'s>,
        parent: &'s str,
        scope: Option<&Scope<'s>>,
    ) {
        let stat = match disk::stat(dir, &node.name) {
            Ok(stat) => stat,
            Err(Errno::NOENT | Errno::ACCESS) => return node.leave_out(),
            Err(error) => return self.fail(&join(parent, &node.name), error.into()),
        };
        match disk::mode_of(&stat) & KIND {
            FILE | LINK if !self.folder.0.counts.skips(parent, &node.name) => {
                let links = node.links;
                self.refresh(node, &stat);
                node.children.clear();
                node.look = Look::Nothing;
                // A write through another name has no notice under this one, and nor has a new name.
                if node.links > 1 {
                    node.look = Look::Itself;
                    self.suspects_more
                        .fetch_or(node.links > links, Ordering::Relaxed);
                }
            }
            FOLDER => {
                let mut enter = move || {
                    let path = join(parent, &node.name);
                    self.subfolder(node, &stat, dir, &path)
                        .unwrap_or_else(|error| self.fail(&path, error));
                };
                match scope {
                    Some(scope) => scope.spawn(move |_| enter()),
                    None => enter(),
                }
            }
            _ => node.leave_out(),
        }
    }

    fn subfolder(
        &self,
        node: &mut Node,
        stat: &Stat,
        parent: BorrowedFd,
        path: &str,
    ) -> io::Result<()> {
        let counts = &self.folder.0.counts;
        let is_uncounted = !counts.folder(self.folder.root(), path);
        // The other readers of notices have to hear that a directory has come to count, or ceased to.
        let has_turned = if is_uncounted {
            node.mode & KIND == FOLDER
        } else {
            node.is_uncounted
        };
        self.suspects_more.fetch_or(has_turned, Ordering::Relaxed);
        if is_uncounted || path.matches('/').count() >= MAX_DEPTH {
            node.leave_out();
            node.is_uncounted = is_uncounted;
        } else {
            self.enter(node, stat, parent, path)?;
        }
        // That can depend on files anywhere, until the directory is marked as having counted.
        if node.children.is_empty() && may_be_output(path) && !is_generated(&node.name) {
            node.look = Look::Itself;
        }
        Ok(())
    }

    fn enter(
        &self,
        node: &mut Node,
        stat: &Stat,
        parent: BorrowedFd,
        path: &str,
    ) -> io::Result<()> {
        self.folder.monitor(path);
        self.refresh(node, stat);
        match disk::open_folder(parent, &node.name) {
            Ok(dir) => {
                // Its names may have changed before it was monitored.
                self.refresh(node, &rustix::fs::fstat(&dir)?);
                self.folder(node, dir.as_fd(), path)?
            }
            Err(Errno::ACCESS | Errno::PERM) => {
                node.children.clear();
                node.look = Look::Nothing;
            }
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => node.leave_out(),
            Err(error) => return Err(error.into()),
        }
        if node.hash.is_none() && !node.children.is_empty() {
            self.folder.0.counts.mark_counted(path)
        } else {
            Ok(())
        }
    }

    fn fail(&self, path: &str, error: io::Error) {
        *self.failure.lock() = Some(with_path(path)(error));
    }
}
