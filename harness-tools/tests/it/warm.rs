//! A copy of the workspace starts with its build output, and never takes that for newer than it is.

use std::{fs, time::Duration};

use harness_core::{testing::Kit, workspace::Workspace};
use harness_tools::{Shell, plan};

use crate::{sandbox::needs_sandbox, scene::*, uncounted::run_command};

/// Prints the sources that `make` would compile.
const STALE: &str =
    "echo stale: $(for it in a b c; do [ build/$it.o -nt $it.c ] || echo $it; done).";

/// `c.c` has been edited since the last build.
fn built_project() -> Scene {
    let scene = Scene::new(&[("Makefile", ""), (".gitignore", "build\n")]);
    scene.sh("mkdir build; touch -t 202001010000 a.c b.c; touch -t 202001020000 build/a.o build/b.o build/c.o");
    scene.sh("touch -t 202001030000 c.c");
    scene
}

async fn dry_kit(scene: &Scene) -> Kit {
    let builder = scene.builder(&[]).tool(Shell::default().tool());
    Kit::new(plan::dry_run(builder, &scene.folder)).await
}

#[tokio::test]
async fn a_dry_run_builds_only_what_the_workspace_would_and_what_it_has_changed() {
    needs_sandbox!();
    let scene = built_project();
    let before = scene.tree();
    let kit = dry_kit(&scene).await;
    ok(&kit, write("b.c", "changed")).await;
    let text = ok(&kit, run_command(&format!("{STALE}; rm -r build"))).await;
    assert!(text.contains("stale: b c."), "{text}");
    let text = ok(&kit, run_command(STALE)).await;
    assert!(text.contains("stale: a b c."), "{text}");
    assert_eq!(scene.tree(), before);
}

#[tokio::test]
async fn a_dry_run_gets_nothing_that_a_person_has_since_built_from_other_code() {
    needs_sandbox!();
    let scene = built_project();
    let kit = dry_kit(&scene).await;
    ok(&kit, write("notes", "")).await;
    tokio::time::sleep(Duration::from_millis(20)).await;
    scene.sh("echo theirs >a.c; touch build/a.o");
    let text = ok(&kit, run_command(STALE)).await;
    assert!(text.contains("stale: a b c."), "{text}");
}

#[tokio::test]
async fn old_code_gets_the_objects_of_cmake_only_at_its_own_path_and_never_its_programs() {
    let scene = built_project();
    let old = scene.folder.checkpoint().await.unwrap();
    scene.write("a.c", "new");
    scene.write("build/app", b"\x7fELF");
    scene.sh("chmod +x build/app; touch build/CMakeCache.txt build/a.o; sleep 0.02");
    let copy = scene.folder.scratch(&old).await.unwrap();
    let time = |path| fs::metadata(copy.root().join(path)).and_then(|it| it.modified());

    scene.folder.warm(copy.root(), false).unwrap();
    assert!(time("build").is_err());
    scene.folder.warm(copy.root(), true).unwrap();
    assert!(time("build/a.o").unwrap() < time("a.c").unwrap());
    assert!(time("build/b.o").unwrap() > time("b.c").unwrap());
    assert!(time("build/app").is_err());
    assert_eq!(copy.checkpoint().await.unwrap(), old);
}
