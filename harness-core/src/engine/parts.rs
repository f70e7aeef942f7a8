//! The parts that a harness is made of, which all its runs share.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::Arc,
    time::Duration,
};

use serde_json::Value;

use super::{registry, session::Session};
use crate::{
    Approver, BoxError, Context, Error, Guard, Limits, Model, Policy, RequestOptions, Result,
    RetryPolicy, Risk, RunId, StateStore, Strategy,
    compaction::{Compaction, Compactor},
    journal::Start,
    mask::Masker,
    model::ModelInfo,
    prompts::Prompts,
    source::ContextSource,
    tool::{Hook, ToolSet},
    tracer::Feed,
    workspace::Workspace,
};

pub(crate) type Workspaces =
    Arc<dyn Fn(&RunId, &Value) -> Result<Arc<dyn Workspace>> + Send + Sync>;
pub(crate) type RequestHook =
    Arc<dyn Fn(&mut RequestOptions, &Context) -> Result<(), BoxError> + Send + Sync>;

/// The parts that the builder collects, and that need no checking.
#[derive(Clone, Default)]
pub(crate) struct Extensions {
    pub(crate) policies: Vec<Arc<dyn Policy>>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) sources: Vec<Arc<dyn ContextSource>>,
    pub(crate) tool_sets: Vec<Arc<dyn ToolSet>>,
    pub(crate) request_hooks: Vec<RequestHook>,
    pub(crate) strategies: Vec<Arc<dyn Strategy>>,
    pub(crate) message_guards: Vec<Arc<dyn Guard>>,
    pub(crate) answer_guards: Vec<Arc<dyn Guard>>,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) compactor: Option<Arc<dyn Compactor>>,
    pub(crate) workspaces: Option<Workspaces>,
    pub(crate) states: HashMap<TypeId, Arc<dyn Any + Send + Sync>>,
}

#[derive(Clone)]
pub(crate) struct Shared {
    /// The main model, then those that a request can choose by name.
    pub(crate) models: Vec<NamedModel>,
    pub(crate) tools: Arc<registry::Tools>,
    pub(crate) has_own_tools: bool,
    pub(crate) verifiers: Arc<registry::Verifiers>,
    pub(crate) ext: Extensions,
    pub(crate) retry_policy: Arc<dyn RetryPolicy>,
    pub(crate) tracers: Vec<Feed>,
    pub(crate) approver_timeout: Duration,
    pub(crate) store: Arc<dyn StateStore>,
    pub(crate) instructions: String,
    pub(crate) prompts: Prompts,
    pub(crate) masker: Arc<Masker>,
    pub(crate) result_bytes: usize,
    pub(crate) page_bytes: usize,
    pub(crate) compaction: Compaction,
    pub(crate) limits: Limits,
    pub(crate) totals: Limits,
    /// The run that this harness's runs are children of.
    pub(crate) parent: Option<Arc<Session>>,
    /// The risk of the parent's call, if it is a call that starts them.
    pub(crate) parent_risk: Option<Risk>,
}

#[derive(Clone)]
pub(crate) struct NamedModel {
    pub(crate) name: Option<String>,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) info: ModelInfo,
}

impl Shared {
    /// The model that `options` choose. A name that a deploy has removed means the main model until they are set again.
    pub(crate) fn model(&self, options: &RequestOptions) -> &NamedModel {
        self.models
            .iter()
            .find(|model| model.name == options.model)
            .unwrap_or(&self.models[0])
    }

    pub(crate) fn check_price(&self, limits: &[Limits]) -> Result<()> {
        match self.models.iter().find(|model| model.info.price.is_none()) {
            Some(NamedModel { info, .. }) if limits.iter().any(|limits| limits.cost.is_some()) => {
                Err(Error::Invalid(format!(
                    "a money limit needs a price, and none is known for `{}`: give the model its `price`",
                    info.name
                )))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn open_workspace(&self, start: &Start) -> Result<Option<Arc<dyn Workspace>>> {
        self.ext
            .workspaces
            .as_ref()
            .map(|open| open(&start.run, &start.caller))
            .transpose()
    }

    /// The parts for one run, with the secrets of its workspace learned.
    pub(crate) async fn for_run_in(
        self: &Arc<Self>,
        workspace: Option<&Arc<dyn Workspace>>,
    ) -> Result<Arc<Self>> {
        let shared = self.for_run(workspace.is_some());
        if let Some(workspace) = workspace {
            shared.learn_secrets(&**workspace).await?;
        }
        Ok(shared)
    }

    /// The parts for one run. What its masker learns from its workspace or its tool sets, no other run's does.
    pub(crate) fn for_run(self: &Arc<Self>, has_workspace: bool) -> Arc<Self> {
        if !has_workspace && self.ext.tool_sets.is_empty() {
            return self.clone();
        }
        Arc::new(Self {
            masker: Arc::new(self.masker.fork()),
            ..Self::clone(self)
        })
    }
}
