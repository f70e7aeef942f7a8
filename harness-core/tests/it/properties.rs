//! Whatever the model replies, and whenever the run is dropped, the promises hold.
//! The model and the tools keep their own books, so the engine is never its own witness.

use std::sync::{Arc, Mutex};

use harness_core::{
    Answer, Contract, Decision, Harness, Limits, Money, Receipt, Risk, Status,
    approval::Need,
    check,
    model::{Call, ModelError, ModelErrorKind, Part, Price, Reply, Usage},
    policy,
    testing::Scripted,
    tool,
};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};

use crate::support::*;

/// What really happened, in order.
#[derive(Clone, Debug, PartialEq)]
enum Fact {
    Ran(&'static str, u64),
    Checked(u64, bool),
    Approved(u64),
    DidNotHappen(u64),
    Billed(Usage, bool),
}

#[derive(Clone, Debug)]
struct Case {
    /// Each reply, and the hundredths of its allowance and of its input's bound that it uses.
    replies: Vec<(Result<Reply, ModelErrorKind>, u64)>,
    limits: Limits,
    /// After how many milliseconds each attempt to drive the run is dropped, and what a person then says.
    attempts: Vec<(u64, bool)>,
}

const TOOLS: [(&str, Risk); 5] = [
    ("look", Risk::Read),
    ("fix", Risk::Reversible),
    ("spoil", Risk::Reversible),
    ("send", Risk::External),
    ("wipe", Risk::Irreversible),
];

fn reply() -> impl Strategy<Value = Result<Reply, ModelErrorKind>> {
    let name = prop::sample::select(vec![
        "look", "fix", "fix", "spoil", "send", "send", "wipe", "nope",
    ]);
    let args = prop_oneof![
        8 => (0..6u64).prop_map(|id| format!(r#"{{"id":{id}}}"#)),
        1 => prop::sample::select(vec![r#"{"id":1"#, r#"{"id":1,"x":1}"#, ""]).prop_map(String::from),
    ];
    let calls = prop::collection::vec(
        (name, args).prop_map(|(name, args)| Part::Call(Call::new(name, args))),
        1..4,
    );
    prop_oneof![
        10 => (calls, 0..12).prop_map(|(calls, n)| Ok(if n == 0 { Reply::new(calls).cut_off() } else { Reply::new(calls) })),
        5 => Just(Ok(done())),
        1 => Just(Ok(Reply::default())),
        1 => prop::sample::select(vec![ModelErrorKind::BrokenStream, ModelErrorKind::RateLimit]).prop_map(Err),
    ]
}

fn case() -> impl Strategy<Value = Case> {
    let limits = (
        1..30u64,
        5000..150_000u64,
        1..60u64,
        1..5u64,
        0..4u64,
        50..4000u64,
    )
        .prop_map(|(s, t, c, v, d, ms)| {
            let limits = Limits::none()
                .steps(s)
                .tokens(t)
                .cost(Money::cents(c))
                .verifications(v)
                .destructive(d);
            limits.time(std::time::Duration::from_millis(ms))
        });
    let attempts = prop::collection::vec((1..200u64, any::<bool>()), 0..12);
    (
        prop::collection::vec((reply(), 0..=100u64), 0..16),
        limits,
        attempts,
    )
        .prop_map(|(replies, limits, attempts)| Case {
            replies,
            limits,
            attempts,
        })
}

fn price() -> Price {
    Price {
        cache_write: Some(Money::dollars(3.75)),
        ..Price::per_million(3.0, 15.0)
    }
}

async fn play(case: &Case) -> (Receipt, Vec<Fact>, Scripted) {
    let (facts, files) = (Arc::new(Mutex::new(Vec::new())), Files::default());
    let (replies, bills) = (case.replies.clone(), facts.clone());
    let model = Scripted::from_fn(move |index, request| {
        let (reply, share) = replies.get(index).cloned().unwrap_or((Ok(done()), 1));
        let input = (request.input_bound() * share).div_ceil(100);
        let usage = Usage {
            cache_write: input,
            output: u64::from(request.max_output) * share / 100,
            ..Usage::default()
        };
        if reply != Err(ModelErrorKind::RateLimit) {
            bills
                .lock()
                .unwrap()
                .push(Fact::Billed(usage, reply.is_ok()));
        }
        reply
            .map(|reply| reply.with_usage(usage))
            .map_err(|kind| ModelError::new(kind, "no"))
    });
    let model = model.price(price());
    let mut builder = Harness::builder(model.clone())
        .workspace(files.clone())
        .limits(case.limits);
    for (name, risk) in TOOLS {
        let (facts, files) = (facts.clone(), files.clone());
        let act = move |order: Order| {
            facts.lock().unwrap().push(Fact::Ran(name, order.id));
            if risk == Risk::Reversible {
                files.set("main", name);
            }
            tokio::time::sleep(std::time::Duration::from_millis(10))
        };
        builder = builder.tool(tool(name, "", act).risk(risk));
    }
    let checks = facts.clone();
    let fixed = check(move |number: u64| {
        let passes = number == 2 || files.get("main").as_deref() == Some("fix");
        checks.lock().unwrap().push(Fact::Checked(number, passes));
        async move {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            passes
        }
    });
    let not_three = policy(|call| {
        if call.args["id"] == 3 {
            Decision::deny("no")
        } else {
            Decision::Abstain
        }
    });
    let harness = builder
        .verifier("fixed", fixed)
        .policy(not_three)
        .build()
        .unwrap();

    let mut run = harness
        .run(
            Contract::new("Fix")
                .done_when(("fixed", 1))
                .done_when(("fixed", 2)),
        )
        .id("r");
    for (millis, yes) in &case.attempts {
        let _ = tokio::time::timeout(std::time::Duration::from_millis(*millis), run).await;
        for request in harness.receipt("r").await.unwrap().waiting_for() {
            let id = request.arguments["id"].as_u64().unwrap();
            let (answer, fact) = match (request.kind, yes) {
                (Need::Approval, true) => (Answer::Approve, Some(Fact::Approved(id))),
                (Need::Approval, false) => (Answer::reject("no"), None),
                (_, true) => (Answer::Happened, None),
                (_, false) => (
                    Answer::DidNotHappen,
                    (&*request.subject == "send").then_some(Fact::DidNotHappen(id)),
                ),
            };
            if harness.answer("r", request.id, answer).await.is_ok() {
                facts.lock().unwrap().extend(fact);
            }
        }
        run = harness.resume("r");
    }
    let receipt = run.await.unwrap();
    assert_eq!(
        harness
            .replay(&harness.journal("r").await.unwrap())
            .await
            .unwrap(),
        None
    );
    assert_eq!(
        harness.receipt("r").await.unwrap(),
        receipt,
        "the receipt is a view of the journal"
    );
    let facts = facts.lock().unwrap().clone();
    (receipt, facts, model)
}

/// Checks `holds` on seeded cases, and that enough of them were `telling` for that to mean something.
fn for_all(holds: impl Fn(&Case, &Receipt, &[Fact], &Scripted) -> bool) {
    let config = Config {
        cases: 400,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    };
    let telling = std::cell::Cell::new(0);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let outcome = TestRunner::new(config).run(&case(), |case| {
        let (receipt, facts, model) = runtime.block_on(play(&case));
        telling.set(telling.get() + u32::from(holds(&case, &receipt, &facts, &model)));
        Ok(())
    });
    outcome.unwrap();
    assert!(
        telling.get() >= 20,
        "only {} cases put the property to the test",
        telling.get()
    );
}

#[test]
fn no_run_ends_verified_without_fresh_evidence() {
    for_all(|_, receipt, facts, _| {
        let change = facts
            .iter()
            .rposition(|fact| matches!(fact, Fact::Ran(tool, _) if *tool != "look"));
        let since = &facts[change.unwrap_or(0)..];
        let proved =
            since.contains(&Fact::Checked(1, true)) && since.contains(&Fact::Checked(2, true));
        assert!(proved || receipt.status() != Status::Verified);
        receipt.status() == Status::Verified
    });
}

#[test]
fn no_denied_invalid_or_unapproved_call_runs_and_no_approval_is_used_twice() {
    for_all(|_, _, facts, _| {
        let mut permits = Vec::new();
        for fact in facts {
            match fact {
                Fact::Approved(id) | Fact::DidNotHappen(id) => permits.push(*id),
                Fact::Ran("send", id) => assert_eq!(permits.pop(), Some(*id)),
                Fact::Ran(tool, id) => assert!(*tool != "wipe" && ![0, 3].contains(id)),
                _ => {}
            }
        }
        facts
            .iter()
            .any(|fact| matches!(fact, Fact::Ran("send", _)))
    });
}

#[test]
fn no_run_passes_a_limit() {
    for_all(|Case { limits, .. }, receipt, facts, _| {
        let count = |counts: fn(&Fact) -> bool| {
            Some(facts.iter().filter(|fact| counts(fact)).count() as u64)
        };
        let bills = || {
            facts.iter().filter_map(|fact| {
                if let Fact::Billed(usage, _) = fact {
                    Some(usage)
                } else {
                    None
                }
            })
        };
        assert!(count(|fact| matches!(fact, Fact::Billed(_, true))) <= limits.steps);
        assert!(Some(bills().map(Usage::total).sum()) <= limits.tokens);
        assert!(Some(bills().map(|usage| price().cost(usage)).sum()) <= limits.cost);
        let sent = count(|fact| matches!(fact, Fact::Ran("send", _))).unwrap();
        assert!(
            Some(sent.saturating_sub(count(|fact| matches!(fact, Fact::DidNotHappen(_))).unwrap()))
                <= limits.destructive
        );
        assert!(Some(receipt.usage().verifications) <= limits.verifications);
        // The timer fires on the millisecond after its deadline.
        assert!(u128::from(receipt.usage().time_ms) <= limits.time.unwrap().0.as_millis() + 1);
        receipt.status() == Status::Stopped
    });
}

#[test]
fn every_call_has_exactly_one_result_right_after_it() {
    for_all(|_, _, _, model| {
        let Some(request) = model.requests().pop() else {
            return false;
        };
        assert_paired(&request.messages);
        request.messages.len() > 4
    });
}
