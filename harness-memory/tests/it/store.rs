//! The store in one process.

use std::{fs, sync::Arc, time::Duration};

use futures::{FutureExt, future::try_join_all};
use harness_core::{
    Harness, Risk, RunId, StateStore, Value,
    journal::{Event, Record},
    json,
    model::Reply,
    store::{Durability, Query, StoreError},
    testing::{Scripted, conformance},
    tool,
};
use harness_memory::SqliteStore;
use rusqlite::Connection;

use crate::shop::{RUN, Shop};

pub fn note(seq: u64, value: Value) -> Vec<Record> {
    vec![Record {
        seq,
        at: 1,
        event: Event::Noted {
            key: "note".into(),
            value,
        },
    }]
}

fn number(shop: &Shop, sql: &str) -> i64 {
    Connection::open(shop.database())
        .unwrap()
        .query_row(sql, [], |row| row.get(0))
        .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn it_conforms_through_two_paths_and_leaves_no_row_behind() {
    let shop = Shop::new();
    let first = shop.store();
    let second = SqliteStore::open(shop.folder.join("state/../state/runs.db")).unwrap();
    conformance::check(first, second).await.assert();
    for table in ["runs", "records", "payloads", "uses", "mail", "claims"] {
        assert_eq!(
            number(&shop, &format!("SELECT count(*) FROM {table}")),
            0,
            "{table}"
        );
    }
}

#[cfg(unix)]
#[tokio::test]
async fn its_files_are_for_their_owner_alone() {
    use std::os::unix::fs::PermissionsExt;
    let shop = Shop::new();
    let _lease = shop.store().claim(&RUN.into()).await.unwrap();
    let folders = ["state", "state/runs.db-owners"].map(|folder| shop.folder.join(folder));
    let inside = folders
        .iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap())
        .map(|entry| entry.unwrap().path());
    let modes: Vec<_> = inside
        .chain(folders.clone())
        .map(|path| path.metadata().unwrap().permissions().mode())
        .collect();
    assert!(
        modes.len() == 7 && modes.iter().all(|mode| mode & 0o077 == 0),
        "{modes:?}"
    );
}

#[cfg(unix)]
#[test]
fn a_path_that_cannot_hold_a_store_says_why() {
    let shop = Shop::new();
    drop(shop.store());
    fs::hard_link(shop.database(), shop.folder.join("linked.db")).unwrap();
    for (path, words) in [
        ("state", "not a file"),
        ("linked.db", "hard links"),
        ("linked.db/runs.db", "linked.db"),
    ] {
        let error = SqliteStore::open(shop.folder.join(path))
            .unwrap_err()
            .to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[tokio::test]
async fn queued_appends_wait_for_nothing_until_the_backlog_is_full() {
    let shop = Shop::new();
    let run = RunId::from("a");
    let store = shop.store();
    let lease = store.claim(&run).await.unwrap();
    let blocker = Connection::open(shop.database()).unwrap();
    blocker.execute_batch("BEGIN IMMEDIATE").unwrap();
    let megabyte = |seq| note(seq, json!("x".repeat(1 << 20)));
    let taken = (0..100)
        .map_while(|seq| {
            store
                .append(&lease, megabyte(seq), Durability::Queued)
                .now_or_never()
        })
        .count();
    assert_eq!(taken, 15);
    drop(blocker);
    // A record that is larger than the whole backlog still goes through.
    store
        .append(
            &lease,
            note(15, json!("x".repeat(17 << 20))),
            Durability::Queued,
        )
        .await
        .unwrap();
    drop((lease, store));
    assert_eq!(shop.store().read(&run).await.unwrap().len(), 16);
}

#[tokio::test]
async fn runs_that_sync_together_share_commits() {
    let shop = Shop::new();
    let store = shop.store();
    let runs = Vec::from_iter((0..200).map(|number| RunId::from(number.to_string())));
    let leases = try_join_all(runs.iter().map(|run| store.claim(run)))
        .await
        .unwrap();
    let blocker = Connection::open(shop.database()).unwrap();
    let log = shop.folder.join("state/runs.db-wal");
    blocker
        .execute_batch("PRAGMA wal_checkpoint(TRUNCATE); BEGIN IMMEDIATE")
        .unwrap();
    let mut appends = Vec::from_iter(
        leases
            .iter()
            .map(|lease| store.append(lease, note(0, json!(0)), Durability::Synced)),
    );
    for append in &mut appends {
        assert!(tokio::task::unconstrained(append).now_or_never().is_none());
    }
    blocker.execute_batch("ROLLBACK").unwrap();
    try_join_all(appends).await.unwrap();
    assert!(
        log.metadata().unwrap().len() < 50 * 4096,
        "each commit adds at least a page to the log"
    );
}

#[tokio::test]
async fn a_run_dropped_at_any_point_resumes_at_once() {
    for polls in 1.. {
        let shop = Shop::new();
        let harness = shop.harness();
        let mut run = Box::pin(shop.finish(&harness));
        let mut left = polls;
        let cut = std::future::poll_fn(|cx| match run.poll_unpin(cx) {
            std::task::Poll::Pending if left > 1 => {
                left -= 1;
                std::task::Poll::Pending
            }
            polled => std::task::Poll::Ready(polled.is_pending()),
        });
        if !cut.await {
            return assert!(polls > 5);
        }
        drop(run);
        // An answer that was on its way has landed once the run can be claimed.
        drop(shop.store().claim(&RUN.into()).await.unwrap());
        shop.finish(&harness).await.unwrap();
        shop.assert_each_effect_once();
    }
}

#[tokio::test]
async fn large_payloads_are_stored_once_and_freed_with_their_last_run() {
    let shop = Shop::new();
    let mut random = fastrand::Rng::with_seed(1);
    let page: String = (0..10_000).map(|_| random.alphanumeric()).collect();
    let model = Scripted::from_fn(|_, request| {
        Ok(if request.messages.len() < 4 {
            Reply::call("tool_0", "{}")
        } else {
            Reply::text("Read.")
        })
    });
    let tools = (0..40).map(|number| {
        let page = page.clone();
        let read = tool(
            &format!("tool_{number}"),
            "Reads a marked page",
            move |(): ()| std::future::ready(page.clone()),
        );
        Arc::new(read.risk(Risk::Read)) as _
    });
    let harness = Harness::builder(model)
        .tools(tools)
        .store(shop.store())
        .build()
        .unwrap();
    for run in 0..10 {
        harness
            .run("Read twice")
            .id(run.to_string())
            .instructions(format!("You are number {run}."))
            .await
            .unwrap();
    }
    let fork = harness.fork("0", 3).id("fork").await.unwrap();
    let copies = |text: &str| {
        let texts = "SELECT body FROM payloads UNION ALL SELECT event FROM records";
        number(
            &shop,
            &format!("SELECT count(*) FROM ({texts}) WHERE instr(body, '{text}')"),
        )
    };
    assert_eq!((copies(&page), copies("Reads a marked page")), (1, 1));

    let store = shop.store();
    store
        .remove(&store.claim(&"0".into()).await.unwrap())
        .await
        .unwrap();
    assert_eq!(
        harness.receipt("fork").await.unwrap().answer(),
        fork.answer()
    );
    let pages_before = number(&shop, "PRAGMA page_count");
    tokio::time::sleep(Duration::from_millis(5)).await;
    assert_eq!(harness.prune(Duration::ZERO).await.unwrap().len(), 10);
    assert_eq!(harness.runs(Query::default()).await.unwrap(), []);
    assert_eq!(number(&shop, "SELECT count(*) FROM payloads"), 0);
    assert!(
        number(&shop, "PRAGMA page_count") < pages_before,
        "the file shrinks"
    );
}

#[tokio::test]
async fn values_of_any_shape_come_back_exactly() {
    fn value(random: &mut fastrand::Rng, depth: u32) -> Value {
        let text = |random: &mut fastrand::Rng| -> String {
            let length = if random.bool() {
                random.usize(..9)
            } else {
                random.usize(..400)
            };
            (0..length)
                .map(|_| {
                    random
                        .choice(['"', '\\', '[', '}', '\u{1}', '7', 'é', '🦀'])
                        .unwrap()
                })
                .collect()
        };
        match random.u32(..2 + depth.min(2)) {
            0 => json!(random.f64()),
            1 => json!(text(random)),
            2 => (0..random.u8(..6))
                .map(|_| value(random, depth - 1))
                .collect(),
            _ => (0..random.u8(..6))
                .map(|_| (text(random), value(random, depth - 1)))
                .collect(),
        }
    }
    let shop = Shop::new();
    let run = RunId::from("a");
    let mut random = fastrand::Rng::with_seed(1);
    let records: Vec<_> = (0..300)
        .flat_map(|seq| note(seq, value(&mut random, 4)))
        .collect();
    let store = shop.store();
    let lease = store.claim(&run).await.unwrap();
    store
        .append(&lease, records.clone(), Durability::Queued)
        .await
        .unwrap();
    assert!(store.read(&run).await.unwrap() == records);

    let nested = |depth| note(300, (0..depth).fold(json!(0), |inner, _| json!([inner])));
    let refused = store.append(&lease, nested(255), Durability::Synced).await;
    assert!(matches!(refused, Err(StoreError::Failed(why)) if why.contains("256 levels")));
    store
        .append(&lease, nested(254), Durability::Synced)
        .await
        .unwrap();
    assert!(store.read(&run).await.unwrap()[300..] == nested(254));
}
