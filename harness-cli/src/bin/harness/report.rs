//! A receipt, and under it on stderr the exact commands that move its run on.

use std::path::Path;

use harness_core::{
    Harness, Limits, Receipt, Result, RunId, Status, Stop,
    journal::{Event, Record},
    model::ModelErrorKind,
};

use crate::{
    App,
    console::{tell, warn, word},
    launch::{Launch, limits_in},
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
        self.next_step(harness, receipt)
            .await?
            .into_iter()
            .for_each(tell);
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
    async fn next_step(&self, harness: &Harness, receipt: &Receipt) -> Result<Option<String>> {
        let run = receipt.run();
        let send = self.console.command("send", run, "'YOUR MESSAGE'");
        let mut flags = String::new();
        let advice = match (receipt.status(), receipt.stopped()) {
            (Status::Waiting, _) => "Then, to go on".into(),
            (_, Some(Stop::Limit(_))) => {
                let had = limits_in(&harness.journal(run).await?).unwrap_or_default();
                let raised = harness.raised_limits(run).await?;
                let for_turn = differences(had[0], raised[0]);
                flags = Vec::from_iter(for_turn.map(|(name, value)| format!("--{name} {value}")))
                    .join(" ");
                let totals = differences(had[1], raised[1])
                    .map(|(name, value)| format!("`{name}: {value}`"));
                match &*Vec::from_iter(totals).join(" and ") {
                    "" => "To go on with a higher limit".into(),
                    totals => {
                        format!("To go on, set {totals} under `total_limits` in harness.yaml, then")
                    }
                }
            }
            (_, Some(Stop::Model(error))) => remedy(error.kind).into(),
            (_, Some(Stop::Blocked(_))) => {
                if receipt.usage().calls == 0 {
                    tell(
                        "The model called no tool. If it writes its calls as text, set `text_calls: true` under `model`.",
                    );
                }
                tell(format!("To tell the model more:\n  {send}"));
                let task = Launch::task_in(&harness.journal(run).await?);
                flags = format!(
                    "--amend {}",
                    task.as_deref()
                        .map_or("YOUR-TASK.yaml".into(), |task| self.name_of(task))
                );
                match task {
                    Some(_) => "To go on under a contract that you have edited".into(),
                    None => "To go on under another contract, write it in a file, then".into(),
                }
            }
            // Resumed as it is, the model would most likely repeat itself again.
            (_, Some(Stop::Loop)) => {
                return Ok(Some(format!(
                    "To go on, tell the model what else to try:\n  {send}"
                )));
            }
            (Status::Stopped, _) => "To go on".into(),
            (Status::Running, _) => "If it was interrupted, to go on".into(),
            _ => return Ok(None),
        };
        let resume = self.console.command("resume", run, &flags);
        Ok(Some(format!("{advice}:\n  {resume}")))
    }

    /// A word that names this file of the project from here, where another file may have the same name.
    fn name_of(&self, file: &Path) -> String {
        let whole = self.project.root().join(file);
        let found = self
            .task_file(file)
            .and_then(|found| found.canonicalize().ok());
        let name = if found.as_ref() == Some(&whole) {
            file
        } else {
            &whole
        };
        word(&name.to_string_lossy())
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

/// The name and new value of each limit that differs, as a flag or the settings take them.
fn differences(old: Limits, new: Limits) -> impl Iterator<Item = (&'static str, String)> {
    let spelled = |limits: Limits| {
        let count = |count: Option<u64>| count.map(|count| count.to_string());
        [
            ("steps", count(limits.steps)),
            ("time", limits.time.map(|time| time.to_string())),
            ("tokens", count(limits.tokens)),
            (
                "cost",
                limits.cost.map(|cost| cost.as_dollars().to_string()),
            ),
            ("verifications", count(limits.verifications)),
            ("destructive", count(limits.destructive)),
        ]
    };
    let pairs = spelled(old).into_iter().zip(spelled(new));
    pairs
        .filter(|(old, new)| old != new)
        .filter_map(|(_, (name, value))| Some((name, value?)))
}
