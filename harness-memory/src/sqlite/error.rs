//! Converts SQLite's errors.

use std::path::Path;

use harness_core::store::StoreError;
use rusqlite::{Error as Sql, ErrorCode};

pub(crate) use crate::error::{DbError, Result};

impl DbError {
    pub(crate) fn at(self, path: &Path) -> StoreError {
        self.named(path.display())
    }
}

impl From<Sql> for DbError {
    fn from(error: Sql) -> Self {
        match (error.sqlite_error_code(), &error) {
            (Some(ErrorCode::NotADatabase), _) => Self::Incompatible(
                "is damaged or is not a database. Restore it from a backup, or choose another path"
                    .into(),
            ),
            (Some(ErrorCode::DatabaseCorrupt | ErrorCode::ConstraintViolation), _)
            | (
                _,
                Sql::InvalidColumnType(..) | Sql::FromSqlConversionFailure(..) | Sql::Utf8Error(..),
            ) => Self::Damaged(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<rusqlite::types::FromSqlError> for DbError {
    fn from(error: rusqlite::types::FromSqlError) -> Self {
        Self::Damaged(format!("a row holds the wrong kind of value ({error})"))
    }
}

impl From<std::io::Error> for DbError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
