//! What can go wrong, and how it is put to a person.

use std::path::Path;

use harness_core::store::StoreError;
use rusqlite::{Error as Sql, ErrorCode};

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) enum Fault {
    /// The answer is no, and nothing is wrong with the database.
    Refused(StoreError),
    Damaged(String),
    /// The file is sound, but not ours to read. The text goes on from the file's name.
    Foreign(String),
    Failed(String),
}

impl Fault {
    pub(crate) fn at(self, path: &Path) -> StoreError {
        let path = path.display();
        match self {
            Self::Refused(error) => error,
            Self::Damaged(why) => StoreError::Unreadable(format!(
                "{path} is damaged: {why}. Restore it from a backup, or move it aside to start afresh"
            )),
            Self::Foreign(why) => StoreError::Unreadable(format!("{path} {why}")),
            Self::Failed(why) => StoreError::Failed(format!("{path}: {why}")),
        }
    }
}

impl From<Sql> for Fault {
    fn from(error: Sql) -> Self {
        match (error.sqlite_error_code(), &error) {
            (Some(ErrorCode::NotADatabase), _) => Self::Foreign(
                "is damaged or is not a database. Restore it from a backup, or choose another path".into(),
            ),
            (Some(ErrorCode::DatabaseCorrupt | ErrorCode::ConstraintViolation), _)
            | (_, Sql::InvalidColumnType(..) | Sql::FromSqlConversionFailure(..) | Sql::Utf8Error(..)) => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<rusqlite::types::FromSqlError> for Fault {
    fn from(error: rusqlite::types::FromSqlError) -> Self {
        Self::Damaged(format!("a row holds the wrong kind of value ({error})"))
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
