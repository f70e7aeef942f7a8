//! A file that cannot be trusted gets a clear error and is left as it was.

use std::fs;

use harness_core::{
    Answer, Harness, RequestId, RunId, StateStore,
    store::{Query, StoreError},
    testing::Scripted,
};
use harness_memory::SqliteStore;
use rusqlite::{Connection, config::DbConfig};

use crate::shop::{RUN, Shop};

/// A closed store whose run has an approval to act on.
async fn approved() -> Shop {
    let shop = Shop::new();
    let harness = shop.harness();
    shop.advance(&harness).await.unwrap();
    harness
        .answer(RUN, RequestId(1), Answer::Approve)
        .await
        .unwrap();
    shop
}

fn edit(shop: &Shop, sql: &str) {
    Connection::open(shop.database())
        .unwrap()
        .execute_batch(sql)
        .unwrap();
}

/// Opening the store or resuming its run fails with these words, and neither the file nor the world changes.
async fn assert_refused(shop: &Shop, words: &str) {
    let files = || {
        ["runs.db", "runs.db-wal"]
            .map(|name| fs::read(shop.folder.join("state").join(name)).unwrap_or_default())
    };
    let before = (files(), shop.effects());
    let error = match SqliteStore::open(shop.database()) {
        Err(error) => error.to_string(),
        Ok(store) => {
            assert!(
                matches!(store.check().await, Err(StoreError::Unreadable(_))),
                "{words}"
            );
            shop.harness().resume(RUN).await.unwrap_err().to_string()
        }
    };
    assert!(
        error.contains("runs.db") && error.contains(words),
        "{error}"
    );
    assert!(
        before == (files(), shop.effects()),
        "it was changed, after: {error}"
    );
}

#[tokio::test]
async fn a_changed_or_missing_row_is_named() {
    for (sql, words) in [
        (
            "UPDATE records SET event = replace(event, 'reversible', 'read')",
            "fails its checksum",
        ),
        (
            "UPDATE records SET at = 0 WHERE seq = 3",
            "record 3 of run `order-7`",
        ),
        (
            "UPDATE records SET event = 7.5, at = 'x' WHERE seq = 3",
            "is damaged",
        ),
        (
            "DELETE FROM records WHERE seq = 5",
            "record 5 of run `order-7` is missing",
        ),
        (
            "DELETE FROM records WHERE seq = (SELECT max(seq) FROM records)",
            "is missing",
        ),
        (
            "UPDATE payloads SET body = replace(body, 'fine', 'FINE')",
            "fails its checksum",
        ),
        ("DELETE FROM payloads", "lacks a payload"),
        (
            "UPDATE runs SET records = records - 1",
            "the entry of run `order-7`",
        ),
        (
            "UPDATE runs SET scope = 'another tenant'",
            "the entry of run `order-7`",
        ),
        (
            "UPDATE mail SET body = replace(body, 'approve', 'happened')",
            "message 1 of run `order-7`",
        ),
        ("DELETE FROM mail", "message 1 of run `order-7` is missing"),
    ] {
        let shop = approved().await;
        edit(&shop, sql);
        assert_refused(&shop, words).await;
    }
}

#[tokio::test]
async fn a_claim_of_a_long_run_checks_what_was_added_since_the_last() {
    let shop = Shop::new();
    let run = RunId::from("chat");
    let store = shop.store();
    let harness = Harness::builder(Scripted::new(["Yes."; 31]))
        .store(store.clone())
        .build()
        .unwrap();
    harness.run("Is it so?").id(&run).await.unwrap();
    for _ in 0..30 {
        harness.send(&run, "And this?").await.unwrap();
    }
    assert!(store.read(&run).await.unwrap().len() > 200);
    edit(
        &shop,
        "UPDATE records SET at = 0 WHERE seq = (SELECT max(seq) - 1 FROM records)",
    );
    assert!(matches!(
        store.claim(&run).await,
        Err(StoreError::Unreadable(_))
    ));
}

#[tokio::test]
async fn a_file_that_is_cut_short_overwritten_or_not_ours_is_refused() {
    let shop = approved().await;
    let whole = fs::read(shop.database()).unwrap();
    let overwritten = [&whole[..4096], &vec![0xAA; whole.len() - 4096]].concat();
    for bytes in [
        &whole[..whole.len() / 2],
        &whole[..50],
        &whole[100..],
        &overwritten,
        b"model: {name: smollm3}\n",
        b"x",
    ] {
        fs::write(shop.database(), bytes).unwrap();
        assert_refused(&shop, "is damaged").await;
    }
    fs::remove_file(shop.database()).unwrap();
    edit(&shop, "CREATE TABLE customers (name)");
    assert_refused(&shop, "another application's database").await;
}

#[tokio::test]
async fn a_newer_format_is_refused_also_when_only_its_log_says_so() {
    for in_log in [false, true] {
        let shop = approved().await;
        let newer = Connection::open(shop.database()).unwrap();
        newer
            .set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, in_log)
            .unwrap();
        newer.execute_batch("PRAGMA user_version = 1000").unwrap();
        drop(newer);
        assert_refused(&shop, "newer version: it has format 1000").await;
    }
}

#[tokio::test]
async fn an_upgrade_by_another_process_stops_a_run_before_its_next_effect() {
    let shop = approved().await;
    let newer = shop.clone();
    let upgraded = shop.watched(move |moment| {
        if moment == "step 4" {
            edit(&newer, "PRAGMA user_version = 1000");
        }
        Ok(())
    });
    let error = upgraded
        .harness()
        .resume(RUN)
        .await
        .unwrap_err()
        .to_string();
    assert!(error.contains("newer version"), "{error}");
    assert!(shop.did("refund") && !shop.did("email"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_store_that_is_deleted_under_a_run_stops_it_before_its_next_effect() {
    let shop = approved().await;
    let state = shop.folder.join("state");
    let cleaned = shop.watched(move |moment| {
        if moment == "step 4" {
            fs::remove_dir_all(&state).unwrap();
        }
        Ok(())
    });
    let harness = cleaned.harness();
    let error = harness.resume(RUN).await.unwrap_err().to_string();
    assert!(error.contains("was deleted"), "{error}");
    assert!(shop.did("refund") && !shop.did("email"));
    assert_eq!(
        shop.store().list(&Query::default()).await.unwrap(),
        [],
        "opening the path again makes a new store"
    );
}

#[tokio::test]
async fn no_flipped_bit_passes_the_check_and_changes_what_is_read() {
    let shop = approved().await;
    let run = RunId::from(RUN);
    let look = async || {
        let store = SqliteStore::open(shop.database())?;
        let found = (
            store.read(&run).await?,
            store.inbox(&run, 0).await?,
            store.list(&Query::default()).await?,
        );
        Ok::<_, StoreError>((found, store.check().await))
    };
    let whole = fs::read(shop.database()).unwrap();
    let (truth, _) = look().await.unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut caught = 0;
    let in_use: Vec<_> = (0..whole.len()).filter(|at| whole[*at] != 0).collect();
    for _ in 0..200 {
        let mut bytes = whole.clone();
        let at = in_use[random.usize(..in_use.len())];
        bytes[at] ^= 1 << random.u8(..8);
        fs::remove_dir_all(shop.folder.join("state")).unwrap();
        fs::create_dir(shop.folder.join("state")).unwrap();
        fs::write(shop.database(), &bytes).unwrap();
        match look().await {
            Ok((found, checked)) => {
                assert!(found == truth || checked.is_err(), "byte {at}");
                assert!(
                    found.0 == truth.0 || found.0.is_empty(),
                    "a journal is whole or absent: byte {at}"
                );
            }
            Err(_) => caught += 1,
        }
    }
    assert!(caught > 100, "{caught}");
}
