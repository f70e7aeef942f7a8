//! The tables of records and of their payloads.

use std::ops::Range;

use harness_core::{
    RunId,
    journal::Record,
    store::{RunSummary, StoreError},
};
use rusqlite::{Connection, OptionalExtension, params};

use super::{
    checksum::{checksum, hash},
    error::{DbError, Result},
    runs,
};
use crate::journal::{Encoded, decode};

/// JSON never holds this character unescaped.
const MARK: char = '\u{1}';

/// Adds `records`, after which the run is as `summary` says.
pub(super) fn append(db: &Connection, summary: &RunSummary, records: &[Encoded]) -> Result<()> {
    let Some(first) = records.first() else {
        return Ok(());
    };
    let before = runs::find(db, &summary.run)?;
    if first.seq != before.as_ref().map_or(0, |before| before.summary.records) {
        return Err(DbError::Refused(StoreError::Conflict(summary.run.clone())));
    }
    let run = runs::save(db, before.map(|before| before.id), summary)?;
    let mut insert = db.prepare_cached("INSERT INTO records VALUES (?, ?, ?, ?, ?)")?;
    for Encoded {
        seq,
        at,
        json,
        payloads,
    } in records
    {
        let mut event = String::new();
        let mut end = 0;
        for payload in payloads {
            let id = intern(db, run, &json[payload.clone()])?;
            event += &format!("{}{MARK}{id}{MARK}", &json[end..payload.start]);
            end = payload.end;
        }
        event += &json[end..];
        insert.execute(params![
            run,
            *seq as i64,
            *at as i64,
            checksum(&summary.run, &[*seq, *at], json),
            event
        ])?;
    }
    Ok(())
}

/// The id of the payload with this text, which is added if it is new.
fn intern(db: &Connection, run: i64, body: &str) -> Result<i64> {
    let key = params![hash(body), body];
    let mut find = db.prepare_cached("SELECT id FROM payloads WHERE hash = ? AND body = ?")?;
    let id = match find.query_row(key, |row| row.get(0)).optional()? {
        Some(id) => id,
        None => db
            .prepare_cached("INSERT INTO payloads (hash, body) VALUES (?, ?)")?
            .insert(key)?,
    };
    db.prepare_cached("INSERT OR IGNORE INTO uses VALUES (?, ?)")?
        .execute([run, id])?;
    Ok(id)
}

pub(super) fn read(db: &Connection, run: &RunId, seqs: Range<u64>) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    scan(db, run, seqs, |seq, at, json| {
        decode(json, run).map(|event| records.push(Record { seq, at, event }))
    })?;
    Ok(records)
}

/// Passes the number, time and JSON of each record in `seqs` to `each`, and returns the length of the whole journal. It
/// fails unless each is there, as it was written.
pub(super) fn scan(
    db: &Connection,
    run: &RunId,
    seqs: Range<u64>,
    mut each: impl FnMut(u64, u64, &str) -> Result<()>,
) -> Result<u64> {
    let Some(stored) = runs::find(db, run)? else {
        return Ok(0);
    };
    let [start, end] = [seqs.start, seqs.end].map(|seq| seq.min(stored.summary.records));
    let mut payload = db.prepare_cached(
        "SELECT body FROM uses JOIN payloads ON id = payload WHERE run = ? AND payload = ?",
    )?;
    let mut select = db.prepare_cached(
        "SELECT at, checksum, event FROM records WHERE run = ? AND seq >= ? ORDER BY seq",
    )?;
    let mut rows = select.query([stored.id, start as i64])?;
    let mut json = String::new();
    for seq in start..end {
        let damaged = |how| DbError::Damaged(format!("record {seq} of run `{run}` {how}"));
        let row = rows.next()?.ok_or_else(|| damaged("is missing"))?;
        json.clear();
        let mut parts = row.get_ref(2)?.as_str()?.split(MARK);
        while let Some(text) = parts.next() {
            json += text;
            if let Some(id) = parts.next() {
                let mut found = payload.query(params![stored.id, id.parse::<i64>().ok()])?;
                json += found
                    .next()?
                    .ok_or_else(|| damaged("lacks a payload"))?
                    .get_ref(0)?
                    .as_str()?;
            }
        }
        let at = row.get::<_, i64>(0)? as u64;
        if checksum(run, &[seq, at], &json) != row.get::<_, i64>(1)? {
            return Err(damaged("is missing or fails its checksum"));
        }
        each(seq, at, &json)?;
    }
    match rows.next()?.filter(|_| end == stored.summary.records) {
        Some(_) => Err(DbError::Damaged(format!(
            "run `{run}` has more records than its entry says"
        ))),
        None => Ok(stored.summary.records),
    }
}
