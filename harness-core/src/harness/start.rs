//! A new run's first record, made where the run is asked for and, if it was only submitted there, where it works.

use std::sync::Arc;

use super::{
    Harness, Shared,
    open::{Notes, Opened, own},
    run::Options,
};
use crate::{
    Contract, Error, Result,
    engine::{
        checks::{Bound, Checks},
        session::{Owner, Session},
    },
    ids::nonce,
    journal::{Event, Start, Terms},
    model::Image,
    source::Opening,
    state::State,
    store::Lease,
};

impl Harness {
    /// Finds the mistakes in a contract that would keep its run from starting, and starts nothing.
    pub fn check(&self, contract: &Contract) -> Result<()> {
        self.shared.bind(&mut contract.clone()).map(drop)
    }

    pub(super) async fn start(
        &self,
        mut contract: Contract,
        mut options: Options,
        notes: &mut Notes,
    ) -> Result<Opened> {
        let (shared, checks) = (&self.shared, self.shared.bind(&mut contract)?);
        let caller = options
            .caller
            .take()
            .transpose()
            .map_err(|why| Error::Invalid(format!("the context is not JSON: {why}")))?;
        let mut caller = caller.unwrap_or_default();
        shared.masker.json(&mut caller);
        let defaults = Terms { limits: shared.limits, totals: shared.totals, instructions: None, answer_schema: None };
        let terms = self.terms(&defaults, &options)?;

        let lease = self.claim_new(options.id.take()).await?;
        let start = Start {
            run: lease.run().clone(),
            nonce: nonce(),
            contract,
            rungs: Vec::new(),
            added_criteria: 0,
            scope: self.scope.clone(),
            parent: shared.parent.as_ref().map(|parent| parent.run.clone()),
            caller,
            workspace: None,
            marked: false,
            submitted: options.submits,
            terms,
            work: options.work.take().map(|work| shared.masker.all(*work)).unwrap_or_default(),
        };
        Ok(Opened::Owned(self.begin(lease, start, checks, 0, options, notes).await?, Some(0)))
    }

    /// Starts a run that was submitted, perhaps on another machine.
    pub(super) async fn start_submitted(
        &self,
        lease: Lease,
        state: State,
        options: Options,
        notes: &mut Notes,
    ) -> Result<Owner> {
        let terms = self.terms(&state.terms, &options)?;
        let mut start = Start { submitted: false, terms, ..Start::clone(&state.start) };
        // A criterion whose verifier is missing here must not pass for a mere sentence.
        self.require_verifiers(&state.run, &start)?;
        let checks = self.shared.bind(&mut start.contract)?;
        notes.splice(..0, state.notes);
        let owner = self.begin(lease, start, checks, state.seq, options, notes).await?;
        owner.0.receive().await?;
        Ok(owner)
    }

    /// Records `start` as record number `seq`, with this harness's workspace unless the run is only submitted.
    async fn begin(
        &self,
        lease: Lease,
        mut start: Start,
        mut checks: Vec<Option<Bound>>,
        seq: u64,
        options: Options,
        notes: &mut Notes,
    ) -> Result<Owner> {
        let (mut shared, mut workspace) = (self.shared.clone(), None);
        if !start.submitted {
            workspace = shared.workspaces.as_ref().map(|open| open(&start.run, &start.caller)).transpose()?;
            if let Some(workspace) = &workspace {
                shared = shared.for_workspace();
                shared.learn_secrets(&**workspace).await?;
                start.contract.mask(&shared.masker);
            }
            let given = checks.len();
            let contract = &mut start.contract;
            Opening { shared: &shared, workspace: workspace.as_ref(), contract, checks: &mut checks, notes }
                .prepare()
                .await?;
            start.added_criteria = checks.len() - given;
        }
        start.contract.document = None;
        start.rungs = checks.iter().map(|bound| bound.as_ref().map(|bound| bound.plan.rung)).collect();
        start.workspace = workspace.as_ref().map(|workspace| workspace.id());
        // A sub-agent is reached only through its parent, whose mark covers it.
        if let Some(workspace) = workspace.as_ref().filter(|_| start.parent.is_none()) {
            workspace.mark(&start.nonce).await.map_err(Error::workspace)?;
            start.marked = true;
        }
        let start = Arc::new(start);
        let mut state = State::new(start.clone());
        state.seq = seq;
        let mut session = Session::new(shared, state, Some(lease));
        session.workspace = workspace;
        session.checks = Some(Arc::new(Checks { start: start.clone(), bound: checks })).into();
        let owner = own(session, &start.terms, options)?;
        owner.0.record(Event::Started(start));
        Ok(owner)
    }
}

impl Shared {
    /// Validates and masks a contract, and finds each criterion's verifier.
    pub(super) fn bind(&self, contract: &mut Contract) -> Result<Vec<Option<Bound>>> {
        if contract.objective.trim().is_empty() && contract.images.is_empty() {
            return Err(contract.error_at(&["objective"], "objective: it is empty"));
        }
        if !Image::all_sendable(&contract.images) {
            return Err(contract.error_at(&["images"], &format!("images: {}", Image::RULE)));
        }
        contract.check_size()?;
        contract.mask(&self.masker);
        self.tools.check_approvals(contract)?;
        let checks = self.verifiers.bind_all(contract)?;
        for (criterion, bound) in contract.done_when.iter_mut().zip(&checks) {
            *criterion = bound.as_ref().map_or(&*criterion, |bound| &bound.criterion).clone();
        }
        Ok(checks)
    }
}
