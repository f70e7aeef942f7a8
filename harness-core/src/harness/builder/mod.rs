mod build;
mod seams;

use std::{
    any::{Any, TypeId},
    sync::Arc,
    time::Duration,
};

use serde::de::DeserializeOwned;

use crate::{
    Answer, Approver, Backoff, Error, Limits, Masking, Model, Pending, Policy, Prompt, RetryPolicy,
    RunId, StateStore, Strategy, Tool, Tracer, Verifier,
    approval::{Need, UNATTENDED},
    compaction::{Compaction, Compactor},
    engine::parts::Extensions,
    prompts::Prompts,
    source::ContextSource,
    strategy::{FreshStarts, LoopDetector},
    tool::Hook,
    workspace::Workspace,
};

/// Parts that belong together, such as tools and a source of context, for [`Builder::with`].
pub trait Bundle {
    /// Adds each of the parts.
    fn add_to(self, builder: Builder) -> Builder;
}

/// Puts a [`Harness`](crate::Harness) together. Every part but the model is optional.
///
/// ```
/// use harness_core::{Harness, Limits, Risk, testing::Scripted, tool};
///
/// let harness = Harness::builder(Scripted::default())
///     .instructions("You work for a bookshop.")
///     .tool(tool("stock", "Count the books", |(): ()| async { 120 }).risk(Risk::Read))
///     .limits(Limits::default().steps(10))
///     .build()?;
/// assert_eq!(harness.describe().limits.steps, Some(10));
/// # Ok::<_, harness_core::Error>(())
/// ```
#[must_use]
pub struct Builder {
    models: Vec<(Option<String>, Arc<dyn Model>)>,
    ext: Extensions,
    default_strategies: Vec<Arc<dyn Strategy>>,
    retry_policy: Arc<dyn RetryPolicy>,
    masking: Masking,
    tools: Vec<Arc<dyn Tool>>,
    amendments: Vec<(String, String)>,
    verifiers: Vec<(String, Arc<dyn Verifier>)>,
    tracers: Vec<Box<dyn Tracer>>,
    approver_timeout: Duration,
    store: Option<Arc<dyn StateStore>>,
    instructions: Vec<String>,
    prompts: Prompts,
    limits: Limits,
    totals: Limits,
    secrets: Vec<String>,
    result_bytes: Option<usize>,
    compaction: Compaction,
    work_state: bool,
}

crate::debug::debug!(Builder, limits);

impl Builder {
    pub(super) fn new(model: Arc<dyn Model>) -> Self {
        Self {
            models: vec![(None, model)],
            ext: Extensions::default(),
            default_strategies: vec![Arc::new(FreshStarts), Arc::new(LoopDetector)],
            retry_policy: Arc::new(Backoff),
            masking: Masking::default(),
            tools: Vec::new(),
            amendments: Vec::new(),
            verifiers: Vec::new(),
            tracers: Vec::new(),
            approver_timeout: Duration::from_secs(600),
            store: None,
            instructions: Vec::new(),
            prompts: Prompts::default(),
            limits: Limits::default(),
            totals: Limits::none(),
            secrets: Vec::new(),
            result_bytes: None,
            compaction: Compaction::default(),
            work_state: false,
        }
    }

    /// Adds parts that belong together.
    pub fn with(self, bundle: impl Bundle) -> Self {
        bundle.add_to(self)
    }

    /// Adds a tool.
    pub fn tool(self, tool: impl Tool) -> Self {
        self.tools([Arc::new(tool) as Arc<dyn Tool>])
    }

    /// Adds a set of tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Arc<dyn Tool>>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Adds `note` to the description of a tool, such as one that is built in or comes from a server.
    ///
    /// A note for a tool that this harness lacks is logged and left out, so one set of notes serves many harnesses.
    pub fn amend_tool(mut self, tool: impl Into<String>, note: impl Into<String>) -> Self {
        self.amendments.push((tool.into(), note.into()));
        self
    }

    /// Registers the verifier for every criterion of this kind.
    pub fn verifier(self, kind: impl Into<String>, verifier: impl Verifier) -> Self {
        self.verifiers([(kind, Arc::new(verifier) as Arc<dyn Verifier>)])
    }

    /// Registers a set of verifiers, each with its kind.
    pub fn verifiers(
        mut self,
        verifiers: impl IntoIterator<Item = (impl Into<String>, Arc<dyn Verifier>)>,
    ) -> Self {
        self.verifiers.extend(
            verifiers
                .into_iter()
                .map(|(kind, verifier)| (kind.into(), verifier)),
        );
        self
    }

    /// Adds a policy. The strictest answer of all wins.
    pub fn policy(mut self, policy: impl Policy) -> Self {
        self.ext.policies.push(Arc::new(policy));
        self
    }

    /// Adds code that runs around every call.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.ext.hooks.push(Arc::new(hook));
        self
    }

    /// Adds a source of context.
    pub fn source(mut self, source: impl ContextSource) -> Self {
        self.ext.sources.push(Arc::new(source));
        self
    }

    /// Adds an observer of every record.
    pub fn tracer(mut self, tracer: impl Tracer) -> Self {
        self.tracers.push(Box::new(tracer));
        self
    }

    /// Answers requests inside the process. Without an approver, a run that needs a person returns `waiting`.
    pub fn approver(mut self, approver: impl Approver) -> Self {
        self.ext.approver = Some(Arc::new(approver));
        self
    }

    /// Nobody is there: every request for approval and every question is refused, under the name [`UNATTENDED`].
    ///
    /// A review or an unknown outcome asks for no permission, and a no would be a lie, so those still wait.
    pub fn unattended(self) -> Self {
        self.approver(|request: Pending| async move {
            let refusal =
                Answer::reject("this run is unattended, so nobody can approve or answer anything");
            matches!(
                request.kind,
                Need::Approval | Need::Question | Need::Consent
            )
            .then(|| refusal.by(UNATTENDED))
        })
    }

    /// How long the approver may take before the run returns `waiting`. The default is ten minutes.
    pub fn approver_timeout(mut self, timeout: Duration) -> Self {
        self.approver_timeout = timeout;
        self
    }

    /// Where journals are kept. The default is a [`MemoryStore`](crate::store::MemoryStore).
    pub fn store(mut self, store: impl StateStore) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// The files that every run works on.
    pub fn workspace(mut self, workspace: impl Workspace) -> Self {
        let workspace: Arc<dyn Workspace> = Arc::new(workspace);
        self.ext.workspaces = Some(Arc::new(move |_, _| Ok(workspace.clone())));
        self
    }

    /// Gives each run its own workspace, from its id and its caller's context. It is asked again on resume.
    pub fn workspace_for<C: DeserializeOwned, W: Workspace>(
        mut self,
        open: impl Fn(&RunId, C) -> std::io::Result<W> + Send + Sync + 'static,
    ) -> Self {
        self.ext.workspaces = Some(Arc::new(move |run, caller| {
            Ok(Arc::new(
                open(run, crate::context::caller(caller)?).map_err(Error::workspace)?,
            ))
        }));
        self
    }

    /// Shares a value with tools, policies and verifiers, which ask [for its type](crate::Context::state).
    /// An `Arc<T>` is found as a `T` too.
    pub fn state<T: Any + Send + Sync>(mut self, state: T) -> Self {
        self.ext.states.insert(TypeId::of::<T>(), Arc::new(state));
        self
    }

    /// Adds to the instructions of every run.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.instructions.push(instructions.into());
        self
    }

    /// Replaces one of the harness's own texts.
    pub fn prompt(mut self, prompt: Prompt, text: impl Into<String>) -> Self {
        self.prompts.0.insert(prompt, text.into());
        self
    }

    /// The limits of each turn of a new run.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// The limits of all a new run's turns together. Start from [`Limits::none`], which is the default.
    pub fn total_limits(mut self, totals: Limits) -> Self {
        self.totals = totals;
        self
    }

    /// Masks this value wherever text enters a run. Well-known shapes of key are masked without being declared.
    ///
    /// Lines of a PEM or OpenSSH private key are masked without its `BEGIN` line too, as `tail`, `grep` or a diff shows
    /// them. They are known by their look: a line that is only base64 of a key's width, in both cases. So a slice of a
    /// certificate is masked as well, and a key that was wrapped at another width, or a part of one line, is not.
    pub fn secret(mut self, secret: impl Into<String>) -> Self {
        self.secrets.push(secret.into());
        self
    }

    /// Masks each of these values, such as the [`secrets`](Tool::secrets) of a client that your own tools use.
    pub fn secrets(self, secrets: impl IntoIterator<Item = impl Into<String>>) -> Self {
        secrets.into_iter().fold(self, Self::secret)
    }

    /// How many bytes of a result the model is shown at once. The least is 512.
    ///
    /// The default is 16 KiB, or one byte for each token of a smaller window. By default a tool that pages its own
    /// results [gets more](crate::Context::page_bytes).
    pub fn result_bytes(mut self, bytes: usize) -> Self {
        self.result_bytes = Some(bytes);
        self
    }

    /// Sets when the conversation is made shorter.
    pub fn compaction(mut self, compaction: Compaction) -> Self {
        self.compaction = compaction;
        self
    }

    /// Has the turns that compaction drops summarized.
    pub fn compactor(mut self, compactor: impl Compactor) -> Self {
        self.ext.compactor = Some(Arc::new(compactor));
        self
    }

    /// Offers the `update_state` tool, through which the model keeps a [`WorkState`](crate::WorkState).
    pub fn work_state(mut self) -> Self {
        self.work_state = true;
        self
    }
}
