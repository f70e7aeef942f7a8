//! The `harness` command. It uses only public API, so an application can do all that it does.

#[macro_use]
mod error;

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
mod inspect;
mod interrupt;
mod launch;
mod memory;
mod progress;
mod prompt;
mod report;
mod runs;
mod setup;
mod tasks;

use std::process::ExitCode;

use args::{Cli, Command};
use clap::Parser;
use console::{Console, print_json, tell, warn};
use error::Context;
use harness_cli::Project;
use harness_core::{Answer, Result, json};

/// What every subcommand works with. Each one is a method, and returns its exit code.
struct App {
    project: Project,
    console: Console,
}

impl App {
    /// Masks the declared secrets and those in the workspace's files, in text that is to be stored or sent.
    async fn mask(&self, text: &str) -> Result<String> {
        self.project
            .records()?
            .mask_in(&self.project.folder()?, text)
            .await
            .context("the workspace")
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let Cli { command, console } = Cli::parse();
    let json = console.json;
    ExitCode::from(dispatch(command, console).await.unwrap_or_else(|error| {
        tell(format!("error: {error}"));
        if json {
            let _ = print_json(&json!({"error": error.to_string()}));
        }
        error.exit_code()
    }))
}

async fn dispatch(command: Command, console: Console) -> Result<u8> {
    use Command::*;

    if let Some(dir) = &console.dir {
        std::env::set_current_dir(dir).invalid(dir.display())?;
    }
    let project = match command {
        Init(args) => return init::init(&console, args),
        Cancel { .. } | Runs(_) | Show(_) | Undo(_) => {
            let (project, mistake) = Project::salvage(".")?;
            mistake.inspect(|mistake| warn(format!("going on without a setting: {mistake}")));
            project
        }
        _ => Project::find(".")?,
    };
    let app = App { project, console };
    match command {
        Init(_) => unreachable!("`init` needs no project, and has returned"),
        Draft(args) => app.draft(args).await,
        Setup { trust } => app.setup(trust).await,
        Run(args) => app.run(args).await,
        Resume(args) => app.resume(args, None).await,
        Send { args, message } => app.resume(args, Some(message)).await,
        Fork(args) => app.fork(args).await,
        Approve(args) => app.approve(args).await,
        Reject { to, reason } => app.answer(to, Answer::Reject(reason)).await,
        Steer { run, message } => app.steer(&run, &message).await,
        Cancel { run } => app.cancel(&run).await,
        Runs(args) => app.runs(args).await,
        Show(args) => app.show(args).await,
        Replay { run, journal } => app.replay(run, journal).await,
        Undo(args) => app.undo(args).await,
        Apply { run, check, partly } => app.apply(&run, check, partly).await,
        Bulk { set, step } => app.bulk(&set, step).await,
        Tasks { step, all } => app.tasks(step, all).await,
        Memory { step } => app.memory(step).await,
        Ask(args) => app.ask(args).await,
        Audit { limit, accept } => app.audit(limit, accept).await,
        Eval(args) => app.eval(args).await,
        Doctor(args) => app.doctor(args).await,
        Prune { older_than } => app.prune(older_than).await,
    }
}

/// An environment variable that is set and not blank.
fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty())
}
