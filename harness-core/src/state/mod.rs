//! The state of a run: a pure fold over its records, which calls no user code and reads no clock.

mod amend;
pub(crate) mod calls;
pub(crate) mod effects;
pub(crate) mod file_history;
mod fold;
pub(crate) mod gate;
pub(crate) mod history;
pub(crate) mod next;
mod orientation;
mod rollback;
pub(crate) mod side_effects;
pub(crate) mod suspension;
mod view;
pub(crate) mod warnings;
mod window;

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    Error, Limit, Pending, Result, RunId, Status, Stop, WorkState,
    budget::Ledger,
    error::StoreError,
    journal::{Cause, Record, RunOptions, Setup, Start},
    model::{Content, Reply, RequestOptions},
    trajectory::Trajectory,
    workspace::{Checkpoint, Interval},
};

pub(crate) struct State {
    pub(crate) start: Arc<Start>,
    pub(crate) run: RunId,
    pub(crate) nonce: Arc<str>,
    pub(crate) terms: RunOptions,
    pub(crate) status: Status,
    pub(crate) stop: Option<Stop>,
    pub(crate) phase: Phase,
    /// The number of records folded, and the time of the last.
    pub(crate) seq: u64,
    pub(crate) at: u64,
    /// The number of replies so far.
    pub(crate) step: u64,
    pub(crate) ledger: Ledger,
    pub(crate) setup: Option<Arc<Setup>>,
    pub(crate) first_setup: Option<Arc<Setup>>,
    pub(crate) history: history::History,
    pub(crate) calls: calls::Calls,
    pub(crate) gate: gate::Gate,
    pub(crate) effects: effects::Effects,
    pub(crate) side_effects: side_effects::SideEffects,
    pub(crate) attempt: rollback::Attempt,
    pub(crate) inbox: Inbox,
    pub(crate) files: Files,
    pub(crate) orientation: orientation::Orientation,
    pub(crate) warnings: warnings::Warnings,
    pub(crate) file_histories: file_history::FileHistories,
    pub(crate) answer: Option<Arc<str>>,
    /// Whether a check has refuted that answer.
    pub(crate) is_answer_void: bool,
    /// The answer of the last refuted claim, for as long as nothing has changed since.
    refuted_claim: Option<Arc<str>>,
    /// What each amendment of the contract changed, in words.
    pub(crate) amendments: Vec<String>,
    /// In a fork: what the first run did after the fork's step, and had not undone.
    pub(crate) already_done: Vec<String>,
    pub(crate) work: WorkState,
    pub(crate) notes: HashMap<String, Value>,

    pub(crate) revealed: Vec<String>,
    /// The number of requests made to people.
    pub(crate) asked: u32,
    /// The step before which the sources of context last had something to show.
    pub(crate) shown_before: Option<u64>,
    /// The options of the latest request.
    pub(crate) options: Arc<RequestOptions>,
    /// Lent out by cloning the `Arc`, as the history is.
    pub(crate) trajectory: Arc<Trajectory>,
    /// How many of its steps came before the last message, resume or rollback.
    earlier_steps: usize,
    /// The record that reserved the latest request for a step.
    main_request: u64,
}

#[derive(Clone)]
pub(crate) enum Phase {
    /// The model has not been given the contract yet.
    Opening,
    Working,
    /// The model replied with no call, and that has not been classified yet.
    Replied(Arc<Reply>),
    /// The model's claim to be done is being checked.
    Checking,
}

#[derive(Default)]
pub(crate) struct Inbox {
    /// The position of the last mail received.
    pub(crate) cursor: u64,
    /// The position of the last follow-up that has been given a turn.
    pub(crate) taken: u64,
    /// The position of the last cancel. It also stops the turns of the follow-ups before it.
    pub(crate) cancelled: u64,
    pub(crate) queued: VecDeque<(u64, Content)>,
    /// The position of the first message with each id.
    pub(crate) named: HashMap<Arc<str>, u64>,
    /// Messages that join the conversation at the next step.
    pub(crate) steering: Vec<(Content, history::Role)>,
}

#[derive(Default)]
pub(crate) struct Files {
    /// What the run's work is measured from: the state at its start, with what others have changed since.
    pub(crate) baseline: Option<Checkpoint>,
    /// The files that others have changed since the model began.
    pub(crate) changed_by_others: BTreeSet<String>,
    /// In a fork that has not looked yet: the files that the first run changed after the fork's step. They are a
    /// model's work too, and so stay out of the baseline.
    pub(crate) changed_by_origin: BTreeSet<String>,
    /// The old versions of files that the workspace has no copy of.
    pub(crate) unsaved: BTreeSet<String>,
    pub(crate) current: Option<Checkpoint>,
    /// Whether this owner has looked at the workspace.
    pub(crate) seen: bool,
    /// What has run since `current`, and whose changes are therefore still to be recorded.
    pub(crate) unrecorded: Option<Cause>,
    /// The journal's length when that began.
    pub(crate) since: u64,
}

impl State {
    pub(crate) fn interval(&self) -> Option<Interval> {
        self.files.unrecorded.map(|_| Interval {
            nonce: self.nonce.clone(),
            number: self.files.since,
        })
    }

    /// The state before any record of the run that `start` begins.
    pub(crate) fn new(start: Arc<Start>) -> Self {
        Self {
            run: start.run.clone(),
            nonce: start.nonce.clone(),
            terms: start.terms.clone(),
            status: Status::Running,
            stop: None,
            phase: Phase::Opening,
            seq: 0,
            at: 0,
            step: 0,
            ledger: start.terms.ledger(),
            setup: None,
            history: Default::default(),
            calls: Default::default(),
            gate: gate::Gate::new(&start.rungs),
            effects: Default::default(),
            side_effects: Default::default(),
            attempt: Default::default(),
            inbox: Default::default(),
            files: Default::default(),
            orientation: Default::default(),
            warnings: Default::default(),
            file_histories: Default::default(),
            answer: None,
            is_answer_void: false,
            refuted_claim: None,
            amendments: Vec::new(),
            already_done: Vec::new(),
            first_setup: None,
            work: start.work.clone(),
            notes: HashMap::new(),
            main_request: 0,
            revealed: Vec::new(),
            asked: 0,
            shown_before: None,
            options: Arc::default(),
            trajectory: Arc::default(),
            earlier_steps: 0,
            start,
        }
    }

    /// Checks that `records` are a whole journal, and returns the state before the first of them.
    pub(crate) fn before(run: &RunId, records: &[Record]) -> Result<Self> {
        let damaged = |what: String| {
            Error::Store(StoreError::Unreadable(format!(
                "run `{run}` is damaged: {what}"
            )))
        };
        if let Some((_, missing)) = records
            .iter()
            .zip(0..)
            .find(|(record, seq)| record.seq != *seq)
        {
            return Err(damaged(format!("record {missing} is missing")));
        }
        match Start::of(records) {
            Some(start) => Ok(Self::new(start.clone())),
            None if records.is_empty() => Err(Error::NotFound(run.clone())),
            None => Err(damaged("its first record is not its start".into())),
        }
    }

    pub(crate) fn fold(run: &RunId, records: &[Record]) -> Result<Self> {
        let mut state = Self::before(run, records)?;
        records.iter().for_each(|record| state.apply(record));
        Ok(state)
    }

    /// Milliseconds of working time left at `now`.
    pub(crate) fn time_left(&self, now: u64) -> u64 {
        self.ledger
            .left(Limit::Time)
            .saturating_sub(now.saturating_sub(self.at))
    }

    /// The requests that have no answer yet.
    pub(crate) fn pending(&self) -> impl Iterator<Item = &Arc<Pending>> {
        self.calls.pending().chain(self.gate.pending())
    }

    /// Whether the turn that took the follow-up at `position` is over, for now or for good.
    pub(crate) fn has_served(&self, position: u64) -> bool {
        self.status != Status::Running && self.inbox.taken >= position
    }
}
