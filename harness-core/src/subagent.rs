use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Context, Contract, Criterion, Error, Harness, Output, Receipt, Risk, RunId, Status, ToolError, ToolSpec,
    receipt::How,
    state::deeds::CHILD_DOUBTS,
    tool::{Failure, Pause, TypedTool, Undo},
};

const DEEPEST: usize = 3;

/// A tool that hands a task to a run of its own, with a fresh context, and returns that run's receipt.
///
/// The child draws on its parent's budget, works in its workspace and keeps its journal in the same store. Its calls
/// need the parent's permission as well as its own. What it asks of a person is asked by the parent, and it
/// resumes when the parent does. Sub-agents nest three deep at most.
///
/// ```
/// # fn main() -> harness_core::Result<()> {
/// use harness_core::{Harness, SubAgent, testing::Scripted};
/// # let (small_model, model) = (Scripted::default(), Scripted::default());
///
/// let researcher = Harness::builder(small_model).instructions("Find facts, and cite them.").build()?;
/// let harness = Harness::builder(model)
///     .tool(SubAgent::new("research", "Have a question looked into").harness(researcher))
///     .build()?;
/// # Ok(()) }
/// ```
///
/// Its context is the objective and inputs that it was given, the parent's constraints, and any `done_when` of its own.
/// It has the parent's scope and caller, the parent's hooks run too, and a limit that it meets stops the parent. Its
/// run's id comes from its call, so a resumed parent finds it again. Its effects are in the parent's receipt once it
/// has finished, and undoing the parent undoes them.
#[derive(Clone, Debug)]
#[must_use]
pub struct SubAgent {
    spec: ToolSpec,
    harness: Option<Harness>,
    criteria: Vec<Criterion>,
}

/// Hand over a task.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Delegation {
    /// The whole task. The sub-agent sees nothing of this conversation.
    objective: String,
    /// Files or other things to start from.
    #[serde(default)]
    inputs: Vec<String>,
}

impl SubAgent {
    /// A sub-agent with its parent's model, instructions and tools.
    pub fn new(name: &str, description: &str) -> Self {
        // The child's own gateway asks about whatever is riskier, and running the call again only reattaches.
        let spec = ToolSpec::of::<Delegation>(name, description).risk(Risk::Reversible).repeatable().undo(Undo::Run);
        Self { spec: spec.timeout(Duration::from_secs(7 * 24 * 3600)), harness: None, criteria: Vec::new() }
    }

    /// Gives it this harness's model, instructions, tools and verifiers in place of its parent's.
    /// If all those tools are reads and nothing is to be checked, its calls are reads and run side by side.
    pub fn harness(mut self, harness: Harness) -> Self {
        self.harness = Some(harness);
        self
    }

    /// Adds a criterion to every contract that it is given.
    pub fn done_when(mut self, criterion: impl Into<Criterion>) -> Self {
        self.criteria.push(criterion.into());
        self
    }

    /// Declares that its tasks do not get in each other's way, so that they run side by side even if they write.
    pub fn side_by_side(mut self) -> Self {
        self.spec.side_by_side = true;
        self
    }

    /// The harness and id of the run that belongs to the call in `cx`.
    fn child(&self, cx: &Context) -> Result<(Harness, RunId), ToolError> {
        let id = Context { undoing: false, ..cx.clone() }.idempotency_key();
        let harness = Harness::child(self.harness.as_ref(), cx).map_err(ToolError::not_done)?;
        Ok((harness, id.into()))
    }

    /// The child knows which changes to files are its own, so the rest need not be put down to this call.
    /// Calls that run side by side share one look at the workspace, and cannot each speak for it.
    async fn adopt_changes(&self, cx: &Context) -> Result<(), Error> {
        let workspace = cx.workspace().filter(|_| !self.spec.side_by_side);
        let (Some(workspace), Ok((harness, id))) = (workspace, self.child(cx)) else { return Ok(()) };
        let child = crate::state::State::fold(&id, &harness.shared.store.read(&id).await?)?;
        if child.start.workspace.as_ref().is_some_and(|id| workspace.is(id)) && cx.interval().is_some() {
            cx.intend(&child.deeds.own_changes()).await?;
        }
        Ok(())
    }

    async fn drive(&self, task: Delegation, cx: &Context) -> Result<Result<Receipt, Error>, ToolError> {
        let (harness, id) = self.child(cx)?;
        if let Some((request, signed)) = cx.relay.as_deref() {
            // After a crash the child may have had this answer already, and then refuses it.
            if let Err(error @ Error::Store(_)) = harness.answer(&id, *request, signed.clone()).await {
                return Ok(Err(error));
            }
        }
        if cx.session.read(|state| cx.call.and_then(|call| state.calls.get(call)).is_some_and(|slot| slot.withdrawn)) {
            let cancelled = async {
                harness.cancel(&id).await?;
                harness.advance(&id).await
            };
            if let Err(error) = cancelled.await {
                return Ok(Err(error));
            }
        }
        let contract = Contract {
            inputs: task.inputs,
            constraints: cx.contract().constraints,
            done_when: self.criteria.clone(),
            ..Contract::new(task.objective)
        };
        let caller = cx.session.read(|state| state.start.caller.clone());
        let pause = || {
            let parent = cx.session.clone();
            move || parent.should_pause()
        };
        Ok(match harness.resume(&id).pause_when(pause()).await {
            Err(Error::NotFound(_)) => harness.run(contract).id(id).caller(caller).pause_when(pause()).await,
            resumed => resumed,
        })
    }
}

impl TypedTool for SubAgent {
    type Args = Delegation;

    fn spec(&self) -> ToolSpec {
        let only_reads = |harness: &Harness| harness.shared.tools.iter().all(|tool| tool.spec.risk == Risk::Read);
        let reads = self.criteria.is_empty() && self.harness.as_ref().is_some_and(only_reads);
        if reads { self.spec.clone().risk(Risk::Read) } else { self.spec.clone() }
    }

    async fn precondition(&self, _: Delegation, cx: &Context) -> Result<(), ToolError> {
        let too_deep = cx.session.lineage().count() > DEEPEST;
        if too_deep {
            Err(ToolError::denied("Sub-agents nest three deep at most. Do this task yourself."))
        } else {
            Ok(())
        }
    }

    async fn call(&self, task: Delegation, cx: &Context) -> Result<Output, ToolError> {
        let pause = |pause| ToolError::not_done("The sub-agent has not finished.").paused(pause);
        let first_try = cx
            .session
            .read(|state| cx.call.and_then(|call| state.calls.get(call)).is_some_and(|slot| slot.starts == 1));
        let receipt = match self.drive(task, cx).await? {
            Ok(receipt) => receipt,
            Err(error @ Error::Invalid(_)) if first_try => return Err(ToolError::not_done(error)),
            // The child may be half way, so the parent must not go on as if it were over.
            Err(error) => {
                cx.session.abort(error);
                return Err(pause(Pause::Suspended));
            }
        };
        // Neither the parent nor its next sub-agent may repeat them unasked.
        if !receipt.doubts.is_empty() {
            cx.set_note(CHILD_DOUBTS, json!(receipt.doubts));
        }
        match (receipt.status(), receipt.waiting_for().first()) {
            (Status::Waiting, Some(request)) => Err(pause(Pause::Relay(Box::new(request.clone())))),
            (Status::Running, _) => Err(pause(Pause::Suspended)),
            (Status::Stopped, _) if cx.session.is_stopping() => Err(pause(Pause::Suspended)),
            (status, _) => {
                if let Err(error) = self.adopt_changes(cx).await {
                    cx.session.abort(error);
                    return Err(pause(Pause::Suspended));
                }
                let effects = receipt.changed().iter().filter(|c| matches!(c.how, How::Called | How::MaybeCalled));
                let output = Output::text(receipt.to_string()).keep_for_undo(json!(effects.collect::<Vec<_>>()));
                Ok(Output { failure: (status == Status::Stopped).then_some(Failure::Other), ..output })
            }
        }
    }

    async fn undo(&self, _: Delegation, _: &Value, cx: &Context) -> Result<(), ToolError> {
        // The child's journal keeps each of its undos from running twice, so this one can always be tried again.
        let (harness, id) = self.child(cx)?;
        match harness.undo_calls(id).await.map_err(ToolError::not_done)?.not_undone {
            left if left.is_empty() => Ok(()),
            left => Err(ToolError::not_done(left.join("; "))),
        }
    }

    fn secrets(&self) -> Vec<String> {
        self.harness.iter().flat_map(|harness| harness.shared.masker.secrets()).collect()
    }
}

impl Harness {
    /// This harness as a part of the run in `cx`, for a tool or verifier that consults an agent of its own.
    ///
    /// It masks that run's secrets and needs its permission, as a [`SubAgent`] does, but keeps its own workspace,
    /// store, hooks, approver and model. Build it on [`Context::model`] or [`Context::meter`] to share the budget.
    pub fn within(&self, cx: &Context) -> Result<Self, Error> {
        let Self { shared, scope } = Self::child(Some(self), cx)?;
        let (mut shared, own) = (Arc::unwrap_or_clone(shared), &self.shared);
        (shared.workspaces, shared.store) = (own.workspaces.clone(), own.store.clone());
        (shared.hooks, shared.approver, shared.model) = (own.hooks.clone(), own.approver.clone(), own.model.clone());
        Ok(Self { shared: Arc::new(shared), scope })
    }

    /// `own`, or the parent's harness, bound to the parent's budget, permissions, store and workspace.
    fn child(own: Option<&Harness>, parent: &Context) -> Result<Self, Error> {
        let above = &parent.session.shared;
        let mut shared = crate::harness::Shared::clone(own.map_or(above, |own| &own.shared));
        if own.is_some() {
            shared.hooks.extend(above.hooks.iter().cloned());
            shared.states = above.states.clone().into_iter().chain(shared.states).collect();
            let masker = above.masker.fork();
            masker.learn("sub-agent", &shared.masker.secrets())?;
            shared.masker = Arc::new(masker);
            shared.model = Arc::new(parent.meter(shared.model));
        } else {
            // The parent is asked about every call anyway, and its model may already be metered further up.
            shared.policies.clear();
            shared.model = Arc::new(parent.model());
            (shared.limits, shared.totals) = (crate::Limits::none().verifications(5), crate::Limits::none());
        }
        shared.workspaces = parent
            .workspace()
            .cloned()
            .map(|workspace| Arc::new(move |_: &RunId, _: &Value| Ok(workspace.clone())) as _);
        (shared.store, shared.tracers, shared.approver) = (above.store.clone(), above.tracers.clone(), None);
        shared.parent = Some(parent.session.clone());
        Ok(Self { shared: Arc::new(shared), scope: parent.scope() })
    }
}
