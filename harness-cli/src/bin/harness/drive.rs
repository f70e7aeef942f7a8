//! The commands that set a run going: `run`, `resume`, `send` and `fork`.

use std::path::PathBuf;

use harness_core::{
    Amendment, Answer, Contract, Error, Harness, Limits, Pending, Result, Run, RunId, Spent, journal::Event,
};

use crate::{
    App,
    answer::login_name,
    args::{Fork, RunFlags, Start},
    console::{failed, is_interactive, tell},
    contract::TASK,
    interrupt::{INTERRUPTED, Interrupt},
    launch::{Launch, limits_of},
    progress::Progress,
    prompt,
};

#[derive(Clone, Copy)]
enum Begin {
    New,
    /// The run goes on from a journal, having spent this much.
    After(Spent),
}

impl App {
    pub async fn run(mut self, start: Start) -> Result<u8> {
        let task = self.task_file(start.task.as_deref().unwrap_or(TASK.as_ref()));
        let launch = Launch::settle(&mut self.project, &start.flags, task, &[])?;
        self.project.settings.dry_run |= start.dry_run;
        let id = self.unused(start.id).await?;
        let mut inherited = self.inheritance(start.inherit.as_deref()).await?;
        let is_listed = start.next || start.claim.is_some();
        let contract =
            if is_listed { self.claim(start.claim, &id).await? } else { self.contract(start.task, start.prompt)? };
        let contract = with_checks(contract, &start.check);
        let prepare = async |harness: &Harness| {
            harness.check(&contract)?;
            self.check_inheritance(&mut inherited, &contract, &start.accept).await?;
            let setup = &self.project.settings.setup.run;
            if !setup.is_empty() && !self.console.quiet {
                tell(format!("Setting up:\n  $ {}", setup.join("\n  $ ")));
            }
            let set_up = self.project.set_up(self.project.settings.dry_run.then_some(&id)).await;
            set_up.map_err(|why| Error::Environment(format!("{why}\nNo run began. `setup` is in harness.yaml.")))?;
            Ok(inherited.attach(harness.run(contract).id(&id)))
        };
        let code = self.drive(&launch, &start.flags, Begin::New, prepare).await;
        if (is_listed || self.project.settings.dry_run)
            && let Err(why) = self.let_go_unless_begun(&id).await
        {
            tell(format!("warning: the run may still hold its task or its copy: {why}"));
        }
        code
    }

    /// A run that never began cannot be resumed, so nothing else would free its task or its copy.
    async fn let_go_unless_begun(&self, run: &RunId) -> Result<()> {
        let Err(Error::NotFound(_)) = self.project.records()?.start_of(run).await else { return Ok(()) };
        if let Some(tasks) = self.project.tasks()? {
            tasks.release(run).await?;
        }
        self.project.folder()?.discard_dry_run(run).map_err(|why| failed("the copy", why))
    }

    /// Resumes a run, or with a message gives it a new turn.
    pub async fn resume(
        mut self,
        run: &str,
        message: Option<String>,
        amend: Option<PathBuf>,
        flags: RunFlags,
    ) -> Result<u8> {
        let (records, run) = self.reach(run).await?;
        let task = amend.as_deref().and_then(|name| self.task_file(name));
        let launch = Launch::settle(&mut self.project, &flags, task, &records.journal(&run).await?)?;
        let amendment = amend.map(|file| self.contract(Some(file), None)).transpose()?;
        let amendment = amendment.map(|contract| Amendment::from(contract).by(login_name()));
        let spent = *records.receipt(&run).await?.usage();
        let prepare = async |harness: &Harness| {
            let run = match message {
                Some(message) => harness.send(run, message),
                None => harness.resume(run),
            };
            Ok(amendment.into_iter().fold(run, Run::amend))
        };
        self.drive(&launch, &flags, Begin::After(spent), prepare).await
    }

    pub async fn fork(mut self, fork: Fork) -> Result<u8> {
        let (records, from) = self.reach(&fork.run).await?;
        let journal = records.journal(&from).await?;
        let last = journal.iter().filter(|record| matches!(record.event, Event::Replied { .. })).count();
        let launch = Launch::settle(&mut self.project, &fork.flags, None, &journal)?;
        let (step, id) = (fork.step.unwrap_or(last.max(1) as u64), self.unused(fork.id).await?);
        let prepare = async |harness: &Harness| {
            if fork.rewind {
                tell(harness.rewind(&from, step).await?.to_string().trim_end());
            }
            Ok(fork.instructions.into_iter().fold(harness.fork(from, step).id(id), Run::instructions))
        };
        self.drive(&launch, &fork.flags, Begin::After(Spent::default()), prepare).await
    }

    /// The id for a new run. A taken one is refused here, before a setup or a rewind has any effect.
    async fn unused(&self, chosen: Option<String>) -> Result<RunId> {
        let Some(id) = chosen.map(RunId::from) else { return Ok(RunId::random()) };
        id.check()?;
        if id.as_str() == "last" {
            return Err(Error::Invalid("--id: `last` stands for the latest run; choose another id".into()));
        }
        match self.project.records()?.receipt(&id).await {
            Err(Error::NotFound(_)) => Ok(id),
            found => Err(found.err().unwrap_or(Error::Exists(id))),
        }
    }

    async fn drive(
        &self,
        launch: &Launch,
        flags: &RunFlags,
        begin: Begin,
        prepare: impl AsyncFnOnce(&Harness) -> Result<Run>,
    ) -> Result<u8> {
        let interrupt = Interrupt::catch().map_err(|error| failed("signals", error))?;
        let opening = async {
            let builder = self.project.builder().await?;
            let harness = if flags.unattended { builder.unattended() } else { builder }.build()?;
            self.project.check_names(&harness)?;
            let unconfined = self.project.shell().why_unconfined();
            let unconfined = unconfined.map(|why| {
                format!(
                    "there is no sandbox, so commands need approval, and so do checks once the model has acted: {why}"
                )
            });
            self.project.take_warnings().into_iter().chain(unconfined).for_each(|it| tell(format!("warning: {it}")));
            let handle = launch.attach(&self.project, prepare(&harness).await?).spawn().await?;
            Ok::<_, Error>((harness, handle))
        };
        let Some((harness, mut handle)) = interrupt.unless_raised(opening).await.transpose()? else {
            return Ok(INTERRUPTED);
        };
        let (run, mut spent) =
            (handle.id().clone(), if let Begin::After(spent) = begin { spent } else { Spent::default() });
        if !self.console.quiet {
            tell(self.heading(&harness, &run));
        }
        let receipt = loop {
            let receipt = Progress::new(&self.console, spent).follow(handle, &interrupt).await.inspect_err(|_| {
                tell(format!("To go on once this is put right:\n  {}", self.console.command("resume", &run, "")));
            })?;
            let ask_here = is_interactive() && !flags.unattended && !interrupt.is_raised();
            let Some(request) = receipt.waiting_for().first().filter(|_| ask_here) else { break receipt };
            if !answer_in_place(&harness, request, &interrupt).await? {
                break receipt;
            }
            spent = *receipt.usage();
            handle = harness.resume(&run).spawn().await?;
        };
        self.report(&harness, &receipt).await?;
        if self.project.settings.tasks.0.is_some() && !self.is_dry(&harness, &run).await? {
            self.log(&receipt).await;
        }
        self.project.flush_traces().unwrap_or_else(|why| tell(format!("warning: {why}")));
        Ok(receipt.status().exit_code())
    }

    fn heading(&self, harness: &Harness, run: &RunId) -> String {
        let [Limits { steps, time, tokens, cost, .. }, _] = limits_of(&self.project);
        let limits = [
            steps.map(|steps| format!("{steps} steps")),
            time.map(|time| time.to_string()),
            tokens.map(|tokens| format!("{tokens} tokens")),
            Some(cost.map_or("no money limit".into(), |cost| cost.to_string())),
        ];
        let limits = limits.into_iter().flatten().collect::<Vec<_>>().join(", ");
        format!("Run {run} in {} with {} (limits: {limits})", self.project.root().display(), harness.describe().model)
    }
}

pub fn with_checks(contract: Contract, commands: &[String]) -> Contract {
    commands.iter().fold(contract, |contract, command| contract.done_when(("run", command)))
}

/// Whether the request now has an answer. The run has no owner meanwhile, so others can answer it too.
async fn answer_in_place(harness: &Harness, request: &Pending, interrupt: &Interrupt) -> Result<bool> {
    loop {
        let Some(answer) = interrupt.unless_raised(prompt::ask(request.clone())).await.flatten() else {
            tell("");
            return Ok(false);
        };
        let edited = matches!(answer, Answer::ApproveWith(_));
        match harness.answer(&request.run, request.id, answer.by(login_name())).await {
            Err(closed @ Error::NotOpen(..)) => {
                tell(closed);
                return Ok(true);
            }
            Err(Error::Invalid(why)) => tell(why),
            recorded => return recorded.map(|()| true),
        }
        if !edited {
            return Ok(true);
        }
    }
}
