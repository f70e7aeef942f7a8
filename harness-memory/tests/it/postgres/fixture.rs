//! `fixtures/postgres-format-1.sql` is a dump of the first stored format. Every later version must go on from it.

use std::{fs, path::Path, process::Command};

use harness_core::{Harness, StateStore, approval::Need, store::Query, testing::Scripted};
use harness_memory::{Memory, TaskState, Tasks};

use super::{Schema, server};
use crate::shop::{RUN, Shop};

const FIXTURE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/fixtures/postgres-format-1.sql"
);
const AWKWARD: &str = "nul\0 one\u{1} 日本語";

async fn restored() -> Schema {
    let schema = Schema::new();
    schema
        .sql(
            &fs::read_to_string(FIXTURE)
                .unwrap()
                .replace("format_1", &schema.name),
        )
        .await;
    schema
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_runs_notes_and_tasks_of_format_1_go_on() {
    let shop = Shop::new();
    let store = restored().await.store().await;
    let listed = store.list(&Query::default().prefix("odd")).await.unwrap();
    assert_eq!(
        (&*listed[0].objective, listed[0].scope.as_deref()),
        (AWKWARD, Some(AWKWARD))
    );

    let model = shop.model();
    let asked = shop
        .finish(&shop.harness_on(model.clone(), store.clone()))
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(asked.iter().map(|request| request.kind)),
        [Need::Approval]
    );
    assert!(
        shop.did("refund") && shop.did("email") && shop.effects().len() == 2,
        "{:?}",
        shop.effects()
    );
    assert_eq!(
        model.requests()[0].last_text(),
        "Mind the currency",
        "its unread message arrives"
    );

    let memory = Memory::on(&store);
    let tasks = Tasks::on(&store);
    assert_eq!(
        memory.recall("release", 5).await.unwrap().notes[0].text,
        "Releases go out on Tuesdays"
    );
    assert_eq!(memory.remember("Another").await.unwrap().id, 2);
    assert_eq!(
        tasks.add("settle order 7").await.unwrap().state,
        TaskState::Claimed(RUN.into())
    );
    assert_eq!(tasks.log(5).await.unwrap()[0].objective, AWKWARD);
}

/// So a change to the tables that is not a migration fails here.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn format_1_is_brought_to_the_same_tables_as_a_new_store_has() {
    let tables = async |schema: Schema| {
        schema.store().await;
        let described = "SELECT concat_ws(' ', table_name, column_name, udt_name, is_nullable, column_default, collation_name)
            FROM information_schema.columns WHERE table_schema = current_schema()
            UNION SELECT replace(indexdef, schemaname, '') FROM pg_indexes WHERE schemaname = current_schema() ORDER BY 1";
        schema.sql(described).await
    };
    let new = tables(Schema::new()).await;
    assert!(new.len() > 50);
    assert_eq!(tables(restored().await).await, new);
}

/// It never replaces the file: a released fixture does not change, and a new format gets one of its own.
#[tokio::test]
#[ignore = "needs PostgreSQL, and writes the fixture if it is missing"]
async fn write_the_dump() {
    if Path::new(FIXTURE).exists() {
        return;
    }
    let schema = Schema::new();
    let shop = Shop::new();
    let store = schema.store().await;
    let harness = shop.harness_on(shop.model(), store.clone());
    shop.advance(&harness).await.unwrap();
    harness.steer(RUN, "Mind the currency").await.unwrap();
    let odd = Harness::builder(Scripted::new(["Done."]))
        .store(store.clone())
        .build()
        .unwrap()
        .scoped(AWKWARD);
    let tasks = Tasks::on(&store);
    tasks
        .record(&odd.run(AWKWARD).id("odd").await.unwrap())
        .await
        .unwrap();
    tasks.add("Settle order 7").await.unwrap();
    tasks.claim_next(RUN).await.unwrap();
    Memory::on(&store)
        .remember("Releases go out on Tuesdays")
        .await
        .unwrap();
    drop((harness, odd, tasks, store));

    let options = [
        "--inserts",
        "--no-owner",
        "--schema",
        &schema.name,
        &server(),
    ];
    let dump = String::from_utf8(
        Command::new("pg_dump")
            .args(options)
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    let lines = dump.lines().filter(|line| {
        !line.is_empty() && !["--", "\\", "SET "].iter().any(|it| line.starts_with(it))
    });
    fs::write(
        FIXTURE,
        String::from_iter(lines.map(|line| line.replace(&schema.name, "format_1") + "\n")),
    )
    .unwrap();
}
