//! A run in the hands of its one owner: its state in memory, and the path that takes new records to the store.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use futures::{FutureExt, channel::mpsc::UnboundedSender, future::BoxFuture};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Shared, checks::Checks, children::Children, offer::Offer};
use crate::{
    CallId, Cancel, Error, Live, Result, RunId, Stop,
    context::Question,
    journal::{self, Event, Record},
    model::Memo,
    schema::Schema,
    state::State,
    store::{Durability, Lease, StoreError},
    tracer::{Alert, Feed},
    workspace::Workspace,
};

pub(crate) type Fits = fn(&serde_json::Value) -> Result<(), String>;
pub(crate) type PauseWhen = Arc<dyn Fn() -> bool + Send + Sync>;

/// A write to the store. It returns the records as tracers and the stream may see them.
type Append = BoxFuture<'static, Result<Vec<Record>, StoreError>>;

pub(crate) struct Session {
    pub(crate) shared: Arc<Shared>,
    pub(crate) run: RunId,
    pub(crate) workspace: Option<Arc<dyn Workspace>>,
    /// The verifiers of the contract as it last stood.
    pub(crate) checks: Mutex<Option<Arc<Checks>>>,
    /// The files that the check under way has said it writes.
    pub(crate) declared_writes: Mutex<Vec<String>>,
    /// The question that the check or hook under way has no answer to.
    pub(crate) question: Mutex<Option<Box<Question>>>,
    pub(crate) answer_schema: Option<Schema>,
    /// Whether an answer can be read as the caller's type, which may be stricter than its schema.
    pub(crate) answer_fits: Option<Fits>,
    pub(crate) cancel: Option<Cancel>,
    pub(crate) pause: Option<PauseWhen>,
    pub(crate) live: Option<UnboundedSender<Live>>,
    pub(crate) memo: Memo,
    pub(super) locals: crate::context::Locals,
    /// Whether the run's time limit applies. It does not to a replay.
    pub(crate) timed: bool,
    /// Whether code makes the calls in place of a model, so that on-demand tools need not be revealed.
    pub(crate) is_scripted: bool,
    pub(super) offer: Mutex<Offer>,
    pub(super) children: Mutex<BTreeMap<CallId, Children>>,
    /// The inbox position of the caller's message, and the record at which its turn began, or `u64::MAX` until then.
    turn: (u64, AtomicU64),
    locked: Mutex<SessionState>,
    /// The append in progress. It is kept here so that dropping one waiter cannot lose or repeat it.
    writing: futures::lock::Mutex<Option<Append>>,
    failure: OnceLock<StoreError>,
    /// An error that a child run met, which this run returns once its calls are back.
    pub(super) aborted: Mutex<Option<Error>>,
    /// The wall clock is read once; after that time only goes forward.
    epoch: (Instant, u64),
}

struct SessionState {
    state: State,
    unwritten: Vec<Record>,
    needs_sync: bool,
    lease: Option<Arc<Lease>>,
    /// The caller's place among the run's senders, which is given up with the lease.
    ticket: Option<Box<dyn Send>>,
}

impl Session {
    /// With no lease, the session can decide and fold but never write.
    pub(crate) fn new(shared: Arc<Shared>, state: State, lease: Option<Lease>) -> Self {
        Self {
            run: lease.as_ref().map_or(&state.run, Lease::run).clone(),
            workspace: None,
            checks: Mutex::default(),
            declared_writes: Mutex::default(),
            question: Mutex::default(),
            answer_schema: None,
            answer_fits: None,
            cancel: None,
            pause: None,
            live: None,
            memo: Memo::default(),
            locals: Default::default(),
            timed: true,
            is_scripted: false,
            offer: Mutex::new(Offer::new(shared.tools.clone())),
            children: Mutex::default(),
            turn: (0, AtomicU64::new(0)),
            epoch: (Instant::now(), journal::now().max(state.at)),
            locked: Mutex::new(SessionState {
                state,
                unwritten: Vec::new(),
                needs_sync: false,
                lease: lease.map(Arc::new),
                ticket: None,
            }),
            writing: Default::default(),
            failure: OnceLock::new(),
            aborted: Mutex::default(),
            shared,
        }
    }

    /// Messages before `position` are other callers'. This caller's handle neither streams nor cancels their turns.
    pub(crate) fn await_turn(&mut self, position: u64, ticket: Box<dyn Send>) {
        self.locked.lock().ticket = Some(ticket);
        if self.read(|state| state.inbox.taken < position) {
            self.turn = (position, AtomicU64::new(u64::MAX));
        }
    }

    pub(crate) fn is_callers_turn(&self) -> bool {
        self.turn.1.load(Relaxed) != u64::MAX
    }

    pub(crate) fn read<R>(&self, look: impl FnOnce(&State) -> R) -> R {
        look(&self.locked.lock().state)
    }

    pub(crate) fn into_state(self) -> State {
        self.locked.into_inner().state
    }

    pub(crate) fn now(&self) -> u64 {
        self.epoch.1 + self.epoch.0.elapsed().as_millis() as u64
    }

    pub(crate) fn is_contested(&self) -> bool {
        self.lineage().any(|run| {
            run.locked
                .lock()
                .lease
                .as_ref()
                .is_none_or(|lease| lease.is_contested())
        })
    }

    pub(crate) fn record(&self, event: Event) {
        let _ = self.record_if(|_| Ok::<_, ()>((event, ())));
    }

    /// Decides and records in one move, so that two requests made together cannot both take the last of a budget.
    pub(crate) fn record_if<T, E>(
        &self,
        decide: impl FnOnce(&State) -> Result<(Event, T), E>,
    ) -> Result<T, E> {
        let mut locked = self.locked.lock();
        let (event, value) = decide(&locked.state)?;
        let reserves_money =
            matches!(event, Event::Requested { .. }) && locked.state.ledger.limits_money();
        locked.needs_sync |= reserves_money || event.must_be_durable();
        let record = Record {
            seq: locked.state.seq,
            at: self.now(),
            event,
        };
        let before = self
            .shared
            .tracers
            .iter()
            .any(Feed::takes_alerts)
            .then(|| locked.state.ledger.gauges());
        locked.state.apply(&record);
        if !self.is_callers_turn() && locked.state.inbox.taken >= self.turn.0 {
            self.turn.1.store(record.seq, Relaxed);
        }
        locked.unwritten.push(record);
        if let Some(before) = before {
            for ((limit, now), (_, before)) in locked.state.ledger.gauges().into_iter().zip(before)
            {
                for (((most, used), (_, before)), total) in
                    now.into_iter().zip(before).zip([false, true])
                {
                    let Some(most) = most.filter(|_| used > before) else {
                        continue;
                    };
                    let alert = Alert {
                        run: self.run.clone(),
                        limit,
                        total,
                        used,
                        most,
                    };
                    self.shared
                        .tracers
                        .iter()
                        .for_each(|tracer| tracer.spent(before, &alert));
                }
            }
        }
        Ok(value)
    }

    /// Stops the run, unless it is stopping already.
    pub(crate) fn stop(&self, stop: Stop) {
        let stop = (Event::Stopping(stop), ());
        let _ = self.record_if(|state| state.stop.is_none().then_some(stop).ok_or(()));
    }

    /// This run, its parent, and so on up.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Session> {
        std::iter::successors(Some(self), |run| run.shared.parent.as_deref())
    }

    pub(crate) fn check_aborted(&self) -> Result<()> {
        self.aborted.lock().take().map_or(Ok(()), Err)
    }

    /// Takes in a record that another owner made: for a fork, which writes it, and a replay, which never writes.
    pub(crate) fn adopt(&self, record: Record) {
        let mut locked = self.locked.lock();
        locked.state.apply(&record);
        locked.unwritten.push(record);
    }

    /// Hands new records to the store, and waits for the disk if any of them, or any before, needs it.
    pub(crate) async fn flush(&self) -> Result<()> {
        self.write(true).await
    }

    /// Hands new records to the store, and leaves any sync to the next [`flush`](Self::flush).
    pub(crate) async fn queue(&self) -> Result<()> {
        self.write(false).await
    }

    /// Makes the next flush wait for the disk.
    pub(crate) fn require_sync(&self) {
        self.locked.lock().needs_sync = true;
    }

    async fn write(&self, may_sync: bool) -> Result<()> {
        let mut writing = self.writing.lock().await;
        let mut ours = false;
        loop {
            if let Some(append) = writing.as_mut() {
                let outcome = append.await;
                *writing = None;
                match outcome {
                    Ok(views) => views.into_iter().for_each(|view| self.publish(view)),
                    Err(error) => drop(self.failure.set(error)),
                }
            }
            if let Some(error) = self.failure.get() {
                return Err(Error::Store(error.clone()));
            }
            if std::mem::replace(&mut ours, true) {
                return Ok(());
            }
            *writing = self.begin_append(may_sync);
        }
    }

    fn begin_append(&self, may_sync: bool) -> Option<Append> {
        let mut locked = self.locked.lock();
        let Some(lease) = locked.lease.clone() else {
            return Some(std::future::ready(Err(StoreError::Conflict(self.run.clone()))).boxed());
        };
        let sync = may_sync && std::mem::take(&mut locked.needs_sync);
        if locked.unwritten.is_empty() && !sync {
            return None;
        }
        let records = std::mem::take(&mut locked.unwritten);
        drop(locked);
        let watched = self.live.is_some() || !self.shared.tracers.is_empty();
        let views = records
            .iter()
            .take(if watched { usize::MAX } else { 0 })
            .map(|r| self.shared.traced(r))
            .collect();
        let store = self.shared.store.clone();
        let durability = if sync {
            Durability::Synced
        } else {
            Durability::Queued
        };
        Some(
            async move {
                store
                    .append(&lease, records, durability)
                    .await
                    .map(|()| views)
            }
            .boxed(),
        )
    }

    fn publish(&self, view: Record) {
        if let Some(live) = self
            .live
            .as_ref()
            .filter(|_| view.seq >= self.turn.1.load(Relaxed))
        {
            Live::of(&view.event, self.shared.guards_answers(), |event| {
                drop(live.unbounded_send(event))
            });
        }
        self.shared
            .tracers
            .iter()
            .for_each(|tracer| tracer.offer(&self.run, &view));
    }
}

/// Gives the run up when its driver ends or is dropped, even if a tool has kept a context.
pub(crate) struct Owner(pub(crate) Arc<Session>);

impl Drop for Owner {
    fn drop(&mut self) {
        // Open child runs hold this session, so they must go for it to be freed.
        self.0.drop_children();
        self.0.locals.take().for_each(drop);
        let lease = self.0.locked.lock().lease.take();
        if let Some(mut writing) = self.0.writing.try_lock() {
            *writing = None;
        }
        drop(lease);
        self.0.locked.lock().ticket = None;
        self.0.live.iter().for_each(UnboundedSender::close_channel);
    }
}
