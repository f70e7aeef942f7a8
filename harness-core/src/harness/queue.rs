//! Lets the senders in one process take a run in the order of their messages, so that each serves its own turn.

use std::{collections::HashMap, sync::Arc};

use futures::channel::oneshot;
use parking_lot::Mutex;

use crate::RunId;

/// For each run that has senders, the last one's end.
#[derive(Default)]
pub(crate) struct Queues(Mutex<HashMap<RunId, oneshot::Receiver<()>>>);

/// A sender's place. Dropping it lets the next one go.
pub(crate) struct Ticket {
    queues: Arc<Queues>,
    run: RunId,
    ahead: Option<oneshot::Receiver<()>>,
    end: oneshot::Sender<()>,
}

impl Queues {
    pub(super) fn join(self: &Arc<Self>, run: &RunId) -> Ticket {
        let (end, ended) = oneshot::channel();
        Ticket {
            queues: self.clone(),
            run: run.clone(),
            ahead: self.0.lock().insert(run.clone(), ended),
            end,
        }
    }
}

impl Ticket {
    pub(super) async fn reach_front(&mut self) {
        if let Some(ahead) = self.ahead.take() {
            let _ = ahead.await;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut queues = self.queues.0.lock();
        if queues
            .get(&self.run)
            .is_some_and(|last| self.end.is_connected_to(last))
        {
            queues.remove(&self.run);
        }
    }
}
