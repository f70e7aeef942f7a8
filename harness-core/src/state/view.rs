//! The run's trajectory, and the view of the run that strategies get.

use std::sync::Arc;

use super::{State, gate::Next};
use crate::{
    journal::{CallEnd, Event},
    schema::quick_hash,
    strategy::RunView,
    trajectory::{Invocation, Step},
    verify::Pass,
};

impl State {
    /// `None` if there has been no step since the last message, resume or rollback.
    pub(crate) fn view(&self) -> Option<RunView<'_>> {
        let recent = self
            .trajectory
            .steps
            .get(self.earlier_steps..)
            .filter(|steps| !steps.is_empty())?;
        Some(RunView {
            contract: &self.start.contract,
            caller: &self.start.caller,
            trajectory: &self.trajectory,
            recent,
            messages: &self.history.messages,
            tools: self.setup.as_ref().map_or(&[], |setup| &setup.tools),
            spent: &self.ledger.total,
            evidence: self.gate.fresh().map(|found| &**found).collect(),
            is_checked: !matches!(self.gate.next(Pass::Stop), Next::Run(_)),
            can_roll_back: self.can_roll_back(),
            rollbacks: self.attempt.earlier,
        })
    }

    pub(super) fn forget_recent_steps(&mut self) {
        self.earlier_steps = self.trajectory.steps.len();
    }

    pub(super) fn apply_to_trajectory(&mut self, event: &Event) {
        match event {
            Event::Replied { reply, .. } => {
                let step = Step {
                    calls: Vec::with_capacity(reply.calls().count()),
                    ..Step::default()
                };
                Arc::make_mut(&mut self.trajectory).steps.push(step);
            }
            Event::CallFinished(end) => {
                if let Some(call) = self.invocation(end)
                    && let Some(step) = self.last_step()
                {
                    step.calls.insert(
                        step.calls.partition_point(|earlier| earlier.id < call.id),
                        call,
                    );
                }
            }
            Event::Checked(evidence) => match self.last_step() {
                Some(step) => step.checks.push(evidence.clone()),
                None => Arc::make_mut(&mut self.trajectory)
                    .opening_checks
                    .push(evidence.clone()),
            },
            Event::FeedbackSent { prompt, text } => {
                self.last_step()
                    .into_iter()
                    .for_each(|step| step.feedback.push((*prompt, text.clone())));
            }
            Event::Delivered | Event::Reopened => self.forget_recent_steps(),
            _ => {}
        }
    }

    fn last_step(&mut self) -> Option<&mut Step> {
        Arc::make_mut(&mut self.trajectory).steps.last_mut()
    }

    fn invocation(&self, end: &CallEnd) -> Option<Invocation> {
        let slot = self.calls.get(end.call)?;
        let signature = match end.failure {
            Some(failure) => quick_hash((end.digest, failure)),
            None => {
                let images = end
                    .content
                    .images
                    .iter()
                    .fold(0, |hash, image| quick_hash((hash, &image.base64)));
                quick_hash((
                    end.digest,
                    end.whole.as_ref().unwrap_or(&end.content.text),
                    images,
                ))
            }
        };
        Some(Invocation {
            id: end.call,
            tool: end.tool.clone(),
            arguments: slot.arguments(),
            result: end.content.text.clone(),
            failure: end.failure,
            effect: end.effect,
            nested: slot.nested.as_deref().map(Vec::from).unwrap_or_default(),
            signature,
        })
    }
}
