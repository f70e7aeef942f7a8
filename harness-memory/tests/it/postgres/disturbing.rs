//! Tests that restart or reconfigure the server, and so run alone.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use harness_core::{
    Context, Harness, Limits, Risk, StateStore, json, model::Reply, testing::Scripted, tool_with,
};
use harness_memory::PostgresStore;
use tokio::{process::Command, sync::watch, task::JoinSet};

use super::{Schema, connecting::encrypted, variable};

async fn restart() {
    let restart = Command::new("sh")
        .args(["-c", &variable("HARNESS_TEST_POSTGRES_RESTART")])
        .status();
    assert!(restart.await.unwrap().success());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn runs_go_on_through_crashes_of_the_server_with_each_effect_once() {
    let schema = Schema::new();
    // Left in force, this would lose acknowledged commits in a crash.
    let url = format!("{}&options=-csynchronous_commit%3Doff", schema.url);
    let store = PostgresStore::connect(url).await.unwrap();
    let effects = Arc::new(Mutex::new(HashMap::new()));
    let done = effects.clone();
    let (over, is_over) = watch::channel(false);
    let act = tool_with(
        "act",
        "Acts",
        move |_: HashMap<String, usize>, cx: Context| {
            *done
                .lock()
                .unwrap()
                .entry(cx.idempotency_key())
                .or_insert(0) += 1;
            tokio::time::sleep(Duration::from_millis(10))
        },
    );
    let model = Scripted::from_fn(move |number, _| {
        Ok(if *is_over.borrow() {
            Reply::text("Done.")
        } else {
            Reply::call("act", json!({"number": number}))
        })
    });
    let harness = Harness::builder(model)
        .tool(act.risk(Risk::Reversible))
        .store(store)
        .build()
        .unwrap();
    let runs = (0..20)
        .map(|_| harness.clone())
        .map(async |harness| harness.run("Act").limits(Limits::none()).await);
    let runs = JoinSet::from_iter(runs);
    for last in [false, false, true] {
        let more = effects.lock().unwrap().len() + 100;
        let progress = async {
            while effects.lock().unwrap().len() < more {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), progress)
            .await
            .expect("the runs stopped");
        restart().await;
        over.send_replace(last);
    }
    let reader = Harness::builder(Scripted::new([""]))
        .store(schema.store().await)
        .build()
        .unwrap();
    let mut calls = 0;
    for receipt in runs.join_all().await {
        let stored = reader.receipt(receipt.unwrap().run()).await.unwrap();
        assert_eq!(stored.answer(), Some("Done."), "{stored}");
        calls += stored.usage().calls;
    }
    assert_eq!(
        Vec::from_iter(effects.lock().unwrap().values().copied()),
        vec![1; calls as usize]
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_claim_and_a_release_outlast_a_crash_of_the_server() {
    let schema = Schema::new();
    let store = schema.store().await;
    let other = schema.store().await;
    let lease = store.claim(&"a".into()).await.unwrap();
    restart().await;
    assert!(other.claim(lease.run()).await.is_err());
    drop((lease, store));
    assert!(!other.claim(&"a".into()).await.unwrap().is_contested());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_self_signed_certificate_is_its_own_root_and_a_server_without_tls_is_refused_if_tls_is_required()
 {
    let schema = Schema::new();
    let folder = variable("HARNESS_TEST_POSTGRES_CERTIFICATES");
    for (setting, ending) in [("ssl_cert_file", "crt"), ("ssl_key_file", "key")] {
        schema
            .sql(&format!(
                "ALTER SYSTEM SET {setting} = '{folder}/stranger.{ending}'"
            ))
            .await;
    }
    restart().await;
    let trusting = encrypted(
        "stranger",
        None,
        "sslmode=verify-full&sslrootcert=~/stranger.crt",
    )
    .await;
    let misnamed = encrypted(
        "localhost",
        None,
        "sslmode=verify-full&sslrootcert=~/stranger.crt",
    )
    .await;
    let distrusting = encrypted(
        "stranger",
        None,
        "sslmode=verify-ca&sslrootcert=~/authority.crt",
    )
    .await;
    schema.sql("ALTER SYSTEM SET ssl = off").await;
    restart().await;
    let preferring = encrypted("localhost", None, "").await;
    let requiring = encrypted("localhost", None, "sslmode=require").await;
    schema.sql("ALTER SYSTEM RESET ALL").await;
    restart().await;
    assert_eq!((trusting, preferring), (Ok(true), Ok(false)));
    assert!(misnamed.unwrap_err().contains("not valid for name"));
    assert!(
        distrusting
            .unwrap_err()
            .contains("invalid peer certificate")
    );
    assert!(requiring.unwrap_err().contains("does not support TLS"));
}
