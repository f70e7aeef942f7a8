//! The built-in tools in a workspace that is not a `Folder`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use harness_core::{
    Builder, Decision, Harness, Value, async_trait, json,
    testing::Kit,
    workspace::{Change, Checkpoint, Workspace},
};
use harness_tools::{Folder, Rules, Shell, git, hooks::AfterEdit};

use crate::scene::{Scene, changed, edit, ok, read, refused, tree, write};

/// Wraps a folder, and overrides nothing that it need not.
struct Wrapper(Folder);

#[async_trait]
impl Workspace for Wrapper {
    fn root(&self) -> &Path {
        self.0.root()
    }

    fn inner(&self) -> Option<&dyn Workspace> {
        Some(&self.0)
    }

    async fn checkpoint(&self) -> io::Result<Checkpoint> {
        self.0.checkpoint().await
    }

    async fn changes(&self, from: &Checkpoint, to: &Checkpoint) -> io::Result<Vec<Change>> {
        self.0.changes(from, to).await
    }

    async fn restore(&self, changes: &[Change]) -> io::Result<Vec<String>> {
        self.0.restore(changes).await
    }
}

/// A directory whose checkpoint is the text of all its files as JSON, and whose versions are those texts.
struct Texts(PathBuf);

#[async_trait]
impl Workspace for Texts {
    fn root(&self) -> &Path {
        &self.0
    }

    async fn checkpoint(&self) -> io::Result<Checkpoint> {
        let files = tree(&self.0)
            .into_iter()
            .filter(|(path, _)| self.0.join(path).is_file());
        let texts: BTreeMap<_, _> = files
            .map(|(path, (_, bytes))| (path, String::from_utf8(bytes).unwrap()))
            .collect();
        Ok(Checkpoint(serde_json::to_string(&texts)?.into()))
    }

    async fn changes(&self, from: &Checkpoint, to: &Checkpoint) -> io::Result<Vec<Change>> {
        let from: BTreeMap<String, String> = serde_json::from_str(&from.0)?;
        let to: BTreeMap<String, String> = serde_json::from_str(&to.0)?;
        let paths: BTreeSet<_> = from
            .keys()
            .chain(to.keys())
            .filter(|path| from.get(*path) != to.get(*path))
            .collect();
        let change = |path: &String| Change {
            path: path.clone(),
            before: from.get(path).cloned(),
            after: to.get(path).cloned(),
        };
        Ok(paths.into_iter().map(change).collect())
    }

    async fn restore(&self, changes: &[Change]) -> io::Result<Vec<String>> {
        for change in changes.iter().rev() {
            let file = self.0.join(&change.path);
            assert_eq!(
                fs::read_to_string(&file).ok(),
                change.after,
                "it is given only its own versions"
            );
            match &change.before {
                Some(text) => fs::write(file, text)?,
                None => fs::remove_file(file)?,
            }
        }
        Ok(Vec::new())
    }

    async fn saved(&self, version: &str) -> io::Result<Vec<u8>> {
        Ok(version.into())
    }
}

type Install = fn(Builder, &Scene) -> Builder;

const KINDS: [Install; 2] = [
    |builder, scene| builder.workspace(Wrapper(scene.folder.clone())),
    |builder, scene| builder.workspace(Texts(scene.folder.root().into())),
];

fn builder(install: Install, scene: &Scene, calls: &[(&str, Value)]) -> Builder {
    let allow = harness_core::policy(|_| Decision::Allow);
    install(scene.builder(calls), scene)
        .tool(Shell::default().tool())
        .policy(allow)
}

fn run(command: &str) -> (&'static str, Value) {
    ("run_command", json!({"command": command}))
}

#[tokio::test]
async fn edits_hooks_and_commands_are_in_the_receipt_and_are_undone() {
    for install in KINDS {
        let scene = Scene::new(&[("a.txt", "one\n"), ("old", "x\n")]);
        let before = scene.tree();
        let calls = [
            read("a.txt"),
            edit("a.txt", "one", "two"),
            write("b", "new\n"),
            run("mv old moved"),
        ];
        let hook = AfterEdit::new(Shell::default(), ["*.txt"])
            .unwrap()
            .format("echo formatted >> {files}");
        let harness: Harness = builder(install, &scene, &calls).hook(hook).build().unwrap();
        let receipt = harness.run("Go").await.unwrap();
        assert_eq!(scene.read("a.txt"), "two\nformatted\n");
        assert_eq!(changed(&receipt)[..4], ["a.txt", "b", "moved", "old"]);
        harness.undo(receipt.run()).await.unwrap();
        assert_eq!(scene.tree(), before);
    }
}

#[tokio::test]
async fn what_the_models_command_changed_counts_as_seen() {
    for install in KINDS {
        let scene = Scene::new(&[("a", "one\n")]);
        let calls = [read("a"), run("echo two >> a"), edit("a", "two", "2")];
        let harness = builder(install, &scene, &calls).build().unwrap();
        harness.run("Go").await.unwrap();
        assert_eq!(scene.read("a"), "one\n2\n");
    }
}

#[tokio::test]
async fn path_rules_hold_for_file_tools_links_and_commands() {
    for install in KINDS {
        let scene = Scene::new(&[("src/a", "a\n"), ("private", "p\n")]);
        scene.sh("ln -s ../private src/link");
        let rules = Rules::builder()
            .write(["src/**"])
            .deny(["private"])
            .build()
            .unwrap();
        let kit = Kit::new(builder(install, &scene, &[]).policy(rules)).await;
        refused(&kit, write("other", "x"), "policy.write").await;
        refused(&kit, read("src/link"), "policy.deny").await;
        refused(&kit, run("echo x > other; echo b > src/a"), "taken back").await;
        assert!(!scene.at("other").exists());
        assert_eq!(scene.read("src/a"), "b\n");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn git_commits_what_the_run_has_changed() {
    for install in KINDS {
        let scene = Scene::new(&[("theirs", "x\n")]);
        scene.sh("git init -q && git config user.name a && git config user.email a@example.com");
        let kit = Kit::new(builder(install, &scene, &[]).tools(git::tools())).await;
        ok(&kit, write("ours", "x\n")).await;
        assert!(
            ok(&kit, ("git_commit", json!({"message": "Add ours"})))
                .await
                .ends_with(":\nours")
        );
    }
}

#[tokio::test]
async fn a_wrapper_keeps_the_secrets_of_its_folder_masked() {
    let scene = Scene::new(&[
        (".env", "TOKEN=Fake7Hq2LmT4vB2n\n"),
        ("notes", "Fake7Hq2LmT4vB2n"),
    ]);
    let kit = Kit::new(builder(KINDS[0], &scene, &[])).await;
    assert!(
        ok(&kit, read("notes"))
            .await
            .starts_with(harness_core::MASK)
    );
}

#[tokio::test]
async fn a_mirror_lists_compares_and_copies_the_states_of_its_workspace() {
    let scene = Scene::new(&[("a", "one\n"), ("d/gone", "x\n")]);
    let workspace: Arc<dyn Workspace> = Arc::new(Texts(scene.folder.root().into()));
    let baseline = workspace.checkpoint().await.unwrap();
    scene.sh("echo two > a; rm -r d; echo x > new");
    let changes = workspace
        .changes(&baseline, &workspace.checkpoint().await.unwrap())
        .await
        .unwrap();

    let mirror = Folder::of(Some(&workspace)).unwrap();
    let files = mirror.files_at(&baseline).await.unwrap();
    assert_eq!(
        files.iter().map(|(path, _)| path).collect::<Vec<_>>(),
        ["a", "d/gone"]
    );
    assert!(
        mirror
            .diff(&changes)
            .await
            .unwrap()
            .contains("-one\n+two\n")
    );
    let copy = mirror.scratch(&baseline).await.unwrap();
    assert_eq!(fs::read_to_string(copy.root().join("a")).unwrap(), "one\n");
    assert!(copy.apply(&changes).await.unwrap().is_empty());
    assert_eq!(fs::read_to_string(copy.root().join("a")).unwrap(), "two\n");
}
