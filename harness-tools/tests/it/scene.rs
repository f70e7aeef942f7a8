//! A temporary workspace with the file tools on it.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
};

use harness_core::{
    Builder, Context, Harness, Receipt, Risk, RunId, StateStore, Tool, Value, async_trait,
    journal::Record,
    json,
    model::Reply,
    store::{Durability, Lease, Mail, MemoryStore, Query, RunSummary, StoreError},
    testing::{Kit, Scripted},
    tool::Undo,
    tool_with,
};
use harness_tools::{Folder, files};

pub struct Scene {
    /// Holds the workspace, and is itself outside it.
    pub outside: tempfile::TempDir,
    pub folder: Folder,
}

impl Scene {
    pub fn new(files: &[(&str, &str)]) -> Self {
        Self::within(tempfile::tempdir().unwrap(), files)
    }

    /// For tests of many cases, which on a disk would mostly wait for syncs.
    pub fn in_memory(files: &[(&str, &str)]) -> Self {
        Self::within(
            tempfile::tempdir_in("/dev/shm")
                .or_else(|_| tempfile::tempdir())
                .unwrap(),
            files,
        )
    }

    fn within(outside: tempfile::TempDir, files: &[(&str, &str)]) -> Self {
        fs::create_dir(outside.path().join("work")).unwrap();
        let scene = Self {
            folder: Folder::open(outside.path().join("work")).unwrap(),
            outside,
        };
        files
            .iter()
            .for_each(|(path, text)| scene.write(path, text));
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
        let replies = calls
            .iter()
            .map(|(tool, args)| Reply::call(tool, args))
            .chain([Reply::text("Done.")]);
        Harness::builder(Scripted::new(replies))
            .workspace(self.folder.clone())
            .tools(files::tools())
            .tool(sh())
    }

    pub async fn kit(&self) -> Kit {
        Kit::new(self.builder(&[])).await
    }

    pub fn sh(&self, line: &str) {
        assert!(sh_in(self.folder.root(), line), "{line}");
    }

    pub fn tree(&self) -> Tree {
        tree(self.folder.root())
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Line {
    line: String,
}

/// A bare command tool, which changes files behind the file tools' back.
pub fn sh() -> impl Tool {
    let run =
        |args: Line, cx: Context| async move { sh_in(cx.workspace().unwrap().root(), &args.line) };
    tool_with("sh", "", run)
        .risk(Risk::Reversible)
        .with_spec(|spec| spec.undo(Undo::Workspace))
        .repeatable()
}

pub fn sh_in(folder: &Path, line: &str) -> bool {
    Command::new("sh")
        .args(["-c", line])
        .current_dir(folder)
        .output()
        .unwrap()
        .status
        .success()
}

pub fn command(line: &str) -> (&'static str, Value) {
    ("sh", json!({"line": line}))
}

pub fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("write_file", json!({"path": path, "content": content}))
}

pub fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit_file", json!({"path": path, "old": old, "new": new}))
}

pub fn read(path: &str) -> (&'static str, Value) {
    ("read_file", json!({"path": path}))
}

/// The result of a call that must succeed.
pub async fn ok(kit: &Kit, (tool, args): (&str, Value)) -> String {
    let called = kit.call(tool, &args).await;
    assert_eq!(called.failure, None, "{tool} {args}: {}", called.text);
    called.text
}

/// The message of a call that must fail, which has to hold `why`.
pub async fn refused(kit: &Kit, (tool, args): (&str, Value), why: &str) -> String {
    let called = kit.call(tool, &args).await;
    assert!(
        called.failure.is_some() && called.text.contains(why),
        "{tool} {args}: {}",
        called.text
    );
    called.text
}

pub fn changed(receipt: &Receipt) -> Vec<&str> {
    receipt
        .changed()
        .iter()
        .map(|changed| changed.what.as_str())
        .collect()
}

/// A store that shows each batch to the test first. To refuse one is to crash before it was written.
pub struct Tapped<F>(pub MemoryStore, pub F);

#[async_trait]
impl<F: Fn(&[Record]) -> bool + Send + Sync + 'static> StateStore for Tapped<F> {
    async fn append(
        &self,
        lease: &Lease,
        records: Vec<Record>,
        durability: Durability,
    ) -> Result<(), StoreError> {
        if self.1(&records) {
            self.0.append(lease, records, durability).await
        } else {
            Err(StoreError::Failed("crash".into()))
        }
    }

    async fn claim(&self, run: &RunId) -> Result<Lease, StoreError> {
        self.0.claim(run).await
    }

    async fn read(&self, run: &RunId) -> Result<Vec<Record>, StoreError> {
        self.0.read(run).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<RunSummary>, StoreError> {
        self.0.list(query).await
    }

    async fn post(&self, run: &RunId, mail: Mail) -> Result<u64, StoreError> {
        self.0.post(run, mail).await
    }

    async fn inbox(&self, run: &RunId, skip: u64) -> Result<Vec<Mail>, StoreError> {
        self.0.inbox(run, skip).await
    }

    async fn remove(&self, lease: &Lease) -> Result<(), StoreError> {
        self.0.remove(lease).await
    }
}

/// Each path's mode and bytes.
pub type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

pub fn tree(root: &Path) -> Tree {
    let (mut tree, mut open) = (Tree::new(), vec![root.to_owned()]);
    while let Some(folder) = open.pop() {
        for path in fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            if path.ends_with(".harness") || path.ends_with(".git") {
                continue;
            }
            let found = path.symlink_metadata().unwrap();
            let bytes = match fs::read_link(&path) {
                Ok(target) => target.into_os_string().into_encoded_bytes(),
                Err(_) if found.is_dir() => Vec::new(),
                Err(_) => fs::read(&path).unwrap(),
            };
            tree.insert(
                path.strip_prefix(root).unwrap().into(),
                (found.mode(), bytes),
            );
            open.extend(found.is_dir().then_some(path));
        }
    }
    tree
}
