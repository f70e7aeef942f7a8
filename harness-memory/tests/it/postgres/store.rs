//! Journals and mail.

use std::time::Duration;

use futures::future::{join_all, try_join_all};
use harness_core::{
    Harness, RunId, StateStore, json,
    store::{Durability::*, Mail, Query, StoreError},
    testing::{Scripted, conformance},
};
use harness_memory::PostgresStore;

use super::{
    Schema,
    relay::{Loss, Relay},
};
use crate::{shop::Shop, store::note};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn it_conforms_through_two_connections_and_leaves_no_row_behind() {
    let schema = Schema::new();
    conformance::check(schema.store().await, schema.store().await)
        .await
        .assert();
    for table in ["runs", "records", "mail"] {
        assert_eq!(
            schema.sql(&format!("SELECT count(*) FROM {table}")).await,
            ["0"],
            "{table}"
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_run_with_every_sort_of_effect_has_each_once() {
    let shop = Shop::new();
    shop.finish(&shop.harness_on(shop.model(), Schema::new().store().await))
        .await
        .unwrap();
    shop.assert_each_effect_once();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn scopes_objectives_and_prefixes_may_hold_any_character() {
    let store = Schema::new().store().await;
    let harness = Harness::builder(Scripted::from_fn(|_, _| Ok("Done.".into())))
        .store(store.clone())
        .build()
        .unwrap();
    let texts = ["a\0", "a\u{1}0", "a\u{1}", "a\u{1}1", "a\\0", "a"];
    for (text, id) in texts
        .into_iter()
        .zip(["a\\", "a\\\\", "a%", "a_", "a'", "a\""])
    {
        harness.scoped(text).run(text).id(id).await.unwrap();
    }
    for text in texts {
        let listed = harness.scoped(text).runs(Query::default()).await.unwrap();
        assert_eq!(
            Vec::from_iter(
                listed
                    .iter()
                    .map(|run| (&*run.objective, run.scope.as_deref()))
            ),
            [(text, Some(text))]
        );
    }
    assert_eq!(
        store
            .list(&Query::default().prefix("a\\"))
            .await
            .unwrap()
            .len(),
        2
    );
    assert_eq!(
        store.list(&Query::default().prefix("a\0")).await.unwrap(),
        []
    );
    assert_eq!(store.read(&"a\0".into()).await.unwrap(), []);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn what_is_sent_again_after_a_broken_connection_is_stored_once() {
    for loss in [Loss::Request, Loss::Answer, Loss::Delay] {
        let schema = Schema::new();
        let run = RunId::from("the-run");
        let (relay, url) = Relay::before(&schema.url).await;
        let store = PostgresStore::connect(url).await.unwrap();
        relay.lose("the-run", loss);
        let lease = store.claim(&run).await.unwrap();
        relay.finish().await;
        assert!(!lease.is_contested(), "{loss:?}");

        let records = [
            note(0, json!("first")),
            note(1, json!("second")),
            note(2, json!("third")),
        ];
        relay.lose("first", loss);
        store
            .append(&lease, records[0].clone(), Queued)
            .await
            .unwrap();
        store
            .append(&lease, records[1].clone(), Synced)
            .await
            .unwrap();
        relay.finish().await;
        store
            .append(&lease, records[2].clone(), Synced)
            .await
            .unwrap();
        assert_eq!(
            store.read(&run).await.unwrap(),
            records.concat(),
            "{loss:?}"
        );

        relay.lose("hurry", loss);
        assert_eq!(
            store.post(&run, Mail::Steer("hurry".into())).await,
            Ok(1),
            "{loss:?}"
        );
        relay.finish().await;
        assert_eq!(store.post(&run, Mail::Cancel).await, Ok(2), "{loss:?}");
        assert_eq!(
            store.inbox(&run, 0).await.unwrap(),
            [Mail::Steer("hurry".into()), Mail::Cancel]
        );
        // Dropping the store blocks, and the relay needs this thread.
        tokio::task::spawn_blocking(|| drop((lease, store)))
            .await
            .unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn runs_that_sync_together_share_commits_and_one_that_is_refused_fails_alone() {
    let schema = Schema::new();
    let store = schema.store().await;
    let runs = Vec::from_iter((0..200).map(|number| RunId::from(number.to_string())));
    let leases = try_join_all(runs.iter().map(|run| store.claim(run)))
        .await
        .unwrap();
    schema
        .sql("ALTER TABLE records ADD CONSTRAINT unlucky CHECK (event NOT LIKE '%:113}%')")
        .await;
    let blocker = schema.client().await;
    blocker.batch_execute("BEGIN; LOCK records").await.unwrap();
    let appends = leases
        .iter()
        .zip(0..)
        .map(|(lease, number)| store.append(lease, note(0, json!(number)), Synced));
    let unblock = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        blocker.batch_execute("ROLLBACK").await.unwrap();
    };
    let (outcomes, ()) = tokio::join!(join_all(appends), unblock);
    assert_eq!(outcomes.iter().flatten().count(), 199);
    assert!(matches!(&outcomes[113], Err(StoreError::Failed(why)) if why.contains("unlucky")));
    assert_eq!(
        store.append(&leases[113], note(1, json!(0)), Queued).await,
        outcomes[113],
        "nothing follows a loss"
    );
    let commits: u32 = schema
        .sql("SELECT count(DISTINCT xmin::text) FROM records")
        .await[0]
        .parse()
        .unwrap();
    assert!(commits < 25, "{commits}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn dropping_the_store_writes_what_is_queued_and_frees_the_run() {
    let schema = Schema::new();
    let run = RunId::from("a");
    let store = schema.store().await;
    let lease = store.claim(&run).await.unwrap();
    store
        .append(&lease, note(0, json!("x".repeat(17 << 20))), Queued)
        .await
        .unwrap();
    drop((store, lease));
    assert_eq!(
        schema
            .sql("SELECT records FROM runs WHERE token IS NULL")
            .await,
        ["1"]
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_missing_record_is_reported_as_damage() {
    for gone in ["seq = 0", "seq = 1", "true"] {
        let schema = Schema::new();
        let run = RunId::from("a");
        let store = schema.store().await;
        let records = [note(0, json!(0)), note(1, json!(1))].concat();
        store
            .append(&store.claim(&run).await.unwrap(), records, Synced)
            .await
            .unwrap();
        schema
            .sql(&format!("DELETE FROM records WHERE {gone}"))
            .await;
        assert!(
            matches!(store.read(&run).await, Err(StoreError::Unreadable(why)) if why.contains("damaged"))
        );
    }
}
