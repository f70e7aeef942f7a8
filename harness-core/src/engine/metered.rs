use std::sync::Arc;

use async_trait::async_trait;

use super::{
    ask::{NoReply, cost_of},
    session::Session,
};
use crate::{
    journal::Event,
    model::{Model, ModelError, ModelErrorKind, ModelInfo, Reply, Request, Sink},
};

/// A model whose every request is reserved in a run's journal and counts against that run's limits.
///
/// It comes from [`Context::model`](crate::Context::model) or [`Context::meter`](crate::Context::meter),
/// retries by itself, and can be the model of another harness, as a reviewer's is.
/// When a request would pass a limit, the run stops.
#[derive(Clone)]
pub struct Metered {
    pub(crate) session: Arc<Session>,
    pub(crate) model: Arc<dyn Model>,
}

crate::debug::debug!(Metered);

#[async_trait]
impl Model for Metered {
    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        let (session, info) = (&self.session, self.model.info());
        let stopped = |why: &dyn std::fmt::Display| ModelError::new(ModelErrorKind::Stopped, why.to_string());
        if info.price.is_none() && session.read(|state| state.ledger.limits_money()) {
            return Err(stopped(&format_args!("the run has a money limit, and `{}` has no known price", info.name)));
        }
        // A harness has masked its request as the text entered. One that a tool put together has not been.
        let masker = &session.shared.masker;
        let by_hand = request.known_bound.is_none().then(|| {
            (
                masker.text(request.instructions),
                request.messages.iter().map(|message| masker.message(message)).collect::<Vec<_>>(),
            )
        });
        let request = by_hand.as_ref().map_or(*request, |(instructions, messages)| Request {
            instructions,
            messages,
            ..*request
        });
        match session.ask(&*self.model, &info, request, Some(sink)).await {
            Ok((request, reply)) => {
                let cost = cost_of(&info, &reply);
                session.record(Event::Consulted { request, model: info.name, usage: reply.usage, cost });
                Ok(reply)
            }
            Err(NoReply::Limit(limit)) => {
                session.stop_at(limit);
                Err(stopped(&limit))
            }
            Err(NoReply::Failed(error)) => Err(ModelError { retry: false, ..error }),
            Err(NoReply::Cut) => Err(stopped(&"it was cancelled or ran out of time")),
            Err(NoReply::Store(error)) => Err(stopped(&error)),
        }
    }

    fn info(&self) -> ModelInfo {
        self.model.info()
    }

    fn secrets(&self) -> Vec<String> {
        self.session.shared.masker.secrets()
    }
}
