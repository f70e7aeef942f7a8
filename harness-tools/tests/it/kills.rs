//! Agent writes, sandboxed commands and undo in a process of their own, which is killed at any point, while a person
//! edits: in the middle of a command, and before the process is back.

use std::{
    collections::{BTreeMap, HashSet},
    env, fs,
    io::Write,
    os::{fd::IntoRawFd, unix::process::ExitStatusExt},
    path::Path,
    process::{Command, Stdio},
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread::sleep,
    time::Duration,
};

use harness_core::{
    Error, Harness, Limits, StateStore, Value,
    journal::{Event, Record},
    json,
    model::{Reply, Request},
    store::{Durability, MemoryStore},
    testing::Scripted,
};
use harness_tools::{Folder, Shell, files};
use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};
use rustix::{fs::inotify, process};
use serde::{Deserialize, Serialize};

use crate::{
    authors::{SIGNS, pause},
    interleaving::{COMMANDS, PATHS},
    sandbox::needs_sandbox,
    scene::*,
};

/// A path, and whether the person's editor replaces the file or writes into it.
type Edit = (&'static str, bool);

#[derive(Clone, Debug)]
enum Part {
    Line(&'static str),
    Person(Edit),
    /// With a file that the command has open.
    Kill(Option<&'static str>),
}

#[derive(Clone, Debug)]
enum Move {
    Write(&'static str),
    Delete(&'static str),
    Command(Vec<Part>),
}

/// When a process dies, unless a command's `Kill` comes first.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Fate {
    BeforeJournalWrite(usize),
    AfterFirstChange,
    AfterFirstChangeOfUndo,
}

/// How a process dies, and what a person does before the next one starts.
type Death = (Fate, Option<Edit>);

fn histories() -> impl Strategy<Value = (Vec<Move>, Vec<Death>, bool)> {
    let (path, edit) = (
        || select(&PATHS[..]),
        || (select(&PATHS[..]), any::<bool>()),
    );
    let part = prop_oneof![
        6 => select(&COMMANDS[..]).prop_map(Part::Line),
        3 => edit().prop_map(Part::Person),
        1 => option::of(path()).prop_map(Part::Kill),
    ];
    let one = prop_oneof![
        2 => path().prop_map(Move::Write),
        1 => path().prop_map(Move::Delete),
        5 => vec(part, 1..6).prop_map(Move::Command),
    ];
    let fate = prop_oneof![
        (0..16usize).prop_map(Fate::BeforeJournalWrite),
        Just(Fate::AfterFirstChange),
        Just(Fate::AfterFirstChangeOfUndo)
    ];
    (
        vec(one, 1..5),
        vec((fate, option::of(edit())), 0..4),
        prop::bool::weighted(0.7),
    )
}

/// Has the kernel kill this process as soon as a name in the folder comes or goes.
#[allow(unsafe_code)]
fn die_after_a_change(folder: &Path) {
    const F_SETSIG: i32 = 10;
    let events = inotify::init(inotify::CreateFlags::CLOEXEC).unwrap();
    let names =
        inotify::WatchFlags::CREATE | inotify::WatchFlags::DELETE | inotify::WatchFlags::MOVE;
    inotify::add_watch(&events, folder, names).unwrap();
    let (events, own) = (events.into_raw_fd(), std::process::id().cast_signed());
    for (request, value) in [
        (libc::F_SETOWN, own),
        (F_SETSIG, libc::SIGKILL),
        (libc::F_SETFL, libc::O_ASYNC),
    ] {
        // SAFETY: these requests take only numbers.
        assert_eq!(unsafe { libc::fcntl(events, request, value) }, 0);
    }
}

/// One life of the process: it takes the run up from the journal's file, finishes it, and undoes it.
async fn live(place: &Path, calls: Vec<(String, Value)>, fate: Option<Fate>) {
    let (root, journal, store) = (
        place.join("work"),
        place.join("journal"),
        MemoryStore::default(),
    );
    let batches = fs::read_to_string(&journal).unwrap_or_default();
    let past: Vec<Record> = batches
        .lines()
        .flat_map(serde_json::from_str::<Vec<_>>)
        .flatten()
        .collect();
    let is_reply = |record: &&Record| matches!(record.event, Event::Replied { .. });
    let (step, writes) = (
        AtomicUsize::new(past.iter().filter(is_reply).count()),
        AtomicUsize::new(0),
    );
    let is_over = past
        .iter()
        .any(|record| matches!(record.event, Event::Ended(_)));
    if !past.is_empty() {
        store
            .append(
                &store.claim(&"run".into()).await.unwrap(),
                past,
                Durability::Synced,
            )
            .await
            .unwrap();
    }
    let (file, watched) = (
        fs::File::options()
            .append(true)
            .create(true)
            .open(journal)
            .unwrap(),
        root.clone(),
    );
    let tap = move |records: &[Record]| {
        let holds = |wanted: fn(&Event) -> bool| records.iter().any(|record| wanted(&record.event));
        match fate {
            Some(Fate::BeforeJournalWrite(count)) if writes.fetch_add(1, SeqCst) == count => {
                process::kill_process(process::getpid(), process::Signal::KILL).unwrap();
            }
            Some(Fate::AfterFirstChange) if holds(|it| matches!(it, Event::CallStarted { .. })) => {
                die_after_a_change(&watched)
            }
            Some(Fate::AfterFirstChangeOfUndo) if holds(|it| *it == Event::Restoring) => {
                die_after_a_change(&watched)
            }
            _ => {}
        }
        (&file)
            .write_all(format!("\n{}", json!(records)).as_bytes())
            .is_ok()
    };
    let reply = move |_, _: &Request<'_>| {
        let call = calls.get(step.fetch_add(1, SeqCst));
        Ok(call.map_or_else(
            || Reply::text("Done."),
            |(tool, args)| Reply::call(tool, args),
        ))
    };
    let builder = Harness::builder(Scripted::from_fn(reply)).workspace(Folder::open(root).unwrap());
    let builder = builder
        .store(Tapped(store, tap))
        .tools(files::tools())
        .tool(Shell::default().tool());
    let harness = builder.limits(Limits::none()).build().unwrap();
    if !is_over {
        let receipt = match harness.resume("run").await {
            Err(Error::NotFound(_)) => harness.run("Work").id("run").await,
            resumed => resumed,
        };
        assert!(receipt.unwrap().waiting_for().is_empty());
    }
    fs::write(
        place.join("left"),
        harness.undo("run").await.unwrap().left.join(" "),
    )
    .unwrap();
}

/// Waits until the sandbox has ended the command of a process that died, and the clock of files has moved on.
fn wait_for_quiet(scene: &Scene) {
    let inside = |folder: &Path| {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path())
    };
    for log in inside(&scene.at(".harness/snapshots/commands")).flat_map(|run| inside(&run)) {
        while fs::read_to_string(&log)
            .is_ok_and(|log| log.contains("\"Watched\"") && !log.contains("\"Stopped\""))
        {
            sleep(Duration::from_millis(2));
        }
    }
    sleep(Duration::from_millis(15));
}

/// Plays a history, and says what came up in it.
fn play(moves: Vec<Move>, fates: Vec<Death>, with_person: bool) -> HashSet<&'static str> {
    let scene = Scene::in_memory(&[
        ("a", "line a\n"),
        ("b", "line b\n"),
        ("d/c", "line c\n"),
        ("f", "line f\n"),
    ]);
    scene.sh("mkdir empty");
    let (before, mut pauses, mut seen) = (scene.tree(), Vec::new(), HashSet::new());
    fs::create_dir(scene.at(SIGNS)).unwrap();
    let mut line = |part: Part| {
        let work = match part {
            Part::Line(line) => return line.to_owned(),
            Part::Kill(Some(path)) => format!("exec 9>>{path} && echo cmd >&9; "),
            _ => String::new(),
        };
        pauses.push(part);
        work + &pause(pauses.len() - 1)
    };
    let calls = moves.into_iter().flat_map(|one| match one {
        Move::Write(path) => vec![read(path), write(path, "line by the agent\n")],
        Move::Delete(path) => vec![("delete_file", json!({"path": path}))],
        Move::Command(parts) => {
            vec![(
                "run_command",
                json!({"command": parts.into_iter().map(&mut line).collect::<Vec<_>>().join("\n")}),
            )]
        }
    });
    let calls: Vec<_> = calls.collect();

    let (mut theirs, mut edits) = (BTreeMap::new(), 0);
    let mut person = |(path, replaces): Edit| {
        edits += 1;
        let (file, text) = (
            scene.at(path),
            format!("line by a person{}\n", "!".repeat(edits)),
        );
        if with_person {
            let _ = fs::create_dir_all(file.parent().unwrap());
            let _ = (replaces || file.is_symlink()).then(|| fs::remove_file(&file));
            theirs.extend(fs::write(file, &text).ok().map(|()| (path, text)));
        }
    };
    for (fate, edit) in fates
        .into_iter()
        .map(|(fate, edit)| (Some(fate), edit))
        .chain(std::iter::repeat((None, None)))
    {
        let mut process = Command::new(env::current_exe().unwrap());
        process.args(["--nocapture", "kills::"]).env(
            "LIFE",
            json!((scene.outside.path(), &calls, fate)).to_string(),
        );
        let (mut process, mut cause) = (process.stdout(Stdio::null()).spawn().unwrap(), None);
        let status = loop {
            let reached = (0..pauses.len())
                .find(|n| fs::remove_file(scene.at(&format!("{SIGNS}/at-{n}"))).is_ok());
            match (
                reached.map(|n| (n, &pauses[n])),
                process.try_wait().unwrap(),
            ) {
                (_, Some(status)) => break status,
                (Some((n, Part::Person(edit))), _) => {
                    person(*edit);
                    seen.extend(with_person.then_some("an edit during a command"));
                    scene.write(&format!("{SIGNS}/go-{n}"), "");
                }
                (Some(_), _) => cause = process.kill().ok().map(|()| "a kill in a command"),
                (None, _) => sleep(Duration::from_millis(2)),
            }
        };
        if status.success() {
            break;
        }
        assert_eq!(status.signal(), Some(libc::SIGKILL));
        seen.insert(cause.unwrap_or(match fate {
            Some(Fate::AfterFirstChangeOfUndo) => "a kill in an undo",
            Some(Fate::AfterFirstChange) => "a kill after a change",
            _ => "a kill before a write to the journal",
        }));
        wait_for_quiet(&scene);
        edit.into_iter().for_each(&mut person);
    }

    fs::remove_dir_all(scene.at(SIGNS)).unwrap();
    let (after, left) = (
        scene.tree(),
        fs::read_to_string(scene.outside.path().join("left")).unwrap(),
    );
    if theirs.is_empty() {
        assert!(
            after == before && left.is_empty(),
            "{before:?}\n{after:?}\n{left}"
        );
        seen.extend(
            seen.contains("a kill in a command")
                .then_some("an exact undo after a kill in a command"),
        );
    }
    for path in PATHS.iter().chain(&["f", "f/g"]) {
        match theirs.get(path) {
            Some(text) => assert_eq!(
                fs::read_to_string(scene.at(path)).ok().as_ref(),
                Some(text),
                "{path}"
            ),
            None => assert_eq!(
                after.get(Path::new(path)),
                before.get(Path::new(path)),
                "{path}"
            ),
        }
    }
    seen
}

#[test]
fn a_persons_bytes_are_never_lost_and_without_one_undo_is_exact() {
    needs_sandbox!();
    if let Ok(life) = env::var("LIFE") {
        let (place, calls, fate): (String, _, _) = serde_json::from_str(&life).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        return runtime.block_on(live(place.as_ref(), calls, fate));
    }
    let cases = env::var("PROPTEST_CASES").map_or(60, |cases| cases.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        max_shrink_iters: 40,
        ..Config::default()
    };
    let seen = Mutex::new(HashSet::new());
    let outcome = TestRunner::new(config).run(&histories(), |(moves, fates, with_person)| {
        let came_up = play(moves, fates, with_person);
        seen.lock().unwrap().extend(came_up);
        Ok(())
    });
    outcome.unwrap();
    assert_eq!(
        seen.lock().unwrap().len(),
        6,
        "some kind of history never came up: {seen:?}"
    );
}
