//! The first stage of the gateway: the tool is on offer, and the arguments fit its schema.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::{registry::Installed, session::Session};
use crate::{
    Context, Prompt, Proposal, RequestOptions, Risk, ToolError,
    journal::Setup,
    model::Finish,
    schema::digest,
    state::{
        State,
        calls::{Progress, Slot},
        suspension::Asker,
    },
    text::{listed, shorten, suggestion},
    tool::{Effect, Failure, Hook, Target},
    unwind::catch_panic,
};

/// Without this, one step could make any number of calls.
const MAX_CALLS_IN_A_REPLY: usize = 128;

/// A call whose tool exists and whose arguments fit its schema.
pub(crate) struct ValidCall {
    pub(crate) slot: Slot,
    pub(crate) tool: Arc<Installed>,
    pub(crate) args: Value,
    pub(crate) risk: Risk,
    pub(crate) digest: u64,
    pub(crate) cx: Context,
    /// Whether it is a destructive tool's, and would remove more than files that the run has made.
    destroys: bool,
    /// Why a policy or a hook could not read the arguments as its own type.
    misread: OnceLock<String>,
}

impl ValidCall {
    pub(crate) fn proposal(&self) -> Proposal<'_> {
        let Self {
            tool,
            args,
            risk,
            cx,
            misread,
            ..
        } = self;
        Proposal {
            tool: &tool.spec.name,
            args,
            risk: *risk,
            cx,
            misread,
            spec: &tool.spec,
            targets: &tool.tool,
        }
    }

    /// The context of the hook at this place.
    pub(super) fn context_of(&self, hooks: &[Arc<dyn Hook>], place: usize) -> Context {
        match self.slot.hooks_answers() {
            0 => Context {
                answer: None,
                saved: None,
                ..self.cx.clone()
            },
            _ => resumed(
                self.cx.clone(),
                &self.slot,
                Asker::Hook(self.fingerprint(hooks, place)),
            ),
        }
    }

    /// Identifies a hook in the journal. If a deploy adds or removes one of several hooks with the same identity, all
    /// their fingerprints change, so each asks again.
    pub(super) fn fingerprint(&self, hooks: &[Arc<dyn Hook>], place: usize) -> u64 {
        let all: Vec<_> = hooks
            .iter()
            .map(|hook| hook.identity(&self.proposal()))
            .collect();
        let alike = |among: &[String]| among.iter().filter(|other| **other == all[place]).count();
        digest(
            &all[place],
            &format!("{} of {}", alike(&all[..place]), alike(&all)).into(),
        )
    }

    /// Calls in the same concurrency group run in parallel. A call with no group runs alone.
    ///
    /// A destructive call has none, since the limit is checked for one call at a time.
    pub(super) fn concurrency_group(&self) -> Option<Risk> {
        (self.risk == Risk::Read || (self.tool.spec.side_by_side && !self.is_destructive()))
            .then_some(self.risk)
    }

    /// Whether starting it counts against the limit. A call counts once, however often it is tried.
    pub(super) fn is_destructive(&self) -> bool {
        let harmful = self.risk >= Risk::External || (self.destroys && self.risk != Risk::Read);
        harmful && self.slot.starts == 0
    }
}

/// The context in which `asker` runs for this call. An answer and saved state are only for whoever asked.
fn resumed(cx: Context, slot: &Slot, asker: Asker) -> Context {
    let Some(suspension) = slot.answered(asker).filter(|it| it.answer().is_some()) else {
        return Context {
            answer: None,
            saved: None,
            ..cx
        };
    };
    Context {
        answer: suspension.answer().cloned().map(Arc::new),
        saved: suspension.saved.clone(),
        ..cx
    }
}

/// The tools of `setup` that the options let the model call.
fn callable<'a>(
    setup: &'a Setup,
    options: &'a RequestOptions,
) -> impl Iterator<Item = &'a str> + Clone {
    let offered = setup.tools.iter().map(|tool| &*tool.name);
    offered.filter(|name| {
        options
            .forced_tool
            .as_deref()
            .is_none_or(|forced| forced == *name)
    })
}

fn was_offered(state: &State, tool: &str) -> bool {
    state
        .setup
        .as_ref()
        .is_some_and(|setup| callable(setup, &state.options).any(|name| name == tool))
}

impl Session {
    pub(crate) fn validate(
        self: &Arc<Self>,
        slot: Slot,
    ) -> Result<ValidCall, Box<(Slot, ToolError)>> {
        let (tool, args) = match self.parse(&slot) {
            Ok(parsed) => parsed,
            Err((failure, prompt, detail)) => {
                let error = ToolError::new(
                    failure,
                    Effect::None,
                    self.shared.prompts.with(prompt, &detail),
                );
                return Err(Box::new((slot, error)));
            }
        };
        // If `risk_of` panics, the call gets the highest risk.
        let risk = catch_panic(|| tool.tool.risk_of(&args));
        let risk = risk.map_or(Risk::Irreversible, |risk| risk.unwrap_or(tool.spec.risk));
        let cx = resumed(
            Context {
                call: Some(slot.call().id),
                ..Context::new(self)
            },
            &slot,
            Asker::Tool,
        );
        let is_own = |target: &Target| matches!(target, Target::Delete(path) if cx.file_history(path).is_made_by_run());
        let destroys = tool.spec.destructive
            && !catch_panic(|| tool.tool.targets(&args, &cx))
                .is_some_and(|all| !all.is_empty() && all.iter().all(is_own));
        Ok(ValidCall {
            destroys,
            digest: digest(&tool.spec.name, &args),
            slot,
            tool,
            args,
            risk,
            cx,
            misread: OnceLock::new(),
        })
    }

    fn parse(&self, slot: &Slot) -> Result<(Arc<Installed>, Value), (Failure, Prompt, String)> {
        let call = slot.call();
        let invalid = |why| (Failure::InvalidArguments, Prompt::InvalidArguments, why);
        if slot.superseded && slot.acted.is_none() && matches!(slot.progress, Progress::Ready) {
            return Err((Failure::Skipped, Prompt::Skipped, String::new()));
        } else if slot.reply.finish == Finish::CutOff {
            return Err((Failure::InvalidArguments, Prompt::CutOff, String::new()));
        } else if slot.place >= MAX_CALLS_IN_A_REPLY {
            return Err(invalid(format!(
                "one reply may make {MAX_CALLS_IN_A_REPLY} calls at most"
            )));
        }
        let Some(tool) = self.tool(&call.name) else {
            return Err((
                Failure::UnknownTool,
                Prompt::UnknownTool,
                self.list_tools(&call.name),
            ));
        };
        // A call that has started must still be settled, and a policy's denial says more than this would.
        let is_offered = slot.starts > 0 || self.read(|state| was_offered(state, &call.name));
        if !is_offered && !self.is_denied(&call.name) {
            return Err((
                Failure::UnknownTool,
                Prompt::NotOnOffer,
                self.list_tools(&call.name),
            ));
        }
        let args = match &slot.edited {
            Some(edited) => tool.schema.validate(edited).map(|()| Value::clone(edited)),
            None => tool.parse(&call.arguments),
        };
        Ok((tool, args.map_err(invalid)?))
    }

    pub(super) fn list_tools(&self, asked_for: &str) -> String {
        let setup = self.setup();
        self.read(|state| {
            let names = callable(&setup, &state.options).filter(|name| *name != asked_for);
            format!(
                "The tools are: {}.{}",
                shorten(&listed(names.clone()), 2000),
                suggestion(asked_for, names)
            )
        })
    }
}
