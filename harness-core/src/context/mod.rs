//! What user code sees of a run.

mod host;
mod local;
mod side_effects;

use std::{
    any::{Any, TypeId, type_name},
    borrow::Cow,
    ops::Range,
    sync::Arc,
};

use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use host::{Edit, Entry, Facts, Host, Question};
pub use local::Local;
pub(crate) use local::Locals;

use crate::{
    Actor, Answer, CallId, Contract, Decision, Error, Output, Result, RunId, Spent, ToolError,
    WorkState,
    call::Target,
    model::{Metered, Model},
    trajectory::Trajectory,
    workspace::{Change, Checkpoint, FileHistory, Interval, Workspace},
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
    pub(crate) host: Arc<dyn Host>,
    pub(crate) call: Option<CallId>,
    pub(crate) answer: Option<Arc<Answer>>,
    pub(crate) saved: Option<Arc<Value>>,
    pub(crate) undoing: bool,
    pub(crate) actor: Actor,
}

impl Context {
    pub(crate) fn new(host: &Arc<impl Host>) -> Self {
        Self {
            host: host.clone(),
            call: None,
            answer: None,
            saved: None,
            undoing: false,
            actor: Actor::Model,
        }
    }

    pub(crate) fn read<R>(&self, mut look: impl FnMut(Facts<'_>) -> R) -> R {
        let mut found = None;
        self.host.look(&mut |facts| found = Some(look(facts)));
        found.expect("the host shows its facts once")
    }

    /// The run's id.
    pub fn run(&self) -> &RunId {
        self.host.run()
    }

    /// The run above, if this one is a sub-agent's.
    pub fn parent(&self) -> Option<Self> {
        self.host.parent()
    }

    /// The call's id, for a tool or a policy.
    pub fn call(&self) -> Option<CallId> {
        self.call
    }

    /// How many replies the model has given.
    pub fn step(&self) -> u64 {
        self.read(|run| run.step)
    }

    /// A key for the service behind a tool. It is the same on every attempt at this call, also after a crash,
    /// and no other call or undo has it.
    pub fn idempotency_key(&self) -> String {
        let undo = if self.undoing { "-undo" } else { "" };
        self.read(|run| format!("{}-{}{undo}", run.nonce, self.call.unwrap_or_default()))
    }

    /// Random text that no other run has, even one with the same id. It is for naming things that belong to the run.
    pub fn nonce(&self) -> String {
        self.read(|run| run.nonce.to_string())
    }

    /// The run's value of this type, which lasts until its turn ends or it waits.
    pub fn local<T: Local + Default>(&self) -> Arc<T> {
        self.host.locals().get()
    }

    /// The run's contract.
    pub fn contract(&self) -> Contract {
        self.read(|run| run.contract.clone())
    }

    /// The value of this type that the application gave to [`Builder::state`](crate::Builder::state).
    pub fn state<T: Any + Send + Sync>(&self) -> Result<Arc<T>> {
        let shared = || {
            self.host
                .state(TypeId::of::<Arc<T>>())?
                .downcast_ref()
                .cloned()
        };
        let found = self
            .host
            .state(TypeId::of::<T>())
            .and_then(|state| state.downcast().ok())
            .or_else(shared);
        found.ok_or_else(|| {
            Error::Invalid(format!(
                "the harness has no `{}`; add it with `.state(..)`",
                type_name::<T>()
            ))
        })
    }

    /// What the caller gave to [`Run::caller`](crate::Run::caller), such as a user or a tenant.
    pub fn caller<T: DeserializeOwned>(&self) -> Result<T> {
        caller(&self.read(|run| run.caller.clone()))
    }

    /// The scope of the harness that started the run.
    pub fn scope(&self) -> Option<Arc<str>> {
        self.read(|run| run.scope.cloned())
    }

    /// The run's workspace.
    pub fn workspace(&self) -> Option<&Arc<dyn Workspace>> {
        self.host.workspace()
    }

    /// The run's workspace, if it is a `W`.
    pub fn workspace_as<W: Workspace>(&self) -> Option<Arc<W>> {
        let workspace: Arc<dyn Any + Send + Sync> = self.workspace()?.clone();
        workspace.downcast().ok()
    }

    /// The state of the workspace when the run began, with what others have changed since.
    pub fn baseline(&self) -> Option<Checkpoint> {
        self.read(|run| run.baseline.cloned())
    }

    /// The state of the workspace just before this call or check.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        self.read(|run| run.checkpoint.cloned())
    }

    /// The name under which the workspace will be asked [who changed what](Workspace::authors) during this call or
    /// check. A read has none, and nor has a hook before a call, since neither may change anything.
    pub fn interval(&self) -> Option<Interval> {
        self.read(|run| run.interval)
    }

    /// Durably records the only changes to files that this call is about to make; a later list replaces it.
    ///
    /// They can then be undone even if the process dies during the call, and what others change meanwhile is
    /// not put down to the run. It is for a call that is not a read, and does nothing elsewhere.
    pub async fn intend(&self, changes: &[Change]) -> Result<()> {
        if let Some(call) = self.call {
            self.host.keep(Entry::Intent(call, changes.into()));
        }
        if changes.is_empty() {
            Ok(())
        } else {
            self.host.flush().await
        }
    }

    /// What the latest attempt at this call [said it would change](Self::intend).
    pub fn intended(&self) -> Vec<Change> {
        self.call
            .map(|call| self.host.intended(call))
            .unwrap_or_default()
    }

    /// What the run has made of a file since anyone else last changed it, as of the last [checkpoint](Self::checkpoint).
    pub fn file_history(&self, path: &str) -> FileHistory {
        self.host.file_history(path)
    }

    /// How many bytes of a [paged](Output::paged) result the model is shown whole.
    ///
    /// That is three bytes for every four tokens of its window, up to 128 KiB, and never less than of any other result.
    /// [`Builder::result_bytes`](crate::Builder::result_bytes) sets it too.
    pub fn page_bytes(&self) -> usize {
        self.host.page_bytes()
    }

    /// The run's model, drawing on the run's budget.
    pub fn model(&self) -> Metered {
        Metered {
            meter: self.host.clone(),
            model: self.host.model(),
        }
    }

    /// Another model, drawing on the run's budget.
    pub fn meter(&self, model: impl Model) -> Metered {
        Metered {
            meter: self.host.clone(),
            model: Arc::new(model),
        }
    }

    /// What the run has spent, over all its turns.
    pub fn spent(&self) -> Spent {
        self.read(|run| *run.spent)
    }

    /// What a person answered, when a tool, hook or check that was waiting runs again. Each sees only its own answer.
    pub fn answer(&self) -> Option<&Answer> {
        self.answer.as_deref()
    }

    /// What the tool or hook [saved](ToolError::saving) when it began to wait for that [answer](Self::answer).
    pub fn saved(&self) -> Option<&Value> {
        self.saved.as_deref()
    }

    /// What the model has recorded about its progress.
    pub fn work_state(&self) -> WorkState {
        self.read(|run| run.work.clone())
    }

    /// Merges `update` into the [work state](Self::work_state), which may hold up to 32 KiB.
    pub fn update_work_state(&self, update: WorkState) -> Result<(), ToolError> {
        let mut merged = self.work_state();
        merged.merge(&update);
        if merged.to_string().len() > WorkState::MAX_BYTES {
            return Err(ToolError::invalid(
                "The work state would pass 32 KB. Record less, in fewer words.",
            ));
        }
        self.host.keep(Entry::Work(Box::new(update)));
        Ok(())
    }

    /// The run's calls so far, with their results. Getting it copies nothing, unless you keep it while the run goes on.
    pub fn trajectory(&self) -> Arc<Trajectory> {
        self.read(|run| run.trajectory.clone())
    }

    /// Calls another of the run's tools from within a tool's call, through the gateway and on the run's budget.
    ///
    /// The nested call is validated, authorized, journaled and masked as the model's own would be. It can reach the
    /// tools that are on offer, and on-demand ones. Only a [delegating](crate::ToolSpec::delegating) tool can make
    /// calls that are not reads. Arguments that hold a secret are refused, since they would be journaled.
    ///
    /// Return an error that [is suspended](ToolError::is_suspended), as `?` does: the run then waits for the approval
    /// or answer, and calls your tool again. The nested calls that were made before get their journaled results and do
    /// not run twice, so your tool must make the same calls in the same order each time.
    ///
    /// ```
    /// use harness_core::{Context, ToolError, ToolSpec, json, tool_with};
    ///
    /// let release = tool_with("release", "Test, then deploy", |(): (), cx: Context| async move {
    ///     cx.call_tool("run_tests", json!({})).await?;
    ///     cx.call_tool("deploy", json!({"to": "production"})).await
    /// })
    /// .with_spec(ToolSpec::delegating)
    /// .undo_with(|(), _, cx| async move { cx.undo_calls().await });
    /// ```
    pub async fn call_tool(&self, tool: &str, args: Value) -> Result<Output, ToolError> {
        self.host.clone().call_tool(self, tool, args).await
    }

    /// Takes back this call's [nested calls](Self::call_tool), last first. Use it in a tool's `undo`.
    pub async fn undo_calls(&self) -> Result<(), ToolError> {
        self.host.clone().undo_calls(self).await
    }

    /// Keeps a small value in the journal, where it outlives a crash. The model does not see it.
    ///
    /// A key that begins with `seen:` is for what the model has been shown, and goes back when the run is
    /// [rolled back](crate::strategy::Move::RollBack). After a note with any other key, it no longer can be.
    pub fn set_note(&self, key: &str, value: Value) {
        self.host.keep(Entry::Note(key.into(), value));
    }

    /// The value last kept under `key`.
    pub fn note(&self, key: &str) -> Option<Value> {
        self.read(|run| run.notes.get(key).cloned())
    }

    /// Who makes the changes that this context is used to [judge](Self::judge).
    pub fn actor(&self) -> Actor {
        self.actor
    }

    /// This context, for judging the changes that `actor` makes.
    pub fn acting_as(&self, actor: Actor) -> Self {
        Self {
            actor,
            ..self.clone()
        }
    }

    /// The strictest answer of the policies about something that a tool could not name before it ran.
    /// During a call, they include [those of the criteria](crate::Verifier::policy).
    pub fn judge(&self, target: &Target) -> Decision {
        self.host.judge(target, self)
    }

    /// Replaces every secret with its [placeholder](crate::MASK). Results are masked anyway; a tool needs this only
    /// before it cuts text itself, since half of a secret cannot be recognised.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.host.masker().text(text)
    }

    /// What [`mask`](Self::mask) would replace in `text`, in order, and with which placeholder. It is for a tool that
    /// must put secrets back after the model's edit.
    pub fn secrets_in(&self, text: &str) -> Vec<(Range<usize>, String)> {
        self.host.masker().placeholders(text)
    }

    /// Learns the [workspace's secrets](Workspace::secrets) again. The harness does so around every call and check, so
    /// a tool needs this only if it changes files and then [masks](Self::mask) text itself.
    pub async fn learn_secrets(&self) -> Result<()> {
        self.host.learn_secrets().await
    }
}

pub(crate) fn caller<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(value).map_err(|error| {
        Error::Invalid(format!(
            "the run's caller is not a `{}` ({error}); set it with `.caller(..)`",
            type_name::<T>()
        ))
    })
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context")
            .field("run", self.run())
            .field("call", &self.call)
            .finish_non_exhaustive()
    }
}
