//! Reading runs and their records.

use std::ops::Range;

use harness_core::{
    RunId,
    journal::Record,
    store::{Query, RunSummary},
};
use tokio_postgres::Row;

use super::{
    format,
    pool::{Connection, escaped, unescaped},
};
use crate::{
    error::{DbError, Result},
    journal::decode,
};

pub(super) fn summary(row: &Row) -> Result<RunSummary> {
    let number = |column| row.try_get::<_, i64>(column).map(|number| number as u64);
    let mut summary = RunSummary::new(unescaped(row.try_get("name")?).into());
    summary.status = row
        .try_get::<_, &str>("status")?
        .parse()
        .map_err(DbError::Damaged)?;
    summary.objective = unescaped(row.try_get("objective")?);
    summary.scope = row
        .try_get::<_, Option<&str>>("scope")?
        .map(|scope| unescaped(scope).into());
    summary.created = number("created")?;
    summary.updated = number("updated")?;
    summary.records = number("records")?;
    Ok(summary)
}

pub(super) async fn list(db: Connection, query: &Query) -> Result<Vec<RunSummary>> {
    // Runs that are not running come in index order, and running ones are few. The query is planned on each call, so
    // the filters that are not given cost nothing.
    const LIST: &str = "WITH matching AS NOT MATERIALIZED (
            SELECT * FROM runs WHERE records > 0
                AND ($1::text IS NULL OR scope = $1) AND ($2::text IS NULL OR status = $2)
                AND ($3::text IS NULL OR name LIKE $3)
        )
        (SELECT * FROM matching WHERE rested <= $4 ORDER BY rested DESC, id DESC LIMIT $5)
        UNION ALL SELECT * FROM matching WHERE rested IS NULL AND updated <= $4
        ORDER BY updated DESC, id DESC LIMIT $5";
    format::check(&db).await?;
    let scope = query.scope.as_deref().map(escaped);
    let status = query.status.map(|status| status.as_str());
    let literal = |text: &str| {
        escaped(text)
            .replace('\\', r"\\")
            .replace('%', r"\%")
            .replace('_', r"\_")
    };
    let pattern = query.prefix.as_deref().map(|prefix| literal(prefix) + "%");
    let until = query
        .updated_until
        .and_then(|until| i64::try_from(until).ok())
        .unwrap_or(i64::MAX);
    let limit = query.limit.and_then(|limit| i64::try_from(limit).ok());
    db.query(LIST, &[&scope, &status, &pattern, &until, &limit])
        .await?
        .iter()
        .map(summary)
        .collect()
}

pub(super) async fn read(db: Connection, run: &RunId, seqs: &Range<u64>) -> Result<Vec<Record>> {
    const READ: &str = "SELECT runs.records, seq, at, event FROM runs
        LEFT JOIN LATERAL (SELECT * FROM records WHERE run = id AND seq >= $2 AND seq < $3 ORDER BY seq) AS journal ON true
        WHERE name = $1 AND runs.records > $2";
    if seqs.is_empty() {
        return Ok(Vec::new());
    }
    format::check(&db).await?;
    let [start, end] = [seqs.start, seqs.end].map(|seq| i64::try_from(seq).unwrap_or(i64::MAX));
    let rows = db
        .rows(READ, &[&escaped(run.as_str()), &start, &end])
        .await?;
    let damaged = || {
        DbError::Damaged(format!(
            "run `{run}` does not have the records that its entry counts"
        ))
    };
    let record = |(row, seq): (&Row, u64)| {
        if (end.min(row.try_get(0)?) - start, row.try_get(1)?)
            != (rows.len() as i64, Some(seq as i64))
        {
            return Err(damaged());
        }
        Ok(Record {
            seq,
            at: row.try_get::<_, i64>(2)? as u64,
            event: decode(row.try_get(3)?, run)?,
        })
    };
    rows.iter().zip(seqs.clone()).map(record).collect()
}
