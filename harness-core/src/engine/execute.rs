//! Runs admitted calls, and settles those whose outcome is unknown.

use std::{sync::Arc, time::Duration};

use tracing::Instrument;

use super::{session::Session, supervise::Interrupted, validate::ValidCall};
use crate::{
    Limit, Prompt, Result, Risk, Stop, TimeSpan, ToolError,
    approval::Need,
    journal::{Event, Interruption, Stage},
    state::{
        State,
        calls::{Progress, Slot},
        next::Action,
    },
    tool::{Effect, Failure, Output, Settled, Undo},
    unwind::catch_panic,
};

impl Session {
    pub(super) async fn execute(&self, batch: Vec<ValidCall>) -> Result<()> {
        let Some(first) = batch.first() else {
            return Ok(());
        };
        let effectful = first.risk != Risk::Read;
        if effectful {
            // What others changed before now must not be put down to this call.
            Box::pin(self.observe_before_call()).await?;
            // A cancel or an amendment may have come while the model or an earlier call was at work. After an
            // amendment, the calls go through the gateway again.
            let amendments = || {
                self.lineage()
                    .map(|run| run.read(|state| state.amendments.len()))
                    .sum::<usize>()
            };
            let before = amendments();
            if self.receive_all().await? && amendments() > before {
                return Ok(());
            }
            if first.slot.hooks_answers() > 0 && self.hold_back_if_outdated(&first.slot) {
                return Ok(());
            }
            if self.next() != Action::Calls
                || (first.is_destructive() && !Box::pin(self.charge_parents()).await?)
            {
                return Ok(());
            }
        }
        for call in &batch {
            self.record(Event::CallStarted {
                call: call.slot.call().id,
                risk: call.risk,
                repeatable: call.tool.spec.repeatable,
                destructive: call.is_destructive(),
                undo: call.tool.spec.undo,
            });
        }
        if effectful {
            self.flush().await?
        } else {
            self.queue().await?
        }
        match &batch[..] {
            [only] => self.run_call(only).await,
            _ => {
                drop(futures::future::join_all(batch.iter().map(|call| self.run_call(call))).await)
            }
        }
        if effectful {
            // The sync is shared with the next request or intent, before which nothing more can happen.
            self.queue().await?;
        }
        self.check_aborted()
    }

    /// Counts a sub-agent's destructive action against every run above it, unless one of them is at its limit.
    pub(super) async fn charge_parents(&self) -> Result<bool> {
        for parent in self.lineage().skip(1) {
            let room = |state: &State| {
                (state.ledger.left(Limit::Destructive) > 0)
                    .then_some((Event::ChildDestructive, ()))
                    .ok_or(())
            };
            if parent.record_if(room).is_err() {
                parent.stop(Stop::Limit(Limit::Destructive));
                return Ok(false);
            }
            parent.flush().await?;
        }
        Ok(true)
    }

    async fn run_call(&self, call: &ValidCall) {
        let id = call.slot.call().id;
        let span = tracing::info_span!("tool", name = &*call.tool.spec.name, call = id.0);
        let ValidCall { tool, args, cx, .. } = call;
        let mut outcome = match self
            .supervise(tool.spec.timeout, tool.tool.call(args, cx).instrument(span))
            .await
        {
            Ok(outcome) => outcome,
            Err(Interrupted::Panic(message)) => Err(ToolError::new(
                Failure::Panic,
                Effect::Possible,
                format!("The tool panicked: {message}"),
            )),
            Err(why) => {
                self.children.lock().remove(&id);
                let cause = if matches!(why, Interrupted::Timeout) {
                    Interruption::Timeout
                } else {
                    Interruption::Stopped
                };
                return self.record(Event::CallInterrupted { call: id, cause });
            }
        };
        if tool.spec.undo == Undo::Run || self.children.lock().contains_key(&id) {
            Box::pin(self.collect_children(call, &mut outcome)).await;
        }
        match outcome {
            Ok(mut output) => {
                self.learn_or_withhold(&mut output.text).await;
                self.succeed(call, output).await;
            }
            Err(mut error) => {
                self.learn_or_withhold(&mut error.message).await;
                Box::pin(self.recover(call, error)).await;
            }
        }
    }

    /// Suspends, retries or fails a call that returned an error.
    async fn recover(&self, call: &ValidCall, mut error: ToolError) {
        if call.risk == Risk::Read {
            error.effect = Effect::None;
        }
        if error.is_suspended() {
            return self.suspend(call, error);
        }
        if error.effect == Effect::Possible {
            match self.find_out(call).await {
                Settled::Happened(output) => return self.succeed(call, output).await,
                Settled::DidNotHappen => error.effect = Effect::None,
                Settled::Unknown => {}
            }
        }
        self.retry_or_fail(call, error, call.slot.retries).await;
    }

    /// The retry policy is asked only about a call that is safe to run again.
    async fn retry_or_fail(&self, call: &ValidCall, error: ToolError, retries: u32) {
        let is_safe = error.effect == Effect::None || call.tool.spec.repeatable;
        let ask = || {
            catch_panic(|| {
                self.shared
                    .retry_policy
                    .tool(&call.tool.spec, &error, retries)
            })?
        };
        match (is_safe && !call.slot.superseded).then(ask).flatten() {
            Some(delay) => {
                self.retry(call, error.effect, &error.message, Some(delay))
                    .await
            }
            None => self.finish(&call.slot, call.digest, Stage::Execution, Err(error)),
        }
    }

    async fn retry(&self, call: &ValidCall, effect: Effect, reason: &str, delay: Option<Duration>) {
        let reason = self.shared.masker.within(reason, 500);
        self.record(Event::CallRetried {
            call: call.slot.call().id,
            effect,
            reason,
        });
        // A failure to write is kept, and stops the run before the call starts again.
        if let Some(delay) = delay
            && self.queue().await.is_ok()
        {
            let _ = self.sleep(delay).await;
        }
    }

    async fn find_out(&self, call: &ValidCall) -> Settled {
        let settled = self
            .supervise(
                call.tool.spec.timeout,
                call.tool.tool.settle(&call.args, &call.cx),
            )
            .await;
        self.children.lock().remove(&call.slot.call().id);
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
            Progress::Confirmed => {
                self.succeed(&call, Output::text(prompts.get(Prompt::Happened)))
                    .await
            }
            Progress::Returned(output) => self.succeed(&call, Output::clone(output)).await,
            &Progress::Unknown {
                repeatable,
                read,
                cause,
            } => self.settle_unknown(&call, repeatable, read, cause).await,
            _ => {}
        }
        Ok(())
    }

    /// Ends a call whose tool has been removed or changed since, so that neither it nor a hook can look at the call.
    fn settle_without_tool(&self, slot: &Slot, refusal: ToolError) {
        let ended = |effect, what| {
            ToolError::new(
                refusal.failure,
                effect,
                format!("{what}, and its tool has been removed or changed since."),
            )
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

    async fn settle_unknown(
        &self,
        call: &ValidCall,
        repeatable: bool,
        read: bool,
        cause: Interruption,
    ) {
        let reason = match cause {
            Interruption::Timeout => format!(
                "it did not finish within {}",
                TimeSpan(call.tool.spec.timeout)
            ),
            Interruption::Stopped => "the run was stopped while it ran".into(),
            Interruption::Crash => "the run was interrupted while it ran".into(),
        };
        let effect = match if read {
            Settled::DidNotHappen
        } else {
            self.find_out(call).await
        } {
            Settled::Happened(output) => return self.succeed(call, output).await,
            // If the last owner is stalled and not dead, its call may still take effect.
            Settled::DidNotHappen
                if read || cause != Interruption::Crash || !self.is_contested() =>
            {
                Effect::None
            }
            _ if repeatable => Effect::Possible,
            _ => return self.ask_with_preview(call, Need::Outcome, &reason).await,
        };
        // The call itself has not failed, so the retry policy has no say.
        if cause != Interruption::Timeout && !call.slot.superseded {
            return self.retry(call, effect, &reason, None).await;
        }
        let error = ToolError::new(
            Failure::Timeout,
            effect,
            format!("The call has no result: {reason}."),
        );
        self.retry_or_fail(call, error, call.slot.timeouts.saturating_sub(1))
            .await;
    }
}
