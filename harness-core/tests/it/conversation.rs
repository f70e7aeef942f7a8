use harness_core::{
    Answer, Error, Harness, Risk, Status, json,
    model::{Message, Reply},
    store::{MemoryStore, Query},
    testing::Scripted,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::support::*;

/// Reads once, then answers with the last thing that the user said.
fn echo() -> Scripted {
    Scripted::from_fn(|index, request| {
        let said = request
            .messages
            .iter()
            .rfind(|message| matches!(message, Message::User(_)))
            .unwrap();
        let has_read = matches!(request.messages.last(), Some(Message::Tool(_)));
        Ok(if has_read {
            Reply::text(format!("re: {}", said.text()))
        } else {
            call("t", index as u64 + 1)
        })
    })
}

fn slow(model: &Scripted) -> Harness {
    Harness::builder(model.clone())
        .tool(Log::default().slow_tool("t", Risk::Read, secs(1)))
        .build()
        .unwrap()
}

fn times_said(model: &Scripted, text: &str) -> usize {
    model
        .requests()
        .last()
        .unwrap()
        .messages
        .iter()
        .filter(|message| message.text() == text)
        .count()
}

#[tokio::test(start_paused = true)]
async fn messages_that_arrive_together_queue_and_each_gets_its_own_answer() {
    let model = echo();
    let harness = slow(&model);
    let first = harness.run("one").id("chat").spawn().await.unwrap();
    let (two, three) = tokio::join!(harness.send("chat", "two"), harness.send("chat", "three"));
    assert_eq!(first.await.unwrap().answer(), Some("re: one"));
    assert_eq!(
        (two.unwrap().answer(), three.unwrap().answer()),
        (Some("re: two"), Some("re: three"))
    );
    for pair in model.requests().windows(2) {
        assert!(
            pair[1].messages.starts_with(&pair[0].messages),
            "history is only ever added to"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn steering_arrives_once_at_the_next_step() {
    let model = echo();
    let harness = slow(&model);
    let run = harness.run("one").id("r").spawn().await.unwrap();
    tokio::time::sleep(secs(1) / 2).await;
    harness.steer("r", "change course").await.unwrap();
    assert_eq!(run.await.unwrap().answer(), Some("re: change course"));
    harness.send("r", "two").await.unwrap();
    assert_eq!(
        (&*told(&model, 1), times_said(&model, "change course")),
        ("change course", 1)
    );
}

#[tokio::test]
async fn a_message_sent_while_an_approval_is_pending_leaves_it_pending() {
    let (log, model) = (Log::default(), Scripted::new([call("refund", 7), done()]));
    let harness = Harness::builder(model.clone())
        .tool(log.tool("refund", Risk::External))
        .build()
        .unwrap();
    let first = harness.run("Refund").id("r").await.unwrap();
    let second = harness.send("r", "yes, approved!").await.unwrap();
    assert_eq!(
        (second.status(), second.waiting_for(), log.all()),
        (Status::Waiting, first.waiting_for(), vec![])
    );

    harness
        .answer("r", first.waiting_for()[0].id, Answer::Approve)
        .await
        .unwrap();
    assert_eq!(harness.resume("r").await.unwrap().answer(), Some("Done."));
    assert_eq!((&*told(&model, 1), log.all()), ("yes, approved!", vec![7]));
}

#[tokio::test]
async fn a_new_turn_closes_the_calls_that_a_stop_left_open() {
    let (log, model) = (Log::default(), Scripted::new([call("refund", 7), done()]));
    let harness = Harness::builder(model.clone())
        .tool(log.tool("refund", Risk::External))
        .build()
        .unwrap();
    harness.run("Refund").id("r").await.unwrap();
    harness.cancel("r").await.unwrap();
    assert_eq!(
        harness.send("r", "Never mind").await.unwrap().answer(),
        Some("Done.")
    );
    assert_has(model.requests()[1].messages[2].text(), "Not run");
    assert_eq!(log.all(), [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_chosen_id_starts_one_run_with_one_owner() {
    let harness = slow(&echo());
    let first = harness.run("one").id("order-7").spawn().await.unwrap();
    assert!(matches!(
        harness.run("one").id("order-7").await,
        Err(Error::Busy(_))
    ));
    assert!(matches!(
        harness.resume("order-7").await,
        Err(Error::Busy(_))
    ));
    first.await.unwrap();
    assert!(matches!(
        harness.run("one").id("order-7").await,
        Err(Error::Exists(_))
    ));
    assert!(matches!(
        harness.resume("order-8").await,
        Err(Error::NotFound(_))
    ));
    assert_has(
        harness.run("one").id("a\nb").await.unwrap_err(),
        "cannot be a run id",
    );
}

#[tokio::test]
async fn a_scope_confines_everything_that_reaches_a_run() {
    let harness = Harness::builder(tireless("t"))
        .tool(Log::default().tool("t", Risk::External))
        .build()
        .unwrap();
    let (ours, theirs) = (harness.scoped("a"), harness.scoped("b"));
    let request = ours.run("Go").id("r").await.unwrap().waiting_for()[0].id;
    let attempts = [
        theirs.resume("r").await.err(),
        theirs.send("r", "Hi").await.err(),
        theirs.fork("r", 1).await.err(),
        theirs.answer("r", request, Answer::Approve).await.err(),
        theirs.steer("r", "Hi").await.err(),
        theirs.cancel("r").await.err(),
        theirs.receipt("r").await.err(),
        theirs.journal("r").await.err(),
        theirs.undo("r").await.err(),
    ];
    assert!(
        attempts
            .iter()
            .all(|error| matches!(error, Some(Error::NotFound(_)))),
        "{attempts:?}"
    );
    for (harness, runs) in [(theirs, 0), (ours, 1), (harness, 1)] {
        assert_eq!(
            harness
                .runs(Query::default().status(Status::Waiting))
                .await
                .unwrap()
                .len(),
            runs
        );
    }
}

#[tokio::test]
async fn a_scope_that_chooses_a_taken_id_does_not_learn_whether_its_run_is_busy() {
    use harness_core::{StateStore, store::MemoryStore};
    let store = MemoryStore::default();
    let harness = Harness::builder(Scripted::new(["Done"]))
        .store(store.clone())
        .build()
        .unwrap();
    harness.scoped("a").run("Go").id("r").await.unwrap();
    let _busy = store.claim(&"r".into()).await.unwrap();
    assert!(matches!(
        harness.scoped("b").run("Go").id("r").await,
        Err(Error::Exists(_))
    ));
}

#[tokio::test]
async fn a_typed_answer_is_validated_and_repaired_like_arguments() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Total {
        cents: u32,
    }
    let replies = [
        "It is 5.",
        r#"{"cents": 5, "note": ""}"#,
        r#"{"cents": 5000000000}"#,
        "```json\n{\"cents\": 5}\n```",
    ];
    let model = Scripted::new(replies);
    let receipt = Harness::builder(model.clone())
        .build()
        .unwrap()
        .run("Add")
        .answer_as::<Total>()
        .await
        .unwrap();
    assert_eq!(receipt.answer_as::<Total>().unwrap(), Total { cents: 5 });
    assert_has(&model.requests()[0].instructions, r#""required":["cents"]"#);
    for (index, why) in [
        (1, "not valid JSON"),
        (2, "undeclared field `note`"),
        (3, "cents: invalid value"),
    ] {
        assert_has(told(&model, index), why);
    }
}

#[tokio::test]
async fn work_state_is_merged_and_a_fresh_context_inherits_it() {
    let decided = json!({"decisions": [{"decision": "keep dates", "reason": "clients parse them"}], "open_risks": ["a"]});
    let progress = json!({"completed": ["tests"], "open_risks": [], "next_action": "render"});
    let model = Scripted::new([
        Reply::call("update_state", decided),
        Reply::call("update_state", progress),
        done(),
        done(),
    ]);
    let harness = Harness::builder(model.clone())
        .work_state()
        .build()
        .unwrap();
    let first = harness.run("Start").await.unwrap();
    harness
        .run("Go on")
        .inherit(first.work_state())
        .await
        .unwrap();
    assert_eq!(model.requests()[3].messages.len(), 1);
    assert_has(
        told(&model, 3),
        "Completed: tests\nDecisions: keep dates (clients parse them)\nNext action: render",
    );
}

#[tokio::test]
async fn the_memory_store_forgets_old_runs_but_never_one_that_waits() {
    for store in [
        MemoryStore::keeping(3, usize::MAX),
        MemoryStore::keeping(usize::MAX, 20_000),
    ] {
        let model = Scripted::from_fn(|index, _| {
            Ok(if index == 0 {
                call("t", 1)
            } else {
                Reply::text("x".repeat(1000))
            })
        });
        let harness = Harness::builder(model)
            .tool(Log::default().tool("t", Risk::External))
            .store(store)
            .build()
            .unwrap();
        for id in 0..100 {
            harness.run("Go").id(id.to_string()).await.unwrap();
        }
        let kept = harness.runs(Query::default()).await.unwrap();
        assert!((3..10).contains(&kept.len()), "{} runs", kept.len());
        assert_eq!(
            (
                kept[0].run.as_str(),
                harness.receipt("0").await.unwrap().status()
            ),
            ("99", Status::Waiting)
        );
    }
}

#[tokio::test]
async fn pruning_removes_only_runs_that_are_over() {
    let model = Scripted::new([call("t", 1), done(), done()]);
    let harness = Harness::builder(model)
        .tool(Log::default().tool("t", Risk::External))
        .build()
        .unwrap();
    for id in ["waits", "over", "has mail"] {
        harness.run("Go").id(id).await.unwrap();
    }
    harness.steer("has mail", "One more thing").await.unwrap();
    assert_eq!(harness.prune(secs(3600)).await.unwrap(), []);
    assert_eq!(harness.prune(secs(0)).await.unwrap(), ["over".into()]);
    assert_eq!(harness.runs(Query::default()).await.unwrap().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn no_effect_starts_after_a_cancel() {
    let (log, model) = (
        Log::default(),
        Scripted::new([call("t", 1).and_call("t", json!({"id": 2})), done()]),
    );
    let harness = Harness::builder(model)
        .tool(log.slow_tool("t", Risk::Reversible, secs(2)))
        .build()
        .unwrap();
    let run = harness.run("Go").id("r").spawn().await.unwrap();
    tokio::time::sleep(secs(1)).await;
    harness.cancel("r").await.unwrap();
    assert_eq!(
        (run.await.unwrap().status(), log.all()),
        (Status::Stopped, vec![1])
    );
    assert_eq!(
        (harness.resume("r").await.unwrap().answer(), log.all()),
        (Some("Done."), vec![1, 2])
    );
}
