//! A new run's first record, made where the run is asked for and, if it was only submitted there, where it works.

use std::sync::Arc;

use super::{
    Harness,
    open::{Notes, Opened, own},
    run::OpenOptions,
};
use crate::{
    Contract, Error, Result,
    engine::{
        checks::{Bound, Checks},
        session::{Owner, Session},
    },
    journal::{Event, RunOptions, Start},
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
        mut options: OpenOptions,
        notes: &mut Notes,
    ) -> Result<Opened> {
        let shared = &self.shared;
        let caller = options
            .caller
            .take()
            .transpose()
            .map_err(|why| Error::Invalid(format!("the caller is not JSON: {why}")))?;
        let mut caller = caller.unwrap_or_default();
        shared.masker.json(&mut caller);
        shared
            .screen_message(&mut contract.objective, &caller)
            .await?;
        let checks = shared.bind(&mut contract)?;
        let terms = self.terms(&RunOptions::new(shared.limits, shared.totals), &options)?;

        let lease = self.claim_new(options.id.take()).await?;
        let start = Start {
            scope: self.scope.clone(),
            parent: shared.parent.as_ref().map(|parent| parent.run.clone()),
            caller,
            submitted: options.submits,
            work: options
                .work
                .take()
                .map(|work| shared.masker.all(*work))
                .unwrap_or_default(),
            ..Start::new(lease.run().clone(), contract, terms)
        };
        Ok(Opened::Owned(
            self.begin(lease, start, checks, 0, options, notes).await?,
            Some(0),
        ))
    }

    /// Starts a run that was submitted, perhaps on another machine.
    pub(super) async fn start_submitted(
        &self,
        lease: Lease,
        state: State,
        options: OpenOptions,
        notes: &mut Notes,
    ) -> Result<Owner> {
        let terms = self.terms(&state.terms, &options)?;
        let mut start = Start {
            submitted: false,
            terms,
            ..Start::clone(&state.start)
        };
        // A criterion whose verifier is missing here must not pass for a mere sentence.
        self.require_verifiers(&state.run, &start)?;
        let checks = self.shared.bind(&mut start.contract)?;
        notes.splice(..0, state.notes);
        let owner = self
            .begin(lease, start, checks, state.seq, options, notes)
            .await?;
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
        options: OpenOptions,
        notes: &mut Notes,
    ) -> Result<Owner> {
        let mut shared = self.shared.clone();
        let mut workspace = None;
        if !start.submitted {
            workspace = shared.open_workspace(&start)?;
            shared = shared.for_run_in(workspace.as_ref()).await?;
            if workspace.is_some() {
                start.contract.mask(&shared.masker);
            }
            let given = checks.len();
            shared
                .prepare_run(&mut start.contract, &mut checks, workspace.as_ref(), notes)
                .await?;
            start.added_criteria = checks.len() - given;
        }
        start.contract.document = None;
        start.rungs = checks
            .iter()
            .map(|bound| bound.as_ref().map(|bound| bound.plan.rung))
            .collect();
        start.workspace = workspace.as_ref().map(|workspace| workspace.id());
        // A sub-agent is reached only through its parent, whose mark covers it.
        if let Some(workspace) = workspace.as_ref().filter(|_| start.parent.is_none()) {
            workspace
                .mark(&start.nonce)
                .await
                .map_err(Error::workspace)?;
            start.marked = true;
        }
        let start = Arc::new(start);
        let mut state = State::new(start.clone());
        state.seq = seq;
        let mut session = Session::new(shared, state, Some(lease));
        session.workspace = workspace;
        session.checks = Some(Arc::new(Checks {
            start: start.clone(),
            bound: checks,
        }))
        .into();
        let owner = own(session, &start.terms, options)?;
        owner.0.record(Event::Started(start.clone()));
        if !start.submitted
            && !start.contract.approval_required.is_empty()
            && owner.0.load_tools().await?
        {
            owner.0.tools().check_approvals(&start.contract)?;
        }
        Ok(owner)
    }
}
