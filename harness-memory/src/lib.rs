//! What an agent knows: durable stores, long-term memory, and a project's map and rules.
//!
//! ```
//! # #[cfg(not(feature = "memory"))] fn main() {}
//! # #[cfg(feature = "memory")] #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use harness_core::Harness;
//! use harness_memory::{Memory, SqliteStore, Summarizer};
//! # let state = tempfile::tempdir()?;
//! # let model = harness_core::testing::Scripted::new(["Done."]);
//!
//! let harness = Harness::builder(model)
//!     .store(SqliteStore::open(state.path().join("runs.db"))?)
//!     .with(Memory::open(state.path().join("memory.db"))?)
//!     .compactor(Summarizer::default())
//!     .build()?;
//! harness.run("Plan the next release").await?;
//! # Ok(()) }
//! ```
//!
//! [`Summarizer`] is always there. The rest is chosen by features:
//!
//! | Feature | What it adds | Default |
//! |---|---|---|
//! | `sqlite` | `SqliteStore`: runs in one file, shared by the processes of one machine | on |
//! | `bundled` | SQLite itself, compiled in. Turn it off to link your own. | on |
//! | `postgres` | `PostgresStore`: runs, notes and tasks that many machines share | off |
//! | `memory` | `Memory` and `Tasks`: notes, a task list and a change log that outlive runs | on |
//! | `project` | `ProjectMap` and `ProjectRules`: what a project's files tell an agent, on Unix | on |
//! | `remote-embeddings` | `EmbeddingEndpoint`: recall by meaning, through an OpenAI-compatible server | off |
//! | `local-embeddings` | `LocalEmbedder`: recall by meaning, with a model in the process | off |

#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod error;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod journal;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

#[cfg(feature = "postgres")]
pub use postgres::{PostgresSettings, PostgresStore};
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;

mod summary;
pub use summary::Summarizer;

#[cfg(feature = "memory")]
mod embed;
#[cfg(feature = "memory")]
mod knowledge;
#[cfg(feature = "memory")]
mod memory;
#[cfg(feature = "memory")]
mod tasks;
#[cfg(feature = "memory")]
mod terms;

#[cfg(feature = "remote-embeddings")]
pub use embed::EmbeddingEndpoint;
#[cfg(feature = "local-embeddings")]
pub use embed::LocalEmbedder;
#[cfg(feature = "memory")]
pub use {
    embed::Embedder,
    memory::{Memory, MemorySettings, Note, NoteKind, Recalled, SearchMethod},
    tasks::{LogEntry, Task, TaskSettings, TaskState, Tasks},
};

#[cfg(all(unix, feature = "project"))]
mod project;
#[cfg(all(unix, feature = "project"))]
pub use project::{ProjectMap, ProjectRules};
