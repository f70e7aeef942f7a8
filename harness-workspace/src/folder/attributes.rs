//! What a file takes over from the one that it replaces: its owner and its extended attributes.

use std::{fs::File, io, os::fd::OwnedFd};

use rustix::fs::{Gid, Uid, fchown, fstat};

use super::disk;

/// Makes `file` like what has this name in `parent`, as far as the system allows. A new file gets its folder's owner.
pub(super) fn inherit(file: &File, parent: &OwnedFd, name: &str) -> io::Result<()> {
    let owner = disk::stat(parent, name).or_else(|_| fstat(parent))?;
    let user = Some(Uid::from_raw(owner.st_uid));
    let group = Some(Gid::from_raw(owner.st_gid));
    // Only root may give a file away, but anyone may keep its group.
    let _ = fchown(file, user, group).or_else(|_| fchown(file, None, group));
    #[cfg(any(target_os = "linux", target_vendor = "apple"))]
    if disk::mode_of(&owner) & super::tree::KIND == super::tree::FILE
        && let Ok(old) = disk::open_file(parent, name)
    {
        copy_extended(&old, file);
    }
    Ok(())
}

#[cfg(any(target_os = "linux", target_vendor = "apple"))]
fn copy_extended(from: &File, to: &File) {
    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fsetxattr};

    /// Linux's limit, both for a value and for the list of names.
    const MAX_BYTES: usize = 64 << 10;
    /// These attributes sign or locate the old content, so they must not be copied.
    const CONTENT_ATTRIBUTES: [&[u8]; 4] = [
        b"security.capability",
        b"security.ima",
        b"security.evm",
        b"com.apple.decmpfs",
    ];

    let mut names = vec![0_u8; MAX_BYTES];
    let length = flistxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..length]
        .split(|byte| *byte == 0)
        .filter(|name| !name.is_empty() && !CONTENT_ATTRIBUTES.contains(name))
    {
        let mut value = vec![0_u8; MAX_BYTES];
        if let Ok(length) = fgetxattr(from, name, &mut value[..]) {
            let _ = fsetxattr(to, name, &value[..length], XattrFlags::empty());
        }
    }
}
