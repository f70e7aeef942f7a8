//! A receipt, and under it on stderr the exact commands that move its run on.

use std::time::Duration;

use harness_core::{Harness, Limit, Limits, Receipt, Result, Status, Stop, TimeSpan};

use crate::{App, answer::ways_to_answer, console::tell, launch::limits_of};

impl App {
    pub async fn report(&self, harness: &Harness, receipt: &Receipt) -> Result<()> {
        self.console.result(receipt, receipt)?;
        if self.is_dry(harness, receipt.run()).await? {
            let [review, apply] = [("show", "--patch"), ("apply", "")]
                .map(|(verb, flags)| self.console.command(verb, receipt.run(), flags));
            tell(format!(
                "This is a dry run, and the workspace is untouched. To review it, then apply it:\n  {review}\n  {apply}"
            ));
        }
        self.next_steps(receipt).into_iter().for_each(tell);
        Ok(())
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
            (Status::Stopped, _) => Some(format!("To go on:\n  {}", resume(""))),
            (Status::Running, _) => Some(format!("If it was interrupted, to go on:\n  {}", resume(""))),
            _ => None,
        });
        steps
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
