//! What the SQLite store costs. It needs `strace`, and fails if the size or the syncs regress.

mod work;

use std::{
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use futures::future::try_join_all;
use harness_core::{
    Money, Risk, RunId, StateStore, Status,
    journal::Event,
    store::{Durability, MemoryStore, Query},
};
use harness_memory::SqliteStore;
use work::{Tireless, harness, run, steps};

fn open(path: impl AsRef<Path>) -> SqliteStore {
    SqliteStore::open(path).unwrap()
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// Prints the median time of one of the `units` that `work` does.
async fn time(name: &str, rounds: u32, units: u32, mut work: impl AsyncFnMut(u32)) {
    let mut times = Vec::new();
    for round in 0..rounds {
        let began = Instant::now();
        work(round).await;
        times.push(began.elapsed() / units);
    }
    println!("{name}: {:.1?}", median(times));
}

async fn size_and_resume(folder: &Path) {
    let path = folder.join("long.db");
    run(
        &harness(Tireless::default(), open(&path), Risk::Reversible),
        "long",
        steps(500),
    )
    .await;
    let bytes = path.metadata().unwrap().len();
    println!("500 effectful steps on disk: {bytes} bytes");
    assert!(bytes <= 1_500_000 && !folder.join("long.db-wal").exists());

    let mut times = Vec::new();
    for round in 0..21 {
        let copy = folder.join(format!("long-{round}.db"));
        let model = Tireless::default();
        std::fs::copy(&path, &copy).unwrap();
        std::fs::File::open(&copy).unwrap().sync_all().unwrap();
        let began = Instant::now();
        harness(model.clone(), open(&copy), Risk::Reversible)
            .resume("long")
            .limits(steps(501))
            .await
            .unwrap();
        times.push(*model.first_asked.get().unwrap() - began);
    }
    println!(
        "from opening that file to the resumed run's first request: {:.1?}",
        median(times)
    );
}

/// The program that `strace` watches.
async fn traced(path: &str, kind: &str) {
    let risk = if kind == "read" {
        Risk::Read
    } else {
        Risk::Reversible
    };
    let limits = if kind.contains("money") {
        steps(500).cost(Money::dollars(100.0))
    } else {
        steps(500)
    };
    run(
        &harness(Tireless::default(), open(path), risk),
        "traced",
        limits,
    )
    .await;
}

fn syncs(folder: &Path) {
    for (kind, each_step) in [("read", 0), ("effectful", 2), ("effectful, money limit", 2)] {
        let trace = folder.join("trace");
        let path = folder.join(kind);
        let mut strace = Command::new("strace");
        strace
            .args(["-fqq", "-e", "trace=fsync,fdatasync", "-o"])
            .arg(&trace)
            .arg(std::env::current_exe().unwrap());
        assert!(
            strace
                .arg("traced")
                .arg(path)
                .arg(kind)
                .status()
                .expect("strace is needed")
                .success()
        );
        let syncs = std::fs::read_to_string(trace)
            .unwrap()
            .matches("sync(")
            .count();
        println!(
            "syncs in 500 steps ({kind}), with making, checkpointing and closing the file: {syncs}"
        );
        assert!(syncs <= each_step * 500 + 25);
    }
}

async fn step_costs(folder: &Path) {
    let bare = rusqlite::Connection::open(folder.join("bare.db")).unwrap();
    bare.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE results (text)",
    )
    .unwrap();
    let mut insert = bare
        .prepare("INSERT INTO results VALUES (randomblob(1024))")
        .unwrap();
    let commits = async |_| (0..100).for_each(|_| assert_eq!(insert.execute([]), Ok(1)));
    time("a bare synced commit of 1 KiB", 21, 100, commits).await;

    let memory = MemoryStore::default();
    let disk = open(folder.join("steps.db"));
    for (name, harness) in [
        (
            "an effectful step in memory",
            harness(Tireless::default(), memory, Risk::Reversible),
        ),
        (
            "a read step",
            harness(Tireless::default(), disk.clone(), Risk::Read),
        ),
        (
            "an effectful step",
            harness(Tireless::default(), disk.clone(), Risk::Reversible),
        ),
    ] {
        time(name, 21, 100, async |round| {
            run(&harness, format!("{name} {round}"), steps(100)).await
        })
        .await;
    }
    let harness = harness(Tireless::default(), disk, Risk::Reversible);
    let together = async |round| {
        let runs = (0..1000).map(|number| (harness.clone(), format!("{round} {number}")));
        tokio::task::JoinSet::from_iter(
            runs.map(async |(harness, id)| run(&harness, id, steps(10)).await),
        )
        .join_all()
        .await;
    };
    time(
        "an effectful step, 1,000 runs of 10 at once",
        3,
        10_000,
        together,
    )
    .await;
}

async fn listing(folder: &Path) {
    let store = open(folder.join("many.db"));
    let sample = harness(Tireless::default(), MemoryStore::default(), Risk::Read);
    run(&sample, "sample", steps(0)).await;
    let journal = sample.journal("sample").await.unwrap();
    let add = async |number: u64| {
        let mut records = journal[..2].to_vec();
        records[1].at += number;
        records[1].event = Event::Ended(if number.is_multiple_of(100) {
            Status::Waiting
        } else {
            Status::Verified
        });
        let lease = store
            .claim(&RunId::from(format!("{:016x}", fastrand::u64(..))))
            .await?;
        store.append(&lease, records, Durability::Queued).await
    };
    for batch in 0..1000 {
        try_join_all((0..100).map(|number| add(batch * 100 + number)))
            .await
            .unwrap();
    }
    for (name, query, expected) in [
        (
            "the 1,000 of 100,000 runs that wait",
            Query::default().status(Status::Waiting),
            1000,
        ),
        ("a prefix", Query::default().prefix("g"), 0),
    ] {
        let list = async |_| assert_eq!(store.list(&query).await.unwrap().len(), expected);
        time(&format!("listing {name}"), 11, 1, list).await;
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    if let ["traced", path, kind] = Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        return traced(path, kind).await;
    }
    // `cargo test --all-targets` runs this too, without the flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return;
    }
    // The system's temporary folder may be in memory, where a sync is free.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    size_and_resume(folder.path()).await;
    syncs(folder.path());
    if !cfg!(debug_assertions) {
        step_costs(folder.path()).await;
        listing(folder.path()).await;
    }
}
