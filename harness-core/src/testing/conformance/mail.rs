//! The inbox.

use futures::{FutureExt, future::try_join_all};

use super::{Outcome, Rule, Trial, journal, journals::AWKWARD, same};
use crate::{
    Answer, RequestId, json,
    store::{Durability::Queued, Mail, StoreError},
};

pub(super) const RULES: &[Rule] = &[
    (
        "mail is kept in order, counted from 1, and not used up by reading",
        |t| order(t).boxed(),
    ),
    ("mail needs a run", |t| unknown(t).boxed()),
    ("mail posted together gets a position each", |t| {
        together(t).boxed()
    }),
];

async fn order(t: &Trial) -> Outcome {
    let run = t.id("a");
    let neighbour = t.id("b");
    let _owner = t.write(&run, &journal(&run, "", 1).await?).await?;
    t.write(&neighbour, &journal(&neighbour, "", 1).await?)
        .await?;
    let answer = Mail::Answer(
        RequestId(1),
        Answer::ApproveWith(json!({"amount": 0.1})).by(AWKWARD),
    );
    let mail = [
        Mail::Steer(AWKWARD.into()),
        answer,
        Mail::Cancel,
        Mail::Cancel,
        Mail::FollowUp("next".into()),
    ];
    for (before, item) in mail.iter().enumerate() {
        same(
            "the inbox past its end",
            t.one.inbox(&run, before as u64).await?,
            vec![],
        )?;
        same(
            "a position",
            t.other.post(&run, item.clone()).await?,
            before as u64 + 1,
        )?;
        same(
            "the new mail",
            t.one.inbox(&run, before as u64).await?,
            vec![item.clone()],
        )?;
    }
    for skip in [0, 0, 2, 9] {
        let rest = mail.iter().skip(skip).cloned().collect();
        same(
            &format!("the mail after the first {skip}"),
            t.one.inbox(&run, skip as u64).await?,
            rest,
        )?;
    }
    same(
        "the first position of a run with no owner",
        t.other.post(&neighbour, Mail::Cancel).await?,
        1,
    )
}

async fn unknown(t: &Trial) -> Outcome {
    let run = t.id("a");
    let lease = t.one.claim(&run).await?;
    same(
        "posting to no run",
        t.one.post(&run, Mail::Cancel).await,
        Err(StoreError::NotFound(run.clone())),
    )?;
    same("the inbox of no run", t.one.inbox(&run, 0).await?, vec![])?;
    t.one
        .append(&lease, journal(&run, "", 1).await?, Queued)
        .await?;
    same(
        "posting once a record is queued",
        t.one.post(&run, Mail::Cancel).await,
        Ok(1),
    )
}

async fn together(t: &Trial) -> Outcome {
    let run = t.id("a");
    let _owner = t.write(&run, &journal(&run, "", 1).await?).await?;
    let mail: Vec<_> = (0..16).map(|n| Mail::Steer(n.to_string().into())).collect();
    let posts = [&t.one, &t.other]
        .into_iter()
        .cycle()
        .zip(&mail)
        .map(|(store, item)| store.post(&run, item.clone()));
    let positions = try_join_all(posts).await?;
    let inbox = t.one.inbox(&run, 0).await?;
    same("the number of messages", inbox.len(), mail.len())?;
    positions
        .into_iter()
        .zip(&mail)
        .try_for_each(|(position, item)| {
            same(
                &format!("the mail at position {position}"),
                inbox.get((position as usize).wrapping_sub(1)),
                Some(item),
            )
        })
}
