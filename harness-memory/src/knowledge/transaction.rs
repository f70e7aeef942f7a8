//! One transaction, on either database. Statements use the SQL that both understand, and values use SQLite's types.

use rusqlite::{
    ToSql,
    types::{FromSql, ValueRef},
};
use serde::de::DeserializeOwned;

use super::DbResult;

pub(crate) type Params<'a> = &'a [&'a dyn ToSql];

/// Receives each row, with the index of the parameter set that produced it.
pub(super) type Rows<'a> = &'a mut dyn FnMut(usize, Row) -> DbResult<()>;

/// The statements and limits that differ between the two databases.
pub(crate) struct Dialect {
    pub(crate) next_note_id: &'static str,
    pub(crate) notes_with_term: &'static str,
    /// How many tool calls are remembered, so that one repeated after a crash does nothing more.
    pub(crate) max_stored_calls: i64,
}

pub(super) trait Executor {
    /// Runs `sql` once for each set of parameters.
    fn run(&self, sql: &str, each: &[Params], rows: Rows) -> DbResult<()>;
}

/// Gives the value in each column.
pub(crate) struct Row<'a>(pub(super) &'a dyn Fn(usize) -> Option<ValueRef<'a>>);

impl<'a> Row<'a> {
    pub(crate) fn value(&self, column: usize) -> ValueRef<'a> {
        self.0(column).unwrap_or(ValueRef::Null)
    }

    pub(crate) fn get<T: FromSql>(&self, column: usize) -> DbResult<T> {
        Ok(T::column_result(self.value(column))?)
    }

    pub(crate) fn json<T: DeserializeOwned>(&self, column: usize) -> DbResult<T> {
        Ok(serde_json::from_str(self.value(column).as_str()?)?)
    }
}

/// One scope's view of the database, inside a transaction.
pub(crate) struct Transaction<'a> {
    pub(super) db: &'a dyn Executor,
    pub(crate) dialect: &'static Dialect,
    pub(crate) scope: &'a str,
}

impl Transaction<'_> {
    pub(crate) fn execute(&self, sql: &str, params: Params) -> DbResult<()> {
        self.scan(sql, params, |_| Ok(()))
    }

    pub(crate) fn scan(
        &self,
        sql: &str,
        params: Params,
        mut each: impl FnMut(Row) -> DbResult<()>,
    ) -> DbResult<()> {
        self.db.run(sql, &[params], &mut |_, row| each(row))
    }

    pub(crate) fn rows<T>(
        &self,
        sql: &str,
        params: Params,
        read: impl Fn(Row) -> DbResult<T>,
    ) -> DbResult<Vec<T>> {
        Ok(self
            .rows_for_each(sql, &[params], read)?
            .pop()
            .unwrap_or_default())
    }

    /// The rows for each set of parameters. On PostgreSQL the queries are pipelined.
    pub(crate) fn rows_for_each<'p, T>(
        &self,
        sql: &str,
        each: &[impl AsRef<[&'p dyn ToSql]>],
        read: impl Fn(Row) -> DbResult<T>,
    ) -> DbResult<Vec<Vec<T>>> {
        let each: Vec<Params> = each.iter().map(AsRef::as_ref).collect();
        let mut found = Vec::from_iter(each.iter().map(|_| Vec::new()));
        self.db.run(sql, &each, &mut |index, row| {
            read(row).map(|value| found[index].push(value))
        })?;
        Ok(found)
    }

    /// The first column of the only row.
    pub(crate) fn one<T: FromSql>(&self, sql: &str, params: Params) -> DbResult<T> {
        Ok(self
            .rows(sql, params, |row| row.get(0))?
            .pop()
            .ok_or(rusqlite::Error::QueryReturnedNoRows)?)
    }

    /// The first column of every row, read as JSON.
    pub(crate) fn values<T: DeserializeOwned>(
        &self,
        sql: &str,
        params: Params,
    ) -> DbResult<Vec<T>> {
        self.rows(sql, params, |row| row.json(0))
    }
}
