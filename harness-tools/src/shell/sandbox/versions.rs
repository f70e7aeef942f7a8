//! Shows the files by which version managers pick toolchains. Without them, a shim would fall back to the system's
//! version in silence.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use super::{Mount, View, scrub::without_credentials};

/// Each holds for the directory that it is in, and for all below it.
const VERSION_FILES: &str = ".tool-versions .python-version .node-version .nvmrc .ruby-version .go-version \
    .java-version rust-toolchain rust-toolchain.toml mise.toml .mise.toml";

/// The user's defaults.
const IN_HOME: &str =
    ".asdfrc .config/mise/config.toml .config/mise.toml .config/uv/.python-version .config/go/env";

/// The rest of mise's settings is left out, since `[env]` is where people keep their keys.
const MISE_TABLES: [&str; 5] = ["tools", "settings", "alias", "tool_alias", "plugins"];

const MAX_BYTES: u64 = 1 << 20;

pub(super) fn show(view: &mut View, root: &Path, home: Option<&Path>) {
    let home = home.and_then(|home| home.canonicalize().ok());
    let directories = root.ancestors().skip(1).chain(home.as_deref());
    let anywhere =
        directories.flat_map(|directory| VERSION_FILES.split(' ').map(|name| directory.join(name)));
    let defaults = home
        .iter()
        .flat_map(|home| IN_HOME.split(' ').map(|name| home.join(name)));
    for file in anywhere.chain(defaults) {
        let is_absent = !view.shows(&file) && view.at(&file) != Some(&Mount::HiddenFile);
        if is_absent && let Some(content) = choices_in(&file) {
            view.set(file, Mount::Content(content));
        }
    }
}

fn choices_in(file: &Path) -> Option<Vec<u8>> {
    // In a shared directory, another user could have made a link by this name.
    let owner = file.symlink_metadata().ok()?.uid();
    let found = file.metadata().ok()?;
    if ![0, rustix::process::geteuid().as_raw()].contains(&owner)
        || !found.is_file()
        || found.len() > MAX_BYTES
    {
        return None;
    }
    let mut text = fs::read_to_string(file).ok()?;
    if ["mise.toml", ".mise.toml", "mise/config.toml"]
        .iter()
        .any(|name| file.ends_with(name))
    {
        let mut settings: toml::Table = text.parse().ok()?;
        settings.retain(|table, _| MISE_TABLES.contains(&table));
        text = settings.to_string();
    }
    Some(without_credentials(text.as_bytes()))
}
