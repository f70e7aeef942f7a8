//! Which paths a model may name, and where they really lead.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use harness_core::{Context, Decision, tool::Target};

use super::{Folder, disk, invalid};

const MOST_LINKS: usize = 40;
pub(crate) const RULE_FILES: [&str; 4] = ["harness.yaml", "harness.yml", "AGENTS.md", "CLAUDE.md"];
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

/// Case is ignored, because some file systems ignore it.
fn has_part(path: &str, names: &[&str]) -> bool {
    path.split('/').any(|part| names.iter().any(|name| part.eq_ignore_ascii_case(name)))
}

pub(crate) fn is_private(path: &str) -> bool {
    has_part(path, &[".git", ".harness"])
}

/// Whether a relative path is one that a model may never change: `.git`, `.harness`, `harness.yaml`, or a rule
/// file (`AGENTS.md`, `CLAUDE.md`, `.ai/`), at any depth.
pub(crate) fn is_protected(path: &str) -> bool {
    is_private(path) || has_part(path, &RULE_FILES) || has_part(path, &[".ai"])
}

/// Whether a relative path is a well-known place for credentials, such as `.env`. `.env.example` is not one.
pub fn is_credential(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    let name = name.trim_matches(['#', '~']);
    let name =
        [".bak", ".backup", ".old", ".orig", ".save"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name);
    let variant = name.strip_prefix(".env").and_then(|rest| rest.strip_prefix(['.', '-', '_']));
    let is_sample =
        variant.unwrap_or(name).split('.').any(|part| ["example", "sample", "template", "dist"].contains(&part));
    let is_environment = (variant.is_some() || name.ends_with(".env")) && !is_sample;
    is_environment || KEY_FILES.contains(&name) || has_part(path, &KEY_FOLDERS)
}

/// Whether a file that the model did not ask for by name may be shown to it: it is no place for credentials, and no
/// policy objects to its being read.
pub fn may_show(cx: &Context, path: &str) -> bool {
    !is_credential(path) && matches!(cx.judge(&Target::Read(path.into())), Decision::Abstain | Decision::Allow)
}

/// Refuses a path that is not plainly inside the folder.
pub(super) fn check(path: &str) -> io::Result<()> {
    if path.split('/').any(|part| matches!(part, "" | "." | "..")) || path.contains('\0') || is_private(path) {
        return Err(invalid(format!("{path:?} is not the path of a file in the workspace")));
    }
    Ok(())
}

impl Folder {
    /// Where a path leads, relative to the root and with every link followed. The root itself is `""`.
    ///
    /// The path need not exist. One that leads outside is an error of kind `PermissionDenied`.
    pub fn resolve(&self, path: &str) -> io::Result<String> {
        if path.len() > 4096 || path.contains('\0') {
            return Err(invalid("That is not a path."));
        }
        let outside = || {
            let why = format!("`{path}` is outside the workspace. Use a path relative to its root.");
            io::Error::new(io::ErrorKind::PermissionDenied, why)
        };
        let (mut real, mut rest, mut links) = (PathBuf::new(), PathBuf::from(&*disk::raw(path)), 0);
        loop {
            if rest.is_absolute() {
                let mut roots = [Some(self), self.0.origin.as_ref()].into_iter().flatten();
                rest = roots.find_map(|folder| rest.strip_prefix(folder.root()).ok()).ok_or_else(outside)?.into();
                real.clear();
            }
            let mut parts = rest.components();
            let mut link = PathBuf::new();
            match parts.next() {
                None => return Ok(disk::name_of(real.as_os_str())),
                Some(Component::ParentDir) if !real.pop() => return Err(outside()),
                Some(Component::Normal(name)) => match fs::read_link(self.root().join(&real).join(name)) {
                    Ok(_) if links == MOST_LINKS => return Err(invalid(format!("`{path}` is a loop of links."))),
                    Ok(target) => (link, links) = (target, links + 1),
                    Err(_) => real.push(name),
                },
                Some(_) => {}
            }
            rest = link.join(parts.as_path());
        }
    }

    /// Whether a resolved path is protected, or is what a protected link at the top level leads to.
    #[doc(hidden)]
    pub fn protects(&self, path: &str) -> bool {
        let leads_here = |name: &&str| self.resolve(name).is_ok_and(|real| Path::new(path).starts_with(real));
        is_protected(path) || RULE_FILES.iter().chain(&[".ai"]).any(leads_here)
    }
}
