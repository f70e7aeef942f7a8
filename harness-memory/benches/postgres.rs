//! Steps a second on PostgreSQL beside `pgbench`, and what a step writes. It fails below half of pgbench's rate.
//!
//! `.ci/cluster cargo bench -p harness-memory --features postgres --bench postgres` gives it a server of its own.

mod work;

use std::{
    process::Command,
    time::{Duration, Instant},
};

use harness_core::{Harness, Risk, RunId, journal::Event, store::MemoryStore};
use harness_memory::PostgresStore;
use tokio::task::JoinSet;
use tokio_postgres::{Client, NoTls};
use work::{Tireless, harness, run, steps};

const SCHEMA: &str = "harness_bench";
const ROUNDS: usize = 9;

/// How many runs work at once, and how many steps each takes.
const LOADS: [(u64, u64); 3] = [(1, 2000), (100, 100), (1000, 20)];

/// Concurrent runs are compared with whichever number of clients pgbench does best with.
const CLIENTS: [u32; 3] = [1, 16, 100];

struct Server {
    url: String,
    sql: Client,
    store: PostgresStore,
}

impl Server {
    async fn empty(&self) {
        self.sql
            .batch_execute("TRUNCATE runs, records")
            .await
            .unwrap();
    }

    /// The commits, records, stored bytes and bytes of log so far.
    async fn totals(&self) -> [f64; 4] {
        let totals =
            "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::float8, (SELECT count(*) FROM records)::float8,
            (pg_total_relation_size('records') + pg_total_relation_size('runs'))::float8,
            (pg_current_wal_insert_lsn() - '0/0')::float8";
        let row = self.sql.query_one(totals, &[]).await.unwrap();
        [0, 1, 2, 3].map(|column| row.get(column))
    }

    /// Prints what `work` writes for each of its `units`.
    async fn writes(&self, name: &str, units: u64, work: impl Future) {
        self.empty().await;
        let before = self.totals().await;
        work.await;
        // The last release is written a moment later.
        tokio::time::sleep(Duration::from_millis(50)).await;
        let after = self.totals().await;
        let [commits, records, stored, log] =
            [0, 1, 2, 3].map(|at| (after[at] - before[at]) / units as f64);
        println!("| {name} | {commits:.2} | {records:.1} | {stored:.0} | {log:.0} |");
    }

    /// Steps a second when pgbench inserts a step's records in the same commits, and waits for the disk as often.
    async fn pgbench(&self, risk: Risk, clients: u32) -> f64 {
        let sample = harness(Tireless::default(), MemoryStore::default(), risk);
        run(&sample, "sample", steps(3)).await;
        let journal = sample.journal("sample").await.unwrap();
        let mut steps = journal.chunk_by(|_, next| !matches!(next.event, Event::Requested { .. }));
        let step = steps.nth(2).unwrap();
        let mut pgbench = Command::new("pgbench");
        let mut script = String::new();
        for commit in step.split_inclusive(|it| {
            risk != Risk::Read && matches!(it.event, Event::CallStarted { .. })
        }) {
            let rows = commit.iter().map(|record| {
                pgbench.arg(format!(
                    "--define=event{}={}",
                    record.seq,
                    serde_json::to_string(&record.event).unwrap()
                ));
                format!(
                    "(:client_id, :seq::bigint + {0}, {1}, :event{0})",
                    record.seq, record.at
                )
            });
            script += &format!(
                "INSERT INTO {SCHEMA}.records VALUES {};\n",
                Vec::from_iter(rows).join(", ")
            );
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("{script}\\set seq :seq + {}\n", step.len())).unwrap();
        let waits = if risk == Risk::Read { "off" } else { "on" };
        pgbench.env("PGOPTIONS", format!("-c synchronous_commit={waits}"));
        pgbench.args([
            "--no-vacuum",
            "--protocol=prepared",
            "--jobs=2",
            "--define=seq=0",
        ]);
        let each = if clients == 1 {
            LOADS[0].1 as u32
        } else {
            10_000 / clients
        };
        pgbench.arg(format!("--transactions={each}"));
        pgbench
            .arg(format!("--client={clients}"))
            .arg("--file")
            .arg(file.path())
            .arg(&self.url);

        self.empty().await;
        let output = pgbench.output().expect("pgbench is needed");
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let said = String::from_utf8_lossy(&output.stdout);
        said.split("tps = ")
            .nth(1)
            .and_then(|rest| rest.split(' ').next()?.parse().ok())
            .unwrap()
    }

    /// Steps a second, with the start and end of each run included.
    async fn ours(&self, risk: Risk, (runs, each): (u64, u64)) -> f64 {
        self.empty().await;
        let harness = harness(Tireless::default(), self.store.clone(), risk);
        let began = Instant::now();
        together(&harness, runs, each).await;
        (runs * each) as f64 / began.elapsed().as_secs_f64()
    }
}

async fn together(harness: &Harness, runs: u64, each: u64) {
    let runs = (0..runs).map(|_| (harness.clone(), steps(each)));
    let runs = runs.map(async |(harness, limits)| run(&harness, RunId::random(), limits).await);
    JoinSet::from_iter(runs).join_all().await;
}

async fn writes(server: &Server) {
    println!("| Each | Commits | Records | Stored bytes | WAL bytes |\n|---|---|---|---|---|");
    let on = |risk, latency| {
        harness(
            Tireless {
                latency,
                ..Tireless::default()
            },
            server.store.clone(),
            risk,
        )
    };
    let quick = Duration::ZERO;
    let slow = Duration::from_millis(10);
    let one_by_one = async {
        for _ in 0..200 {
            together(&on(Risk::Read, quick), 1, 0).await;
        }
    };
    server
        .writes("Run, apart from its steps", 200, one_by_one)
        .await;
    for (name, risk) in [("Read", Risk::Read), ("Effectful", Risk::Reversible)] {
        server
            .writes(
                &format!("{name} step, alone, 10 ms model"),
                150,
                together(&on(risk, slow), 1, 150),
            )
            .await;
        server
            .writes(
                &format!("{name} step, 100 runs at once"),
                5000,
                together(&on(risk, quick), 100, 50),
            )
            .await;
    }
}

/// Whether every ratio is at least a half. Each row is the round with the median ratio.
async fn rates(server: &Server) -> bool {
    println!(
        "\n| Step | Runs | Steps a second | pgbench | Its clients | Ratio | All rounds |\n|---|---|---|---|---|---|---|"
    );
    let mut enough = true;
    for (name, risk) in [("Read", Risk::Read), ("Effectful", Risk::Reversible)] {
        let mut rounds = LOADS.map(|_| Vec::new());
        for _ in 0..ROUNDS {
            let mut theirs = Vec::new();
            for ((load, clients), rounds) in LOADS.into_iter().zip(CLIENTS).zip(&mut rounds) {
                rounds.push((server.ours(risk, load).await, 0.0, 0));
                theirs.push((server.pgbench(risk, clients).await, clients));
            }
            let best = *theirs.iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            for (rounds, theirs) in rounds.iter_mut().zip([theirs[0], best, best]) {
                let last = rounds.last_mut().unwrap();
                (last.1, last.2) = theirs;
            }
        }
        for ((runs, _), mut rounds) in LOADS.into_iter().zip(rounds) {
            rounds.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
            let all = Vec::from_iter(
                rounds
                    .iter()
                    .map(|round| format!("{:.2}", round.0 / round.1)),
            )
            .join(", ");
            let (ours, theirs, clients) = rounds[ROUNDS / 2];
            println!(
                "| {name} | {runs} | {ours:.0} | {theirs:.0} | {clients} | {:.2} | {all} |",
                ours / theirs
            );
            enough &= ours / theirs >= 0.5;
        }
    }
    enough
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    // `cargo test --all-targets` runs this too, without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let url = std::env::var("HARNESS_TEST_POSTGRES")
        .expect("run this through .ci/cluster, which starts a server");
    let (sql, connection) = tokio_postgres::connect(&url, NoTls).await.unwrap();
    tokio::spawn(connection);
    sql.batch_execute(&format!("SET search_path = {SCHEMA}"))
        .await
        .unwrap();
    let store = PostgresStore::connect(format!("{url}&schema={SCHEMA}"))
        .await
        .unwrap();
    let server = Server { url, sql, store };
    writes(&server).await;
    if !cfg!(debug_assertions) {
        assert!(rates(&server).await, "a ratio is below 0.5");
    }
}
