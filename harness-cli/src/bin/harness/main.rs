//! The `harness` command. It uses only public API, so an application can do all that it does.

mod answer;
mod args;
mod ask;
mod audit;
mod bulk;
mod changes;
mod console;
mod contract;
mod doctor;
mod draft;
mod drive;
mod eval;
mod inherit;
mod init;
mod interrupt;
mod launch;
mod look;
mod notes;
mod page;
mod progress;
mod prompt;
mod report;
mod tasks;

use std::process::ExitCode;

use args::{Cli, Command};
use clap::Parser;
use console::{Console, failed, print_json, tell};
use harness_cli::Project;
use harness_core::{
    Answer, Error, Harness, Result, RunId, json,
    store::{Query, RunSummary},
};

struct App {
    project: Project,
    console: Console,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let json = cli.json;
    let runtime = tokio::runtime::Runtime::new().map_err(|error| failed("the runtime", error));
    let code = runtime.and_then(|runtime| runtime.block_on(dispatch(cli)));
    ExitCode::from(code.unwrap_or_else(|error| {
        tell(format!("error: {error}"));
        if json {
            let _ = print_json(&json!({"error": error.to_string()}));
        }
        error.exit_code()
    }))
}

async fn dispatch(Cli { command, dir, json, quiet }: Cli) -> Result<u8> {
    if let Some(dir) = &dir {
        std::env::set_current_dir(dir).map_err(|error| Error::Invalid(format!("{}: {error}", dir.display())))?;
    }
    let console = Console { json, quiet, dir };
    let app = |console| Project::find(".").map(|project| App { project, console });
    let salvaged = |console| {
        let (project, mistake) = Project::salvage(".")?;
        mistake.iter().for_each(|mistake| tell(format!("warning: going on without a setting: {mistake}")));
        Ok::<_, Error>(App { project, console })
    };
    match command {
        Command::Init(flags) => init::init(&console, flags),
        Command::Draft(draft) => app(console)?.draft(draft).await,
        Command::Run(start) => app(console)?.run(start).await,
        Command::Resume { run, amend, flags } => app(console)?.resume(&run, None, amend, flags).await,
        Command::Send { run, message, amend, flags } => app(console)?.resume(&run, Some(message), amend, flags).await,
        Command::Fork(fork) => app(console)?.fork(fork).await,
        Command::Approve(approve) => app(console)?.approve(approve).await,
        Command::Reject { to, reason } => app(console)?.answer(to, Answer::Reject(reason)).await,
        Command::Steer { run, message } => app(console)?.steer(&run, &message).await,
        Command::Cancel { run } => salvaged(console)?.cancel(&run).await,
        Command::Runs { status, limit, all } => salvaged(console)?.runs(status, limit, all).await,
        Command::Show(show) => salvaged(console)?.show(show).await,
        Command::Replay { run, journal } => app(console)?.replay(run, journal).await,
        Command::Undo { run, step, redo } => salvaged(console)?.undo(&run, step, redo).await,
        Command::Apply { run, check, partly } => app(console)?.apply(&run, check, partly).await,
        Command::Bulk { set, step } => app(console)?.bulk(&set, step).await,
        Command::Tasks { step, all } => app(console)?.tasks(step, all).await,
        Command::Memory { step } => app(console)?.memory(step).await,
        Command::Ask(ask) => app(console)?.ask(ask).await,
        Command::Audit { limit, accept } => app(console)?.audit(limit, accept).await,
        Command::Eval(eval) => app(console)?.eval(eval).await,
        Command::Doctor(doctor) => app(console)?.doctor(doctor).await,
        Command::Prune { older_than } => app(console)?.prune(older_than).await,
    }
}

impl App {
    /// The run with this id or else the only one that starts with it, and a harness that needs no model.
    ///
    /// `last` is the first that `runs` lists, unless a run has that very id.
    async fn reach(&self, id: &str) -> Result<(Harness, RunId)> {
        if id.is_empty() {
            return Err(Error::Invalid("the run's id is empty".into()));
        }
        let harness = self.project.records()?;
        let mut runs = harness.runs(Query::default().prefix(id)).await?;
        if id == "last" && runs.iter().all(|run| run.run.as_str() != id) {
            let latest = look::latest(&harness, None, Some(1), false).await?.pop();
            let none = || Error::Invalid(format!("there are no runs in {}", self.project.root().display()));
            return Ok((harness, latest.ok_or_else(none)?.run));
        }
        if runs.len() > 1 && runs.iter().all(|run| run.run.as_str() != id) {
            let own = without_sub_agents(&harness, &runs).await?;
            runs = if own.is_empty() { runs } else { own };
        }
        let ids: Vec<_> = runs.iter().map(|run| run.run.as_str()).collect();
        match ids[..] {
            [] => Err(Error::NotFound(id.into())),
            [only] => Ok((harness, only.into())),
            _ if ids.contains(&id) => Ok((harness, id.into())),
            _ => {
                let (count, some) = (ids.len(), ids[..ids.len().min(5)].join(", "));
                Err(Error::Invalid(format!("{count} runs start with `{id}`, such as {some}; give more of the id")))
            }
        }
    }
}

/// A sub-agent's id ends with that of its call, such as `-c00000003`, so few runs need to be looked at.
async fn without_sub_agents(harness: &Harness, runs: &[RunSummary]) -> Result<Vec<RunSummary>> {
    let mut own = Vec::new();
    for run in runs {
        let may_be = run.run.as_str().rsplit_once("-c").is_some_and(|(_, call)| call.parse::<u32>().is_ok());
        if !(may_be && harness.start_of(&run.run).await?.parent.is_some()) {
            own.push(run.clone());
        }
    }
    Ok(own)
}

/// An environment variable that is set and not blank.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
