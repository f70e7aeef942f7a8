//! Where a project's runs are kept: in `.harness/`, or in the database that `store` names.

use std::{fs, os::unix::fs::DirBuilderExt, path::PathBuf, sync::Arc};

use harness_core::{Error, Result, StateStore, store::Query};
use harness_memory::{PostgresStore, SqliteStore};

use crate::Project;

impl Project {
    /// Opens the store that the settings name, or else the one in `.harness/`. That folder is made if need be, and
    /// tells git to ignore it.
    pub fn store(&self) -> Result<Arc<dyn StateStore>> {
        self.create_state_dir()?;
        Ok(match self.postgres()? {
            Some(server) => Arc::new(server),
            None => Arc::new(SqliteStore::open(self.database())?),
        })
    }

    /// Checks that the store works, and says what was checked. For SQLite, it reads every record.
    pub async fn check_store(&self) -> Result<&'static str> {
        self.create_state_dir()?;
        if let Some(server) = self.postgres()? {
            server.list(&Query::default().limit(1)).await?;
            return Ok("PostgreSQL answered");
        }
        SqliteStore::open(self.database())?.check().await?;
        Ok("every record was read")
    }

    /// The database that `store` names. The first call connects.
    pub(crate) fn postgres(&self) -> Result<Option<PostgresStore>> {
        let Some(settings) = &self.settings.store else {
            return Ok(None);
        };
        let mut server = self.shared.postgres.lock();
        if server.as_ref().is_none_or(|(opened, _)| opened != settings) {
            *server = Some((
                settings.clone(),
                settings.open().map_err(self.locate("store"))?,
            ));
        }
        Ok(server.as_ref().map(|(_, store)| store.clone()))
    }

    pub(crate) fn create_state_dir(&self) -> Result<()> {
        let state = self.root().join(".harness");
        let ignore = state.join(".gitignore");
        let created = fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&state);
        let created = created.and_then(|()| {
            if ignore.symlink_metadata().is_ok() {
                Ok(())
            } else {
                fs::write(ignore, "*\n")
            }
        });
        created.map_err(|error| Error::Environment(format!("{}: {error}", state.display())))
    }

    /// Whether any run may have been stored. Unlike [`store`](Self::store), it creates nothing.
    pub fn has_store(&self) -> bool {
        self.settings.store.is_some() || self.database().exists()
    }

    fn database(&self) -> PathBuf {
        self.root().join(".harness/runs.db")
    }
}
