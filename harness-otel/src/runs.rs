//! The runs that a tracer follows, and the links from sub-agents to their parents.

use std::collections::HashMap;

use harness_core::{
    RunId,
    journal::{Event, Record},
};

use crate::{run::Run, span::Span};

const MAX_RUNS: usize = 16_384;

pub(crate) struct Runs {
    runs: HashMap<RunId, Box<Run>>,
    content: bool,
}

impl Runs {
    pub(crate) fn new(content: bool) -> Self {
        Self {
            runs: HashMap::new(),
            content,
        }
    }

    /// Returns the spans that end with this record.
    pub(crate) fn observe(&mut self, id: &RunId, record: &Record) -> Vec<Span> {
        if let Event::Started(start) = &record.event {
            self.evict();
            self.runs
                .insert(id.clone(), Box::new(Run::new(id, start, self.content)));
        }
        let Some(mut run) = self.runs.remove(id) else {
            return Vec::new();
        };
        let parent = run
            .parent
            .as_ref()
            .and_then(|parent| self.runs.get_mut(parent));
        if let Some(parent) = &parent {
            run.next_parent = parent.context_for(id);
        }
        let spans = run.apply(record);
        if let Some(parent) = parent {
            parent.requesting.retain(|child| child != id);
            parent
                .requesting
                .extend(run.is_requesting().then(|| id.clone()));
        }
        self.runs.insert(id.clone(), run);
        spans
    }

    /// Makes room for a run. Runs between turns are evicted first, and then those that have been idle longest.
    fn evict(&mut self) {
        if self.runs.len() >= MAX_RUNS {
            let mut order: Vec<_> = self
                .runs
                .iter()
                .map(|(id, run)| (run.is_in_a_turn(), run.at, id.clone()))
                .collect();
            order.sort_unstable();
            order
                .iter()
                .take(MAX_RUNS / 8)
                .for_each(|(.., id)| drop(self.runs.remove(id)));
        }
    }
}
