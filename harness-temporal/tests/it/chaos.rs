//! Everything fails at once.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use harness_core::{Answer, Pending, RunId, Status, approval::Need, store::Query};
use rustix::process::Signal;
use tokio::{process::Command, time::sleep};

use crate::{
    cluster::{Cluster, setting, until},
    process::Process,
};

const RUNS: i64 = 300;
/// `ship` can look up whether it happened, and `book` cannot.
const TOOLS: &str = "book ship book ship";
const EFFECTS: i64 = RUNS * 4;

/// The calls that the worker has begun and that have had no effect so far.
async fn in_flight(cluster: &Cluster, worker: &Process) -> Vec<(RunId, i32)> {
    let name = &worker.name;
    let calls = format!(
        "SELECT run, n FROM log WHERE worker = '{name}' GROUP BY run, n HAVING bool_and(what = 'begin') ORDER BY run"
    );
    cluster
        .shop
        .rows(&calls)
        .await
        .iter()
        .map(|row| (row.get::<_, &str>(0).into(), row.get(1)))
        .collect()
}

/// Freezes the worker at a moment when a `ship` is about to take effect, and returns the calls that are.
async fn freeze(cluster: &Cluster, worker: &Process) -> Vec<(RunId, i32)> {
    let ships = |calls: &[(RunId, i32)]| calls.iter().any(|(_, n)| n % 2 == 1);
    loop {
        until("a call is in flight", async || {
            ships(&in_flight(cluster, worker).await)
        })
        .await;
        worker.signal(Signal::STOP);
        // What it had sent may still be on its way.
        sleep(Duration::from_millis(500)).await;
        match in_flight(cluster, worker).await {
            calls if ships(&calls) => return calls,
            _ => worker.signal(Signal::CONT),
        }
    }
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn three_workers_finish_300_runs_through_kills_a_freeze_and_a_restart_with_no_effect_twice() {
    let cluster = &Cluster::alone(Duration::from_secs(5)).await;
    let shop = &cluster.shop;
    let harness = cluster.queue.harness();
    let began = Instant::now();
    let submit = async |n| cluster.submit(&format!("run-{n}"), TOOLS).await;
    let runs: Vec<RunId> = stream::iter(0..RUNS)
        .map(submit)
        .buffered(16)
        .collect()
        .await;
    let progress = async |percent: i64| {
        until("work goes on", async || {
            shop.count("what = 'effect'").await * 100 >= EFFECTS * percent
        })
        .await;
        println!("{percent}% after {:.0?}", began.elapsed());
    };
    let [mut sleeper, mut second, mut third] =
        ["a", "b", "c"].map(|name| Process::start(cluster, name));
    let mut killed = Vec::new();

    progress(5).await;
    let frozen = freeze(cluster, &sleeper).await;
    progress(20).await;
    killed.extend(freeze(cluster, &second).await);
    second = Process::start(cluster, "b2");

    progress(40).await;
    while shop.count("what = 'outage'").await == 0 {
        until("a call is in flight", async || {
            !in_flight(cluster, &third).await.is_empty()
        })
        .await;
        let restart = Command::new("sh")
            .args(["-c", &setting("HARNESS_TEST_POSTGRES_RESTART")])
            .status();
        assert!(restart.await.unwrap().success());
        sleep(Duration::from_secs(2)).await;
    }

    progress(60).await;
    killed.extend(freeze(cluster, &third).await);
    third = Process::start(cluster, "c2");

    // The sleeper's runs are taken over. A look-up finds no effect, but one may yet come, so a person is asked.
    for (run, _) in frozen.iter().chain(&killed) {
        let receipt = cluster.rested(run).await;
        assert_eq!(
            receipt.waiting_for().first().map(|request| request.kind),
            Some(Need::Outcome),
            "{receipt}"
        );
    }
    let journals = async || {
        stream::iter(&frozen)
            .then(|(run, _)| harness.journal(run))
            .collect::<Vec<_>>()
            .await
    };
    let before: Vec<_> = journals().await.into_iter().map(Result::unwrap).collect();
    sleeper.signal(Signal::CONT);
    let unfinished =
        "SELECT FROM log WHERE worker = 'a' GROUP BY run, n HAVING NOT bool_or(what = 'end')";
    until("the sleeper's calls have ended", async || {
        shop.rows(unfinished).await.is_empty()
    })
    .await;

    let mut waiting = Vec::new();
    for run in &runs {
        let receipt = cluster.rested(run).await;
        assert!(
            matches!(receipt.status(), Status::Verified | Status::Waiting),
            "{receipt}"
        );
        waiting.extend(receipt.waiting_for().iter().cloned());
    }
    let twice = "SELECT run FROM log WHERE what = 'effect' GROUP BY run, n HAVING count(*) > 1";
    assert!(shop.rows(twice).await.is_empty());
    for ((run, n), journal) in frozen.iter().zip(before) {
        assert_eq!(
            shop.effects(run).await.last(),
            Some(&(*n, "a".into())),
            "the late effect, and none after it"
        );
        assert_eq!(
            harness.journal(run).await.unwrap(),
            journal,
            "the sleeper can write nothing"
        );
    }
    println!(
        "after {:.0?}: {} calls were frozen, {} killed and {} hit by the restart; {} runs wait",
        began.elapsed(),
        frozen.len(),
        killed.len(),
        shop.count("what = 'outage'").await,
        waiting.len()
    );

    // A run waits only over an unknown outcome, and goes on once a person has looked.
    let look_into = async |request: &Pending| {
        let n = request.arguments["n"].as_i64().unwrap();
        let happened = shop
            .effects(&request.run)
            .await
            .iter()
            .any(|(item, _)| i64::from(*item) == n);
        assert_eq!(request.kind, Need::Outcome);
        let answer = if happened {
            Answer::Happened
        } else {
            Answer::DidNotHappen
        };
        cluster
            .queue
            .answer(&request.run, request.id, answer)
            .await
            .unwrap();
    };
    let finish = async |run: &RunId| {
        while let Some(request) = cluster.rested(run).await.waiting_for().first() {
            look_into(request).await;
        }
    };
    futures::future::join_all(waiting.iter().map(|request| finish(&request.run))).await;
    assert_eq!(
        harness
            .runs(Query::default().status(Status::Verified))
            .await
            .unwrap()
            .len(),
        runs.len()
    );
    assert!(shop.rows(twice).await.is_empty());
    assert_eq!(shop.count("what = 'effect'").await, EFFECTS);
    assert!(sleeper.is_alive() && second.is_alive() && third.is_alive());
}
