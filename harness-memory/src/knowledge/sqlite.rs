//! Notes and tasks in a SQLite file.

use std::path::Path;

use harness_core::store::StoreError;
use parking_lot::Mutex;
use rusqlite::{Connection, TransactionBehavior};

use super::{
    Access, DbResult,
    transaction::{Dialect, Executor, Params, Row, Rows, Transaction},
};
use crate::sqlite::file::{self, Identity, Schema};

const SCHEMA: Schema = Schema {
    application: i32::from_be_bytes(*b"HRNM"),
    migrations: &[include_str!("format-1.sql")],
};

const DIALECT: Dialect = Dialect {
    next_note_id: "SELECT 1 + coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'notes'",
    notes_with_term: "SELECT rowid FROM note_terms WHERE note_terms MATCH '\"' || ? || '\"'",
    max_stored_calls: 1000,
};

pub(super) struct File {
    pub(super) identity: Identity,
    db: Mutex<Connection>,
}

impl File {
    pub(super) fn open(path: &Path) -> Result<Self, StoreError> {
        let open = || {
            file::create(path)?;
            let identity = file::identify(path)?;
            file::open(&identity.path, &SCHEMA).map(|db| Self {
                identity,
                db: db.into(),
            })
        };
        open().map_err(|error| error.at(path))
    }

    pub(super) fn transact<T>(
        &self,
        access: Access,
        scope: &str,
        work: impl FnOnce(&Transaction) -> DbResult<T>,
    ) -> DbResult<T> {
        let mut db = self.db.lock();
        let sqlite = db.transaction_with_behavior(match access {
            Access::Read => TransactionBehavior::Deferred,
            Access::Write => TransactionBehavior::Immediate,
        })?;
        self.identity.require_in_place()?;
        file::check_format(&sqlite, &SCHEMA)?;
        let done = work(&Transaction {
            db: &*sqlite,
            dialect: &DIALECT,
            scope,
        })?;
        sqlite.commit()?;
        Ok(done)
    }
}

impl Executor for Connection {
    fn run(&self, sql: &str, each: &[Params], rows: Rows) -> DbResult<()> {
        let mut statement = self.prepare_cached(sql)?;
        for (index, params) in each.iter().enumerate() {
            let mut found = statement.query(*params)?;
            while let Some(row) = found.next()? {
                rows(index, Row(&|column| row.get_ref(column).ok()))?;
            }
        }
        Ok(())
    }
}
