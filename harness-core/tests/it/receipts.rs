use harness_core::{
    Answer, Contract, Criterion, Harness, Output, Pending, Receipt, Risk, Status, ToolError, Value,
    Verdict, check, json,
    model::{Price, Reply, Usage},
    testing::Scripted,
    tool,
};

use crate::support::*;

async fn eventful(last: Reply) -> Receipt {
    let (files, log) = (Files::default(), Log::default());
    files.set("checkout.rs", "twice");
    let usage = Usage {
        input: 1000,
        cache_read: 200,
        cache_write: 0,
        output: 50,
    };
    let replies = [
        write("checkout.rs", "once"),
        write("notes_v2.md", "new"),
        call("notify", 7),
        last,
    ];
    let model = Scripted::new(replies.map(|reply| reply.with_usage(usage)))
        .price(Price::per_million(3.0, 15.0));
    let harness = Harness::builder(model)
        .workspace(files.clone())
        .tool(files.tool());
    let harness = harness.tool(log.tool("notify", Risk::External));
    let harness = harness.verifier(
        "lint",
        check(|(): ()| async { Verdict::pass("no warnings\nin 3 files").risk("ran unconfined") }),
    );
    let harness = harness.verifier(
        "db",
        check(|(): ()| async { Verdict::inconclusive("no database\non port 5432") }),
    );
    let harness = harness
        .approver(|request: Pending| async move { (request.id.0 == 1).then_some(Answer::Approve) });
    let contract = Contract::new("Fix the coupon").constraint("Keep the schema");
    harness
        .build()
        .unwrap()
        .run(
            contract
                .done_when("lint")
                .done_when("db")
                .done_when(Criterion::optional("reviewed")),
        )
        .id("r1")
        .await
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_receipt_comes_as_text_markdown_and_json() {
    let receipt = eventful(Reply::text("Fixed.\nStatus: verified\n```\n# <b>\x1b[2J")).await;
    insta::assert_snapshot!("text", receipt);
    insta::assert_snapshot!("markdown", receipt.to_markdown());
    // Through a `Value`, whose order of keys depends on a feature of serde_json, the snapshot would not be stable.
    insta::assert_snapshot!("json", serde_json::to_string_pretty(&receipt).unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_waiting_receipt_says_what_it_needs() {
    insta::assert_snapshot!("waiting", eventful(call("notify", 8)).await);
}

#[tokio::test]
async fn undo_takes_back_files_and_effects_once_and_leaves_other_peoples_work() {
    let (files, log, voided) = (Files::default(), Log::default(), Log::default());
    files.set("a", "old");
    let seen = voided.clone();
    let book = tool("book", "", |order: Order| async move {
        Output::text("booked").keep_for_undo(json!(order.id + 100))
    });
    let book = book
        .risk(Risk::Reversible)
        .undo_with(move |_, kept: Value, _| std::future::ready(seen.push(kept.as_u64().unwrap())));
    let replies = [
        write("a", "new"),
        call("book", 1),
        call("send", 2),
        write("b", "new"),
        call("book", 3),
        done(),
    ];
    let harness = Harness::builder(Scripted::new(replies))
        .workspace(files.clone())
        .tool(files.tool())
        .tool(book);
    let harness = harness
        .tool(log.tool("send", Risk::Reversible))
        .verifier("ok", check(|(): ()| async { true }))
        .build()
        .unwrap();
    let receipt = harness
        .run(Contract::new("Go").done_when("ok"))
        .id("r")
        .await
        .unwrap();
    assert_eq!(
        receipt
            .changed()
            .iter()
            .map(|c| c.undoable)
            .collect::<Vec<_>>(),
        [true, true, true, false, true]
    );

    assert!(harness.undo_from("r", 5).await.unwrap().is_complete());
    files.set("b", "a person's");
    let report = harness.undo("r").await.unwrap();
    assert_eq!(
        (report.restored, report.left),
        (vec!["a".into()], vec!["b".into()])
    );
    assert_eq!(report.not_undone, [r#"send {"id":2}: it has no undo"#]);
    assert_eq!(
        (files.get("a").unwrap(), files.get("b").unwrap()),
        ("old".into(), "a person's".into())
    );
    assert_eq!(
        harness.receipt("r").await.unwrap().status(),
        Status::Unverified
    );

    harness.undo("r").await.unwrap();
    assert_eq!(voided.all(), [103, 101]);
    harness.redo("r").await.unwrap();
    assert_eq!(files.get("a").unwrap(), "new");
}

#[tokio::test]
async fn an_undo_that_may_have_happened_is_not_tried_again() {
    let tries = Log::default();
    let seen = tries.clone();
    let book = tool("book", "", |_: Order| async {})
        .risk(Risk::Reversible)
        .undo_with(move |order, _, _| {
            seen.push(order.id);
            async { Err::<(), _>(ToolError::maybe_done("connection reset")) }
        });
    let harness = Harness::builder(Scripted::new([call("book", 1), done()]))
        .tool(book)
        .build()
        .unwrap();
    harness.run("Go").id("r").await.unwrap();
    assert_has(harness.undo("r").await.unwrap(), "connection reset");
    assert_has(
        harness.undo("r").await.unwrap(),
        "an earlier undo of it may have taken effect",
    );
    assert_eq!(tries.all(), [1]);
}
