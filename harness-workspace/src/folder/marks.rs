//! Records which runs started in this folder, so that none resumes in another machine's folder at the same path.
//!
//! Marks are never pruned, since a run in a store that the pruner cannot see would be locked out. They are lines
//! in up to 256 files, so finding one reads little.

use std::{
    fs::{self, File},
    io::{self, Seek, SeekFrom, Write},
    path::Path,
};

use super::{Folder, checksum, store::Store, with_path};

fn file_of(mark: &str) -> String {
    format!("marks/{}", mark.get(..2).unwrap_or("short"))
}

impl Folder {
    /// Marks the folder's present path as well, so that it knows that path after a move.
    pub(super) fn leave_mark(&self, mark: &str) -> io::Result<()> {
        let place = checksum(self.root().to_string_lossy().as_bytes());
        if !self.0.store.has_mark(&place)? {
            self.0.store.mark(&place)?;
        }
        self.0.store.mark(mark)
    }

    /// Whether this folder may have been moved here from `path`. Snapshots that are kept elsewhere may be those of
    /// another folder too, so then the old path must be gone.
    pub(super) fn was_at(&self, path: &str) -> bool {
        let store = &self.0.store;
        let owns_store = || {
            store
                .dir
                .canonicalize()
                .is_ok_and(|dir| dir.starts_with(self.root()))
        };
        match Path::new(path).canonicalize() {
            Ok(now) => {
                now == self.root()
                    || (owns_store() && store.has_mark(&checksum(path.as_bytes())).unwrap_or(false))
            }
            Err(error) => matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ),
        }
    }
}

impl Store {
    fn mark(&self, mark: &str) -> io::Result<()> {
        self.lock_file("era")?;
        let marks = self.part("marks")?;
        let mut file = self.lock_file(&file_of(mark))?;
        file.lock()?;
        if file.seek(SeekFrom::End(0))? == 0 {
            [&marks, &self.dir]
                .into_iter()
                .try_for_each(|folder| File::open(folder)?.sync_all())?;
        }
        file.write_all(format!("{mark}\n").as_bytes())?;
        file.sync_data()
    }

    pub(super) fn has_mark(&self, mark: &str) -> io::Result<bool> {
        let path = self.dir.join(file_of(mark));
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            marks => Ok(marks.map_err(with_path(path.display()))?.contains(mark)),
        }
    }
}
