//! Decides what a compaction clears and drops. Sizes are in the units of the history's bound.

use std::collections::HashSet;

use super::history::{History, Role};
use crate::{
    compaction::{Compacted, Compaction},
    model::Message,
};

/// A result no longer than this is as cheap as the stub that would replace it.
const STUB: u64 = 150;

impl History {
    /// The size at which to compact, for a request that may take `room` tokens.
    pub(crate) fn high_mark(&self, room: u64) -> u64 {
        (room * 850 / self.density()).min(self.ceiling.map_or(u64::MAX, |ceiling| ceiling * 3 / 4))
    }

    /// `None` if the conversation is short enough, or if nothing in it can go.
    ///
    /// Each compaction costs the provider's cache, so it goes well below the mark and the next is far off.
    pub(crate) fn plan(&self, settings: &Compaction, room: u64) -> Option<Compacted> {
        let high = self.high_mark(room);
        let by_turns = settings
            .turns
            .filter(|most| self.turns > *most)
            .map(|most| most.div_ceil(2));
        let by_steps = settings
            .every
            .filter(|every| self.turns_since_cut >= *every)
            .map(|every| every / 4);
        let keep_turns = by_turns.into_iter().chain(by_steps).min();
        if !settings.enabled || (self.size() <= high && keep_turns.is_none()) {
            return None;
        }
        let low = high / 2;
        let end = self.messages.len();
        let starts: Vec<_> = (0..end)
            .filter(|at| matches!(self.messages[*at], Message::Assistant(_)))
            .collect();
        let last = *starts.last()?;
        let least_cut =
            keep_turns.map_or(0, |keep| starts[starts.len().saturating_sub(keep.max(1))]);
        let recent = self.recent(low / 2).unwrap_or(last).max(least_cut);

        // Ever harsher pairs of where to cut and how far to clear, each with the size that is good enough.
        let steps = [
            (least_cut, 0, high),
            (least_cut, recent, low),
            (recent, 0, high),
            (last, 0, high),
            (last, end, high),
        ];
        let fitting = steps.into_iter().find_map(|(cut, clear, enough)| {
            let (plan, size) = self.try_plan(cut, clear, low);
            (size <= enough).then_some(plan)
        });
        let plan = fitting.unwrap_or_else(|| self.try_plan(last, end, low).0);
        (plan.cut > 0 || !plan.cleared.is_empty()).then_some(plan)
    }

    /// The start of the longest run of whole turns at the end that fits in `size`.
    fn recent(&self, size: u64) -> Option<usize> {
        let mut total = 0;
        let fitting = self
            .messages
            .iter()
            .enumerate()
            .rev()
            .take_while(|(_, message)| {
                total += message.token_bound();
                total <= size
            });
        fitting
            .filter(|(_, message)| matches!(message, Message::Assistant(_)))
            .map(|(at, _)| at)
            .last()
    }

    /// The plan that drops what it may before `cut` and clears results before `clear`, and the size that it leaves.
    fn try_plan(&self, cut: usize, clear: usize, low: u64) -> (Compacted, u64) {
        let size_of = |at: usize| self.messages[at].token_bound();
        let mut kept = self.kept_before(cut, low / 4);
        let drops_any =
            (0..cut).any(|at| self.roles[at] != Role::Recap && kept.binary_search(&at).is_err());
        let cut = if drops_any { cut } else { 0 };
        kept.retain(|at| *at < cut);
        let is_long_result =
            |at: &usize| matches!(self.messages[*at], Message::Tool(_)) && size_of(*at) > 2 * STUB;
        let cleared: Vec<_> = (cut..clear).filter(is_long_result).collect();
        let recap = (0..cut).filter(|at| self.roles[*at] == Role::Recap);
        let size: u64 = kept
            .iter()
            .copied()
            .chain(recap)
            .chain(cut..self.messages.len())
            .map(size_of)
            .sum();
        let saved: u64 = cleared.iter().map(|at| size_of(*at) - STUB).sum();
        (
            Compacted {
                cleared,
                cut,
                kept,
                ..Compacted::default()
            },
            self.prefix + size - saved,
        )
    }

    /// What must outlive a cut. So do earlier turns' messages, newest first, for as long as `spare` lasts.
    fn kept_before(&self, cut: usize, mut spare: u64) -> Vec<usize> {
        let mut sources = HashSet::new();
        let mut environment_seen = false;
        let mut budget_seen = false;
        let mut evidence_seen = false;
        let mut turn_seen = false;
        let mut kept = Vec::new();
        for (at, role) in self.roles.iter().enumerate().rev() {
            let keep = match role {
                Role::Plain | Role::Recap => false,
                Role::Kept => true,
                Role::Pinned(source) => sources.insert(source),
                Role::Environment => !std::mem::replace(&mut environment_seen, true),
                Role::Budget => !std::mem::replace(&mut budget_seen, true),
                Role::Evidence => !std::mem::replace(&mut evidence_seen, true) && !turn_seen,
                Role::FollowUp if !std::mem::replace(&mut turn_seen, true) || at >= cut => true,
                Role::FollowUp => {
                    spare = spare.saturating_sub(self.messages[at].token_bound());
                    spare > 0
                }
            };
            kept.extend((keep && at < cut).then_some(at));
        }
        kept.reverse();
        kept
    }
}
