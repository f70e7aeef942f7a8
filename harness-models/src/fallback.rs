use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use harness_core::{
    Model, async_trait,
    family::lock,
    model::{ModelError, ModelErrorKind, ModelInfo, Reply, Request, Sink},
};
use tokio::time::Instant;

use crate::prices::dearest;

/// How long a model that failed is passed over, unless its server asks for longer.
const REST: Duration = Duration::from_secs(60);
const LONGEST_REST: Duration = Duration::from_secs(3600);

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
#[derive(Clone)]
#[must_use]
pub struct Fallback {
    choices: Vec<Arc<Choice>>,
}

struct Choice {
    model: Box<dyn Model>,
    info: ModelInfo,
    outage: Mutex<Option<Outage>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Outage {
    /// The order of the fields is the order in which models that are all down are tried.
    is_lasting: bool,
    asked_until: Instant,
    until: Instant,
}

impl Fallback {
    /// Starts with the model to prefer.
    pub fn new(model: impl Model) -> Self {
        Self { choices: Vec::new() }.or(model)
    }

    /// Adds a model to use while those before it are down.
    pub fn or(mut self, model: impl Model) -> Self {
        self.choices.push(Arc::new(Choice { info: model.info(), model: Box::new(model), outage: Mutex::default() }));
        self
    }

    fn best(&self, now: Instant) -> (&Choice, Option<Outage>) {
        let states = self.choices.iter().map(|it| (&**it, lock(&it.outage).filter(|outage| outage.until > now)));
        states.min_by_key(|(_, outage)| *outage).expect("`new` takes a model")
    }
}

#[async_trait]
impl Model for Fallback {
    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        use ModelErrorKind::*;
        let (choice, _) = self.best(Instant::now());
        let mut request = *request;
        request.max_output = request.max_output.min(choice.info.max_output);
        let mut error = match choice.model.reply(&request, sink).await {
            Ok(mut reply) => {
                *lock(&choice.outage) = None;
                reply.cost = reply.cost.or(choice.info.price.zip(reply.usage).map(|(price, usage)| price.cost(&usage)));
                return Ok(reply);
            }
            Err(error) => error,
        };
        error.message = format!("{}: {}", choice.info.name, error.message);
        // Any other failure is about this request, and must not move other runs.
        if matches!(error.kind, RateLimit | Quota | Authentication | Overloaded | Unreachable | BrokenStream) {
            let (now, asked) = (Instant::now(), error.retry_after.unwrap_or_default().min(LONGEST_REST));
            let outage = Outage { is_lasting: !error.retry, asked_until: now + asked, until: now + asked.max(REST) };
            *lock(&choice.outage) = Some(outage);
            (error.retry, error.retry_after) = match self.best(now).1 {
                None => (true, Some(Duration::ZERO)),
                Some(next) => (!next.is_lasting, Some(next.asked_until - now).filter(|delay| !delay.is_zero())),
            };
        }
        Err(error)
    }

    /// The first model's name, the dearest price and the smallest window.
    fn info(&self) -> ModelInfo {
        let infos = self.choices.iter().map(|choice| choice.info.clone());
        let merged = infos.reduce(|mut all, next| {
            all.price = all.price.zip(next.price).map(|(a, b)| dearest(a, b));
            all.context_window = all.context_window.into_iter().chain(next.context_window).min();
            all.max_output = all.max_output.min(next.max_output);
            all.may_switch = true;
            all
        });
        merged.expect("`new` takes a model")
    }

    fn secrets(&self) -> Vec<String> {
        self.choices.iter().flat_map(|choice| choice.model.secrets()).collect()
    }
}

impl std::fmt::Debug for Fallback {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names: Vec<_> = self.choices.iter().map(|choice| &choice.info.name).collect();
        f.debug_tuple("Fallback").field(&names).finish()
    }
}
