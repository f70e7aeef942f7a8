//! The completion gate: which evidence is fresh, and which check runs next.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use crate::{
    Answer, Pending,
    verify::{Evidence, Outcome, Pass, Rung},
    workspace::Change,
};

/// How often one check runs for one claim before we accept that the work will not hold still.
/// Each check that writes allows one run more, since its first write makes the others run again.
const MAX_RUNS: usize = 3;

pub(crate) struct Gate {
    pub(crate) checks: Vec<Check>,
    /// The criteria that have a verifier, cheapest first.
    order: Vec<(Rung, usize)>,
    /// Goes up whenever what was checked may have changed. Evidence is fresh only at its own version.
    version: u64,
    /// Whether a check has refuted the present claim.
    pub(crate) refuted: bool,
    waiting: Option<Waiting>,
    /// The answer to a check that simply waited.
    answered: Option<(usize, Arc<Answer>)>,
    /// The answers to [exact questions](crate::Candidate::ask) about the work as it is, by each question's key.
    pub(crate) answers: HashMap<u64, Answer>,
}

struct Waiting {
    index: usize,
    request: Arc<Pending>,
    key: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Check {
    pub(crate) latest: Option<(Arc<Evidence>, u64)>,
    pub(crate) at_start: Option<Arc<Evidence>>,
    /// Whether someone else has changed files since `at_start`.
    pub(crate) is_start_outdated: bool,
    /// Whether `at_start` has been measured again for the present claim.
    is_remeasured: bool,
    runs: usize,
    /// The paths that it has written since anything but a check made a change.
    outputs: HashSet<String>,
}

impl Check {
    pub(crate) fn passed_at_start(&self) -> bool {
        self.at_start
            .as_ref()
            .is_some_and(|found| found.verdict.outcome == Outcome::Pass)
    }
}

#[derive(PartialEq)]
pub(crate) enum Next {
    Run(usize),
    Waiting,
    Failed,
    /// Nothing is left to run and nothing failed.
    Clear,
}

/// How the checks come out on the baseline, with none of the run's work.
pub(crate) enum WithoutWork {
    AllPass,
    NotAllPass,
    /// This check has not run on the baseline as it is now.
    Unknown(usize),
}

impl Gate {
    pub(crate) fn new(rungs: &[Option<Rung>]) -> Self {
        let mut order: Vec<_> = rungs
            .iter()
            .zip(0..)
            .filter_map(|(rung, index)| Some(((*rung)?, index)))
            .collect();
        order.sort();
        let checks = rungs.iter().map(|_| Check::default()).collect();
        Self {
            checks,
            order,
            version: 0,
            refuted: false,
            waiting: None,
            answered: None,
            answers: HashMap::new(),
        }
    }

    /// Makes all evidence stale after a change. People's answers were about the old work, so they are dropped too.
    pub(crate) fn invalidate(&mut self) {
        self.version += 1;
        self.waiting = None;
        self.answered = None;
        self.answers.clear();
        self.checks
            .iter_mut()
            .for_each(|check| check.outputs.clear());
    }

    /// Every check is to run afresh.
    pub(crate) fn new_round(&mut self) {
        self.invalidate();
        self.allow_reruns();
        self.refuted = false;
    }

    pub(crate) fn allow_reruns(&mut self) {
        for check in &mut self.checks {
            check.runs = 0;
            check.is_remeasured = false;
        }
    }

    pub(crate) fn record(&mut self, evidence: &Arc<Evidence>) {
        let Some(check) = self.checks.get_mut(evidence.index) else {
            return;
        };
        check.runs += 1;
        check.latest = Some((evidence.clone(), self.version));
        if evidence.pass == Pass::Start {
            check.at_start = Some(evidence.clone());
            check.is_start_outdated = false;
        }
        self.answered.take_if(|(index, _)| *index == evidence.index);
    }

    /// Takes in a new measurement of the baseline. It is no evidence about the claim, since it had no answer to look at.
    pub(crate) fn remeasure(&mut self, evidence: &Arc<Evidence>) {
        let Some(check) = self.checks.get_mut(evidence.index) else {
            return;
        };
        check.at_start = Some(evidence.clone());
        check.is_start_outdated = false;
        check.is_remeasured = true;
    }

    /// For a run that has changed nothing, whose only work is its answer and its reads.
    pub(crate) fn without_work(&self) -> WithoutWork {
        // A judgement is given only on the work.
        if self.order.iter().any(|(rung, _)| !rung.is_automatic()) {
            return WithoutWork::NotAllPass;
        }
        for &(_, index) in &self.order {
            let check = &self.checks[index];
            if self.fresh_for(index).is_none_or(|found| !found.read_answer) {
                // It saw nothing of the run, so it is flaky or something outside the run has changed.
                continue;
            } else if (check.is_start_outdated || check.at_start.is_none()) && !check.is_remeasured
            {
                return WithoutWork::Unknown(index);
            } else if !check.passed_at_start() {
                return WithoutWork::NotAllPass;
            }
        }
        WithoutWork::AllPass
    }

    /// What a check writes makes the others' evidence stale, but not its own. Writing the same paths again,
    /// as a report or a cache does, makes nothing stale: otherwise two such checks would never settle.
    pub(crate) fn wrote(&mut self, index: usize, changes: &[Change]) {
        let Some(check) = self.checks.get_mut(index) else {
            return;
        };
        if !changes.iter().fold(false, |new, change| {
            check.outputs.insert(change.path.clone()) | new
        }) {
            return;
        }
        if let Some((_, version)) = check
            .latest
            .as_mut()
            .filter(|(_, version)| *version == self.version)
        {
            *version += 1;
        }
        self.version += 1;
        self.answered = None;
    }

    /// A gate has written files. What a person has told it stands, or it could never get two answers in a row.
    pub(crate) fn outdate_evidence(&mut self) {
        self.version += 1;
    }

    pub(crate) fn outdate_start(&mut self) {
        self.checks
            .iter_mut()
            .for_each(|check| check.is_start_outdated = true);
    }

    pub(crate) fn wait(&mut self, index: usize, request: &Arc<Pending>, key: Option<u64>) {
        // A check that changes the work each time that it asks must not run for ever.
        self.checks
            .get_mut(index)
            .into_iter()
            .for_each(|check| check.runs += 1);
        self.waiting = Some(Waiting {
            index,
            request: request.clone(),
            key,
        });
    }

    pub(crate) fn withdraw_request(&mut self) {
        self.waiting = None;
    }

    pub(crate) fn pending(&self) -> Option<&Arc<Pending>> {
        self.waiting.as_ref().map(|waiting| &waiting.request)
    }

    pub(crate) fn take_answer(&mut self, answer: &Answer) {
        match self.waiting.take() {
            Some(Waiting { key: Some(key), .. }) => drop(self.answers.insert(key, answer.clone())),
            Some(Waiting { index, .. }) => self.answered = Some((index, answer.clone().into())),
            None => {}
        }
    }

    pub(crate) fn answer_for(&self, index: usize) -> Option<Arc<Answer>> {
        self.answered
            .as_ref()
            .filter(|(asked, _)| *asked == index)
            .map(|(_, answer)| answer.clone())
    }

    pub(crate) fn fresh_for(&self, index: usize) -> Option<&Arc<Evidence>> {
        let (evidence, version) = self.checks.get(index)?.latest.as_ref()?;
        (*version == self.version).then_some(evidence)
    }

    pub(crate) fn fresh(&self) -> impl Iterator<Item = &Arc<Evidence>> {
        self.order
            .iter()
            .filter_map(|(_, index)| self.fresh_for(*index))
    }

    /// The one test of `verified`: there are criteria, and each has passing evidence that is fresh.
    pub(crate) fn proved(&self) -> bool {
        let passes = |index| {
            self.fresh_for(index)
                .is_some_and(|found| found.verdict.outcome == Outcome::Pass)
        };
        !self.checks.is_empty() && (0..self.checks.len()).all(passes)
    }

    pub(crate) fn next(&self, pass: Pass) -> Next {
        let mut failed = None;
        let writers = self
            .checks
            .iter()
            .filter(|check| !check.outputs.is_empty())
            .count();
        for &(rung, index) in &self.order {
            if failed.is_some_and(|failed| rung > failed)
                || (pass != Pass::Done && !rung.is_automatic())
            {
                break;
            }
            match self.fresh_for(index).map(|found| found.verdict.outcome) {
                Some(Outcome::Fail) => failed = Some(rung),
                Some(_) => {}
                // Nobody is kept waiting over work that must be repaired anyway.
                None if self.waiting.is_some() && failed.is_some() => {}
                None if self.waiting.is_some() => return Next::Waiting,
                None if self.checks[index].runs < MAX_RUNS + writers => return Next::Run(index),
                None => {}
            }
        }
        if failed.is_some() {
            Next::Failed
        } else {
            Next::Clear
        }
    }
}
