//! What preconditions, policies and a tool's own view of a call decide before it runs.

use std::{
    future::{pending, ready},
    time::Duration,
};

use harness_core::{
    Answer, Context, Decision, Harness, Limits, Output, Policy, Proposal, Risk, Status, Tool,
    ToolError, ToolSpec, Value,
    approval::Need,
    async_trait,
    journal::Event,
    json, policy,
    store::MemoryStore,
    testing::{self, Kit, Scripted},
    tool,
    tool::{Effect, Hook, Target, Undo},
    tool_with,
};

use crate::support::*;

#[tokio::test]
async fn a_precondition_that_fails_has_had_no_effect_and_bad_arguments_are_called_so() {
    let refused = async |error: fn() -> ToolError| {
        let never =
            tool("t", "", |(): ()| async { "ran" }).require(move |(), _| ready(Err(error())));
        testing::call(never, "{}").await.text
    };
    assert_eq!(refused(|| ToolError::maybe_done("reset")).await, "reset");
    assert_has(
        refused(|| ToolError::invalid("odd")).await,
        "Not run. The arguments are wrong: odd",
    );
}

#[tokio::test(start_paused = true)]
async fn a_precondition_that_hangs_has_said_no() {
    let never = tool("t", "", |(): ()| async { "ran" }).require(|(), _| pending());
    assert_eq!(
        testing::call(never, "{}").await.text,
        "Not run: its precondition did not finish within 1m"
    );
}

#[tokio::test(start_paused = true)]
async fn a_hooks_own_time_is_added_only_for_the_tool_that_it_guards() {
    struct Slow;
    #[async_trait]
    impl Hook for Slow {
        fn guards(&self) -> Option<&str> {
            Some("guarded")
        }
        fn time_before(&self) -> Duration {
            secs(100)
        }
        async fn before(&self, _: &Proposal<'_>) -> Result<(), ToolError> {
            tokio::time::sleep(secs(90)).await;
            Ok(())
        }
    }
    let named = |name| tool(name, "", |(): ()| async { "ran" });
    let kit = Kit::new(
        testing::builder()
            .tool(named("guarded"))
            .tool(named("other"))
            .hook(Slow),
    )
    .await;
    assert_eq!(kit.call("guarded", "{}").await.text, "ran");
    assert_has(
        kit.call("other", "{}").await.text,
        "did not finish within 1m",
    );
}

#[tokio::test]
async fn a_precondition_can_put_a_question_to_a_person() {
    let asks = tool("t", "", |_: Order| async { "ran" }).require(|_, cx| {
        ready(
            cx.answer()
                .map(drop)
                .ok_or(ToolError::waiting("Which account?")),
        )
    });
    let model = Scripted::new([call("t", 1), done()]);
    let harness = allowing(&model, asks).build().unwrap();
    let receipt = harness.run("Go").await.unwrap();
    assert_eq!(
        (
            receipt.waiting_for()[0].kind,
            &*receipt.waiting_for()[0].reason
        ),
        (Need::Question, "Which account?")
    );
    answer(&harness, &receipt, Answer::reply("Savings")).await;
    assert_eq!(told(&model, 1), "ran");
}

/// Asks its question, unless it has an answer. Its identity is the first word.
struct Asks(&'static str);

#[async_trait]
impl Hook for Asks {
    fn identity(&self, _: &Proposal<'_>) -> String {
        self.0.split(' ').take(1).collect()
    }
    async fn before(&self, call: &Proposal<'_>) -> Result<(), ToolError> {
        call.cx.answer().map(drop).ok_or(ToolError::waiting(self.0))
    }
}

#[tokio::test]
async fn an_answer_goes_to_the_hook_that_asked_however_the_hooks_change_meanwhile() {
    let cases: [(&[_], &[_], &[_]); 4] = [
        (
            &["legal", "money"],
            &["legal", "money"],
            &["legal", "money"],
        ),
        (
            &["legal", "money"],
            &["money", "legal"],
            &["legal", "money"],
        ),
        (
            &["money in", "money out"],
            &["legal", "money in", "money out"],
            &["money in", "legal", "money out"],
        ),
        (
            &["money in", "money out"],
            &["money out"],
            &["money in", "money out"],
        ),
    ];
    for (before, after, expected) in cases {
        let (model, log, store) = (
            Scripted::new([call("t", 1), done()]),
            Log::default(),
            MemoryStore::default(),
        );
        let with = |hooks: &[&'static str]| {
            let builder = allowing(&model, log.tool("t", Risk::External)).store(store.clone());
            hooks
                .iter()
                .fold(builder, |builder, question| builder.hook(Asks(question)))
                .build()
                .unwrap()
        };
        let (mut receipt, mut asked) = (with(before).run("Go").await.unwrap(), Vec::new());
        while let Some(request) = receipt.waiting_for().first().filter(|_| asked.len() < 5) {
            asked.push(request.reason.to_string());
            receipt = answer(&with(after), &receipt, Answer::reply("Yes")).await;
        }
        assert_eq!(asked, expected);
        assert_eq!(log.all(), [1]);
    }
}

#[tokio::test]
async fn a_hook_asks_again_when_the_files_have_changed_since_its_answer() {
    for (change, asks_again) in [
        ("nothing", false),
        ("a person's edit", true),
        ("an undo", true),
    ] {
        struct OnlyT;
        #[async_trait]
        impl Hook for OnlyT {
            async fn before(&self, call: &Proposal<'_>) -> Result<(), ToolError> {
                if call.tool == "t" {
                    Asks("legal").before(call).await
                } else {
                    Ok(())
                }
            }
        }
        let (files, log, model) = (
            Files::default(),
            Log::default(),
            [write("post", "ours"), call("t", 1), done()],
        );
        let harness = Harness::builder(Scripted::new(model))
            .tool(files.tool())
            .tool(log.tool("t", Risk::External));
        let harness = harness
            .workspace(files.clone())
            .hook(OnlyT)
            .build()
            .unwrap();
        let approval = answer(
            &harness,
            &harness.run("Go").id("r").await.unwrap(),
            Answer::Approve,
        )
        .await;
        match change {
            "a person's edit" => files.set("post", "theirs"),
            "an undo" => drop(harness.undo("r").await.unwrap()),
            _ => {}
        }
        let receipt = answer(&harness, &approval, Answer::Approve).await;
        let waits = receipt
            .waiting_for()
            .iter()
            .any(|request| request.to_string().contains("workspace changed"));
        assert_eq!(
            (waits, log.all().is_empty()),
            (asks_again, asks_again),
            "after {change}"
        );
    }
}

/// A harness whose tool `t` needs approval, and before that consent for its hook or for itself.
fn consenting(by_hook: bool, files: &Files) -> (Harness, Scripted, Log) {
    fn agreed(cx: &Context) -> Result<(), ToolError> {
        match cx.answer() {
            Some(Answer::Approve) => Ok(()),
            Some(refusal) => Err(ToolError::denied(format!("{refusal:?}"))),
            None => Err(ToolError::needs_consent("May it?")),
        }
    }
    struct Gate(bool);
    #[async_trait]
    impl Hook for Gate {
        async fn before(&self, call: &Proposal<'_>) -> Result<(), ToolError> {
            if self.0 { agreed(call.cx) } else { Ok(()) }
        }
    }
    let (model, log) = (Scripted::new([call("t", 1), done()]), Log::default());
    let ran = log.clone();
    let asks = tool("t", "", move |order: Order| {
        ready(ran.push(order.id).to_string())
    })
    .require(move |_, cx| ready(if by_hook { Ok(()) } else { agreed(&cx) }));
    let builder = Harness::builder(model.clone())
        .tool(asks)
        .hook(Gate(by_hook))
        .workspace(files.clone());
    (builder.build().unwrap(), model, log)
}

#[tokio::test]
async fn consent_outlasts_neither_a_cancel_nor_other_arguments() {
    for by_hook in [true, false] {
        let (harness, _, log) = consenting(by_hook, &Files::default());
        let first = harness.run("Go").id("r").await.unwrap().waiting_for()[0].id;
        harness.cancel("r").await.unwrap();
        assert_has(
            harness
                .answer("r", first, Answer::Approve)
                .await
                .unwrap_err(),
            "is not open",
        );
        let approval = answer(
            &harness,
            &harness.resume("r").await.unwrap(),
            Answer::Approve,
        )
        .await;
        assert_eq!(approval.waiting_for()[0].kind, Need::Approval);

        harness.cancel("r").await.unwrap();
        let again = harness.resume("r").await.unwrap();
        assert_eq!(again.waiting_for()[0].kind, Need::Consent);
        let approval = answer(&harness, &again, Answer::Approve).await;
        let edited = answer(&harness, &approval, Answer::ApproveWith(json!({"id": 2}))).await;
        assert_eq!(
            (edited.waiting_for()[0].kind, log.all()),
            (Need::Consent, vec![])
        );
        answer(&harness, &edited, Answer::Approve).await;
        assert_eq!(log.all(), [2]);
    }
}

#[tokio::test]
async fn a_cancel_leaves_a_question_and_a_word_on_what_was_done_as_they_are() {
    let mut acted = ToolError::needs_consent("Keep it?");
    acted.effect = Effect::Happened;
    for (question, said) in [
        (ToolError::waiting("Which?"), Answer::reply("Savings")),
        (acted, Answer::Approve),
    ] {
        let asks = move |_: Order, cx: Context| {
            ready(
                cx.answer()
                    .map(|it| format!("{it:?}"))
                    .ok_or(question.clone()),
            )
        };
        let model = Scripted::new([call("t", 1), done()]);
        let harness = allowing(&model, tool_with("t", "", asks)).build().unwrap();
        let request = harness.run("Go").id("r").await.unwrap().waiting_for()[0].id;
        harness.cancel("r").await.unwrap();
        harness.answer("r", request, said.clone()).await.unwrap();
        harness.cancel("r").await.unwrap();
        assert_eq!(
            harness.resume("r").await.unwrap().status(),
            Status::Unverified
        );
        assert_has(
            told(&model, 1),
            if said == Answer::Approve {
                "Approve"
            } else {
                "Savings"
            },
        );
    }
}

#[tokio::test]
async fn a_change_before_any_answer_is_not_given_as_the_reason_for_asking() {
    let files = Files::default();
    let (harness, ..) = consenting(true, &files);
    harness.run("Go").id("r").await.unwrap();
    harness.cancel("r").await.unwrap();
    files.set("post", "edited");
    assert_eq!(
        harness.resume("r").await.unwrap().waiting_for()[0].preview,
        None
    );
}

#[tokio::test]
async fn a_no_to_a_hook_stands_though_the_files_change() {
    let files = Files::default();
    let (harness, model, _) = consenting(true, &files);
    let receipt = harness.run("Go").await.unwrap();
    files.set("post", "edited");
    answer(&harness, &receipt, Answer::reject("too early")).await;
    assert_has(told(&model, 1), "too early");
}

#[tokio::test]
async fn consent_is_a_yes_or_a_no_and_with_nobody_there_a_no() {
    let asks = || {
        let agreed = |cx: Context| match cx.answer() {
            Some(answer) => Ok(format!("{answer:?}")),
            None => Err(ToolError::needs_consent("Keep it?")),
        };
        let model = Scripted::new([call("t", 1), done()]);
        (
            allowing(
                &model,
                tool_with("t", "", move |_: Order, cx| ready(agreed(cx))),
            ),
            model,
        )
    };
    let harness = asks().0.build().unwrap();
    let receipt = harness.run("Go").id("r").await.unwrap();
    let request = &receipt.waiting_for()[0];
    assert_eq!(
        (request.to_string().as_str(), receipt.changed().len()),
        (r#"[1] approve t {"id":1}: Keep it?"#, 0)
    );
    assert_has(
        harness
            .answer("r", request.id, Answer::reply("yes"))
            .await
            .unwrap_err(),
        "approve it or reject it",
    );
    let (builder, model) = asks();
    builder
        .unattended()
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_has(told(&model, 1), "Reject");
}

#[tokio::test]
async fn a_precondition_that_asks_cannot_spare_the_call_its_policies_by_claiming_an_effect() {
    let mut question = ToolError::waiting("Which account?");
    question.effect = Effect::Happened;
    let asks = tool("t", "", |_: Order| async { "ran" })
        .require(move |_, cx| ready(cx.answer().map(drop).ok_or(question.clone())));
    let model = Scripted::new([call("t", 1), done()]);
    let harness = allowing(&model, asks)
        .policy(policy(|_| Decision::deny("closed")))
        .build()
        .unwrap();
    answer(
        &harness,
        &harness.run("Go").await.unwrap(),
        Answer::reply("Savings"),
    )
    .await;
    assert_has(told(&model, 1), "closed");
}

/// Only tightens. With no decision, it never answers.
struct Floor(Option<Decision>);

#[async_trait]
impl Policy for Floor {
    async fn decide(&self, _: &Proposal<'_>) -> Decision {
        let Some(decision) = self.0.clone() else {
            return pending().await;
        };
        decision
    }

    fn only_tightens(&self) -> bool {
        true
    }
}

#[tokio::test]
async fn a_policy_that_only_tightens_can_ask_or_deny_but_never_lifts_the_ladder() {
    let decide = async |said, risk| {
        testing::decide(
            Floor(Some(said)),
            Log::default().tool("t", risk),
            r#"{"id":1}"#,
        )
        .await
    };
    assert_eq!(
        decide(Decision::ask("why"), Risk::Read).await,
        Decision::ask("why")
    );
    assert_eq!(
        decide(Decision::deny("no"), Risk::External).await,
        Decision::deny("no")
    );
    assert_eq!(
        decide(Decision::ask("why"), Risk::External).await,
        Decision::ask("why")
    );
    assert!(matches!(
        decide(Decision::Allow, Risk::External).await,
        Decision::Ask(_)
    ));
    assert!(matches!(
        decide(Decision::ask("why"), Risk::Irreversible).await,
        Decision::Deny(_)
    ));
}

#[tokio::test(start_paused = true)]
async fn a_call_does_not_run_when_time_ends_before_a_policy_has_answered() {
    let log = Log::default();
    let harness = allowing(&tireless("t"), log.tool("t", Risk::Read))
        .policy(Floor(None))
        .build()
        .unwrap();
    let receipt = harness
        .run("Go")
        .limits(Limits::default().time(secs(5)))
        .await
        .unwrap();
    assert_eq!((receipt.status(), log.all()), (Status::Stopped, vec![]));
}

/// It rates order 1 a read, leaves order 2 to its spec, and panics over any other.
struct Rates;

#[async_trait]
impl Tool for Rates {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Order>("t", "").undo(Undo::Tool)
    }

    async fn call(&self, _: &Value, _: &Context) -> Result<Output, ToolError> {
        Ok(Output::text("ran"))
    }

    fn risk_of(&self, args: &Value) -> Option<Risk> {
        [None, Some(Risk::Read), None][args["id"].as_u64()? as usize]
    }

    fn targets(&self, args: &Value, _: &Context) -> Vec<Target> {
        vec![Target::Host(args["id"].to_string())]
    }
}

#[tokio::test]
async fn policies_see_what_a_tool_says_of_a_call_and_one_that_panics_over_it_is_taken_at_its_worst()
{
    let tells = |call: &Proposal| {
        Decision::deny(format!(
            "{:?} {:?} {:?}",
            call.risk,
            call.undo(),
            call.targets()
        ))
    };
    let kit = Kit::new(testing::builder().tool(Rates).policy(policy(tells))).await;
    for (id, risk) in [(1, "Read"), (2, "External"), (3, "Irreversible")] {
        assert_eq!(
            kit.decide("t", json!({ "id": id })).await,
            Decision::deny(format!("{risk} Tool [Host(\"{id}\")]"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn sixteen_reads_run_at_once_and_no_more() {
    for (reads, seconds) in [(16, 1), (17, 2)] {
        let reply = (2..=reads).fold(call("t", 1), |reply, id| {
            reply.and_call("t", json!({ "id": id }))
        });
        let harness = allowing(
            &Scripted::new([reply, done()]),
            Log::default().slow_tool("t", Risk::Read, secs(1)),
        );
        assert_eq!(
            harness
                .build()
                .unwrap()
                .run("Go")
                .await
                .unwrap()
                .usage()
                .time_ms
                / 1000,
            seconds
        );
    }
}

#[tokio::test]
async fn the_digest_of_a_refused_call_is_exact_as_a_json_number() {
    let harness = allowing(&tireless("unknown"), Rates)
        .limits(Limits::default().steps(5))
        .build()
        .unwrap();
    harness.run("Go").id("r").await.unwrap();
    let digest = |event| {
        if let Event::CallFinished(end) = event {
            Some(end.digest)
        } else {
            None
        }
    };
    let largest = harness
        .journal("r")
        .await
        .unwrap()
        .into_iter()
        .filter_map(|record| digest(record.event))
        .max();
    assert!(largest.unwrap() < 1 << 53);
}

#[tokio::test]
async fn a_change_while_the_hooks_run_withdraws_their_answer_and_a_second_refuses_the_call() {
    /// A slow check, during these runs of which a file changes.
    struct Slow(Files, Log, &'static [usize]);
    #[async_trait]
    impl Hook for Slow {
        async fn before(&self, _: &Proposal<'_>) -> Result<(), ToolError> {
            self.1.push(0);
            if let Some(run) = self.2.iter().find(|run| **run == self.1.all().len()) {
                self.0.set("post", &run.to_string());
            }
            Ok(())
        }
    }
    for (changes, asks, ran) in [(&[][..], 1, 1), (&[2], 2, 1), (&[1, 2, 3, 4, 5, 6], 2, 0)] {
        let (model, log, files) = (
            Scripted::new([call("t", 1), done()]),
            Log::default(),
            Files::default(),
        );
        let (builder, asked) = (
            allowing(&model, log.tool("t", Risk::External)).workspace(files.clone()),
            Log::default(),
        );
        let person = asked.clone();
        let builder =
            builder.approver(move |_| ready((person.push(0) < 9).then(|| Answer::reply("Yes"))));
        let harness = builder
            .hook(Slow(files, Log::default(), changes))
            .hook(Asks("Publish?"))
            .build()
            .unwrap();
        assert_eq!(
            harness.run("Go").await.unwrap().status(),
            Status::Unverified
        );
        assert_eq!(
            (asked.all().len(), log.all().len()),
            (asks, ran),
            "{changes:?}"
        );
        assert_eq!(
            told(&model, 1).contains("the workspace changed again"),
            ran == 0
        );
    }
}
