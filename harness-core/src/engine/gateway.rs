//! The one path that every call takes: schema, preconditions, policy. Any error or silence on it means no.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use serde_json::Value;

use super::{session::Session, watch::Cut};
use crate::{
    Context, Decision, Limit, Prompt, Proposal, Result, Risk, Stop, ToolError,
    approval::Need,
    family::lock,
    harness::registry::Installed,
    journal::{Event, Stage},
    model::Finish,
    schema::{digest, quick_hash},
    state::calls::{Progress, Slot},
    text::{listed, shorten, suggestion},
    tool::{Effect, Failure, Hook, Pause},
};

const POLICY_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_READS_AT_ONCE: usize = 16;
/// Without this, one step could make any number of calls.
const MOST_CALLS_IN_A_REPLY: usize = 128;

/// A call whose tool exists and whose arguments fit its schema.
pub(crate) struct Valid<'a> {
    pub(crate) slot: Slot,
    pub(crate) tool: &'a Installed,
    pub(crate) args: Value,
    pub(crate) risk: Risk,
    pub(crate) digest: u64,
    pub(crate) cx: Context,
    /// Why a policy or a hook could not read the arguments as its own type.
    misread: OnceLock<String>,
}

impl Valid<'_> {
    pub(crate) fn proposal(&self) -> Proposal<'_> {
        let Self { tool, args, risk, cx, misread, .. } = self;
        Proposal { tool: &tool.spec.name, args, risk: *risk, cx, misread, implementation: &*tool.tool }
    }

    /// That of the hook at this place. An answer is only for whoever asked.
    pub(super) fn context_of(&self, hooks: &[Arc<dyn Hook>], place: usize) -> Context {
        let answer = self.slot.hooks_answers.iter().rfind(|(asker, _)| *asker == self.fingerprint(hooks, place));
        Context { answer: answer.map(|(_, answer)| answer.clone()), ..self.cx.clone() }
    }

    /// Names a hook in the journal. If one of several alike comes or goes, nobody knows which, so all ask again.
    fn fingerprint(&self, hooks: &[Arc<dyn Hook>], place: usize) -> u64 {
        let all: Vec<_> = hooks.iter().map(|hook| hook.identity(&self.proposal())).collect();
        let alike = |among: &[String]| among.iter().filter(|other| **other == all[place]).count();
        digest(&all[place], &format!("{} of {}", alike(&all[..place]), alike(&all)).into())
    }

    /// Calls with the same company run side by side; one with none runs alone.
    fn company(&self) -> Option<Risk> {
        (self.risk == Risk::Read || self.tool.spec.side_by_side).then_some(self.risk)
    }

    /// Whether starting it counts against the limit. A call counts once, however often it is tried.
    pub(super) fn is_destructive(&self) -> bool {
        let harmful = self.risk >= Risk::External || (self.tool.spec.destructive && self.risk != Risk::Read);
        harmful && self.slot.starts == 0
    }
}

enum Admission {
    Run,
    Refused,
    /// A person is needed or the run must stop, so later calls wait too.
    Held,
}

impl Session {
    /// Takes the next reads together, or the next other call alone.
    pub(super) async fn take_calls(self: &Arc<Self>) -> Result<()> {
        let (mut batch, mut place) = (Vec::new(), 0);
        while let Some(mut slot) = self.read(|state| state.calls.open_from(place).cloned()) {
            place = slot.place + 1;
            match slot.progress {
                Progress::Ready => {}
                Progress::Waiting(_) => break,
                // Calls that were interrupted together are all settled first, and so start again together.
                _ => return Box::pin(self.settle(slot)).await,
            }
            let is_guarded = self.is_guarded(&slot);
            if is_guarded {
                slot = Box::pin(self.begin_guards(slot)).await?;
            }
            let call = match self.validate(slot) {
                Ok(call) => call,
                Err(refusal) => {
                    self.refuse(&refusal.0, Stage::Schema, refusal.1);
                    continue;
                }
            };
            let company = call.company();
            let alone = company.is_none();
            if batch.first().is_some_and(|first: &Valid<'_>| alone || first.company() != company) {
                break;
            }
            match self.admit(&call).await {
                Admission::Run if is_guarded && Box::pin(self.are_guards_stale(&call.slot)).await? => break,
                Admission::Run => batch.push(call),
                Admission::Refused => continue,
                Admission::Held => break,
            }
            if alone || batch.len() == MOST_READS_AT_ONCE {
                break;
            }
        }
        self.execute(batch).await
    }

    pub(crate) fn validate(self: &Arc<Self>, slot: Slot) -> Result<Valid<'_>, Box<(Slot, ToolError)>> {
        let (call, prompts) = (slot.call(), &self.shared.prompts);
        let refusal =
            |failure, prompt, detail: &str| ToolError::new(failure, Effect::None, prompts.with(prompt, detail));
        let invalid = |why: &str| refusal(Failure::InvalidArguments, Prompt::InvalidArguments, why);
        let checked = match self.shared.tools.get(&call.name) {
            _ if slot.overtaken && slot.acted.is_none() && matches!(slot.progress, Progress::Ready) => {
                Err(refusal(Failure::Skipped, Prompt::Skipped, ""))
            }
            _ if slot.reply.finish == Finish::CutOff => Err(refusal(Failure::InvalidArguments, Prompt::CutOff, "")),
            _ if slot.place >= MOST_CALLS_IN_A_REPLY => Err(invalid("one reply may make 128 calls at most")),
            None => Err(refusal(Failure::UnknownTool, Prompt::UnknownTool, &self.tools_on_offer(&call.name))),
            Some(tool) => match &slot.edited {
                Some(edited) => tool.schema.validate(edited).map(|()| Value::clone(edited)),
                None => tool.parse(&call.arguments),
            }
            .map(|args| (tool, args))
            .map_err(|why| invalid(&why)),
        };
        let (tool, args) = match checked {
            Ok(checked) => checked,
            Err(error) => return Err(Box::new((slot, error))),
        };
        // A tool that panics over its own risk is taken at its worst.
        let risk = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| tool.tool.risk_of(&args)));
        let risk = risk.map_or(Risk::Irreversible, |risk| risk.unwrap_or(tool.spec.risk));
        let cx = Context {
            call: Some(call.id),
            answer: slot.answer.clone(),
            relay: slot.relay.clone(),
            ..Context::new(self)
        };
        Ok(Valid { digest: digest(&tool.spec.name, &args), slot, tool, args, risk, cx, misread: OnceLock::new() })
    }

    fn tools_on_offer(&self, asked_for: &str) -> String {
        let setup = self.setup();
        let names = || setup.tools.iter().map(|tool| &*tool.name);
        format!("The tools are: {}.{}", shorten(&listed(names()), 2000), suggestion(asked_for, names()))
    }

    async fn admit(&self, call: &Valid<'_>) -> Admission {
        // A call that acted and then asked is past its checks, which its own effect may now break.
        if call.slot.acted.is_some() {
            if !call.slot.overtaken {
                return Admission::Run;
            }
            let error = ToolError::new(Failure::Skipped, Effect::None, "The run was stopped before it had an answer.");
            self.finish(&call.slot, call.digest, Stage::Execution, Err(error));
            return Admission::Refused;
        }
        let (stage, error) = match self.screen(call).await {
            Ok(admission) => return admission,
            Err(refusal) => refusal,
        };
        // The refusal of a second attempt may be due to the first one's effect.
        if call.slot.maybe_done && call.risk >= Risk::External {
            let reason = format!("it was interrupted, and is now refused: {error}");
            Box::pin(self.ask_with_preview(call, Need::Outcome, &reason)).await;
            return Admission::Held;
        }
        self.finish(&call.slot, call.digest, stage, Err(error));
        Admission::Refused
    }

    async fn screen(&self, call: &Valid<'_>) -> Result<Admission, (Stage, ToolError)> {
        let guards = self.shared.hooks.iter().filter(|hook| hook.guards() == Some(&*call.tool.spec.name));
        let timeout = guards.map(|hook| hook.time_before()).fold(call.tool.spec.timeout, Duration::saturating_add);
        match self.watch(timeout, self.preconditions(call)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) if error.pause.is_some() => {
                self.ask_question(call, ToolError { effect: Effect::None, ..error });
                return Ok(Admission::Held);
            }
            Ok(Err(mut error)) => {
                if error.failure == Failure::InvalidArguments {
                    error.message = self.shared.prompts.with(Prompt::InvalidArguments, &error.message);
                }
                return Err((Stage::Precondition, ToolError { effect: Effect::None, ..error }));
            }
            Err(Cut::Stopped) => return Ok(Admission::Held),
            Err(cut) => {
                return Err((
                    Stage::Precondition,
                    ToolError::not_done(format!("Not run: its precondition {}", cut.describe(timeout))),
                ));
            }
        }
        let reason = match self.authorize(&call.proposal(), call.digest).await {
            None => return Ok(Admission::Held),
            Some(Decision::Deny(why)) => {
                return Err((Stage::Policy, ToolError::denied(self.shared.prompts.with(Prompt::Denied, &why))));
            }
            Some(Decision::Ask(why)) => {
                Box::pin(self.reason_to_ask(call, why)).await.map_err(|error| (Stage::Person, error))?
            }
            Some(_) => None,
        };
        if call.is_destructive() && self.read(|state| state.ledger.left(Limit::Destructive)) == 0 {
            self.record(Event::Stopping(Stop::Limit(Limit::Destructive)));
            return Ok(Admission::Held);
        }
        let Some(reason) = reason else { return Ok(Admission::Run) };
        Box::pin(self.ask_with_preview(call, Need::Approval, &reason)).await;
        Ok(Admission::Held)
    }

    async fn preconditions(&self, call: &Valid<'_>) -> Result<(), ToolError> {
        for policy in self.lineage().flat_map(|run| &run.shared.policies) {
            policy.validate(&call.proposal()).map_err(ToolError::invalid)?;
        }
        call.tool.tool.precondition(&call.args, &call.cx).await?;
        let hooks = &self.shared.hooks;
        for (place, hook) in hooks.iter().enumerate() {
            lock(&self.question).take();
            let checked = hook.before(&Proposal { cx: &call.context_of(hooks, place), ..call.proposal() }).await;
            checked.map_err(|mut error| {
                if let Some(Pause::Question(_, asker)) = &mut error.pause {
                    *asker = Some(call.fingerprint(hooks, place));
                }
                error
            })?;
        }
        Ok(())
    }

    /// The strictest answer, or `None` if the run stopped before there was one.
    pub(crate) async fn authorize(&self, call: &Proposal<'_>, digest: u64) -> Option<Decision> {
        let (mut decision, mut floor) = (Decision::Abstain, Decision::Abstain);
        let of_contract = self.contract_policies(call.cx);
        let own = self.shared.policies.iter().map(|policy| (policy, policy.only_tightens()));
        for (policy, only_tightens) in own.chain(of_contract.iter().map(|policy| (policy, true))) {
            let so_far = if only_tightens { &mut floor } else { &mut decision };
            *so_far = so_far.clone().strictest(match self.watch(POLICY_TIMEOUT, policy.decide(call)).await {
                Ok(decision) => decision,
                Err(Cut::Stopped) => return None,
                Err(cut) => Decision::deny(format!("a policy {}", cut.describe(POLICY_TIMEOUT))),
            });
        }
        if let Some(why) = call.misread.get() {
            return Some(Decision::deny(why));
        }
        if let Some(parent) = &self.shared.parent {
            decision = Box::pin(parent.authorize(call, digest)).await?.strictest(decision);
        } else if decision == Decision::Abstain {
            decision = Decision::for_risk(call.risk);
        }
        // These come after the ladder, so they can tighten its answer but never loosen it.
        let decision = floor.strictest(decision);
        Some(self.read(|state| self.tighten(state, call, digest, decision)))
    }

    /// Ends a call that has no valid arguments to identify it by.
    pub(super) fn refuse(&self, slot: &Slot, stage: Stage, error: ToolError) {
        let call = slot.call();
        self.finish(slot, quick_hash((&call.name, &call.arguments)) >> 11, stage, Err(error));
    }
}
