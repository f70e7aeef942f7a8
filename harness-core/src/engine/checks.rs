//! Runs one criterion's verifier and records its evidence.

use std::sync::Arc;

use tracing::Instrument;

use super::{session::Session, supervise::Interrupted};
use crate::{
    Actor, Context, Criterion, Error, Policy, Result,
    journal::{Event, Start},
    state::next::Action,
    verify::{Candidate, Evidence, Outcome, Pass, Plan, Verdict, Verifier},
};

/// The most of one verdict's evidence that the journal keeps.
const EVIDENCE_BYTES: usize = 64 * 1024;

/// A criterion with its verifier.
#[derive(Clone)]
pub(crate) struct Bound {
    pub(crate) criterion: Criterion,
    pub(crate) verifier: Arc<dyn Verifier>,
    pub(crate) plan: Plan,
    pub(crate) policy: Option<Arc<dyn Policy>>,
}

/// Each criterion's verifier, if it has one, for the contract in `start`.
pub(crate) struct Checks {
    pub(crate) start: Arc<Start>,
    pub(crate) bound: Vec<Option<Bound>>,
}

impl Checks {
    pub(crate) fn get(&self, index: usize) -> Option<&Bound> {
        self.bound.get(index)?.as_ref()
    }
}

impl Session {
    /// The verifiers of the contract as it stands. They are looked up again once it has been amended.
    pub(crate) fn checks(&self) -> Arc<Checks> {
        let start = self.read(|state| state.start.clone());
        let mut known = self.checks.lock();
        known.take_if(|known| !Arc::ptr_eq(&known.start, &start));
        let bind = || {
            let criteria = start.contract.done_when.iter().zip(&start.rungs);
            let bound = criteria
                .map(|(criterion, rung)| rung.and(self.shared.verifiers.bind(criterion).ok()?));
            Arc::new(Checks {
                bound: bound.collect(),
                start: start.clone(),
            })
        };
        known.get_or_insert_with(bind).clone()
    }

    /// The policies of the contract's criteria, which bind only the model's calls.
    pub(crate) fn contract_policies(&self, cx: &Context) -> Vec<Arc<dyn Policy>> {
        let is_models_call = cx.call.is_some() && cx.actor == Actor::Model && !cx.undoing;
        if !is_models_call || self.read(|state| state.start.rungs.is_empty()) {
            return Vec::new();
        }
        self.checks()
            .bound
            .iter()
            .flatten()
            .filter_map(|bound| bound.policy.clone())
            .collect()
    }

    pub(super) async fn check(self: &Arc<Self>, index: usize, pass: Pass) -> Result<()> {
        // A change just now may put a cheaper check ahead of this one.
        if self.observe().await? && self.next() != Action::Check(index, pass) {
            return Ok(());
        }
        self.run_check(index, pass).await
    }

    /// The workspace must have been observed since it last changed.
    pub(crate) async fn run_check(self: &Arc<Self>, index: usize, pass: Pass) -> Result<()> {
        let checks = self.checks();
        let Some(bound) = checks.get(index) else {
            return Err(Error::Invalid(format!(
                "criterion {} of run `{}` has no verifier",
                index + 1,
                self.run
            )));
        };
        self.record(Event::CheckStarted(index));
        self.flush().await?;
        let (given, answer, against, was_stopping) = self.read(|state| {
            (
                state.gate.answer_for(index),
                state.answer.clone(),
                state.files.current.clone(),
                state.stop.is_some(),
            )
        });
        let cx = Context {
            answer: given,
            ..Context::new(self)
        };
        let candidate = self.candidate(bound, &cx, pass, answer, Some(index));
        let verdict = self.verdict(bound, &candidate).await;
        let question = self.question.lock().take();
        let Some(mut verdict) = verdict else {
            return Ok(());
        };
        // If the run began to stop meanwhile, the check's metered model met a limit and it had no chance to judge.
        if self.read(|state| {
            (state.stop.is_some() && !was_stopping) || !Arc::ptr_eq(&state.start, &checks.start)
        }) {
            return Ok(());
        }
        let name = bound.criterion.name();
        if verdict.outcome == Outcome::Waiting && pass == Pass::Done {
            self.ask_for_check(index, &name, &verdict.evidence, question);
            return Ok(());
        } else if verdict.outcome == Outcome::Waiting {
            verdict.outcome = Outcome::Inconclusive;
        }
        let refutes = pass == Pass::Done
            && verdict.outcome == Outcome::Fail
            && !self.read(|state| state.gate.refuted);
        let read_answer = candidate.has_read_answer();
        let evidence = Evidence {
            index,
            name,
            rung: bound.plan.rung,
            pass,
            against,
            verdict,
            read_answer,
            refutes,
        };
        self.record(Event::Checked(Arc::new(evidence)));
        self.queue().await
    }

    /// The work on this occasion, with what the criterion at `index` in the contract found at the start.
    pub(crate) fn candidate(
        &self,
        bound: &Bound,
        cx: &Context,
        pass: Pass,
        answer: Option<Arc<str>>,
        index: Option<usize>,
    ) -> Candidate {
        self.read(|state| {
            let check = index.and_then(|index| state.gate.checks.get(index));
            let mut candidate = Candidate::new(bound.criterion.clone(), cx);
            candidate.pass = pass;
            // A measurement of the baseline sees nothing of the run.
            if pass != Pass::Start {
                candidate.answer = answer;
                candidate.at_start =
                    check.and_then(|check| Some(check.at_start.as_ref()?.verdict.clone()));
                candidate.is_start_outdated = check.is_some_and(|check| check.is_start_outdated);
            }
            candidate
        })
    }

    /// The verifier's verdict, masked and bounded, or `None` if the run stopped first.
    pub(crate) async fn verdict(&self, bound: &Bound, candidate: &Candidate) -> Option<Verdict> {
        let span = tracing::info_span!("check", kind = bound.criterion.kind());
        let mut verdict = match self
            .supervise(
                bound.plan.timeout,
                bound.verifier.verify(candidate).instrument(span),
            )
            .await
        {
            Ok(verdict) => verdict,
            Err(Interrupted::Stopped) => return None,
            Err(cut) => {
                Verdict::inconclusive(format!("the check {}", cut.describe(bound.plan.timeout)))
            }
        };
        self.learn_or_withhold(&mut verdict.evidence).await;
        let masker = &self.shared.masker;
        verdict.evidence = masker.within(&verdict.evidence, EVIDENCE_BYTES);
        verdict.risks = masker.all(verdict.risks);
        masker.json(&mut verdict.data);
        Some(verdict)
    }
}
