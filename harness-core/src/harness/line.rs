//! Lets the senders in one process take a run in the order of their messages, so that each serves its own turn.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use futures::channel::oneshot;

use crate::{RunId, family::lock};

/// For each run that has senders, the last one's end.
#[derive(Default)]
pub(crate) struct Lines(Mutex<HashMap<RunId, oneshot::Receiver<()>>>);

/// A sender's place. Dropping it lets the next one go.
pub(crate) struct Place {
    lines: Arc<Lines>,
    run: RunId,
    ahead: Option<oneshot::Receiver<()>>,
    end: oneshot::Sender<()>,
}

impl Lines {
    pub(super) fn join(self: &Arc<Self>, run: &RunId) -> Place {
        let (end, ended) = oneshot::channel();
        Place { lines: self.clone(), run: run.clone(), ahead: lock(&self.0).insert(run.clone(), ended), end }
    }
}

impl Place {
    pub(super) async fn reach_front(&mut self) {
        if let Some(ahead) = self.ahead.take() {
            let _ = ahead.await;
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut lines = lock(&self.lines.0);
        if lines.get(&self.run).is_some_and(|last| self.end.is_connected_to(last)) {
            lines.remove(&self.run);
        }
    }
}
