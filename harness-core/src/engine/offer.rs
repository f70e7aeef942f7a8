//! Works out what the next request offers: its options, its model and its tools.

use std::{sync::Arc, time::Duration};

use super::{
    registry::{Installed, Tools},
    session::Session,
    supervise::Interrupted,
};
use crate::{
    Context, Error, RequestOptions, Result, Tool, ToolSpec,
    error::explain,
    journal::{Event, Setup},
    model::Request,
    spec::ESCALATE,
    text::{listed, suggestion},
    unwind::catch_panic,
};

const TOOL_SET_TIMEOUT: Duration = Duration::from_secs(120);
/// Past this many, withdrawn tools cost more tokens than keeping the provider's cache saves.
const MAX_WITHDRAWN: usize = 32;

pub(super) struct Offer {
    /// The harness's tools, then those of its tool sets.
    tools: Arc<Tools>,
    /// Whether this owner has asked the tool sets.
    is_loaded: bool,
    /// The number of revealed tools and amendments when the setup was last worked out. `None` forces that again.
    configured_at: Option<usize>,
}

impl Offer {
    pub(super) fn new(tools: Arc<Tools>) -> Self {
        Self {
            tools,
            is_loaded: false,
            configured_at: None,
        }
    }
}

impl Session {
    pub(crate) fn tools(&self) -> Arc<Tools> {
        self.offer.lock().tools.clone()
    }

    pub(crate) fn tool(&self, name: &str) -> Option<Arc<Installed>> {
        self.offer.lock().tools.get(name).cloned()
    }

    /// Asks the tool sets, unless this owner has already. `false` means that the run stopped meanwhile.
    pub(crate) async fn load_tools(self: &Arc<Self>) -> Result<bool> {
        if self.shared.ext.tool_sets.is_empty() || self.offer.lock().is_loaded {
            return Ok(true);
        }
        Box::pin(self.reload_tools()).await
    }

    pub(crate) async fn reload_tools(self: &Arc<Self>) -> Result<bool> {
        let cx = Context::new(self);
        let mut found = Vec::new();
        for set in &self.shared.ext.tool_sets {
            match self
                .supervise_untimed(TOOL_SET_TIMEOUT, set.tools(&cx))
                .await
            {
                Ok(Ok(tools)) => found.extend(tools),
                Ok(Err(error)) => {
                    return Err(self.failure_of("a tool set failed", &explain(&*error)));
                }
                Err(Interrupted::Stopped) => return Ok(false),
                Err(why) => {
                    return Err(
                        self.failure_of("a tool set failed", &why.describe(TOOL_SET_TIMEOUT))
                    );
                }
            }
        }
        let known = self.tools();
        let of_sets = known.iter().skip(self.shared.tools.iter().count());
        if !of_sets
            .map(|known| Arc::as_ptr(&known.tool).addr())
            .eq(found.iter().map(|tool| Arc::as_ptr(tool).addr()))
        {
            *self.offer.lock() = Offer::new(self.install(found, &known)?.into());
        }
        self.offer.lock().is_loaded = true;
        Ok(true)
    }

    fn install(&self, found: Vec<Arc<dyn Tool>>, known: &Tools) -> Result<Tools> {
        let mut tools = Tools::clone(&self.shared.tools);
        for tool in found {
            let spec = tool.spec();
            match known
                .get(&spec.name)
                .filter(|known| Arc::ptr_eq(&known.tool, &tool))
            {
                Some(known) => tools.add(known.clone())?,
                None => {
                    self.shared.masker.learn_credentials(tool.secrets())?;
                    tools.add(Installed::new(tool, spec, &self.shared.masker)?)?;
                }
            }
        }
        Ok(tools)
    }

    pub(super) fn failure_of(&self, what: &str, why: &str) -> Error {
        Error::Environment(format!("{what}: {}", self.shared.masker.text(why)))
    }

    /// Has the setup worked out again before the next request.
    pub(super) fn outdate_setup(&self) {
        self.offer.lock().configured_at = None;
    }

    /// Journals the next request's options and setup, where they are not as the journal has them.
    pub(crate) fn configure(self: &Arc<Self>) -> Result<()> {
        let (has_options, version) = self.read(|state| {
            let has_options =
                state.terms.request.is_some() || *state.options != RequestOptions::default();
            (has_options, state.revealed.len() + state.amendments.len())
        });
        if has_options || !self.shared.ext.request_hooks.is_empty() {
            let options = self.options()?;
            if self.read(|state| *state.options != options) {
                self.record(Event::OptionsSet(options.into()));
                self.outdate_setup();
            }
        }
        if self.offer.lock().configured_at.replace(version) == Some(version) {
            return Ok(());
        }
        let setup = self.setup();
        let forced = self.read(|state| state.options.forced_tool.clone());
        if let Some(forced) =
            forced.filter(|forced| setup.tools.iter().all(|tool| *tool.name != **forced))
        {
            self.outdate_setup();
            return Err(Error::Invalid(format!(
                "the request forces the tool `{forced}`, which is not on offer"
            )));
        }
        if self.read(|state| state.setup.as_deref() != Some(&setup)) {
            self.memo.clear();
            self.record(Event::Configured(Arc::new(setup)));
        }
        Ok(())
    }

    /// The run's own options, as the request hooks leave them.
    pub(crate) fn options(self: &Arc<Self>) -> Result<RequestOptions> {
        let mut options = self
            .read(|state| state.terms.request.as_deref().cloned())
            .unwrap_or_default();
        let cx = Context::new(self);
        for hook in &self.shared.ext.request_hooks {
            let outcome = catch_panic(|| hook(&mut options, &cx))
                .unwrap_or_else(|| Err("it panicked".into()));
            outcome.map_err(|error| self.failure_of("a request hook failed", &explain(&*error)))?;
        }
        self.validate_options(&options)
            .map_err(|why| Error::Invalid(format!("the request's options: {why}")))?;
        Ok(options)
    }

    fn validate_options(&self, options: &RequestOptions) -> Result<(), String> {
        options.validate()?;
        if let Some(name) = options
            .model
            .as_ref()
            .filter(|_| self.shared.model(options).name != options.model)
        {
            let names = listed(
                self.shared
                    .models
                    .iter()
                    .filter_map(|model| model.name.as_deref()),
            );
            return Err(format!(
                "`{name}` names no model (the named models are: {names})"
            ));
        }
        // A tool set may lack a tool for this caller or this step, so then a name that matches nothing is no mistake.
        let tools = &self.shared.tools;
        let mut named = options
            .only_tools
            .iter()
            .flatten()
            .chain(&options.hidden_tools);
        match named.find(|name| self.shared.ext.tool_sets.is_empty() && tools.get(name).is_none()) {
            Some(name) => Err(format!(
                "`{name}` names no tool.{}",
                suggestion(name, tools.iter().map(|tool| &*tool.spec.name))
            )),
            None => Ok(()),
        }
    }

    /// Whether a policy denies every call to this tool.
    pub(super) fn is_denied(&self, tool: &str) -> bool {
        self.lineage()
            .flat_map(|run| &run.shared.ext.policies)
            .any(|policy| policy.hides(tool))
    }

    /// The instructions and the tools that the next request is to open with.
    pub(crate) fn setup(&self) -> Setup {
        // A child that has its parent's tools must not reach those that the parent has taken off offer.
        let with_same_tools = self
            .lineage()
            .filter(|run| Arc::ptr_eq(&run.shared.tools, &self.shared.tools));
        let offers: Vec<_> = with_same_tools
            .map(|run| (run.tools(), run.read(|state| state.options.clone())))
            .collect();
        let all = self.tools();
        let is_allowed = |name: &str| {
            offers
                .iter()
                .all(|(tools, options)| tools.get(name).is_some() && options.offers(name))
                && !self.is_denied(name)
        };
        let mut offered: Vec<_> = all
            .iter()
            .filter(|tool| is_allowed(&tool.spec.name))
            .collect();
        self.read(|state| {
            let contract = &state.start.contract;
            let may_block = !contract.constraints.is_empty() || !contract.done_when.is_empty();
            let is_revealed = |name: &str| {
                (name == ESCALATE && may_block) || state.revealed.iter().any(|it| it == name)
            };
            let is_idle = |name: &Arc<str>| {
                state.orientation.idle_tools.contains(name)
                    && state.options.forced_tool.as_deref() != Some(name)
            };
            offered.retain(|tool| {
                let is_withheld = tool.spec.on_demand || is_idle(&tool.spec.name);
                !is_withheld || self.is_scripted || is_revealed(&tool.spec.name)
            });

            let instructions = self.instructions(state);
            let tools: Vec<_> = offered.iter().map(|tool| tool.spec.clone()).collect();
            let last = state
                .setup
                .as_deref()
                .filter(|last| last.instructions == instructions);
            let declared_tools = last.map(|last| declared(last, &tools)).unwrap_or_default();
            let tool_tokens = match declared_tools.is_empty() {
                true => offered.iter().map(|tool| tool.token_bound).sum(),
                false => Request::declared_bound(&declared_tools),
            };
            Setup {
                model: self.shared.model(&state.options).info.name.clone(),
                token_bound: Request::prefix_bound(&instructions, tool_tokens),
                instructions,
                tools,
                declared_tools,
            }
        })
    }
}

/// The tools that were declared in `last`, in their order, and then the new ones. Empty if none has been withdrawn.
fn declared(last: &Setup, tools: &[ToolSpec]) -> Vec<ToolSpec> {
    let mut declared = if last.declared_tools.is_empty() {
        &last.tools
    } else {
        &last.declared_tools
    }
    .clone();
    for tool in tools {
        match declared.iter_mut().find(|known| known.name == tool.name) {
            Some(known) => known.clone_from(tool),
            None => declared.push(tool.clone()),
        }
    }
    match declared.len() - tools.len() {
        0 if last.declared_tools.is_empty() => Vec::new(),
        0..=MAX_WITHDRAWN => declared,
        _ => Vec::new(),
    }
}
