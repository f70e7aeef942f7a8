//! Several processes on one store.

use std::{fs, os::unix::process::CommandExt, process::Command, sync::Once};

use harness_core::{
    Answer, Error, Receipt, RequestId, Result, RunId, StateStore, Status, Stop,
    approval::Need,
    journal::Event,
    json,
    store::{Mail, StoreError},
};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::{
    child::{self, Process},
    shop::{RUN, Shop, intents},
};

fn outcome(result: Result<Receipt>) -> String {
    result.map_or_else(
        |error| error.to_string(),
        |receipt| receipt.status().to_string(),
    )
}

/// In a child: takes the run to its next rest, pausing once at the moment that the orders name.
async fn is_child_that_advances() -> bool {
    let Some((shop, pause_at)) = child::orders() else {
        return false;
    };
    let once = Once::new();
    let shop = shop.watched(move |moment| {
        if moment == pause_at {
            once.call_once(child::pause);
        }
        Ok(())
    });
    child::say(outcome(shop.advance(&shop.harness()).await));
    true
}

/// A shop whose run was left waiting for its approval by a process that has ended.
fn waiting() -> Shop {
    let shop = Shop::new();
    assert_eq!(Process::start(&shop, "").report(), "waiting");
    shop
}

async fn mail_received(shop: &Shop) -> Vec<Mail> {
    let events = shop
        .harness()
        .journal(RUN)
        .await
        .unwrap()
        .into_iter()
        .map(|record| record.event);
    events
        .filter_map(|event| {
            if let Event::Received { mail, .. } = event {
                Some(*mail)
            } else {
                None
            }
        })
        .collect()
}

/// Starts eight children, lets them go together, and gives what each says.
fn race(shop: &Shop) -> Vec<String> {
    let started: Vec<_> = (0..8).map(|number| Process::start(shop, number)).collect();
    let mut ready: Vec<_> = started.into_iter().map(Process::paused).collect();
    ready.iter_mut().for_each(Process::go);
    ready.iter_mut().map(Process::report).collect()
}

#[tokio::test]
async fn eight_processes_race_to_answer_and_resume_one_approval() {
    if let Some((shop, number)) = child::orders() {
        let harness = shop.harness();
        child::pause();
        let answered = harness
            .answer(RUN, RequestId(1), Answer::Approve.by(number))
            .await;
        assert!(
            matches!(answered, Ok(()) | Err(Error::NotOpen(..))),
            "{answered:?}"
        );
        let resumed = harness.resume(RUN).await;
        assert!(
            matches!(&resumed, Ok(_) | Err(Error::Busy(_))),
            "{resumed:?}"
        );
        return child::say(format!("{} {}", answered.is_ok(), outcome(resumed)));
    }
    for _ in 0..5 {
        let shop = Shop::new();
        assert_eq!(outcome(shop.advance(&shop.harness()).await), "waiting");
        let said = race(&shop);
        shop.assert_each_effect_once();
        assert!(
            said.iter().any(|said| said.ends_with("verified")),
            "{said:?}"
        );
        let counted: Vec<_> = (0..8)
            .filter(|number| said[*number].starts_with("true"))
            .collect();
        let [winner] = counted[..] else {
            panic!("one answer counts: {said:?}")
        };
        let first = Mail::Answer(RequestId(1), Answer::Approve.by(winner.to_string()));
        assert_eq!(mail_received(&shop).await[0], first);
    }
}

#[tokio::test]
async fn eight_processes_make_one_store_and_one_run() {
    if let Some((shop, _)) = child::orders() {
        child::pause();
        let advanced = shop.advance(&shop.harness()).await;
        assert!(
            matches!(advanced, Ok(_) | Err(Error::Busy(_) | Error::Exists(_))),
            "{advanced:?}"
        );
        return child::say(outcome(advanced));
    }
    for _ in 0..5 {
        let shop = Shop::new();
        assert!(race(&shop).contains(&"waiting".into()));
        assert_eq!(shop.effects().len(), 2);
        shop.store().check().await.unwrap();
    }
}

#[tokio::test]
async fn an_answer_from_another_process_is_acted_on_by_a_third() {
    if is_child_that_advances().await {
        return;
    }
    let edited = Answer::ApproveWith(json!({"id": 70}));
    for (answer, refunded) in [
        (Answer::Approve, Some("7")),
        (edited, Some("70")),
        (Answer::reject("too late"), None),
    ] {
        let shop = waiting();
        let harness = shop.harness();
        let request = harness.receipt(RUN).await.unwrap().waiting_for()[0].clone();
        assert_eq!(request.preview.as_deref(), Some("refund order 7"));
        harness
            .answer(RUN, request.id, answer.clone().by("finance"))
            .await
            .unwrap();
        for _ in 0..2 {
            assert_eq!(Process::start(&shop, "").report(), "verified");
        }
        let effects = shop.effects();
        let refunds = effects
            .iter()
            .filter_map(|effect| effect.strip_prefix("refund ")?.split(' ').next());
        assert_eq!(Vec::from_iter(refunds), Vec::from_iter(refunded));
        assert_eq!(
            mail_received(&shop).await,
            [Mail::Answer(request.id, answer.by("finance"))]
        );
    }
}

#[tokio::test]
async fn a_message_from_another_process_arrives_once_even_if_the_owner_dies() {
    if is_child_that_advances().await {
        return;
    }
    for dies in [false, true] {
        let shop = Shop::new();
        let mut owner = Process::start(&shop, "after label").paused();
        shop.harness().steer(RUN, "Be quick").await.unwrap();
        if dies {
            owner.kill();
        } else {
            owner.go();
            assert_eq!(owner.report(), "waiting");
        }
        let model = shop.model();
        shop.finish(&shop.harness_with(model.clone()))
            .await
            .unwrap();
        let messages = model.requests().pop().unwrap().messages;
        let places: Vec<_> = (0..messages.len())
            .filter(|at| messages[*at].text() == "Be quick")
            .collect();
        assert_eq!(
            places,
            [6],
            "it follows the contract, the first reply and its four results"
        );
        shop.assert_each_effect_once();
    }
}

#[tokio::test]
async fn a_cancel_from_another_process_stops_the_run_once() {
    if is_child_that_advances().await {
        return;
    }
    let shop = Shop::new();
    let mut owner = Process::start(&shop, "after label").paused();
    let harness = shop.harness();
    harness.cancel(RUN).await.unwrap();
    owner.go();
    assert_eq!(owner.report(), "stopped");
    let receipt = harness.receipt(RUN).await.unwrap();
    assert_eq!(
        (receipt.stopped(), receipt.usage().steps),
        (Some(&Stop::Cancelled), 1)
    );
    shop.finish(&harness).await.unwrap();
    shop.assert_each_effect_once();
}

#[tokio::test]
async fn a_live_owner_is_respected_by_any_path_and_a_dead_one_is_replaced_at_once() {
    if is_child_that_advances().await {
        return;
    }
    let shop = Shop::new();
    let linked = Shop::new();
    let mut owner = Process::start(&shop, "after charge").paused();
    fs::create_dir(linked.folder.join("state")).unwrap();
    std::os::unix::fs::symlink(shop.database(), linked.database()).unwrap();
    for way_in in [&linked, &shop] {
        let harness = way_in.harness();
        let before = shop.harness().journal(RUN).await.unwrap();
        assert!(matches!(harness.resume(RUN).await, Err(Error::Busy(_))));
        assert_eq!(harness.journal(RUN).await.unwrap(), before);
    }
    owner.kill();
    assert!(
        !shop
            .store()
            .claim(&RUN.into())
            .await
            .unwrap()
            .is_contested()
    );
    assert_eq!(
        shop.finish(&shop.harness()).await.unwrap()[0].kind,
        Need::Outcome
    );
    shop.assert_each_effect_once();
    assert_eq!(
        fs::read_dir(shop.folder.join("state/runs.db-owners"))
            .unwrap()
            .count(),
        0,
        "its lock file is cleared"
    );
}

#[tokio::test]
async fn a_stale_owner_cannot_record_intent() {
    if is_child_that_advances().await {
        return;
    }
    let shop = waiting();
    shop.harness()
        .answer(RUN, RequestId(1), Answer::Approve)
        .await
        .unwrap();
    let mut stale = Process::start(&shop, "step 4").paused();
    fs::remove_dir_all(shop.folder.join("state/runs.db-owners")).unwrap();
    // The new owner writes nothing, so only the fence can stop the old one.
    drop(shop.store().claim(&RUN.into()).await.unwrap());
    stale.go();
    assert!(stale.report().contains("another owner"));
    assert_eq!(
        intents(&shop.harness().journal(RUN).await.unwrap()),
        ["charge", "label", "refund"]
    );
    assert!(!shop.did("email"));
    shop.finish(&shop.harness()).await.unwrap();
    shop.assert_each_effect_once();
}

#[tokio::test]
async fn a_call_that_a_stale_owner_recorded_is_not_run_again_on_its_tools_word() {
    if is_child_that_advances().await {
        return;
    }
    let shop = waiting();
    let harness = shop.harness();
    harness
        .answer(RUN, RequestId(1), Answer::Approve)
        .await
        .unwrap();
    let mut stale = Process::start(&shop, "before email").paused();
    fs::remove_dir_all(shop.folder.join("state/runs.db-owners")).unwrap();
    // The doubt lasts beyond the first successor.
    assert!(
        shop.store()
            .claim(&RUN.into())
            .await
            .unwrap()
            .is_contested()
    );
    let receipt = harness.resume(RUN).await.unwrap();
    assert_eq!(
        (receipt.status(), receipt.waiting_for()[0].kind),
        (Status::Waiting, Need::Outcome)
    );
    stale.go();
    assert!(stale.report().contains("another owner"));
    assert!(
        !shop
            .store()
            .claim(&RUN.into())
            .await
            .unwrap()
            .is_contested()
    );
    harness
        .answer(RUN, receipt.waiting_for()[0].id, Answer::Happened)
        .await
        .unwrap();
    shop.finish(&harness).await.unwrap();
    shop.assert_each_effect_once();
}

#[tokio::test]
#[expect(unsafe_code, reason = "a fork that does not exec")]
async fn a_forked_child_does_not_keep_its_parents_runs() {
    let run = RunId::from("a");
    if let Some((shop, _)) = child::orders() {
        let _lease = shop.store().claim(&run).await.unwrap();
        let linger = || {
            rustix::io::write(rustix::stdio::stdout(), b"\nchild: paused\n")?;
            Ok(rustix::io::read(rustix::stdio::stdin(), &mut [0]).map(drop)?)
        };
        // SAFETY: the closure makes two system calls, and neither locks nor allocates.
        unsafe { Command::new("true").pre_exec(linger).status() }.unwrap();
        return;
    }
    let shop = Shop::new();
    let mut owner = Process::start(&shop, "").paused();
    assert_eq!(
        shop.store().claim(&run).await.err(),
        Some(StoreError::Busy(run.clone()))
    );
    owner.kill();
    assert!(!shop.store().claim(&run).await.unwrap().is_contested());
}

#[tokio::test]
async fn ten_thousand_owned_runs_fit_in_64_file_descriptors() {
    let runs: Vec<_> = (0..10_000)
        .map(|number| RunId::from(format!("run {number}")))
        .collect();
    if let Some((shop, _)) = child::orders() {
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(64),
                maximum: Some(64),
            },
        )
        .unwrap();
        let store = shop.store();
        let claims = runs.into_iter().map(|run| (store.clone(), run));
        let claims = tokio::task::JoinSet::from_iter(
            claims.map(async |(store, run)| store.claim(&run).await.unwrap()),
        );
        let leases = claims.join_all().await;
        child::pause();
        drop(leases);
        store.claim(&"after the releases".into()).await.unwrap();
        return child::pause();
    }
    let shop = Shop::new();
    let mut owner = Process::start(&shop, "").paused();
    let store = shop.store();
    for run in [&runs[0], &runs[9_999]] {
        assert_eq!(
            store.claim(run).await.err(),
            Some(StoreError::Busy(run.clone()))
        );
    }
    owner.go();
    let _still_alive = owner.paused();
    assert!(!store.claim(&runs[9_999]).await.unwrap().is_contested());
}
