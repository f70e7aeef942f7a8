use harness_core::{
    Answer, Context, Contract, Decision, Harness, Limits, Pending, Receipt, Risk, StateStore,
    Status, ToolError, approval::Need, journal::Event, json, model::Reply, policy, store::Mail,
    testing::Scripted, tool, tool_with,
};

use crate::{disk::Disk, support::*};

async fn waiting(replies: Vec<Reply>) -> (Harness, Log, Scripted, Receipt) {
    let (log, model) = (Log::default(), Scripted::new(replies));
    let unlucky = policy(|call| {
        if call.args["id"] == 13 {
            Decision::deny("unlucky")
        } else {
            Decision::Abstain
        }
    });
    let harness = Harness::builder(model.clone())
        .tool(log.tool("refund", Risk::External))
        .policy(unlucky);
    let harness = harness
        .tool(log.tool("edit", Risk::Reversible))
        .build()
        .unwrap();
    let receipt = harness.run("Refund").await.unwrap();
    assert_eq!(receipt.status(), Status::Waiting);
    (harness, log, model, receipt)
}

#[tokio::test]
async fn an_approval_is_good_once_and_a_finished_sibling_does_not_run_again() {
    let reply = call("edit", 1)
        .and_call("refund", json!({"id": 7}))
        .and_call("refund", json!({"id": 7}));
    let (harness, log, _, first) = waiting(vec![reply, done()]).await;
    assert_eq!(
        (log.all(), &first.waiting_for()[0].arguments),
        (vec![1], &json!({"id": 7}))
    );

    let second = answer(&harness, &first, Answer::Approve).await;
    assert_eq!((second.status(), log.all()), (Status::Waiting, vec![1, 7]));
    let stale = harness
        .answer(first.run(), first.waiting_for()[0].id, Answer::Approve)
        .await;
    assert_has(stale.unwrap_err(), "is not open");
    assert_eq!(
        (
            harness.resume(first.run()).await.unwrap().status(),
            log.all()
        ),
        (Status::Waiting, vec![1, 7])
    );

    let journal = harness.journal(first.run()).await.unwrap();
    let by_finance = |mail: &Mail| matches!(mail, Mail::Answer(_, signed) if signed.by.as_deref() == Some("finance"));
    assert!(
        journal.iter().any(
            |record| matches!(&record.event, Event::Received { mail, .. } if by_finance(mail))
        )
    );
}

#[tokio::test]
async fn of_two_answers_the_first_counts() {
    let (harness, log, model, receipt) = waiting(vec![call("refund", 7), done()]).await;
    let (run, request) = (receipt.run(), receipt.waiting_for()[0].id);
    assert_has(
        harness
            .answer(run, request, Answer::Happened)
            .await
            .unwrap_err(),
        "cannot take that answer: approve it",
    );
    harness
        .answer(run, request, Answer::reject("too much"))
        .await
        .unwrap();
    assert_has(
        harness
            .answer(run, request, Answer::Approve)
            .await
            .unwrap_err(),
        "is not open",
    );
    harness.resume(run).await.unwrap();
    assert_eq!(log.all(), [0; 0]);
    assert_has(told(&model, 1), "rejected: too much");
}

#[tokio::test(flavor = "multi_thread")]
async fn many_resumers_of_one_approval_act_once() {
    let (harness, log, _, receipt) = waiting(vec![call("refund", 7), done()]).await;
    harness
        .answer(receipt.run(), receipt.waiting_for()[0].id, Answer::Approve)
        .await
        .unwrap();
    let racers: Vec<_> = (0..8)
        .map(|_| tokio::spawn(harness.resume(receipt.run())))
        .collect();
    for racer in racers {
        match racer.await.unwrap() {
            Ok(receipt) => assert_eq!(receipt.status(), Status::Unverified),
            Err(error) => assert!(matches!(error, harness_core::Error::Busy(_)), "{error}"),
        }
    }
    assert_eq!(log.all(), [7]);
}

#[tokio::test]
async fn edited_arguments_are_validated_judged_afresh_and_told_to_the_model() {
    let (harness, log, model, first) =
        waiting(vec![call("refund", 7), call("refund", 8), done()]).await;
    let too_big = Answer::ApproveWith(json!({"id": 5000}));
    assert_has(
        harness
            .answer(first.run(), first.waiting_for()[0].id, too_big)
            .await
            .unwrap_err(),
        "maximum",
    );

    let second = answer(&harness, &first, Answer::ApproveWith(json!({"id": 5}))).await;
    assert_eq!(
        told(&model, 1),
        "A person changed the arguments to {\"id\":5} before approving.\ndid 5"
    );
    let last = answer(&harness, &second, Answer::ApproveWith(json!({"id": 13}))).await;
    assert_has(told(&model, 2), "denied: unlucky");
    assert_eq!(
        (log.all(), &*last.changed()[0].what),
        (vec![5], r#"refund {"id":5}"#)
    );
}

#[tokio::test]
async fn preconditions_are_checked_again_when_an_approval_is_used() {
    let (closed, model) = (Log::default(), Scripted::new([call("refund", 7), done()]));
    let seen = closed.clone();
    let refund = tool("refund", "", |_: Order| async { "ran" })
        .preview_with(|order| format!("pay back order {}", order.id))
        .require(move |_, _| {
            std::future::ready(
                seen.all()
                    .is_empty()
                    .then_some(())
                    .ok_or(ToolError::missing("closed")),
            )
        });
    let harness = Harness::builder(model.clone())
        .tool(refund)
        .build()
        .unwrap();
    let receipt = harness.run("Refund").await.unwrap();
    assert_eq!(
        receipt.waiting_for()[0].preview.as_deref(),
        Some("pay back order 7")
    );
    assert_has(&receipt.waiting_for()[0], "\npay back order 7");
    closed.push(7);
    answer(&harness, &receipt, Answer::Approve).await;
    assert_eq!(told(&model, 1), "closed");
}

#[tokio::test(start_paused = true)]
async fn silence_from_the_approver_is_never_yes() {
    for manner in 0..4 {
        let approver = move |_: Pending| async move {
            match manner {
                0 => None,
                1 => std::future::pending().await,
                2 => panic!("bug"),
                _ => Some(Answer::Happened),
            }
        };
        let log = Log::default();
        let harness = Harness::builder(Scripted::new([call("refund", 7)]))
            .tool(log.tool("refund", Risk::External));
        let receipt = harness
            .approver(approver)
            .build()
            .unwrap()
            .run("Refund")
            .await
            .unwrap();
        assert_eq!((receipt.status(), log.all()), (Status::Waiting, vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_for_an_approver_spends_no_time() {
    let slow = |_: Pending| async {
        tokio::time::sleep(secs(300)).await;
        Some(Answer::Approve)
    };
    let log = Log::default();
    let harness = Harness::builder(Scripted::new([call("refund", 7), done()]))
        .tool(log.tool("refund", Risk::External));
    let harness = harness
        .approver(slow)
        .limits(Limits::default().time(secs(10)))
        .build()
        .unwrap();
    let receipt = harness.run("Refund").await.unwrap();
    assert_eq!(
        (receipt.status(), receipt.usage().time_ms, log.all()),
        (Status::Unverified, 0, vec![7])
    );
}

#[tokio::test]
async fn a_contract_can_tighten_policy_but_not_loosen_it() {
    let (log, model) = (
        Log::default(),
        Scripted::new([call("wipe", 1), call("look", 2)]),
    );
    let harness = Harness::builder(model.clone()).tool(log.tool("wipe", Risk::Irreversible));
    let harness = harness.tool(log.tool("look", Risk::Read)).build().unwrap();
    let receipt = harness
        .run(
            Contract::new("Go")
                .approval_required("wipe")
                .approval_required("look"),
        )
        .await
        .unwrap();
    assert_has(told(&model, 1), "denied");
    assert_eq!(
        (&*receipt.waiting_for()[0].subject, log.all()),
        ("look", vec![])
    );
}

#[tokio::test]
async fn the_model_can_escalate_conflicting_requirements() {
    let model = Scripted::new([
        Reply::call("escalate", json!({"question": "Schema or speed?"})),
        done(),
    ]);
    let harness = Harness::builder(model.clone()).build().unwrap();
    let receipt = harness
        .run(Contract::new("Make it fast").constraint("Keep the schema"))
        .await
        .unwrap();
    assert_eq!(model.requests()[0].tool_names(), ["escalate"]);
    assert_eq!(
        (
            receipt.waiting_for()[0].kind,
            &*receipt.waiting_for()[0].reason
        ),
        (Need::Question, "Schema or speed?")
    );
    answer(&harness, &receipt, Answer::reply("Schema")).await;
    assert_eq!(told(&model, 1), "The person answered: Schema");
}

#[tokio::test]
async fn a_call_that_asks_is_judged_again_unless_it_has_acted() {
    use harness_core::{Context, policy, tool::Effect, tool_with};

    for (effect, overtaken, result) in [
        (Effect::None, false, "only once"),
        (Effect::Happened, false, "tidied"),
        (
            Effect::Happened,
            true,
            "The call ran, and then asked a person",
        ),
    ] {
        let (log, model) = (
            Log::default(),
            Scripted::new([call("post", 7), call("post", 7), done()]),
        );
        let (posts, seen) = (log.clone(), log.clone());
        let post = tool_with("post", "", move |order: Order, cx: Context| {
            let mut question = ToolError::waiting("Tidy up?");
            question.effect = effect;
            std::future::ready(cx.answer().map(|_| "tidied").ok_or_else(|| {
                posts.push(order.id);
                question
            }))
        });
        let once = policy(
            move |call| match call.cx.step() == 1 && !seen.all().is_empty() {
                true => Decision::deny("only once"),
                false => Decision::Allow,
            },
        );
        let harness = Harness::builder(model.clone())
            .tool(post)
            .policy(once)
            .build()
            .unwrap();
        let receipt = harness.run("Post").await.unwrap();
        assert_eq!(
            receipt.changed().len(),
            usize::from(effect == Effect::Happened)
        );
        if overtaken {
            harness.cancel(receipt.run()).await.unwrap();
            let again = harness.send(receipt.run(), "Go on").await.unwrap();
            assert_has(&again.waiting_for()[0].reason, "may have taken effect");
            assert_eq!((log.all(), again.changed().len()), (vec![7], 1));
        } else {
            answer(&harness, &receipt, Answer::Approve).await;
        }
        assert_has(
            format!("{:?}", harness.journal(receipt.run()).await.unwrap()),
            result,
        );
    }
}

#[tokio::test]
async fn a_contract_asks_only_about_the_tools_that_it_names() {
    let (log, model) = (
        Log::default(),
        Scripted::new([call("look", 1), call("edit", 2)]),
    );
    let harness =
        allowing(&model, log.tool("look", Risk::Read)).tool(log.tool("edit", Risk::Reversible));
    let receipt = harness
        .build()
        .unwrap()
        .run(Contract::new("Go").approval_required("edit"))
        .await
        .unwrap();
    assert_eq!(
        (&*receipt.waiting_for()[0].subject, log.all()),
        ("edit", vec![1])
    );
}

#[tokio::test]
async fn mail_that_answers_an_old_request_or_is_of_the_wrong_sort_approves_nothing() {
    let (log, disk, model) = (Log::default(), Disk::default(), tireless("refund"));
    let harness = Harness::builder(model)
        .tool(log.tool("refund", Risk::External))
        .store(disk.clone())
        .build()
        .unwrap();
    let first = harness.run("Refund").await.unwrap();
    let second = answer(&harness, &first, Answer::Approve).await;
    for (to, said) in [(&first, Answer::Approve), (&second, Answer::Happened)] {
        disk.post(
            first.run(),
            Mail::Answer(to.waiting_for()[0].id, said.into()),
        )
        .await
        .unwrap();
        assert_eq!(
            harness.resume(first.run()).await.unwrap().waiting_for(),
            second.waiting_for()
        );
    }
    assert_eq!(log.all(), [1]);
}

#[tokio::test]
async fn of_two_questions_each_answer_reaches_its_own_call() {
    let asks = |order: Order, cx: Context| async move {
        cx.answer()
            .map(|said| format!("{said:?}"))
            .ok_or(ToolError::waiting(order.id))
    };
    for first in [0, 1] {
        let model = Scripted::new([call("ask", 1).and_call("ask", json!({"id": 2})), done()]);
        let harness = allowing(&model, tool_with("ask", "", asks).risk(Risk::Read))
            .build()
            .unwrap();
        let both = harness
            .run("Go")
            .id("r")
            .await
            .unwrap()
            .waiting_for()
            .to_vec();
        harness
            .answer("r", both[first].id, Answer::reply("early"))
            .await
            .unwrap();
        let receipt = harness.resume("r").await.unwrap();
        assert_eq!(receipt.waiting_for(), [both[1 - first].clone()]);
        answer(&harness, &receipt, Answer::reply("late")).await;
        assert_has(told(&model, 1), ["late", "early"][first]);
    }
}
