//! `eval`: task files against settings files. Each trial is a dry run that is kept in memory, and its copy is removed.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use harness_cli::{Project, page::render};
use harness_core::{
    BoxError, Contract, Decision, Harness, Receipt, Result, Risk, RunId, Status, async_trait,
    evaluation::{Evaluation, Score},
    policy,
    source::{ContextSource, Excerpt, Opening},
    store::MemoryStore,
};
use harness_tools::{Folder, folder::checksum};
use parking_lot::Mutex;

use crate::{
    App,
    console::{tell, warn},
    error::Context,
    inspect::write_page,
    interrupt::{self, INTERRUPTED},
};

#[derive(clap::Args)]
pub struct Args {
    /// The contracts: YAML or JSON files, each with checks.
    #[arg(required = true, value_name = "TASK")]
    tasks: Vec<PathBuf>,
    /// A file to use in place of harness.yaml. Give two or more: each is compared with the first.
    #[arg(short, long, required = true, value_name = "FILE")]
    settings: Vec<PathBuf>,
    /// How often each task runs under each settings file.
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=1000))]
    trials: u32,
    /// How many trials go on at once.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    concurrency: u8,
    /// Append each score to this file, and skip the trials that it already holds for the same task and settings.
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Write each trial as a page into this folder, which is outside the project or in .harness.
    #[arg(long, value_name = "DIR")]
    pages: Option<PathBuf>,
    /// Run `setup` although earlier runs have changed files. It has the network, so review their changes first.
    #[arg(long)]
    setup: bool,
}

impl App {
    pub async fn eval(&self, args: Args) -> Result<u8> {
        interrupt::catch()?
            .run_until_cancelled(self.compare(args))
            .await
            .unwrap_or(Ok(INTERRUPTED))
    }

    async fn compare(&self, args: Args) -> Result<u8> {
        if args.setup {
            self.project.trust_changes()?;
        }
        let cases = args
            .tasks
            .iter()
            .map(|file| read_case(file))
            .collect::<Result<Vec<_>>>()?;
        let notes = tempfile::tempdir().context("a temporary folder")?;
        let trials = Trials::default();
        let mut projects = Vec::new();
        let mut evaluation = Evaluation::new(cases.clone())
            .trials(args.trials)
            .concurrency(args.concurrency.into());
        for (number, file) in args.settings.iter().enumerate() {
            let mut project = Project::open_with(self.project.root(), file)?;
            let harness =
                harness_for(&mut project, notes.path().join(format!("{number}.db"))).await?;
            cases
                .iter()
                .try_for_each(|(_, contract)| harness.check(contract))?;
            if let Some(why) = project.shell().why_unconfined() {
                warn(format!(
                    "there is no sandbox, so commands and checks of the work need a policy that allows them: {why}"
                ));
            }
            project.may_set_up().await?;
            project.take_warnings().into_iter().for_each(warn);
            let trials = trials.clone();
            let folder = project.folder()?;
            evaluation = evaluation.arm_with(versioned_name(file)?, move |_, contract| {
                let run = RunId::random();
                trials.lock().insert(
                    run.clone(),
                    Trial {
                        run: run.clone(),
                        harness: harness.clone(),
                        folder: folder.clone(),
                    },
                );
                Ok(harness.run(contract).id(run))
            });
            projects.push(project);
        }
        if let Some(pages) = &args.pages {
            let place = std::path::absolute(pages).invalid(pages.display())?;
            let is_apart =
                |inside: &Path| inside.starts_with(".harness") || inside.starts_with("..");
            if place
                .strip_prefix(self.project.root())
                .is_ok_and(|inside| !is_apart(inside))
            {
                let why = "later trials could read solutions there; use .harness/pages or a folder outside the project";
                return Err(why).invalid(pages.display());
            }
            fs::create_dir_all(pages).invalid(pages.display())?;
        }
        if !self.console.quiet {
            let count = cases.len() * projects.len() * args.trials as usize;
            tell(format!(
                "Trials in all: {count}. Each has the `limits` of its settings."
            ));
            evaluation = evaluation.on_score(|score| {
                let mut score = score.clone();
                drop_versions(&mut score);
                tell(format!("{score}, run {}", score.run));
            });
        }
        let evaluation = args.log.into_iter().fold(evaluation, Evaluation::log);
        let mut report = evaluation
            .judge(move |_, receipt| finish(trials.clone(), receipt, args.pages.clone()))
            .run()
            .await?;
        report
            .arms
            .iter_mut()
            .for_each(|tally| drop_version(&mut tally.arm));
        report
            .comparisons
            .iter_mut()
            .for_each(|comparison| drop_version(&mut comparison.arm));
        report.scores.iter_mut().for_each(drop_versions);
        projects
            .iter()
            .for_each(|project| project.flush_traces().unwrap_or_else(warn));
        self.console.show(report)
    }
}

fn read_case(file: &Path) -> Result<(String, Contract)> {
    let contract = Contract::from_file(file)?;
    if contract.done_when.is_empty() {
        bail!(
            "{}: it has no `done_when`, so no trial could pass",
            file.display()
        );
    }
    Ok((versioned_name(file)?, contract))
}

/// A file's name with a hash of its content. The log knows trials by name, so those of an edited file run again.
fn versioned_name(file: &Path) -> Result<String> {
    let content = fs::read(file).context(file.display())?;
    Ok(format!("{}@{:.12}", file.display(), checksum(&content)))
}

fn drop_version(name: &mut String) {
    name.truncate(name.rfind('@').unwrap_or(name.len()));
}

fn drop_versions(score: &mut Score) {
    drop_version(&mut score.trial.arm);
    drop_version(&mut score.trial.case);
}

async fn harness_for(project: &mut Project, notes_file: PathBuf) -> Result<Harness> {
    project.settings.dry_run = true;
    // Even reading a note changes which one is evicted next, so trials get a copy.
    if let Some(real) = project.memory().await? {
        project
            .settings
            .memory
            .0
            .iter_mut()
            .for_each(|memory| memory.path = Some(notes_file.clone()));
        let notes = real.notes().await?.into_iter().rev();
        harness_memory::Memory::open(notes_file)?
            .cap(u32::MAX)
            .remember_all(notes)
            .await?;
    }
    // With no sandbox every command is external, and the settings decide.
    let is_confined = project.shell().why_unconfined().is_none();
    let stay_inside = policy(
        move |call| match is_confined && call.risk >= Risk::External {
            true => Decision::deny("this is a trial, so nothing may reach outside the project"),
            false => Decision::Abstain,
        },
    );
    let builder = project
        .builder()
        .await?
        .policy(stay_inside)
        .store(MemoryStore::default());
    let harness = builder
        .source(Setup(project.clone()))
        .unattended()
        .build()?;
    project.check_names(&harness).map(|()| harness)
}

/// Runs the `setup` commands in a trial's copy.
struct Setup(Project);

#[async_trait]
impl ContextSource for Setup {
    async fn prepare(&self, run: &mut Opening<'_>) -> Result<(), BoxError> {
        let Some(copy) = Folder::of(run.workspace()).filter(|_| !run.is_sub_agent()) else {
            return Ok(());
        };
        Ok(self.0.set_up_in(&copy).await?)
    }

    async fn provide(&self, _: &harness_core::Context) -> Result<Vec<Excerpt>, BoxError> {
        Ok(Vec::new())
    }
}

/// The trials in progress.
type Trials = Arc<Mutex<HashMap<RunId, Trial>>>;

/// Dropping a trial removes its copy, however the evaluation ends.
struct Trial {
    run: RunId,
    harness: Harness,
    folder: Folder,
}

impl Drop for Trial {
    fn drop(&mut self) {
        self.folder
            .discard_dry_run(&self.run)
            .context("a trial's copy is left")
            .unwrap_or_else(warn);
    }
}

/// Writes the trial's page, removes its copy, and returns whether it passed.
async fn finish(trials: Trials, receipt: Receipt, pages: Option<PathBuf>) -> Result<bool> {
    let trial = trials.lock().remove(receipt.run());
    if let (
        Some(Trial {
            run,
            harness,
            folder,
        }),
        Some(pages),
    ) = (&trial, pages)
    {
        let file = pages.join(format!("{run}.html"));
        write_page(&file, &render(harness, run, Some(folder)).await?).context(file.display())?;
    }
    Ok(receipt.status() == Status::Verified)
}
