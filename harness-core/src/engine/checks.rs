//! Runs one criterion's verifier and records its evidence.

use std::sync::Arc;

use tracing::Instrument;

use super::{session::Session, watch::Cut};
use crate::{
    Context, Criterion, Result,
    approval::Need,
    journal::Event,
    state::next::Action,
    text::shorten,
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
}

impl Session {
    pub(super) async fn check(self: &Arc<Self>, index: usize, pass: Pass) -> Result<()> {
        // A change just now may put a cheaper check ahead of this one.
        if self.observe().await? && self.next() != Action::Check(index, pass) {
            return Ok(());
        }
        let Some(Some(bound)) = self.checks.get(index) else {
            return Err(crate::Error::Invalid(format!(
                "criterion {} of run `{}` has no verifier",
                index + 1,
                self.run
            )));
        };
        self.record(Event::CheckStarted(index));
        self.flush().await?;
        let (given, answer, at_start, against, was_stopping) = self.read(|state| {
            let at_start = state.gate.checks[index].at_start.as_ref().filter(|_| pass != Pass::Start);
            let at_start = at_start.map(|found| found.verdict.clone());
            (
                state.gate.answer_for(index),
                state.answer.clone(),
                at_start,
                state.files.current.clone(),
                state.stop.is_some(),
            )
        });
        let cx = Context { answer: given, ..Context::new(self) };
        let candidate = Candidate::new(bound.criterion.clone(), &cx).during(pass, answer, at_start);
        let Some(mut verdict) = self.verdict(bound, &candidate).await else { return Ok(()) };
        if !was_stopping && self.read(|state| state.stop.is_some()) {
            // Its metered model met a limit, so it never had the chance to judge.
            return Ok(());
        }
        let name = bound.criterion.name();
        if verdict.outcome == Outcome::Waiting && pass == Pass::Done {
            let request = Arc::new(self.request(Need::Review, name.into(), &verdict.evidence));
            self.record(Event::Asked { request, check: Some(index), hook: None, acted: None });
            return Ok(());
        } else if verdict.outcome == Outcome::Waiting {
            verdict.outcome = Outcome::Inconclusive;
        }
        self.record(Event::Checked(Arc::new(Evidence { index, name, rung: bound.plan.rung, pass, against, verdict })));
        self.queue().await
    }

    /// The verifier's verdict, masked and bounded, or `None` if the run stopped first.
    pub(crate) async fn verdict(&self, bound: &Bound, candidate: &Candidate) -> Option<Verdict> {
        let span = tracing::info_span!("check", kind = bound.criterion.kind());
        let mut verdict = match self.watch(bound.plan.timeout, bound.verifier.verify(candidate).instrument(span)).await
        {
            Ok(verdict) => verdict,
            Err(Cut::Stopped) => return None,
            Err(cut) => Verdict::inconclusive(format!("the check {}", cut.describe(bound.plan.timeout))),
        };
        let masker = &self.shared.masker;
        verdict.evidence = shorten(&masker.text(&verdict.evidence), EVIDENCE_BYTES).into_owned();
        verdict.risks = masker.all(verdict.risks);
        masker.json(&mut verdict.data);
        Some(verdict)
    }
}
