//! Who owns which run, across processes.
//!
//! Each process holds one lock for all its runs, on a file whose name is never reused. The `claims` table maps runs to
//! those names. The lock is SQLite's own, on an empty database: it works wherever SQLite does, ends with the process,
//! and is not inherited by a forked child as `flock` would be.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use harness_core::{RunId, store::StoreError};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{
    error::{DbError, Result},
    file,
};

/// This process, as one owner among others.
#[derive(Clone)]
pub(super) struct Owner {
    folder: PathBuf,
    name: String,
}

#[derive(PartialEq)]
enum Liveness {
    Alive,
    Dead,
    /// Its lock file is gone, as when the database was copied or the folder was cleaned.
    Unknown,
}

/// Shows that this process is alive, until it is dropped.
pub(super) struct Lock {
    held: Option<Connection>,
    path: PathBuf,
}

impl Owner {
    pub(super) fn new(database: &Path) -> Result<Self> {
        let name = format!("{}-{:016x}", std::process::id(), getrandom::u64()?);
        Ok(Self {
            folder: file::sibling_path(database, "-owners"),
            name,
        })
    }

    fn liveness(&self, name: &str) -> Liveness {
        let probe = file::connect(&self.folder.join(name), OpenFlags::SQLITE_OPEN_READ_ONLY)
            .and_then(|lock| {
                lock.busy_timeout(Duration::ZERO)?;
                lock.execute_batch("PRAGMA user_version")
            });
        match probe.map_err(|error| error.sqlite_error_code()) {
            Ok(()) => Liveness::Dead,
            Err(Some(ErrorCode::DatabaseBusy)) => Liveness::Alive,
            // A file that is there but cannot be examined is no reason to take a run away.
            Err(_) if self.folder.join(name).try_exists().unwrap_or(true) => Liveness::Alive,
            Err(_) => Liveness::Unknown,
        }
    }

    /// The other processes with a claim on `run`, and whether each is known to be dead. It fails if the current owner
    /// is alive.
    pub(super) fn other_owners(&self, db: &Connection, run: &RunId) -> Result<Vec<(String, bool)>> {
        let mut select =
            db.prepare_cached("SELECT owner, current FROM claims WHERE run = ? AND owner != ?")?;
        let other_owners = select.query_and_then([run.as_str(), &self.name], |row| {
            let (name, current): (String, bool) = row.try_into()?;
            match self.liveness(&name) {
                Liveness::Alive if current => Err(DbError::Refused(StoreError::Busy(run.clone()))),
                liveness => Ok((name, liveness == Liveness::Dead)),
            }
        })?;
        other_owners.collect()
    }

    /// Takes the run, and says whether an earlier owner may still be alive.
    pub(super) fn claim(
        &self,
        db: &Connection,
        run: &RunId,
        lock: &mut Option<Lock>,
    ) -> Result<bool> {
        let other_owners = self.other_owners(db, run)?;
        if !lock.as_ref().is_some_and(|lock| lock.path.exists()) {
            *lock = None;
            self.sweep(db)?;
            *lock = Some(self.lock()?);
        }
        for (name, dead) in &other_owners {
            let displace = "UPDATE claims SET current = 0 WHERE run = ? AND owner = ?";
            db.prepare_cached(if *dead { RELEASE } else { displace })?
                .execute([run.as_str(), name])?;
        }
        db.prepare_cached("INSERT OR REPLACE INTO claims VALUES (?, ?, 1, 0)")?
            .execute([run.as_str(), &self.name])?;
        Ok(other_owners.iter().any(|(_, dead)| !dead))
    }

    /// Called within a write transaction, so that no sweep finds the file before it is locked.
    fn lock(&self) -> Result<Lock> {
        let path = self.folder.join(&self.name);
        file::create(&path)
            .map_err(|error| DbError::Failed(format!("cannot make {}: {error}", path.display())))?;
        let held = file::connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        held.execute_batch("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")?;
        Ok(Lock {
            held: Some(held),
            path,
        })
    }

    /// Removes the claims and lock files of dead processes. The file is what proves that its owner is dead, so it is
    /// deleted one sweep after its claims.
    fn sweep(&self, db: &Connection) -> Result<()> {
        let names = fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name());
        for name in names
            .filter_map(|name| name.into_string().ok())
            .filter(|name| self.liveness(name) == Liveness::Dead)
        {
            if db.execute("DELETE FROM claims WHERE owner = ?", [&name])? == 0 {
                let _ = fs::remove_file(self.folder.join(name));
            }
        }
        Ok(())
    }

    /// Fails unless the run is still ours.
    pub(super) fn fence(&self, db: &Connection, run: &RunId) -> Result<()> {
        let mut select =
            db.prepare_cached("SELECT 1 FROM claims WHERE run = ? AND owner = ? AND current")?;
        let ours = select.exists([run.as_str(), &self.name])?;
        ours.then_some(())
            .ok_or_else(|| DbError::Refused(StoreError::Conflict(run.clone())))
    }

    /// Changes a page, since SQLite does not sync for a commit that changes none.
    pub(super) fn touch(&self, db: &Connection, run: &RunId) -> Result<()> {
        let mut touch =
            db.prepare_cached("UPDATE claims SET syncs = syncs + 1 WHERE run = ? AND owner = ?")?;
        Ok(touch.execute([run.as_str(), &self.name]).map(drop)?)
    }

    pub(super) fn release(&self, db: &Connection, run: &RunId) -> Result<()> {
        Ok(db
            .prepare_cached(RELEASE)?
            .execute([run.as_str(), &self.name])
            .map(drop)?)
    }

    /// Forgets the owners that were displaced from a run that no longer exists.
    pub(super) fn forget_displaced(&self, db: &Connection, run: &RunId) -> Result<()> {
        Ok(db
            .prepare_cached("DELETE FROM claims WHERE run = ? AND NOT current")?
            .execute([run.as_str()])
            .map(drop)?)
    }
}

const RELEASE: &str = "DELETE FROM claims WHERE run = ? AND owner = ?";

impl Lock {
    /// Unlocks and deletes the file. Call it only when no claim refers to this owner.
    pub(super) fn remove(mut self) {
        drop(self.held.take());
        let _ = fs::remove_file(&self.path);
    }
}
