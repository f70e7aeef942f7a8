//! A notebook in a SQLite file.

use std::{path::Path, sync::Mutex};

use harness_core::{family::lock, store::StoreError};
use rusqlite::{Connection, TransactionBehavior};

use super::{
    Access, Outcome,
    page::{Dialect, Page, Params, Row, Rows, Transaction},
};
use crate::sqlite::file::{self, Identity, Layout};

const LAYOUT: Layout =
    Layout { application: i32::from_be_bytes(*b"HRNM"), migrations: &[include_str!("format-1.sql")] };

const DIALECT: Dialect = Dialect {
    next_note_id: "SELECT 1 + coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'notes'",
    notes_with_term: "SELECT rowid FROM note_terms WHERE note_terms MATCH '\"' || ? || '\"'",
    calls_kept: 1000,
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
            file::open_as(&identity.path, &LAYOUT).map(|db| Self { identity, db: db.into() })
        };
        open().map_err(|fault| fault.at(path))
    }

    pub(super) fn transact<T>(
        &self,
        access: Access,
        scope: &str,
        work: impl FnOnce(&Page) -> Outcome<T>,
    ) -> Outcome<T> {
        let mut db = lock(&self.db);
        let tx = db.transaction_with_behavior(match access {
            Access::Read => TransactionBehavior::Deferred,
            Access::Write => TransactionBehavior::Immediate,
        })?;
        self.identity.require_in_place()?;
        file::known_format_of(&tx, &LAYOUT)?;
        let done = work(&Page { db: &*tx, dialect: &DIALECT, scope })?;
        tx.commit()?;
        Ok(done)
    }
}

impl Transaction for Connection {
    fn run(&self, sql: &str, each: &[Params], rows: Rows) -> Outcome<()> {
        let mut statement = self.prepare_cached(sql)?;
        for (place, params) in each.iter().enumerate() {
            let mut found = statement.query(*params)?;
            while let Some(row) = found.next()? {
                rows(place, Row(&|column| row.get_ref(column).ok()))?;
            }
        }
        Ok(())
    }
}
