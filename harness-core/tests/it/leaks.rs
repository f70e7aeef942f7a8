//! The less usual ways by which a secret could reach a prompt, a journal, a trace, a receipt or an error.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use harness_core::{
    Answer, Contract, Decision, Harness, MASK, Model, Output, Risk, StateStore, SubAgent,
    ToolError, Value, Verdict, check,
    journal::{Event, Record},
    json,
    model::{Message, Part, Reply, Request},
    policy,
    store::Mail,
    testing::{self, Kit, Scripted},
    tool, tracer,
};

use crate::{
    disk::Disk,
    secrets::{SECRET, untagged},
    support::*,
};

#[track_caller]
fn assert_masked(shown: impl std::fmt::Debug) {
    let shown = format!("{shown:?}");
    assert!(
        shown.contains(MASK) && !shown.contains("hunter2"),
        "{shown}"
    );
}

/// The journal as it is stored, without the model's replies, which stay as they came.
async fn stored(disk: &Disk) -> Vec<Record> {
    let records = disk.read(&"r".into()).await.unwrap();
    records
        .into_iter()
        .filter(|record| !matches!(record.event, Event::Replied { .. }))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_secret_in_a_call_stays_out_of_requests_receipts_traces_and_undo_reports() {
    let (disk, tries, traced) = (
        Disk::default(),
        Log::default(),
        Arc::new(Mutex::new(Vec::new())),
    );
    let send = move |_: BTreeMap<String, Value>| {
        let sent = Output::text("sent").keep_for_undo(json!(SECRET));
        std::future::ready(if tries.push(0) == 1 {
            Err(ToolError::transient(SECRET))
        } else {
            Ok(sent)
        })
    };
    let send = tool("send", "", send).preview_with(|_| SECRET.into());
    let send = send.undo_with(|_, _, _| async { Err::<(), _>(ToolError::not_done(SECRET)) });
    let mut reply = Reply::call("send", json!({ "token": SECRET })).and_call(SECRET, "{}");
    reply.parts.insert(
        0,
        Part::Text {
            text: "Sending".into(),
            opaque: Some(SECRET.into()),
        },
    );
    let seen = traced.clone();
    let harness = Harness::builder(Scripted::new([reply, done()]))
        .tool(send)
        .secret(SECRET)
        .store(disk.clone());
    let harness = harness.tracer(tracer(move |_, record| {
        seen.lock().unwrap().push(record.clone())
    }));
    let harness = harness.policy(policy(|_| Decision::ask(SECRET)));
    let harness = harness
        .verifier(
            "k",
            check(|(): ()| async { Verdict::pass("ok").data(json!(SECRET)) }),
        )
        .build()
        .unwrap();

    let waiting = harness
        .run(Contract::new("Go").done_when("k"))
        .id("r")
        .await
        .unwrap();
    assert_masked(&waiting);
    assert_masked(answer(&harness, &waiting, Answer::Approve).await);
    assert_masked(harness.undo("r").await.unwrap());
    assert_masked(stored(&disk).await);
    assert_masked(traced.lock().unwrap());
}

#[tokio::test]
async fn a_secret_in_the_name_of_a_file_stays_out_of_the_receipt() {
    let files = Files::default();
    let harness = allowing(&Scripted::new([write(SECRET, ""), done()]), files.tool())
        .workspace(files)
        .secret(SECRET);
    assert_masked(harness.build().unwrap().run("Go").await.unwrap());
}

#[tokio::test]
async fn what_a_source_of_context_shows_or_fails_with_is_masked() {
    let model = Scripted::new([done()]);
    let run = |shown| {
        Harness::builder(model.clone())
            .source(Shows(shown))
            .secret(SECRET)
            .build()
            .unwrap()
            .run("Go")
    };
    assert_masked(run(Err(SECRET)).await.unwrap_err());
    run(Ok(SECRET)).await.unwrap();
    assert_masked(model.requests());
}

#[tokio::test]
async fn mail_from_a_process_that_does_not_know_the_secret_is_masked_and_approves_nothing() {
    let edits = [
        json!({ "a": SECRET }),
        json!({ "a": SECRET, "b": SECRET }),
        json!([SECRET, SECRET]),
    ];
    for said in edits
        .map(Answer::ApproveWith)
        .into_iter()
        .chain([Answer::reject(SECRET)])
    {
        let (disk, model) = (Disk::default(), Scripted::new([call("t", 1), done()]));
        let harness = Harness::builder(model.clone())
            .tool(tool("t", "", |_: BTreeMap<String, Value>| async {}))
            .secret(SECRET);
        let harness = harness.store(disk.clone()).build().unwrap();
        let request = harness.run("Go").id("r").await.unwrap().waiting_for()[0].id;
        disk.post(&"r".into(), Mail::Answer(request, said.into()))
            .await
            .unwrap();
        disk.post(&"r".into(), Mail::Steer(SECRET.into()))
            .await
            .unwrap();
        assert_eq!(harness.resume("r").await.unwrap().usage().calls, 0);
        assert_masked((stored(&disk).await, model.requests()));
    }
}

#[tokio::test]
async fn a_sub_agent_and_a_harness_on_a_metered_model_mask_the_secrets_of_the_run_above() {
    let says = || tool("t", "", |_: Order| async { SECRET }).risk(Risk::Read);
    let model = Scripted::new([call("t", 1), done(), call("t", 1), done()]);
    let helper = SubAgent::new("helper", "").harness(
        Harness::builder(model.clone())
            .tool(says())
            .build()
            .unwrap(),
    );
    let kit = Kit::new(testing::builder().tool(helper).secret(SECRET)).await;
    kit.call("helper", json!({"objective": "Go"})).await;
    Harness::builder(kit.context().meter(model.clone()))
        .tool(says())
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!([told(&model, 1), told(&model, 3)].map(untagged), [MASK; 2]);
}

#[tokio::test]
async fn a_result_in_a_request_that_a_tool_puts_together_is_masked() {
    let (careless, model) = (
        Scripted::new([call("t", 1), done()]),
        Scripted::new([done()]),
    );
    allowing(&careless, tool("t", "", |_: Order| async { SECRET }))
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    let messages: Vec<Message> = careless.requests().remove(1).messages;
    let kit = Kit::new(testing::builder().secret(SECRET)).await;
    kit.context()
        .meter(model.clone())
        .reply(&Request::new(&messages), &mut |_| {})
        .await
        .unwrap();
    assert_eq!(untagged(told(&model, 0)), MASK);
}
