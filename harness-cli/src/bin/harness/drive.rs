//! The commands that drive a run: `run`, `resume`, `send` and `fork`.

use harness_core::{
    Amendment, Answer, Error, Harness, Limits, Pending, Result, Run, RunId, Spent, journal::Event,
};
use tokio_util::sync::CancellationToken;

use crate::{
    App,
    answer::login_name,
    args::{Fork, Resume, RunFlags, Start},
    console::{is_interactive, tell, warn},
    contract::TASK,
    error::Context,
    interrupt::{self, INTERRUPTED},
    launch::Launch,
    progress::Progress,
    prompt,
};

impl App {
    pub async fn run(mut self, start: Start) -> Result<u8> {
        let task = self.task_file(start.contract.task.as_deref().unwrap_or(TASK.as_ref()));
        let mut launch = Launch::resolve(&mut self.project, &start.flags, task, &[])?;
        self.project.settings.dry_run |= start.dry_run;
        let id = self.new_id(start.id).await?;
        let inherited = self.inherited_work(start.inherit.as_deref()).await?;
        let is_listed = start.next || start.claim.is_some();
        if is_listed || start.contract.prompt.is_some() {
            launch.leave_task_unused();
        }
        let claimed = if is_listed {
            Some(self.claim(start.claim, &id).await?)
        } else {
            None
        };
        let contract = self.contract(start.contract, claimed)?;
        let prepare = async |harness: &Harness| {
            harness.check(&contract)?;
            let run = self
                .inherit(
                    harness.run(contract.clone()).id(&id),
                    &contract,
                    inherited,
                    &start.accept,
                )
                .await?;
            self.set_up(&id, start.setup).await?;
            Ok(run)
        };
        let code = self
            .drive(&launch, &start.flags, Spent::default(), prepare)
            .await;
        if (is_listed || self.project.settings.dry_run)
            && let Err(why) = self.release_unless_started(&id).await
        {
            warn(format!(
                "the run may still hold its task or its copy: {why}"
            ));
        }
        code
    }

    async fn set_up(&self, run: &RunId, trust_changes: bool) -> Result<()> {
        let settings = &self.project.settings;
        if trust_changes {
            self.project.trust_changes()?;
        }
        if self.project.may_set_up().await? {
            self.announce_setup();
            if let Err(why) = self.project.set_up(settings.dry_run.then_some(run)).await {
                fail!("{why}\nNo run began. `setup` is in harness.yaml.");
            }
        }
        Ok(())
    }

    /// A run that never started cannot be resumed, so nothing else would release its task or its copy.
    async fn release_unless_started(&self, run: &RunId) -> Result<()> {
        let Err(Error::NotFound(_)) = self.project.records()?.start_of(run).await else {
            return Ok(());
        };
        if let Some(tasks) = self.project.tasks()? {
            tasks.release(run).await?;
        }
        self.project
            .folder()?
            .discard_dry_run(run)
            .context("the copy")
    }

    /// Resumes a run, or with a message gives it a new turn.
    pub async fn resume(
        mut self,
        Resume { run, amend, flags }: Resume,
        message: Option<String>,
    ) -> Result<u8> {
        let (records, run) = self.find_run(&run).await?;
        let task = amend.as_ref().and_then(|name| self.task_file(name));
        let launch = Launch::resolve(
            &mut self.project,
            &flags,
            task,
            &records.journal(&run).await?,
        )?;
        let amended = amend.map(|file| self.read_contract(&file)).transpose()?;
        let amendment = amended.map(|contract| Amendment::from(contract).by(login_name()));
        let spent = *records.receipt(&run).await?.usage();
        let prepare = async |harness: &Harness| {
            let run = match message {
                Some(message) => harness.send(run, message),
                None => harness.resume(run),
            };
            Ok(amendment.into_iter().fold(run, Run::amend))
        };
        self.drive(&launch, &flags, spent, prepare).await
    }

    pub async fn fork(mut self, fork: Fork) -> Result<u8> {
        let (records, from) = self.find_run(&fork.run).await?;
        let journal = records.journal(&from).await?;
        let last = journal
            .iter()
            .filter(|record| matches!(record.event, Event::Replied { .. }))
            .count();
        let launch = Launch::resolve(&mut self.project, &fork.flags, None, &journal)?;
        let step = fork.step.unwrap_or(last.max(1) as u64);
        let id = self.new_id(fork.id).await?;
        let prepare = async |harness: &Harness| {
            if fork.rewind {
                tell(harness.rewind(&from, step).await?.to_string().trim_end());
            }
            Ok(fork
                .instructions
                .into_iter()
                .fold(harness.fork(from, step).id(id), Run::instructions))
        };
        self.drive(&launch, &fork.flags, Spent::default(), prepare)
            .await
    }

    /// The id for a new run. One that is taken is refused here, before a setup or a rewind has any effect.
    async fn new_id(&self, chosen: Option<String>) -> Result<RunId> {
        let Some(id) = chosen.map(RunId::from) else {
            return Ok(RunId::random());
        };
        id.check()?;
        if id.as_str() == "last" {
            bail!("--id: `last` stands for the latest run; choose another id");
        }
        match self.project.records()?.receipt(&id).await {
            Err(Error::NotFound(_)) => Ok(id),
            found => Err(found.err().unwrap_or(Error::Exists(id))),
        }
    }

    /// Drives the run that `prepare` gives, which has `spent` this much so far, until it ends or must wait.
    async fn drive(
        &self,
        launch: &Launch,
        flags: &RunFlags,
        mut spent: Spent,
        prepare: impl AsyncFnOnce(&Harness) -> Result<Run>,
    ) -> Result<u8> {
        let interrupt = interrupt::catch()?;
        let start = async {
            let builder = self.project.builder().await?;
            let harness = if flags.unattended {
                builder.unattended()
            } else {
                builder
            }
            .build()?;
            self.project.check_names(&harness)?;
            self.announce_confinement();
            let run = prepare(&harness).await;
            self.print_warnings();
            Ok::<_, Error>((launch.attach(&self.project, run?).spawn().await?, harness))
        };
        let Some(started) = interrupt.run_until_cancelled(start).await else {
            return Ok(INTERRUPTED);
        };
        let (mut handle, harness) = started?;
        let run = handle.id().clone();
        self.console.note(self.heading(&harness, &run));
        let receipt = loop {
            let receipt = Progress::new(&self.console, spent)
                .follow(handle, &interrupt)
                .await
                .inspect_err(|_| {
                    tell(format!(
                        "To go on once this is put right:\n  {}",
                        self.console.command("resume", &run, "")
                    ));
                })?;
            let ask_here = is_interactive() && !flags.unattended && !interrupt.is_cancelled();
            match receipt.waiting_for() {
                [request, ..]
                    if ask_here && answer_on_terminal(&harness, request, &interrupt).await? => {}
                _ => break receipt,
            }
            spent = *receipt.usage();
            handle = harness.resume(&run).spawn().await?;
        };
        self.report(&harness, &receipt).await?;
        if !self.is_dry(&harness, &run).await? {
            self.log(&receipt).await;
        }
        self.project.flush_traces().unwrap_or_else(warn);
        Ok(receipt.status().exit_code())
    }

    /// Says what confines commands, unless it is the strongest sandbox with nothing lacking.
    fn announce_confinement(&self) {
        match self.project.shell().confinement() {
            Ok(confinement) if confinement.caveats().is_empty() => {}
            Ok(confinement) => self.console.note(format!(
                "Commands are confined by {confinement}: {}.",
                confinement.caveats().join("; ")
            )),
            Err(why) => warn(format!(
                "there is no sandbox, so commands need approval, and so do checks once the model has acted: {why}"
            )),
        }
    }

    fn heading(&self, harness: &Harness, run: &RunId) -> String {
        let Limits {
            steps,
            time,
            tokens,
            cost,
            ..
        } = self.project.limits()[0];
        let mut limits = String::new();
        limits.extend(steps.map(|steps| format!("{steps} steps, ")));
        limits.extend(time.map(|time| format!("{time}, ")));
        limits.extend(tokens.map(|tokens| format!("{tokens} tokens, ")));
        limits += &cost.map_or("no money limit".into(), |cost| cost.to_string());
        format!(
            "Run {run} in {} with {} (limits: {limits})",
            self.project.root().display(),
            harness.describe().model
        )
    }
}

/// Returns whether the request now has an answer. The run has no owner meanwhile, so others can answer it too.
async fn answer_on_terminal(
    harness: &Harness,
    request: &Pending,
    interrupt: &CancellationToken,
) -> Result<bool> {
    while let Some(Some(answer)) = interrupt
        .run_until_cancelled(prompt::ask(request.clone()))
        .await
    {
        let is_edited = matches!(answer, Answer::ApproveWith(_));
        match harness
            .answer(&request.run, request.id, answer.by(login_name()))
            .await
        {
            Err(Error::Invalid(why)) if is_edited => {
                tell(why);
                continue;
            }
            Err(why @ (Error::NotOpen(..) | Error::Invalid(_))) => tell(why),
            recorded => recorded?,
        }
        return Ok(true);
    }
    tell("");
    Ok(false)
}
