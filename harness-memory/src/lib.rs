//! Durable stores for the agent harness.
//!
//! | Feature | What it adds | Default |
//! |---|---|---|
//! | `sqlite` | `SqliteStore`: runs in one file, shared by the processes of one machine | on |
//! | `bundled` | SQLite itself, compiled in. Turn it off to link your own. | on |

#[cfg(feature = "sqlite")]
mod sqlite;

#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;

mod summary;
pub use summary::Summarizer;
