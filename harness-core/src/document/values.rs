//! Values that settings files often hold: paths, names of environment variables, and hosts.

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
};

/// A path from a settings file, in which a leading `~` or `$HOME` is the home folder.
pub fn expand_home(path: &Path) -> PathBuf {
    let rest = ["~", "$HOME", "${HOME}"]
        .iter()
        .find_map(|home| path.strip_prefix(home).ok());
    rest.and_then(|rest| Some(std::env::home_dir()?.join(rest)))
        .unwrap_or_else(|| path.into())
}

/// Whether a path starts with `~` or a variable such as `$PWD`, as one in the workspace does not.
pub fn needs_expanding(path: &str) -> bool {
    let start = path.trim().split('/').next().unwrap_or_default();
    let is_usual = |name: &str| {
        name.chars()
            .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    start == "~"
        || start.starts_with("${")
        || (start.starts_with('$') && variable_name(start).is_ok_and(is_usual))
}

/// The environment variable that an entry of a list names, as `NAME`, `$NAME` or `${NAME}`.
pub fn variable_name(entry: &str) -> Result<&str, &'static str> {
    let braced = entry
        .strip_prefix("${")
        .and_then(|rest| rest.strip_suffix('}'));
    let name = braced.or(entry.strip_prefix('$')).unwrap_or(entry);
    if name.is_empty() || name.contains(|c: char| c.is_whitespace() || "=$*,{}".contains(c)) {
        return Err(
            "give the whole name of one environment variable, and never its value; export that beforehand",
        );
    }
    Ok(name)
}

/// The name of a variable that is not set, for a message. What does not look like a name may be a key, given by mistake.
pub fn shown_name(name: &str) -> &str {
    let is_usual =
        |c: char| c.is_ascii_uppercase() || c == '_' || (c.is_ascii_digit() && name.contains('_'));
    if name.chars().all(is_usual) {
        name
    } else {
        "(a name that is not shown, as it may be a key)"
    }
}

/// Whether a URL's host is this machine, which no proxy may stand in for.
pub fn is_loopback(host: Option<&str>) -> bool {
    let host = host.unwrap_or_default().trim_end_matches('.');
    host == "localhost"
        || host
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
}
