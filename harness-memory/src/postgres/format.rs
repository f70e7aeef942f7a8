//! The format version of the tables, and their migrations.

use super::pool::Connection;
use crate::error::{DbError, Result};

/// Each migration raises the format by one. A migration that has been released never changes.
const MIGRATIONS: &[&str] = &[include_str!("format-1.sql")];

pub(super) const FORMAT: i32 = MIGRATIONS.len() as i32;

/// Returns the format, or fails if it is newer than this version's.
pub(crate) async fn check(db: &Connection) -> Result<i32> {
    let rows = db.rows("SELECT version FROM harness_format", &[]).await?;
    match rows.first().map(|row| row.try_get(0)).transpose()? {
        Some(format @ 1..=FORMAT) => Ok(format),
        Some(format @ 1..) => Err(DbError::Incompatible(format!(
            "has format {format}, from a newer version; this one reads up to format {FORMAT}. Upgrade to use it"
        ))),
        _ => Err(DbError::Damaged("its format is not recorded".into())),
    }
}

/// The format, or 0 if there are no tables yet.
async fn installed(db: &Connection) -> Result<i32> {
    let marker = "SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'harness_format'";
    if db.query(marker, &[]).await?.is_empty() {
        Ok(0)
    } else {
        check(db).await
    }
}

/// Makes the tables or brings them up to date. If they are, it needs no right to create anything.
pub(super) async fn migrate(db: Connection, schema: &str) -> Result<()> {
    if installed(&db).await? == FORMAT {
        return Ok(());
    }
    let encoding: String = db
        .query_one("SHOW server_encoding", &[])
        .await?
        .try_get(0)?;
    if !matches!(&*encoding, "UTF8" | "SQL_ASCII") {
        return Err(DbError::Failed(format!(
            "its encoding, {encoding}, cannot hold all text. Use a database in UTF8"
        )));
    }
    // Workers that start together take turns. The lock is taken outside the transaction, which then begins with a
    // fresh view of the catalogue, and a failure closes the connection, which frees it.
    let lock = i64::from_be_bytes(*b"HRNSMIGR");
    db.execute("SELECT pg_advisory_lock($1)", &[&lock]).await?;
    db.batch_execute(&format!(
        "BEGIN; SELECT pg_advisory_xact_lock({lock}), pg_advisory_unlock({lock})"
    ))
    .await?;
    if db
        .query("SELECT WHERE current_schema() IS NULL", &[])
        .await?
        .len()
        == 1
    {
        db.batch_execute(&format!("CREATE SCHEMA {schema}")).await?;
    }
    for migration in MIGRATIONS.iter().skip(installed(&db).await? as usize) {
        db.batch_execute(migration).await?;
    }
    Ok(db
        .batch_execute(&format!(
            "UPDATE harness_format SET version = {FORMAT}; COMMIT"
        ))
        .await?)
}
