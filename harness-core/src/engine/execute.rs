//! Runs admitted calls, and settles those whose outcome is unknown.

use std::sync::Arc;

use tracing::Instrument;

use super::{gateway::Valid, session::Session, watch::Cut};
use crate::{
    Limit, Prompt, Result, Risk, TimeSpan, ToolError,
    approval::Need,
    journal::{Event, Interruption, Stage},
    state::{
        State,
        calls::{Progress, Slot},
        next::Action,
    },
    text::shorten,
    tool::{Effect, Failure, Output, Pause, Settled},
};

const MOST_RETRIES: u32 = 2;
/// A second timeout of the same call is not bad luck.
const MOST_TIMEOUTS: u32 = 2;

impl Session {
    pub(super) async fn execute(&self, batch: Vec<Valid<'_>>) -> Result<()> {
        let Some(first) = batch.first() else { return Ok(()) };
        let effectful = first.risk != Risk::Read;
        if effectful {
            // What others changed before now must not be put down to this call.
            Box::pin(self.observe()).await?;
            // A cancel may have come while the model or an earlier call was at work.
            self.receive_all().await?;
            if !first.slot.hooks_answers.is_empty() && self.hold_back_if_outdated(&first.slot) {
                return Ok(());
            }
            if self.next() != Action::Calls || (first.is_destructive() && !Box::pin(self.charge_parents()).await?) {
                return Ok(());
            }
        }
        for call in &batch {
            let (spec, risk, destructive) = (&call.tool.spec, call.risk, call.is_destructive());
            let (repeatable, undo) = (spec.repeatable, spec.undo);
            self.record(Event::CallStarted { call: call.slot.call().id, risk, repeatable, destructive, undo });
        }
        if effectful {
            self.flush().await?
        } else {
            self.queue().await?
        }
        match &batch[..] {
            [only] => self.run_call(only).await,
            _ => drop(futures::future::join_all(batch.iter().map(|call| self.run_call(call))).await),
        }
        if effectful {
            // The sync is shared with the next request or intent, before which nothing more can happen.
            self.queue().await?;
        }
        self.check_aborted()
    }

    /// Counts a sub-agent's destructive action against every run above it, unless one of them is at its limit.
    async fn charge_parents(&self) -> Result<bool> {
        for parent in self.lineage().skip(1) {
            let room = |state: &State| {
                (state.ledger.left(Limit::Destructive) > 0).then_some((Event::ChildDestructive, ())).ok_or(())
            };
            if parent.record_if(room).is_err() {
                parent.stop_at(Limit::Destructive);
                return Ok(false);
            }
            parent.flush().await?;
        }
        Ok(true)
    }

    async fn run_call(&self, call: &Valid<'_>) {
        let id = call.slot.call().id;
        let span = tracing::info_span!("tool", name = &*call.tool.spec.name, call = id.0);
        let cause = match self
            .watch(call.tool.spec.timeout, call.tool.tool.call(&call.args, &call.cx).instrument(span))
            .await
        {
            Ok(Ok(mut output)) => {
                self.learn_or_withhold(&mut output.text).await;
                return self.succeed(call, output).await;
            }
            Ok(Err(mut error)) => {
                self.learn_or_withhold(&mut error.message).await;
                return Box::pin(self.recover(call, error)).await;
            }
            Err(Cut::Panic(message)) => {
                let error = ToolError::new(Failure::Panic, Effect::Possible, format!("The tool panicked: {message}"));
                return Box::pin(self.recover(call, error)).await;
            }
            Err(Cut::Timeout) => Interruption::Timeout,
            Err(Cut::Stopped) => Interruption::Stopped,
        };
        self.record(Event::CallInterrupted { call: id, cause });
    }

    /// The recovery table, for a call that returned an error.
    async fn recover(&self, call: &Valid<'_>, mut error: ToolError) {
        if call.risk == Risk::Read {
            error.effect = Effect::None;
        }
        match error.pause.clone() {
            Some(Pause::Question(..)) => return self.ask_question(call, error),
            Some(Pause::Relay(request)) => return self.relay(call, *request),
            Some(Pause::Suspended) => {
                return self.record(Event::CallInterrupted { call: call.slot.call().id, cause: Interruption::Stopped });
            }
            None => {}
        }
        if error.effect == Effect::Possible {
            match self.find_out(call).await {
                Settled::Happened(output) => return self.succeed(call, output).await,
                Settled::DidNotHappen => error.effect = Effect::None,
                Settled::Unknown => {}
            }
        }
        let safe = error.effect == Effect::None || call.tool.spec.repeatable;
        if matches!(error.failure, Failure::Transient | Failure::Timeout) && safe && call.slot.retries < MOST_RETRIES {
            return self.retry(call, error.effect, &error.message, true).await;
        }
        self.finish(&call.slot, call.digest, Stage::Execution, Err(error));
    }

    async fn retry(&self, call: &Valid<'_>, effect: Effect, reason: &str, back_off: bool) {
        let reason = shorten(&self.shared.masker.text(reason), 500).into_owned();
        self.record(Event::CallRetried { call: call.slot.call().id, effect, reason });
        // A failure to write is kept, and stops the run before the call starts again.
        if back_off && self.queue().await.is_ok() {
            let _ = self.back_off(call.slot.retries, None).await;
        }
    }

    async fn find_out(&self, call: &Valid<'_>) -> Settled {
        let settled = self.watch(call.tool.spec.timeout, call.tool.tool.settle(&call.args, &call.cx)).await;
        settled.unwrap_or(Settled::Unknown)
    }

    /// Moves on a call that a person has ruled on, or whose outcome is unknown.
    pub(super) async fn settle(self: &Arc<Self>, slot: Slot) -> Result<()> {
        let prompts = &self.shared.prompts;
        let call = match self.validate(slot) {
            Ok(call) => call,
            Err(refusal) => {
                self.settle_without_tool(&refusal.0, refusal.1);
                return Ok(());
            }
        };
        match &call.slot.progress {
            Progress::Rejected(reason) => {
                let error = ToolError::denied(prompts.with(Prompt::Rejected, reason));
                self.finish(&call.slot, call.digest, Stage::Person, Err(error));
            }
            Progress::Confirmed => self.succeed(&call, Output::text(prompts.get(Prompt::Happened))).await,
            Progress::Returned(output) => self.succeed(&call, Output::clone(output)).await,
            &Progress::Unknown { repeatable, read, cause } => self.settle_unknown(&call, repeatable, read, cause).await,
            _ => {}
        }
        Ok(())
    }

    /// Ends a call whose tool has been removed or changed since, so that neither it nor a hook can look at the call.
    fn settle_without_tool(&self, slot: &Slot, refusal: ToolError) {
        let ended = |effect, what| {
            ToolError::new(refusal.failure, effect, format!("{what}, and its tool has been removed or changed since."))
        };
        let error = match &slot.progress {
            Progress::Rejected(_) | Progress::Unknown { read: true, .. } => refusal,
            Progress::Confirmed => ended(Effect::Happened, "The call took effect"),
            Progress::Returned(output) => {
                ended(Effect::Happened, "The call took effect").keep_for_undo(output.kept.clone())
            }
            _ => ended(Effect::Possible, "The call was interrupted"),
        };
        self.refuse(slot, Stage::Schema, error);
    }

    async fn settle_unknown(&self, call: &Valid<'_>, repeatable: bool, read: bool, cause: Interruption) {
        let reason = match cause {
            Interruption::Timeout => format!("it did not finish within {}", TimeSpan(call.tool.spec.timeout)),
            Interruption::Stopped => "the run was stopped while it ran".into(),
            Interruption::Crash => "the run was interrupted while it ran".into(),
        };
        let effect = match if read { Settled::DidNotHappen } else { self.find_out(call).await } {
            Settled::Happened(output) => return self.succeed(call, output).await,
            // An owner that is only stalled may yet do what has not happened so far.
            Settled::DidNotHappen if read || cause != Interruption::Crash || !self.is_contested() => Effect::None,
            _ if repeatable => Effect::Possible,
            _ => return self.ask_with_preview(call, Need::Outcome, &reason).await,
        };
        if call.slot.timeouts < MOST_TIMEOUTS && !call.slot.overtaken {
            return self.retry(call, effect, &reason, cause == Interruption::Timeout).await;
        }
        let error = ToolError::new(Failure::Timeout, effect, format!("The call has no result: {reason}."));
        self.finish(&call.slot, call.digest, Stage::Execution, Err(error));
    }
}
