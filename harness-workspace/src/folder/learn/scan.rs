//! Finds a folder's credential files and git-ignored files. It lists and reads again only what has changed.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs, io,
    os::unix::fs::MetadataExt,
    path::Path,
};

use super::{MAX_FILE_BYTES, Store};
use crate::{
    Cursor, Folder,
    folder::{ignored::Ignored, stamp::Stamp},
    is_credential, is_private, os_path, parents, path_text,
};

const MAX_DEPTH: usize = 200;
/// An ignored directory with more entries holds data, and only its credential files are read.
const MAX_IGNORED_ENTRIES: usize = 200;
/// How many levels of ignored directories are entered.
const MAX_IGNORED_DEPTH: usize = 3;
/// How many ignored files and directories are looked at in all, those nearest to the root first.
const MAX_IGNORED: usize = 5000;

#[derive(Default)]
pub(super) struct Scan {
    /// Of the ignore files that lie outside the directories which are listed.
    outer_rules: Vec<Stamp>,
    root: Directory,
    cursor: Cursor,
    ignored: Ignored,
    /// The files that can change under another name, and so without notice.
    links: BTreeSet<String>,
}

#[derive(Default)]
struct Directory {
    stamp: Stamp,
    /// Of its `.gitignore`, if it has one.
    rules: Option<Stamp>,
    /// How many ignored directories lead here, this one included.
    ignored_depth: usize,
    /// Whether no notice has come of anything in or below it since it was looked at.
    is_quiet: bool,
    files: BTreeMap<String, Stamp>,
    children: BTreeMap<String, Directory>,
}

impl Scan {
    /// Learns from each such file that is new or has changed.
    pub(super) fn changed(&mut self, folder: &Folder, store: &mut Store) -> io::Result<()> {
        let root = folder.root();
        let outer = root
            .ancestors()
            .flat_map(|above| [".gitignore", ".git/info/exclude"].map(|name| above.join(name)));
        let mut has_new_rules = false;
        self.outer_rules
            .resize(2 * root.ancestors().count(), Stamp::default());
        for (file, stamp) in outer.zip(&mut self.outer_rules) {
            has_new_rules |= stamp.renew(&file);
        }

        let notices = folder.notices(&mut self.cursor).filter(|_| !has_new_rules);
        self.ignored.outdate(notices.as_ref());
        let is_full = notices.is_none();
        for (path, is_directory) in notices.unwrap_or_default() {
            self.root.notice(&path, is_directory);
        }
        self.links.retain(|path| is_link(&root.join(os_path(path))));
        for path in &self.links {
            self.root.notice(path, false);
        }
        let mut room = MAX_IGNORED;
        let is_due = is_full || !self.root.is_quiet;
        let start = is_due.then_some((String::new(), &mut self.root, has_new_rules));
        let mut queue = VecDeque::from_iter(start);
        while let Some((prefix, directory, mut has_new_rules)) = queue.pop_front() {
            if directory.ignored_depth > 0 && !take_one(&mut room) {
                continue;
            }
            directory.is_quiet = true;
            folder.monitor(prefix.trim_end_matches('/'));
            let place = root.join(os_path(&prefix));
            let has_changed = directory.stamp.renew(&place);
            if has_changed && directory.rules.is_none() && place.join(".gitignore").exists() {
                directory.rules = Some(Stamp::default());
            }
            has_new_rules |= directory
                .rules
                .as_mut()
                .is_some_and(|rules| rules.renew(&place.join(".gitignore")));
            if has_changed || has_new_rules {
                directory.list(folder, &prefix, &mut self.ignored);
            }
            for (path, stamp) in &mut directory.files {
                if (is_credential(path) || take_one(&mut room))
                    && stamp.renew(&root.join(os_path(path)))
                {
                    self.links
                        .extend(is_link(&root.join(os_path(path))).then(|| path.clone()));
                    // A link is followed inside the folder only.
                    let bytes = folder
                        .resolve(path)
                        .and_then(|real| folder.read_blocking(&real, MAX_FILE_BYTES));
                    store.learn(path, &bytes.ok().flatten().unwrap_or_default())?;
                }
            }
            queue.extend(
                directory
                    .children
                    .iter_mut()
                    .filter(|(_, child)| is_full || has_new_rules || !child.is_quiet)
                    .map(|(path, child)| (format!("{path}/"), child, has_new_rules)),
            );
        }
        Ok(())
    }
}

fn is_link(path: &Path) -> bool {
    path.symlink_metadata()
        .is_ok_and(|found| found.is_symlink() || found.nlink() > 1)
}

fn take_one(room: &mut usize) -> bool {
    let has_room = *room > 0;
    *room = room.saturating_sub(1);
    has_room
}

impl Directory {
    /// Leads the next search to `path`.
    fn notice(&mut self, path: &str, is_directory: bool) {
        let mut directory = self;
        directory.is_quiet = false;
        for parent in parents(path) {
            let Some(child) = directory.children.get_mut(parent) else {
                return;
            };
            directory = child;
            directory.is_quiet = false;
        }
        if is_directory {
            directory.children.remove(path);
            directory.stamp = Stamp::default();
        }
    }

    fn list(&mut self, folder: &Folder, prefix: &str, ignored: &mut Ignored) {
        let entries: Vec<_> = fs::read_dir(folder.root().join(os_path(prefix)))
            .into_iter()
            .flatten()
            .flatten()
            .collect();
        let is_data = self.ignored_depth > 0 && entries.len() > MAX_IGNORED_ENTRIES;
        let mut files = std::mem::take(&mut self.files);
        let mut children = std::mem::take(&mut self.children);
        for entry in entries {
            let path = format!("{prefix}{}", path_text(&entry.file_name()));
            let is_directory = entry.file_type().is_ok_and(|kind| kind.is_dir());
            let is_ignored =
                self.ignored_depth > 0 || ignored.matches(folder.root(), &path, is_directory);
            if !is_directory && (is_credential(&path) || (is_ignored && !is_data)) {
                let stamp = files.remove(&path).unwrap_or_default();
                self.files.insert(path, stamp);
            } else if is_directory
                && !is_data
                && !is_private(&path)
                && folder.counts_directory(&path)
            {
                let ignored_depth = if is_ignored {
                    self.ignored_depth + 1
                } else {
                    0
                };
                if ignored_depth <= MAX_IGNORED_DEPTH && path.matches('/').count() < MAX_DEPTH {
                    let child = children.remove(&path).unwrap_or_default();
                    self.children.insert(
                        path,
                        Self {
                            ignored_depth,
                            ..child
                        },
                    );
                }
            }
        }
    }
}
