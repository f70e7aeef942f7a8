//! Which paths are closed to a model, whatever the rules say.

use harness_core::{Context, Decision, tool::Target};

/// The names of the settings and rule files, which only a person may change.
pub const RULE_FILES: [&str; 4] = ["harness.yaml", "harness.yml", "AGENTS.md", "CLAUDE.md"];
const KEY_FOLDERS: [&str; 4] = [".ssh", ".aws", ".gnupg", ".kube"];
const KEY_FILES: [&str; 13] = [
    ".env",
    ".dev.vars",
    ".envrc",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    "credentials.json",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
];

/// The directories that lead to a relative path, outermost first: `a` and `a/b` for `a/b/c`.
pub fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[..at])
}

/// Case is ignored, because some file systems ignore it.
fn has_part(path: &str, names: &[&str]) -> bool {
    path.split('/')
        .any(|part| names.iter().any(|name| part.eq_ignore_ascii_case(name)))
}

/// Whether a relative path is in `.git` or `.harness`, at any depth. Such a path is no part of the work.
pub fn is_private(path: &str) -> bool {
    has_part(path, &[".git", ".harness"])
}

/// Whether a relative path is one that a model may never change: `.git`, `.harness`, `harness.yaml`, or a rule
/// file (`AGENTS.md`, `CLAUDE.md`, `.ai/`), at any depth.
pub fn is_protected(path: &str) -> bool {
    is_private(path) || has_part(path, &RULE_FILES) || has_part(path, &[".ai"])
}

/// Whether a relative path is a well-known place for credentials, such as `.env`. `.env.example` is not one.
pub fn is_credential(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    let name = name.trim_matches(['#', '~']);
    let name = [".bak", ".backup", ".old", ".orig", ".save"]
        .iter()
        .find_map(|end| name.strip_suffix(end))
        .unwrap_or(name);
    let variant = name
        .strip_prefix(".env")
        .and_then(|rest| rest.strip_prefix(['.', '-', '_']));
    let is_sample = variant
        .unwrap_or(name)
        .split('.')
        .any(|part| ["example", "sample", "template", "dist"].contains(&part));
    let is_environment = (variant.is_some() || name.ends_with(".env")) && !is_sample;
    is_environment || KEY_FILES.contains(&name) || has_part(path, &KEY_FOLDERS)
}

/// Whether a file that the model did not ask for by name may be shown to it: it is no place for credentials, and no
/// policy objects to its being read.
pub fn may_show(cx: &Context, path: &str) -> bool {
    !is_credential(path)
        && matches!(
            cx.judge(&Target::Read(path.into())),
            Decision::Abstain | Decision::Allow
        )
}
