//! Following the system's notices finds what looking at every file does.

use harness_core::{Contract, Status, check, json, testing::Kit, workspace::Workspace};
use harness_tools::{Folder, Shell, folder::Cursor};

use crate::{
    sandbox::needs_sandbox,
    scene::*,
    uncounted::{run, run_command},
};

const STEPS: [&str; 16] = [
    "echo 1 >a; echo 2 >d/b",
    "mkdir -p n/e/w; echo 1 >n/e/w/f",
    "echo 2 >>n/e/w/f; chmod +x a",
    "mv n m; echo 3 >>m/e/w/f",
    "echo 4 >>m/e/w/f; mkdir n; echo 1 >n/f",
    "mv m ../out; echo 5 >>../out/e/w/f",
    "mv ../out n/in; ln -s a link",
    "echo 6 >>n/in/e/w/f",
    "rm -r d; mkdir d; echo 7 >d/b",
    "echo 8 >d/b; ln d/b hard",
    "ln d/b ../outside; echo 9 >hard",
    "echo 10 >../outside",
    "rm -r d; echo file >d; rm a; mkdir a",
    "mkdir env; touch env/pyvenv.cfg env/x",
    "rm env/pyvenv.cfg",
    "seq 9000 | xargs touch; echo 11 >n/f",
];

#[tokio::test]
async fn a_quick_checkpoint_is_the_same_as_a_full_one_after_each_kind_of_change() {
    let scene = Scene::in_memory(&[("a", "a"), ("d/b", "b")]);
    let other = Folder::open(scene.folder.root()).unwrap();
    scene.folder.checkpoint().await.unwrap();
    scene.folder.checkpoint().await.unwrap();
    for step in STEPS {
        scene.sh(step);
        let quick = scene.folder.quick_checkpoint().await.unwrap();
        assert_eq!(quick, other.checkpoint().await.unwrap(), "{step}");
    }
}

#[tokio::test]
async fn notices_name_only_what_changed_and_say_when_some_are_missing() {
    let scene = Scene::in_memory(&[("a", "a"), ("d/b", "b")]);
    let folder = &scene.folder;
    let mut cursor = Cursor::default();
    for _ in 0..2 {
        assert_eq!(folder.notices(&mut cursor), None);
    }
    folder.monitor("");
    folder.monitor("d");
    scene.sh("echo 1 >d/b; mkdir e");
    let Some(notices) = folder.notices(&mut cursor) else {
        return eprintln!("skipped: this system or file system announces no changes");
    };
    assert_eq!(notices, [("d/b".into(), false), ("e".into(), true)].into());
    scene.sh("seq 21000 | xargs touch");
    assert_eq!(folder.notices(&mut cursor), None);
}

#[tokio::test]
async fn a_change_with_no_notice_is_found_before_a_run_is_verified() {
    let scene = Scene::new(&[("a", "good"), ("b", "")]);
    let root = scene.folder.root().to_owned();
    // As the check passes, someone spoils the file through a link that lies outside.
    let is_good = check(move |_: bool| {
        let passes = sh_in(&root, "grep -q good a && grep -q done b");
        if passes {
            sh_in(&root, "ln a ../link; echo bad >../link; rm ../link");
        }
        std::future::ready(passes)
    });
    let calls = [read("b"), write("b", "done")];
    let harness = scene
        .builder(&calls)
        .verifier("good", is_good)
        .build()
        .unwrap();
    let receipt = harness
        .run(Contract::new("Work").done_when(("good", true)))
        .await;
    assert_eq!(scene.read("a"), "bad\n");
    assert_ne!(receipt.unwrap().status(), Status::Verified);
}

#[tokio::test]
async fn secrets_that_a_person_adds_between_commands_are_hidden_and_masked() {
    needs_sandbox!();
    let scene = Scene::new(&[(".gitignore", "*.local\n"), ("d/e/a", "a")]);
    let kit = Kit::new(scene.builder(&[]).tool(Shell::default().tool())).await;
    for n in 0..3 {
        ok(&kit, run_command(&format!("echo {n}"))).await;
    }
    scene.write("d/e/.env", "NAME=plain-and-hidden\n");
    scene.write("new/place/.netrc", "machine also-hidden\n");
    scene.write("d/e/settings.local", "password = \"h8Qz2LmV9xKp41\"\n");
    let line = "cat d/e/.env new/place/.netrc d/e/settings.local";
    let text = kit.call("run_command", json!({"command": line})).await.text;
    assert!(
        text.contains("password") && !text.contains("h8Qz"),
        "{text}"
    );
    assert!(!text.contains("NAME=") && !text.contains("also-"), "{text}");
}

#[tokio::test]
#[ignore = "needs Python"]
async fn what_a_job_writes_through_a_memory_map_is_the_runs_and_is_undone() {
    needs_sandbox!();
    // The file is closed once it is mapped, so no later write causes a system call or a notice.
    let program = "import ctypes, os, time
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
file = os.open('data', os.O_RDWR)
address = libc.mmap(None, 3, 3, 1, file, 0)
os.close(file)
for step in 'one', 'two':
    while not os.path.exists('/tmp/' + step): time.sleep(0.01)
    ctypes.memmove(address, step.encode(), 3)
    os.remove('/tmp/' + step)
time.sleep(60)";
    let scene = Scene::new(&[("data", "old"), ("map.py", program)]);
    let step = |name| format!("touch /tmp/{name}; while [ -e /tmp/{name} ]; do sleep 0.05; done");
    let first = format!("python3 map.py & {}; sleep 0.1", step("one"));
    let (harness, receipt) = run(&scene, &[&first, &step("two")]).await;
    assert_eq!(scene.read("data"), "two");
    harness.undo_from(receipt.run(), 2).await.unwrap();
    assert_eq!(scene.read("data"), "one");
    harness.undo(receipt.run()).await.unwrap();
    assert_eq!(scene.read("data"), "old");
}
