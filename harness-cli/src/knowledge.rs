//! What an agent knows of a project: its map and rules, its memory and its tasks.

use std::path::PathBuf;

use harness_core::{Builder, Error, Receipt, Result, Status};
use harness_memory::{Memory, PostgresStore, Tasks};

use crate::Project;

impl Project {
    /// The project's notes, if `memory` is on.
    pub async fn memory(&self) -> Result<Option<Memory>> {
        let Some(settings) = &self.settings.memory.0 else {
            return Ok(None);
        };
        self.create_state_dir()?;
        let memory = match self.postgres_unless(&settings.path)? {
            Some(server) => settings.apply(Memory::on(&server), self.root()).await,
            None => settings.open(self.root()).await,
        };
        memory.map(Some).map_err(self.locate("memory"))
    }

    /// The project's task list and change log, if `tasks` is on.
    pub fn tasks(&self) -> Result<Option<Tasks>> {
        let Some(settings) = &self.settings.tasks.0 else {
            return Ok(None);
        };
        self.create_state_dir()?;
        match self.postgres_unless(&settings.path)? {
            Some(server) => Ok(Some(Tasks::on(&server))),
            None => settings
                .open(self.root())
                .map(Some)
                .map_err(self.locate("tasks")),
        }
    }

    /// The PostgreSQL store, which also keeps notes and tasks unless they have a `file` of their own.
    fn postgres_unless(&self, file: &Option<PathBuf>) -> Result<Option<PostgresStore>> {
        if file.is_some() {
            Ok(None)
        } else {
            self.postgres()
        }
    }

    /// If `tasks` is on, logs the run and closes the task that it proved. Call it after every run but a dry one.
    ///
    /// A run that finished without the proof gives its task back. One that waits or was stopped keeps it.
    pub async fn record(&self, receipt: &Receipt) -> Result<()> {
        let Some(tasks) = self.tasks()? else {
            return Ok(());
        };
        tasks.record(receipt).await?;
        if matches!(receipt.status(), Status::Verified | Status::Unverified) {
            tasks.release(receipt.run()).await?;
        }
        Ok(())
    }

    /// The map and the rules, which need a workspace.
    pub(crate) fn with_context(&self, builder: Builder) -> Builder {
        let builder = self
            .settings
            .map
            .0
            .iter()
            .cloned()
            .fold(builder, Builder::source);
        self.settings
            .rules
            .0
            .iter()
            .cloned()
            .fold(builder, Builder::with)
    }

    pub(crate) async fn with_memory(&self, builder: Builder) -> Result<Builder> {
        let builder = self
            .memory()
            .await?
            .into_iter()
            .fold(builder, Builder::with);
        Ok(self.tasks()?.into_iter().fold(builder, Builder::with))
    }

    /// The tools of `memory` and `tasks`, on an empty database that is removed with the harness.
    pub(crate) fn with_empty_memory(&self, builder: Builder) -> Result<Builder> {
        if self.settings.memory.0.is_none() && self.settings.tasks.0.is_none() {
            return Ok(builder);
        }
        let folder = tempfile::tempdir()
            .map_err(|why| Error::Environment(format!("a temporary folder: {why}")))?;
        let file = folder.path().join("memory.db");
        let mut builder = builder.state(folder);
        if self.settings.memory.0.is_some() {
            builder = builder.with(Memory::open(&file)?);
        }
        Ok(if self.settings.tasks.0.is_some() {
            builder.with(Tasks::open(&file)?)
        } else {
            builder
        })
    }

    /// The tools of `memory` and `tasks`, so that their calls can be undone. A file that cannot be opened does not keep anyone from reading runs.
    pub(crate) fn with_memory_for_undo(&self, builder: Builder) -> Builder {
        let existing = |file: PathBuf| Some(file).filter(|file| file.exists());
        let memory = self.settings.memory.0.as_ref().and_then(|it| {
            match self.postgres_unless(&it.path).ok()? {
                Some(server) => Some(Memory::on(&server)),
                None => Memory::open(existing(it.file(self.root()))?).ok(),
            }
        });
        let tasks = self.settings.tasks.0.as_ref().and_then(|it| {
            match self.postgres_unless(&it.path).ok()? {
                Some(server) => Some(Tasks::on(&server)),
                None => Tasks::open(existing(it.file(self.root()))?).ok(),
            }
        });
        tasks.into_iter().fold(
            memory.into_iter().fold(builder, Builder::with),
            Builder::with,
        )
    }
}
