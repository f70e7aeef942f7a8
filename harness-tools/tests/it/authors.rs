//! What a person changes while a sandboxed command, check or hook runs is not put down to the run.

use std::{fs, io::Write, time::Duration};

use harness_core::{
    Answer, Builder, Context, Contract, Harness, Receipt, Risk, Status, SubAgent, Value,
    async_trait, json,
    model::Reply,
    testing::Scripted,
    tool::Undo,
    tool_with,
    verify::{Candidate, Verdict, Verifier},
};
use harness_tools::{Rules, Shell, hooks::AfterEdit};

use crate::{sandbox::needs_sandbox, scene::*};

const LONG: Duration = Duration::from_secs(300);
/// Where a command and a test leave signs for each other. It does not count.
pub const SIGNS: &str = "__pycache__";

/// A part of a command line that stops until the test says `go-{name}`.
pub fn pause(name: impl std::fmt::Display) -> String {
    format!(": >{SIGNS}/at-{name}; until [ -e {SIGNS}/go-{name} ]; do sleep 0.005; done")
}

fn scene(files: &[(&str, &str)]) -> Scene {
    let scene = Scene::new(files);
    fs::create_dir(scene.at(SIGNS)).unwrap();
    scene
}

fn run_command(line: String) -> (&'static str, Value) {
    ("run_command", json!({"command": line}))
}

fn harness(builder: Builder) -> Harness {
    builder.tool(Shell::default().tool()).build().unwrap()
}

/// Runs the task, and at pause 1 has a person run a line of their own.
async fn meanwhile(
    scene: &Scene,
    harness: &Harness,
    task: impl Into<Contract>,
    theirs: &str,
) -> Receipt {
    let person = async {
        while !scene.at(SIGNS).join("at-1").exists() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        scene.sh(&format!("{theirs}; : >{SIGNS}/go-1"));
    };
    let both =
        async { tokio::join!(async { harness.run(task).id("run").await.unwrap() }, person).0 };
    tokio::time::timeout(LONG, both).await.unwrap()
}

#[tokio::test]
async fn undo_leaves_what_a_person_did_during_a_command() {
    needs_sandbox!();
    let scene = scene(&[
        ("ours", "old"),
        ("edited", "old"),
        ("removed", "old"),
        ("opened", "old"),
    ]);
    let harness = harness(scene.builder(&[run_command(format!(
        "echo new >ours; : >>opened; {}",
        pause(1)
    ))]));
    let theirs = "printf theirs | tee edited opened >added; rm removed; mkdir hollow";
    let receipt = meanwhile(&scene, &harness, "Work", theirs).await;
    assert_eq!(
        (changed(&receipt), receipt.risks()),
        (vec!["ours"], &[][..])
    );
    assert!(harness.undo("run").await.unwrap().is_complete());
    assert_eq!(
        ["ours", "edited", "opened", "added"].map(|path| scene.read(path)),
        ["old", "theirs", "theirs", "theirs"]
    );
    assert!(!scene.at("removed").exists() && scene.at("hollow").is_dir());
}

#[tokio::test]
async fn a_file_that_both_changed_is_reported_and_the_persons_bytes_survive() {
    needs_sandbox!();
    let scene = scene(&[
        ("after", "old"),
        ("before", "old"),
        ("between", "old"),
        ("held", "old"),
    ]);
    let first = "echo new | tee after >between; exec 9>>held; echo new >&9";
    let line = format!(
        "{first}; {}; echo newer | tee before >between; rm added",
        pause(1)
    );
    let harness = harness(scene.builder(&[run_command(line)]));
    let theirs = "printf theirs | tee after before between added >saved; mv saved held";
    let receipt = meanwhile(&scene, &harness, "Work", theirs).await;
    let paths = ["added", "after", "before", "between", "held"];
    assert_eq!(receipt.risks().len(), paths.len(), "{receipt}");
    assert!(
        paths
            .iter()
            .zip(receipt.risks())
            .all(|(path, risk)| risk.contains(&format!("changed {path} while")))
    );
    let copies = fs::read_dir(scene.at(".harness/replaced"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    assert_eq!(fs::read_to_string(copies.join("added")).unwrap(), "theirs");

    scene.folder.prune(&harness, Duration::ZERO).await.unwrap();
    assert_eq!(harness.undo("run").await.unwrap().left, ["after", "held"]);
    assert_eq!(paths.map(|path| scene.read(path)), ["theirs"; 5]);
}

#[tokio::test]
async fn every_way_to_write_is_seen() {
    needs_sandbox!();
    let ways = [
        "ln -s \"$PWD/a\" /tmp/link; echo new >/tmp/link",
        "ln -s ../made d/dangling; echo new >d/dangling",
        "ln -s d/deep short; cd short; echo new >../b",
        "ln a __pycache__/alias; echo new >>__pycache__/alias; rm __pycache__/alias",
        "echo new >>twin-1; mv twin-2 twin-3",
        "exec 7<a; echo new >/dev/fd/7; exec 8<d/b; chmod 600 /proc/self/fd/8",
        "exec 7>>d/b; mv d moved; sleep 0.05; echo new >&7",
        "mv d /tmp/d; mv /tmp/d/deep d",
        "mkdir -p __pycache__/x/y; echo new >__pycache__/x/y/z; mv __pycache__/x out",
        "mv d __pycache__/d; rm -r __pycache__/d",
        "mkdir target; echo new >target/built; rm Cargo.toml",
        "cp -a d copy; sed -i s/old/new/ a; truncate -s 1 d/b; touch -d 2001-01-01 a d/b",
        "tar cf /tmp/all d a; mkdir out; tar xf /tmp/all -C out; rm -r d",
        "mkdir .git .ai; echo new | tee .git/HEAD .ai/rule >AGENTS.md",
        "mkdir $'odd\\377'; echo new >$'odd\\377/\\303\\251\\n'",
        "for n in $(seq 200); do (echo $n >>a; echo $n >d/$n) & done; wait",
        "echo new >a; unshare -Urm sh -c 'mount --bind d /tmp && echo new >/tmp/b'",
    ];
    for way in ways {
        let scene = scene(&[
            ("a", "old"),
            ("d/b", "old"),
            ("d/deep/c", "old"),
            ("twin-1", "old"),
            ("Cargo.toml", ""),
        ]);
        scene.sh("ln twin-1 twin-2");
        let (before, harness) = (
            scene.tree(),
            harness(scene.builder(&[run_command(way.into())])),
        );
        let receipt = harness.run("Work").await.unwrap();
        assert!(
            scene.tree() != before && receipt.risks().is_empty(),
            "{way}: {receipt}"
        );
        assert!(
            harness.undo(receipt.run()).await.unwrap().is_complete(),
            "{way}"
        );
        assert_eq!(scene.tree(), before, "{way}");
    }
}

#[tokio::test]
async fn a_persons_change_that_the_rules_would_forbid_stays_unless_they_disown_it() {
    needs_sandbox!();
    for (answer, expected) in [
        (Answer::Approve, "theirs"),
        (Answer::reject("not mine"), "old"),
    ] {
        let scene = scene(&[("config/theirs", "old"), ("config/ours", "old")]);
        let builder = scene.builder(&[run_command(format!(
            "printf new >config/ours; {}",
            pause(1)
        ))]);
        let harness = harness(builder.policy(Rules::builder().ask(["config/**"]).build().unwrap()));
        let mut receipt = meanwhile(&scene, &harness, "Work", "printf theirs >config/theirs").await;
        assert_eq!(
            [scene.read("config/theirs"), scene.read("config/ours")],
            ["theirs", "old"]
        );
        for (path, answer) in [("config/theirs", answer), ("config/ours", Answer::Approve)] {
            let request = &receipt.waiting_for()[0];
            assert!(request.reason.contains(path), "{}", request.reason);
            harness.answer("run", request.id, answer).await.unwrap();
            receipt = harness.resume("run").await.unwrap();
        }
        assert_eq!(
            (changed(&receipt), scene.read("config/ours")),
            (vec!["config/ours"], "new".into())
        );
        harness.undo("run").await.unwrap();
        assert_eq!(
            [scene.read("config/theirs"), scene.read("config/ours")],
            [expected, "old"]
        );
    }
}

/// Passes if `a` is good. Once the model has answered, it stops after its look.
struct Looks;

#[async_trait]
impl Verifier for Looks {
    async fn verify(&self, candidate: &Candidate) -> Verdict {
        let (cx, wait) = (
            candidate.cx(),
            candidate.answer().map_or(":".into(), |_| pause(1)),
        );
        let line = format!("grep -q good a; found=$?; echo $found >report; {wait}; exit $found");
        let ran = Shell::default()
            .run(&line, cx.workspace().unwrap().root(), LONG, cx)
            .await
            .unwrap();
        if ran.success() {
            Verdict::pass("good")
        } else {
            Verdict::inconclusive("not good")
        }
    }
}

#[tokio::test]
async fn a_persons_edit_during_a_check_makes_its_evidence_stale() {
    needs_sandbox!();
    let scene = scene(&[("a", "good")]);
    let harness = harness(scene.builder(&[]).verifier("looks", Looks));
    let receipt = meanwhile(
        &scene,
        &harness,
        Contract::new("Work").done_when("looks"),
        "printf bad >a",
    )
    .await;
    assert_eq!(
        (receipt.status(), changed(&receipt)),
        (Status::Unverified, vec!["report"])
    );
    harness.undo("run").await.unwrap();
    assert!(scene.read("a") == "bad" && !scene.at("report").exists());
}

#[tokio::test]
async fn a_persons_edit_during_a_check_is_not_held_to_the_rules() {
    needs_sandbox!();
    let scene = scene(&[("a", "bad"), ("config/a", "old")]);
    let rules = Rules::builder().ask(["config/**"]).build().unwrap();
    let harness = harness(
        scene
            .builder(&[edit("a", "bad", "good")])
            .verifier("looks", Looks)
            .policy(rules),
    );
    let receipt = meanwhile(
        &scene,
        &harness,
        Contract::new("Work").done_when("looks"),
        "printf theirs >config/a",
    )
    .await;
    assert_eq!(
        (receipt.status(), scene.read("config/a")),
        (Status::Verified, "theirs".into())
    );
}

#[tokio::test]
async fn an_ignored_log_that_grows_during_every_check_leaves_its_evidence_fresh() {
    needs_sandbox!();
    let scene = scene(&[("a", "bad"), (".gitignore", "log")]);
    let mut log = fs::File::create(scene.at("log")).unwrap();
    let harness = harness(
        scene
            .builder(&[edit("a", "bad", "good")])
            .verifier("looks", Looks),
    );
    let logging = async {
        loop {
            tokio::time::sleep(Duration::from_millis(5)).await;
            if fs::remove_file(scene.at(SIGNS).join("at-1")).is_ok() {
                writeln!(log, "a check runs").unwrap();
                scene.write(&format!("{SIGNS}/go-1"), "");
            }
        }
    };
    let receipt = tokio::select! {
        receipt = async { harness.run(Contract::new("Work").done_when("looks")).await.unwrap() } => receipt,
        () = logging => unreachable!(),
    };
    assert_eq!(
        (receipt.status(), changed(&receipt)),
        (Status::Verified, vec!["a", "report"])
    );
    assert_eq!(scene.read("log"), "a check runs\n");
}

#[tokio::test]
async fn undo_leaves_what_a_person_did_during_a_hook() {
    needs_sandbox!();
    let scene = scene(&[("a", "old"), ("b", "old")]);
    let hook = AfterEdit::new(Shell::default(), ["a"])
        .unwrap()
        .format("echo ! >>{files}")
        .lint(pause(1));
    let harness = harness(scene.builder(&[edit("a", "old", "new")]).hook(hook));
    let receipt = meanwhile(&scene, &harness, "Work", "printf theirs >b").await;
    assert_eq!(
        (changed(&receipt), scene.read("a")),
        (vec!["a"], "new!\n".into())
    );
    assert!(harness.undo("run").await.unwrap().is_complete());
    assert_eq!([scene.read("a"), scene.read("b")], ["old", "theirs"]);
}

#[tokio::test]
async fn a_tool_owns_what_it_writes_around_its_commands() {
    needs_sandbox!();
    let scene = scene(&[("b", "old")]);
    let work = |_: Line, cx: Context| async move {
        let root = cx.workspace().unwrap().root();
        fs::write(root.join("a"), "one").unwrap();
        Shell::default()
            .run(&format!("echo two >>a; {}", pause(1)), root, LONG, &cx)
            .await
            .unwrap();
        fs::rename(root.join("a"), root.join("c")).is_ok()
    };
    let tool = tool_with("work", "", work)
        .risk(Risk::Reversible)
        .with_spec(|spec| spec.undo(Undo::Workspace));
    let harness = harness(scene.builder(&[("work", json!({"line": ""}))]).tool(tool));
    assert_eq!(
        changed(&meanwhile(&scene, &harness, "Work", "printf theirs >b").await),
        ["c"]
    );
    assert_eq!(harness.undo("run").await.unwrap().restored, ["c"]);
    assert_eq!(scene.read("b"), "theirs");
}

#[tokio::test]
async fn undo_leaves_what_a_person_did_during_a_sub_agents_command() {
    needs_sandbox!();
    let scene = scene(&[("a", "old"), ("b", "old")]);
    let (tool, args) = run_command(format!("echo new >a; mkdir hollow; {}", pause(1)));
    let delegate = Reply::call("helper", json!({"objective": "Work"}));
    let model = Scripted::new([
        delegate,
        Reply::call(tool, args),
        Reply::text("Done."),
        Reply::text("Done."),
    ]);
    let harness = harness(
        Harness::builder(model)
            .workspace(scene.folder.clone())
            .tool(SubAgent::new("helper", "")),
    );
    assert_eq!(
        changed(&meanwhile(&scene, &harness, "Work", "printf theirs >b").await),
        ["a"]
    );
    assert!(harness.undo("run").await.unwrap().is_complete());
    assert!(
        [scene.read("a"), scene.read("b")] == ["old", "theirs"] && !scene.at("hollow").exists()
    );
}
