//! Lists of runs.

use futures::FutureExt;

use super::{Outcome, Rule, Trial, journal, same};
use crate::{
    Status::{self, Running, Stopped, Unverified, Verified, Waiting},
    journal::Event,
    store::{Durability::Synced, Query, RunSummary},
};

pub(super) const RULES: &[Rule] = &[("a list has the runs that match, the latest first", |t| {
    queries(t).boxed()
})];

async fn queries(t: &Trial) -> Outcome {
    // The order of updates is neither that of the ids nor that of creation.
    let runs: [(&str, &str, Status, u64); 8] = [
        ("a%", "red", Waiting, 30),
        ("ab", "red", Verified, 80),
        ("Ab", "Red", Waiting, 10),
        ("a_", "blue", Stopped, 70),
        ("b", "blue", Waiting, 50),
        ("a🦀", "", Running, 20),
        ("a*", "red", Unverified, 60),
        ("a\u{10ffff}z", "red", Waiting, 40),
    ];
    let mut all = Vec::new();
    let mut base = 0;
    for (name, scope, status, later) in runs {
        let run = t.id(name);
        let mut records = journal(&run, scope, 3).await?;
        base = records[0].at;
        records[2].at = base + later;
        if status != Running {
            records[2].event = Event::Ended(status);
        }
        t.one
            .append(
                &t.write(&run, &records[..2]).await?,
                records[2..].to_vec(),
                Synced,
            )
            .await?;
        let mut summary = RunSummary::new(run);
        records.iter().for_each(|record| summary.apply(record));
        all.push(summary);
    }
    all.sort_by_key(|run| std::cmp::Reverse(run.updated));

    let ours = || Query::default().prefix(&t.prefix);
    let mut queries = vec![
        ours(),
        ours().limit(0),
        ours().limit(3),
        ours().status(Waiting).limit(2),
    ];
    queries.extend(
        [Running, Waiting, Verified, Unverified, Stopped].map(|status| ours().status(status)),
    );
    queries.extend(
        ["a", "A", "a%", "a_", "a*", "ab", "abc"]
            .map(|rest| ours().prefix(format!("{}{rest}", t.prefix))),
    );
    queries.extend(["red", "Red", "", "green"].map(|scope| Query {
        scope: Some(scope.into()),
        ..ours()
    }));
    queries.extend([0, base + 49, base + 50, u64::MAX].map(|until| Query {
        updated_until: Some(until),
        ..ours()
    }));
    queries.push(Query {
        scope: Some("red".into()),
        ..ours().status(Waiting).limit(usize::MAX)
    });
    for query in queries {
        let expected: Vec<_> = all
            .iter()
            .filter(|run| query.matches(run))
            .take(query.limit.unwrap_or(8))
            .collect();
        let found = t.other.list(&query).await?;
        let names = |runs: &[&RunSummary]| {
            runs.iter()
                .map(|run| run.run.as_str().replace(&t.prefix, ""))
                .collect()
        };
        same::<Vec<_>>(
            &format!("the runs for {query:?}"),
            names(&found.iter().collect::<Vec<_>>()),
            names(&expected),
        )?;
        found
            .iter()
            .zip(expected)
            .try_for_each(|(found, expected)| same("a summary", found, expected))?;
    }
    let mut unfiltered = t.other.list(&Query::default()).await?;
    unfiltered.retain(|run| ours().matches(run));
    same("our runs among all", unfiltered, all)
}
