//! Where a project's runs are kept: in `.harness/`, or in the database that `store` names.

use std::{fs, io, os::unix::fs::DirBuilderExt, path::PathBuf, sync::Arc};

use harness_core::{Error, Result, StateStore, family::lock, store::Query};
use harness_memory::{PostgresStore, SqliteStore};

use crate::Project;

const STATE: &str = ".harness";

impl Project {
    /// Opens the store that the settings name, or else the one in `.harness/`. That folder is made if need be, and
    /// tells git to ignore it.
    pub fn store(&self) -> Result<Arc<dyn StateStore>> {
        self.make_state()?;
        Ok(match self.server()? {
            Some(server) => Arc::new(server),
            None => Arc::new(SqliteStore::open(self.database())?),
        })
    }

    /// Tries the store, and says what was checked.
    #[doc(hidden)]
    pub async fn check_store(&self) -> Result<&'static str> {
        self.make_state()?;
        if let Some(server) = self.server()? {
            server.list(&Query::default().limit(1)).await?;
            return Ok("PostgreSQL answered");
        }
        SqliteStore::open(self.database())?.check().await?;
        Ok("every record was read")
    }

    /// The database that `store` names. The first call connects.
    pub(crate) fn server(&self) -> Result<Option<PostgresStore>> {
        let Some(settings) = &self.settings.store else { return Ok(None) };
        let mut server = lock(&self.server);
        if server.as_ref().is_none_or(|(opened, _)| opened != settings) {
            *server = Some((settings.clone(), settings.open().map_err(self.placed("store"))?));
        }
        Ok(server.as_ref().map(|(_, store)| store.clone()))
    }

    pub(crate) fn make_state(&self) -> Result<()> {
        let state = self.root().join(STATE);
        let prepare = || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&state)?;
            match fs::File::create_new(state.join(".gitignore")) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
                file => io::Write::write_all(&mut file?, b"*\n"),
            }
        };
        prepare().map_err(|error| Error::Environment(format!("{}: {error}", state.display())))
    }

    /// Whether any run may have been stored.
    #[doc(hidden)]
    pub fn has_store(&self) -> bool {
        self.settings.store.is_some() || self.database().exists()
    }

    fn database(&self) -> PathBuf {
        self.root().join(STATE).join("runs.db")
    }
}
