//! Which model and limits a run goes on with: flags first, then edits to the settings, then what it had.

use std::{path::PathBuf, time::Duration};

use harness_cli::Project;
use harness_core::{
    Limits, Result, Run,
    journal::{Event, Record},
    json,
};
use serde::{Deserialize, Serialize};

use crate::args::{ModelFlags, RunFlags};

const NOTE: &str = "harness-cli/launch";

/// How the command last started or resumed a run. It is kept in the run's journal.
#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    model: ModelFlags,
    /// What the settings file said, so that a later edit can be told from a flag.
    in_file: [Limits; 2],
    /// The default limits when the run began, so that a later version's are not taken for an edit.
    #[serde(default = "first_defaults")]
    defaults: Limits,
    /// The contract's file, from the project's root. The run may not change it, since the next run would obey it.
    #[serde(default)]
    task: Option<PathBuf>,
    #[serde(default)]
    is_task_unused: bool,
}

/// The default limits of the versions that did not note theirs.
fn first_defaults() -> Limits {
    Limits::none()
        .steps(50)
        .time(Duration::from_secs(30 * 60))
        .tokens(2_000_000)
        .verifications(5)
        .destructive(20)
}

impl Launch {
    /// Changes the project's settings to those for this run. A new run has an empty journal.
    pub fn resolve(
        project: &mut Project,
        flags: &RunFlags,
        task: Option<PathBuf>,
        journal: &[Record],
    ) -> Result<Self> {
        let last = Self::last_in(journal).unwrap_or(Self {
            model: ModelFlags::default(),
            in_file: project.limits(),
            defaults: Limits::default(),
            task: None,
            is_task_unused: false,
        });
        let defaults = last.defaults;
        let in_file = [project.settings.limits.over(defaults), project.limits()[1]];
        let in_project = |file: PathBuf| {
            Some(
                file.canonicalize()
                    .ok()?
                    .strip_prefix(project.root())
                    .ok()?
                    .to_owned(),
            )
        };
        let is_given = task.is_some();
        let task = task.and_then(in_project);
        let is_task_unused = if is_given {
            task.is_none()
        } else {
            last.is_task_unused
        };
        let task = task.or(last.task);
        let had = limits_in(journal).unwrap_or(in_file);
        let settings = &mut project.settings;
        settings.sandbox.protect.extend(task.clone());
        // A run that goes on stays where it began, dry or real.
        settings.dry_run &= journal.is_empty();
        let limits = settings
            .limits
            .edited_since(last.in_file[0], defaults)
            .over(had[0]);
        let totals = settings
            .total_limits
            .edited_since(last.in_file[1], Limits::none())
            .over(had[1]);
        settings.limits = flags.limits.over(limits).into();
        settings.total_limits = totals.into();

        let mut model = flags.model.clone();
        if model.model.is_none() {
            model.model = last.model.model;
            model.base_url = model.base_url.or(last.model.base_url);
        }
        model.apply(project)?;
        Ok(Self {
            model,
            in_file,
            defaults,
            task,
            is_task_unused,
        })
    }

    fn last_in(journal: &[Record]) -> Option<Self> {
        journal.iter().rev().find_map(|record| match &record.event {
            Event::Noted { key, value } if key == NOTE => Self::deserialize(value).ok(),
            _ => None,
        })
    }

    /// The file that the run's contract came from, if it is in the project.
    pub fn task_in(journal: &[Record]) -> Option<PathBuf> {
        let launch = Self::last_in(journal)?;
        launch.task.filter(|_| !launch.is_task_unused)
    }

    /// Notes that the contract came from elsewhere, such as `--prompt`. The task file is protected all the same.
    pub fn leave_task_unused(&mut self) {
        self.is_task_unused = true;
    }

    /// Gives `run` the resolved limits, and this note for next time.
    pub fn attach(&self, project: &Project, run: Run) -> Run {
        let [limits, totals] = project.limits();
        run.limits(limits)
            .total_limits(totals)
            .note(NOTE, json!(self))
    }
}

/// The limits that a run last had, for a turn and for all turns.
pub fn limits_in(journal: &[Record]) -> Option<[Limits; 2]> {
    let terms = journal.iter().rev().find_map(|record| match &record.event {
        Event::Started(start) => Some(&start.terms),
        Event::Resumed { terms, .. } => terms.as_deref(),
        _ => None,
    });
    terms.map(|terms| [terms.limits, terms.totals])
}
