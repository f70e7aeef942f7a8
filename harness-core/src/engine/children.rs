//! Binds a child run to its parent, and carries what the child did back to the call that started it.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::json;

use super::{Shared, nested::Nested, session::Session};
use crate::{
    CallId, Context, Error, Limits, Receipt, Result, Risk, RunId, Status, ToolError,
    call::Suspend,
    journal::Event,
    model::Metered,
    receipt::{Changed, How},
    state::{State, calls::Progress, effects::CHILD_IN_DOUBT},
    tool::{Effect, Output, ToolSpec, Undo},
    workspace::Change,
};

/// Runs that nest deeper than this are most likely a tool that calls itself.
const MAX_DEPTH: usize = 8;

/// The child runs of the calls that are under way.
#[derive(Default)]
pub(super) struct Children {
    reports: Vec<Report>,
    pub(super) nested: BTreeMap<CallId, Arc<futures::lock::Mutex<Option<Nested>>>>,
}

/// What one child run has done.
struct Report {
    call: CallId,
    run: RunId,
    /// Its effects outside files, or `None` while it has not finished.
    effects: Option<Vec<Changed>>,
    changes: Vec<Change>,
}

impl Session {
    /// The parts of `own`, or this run's own, bound to this run's budget, permissions, store and workspace.
    pub(crate) fn child_parts(self: &Arc<Self>, own: Option<&Shared>, call: Option<Risk>) -> Result<Shared> {
        let above = &*self.shared;
        let mut parts = own.unwrap_or(above).clone();
        if own.is_some() {
            parts.ext.hooks.extend(above.ext.hooks.iter().cloned());
            parts.ext.states = above.ext.states.clone().into_iter().chain(parts.ext.states).collect();
            parts.masker = Arc::new(above.masker.merged(&parts.masker)?);
        } else {
            // The parent's policies are asked about every call anyway, and its guards are for its own user.
            parts.ext.policies.clear();
            parts.ext.message_guards.clear();
            parts.ext.answer_guards.clear();
            parts.limits = Limits::none().verifications(5);
            parts.totals = Limits::none();
        }
        for named in &mut parts.models {
            named.model = Arc::new(Metered { meter: self.clone(), model: named.model.clone() });
        }
        let workspace = self.workspace.clone();
        parts.ext.workspaces = workspace.map(|workspace| Arc::new(move |_: &RunId, _: &_| Ok(workspace.clone())) as _);
        parts.ext.approver = None;
        parts.store = above.store.clone();
        parts.tracers = above.tracers.clone();
        parts.parent = Some(self.clone());
        parts.parent_risk = call;
        Ok(parts)
    }

    /// The call that `cx` belongs to and its risk, if its tool is running and so may start a child run.
    pub(crate) fn running_call(&self, cx: &Context) -> Result<(CallId, Risk), ToolError> {
        if self.lineage().count() > MAX_DEPTH {
            return Err(ToolError::denied(format!("Nested calls and child runs go {MAX_DEPTH} levels deep at most.")));
        }
        let running = self.read(|state| {
            let call = cx.call.filter(|_| !cx.undoing)?;
            let Progress::Unknown { .. } = state.calls.get(call)?.progress else { return None };
            Some((call, state.effects.get(call).map_or(Risk::Read, |entry| entry.risk)))
        });
        running.ok_or_else(|| ToolError::not_done("Only a tool that is running can make nested calls or start a run."))
    }

    /// The id of a child run of the call in `cx`. It is the same on every attempt, so a resumed call finds its child.
    pub(crate) fn child_id(&self, cx: &Context, suffix: &str) -> RunId {
        self.read(|state| format!("{}-{}{suffix}", state.nonce, cx.call.unwrap_or_default())).into()
    }

    /// Keeps the run from going on after an error in a child run, which may be half way.
    pub(crate) fn abort(&self, error: Error) -> ToolError {
        *self.aborted.lock() = Some(error);
        interrupted()
    }

    /// Takes note of what a child run has done. The error suspends the call, if the child has not finished.
    pub(crate) fn report(&self, call: CallId, child: &State) -> Result<(), ToolError> {
        // Neither this run nor its next child may repeat them unasked.
        let in_doubt: Vec<_> =
            self.read(|state| child.effects.in_doubt.difference(&state.effects.in_doubt).copied().collect());
        if !in_doubt.is_empty() {
            self.record(Event::Noted { key: CHILD_IN_DOUBT.into(), value: json!(in_doubt) });
        }
        let outcome = match (child.status, child.pending().next()) {
            (Status::Waiting, Some(request)) => {
                Err(ToolError::suspended(Suspend::Relay((**request).clone()), "A child run waits for an answer."))
            }
            (Status::Running, _) => Err(interrupted()),
            (Status::Stopped, _) if self.is_stopping() => Err(interrupted()),
            _ => Ok(()),
        };
        let mut changed = Receipt::of(child, &self.shared.masker).changed().to_vec();
        changed.retain(|changed| matches!(changed.how, How::Called | How::MaybeCalled));
        let effects = outcome.is_ok().then_some(changed);
        let report = Report { call, run: child.run.clone(), effects, changes: child.effects.own_changes() };
        self.forget_child(&child.run);
        self.children.lock().reports.push(report);
        outcome
    }

    /// Marks a child run as under way, in case the tool drops it.
    pub(crate) fn expect_report(&self, call: CallId, run: &RunId) {
        self.children.lock().reports.push(Report { call, run: run.clone(), effects: None, changes: Vec::new() });
    }

    pub(crate) fn forget_child(&self, run: &RunId) {
        self.children.lock().reports.retain(|report| report.run != *run);
    }

    pub(super) fn has_children(&self) -> bool {
        let children = self.children.lock();
        !children.reports.is_empty() || !children.nested.is_empty()
    }

    /// Gives up the child runs of an attempt that was interrupted. The next attempt finds them in the store.
    pub(crate) fn drop_children(&self, call: Option<CallId>) {
        let mut children = self.children.lock();
        children.reports.retain(|report| call.is_some_and(|call| report.call != call));
        children.nested.retain(|owner, _| call.is_some_and(|call| *owner != call));
    }

    /// Makes what the call's children did part of its outcome, so that no tool can leave it out of the receipt.
    pub(super) async fn collect_children(
        &self,
        call: CallId,
        spec: &ToolSpec,
        outcome: &mut Result<Output, ToolError>,
    ) {
        if let Err(error) = self.close_nested(call).await {
            *outcome = Err(self.abort(error));
        }
        let reports: Vec<_> = self.children.lock().reports.extract_if(.., |report| report.call == call).collect();
        if reports.is_empty() {
            return;
        }
        let effects: Option<Vec<_>> = reports.iter().map(|report| report.effects.clone()).collect();
        let effects = effects.map(|effects| effects.concat());
        let is_delegating = spec.undo == Undo::Run;
        let kept = effects.as_ref().filter(|_| is_delegating).map(|effects| json!(effects));
        // The children know which changes to files are theirs, so the rest need not be put down to this call. Calls
        // that run in parallel share one look at the workspace, and cannot each speak for it.
        if kept.is_some() && !spec.side_by_side && self.read(|state| state.interval().is_some()) {
            let changes = Change::net(reports.iter().flat_map(|report| &report.changes));
            self.record(Event::Intended { call, changes: changes.into() });
        }
        match outcome {
            Ok(output) if is_delegating => output.kept = kept.unwrap_or_default(),
            Ok(_) => {}
            Err(error) => {
                if is_delegating {
                    error.kept = kept.map(Box::new);
                }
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
