use harness_core::{
    Harness, Limit, Receipt, Risk, Status, Stop, ToolError, json, model::Reply, testing::Scripted,
    tool,
};

use crate::support::*;

async fn run(script: impl Fn(u64) -> Reply + Send + Sync + 'static) -> (Receipt, Scripted) {
    let (log, clock) = (Log::default(), Log::default());
    let ticks = clock.clone();
    let fails = tool("fail", "", move |_: Order| {
        std::future::ready(Err::<(), _>(ToolError::not_done(format!(
            "error, request id {}",
            ticks.push(0)
        ))))
    });
    let poll = tool("poll", "", move |_: Order| {
        std::future::ready(format!("{}% done", clock.push(0)))
    });
    let model = Scripted::from_fn(move |index, _| Ok(script(index as u64)));
    let harness = Harness::builder(model.clone())
        .tool(log.tool("read", Risk::Read))
        .tool(log.tool("edit", Risk::Reversible));
    let harness = harness
        .tool(fails.risk(Risk::Reversible))
        .tool(poll.risk(Risk::Read))
        .build()
        .unwrap();
    (harness.run("Go").await.unwrap(), model)
}

fn warnings(model: &Scripted) -> usize {
    model
        .requests()
        .iter()
        .filter(|request| request.last_text().contains("Take a different approach"))
        .count()
}

async fn assert_caught(within: usize, script: impl Fn(u64) -> Reply + Send + Sync + 'static) {
    let (receipt, model) = run(script).await;
    let requests = model.requests();
    assert_eq!(receipt.stopped(), Some(&Stop::Loop));
    assert!(requests.len() <= within, "{} model calls", requests.len());
    assert!(warnings(&model) > 0, "no warning");
}

#[tokio::test]
async fn the_same_failing_call_is_stopped_within_six_model_calls() {
    assert_caught(6, |_| call("fail", 1)).await;
    assert_caught(6, |_| call("no_such_tool", 1)).await;
    assert_caught(6, |n| {
        Reply::call("fail", format!("{{{}\"id\": 1}}", " ".repeat(n as usize)))
    })
    .await;
    assert_caught(6, |n| {
        call("read", n + 1).and_call("fail", json!({"id": 1}))
    })
    .await;
}

#[tokio::test]
async fn so_is_a_successful_call_that_keeps_giving_the_same_result() {
    assert_caught(6, |_| call("read", 1)).await;
    assert_caught(6, |_| call("edit", 1)).await;
}

#[tokio::test]
async fn so_is_a_model_that_says_nothing() {
    assert_caught(6, |_| Reply::default()).await;
}

#[tokio::test]
async fn cycles_of_two_or_three_calls_are_caught() {
    assert_caught(8, |n| call("read", n % 2 + 1)).await;
    assert_caught(11, |n| call("edit", n % 3 + 1)).await;
}

#[tokio::test]
async fn polling_whose_result_changes_is_not_a_loop() {
    let (receipt, model) = run(|n| if n < 40 { call("poll", 1) } else { done() }).await;
    assert_eq!(receipt.status(), Status::Unverified);
    assert!(!format!("{:?}", model.requests().last()).contains("different approach"));
}

#[tokio::test]
async fn trying_a_failing_call_again_after_each_new_change_is_not_a_loop() {
    let script = |n| match n {
        40 => done(),
        n if n % 2 == 0 => call("edit", n + 1),
        _ => call("fail", 1),
    };
    assert_eq!(run(script).await.0.status(), Status::Unverified);
}

#[tokio::test]
async fn a_model_that_heeds_the_warning_goes_on() {
    let (receipt, model) = run(|n| {
        if n < 12 {
            call("read", n / 3 + 1)
        } else {
            done()
        }
    })
    .await;
    assert_eq!(
        (receipt.status(), warnings(&model)),
        (Status::Unverified, 4)
    );
}

#[tokio::test]
async fn a_failing_call_counts_once_a_step_and_is_forgotten_after_eight() {
    let five = (0..4).fold(call("fail", 1), |reply, _| {
        reply.and_call("fail", json!({"id": 1}))
    });
    assert_eq!(
        run(move |n| if n == 0 { five.clone() } else { done() })
            .await
            .0
            .status(),
        Status::Unverified
    );
    for (every, stop) in [(7, Stop::Loop), (8, Stop::Limit(Limit::Steps))] {
        let (receipt, _) = run(move |n| {
            if n % every == 0 {
                call("fail", 1)
            } else {
                call("read", n)
            }
        })
        .await;
        assert_eq!(receipt.stopped(), Some(&stop));
    }
}

#[tokio::test]
async fn a_resume_or_a_message_gives_a_looping_model_another_chance() {
    let model = Scripted::from_fn(|_, _| Ok(call("t", 1)));
    let harness = allowing(&model, Log::default().tool("t", Risk::Read))
        .build()
        .unwrap();
    assert_eq!(harness.run("Go").id("r").await.unwrap().usage().steps, 5);
    assert_eq!(harness.resume("r").await.unwrap().usage().steps, 10);
    assert_eq!(
        harness.send("r", "Try again").await.unwrap().usage().steps,
        15
    );
}
