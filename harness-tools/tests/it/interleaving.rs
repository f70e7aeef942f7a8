//! Agent writes, commands, a person's edits, crashes and undo, in any order. The commands have no sandbox here, and
//! a crash is a write that the journal refuses. `kills` has the real ones.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use harness_core::{
    Harness, Limits, Value,
    journal::{Event, Record},
    json,
    model::Reply,
    store::MemoryStore,
    testing::Scripted,
};
use harness_tools::{Folder, files};
use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};

use crate::scene::*;

pub const PATHS: [&str; 4] = ["a", "b", "d/c", "new/deep/e"];
pub const COMMANDS: [&str; 9] = [
    "echo cmd >> a",
    "rm -rf d",
    "mv a b",
    "chmod 700 b d",
    "rm -rf d; echo cmd > d",
    "mkdir -p new/deep hollow/x; echo cmd > new/deep/e",
    "ln -sf b a",
    "rm -rf f empty; mkdir f; echo cmd > f/g",
    "cp b d/c",
];

#[derive(Clone, Debug)]
enum Move {
    Write(&'static str),
    Edit(&'static str),
    Append(&'static str),
    Delete(&'static str),
    Command(&'static str),
    /// While the model thinks.
    Person(&'static str),
    /// The process dies at this many writes to the journal from now, and a person may edit before it is back.
    Crash(u8, Option<&'static str>),
    /// The model finishes, and its steps from this one on are undone and perhaps redone.
    Undo(u64, bool),
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let path = || select(&PATHS[..]);
    let one = prop_oneof![
        3 => path().prop_map(Move::Write),
        1 => path().prop_map(Move::Edit),
        1 => path().prop_map(Move::Append),
        1 => path().prop_map(Move::Delete),
        3 => select(&COMMANDS[..]).prop_map(Move::Command),
        1 => path().prop_map(Move::Person),
        3 => (0..8u8, option::weighted(0.4, path())).prop_map(|(after, path)| Move::Crash(after, path)),
        1 => (0..8u64, any::<bool>()).prop_map(|(step, redo)| Move::Undo(step, redo)),
    ];
    vec(one, 1..12)
}

#[derive(Default)]
struct World {
    root: PathBuf,
    moves: Vec<Move>,
    replies: Vec<Reply>,
    undo: Option<(u64, bool)>,
    crash: Option<(u8, Option<&'static str>)>,
    /// The tool of the call that the journal shows as started, if its changes are not in the journal yet.
    open_call: Option<String>,
    tools: HashMap<u32, String>,
    crashes: u32,
    crashed_in_command: bool,
    /// What the person last wrote to each path.
    theirs: BTreeMap<&'static str, String>,
    writes: u32,
}

impl World {
    fn person(&mut self, path: &'static str) {
        self.writes += 1;
        let (file, text) = (
            self.root.join(path),
            format!("line by a person, {}\n", self.writes),
        );
        let _ = (
            fs::create_dir_all(file.parent().unwrap()),
            fs::remove_file(&file),
        );
        if fs::write(file, &text).is_ok() {
            self.theirs.insert(path, text);
        }
    }

    fn reply(&mut self) -> Reply {
        while self.replies.is_empty() && self.undo.is_none() {
            self.writes += 1;
            let text = format!("line by the agent, {}\n", self.writes);
            let calls: Vec<(&str, Value)> = match self.moves.pop() {
                None => break,
                Some(Move::Write(path)) => vec![write(path, &text), read(path)],
                Some(Move::Edit(path)) => vec![edit(path, "line", &text)],
                Some(Move::Append(path)) => {
                    vec![("append_file", json!({"path": path, "content": text}))]
                }
                Some(Move::Delete(path)) => vec![("delete_file", json!({"path": path}))],
                Some(Move::Command(line)) => vec![command(line)],
                Some(Move::Person(path)) => (self.person(path), vec![]).1,
                Some(Move::Crash(after, path)) => (self.crash = Some((after, path)), vec![]).1,
                Some(Move::Undo(step, redo)) => (self.undo = Some((step, redo)), vec![]).1,
            };
            self.replies = calls
                .into_iter()
                .map(|(tool, args)| Reply::call(tool, args))
                .collect();
        }
        self.replies.pop().unwrap_or_else(|| Reply::text("Done."))
    }

    fn survives(&mut self, records: &[Record]) -> bool {
        if let Some((_, path)) = self.crash.take_if(|(after, _)| *after == 0) {
            self.crashes += 1;
            self.crashed_in_command |= self.open_call.as_deref() == Some("sh");
            path.into_iter().for_each(|path| self.person(path));
            return false;
        }
        self.crash.iter_mut().for_each(|(after, _)| *after -= 1);
        for record in records {
            match &record.event {
                Event::Replied { reply, .. } => self
                    .tools
                    .extend(reply.calls().map(|call| (call.id.0, call.name.to_string()))),
                Event::CallStarted { call, .. } => {
                    self.open_call = self.tools.get(&call.0).cloned()
                }
                Event::Changed { .. } => self.open_call = None,
                _ => {}
            }
        }
        true
    }

    /// The paths that hold just what the person last wrote.
    fn intact(&self) -> Vec<&'static str> {
        let holds = |path: &str, text: &str| {
            fs::read_to_string(self.root.join(path)).is_ok_and(|found| found == text)
        };
        self.theirs
            .iter()
            .filter(|(path, text)| holds(path, text))
            .map(|(path, _)| *path)
            .collect()
    }
}

async fn despite_crashes<T, F: Future<Output = harness_core::Result<T>>>(
    attempt: impl Fn() -> F,
) -> T {
    loop {
        match attempt().await {
            Err(harness_core::Error::Store(_)) => {}
            outcome => return outcome.unwrap(),
        }
    }
}

async fn play(mut moves: Vec<Move>, last_crash: Option<(u8, Option<&'static str>)>) -> World {
    let scene = Scene::in_memory(&[
        ("a", "line a\n"),
        ("b", "line b\n"),
        ("d/c", "line c\n"),
        ("f", "line f\n"),
    ]);
    scene.sh("mkdir empty");
    moves.reverse();
    let (before, root) = (scene.tree(), scene.folder.root().to_owned());
    let shared = Arc::new(Mutex::new(World {
        root: root.clone(),
        moves,
        ..World::default()
    }));
    let world = || shared.lock().unwrap();
    let (model, tap) = (shared.clone(), shared.clone());
    let harness = Harness::builder(Scripted::from_fn(move |_, _| {
        Ok(model.lock().unwrap().reply())
    }))
    .workspace_for(move |_, _: Value| Folder::open(&root))
    .store(Tapped(
        MemoryStore::default(),
        move |records: &[Record]| tap.lock().unwrap().survives(records),
    ))
    .tools(files::tools())
    .tool(sh())
    .limits(Limits::none());
    let harness = harness.build().unwrap();

    let _ = harness.run("Work").id("run").await;
    loop {
        let receipt = despite_crashes(|| harness.resume("run")).await;
        assert!(receipt.waiting_for().is_empty(), "{receipt}");
        let undo = world().undo.take();
        if let Some((step, redo)) = undo {
            let intact = world().intact();
            despite_crashes(|| harness.undo_from("run", step)).await;
            assert!(
                intact.iter().all(|path| world().intact().contains(path)),
                "undo overwrote one of {intact:?}"
            );
            if redo {
                despite_crashes(|| harness.redo("run")).await;
            }
        }
        if world().moves.is_empty() {
            break;
        }
        let _ = harness.send("run", "Go on").await;
    }

    world().crash = last_crash;
    let report = despite_crashes(|| harness.undo("run")).await;
    let (world, after) = (std::mem::take(&mut *world()), scene.tree());
    if world.crashed_in_command {
        // Nobody can tell whose those changes were: each is listed, and what it replaced is still saved.
        for path in world
            .theirs
            .keys()
            .filter(|path| !world.intact().contains(path))
        {
            assert!(
                report.left.iter().any(|left| left == path),
                "{path} is not listed in {report:?}"
            );
            let saved = fs::read_dir(scene.at(".harness/snapshots"))
                .unwrap()
                .flat_map(|pack| fs::read(pack.unwrap().path()));
            assert!(
                saved
                    .into_iter()
                    .any(|bytes| String::from_utf8_lossy(&bytes).contains(&world.theirs[path]))
            );
        }
    } else if world.theirs.is_empty() {
        assert!(
            after == before && report.is_complete(),
            "{before:?}\n{after:?}\n{report:?}"
        );
    } else {
        assert_eq!(
            world.intact().len(),
            world.theirs.len(),
            "{:?}\n{after:?}\n{report:?}",
            world.theirs
        );
        for path in PATHS
            .iter()
            .chain(&["f", "f/g"])
            .filter(|path| !world.theirs.contains_key(*path))
        {
            assert_eq!(
                after.get(Path::new(path)),
                before.get(Path::new(path)),
                "{path}"
            );
        }
    }
    world
}

#[test]
fn a_persons_bytes_are_never_lost_and_without_one_undo_is_exact() {
    let config = Config {
        cases: 300,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let last_crash = option::weighted(0.4, (0..3u8, option::weighted(0.4, select(&PATHS[..]))));
    let kinds = Mutex::new(HashMap::<_, u32>::new());
    let outcome = TestRunner::new(config).run(&(moves(), last_crash), |(moves, last_crash)| {
        let world = runtime.block_on(play(moves, last_crash));
        *kinds
            .lock()
            .unwrap()
            .entry((
                world.theirs.is_empty(),
                world.crashes > 0,
                world.crashed_in_command,
            ))
            .or_default() += 1;
        Ok(())
    });
    outcome.unwrap();
    assert_eq!(
        kinds.lock().unwrap().len(),
        6,
        "some kind of history never came up: {kinds:?}"
    );
}
