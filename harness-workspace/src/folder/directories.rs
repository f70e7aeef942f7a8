//! Makes and removes the folders themselves, so that an undo leaves no empty one behind and loses none.

use std::{io, os::fd::OwnedFd};

use rustix::fs::{AtFlags, chmodat, fchmod, unlinkat};

use super::{
    Folder,
    disk::{self, os_path},
    tree::{FOLDER, KIND, Version},
};

const OWNER: u32 = 0o700;

impl Folder {
    pub(super) fn folder_version(&self, path: &str) -> io::Result<Option<Version>> {
        let Some((parent, name)) = disk::parent(self.root(), path, false)? else {
            return Ok(None);
        };
        let mode = disk::present(disk::stat(parent, name))?.map(|found| disk::mode_of(&found));
        Ok(mode
            .filter(|mode| mode & KIND == FOLDER)
            .map(Version::of_folder))
    }

    /// Lets files be put back in a folder that the work locked.
    pub(super) fn unlock_folder(&self, path: &str, version: Version) -> io::Result<()> {
        let locked =
            disk::parent(self.root(), path, false)?.filter(|_| version.mode & OWNER != OWNER);
        locked.map_or(Ok(()), |(parent, name)| {
            set_mode(&parent, name, version.mode | OWNER)
        })
    }

    /// A folder that still holds something stays, and so does a file that has taken a folder's name.
    pub(super) fn set_folder(&self, path: &str, to: Option<Version>) -> io::Result<()> {
        let is_there = disk::parent(self.root(), &format!("{path}/"), to.is_some())?.is_some();
        match (
            disk::parent(self.root(), path, false)?.filter(|_| is_there),
            to,
        ) {
            (Some((parent, name)), Some(version)) => set_mode(&parent, name, version.mode)?,
            (Some((parent, name)), None) => {
                let _ = unlinkat(parent, &*os_path(name), AtFlags::REMOVEDIR);
            }
            (None, _) => {}
        }
        Ok(())
    }
}

fn set_mode(parent: &OwnedFd, name: &str, mode: u32) -> io::Result<()> {
    match disk::open_folder(parent, name) {
        Err(rustix::io::Errno::ACCESS) => chmodat(
            parent,
            &*os_path(name),
            disk::permissions(mode),
            AtFlags::empty(),
        )?,
        folder => fchmod(folder?, disk::permissions(mode))?,
    }
    Ok(())
}
