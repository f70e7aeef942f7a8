//! The variables that a command starts with.

use std::{collections::BTreeMap, env, ffi::OsString};

use super::Grants;

/// They say who and where the user is, or pick a toolchain's version.
const PASSED: &str = "PATH HOME USER LOGNAME LANG LANGUAGE LC_ALL LC_CTYPE TZ CARGO_HOME RUSTUP_TOOLCHAIN \
    PYENV_VERSION RBENV_VERSION GOPATH DEVELOPER_DIR SDKROOT";

/// Each names a folder that holds a toolchain.
pub(super) const TOOLCHAINS: &str =
    "RUSTUP_HOME PYENV_ROOT VIRTUAL_ENV CONDA_PREFIX NVM_DIR VOLTA_HOME JAVA_HOME GOROOT";

const FIXED: [(&str, &str); 8] = [
    // Nobody is watching: no colour, pager, prompt or watch mode.
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("CI", "true"),
    ("PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    // Python takes its cache for fresh after an edit of the same size within the same second.
    ("PYTHONDONTWRITEBYTECODE", "1"),
    // What is still in a buffer is lost at a timeout.
    ("PYTHONUNBUFFERED", "1"),
];

pub(crate) type Environment = BTreeMap<OsString, OsString>;

pub(super) fn of(grants: &Grants, confined: bool) -> Environment {
    let names = PASSED.split(' ').chain(TOOLCHAINS.split(' ')).chain(grants.settings.env.iter().map(String::as_str));
    let passed = names.filter_map(|name| Some((name.into(), env::var_os(name)?)));
    let fixed = FIXED.into_iter().map(|(name, value)| (name.into(), value.into()));
    // Without this, Cargo retries for a long time before it looks at what it has.
    let offline = (confined && !grants.settings.network).then(|| ("CARGO_NET_OFFLINE".into(), "true".into()));
    fixed.chain(offline).chain(passed).chain(grants.values.iter().cloned()).collect()
}
