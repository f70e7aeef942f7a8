//! The commands about what runs changed: `undo`, `apply`, `show --patch` and `prune`.

use std::{
    collections::BTreeSet,
    io::{IsTerminal, stdout},
};

use harness_core::{Harness, Result, RunId, Status, TimeSpan, json};
use harness_tools::{
    Folder,
    plan::{ApplyError, Plan},
};

use crate::{
    App,
    args::Undo,
    console::{bullets, one_line, tell, word, write_out},
    error::Context,
};

impl App {
    pub async fn undo(&self, Undo { run, step, redo }: Undo) -> Result<u8> {
        let (harness, run) = self.find_run(&run).await?;
        let report = if redo {
            harness.redo(&run).await
        } else {
            harness.undo_from(&run, step.unwrap_or(0)).await
        }?;
        let mut shown = report.clone();
        if self.is_dry(&harness, &run).await? {
            tell(format!(
                "Run {run} is a dry run that was not applied, so this changes its plan and none of your files."
            ));
        } else {
            for path in shown
                .restored
                .iter_mut()
                .filter(|it| self.project.root().join(it).symlink_metadata().is_err())
            {
                *path += " (removed)";
            }
            self.log(&harness.receipt(&run).await?).await;
        }
        self.console.result(&report, shown)?;
        if !redo && !report.restored.is_empty() {
            self.console.note(format!(
                "To bring the run's files back:\n  {}",
                self.console.command("undo", &run, "--redo")
            ));
        }
        if report.undone.iter().any(|what| what.starts_with("git ")) {
            self.console.note(String::from(
                "--redo does not bring back git's state. To keep a commit or a stash above:\n  git branch NAME ID\n  git stash store ID",
            ));
        }
        if !report.not_undone.is_empty() {
            self.print_warnings();
        }
        Ok((!report.is_complete()).into())
    }

    pub async fn apply(&self, run: &str, check: bool, partly: bool) -> Result<u8> {
        let (harness, run) = self.find_run(run).await?;
        let command = |verb, flags| self.console.command(verb, &run, flags);
        let status = harness.receipt(&run).await?.status();
        if status == Status::Running {
            fail!(
                "run `{run}` has not ended: wait for it, or go on with\n  {}",
                command("resume", "")
            );
        }
        let plan = Plan::of(&harness, &run).await?;
        let folder = self.project.folder()?;
        match if check {
            plan.check(&folder).await
        } else {
            plan.apply(&folder).await
        } {
            Ok(()) => {}
            Err(ApplyError::Io(why)) => fail!("the workspace: {why}"),
            Err(_) if partly => return self.apply_partly(&run, status, &plan, &folder).await,
            Err(why) => {
                fail!(
                    "{why}\nTo apply the rest, and get these to merge by hand:\n  {}",
                    command("apply", "--partly")
                )
            }
        }
        if !check {
            self.log(&harness.receipt(&run).await?).await;
        }
        let paths: Vec<_> = plan.files().map(|change| &change.path).collect();
        let list = bullets(paths.clone());
        let text = match check {
            _ if paths.is_empty() => format!("Run {run} has no changes to apply."),
            true => format!("Run {run} is {status}. These would be applied:{list}"),
            false => format!(
                "Run {run} is {status}. Applied:{list}\nTo take it back:\n  {}",
                command("undo", "")
            ),
        };
        self.console.result(
            json!({"run": run, "status": status, "applied": !check, "files": paths}),
            text,
        )
    }

    /// The run is not logged, since its checks never saw this mixture.
    async fn apply_partly(
        &self,
        run: &RunId,
        status: Status,
        plan: &Plan,
        folder: &Folder,
    ) -> Result<u8> {
        let aside = folder
            .root()
            .join(format!(".harness/refused/apply-{}", RunId::random()));
        let left = plan.apply_partly(folder).await.context("the workspace")?;
        folder
            .export(&left, &aside)
            .await
            .context(aside.display())?;
        let refused: BTreeSet<_> = left.iter().map(|change| &change.path).collect();
        let paths: Vec<_> = plan
            .files()
            .map(|change| &change.path)
            .filter(|path| !refused.contains(path))
            .collect();
        let mut text = format!(
            "Run {run} is {status}, but its checks have not seen this part alone. Applied:"
        );
        text += &if paths.is_empty() {
            " nothing".into()
        } else {
            bullets(paths.clone())
        };
        for change in &left {
            let [now, before, after] = [
                folder.root().into(),
                aside.join("before"),
                aside.join("after"),
            ]
            .map(|dir| word(&dir.join(&change.path).to_string_lossy()));
            let advice = match (&change.before, &change.after) {
                (_, None) => "the run deleted it".into(),
                (Some(_), _) if folder.root().join(&change.path).is_file() => {
                    format!("to merge it:\n  git merge-file {now} {before} {after}")
                }
                _ => format!("the run's version is {after}"),
            };
            text += &format!("\nLeft {}; {advice}", one_line(&change.path, 4096));
        }
        text += &format!(
            "\nTo take it back:\n  {}",
            self.console.command("undo", run, "")
        );
        let value = json!({"run": run, "status": status, "applied": true, "files": paths, "left": refused, "aside": aside});
        self.console.result(value, text)?;
        Ok((!left.is_empty()).into())
    }

    pub async fn patch(&self, harness: &Harness, run: &RunId) -> Result<u8> {
        let patch = Plan::of(harness, run)
            .await?
            .patch(&self.project.folder()?)
            .await
            .context("the patch")?;
        // A file or a pipe gets the exact bytes, or the patch would not apply.
        if !self.console.json && !stdout().is_terminal() {
            return write_out(&patch);
        }
        let text = String::from_utf8_lossy(&patch);
        if self.console.json && text.as_bytes() != patch {
            bail!("the patch is not UTF-8, so JSON cannot hold it; leave out --json");
        }
        self.console
            .result(json!({"run": run, "patch": text}), text)
    }

    /// Whether the run's changes are still only in its copy.
    pub async fn is_dry(&self, harness: &Harness, run: &RunId) -> Result<bool> {
        // A fork works where its first run did.
        let first = harness.start_of(run).await?;
        Ok(self
            .project
            .folder()?
            .for_run(&first.run)
            .context("the workspace")?
            .is_dry_run())
    }

    pub async fn prune(&self, TimeSpan(age): TimeSpan) -> Result<u8> {
        let harness = self.project.records()?;
        let mut pruned = Vec::new();
        let mut freed = 0;
        if self.project.has_store() {
            // Tasks are released first, since a run that is gone could never give its task back.
            if let Some(tasks) = self.project.tasks()? {
                tasks.recover(&harness, &self.project.store()?, age).await?;
            }
            pruned = harness.prune(age).await?;
            freed = self
                .project
                .folder()?
                .prune(&harness, age)
                .await
                .context("the snapshots")?;
        }
        let plural = if pruned.len() == 1 { "" } else { "s" };
        let text = format!(
            "Deleted {} run{plural} and {:.1} MB of snapshots.",
            pruned.len(),
            freed as f64 / 1e6
        );
        self.console
            .result(json!({"pruned": pruned, "freed_bytes": freed}), text)
    }
}

/// Parses `--older-than`. Elsewhere a bare number is seconds, but here it more likely means days, and a prune is final.
pub fn age(text: &str) -> Result<TimeSpan, String> {
    match text.trim().parse::<f64>() {
        Ok(number) => Err(format!("give its unit, as in {number}d or {number}h")),
        Err(_)
            if text
                .split(|c: char| !c.is_alphabetic())
                .any(|unit| unit == "M") =>
        {
            Err("`M` could be minutes or months; write it like 30min, 30d or 4w".into())
        }
        Err(_) => text.parse(),
    }
}
