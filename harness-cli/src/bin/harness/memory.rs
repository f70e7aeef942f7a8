//! `memory`: lists and edits the project's notes. Its doc comments are the help text.

use clap::Subcommand;
use harness_core::{Error, Result, json};
use harness_memory::{Note, SearchMethod};

use crate::{App, console::warn};

#[derive(Subcommand)]
pub enum Step {
    /// Keep a fact for later runs.
    Add {
        text: String,
        /// It is a decision, which was made for this reason.
        #[arg(long, value_name = "REASON")]
        because: Option<String>,
        /// It is a lesson from a mistake.
        #[arg(long, conflicts_with = "because")]
        lesson: bool,
        /// Pin it too.
        #[arg(long)]
        pin: bool,
    },
    /// Print the notes that best match a query.
    Search {
        query: String,
        /// At most this many.
        #[arg(long, value_name = "N", default_value_t = 5)]
        limit: u16,
    },
    /// Keep a note whatever the cap, and out of agents' reach.
    Pin { number: u32 },
    /// Let agents change a note again, and newer ones evict it.
    Unpin { number: u32 },
    /// Delete a note, pinned or not.
    Forget { number: u32 },
}

impl App {
    pub async fn memory(&self, step: Option<Step>) -> Result<u8> {
        let Some(memory) = self.project.memory().await? else {
            bail!("`memory` is off; add `memory: true` to harness.yaml")
        };
        let did = |key: &str, number| {
            self.console
                .result(json!({key: number}), format!("Note #{number} is {key}."))
        };
        match step {
            None => self
                .console
                .list(&memory.notes().await?, "There are no notes."),
            Some(Step::Add {
                text,
                because,
                lesson,
                pin,
            }) => {
                let text = self.mask(&text).await?;
                let note = match because {
                    Some(reason) => Note::decision(text, self.mask(&reason).await?),
                    None if lesson => Note::lesson(text),
                    None => Note::fact(text),
                };
                let before = memory.notes().await?;
                let note = memory
                    .remember(if pin { note.pinned() } else { note })
                    .await?;
                let kept: std::collections::HashSet<_> =
                    memory.notes().await?.iter().map(|note| note.id).collect();
                for evicted in before.iter().filter(|old| !kept.contains(&old.id)) {
                    warn(format!(
                        "the memory is at its `cap`, so this made room: {evicted}"
                    ));
                }
                self.console.show(note)
            }
            Some(Step::Search { query, limit }) => {
                // The query may be sent to an embedder.
                let query = self.mask(&query).await?;
                let search = async |method| memory.search(&query, method, limit.into()).await;
                let notes = match search(SearchMethod::Hybrid).await {
                    // There is no embedder.
                    Err(Error::Invalid(_)) => search(SearchMethod::Text).await,
                    found => found,
                }?;
                self.console.list(&notes, "No note matches.")
            }
            Some(Step::Pin { number }) => memory
                .pin(number, true)
                .await
                .and_then(|()| did("pinned", number)),
            Some(Step::Unpin { number }) => memory
                .pin(number, false)
                .await
                .and_then(|()| did("unpinned", number)),
            Some(Step::Forget { number }) => memory
                .forget(number)
                .await
                .and_then(|()| did("forgotten", number)),
        }
    }
}
