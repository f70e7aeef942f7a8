use harness_core::{
    Answer, Builder, Contract, Decision, Harness, Pending, Prompt, Risk, Status, check,
    journal::Record, model::Reply, policy, store::MemoryStore, testing::Scripted,
};

use crate::support::*;

fn shop(model: Scripted, log: &Log, store: &MemoryStore) -> Builder {
    let refunds = log.clone();
    Harness::builder(model)
        .store(store.clone())
        .tool(log.tool("look", Risk::Read))
        .tool(log.tool("refund", Risk::External))
        .verifier(
            "refunded",
            check(move |id: u64| std::future::ready(refunds.all().contains(&id))),
        )
}

/// A run with a bad call, a false claim, and two approved refunds.
async fn stored() -> (Log, MemoryStore, Vec<Record>) {
    let (log, store) = (Log::default(), MemoryStore::default());
    let replies = [
        call("look", 0),
        call("look", 1),
        done(),
        call("refund", 7),
        call("refund", 8),
        done(),
    ];
    let harness = shop(Scripted::new(replies), &log, &store)
        .approver(|_: Pending| async { Some(Answer::Approve) });
    let harness = harness.build().unwrap();
    let receipt = harness
        .run(Contract::new("Refund").done_when(("refunded", 7)))
        .id("r")
        .await
        .unwrap();
    assert_eq!(
        (receipt.status(), log.all()),
        (Status::Verified, vec![1, 7, 8])
    );
    let saved = serde_json::to_string(&harness.journal("r").await.unwrap()).unwrap();
    (log, store, serde_json::from_str(&saved).unwrap())
}

#[tokio::test]
async fn a_fork_pays_for_nothing_before_its_step_and_carries_no_approval() {
    let (log, store, journal) = stored().await;
    let model = Scripted::new([call("refund", 8)]);
    let harness = shop(model.clone(), &log, &store).build().unwrap();
    let fork = harness
        .fork("r", 5)
        .id("f")
        .instructions("Be careful.")
        .await
        .unwrap();

    assert_eq!(
        (fork.run().as_str(), fork.status(), fork.usage().steps),
        ("f", Status::Waiting, 1)
    );
    assert_eq!(
        (log.all(), &*model.requests()[0].messages[8].text()),
        (vec![1, 7, 8], "did 7")
    );
    assert!(model.requests()[0].instructions.ends_with("Be careful."));
    assert_eq!(harness.journal("r").await.unwrap(), journal);
    assert_has(
        harness.fork("r", 7).await.unwrap_err(),
        "has no step 7; its steps are 1 to 6",
    );

    harness
        .answer("f", fork.waiting_for()[0].id, Answer::reject("no"))
        .await
        .unwrap();
    let again = shop(Scripted::new([Reply::text("Stopping.")]), &log, &store)
        .build()
        .unwrap();
    assert_eq!(again.resume("f").await.unwrap().status(), Status::Verified);
}

#[tokio::test]
async fn a_replay_runs_no_model_or_effect_and_reports_the_first_difference() {
    let (_, store, journal) = stored().await;
    let (log, model) = (Log::default(), Scripted::default());
    let today = || shop(model.clone(), &log, &store);
    assert_eq!(
        today().build().unwrap().replay(&journal).await.unwrap(),
        None
    );

    let no_eight = policy(|call| {
        if call.args["id"] == 8 {
            Decision::deny("no")
        } else {
            Decision::Abstain
        }
    });
    let cases = [
        (
            today().policy(no_eight),
            5,
            "the call refund {\"id\":8}\n  recorded: ask\n  now: deny: no",
        ),
        (today().instructions("Be brief."), 1, "the instructions"),
        (
            today().tool(log.tool("new", Risk::Read)),
            1,
            "the tools on offer",
        ),
        (
            today().prompt(Prompt::ChecksFailed, "Again."),
            3,
            "now: Again. You have changed nothing",
        ),
        (
            Harness::builder(model.clone()),
            0,
            "there is no kind of check `refunded`",
        ),
    ];
    for (builder, step, text) in cases {
        let difference = builder
            .build()
            .unwrap()
            .replay(&journal)
            .await
            .unwrap()
            .unwrap();
        assert_has(&difference, text);
        assert_eq!(difference.step, step, "{difference}");
    }
    assert!(log.all().is_empty() && model.requests().is_empty());
}
