//! Runs code that is not ours so that it cannot hang the run, outlast it or take it down.

use std::{future::pending, panic::AssertUnwindSafe, pin::pin, task::Poll, time::Duration};

use futures::{FutureExt, poll};

use super::session::Session;

/// Why a future gave no value.
pub(crate) enum Cut {
    Timeout,
    /// The run was cancelled or ran out of time. Its next action will say which.
    Stopped,
    Panic(String),
}

impl Cut {
    pub(crate) fn describe(&self, limit: Duration) -> String {
        match self {
            Self::Timeout => format!("did not finish within {}", crate::TimeSpan(limit)),
            Self::Stopped => "was cut short when the run stopped".into(),
            Self::Panic(message) => format!("panicked: {message}"),
        }
    }
}

impl Session {
    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancel.as_ref().is_some_and(|cancel| cancel.is_cancelled() && self.is_callers_turn())
            || self.shared.parent.as_ref().is_some_and(|parent| parent.is_stopping())
    }

    pub(crate) fn is_stopping(&self) -> bool {
        let now = self.now();
        self.is_cancelled() || self.read(|state| state.stop.is_some() || state.time_left(now) == 0)
    }

    /// Awaits `work` for at most `limit`, and no longer than the run has left.
    pub(crate) fn watch<F: Future>(&self, limit: Duration, work: F) -> impl Future<Output = Result<F::Output, Cut>> {
        self.guard(limit, self.timed, work)
    }

    /// Like [`watch`](Self::watch), for time that is not the run's: a person's, or an undo's.
    pub(crate) fn watch_idle<F: Future>(
        &self,
        limit: Duration,
        work: F,
    ) -> impl Future<Output = Result<F::Output, Cut>> {
        self.guard(limit, false, work)
    }

    async fn guard<F: Future>(&self, limit: Duration, timed: bool, work: F) -> Result<F::Output, Cut> {
        let mut work = pin!(AssertUnwindSafe(work).catch_unwind().map(|outcome| outcome.map_err(panic_message)));
        // Work that is ready at once never pays for a timer.
        if let Poll::Ready(outcome) = poll!(&mut work) {
            return outcome;
        }
        let now = self.now();
        let left = if timed { Duration::from_millis(self.read(|state| state.time_left(now))) } else { Duration::MAX };
        let cut = Box::pin(async {
            let cancelled = async {
                let Some(cancel) = self.cancel.as_ref().filter(|_| self.is_callers_turn()) else {
                    return pending().await;
                };
                cancel.cancelled().await
            };
            let timed_out = tokio::time::timeout(limit.min(left), cancelled).await.is_err();
            if timed_out && limit < left { Cut::Timeout } else { Cut::Stopped }
        });
        tokio::select! {
            biased;
            outcome = work => outcome,
            cut = cut => Err(cut),
        }
    }

    /// Waits before retry number `retry`, counted from 0: about half a second, doubling, with jitter.
    pub(crate) async fn back_off(&self, retry: u32, asked_for: Option<Duration>) -> Result<(), Cut> {
        let ceiling = 500 << retry.min(4);
        let delay = Duration::from_millis(ceiling - crate::family::random() % (ceiling / 4));
        self.watch(Duration::MAX, Box::pin(tokio::time::sleep(asked_for.unwrap_or(delay)))).await
    }
}

fn panic_message(payload: Box<dyn std::any::Any + Send>) -> Cut {
    let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    Cut::Panic(text.unwrap_or("no message").into())
}
