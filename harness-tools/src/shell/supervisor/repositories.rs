//! Takes away each `.git` that a command makes below the top level. Undo would not see it, and the user's own git would
//! obey its settings, which can name a program to run.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use crate::{
    Folder,
    folder::{create_private_dir, path_text},
    shell::sandbox::Sandbox,
};

pub(super) struct NewRepositories {
    /// What the command cannot change, which includes every repository that was there before.
    frozen: Vec<PathBuf>,
    /// Each `.git` that the command has named, and each path to or from which it has moved something.
    places: BTreeSet<PathBuf>,
}

impl NewRepositories {
    pub(super) fn of(sandbox: &Sandbox) -> Self {
        Self {
            frozen: sandbox
                .frozen
                .iter()
                .map(|path| sandbox.root.join(path))
                .collect(),
            places: BTreeSet::new(),
        }
    }

    /// The command is about to change `path`, perhaps by a move that brings a directory along.
    pub(super) fn note(&mut self, path: &Path, is_move: bool) {
        if is_move || path.ends_with(".git") {
            self.places.insert(path.into());
        }
    }

    /// Moves them to `.harness/refused/`, and says so. Those in build directories stay, since git does not look there.
    pub(super) fn set_aside(self, folder: &Folder) -> Vec<String> {
        let refused = PathBuf::from(format!(
            ".harness/refused/{:08x}",
            getrandom::u32().unwrap_or_default()
        ));
        let mut open: Vec<_> = self.places.into_iter().collect();
        let mut notes = Vec::new();
        while let Some(place) = open.pop() {
            let Ok(inside) = place.strip_prefix(folder.root()) else {
                continue;
            };
            let Some(parent) = inside.parent() else {
                continue;
            };
            let Ok(found) = place.symlink_metadata() else {
                continue;
            };
            let is_reached = || {
                place
                    .parent()
                    .is_some_and(|up| up.canonicalize().is_ok_and(|real| real == up))
            };
            if !(found.is_dir() || place.ends_with(".git"))
                || self.frozen.contains(&place)
                || !folder.counts_file(&path_text(parent.join("-").as_os_str()))
                || !is_reached()
            {
                continue;
            }
            if !place.ends_with(".git") {
                open.extend(
                    fs::read_dir(&place)
                        .into_iter()
                        .flatten()
                        .flatten()
                        .map(|entry| entry.path()),
                );
            } else if parent != Path::new("") {
                let to = folder.root().join(&refused).join(parent);
                notes.push(match create_private_dir(&to).and_then(|()| fs::rename(&place, to.join("git"))) {
                    Ok(()) => format!(
                        "A command may not create `{}`, so it was moved to {}. Make repositories in /tmp.",
                        inside.display(),
                        refused.display()
                    ),
                    Err(error) => {
                        format!("A person must remove `{}`, which this command made: {error}", inside.display())
                    }
                });
            }
        }
        notes
    }
}
