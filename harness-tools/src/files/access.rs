//! What the model may read and write.

use std::{
    fs::File,
    io::{self, Read},
    path::PathBuf,
};

use harness_core::{Context, Decision, ToolError, tool::Target};

use super::{
    list,
    tmp::{Tmp, is_temporary},
};
use crate::{
    Folder,
    folder::{is_credential, is_private, is_protected, os_path},
    workspace,
};

/// The largest file that a tool holds in memory.
pub(super) const MAX_BYTES: u64 = 16 << 20;
/// A write to `~/notes` would otherwise make a directory called `~`.
const SHELL_NAMES: [&str; 5] = ["~", "$HOME", "$PWD", "$TMPDIR", "${TMPDIR}"];

/// A run's access to its files. Its methods block, so they are used inside [`Access::with`].
///
/// A real path has no link in it. It is relative to the workspace's root, or absolute if it is in the run's `/tmp`.
#[derive(Clone)]
pub(super) struct Access {
    pub(super) folder: Folder,
    pub(super) cx: Context,
}

/// An error from before anything was changed.
pub(super) fn refusal(error: io::Error) -> ToolError {
    match error.kind() {
        io::ErrorKind::PermissionDenied => ToolError::denied(error),
        io::ErrorKind::IsADirectory => ToolError::invalid(format!("{error}. Name a file in it.")),
        io::ErrorKind::InvalidInput => ToolError::invalid(error),
        _ => ToolError::not_done(error),
    }
}

/// A path as it is spelled and as it resolves, so that a symbolic link cannot bypass a rule. One in `/tmp` is no target.
pub(super) fn targets(path: &str, cx: &Context, target: fn(String) -> Target) -> Vec<Target> {
    let real = Folder::of(cx.workspace()).and_then(|folder| folder.resolve(path).ok());
    let is_plain = !path.starts_with('/') && path.split('/').all(|part| part != "..");
    let spelled = path
        .split('/')
        .filter(|part| !matches!(*part, "" | "."))
        .collect::<Vec<_>>()
        .join("/");
    let spelled = Some(spelled).filter(|spelled| is_plain && Some(spelled) != real.as_ref());
    real.into_iter().chain(spelled).map(target).collect()
}

pub(super) fn removal_targets(path: &str, cx: &Context) -> Vec<Target> {
    let real = Access::of(cx).and_then(|access| access.removable(path));
    match real {
        Ok(real) if !is_temporary(&real) => vec![Target::Delete(real)],
        _ => targets(path, cx, Target::Delete),
    }
}

/// Refuses a path that the file tools would, for a tool that touches it by other means and so has no run's `/tmp`.
#[cfg(feature = "mcp")]
pub(crate) fn validate_target(target: &Target, cx: &Context) -> Result<(), ToolError> {
    let Ok(access) = Access::of(cx) else {
        return Ok(());
    };
    let (path, real) = match target {
        Target::Read(path) => (path, access.readable(path)?),
        Target::Write(path) | Target::Append(path) => (path, access.writable(path)?),
        Target::Delete(path) => (path, access.removable(path)?),
        _ => return Ok(()),
    };
    if is_temporary(&real) {
        access.folder.resolve(path).map_err(refusal)?;
    }
    Ok(())
}

impl Access {
    pub(super) fn of(cx: &Context) -> Result<Self, ToolError> {
        Ok(Self {
            folder: workspace(cx)?,
            cx: cx.clone(),
        })
    }

    pub(super) async fn with<T: Send + 'static>(
        cx: &Context,
        work: impl FnOnce(&Self) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let access = Self::of(cx)?;
        access.folder.clone().blocking(move |_| work(&access)).await
    }

    /// The run's `/tmp`, if `path` starts there.
    pub(super) fn tmp(&self, path: &str) -> Result<Option<Tmp>, ToolError> {
        Tmp::holding(path, &self.folder, &self.cx).map_err(refusal)
    }

    /// Where a real path is on this machine.
    pub(super) fn on_disk(&self, real: &str) -> Result<PathBuf, ToolError> {
        Ok(match self.tmp(real)? {
            Some(tmp) => tmp.on_disk(real),
            None => self.folder.root().join(os_path(real)),
        })
    }

    fn resolve(&self, path: &str) -> Result<String, ToolError> {
        if let Some(name) = path
            .split('/')
            .next()
            .filter(|name| SHELL_NAMES.contains(name))
        {
            return Err(ToolError::invalid(format!(
                "Only a shell expands `{name}`. Give a path relative to the workspace's root, or one under /tmp for a \
                 temporary file. If a folder really has that name, put `./` before it."
            )));
        }
        if let Some(tmp) = self.tmp(path)? {
            return tmp.resolve(path).map_err(refusal);
        }
        self.folder.resolve(path).map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => ToolError::denied(format!(
                "`{path}` is outside the workspace. The file tools reach only the workspace, by paths relative to \
                 its root, and /tmp. A command, if you can run one, may read what is installed on this machine."
            )),
            _ => refusal(error),
        })
    }

    /// The real path of something that the model may read.
    pub(super) fn readable(&self, path: &str) -> Result<String, ToolError> {
        self.refuse_secret(path, self.resolve(path)?)
    }

    fn refuse_secret(&self, path: &str, real: String) -> Result<String, ToolError> {
        if is_temporary(&real) {
            return Ok(real);
        }
        if is_private(&real) {
            return Err(ToolError::denied(format!(
                "`{path}` is not part of the work, and is closed to you."
            )));
        }
        if is_credential(&real) || is_credential(path) {
            return Err(ToolError::denied(format!(
                "`{path}` may hold credentials, and is closed to you."
            )));
        }
        Ok(real)
    }

    /// The real path of a file that the model may change.
    pub(super) fn writable(&self, path: &str) -> Result<String, ToolError> {
        self.refuse_protected(path, self.readable(path)?)
    }

    /// Like [`writable`](Self::writable), but a link stands for itself.
    pub(super) fn removable(&self, path: &str) -> Result<String, ToolError> {
        let (parent, name) = path.rsplit_once('/').unwrap_or((".", path));
        if matches!(name, "" | "." | "..") || parent.is_empty() {
            return self.writable(path);
        }
        let real = match self.resolve(parent)? {
            root if root.is_empty() => name.into(),
            parent => format!("{parent}/{name}"),
        };
        if is_temporary(&real) && self.tmp(&real)?.is_none() {
            // It is the root of a workspace that lies in `/tmp`.
            return self.writable(path);
        }
        self.refuse_protected(path, self.refuse_secret(path, real)?)
    }

    fn refuse_protected(&self, path: &str, real: String) -> Result<String, ToolError> {
        if real.is_empty() || path.ends_with('/') {
            return Err(ToolError::invalid(format!(
                "`{path}` is a folder. Name a file in it."
            )));
        }
        if is_temporary(&real) {
            return Ok(real);
        }
        if self.folder.protects(&real) || (is_protected(path) && !path.starts_with('/')) {
            return Err(ToolError::denied(format!(
                "`{path}` holds settings or rules, which only a person may change."
            )));
        }
        if !self.folder.counts_file(&real) {
            let why = "is build output, a dependency or otherwise not saved, so a change to it cannot be undone. Change its source instead, or use /tmp for a scratch file.";
            return Err(ToolError::denied(format!("`{path}` {why}")));
        }
        Ok(real)
    }

    /// Opens an ordinary file, or gives `None` if there is none.
    pub(super) fn open(&self, real: &str) -> Result<Option<File>, ToolError> {
        if let Some(tmp) = self.tmp(real)? {
            return tmp.open(real).map_err(refusal);
        }
        // A diff or a failed edit shows a file's lines as surely as a read does.
        if let Decision::Deny(why) = self.cx.judge(&Target::Read(real.into())) {
            return Err(ToolError::denied(why));
        }
        self.folder.open_file(real).map_err(refusal)
    }

    pub(super) fn bytes(&self, real: &str) -> Result<Option<Vec<u8>>, ToolError> {
        let Some(file) = self.open(real)? else {
            return Ok(None);
        };
        let size = file.metadata().map_err(refusal)?.len();
        let mut bytes = Vec::new();
        if size <= MAX_BYTES {
            let mut bounded = file.take(MAX_BYTES + 1);
            bounded.read_to_end(&mut bytes).map_err(refusal)?;
        }
        if size.max(bytes.len() as u64) > MAX_BYTES {
            return Err(ToolError::not_done(format!(
                "`{real}` is over the limit of {MAX_BYTES} bytes. `search` can find lines in it. Anything else needs \
                 a command."
            )));
        }
        Ok(Some(bytes))
    }

    pub(super) fn missing(&self, real: &str) -> ToolError {
        let advice = match list::similar_paths(self, real) {
            _ if real.contains('*') => {
                "A path is no pattern. Give one to `list_files` or `search` as `glob`.".into()
            }
            near if !near.is_empty() => format!("Did you mean `{}`?", near.join("` or `")),
            _ if is_temporary(real) => {
                "This run has a /tmp of its own. Use `list_files` on /tmp to see what there is."
                    .into()
            }
            _ => "Use `list_files` to see what there is.".into(),
        };
        ToolError::missing(format!("There is no `{real}`. {advice}"))
    }
}
