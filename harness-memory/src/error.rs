//! The errors of the databases, before they are given a database's name and become a [`StoreError`].

use harness_core::store::StoreError;

pub(crate) type Result<T, E = DbError> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) enum DbError {
    /// The operation was refused, for example because the run is busy. Nothing is wrong with the database.
    Refused(StoreError),
    Damaged(String),
    /// The database is intact, but belongs to another application or a newer version. The text follows its name.
    Incompatible(String),
    Failed(String),
    /// A change to notes or tasks is not allowed. The text is the whole message.
    #[cfg(feature = "memory")]
    Invalid(String),
    /// The server is unreachable, or asks for a retry. The operation may have taken effect.
    #[cfg(feature = "postgres")]
    Transient(String),
}

impl DbError {
    pub(crate) fn named(self, database: impl std::fmt::Display) -> StoreError {
        match self {
            Self::Refused(error) => error,
            Self::Damaged(why) => StoreError::Unreadable(format!(
                "{database} is damaged: {why}. Restore it from a backup, or move it aside to start afresh"
            )),
            Self::Incompatible(why) => StoreError::Unreadable(format!("{database} {why}")),
            Self::Failed(why) => StoreError::Failed(format!("{database}: {why}")),
            #[cfg(feature = "memory")]
            Self::Invalid(why) => StoreError::Failed(why),
            #[cfg(feature = "postgres")]
            Self::Transient(why) => Self::Failed(why).named(database),
        }
    }
}

impl From<getrandom::Error> for DbError {
    fn from(error: getrandom::Error) -> Self {
        Self::Failed(format!("the system gave no random number: {error}"))
    }
}
