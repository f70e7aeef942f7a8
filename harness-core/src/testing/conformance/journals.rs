//! Appending, reading and removing.

use futures::{FutureExt, future::try_join_all};

use super::{Outcome, Rule, Trial, journal, numbered, same, same_records};
use crate::{
    Contract, Criterion, Harness, Risk, Value, check,
    journal::Event,
    json,
    model::{Image, Reply},
    store::{
        Durability::{Queued, Synced},
        Mail, Query, StoreError,
    },
    testing::Scripted,
    tool,
};

pub(super) const RULES: &[Rule] = &[
    ("records come back exactly", |t| exact(t).boxed()),
    ("a range of records is that part of them all", |t| {
        ranges(t).boxed()
    }),
    ("a run exists from its first record on", |t| {
        existence(t).boxed()
    }),
    ("an append is at the end or is refused", |t| {
        position(t).boxed()
    }),
    ("queued records can be read and listed at once", |t| {
        queued(t).boxed()
    }),
    (
        "a synced append with no records stores those before it",
        |t| empty_sync(t).boxed(),
    ),
    ("ids that differ at all are different runs", |t| {
        ids(t).boxed()
    }),
    ("removing a run takes all of it and nothing else", |t| {
        removal(t).boxed()
    }),
];

/// Text that databases are known to alter, refuse or cut.
pub(super) const AWKWARD: &str =
    "nul\0 \u{1}7\u{1} '\"\\ \\u0000 \r\n e\u{301} 日本語 🦀 \u{feff} trailing ";

async fn exact(t: &Trial) -> Outcome {
    let run = t.id("a");
    // A criterion's first key is its kind, so a store that sorts keys changes its meaning.
    let mut contract =
        Contract::new(AWKWARD).done_when(Criterion::new("zebra_check", AWKWARD).with("a", 1));
    contract.images.push(Image::new("image/png", &[0, 255, 7]));
    let harness = Harness::builder(Scripted::new([
        Reply::call("look", "{}"),
        Reply::text(AWKWARD),
    ]))
    .tool(tool("look", AWKWARD, |(): ()| async { AWKWARD.repeat(100) }).risk(Risk::Read))
    .verifier("zebra_check", check(|_: Value| async { true }))
    .build()?;
    harness.run(contract).id(&run).await?;
    let values = [
        json!([u64::MAX, i64::MIN, 1.0, 0.1 + 0.2, 1e300, 5e-324]),
        json!({AWKWARD: null, "": {}}),
        json!("large ".repeat(400_000)),
        // As deep as a model's arguments can be, which is too deep for serde_json's default once in a record.
        (0..127).fold(json!(0), |inner, _| json!([inner])),
    ];
    let notes = values.map(|value| Event::Noted {
        key: AWKWARD.into(),
        value,
    });
    let records = numbered(
        harness
            .journal(&run)
            .await?
            .into_iter()
            .map(|record| record.event)
            .chain(notes),
    );
    let _lease = t.write(&run, &records).await?;
    same_records("records", &t.one.read(&run).await?, &records)?;
    same_records(
        "records on the second handle",
        &t.other.read(&run).await?,
        &records,
    )
}

async fn ranges(t: &Trial) -> Outcome {
    let run = t.id("a");
    same(
        "a range of an unknown run",
        t.one.read_range(&run, 0..1).await?,
        vec![],
    )?;
    let harness = Harness::builder(Scripted::new([Reply::text(AWKWARD.repeat(100))])).build()?;
    let records = harness
        .journal(harness.run(AWKWARD).id(&run).await?.run())
        .await?;
    let _lease = t.write(&run, &records).await?;
    let end = records.len() as u64;
    for seqs in [
        0..1,
        1..3,
        2..2,
        2..u64::MAX,
        end - 1..end + 1,
        end..u64::MAX,
        u64::MAX..u64::MAX,
    ] {
        let wanted: Vec<_> = records
            .iter()
            .filter(|record| seqs.contains(&record.seq))
            .cloned()
            .collect();
        same_records(
            &format!("records {seqs:?}"),
            &t.other.read_range(&run, seqs).await?,
            &wanted,
        )?;
    }
    Ok(())
}

async fn existence(t: &Trial) -> Outcome {
    let run = t.id("a");
    same(
        "the records of an unknown run",
        t.one.read(&run).await?,
        vec![],
    )?;
    let lease = t.write(&run, &[]).await?;
    let all = Query::default().prefix(&t.prefix);
    same(
        "the runs listed before any record",
        t.one.list(&all).await?,
        vec![],
    )?;
    t.one
        .append(&lease, journal(&run, "", 1).await?, Synced)
        .await?;
    same(
        "the runs listed after a record",
        t.one.list(&all).await?.len(),
        1,
    )
}

async fn position(t: &Trial) -> Outcome {
    for (name, stored, wrong) in [
        ("again", 2, 0..3),
        ("overlap", 2, 1..4),
        ("gap", 2, 3..4),
        ("late", 0, 1..2),
    ] {
        let run = t.id(name);
        let records = journal(&run, "", 4).await?;
        let lease = t.write(&run, &records[..stored]).await?;
        let outcome = t
            .one
            .append(&lease, records[wrong.clone()].to_vec(), Synced)
            .await;
        same(
            &format!("appending {wrong:?} to {stored} records"),
            outcome,
            Err(StoreError::Conflict(run.clone())),
        )?;
        same_records(
            "records after a refused append",
            &t.one.read(&run).await?,
            &records[..stored],
        )?;
    }
    Ok(())
}

async fn queued(t: &Trial) -> Outcome {
    let one_run = |name| async move {
        let run = t.id(name);
        let lease = t.one.claim(&run).await?;
        let records = journal(&run, "", 40).await?;
        for record in &records[..39] {
            t.one.append(&lease, vec![record.clone()], Queued).await?;
        }
        same_records("records read", &t.one.read(&run).await?, &records[..39])?;
        t.one.append(&lease, records[39..].to_vec(), Queued).await?;
        let listed = t.one.list(&Query::default().prefix(run.as_str())).await?;
        same(
            "the number of records listed",
            listed.first().map(|run| run.records),
            Some(40),
        )
    };
    try_join_all((0..8).map(one_run)).await.map(drop)
}

async fn empty_sync(t: &Trial) -> Outcome {
    let run = t.id("a");
    let lease = t.one.claim(&run).await?;
    let records = journal(&run, "", 5).await?;
    t.one.append(&lease, records.clone(), Queued).await?;
    t.one.append(&lease, Vec::new(), Synced).await?;
    same_records(
        "records on the second handle",
        &t.other.read(&run).await?,
        &records,
    )
}

async fn ids(t: &Trial) -> Outcome {
    let long = "x".repeat(199 - t.prefix.len());
    let names = [
        "a", "A", "a ", "a/b", "a_b", "a\\b", "../a", "'; --", "é", "e\u{301}", "e", "🦀", "1",
        "01",
    ];
    let mut held = Vec::new();
    for name in names
        .map(String::from)
        .into_iter()
        .chain([format!("{long}1"), format!("{long}2")])
    {
        let run = t.id(name);
        let records = journal(&run, "", 2).await?;
        held.push((t.write(&run, &records).await?, records));
    }
    for (lease, records) in &held {
        same_records("records", &t.other.read(lease.run()).await?, records)?;
    }
    Ok(())
}

async fn removal(t: &Trial) -> Outcome {
    let gone = t.id("a");
    let kept = t.id("ab");
    let mut records = journal(&gone, "", 3).await?;
    records[2].event = Event::Noted {
        key: "shared".into(),
        value: json!("the same in both ".repeat(1000)),
    };
    let lease = t.write(&gone, &records).await?;
    let _kept = t.write(&kept, &records).await?;
    t.one.post(&gone, Mail::Cancel).await?;
    t.one.post(&kept, Mail::Cancel).await?;
    t.one.remove(&lease).await?;
    same(
        "the number of its records",
        t.other.read(&gone).await?.len(),
        0,
    )?;
    same(
        "the number of runs listed",
        t.other
            .list(&Query::default().prefix(&t.prefix))
            .await?
            .len(),
        1,
    )?;
    same_records("other run's records", &t.other.read(&kept).await?, &records)?;
    same(
        "the other run's mail",
        t.other.inbox(&kept, 0).await?,
        vec![Mail::Cancel],
    )?;
    same(
        "a claim while its lease lives",
        t.other.claim(&gone).await.err(),
        Some(StoreError::Busy(gone.clone())),
    )?;
    drop(lease);
    let _again = t.write(&gone, &records[..1]).await?;
    same(
        "the mail of a new run with its id",
        t.other.inbox(&gone, 0).await?,
        vec![],
    )?;
    same(
        "that run's first position",
        t.other.post(&gone, Mail::Cancel).await?,
        1,
    )
}
