//! The variables that a command starts with.

use std::{collections::BTreeMap, env, ffi::OsString};

use super::Grants;

/// They say who and where the user is, or pick a toolchain's version.
pub(super) const PASSED: &str = "PATH HOME USER LOGNAME LANG LANGUAGE LC_ALL LC_CTYPE TZ CARGO_HOME RUSTUP_TOOLCHAIN \
    PYENV_VERSION RBENV_VERSION NODENV_VERSION GOENV_VERSION JENV_VERSION UV_PYTHON GOTOOLCHAIN GOPATH DEVELOPER_DIR \
    SDKROOT CC CXX";

/// Each names a folder that holds a toolchain.
pub(super) const TOOLCHAINS: &str = "RUSTUP_HOME PYENV_ROOT RBENV_ROOT VIRTUAL_ENV CONDA_PREFIX NVM_DIR FNM_DIR VOLTA_HOME \
    ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR JAVA_HOME GOROOT DOTNET_ROOT";

const FIXED: [(&str, &str); 10] = [
    // Nobody is watching: no colour, pager, prompt or watch mode.
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("CI", "true"),
    ("PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // Git's last resort, for a repository that a test makes. The user's own settings are hidden.
    ("EMAIL", "harness@localhost"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    // The workspace is a mount of its own, and may be only a part of its repository.
    ("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1"),
    // Python takes its cache for fresh after an edit of the same size within the same second.
    ("PYTHONDONTWRITEBYTECODE", "1"),
    // What is still in a buffer is lost at a timeout.
    ("PYTHONUNBUFFERED", "1"),
];

/// Without these, a package manager that has no network retries for minutes.
const OFFLINE: [(&str, &str); 3] = [
    ("CARGO_NET_OFFLINE", "true"),
    ("npm_config_fetch_retries", "0"),
    ("PIP_RETRIES", "0"),
];

pub(crate) type Environment = BTreeMap<OsString, OsString>;

pub(super) fn of(grants: &Grants, confined: bool) -> Environment {
    let names = PASSED
        .split(' ')
        .chain(TOOLCHAINS.split(' '))
        .chain(grants.settings.env.iter().map(String::as_str));
    let passed = names.filter_map(|name| Some((name.into(), env::var_os(name)?)));
    let fixed = FIXED
        .into_iter()
        .map(|(name, value)| (name.into(), value.into()));
    let has_hosts = grants.is_models && !grants.settings.hosts.is_empty();
    let is_offline = confined && !grants.settings.network && !has_hosts;
    let offline = OFFLINE
        .into_iter()
        .filter(|_| is_offline)
        .map(|(name, value)| (name.into(), value.into()));
    // Such as `ASDF_NODEJS_VERSION`, which `asdf shell` sets.
    let chosen = env::vars_os().filter(|(name, _)| {
        let name = name.to_str().unwrap_or_default();
        (name.starts_with("ASDF_") || name.starts_with("MISE_")) && name.ends_with("_VERSION")
    });
    fixed
        .chain(offline)
        .chain(chosen)
        .chain(passed)
        .chain(grants.values.iter().cloned())
        .collect()
}
