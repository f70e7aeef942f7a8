use std::{
    collections::VecDeque,
    num::{NonZeroU32, NonZeroU64},
    sync::Arc,
    time::Duration,
};

use harness_core::{
    Model, async_trait,
    model::{ModelError, ModelErrorKind, ModelInfo, Reply, Request, Sink},
};
use parking_lot::Mutex;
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
    pub fn requests_per_minute(self, max: u32) -> Self {
        Self {
            requests_per_minute: NonZeroU32::new(max.max(1)),
            ..self
        }
    }

    /// Sets how many tokens those requests may use. Each counts at its worst case until its usage is known.
    pub fn tokens_per_minute(self, max: u64) -> Self {
        Self {
            tokens_per_minute: NonZeroU64::new(max.max(1)),
            ..self
        }
    }

    /// Sets how many requests may be under way at once.
    pub fn concurrency(self, max: u32) -> Self {
        Self {
            concurrency: NonZeroU32::new(max.max(1)),
            ..self
        }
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
#[derive(Clone, derive_more::Debug)]
#[must_use]
#[debug("Throttle({}, {:?})", model.info().name, limiter.rates)]
pub struct Throttle {
    model: Arc<dyn Model>,
    limiter: Arc<Limiter>,
}

struct Limiter {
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
    /// How many requests have left the window. A request's number minus this is its index in `started`.
    expired: usize,
    tokens: u128,
    paused_until: Option<Instant>,
}

impl Throttle {
    /// Limits `model` to `rates`.
    pub fn new(model: impl Model, rates: Rates) -> Self {
        let slots = rates
            .concurrency
            .map_or(usize::MAX, |max| max.get() as usize)
            .min(Semaphore::MAX_PERMITS);
        let limiter = Limiter {
            rates,
            slots: Semaphore::new(slots),
            queue: Default::default(),
            window: Mutex::default(),
            settled: Notify::new(),
        };
        Self {
            model: Arc::new(model),
            limiter: Arc::new(limiter),
        }
    }

    /// Wraps another model, which shares these rates and this queue.
    pub fn share(&self, model: impl Model) -> Self {
        Self {
            model: Arc::new(model),
            limiter: self.limiter.clone(),
        }
    }
}

impl Window {
    /// Returns the request's number, or the time to try again. A request larger than the token rate runs alone.
    fn admit(&mut self, rates: &Rates, tokens: u64, now: Instant) -> Result<usize, Instant> {
        while let Some((_, used)) = self.started.pop_front_if(|(at, _)| *at + MINUTE <= now) {
            self.tokens -= u128::from(used);
            self.expired += 1;
        }
        let is_full = rates
            .requests_per_minute
            .is_some_and(|max| self.started.len() >= max.get() as usize)
            || rates
                .tokens_per_minute
                .is_some_and(|max| self.tokens + u128::from(tokens) > max.get().into());
        let room_at = self
            .started
            .front()
            .filter(|_| is_full)
            .map(|(at, _)| *at + MINUTE);
        if let Some(later) = room_at.max(self.paused_until).filter(|later| *later > now) {
            return Err(later);
        }
        self.started.push_back((now, tokens));
        self.tokens += u128::from(tokens);
        Ok(self.expired + self.started.len() - 1)
    }

    fn settle(&mut self, number: usize, used: u64) {
        if let Some((_, held)) = number
            .checked_sub(self.expired)
            .and_then(|at| self.started.get_mut(at))
        {
            self.tokens =
                self.tokens - u128::from(std::mem::replace(held, used)) + u128::from(used);
        }
    }
}

#[async_trait]
impl Model for Throttle {
    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        let limiter = &self.limiter;
        let worst = request
            .input_bound()
            .saturating_add(request.max_output.into());
        let _slot = limiter.slots.acquire().await;
        let turn = limiter.queue.lock().await;
        let number = loop {
            let admitted = limiter
                .window
                .lock()
                .admit(&limiter.rates, worst, Instant::now());
            match admitted {
                Ok(number) => break number,
                Err(later) => drop(timeout_at(later, limiter.settled.notified()).await),
            }
        };
        drop(turn);

        let outcome = self.model.reply(request, sink).await;
        let mut window = limiter.window.lock();
        if let Some(usage) = outcome
            .as_ref()
            .map_or_else(|error| error.usage, |reply| reply.usage)
        {
            window.settle(number, usage.total());
        }
        if let Err(ModelError {
            kind: ModelErrorKind::RateLimit,
            retry_after: Some(delay),
            ..
        }) = &outcome
        {
            window.paused_until = window
                .paused_until
                .max(Some(Instant::now() + MINUTE.min(*delay)));
        }
        limiter.settled.notify_one();
        outcome
    }

    fn info(&self) -> ModelInfo {
        self.model.info()
    }

    fn secrets(&self) -> Vec<String> {
        self.model.secrets()
    }
}
