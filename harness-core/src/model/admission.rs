//! Keeps a wrapper around a model from changing a request after the harness has masked it and reserved its cost.

use std::{ptr, sync::Arc};

use parking_lot::Mutex;

use super::{Model, ModelError, ModelErrorKind, Price, Reply, Request, Usage};
use crate::mask::Masker;

tokio::task_local! {
    static RESERVED: Reserved;
}

/// The request that the harness is making on this task.
pub(crate) struct Reserved {
    content: Content,
    max_output: u32,
    /// The price that was reserved, if the run has a money limit.
    price: Option<Price>,
    masker: Arc<Masker>,
    sent: Mutex<Sent>,
}

/// Where each borrowed part of a request starts, and its length. Comparing these costs the same for any history.
type Content = [(usize, usize); 5];

#[derive(Clone, Copy, PartialEq)]
enum Sent {
    No,
    /// A client has sent it. `None` means that nobody knows what it used.
    Yes(Option<Usage>),
}

fn content(request: &Request<'_>) -> Content {
    fn span<T>(items: &[T]) -> (usize, usize) {
        (items.as_ptr().addr(), items.len())
    }
    let schema = (
        request
            .answer_schema
            .map_or(0, |schema| ptr::from_ref(schema).addr()),
        0,
    );
    let instructions = span(request.instructions.as_bytes());
    [
        instructions,
        span(request.messages),
        span(request.tools),
        span(request.declared_tools),
        schema,
    ]
}

impl Reserved {
    pub(crate) fn new(request: &Request<'_>, price: Option<Price>, masker: Arc<Masker>) -> Self {
        Self {
            content: content(request),
            max_output: request.max_output,
            price,
            masker,
            sent: Mutex::new(Sent::No),
        }
    }

    /// Awaits a model's reply to this request. The usage is what the client saw, whatever a wrapper made of it.
    pub(crate) fn enforce(
        self,
        reply: impl Future<Output = Result<Reply, ModelError>>,
    ) -> impl Future<Output = Result<Reply, ModelError>> {
        RESERVED.scope(self, async {
            let mut outcome = reply.await;
            if let Sent::Yes(usage) = RESERVED.with(|reserved| *reserved.sent.lock()) {
                *usage_of(&mut outcome) = usage;
            }
            outcome
        })
    }

    fn admit(&self, client: &dyn Model, request: &Request<'_>) -> Result<(), &'static str> {
        if content(request) != self.content || request.max_output > self.max_output {
            return Err(
                "changed the request after the harness had masked it and reserved its cost. Use \
                `Builder::request_hook`, `instructions` or a context source to change requests",
            );
        }
        if self.price.is_some_and(|reserved| {
            client
                .info()
                .price
                .is_none_or(|price| price.exceeds(&reserved))
        }) {
            return Err("uses a model that can cost more than the price in its own `info`");
        }
        if std::mem::replace(&mut *self.sent.lock(), Sent::Yes(None)) != Sent::No {
            return Err(
                "sent the request twice, and only one reply is paid for. Use `Builder::retry_policy`, or \
                `Context::model` for further requests",
            );
        }
        self.masker
            .learn_credentials(client.secrets())
            .map_err(|_| "has credentials that are too large to mask")
    }
}

fn usage_of(outcome: &mut Result<Reply, ModelError>) -> &mut Option<Usage> {
    match outcome {
        Ok(reply) => &mut reply.usage,
        Err(error) => &mut error.usage,
    }
}

/// Awaits `send` only if `request` is the one that the harness has reserved money for. Every client in
/// `harness-models` calls this around its HTTP request, and your own client should too.
///
/// It makes wrappers safe. A wrapper may lower `max_output`, set the sampling options, and try another client after a
/// failure that cost nothing. If it changes anything else, sends twice or hides a higher price, the request is refused
/// with an error that says so. Outside a run, `send` is simply awaited.
///
/// ```
/// use harness_core::{async_trait, model::*};
///
/// struct Client;
///
/// #[async_trait]
/// impl Model for Client {
///     async fn reply(&self, request: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
///         admit(self, request, async { Ok(Reply::text("The provider's reply")) }).await
///     }
/// }
/// ```
pub async fn admit(
    client: &dyn Model,
    request: &Request<'_>,
    send: impl Future<Output = Result<Reply, ModelError>>,
) -> Result<Reply, ModelError> {
    if let Ok(Err(fault)) = RESERVED.try_with(|reserved| reserved.admit(client, request)) {
        return Err(ModelError::new(
            ModelErrorKind::BadRequest,
            format!("a wrapper around the model {fault}"),
        ));
    }
    let mut outcome = send.await;
    let usage = *usage_of(&mut outcome);
    let was_free = outcome.is_err() && usage == Some(Usage::default());
    let _ = RESERVED.try_with(|reserved| {
        *reserved.sent.lock() = if was_free { Sent::No } else { Sent::Yes(usage) }
    });
    outcome
}
