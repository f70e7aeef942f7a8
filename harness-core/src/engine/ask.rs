//! Every request to a model: reserve the worst case, ask, settle, and retry what may pass.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tracing::Instrument;

use super::{session::Session, watch::Cut};
use crate::{
    CallId, Context, Error, Limit, Live, Result, Stop,
    journal::Event,
    model::{Delta, Model, ModelError, ModelErrorKind, ModelInfo, Part, Reply, Request, Sink, Usage},
    text::shorten,
};

const MOST_RETRIES: u32 = 4;
/// A server that asks for a longer delay than this is, for this run, down.
const LONGEST_DELAY: Duration = Duration::from_secs(120);
const SOURCE_TIMEOUT: Duration = Duration::from_secs(120);

/// Why a request gave no reply.
pub(super) enum NoReply {
    Limit(Limit),
    Failed(ModelError),
    /// The run was cancelled or ran out of time.
    Cut,
    Store(Error),
}

impl Session {
    /// Asks the run's model for its next step.
    pub(super) async fn step(self: &Arc<Self>) -> Result<()> {
        // A model that is always ready must not starve the other tasks.
        tokio::task::coop::consume_budget().await;
        if !self.shared.sources.is_empty() && !Box::pin(self.show_context()).await? {
            return Ok(());
        }
        self.configure();
        if let Some(plan) = self.compaction_due()
            && !Box::pin(self.compact(plan)).await
        {
            return Ok(());
        }
        let (messages, setup, (bound, estimate), schema, mut minted) = self.read(|state| {
            let floor = if self.shared.info.may_switch { state.history.size() } else { 0 };
            let bound = (state.history.input_bound().max(floor), state.history.estimate());
            let schema = state.terms.answer_schema.clone();
            (state.history.messages.clone(), state.setup.clone(), bound, schema, state.calls.minted)
        });
        let request = Request {
            instructions: setup.as_ref().map_or("", |setup| &setup.instructions),
            tools: setup.as_ref().map_or(&[], |setup| &setup.tools),
            max_output: self.allowance(estimate),
            answer_schema: schema.as_deref(),
            run: Some(&self.run),
            memo: Some(&self.memo),
            known_bound: Some(bound),
            ..Request::new(&messages)
        };
        let outcome = self.ask(&*self.shared.model, &self.shared.info, request, None).await;
        // The history must be ours alone again before the reply is added, or it would be copied.
        drop(messages);
        match outcome {
            Ok((request, mut reply)) => {
                for part in &mut reply.parts {
                    if let Part::Call(call) = part {
                        minted += 1;
                        call.id = CallId(minted);
                    }
                }
                let cost = cost_of(&self.shared.info, &reply);
                self.record(Event::Replied { request, reply: Arc::new(reply), cost });
            }
            Err(NoReply::Limit(limit)) => self.record(Event::Stopping(Stop::Limit(limit))),
            // The fold has taken note of the size, so the next try is compacted first.
            Err(NoReply::Failed(error))
                if error.kind == ModelErrorKind::ContextOverflow && self.compaction_due().is_some() => {}
            Err(NoReply::Failed(error)) => self.record(Event::Stopping(Stop::Model(Box::new(error)))),
            Err(NoReply::Cut) => {}
            Err(NoReply::Store(error)) => return Err(error),
        }
        Ok(())
    }

    /// Asks the sources of context, once a step. `false` means that the run stopped meanwhile.
    pub(super) async fn show_context(self: &Arc<Self>) -> Result<bool> {
        if self.read(|state| state.shown_before == Some(state.step)) {
            return Ok(true);
        }
        let (cx, masker, mut excerpts) = (Context::new(self), &self.shared.masker, Vec::new());
        for source in &self.shared.sources {
            let problem = match self.watch(SOURCE_TIMEOUT, source.provide(&cx)).await {
                Ok(Ok(provided)) => {
                    excerpts.extend(provided);
                    continue;
                }
                Err(Cut::Stopped) => return Ok(false),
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

    /// Journals the instructions and the tools on offer, if they are not as the journal has them.
    pub(crate) fn configure(&self) {
        let version = self.read(|state| state.revealed.len() + state.amendments.len());
        if self.offered_at.swap(version, Relaxed) != version {
            let setup = self.setup();
            if self.read(|state| state.setup.as_deref() != Some(&setup)) {
                self.memo.clear();
                self.record(Event::Configured(Arc::new(setup)));
            }
        }
    }

    /// Returns the reply and the number of the record that reserved it. `aside` takes a tool's or verifier's deltas.
    pub(super) async fn ask(
        &self,
        model: &dyn Model,
        info: &ModelInfo,
        mut request: Request<'_>,
        mut aside: Option<Sink<'_>>,
    ) -> Result<(u64, Reply), NoReply> {
        let (input, wanted) = (request.input_bound(), request.max_output.min(info.max_output));
        for retry in 0.. {
            let reserved = self.record_if(|state| {
                if retry == 0 && state.ledger.left(Limit::Steps) == 0 {
                    return Err(Limit::Steps);
                }
                let worst = state.ledger.reserve(info, input, wanted)?;
                Ok((Event::Requested { worst, retry, aside: aside.is_some() }, (state.seq, worst.output)))
            });
            let id;
            (id, request.max_output) = reserved.map_err(NoReply::Limit)?;
            self.flush().await.map_err(NoReply::Store)?;

            let mut error = match self.attempt(model, info, &request, aside.as_deref_mut()).await {
                Ok(Ok(reply)) => return Ok((id, reply)),
                Ok(Err(error)) => error,
                Err(Cut::Panic(message)) => ModelError::new(ModelErrorKind::Other, format!("it panicked: {message}")),
                Err(_) => break,
            };
            error.message = shorten(&self.shared.masker.text(&error.message), 2000).into_owned();
            let cost = price(info, error.usage);
            self.record(Event::ModelFailed { request: id, error: Box::new(error.clone()), cost });
            if !error.retry || retry == MOST_RETRIES || error.retry_after.is_some_and(|delay| delay > LONGEST_DELAY) {
                return Err(NoReply::Failed(error));
            }
            self.queue().await.map_err(NoReply::Store)?;
            if self.back_off(retry, error.retry_after).await.is_err() {
                break;
            }
        }
        Err(NoReply::Cut)
    }

    async fn attempt(
        &self,
        model: &dyn Model,
        info: &ModelInfo,
        request: &Request<'_>,
        aside: Option<&mut (dyn FnMut(Delta<'_>) + Send + '_)>,
    ) -> Result<Result<Reply, ModelError>, Cut> {
        let (masker, mut held) = (&self.shared.masker, [String::new(), String::new()]);
        let send = |kind: usize, piece: String| {
            if let Some(live) = self.live.as_ref().filter(|_| !piece.is_empty()) {
                let _ = live.unbounded_send(if kind == 0 { Live::Text(piece) } else { Live::Reasoning(piece) });
            }
        };
        let mut to_live = |delta: Delta<'_>| {
            let (Delta::Text(piece) | Delta::Reasoning(piece)) = delta;
            let kind = usize::from(matches!(delta, Delta::Reasoning(_)));
            if self.live.as_ref().is_some_and(|live| !live.is_closed()) && self.is_callers_turn() {
                send(kind, masker.stream(&mut held[kind], piece));
            }
        };
        let reply = match aside {
            Some(sink) => model.reply(request, sink),
            None => model.reply(request, &mut to_live),
        };
        let outcome =
            self.watch(Duration::MAX, reply.instrument(tracing::info_span!("model", name = &*info.name))).await;
        // What was held back from a reply that broke off could be half of a secret.
        if matches!(outcome, Ok(Ok(_))) {
            let rests = held.iter().enumerate().rev().filter(|(_, rest)| !rest.is_empty());
            rests.for_each(|(kind, rest)| send(kind, masker.text(rest).into_owned()));
        }
        outcome
    }
}

fn price(info: &ModelInfo, usage: Option<Usage>) -> crate::Money {
    info.price.zip(usage).map(|(price, usage)| price.cost(&usage)).unwrap_or_default()
}

pub(super) fn cost_of(info: &ModelInfo, reply: &Reply) -> crate::Money {
    reply.cost.unwrap_or_else(|| price(info, reply.usage))
}
