//! A sub-agent, a loop detector and a retry policy, written as an application would write them.
//!
//! The tests put these and the built-in ones through the same crashes.

mod delegate;
mod repeats;
mod steady;

pub use delegate::{Delegate, Task};
pub use repeats::StopRepeats;
pub use steady::Steady;
