//! Binds a child run to its parent, and carries what the child did back to the call that started it.

use std::sync::Arc;

use serde_json::json;

use super::{Shared, nested::Nested, session::Session, validate::ValidCall};
use crate::{
    CallId, Context, Error, Limits, Receipt, Result, Risk, RunId, Status, ToolError,
    call::Suspend,
    journal::Event,
    model::Metered,
    receipt::{Changed, How},
    state::{State, calls::Progress, effects::CHILD_IN_DOUBT},
    text::shorten,
    tool::{Effect, Output, Undo},
    trajectory::{Invocation, Step},
    workspace::Change,
};

/// Runs that nest deeper than this are most likely a tool that calls itself.
const MAX_DEPTH: usize = 8;

/// How much of each nested call's result the parent's trajectory has.
const SUMMARY_BYTES: usize = 1000;

/// The nested calls and child runs of one attempt at a call.
#[derive(Default)]
pub(super) struct Children {
    reports: Vec<Report>,
    /// The calls that they have made, in order.
    calls: Vec<Invocation>,
    pub(super) nested: Arc<futures::lock::Mutex<Option<Nested>>>,
}

/// What one child run has done.
struct Report {
    run: RunId,
    /// Its effects outside files, or `None` while it has not finished.
    effects: Option<Vec<Changed>>,
    changes: Vec<Change>,
}

impl Session {
    /// The parts of `own`, or this run's own, bound to this run's budget, permissions, store and workspace.
    pub(crate) fn child_parts(
        self: &Arc<Self>,
        own: Option<&Shared>,
        call: Option<Risk>,
    ) -> Result<Shared> {
        let above = &*self.shared;
        // A run of nested calls has no model's steps and so lacks some parts. Its children get those of the run above.
        let agent = self
            .lineage()
            .find(|run| !run.is_scripted || run.shared.parent.is_none())
            .unwrap_or(self);
        let mut parts = own.unwrap_or(&agent.shared).clone();
        if own.is_some() {
            parts.ext.hooks.extend(above.ext.hooks.iter().cloned());
            parts.ext.states = above
                .ext
                .states
                .clone()
                .into_iter()
                .chain(parts.ext.states)
                .collect();
            parts.masker = Arc::new(above.masker.merged(&parts.masker)?);
        } else {
            parts.models.clone_from(&above.models);
            // The parent's policies are asked about every call anyway, and its guards are for its own user.
            parts.ext.policies.clear();
            parts.ext.message_guards.clear();
            parts.ext.answer_guards.clear();
            parts.limits = Limits::none().verifications(5);
            parts.totals = Limits::none();
        }
        for named in &mut parts.models {
            named.model = Arc::new(Metered {
                meter: self.clone(),
                model: named.model.clone(),
            });
        }
        let workspace = self.workspace.clone();
        parts.ext.workspaces =
            workspace.map(|workspace| Arc::new(move |_: &RunId, _: &_| Ok(workspace.clone())) as _);
        parts.ext.approver = None;
        parts.store = above.store.clone();
        parts.tracers = above.tracers.clone();
        parts.parent = Some(self.clone());
        parts.parent_risk = call;
        Ok(parts)
    }

    /// The call that `cx` belongs to, if its tool is running and so may start a child run, and that run's risk.
    ///
    /// Only a delegating call has its children's effects listed and undone, so the children of any other can only read.
    pub(crate) fn running_call(&self, cx: &Context) -> Result<(CallId, Risk), ToolError> {
        if self.lineage().count() > MAX_DEPTH {
            return Err(ToolError::denied(format!(
                "Nested calls and child runs go {MAX_DEPTH} levels deep at most."
            )));
        }
        let running = self.read(|state| {
            let call = cx.call.filter(|_| !cx.undoing)?;
            let Progress::Unknown { .. } = state.calls.get(call)?.progress else {
                return None;
            };
            let delegating = state
                .effects
                .get(call)
                .filter(|entry| entry.undo == Undo::Run);
            Some((call, delegating.map_or(Risk::Read, |entry| entry.risk)))
        });
        running.ok_or_else(|| {
            ToolError::not_done("Only a tool that is running can make nested calls or start a run.")
        })
    }

    /// The id of a child run of the call in `cx`. It is the same on every attempt, so a resumed call finds its child.
    pub(crate) fn child_id(&self, cx: &Context, suffix: &str) -> RunId {
        self.read(|state| format!("{}-{}{suffix}", state.nonce, cx.call.unwrap_or_default()))
            .into()
    }

    /// Keeps the run from going on after an error in a child run, which may be half way.
    pub(crate) fn abort(&self, error: Error) -> ToolError {
        *self.aborted.lock() = Some(error);
        interrupted()
    }

    /// Takes note of what a child run has done. The error suspends the call, if the child has not finished.
    pub(crate) fn report(&self, call: CallId, child: &State) -> Result<(), ToolError> {
        // Neither this run nor its next child may repeat them unasked.
        let in_doubt: Vec<_> = self.read(|state| {
            child
                .effects
                .in_doubt
                .difference(&state.effects.in_doubt)
                .copied()
                .collect()
        });
        if !in_doubt.is_empty() {
            self.record(Event::Noted {
                key: CHILD_IN_DOUBT.into(),
                value: json!(in_doubt),
            });
        }
        let outcome = match (child.status, child.pending().next()) {
            (Status::Waiting, Some(request)) => Err(ToolError::suspended(
                Suspend::Relay((**request).clone()),
                "A child run waits for an answer.",
            )),
            (Status::Running, _) => Err(interrupted()),
            (Status::Stopped, _) if self.is_stopping() => Err(interrupted()),
            _ => Ok(()),
        };
        let mut changed = Receipt::of(child, &self.shared.masker).changed().to_vec();
        changed
            .retain(|changed| matches!(changed.how, How::Called | How::MaybeCalled | How::Changed));
        let effects = outcome.is_ok().then_some(changed);
        self.set_report(
            call,
            Report {
                run: child.run.clone(),
                effects,
                changes: child.effects.own_changes(),
            },
        );
        outcome
    }

    /// Records that a child run has no effect to report if `is_over`, or else that it is under way. The latter is what
    /// counts if the tool drops the run.
    pub(crate) fn report_empty(&self, call: CallId, run: &RunId, is_over: bool) {
        self.set_report(
            call,
            Report {
                run: run.clone(),
                effects: is_over.then(Vec::new),
                changes: Vec::new(),
            },
        );
    }

    fn set_report(&self, call: CallId, report: Report) {
        let mut children = self.children.lock();
        let reports = &mut children.entry(call).or_default().reports;
        reports.retain(|earlier| earlier.run != report.run);
        reports.push(report);
    }

    /// Adds the calls in a child run's `steps` to those that the trajectory lists under `call`.
    pub(crate) fn report_calls(&self, call: CallId, steps: &[Step]) {
        let summaries = steps
            .iter()
            .flat_map(|step| &step.calls)
            .map(|made| Invocation {
                arguments: self.shared.masker.text(&made.arguments).into_owned(),
                result: shorten(&made.result, SUMMARY_BYTES).into(),
                ..made.clone()
            });
        self.children
            .lock()
            .entry(call)
            .or_default()
            .calls
            .extend(summaries);
    }

    /// Gives up the child runs of interrupted attempts. The next attempts find them in the store.
    pub(crate) fn drop_children(&self) {
        self.children.lock().clear();
    }

    /// Makes what the call's children did part of its outcome, so that no tool can leave it out of the receipt.
    pub(super) async fn collect_children(
        &self,
        parent: &ValidCall,
        outcome: &mut Result<Output, ToolError>,
    ) {
        let call = parent.slot.call().id;
        let spec = &parent.tool.spec;
        if let Err(error) = self.close_nested(call).await {
            *outcome = Err(self.abort(error));
        }
        let Children { reports, calls, .. } =
            self.children.lock().remove(&call).unwrap_or_default();
        if !calls.is_empty() {
            self.record(Event::NestedCalls {
                call,
                calls: calls.into(),
            });
        }
        // A later attempt that reached no child says nothing about what the children of an earlier one did.
        if spec.undo != Undo::Run || (reports.is_empty() && parent.slot.starts > 0) {
            return;
        }
        let effects: Option<Vec<_>> = reports
            .iter()
            .map(|report| report.effects.clone())
            .collect();
        let effects = effects.map(|effects| effects.concat());
        // The children know which changes to files are theirs, so any others are someone else's. Calls that run in
        // parallel share one scan of the workspace, so none of them can say that of the rest.
        let is_known = effects.is_some() && !reports.is_empty() && !spec.side_by_side;
        if is_known && self.read(|state| state.interval().is_some()) {
            let changes = Change::net(reports.iter().flat_map(|report| &report.changes));
            self.record(Event::Intended {
                call,
                changes: changes.into(),
            });
        }
        match outcome {
            Ok(output) => output.kept = json!(effects),
            Err(error) => {
                error.kept = Some(json!(effects).into());
                match effects {
                    None => error.effect = Effect::Possible,
                    Some(effects) if !effects.is_empty() && error.effect == Effect::None => {
                        error.effect = Effect::Happened
                    }
                    Some(_) => {}
                }
            }
        }
    }
}

fn interrupted() -> ToolError {
    ToolError::suspended(Suspend::Interrupted, "A child run has not finished.")
}
