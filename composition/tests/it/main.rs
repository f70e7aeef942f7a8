//! The parts of the loop from outside `harness-core`, where only its public API can be reached.

mod crashes;
mod layers;

// The built-in parts compile here, unchanged, and `crashes` runs these copies.
#[path = "../../../harness-core/src/strategy/fresh_starts.rs"]
mod fresh_starts;
#[path = "../../../harness-core/src/strategy/loops.rs"]
mod loops;
#[path = "../../../harness-core/src/subagent.rs"]
#[allow(dead_code, reason = "these tests do not need all its options")]
mod subagent;
#[path = "../../../harness-core/src/update_state.rs"]
mod update_state;

// The tests of the built-in sub-agent, which here get this crate's.
#[path = "../../../harness-core/tests/it/disk.rs"]
#[allow(dead_code, reason = "it serves the tests of harness-core too")]
mod disk;
#[path = "../../../harness-core/tests/it/subagents.rs"]
mod subagents;
#[path = "../../../harness-core/tests/it/support.rs"]
#[allow(dead_code, reason = "it serves the tests of harness-core too")]
mod support;

use harness_composition::Delegate as SubAgent;
use harness_core::*;
