//! Observers of runs: the [`Tracer`] trait, a log in JSON Lines, and alerts.

mod alerts;
mod json_lines;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, SyncSender},
    },
    time::Duration,
};

pub use alerts::{Alert, Alerts};
pub use json_lines::JsonLines;

use crate::{Error, Result, RunId, journal::Record, unwind::catch_panic};

const BACKLOG: usize = 65_536;
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(1);

/// Observes every record that the store has taken, in order and with secrets masked.
///
/// A tracer has a thread of its own, so it can neither fail nor stall a run. If it falls 65,536 records
/// behind, it misses the newer ones. A run that returns gives it up to a second to catch up.
///
/// ```
/// let log = harness_core::tracer(|run, record| eprintln!("{run} {:?}", record.event));
/// # let _ = harness_core::testing::builder().tracer(log);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tracer",
    note = "wrap a closure in `tracer(closure)`"
)]
pub trait Tracer: Send + Sync + 'static {
    /// Looks at one record.
    fn observe(&self, run: &RunId, record: &Record);

    /// Is shown a stored run's journal so far before the run goes on, since another process may have made it.
    fn recall(&self, _run: &RunId, _journal: &[Record]) {}

    /// The share of a limit, such as 0.8, at which it wants an [`alert`](Self::alert). It is asked once.
    fn alert_share(&self) -> Option<f64> {
        None
    }

    /// Is told when a run's use of a limit reaches that share. Reservations count once they are settled.
    fn alert(&self, _alert: &Alert) {}
}

/// Makes a [`Tracer`] of a closure.
pub fn tracer(observe: impl Fn(&RunId, &Record) + Send + Sync + 'static) -> impl Tracer {
    struct Closure<F>(F);

    impl<F: Fn(&RunId, &Record) + Send + Sync + 'static> Tracer for Closure<F> {
        fn observe(&self, run: &RunId, record: &Record) {
            self.0(run, record);
        }
    }
    Closure(observe)
}

enum Job {
    Observe(RunId, Record),
    Recall(RunId, Arc<[Record]>),
    Alert(Alert),
    CatchUp(mpsc::Sender<()>),
}

/// Sends jobs to one tracer's thread. The thread ends when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Feed {
    jobs: SyncSender<Job>,
    /// Set once the tracer has kept a run waiting, so that it keeps no other until it has caught up.
    behind: Arc<AtomicBool>,
    alert_share: Option<f64>,
}

impl Feed {
    pub(crate) fn start(tracer: Box<dyn Tracer>) -> Result<Self> {
        let (jobs, queue) = mpsc::sync_channel(BACKLOG);
        let behind = Arc::new(AtomicBool::new(false));
        let flag = behind.clone();
        let alert_share = tracer.alert_share();
        let serve = move || {
            for job in queue {
                catch_panic(|| match job {
                    Job::Observe(run, record) => tracer.observe(&run, &record),
                    Job::Recall(run, past) => tracer.recall(&run, &past),
                    Job::Alert(alert) => tracer.alert(&alert),
                    Job::CatchUp(done) => {
                        flag.store(false, Relaxed);
                        let _ = done.send(());
                    }
                });
            }
        };
        let thread = std::thread::Builder::new()
            .name("harness-tracer".into())
            .spawn(serve);
        thread.map_err(|error| {
            Error::Environment(format!("a tracer's thread could not start: {error}"))
        })?;
        Ok(Self {
            jobs,
            behind,
            alert_share,
        })
    }

    pub(crate) fn offer(&self, run: &RunId, record: &Record) {
        let _ = self
            .jobs
            .try_send(Job::Observe(run.clone(), record.clone()));
    }

    pub(crate) fn recall(&self, run: &RunId, journal: &Arc<[Record]>) {
        let _ = self
            .jobs
            .try_send(Job::Recall(run.clone(), journal.clone()));
    }

    pub(crate) fn takes_alerts(&self) -> bool {
        self.alert_share.is_some()
    }

    /// Takes note that a run's use of a limit went up from `before`.
    pub(crate) fn spent(&self, before: u64, now: &Alert) {
        let mark = self.alert_share.map(|share| share * now.most as f64);
        if mark.is_some_and(|mark| (before as f64) < mark && now.used as f64 >= mark) {
            let _ = self.jobs.try_send(Job::Alert(now.clone()));
        }
    }

    pub(crate) async fn catch_up(&self) {
        let (done, caught_up) = mpsc::channel();
        if self.jobs.try_send(Job::CatchUp(done)).is_ok() && !self.behind.load(Relaxed) {
            let waited =
                tokio::task::spawn_blocking(move || caught_up.recv_timeout(CATCH_UP_TIMEOUT)).await;
            self.behind.store(!matches!(waited, Ok(Ok(()))), Relaxed);
        }
    }
}
