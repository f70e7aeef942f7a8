//! What the model may read and write, and what it has seen.

use std::io;

use harness_core::{Context, Decision, ToolError, Value, tool::Target};

use super::list;
use crate::{
    Folder,
    folder::{checksum, is_credential, is_private, is_protected},
    workspace,
};

/// The largest file that a tool holds in memory.
pub(super) const MAX_BYTES: u64 = 16 << 20;

/// A run's access to its files. Its methods block, so they are used inside [`Access::with`].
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
        io::ErrorKind::FileTooLarge => {
            ToolError::not_done(format!("{error}. Use `search` or a command on it."))
        }
        io::ErrorKind::InvalidInput => ToolError::invalid(error),
        _ => ToolError::not_done(error),
    }
}

/// A path as it is spelled and as it resolves, so that a symbolic link cannot bypass a rule.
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
    real.map_or_else(
        |_| targets(path, cx, Target::Delete),
        |real| vec![Target::Delete(real)],
    )
}

/// Refuses a path that the file tools would, for a tool that touches it by other means.
#[cfg(feature = "mcp")]
pub(crate) fn validate_target(target: &Target, cx: &Context) -> Result<(), ToolError> {
    let Ok(access) = Access::of(cx) else {
        return Ok(());
    };
    match target {
        Target::Read(path) => access.readable(path).map(drop),
        Target::Write(path) | Target::Append(path) => access.writable(path).map(drop),
        Target::Delete(path) => access.removable(path).map(drop),
        _ => Ok(()),
    }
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

    /// The real path of something that the model may read.
    pub(super) fn readable(&self, path: &str) -> Result<String, ToolError> {
        self.refuse_secret(path, self.folder.resolve(path).map_err(refusal)?)
    }

    fn refuse_secret(&self, path: &str, real: String) -> Result<String, ToolError> {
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
        let real = format!("{}/{name}", self.folder.resolve(parent).map_err(refusal)?);
        self.refuse_protected(
            path,
            self.refuse_secret(path, real.trim_start_matches('/').into())?,
        )
    }

    fn refuse_protected(&self, path: &str, real: String) -> Result<String, ToolError> {
        if real.is_empty() || path.ends_with('/') {
            return Err(ToolError::invalid(format!(
                "`{path}` is a folder. Name a file in it."
            )));
        }
        if self.folder.protects(&real) || (is_protected(path) && !path.starts_with('/')) {
            return Err(ToolError::denied(format!(
                "`{path}` holds settings or rules, which only a person may change."
            )));
        }
        if !self.folder.counts_file(&real) {
            let why = "is build output, a dependency or otherwise not saved, so a change to it cannot be undone. Change the source instead.";
            return Err(ToolError::denied(format!("`{path}` {why}")));
        }
        Ok(real)
    }

    pub(super) fn bytes(&self, real: &str) -> Result<Option<Vec<u8>>, ToolError> {
        // A diff or a failed edit shows a file's lines as surely as a read does.
        if let Decision::Deny(why) = self.cx.judge(&Target::Read(real.into())) {
            return Err(ToolError::denied(why));
        }
        self.folder.read_blocking(real, MAX_BYTES).map_err(refusal)
    }

    pub(super) fn missing(&self, real: &str) -> ToolError {
        let advice = match list::similar_paths(&self.folder, real) {
            near if near.is_empty() => "Use `list_files` to see what there is.".into(),
            near => format!("Did you mean `{}`?", near.join("` or `")),
        };
        ToolError::missing(format!("There is no `{real}`. {advice}"))
    }

    /// Journals the checksum of what the model now takes a file to hold.
    pub(super) fn mark_seen(&self, real: &str, bytes: Option<&[u8]>) {
        if bytes.is_some() || self.seen(real).is_some() {
            self.cx
                .set_note(&Self::key(real), bytes.map(checksum).into());
        }
    }

    pub(super) fn seen(&self, real: &str) -> Option<Value> {
        self.cx
            .note(&Self::key(real))
            .filter(|seen| !seen.is_null())
    }

    /// Hashed, because keys are not masked.
    fn key(real: &str) -> String {
        format!("seen:{:.24}", checksum(real.as_bytes()))
    }

    /// A file's bytes, unless it has changed since the model saw it.
    pub(super) fn unchanged(&self, real: &str) -> Result<Option<Vec<u8>>, ToolError> {
        let bytes = self.bytes(real)?;
        match self.seen(real) {
            Some(seen) if seen != Value::from(bytes.as_deref().map(checksum)) => Err(stale(real)),
            _ => Ok(bytes),
        }
    }
}

pub(super) fn stale(real: &str) -> ToolError {
    ToolError::missing(format!(
        "`{real}` has changed since you saw it. Read it again with `read_file`, then retry."
    ))
}
