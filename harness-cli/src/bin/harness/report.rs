//! A receipt, and under it on stderr the exact commands that move its run on.

use std::time::Duration;

use harness_core::{
    Harness, Limit, Limits, Receipt, Result, RunId, Status, Stop, TimeSpan,
    journal::{Event, Record},
    model::ModelErrorKind,
};

use crate::{
    App,
    console::{tell, warn},
    contract::TASK,
};

impl App {
    pub async fn report(&self, harness: &Harness, receipt: &Receipt) -> Result<u8> {
        self.console.show(receipt)?;
        if let Some(redirection) = self.redirect_to_parent(harness, receipt.run()).await? {
            tell(redirection);
            return Ok(0);
        }
        let command = |verb, flags| self.console.command(verb, receipt.run(), flags);
        let review = command("show", "--patch");
        let is_over = !matches!(receipt.status(), Status::Waiting | Status::Running);
        if self.is_dry(harness, receipt.run()).await? {
            tell(format!(
                "This is a dry run, and the workspace is untouched. To review it, then apply it:\n  {review}\n  {}",
                command("apply", "")
            ));
        } else if is_over && receipt.changed().iter().any(|changed| changed.undoable) {
            self.console.note(format!(
                "To review the changes, or take them back:\n  {review}\n  {}",
                command("undo", "")
            ));
        } else if is_over && is_undone(&harness.journal(receipt.run()).await?) {
            self.console.note(format!(
                "This run was undone. To bring its files back:\n  {}",
                command("undo", "--redo")
            ));
        }
        let all_pass = !receipt.verified().is_empty() && receipt.not_verified().is_empty();
        let has_ended = matches!(receipt.status(), Status::Verified | Status::Unverified);
        if has_ended && all_pass && receipt.verified().iter().all(|proof| proof.passed_before) {
            warn(
                "every check passed before any work, so none shows that the objective was met. \
                 Add one that fails until it is, such as a new test.",
            );
        }
        receipt
            .waiting_for()
            .iter()
            .for_each(|request| tell(self.commands_to_answer(request)));
        self.next_step(receipt).into_iter().for_each(tell);
        Ok(0)
    }

    pub fn print_warnings(&self) {
        self.project.take_warnings().into_iter().for_each(warn);
    }

    /// For a sub-agent's run, where to turn instead. It is answered, resumed and undone through the run at the top.
    pub async fn redirect_to_parent(
        &self,
        harness: &Harness,
        run: &RunId,
    ) -> Result<Option<String>> {
        let Some(mut top) = harness.start_of(run).await?.parent.clone() else {
            return Ok(None);
        };
        while let Some(above) = harness
            .start_of(&top)
            .await
            .ok()
            .and_then(|start| start.parent.clone())
        {
            top = above;
        }
        let show = self.console.command("show", &top, "");
        Ok(Some(format!(
            "run `{run}` is a sub-agent of run `{top}`; answer, resume or undo that one:\n  {show}"
        )))
    }

    /// The work stands whether or not it is logged, so a failure here does not change the exit code.
    pub async fn log(&self, receipt: &Receipt) {
        if let Err(why) = self.project.record(receipt).await {
            warn(format!(
                "the run is not in the change log, and closed no task: {why}"
            ));
        }
    }

    /// Advice on how to go on, which ends with the command to type.
    fn next_step(&self, receipt: &Receipt) -> Option<String> {
        let mut flags = String::new();
        let advice = match (receipt.status(), receipt.stopped()) {
            (Status::Waiting, _) => "Then, to go on",
            (_, Some(Stop::Limit(limit))) => match doubled(*limit, receipt.limits()) {
                Some(flag) if self.project.limits()[1] == Limits::none() => {
                    flags = flag;
                    "To go on with a higher limit"
                }
                _ => "To go on, raise `limits` or `total_limits` in harness.yaml, then",
            },
            (_, Some(Stop::Model(error))) => remedy(error.kind),
            (_, Some(Stop::Blocked(_))) => {
                if receipt.usage().calls == 0 {
                    tell(
                        "The model called no tool. If it writes its calls as text, set `text_calls: true` under `model`.",
                    );
                }
                tell(format!(
                    "To tell the model more:\n  {}",
                    self.console
                        .command("send", receipt.run(), "'YOUR MESSAGE'")
                ));
                flags = format!("--amend {TASK}");
                "To go on under a contract that you have edited"
            }
            (Status::Stopped, _) => "To go on",
            (Status::Running, _) => "If it was interrupted, to go on",
            _ => return None,
        };
        Some(format!(
            "{advice}:\n  {}",
            self.console.command("resume", receipt.run(), &flags)
        ))
    }
}

/// Whether the last thing that happened to the run was an `undo`.
fn is_undone(journal: &[Record]) -> bool {
    let last = journal.iter().rev().find_map(|record| match &record.event {
        // A fresh start undoes too, and has no text.
        Event::Undone { text, .. } => Some(!text.is_empty()),
        Event::Redone { .. } | Event::Replied { .. } => Some(false),
        _ => None,
    });
    last == Some(true)
}

/// What to check first, since a plain resume would most likely fail in the same way.
fn remedy(failure: ModelErrorKind) -> &'static str {
    match failure {
        ModelErrorKind::BadRequest | ModelErrorKind::BrokenStream => {
            "Check the model's `api`, `name` and `base_url`, which ends with a version such as /v1. Then, to go on"
        }
        ModelErrorKind::Unreachable => {
            "Check that the model's server is up, and its `base_url`. Then, to go on"
        }
        ModelErrorKind::Authentication => "Check the model's key. Then, to go on",
        ModelErrorKind::ContextOverflow => {
            "Set the model's `context_window` to what it really has. Then, to go on"
        }
        _ => "To go on",
    }
}

/// The flag that doubles a limit.
fn doubled(limit: Limit, limits: Limits) -> Option<String> {
    let twice = |count: Option<u64>| count.map(|count| count.saturating_mul(2).max(1));
    Some(match limit {
        Limit::Steps => format!("--steps {}", twice(limits.steps)?),
        Limit::Time => format!(
            "--time {}",
            TimeSpan(limits.time?.0.saturating_mul(2).max(Duration::from_secs(1)))
        ),
        Limit::Tokens => format!("--tokens {}", twice(limits.tokens)?),
        Limit::Cost => format!(
            "--cost {}",
            (limits.cost? + limits.cost?).as_dollars().max(0.01)
        ),
        Limit::Verifications => format!("--verifications {}", twice(limits.verifications)?),
        Limit::Destructive => format!("--destructive {}", twice(limits.destructive)?),
        _ => return None,
    })
}
