//! The `harness` command's settings file, for applications that want to be configured the same way.
//!
//! ```no_run
//! # #[tokio::main] async fn main() -> harness_core::Result<()> {
//! let project = harness_cli::Project::find(".")?;
//! let harness = project.builder().await?.instructions("Be brief.").build()?;
//! project.set_up(None).await?;
//! println!("{}", harness.run("Fix the typo in the README").await?);
//! # Ok(()) }
//! ```
//!
//! | Item | Its job |
//! |---|---|
//! | [`Project`] | Finds `harness.yaml`, and makes the harness that it describes. |
//! | [`Settings`] | What the file says. |
//! | [`lessons`] | Turns failures that recur into changes for a person to accept. |
//! | [`page`] | A run as one HTML page. |
//!
//! The crate needs Unix. Its one feature, `local-embeddings`, lets `memory` use an embedding model in the process.
//! [`LimitSettings`] implements `Args` of `clap` 4, for your own command line.

mod assembly;
mod change_sets;
mod checks;
mod credentials;
mod knowledge;
pub mod lessons;
mod limits;
mod notifier;
pub mod page;
mod project;
mod salvage;
mod settings;
mod setup;
mod store;
mod sub_agents;
mod switch;
mod trace;

pub use limits::{Cap, LimitSettings};
pub use project::Project;
pub use settings::Settings;
pub use switch::Switch;
