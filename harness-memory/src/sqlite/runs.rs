//! The table of runs.

use harness_core::{
    RunId, Status,
    store::{Query, RunSummary},
};
use rusqlite::{Connection, Row, params, params_from_iter, types::Value};

use super::{
    checksum::{checksum, hash},
    error::{DbError, Result},
};

const SELECT: &str = "SELECT id, name, status, objective, scope, created, updated, records, checksum, mail FROM runs";

pub(super) struct Stored {
    pub(super) id: i64,
    pub(super) summary: RunSummary,
    /// How many messages have been posted.
    pub(super) mail: u64,
}

fn checksum_of(run: &RunSummary) -> i64 {
    let status = hash(run.status.as_str());
    let scope = run.scope.as_deref().map_or(0, hash);
    checksum(
        &run.run,
        &[
            status as u64,
            scope as u64,
            run.created,
            run.updated,
            run.records,
        ],
        &run.objective,
    )
}

fn stored(row: &Row) -> Result<Stored> {
    let text = |column| Ok::<_, DbError>(row.get_ref(column)?.as_str()?);
    let number = |column| row.get::<_, i64>(column).map(|number| number as u64);
    let mut summary = RunSummary::new(text(1)?.into());
    summary.status = text(2)?.parse().map_err(DbError::Damaged)?;
    summary.objective = row.get(3)?;
    summary.scope = row.get(4)?;
    summary.created = number(5)?;
    summary.updated = number(6)?;
    summary.records = number(7)?;
    if checksum_of(&summary) != row.get::<_, i64>(8)? {
        return Err(DbError::Damaged(format!(
            "the entry of run `{}` fails its checksum",
            summary.run
        )));
    }
    Ok(Stored {
        id: row.get(0)?,
        summary,
        mail: number(9)?,
    })
}

pub(super) fn find(db: &Connection, run: &RunId) -> Result<Option<Stored>> {
    let mut select = db.prepare_cached(&format!("{SELECT} WHERE name = ?"))?;
    select
        .query([run.as_str()])?
        .next()?
        .map(stored)
        .transpose()
}

/// Adds the run or brings it up to date, and returns its id.
pub(super) fn save(db: &Connection, id: Option<i64>, run: &RunSummary) -> Result<i64> {
    let mut save = db.prepare_cached(if id.is_some() {
        "UPDATE runs SET status = ?2, objective = ?3, scope = ?4, created = ?5, updated = ?6, records = ?7, checksum = ?8
         WHERE name = ?1"
    } else {
        "INSERT INTO runs (name, status, objective, scope, created, updated, records, checksum)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
    })?;
    let [created, updated, records] =
        [run.created, run.updated, run.records].map(|number| number as i64);
    let name = run.run.as_str();
    let status = run.status.as_str();
    save.execute(params![
        name,
        status,
        run.objective,
        run.scope,
        created,
        updated,
        records,
        checksum_of(run)
    ])?;
    Ok(id.unwrap_or_else(|| db.last_insert_rowid()))
}

pub(super) fn list(db: &Connection, query: &Query) -> Result<Vec<RunSummary>> {
    // Listing every status lets one index serve a query for all runs. The unary `+` makes SQLite use the index of names
    // instead when there is a prefix.
    let all = [
        Status::Verified,
        Status::Unverified,
        Status::Waiting,
        Status::Stopped,
        Status::Running,
    ];
    let statuses = query.status.as_ref().map_or(&all[..], std::slice::from_ref);
    let mut values: Vec<Value> = statuses
        .iter()
        .map(|status| status.as_str().to_owned().into())
        .collect();
    let unindexed = if query.prefix.is_some() { "+" } else { "" };
    let mut sql = format!(
        "{SELECT} WHERE {unindexed}status IN ({})",
        vec!["?"; values.len()].join(", ")
    );
    if let Some(scope) = &query.scope {
        sql += " AND scope = ?";
        values.push(scope.to_string().into());
    }
    if let Some(prefix) = &query.prefix {
        // No byte of UTF-8 is as high as 0xFF.
        sql += " AND name >= ? AND name < ? || x'FF'";
        values.extend([prefix.clone().into(), prefix.clone().into()]);
    }
    if let Some(until) = query.updated_until {
        sql += " AND updated <= ?";
        values.push(i64::try_from(until).unwrap_or(i64::MAX).into());
    }
    sql += " ORDER BY updated DESC, id DESC LIMIT ?";
    values.push(
        query
            .limit
            .and_then(|limit| i64::try_from(limit).ok())
            .unwrap_or(-1)
            .into(),
    );
    let mut select = db.prepare_cached(&sql)?;
    select
        .query_and_then(params_from_iter(values), |row| Ok(stored(row)?.summary))?
        .collect()
}

/// Deletes the run, its mail and the payloads that no other run uses.
pub(super) fn remove(db: &Connection, run: &RunId) -> Result<()> {
    let Some(Stored { id, .. }) = find(db, run)? else {
        return Ok(());
    };
    for delete in [
        "DELETE FROM payloads WHERE id IN (SELECT payload FROM uses WHERE run = ?1)
         AND NOT EXISTS (SELECT 1 FROM uses WHERE payload = payloads.id AND run != ?1)",
        "DELETE FROM uses WHERE run = ?",
        "DELETE FROM records WHERE run = ?",
        "DELETE FROM mail WHERE run = ?",
        "DELETE FROM runs WHERE id = ?",
    ] {
        db.prepare_cached(delete)?.execute([id])?;
    }
    Ok(())
}
