//! Each act twice: as calls to the library, and as arguments of the command. Both give the text that a user reads.

use std::{path::Path, time::Duration};

use harness_cli::page;
use harness_core::{Answer, Contract, Harness, audit::Audit, inspect::Timeline, store::Query};
use harness_tools::plan::{self, Plan};

use crate::{
    scene::Scene,
    story::{Act, Outcome},
};

const MESSAGE: &str = "And the next order?";

impl Act {
    pub async fn call(
        self,
        scene: &mut Scene,
        harness: &Harness,
        contract: Contract,
    ) -> Outcome<String> {
        let (project, run) = (scene.project.clone(), scene.run());
        Ok(match self {
            Self::Run => harness
                .run(contract)
                .id(scene.next_run())
                .await?
                .to_string(),
            Self::Start => project
                .builder()
                .await?
                .build()?
                .run(contract)
                .id(scene.next_run())
                .await?
                .to_string(),
            Self::DryRun => {
                let harness =
                    plan::dry_run(project.builder().await?, &project.folder()?).build()?;
                harness
                    .run(contract)
                    .id(scene.next_run())
                    .await?
                    .to_string()
            }
            Self::Ask => project
                .model_only()?
                .build()?
                .run(MESSAGE)
                .await?
                .answer()
                .unwrap_or_default()
                .into(),
            Self::Resume => harness.resume(run).await?.to_string(),
            Self::Send => harness.send(run, MESSAGE).await?.to_string(),
            Self::Steer => harness.steer(run, MESSAGE).await.map(|()| String::new())?,
            Self::Approve => {
                let request = harness
                    .receipt(&*run)
                    .await?
                    .waiting_for()
                    .first()
                    .ok_or("nothing waits")?
                    .id;
                harness
                    .answer(run, request, Answer::Approve)
                    .await
                    .map(|()| String::new())?
            }
            Self::Fork(step) => harness
                .fork(run, step as u64)
                .id(scene.next_run())
                .await?
                .to_string(),
            Self::Show => harness.receipt(run).await?.to_string(),
            Self::Trace => Timeline::of(&harness.journal(run).await?)?.to_string(),
            Self::Replay => {
                let difference = harness.replay(&harness.journal(run).await?).await?;
                difference.map_or("No difference".into(), |difference| difference.to_string())
            }
            Self::Patch => String::from_utf8(
                Plan::of(harness, run)
                    .await?
                    .patch(&project.folder()?)
                    .await?,
            )?,
            Self::Page => page::render(harness, run, Some(&project.folder()?)).await?,
            Self::Apply => Plan::of(harness, run)
                .await?
                .apply(&project.folder()?)
                .await
                .map(|()| String::new())?,
            Self::Undo => harness.undo(run).await?.to_string(),
            Self::Redo => harness.redo(run).await?.to_string(),
            Self::Runs(limit) => {
                let runs = harness
                    .runs(limit.into_iter().fold(Query::default(), Query::limit))
                    .await?;
                runs.iter()
                    .flat_map(|listed| [listed.run.as_str(), "\n"])
                    .collect()
            }
            Self::Audit => {
                let audit = Audit::of(harness, Query::default()).await?;
                project
                    .proposals(&audit)?
                    .iter()
                    .fold(audit.to_string(), |text, it| text + &it.to_string())
            }
            Self::Prune => {
                let pruned = harness.prune(Duration::ZERO).await?.len();
                project.folder()?.prune(harness, Duration::ZERO).await?;
                format!("Deleted {pruned} runs")
            }
            Self::Own(work) => work(&project, scene.size).await?,
            Self::Words(_) => unreachable!("only the command does it"),
        })
    }

    pub fn arguments(self, scene: &mut Scene, task: &Path) -> Vec<String> {
        let (run, task) = (scene.run(), task.display().to_string());
        let words = |words: &[&str]| words.iter().map(|word| word.to_string()).collect();
        match self {
            Self::Run | Self::Start => words(&["run", &task, "--id", &scene.next_run()]),
            Self::DryRun => words(&["run", &task, "--id", &scene.next_run(), "--dry-run"]),
            Self::Ask => words(&["ask", MESSAGE]),
            Self::Resume => words(&["resume", &run]),
            Self::Send => words(&["send", &run, MESSAGE]),
            Self::Steer => words(&["steer", &run, MESSAGE]),
            Self::Approve => words(&["approve", &run]),
            Self::Fork(step) => words(&[
                "fork",
                &run,
                "--step",
                &step.to_string(),
                "--id",
                &scene.next_run(),
            ]),
            Self::Show => words(&["show", &run]),
            Self::Trace => words(&["show", &run, "--trace"]),
            Self::Replay => words(&["replay", &run]),
            Self::Patch => words(&["show", &run, "--patch"]),
            Self::Page => words(&["show", &run, "--html", "-"]),
            Self::Apply => words(&["apply", &run]),
            Self::Undo => words(&["undo", &run]),
            Self::Redo => words(&["undo", &run, "--redo"]),
            Self::Runs(None) => words(&["runs"]),
            Self::Runs(Some(limit)) => words(&["runs", "--limit", &limit.to_string()]),
            Self::Audit => words(&["audit"]),
            Self::Prune => words(&["prune", "--older-than", "0s"]),
            Self::Words(all) => words(all),
            Self::Own(_) => unreachable!("it has no command"),
        }
    }
}
