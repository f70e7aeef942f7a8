//! The tools, through their public API.

#[cfg(target_os = "linux")]
mod authors;
#[cfg(unix)]
mod changeset;
#[cfg(unix)]
mod command_git;
#[cfg(unix)]
mod command_rules;
#[cfg(unix)]
mod commands;
#[cfg(unix)]
mod edits;
#[cfg(unix)]
mod executors;
#[cfg(unix)]
mod files;
#[cfg(unix)]
mod folder;
#[cfg(unix)]
mod git;
#[cfg(unix)]
mod hooks;
#[cfg(feature = "http")]
mod http;
#[cfg(unix)]
mod idle_rules;
mod interleaving;
#[cfg(unix)]
mod interrupts;
#[cfg(target_os = "linux")]
mod jobs;
#[cfg(target_os = "linux")]
mod kills;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(feature = "http")]
mod loopback;
#[cfg(all(unix, feature = "mcp"))]
mod mcp;
#[cfg(unix)]
mod monorepo;
#[cfg(unix)]
mod moves;
#[cfg(target_os = "linux")]
mod notices;
#[cfg(unix)]
mod opening;
mod own_workspace;
#[cfg(unix)]
mod patches;
#[cfg(unix)]
mod plans;
#[cfg(unix)]
mod previews;
#[cfg(target_os = "linux")]
mod products;
#[cfg(all(target_os = "linux", feature = "http"))]
mod reach;
#[cfg(unix)]
mod reads;
#[cfg(unix)]
mod rebase;
#[cfg(unix)]
mod removals;
#[cfg(unix)]
mod rules;
#[cfg(unix)]
mod sandbox;
#[cfg(unix)]
mod scene;
#[cfg(unix)]
mod searches;
#[cfg(unix)]
mod secrets;
#[cfg(unix)]
mod seen;
#[cfg(target_os = "linux")]
mod tmp_files;
#[cfg(unix)]
mod toolchains;
#[cfg(target_os = "linux")]
mod uncounted;
#[cfg(unix)]
mod undo;
#[cfg(target_os = "linux")]
mod undo_care;
#[cfg(target_os = "linux")]
mod warm;

/// `text` with the tags cut from its placeholders.
fn untagged(text: impl AsRef<str>) -> String {
    regex::Regex::new(r"\]\[[0-9a-f]{6}\]")
        .unwrap()
        .replace_all(text.as_ref(), "]")
        .into()
}
