//! Reading a stored run, and finding again what it needs of this harness.

use std::{sync::Arc, time::Duration};

use super::{Harness, run::Options};
use crate::{
    Error, Result, RunId,
    engine::{checks::Bound, session::Session},
    journal::{Event, Record, Start},
    state::State,
    store::{Lease, StoreError},
    text::listed,
    workspace::Workspace,
};

impl Harness {
    /// A session for a stored run, with its workspace and verifiers found again.
    pub(super) fn session(&self, state: State, lease: Option<Lease>, options: &Options) -> Result<Session> {
        if options.submits {
            // Nothing runs here, and the files may be on another machine.
            self.require_parent(&state)?;
            return Ok(Session::new(self.shared.clone(), state, lease));
        }
        let (start, run) = (state.start.clone(), state.run.clone());
        let mut session = self.bare_session(state, lease)?;
        session.checks = self.checks(&run, &start)?;
        Ok(session)
    }

    /// The verifiers that a stored run started with.
    pub(super) fn checks(&self, run: &RunId, start: &Start) -> Result<Vec<Option<Bound>>> {
        let mut checks = Vec::new();
        for (criterion, rung) in start.contract.done_when.iter().zip(&start.rungs) {
            let bound = self
                .shared
                .verifiers
                .bind(criterion)
                .and_then(|bound| bound.ok_or_else(|| "this harness has none".into()));
            let missing = |why| Error::Invalid(format!("run `{run}` needs the verifier `{}`: {why}", criterion.kind()));
            checks.push(rung.map(|_| bound.map_err(missing)).transpose()?);
        }
        Ok(checks)
    }

    /// A session for a stored run, with its workspace found again.
    pub(super) fn bare_session(&self, state: State, lease: Option<Lease>) -> Result<Session> {
        let workspace = self.workspace_of(&state)?;
        let mut session = Session::new(self.shared.clone(), state, lease);
        session.workspace = workspace;
        Ok(session)
    }

    pub(super) fn workspace_of(&self, state: &State) -> Result<Option<Arc<dyn Workspace>>> {
        self.require_parent(state)?;
        let State { start, run, .. } = state;
        let Some(expected) = &start.workspace else { return Ok(None) };
        // A fork works where the run that it came from did.
        let workspace = self.shared.workspaces.as_ref().map(|open| open(&start.run, &start.caller)).transpose()?;
        let found = workspace.as_ref().map_or_else(|| "none".into(), |workspace| workspace.id());
        if found != *expected {
            return Err(Error::Elsewhere(format!(
                "run `{run}` works in the workspace {expected}, but this harness has {found}"
            )));
        }
        let marked = workspace.as_ref().filter(|_| start.marked);
        if !marked.map_or(Ok(true), |workspace| workspace.has_mark(&start.nonce)).map_err(Error::workspace)? {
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
            Some(parent) if self.shared.parent.as_ref().is_none_or(|ours| ours.run != *parent) => {
                Err(Error::Invalid(format!("run `{}` is a sub-agent of run `{parent}`; use that one", state.run)))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn require_tools(&self, state: &State) -> Result<()> {
        let offered = state.setup.iter().flat_map(|setup| &setup.tools).map(|tool| &*tool.name);
        let missing: Vec<_> = offered.filter(|name| self.shared.tools.get(name).is_none()).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let (run, missing) = (&state.run, listed(missing));
        Err(Error::Invalid(format!(
            "run `{run}` needs tools that this harness lacks: {missing}. Add them, or fork the run"
        )))
    }

    /// Takes ownership of a stored run and reads it.
    pub(super) async fn claim(&self, run: &RunId, waits: bool) -> Result<(Lease, Vec<Record>)> {
        if self.scope.is_some() {
            // Another scope must neither hold the run for a moment nor learn that it is busy.
            self.start_of(run).await?;
        }
        run.check()?;
        let lease = self.claim_within(run, if waits { Duration::MAX } else { Duration::ZERO }).await?;
        Ok((lease, self.read(run).await?))
    }

    /// Waits this long for the run's present owner to give it up.
    pub(super) async fn claim_within(&self, run: &RunId, patience: Duration) -> Result<Lease> {
        let (began, mut pause) = (tokio::time::Instant::now(), Duration::from_millis(1));
        loop {
            match self.shared.store.claim(run).await {
                Err(StoreError::Busy(_)) if began.elapsed() < patience => tokio::time::sleep(pause).await,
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
            Some(Event::Started(start)) if self.scope.is_none() || self.scope == start.scope => Ok(start.clone()),
            None | Some(Event::Started(_)) => Err(Error::NotFound(run.clone())),
            Some(_) => State::before(run, records).map(|state| state.start),
        }
    }
}
