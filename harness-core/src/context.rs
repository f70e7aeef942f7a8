use std::{
    any::{Any, TypeId, type_name},
    sync::Arc,
};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Actor, Answer, CallId, Contract, Decision, Error, RequestId, Result, RunId, Spent, WorkState,
    approval::Signed,
    engine::{Metered, session::Session},
    journal::{Cause, Event},
    model::Model,
    tool::Target,
    workspace::{Change, Checkpoint, Interval, Workspace},
};

/// The run, as a tool, policy, verifier or source of context sees it. Cheap to clone.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// use harness_core::{Context, testing::{self, Kit}, tool_with};
///
/// let whoami = tool_with("whoami", "Name the user", |(): (), cx: Context| async move { cx.caller::<String>() });
/// let harness = testing::builder().tool(whoami).build()?;
/// let kit = Kit::of(harness.run("Who am I?").caller("user-7")).await;
/// assert_eq!(kit.call("whoami", "{}").await.text, "user-7");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Context {
    pub(crate) session: Arc<Session>,
    pub(crate) call: Option<CallId>,
    pub(crate) answer: Option<Arc<Answer>>,
    pub(crate) undoing: bool,
    pub(crate) actor: Actor,
    /// The answer to pass on to this request of a sub-agent.
    pub(crate) relay: Option<Arc<(RequestId, Signed)>>,
}

impl Context {
    pub(crate) fn new(session: &Arc<Session>) -> Self {
        Self { session: session.clone(), call: None, answer: None, undoing: false, actor: Actor::Model, relay: None }
    }

    /// The run's id.
    pub fn run(&self) -> &RunId {
        &self.session.run
    }

    /// The run above, if this one is a sub-agent's.
    pub fn parent(&self) -> Option<Self> {
        self.session.shared.parent.as_ref().map(Self::new)
    }

    /// The call's id, for a tool or a policy.
    pub fn call(&self) -> Option<CallId> {
        self.call
    }

    /// How many replies the model has given.
    pub fn step(&self) -> u64 {
        self.session.read(|state| state.step)
    }

    /// A key for the service behind a tool. It is the same on every attempt at this call, also after a crash,
    /// and no other call or undo has it.
    pub fn idempotency_key(&self) -> String {
        let undo = if self.undoing { "-undo" } else { "" };
        self.session.read(|state| format!("{}-{}{undo}", state.nonce, self.call.unwrap_or_default()))
    }

    /// The run's contract.
    pub fn contract(&self) -> Contract {
        self.session.read(|state| state.start.contract.clone())
    }

    /// The value of this type that the application gave to [`Builder::state`](crate::Builder::state).
    pub fn state<T: Any + Send + Sync>(&self) -> Result<Arc<T>> {
        let states = &self.session.shared.states;
        let shared = || states.get(&TypeId::of::<Arc<T>>())?.downcast_ref().cloned();
        let found = states.get(&TypeId::of::<T>()).and_then(|state| state.clone().downcast().ok()).or_else(shared);
        found.ok_or_else(|| {
            Error::Invalid(format!("the harness has no `{}`; add it with `.state(..)`", type_name::<T>()))
        })
    }

    /// What the caller gave to [`Run::caller`](crate::Run::caller), such as a user or a tenant.
    pub fn caller<T: DeserializeOwned>(&self) -> Result<T> {
        let start = self.session.read(|state| state.start.clone());
        caller(&start.caller)
    }

    /// The scope of the harness that started the run.
    pub fn scope(&self) -> Option<Arc<str>> {
        self.session.read(|state| state.start.scope.clone())
    }

    /// The run's workspace.
    pub fn workspace(&self) -> Option<&Arc<dyn Workspace>> {
        self.session.workspace.as_ref()
    }

    /// The run's workspace, if it is a `W`.
    pub fn workspace_as<W: Workspace>(&self) -> Option<Arc<W>> {
        let workspace: Arc<dyn Any + Send + Sync> = self.session.workspace.clone()?;
        workspace.downcast().ok()
    }

    /// The state of the workspace when the run began, with what others have changed since.
    pub fn baseline(&self) -> Option<Checkpoint> {
        self.session.read(|state| state.files.baseline.clone())
    }

    /// The state of the workspace just before this call or check.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        self.session.read(|state| state.files.current.clone())
    }

    /// The name under which the workspace will be asked [who changed what](Workspace::authors) during this call or
    /// check. A read has none, and nor has a hook before a call, since neither may change anything.
    pub fn interval(&self) -> Option<Interval> {
        self.session.read(|state| state.interval().filter(|_| !matches!(state.files.unrecorded, Some(Cause::Guard(_)))))
    }

    /// Durably records the only changes to files that this call is about to make; a later list replaces it.
    ///
    /// They can then be undone even if the process dies during the call, and what others change meanwhile is
    /// not put down to the run. It is for a call that is not a read, and does nothing elsewhere.
    pub async fn intend(&self, changes: &[Change]) -> Result<()> {
        if let Some(call) = self.call {
            self.session.record(Event::Intended { call, changes: changes.into() });
        }
        if changes.is_empty() { Ok(()) } else { self.session.flush().await }
    }

    /// What the latest attempt at this call [said it would change](Self::intend).
    pub fn intended(&self) -> Vec<Change> {
        let intent = self.session.read(|state| state.deeds.intent(self.call?));
        intent.map(|(changes, _)| changes.to_vec()).unwrap_or_default()
    }

    /// The run's model, drawing on the run's budget.
    pub fn model(&self) -> Metered {
        Metered { session: self.session.clone(), model: self.session.shared.model.clone() }
    }

    /// Another model, drawing on the run's budget.
    pub fn meter(&self, model: impl Model) -> Metered {
        Metered { session: self.session.clone(), model: Arc::new(model) }
    }

    /// What the run has spent, over all its turns.
    pub fn spent(&self) -> Spent {
        self.session.read(|state| state.ledger.total)
    }

    /// What a person answered, when a tool, hook or check that was waiting runs again. Each sees only its own answer.
    pub fn answer(&self) -> Option<&Answer> {
        self.answer.as_deref()
    }

    /// What the model has recorded about its progress.
    pub fn work_state(&self) -> WorkState {
        self.session.read(|state| state.work.clone())
    }

    /// Keeps a small value in the journal, where it outlives a crash. The model does not see it.
    ///
    /// A key that begins with `seen:` is for what the model has been shown, and goes back when the run
    /// [starts afresh](crate::Contract::fresh_starts). After a note with any other key, the run no longer does.
    pub fn set_note(&self, key: &str, mut value: Value) {
        self.session.shared.masker.json(&mut value);
        let note = |state: &crate::state::State| match state.notes.get(key) == Some(&value) {
            true => Err(()),
            false => Ok((Event::Noted { key: key.into(), value }, ())),
        };
        let _ = self.session.record_if(note);
    }

    /// The value last kept under `key`.
    pub fn note(&self, key: &str) -> Option<Value> {
        self.session.read(|state| state.notes.get(key).cloned())
    }

    /// Who makes the changes that this context is used to [judge](Self::judge).
    pub fn actor(&self) -> Actor {
        self.actor
    }

    /// This context, for judging the changes that `actor` makes.
    pub fn acting_as(&self, actor: Actor) -> Self {
        Self { actor, ..self.clone() }
    }

    /// The strictest answer of the policies about something that a tool could not name before it ran.
    /// During a call, they include [those of the criteria](crate::Verifier::policy).
    pub fn judge(&self, target: &Target) -> Decision {
        let mut decision = Decision::Abstain;
        for run in self.session.lineage() {
            for policy in run.shared.policies.iter().chain(&run.contract_policies(self)) {
                decision = decision.strictest(policy.judge(target, self));
            }
        }
        decision
    }
}

pub(crate) fn caller<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(value).map_err(|error| {
        Error::Invalid(format!("the run's caller is not a `{}` ({error}); set it with `.caller(..)`", type_name::<T>()))
    })
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context").field("run", self.run()).field("call", &self.call).finish_non_exhaustive()
    }
}
