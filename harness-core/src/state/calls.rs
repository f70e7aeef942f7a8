//! The calls of the latest reply, each on its way to exactly one result.

use std::sync::Arc;

use serde_json::Value;

use super::suspension::Suspension;
use crate::{
    CallId, Pending,
    journal::{CallEnd, Interruption},
    model::{Call, Part, Reply, ToolResult},
    tool::{Effect, Output},
    trajectory::Invocation,
};

#[derive(Default)]
pub(crate) struct Calls {
    slots: Vec<Slot>,
    /// The first slot that has no result.
    open: usize,
    /// The number of ids handed out.
    pub(crate) issued: u32,
}

/// One call of the reply.
#[derive(Clone)]
pub(crate) struct Slot {
    pub(crate) reply: Arc<Reply>,
    part: usize,
    /// Its place among the reply's calls.
    pub(crate) place: usize,
    pub(crate) progress: Progress,
    /// Each time that it has waited, oldest first.
    pub(super) suspensions: Vec<Suspension>,
    /// Arguments that a person gave in place of the model's.
    pub(crate) edited: Option<Arc<Value>>,
    /// The call's effect and what its undo needs, if it acted before it asked.
    pub(crate) acted: Option<Arc<(Effect, Value)>>,
    pub(super) nested: Option<Arc<[Invocation]>>,
    /// How often someone else changed the workspace while its gates ran.
    pub(crate) stale_gates: u8,
    pub(crate) starts: u32,
    pub(crate) timeouts: u32,
    pub(crate) retries: u32,
    /// Whether an earlier attempt may have taken effect.
    pub(crate) maybe_done: bool,
    /// Whether a new turn has begun, so that the call must not start any more.
    pub(crate) superseded: bool,
}

#[derive(Clone)]
pub(crate) enum Progress {
    Ready,
    Waiting(Arc<Pending>),
    Rejected(Arc<str>),
    /// It started and has no result.
    Unknown {
        repeatable: bool,
        read: bool,
        cause: Interruption,
    },
    /// It succeeded, and its `after` hooks have not all run.
    Returned(Arc<Output>),
    /// A person says that it took effect.
    Confirmed,
    Done(ToolResult),
}

impl Slot {
    pub(crate) fn call(&self) -> &Call {
        match &self.reply.parts[self.part] {
            Part::Call(call) => call,
            _ => unreachable!("a slot is made only for a part that is a call"),
        }
    }

    /// The arguments that count, as text.
    pub(crate) fn arguments(&self) -> String {
        self.edited.as_ref().map_or_else(
            || self.call().arguments.clone(),
            |edited| edited.to_string(),
        )
    }
}

impl Calls {
    pub(crate) fn begin(&mut self, reply: &Arc<Reply>) {
        self.slots.clear();
        self.slots.reserve_exact(reply.calls().count());
        self.open = 0;
        for (part, _) in reply
            .parts
            .iter()
            .enumerate()
            .filter(|(_, part)| matches!(part, Part::Call(_)))
        {
            self.issued += 1;
            self.slots.push(Slot {
                reply: reply.clone(),
                part,
                place: self.slots.len(),
                progress: Progress::Ready,
                suspensions: Vec::new(),
                edited: None,
                acted: None,
                nested: None,
                stale_gates: 0,
                starts: 0,
                timeouts: 0,
                retries: 0,
                maybe_done: false,
                superseded: false,
            });
        }
    }

    /// The first call from `place` on that has no result.
    pub(crate) fn open_from(&self, place: usize) -> Option<&Slot> {
        self.slots
            .get(place.max(self.open)..)?
            .iter()
            .find(|slot| !matches!(slot.progress, Progress::Done(_)))
    }

    fn place_of(&self, call: CallId) -> Option<usize> {
        call.0
            .checked_sub(self.slots.first()?.call().id.0)
            .map(|place| place as usize)
    }

    pub(crate) fn get(&self, call: CallId) -> Option<&Slot> {
        self.slots.get(self.place_of(call)?)
    }

    pub(crate) fn get_mut(&mut self, call: CallId) -> Option<&mut Slot> {
        self.place_of(call)
            .and_then(|place| self.slots.get_mut(place))
    }

    /// The calls from the first one that has no result.
    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Slot> {
        self.slots.iter_mut().skip(self.open)
    }

    pub(crate) fn pending(&self) -> impl Iterator<Item = &Arc<Pending>> {
        self.slots.iter().filter_map(|slot| {
            if let Progress::Waiting(on) = &slot.progress {
                Some(on)
            } else {
                None
            }
        })
    }

    /// Gives a call its result, and says whether all now have one.
    pub(crate) fn finish(&mut self, end: &CallEnd) -> bool {
        let Some(slot) = self.get_mut(end.call) else {
            return false;
        };
        let is_error = end.failure.is_some();
        let result = ToolResult {
            call: end.call,
            tool: end.tool.clone(),
            content: end.content.clone(),
            is_error,
        };
        slot.progress = Progress::Done(result);
        self.open = self
            .open_from(0)
            .map_or(self.slots.len(), |slot| slot.place);
        self.open == self.slots.len()
    }

    pub(crate) fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.slots.iter().filter_map(|slot| {
            if let Progress::Done(done) = &slot.progress {
                Some(done)
            } else {
                None
            }
        })
    }
}
