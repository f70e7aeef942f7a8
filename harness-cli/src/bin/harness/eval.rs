//! `eval`: task files against settings files. Each trial is a dry run that is kept in memory, and its copy is removed.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use harness_cli::{Project, page::render};
use harness_core::{
    BoxError, Context, Contract, Decision, Error, Harness, Receipt, Result, Risk, RunId, Status, async_trait,
    evaluation::{Evaluation, Score},
    family::lock,
    policy,
    source::{ContextSource, Excerpt, Opening},
    store::MemoryStore,
};
use harness_tools::Folder;

use crate::{
    App,
    console::{failed, tell},
    interrupt::{INTERRUPTED, Interrupt},
};

#[derive(clap::Args)]
pub struct Args {
    /// The contracts: YAML or JSON files, each with checks.
    #[arg(required = true, value_name = "TASK")]
    tasks: Vec<PathBuf>,
    /// A file to use in place of harness.yaml. Give two or more: each is held against the first.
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
}

impl App {
    pub async fn eval(&self, args: Args) -> Result<u8> {
        let interrupt = Interrupt::catch().map_err(|error| failed("signals", error))?;
        interrupt.unless_raised(self.compare(args)).await.map_or(Ok(INTERRUPTED), |done| done.map(|()| 0))
    }

    async fn compare(&self, args: Args) -> Result<()> {
        let cases = args.tasks.iter().map(|file| read_case(file)).collect::<Result<Vec<_>>>()?;
        let notes = tempfile::tempdir().map_err(|why| failed("a temporary folder", why))?;
        let (trials, mut projects) = (Arc::new(Trials::default()), Vec::new());
        let mut evaluation = Evaluation::new(cases.clone()).trials(args.trials).concurrency(args.concurrency.into());
        for (number, file) in args.settings.iter().enumerate() {
            let mut project = Project::open_with(self.project.root(), file)?;
            let harness = harness_for(&mut project, notes.path().join(format!("{number}.db"))).await?;
            cases.iter().try_for_each(|(_, contract)| harness.check(contract))?;
            let unconfined = project.shell().why_unconfined();
            let unconfined = unconfined.map(|why| format!("commands are denied and checks run unconfined: {why}"));
            project.take_warnings().into_iter().chain(unconfined).for_each(|it| tell(format!("warning: {it}")));
            let (trials, folder) = (trials.clone(), project.folder()?);
            evaluation = evaluation.arm_with(versioned_name(file)?, move |_, contract| {
                let run = RunId::random();
                lock(&trials.0).insert(run.clone(), (harness.clone(), folder.clone()));
                Ok(harness.run(contract).id(run))
            });
            projects.push(project);
        }
        if let Some(pages) = &args.pages {
            let invalid = |why| Error::Invalid(format!("{}: {why}", pages.display()));
            let place = std::path::absolute(pages).map_err(invalid)?;
            let is_apart = |inside: &Path| inside.starts_with(".harness") || inside.starts_with("..");
            if place.strip_prefix(self.project.root()).is_ok_and(|inside| !is_apart(inside)) {
                let why = "later trials could read solutions there; use .harness/pages or a folder outside the project";
                return Err(Error::Invalid(format!("{}: {why}", pages.display())));
            }
            fs::create_dir_all(pages).map_err(invalid)?;
        }
        if !self.console.quiet {
            let count = cases.len() * projects.len() * args.trials as usize;
            tell(format!("Trials in all: {count}. Each has the `limits` of its settings."));
            evaluation = evaluation.on_score(|score| {
                let mut score = score.clone();
                drop_versions(&mut score);
                tell(format!("{score}, run {}", score.run));
            });
        }
        let evaluation = args.log.into_iter().fold(evaluation, Evaluation::log);
        let mut report =
            evaluation.judge(move |_, receipt| trials.clone().end(receipt, args.pages.clone())).run().await?;
        report.arms.iter_mut().for_each(|tally| drop_version(&mut tally.arm));
        report.comparisons.iter_mut().for_each(|comparison| drop_version(&mut comparison.arm));
        report.scores.iter_mut().for_each(drop_versions);
        projects.iter().filter_map(|it| it.flush_traces().err()).for_each(|why| tell(format!("warning: {why}")));
        self.console.result(&report, &report)
    }
}

fn read_case(file: &Path) -> Result<(String, Contract)> {
    let (name, contract) = (file.display().to_string(), Contract::from_file(file)?);
    if contract.done_when.is_empty() {
        return Err(Error::Invalid(format!("{name}: it has no `done_when`, so no trial could pass")));
    }
    Ok((versioned_name(file)?, contract))
}

/// A file's name with a hash of its content. The log knows trials by name, so those of an edited file run again.
fn versioned_name(file: &Path) -> Result<String> {
    let content = fs::read(file).map_err(|why| failed(file.display(), why))?;
    Ok(format!("{}@{:.12}", file.display(), blake3::hash(&content).to_hex()))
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
        project.settings.memory.0.iter_mut().for_each(|memory| memory.path = Some(notes_file.clone()));
        let notes = real.notes().await?.into_iter().rev();
        harness_memory::Memory::open(notes_file)?.cap(u32::MAX).remember_all(notes).await?;
    }
    // With no sandbox every command is external, and the settings decide.
    let is_confined = project.shell().why_unconfined().is_none();
    let stay_inside = policy(move |call| match is_confined && call.risk >= Risk::External {
        true => Decision::deny("this is a trial, so nothing may reach outside the project"),
        false => Decision::Abstain,
    });
    let builder = project.builder().await?.policy(stay_inside).store(MemoryStore::default());
    let harness = builder.source(Setup(project.clone())).unattended().build()?;
    project.check_names(&harness).map(|()| harness)
}

/// Runs the `setup` commands in a trial's copy.
struct Setup(Project);

#[async_trait]
impl ContextSource for Setup {
    async fn prepare(&self, run: &mut Opening<'_>) -> Result<(), BoxError> {
        let Some(copy) = Folder::of(run.workspace()).filter(|_| !run.is_sub_agent()) else { return Ok(()) };
        Ok(self.0.set_up_in(&copy).await?)
    }

    async fn provide(&self, _: &Context) -> Result<Vec<Excerpt>, BoxError> {
        Ok(Vec::new())
    }
}

/// The trials under way. Their copies go however the evaluation ends.
#[derive(Default)]
struct Trials(Mutex<HashMap<RunId, (Harness, Folder)>>);

impl Trials {
    /// Whether the trial passed.
    async fn end(self: Arc<Self>, receipt: Receipt, pages: Option<PathBuf>) -> Result<bool> {
        let run = receipt.run();
        let trial = lock(&self.0).get(run).cloned();
        if let (Some((harness, folder)), Some(pages)) = (trial, pages) {
            let (file, html) = (pages.join(format!("{run}.html")), render(&harness, run, Some(&folder)).await?);
            let opened = File::options().write(true).create_new(true).mode(0o600).open(&file);
            opened.and_then(|mut it| it.write_all(html.as_bytes())).map_err(|why| failed(file.display(), why))?;
        }
        lock(&self.0).remove_entry(run).into_iter().for_each(discard);
        Ok(receipt.status() == Status::Verified)
    }
}

impl Drop for Trials {
    fn drop(&mut self) {
        lock(&self.0).drain().for_each(discard);
    }
}

fn discard((run, (_, folder)): (RunId, (Harness, Folder))) {
    folder.discard_dry_run(&run).unwrap_or_else(|why| tell(format!("warning: a trial's copy is left: {why}")));
}
