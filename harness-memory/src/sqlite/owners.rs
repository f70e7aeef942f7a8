//! Who owns which run, across processes.
//!
//! A process holds one lock for all its runs, on a file with a name that is never used again, and the table of
//! claims says which runs are that name's. The lock is SQLite's own, on an empty database: it works wherever
//! SQLite does, ends with the process, and does not pass to a forked child as `flock` would.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use harness_core::{RunId, family::random, store::StoreError};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{
    fault::{Fault, Result},
    file,
};

/// This process, as one owner among others.
#[derive(Clone)]
pub(super) struct Owner {
    folder: PathBuf,
    name: String,
}

#[derive(PartialEq)]
enum Life {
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
    pub(super) fn new(database: &Path) -> Self {
        let name = format!("{}-{:016x}", std::process::id(), random());
        Self { folder: file::beside(database, "-owners"), name }
    }

    fn life_of(&self, name: &str) -> Life {
        let probe = file::connect(&self.folder.join(name), OpenFlags::SQLITE_OPEN_READ_ONLY).and_then(|lock| {
            lock.busy_timeout(Duration::ZERO)?;
            lock.execute_batch("PRAGMA user_version")
        });
        match probe.map_err(|error| error.sqlite_error_code()) {
            Ok(()) => Life::Dead,
            Err(Some(ErrorCode::DatabaseBusy)) => Life::Alive,
            // A file that is there but cannot be examined is no reason to take a run away.
            Err(_) if self.folder.join(name).try_exists().unwrap_or(true) => Life::Alive,
            Err(_) => Life::Unknown,
        }
    }

    /// The other processes with a claim on `run`. It fails if the current one is alive.
    pub(super) fn rivals(&self, db: &Connection, run: &RunId) -> Result<Vec<(String, bool)>> {
        let mut select = db.prepare_cached("SELECT owner, current FROM claims WHERE run = ? AND owner != ?")?;
        let rivals = select.query_and_then([run.as_str(), &self.name], |row| {
            let (name, current): (String, bool) = (row.get(0)?, row.get(1)?);
            match self.life_of(&name) {
                Life::Alive if current => Err(Fault::Refused(StoreError::Busy(run.clone()))),
                life => Ok((name, life == Life::Dead)),
            }
        })?;
        rivals.collect()
    }

    /// Takes the run, and says whether an earlier owner may still be alive.
    pub(super) fn claim(&self, db: &Connection, run: &RunId, lock: &mut Option<Lock>) -> Result<bool> {
        let rivals = self.rivals(db, run)?;
        if !lock.as_ref().is_some_and(|lock| lock.path.exists()) {
            *lock = None;
            self.sweep(db)?;
            *lock = Some(self.lock()?);
        }
        for (name, dead) in &rivals {
            let displace = "UPDATE claims SET current = 0 WHERE run = ? AND owner = ?";
            db.prepare_cached(if *dead { RELEASE } else { displace })?.execute([run.as_str(), name])?;
        }
        db.prepare_cached("INSERT OR REPLACE INTO claims VALUES (?, ?, 1, 0)")?.execute([run.as_str(), &self.name])?;
        Ok(rivals.iter().any(|(_, dead)| !dead))
    }

    /// Called within a write transaction, so that no sweep finds the file before it is locked.
    fn lock(&self) -> Result<Lock> {
        let path = self.folder.join(&self.name);
        file::create(&path).map_err(|error| Fault::Failed(format!("cannot make {}: {error}", path.display())))?;
        let held = file::connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        held.execute_batch("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")?;
        Ok(Lock { held: Some(held), path })
    }

    /// Clears up after dead processes. A file is their proof of death, so it outlasts their claims by one sweep.
    fn sweep(&self, db: &Connection) -> Result<()> {
        let names = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
        for name in names.filter_map(|name| name.into_string().ok()).filter(|name| self.life_of(name) == Life::Dead) {
            if db.execute("DELETE FROM claims WHERE owner = ?", [&name])? == 0 {
                let _ = fs::remove_file(self.folder.join(name));
            }
        }
        Ok(())
    }

    /// Fails unless the run is still ours.
    pub(super) fn fence(&self, db: &Connection, run: &RunId) -> Result<()> {
        let mut select = db.prepare_cached("SELECT 1 FROM claims WHERE run = ? AND owner = ? AND current")?;
        let ours = select.exists([run.as_str(), &self.name])?;
        ours.then_some(()).ok_or_else(|| Fault::Refused(StoreError::Conflict(run.clone())))
    }

    /// Changes a page, since SQLite does not sync for a commit that changes none.
    pub(super) fn touch(&self, db: &Connection, run: &RunId) -> Result<()> {
        let mut touch = db.prepare_cached("UPDATE claims SET syncs = syncs + 1 WHERE run = ? AND owner = ?")?;
        Ok(touch.execute([run.as_str(), &self.name]).map(drop)?)
    }

    pub(super) fn release(&self, db: &Connection, run: &RunId) -> Result<()> {
        Ok(db.prepare_cached(RELEASE)?.execute([run.as_str(), &self.name]).map(drop)?)
    }

    /// Forgets the owners that were displaced from a run that no longer exists.
    pub(super) fn forget_rivals(&self, db: &Connection, run: &RunId) -> Result<()> {
        Ok(db.prepare_cached("DELETE FROM claims WHERE run = ? AND NOT current")?.execute([run.as_str()]).map(drop)?)
    }
}

const RELEASE: &str = "DELETE FROM claims WHERE run = ? AND owner = ?";

impl Lock {
    /// Unlocks and deletes the file. That is for when no claim names it any more.
    pub(super) fn remove(mut self) {
        drop(self.held.take());
        let _ = fs::remove_file(&self.path);
    }
}
