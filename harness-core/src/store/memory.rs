use std::{collections::BTreeMap, ops::Range, sync::Arc};

use async_trait::async_trait;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Durability, Lease, Mail, Query, RunSummary, StateStore, StoreError};
use crate::{
    RunId, Status,
    journal::{Event, Record},
};

/// The default store. Runs last as long as the process, and clones share them.
///
/// It keeps the 10,000 most recently used idle runs, or as many as fit in 256 MiB, and forgets older ones.
/// A run that is in progress or waiting is never forgotten, and a sub-agent's run goes only with its parent's.
#[derive(Clone)]
pub struct MemoryStore(Arc<Mutex<Runs>>);

crate::debug::debug!(MemoryStore);

#[derive(Default)]
struct Runs {
    all: HashMap<RunId, Stored>,
    /// The runs that may be forgotten, least recently used first.
    idle: BTreeMap<u64, (RunId, usize)>,
    idle_bytes: usize,
    clock: u64,
    max_runs: usize,
    max_bytes: usize,
}

struct Stored {
    summary: RunSummary,
    records: Vec<Record>,
    inbox: Vec<Mail>,
    bytes: usize,
    owned: bool,
    used: u64,
    /// The run that it is kept with and counted in. A parent that found it gone would start it afresh.
    parent: Option<RunId>,
    children: Vec<RunId>,
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::keeping(10_000, 256 << 20)
    }
}

impl MemoryStore {
    /// A store that keeps at most this many idle runs, in roughly this many bytes. The newest always stays.
    pub fn keeping(runs: usize, bytes: usize) -> Self {
        Self(Arc::new(Mutex::new(Runs {
            max_runs: runs,
            max_bytes: bytes,
            ..Runs::default()
        })))
    }
}

impl Runs {
    /// Marks a run as just used, files it as idle or not, and forgets what no longer fits.
    fn touch(&mut self, run: &RunId) {
        let Some(stored) = self.all.get_mut(run) else {
            return;
        };
        self.idle_bytes -= self.idle.remove(&stored.used).map_or(0, |(_, bytes)| bytes);
        self.clock += 1;
        stored.used = self.clock;
        if !stored.owned && stored.parent.is_none() && stored.summary.status != Status::Waiting {
            self.idle.insert(stored.used, (run.clone(), stored.bytes));
            self.idle_bytes += stored.bytes;
        }
        while self.idle.len() > 1
            && (self.idle.len() > self.max_runs || self.idle_bytes > self.max_bytes)
        {
            let Some((_, (oldest, bytes))) = self.idle.pop_first() else {
                break;
            };
            self.forget(&oldest);
            self.idle_bytes -= bytes;
        }
    }

    fn forget(&mut self, run: &RunId) {
        for child in self
            .all
            .remove(run)
            .into_iter()
            .flat_map(|stored| stored.children)
        {
            match self.all.get_mut(&child) {
                Some(stored) if stored.owned => stored.parent = None,
                _ => self.forget(&child),
            }
        }
    }

    fn adopt(&mut self, child: &RunId, parent: &RunId) {
        let Some(above) = self
            .all
            .get_mut(parent)
            .filter(|above| !above.records.is_empty())
        else {
            return;
        };
        above.children.push(child.clone());
        self.all
            .entry(child.clone())
            .and_modify(|stored| stored.parent = Some(parent.clone()));
    }
}

struct Owner(MemoryStore, RunId);

impl Drop for Owner {
    fn drop(&mut self) {
        let mut runs = self.0.0.lock();
        match runs.all.get_mut(&self.1) {
            Some(stored) if !stored.records.is_empty() => {
                stored.owned = false;
                stored.records.shrink_to_fit();
            }
            _ => drop(runs.all.remove(&self.1)),
        }
        runs.touch(&self.1);
    }
}

impl Stored {
    fn new(run: &RunId) -> Self {
        let summary = RunSummary::new(run.clone());
        Self {
            summary,
            records: Vec::new(),
            inbox: Vec::new(),
            bytes: 0,
            owned: false,
            used: 0,
            parent: None,
            children: Vec::new(),
        }
    }
}

#[async_trait]
impl StateStore for MemoryStore {
    fn is_durable(&self) -> bool {
        false
    }

    async fn claim(&self, run: &RunId) -> Result<Lease, StoreError> {
        let mut runs = self.0.lock();
        let stored = runs
            .all
            .entry(run.clone())
            .or_insert_with(|| Stored::new(run));
        if std::mem::replace(&mut stored.owned, true) {
            return Err(StoreError::Busy(run.clone()));
        }
        runs.touch(run);
        Ok(Lease::new(run.clone(), Owner(self.clone(), run.clone())))
    }

    async fn append(
        &self,
        lease: &Lease,
        records: Vec<Record>,
        _: Durability,
    ) -> Result<(), StoreError> {
        let mut runs = self.0.lock();
        let stored = runs.all.get_mut(lease.run());
        let at_end = |stored: &&mut Stored| {
            records
                .first()
                .is_none_or(|first| first.seq == stored.summary.records)
        };
        let stored = stored
            .filter(at_end)
            .ok_or_else(|| StoreError::Conflict(lease.run().clone()))?;
        let mut bytes = 0;
        let mut above = stored.parent.clone();
        for record in &records {
            stored.summary.apply(record);
            bytes += size_of::<Record>() + record.event.weight();
        }
        let parent = match records.first().map(|record| &record.event) {
            Some(Event::Started(start)) => start.parent.clone(),
            _ => None,
        };
        stored.bytes += bytes;
        stored.records.extend(records);
        if let Some(parent) = parent {
            runs.adopt(lease.run(), &parent);
            above = runs
                .all
                .get(lease.run())
                .and_then(|stored| stored.parent.clone());
        }
        while let Some(stored) = above.and_then(|run| runs.all.get_mut(&run)) {
            stored.bytes += bytes;
            above = stored.parent.clone();
        }
        Ok(())
    }

    async fn read(&self, run: &RunId) -> Result<Vec<Record>, StoreError> {
        Ok(self
            .0
            .lock()
            .all
            .get(run)
            .map(|stored| stored.records.clone())
            .unwrap_or_default())
    }

    async fn read_range(&self, run: &RunId, seqs: Range<u64>) -> Result<Vec<Record>, StoreError> {
        let runs = self.0.lock();
        let records = runs.all.get(run).map_or(&[][..], |stored| &stored.records);
        let [start, end] = [seqs.start, seqs.end].map(|seq| seq.min(records.len() as u64) as usize);
        Ok(records.get(start..end).unwrap_or_default().to_vec())
    }

    async fn list(&self, query: &Query) -> Result<Vec<RunSummary>, StoreError> {
        let runs = self.0.lock();
        let mut found: Vec<_> = runs
            .all
            .values()
            .filter(|s| !s.records.is_empty() && query.matches(&s.summary))
            .collect();
        found.sort_by_key(|stored| std::cmp::Reverse((stored.summary.updated, stored.used)));
        Ok(found
            .iter()
            .take(query.limit.unwrap_or(usize::MAX))
            .map(|stored| stored.summary.clone())
            .collect())
    }

    async fn post(&self, run: &RunId, mail: Mail) -> Result<u64, StoreError> {
        let mut runs = self.0.lock();
        let stored = runs
            .all
            .get_mut(run)
            .filter(|stored| !stored.records.is_empty());
        let stored = stored.ok_or_else(|| StoreError::NotFound(run.clone()))?;
        stored.bytes += size_of::<Mail>() + mail.weight();
        stored.inbox.push(mail);
        let position = stored.inbox.len() as u64;
        runs.touch(run);
        Ok(position)
    }

    async fn inbox(&self, run: &RunId, skip: u64) -> Result<Vec<Mail>, StoreError> {
        let runs = self.0.lock();
        Ok(runs
            .all
            .get(run)
            .and_then(|stored| stored.inbox.get(skip as usize..))
            .unwrap_or_default()
            .to_vec())
    }

    async fn remove(&self, lease: &Lease) -> Result<(), StoreError> {
        let mut runs = self.0.lock();
        let removed = runs.all.insert(
            lease.run().clone(),
            Stored {
                owned: true,
                ..Stored::new(lease.run())
            },
        );
        for child in removed.into_iter().flat_map(|stored| stored.children) {
            runs.all
                .entry(child.clone())
                .and_modify(|stored| stored.parent = None);
            runs.touch(&child);
        }
        Ok(())
    }
}
