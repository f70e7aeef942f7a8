//! Text files as a resource, written the way the file tools, undo and dry runs write.

use std::{io, sync::Arc};

use harness_core::{Context, Error, Result, ToolError, Value, async_trait, tool::Target};

use super::{Item, Resource};
use crate::{
    Folder, PathSet,
    folder::{checksum, is_credential, walk},
};

const MAX_BYTES: u64 = 16 << 20;

/// The text files that match some globs. An item's id is its path, and its content is its text.
///
/// Links, binary files, credentials, settings and rule files, build output and what git ignores are left out.
///
/// ```
/// use harness_tools::changeset::{ChangeSet, Files};
///
/// let pages = ChangeSet::new(Files::of_workspace(["docs/**/*.md", "!docs/legal/**"])?);
/// let builder = harness_core::testing::builder().tools(pages.tools("pages", ".harness/plans"));
/// # harness_core::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Files {
    folder: Option<Folder>,
    /// Each pattern, and whether it takes files in or leaves them out. The last that matches decides.
    globs: Vec<(PathSet, bool)>,
    is_workspace: bool,
}

impl Files {
    /// Files of this folder. Globs are read as a [`PathSet`], `.ini` also means `*.ini`, and one that begins with `!`
    /// leaves files out. As in `.gitignore`, a file's name without a slash matches at any depth.
    pub fn new(folder: Folder, globs: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        Ok(Self {
            folder: Some(folder),
            is_workspace: false,
            ..Self::of_workspace(globs)?
        })
    }

    /// Files of each run's own workspace, for [tools](super::ChangeSet::tools). A commit is then reversible, as
    /// an edit is, and in a dry run it changes only the copy.
    pub fn of_workspace(globs: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let read = |glob: &str| {
            let pattern = glob.trim_start_matches('!');
            let is_included = pattern == glob;
            let is_name = !pattern.trim_end_matches('/').contains('/')
                && (!is_included || pattern.contains('.'));
            let deep = is_name.then(|| format!("**/{pattern}"));
            Ok((
                PathSet::with_extensions([pattern].into_iter().chain(deep.as_deref()))?,
                is_included,
            ))
        };
        let globs = globs
            .into_iter()
            .map(|glob| read(glob.as_ref()))
            .collect::<Result<_, _>>()
            .map_err(Error::Invalid)?;
        Ok(Self {
            folder: None,
            globs,
            is_workspace: true,
        })
    }

    fn folder(&self) -> Result<&Folder, ToolError> {
        self.folder
            .as_ref()
            .ok_or_else(|| ToolError::not_done("outside a run, use `Files::new` with a folder"))
    }

    fn holds(&self, folder: &Folder, path: &str) -> bool {
        let is_plain =
            || folder.resolve(path).is_ok_and(|real| real == path) && folder.counts(path);
        let last_match = self.globs.iter().rfind(|(set, _)| set.matches(path));
        !path.starts_with('/')
            && last_match.map_or(
                self.globs.iter().all(|(_, is_included)| !is_included),
                |(_, is_included)| *is_included,
            )
            && is_plain()
            && !is_credential(path)
            && !folder.protects(path)
    }
}

/// `None` for a binary file. Text in another encoding is an error, since an audit would miss it in silence.
fn item(path: &str, bytes: Vec<u8>) -> io::Result<Option<Item>> {
    let is_utf16 = matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    if bytes.contains(&0) && !is_utf16 {
        return Ok(None);
    }
    let not_utf8 = |_| {
        io::Error::other(format!(
            "`{path}` is not UTF-8; convert it, or leave it out with `!{path}`"
        ))
    };
    Ok(Some(Item::new(
        path,
        String::from_utf8(bytes).map_err(not_utf8)?,
    )))
}

#[async_trait]
impl Resource for Files {
    fn name(&self) -> String {
        let elsewhere = self.folder.as_ref().filter(|_| !self.is_workspace);
        elsewhere.map_or("files in the workspace".into(), |it| {
            format!("files in {}", it.root().display())
        })
    }

    async fn list(&self) -> Result<Vec<Item>, ToolError> {
        let files = self.clone();
        let list = move |folder: &Folder| {
            let own = folder.clone();
            let mut items = Vec::new();
            let mut walker = walk::walker(folder.root(), move |entry| {
                !entry.path().is_dir() || own.counts(&own.relative(entry))
            });
            let entries = walk::entries(walker.git_global(false).parents(false))
                .collect::<Result<Vec<_>, _>>();
            let mut entries = entries.map_err(io::Error::other)?;
            entries.sort_by(|a, b| a.path().cmp(b.path()));
            for entry in entries {
                let path = folder.relative(&entry);
                if entry.file_type().is_some_and(|kind| kind.is_file())
                    && files.holds(folder, &path)
                {
                    items.extend(
                        folder
                            .read_blocking(&path, MAX_BYTES)?
                            .map_or(Ok(None), |bytes| item(&path, bytes))?,
                    );
                }
            }
            Ok::<_, io::Error>(items)
        };
        self.folder()?
            .blocking(list)
            .await
            .map_err(ToolError::not_done)
    }

    async fn read(&self, path: &str) -> Result<Option<Item>, ToolError> {
        let folder = self.folder()?;
        if !self.holds(folder, path) {
            return Err(ToolError::denied(format!(
                "`{path}` is not one of these files"
            )));
        }
        let bytes = folder
            .read(path, MAX_BYTES)
            .await
            .map_err(ToolError::not_done)?;
        bytes
            .map_or(Ok(None), |bytes| item(path, bytes))
            .map_err(ToolError::not_done)
    }

    async fn write(&self, seen: &Item, content: &Value) -> Result<Option<Item>, ToolError> {
        let folder = self.folder()?;
        let text = content
            .as_str()
            .filter(|text| !text.contains('\0') && text.len() as u64 <= MAX_BYTES);
        let text =
            text.ok_or_else(|| ToolError::invalid("a file's content is a text of at most 16 MiB"))?;
        let changes = folder
            .stage(vec![(seen.id.clone(), Some(text.into()))])
            .await
            .map_err(ToolError::not_done)?;
        let expected = checksum(seen.text().as_bytes());
        let is_as_seen = changes.iter().all(|change| {
            change
                .before
                .as_ref()
                .is_some_and(|it| it.ends_with(&expected))
        });
        Ok((is_as_seen && folder.apply(&changes).await?.is_empty())
            .then(|| Item::new(&seen.id, text)))
    }

    fn target(&self, path: Option<&str>) -> Option<Target> {
        path.map(|path| Target::Write(path.into()))
    }

    fn is_workspace(&self) -> bool {
        self.is_workspace
    }

    fn for_run(&self, cx: &Context) -> Result<Option<Arc<dyn Resource>>, ToolError> {
        if !self.is_workspace {
            return Ok(None);
        }
        Ok(Some(Arc::new(Self {
            folder: Some(crate::workspace(cx)?),
            ..self.clone()
        })))
    }
}
