use std::sync::Arc;

use async_trait::async_trait;

use super::{Model, ModelError, ModelInfo, Reply, Request, Sink, admit};
use crate::mask::Masker;

/// The run whose budget a [`Metered`] model draws on.
#[async_trait]
pub(crate) trait Meter: Send + Sync {
    fn masker(&self) -> &Masker;

    async fn consult(
        &self,
        model: &dyn Model,
        request: &Request<'_>,
        sink: Sink<'_>,
    ) -> Result<Reply, ModelError>;
}

/// A model whose every request is reserved in a run's journal and counts against that run's limits.
///
/// It comes from [`Context::model`](crate::Context::model) or [`Context::meter`](crate::Context::meter),
/// retries by itself, and can be the model of another harness, as a reviewer's is.
/// When a request would pass a limit, the run stops.
#[derive(Clone)]
pub struct Metered {
    pub(crate) meter: Arc<dyn Meter>,
    pub(crate) model: Arc<dyn Model>,
}

crate::debug::debug!(Metered);

#[async_trait]
impl Model for Metered {
    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        admit(
            self,
            request,
            self.meter.consult(&*self.model, request, sink),
        )
        .await
    }

    fn info(&self) -> ModelInfo {
        self.model.info()
    }

    fn secrets(&self) -> Vec<String> {
        self.meter.masker().secrets()
    }
}
