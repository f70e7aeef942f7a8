//! Works a receipt out from a run's state.

use serde::Deserialize;

use super::{Changed, Gap, How, Proof, Receipt, Unproved};
use crate::{
    Pending, Status,
    mask::Masker,
    state::{State, gate::WithoutWork, side_effects},
    text::{listed, shorten},
    tool::{Effect, Undo},
    verify::{Outcome, Rung},
    workspace::{Change, Overlap},
};

impl Receipt {
    pub(crate) fn of(state: &State, masker: &Masker) -> Self {
        let contract = &state.start.contract;
        let checked = |constraint: &&String| {
            let named = |(criterion, rung): (&crate::Criterion, &Option<Rung>)| {
                rung.is_some() && criterion.name().to_lowercase() == constraint.to_lowercase()
            };
            contract.done_when.iter().zip(&state.start.rungs).any(named)
        };
        let mut receipt = Self {
            run: state.run.clone(),
            status: state.status,
            stopped: state
                .stop
                .clone()
                .filter(|_| state.status == Status::Stopped),
            objective: contract.objective.clone(),
            answer: state
                .answer
                .as_deref()
                .filter(|_| !state.is_answer_void)
                .map(String::from),
            changed: Vec::new(),
            verified: Vec::new(),
            not_verified: Vec::new(),
            unchecked_constraints: contract
                .constraints
                .iter()
                .filter(|c| !checked(c))
                .cloned()
                .collect(),
            risks: Vec::new(),
            waiting_for: state
                .pending()
                .map(|request| Pending::clone(request))
                .collect(),
            work_state: state.work.clone(),
            usage: state.ledger.total,
            limits: state.terms.limits,
        };
        receipt.add_changes(state, masker, 0);
        receipt.add_evidence(state);
        receipt.add_history(state, masker);
        receipt
    }

    /// What the run did in `step` and after that still stands, a line each.
    pub(crate) fn changes_from(state: &State, masker: &Masker, step: u64) -> Vec<String> {
        let mut receipt = Self {
            changed: Vec::new(),
            ..Self::of(state, masker)
        };
        receipt.add_changes(state, masker, step);
        receipt
            .changed
            .iter()
            .map(|changed| format!("{} {}", changed.how.verb(), changed.what))
            .collect()
    }

    /// The risks that come of how the run went.
    fn add_history(&mut self, state: &State, masker: &Masker) {
        let contract = &state.start.contract;
        if state.gate.proved() && state.has_changed_something() {
            if self.verified.iter().all(|proof| proof.passed_before) {
                self.risks.push(
                    "every check passed before any work, so none shows that the objective was met"
                        .into(),
                );
            }
        } else if state.gate.proved()
            && !contract.skip_if_done
            && matches!(state.gate.without_work(), WithoutWork::AllPass)
        {
            self.risks.push(
                "every check passes without the run's work, and the run changed nothing".into(),
            );
        }
        if !state.files.changed_by_others.is_empty() && !contract.done_when.is_empty() {
            let paths = listed(&state.files.changed_by_others);
            self.risks.push(format!(
                "someone else changed {} during the run, and the checks saw their changes too, so a pass may be their doing",
                masker.within(&paths, 600)
            ));
        }
        if let earlier @ 1.. = state.attempt.earlier {
            self.risks.push(format!(
                "the run started afresh {earlier} time(s), and undid its earlier changes each time"
            ));
        }
        self.risks.extend(state.amendments.iter().cloned());
        let done = state.already_done.iter();
        self.risks.extend(done.map(|effect| {
            format!("after the step of this fork, the first run had already {effect}")
        }));
    }

    fn add_changes(&mut self, state: &State, masker: &Masker, step: u64) {
        let edits: Vec<_> = state
            .effects
            .edits
            .iter()
            .filter(|edit| edit.step >= step)
            .collect();
        let doubtful: std::collections::HashSet<_> = edits
            .iter()
            .filter(|e| e.doubtful)
            .map(|e| &e.change.path)
            .collect();
        let overlaps: std::collections::BTreeMap<_, _> = edits
            .iter()
            .filter_map(|e| Some((&e.change.path, e.overlap?)))
            .collect();
        for (path, overlap) in &overlaps {
            let path = masker.text(path);
            let during_command =
                |outcome| format!("someone else changed {path} while a command ran: {outcome}");
            self.risks.push(match overlap {
                Overlap::RunLast => {
                    during_command("the command changed it after them, and undo brings their version back")
                }
                Overlap::OtherLast => during_command("they changed it after the command, and undo leaves it"),
                Overlap::Unknown => format!(
                    "{path} changed while a check ran, so that evidence did not count and undo leaves the file. \
                     If the check writes it, have git ignore it or the workspace skip it"
                ),
            });
        }
        for Change {
            path,
            before,
            after,
        } in Change::net(
            edits
                .iter()
                .map(|edit| &edit.change)
                .filter(|change| !change.is_folder()),
        )
        .into_iter()
        .filter(|change| !state.effects.is_product(change))
        {
            let how = if before.is_none() {
                How::Added
            } else if after.is_none() {
                How::Removed
            } else {
                How::Modified
            };
            let what = masker.text(&path).into_owned();
            let undoable = !doubtful.contains(&path);
            if !undoable && !overlaps.contains_key(&path) {
                self.risks.push(format!(
                    "{what} changed while the run was interrupted, perhaps by someone else"
                ));
            }
            let is_lost = before.is_some_and(|version| state.files.unsaved.contains(&version));
            if is_lost {
                self.risks.push(format!(
                    "{what} could not be read, so it was not saved and undo cannot bring it back"
                ));
            }
            self.changed.push(Changed {
                what,
                how,
                undoable: undoable && !is_lost,
            });
        }
        for change in state.side_effects.net(step) {
            self.changed.push(Changed {
                what: masker.within(&side_effects::label(&change), 300),
                how: How::Changed,
                undoable: true,
            });
        }
        let calls = state
            .effects
            .calls
            .iter()
            .filter(|entry| entry.step >= step);
        for entry in
            calls.filter(|entry| entry.stands_outside_files(state.start.workspace.is_some()))
        {
            let what = format!("{} {}", entry.tool, masker.within(&entry.arguments, 300));
            if entry.undo == Undo::Run {
                match Vec::deserialize(&entry.kept) {
                    Ok(effects) => self.changed.extend::<Vec<Changed>>(effects),
                    Err(_) => self.risks.push(format!(
                        "{what} did not finish, so only its own receipt lists its effects"
                    )),
                }
                continue;
            }
            let certain = entry.effect == Effect::Happened && entry.undone == Effect::None;
            if !certain {
                self.risks
                    .push(format!("nobody knows whether {what} is in effect"));
            }
            let how = if certain {
                How::Called
            } else {
                How::MaybeCalled
            };
            self.changed.push(Changed {
                what,
                how,
                undoable: certain && entry.undo == Undo::Tool,
            });
        }
    }

    fn add_evidence(&mut self, state: &State) {
        let criteria = state
            .start
            .contract
            .done_when
            .iter()
            .zip(&state.start.rungs)
            .zip(&state.gate.checks);
        for (index, ((criterion, rung), check)) in criteria.enumerate() {
            let name = criterion.name();
            let fresh = state.gate.fresh_for(index);
            let evidence = fresh.map(|found| shorten(&found.verdict.evidence, 4000).into_owned());
            let data = fresh
                .map(|found| found.verdict.data.clone())
                .unwrap_or_default();
            for risk in fresh.iter().flat_map(|found| &found.verdict.risks) {
                if !self.risks.contains(risk) {
                    self.risks.push(risk.clone());
                }
            }
            let reason = match fresh.map(|found| found.verdict.outcome) {
                Some(Outcome::Pass) => {
                    let passed_before = check.passed_at_start();
                    let judgement = rung.is_some_and(|rung| !rung.is_automatic());
                    self.verified.push(Proof {
                        name,
                        evidence: evidence.unwrap_or_default(),
                        passed_before,
                        judgement,
                        data,
                    });
                    continue;
                }
                Some(Outcome::Fail) => Unproved::Failed,
                Some(_) => Unproved::Inconclusive,
                None if rung.is_none() => Unproved::NoVerifier,
                None if check.latest.is_some() => Unproved::Stale,
                None => Unproved::NotRun,
            };
            self.not_verified.push(Gap {
                name,
                reason,
                evidence,
                data,
            });
        }
    }
}
