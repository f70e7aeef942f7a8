//! Runs code that is not ours so that it cannot hang the run, outlast it or take it down.

use std::{future::pending, panic::AssertUnwindSafe, pin::pin, task::Poll, time::Duration};

use futures::{FutureExt, poll};

use super::session::Session;

/// Why a future gave no value.
pub(crate) enum Interrupted {
    Timeout,
    /// The run was cancelled or ran out of time. Its next action will say which.
    Stopped,
    Panic(String),
}

impl Interrupted {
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
        self.cancel
            .as_ref()
            .is_some_and(|cancel| cancel.0.is_cancelled() && self.is_callers_turn())
            || self
                .shared
                .parent
                .as_ref()
                .is_some_and(|parent| parent.is_stopping())
    }

    pub(crate) fn is_stopping(&self) -> bool {
        let now = self.now();
        self.is_cancelled() || self.read(|state| state.stop.is_some() || state.time_left(now) == 0)
    }

    /// Awaits `work` for at most `limit`, and no longer than the run has left.
    pub(crate) fn supervise<F: Future>(
        &self,
        limit: Duration,
        work: F,
    ) -> impl Future<Output = Result<F::Output, Interrupted>> {
        self.bound(limit, self.timed, work)
    }

    /// Like [`supervise`](Self::supervise), for time that is not the run's: a person's, or an undo's.
    pub(crate) fn supervise_untimed<F: Future>(
        &self,
        limit: Duration,
        work: F,
    ) -> impl Future<Output = Result<F::Output, Interrupted>> {
        self.bound(limit, false, work)
    }

    async fn bound<F: Future>(
        &self,
        limit: Duration,
        timed: bool,
        work: F,
    ) -> Result<F::Output, Interrupted> {
        let mut work = pin!(
            AssertUnwindSafe(work)
                .catch_unwind()
                .map(|outcome| outcome.map_err(panic_message))
        );
        // Work that is ready at once never pays for a timer.
        if let Poll::Ready(outcome) = poll!(&mut work) {
            return outcome;
        }
        let now = self.now();
        let left = if timed {
            Duration::from_millis(self.read(|state| state.time_left(now)))
        } else {
            Duration::MAX
        };
        let cut = Box::pin(async {
            let cancelled = async {
                let Some(cancel) = self.cancel.as_ref().filter(|_| self.is_callers_turn()) else {
                    return pending().await;
                };
                cancel.0.cancelled().await
            };
            let timed_out = tokio::time::timeout(limit.min(left), cancelled)
                .await
                .is_err();
            if timed_out && limit < left {
                Interrupted::Timeout
            } else {
                Interrupted::Stopped
            }
        });
        tokio::select! {
            biased;
            outcome = work => outcome,
            cut = cut => Err(cut),
        }
    }

    /// Waits before a retry, and fails if the run has been cancelled or has run out of time by then.
    pub(crate) async fn sleep(&self, delay: Duration) -> Result<(), Interrupted> {
        // A retry policy that never waits must not starve the other tasks.
        tokio::task::yield_now().await;
        self.supervise(Duration::MAX, Box::pin(tokio::time::sleep(delay)))
            .await?;
        // Another process cancels by mail. If the store fails here, the next write reports it.
        let _ = self.receive_all().await;
        let is_over = self.read(|state| {
            state.stop == Some(crate::Stop::Cancelled) || state.time_left(self.now()) == 0
        });
        if is_over || self.is_cancelled() {
            Err(Interrupted::Stopped)
        } else {
            Ok(())
        }
    }
}

pub(super) fn panic_message(payload: Box<dyn std::any::Any + Send>) -> Interrupted {
    let text = payload
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(payload.downcast_ref::<&str>().copied());
    Interrupted::Panic(text.unwrap_or("no message").into())
}
