//! The commands about what runs changed: `undo`, `apply`, `show --patch` and `prune`.

use std::{
    collections::BTreeSet,
    io::{IsTerminal, stdout},
};

use harness_core::{Error, Harness, Result, RunId, Status, TimeSpan, json, workspace::Change};
use harness_tools::{
    Folder,
    plan::{ApplyError, Plan},
};

use crate::{
    App,
    console::{failed, one_line, tell, word, write_out},
};

impl App {
    pub async fn undo(&self, run: &str, step: Option<u64>, redo: bool) -> Result<u8> {
        let (harness, run) = self.reach(run).await?;
        let report = if redo { harness.redo(&run).await } else { harness.undo_from(&run, step.unwrap_or(0)).await }?;
        let mut told = report.clone();
        if self.is_dry(&harness, &run).await? {
            tell(format!(
                "Run {run} is a dry run that was not applied, so this changes its plan and none of your files."
            ));
        } else {
            let gone =
                told.restored.iter_mut().filter(|path| self.project.root().join(path).symlink_metadata().is_err());
            gone.for_each(|path| *path += " (removed)");
            self.log(&harness.receipt(&run).await?).await;
        }
        self.console.result(&report, &told)?;
        if !redo && !report.restored.is_empty() && !self.console.quiet {
            tell(format!("To bring the run's files back:\n  {}", self.console.command("undo", &run, "--redo")));
        }
        if !report.not_undone.is_empty() {
            self.project.take_warnings().iter().for_each(|warning| tell(format!("warning: {warning}")));
        }
        Ok((!report.is_complete()).into())
    }

    pub async fn apply(&self, run: &str, check: bool, partly: bool) -> Result<u8> {
        let (harness, run) = self.reach(run).await?;
        let status = harness.receipt(&run).await?.status();
        if status == Status::Running {
            let resume = self.console.command("resume", &run, "");
            return Err(failed(
                format!("run `{run}` has not ended"),
                format!("wait for it, or go on with\n  {resume}"),
            ));
        }
        let (plan, folder) = (Plan::of(&harness, &run).await?, self.project.folder()?);
        let applied = if check { plan.check(&folder).await } else { plan.apply(&folder).await };
        match applied {
            Ok(()) => {}
            Err(ApplyError::Io(why)) => return Err(failed("the workspace", why)),
            Err(_) if partly => return self.apply_partly(&run, status, &plan, &folder).await,
            Err(why) => {
                let partly = self.console.command("apply", &run, "--partly");
                return Err(Error::Environment(format!(
                    "{why}\nTo apply the rest, and get these to merge by hand:\n  {partly}"
                )));
            }
        }
        if !check {
            self.log(&harness.receipt(&run).await?).await;
        }
        let paths: Vec<_> = plan.files().map(|change| &change.path).collect();
        let listed = listed(&paths);
        let text = match check {
            _ if paths.is_empty() => format!("Run {run} has no changes to apply."),
            true => format!("Run {run} is {status}. These would be applied:{listed}"),
            false => {
                let undo = self.console.command("undo", &run, "");
                format!("Run {run} is {status}. Applied:{listed}\nTo take it back:\n  {undo}")
            }
        };
        self.console.result(&json!({"run": run, "status": status, "applied": !check, "files": paths}), text).map(|()| 0)
    }

    /// The run is not logged, since its checks never saw this mixture.
    async fn apply_partly(&self, run: &RunId, status: Status, plan: &Plan, folder: &Folder) -> Result<u8> {
        let aside = folder.root().join(".harness/refused").join(format!("apply-{}", RunId::random()));
        let left = plan.apply_partly(folder).await.map_err(|why| failed("the workspace", why))?;
        folder.export(&left, &aside).await.map_err(|why| failed(aside.display(), why))?;
        let refused: BTreeSet<_> = left.iter().map(|change| &change.path).collect();
        let paths: Vec<_> = plan.files().map(|change| &change.path).filter(|path| !refused.contains(path)).collect();
        let way = |change: &Change| {
            let [now, before, after] = [folder.root().into(), aside.join("before"), aside.join("after")]
                .map(|dir| word(&dir.join(&change.path).to_string_lossy()));
            let way = match (&change.before, &change.after) {
                (_, None) => "the run deleted it".into(),
                (Some(_), _) if folder.root().join(&change.path).is_file() => {
                    format!("to merge it:\n  git merge-file {now} {before} {after}")
                }
                _ => format!("the run's version is {after}"),
            };
            format!("\nLeft {}; {way}", one_line(&change.path, 4096))
        };
        let text = format!(
            "Run {run} is {status}, but its checks have not seen this part alone. Applied:{}{}\nTo take it back:\n  {}",
            if paths.is_empty() { " nothing".into() } else { listed(&paths) },
            left.iter().map(way).collect::<String>(),
            self.console.command("undo", run, "")
        );
        let value =
            json!({"run": run, "status": status, "applied": true, "files": paths, "left": refused, "aside": aside});
        self.console.result(&value, text).map(|()| u8::from(!left.is_empty()))
    }

    pub async fn patch(&self, harness: &Harness, run: &RunId) -> Result<()> {
        let plan = Plan::of(harness, run).await?;
        let patch = plan.patch(&self.project.folder()?).await.map_err(|why| failed("the patch", why))?;
        // A file or a pipe gets the exact bytes, or the patch would not apply.
        if !self.console.json && !stdout().is_terminal() {
            return write_out(&patch);
        }
        if self.console.json && std::str::from_utf8(&patch).is_err() {
            return Err(Error::Invalid("the patch is not UTF-8, so JSON cannot hold it; leave out --json".into()));
        }
        let text = String::from_utf8_lossy(&patch);
        self.console.result(&json!({"run": run, "patch": text}), &text)
    }

    /// Whether the run's changes are still only in its copy.
    pub async fn is_dry(&self, harness: &Harness, run: &RunId) -> Result<bool> {
        // A fork works where its first run did.
        let first = harness.start_of(run).await?;
        Ok(self.project.folder()?.for_run(&first.run).map_err(|why| failed("the workspace", why))?.is_dry_run())
    }

    pub async fn prune(&self, age: TimeSpan) -> Result<u8> {
        let (harness, folder) = (self.project.records()?, self.project.folder()?);
        // A run that is gone could never give back its task.
        if self.project.has_store()
            && let Some(tasks) = self.project.tasks()?
        {
            tasks.recover(&harness, &self.project.store()?, age.0).await?;
        }
        let pruned = harness.prune(age.0).await?;
        let mut freed = 0;
        if self.project.has_store() {
            freed = folder.prune(&harness, age.0).await.map_err(|why| failed("the snapshots", why))?;
        }
        let (count, megabytes) = (pruned.len(), freed as f64 / 1e6);
        let text =
            format!("Deleted {count} run{} and {megabytes:.1} MB of snapshots.", if count == 1 { "" } else { "s" });
        self.console.result(&json!({"pruned": pruned, "freed_bytes": freed}), text).map(|()| 0)
    }
}

/// Elsewhere a bare number is seconds. Whoever prunes more likely means days, and cannot take it back.
pub fn age(text: &str) -> Result<TimeSpan, String> {
    match text.trim().parse::<f64>() {
        Ok(number) => Err(format!("give its unit, as in {number}d or {number}h")),
        Err(_) if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") => {
            Err("`M` could be minutes or months; write it like 30min, 30d or 4w".into())
        }
        Err(_) => text.parse(),
    }
}

pub fn listed(paths: &[&String]) -> String {
    paths.iter().map(|path| format!("\n  - {}", one_line(path, 4096))).collect()
}
