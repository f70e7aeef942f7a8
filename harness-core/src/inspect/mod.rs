//! Views of a [journal](crate::Harness::journal), for finding out what happened in a run.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
//! use harness_core::{Harness, inspect::{StepView, Timeline}, testing::Scripted};
//!
//! let harness = Harness::builder(Scripted::new(["Hello"])).build()?;
//! let journal = harness.journal(harness.run("Say hello").await?.run()).await?;
//! println!("{}", Timeline::of(&journal)?);
//! assert_eq!(StepView::of(&journal, 1)?.messages[0].text(), "Say hello");
//! # Ok(()) }
//! ```

mod step;
mod timeline;
mod transcript;
mod wording;

pub use crate::harness::{Description, Difference};
pub use step::StepView;
pub use timeline::{Line, Timeline, Topic};
pub use transcript::transcript;

use crate::{
    Result,
    journal::{Record, Start},
    state::State,
};

fn before(journal: &[Record]) -> Result<State> {
    State::before(
        &Start::of(journal).map_or_else(|| "unknown".into(), |start| start.run.clone()),
        journal,
    )
}
