use harness_core::{
    Answer, Contract, Harness, Limits, Risk, Status, SubAgent, Value, check, json,
    model::{ModelError, ModelErrorKind, Reply},
    store::MemoryStore,
    strategy::{Move, strategy},
    testing::Scripted,
};

use crate::{
    receiver::{Receiver, attribute},
    scene::*,
};

#[tokio::test]
async fn spans_nest_and_each_token_is_counted_once() {
    let receiver = Receiver::start();
    let receipt = delegate(&receiver.otel(&[])).await;
    assert_eq!(receiver.tree(), DELEGATED);

    let chat = receiver.span("chat scripted");
    let usage = [
        "input_tokens",
        "cache_read.input_tokens",
        "output_tokens",
        "cost",
    ];
    let usage = usage.map(|name| attribute(&chat, &format!("gen_ai.usage.{name}")));
    assert_eq!(
        usage,
        [json!("1000"), json!("400"), json!("100"), json!(0.0045)]
    );
    assert_eq!(
        attribute(&chat, "gen_ai.conversation.id"),
        receipt.run().as_str()
    );
    assert_eq!(
        attribute(receiver.spans().last().unwrap(), "harness.run.status"),
        "verified"
    );

    let total = |name| {
        receiver
            .points(name)
            .iter()
            .map(|point| point["sum"].as_f64().unwrap())
            .sum::<f64>()
    };
    assert_eq!(
        (total("gen_ai.client.token.usage"), receipt.usage().tokens),
        (6600.0, 6600)
    );
    assert!((total("harness.request.cost") - receipt.usage().cost.as_dollars()).abs() < 1e-9);
    let points = receiver.points("gen_ai.client.token.usage");
    let input = points
        .iter()
        .find(|point| attribute(point, "gen_ai.token.type") == "input")
        .unwrap();
    assert_eq!(
        (&input["explicitBounds"][5], &input["bucketCounts"][5]),
        (&json!(1024.0), &json!("6"))
    );
}

#[tokio::test]
async fn content_is_sent_only_when_asked_for_and_secrets_never() {
    let sent = async |variables| {
        let receiver = Receiver::start();
        delegate(&receiver.otel(variables)).await;
        (format!("{:?}", receiver.requests()), receiver)
    };
    let (plain, _) = sent(&[]).await;
    assert!(
        plain.contains("execute_tool lookup") && !plain.contains("private"),
        "{plain}"
    );

    let (full, receiver) =
        sent(&[("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")]).await;
    for what in [
        "objective",
        "instructions",
        "task",
        "note",
        "result",
        "answer",
        "evidence",
    ] {
        assert!(full.contains(&format!("private {what}")), "{what}");
    }
    assert!(!full.contains("hunter2"));
    let input = attribute(&receiver.span("chat scripted"), "gen_ai.input.messages");
    let input: Value = serde_json::from_str(input.as_str().unwrap()).unwrap();
    assert!(
        input[0]["parts"][0]["content"]
            .as_str()
            .unwrap()
            .starts_with("private objective")
    );
}

#[tokio::test]
async fn a_run_that_another_process_resumes_goes_on_in_its_trace() {
    let receiver = Receiver::start();
    let store = MemoryStore::default();
    let process = |parent, child: harness_core::Builder| {
        let otel = receiver.otel(&[]);
        let child = child
            .tool(order_tool("refund", Risk::External))
            .build()
            .unwrap();
        let parent = agent([parent]).tool(SubAgent::new("clerk", "Handles orders").harness(child));
        (
            parent
                .store(store.clone())
                .tracer(otel.tracer())
                .build()
                .unwrap(),
            otel,
        )
    };
    let (first, otel) = process(
        Reply::call("clerk", json!({"objective": "Refund"})),
        agent([call("refund")]),
    );
    let waiting = first.run("Have it refunded").await.unwrap();
    drop(otel);

    let (second, otel) = process("Done".into(), agent(["Refunded".into()]));
    second
        .answer(waiting.run(), waiting.waiting_for()[0].id, Answer::Approve)
        .await
        .unwrap();
    assert_eq!(
        second.resume(waiting.run()).await.unwrap().status(),
        Status::Unverified
    );
    drop(otel);
    let expected = "\
invoke_agent
  chat scripted
  wait approval
  execute_tool clerk
    invoke_agent
      chat scripted
      wait approval
      execute_tool refund
      chat scripted
  chat scripted
";
    assert_eq!(receiver.tree(), expected);
    assert_eq!(
        attribute(&receiver.span("wait approval"), "harness.wait.answer"),
        "approved"
    );
}

#[tokio::test]
async fn each_turn_and_fork_is_a_trace_that_repeats_nothing() {
    let receiver = Receiver::start();
    let otel = receiver.otel(&[]);
    let harness = agent([call("lookup"), "One".into(), "Two".into(), "Forked".into()]);
    let harness = harness
        .tool(order_tool("lookup", Risk::Read))
        .tracer(otel.tracer())
        .build()
        .unwrap();
    harness
        .run("Go")
        .id("a")
        .limits(Limits::default().steps(1))
        .await
        .unwrap();
    harness.resume("a").limits(Limits::default()).await.unwrap();
    harness.send("a", "Again").await.unwrap();
    harness.fork("a", 2).await.unwrap();
    otel.flush().unwrap();
    let first = "invoke_agent !limit_steps\n  chat scripted\n  execute_tool lookup\n";
    assert_eq!(
        receiver.tree(),
        first.to_owned() + &"invoke_agent\n  chat scripted\n".repeat(3)
    );
}

#[tokio::test]
async fn a_failed_request_is_a_span_of_its_own() {
    let receiver = Receiver::start();
    let otel = receiver.otel(&[]);
    let busy = ModelError::new(ModelErrorKind::RateLimit, "private complaint");
    let model = Scripted::from_fn(move |attempt, _| {
        if attempt == 0 {
            Err(busy.clone())
        } else {
            Ok("Hi".into())
        }
    });
    Harness::builder(model)
        .tracer(otel.tracer())
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    otel.flush().unwrap();
    assert_eq!(
        receiver.tree(),
        "invoke_agent\n  chat scripted !rate_limit\n  chat scripted\n"
    );
    assert_eq!(
        receiver.spans()[0]["status"],
        json!({"code": 2, "message": ""})
    );
}

#[tokio::test]
async fn a_turn_that_a_strategy_stops_names_that_cause_and_not_its_words() {
    let receiver = Receiver::start();
    let otel = receiver.otel(&[]);
    let model = Scripted::new([Reply::call("missing", json!({})), Reply::text("Hi")]);
    let builder = Harness::builder(model).strategy(strategy(|_| Move::stop("private reason")));
    builder
        .tracer(otel.tracer())
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    otel.flush().unwrap();
    assert_eq!(
        attribute(&receiver.span("invoke_agent"), "error.type"),
        "strategy"
    );
    assert!(!format!("{:?}", receiver.requests()).contains("private reason"));
}

#[tokio::test]
async fn a_run_joins_its_callers_trace() {
    let receiver = Receiver::start();
    let trace = "0123456789abcdef0123456789abcdef";
    let parent = "00000000000000a1";
    let otel = receiver.otel(&[]);
    let harness = agent(["Hello".into()])
        .tracer(otel.tracer())
        .build()
        .unwrap();
    harness
        .run("Go")
        .note(
            harness_otel::TRACEPARENT,
            json!(format!("00-{trace}-{parent}-01")),
        )
        .await
        .unwrap();
    otel.flush().unwrap();
    assert_eq!(receiver.span("invoke_agent")["parentSpanId"], parent);
    assert_eq!(receiver.span("chat scripted")["traceId"], trace);
}

#[tokio::test]
async fn checks_are_named_by_the_amended_contract() {
    let receiver = Receiver::start();
    let otel = receiver.otel(&[]);
    let mut builder = agent(["One".into(), "Two".into()]).tracer(otel.tracer());
    for kind in ["old", "new", "extra"] {
        builder = builder.verifier(kind, check(|(): ()| async { true }));
    }
    let harness = builder.build().unwrap();
    harness
        .run(Contract::new("Go").done_when("old"))
        .id("a")
        .await
        .unwrap();
    harness
        .send("a", "Again")
        .amend(Contract::new("Go").done_when("new").done_when("extra"))
        .await
        .unwrap();
    otel.flush().unwrap();
    let tree = receiver.tree();
    assert!(
        tree.ends_with("  chat scripted\n  check new\n  check extra\n"),
        "{tree}"
    );
}
