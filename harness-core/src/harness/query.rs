//! Looking at stored runs without owning them.

use std::sync::Arc;

use super::Harness;
use crate::{
    Error, Pending, Receipt, Result, RunId, Status, Trajectory,
    journal::Record,
    state::State,
    store::{Query, RunSummary},
    workspace::{Change, Workspace},
};

impl Harness {
    /// The run's receipt as it stands, whoever owns it. A request that has been answered is no longer in it,
    /// although the run is `waiting` until it is resumed.
    pub async fn receipt(&self, run: impl Into<RunId>) -> Result<Receipt> {
        Ok(Receipt::of(
            &self.with_unread_mail(&run.into()).await?,
            &self.shared.masker,
        ))
    }

    /// The run's state as its next owner will find it, with its unread mail taken in.
    pub(super) async fn with_unread_mail(&self, run: &RunId) -> Result<State> {
        let mut state = self.state(run).await?;
        for mail in self.shared.store.inbox(run, state.inbox.cursor).await? {
            state.receive(state.inbox.cursor + 1, &mail.masked(&self.shared.masker));
        }
        Ok(state)
    }

    /// The open requests of the runs that match, such as for a supervisor's list. It reads each waiting run's journal.
    pub async fn requests(&self, query: Query) -> Result<Vec<Pending>> {
        let mut requests = Vec::new();
        for listed in self.runs(query.status(Status::Waiting)).await? {
            let state = unless_gone(self.with_unread_mail(&listed.run).await)?
                .filter(|state| state.start.parent.is_none());
            requests.extend(
                state
                    .iter()
                    .flat_map(State::pending)
                    .map(|request| Pending::clone(request)),
            );
        }
        Ok(requests)
    }

    /// The runs that match and [have work left](Self::is_due): those to [`advance`](Self::advance) after a restart.
    ///
    /// It reads the journal of each run that is in a turn or has ever had mail, so narrow the query in a large store.
    pub async fn due(&self, query: Query) -> Result<Vec<RunId>> {
        let mut due = Vec::new();
        for RunSummary { run, status, .. } in self.runs(query).await? {
            let may_be =
                status == Status::Running || !self.shared.store.inbox(&run, 0).await?.is_empty();
            if may_be && unless_gone(self.is_due(&run).await)? == Some(true) {
                due.push(run);
            }
        }
        Ok(due)
    }

    /// Whether the run has work left for [`advance`](Self::advance), whoever owns it: it is in the middle of a turn,
    /// or has mail. A sub-agent's run never has, since its parent drives it.
    pub async fn is_due(&self, run: impl Into<RunId>) -> Result<bool> {
        let run = run.into();
        let state = self.state(&run).await?;
        Ok(state.start.parent.is_none()
            && (state.status == Status::Running || self.has_mail(&run, &state).await?))
    }

    pub(super) async fn has_mail(&self, run: &RunId, state: &State) -> Result<bool> {
        Ok(!state.inbox.queued.is_empty()
            || !self
                .shared
                .store
                .inbox(run, state.inbox.cursor)
                .await?
                .is_empty())
    }

    /// The run's records, with secrets masked and providers' opaque data left out.
    pub async fn journal(&self, run: impl Into<RunId>) -> Result<Vec<Record>> {
        Ok(self
            .read(&run.into())
            .await?
            .iter()
            .map(|record| record.masked(&self.shared.masker))
            .collect())
    }

    /// Masks this harness's secrets in text that did not come through a run, such as a diff.
    pub fn mask<'a>(&self, text: &'a str) -> std::borrow::Cow<'a, str> {
        self.shared.masker.text(text)
    }

    /// Like [`mask`](Self::mask), and also masks the [secrets of `workspace`](Workspace::secrets), as a run in it does.
    pub async fn mask_in(&self, workspace: &dyn Workspace, text: &str) -> std::io::Result<String> {
        let masker = self.shared.masker.fork();
        masker
            .learn("workspace", &workspace.secrets().await?)
            .map_err(std::io::Error::other)?;
        Ok(masker.text(text).into_owned())
    }

    /// What happened in the run: its calls in order, with their results and with secrets masked.
    pub async fn trajectory(&self, run: impl Into<RunId>) -> Result<Trajectory> {
        let run = run.into();
        Ok(Arc::unwrap_or_clone(
            State::fold(&run, &self.journal(&run).await?)?.trajectory,
        ))
    }

    /// The runs that match, the most recently updated first.
    pub async fn runs(&self, mut query: Query) -> Result<Vec<RunSummary>> {
        query.scope = self.scope.clone().or(query.scope);
        Ok(self.shared.store.list(&query).await?)
    }

    /// What the run's changes to files and [folders](Change::is_folder) come to, whatever its status.
    /// Those that were undone are left out.
    pub async fn changes(&self, run: impl Into<RunId>) -> Result<Vec<Change>> {
        let state = self.state(&run.into()).await?;
        Ok(Change::net(
            state.effects.edits.iter().map(|edit| &edit.change),
        ))
    }

    /// Those of the run's [changes](Self::changes) that are build products: files that its commands created and
    /// that the project [ignores](crate::workspace::Workspace::ignored).
    pub async fn products(&self, run: impl Into<RunId>) -> Result<Vec<Change>> {
        let effects = self.state(&run.into()).await?.effects;
        let mut changes = Change::net(effects.edits.iter().map(|edit| &edit.change));
        changes.retain(|change| effects.is_product(change));
        Ok(changes)
    }
}

/// A run may be pruned between being listed and being read.
pub(super) fn unless_gone<T>(found: Result<T>) -> Result<Option<T>> {
    match found {
        Err(Error::NotFound(_)) => Ok(None),
        found => found.map(Some),
    }
}
