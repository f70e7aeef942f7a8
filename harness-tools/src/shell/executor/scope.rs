//! A sandbox's view, for an executor that cannot show a file at another path.

use std::{
    io,
    path::{Path, PathBuf},
};

use crate::shell::sandbox::{Mount, Sandbox};

/// What one command should be able to reach.
#[derive(Clone, Debug)]
pub struct Scope {
    pub(super) workspace: PathBuf,
    pub(super) temporary: PathBuf,
    pub(super) network: bool,
    pub(super) paths: Vec<(PathBuf, Access)>,
}

/// What a command may do with a file, or with all that is in a directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Neither read nor change it.
    None,
    /// Read and run it.
    Read,
    /// Change it too.
    Write,
}

impl Scope {
    /// `scratch` serves as the temporary directory unless the run has one.
    pub(super) fn of(sandbox: &Sandbox, scratch: &Path) -> io::Result<Self> {
        let mut temporary = scratch.canonicalize()?;
        let mut paths = Vec::new();
        for (path, mount) in sandbox.view.mounts() {
            let access = match mount {
                Mount::Read | Mount::FixedLink => Access::Read,
                Mount::Write => Access::Write,
                Mount::Empty | Mount::Scratch | Mount::HiddenFile | Mount::Content(_) => {
                    Access::None
                }
                Mount::Link(_) | Mount::Device | Mount::Processes | Mount::Terminals => continue,
                Mount::Bind(source) if path == Path::new("/tmp") => {
                    temporary = source.clone();
                    continue;
                }
                // The path keeps the access of the directory above it.
                Mount::Bind(_) | Mount::BindRead(_) => continue,
            };
            paths.push((path.clone(), access));
        }
        paths.extend(
            sandbox
                .set_aside
                .iter()
                .map(|(path, _)| (path.clone(), Access::Read)),
        );
        paths.push((temporary.clone(), Access::Write));
        paths.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(Self {
            workspace: sandbox.root.clone(),
            temporary,
            network: sandbox.network,
            paths,
        })
    }

    /// The directory in which the command starts.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// A directory of this machine that can serve as the command's `/tmp`. The model's commands share one for the run.
    pub fn temporary(&self) -> &Path {
        &self.temporary
    }

    /// Whether the command may use the network.
    pub fn network(&self) -> bool {
        self.network
    }

    /// This machine's paths, each after its parents. The longest one that holds a file decides. Some do not exist, and
    /// none may be moved or removed.
    pub fn paths(&self) -> impl Iterator<Item = (&Path, Access)> {
        self.paths.iter().map(|(path, access)| (&**path, *access))
    }
}
