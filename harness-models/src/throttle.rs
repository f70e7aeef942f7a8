use std::{
    collections::VecDeque,
    num::{NonZeroU32, NonZeroU64},
    sync::{Arc, Mutex},
    time::Duration,
};

use harness_core::{
    Model, async_trait,
    family::lock,
    model::{ModelError, ModelErrorKind, ModelInfo, Reply, Request, Sink},
};
use serde::Deserialize;
use tokio::{
    sync::{Notify, Semaphore},
    time::{Instant, timeout_at},
};

const MINUTE: Duration = Duration::from_secs(60);

/// What a [`Throttle`] allows. A rate that is not set has no limit, and 0 is taken as 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Rates {
    requests_per_minute: Option<NonZeroU32>,
    tokens_per_minute: Option<NonZeroU64>,
    concurrency: Option<NonZeroU32>,
}

impl Rates {
    /// Sets how many requests may start in any 60 seconds.
    pub fn requests_per_minute(self, most: u32) -> Self {
        Self { requests_per_minute: NonZeroU32::new(most.max(1)), ..self }
    }

    /// Sets how many tokens those requests may use. Each counts at its worst case until its usage is known.
    pub fn tokens_per_minute(self, most: u64) -> Self {
        Self { tokens_per_minute: NonZeroU64::new(most.max(1)), ..self }
    }

    /// Sets how many requests may be under way at once.
    pub fn concurrency(self, most: u32) -> Self {
        Self { concurrency: NonZeroU32::new(most.max(1)), ..self }
    }
}

/// Holds requests back, first come first served, so that all the runs that use it or a clone stay within [`Rates`].
///
/// When a server answers one request with a rate limit and a delay, all of them wait, for up to a minute.
///
/// ```
/// use harness_models::{Client, Rates, Throttle};
///
/// let rates = Rates::default().requests_per_minute(50).concurrency(4);
/// let worker = Throttle::new(Client::new("anthropic:claude-sonnet-5")?, rates);
/// let reviewer = worker.share(Client::new("anthropic:claude-opus-5")?);
/// # harness_core::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Throttle {
    model: Arc<dyn Model>,
    gate: Arc<Gate>,
}

struct Gate {
    rates: Rates,
    slots: Semaphore,
    queue: tokio::sync::Mutex<()>,
    window: Mutex<Window>,
    settled: Notify,
}

/// The requests of the last minute.
#[derive(Default)]
struct Window {
    started: VecDeque<(Instant, u64)>,
    /// How many requests have left the window, which turns a request's number into its place.
    expired: usize,
    tokens: u128,
    paused_until: Option<Instant>,
}

impl Throttle {
    /// Puts `model` behind a new allowance.
    pub fn new(model: impl Model, rates: Rates) -> Self {
        let slots = rates.concurrency.map_or(usize::MAX, |most| most.get() as usize).min(Semaphore::MAX_PERMITS);
        let (queue, window, settled) = Default::default();
        Self {
            model: Arc::new(model),
            gate: Arc::new(Gate { rates, slots: Semaphore::new(slots), queue, window, settled }),
        }
    }

    /// Puts another model behind the same allowance.
    pub fn share(&self, model: impl Model) -> Self {
        Self { model: Arc::new(model), gate: self.gate.clone() }
    }
}

impl Window {
    /// The request's number, or when to ask again. One that is larger than the whole rate goes alone.
    fn admit(&mut self, rates: &Rates, tokens: u64, now: Instant) -> Result<usize, Instant> {
        while let Some((_, used)) = self.started.pop_front_if(|(at, _)| *at + MINUTE <= now) {
            self.tokens -= u128::from(used);
            self.expired += 1;
        }
        let is_full = rates.requests_per_minute.is_some_and(|most| self.started.len() >= most.get() as usize)
            || rates.tokens_per_minute.is_some_and(|most| self.tokens + u128::from(tokens) > most.get().into());
        let room_at = self.started.front().filter(|_| is_full).map(|(at, _)| *at + MINUTE);
        if let Some(later) = room_at.max(self.paused_until).filter(|later| *later > now) {
            return Err(later);
        }
        self.started.push_back((now, tokens));
        self.tokens += u128::from(tokens);
        Ok(self.expired + self.started.len() - 1)
    }

    fn settle(&mut self, number: usize, used: u64) {
        if let Some((_, held)) = number.checked_sub(self.expired).and_then(|at| self.started.get_mut(at)) {
            self.tokens = self.tokens - u128::from(std::mem::replace(held, used)) + u128::from(used);
        }
    }
}

#[async_trait]
impl Model for Throttle {
    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        let (gate, worst) = (&self.gate, request.input_bound().saturating_add(request.max_output.into()));
        let _slot = gate.slots.acquire().await;
        let turn = gate.queue.lock().await;
        let number = loop {
            let admitted = lock(&gate.window).admit(&gate.rates, worst, Instant::now());
            match admitted {
                Ok(number) => break number,
                Err(later) => drop(timeout_at(later, gate.settled.notified()).await),
            }
        };
        drop(turn);

        let outcome = self.model.reply(request, sink).await;
        let mut window = lock(&gate.window);
        if let Some(usage) = outcome.as_ref().map_or_else(|error| error.usage, |reply| reply.usage) {
            window.settle(number, usage.total());
        }
        if let Err(ModelError { kind: ModelErrorKind::RateLimit, retry_after: Some(delay), .. }) = &outcome {
            window.paused_until = window.paused_until.max(Some(Instant::now() + MINUTE.min(*delay)));
        }
        gate.settled.notify_one();
        outcome
    }

    fn info(&self) -> ModelInfo {
        self.model.info()
    }

    fn secrets(&self) -> Vec<String> {
        self.model.secrets()
    }
}

impl std::fmt::Debug for Throttle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Throttle").field("model", &self.model.info().name).field("rates", &self.gate.rates).finish()
    }
}
