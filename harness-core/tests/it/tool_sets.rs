//! The tools on offer depend on the caller and change during a run, and no other tool runs.

use std::sync::{Arc, Mutex};

use harness_core::{
    Answer, Context, Harness, Output, Risk, Status, SubAgent, Tool, ToolError, json,
    model::Reply,
    testing::{self, Scripted},
    tool,
    tool::{Adapter, Failure, tool_set},
};

use crate::support::*;

fn is_admin(cx: &Context) -> bool {
    cx.caller::<String>().is_ok_and(|caller| caller == "admin")
}

#[tokio::test]
async fn a_tool_that_is_not_on_offer_for_the_caller_does_not_run() {
    for (caller, offered, ran) in [("admin", vec!["t"], vec![1]), ("guest", vec![], vec![])] {
        let log = Log::default();
        let model = Scripted::new([call("t", 1), done()]);
        let harness = Harness::builder(model.clone())
            .tool_if(log.tool("t", Risk::Read), is_admin)
            .build()
            .unwrap();
        harness.run("Go").caller(caller).await.unwrap();
        assert_eq!(model.requests()[0].tool_names(), offered);
        assert_eq!(log.all(), ran);
    }
}

#[tokio::test]
async fn a_sub_agent_cannot_reach_a_tool_that_its_parent_is_not_offered() {
    let log = Log::default();
    let model = Scripted::new([
        Reply::call("helper", json!({"objective": "Go"})),
        call("t", 1),
        done(),
        done(),
    ]);
    let builder = Harness::builder(model).tool(SubAgent::new("helper", "Help"));
    let harness = builder
        .tool_if(log.tool("t", Risk::Read), |cx| cx.parent().is_some())
        .build()
        .unwrap();
    assert_eq!(harness.run("Go").await.unwrap().answer(), Some("Done."));
    assert!(log.all().is_empty());
}

#[tokio::test]
async fn an_on_demand_tool_does_not_run_until_it_is_revealed() {
    let log = Log::default();
    let hidden = Adapter::new(log.tool("t", Risk::Read)).with_spec(|spec| spec.on_demand());
    let reveal = tool("reveal", "", |_: Order| async {
        Output::text("Here.").reveal("t")
    })
    .risk(Risk::Read);
    let model = Scripted::new([call("t", 1), call("reveal", 1), call("t", 2), done()]);
    allowing(&model, hidden)
        .tool(reveal)
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(log.all(), [2]);
}

#[tokio::test]
async fn a_withdrawn_tool_is_refused_and_stays_declared_for_the_providers_cache() {
    let log = Log::default();
    let first: Arc<dyn Tool> = Arc::new(log.tool("first", Risk::Read));
    let second: Arc<dyn Tool> = Arc::new(log.tool("second", Risk::Read));
    let by_step = tool_set(move |cx| {
        Ok(vec![if cx.step() == 0 {
            first.clone()
        } else {
            second.clone()
        }])
    });
    let declared = Arc::new(Mutex::new(Vec::new()));
    let seen = declared.clone();
    let replies = [
        call("first", 1),
        call("first", 2),
        call("second", 3),
        done(),
    ];
    let model = Scripted::from_fn(move |index, request| {
        *seen.lock().unwrap() = request
            .declared_tools
            .iter()
            .map(|tool| tool.name.to_string())
            .collect();
        Ok(replies[index].clone())
    });
    Harness::builder(model.clone())
        .tool_set(by_step)
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(log.all(), [1, 3]);
    assert_eq!(model.requests()[1].tool_names(), ["second"]);
    assert_eq!(*declared.lock().unwrap(), ["first", "second"]);
}

#[tokio::test]
async fn an_approved_call_does_not_run_if_its_tool_has_left_the_set_meanwhile() {
    let log = Log::default();
    let tools = Arc::new(Mutex::new(vec![
        Arc::new(log.tool("t", Risk::External)) as Arc<dyn Tool>
    ]));
    let offered = tools.clone();
    let builder = Harness::builder(Scripted::new([call("t", 1), done()]));
    let harness = builder
        .tool_set(tool_set(move |_| Ok(offered.lock().unwrap().clone())))
        .build()
        .unwrap();
    let waiting = harness.run("Go").await.unwrap();
    tools.lock().unwrap().clear();
    assert_eq!(
        answer(&harness, &waiting, Answer::Approve).await.status(),
        Status::Unverified
    );
    assert!(log.all().is_empty());
}

#[tokio::test]
async fn a_tool_set_that_fails_is_an_error_and_no_request_is_made() {
    let model = Scripted::new([done()]);
    let harness = Harness::builder(model.clone())
        .tool_set(tool_set(|_| Err("no directory".into())))
        .build()
        .unwrap();
    assert_has(
        harness.run("Go").await.unwrap_err(),
        "a tool set failed: no directory",
    );
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn a_call_to_a_tool_of_a_set_can_be_undone() {
    let voided = Log::default();
    let seen = voided.clone();
    let book = tool("t", "", |_: Order| async {}).risk(Risk::Reversible);
    let book: Arc<dyn Tool> =
        Arc::new(book.undo_with(move |order, _, _| std::future::ready(seen.push(order.id))));
    let builder = Harness::builder(Scripted::new([call("t", 1), done()]));
    let harness = builder
        .tool_set(tool_set(move |_| Ok(vec![book.clone()])))
        .build()
        .unwrap();
    harness.run("Go").id("r").await.unwrap();
    assert!(harness.undo("r").await.unwrap().is_complete());
    assert_eq!(voided.all(), [1]);
}

#[tokio::test]
async fn an_adapter_wraps_the_call_and_forwards_the_rest() {
    let adapted = || {
        let book = tool("book", "", |order: Order| async move { order.id })
            .preview_with(|order| format!("book {}", order.id))
            .require(|order, _| async move {
                if order.id == 13 {
                    Err(ToolError::denied("no"))
                } else {
                    Ok(())
                }
            });
        Adapter::new(book)
            .named("reserve")
            .around(|call| async move {
                let output = call.run().await?;
                Ok::<_, ToolError>(format!("Table {}", output.text))
            })
    };
    let called = testing::call(adapted(), json!({"id": 7})).await;
    assert_eq!(called.text, "Table 7");
    assert_eq!(called.asked.unwrap().preview.unwrap(), "book 7");
    assert_eq!(
        testing::call(adapted(), json!({"id": 13})).await.failure,
        Some(Failure::Denied)
    );
}
