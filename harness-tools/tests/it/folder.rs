//! Checkpoints, what counts, copies and pruning.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use harness_core::workspace::{Change, Checkpoint, Workspace};
use harness_tools::{Folder, folder::FolderSettings};

use crate::scene::*;

async fn since(folder: &Folder, from: &Checkpoint) -> Vec<String> {
    let changes = folder
        .changes(from, &folder.checkpoint().await.unwrap())
        .await
        .unwrap();
    changes.into_iter().map(|change| change.path).collect()
}

#[tokio::test]
async fn a_change_is_seen_however_soon_it_comes_and_whatever_its_time_says() {
    let scene = Scene::new(&[("d/f", "00")]);
    (0..250).for_each(|n| scene.write(&format!("many/{n}"), "x"));
    let time = scene.at("d/f").metadata().unwrap().modified().unwrap();
    for round in 10..40 {
        // Some rounds are slow enough for the file's metadata to be trusted, also by a new process.
        std::thread::sleep(Duration::from_millis(if round % 10 == 0 { 50 } else { 0 }));
        let before = scene.folder.checkpoint().await.unwrap();
        scene.write("d/f", round.to_string());
        fs::File::open(scene.at("d/f"))
            .unwrap()
            .set_modified(time)
            .unwrap();
        assert_eq!(since(&scene.folder, &before).await, ["d/f"]);
        assert_eq!(
            since(&Folder::open(scene.folder.root()).unwrap(), &before).await,
            ["d/f"]
        );
    }
}

#[tokio::test]
async fn build_output_does_not_count_but_ignored_data_and_source_with_such_a_name_do() {
    let scene = Scene::new(&[
        ("Cargo.toml", ""),
        ("web/package.json", ""),
        (".gitignore", "dist/\n*.db\nout/\n"),
    ]);
    let before = scene.folder.checkpoint().await.unwrap();
    let output = [
        "target/debug/x",
        "web/node_modules/m/i.js",
        "web/dist/a.js",
        "a/__pycache__/a.pyc",
        ".nyc_output/1.json",
        ".venv/pyvenv.cfg",
        ".git/x",
    ];
    let data = [
        "build/make.py",
        "data.db",
        "out/results.csv",
        "src/dist/mod.rs",
        "src/target/mod.rs",
    ];
    output
        .iter()
        .chain(&data)
        .for_each(|path| scene.write(path, "x"));
    assert_eq!(since(&scene.folder, &before).await, data);
    assert!(
        data.iter().all(|path| scene.folder.counts(path))
            && !output.iter().any(|path| scene.folder.counts(path))
    );
}

#[tokio::test]
async fn work_cannot_hide_a_change_by_dressing_a_folder_up_as_output() {
    let scene = Scene::new(&[("package.json", ""), ("build/test.js", "strict")]);
    let before = scene.folder.checkpoint().await.unwrap();
    scene.sh("echo build > .gitignore; touch build/CACHEDIR.TAG; echo lax > build/test.js");
    scene.sh("mkdir -p tests/target; touch tests/target/CACHEDIR.TAG");
    let found = since(&Folder::open(scene.folder.root()).unwrap(), &before).await;
    assert_eq!(
        found,
        [
            ".gitignore",
            "build/CACHEDIR.TAG",
            "build/test.js",
            "tests/target/CACHEDIR.TAG"
        ]
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_folder_that_git_tracks_always_counts() {
    let scene = Scene::new(&[
        ("Cargo.toml", ""),
        ("target/spec.json", "1"),
        ("node_modules/own/i.js", "1"),
    ]);
    scene.sh("git init -q && git add -f .");
    assert!(
        scene.folder.counts("target/spec.json") && scene.folder.counts("node_modules/own/i.js")
    );
}

#[tokio::test]
async fn settings_overrule_the_evidence_and_too_much_to_save_is_refused_with_the_way_out() {
    let scene = Scene::new(&[
        ("data/set.bin", &"x".repeat(3 << 20)),
        ("node_modules/m", ""),
        ("a.log", ""),
    ]);
    let open = |settings| {
        serde_json::from_str::<FolderSettings>(settings)
            .unwrap()
            .open(scene.folder.root())
    };
    let error = open(r#"{"max_megabytes": 2}"#)
        .unwrap()
        .checkpoint()
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("`data/set.bin`") && error.contains("`skip`"),
        "{error}"
    );
    let folder =
        open(r#"{"max_megabytes": 2, "skip": ["data/**", "*.log"], "keep": "node_modules", "snapshots": "../kept"}"#)
            .unwrap();
    let files = folder
        .files_at(&folder.checkpoint().await.unwrap())
        .await
        .unwrap();
    assert_eq!(
        files.iter().map(|(path, _)| path).collect::<Vec<_>>(),
        ["node_modules/m"]
    );
    assert!(open(r#"{"skip": "a["}"#).is_err() && open(r#"{"snapshots": "inside"}"#).is_err());
}

#[tokio::test]
async fn snapshots_are_private_and_damage_to_them_never_reaches_a_file() {
    let scene = Scene::new(&[("f", "precious")]);
    let before = scene.folder.checkpoint().await.unwrap();
    assert_eq!(
        scene
            .at(".harness/snapshots")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o700
    );
    let packs = fs::read_dir(scene.at(".harness/snapshots"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pack = packs
        .into_iter()
        .find(|path| path.extension() == Some("pack".as_ref()))
        .unwrap();
    scene.write("f", "new");
    let changes = scene
        .folder
        .changes(&before, &scene.folder.checkpoint().await.unwrap())
        .await
        .unwrap();
    assert_eq!(
        scene
            .folder
            .saved(changes[0].before.as_ref().unwrap())
            .await
            .unwrap(),
        b"precious"
    );
    fs::write(&pack, [b"P", &fs::read(&pack).unwrap()[1..]].concat()).unwrap();
    assert!(
        scene
            .folder
            .restore(&changes)
            .await
            .unwrap_err()
            .to_string()
            .contains("damaged")
    );
    assert_eq!(scene.read("f"), "new");

    scene.sh("rm -r .harness");
    let again = scene.folder.checkpoint().await.unwrap();
    assert_eq!(
        scene
            .folder
            .scratch(&again)
            .await
            .unwrap()
            .read("f", 9)
            .await
            .unwrap()
            .unwrap(),
        b"new"
    );
}

#[tokio::test]
async fn a_forged_change_cannot_write_outside() {
    let scene = Scene::new(&[]);
    scene.sh("ln -s .. up");
    let staged = scene
        .folder
        .stage(vec![("f".into(), Some(b"x".into()))])
        .await
        .unwrap();
    let forged = |path: &str| {
        [Change {
            path: path.into(),
            ..staged[0].clone()
        }]
    };
    for path in [
        "../f",
        scene.outside.path().join("f").to_str().unwrap(),
        ".git/hooks/f",
        "",
    ] {
        assert!(scene.folder.apply(&forged(path)).await.is_err(), "{path}");
    }
    assert_eq!(scene.folder.apply(&forged("up/f")).await.unwrap(), ["up/f"]);
    assert!(!scene.outside.path().join("f").exists());
}

#[tokio::test]
async fn a_scratch_copy_has_the_saved_state_and_dependencies_but_no_credentials() {
    let scene = Scene::new(&[
        ("src/a", "old"),
        ("node_modules/m/i.js", "m"),
        (".env", "KEY"),
        ("__pycache__/a", ""),
    ]);
    let before = scene.folder.checkpoint().await.unwrap();
    scene.write("src/a", "new");
    let copy = scene.folder.scratch(&before).await.unwrap();
    let root = copy.root().to_owned();
    assert!(sh_in(
        &root,
        "grep old src/a && test -e node_modules/m/i.js && ! test -e .env && ! test -e __pycache__"
    ));
    drop(copy);
    assert!(!root.exists());
}

#[tokio::test]
async fn a_run_does_not_go_on_in_another_machines_folder_of_the_same_name() {
    let scene = Scene::new(&[("f", "first")]);
    let harness = scene
        .builder(&[edit("f", "first", "second")])
        .build()
        .unwrap();
    // The other machine is made from an image of this one, saved states and all.
    scene
        .builder(&[])
        .build()
        .unwrap()
        .run("Look")
        .await
        .unwrap();
    scene.sh("cp -a . ../image");
    harness
        .run("Edit")
        .id("r")
        .limits(harness_core::Limits::default().steps(1))
        .await
        .unwrap();
    let before = harness.journal("r").await.unwrap();

    scene.sh("cd .. && mv work ours && mv image work");
    for refused in [
        harness.resume("r"),
        harness.send("r", "Go on"),
        harness.fork("r", 1),
    ] {
        assert!(
            matches!(refused.await, Err(harness_core::Error::Elsewhere(why)) if why.contains("another machine"))
        );
    }
    assert!(matches!(
        harness.undo("r").await,
        Err(harness_core::Error::Elsewhere(_))
    ));
    assert_eq!(
        (harness.journal("r").await.unwrap(), scene.read("f")),
        (before, "first".into())
    );

    // A volume that moves takes its runs along.
    scene.sh("cd .. && rm -r work && cp -a ours work");
    assert_eq!(harness.undo("r").await.unwrap().restored, ["f"]);
}

#[tokio::test]
async fn pruning_frees_what_no_run_needs_and_keeps_the_rest_undoable() {
    let big: String = (0..1 << 18).map(|line| format!("{line:07}\n")).collect();
    let scene = Scene::new(&[("f", "first"), ("big", &big)]);
    let orphan = scene.folder.checkpoint().await.unwrap();
    scene.sh("rm big");
    let harness = scene
        .builder(&[edit("f", "first", "second")])
        .build()
        .unwrap();
    let receipt = harness.run("Edit").await.unwrap();
    let other = Folder::open(scene.folder.root()).unwrap();
    assert_eq!(
        other
            .prune(&harness, Duration::from_secs(600))
            .await
            .unwrap(),
        0
    );
    assert!(other.prune(&harness, Duration::ZERO).await.unwrap() >= 2 << 20);
    assert!(
        scene
            .folder
            .files_at(&orphan)
            .await
            .unwrap_err()
            .to_string()
            .contains("pruned")
    );
    assert_eq!(harness.undo(receipt.run()).await.unwrap().restored, ["f"]);
    assert_eq!(scene.read("f"), "first");

    harness.prune(Duration::ZERO).await.unwrap();
    other.prune(&harness, Duration::ZERO).await.unwrap();
    let files = scene
        .folder
        .files_at(&scene.folder.checkpoint().await.unwrap())
        .await
        .unwrap();
    assert_eq!(scene.folder.saved(&files[0].1).await.unwrap(), b"first");
}

#[tokio::test]
async fn a_persons_write_that_lands_while_other_files_are_being_written_is_left_alone() {
    for _ in 0..50 {
        let scene = Scene::new(&[("z", "old")]);
        let paths = (10..60).map(|n| n.to_string()).chain(["z".into()]);
        let changes = scene
            .folder
            .stage(paths.map(|path| (path, Some(b"ours".to_vec()))).collect())
            .await
            .unwrap();
        let [first, next_to_last, last] = ["10", "59", "z"].map(|path| scene.at(path));
        let person = std::thread::spawn(move || {
            while !first.exists() {
                std::thread::yield_now();
            }
            fs::write(last, "theirs").unwrap();
            !next_to_last.exists()
        });
        let left = scene.folder.apply(&changes).await.unwrap();
        // On a busy machine the person may come too late, and then the round shows nothing.
        if person.join().unwrap() {
            assert_eq!(
                (left, fs::read_to_string(scene.at("z")).unwrap()),
                (vec!["z".into()], "theirs".into())
            );
            return;
        }
    }
    panic!("the write never landed in the middle");
}
