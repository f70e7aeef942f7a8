//! The directory that a run's commands and file tools see as `/tmp`.

use std::{
    fs::{self, DirBuilder},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use harness_core::{Context, Local, Status};

/// Removes the directory when the turn ends. It stays while the run waits, and after a crash, for the resumed run.
#[derive(Default)]
struct RunTmp {
    private: OnceLock<PathBuf>,
    is_released: AtomicBool,
}

impl Local for RunTmp {
    fn release(&self, status: Status) {
        self.is_released.store(true, Ordering::Relaxed);
        let Some(private) = self.private.get() else {
            return;
        };
        if status == Status::Waiting {
            // These succeed only if it is empty.
            let _ = fs::remove_dir(private.join("tmp")).and_then(|()| fs::remove_dir(private));
        } else if fs::remove_dir_all(private).is_err() {
            make_writable(private);
            let _ = fs::remove_dir_all(private);
        }
    }
}

/// A run that is paused or dropped may be resumed, so only a directory with nothing to keep is removed.
impl Drop for RunTmp {
    fn drop(&mut self) {
        if let Some(private) = self.private.get().filter(|_| !*self.is_released.get_mut()) {
            let is_file = |entry: Result<ignore::DirEntry, _>| {
                !entry.is_ok_and(|entry| entry.file_type().is_some_and(|kind| kind.is_dir()))
            };
            if !ignore::WalkBuilder::new(private)
                .standard_filters(false)
                .build()
                .any(is_file)
            {
                let _ = fs::remove_dir_all(private);
            }
        }
    }
}

/// Where the run's `/tmp` is on this machine. It is made on first use, and sub-agents share their parent's.
pub(crate) fn directory(cx: &Context) -> io::Result<PathBuf> {
    if let Some(parent) = cx.parent() {
        return directory(&parent);
    }
    // A command can change the mode of its `/tmp`, so that lies inside a directory which it does not see.
    let private = std::env::temp_dir()
        .canonicalize()?
        .join(format!("harness-run-{}", cx.nonce()));
    let mut builder = DirBuilder::new();
    builder.recursive(true).mode(0o700).create(&private)?;
    let found = private.symlink_metadata()?;
    if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() {
        let why = format!("{} belongs to another user", private.display());
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
    }
    let tmp = private.join("tmp");
    builder.create(&tmp)?;
    cx.local::<RunTmp>().private.get_or_init(|| private);
    Ok(tmp)
}

/// Go's module cache, for one, is made of directories that cannot be written, and so cannot be emptied.
pub(crate) fn make_writable(top: &Path) {
    let mut directories = vec![top.to_owned()];
    while let Some(directory) = directories.pop() {
        let _ = fs::set_permissions(&directory, fs::Permissions::from_mode(0o700));
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        directories.extend(inner.map(|entry| entry.path()));
    }
}
