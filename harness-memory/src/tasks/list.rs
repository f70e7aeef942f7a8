//! The queries and updates of the task list.

use harness_core::{Contract, RunId};
use rusqlite::ToSql;

use super::{Task, TaskState};
use crate::{
    knowledge::{DbResult, Params, Transaction, invalid, now},
    terms::normalize,
};

const MAX_BYTES: usize = 64 << 10;

impl Transaction<'_> {
    /// The scope's tasks that pass `filter`, oldest first.
    pub(super) fn tasks(&self, filter: &str, params: Params) -> DbResult<Vec<Task>> {
        let sql = format!(
            "SELECT id, contract, done, run, since FROM tasks WHERE scope = ? AND {filter} ORDER BY id"
        );
        self.rows(
            &sql,
            &[&[&self.scope as &dyn ToSql], params].concat(),
            |row| {
                let state = match (row.get(2)?, row.get::<Option<String>>(3)?) {
                    (_, None) => TaskState::Open,
                    (false, Some(run)) => TaskState::Claimed(run.into()),
                    (true, Some(run)) => TaskState::Done(run.into()),
                };
                Ok(Task {
                    id: row.get(0)?,
                    contract: row.json(1)?,
                    state,
                    since: row.get::<i64>(4)? as u64,
                })
            },
        )
    }

    pub(super) fn task(&self, id: u32) -> DbResult<Task> {
        self.tasks("id = ?", &[&id])?
            .pop()
            .map_or_else(|| invalid(format!("there is no task #{id}")), Ok)
    }

    pub(super) fn held_by(&self, run: &RunId) -> DbResult<Option<Task>> {
        Ok(self.tasks("NOT done AND run = ?", &[&run.as_str()])?.pop())
    }

    /// The task, and whether it is new.
    pub(super) fn add_task(&self, contract: &Contract) -> DbResult<(Task, bool)> {
        let json = serde_json::to_string(contract)?;
        if json.len() > MAX_BYTES {
            return invalid("a task may be 64 KiB at most");
        }
        let objective = normalize(&contract.objective);
        if objective.is_empty() {
            return invalid("the task's objective is empty");
        }
        if let Some(known) = self.tasks("plain = ?", &[&objective])?.pop() {
            return Ok((known, false));
        }
        let insert =
            "INSERT INTO tasks (scope, plain, since, contract) VALUES (?, ?, ?, ?) RETURNING id";
        let id = self.one(insert, &[&self.scope, &objective, &(now() as i64), &json])?;
        Ok((self.task(id)?, true))
    }

    pub(super) fn remove_task(&self, id: u32) -> DbResult<()> {
        self.execute(
            "DELETE FROM tasks WHERE id = ? AND scope = ?",
            &[&id, &self.scope],
        )
    }

    pub(super) fn claim(&self, id: u32, run: &RunId) -> DbResult<Task> {
        let task = self.task(id)?;
        match (&task.state, self.held_by(run)?) {
            (_, Some(held)) if held.id == id => Ok(task),
            (_, Some(held)) => invalid(format!(
                "this run holds task #{}; finish or release it first",
                held.id
            )),
            (TaskState::Open, None) => self.set_state(id, TaskState::Claimed(run.clone())),
            (_, None) => invalid(format!("that task is not open: {task}")),
        }
    }

    pub(super) fn release(&self, run: &RunId) -> DbResult<Option<Task>> {
        self.held_by(run)?
            .map(|task| self.set_state(task.id, TaskState::Open))
            .transpose()
    }

    pub(super) fn set_state(&self, id: u32, state: TaskState) -> DbResult<Task> {
        let (done, run) = match &state {
            TaskState::Open => (false, None),
            TaskState::Claimed(run) => (false, Some(run.as_str())),
            TaskState::Done(run) => (true, Some(run.as_str())),
        };
        self.execute(
            "UPDATE tasks SET done = ?, run = ?, since = ? WHERE id = ?",
            &[&done, &run, &(now() as i64), &id],
        )?;
        self.task(id)
    }
}
