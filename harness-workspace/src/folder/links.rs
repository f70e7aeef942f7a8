//! Remembers which files were hard links of each other, and joins them again after a restore.
//!
//! A saved state does not say so, since equal files must have equal fingerprints.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

use blake3::Hash;
use rustix::fs::{AtFlags, linkat, renameat, unlinkat};
use serde::{Deserialize, Serialize};

use super::{
    Folder,
    disk::{self, os_path},
    tree::Version,
};

/// A checkpoint saved `path` in this version, as one of `links` names of `inode`.
#[derive(Serialize, Deserialize)]
pub(super) struct Link {
    pub(super) path: String,
    pub(super) version: String,
    pub(super) inode: u64,
    pub(super) links: u64,
}

impl Folder {
    fn links_file(&self) -> PathBuf {
        self.0.store.dir.join("links")
    }

    pub(super) fn note_links(&self, links: &[Link]) -> io::Result<()> {
        if links.is_empty() || self.origin().is_some() {
            return Ok(());
        }
        let mut file = File::options()
            .append(true)
            .create(true)
            .open(self.links_file())?;
        file.write_all(&lines(links)?)
    }

    /// What is known of each path in each version. A file that has only lost one of its names still counts as linked.
    pub(super) fn links(&self) -> Vec<Link> {
        let bytes = fs::read(self.links_file()).unwrap_or_default();
        let lines = bytes.split(|byte| *byte == b'\n');
        let mut latest = HashMap::<_, Link>::new();
        for mut link in lines.filter_map(|line| serde_json::from_slice::<Link>(line).ok()) {
            let key = (link.path.clone(), link.version.clone());
            if let Some(earlier) = latest.get(&key).filter(|it| it.inode == link.inode) {
                link.links = link.links.max(earlier.links);
            }
            latest.insert(key, link);
        }
        latest.into_values().filter(|link| link.links > 1).collect()
    }

    pub(super) fn prune_links(&self, needed: &HashSet<Hash>) -> io::Result<()> {
        let mut links = self.links();
        links.retain(|link| Version::hash_in(&link.version).is_some_and(|it| needed.contains(&it)));
        let staging = self.0.store.part("staged")?;
        disk::write_durably(&lines(&links)?, &staging, &self.links_file())
    }

    /// Whether the path has the version that it had as this link.
    fn is_as(&self, link: &Link) -> bool {
        let now = disk::version_at(self.root(), &link.path, None);
        now.is_ok_and(|now| now.is_some_and(|now| now.to_string() == link.version))
    }

    /// Joins the files that have just been `restored` to those that they were hard links of.
    pub(super) fn relink(&self, restored: &HashSet<String>) {
        let mut files = HashMap::<_, Vec<_>>::new();
        let links = self.links();
        for link in &links {
            files
                .entry((link.inode, &link.version))
                .or_default()
                .push(link);
        }
        for names in files.into_values() {
            let (mut new, old): (Vec<&Link>, Vec<_>) = names
                .into_iter()
                .partition(|link| restored.contains(&link.path));
            new.retain(|link| self.is_as(link));
            if new.is_empty() {
                continue;
            }
            let is_original = |link: &&&Link| {
                self.metadata(&link.path)
                    .is_some_and(|it| it.ino() == link.inode)
                    && self.is_as(link)
            };
            let first = old.iter().find(is_original).unwrap_or(&new[0]);
            for link in new.iter().filter(|link| link.path != first.path) {
                // A link that cannot be made is found by `split_links`.
                let _ = self.link_over(&first.path, &link.path);
            }
        }
    }

    fn link_over(&self, from: &str, to: &str) -> io::Result<()> {
        let parent = |path| disk::parent(self.root(), path, false);
        let (Some((from_parent, from)), Some((parent, to))) = (parent(from)?, parent(to)?) else {
            return Ok(());
        };
        let staged = format!(".staged-{}", disk::unique()?);
        linkat(
            from_parent,
            &*os_path(from),
            &parent,
            &staged,
            AtFlags::empty(),
        )?;
        let renamed = renameat(&parent, &staged, &parent, &*os_path(to));
        // A rename does nothing if the two are one file already.
        let _ = unlinkat(&parent, &staged, AtFlags::empty());
        Ok(renamed?)
    }

    /// Those of `paths` that have fewer hard links than they had when their present version was saved.
    pub(super) fn with_fewer_links(&self, paths: &HashSet<String>) -> Vec<String> {
        let is_split = |link: &Link| {
            paths.contains(&link.path)
                && self
                    .metadata(&link.path)
                    .is_some_and(|it| it.nlink() < link.links)
                && self.is_as(link)
        };
        let links = self.links().into_iter();
        let mut split: Vec<_> = links.filter(is_split).map(|link| link.path).collect();
        split.sort();
        split
    }
}

fn lines(links: &[Link]) -> io::Result<Vec<u8>> {
    // The first line end closes a line that a crash has cut short.
    let mut lines = b"\n".to_vec();
    for link in links {
        serde_json::to_writer(&mut lines, link)?;
        lines.push(b'\n');
    }
    Ok(lines)
}
