//! The store conformance suite passes a sound store, and names the rule that each flawed one breaks.

use std::sync::{Arc, Mutex};

use harness_core::{
    RunId, StateStore, Value, async_trait,
    journal::Record,
    store::{Durability, Lease, Mail, MemoryStore, Query, RunSummary, StoreError},
    testing::conformance,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    SortsKeys,
    DropsNul,
    LimitsDepth,
    IgnoresPosition,
    ForgetsQueued,
    SkipsEmptySync,
    FoldsCase,
    SharesRuns,
    WaitsForOwner,
    NeverReleases,
    LeaksDroppedClaims,
    WritesAfterDrop,
    CountsMailFromZero,
    RepeatsMail,
    TakesMailForNobody,
    ListsOldestFirst,
    LimitsBeforeFiltering,
    IgnoresScope,
    RemovesNothing,
    Panics,
}
use Flaw::*;

struct Flawed {
    flaw: Flaw,
    sound: MemoryStore,
    unsent: Mutex<Vec<(Arc<Lease>, Vec<Record>)>>,
}

fn inner(lease: &Lease) -> &Arc<Lease> {
    lease.guard().unwrap()
}

impl Flawed {
    fn key(&self, run: &RunId) -> RunId {
        if self.flaw == FoldsCase {
            run.as_str().to_lowercase().into()
        } else {
            run.clone()
        }
    }

    fn stored(&self, record: Record) -> Result<Record, serde_json::Error> {
        let text = || serde_json::to_string(&record).unwrap();
        match self.flaw {
            SortsKeys => serde_json::to_value(&record).and_then(|mut value| {
                Value::sort_all_objects(&mut value);
                serde_json::from_value(value)
            }),
            DropsNul => {
                Ok(serde_json::from_str(&text().replace("nul\\u0000", "nul")).unwrap_or(record))
            }
            LimitsDepth => serde_json::from_str(&text()),
            _ => Ok(record),
        }
    }
}

#[async_trait]
impl StateStore for Flawed {
    async fn claim(&self, run: &RunId) -> Result<Lease, StoreError> {
        let lease = match self.sound.claim(&self.key(run)).await {
            Err(_) if matches!(self.flaw, SharesRuns | WritesAfterDrop) => {
                Arc::new(Lease::new(run.clone(), ()))
            }
            Err(_) if self.flaw == WaitsForOwner => std::future::pending().await,
            claimed => Arc::new(claimed?),
        };
        if self.flaw == NeverReleases {
            std::mem::forget(lease.clone());
        } else if self.flaw == LeaksDroppedClaims {
            let unguarded = std::mem::ManuallyDrop::new(lease);
            tokio::task::yield_now().await;
            return Ok(Lease::new(
                run.clone(),
                std::mem::ManuallyDrop::into_inner(unguarded),
            ));
        }
        Ok(Lease::new(run.clone(), lease))
    }

    async fn append(
        &self,
        lease: &Lease,
        records: Vec<Record>,
        durability: Durability,
    ) -> Result<(), StoreError> {
        let records: Result<Vec<_>, _> = records
            .into_iter()
            .map(|record| self.stored(record))
            .collect();
        let mut records = records.map_err(|error| StoreError::Failed(error.to_string()))?;
        match self.flaw {
            ForgetsQueued if durability == Durability::Queued => return Ok(()),
            SkipsEmptySync if durability == Durability::Queued || records.is_empty() => {
                self.unsent
                    .lock()
                    .unwrap()
                    .push((inner(lease).clone(), records));
                return Ok(());
            }
            WritesAfterDrop => {
                let (sound, lease) = (self.sound.clone(), inner(lease).clone());
                let written = tokio::spawn(async move {
                    tokio::time::sleep(std::time::Duration::from_millis(5)).await;
                    sound.append(&lease, records, durability).await
                });
                return written.await.unwrap();
            }
            IgnoresPosition => {
                let length = self.sound.read(lease.run()).await?.len() as u64;
                records
                    .iter_mut()
                    .zip(length..)
                    .for_each(|(record, seq)| record.seq = seq);
            }
            _ => {}
        }
        self.sound.append(inner(lease), records, durability).await
    }

    async fn read(&self, run: &RunId) -> Result<Vec<Record>, StoreError> {
        for (lease, records) in std::mem::take(&mut *self.unsent.lock().unwrap()) {
            futures::FutureExt::now_or_never(self.sound.append(
                &lease,
                records,
                Durability::Synced,
            ));
        }
        self.sound.read(&self.key(run)).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<RunSummary>, StoreError> {
        let mut asked = query.clone();
        match self.flaw {
            LimitsBeforeFiltering => asked.status = None,
            IgnoresScope => asked.scope = None,
            Panics => panic!("not written yet"),
            _ => {}
        }
        let mut runs = self.sound.list(&asked).await?;
        match self.flaw {
            LimitsBeforeFiltering => runs.retain(|run| query.matches(run)),
            ListsOldestFirst => runs.reverse(),
            _ => {}
        }
        Ok(runs)
    }

    async fn post(&self, run: &RunId, mail: Mail) -> Result<u64, StoreError> {
        match self.sound.post(run, mail).await {
            Err(_) if self.flaw == TakesMailForNobody => Ok(1),
            posted => Ok(posted? - u64::from(self.flaw == CountsMailFromZero)),
        }
    }

    async fn inbox(&self, run: &RunId, skip: u64) -> Result<Vec<Mail>, StoreError> {
        // The engine asks until nothing is new, so a timeout needs its turn.
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        self.sound
            .inbox(
                run,
                skip.saturating_sub(u64::from(self.flaw == RepeatsMail)),
            )
            .await
    }

    async fn remove(&self, lease: &Lease) -> Result<(), StoreError> {
        if self.flaw == RemovesNothing {
            Ok(())
        } else {
            self.sound.remove(inner(lease)).await
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_memory_store_conforms_and_is_left_empty() {
    let store = MemoryStore::default();
    conformance::check(store.clone(), store.clone())
        .await
        .assert();
    assert_eq!(store.list(&Query::default()).await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn each_flaw_breaks_the_rule_that_forbids_it() {
    for (flaw, rule) in [
        (SortsKeys, "records come back exactly"),
        (DropsNul, "records come back exactly"),
        (LimitsDepth, "records come back exactly"),
        (IgnoresPosition, "an append is at the end"),
        (ForgetsQueued, "queued records can be read"),
        (SkipsEmptySync, "a synced append with no records"),
        (FoldsCase, "ids that differ at all"),
        (SharesRuns, "of claims made together"),
        (WaitsForOwner, "a run that has an owner"),
        (NeverReleases, "the next owner gets in"),
        (LeaksDroppedClaims, "a claim that is dropped"),
        (WritesAfterDrop, "an append that is dropped"),
        (CountsMailFromZero, "mail posted together"),
        (RepeatsMail, "mail is kept in order"),
        (TakesMailForNobody, "mail needs a run"),
        (ListsOldestFirst, "a list has the runs"),
        (LimitsBeforeFiltering, "a list has the runs"),
        (IgnoresScope, "a list has the runs"),
        (RemovesNothing, "removing a run"),
        (Panics, "a run exists from its first record"),
    ] {
        let sound = MemoryStore::default();
        let handle = || Flawed {
            flaw,
            sound: sound.clone(),
            unsent: Mutex::default(),
        };
        let report = conformance::check(handle(), handle()).await;
        assert!(
            report
                .broken
                .iter()
                .any(|broken| broken.rule.starts_with(rule)),
            "{flaw:?}: {report}"
        );
        assert!(report.kept.len() > 3, "{flaw:?}: {report}");
    }
}
