//! Changing a rule or settings file, and showing the change.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use harness_core::{Error, Result, document::read_text};
use harness_tools::folder::write_durably;

#[derive(Clone)]
pub(super) struct Edit {
    pub(super) path: String,
    pub(super) before: Option<String>,
    after: String,
}

impl Edit {
    pub(super) fn open(root: &Path, path: String) -> Result<Self> {
        let before = match read_text(root.join(&path), 1) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
            read => Some(read.map_err(|error| Error::Invalid(format!("{path}: {error}")))?),
        };
        Ok(Self {
            path,
            before,
            after: String::new(),
        })
    }

    pub(super) fn to(self, after: String) -> Self {
        Self { after, ..self }
    }

    pub(super) fn is_current(&self, root: &Path) -> bool {
        Self::open(root, self.path.clone()).is_ok_and(|now| now.before == self.before)
    }

    pub(super) fn diff(&self) -> String {
        let old = self
            .before
            .as_ref()
            .map_or("/dev/null".into(), |_| format!("a/{}", self.path));
        let diff =
            similar::TextDiff::from_lines(self.before.as_deref().unwrap_or_default(), &self.after);
        diff.unified_diff()
            .context_radius(1)
            .header(&old, &format!("b/{}", self.path))
            .to_string()
    }

    /// Replaces the file in one step, and keeps its permissions and any link to it.
    pub(super) fn write(&self, root: &Path) -> Result<()> {
        let write = || {
            let file = root.join(&self.path);
            let file = file.canonicalize().unwrap_or(file);
            let folder = file.parent().unwrap_or(root);
            fs::create_dir_all(folder)?;
            let mode = file
                .metadata()
                .map_or(fs::Permissions::from_mode(0o644), |old| old.permissions());
            write_durably(self.after.as_bytes(), folder, &file)?;
            fs::set_permissions(&file, mode)
        };
        write().map_err(|error| Error::Environment(format!("{}: {error}", self.path)))
    }
}

/// The text is left out, since settings may hold a key.
impl std::fmt::Debug for Edit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Edit").field(&self.path).finish()
    }
}
