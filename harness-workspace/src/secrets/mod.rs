//! Finds secrets in settings files, and turns their placeholders back into them when a file is written.

mod detect;
mod placeholders;

pub use detect::secrets_in;
pub use placeholders::{PLACEHOLDER, masked, unmasked};
