//! Every request to a model: reserve the worst case, ask, settle, and retry what may pass.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tracing::Instrument;

use super::{compact::allowance, parts::NamedModel, session::Session, supervise::Interrupted};
use crate::{
    CallId, Context, Error, Limit, Live, Money, Result, Stop,
    journal::Event,
    mask::Masker,
    model::{
        Delta, Meter, Model, ModelError, ModelErrorKind, ModelInfo, Part, Reply, Request, Reserved,
        Sink, Usage,
    },
    unwind::catch_panic,
};

const SOURCE_TIMEOUT: Duration = Duration::from_secs(120);

/// Why a request gave no reply.
enum NoReply {
    Limit(Limit),
    Failed(ModelError),
    /// The run was cancelled or ran out of time.
    Stopped,
    Store(Error),
}

impl Session {
    /// Asks the run's model for its next step.
    pub(super) async fn step(self: &Arc<Self>) -> Result<()> {
        // A model that is always ready must not starve the other tasks.
        tokio::task::coop::consume_budget().await;
        if !self.shared.ext.sources.is_empty() && !Box::pin(self.show_context()).await? {
            return Ok(());
        }
        if !self.shared.ext.tool_sets.is_empty() && !Box::pin(self.reload_tools()).await? {
            return Ok(());
        }
        if !self.read(|state| state.orientation.is_current) && !Box::pin(self.orient()).await {
            return Ok(());
        }
        self.configure()?;
        if let Some(plan) = self.compaction_due()
            && !Box::pin(self.compact(plan)).await?
        {
            return Ok(());
        }
        self.warn_of_limits();
        let (messages, setup, options, schema) = self.read(|state| {
            (
                state.history.messages.clone(),
                state.setup.clone(),
                state.options.clone(),
                state.terms.answer_schema.clone(),
            )
        });
        let NamedModel { model, info, .. } = self.shared.model(&options);
        let mut request = Request::new(&messages);
        if let Some(setup) = &setup {
            request.instructions = &setup.instructions;
            request.tools = &setup.tools;
            request.declared_tools = &setup.declared_tools;
        }
        request.answer_schema = schema.as_deref();
        request.run = Some(&self.run);
        request.memo = Some(&self.memo);
        let mut issued = self.read(|state| {
            let floor = if info.may_switch {
                state.history.size()
            } else {
                0
            };
            request.known_bound = Some(state.history.input_bound().max(floor));
            request.max_output = allowance(info, state.history.estimate());
            state.calls.issued
        });
        options.apply(&mut request);
        let outcome = self.ask(&**model, info, request, None).await;
        // The history must be ours alone again before the reply is added, or it would be copied.
        drop(messages);
        match outcome {
            Ok((request, mut reply)) => {
                for part in &mut reply.parts {
                    if let Part::Call(call) = part {
                        issued += 1;
                        call.id = CallId(issued);
                    }
                }
                let cost = cost_of(info, &reply);
                self.record(Event::Replied {
                    request,
                    reply: Arc::new(reply),
                    cost,
                });
            }
            Err(NoReply::Limit(limit)) => self.record(Event::Stopping(Stop::Limit(limit))),
            // The fold has taken note of the size, so the next try is compacted first.
            Err(NoReply::Failed(error))
                if error.kind == ModelErrorKind::ContextOverflow
                    && self.compaction_due().is_some() => {}
            Err(NoReply::Failed(error)) if self.withdraw_images(&error) => {}
            Err(NoReply::Failed(error)) => {
                self.record(Event::Stopping(Stop::Model(Box::new(error))))
            }
            Err(NoReply::Stopped) => {}
            Err(NoReply::Store(error)) => return Err(error),
        }
        Ok(())
    }

    /// Asks the sources of context, once a step. `false` means that the run stopped meanwhile.
    pub(super) async fn show_context(self: &Arc<Self>) -> Result<bool> {
        if self.read(|state| state.shown_before == Some(state.step)) {
            return Ok(true);
        }
        let cx = Context::new(self);
        let masker = &self.shared.masker;
        let mut excerpts = Vec::new();
        for source in &self.shared.ext.sources {
            let problem = match self.supervise(SOURCE_TIMEOUT, source.provide(&cx)).await {
                Ok(Ok(provided)) => {
                    excerpts.extend(provided);
                    continue;
                }
                Err(Interrupted::Stopped) => return Ok(false),
                Ok(Err(problem)) => crate::error::explain(&*problem),
                Err(cut) => format!("a source of context {}", cut.describe(SOURCE_TIMEOUT)),
            };
            return Err(Error::Environment(masker.text(&problem).into_owned()));
        }
        if !excerpts.is_empty() {
            self.record(Event::Shown(masker.all(excerpts)));
        }
        Ok(true)
    }

    /// Returns the reply and the number of the record that reserved it. `aside` takes a tool's or verifier's deltas.
    async fn ask(
        &self,
        model: &dyn Model,
        info: &ModelInfo,
        mut request: Request<'_>,
        mut aside: Option<Sink<'_>>,
    ) -> Result<(u64, Reply), NoReply> {
        let input = request.input_bound();
        let wanted = request.max_output.min(info.max_output);
        for retry in 0.. {
            let reserved = self.record_if(|state| {
                if retry == 0 && state.ledger.left(Limit::Steps) == 0 {
                    return Err(Limit::Steps);
                }
                let worst = state.ledger.reserve(info, input, wanted)?;
                Ok((
                    Event::Requested {
                        worst,
                        retry,
                        aside: aside.is_some(),
                    },
                    (state.seq, worst.output),
                ))
            });
            let id;
            (id, request.max_output) = reserved.map_err(NoReply::Limit)?;
            self.flush().await.map_err(NoReply::Store)?;

            let mut error = match self
                .attempt(model, info, &request, aside.as_deref_mut())
                .await
            {
                Ok(Ok(reply)) => return Ok((id, reply)),
                Ok(Err(error)) => error,
                Err(Interrupted::Panic(message)) => {
                    ModelError::new(ModelErrorKind::Other, format!("it panicked: {message}"))
                }
                Err(_) => break,
            };
            error.message = self.shared.masker.within(&error.message, 2000);
            let cost = price(info, error.usage);
            self.record(Event::ModelFailed {
                request: id,
                error: Box::new(error.clone()),
                cost,
            });
            let Some(delay) = self.retry_delay(&error, retry) else {
                return Err(NoReply::Failed(error));
            };
            self.queue().await.map_err(NoReply::Store)?;
            if self.sleep(delay).await.is_err() {
                break;
            }
        }
        Err(NoReply::Stopped)
    }

    /// The retry policy is not asked about a request that is too long, which is compacted, or that a parent run stopped.
    fn retry_delay(&self, error: &ModelError, retries: u32) -> Option<Duration> {
        if matches!(
            error.kind,
            ModelErrorKind::ContextOverflow | ModelErrorKind::Stopped
        ) {
            return None;
        }
        catch_panic(|| self.shared.retry_policy.model(error, retries))?
    }

    async fn attempt(
        &self,
        model: &dyn Model,
        info: &ModelInfo,
        request: &Request<'_>,
        aside: Option<&mut (dyn FnMut(Delta<'_>) + Send + '_)>,
    ) -> Result<Result<Reply, ModelError>, Interrupted> {
        let masker = &self.shared.masker;
        let mut held = [String::new(), String::new()];
        let send = |kind: usize, piece: String| {
            if let Some(live) = self.live.as_ref().filter(|_| !piece.is_empty()) {
                let _ = live.unbounded_send(if kind == 0 {
                    Live::Text(piece)
                } else {
                    Live::Reasoning(piece)
                });
            }
        };
        let mut to_live = |delta: Delta<'_>| {
            let (Delta::Text(piece) | Delta::Reasoning(piece)) = delta;
            let kind = usize::from(matches!(delta, Delta::Reasoning(_)));
            let is_watched =
                self.live.as_ref().is_some_and(|live| !live.is_closed()) && self.is_callers_turn();
            if is_watched && !self.shared.guards_answers() {
                send(kind, masker.stream(&mut held[kind], piece));
            }
        };
        let reply = match aside {
            Some(sink) => model.reply(request, sink),
            None => model.reply(request, &mut to_live),
        };
        let price = info
            .price
            .filter(|_| self.read(|state| state.ledger.limits_money()));
        let reply = Reserved::new(request, price, masker.clone()).enforce(reply);
        let outcome = self
            .supervise(
                Duration::MAX,
                reply.instrument(tracing::info_span!("model", name = &*info.name)),
            )
            .await;
        // What was held back from a reply that broke off could be half of a secret.
        if matches!(outcome, Ok(Ok(_))) {
            let rests = held
                .iter()
                .enumerate()
                .rev()
                .filter(|(_, rest)| !rest.is_empty());
            rests.for_each(|(kind, rest)| send(kind, masker.text(rest).into_owned()));
        }
        outcome
    }
}

#[async_trait]
impl Meter for Session {
    fn masker(&self) -> &Masker {
        &self.shared.masker
    }

    async fn consult(
        &self,
        model: &dyn Model,
        request: &Request<'_>,
        sink: Sink<'_>,
    ) -> Result<Reply, ModelError> {
        let info = model.info();
        let stopped =
            |why: &dyn std::fmt::Display| ModelError::new(ModelErrorKind::Stopped, why.to_string());
        if info.price.is_none() && self.read(|state| state.ledger.limits_money()) {
            return Err(stopped(&format_args!(
                "the run has a money limit, and `{}` has no known price",
                info.name
            )));
        }
        // A child run has masked its request as the text entered. One that a tool put together has not been.
        let mut request = *request;
        let instructions;
        let messages: Vec<_>;
        if request.known_bound.is_none() {
            instructions = self.masker().text(request.instructions);
            messages = request
                .messages
                .iter()
                .map(|message| message.masked(self.masker()))
                .collect();
            request.instructions = &instructions;
            request.messages = &messages;
        }
        match self.ask(model, &info, request, Some(sink)).await {
            Ok((request, reply)) => {
                let cost = cost_of(&info, &reply);
                self.record(Event::Consulted {
                    request,
                    model: info.name,
                    usage: reply.usage,
                    cost,
                });
                Ok(reply)
            }
            Err(NoReply::Limit(limit)) => {
                self.stop(Stop::Limit(limit));
                Err(stopped(&limit))
            }
            Err(NoReply::Failed(error)) => Err(ModelError {
                retry: false,
                ..error
            }),
            Err(NoReply::Stopped) => Err(stopped(&"it was cancelled or ran out of time")),
            Err(NoReply::Store(error)) => Err(stopped(&error)),
        }
    }
}

fn price(info: &ModelInfo, usage: Option<Usage>) -> Money {
    info.price
        .zip(usage)
        .map(|(price, usage)| price.cost(&usage))
        .unwrap_or_default()
}

fn cost_of(info: &ModelInfo, reply: &Reply) -> Money {
    reply.cost.unwrap_or_else(|| price(info, reply.usage))
}
