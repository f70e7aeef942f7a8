//! Snapshots that an earlier release stored.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use harness_core::workspace::{Checkpoint, Workspace};
use harness_workspace::Folder;

/// The packs of two states, each object whole, and the states' fingerprints.
const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/whole-objects");

fn write(path: &Path, text: &str) {
    fs::write(path, text).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o644)).unwrap();
}

/// Makes the fixture's first or second state. Both have a directory and a file that are now stored in chunks.
fn populate(root: &Path, is_second: bool) {
    fs::create_dir(root.join("pages")).unwrap();
    fs::set_permissions(root.join("pages"), fs::Permissions::from_mode(0o755)).unwrap();
    for page in usize::from(is_second)..80 {
        write(&root.join(format!("pages/{page}.txt")), "a page\n");
    }
    write(&root.join("large.txt"), &"a line\n".repeat(40_000));
    if is_second {
        write(&root.join("notes.txt"), "second\n");
    } else {
        write(&root.join("notes.txt"), "first\n");
        symlink("notes.txt", root.join("link")).unwrap();
    }
}

fn fingerprints() -> [Checkpoint; 2] {
    serde_json::from_slice(&fs::read(format!("{FIXTURE}/states.json")).unwrap()).unwrap()
}

fn copy_packs(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().extension().is_some_and(|it| it == "pack") {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

#[tokio::test]
async fn the_same_files_have_the_fingerprint_that_an_earlier_release_gave_them() {
    for (is_second, stored) in [false, true].into_iter().zip(fingerprints()) {
        let root = tempfile::tempdir().unwrap();
        populate(root.path(), is_second);
        let folder = Folder::open(&root).unwrap();
        assert_eq!(folder.checkpoint().await.unwrap(), stored);
    }
}

#[tokio::test]
async fn snapshots_of_an_earlier_release_still_undo() {
    let root = tempfile::tempdir().unwrap();
    populate(root.path(), true);
    copy_packs(FIXTURE.as_ref(), &root.path().join(".harness/snapshots"));
    let folder = Folder::open(&root).unwrap();
    let [first, second] = fingerprints();

    let changes = folder.changes(&first, &second).await.unwrap();
    assert_eq!(changes.len(), 3);
    assert!(folder.restore(&changes).await.unwrap().is_empty());
    assert_eq!(fs::read(root.path().join("link")).unwrap(), b"first\n");
    assert_eq!(folder.checkpoint().await.unwrap(), first);
}
