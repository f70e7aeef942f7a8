//! SIGKILL at seeded points. `KILL_POINTS` and `KILL_SEED` choose how many, and which.

use std::{
    fs,
    os::unix::process::ExitStatusExt,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    time::Duration,
};

use harness_core::{RunId, StateStore};
use rustix::process::{Signal, getpid, kill_process};

use crate::{
    child::{self, Process},
    shop::{RUN, Shop, intents},
};

/// Dies at a moment of the run, or that many microseconds after it, which may be inside a commit.
async fn live_until(shop: Shop, moment: u64, delay: u64) {
    let moments = AtomicU64::new(0);
    let doomed = shop.watched(move |_| {
        let die = move || {
            std::thread::sleep(Duration::from_micros(delay));
            kill_process(getpid(), Signal::KILL).unwrap();
        };
        match moments.fetch_add(1, SeqCst) == moment {
            true if delay == 0 => die(),
            true => drop(std::thread::spawn(die)),
            false => {}
        }
        Ok(())
    });
    (doomed.watch)("before the store is opened").unwrap();
    doomed.finish(&doomed.harness()).await.unwrap();
}

/// Looks at a copy, so that recovering the real files is left to the next child.
async fn assert_nothing_is_lost(shop: &Shop) {
    let copy = Shop::new();
    let run = RunId::from(RUN);
    fs::create_dir(copy.folder.join("state")).unwrap();
    for file in ["runs.db", "runs.db-wal", "runs.db-journal"].map(|name| format!("state/{name}")) {
        if shop.folder.join(&file).exists() {
            fs::copy(shop.folder.join(&file), copy.folder.join(&file)).unwrap();
        }
    }
    let store = copy.store();
    store.check().await.unwrap();
    let journal = store.read(&run).await.unwrap();
    let stored: Vec<_> = journal
        .iter()
        .map(|record| format!("{} {}", record.seq, record.at))
        .collect();
    for record in shop.lines("acknowledged") {
        assert!(
            stored.contains(&record),
            "record {record} was acknowledged and is lost"
        );
    }
    assert!(
        store.inbox(&run, 0).await.unwrap().len() >= shop.lines("posted").len(),
        "an answer is lost"
    );
    let mut intents = intents(&journal).into_iter();
    assert!(
        shop.effects()
            .iter()
            .all(|effect| intents.any(|tool| effect.starts_with(&tool))),
        "an effect has no intent"
    );
}

#[tokio::test]
async fn a_killed_process_repeats_no_effect_and_loses_no_record() {
    if let Some((shop, orders)) = child::orders() {
        let (moment, delay) = orders.split_once(' ').unwrap();
        return live_until(shop, moment.parse().unwrap(), delay.parse().unwrap()).await;
    }
    let setting =
        |name, default| std::env::var(name).map_or(default, |value| value.parse::<u64>().unwrap());
    let points = setting("KILL_POINTS", 20);
    let mut random = fastrand::Rng::with_seed(setting("KILL_SEED", 1));
    let mut kills = 0;
    let mut runs = 0;
    let mut unknown_outcomes = 0;
    while kills < points {
        // Each run is killed again and again, also while it recovers, until one process sees it through.
        let shop = Shop::new();
        loop {
            let orders = format!(
                "{} {}",
                random.u64(..45),
                if random.bool() {
                    0
                } else {
                    random.u64(1..3000)
                }
            );
            let ended = Process::start(&shop, &orders).wait();
            assert_nothing_is_lost(&shop).await;
            if ended.success() {
                break;
            }
            assert_eq!(
                ended.signal(),
                Some(9),
                "the child failed on orders {orders}"
            );
            kills += 1;
        }
        shop.assert_each_effect_once();
        unknown_outcomes += shop.lines("posted").len().saturating_sub(1);
        runs += 1;
    }
    println!("{kills} kills in {runs} runs; a person settled {unknown_outcomes} unknown outcomes");
}
