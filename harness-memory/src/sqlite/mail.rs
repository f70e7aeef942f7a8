//! The table of mail.

use harness_core::{
    RunId,
    store::{Mail, StoreError},
};
use rusqlite::{Connection, params};

use super::{
    checksum::checksum,
    error::{DbError, Result},
    runs,
};
use crate::journal::decode;

pub(super) fn post(db: &Connection, run: &RunId, json: &str) -> Result<u64> {
    let stored =
        runs::find(db, run)?.ok_or_else(|| DbError::Refused(StoreError::NotFound(run.clone())))?;
    let position = stored.mail.saturating_add(1);
    let row = params![
        stored.id,
        position as i64,
        checksum(run, &[position], json),
        json
    ];
    db.prepare_cached("INSERT INTO mail VALUES (?, ?, ?, ?)")?
        .execute(row)?;
    db.prepare_cached("UPDATE runs SET mail = mail + 1 WHERE id = ?")?
        .execute([stored.id])?;
    Ok(position)
}

pub(super) fn inbox(db: &Connection, run: &RunId, skip: u64) -> Result<Vec<Mail>> {
    let Some(stored) = runs::find(db, run)?.filter(|stored| stored.mail > skip) else {
        return Ok(Vec::new());
    };
    let mut select =
        db.prepare_cached("SELECT checksum, body FROM mail WHERE run = ? AND position = ?")?;
    let read = |position: u64| {
        let damaged = |how| DbError::Damaged(format!("message {position} of run `{run}` {how}"));
        let mut rows = select.query([stored.id, position as i64])?;
        let row = rows.next()?.ok_or_else(|| damaged("is missing"))?;
        let json = row.get_ref(1)?.as_str()?;
        if checksum(run, &[position], json) != row.get::<_, i64>(0)? {
            return Err(damaged("fails its checksum"));
        }
        decode(json, run)
    };
    (skip + 1..=stored.mail).map(read).collect()
}
