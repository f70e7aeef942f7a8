//! A store that says what has been synced and read, and that can fill up, lag or stall.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use harness_core::{
    RunId, StateStore, async_trait,
    journal::{Event, Record},
    store::{Durability, Lease, Mail, MemoryStore, Query, RunSummary, StoreError},
};

#[derive(Clone, Default)]
pub struct Disk(MemoryStore, Arc<Mutex<Gauges>>);

#[derive(Default)]
pub struct Gauges {
    pub syncs: u64,
    pub records_read: usize,
    /// After this many appends, it is full.
    pub appends_left: Option<usize>,
    /// Whether an append never returns.
    pub stalled: bool,
    /// How long the answer to an append or to a look at the inbox takes to come back.
    pub lag: Duration,
    /// Each run's events, and how many of them a loss of power would leave.
    runs: HashMap<RunId, (Vec<Event>, usize)>,
}

impl Disk {
    /// What a process leaves that dies just after the first record of run `r` that is `last`.
    pub async fn cut_after(&self, last: impl Fn(&Event) -> bool) -> Self {
        let (mut journal, cut) = (self.read(&"r".into()).await.unwrap(), Self::default());
        journal.truncate(
            journal
                .iter()
                .position(|record| last(&record.event))
                .unwrap()
                + 1,
        );
        cut.append(
            &cut.claim(&"r".into()).await.unwrap(),
            journal,
            Durability::Synced,
        )
        .await
        .unwrap();
        cut
    }

    pub fn gauges(&self) -> MutexGuard<'_, Gauges> {
        self.1.lock().unwrap()
    }

    async fn lag(&self) {
        let lag = self.gauges().lag;
        if !lag.is_zero() {
            tokio::time::sleep(lag).await;
        }
    }

    /// How many such events of run `r` would outlast a loss of power.
    pub fn synced(&self, such: impl Fn(&Event) -> bool) -> u64 {
        let (events, synced) = &self.gauges().runs[&"r".into()];
        events[..*synced].iter().filter(|event| such(event)).count() as u64
    }
}

#[async_trait]
impl StateStore for Disk {
    async fn append(
        &self,
        lease: &Lease,
        records: Vec<Record>,
        durability: Durability,
    ) -> Result<(), StoreError> {
        if self.gauges().stalled {
            std::future::pending::<()>().await;
        }
        if let Some(left) = &mut self.gauges().appends_left {
            *left = left
                .checked_sub(1)
                .ok_or(StoreError::Failed("the disk is full".into()))?;
        }
        self.0.append(lease, records.clone(), durability).await?;
        self.lag().await;
        let gauges = &mut *self.gauges();
        let (events, synced) = gauges.runs.entry(lease.run().clone()).or_default();
        events.extend(records.into_iter().map(|record| record.event));
        if durability == Durability::Synced {
            (*synced, gauges.syncs) = (events.len(), gauges.syncs + 1);
        }
        Ok(())
    }

    async fn read(&self, run: &RunId) -> Result<Vec<Record>, StoreError> {
        self.read_range(run, 0..u64::MAX).await
    }

    async fn read_range(&self, run: &RunId, seqs: Range<u64>) -> Result<Vec<Record>, StoreError> {
        self.0
            .read_range(run, seqs)
            .await
            .inspect(|records| self.gauges().records_read += records.len())
    }

    async fn claim(&self, run: &RunId) -> Result<Lease, StoreError> {
        self.0.claim(run).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<RunSummary>, StoreError> {
        self.0.list(query).await
    }

    async fn post(&self, run: &RunId, mail: Mail) -> Result<u64, StoreError> {
        self.0.post(run, mail).await
    }

    async fn inbox(&self, run: &RunId, skip: u64) -> Result<Vec<Mail>, StoreError> {
        let mail = self.0.inbox(run, skip).await;
        self.lag().await;
        mail
    }

    async fn remove(&self, lease: &Lease) -> Result<(), StoreError> {
        self.0.remove(lease).await
    }
}
