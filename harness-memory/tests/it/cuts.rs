//! A run goes on from any record, and a failing store stops it before its next effect.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use harness_core::{
    Error, Risk, RunId, StateStore,
    approval::Need,
    journal::{Event, Record},
    store::{Durability, StoreError},
    verify::{Outcome, Pass},
};

use crate::shop::{RUN, Shop, intents};

fn count(journal: &[Record], wanted: impl Fn(&Event) -> bool) -> usize {
    journal
        .iter()
        .filter(|record| wanted(&record.event))
        .count()
}

#[tokio::test]
async fn a_journal_cut_after_any_record_resumes_to_the_same_end() {
    let whole = Shop::new();
    let run = RunId::from(RUN);
    whole.finish(&whole.harness()).await.unwrap();
    whole.assert_each_effect_once();
    let journal = whole.store().read(&run).await.unwrap();
    let approval = whole.store().inbox(&run, 0).await.unwrap().remove(0);
    let refuted = |event: &Event| matches!(event, Event::Checked(found) if found.pass == Pass::Done && found.verdict.outcome == Outcome::Fail);
    assert_eq!(count(&journal, refuted), 1);
    let read = |record: &Record| {
        matches!(
            record.event,
            Event::CallStarted {
                risk: Risk::Read,
                ..
            }
        )
    };
    assert!(
        journal.windows(2).any(|pair| pair.iter().all(read)),
        "two calls are in flight together"
    );

    let mut worlds = 0;
    for kept in (1..=journal.len()).map(|length| &journal[..length]) {
        let started = intents(kept);
        let in_flight = started.len() > intents(&kept[..kept.len() - 1]).len();
        let asked = count(kept, |event| matches!(event, Event::Asked { .. })) > 0;
        let received = count(kept, |event| matches!(event, Event::Received { .. })) > 0;
        // The journal cannot say whether a call in flight took effect, or whether an answer is in the inbox.
        for happened in [true, false]
            .into_iter()
            .filter(|happened| *happened || in_flight)
        {
            for answered in [true, false]
                .into_iter()
                .filter(|answered| if *answered { asked } else { !received })
            {
                let shop = Shop::new();
                let done = started.len() - usize::from(!happened);
                whole.effects()[..done]
                    .iter()
                    .for_each(|effect| shop.write("effects", effect));
                let store = shop.store();
                store
                    .append(
                        &store.claim(&run).await.unwrap(),
                        kept.to_vec(),
                        Durability::Synced,
                    )
                    .await
                    .unwrap();
                if answered {
                    store.post(&run, approval.clone()).await.unwrap();
                }
                drop(store);

                let model = shop.model();
                let case = format!("{} records, {happened}, {answered}", kept.len());
                let requests = shop
                    .finish(&shop.harness_with(model.clone()))
                    .await
                    .unwrap();
                shop.assert_each_effect_once();
                let asked_about = |need| {
                    requests
                        .iter()
                        .filter(|request| request.kind == need)
                        .count()
                };
                let unknowable =
                    in_flight && matches!(started.last().unwrap().as_str(), "charge" | "refund");
                assert_eq!(
                    asked_about(Need::Outcome),
                    usize::from(unknowable),
                    "{case}"
                );
                assert_eq!(
                    asked_about(Need::Approval),
                    usize::from(!answered),
                    "{case}"
                );
                let replied = count(kept, |event| matches!(event, Event::Replied { .. }));
                assert_eq!(
                    model.requests().len(),
                    5 - replied,
                    "no reply is paid for twice: {case}"
                );
                let later = shop.harness();
                assert_eq!(
                    later
                        .replay(&later.journal(RUN).await.unwrap())
                        .await
                        .unwrap(),
                    None,
                    "{case}"
                );
                worlds += 1;
            }
        }
    }
    println!("{} records, {worlds} cases", journal.len());
    assert!(worlds >= journal.len() + 4);
}

#[tokio::test]
async fn a_store_that_fails_at_any_call_stops_the_run_before_its_next_effect() {
    for fail_at in 0.. {
        let shop = Shop::new();
        let calls = AtomicUsize::new(0);
        let effects_then = Arc::new(OnceLock::new());
        let world = shop.clone();
        let noted = effects_then.clone();
        let failing = shop.watched(move |moment| {
            if moment.starts_with("store") && calls.fetch_add(1, SeqCst) == fail_at {
                noted.set(world.effects()).unwrap();
                return Err(StoreError::Failed("the disk is gone".into()));
            }
            Ok(())
        });
        let outcome = failing.finish(&failing.harness()).await;
        let Some(effects_then) = effects_then.get() else {
            return assert!(fail_at > 40, "only {fail_at} calls");
        };
        assert!(
            matches!(outcome, Err(Error::Store(_))),
            "call {fail_at}: {outcome:?}"
        );
        assert_eq!(shop.effects(), *effects_then, "call {fail_at}");
        shop.finish(&shop.harness()).await.unwrap();
        shop.assert_each_effect_once();
    }
}
