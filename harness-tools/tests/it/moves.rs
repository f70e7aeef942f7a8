//! A folder that is renamed or moved takes its runs along.

use std::{fs, sync::Arc, time::Duration};

use harness_core::{Builder, Error, Harness, Limits, store::MemoryStore, testing};
use harness_tools::{
    Folder,
    folder::FolderSettings,
    plan::{self, Plan},
};

use crate::scene::*;

/// A project whose model counts `f` from 0 to 2, one edit a step.
struct Project {
    scene: Scene,
    store: Arc<MemoryStore>,
    settings: FolderSettings,
}

impl Project {
    fn new(snapshots: Option<&str>) -> Self {
        let mut settings = FolderSettings::default();
        settings.snapshots = snapshots.map(Into::into);
        let mut project = Self {
            scene: Scene::new(&[("f", "0")]),
            store: Arc::default(),
            settings,
        };
        project.open("work");
        project
    }

    fn open(&mut self, name: &str) {
        self.scene.folder = self
            .settings
            .open(self.scene.outside.path().join(name))
            .unwrap();
    }

    fn rename(&mut self) {
        fs::rename(
            self.scene.folder.root(),
            self.scene.outside.path().join("renamed"),
        )
        .unwrap();
        self.open("renamed");
    }

    fn harness(&self, place: fn(Builder, &Folder) -> Builder) -> Harness {
        let builder = self
            .scene
            .builder(&[edit("f", "0", "1"), edit("f", "1", "2")]);
        place(builder.store(self.store.clone()), &self.scene.folder)
            .build()
            .unwrap()
    }

    async fn take_one_step(&self, place: fn(Builder, &Folder) -> Builder) {
        self.harness(place)
            .run("Count")
            .id("r")
            .limits(steps(1))
            .await
            .unwrap();
    }
}

fn steps(steps: u64) -> Limits {
    Limits::default().steps(steps)
}

#[tokio::test]
async fn a_renamed_project_resumes_sends_forks_prunes_and_undoes() {
    for snapshots in [None, Some("../snapshots")] {
        let mut project = Project::new(snapshots);
        project.take_one_step(plan::real_run).await;
        project.rename();
        let harness = project.harness(plan::real_run);
        harness.resume("r").limits(steps(9)).await.unwrap();
        assert_eq!(project.scene.read("f"), "2");
        harness.send("r", "Thanks").await.unwrap();
        harness.fork("r", 3).await.unwrap();
        project
            .scene
            .folder
            .prune(&harness, Duration::ZERO)
            .await
            .unwrap();
        assert_eq!(harness.undo("r").await.unwrap().restored, ["f"]);
        assert_eq!(project.scene.read("f"), "0");
    }
}

#[tokio::test]
async fn a_dry_run_goes_on_in_its_copy_after_a_rename_and_is_applied_and_undone() {
    let mut project = Project::new(None);
    project.take_one_step(plan::dry_run).await;
    let copy = project.scene.folder.dry_run(&"r".into()).unwrap();
    project.rename();
    let harness = project.harness(plan::real_run);
    harness.resume("r").limits(steps(9)).await.unwrap();
    assert_eq!(
        [
            project.scene.read("f"),
            fs::read_to_string(copy.root().join("f")).unwrap()
        ],
        ["0", "2"]
    );
    Plan::of(&harness, "r")
        .await
        .unwrap()
        .apply(&project.scene.folder)
        .await
        .unwrap();
    assert_eq!(project.scene.read("f"), "2");
    harness.undo("r").await.unwrap();
    assert_eq!(project.scene.read("f"), "0");
}

#[tokio::test]
async fn a_dry_run_and_a_real_one_are_not_taken_for_each_other_after_a_rename() {
    let in_place = |builder: Builder, _: &Folder| builder;
    for [first, then] in [[plan::dry_run, in_place], [in_place, plan::dry_run]] {
        let mut project = Project::new(None);
        project.take_one_step(first).await;
        project.rename();
        assert!(matches!(
            project.harness(then).resume("r").await,
            Err(Error::Elsewhere(_))
        ));
        project
            .scene
            .folder
            .prune(&testing::builder().build().unwrap(), Duration::ZERO)
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn a_run_follows_its_folder_when_another_takes_the_old_name() {
    let mut project = Project::new(None);
    project.take_one_step(plan::real_run).await;
    project.rename();
    project.scene.write("../work/f", "1");
    assert_eq!(
        project
            .harness(plan::real_run)
            .undo("r")
            .await
            .unwrap()
            .restored,
        ["f"]
    );
    project.open("work");
    assert!(matches!(
        project.harness(plan::real_run).undo("r").await,
        Err(Error::Elsewhere(_))
    ));
}

#[tokio::test]
async fn folders_that_share_snapshots_are_not_taken_for_each_other() {
    let mut project = Project::new(Some("../snapshots"));
    project.take_one_step(plan::real_run).await;
    project.scene.write("../other/f", "1");
    project.open("other");
    assert!(matches!(
        project.harness(plan::real_run).undo("r").await,
        Err(Error::Elsewhere(_))
    ));
    assert_eq!(project.scene.read("f"), "1");
}
