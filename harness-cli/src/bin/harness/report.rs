//! A receipt, and under it on stderr the exact commands that move its run on.

use std::time::Duration;

use harness_core::{
    Harness, Limit, Limits, Receipt, Result, RunId, Status, Stop, TimeSpan, journal::Event, model::ModelErrorKind,
};

use crate::{App, answer::ways_to_answer, console::tell, contract::TASK, launch::limits_of};

impl App {
    pub async fn report(&self, harness: &Harness, receipt: &Receipt) -> Result<()> {
        self.console.result(receipt, receipt)?;
        if let Some(way) = self.way_to_parent(harness, receipt.run()).await? {
            tell(way);
            return Ok(());
        }
        if self.is_dry(harness, receipt.run()).await? {
            let [review, apply] = [("show", "--patch"), ("apply", "")]
                .map(|(verb, flags)| self.console.command(verb, receipt.run(), flags));
            tell(format!(
                "This is a dry run, and the workspace is untouched. To review it, then apply it:\n  {review}\n  {apply}"
            ));
        } else if !self.console.quiet {
            self.about_changes(harness, receipt).await?.into_iter().for_each(tell);
        }
        let all_pass = !receipt.verified().is_empty() && receipt.not_verified().is_empty();
        let has_ended = matches!(receipt.status(), Status::Verified | Status::Unverified);
        if has_ended && all_pass && receipt.verified().iter().all(|proof| proof.passed_before) {
            tell(
                "warning: every check passed before any work, so none shows that the objective was met. \
                 Add one that fails until it is, such as a new test.",
            );
        }
        self.next_steps(receipt).into_iter().for_each(tell);
        Ok(())
    }

    /// For a sub-agent's run, where to turn instead. It is answered, resumed and undone through the run at the top.
    pub async fn way_to_parent(&self, harness: &Harness, run: &RunId) -> Result<Option<String>> {
        let Some(mut top) = harness.start_of(run).await?.parent.clone() else { return Ok(None) };
        while let Some(above) = harness.start_of(&top).await.ok().and_then(|start| start.parent.clone()) {
            top = above;
        }
        let show = self.console.command("show", &top, "");
        Ok(Some(format!("run `{run}` is a sub-agent of run `{top}`; answer, resume or undo that one:\n  {show}")))
    }

    async fn about_changes(&self, harness: &Harness, receipt: &Receipt) -> Result<Option<String>> {
        let command = |verb, flags| self.console.command(verb, receipt.run(), flags);
        if matches!(receipt.status(), Status::Waiting | Status::Running) {
            return Ok(None);
        }
        if receipt.changed().iter().any(|changed| changed.undoable) {
            let (review, undo) = (command("show", "--patch"), command("undo", ""));
            return Ok(Some(format!("To review the changes, or take them back:\n  {review}\n  {undo}")));
        }
        let is_undone = harness.journal(receipt.run()).await?.iter().rev().find_map(|record| match &record.event {
            // A fresh start undoes too, and has no text.
            Event::Undone { text, .. } => Some(!text.is_empty()),
            Event::Redone { .. } | Event::Replied { .. } => Some(false),
            _ => None,
        });
        let redo = || format!("This run was undone. To bring its files back:\n  {}", command("undo", "--redo"));
        Ok((is_undone == Some(true)).then(redo))
    }

    /// The work stands whether or not it is logged, so a failure here does not change the exit code.
    pub async fn log(&self, receipt: &Receipt) {
        if let Err(why) = self.project.record(receipt).await {
            tell(format!("warning: the run is not in the change log, and closed no task: {why}"));
        }
    }

    fn next_steps(&self, receipt: &Receipt) -> Vec<String> {
        let resume = |flags: &str| self.console.command("resume", receipt.run(), flags);
        let mut steps: Vec<_> = receipt.waiting_for().iter().map(|open| ways_to_answer(&self.console, open)).collect();
        steps.extend(match (receipt.status(), receipt.stopped()) {
            (Status::Waiting, _) => Some(format!("Then, to go on:\n  {}", resume(""))),
            (_, Some(Stop::Limit(limit))) => Some(match doubled(*limit, receipt.limits()) {
                Some(flag) if limits_of(&self.project)[1] == Limits::none() => {
                    format!("To go on with a higher limit:\n  {}", resume(&flag))
                }
                _ => format!("To go on, raise `limits` or `total_limits` in harness.yaml, then:\n  {}", resume("")),
            }),
            (_, Some(Stop::Model(error))) => Some(format!("{}:\n  {}", remedy(error.kind), resume(""))),
            (_, Some(Stop::Blocked(_))) => Some(format!(
                "To tell the model more, or to go on under a contract that you have edited:\n  {}\n  {}",
                self.console.command("send", receipt.run(), "'YOUR MESSAGE'"),
                resume(&format!("--amend {TASK}"))
            )),
            (Status::Stopped, _) => Some(format!("To go on:\n  {}", resume(""))),
            (Status::Running, _) => Some(format!("If it was interrupted, to go on:\n  {}", resume(""))),
            _ => None,
        });
        steps
    }
}

/// To resume with nothing changed would mostly fail again.
fn remedy(failure: ModelErrorKind) -> &'static str {
    match failure {
        ModelErrorKind::BadRequest | ModelErrorKind::BrokenStream => {
            "Check the model's `api`, `name` and `base_url`, which ends with a version such as /v1. Then, to go on"
        }
        ModelErrorKind::Unreachable => "Check that the model's server is up, and its `base_url`. Then, to go on",
        ModelErrorKind::Authentication => "Check the model's key. Then, to go on",
        ModelErrorKind::ContextOverflow => "Set the model's `context_window` to what it really has. Then, to go on",
        _ => "To go on",
    }
}

fn doubled(limit: Limit, limits: Limits) -> Option<String> {
    let twice = |count: Option<u64>| count.map(|count| count.saturating_mul(2).max(1));
    Some(match limit {
        Limit::Steps => format!("--steps {}", twice(limits.steps)?),
        Limit::Time => format!("--time {}", TimeSpan(limits.time?.0.saturating_mul(2).max(Duration::from_secs(1)))),
        Limit::Tokens => format!("--tokens {}", twice(limits.tokens)?),
        Limit::Cost => format!("--cost {}", (limits.cost? + limits.cost?).as_dollars().max(0.01)),
        Limit::Verifications => format!("--verifications {}", twice(limits.verifications)?),
        Limit::Destructive => format!("--destructive {}", twice(limits.destructive)?),
        _ => return None,
    })
}
