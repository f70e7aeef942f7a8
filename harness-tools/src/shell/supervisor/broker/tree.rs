//! A view as the broker keeps it: for each mount, what may be done there and where its files are on the machine.

use std::{
    collections::{HashMap, HashSet},
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use crate::shell::sandbox::{Mount, Sandbox, View};

/// Before an absolute path, this changes nothing for the kernel, and tells the broker that the path is the machine's.
const MACHINES: &str = "/././.";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
    /// A directory that holds only mounts.
    Empty,
    Hidden,
    Device,
    Processes,
    Terminals,
}

pub(super) struct Node {
    pub(super) access: Access,
    pub(super) real: PathBuf,
    /// The target, if this is a link that only the command sees.
    pub(super) link: Option<PathBuf>,
    /// Files can be moved and linked only within a volume.
    pub(super) volume: usize,
}

pub(super) struct Tree {
    nodes: HashMap<OsString, Node>,
    /// The directories on the way to a mount.
    parents: HashSet<OsString>,
    /// Where the command sees each directory that lies elsewhere on the machine.
    aliases: HashMap<OsString, PathBuf>,
    /// Where another directory stands in for the machine's, as a private git directory does for `.git`.
    replaced: Vec<PathBuf>,
    /// The mounts that cover a file, by its device and inode.
    covered: HashMap<(u64, u64), Vec<PathBuf>>,
    volumes: Vec<PathBuf>,
    added: usize,
    /// Holds what namespaces would keep in memory.
    private: TempDir,
    private_path: PathBuf,
}

impl Tree {
    pub(super) fn of(sandbox: &Sandbox) -> io::Result<Self> {
        let view = &sandbox.view;
        let private = tempfile::Builder::new()
            .prefix("harness-view-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()?;
        let private_path = private.path().canonicalize()?;
        let mut tree = Self {
            nodes: HashMap::new(),
            parents: HashSet::new(),
            aliases: HashMap::from([(private_path.join("empty").into(), "/".into())]),
            replaced: Vec::new(),
            covered: HashMap::new(),
            volumes: Vec::new(),
            added: 0,
            private,
            private_path,
        };
        for (path, mount) in view.mounts() {
            tree.add(view, path, path, mount)?;
        }
        if let Some(alias) = &sandbox.alias {
            let root = &sandbox.root;
            for (path, mount) in view.mounts().filter(|(path, _)| path.starts_with(root)) {
                tree.add(view, &rebase(path, root, alias), path, mount)?;
            }
            tree.aliases.insert(root.into(), alias.clone());
        }
        Ok(tree)
    }

    /// Shows at `path` the mount that the view has at `source`.
    fn add(&mut self, view: &View, path: &Path, source: &Path, mount: &Mount) -> io::Result<()> {
        self.added += 1;
        let own = self.private_path.join(self.added.to_string());
        let (access, real) = match mount {
            Mount::Read | Mount::FixedLink | Mount::Link(_) => (Access::Read, source.into()),
            Mount::Write => (Access::Write, source.into()),
            Mount::Bind(other) => (Access::Write, other.canonicalize()?),
            Mount::BindRead(other) => (Access::Read, other.canonicalize()?),
            Mount::Scratch => fs::create_dir(&own).map(|()| (Access::Write, own))?,
            Mount::Content(bytes) => fs::write(&own, bytes).map(|()| (Access::Read, own))?,
            Mount::Empty => (Access::Empty, source.into()),
            Mount::HiddenFile => (Access::Hidden, "/dev/null".into()),
            Mount::Device => (Access::Device, source.into()),
            Mount::Processes => (Access::Processes, source.into()),
            Mount::Terminals => (Access::Terminals, source.into()),
        };
        let has_files = matches!(access, Access::Read | Access::Write);
        let link = match mount {
            Mount::Link(target) => Some(target.clone()),
            _ => None,
        };
        let beneath = self.real(path);
        let above = self
            .nearest(path)
            .filter(|(_, node)| matches!(node.access, Access::Read | Access::Write));
        let shared = above
            .map(|(_, node)| node.volume)
            .filter(|_| beneath == real);
        if above.is_some() {
            if let Ok(file) = beneath.symlink_metadata() {
                let names = self.covered.entry((file.dev(), file.ino())).or_default();
                names.push(path.into());
            } else if let Some(parent) = beneath
                .parent()
                .filter(|it| it.starts_with(&self.private_path))
            {
                fs::create_dir_all(parent)?;
            }
        }
        if matches!(mount, Mount::Bind(_) | Mount::BindRead(_)) && path != Path::new("/tmp") {
            self.replaced.push(path.into());
        }
        let volume = shared.unwrap_or(self.added);
        if has_files && shared.is_none() && link.is_none() {
            self.volumes.push(real.clone());
        }
        if has_files && real != source && !view.shows(&real) {
            self.aliases.insert(real.clone().into(), path.into());
        }
        self.parents
            .extend(path.ancestors().skip(1).map(OsString::from));
        // Collecting drops a slash at the end, which the keys must not have.
        let key: PathBuf = path.components().collect();
        self.nodes.insert(
            key.into(),
            Node {
                access,
                real,
                link,
                volume,
            },
        );
        Ok(())
    }

    pub(super) fn volumes(&self) -> impl Iterator<Item = &Path> {
        self.volumes.iter().map(PathBuf::as_path)
    }

    pub(super) fn node(&self, path: &Path) -> Option<&Node> {
        self.nodes.get(path.as_os_str())
    }

    pub(super) fn nearest<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Node)> {
        path.ancestors()
            .find_map(|above| Some((above, self.node(above)?)))
    }

    pub(super) fn leads_to_mount(&self, path: &Path) -> bool {
        self.parents.contains(path.as_os_str())
    }

    /// The mount that `path` is another name for, as `.ENV` is for `.env` on a file system that ignores case.
    pub(super) fn other_spelling(&self, path: &Path, file: &fs::Metadata) -> Option<&Path> {
        let identity = |file: &fs::Metadata| (file.dev(), file.ino());
        let names = self.covered.get(&identity(file))?;
        let directory = self.real(path.parent()?);
        // A person may have replaced the covered file, and a new one may have its inode.
        let is_still = |name: &Path| {
            let now = directory.join(name.file_name().unwrap_or_default());
            now.symlink_metadata()
                .is_ok_and(|now| identity(&now) == identity(file))
        };
        let mut names = names.iter().map(PathBuf::as_path);
        names.find(|name| name.parent() == path.parent() && is_still(name))
    }

    /// Where a path with no links in it lies on the machine.
    pub(super) fn real(&self, path: &Path) -> PathBuf {
        match self.nearest(path) {
            Some((top, node)) => rebase(path, top, &node.real),
            None => path.into(),
        }
    }

    /// How the command sees one of the machine's paths.
    pub(super) fn seen(&self, real: PathBuf) -> PathBuf {
        let alias = real
            .ancestors()
            .find_map(|top| Some(rebase(&real, top, self.aliases.get(top.as_os_str())?)));
        alias.unwrap_or(real)
    }

    /// What a command means by an absolute path. It may have learnt the machine's own from the kernel, as it can a
    /// socket's or a library's.
    pub(super) fn meant(&self, path: &Path) -> PathBuf {
        let text = path.as_os_str().as_bytes();
        match text.strip_prefix(MACHINES.as_bytes()) {
            Some(real @ [b'/', ..]) => self.seen(OsStr::from_bytes(real).into()),
            _ if self.is_replaced(path) => path.into(),
            _ => self.seen(path.into()),
        }
    }

    /// How to write one of the machine's paths, so that it is not [taken](Self::meant) for the view's.
    pub(super) fn spelled(&self, real: PathBuf) -> OsString {
        let mut text = OsString::from(if self.is_replaced(&real) {
            MACHINES
        } else {
            ""
        });
        text.push(real);
        text
    }

    fn is_replaced(&self, path: &Path) -> bool {
        self.replaced.iter().any(|top| path.starts_with(top))
    }

    /// A directory that lists only the mounts in `path`.
    pub(super) fn stand_in(&self, path: &Path) -> io::Result<PathBuf> {
        let directory = rebase(path, "/".as_ref(), &self.private_path.join("empty"));
        fs::create_dir_all(&directory)?;
        let inside = self.nodes.keys().chain(&self.parents).map(Path::new);
        for entry in inside.filter(|entry| entry.parent() == Some(path)) {
            let name = rebase(entry, path, &directory);
            // The name may be there from an earlier call.
            _ = match self.node(entry) {
                Some(Node {
                    link: Some(target), ..
                }) => std::os::unix::fs::symlink(target, name),
                Some(node) if node.access != Access::Empty && !node.real.is_dir() => {
                    fs::File::create_new(name).map(drop)
                }
                _ => fs::create_dir(name),
            };
        }
        Ok(directory)
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        if fs::remove_dir_all(self.private.path()).is_err() {
            crate::run_tmp::make_writable(self.private.path());
        }
    }
}

fn rebase(path: &Path, from: &Path, to: &Path) -> PathBuf {
    match path.strip_prefix(from) {
        Ok(rest) if !rest.as_os_str().is_empty() => to.join(rest),
        _ => to.into(),
    }
}
