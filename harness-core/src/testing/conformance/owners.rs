//! One owner for each run.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use futures::{FutureExt, future::join_all};

use super::{Outcome, Rule, Trial, claim_soon, journal, same, same_records};
use crate::{
    Answer, Error, Harness, RequestId, Risk, StateStore, Status,
    model::Reply,
    store::{
        Durability::{Queued, Synced},
        StoreError,
    },
    testing::Scripted,
    tool,
};

pub(super) const RULES: &[Rule] = &[
    ("a run that has an owner refuses another", |t| {
        exclusive(t).boxed()
    }),
    ("of claims made together, one wins", |t| race(t).boxed()),
    (
        "the next owner gets in, and reads all that the last one appended",
        |t| handover(t).boxed(),
    ),
    (
        "a claim that is dropped half way leaves the run free",
        |t| dropped(t).boxed(),
    ),
    (
        "an append that is dropped half way does not land behind the next owner",
        |t| abandoned(t).boxed(),
    ),
    ("an approved call runs once, however many resume it", |t| {
        approval(t).boxed()
    }),
];

async fn exclusive(t: &Trial) -> Outcome {
    for (name, length) in [("new", 0), ("stored", 2)] {
        let run = t.id(name);
        let _lease = t.write(&run, &journal(&run, "", length).await?).await?;
        // Twice round, since a refused claim must not release the run either.
        for store in [&t.one, &t.other, &t.one, &t.other] {
            same(
                "a second claim",
                store.claim(&run).await.err(),
                Some(StoreError::Busy(run.clone())),
            )?;
        }
        t.other.claim(&t.id(format!("{name}-unrelated"))).await?;
    }
    Ok(())
}

async fn race(t: &Trial) -> Outcome {
    for round in 0..8 {
        let run = t.id(round);
        let claims = join_all(
            [&t.one, &t.other]
                .repeat(4)
                .into_iter()
                .map(|store| store.claim(&run)),
        )
        .await;
        let refused = claims
            .iter()
            .filter(|claim| matches!(claim, Err(StoreError::Busy(_))))
            .count();
        same(
            "the claims granted and refused",
            (claims.iter().flatten().count(), refused),
            (1, 7),
        )?;
    }
    Ok(())
}

async fn handover(t: &Trial) -> Outcome {
    let run = t.id("a");
    let records = journal(&run, "", 24).await?;
    for (at, record) in records.iter().enumerate() {
        let store = if at / 3 % 2 == 0 { &t.one } else { &t.other };
        // On the handle that dropped the lease, there is no moment's grace.
        let lease = if at % 3 == 0 {
            claim_soon(&**store, &run).await?
        } else {
            store.claim(&run).await?
        };
        same(
            "whether a lease that was given up freely is contested",
            lease.is_contested(),
            false,
        )?;
        same_records(
            "records that a new owner reads",
            &store.read(&run).await?,
            &records[..at],
        )?;
        store.append(&lease, vec![record.clone()], Queued).await?;
    }
    Ok(())
}

async fn dropped(t: &Trial) -> Outcome {
    for polls in 1..12 {
        let run = t.id(polls);
        let mut claim = t.one.claim(&run);
        for _ in 0..polls {
            if futures::poll!(&mut claim).is_ready() {
                break;
            }
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
        drop(claim);
        claim_soon(&*t.other, &run).await?;
    }
    Ok(())
}

async fn abandoned(t: &Trial) -> Outcome {
    for round in 0..16 {
        let run = t.id(round);
        let mut records = journal(&run, "", 200).await?;
        let rest = records.split_off(1);
        let lease = t.write(&run, &records).await?;
        let _ = t.one.append(&lease, rest, Synced).now_or_never();
        drop(lease);
        let store = if round % 2 == 0 { &t.one } else { &t.other };
        let _lease = claim_soon(&**store, &run).await?;
        let first = store.read(&run).await?;
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        same_records(
            "records that the new owner reads later",
            &store.read(&run).await?,
            &first,
        )?;
    }
    Ok(())
}

async fn approval(t: &Trial) -> Outcome {
    let run = t.id("a");
    let sent = Arc::new(AtomicU32::new(0));
    let harness = |store: &Arc<dyn StateStore>, reply: Reply| {
        let sent = sent.clone();
        let send = tool("send", "Send it", move |(): ()| {
            std::future::ready(sent.fetch_add(1, SeqCst))
        });
        Harness::builder(Scripted::new([reply]))
            .tool(send.risk(Risk::External))
            .store(store.clone())
            .build()
    };
    let first = harness(&t.one, Reply::call("send", "{}"))?
        .run("Send it")
        .id(&run)
        .await?;
    same(
        "the status before the answer",
        first.status(),
        Status::Waiting,
    )?;
    let both = [
        harness(&t.one, Reply::text("Sent."))?,
        harness(&t.other, Reply::text("Sent."))?,
    ];
    both[1].answer(&run, RequestId(1), Answer::Approve).await?;
    for resumed in join_all(
        both.iter()
            .cycle()
            .take(8)
            .map(|harness| harness.resume(&run)),
    )
    .await
    {
        if !matches!(resumed, Err(Error::Busy(_))) {
            same("the answer", resumed?.answer(), Some("Sent."))?;
        }
    }
    same("the number of effects", sent.load(SeqCst), 1)
}
