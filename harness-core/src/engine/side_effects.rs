//! Takes back the side effects that a call has recorded, and counts its destructive actions.

use std::sync::Arc;

use serde_json::Value;

use super::{session::Session, undo::UndoReport};
use crate::{
    Context, Limit, Result, Stop,
    journal::Event,
    state::{effects::CallEffect, side_effects::label},
};

impl Session {
    /// The tool's undo is idempotent, so nothing need be durable before it runs.
    pub(super) async fn undo_side_effects(
        self: &Arc<Self>,
        entry: &CallEffect,
        report: &mut UndoReport,
    ) {
        let Some(recorded) = self.read(|state| state.side_effects.of(entry.call).cloned()) else {
            return;
        };
        let labels: Vec<_> = recorded.changes.iter().map(label).collect();
        let what = self.shared.masker.within(&labels.join(", "), 300);
        let Some(tool) = self.tool(&entry.tool) else {
            let why = "this harness does not have the tool";
            return report.not_undone.push(format!("{what}: {why}"));
        };
        let cx = Context {
            call: Some(entry.call),
            undoing: true,
            ..Context::new(self)
        };
        let args = entry.args();
        let undo = tool.tool.undo(&args, &recorded.kept, &cx);
        let why = match self.supervise_untimed(tool.spec.timeout, undo).await {
            Ok(Ok(())) => {
                self.record(Event::SideEffects {
                    call: entry.call,
                    changes: Arc::new([]),
                    kept: Value::Null,
                });
                return report.undone.push(what);
            }
            Ok(Err(error)) => self.shared.masker.within(&error.message, 2000),
            Err(cut) => format!("its undo {}", cut.describe(tool.spec.timeout)),
        };
        report.not_undone.push(format!("{what}: {why}"));
    }

    pub(super) async fn charge_destructive(&self) -> Result<bool> {
        if self.read(|state| state.ledger.left(Limit::Destructive)) == 0 {
            self.stop(Stop::Limit(Limit::Destructive));
            return Ok(false);
        }
        if !self.charge_parents().await? {
            return Ok(false);
        }
        self.record(Event::Destructive);
        self.flush().await.map(|()| true)
    }
}
