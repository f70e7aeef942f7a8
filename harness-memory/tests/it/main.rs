//! The SQLite store, through the public API.
#![cfg(feature = "sqlite")]

use harness_core::{Harness, store::Query, testing::Scripted};
use harness_memory::SqliteStore;

#[tokio::test]
async fn a_run_outlives_its_store() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/runs.db");
    let answer = "Paris. ".repeat(200);
    let open = || Harness::builder(Scripted::new([answer.trim()])).store(SqliteStore::open(&path).unwrap());
    open().build().unwrap().run("What is the capital of France?").id("capital").await.unwrap();
    let later = open().build().unwrap();
    assert_eq!(later.resume("capital").await.unwrap().answer(), Some(answer.trim()));
    assert_eq!(later.runs(Query::default().prefix("cap")).await.unwrap().len(), 1);
}

mod summaries;
