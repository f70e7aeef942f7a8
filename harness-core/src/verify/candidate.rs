use std::{io, sync::Arc};

use super::{Evidence, Pass, Verdict};
use crate::{Context, Criterion, workspace::Change};

/// The work that a verifier is asked about. In a test, [`testing`](crate::testing) builds one for you.
#[derive(Clone, Debug)]
pub struct Candidate {
    criterion: Criterion,
    cx: Context,
    pass: Pass,
    answer: Option<Arc<str>>,
    at_start: Option<Verdict>,
}

impl Candidate {
    /// The present state of the work in a run, to be held against `criterion`.
    ///
    /// This is how a tool or a hook uses a verifier as a gate.
    pub fn new(criterion: impl Into<Criterion>, cx: &Context) -> Self {
        Self { criterion: criterion.into(), cx: cx.clone(), pass: Pass::Done, answer: None, at_start: None }
    }

    /// The same work against a part of the criterion, for a verifier that is made of others.
    pub fn part(&self, criterion: impl Into<Criterion>, at_start: Option<Verdict>) -> Self {
        Self { criterion: criterion.into(), at_start, ..self.clone() }
    }

    pub(crate) fn during(self, pass: Pass, answer: Option<Arc<str>>, at_start: Option<Verdict>) -> Self {
        Self { pass, answer, at_start, ..self }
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
        self.answer.as_deref()
    }

    /// What this check found before any work, if it ran then.
    pub fn at_start(&self) -> Option<&Verdict> {
        self.at_start.as_ref()
    }

    /// What the other checks have found about the work as it is now.
    pub fn evidence(&self) -> Vec<Arc<Evidence>> {
        self.cx.session.read(|state| state.gate.fresh().cloned().collect())
    }

    /// Every change that the run's own calls and checks made and that was not undone, step by step.
    /// What anyone else changed is not among them.
    pub fn edits(&self) -> Vec<Vec<Change>> {
        self.cx.session.read(|state| {
            let steps = state.deeds.edits.chunk_by(|a, b| a.step == b.step);
            steps.map(|edits| edits.iter().map(|edit| edit.change.clone()).collect()).collect()
        })
    }

    /// How the workspace differs, right now, from its state when the run began, whoever changed it.
    pub async fn changes(&self) -> io::Result<Vec<Change>> {
        let (Some(workspace), Some(baseline)) = (self.cx.workspace(), self.cx.baseline()) else {
            return Err(io::Error::other("the harness has no workspace; give it one with `.workspace(..)`"));
        };
        workspace.changes(&baseline, &workspace.checkpoint().await?).await
    }
}
