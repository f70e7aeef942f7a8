//! A temporary workspace with the file tools on it.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use harness_core::{
    Builder, Harness, Value,
    model::Reply,
    testing::{Kit, Scripted},
};
use harness_tools::{Folder, files};

pub struct Scene {
    /// Holds the workspace, and is itself outside it.
    pub outside: tempfile::TempDir,
    pub folder: Folder,
}

impl Scene {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let outside = tempfile::tempdir().unwrap();
        fs::create_dir(outside.path().join("work")).unwrap();
        let scene = Self { folder: Folder::open(outside.path().join("work")).unwrap(), outside };
        files.iter().for_each(|(path, text)| scene.write(path, text));
        scene
    }

    pub fn at(&self, path: &str) -> PathBuf {
        self.folder.root().join(path)
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(path).parent().unwrap()).unwrap();
        fs::write(self.at(path), bytes).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.at(path)).unwrap()
    }

    /// A harness whose scripted model makes these calls, one a step, and then finishes.
    pub fn builder(&self, calls: &[(&str, Value)]) -> Builder {
        let replies = calls.iter().map(|(tool, args)| Reply::call(tool, args)).chain([Reply::text("Done.")]);
        Harness::builder(Scripted::new(replies)).workspace(self.folder.clone()).tools(files::tools())
    }

    pub async fn kit(&self) -> Kit {
        Kit::new(self.builder(&[])).await
    }

    pub fn tree(&self) -> Tree {
        tree(self.folder.root())
    }
}

/// Each path's mode and bytes.
pub type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

pub fn tree(root: &Path) -> Tree {
    let (mut tree, mut open) = (Tree::new(), vec![root.to_owned()]);
    while let Some(folder) = open.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.ends_with(".harness") || path.ends_with(".git") {
                continue;
            }
            let found = path.symlink_metadata().unwrap();
            let bytes = match fs::read_link(&path) {
                Ok(target) => target.into_os_string().into_encoded_bytes(),
                Err(_) if found.is_dir() => Vec::new(),
                Err(_) => fs::read(&path).unwrap(),
            };
            tree.insert(path.strip_prefix(root).unwrap().into(), (found.mode(), bytes));
            open.extend(found.is_dir().then_some(path));
        }
    }
    tree
}
