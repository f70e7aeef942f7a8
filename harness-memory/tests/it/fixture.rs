//! `fixtures/format-1.db` holds runs of the first stored format. Every later version must open it and go on.

use std::{
    collections::HashMap,
    fs, io,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use harness_core::{
    Answer, BoxError, Context, Contract, Criterion, Harness, Limits, Money, Output, Risk,
    StateStore, Status, SubAgent, ToolError, ToolSpec, Value,
    approval::Need,
    async_trait, check,
    compaction::Compaction,
    journal::Record,
    json,
    model::{Image, Message, Model, ModelError, ModelErrorKind, Part, Price, Reply, Request},
    source::{ContextSource, Excerpt},
    store::Query,
    testing::Scripted,
    tool, tool_with,
    workspace::{Change, Checkpoint, Workspace},
};
use harness_memory::SqliteStore;
use rusqlite::Connection;

use crate::shop::{RUN, Shop};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.db");

const KINDS: &str = "asked briefed call_finished call_interrupted call_retried call_started changed check_started \
    checked child_destructive claimed compacted configured consulted delivered ended forked model_failed noted nudged \
    observed received redone reopened replied requested restoring resumed shown started stopping turn_started \
    undo_finished undo_started undone worked";

fn copy() -> Shop {
    let shop = Shop::new();
    fs::create_dir(shop.folder.join("state")).unwrap();
    fs::write(shop.database(), fs::read(FIXTURE).unwrap()).unwrap();
    shop
}

/// Whether `now` says all that `then` did. A later version may add fields.
fn covers(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            then.iter().all(|(key, then)| covers(&now[key], then))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| covers(now, then))
        }
        _ => now == then,
    }
}

#[tokio::test]
async fn every_record_of_format_1_still_says_what_it_said() {
    let original = copy();
    let opened = copy();
    let db = Connection::open(original.database()).unwrap();
    let store = opened.store();
    store.check().await.unwrap();
    let text = |sql: &str| {
        db.query_row(sql, [], |row| row.get::<_, String>(0))
            .unwrap()
    };
    let mut kinds = Vec::new();
    let mut statuses = Vec::new();
    for listed in store.list(&Query::default()).await.unwrap() {
        for Record { seq, event, .. } in store.read(&listed.run).await.unwrap() {
            let run = &listed.run;
            let row = text(&format!(
                "SELECT event FROM records JOIN runs ON id = run WHERE name = '{run}' AND seq = {seq}"
            ));
            let parts = row
                .split('\u{1}')
                .enumerate()
                .map(|(at, part)| match at % 2 {
                    0 => part.to_owned(),
                    _ => text(&format!("SELECT body FROM payloads WHERE id = {part}")),
                });
            let then = String::from_iter(parts);
            assert!(
                covers(&json!(event), &serde_json::from_str(&then).unwrap()),
                "{then}"
            );
            assert!(!then.contains("\"/"), "it holds a machine's path: {then}");
            kinds.push(then.split('"').nth(1).unwrap().to_owned());
        }
        assert_eq!(
            opened
                .harness()
                .receipt(&listed.run)
                .await
                .unwrap()
                .status(),
            listed.status
        );
        statuses.push(listed.status.as_str());
    }
    assert_eq!(
        Vec::from_iter(
            KINDS
                .split(' ')
                .filter(|kind| !kinds.iter().any(|found| found == kind))
        ),
        [""; 0]
    );
    statuses.sort();
    statuses.dedup();
    assert_eq!(statuses, ["stopped", "unverified", "verified", "waiting"]);
}

#[tokio::test]
async fn a_waiting_run_of_format_1_goes_on() {
    let shop = copy();
    let model = shop.model();
    let asked = shop
        .finish(&shop.harness_with(model.clone()))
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
}

/// A workspace of one file, kept in memory.
#[derive(Clone, Default)]
struct Draft(Arc<Mutex<String>>);

#[async_trait]
impl Workspace for Draft {
    fn root(&self) -> &Path {
        Path::new("draft")
    }

    async fn checkpoint(&self) -> io::Result<Checkpoint> {
        Ok(Checkpoint(self.0.lock().unwrap().as_str().into()))
    }

    async fn changes(&self, from: &Checkpoint, to: &Checkpoint) -> io::Result<Vec<Change>> {
        Ok(vec![Change {
            path: "letter.txt".into(),
            before: Some(from.0.to_string()),
            after: Some(to.0.to_string()),
        }])
    }

    async fn restore(&self, changes: &[Change]) -> io::Result<Vec<String>> {
        *self.0.lock().unwrap() = changes[0].before.clone().unwrap();
        Ok(Vec::new())
    }
}

#[async_trait]
impl ContextSource for Draft {
    async fn provide(&self, cx: &Context) -> Result<Vec<Excerpt>, BoxError> {
        Ok(Vec::from_iter(
            (cx.step() == 1).then(|| Excerpt::new("style guide", "Be brief. 短く。")),
        ))
    }
}

/// A harness whose run makes the kinds of record that the shop's does not.
fn office(store: SqliteStore) -> Harness {
    let model = Scripted::from_fn(|number, request| {
        let step = request
            .messages
            .iter()
            .filter(|message| matches!(message, Message::Assistant(_)))
            .count();
        Ok(match (number, step) {
            _ if request.tools.is_empty() => Reply::text("It reads well."),
            (0, _) => {
                return Err(
                    ModelError::new(ModelErrorKind::Overloaded, "busy").retry_after(Duration::ZERO)
                );
            }
            (_, 0) => Reply::new(vec![Part::Reasoning {
                text: "Plan first.".into(),
                opaque: Some("signature".into()),
            }])
            .and_call(
                "update_state",
                json!({"status": "drafting", "decisions": [{"decision": "a", "reason": "b"}]}),
            )
            .and_call("write", "{}")
            .and_call("no_such_tool", "{"),
            (_, 1) => Reply::call("review", "{}").and_call("stall", "{}"),
            (_, 2) => Reply::call("book", json!({})),
            (_, 3) => Reply::text("Writ").cut_off(),
            _ => Reply::text("Written."),
        })
    });
    let draft = Draft::default();
    let pen = draft.clone();
    let reader = draft.clone();
    let write = tool("write", "Write the letter", move |(): ()| {
        pen.0.lock().unwrap().push_str("Dear customer");
        async { "A long result. ".repeat(200) }
    });
    let review = tool_with(
        "review",
        "Ask for a review",
        |(): (), cx: Context| async move {
            cx.set_note("reviews", json!(1));
            cx.model()
                .reply(&Request::new(&[Message::user("Review it")]), &mut |_| {})
                .await?;
            Ok::<_, ToolError>(
                Output::text("Reviewed").image(Image::new("image/png", b"not really")),
            )
        },
    );
    let stall = tool("stall", "Never answers", |(): ()| {
        std::future::pending::<()>()
    })
    .timeout(Duration::from_millis(5));
    let book = tool("book", "Book a courier", |(): ()| async {
        Output::text("Booked").keep_for_undo(json!(41))
    });
    Harness::builder(model.price(Price::per_million(3.0, 15.0)))
        .tool(
            write
                .risk(Risk::Reversible)
                .with_spec(|spec| spec.undo(tool::Undo::Workspace)),
        )
        .tool(review.risk(Risk::Read))
        .tool(stall.risk(Risk::Read))
        .tool(book.risk(Risk::External).undo_with(|(), _, _| async {}))
        .verifier(
            "written",
            check(move |_: Value| std::future::ready(!reader.0.lock().unwrap().is_empty())),
        )
        .approver(|_| async { Some(Answer::ApproveWith(json!({})).by("dispatch")) })
        .source(draft.clone())
        .workspace(draft)
        .work_state()
        .result_bytes(2048)
        .store(store)
        .build()
        .unwrap()
        .scoped("tenant-1")
}

/// It never replaces the file: a released fixture does not change, and a new format gets one of its own.
#[tokio::test]
#[ignore = "writes the fixture if it is missing"]
async fn write_the_fixture() {
    let shop = Shop::new();
    let harness = shop.harness();
    shop.advance(&harness).await.unwrap();
    harness.steer(RUN, "Mind the currency").await.unwrap();

    let office = office(shop.store());
    let contract = Contract::new("Write a letter")
        .done_when(Criterion::new("written", "letter.txt").with("at_least", 1));
    let limits = Limits::default().cost(Money::cents(500));
    let first = office
        .run(contract)
        .id("letter")
        .caller(json!({"user": 1}))
        .limits(limits.steps(1))
        .await
        .unwrap();
    assert_eq!(first.status(), Status::Stopped, "{first}");
    office.steer("letter", "Sign it").await.unwrap();
    office.resume("letter").limits(limits).await.unwrap();
    office.send("letter", "Is it ready?").await.unwrap();
    office
        .fork("letter", 4)
        .id("second letter")
        .instructions("Be formal.")
        .await
        .unwrap();
    office
        .fork("letter", 2)
        .id("third letter")
        .limits(limits.steps(0))
        .await
        .unwrap();
    office.undo("letter").await.unwrap();
    office.redo("letter").await.unwrap();

    let looks = (1..=5).map(|n| Reply::call("look", json!({"n": n})));
    let look = tool("look", "Look", |args: HashMap<String, u8>| async move {
        args["n"].to_string().repeat(300)
    });
    let long =
        Harness::builder(Scripted::new(looks.chain(["Seen.".into()]))).tool(look.risk(Risk::Read));
    let long = long
        .compaction(Compaction::default().every(4))
        .store(shop.store())
        .build()
        .unwrap();
    long.run("Look around").id("long").await.unwrap();

    let replies = [
        Reply::call("delegate", json!({"objective": "Shred it"})),
        Reply::call("shred", "{}"),
    ];
    let shred = tool("shred", "Shred", |(): ()| async {})
        .risk(Risk::Reversible)
        .with_spec(ToolSpec::destructive);
    let parent = Harness::builder(Scripted::new(
        replies
            .into_iter()
            .chain(["Shredded.".into(), "Done.".into()]),
    ));
    let parent = parent
        .tool(SubAgent::new("delegate", "Hand over"))
        .tool(shred)
        .store(shop.store())
        .build()
        .unwrap();
    parent.run("Have it shredded").id("parent").await.unwrap();
    drop((harness, office, long, parent));
    assert!(
        !shop.folder.join("state/runs.db-wal").exists(),
        "the store is closed"
    );
    if !Path::new(FIXTURE).exists() {
        fs::write(FIXTURE, fs::read(shop.database()).unwrap()).unwrap();
    }
}
