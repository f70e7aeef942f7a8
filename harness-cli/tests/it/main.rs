//! The real binary against a scripted model on loopback.

/// With no sandbox the model's commands wait for approval and cannot be undone, so the test has nothing to show.
macro_rules! needs_sandbox {
    () => {
        if let Some(why) = harness_tools::Shell::default().why_unconfined() {
            assert!(std::env::var_os("REQUIRE_SANDBOX").is_none(), "{why}");
            return eprintln!("skipped: {why}");
        }
    };
}

mod answers;
mod blocked;
mod blog;
mod change_sets;
mod changes;
mod doctor;
mod drafts;
mod evaluations;
mod first_run;
mod gates;
mod guarantees;
mod handover;
#[cfg(target_os = "linux")]
mod hints;
mod https;
mod knowledge;
mod learning;
#[cfg(target_os = "linux")]
mod library;
mod limits;
mod observing;
mod page;
mod policy;
mod postgres;
mod project;
mod runs;
mod scripts;
mod server;
mod settings;
mod setup;
mod terminal;
