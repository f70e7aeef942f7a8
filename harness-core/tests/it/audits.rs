//! What stored runs come to, and what a harness is made of.

use harness_core::{
    Answer, Contract, Harness, Limits, Risk, SubAgent, ToolError,
    audit::{Audit, Class, Remedy},
    check,
    checkup::{Checkup, Question},
    json,
    model::{Price, Reply, Usage},
    store::Query,
    testing::{self, Scripted},
    tool,
};

use crate::support::*;

async fn audit(harness: &Harness) -> Audit {
    Audit::of(harness, Query::default()).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn each_failure_gets_its_class_run_and_step() {
    let decided = json!({"decisions": [{"decision": "use cents", "reason": "no rounding"}]});
    let script = [
        call("find", 1),
        Reply::call("look", json!({"id": "one"})),
        call("look", 1),
        call("ship", 1),
        call("crash", 1),
        Reply::call("update_state", decided),
        done(),
        call("look", 2),
        call("look", 2),
        call("look", 2),
        call("look", 2),
        call("look", 2),
    ];
    let failing = |name, error: ToolError| {
        tool(name, "Fails", move |_: Order| {
            std::future::ready(Err::<(), _>(error.clone()))
        })
        .risk(Risk::Read)
    };
    let look = tool("look", "Looks", |_: Order| async { "seen" }).risk(Risk::Read);
    let harness = Harness::builder(Scripted::new([script.clone(), script].concat()))
        .tool(failing(
            "find",
            ToolError::missing("there is no such order"),
        ))
        .tool(failing("crash", ToolError::not_done("it broke")))
        .tool(look)
        .tool(Log::default().tool("ship", Risk::External))
        .verifier("shipped", check(|(): ()| async { false }))
        .approver(|_| async { Some(Answer::reject("not today").by("ada")) })
        .work_state()
        .build()
        .unwrap();
    let contract = Contract::new("Ship").done_when("shipped");
    harness.run(contract.clone()).id("a").await.unwrap();
    let once = audit(&harness).await;
    assert!(
        once.findings
            .iter()
            .all(|it| !it.recurs_after(0) && it.class != Class::LostDecision)
    );
    harness.run(contract).id("b").await.unwrap();

    let audit = audit(&harness).await;
    let found: Vec<_> = audit
        .findings
        .iter()
        .map(|it| (it.class, it.subject.to_string(), it.occurrences[0].step))
        .collect();
    let expected = [
        (Class::MissingContext, "find", 1),
        (Class::WrongTool, "look", 2),
        (Class::BadResult, "shipped", 7),
        (Class::Loop, "look", 10),
        (Class::UnsafeAction, "ship", 4),
        (Class::LostDecision, "use cents", 6),
        (Class::Unknown, "crash", 5),
    ];
    assert_eq!(
        found,
        expected.map(|(class, subject, step)| (class, subject.to_owned(), step))
    );
    assert!(
        audit
            .findings
            .iter()
            .all(|finding| finding.runs_after(0) == 2)
    );
    assert_eq!(
        audit.findings[1].remedy,
        Some(Remedy::Call("look".into(), json!({"id": 1})))
    );
    assert_eq!(
        audit.findings[4].occurrences[0].refused_by.as_deref(),
        Some("ada")
    );
    assert_eq!(
        (
            audit.runs["stopped"],
            audit.tools["look"].calls,
            audit.tools["look"].failed
        ),
        (2, 14, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn what_a_fork_copied_and_a_sub_agent_spent_counts_once() {
    let script = [
        Reply::call("delegate", json!({"objective": "Help"})),
        call("nothing", 1),
        done(),
        done(),
        done(),
    ];
    let script = script.map(|mut reply| {
        reply.usage = Some(Usage {
            input: 300,
            cache_read: 700,
            output: 10,
            ..Usage::default()
        });
        reply
    });
    let model = Scripted::new(script).price(Price::per_million(1.0, 100.0));
    let harness = Harness::builder(model)
        .tool(SubAgent::new("delegate", "Hand over"))
        .build()
        .unwrap();
    harness.run("Work").id("a").await.unwrap();
    harness.fork("a", 2).await.unwrap();

    let audit = audit(&harness).await;
    assert_eq!(
        (
            audit.runs["unverified"],
            audit.steps,
            audit.tools["delegate"].calls
        ),
        (2, 5, 1)
    );
    assert_eq!(
        (
            audit.usage.output,
            audit.cache_hits(),
            audit.cost.as_nanos()
        ),
        (50, 0.7, 10_000_000)
    );
    assert_eq!(audit.findings[0].occurrences.len(), 1);
}

#[test]
fn the_checklist_follows_the_parts() {
    let contract = Contract::new("Ship").done_when(harness_core::Criterion::optional("shipped"));
    let checkup =
        |builder: harness_core::Builder| Checkup::of(&builder.build().unwrap(), &contract).unwrap();
    let bare = checkup(testing::builder().limits(Limits::none()));
    let met: Vec<_> = bare
        .items
        .iter()
        .filter(|item| item.yes)
        .map(|item| item.question)
        .collect();
    assert_eq!(
        (bare.level(), met),
        (
            0,
            vec![Question::Success, Question::Permissions, Question::Undo]
        )
    );

    let shipping = testing::builder()
        .tool(Log::default().tool("ship", Risk::Reversible))
        .work_state();
    let fuller = checkup(shipping.verifier("shipped", check(|(): ()| async { true })));
    let met = [
        Question::Tools,
        Question::Decisions,
        Question::Evidence,
        Question::Bounds,
    ];
    assert!(met.into_iter().all(|question| fuller.is_met(question)));
    assert!(
        !fuller.is_met(Question::Permissions) && fuller.to_string().contains("no undo for `ship`")
    );
}
