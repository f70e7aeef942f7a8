//! `tasks`, and the task that `run` takes from the list. Its doc comments are the help text.

use clap::Subcommand;
use harness_core::{Contract, Error, Result, RunId, json};
use harness_memory::{Task, TaskState, Tasks};

use crate::{App, args::ContractArgs, console::warn};

#[derive(Subcommand)]
pub enum Step {
    /// Put a contract on the list, for `run --next`.
    Add(ContractArgs),
    /// Print what the latest runs changed, newest first.
    Log {
        /// At most this many.
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
    },
    /// Take a task from the run that holds it, so that another can claim it.
    Release { number: u32 },
    /// Delete a task. The change log keeps its entries.
    Remove { number: u32 },
}

impl App {
    pub async fn tasks(&self, step: Option<Step>, all: bool) -> Result<u8> {
        let tasks = self.task_list()?;
        match step {
            None => {
                let mut listed = tasks.list().await?;
                listed.retain(|task| all || !matches!(task.state, TaskState::Done(_)));
                let none = if all {
                    "There are no tasks."
                } else {
                    "There are no unfinished tasks."
                };
                self.console.list(&listed, none)
            }
            Some(Step::Add(args)) => self.add_task(&tasks, self.contract(args, None)?).await,
            Some(Step::Log { limit }) => {
                let log = tasks.log(limit).await?;
                let rows: String = log
                    .iter()
                    .map(|entry| format!("{entry} (run {})\n", entry.run))
                    .collect();
                self.console.result(
                    &log,
                    if log.is_empty() {
                        "The change log is empty."
                    } else {
                        &rows
                    },
                )
            }
            Some(Step::Release { number }) => {
                let task = tasks
                    .list()
                    .await?
                    .into_iter()
                    .find(|task| task.id == number);
                let Some(TaskState::Claimed(run)) = task.map(|task| task.state) else {
                    bail!("no run holds a task #{number}");
                };
                // A run that is still at work keeps its task, or two would do it at once.
                let _lease = self.project.store()?.claim(&run).await?;
                let released = tasks.release(&run).await?;
                self.console.result(
                    &released,
                    released
                        .as_ref()
                        .map_or("It was settled meanwhile.".into(), Task::to_string),
                )
            }
            Some(Step::Remove { number }) => {
                tasks.remove(number).await?;
                self.console.result(
                    json!({"removed": number}),
                    format!("Removed task #{number}."),
                )
            }
        }
    }

    async fn add_task(&self, tasks: &Tasks, contract: Contract) -> Result<u8> {
        // A contract that cannot start would stand in the way of every later task.
        self.project.for_replay().await?.build()?.check(&contract)?;
        let before = tasks.list().await?;
        let task = tasks
            .add(Contract::from_json(
                &self.mask(&json!(contract).to_string()).await?,
            )?)
            .await?;
        let is_new = before.iter().all(|known| known.id != task.id);
        if is_new && task.contract.done_when.is_empty() {
            warn(
                "only a verified run closes a task, and this one has no check; run it with --claim and --check",
            );
        }
        let lead = if is_new {
            "Added"
        } else {
            "Nothing was added, since this has the same objective:"
        };
        self.console.result(
            json!({"added": is_new, "task": task}),
            format!("{lead} {task}"),
        )
    }

    /// Gives `run` the task with this number, or else the next.
    pub async fn claim(&self, number: Option<u32>, run: &RunId) -> Result<Contract> {
        let tasks = self.task_list()?;
        if self.project.settings.dry_run {
            bail!("a dry run cannot hold a task, since its work may never be applied");
        }
        let task = match number {
            Some(number) => tasks.claim(number, run).await?,
            None => claim_checked(&tasks, run).await?,
        };
        self.console.note(format!("Task {task}"));
        Ok(task.contract)
    }

    fn task_list(&self) -> Result<Tasks> {
        self.project.tasks()?.ok_or(Error::Invalid(
            "`tasks` is off; add `tasks: true` to harness.yaml".into(),
        ))
    }
}

/// Claims the oldest open task that has a check. An agent can add only tasks with none, and its words must not
/// become an objective unread.
async fn claim_checked(tasks: &Tasks, run: &RunId) -> Result<Task> {
    for task in tasks.list().await? {
        if task.state == TaskState::Open && !task.contract.done_when.is_empty() {
            match tasks.claim(task.id, run).await {
                // Another run has taken it meanwhile.
                Err(Error::Invalid(_)) => {}
                claimed => return claimed,
            }
        }
    }
    bail!("there is no open task with a check; `harness tasks` lists any others, for --claim")
}
