//! Where a test keeps its notes and tasks.

use harness_memory::{Memory, Tasks};

/// Runs each of these tests on a SQLite file, and on PostgreSQL.
macro_rules! in_each_place {
    ($($(#[$only:meta])? $test:ident),* $(,)?) => {
        mod on_sqlite {$(
            $(#[$only])?
            #[tokio::test]
            async fn $test() {
                let folder = tempfile::tempdir().unwrap();
                super::$test(&crate::place::Place(folder.path().join("memory.db").display().to_string())).await
            }
        )*}

        #[cfg(all(unix, feature = "postgres"))]
        mod on_postgres {$(
            $(#[$only])?
            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn $test() {
                super::$test(&crate::place::Place(crate::postgres::Schema::new().url)).await
            }
        )*}
    };
}
pub(crate) use in_each_place;

/// A file's path or a server's URL.
pub struct Place(pub String);

impl Place {
    #[cfg(feature = "postgres")]
    fn server(&self) -> Option<harness_memory::PostgresStore> {
        let settings: harness_memory::PostgresSettings =
            serde_json::from_value(self.0.as_str().into()).unwrap();
        self.0
            .starts_with("postgres://")
            .then(|| settings.open().unwrap())
    }

    pub fn memory(&self) -> Memory {
        #[cfg(feature = "postgres")]
        if let Some(store) = self.server() {
            return Memory::on(&store);
        }
        Memory::open(&self.0).unwrap()
    }

    pub fn tasks(&self) -> Tasks {
        #[cfg(feature = "postgres")]
        if let Some(store) = self.server() {
            return Tasks::on(&store);
        }
        Tasks::open(&self.0).unwrap()
    }
}
