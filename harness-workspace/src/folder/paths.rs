//! Resolves the paths that a model names, and keeps them inside the folder.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use super::{Folder, invalid};
use crate::{RULE_FILES, is_private, is_protected, os_path, path_text};

const MAX_LINKS: usize = 40;

/// Refuses a path that is not plainly inside the folder.
pub(super) fn check(path: &str) -> io::Result<()> {
    if path.split('/').any(|part| matches!(part, "" | "." | ".."))
        || path.contains('\0')
        || is_private(path)
    {
        return Err(invalid(format!(
            "{path:?} is not the path of a file in the workspace"
        )));
    }
    Ok(())
}

impl Folder {
    /// The path from the folder's root to an entry that a [walk](crate::walk) has found.
    pub fn relative(&self, entry: &ignore::DirEntry) -> String {
        path_text(
            entry
                .path()
                .strip_prefix(self.root())
                .unwrap_or(entry.path())
                .as_os_str(),
        )
    }

    /// Where a path leads, relative to the root and with every link followed. The root itself is `""`.
    ///
    /// The path need not exist. One that leads outside is an error of kind `PermissionDenied`.
    pub fn resolve(&self, path: &str) -> io::Result<String> {
        if path.len() > 4096 || path.contains('\0') {
            return Err(invalid("That is not a path."));
        }
        let outside = || {
            let why =
                format!("`{path}` is outside the workspace. Use a path relative to its root.");
            io::Error::new(io::ErrorKind::PermissionDenied, why)
        };
        let mut real = PathBuf::new();
        let mut rest = PathBuf::from(&*os_path(path));
        let mut links = 0;
        loop {
            if rest.is_absolute() {
                let mut roots = [Some(self), self.0.origin.as_ref()].into_iter().flatten();
                rest = roots
                    .find_map(|folder| rest.strip_prefix(folder.root()).ok())
                    .ok_or_else(outside)?
                    .into();
                real.clear();
            }
            let mut parts = rest.components();
            let mut link = PathBuf::new();
            match parts.next() {
                None => return Ok(path_text(real.as_os_str())),
                Some(Component::ParentDir) if !real.pop() => return Err(outside()),
                Some(Component::Normal(name)) => {
                    match fs::read_link(self.root().join(&real).join(name)) {
                        Ok(_) if links == MAX_LINKS => {
                            return Err(invalid(format!("`{path}` is a loop of links.")));
                        }
                        Ok(target) => {
                            link = target;
                            links += 1;
                        }
                        Err(_) => real.push(name),
                    }
                }
                Some(_) => {}
            }
            rest = link.join(parts.as_path());
        }
    }

    /// Whether a resolved path is protected, or is what a protected link at the top level leads to.
    pub fn protects(&self, path: &str) -> bool {
        let leads_here = |name: &&str| {
            self.resolve(name)
                .is_ok_and(|real| Path::new(path).starts_with(real))
        };
        is_protected(path) || RULE_FILES.iter().chain(&[".ai"]).any(leads_here)
    }
}
