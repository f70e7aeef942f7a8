use std::{
    collections::BTreeSet,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use super::{Evidence, Pass, Verdict};
use crate::{Context, Criterion, context::Entry, trajectory::Trajectory, workspace::Change};

/// The work that a verifier is asked about. In a test, [`testing`](crate::testing) builds one for you.
#[derive(Clone, Debug)]
pub struct Candidate {
    criterion: Criterion,
    cx: Context,
    pub(crate) pass: Pass,
    pub(crate) answer: Option<Arc<str>>,
    read_answer: Arc<AtomicBool>,
    pub(crate) at_start: Option<Verdict>,
    pub(crate) is_start_outdated: bool,
}

impl Candidate {
    /// The present state of the work in a run, to be held against `criterion`.
    ///
    /// This is how a tool or a hook uses a verifier as a gate.
    pub fn new(criterion: impl Into<Criterion>, cx: &Context) -> Self {
        Self {
            criterion: criterion.into(),
            cx: cx.clone(),
            pass: Pass::Done,
            answer: None,
            read_answer: Arc::default(),
            at_start: None,
            is_start_outdated: false,
        }
    }

    /// The same work against a part of the criterion, for a verifier that is made of others.
    pub fn part(&self, criterion: impl Into<Criterion>, at_start: Option<Verdict>) -> Self {
        Self {
            criterion: criterion.into(),
            at_start,
            ..self.clone()
        }
    }

    pub(crate) fn has_read_answer(&self) -> bool {
        self.read_answer.load(Relaxed)
    }

    /// What is to be proved, with its arguments.
    pub fn criterion(&self) -> &Criterion {
        &self.criterion
    }

    /// The run: its contract, workspace, caller and metered model.
    pub fn cx(&self) -> &Context {
        &self.cx
    }

    /// Why the check runs now.
    pub fn pass(&self) -> Pass {
        self.pass
    }

    /// The model's final answer, once it has given one.
    pub fn answer(&self) -> Option<&str> {
        self.read_answer.store(true, Relaxed);
        self.answer.as_deref()
    }

    /// The run's calls so far, in order and with their results. On the [start pass](Pass::Start) there are none.
    pub fn trajectory(&self) -> Arc<Trajectory> {
        self.read_answer.store(true, Relaxed);
        if self.pass == Pass::Start {
            Arc::default()
        } else {
            self.cx.trajectory()
        }
    }

    /// What this check found before any work, if it ran then.
    pub fn at_start(&self) -> Option<&Verdict> {
        self.at_start.as_ref()
    }

    /// Whether someone else has changed files since [`at_start`](Self::at_start) was measured, so that it no longer
    /// describes the [baseline](Context::baseline).
    pub fn is_start_outdated(&self) -> bool {
        self.is_start_outdated
    }

    /// Whether the run, or a run above it, has made a call that is not a read. Until then, the workspace holds no code
    /// that the model wrote.
    pub fn has_acted(&self) -> bool {
        self.cx.host.has_acted()
    }

    /// The paths that changed while a check ran or the run was interrupted, and that either the run or someone else
    /// may have changed. They are among the [changes](Self::changes), but the model should not be told to revert them.
    pub fn in_doubt(&self) -> Vec<String> {
        self.cx.read(|run| {
            let doubtful = run.edits.iter().filter(|edit| edit.doubtful);
            doubtful
                .map(|edit| edit.change.path.clone())
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect()
        })
    }

    /// Declares a file that this check writes or removes, such as a report, by its path from the workspace's root.
    /// The change then counts as the check's own: it leaves the evidence fresh, and undo takes it back.
    pub fn will_write(&self, path: &str) {
        self.cx
            .host
            .keep(Entry::CheckOutput(path.trim_start_matches("./").into()));
    }

    /// What the other checks have found about the work as it is now.
    pub fn evidence(&self) -> Vec<Arc<Evidence>> {
        self.cx.host.evidence()
    }

    /// Every change that the run's own calls and checks made and that was not undone, step by step.
    /// What anyone else changed is not among them.
    pub fn edits(&self) -> Vec<Vec<Change>> {
        self.cx.read(|run| {
            let steps = run.edits.chunk_by(|a, b| a.step == b.step);
            steps
                .map(|edits| edits.iter().map(|edit| edit.change.clone()).collect())
                .collect()
        })
    }

    /// How the workspace differs, right now, from the [baseline](Context::baseline). What someone else is known to have
    /// changed is part of the baseline, and so is not among the changes.
    pub async fn changes(&self) -> io::Result<Vec<Change>> {
        let (Some(workspace), Some(baseline)) = (self.cx.workspace(), self.cx.baseline()) else {
            return Err(io::Error::other(
                "the harness has no workspace; give it one with `.workspace(..)`",
            ));
        };
        workspace
            .changes(&baseline, &workspace.checkpoint().await?)
            .await
    }
}
