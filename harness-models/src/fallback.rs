use std::{sync::Arc, time::Duration};

use harness_core::{
    Model, async_trait,
    model::{ModelError, ModelErrorKind, ModelInfo, Reply, Request, Sink},
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::prices::max_price;

/// How long a model that failed is skipped, unless its server asks for longer.
const COOLDOWN: Duration = Duration::from_secs(60);
const MAX_COOLDOWN: Duration = Duration::from_secs(3600);

/// Uses the first of its models that is not down. Clones share what is known about outages.
///
/// A model is down for a minute after an outage, a rate limit, a spent quota or a rejected key. The failure goes to the
/// harness as one to retry at once, so that each model's attempt has its own reservation and record.
///
/// ```
/// use harness_models::{Client, Fallback};
/// let model = Fallback::new(Client::new("anthropic:claude-sonnet-5")?).or(Client::new("openai:gpt-5.2")?);
/// # harness_core::Result::<()>::Ok(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[must_use]
#[debug("Fallback({:?})", Vec::from_iter(candidates.iter().map(|candidate| &candidate.info.name)))]
pub struct Fallback {
    candidates: Vec<Arc<Candidate>>,
}

struct Candidate {
    model: Box<dyn Model>,
    info: ModelInfo,
    outage: Mutex<Option<Outage>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Outage {
    /// When every model is down, the one with the smallest outage is tried, so the order of these fields matters.
    is_permanent: bool,
    retry_at: Instant,
    until: Instant,
}

impl Fallback {
    /// Starts with the model to prefer.
    pub fn new(model: impl Model) -> Self {
        Self {
            candidates: Vec::new(),
        }
        .or(model)
    }

    /// Adds a model to use while those before it are down.
    pub fn or(mut self, model: impl Model) -> Self {
        self.candidates.push(Arc::new(Candidate {
            info: model.info(),
            model: Box::new(model),
            outage: Mutex::default(),
        }));
        self
    }

    fn best(&self, now: Instant) -> (&Candidate, Option<Outage>) {
        let states = self
            .candidates
            .iter()
            .map(|it| (&**it, it.outage.lock().filter(|outage| outage.until > now)));
        states
            .min_by_key(|(_, outage)| *outage)
            .expect("`new` takes a model")
    }
}

#[async_trait]
impl Model for Fallback {
    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        use ModelErrorKind::*;
        let (candidate, _) = self.best(Instant::now());
        let mut request = *request;
        request.max_output = request.max_output.min(candidate.info.max_output);
        let mut error = match candidate.model.reply(&request, sink).await {
            Ok(mut reply) => {
                *candidate.outage.lock() = None;
                reply.cost = reply.cost.or(candidate
                    .info
                    .price
                    .zip(reply.usage)
                    .map(|(price, usage)| price.cost(&usage)));
                return Ok(reply);
            }
            Err(error) => error,
        };
        error.message = format!("{}: {}", candidate.info.name, error.message);
        // Any other failure is about this request, and must not move other runs.
        if matches!(
            error.kind,
            RateLimit | Quota | Authentication | Overloaded | Unreachable | BrokenStream
        ) {
            let now = Instant::now();
            let asked = error.retry_after.unwrap_or_default().min(MAX_COOLDOWN);
            let outage = Outage {
                is_permanent: !error.retry,
                retry_at: now + asked,
                until: now + asked.max(COOLDOWN),
            };
            *candidate.outage.lock() = Some(outage);
            let (_, next) = self.best(now);
            error.retry = next.is_none_or(|outage| !outage.is_permanent);
            error.retry_after = match next {
                None => Some(Duration::ZERO),
                Some(outage) => Some(outage.retry_at - now).filter(|delay| !delay.is_zero()),
            };
        }
        Err(error)
    }

    /// The first model's name, the highest price and the smallest context window.
    fn info(&self) -> ModelInfo {
        let infos = self
            .candidates
            .iter()
            .map(|candidate| candidate.info.clone());
        let merged = infos.reduce(|mut all, next| {
            all.price = all.price.zip(next.price).map(|(a, b)| max_price(a, b));
            all.context_window = all
                .context_window
                .into_iter()
                .chain(next.context_window)
                .min();
            all.max_output = all.max_output.min(next.max_output);
            all.may_switch = true;
            all
        });
        merged.expect("`new` takes a model")
    }

    fn secrets(&self) -> Vec<String> {
        self.candidates
            .iter()
            .flat_map(|candidate| candidate.model.secrets())
            .collect()
    }
}
