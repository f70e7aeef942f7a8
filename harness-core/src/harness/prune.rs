//! Deleting runs that are over.

use std::{collections::HashSet, time::Duration};

use super::{Harness, query::unless_gone};
use crate::{
    Result, RunId, Status, journal,
    state::State,
    store::{Query, RunSummary, StoreError},
};

impl Harness {
    /// Deletes the runs that ended at least `age` ago, and returns their ids.
    /// One that waits, is in progress, was interrupted or has unread messages is kept,
    /// unless it is a sub-agent of one that goes.
    pub async fn prune(&self, age: Duration) -> Result<Vec<RunId>> {
        let until = journal::now().saturating_sub(age.as_millis().try_into().unwrap_or(u64::MAX));
        let mut ended = self
            .runs(Query {
                updated_until: Some(until),
                ..Query::default()
            })
            .await?;
        let mut pruned = Vec::new();
        let mut gone = HashSet::new();
        // A sub-agent's run goes only once its parent has, which may take another pass.
        loop {
            let before = pruned.len();
            for listed in std::mem::take(&mut ended) {
                let is_over = !matches!(listed.status, Status::Waiting | Status::Running)
                    || self.is_child_of(&listed.run, &gone).await?;
                if is_over && self.remove(&listed).await? {
                    gone.insert(listed.run.clone());
                    pruned.push(listed.run);
                } else {
                    ended.push(listed);
                }
            }
            if pruned.len() == before {
                return Ok(pruned);
            }
        }
    }

    async fn is_child_of(&self, run: &RunId, parents: &HashSet<RunId>) -> Result<bool> {
        if parents.is_empty() {
            return Ok(false);
        }
        let start = unless_gone(self.start_of(run).await)?;
        Ok(start.is_some_and(|start| {
            start
                .parent
                .as_ref()
                .is_some_and(|parent| parents.contains(parent))
        }))
    }

    async fn remove(&self, listed: &RunSummary) -> Result<bool> {
        let store = &self.shared.store;
        let lease = match store.claim(&listed.run).await {
            Err(StoreError::Busy(_)) => return Ok(false),
            claimed => claimed?,
        };
        // It may have gone on since it was listed.
        let records = store.read(&listed.run).await?;
        if records.len() as u64 != listed.records {
            return Ok(false);
        }
        let State { inbox, start, .. } = State::fold(&listed.run, &records)?;
        // A parent that found its sub-agent's run gone would start it afresh.
        if let Some(parent) = &start.parent
            && !store.read_range(parent, 0..1).await?.is_empty()
        {
            return Ok(false);
        }
        let unread = store.inbox(&listed.run, inbox.cursor).await?;
        if !inbox.queued.is_empty() || unread.iter().any(|mail| mail.message().is_some()) {
            return Ok(false);
        }
        store.remove(&lease).await?;
        self.conversations.take(&listed.run);
        Ok(true)
    }
}
