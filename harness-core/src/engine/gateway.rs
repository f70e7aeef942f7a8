//! The one path that every call takes: schema, preconditions, policy. Any error or silence on it means no.

use std::{sync::Arc, time::Duration};

use super::{session::Session, supervise::Interrupted, validate::ValidCall};
use crate::{
    Decision, Limit, Prompt, Proposal, Result, Risk, Stop, ToolError,
    approval::Need,
    call::Suspend,
    journal::{Event, Stage},
    schema::quick_hash,
    state::calls::{Progress, Slot},
    tool::{Effect, Failure},
};

const POLICY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_READS_AT_ONCE: usize = 16;

enum Admission {
    Run,
    Refused,
    /// A person is needed or the run must stop, so later calls wait too.
    Held,
}

impl Session {
    /// Takes the next reads together, or the next other call alone.
    pub(super) async fn take_calls(self: &Arc<Self>) -> Result<()> {
        if !self.load_tools().await? {
            return Ok(());
        }
        let mut batch = Vec::new();
        let mut place = 0;
        while let Some(mut slot) = self.read(|state| state.calls.open_from(place).cloned()) {
            place = slot.place + 1;
            match slot.progress {
                Progress::Ready => {}
                Progress::Waiting(_) => break,
                // Calls that were interrupted together are all settled first, and so start again together.
                _ => return Box::pin(self.settle(slot)).await,
            }
            let is_gated = self.is_gated(&slot);
            if is_gated {
                slot = Box::pin(self.begin_gates(slot)).await?;
            }
            let call = match self.validate(slot) {
                Ok(call) => call,
                Err(refusal) => {
                    self.refuse(&refusal.0, Stage::Schema, refusal.1);
                    continue;
                }
            };
            let concurrency_group = call.concurrency_group();
            let alone = concurrency_group.is_none();
            if batch.first().is_some_and(|first: &ValidCall| {
                alone || first.concurrency_group() != concurrency_group
            }) {
                break;
            }
            match self.admit(&call).await {
                Admission::Run
                    if is_gated && Box::pin(self.are_gates_stale(&call.slot)).await? =>
                {
                    break;
                }
                Admission::Run => batch.push(call),
                Admission::Refused => continue,
                Admission::Held => break,
            }
            if alone || batch.len() == MAX_READS_AT_ONCE {
                break;
            }
        }
        self.execute(batch).await
    }

    async fn admit(&self, call: &ValidCall) -> Admission {
        // A call that acted and then asked is past its checks, which its own effect may now break.
        if call.slot.acted.is_some() {
            if !call.slot.superseded {
                return Admission::Run;
            }
            let error = ToolError::new(
                Failure::Skipped,
                Effect::None,
                "The run was stopped before it had an answer.",
            );
            self.finish(&call.slot, call.digest, Stage::Execution, Err(error));
            return Admission::Refused;
        }
        let (stage, error) = match self.clear_to_run(call).await {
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

    async fn clear_to_run(&self, call: &ValidCall) -> Result<Admission, (Stage, ToolError)> {
        let gates = self
            .shared
            .ext
            .hooks
            .iter()
            .filter(|hook| hook.guards() == Some(&*call.tool.spec.name));
        let timeout = gates
            .map(|hook| hook.time_before())
            .fold(call.tool.spec.timeout, Duration::saturating_add);
        match self.supervise(timeout, self.preconditions(call)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) if error.is_suspended() => {
                self.suspend(
                    call,
                    ToolError {
                        effect: Effect::None,
                        ..error
                    },
                );
                return Ok(Admission::Held);
            }
            Ok(Err(mut error)) => {
                if error.failure == Failure::InvalidArguments {
                    error.message = self
                        .shared
                        .prompts
                        .with(Prompt::InvalidArguments, &error.message);
                }
                return Err((
                    Stage::Precondition,
                    ToolError {
                        effect: Effect::None,
                        ..error
                    },
                ));
            }
            Err(Interrupted::Stopped) => return Ok(Admission::Held),
            Err(cut) => {
                return Err((
                    Stage::Precondition,
                    ToolError::not_done(format!(
                        "Not run: its precondition {}",
                        cut.describe(timeout)
                    )),
                ));
            }
        }
        let reason = match self.authorize(&call.proposal(), call.digest).await {
            None => return Ok(Admission::Held),
            Some(Decision::Deny(why)) => {
                return Err((
                    Stage::Policy,
                    ToolError::denied(self.shared.prompts.with(Prompt::Denied, &why)),
                ));
            }
            Some(Decision::Ask(why)) => Box::pin(self.reason_to_ask(call, why))
                .await
                .map_err(|error| (Stage::Person, error))?,
            Some(_) => None,
        };
        if call.is_destructive() && self.read(|state| state.ledger.left(Limit::Destructive)) == 0 {
            self.record(Event::Stopping(Stop::Limit(Limit::Destructive)));
            return Ok(Admission::Held);
        }
        let Some(reason) = reason else {
            return Ok(Admission::Run);
        };
        Box::pin(self.ask_with_preview(call, Need::Approval, &reason)).await;
        Ok(Admission::Held)
    }

    async fn preconditions(&self, call: &ValidCall) -> Result<(), ToolError> {
        for policy in self.lineage().flat_map(|run| &run.shared.ext.policies) {
            policy
                .validate(&call.proposal())
                .map_err(ToolError::invalid)?;
        }
        call.tool.tool.precondition(&call.args, &call.cx).await?;
        let hooks = &self.shared.ext.hooks;
        for (place, hook) in hooks.iter().enumerate() {
            self.question.lock().take();
            let checked = hook
                .before(&Proposal {
                    cx: &call.context_of(hooks, place),
                    ..call.proposal()
                })
                .await;
            checked.map_err(|mut error| {
                if let Some(Suspend::Ask { hook: asker, .. }) = error.suspend.as_deref_mut() {
                    *asker = Some(call.fingerprint(hooks, place));
                }
                error
            })?;
        }
        Ok(())
    }

    /// The strictest answer, or `None` if the run stopped before there was one.
    pub(crate) async fn authorize(&self, call: &Proposal<'_>, digest: u64) -> Option<Decision> {
        if call.risk != Risk::Read && self.shared.parent_risk == Some(Risk::Read) {
            let why = "the call that started this run is a read or is not `delegating`, so this run may only read";
            return Some(Decision::deny(why));
        }
        let mut decision = Decision::Abstain;
        let mut floor = Decision::Abstain;
        let of_contract = self.contract_policies(call.cx);
        let own = self
            .shared
            .ext
            .policies
            .iter()
            .map(|policy| (policy, policy.only_tightens()));
        for (policy, only_tightens) in own.chain(of_contract.iter().map(|policy| (policy, true))) {
            let so_far = if only_tightens {
                &mut floor
            } else {
                &mut decision
            };
            *so_far = so_far.clone().strictest(
                match self.supervise(POLICY_TIMEOUT, policy.decide(call)).await {
                    Ok(decision) => decision,
                    Err(Interrupted::Stopped) => return None,
                    Err(cut) => {
                        Decision::deny(format!("a policy {}", cut.describe(POLICY_TIMEOUT)))
                    }
                },
            );
        }
        if let Some(why) = call.misread.get() {
            return Some(Decision::deny(why));
        }
        if let Some(parent) = &self.shared.parent {
            decision = Box::pin(parent.authorize(call, digest))
                .await?
                .strictest(decision);
        } else if decision == Decision::Abstain {
            decision = Decision::for_risk(call.risk);
        }
        // Policies that only tighten are applied last, so that their `Allow` cannot override the tool's risk.
        let decision = floor.strictest(decision);
        Some(self.read(|state| self.tighten(state, call, digest, decision)))
    }

    /// Ends a call that has no valid arguments to identify it by.
    pub(super) fn refuse(&self, slot: &Slot, stage: Stage, error: ToolError) {
        let call = slot.call();
        self.finish(
            slot,
            quick_hash((&call.name, &call.arguments)) >> 11,
            stage,
            Err(error),
        );
    }
}
