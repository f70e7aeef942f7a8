//! Snapshots grow with what changed.

use std::{fs, io::Write, path::Path, time::Duration};

use harness_core::{testing, workspace::Workspace};
use harness_workspace::Folder;

fn stored_bytes(root: &Path) -> u64 {
    let entries = fs::read_dir(root.join(".harness/snapshots")).unwrap();
    let packs = entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|it| it == "pack"));
    packs.map(|pack| pack.metadata().unwrap().len()).sum()
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}

#[tokio::test]
async fn twice_the_steps_in_one_directory_take_about_twice_the_disk() {
    let root = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir());
    let root = root.unwrap();
    let folder = Folder::open(&root).unwrap();
    let mut sizes = Vec::new();
    for step in 0..600 {
        let text = format!("{step:04}").repeat(50);
        fs::write(root.path().join(format!("page-{step:04}.txt")), text).unwrap();
        folder.checkpoint().await.unwrap();
        sizes.extend((step % 300 == 299).then(|| stored_bytes(root.path())));
    }
    assert!(sizes[1] * 10 < sizes[0] * 24, "{sizes:?}");
}

#[tokio::test]
async fn small_edits_to_a_large_file_store_little_more_than_one_copy() {
    const SIZE: usize = 8 << 20;
    let root = tempfile::tempdir().unwrap();
    let data = root.path().join("data.bin");
    fs::write(&data, noise(SIZE)).unwrap();
    let folder = Folder::open(&root).unwrap();
    let first = folder.checkpoint().await.unwrap();
    for _ in 0..4 {
        let mut file = fs::File::options().append(true).open(&data).unwrap();
        file.write_all(b"one more line\n").unwrap();
        folder.checkpoint().await.unwrap();
    }
    fs::write(&data, [b"a header", &*fs::read(&data).unwrap()].concat()).unwrap();
    let last = folder.checkpoint().await.unwrap();

    assert!(stored_bytes(root.path()) < SIZE as u64 * 11 / 10);
    let changes = folder.changes(&first, &last).await.unwrap();
    assert!(folder.restore(&changes).await.unwrap().is_empty());
    assert!(fs::read(&data).unwrap() == noise(SIZE));
}

#[tokio::test]
async fn prune_keeps_the_chunks_that_a_remaining_version_shares_and_frees_the_rest() {
    let root = tempfile::tempdir().unwrap();
    let data = root.path().join("data.bin");
    let bytes = noise(4 << 20);
    let half = &bytes[..2 << 20];
    let folder = Folder::open(&root).unwrap();
    fs::write(&data, &bytes).unwrap();
    folder.checkpoint().await.unwrap();
    fs::write(&data, half).unwrap();
    let model = testing::Scripted::new([harness_core::model::Reply::text("Done.")]);
    let harness = harness_core::Harness::builder(model).workspace(folder.clone());
    let harness = harness.build().unwrap();
    harness.run("Nothing").await.unwrap();
    let kept = folder.checkpoint().await.unwrap();

    assert!(folder.prune(&harness, Duration::ZERO).await.unwrap() > 1 << 20);
    let (_, version) = folder.files_at(&kept).await.unwrap().remove(0);
    assert!(folder.saved(&version).await.unwrap() == half);
}
