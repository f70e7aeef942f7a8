//! Reading a stored run, and finding again what it needs of this harness.

use std::{sync::Arc, time::Duration};

use super::{Harness, run::OpenOptions};
use crate::{
    Error, Result, RunId,
    engine::session::Session,
    journal::{Event, Record, Start},
    state::State,
    store::{Lease, StoreError},
    workspace::Workspace,
};

impl Harness {
    /// A session for a stored run, with its workspace and verifiers found again.
    pub(super) fn session(
        &self,
        state: State,
        lease: Option<Lease>,
        options: &OpenOptions,
    ) -> Result<Session> {
        if options.submits {
            // Nothing runs here, and the files may be on another machine.
            self.require_parent(&state)?;
            return Ok(Session::new(self.shared.clone(), state, lease));
        }
        // An amendment was validated against this harness's verifiers, and may drop one that it lacks.
        if options.amendment.is_none() {
            self.require_verifiers(&state.run, &state.start)?;
        }
        self.bare_session(state, lease)
    }

    /// Fails unless this harness has the verifiers that a stored run started with.
    pub(super) fn require_verifiers(&self, run: &RunId, start: &Start) -> Result<()> {
        for (criterion, _) in start
            .contract
            .done_when
            .iter()
            .zip(&start.rungs)
            .filter(|(_, rung)| rung.is_some())
        {
            let why = match self.shared.verifiers.bind(criterion) {
                Ok(Some(_)) => continue,
                Ok(None) => "this harness has none".into(),
                Err(why) => why,
            };
            return Err(Error::Invalid(format!(
                "run `{run}` needs the verifier `{}`: {why}",
                criterion.kind()
            )));
        }
        Ok(())
    }

    /// A session for a stored run, with its workspace found again.
    pub(super) fn bare_session(&self, state: State, lease: Option<Lease>) -> Result<Session> {
        let workspace = self.workspace_of(&state)?;
        let shared = self.shared.for_run(workspace.is_some());
        let mut session = Session::new(shared, state, lease);
        session.workspace = workspace;
        Ok(session)
    }

    pub(super) fn workspace_of(&self, state: &State) -> Result<Option<Arc<dyn Workspace>>> {
        self.require_parent(state)?;
        let State { start, run, .. } = state;
        let Some(expected) = &start.workspace else {
            return Ok(None);
        };
        // A fork works where the run that it came from did.
        let workspace = self.shared.open_workspace(start)?;
        let found = workspace
            .as_ref()
            .map_or_else(|| "none".into(), |workspace| workspace.id());
        // Only its mark shows that a workspace of another name is the run's own, moved. A sub-agent has its parent's.
        let may_have_moved = start.marked || start.parent.is_some();
        let is_moved = may_have_moved
            && workspace
                .as_ref()
                .is_some_and(|workspace| workspace.is(expected));
        if found != *expected && !is_moved {
            return Err(Error::Elsewhere(format!(
                "run `{run}` works in the workspace {expected}, but this harness has {found}"
            )));
        }
        let marked = workspace.as_ref().filter(|_| start.marked);
        if !marked
            .map_or(Ok(true), |workspace| workspace.has_mark(&start.nonce))
            .map_err(Error::workspace)?
        {
            return Err(Error::Elsewhere(format!(
                "run `{run}` did not start on the files that are at {found} here: they are another machine's, \
                 or their saved states were removed. Go on where its files are, or start a new run"
            )));
        }
        Ok(workspace)
    }

    /// Reached any other way, a sub-agent's run would escape its parent's budget and permissions.
    pub(super) fn require_parent(&self, state: &State) -> Result<()> {
        match &state.start.parent {
            Some(parent)
                if self
                    .shared
                    .parent
                    .as_ref()
                    .is_none_or(|ours| ours.run != *parent) =>
            {
                Err(Error::Invalid(format!(
                    "run `{}` is a sub-agent of run `{parent}`; use that one",
                    state.run
                )))
            }
            _ => Ok(()),
        }
    }

    /// Takes ownership of a stored run and reads it.
    pub(super) async fn claim(&self, run: &RunId, waits: bool) -> Result<(Lease, Vec<Record>)> {
        if self.scope.is_some() {
            // Another scope must neither hold the run for a moment nor learn that it is busy.
            self.start_of(run).await?;
        }
        run.check()?;
        let lease = self
            .claim_within(run, if waits { Duration::MAX } else { Duration::ZERO })
            .await?;
        Ok((lease, self.read(run).await?))
    }

    /// Waits this long for the run's present owner to give it up.
    pub(super) async fn claim_within(&self, run: &RunId, patience: Duration) -> Result<Lease> {
        let began = tokio::time::Instant::now();
        let mut pause = Duration::from_millis(1);
        loop {
            match self.shared.store.claim(run).await {
                Err(StoreError::Busy(_)) if began.elapsed() < patience => {
                    tokio::time::sleep(pause).await
                }
                claimed => return Ok(claimed?),
            }
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    }

    /// A run's records, unmasked, if it is within this harness's scope.
    pub(super) async fn read(&self, run: &RunId) -> Result<Vec<Record>> {
        let records = self.shared.store.read(run).await?;
        self.within_scope(run, &records).map(|_| records)
    }

    pub(super) async fn state(&self, run: &RunId) -> Result<State> {
        State::fold(run, &self.read(run).await?)
    }

    /// A run's first record, with its contract, caller and parent. A fork has that of the run that it came from, and
    /// that of a [submitted](crate::Run::submit) run has no workspace yet.
    ///
    /// It reads one record, however long the [journal](Self::journal) is.
    pub async fn start_of(&self, run: impl Into<RunId>) -> Result<Arc<Start>> {
        let run = run.into();
        self.within_scope(&run, &self.shared.store.read_range(&run, 0..1).await?)
    }

    fn within_scope(&self, run: &RunId, records: &[Record]) -> Result<Arc<Start>> {
        match records.first().map(|record| &record.event) {
            Some(Event::Started(start)) if self.scope.is_none() || self.scope == start.scope => {
                Ok(start.clone())
            }
            None | Some(Event::Started(_)) => Err(Error::NotFound(run.clone())),
            Some(_) => State::before(run, records).map(|state| state.start),
        }
    }
}
