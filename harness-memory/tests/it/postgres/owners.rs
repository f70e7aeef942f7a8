//! Leases, with owners that are real processes.

use std::time::Duration;

use harness_core::{
    Error, RunId, StateStore, Status,
    approval::Need,
    json,
    store::{Durability::Synced, Lease, StoreError},
};
use harness_memory::PostgresStore;
use rustix::process::{Pid, Signal, kill_process};

use super::Schema;
use crate::{
    child::{self, Process},
    shop::{RUN, Shop},
    store::note,
};

const LEASE: Duration = Duration::from_secs(2);

async fn claim_when_free(store: &PostgresStore, run: &str) -> Lease {
    for _ in 0..300 {
        match store.claim(&run.into()).await {
            Err(StoreError::Busy(_)) => tokio::time::sleep(Duration::from_millis(50)).await,
            claimed => return claimed.unwrap(),
        }
    }
    panic!("the lease never ran out");
}

fn signal(process: &Process, signal: Signal) {
    kill_process(Pid::from_raw(process.id() as i32).unwrap(), signal).unwrap();
}

/// In the child, drives the shop's run with a pause at `moment`, and reports how that ended.
async fn played_the_child(moment: &'static str) -> bool {
    let Some((shop, url)) = child::orders() else {
        return false;
    };
    let shop = shop.watched(move |now| {
        (now == moment).then(child::pause);
        Ok(())
    });
    let store = PostgresStore::connect(url).await.unwrap().lease(LEASE);
    let ended = shop.finish(&shop.harness_on(shop.model(), store)).await;
    child::say(ended.map_or_else(|error| error.to_string(), |_| "finished".into()));
    true
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_living_owner_keeps_its_run_while_its_own_runtime_is_blocked() {
    if played_the_child("before charge").await {
        return;
    }
    let schema = Schema::new();
    let shop = Shop::new();
    let mut owner = Process::start(&shop, &schema.url).paused();
    tokio::time::sleep(2 * LEASE).await;
    let rival = shop.harness_on(shop.model(), schema.store().await);
    assert!(matches!(rival.resume(RUN).await, Err(Error::Busy(_))));
    owner.go();
    assert_eq!(owner.report(), "finished");
    shop.assert_each_effect_once();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_owner_that_is_frozen_replaced_and_woken_writes_nothing_and_starts_no_effect() {
    if played_the_child("step 4").await {
        return;
    }
    let schema = Schema::new();
    let shop = Shop::new();
    let store = schema.store().await;
    let mut owner = Process::start(&shop, &schema.url).paused();
    signal(&owner, Signal::STOP);
    let lease = claim_when_free(&store, RUN).await;
    assert!(lease.is_contested());
    let before = store.read(lease.run()).await.unwrap();

    // The journal is as the old owner left it, so only the token stands in its way.
    signal(&owner, Signal::CONT);
    owner.go();
    assert!(owner.report().contains("another owner"));
    assert!(!shop.did("email"));
    assert_eq!(store.read(lease.run()).await.unwrap(), before);
    assert!(
        matches!(
            schema.store().await.claim(lease.run()).await,
            Err(StoreError::Busy(_))
        ),
        "its release frees nothing"
    );

    drop(lease);
    assert!(
        !store.claim(&RUN.into()).await.unwrap().is_contested(),
        "the old owner has said that it stopped"
    );
    shop.finish(&shop.harness_on(shop.model(), store))
        .await
        .unwrap();
    shop.assert_each_effect_once();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_call_that_a_frozen_owner_may_yet_make_is_left_to_a_person() {
    if played_the_child("before email").await {
        return;
    }
    let schema = Schema::new();
    let shop = Shop::new();
    let store = schema.store().await;
    let mut owner = Process::start(&shop, &schema.url).paused();
    signal(&owner, Signal::STOP);
    // The contest outlasts the owner that began it.
    drop(claim_when_free(&store, RUN).await);
    let receipt = shop
        .harness_on(shop.model(), store)
        .resume(RUN)
        .await
        .unwrap();
    assert_eq!(
        (receipt.status(), receipt.waiting_for()[0].kind),
        (Status::Waiting, Need::Outcome)
    );
    signal(&owner, Signal::CONT);
    owner.go();
    assert!(owner.report().contains("another owner"));
    shop.assert_each_effect_once();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_killed_owners_run_goes_on_once_its_lease_is_over() {
    if played_the_child("after charge").await {
        return;
    }
    let schema = Schema::new();
    let shop = Shop::new();
    Process::start(&shop, &schema.url).paused().kill();
    let store = schema.store().await;
    drop(claim_when_free(&store, RUN).await);
    let asked = shop
        .finish(&shop.harness_on(shop.model(), store))
        .await
        .unwrap();
    assert_eq!(
        (asked[0].kind, &*asked[0].subject),
        (Need::Outcome, "charge")
    );
    shop.assert_each_effect_once();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lease_that_has_run_out_is_good_until_another_takes_the_run() {
    let schema = Schema::new();
    let run = RunId::from("a");
    let first = schema.store().await.lease(Duration::MAX);
    let second = schema.store().await;
    let old = first.claim(&run).await.unwrap();
    let expire = "UPDATE runs SET expires = now() - interval '1 second'";
    schema.sql(expire).await;
    first.append(&old, note(0, json!(0)), Synced).await.unwrap();
    assert!(
        matches!(second.claim(&run).await, Err(StoreError::Busy(_))),
        "the append renewed it"
    );

    schema.sql(expire).await;
    let _new = second.claim(&run).await.unwrap();
    let refused = Err(StoreError::Conflict(run.clone()));
    assert_eq!(first.append(&old, Vec::new(), Synced).await, refused);
    assert_eq!(first.remove(&old).await, refused);
    assert_eq!(second.read(&run).await.unwrap().len(), 1);
}
