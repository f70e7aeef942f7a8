//! Runs the `after` hooks on a call's result. Whatever becomes of them, the call has happened and does not run again.

use std::sync::Arc;

use super::{Shared, session::Session, supervise::Interrupted, validate::ValidCall};
use crate::{
    Proposal, Risk,
    journal::{Event, Interruption, Record, Stage},
    model::Image,
    tool::{Effect, Failure, Output},
};

impl Session {
    /// Ends a call that succeeded.
    pub(super) async fn succeed(&self, call: &ValidCall, mut output: Output) {
        if !self.shared.ext.hooks.is_empty() && !Box::pin(self.pass_hooks(call, &mut output)).await
        {
            return;
        }
        let effect = if call.risk == Risk::Read {
            Effect::None
        } else {
            Effect::Happened
        };
        self.finish(
            &call.slot,
            call.digest,
            Stage::Execution,
            Ok((output, effect)),
        );
    }

    /// `false` means that the run stopped first. The hooks then run when it goes on.
    async fn pass_hooks(&self, call: &ValidCall, output: &mut Output) -> bool {
        let id = call.slot.call().id;
        // A read can simply run again, which is cheaper than storing each result twice.
        if call.risk != Risk::Read {
            self.record(Event::CallReturned {
                call: id,
                output: Arc::new(self.for_journal(output)),
            });
            if self.flush().await.is_err() {
                return false;
            }
        }
        let timeout = call.tool.spec.timeout;
        match self.supervise(timeout, self.run_hooks(call, output)).await {
            Ok(()) => {}
            Err(Interrupted::Stopped) => {
                if call.risk == Risk::Read {
                    self.record(Event::CallInterrupted {
                        call: id,
                        cause: Interruption::Stopped,
                    });
                }
                return false;
            }
            Err(cut) => {
                output.withhold(format!("a hook after it {}", cut.describe(timeout)));
                output.failure = Some(Failure::CheckFailed);
            }
        }
        true
    }

    async fn run_hooks(&self, call: &ValidCall, output: &mut Output) {
        let hooks = &self.shared.ext.hooks;
        for (place, hook) in hooks.iter().enumerate() {
            let proposal = Proposal {
                cx: &call.context_of(hooks, place),
                ..call.proposal()
            };
            if let Err(error) = hook.after(&proposal, output).await {
                output.text = format!(
                    "The call itself took effect, but a check after it failed: {error}\n\n{}",
                    output.text
                );
                output.failure = Some(Failure::CheckFailed);
            }
        }
    }

    /// The output, masked and within the limits of a result.
    fn for_journal(&self, output: &Output) -> Output {
        let masker = &self.shared.masker;
        let mut stored = Output {
            text: masker.within(&output.text, super::results::KEPT_BYTES),
            images: output
                .images
                .iter()
                .filter(|image| image.is_sendable())
                .take(Image::MAX_COUNT)
                .cloned()
                .collect(),
            kept: output.kept.clone(),
            reveals: output.reveals.clone(),
            failure: output.failure,
            is_paged: output.is_paged,
        };
        masker.json(&mut stored.kept);
        stored
    }
}

impl Shared {
    /// A record as tracers and the stream see it: masked, and without a result that a hook may yet withhold.
    pub(crate) fn traced(&self, record: &Record) -> Record {
        let mut view = record.masked(&self.masker);
        if let Event::CallReturned { output, .. } = &mut view.event {
            *output = Arc::default();
        }
        view
    }
}
