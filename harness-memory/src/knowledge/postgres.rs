//! Notes and tasks in the database of a [`PostgresStore`].

use futures::future::try_join_all;
use rusqlite::types::{ToSqlOutput, Value, ValueRef};
use tokio::runtime::Handle;
use tokio_postgres::types::{ToSql, Type};

use super::{
    Access,
    transaction::{Dialect, Executor, Params, Row, Rows, Transaction},
};
use crate::{
    PostgresStore,
    error::{DbError, Result},
    postgres::{
        format,
        pool::{Connection, TIMEOUT, escaped, timed_out, unescaped},
    },
};

const DIALECT: Dialect = Dialect {
    next_note_id: "SELECT nextval('notes_id_seq')",
    notes_with_term: "SELECT rowid FROM note_terms WHERE string_to_array(terms, ' ') @> ARRAY[?::text]",
    // Many workers share these, and a dead worker's runs wait for their leases to end.
    max_stored_calls: 100_000,
};

/// An open transaction, used from a thread that may block. If it is dropped, its connection is closed.
struct Session<'a> {
    db: Option<Connection>,
    runtime: &'a Handle,
}

/// Writes to one scope are serialized, as all writes are in SQLite. A read sees one snapshot.
pub(super) fn transact<T>(
    store: &PostgresStore,
    access: Access,
    scope: &str,
    work: impl FnOnce(&Transaction) -> Result<T>,
) -> Result<T> {
    let database = &store.thread.database;
    let begin = database.pool.retry(|db| async move {
        if let Access::Write = access {
            db.batch_execute("BEGIN").await?;
            let turn = "SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || $1, 0))";
            db.rows(turn, &[&escaped(scope)]).await?;
        } else {
            db.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                .await?;
        }
        format::check(&db).await?;
        Ok(db)
    });
    let mut session = Session {
        db: Some(database.runtime.block_on(begin)?),
        runtime: &database.runtime,
    };
    let done = work(&Transaction {
        db: &session,
        dialect: &DIALECT,
        scope,
    });
    let end = match done {
        Ok(_) => "COMMIT",
        Err(DbError::Invalid(_)) => "ROLLBACK",
        Err(_) => return done,
    };
    session.wait(async |db| Ok(db.batch_execute(end).await?))?;
    session.db = None;
    done
}

impl Session<'_> {
    fn wait<T>(&self, work: impl AsyncFnOnce(&Connection) -> Result<T>) -> Result<T> {
        let db = self
            .db
            .as_ref()
            .ok_or_else(|| DbError::Failed("the transaction has ended".into()))?;
        self.runtime.block_on(async {
            tokio::time::timeout(TIMEOUT, work(db))
                .await
                .unwrap_or_else(|_| Err(timed_out()))
        })
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.db.take().into_iter().for_each(Connection::close);
    }
}

impl Executor for Session<'_> {
    fn run(&self, sql: &str, each: &[Params], rows: Rows) -> Result<()> {
        let found = self.wait(async |db| {
            let statement = &db.prepare_cached(&number_parameters(sql)).await?;
            let answers = each.iter().map(|params| async move {
                let values = params
                    .iter()
                    .zip(statement.params())
                    .map(|(param, kind)| to_postgres(*param, kind));
                let values = values.collect::<Result<Vec<_>>>()?;
                Ok::<_, DbError>(
                    db.query(
                        statement,
                        &Vec::from_iter(values.iter().map(|value| &**value)),
                    )
                    .await?,
                )
            });
            try_join_all(answers).await
        })?;
        for (index, row) in found
            .iter()
            .enumerate()
            .flat_map(|(index, rows)| rows.iter().map(move |row| (index, row)))
        {
            let values = (0..row.len())
                .map(|column| from_postgres(row, column))
                .collect::<Result<Vec<_>>>()?;
            rows(index, Row(&|column| values.get(column).map(ValueRef::from)))?;
        }
        Ok(())
    }
}

/// Rewrites SQLite's parameters, `?` and `?2`, as PostgreSQL's, `$1` and `$2`.
fn number_parameters(sql: &str) -> String {
    let index = |(number, part): (usize, &str)| match number {
        0 => part.to_owned(),
        _ if part.starts_with(|next: char| next.is_ascii_digit()) => format!("${part}"),
        _ => format!("${number}{part}"),
    };
    sql.split('?').enumerate().map(index).collect()
}

fn to_postgres(param: &dyn rusqlite::ToSql, kind: &Type) -> Result<Box<dyn ToSql + Sync>> {
    let output = param.to_sql()?;
    let value = match &output {
        ToSqlOutput::Borrowed(value) => *value,
        ToSqlOutput::Owned(value) => value.into(),
        _ => ValueRef::Null,
    };
    Ok(match value {
        ValueRef::Integer(number) if *kind == Type::BOOL => Box::new(number != 0),
        ValueRef::Integer(number) => Box::new(number),
        ValueRef::Blob(bytes) => Box::new(bytes.to_vec()),
        text => Box::new(text.as_str_or_null()?.map(escaped)),
    })
}

fn from_postgres(row: &tokio_postgres::Row, column: usize) -> Result<Value> {
    Ok(match *row.columns()[column].type_() {
        Type::BOOL => row.try_get::<_, Option<bool>>(column)?.into(),
        Type::INT8 => row.try_get::<_, Option<i64>>(column)?.into(),
        Type::BYTEA => row.try_get::<_, Option<Vec<u8>>>(column)?.into(),
        _ => row
            .try_get::<_, Option<&str>>(column)?
            .map(unescaped)
            .into(),
    })
}
