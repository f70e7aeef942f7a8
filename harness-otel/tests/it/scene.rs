//! Runs for the tests to export. Every word of their content has `private` in it.

use harness_core::{
    Builder, Contract, Harness, Receipt, Risk, SubAgent, Tool, Verdict, check_with, json,
    model::{Price, Reply, Usage},
    testing::Scripted,
    tool,
};
use harness_otel::Otel;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    note: String,
}

pub fn order_tool(name: &str, risk: Risk) -> impl Tool {
    tool(name, "Acts on an order", |order: Order| async move {
        format!("private result of {}", order.note)
    })
    .risk(risk)
}

pub fn call(name: &str) -> Reply {
    Reply::call(name, json!({"note": "private note, key hunter2-hunter2"}))
}

/// Each reply uses 1,000 tokens of input, 400 of them cached, and 100 of output: $0.0045.
pub fn agent<const N: usize>(replies: [Reply; N]) -> Builder {
    let usage = Usage {
        input: 600,
        cache_read: 400,
        output: 100,
        ..Usage::default()
    };
    let model = Scripted::new(replies.map(|reply| reply.with_usage(usage)))
        .price(Price::per_million(3.0, 15.0));
    Harness::builder(model).secret("hunter2-hunter2")
}

pub const DELEGATED: &str = "\
invoke_agent
  check reviewed
  chat scripted
  execute_tool research
    invoke_agent
      chat scripted
      execute_tool lookup
      chat scripted
  chat scripted
  execute_tool unknown !unknown_tool
  chat scripted
  check reviewed
    chat scripted
";

/// A sub-agent, a call to no tool, and a check that asks a model: six requests in all.
pub async fn delegate(otel: &Otel) -> Receipt {
    let child =
        agent([call("lookup"), "private finding".into()]).tool(order_tool("lookup", Risk::Read));
    let reviewed = check_with(
        |_: String, work: harness_core::verify::Candidate| async move {
            if work.answer().is_none() {
                return Verdict::fail("private evidence");
            }
            let reviewer = Harness::builder(work.cx().model()).build().unwrap();
            Verdict::pass(
                reviewer
                    .run("private review")
                    .await
                    .unwrap()
                    .answer()
                    .unwrap(),
            )
        },
    );
    let task = Reply::call("research", json!({"objective": "private task"}));
    let harness = agent([
        task,
        call("private_tool"),
        "private answer".into(),
        "private verdict".into(),
    ])
    .instructions("private instructions")
    .tool(SubAgent::new("research", "Looks into things").harness(child.build().unwrap()))
    .verifier("reviewed", reviewed)
    .tracer(otel.tracer());
    let contract = Contract::new("private objective").done_when(("reviewed", "private argument"));
    harness.build().unwrap().run(contract).await.unwrap()
}

pub async fn greet(otel: &Otel) {
    agent(["Hello".into()])
        .tracer(otel.tracer())
        .build()
        .unwrap()
        .run("Greet")
        .await
        .unwrap();
}
