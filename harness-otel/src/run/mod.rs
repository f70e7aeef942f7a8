//! One run's records, folded into spans.

mod step;

use std::{collections::BTreeMap, sync::Arc};

use harness_core::{
    Answer, CallId, Contract, RequestId, RunId, Status, Stop,
    journal::{Event, Record, Start},
    model::Reply,
    store::Mail,
    verify::Outcome,
};

use crate::{
    TRACEPARENT,
    content::{self, NewMessages},
    names::*,
    span::{Kind, ParentContext, Span, span_id, trace_id},
};

/// Identifies a span that a later record will end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Open {
    Request(u64),
    Call(CallId),
    Check,
    Wait(RequestId),
}

pub(crate) struct Run {
    id: RunId,
    pub parent: Option<RunId>,
    nonce: Arc<str>,
    /// The kind of each criterion. After an amendment, those that context sources added are not listed.
    kinds: Vec<String>,
    model: Arc<str>,
    step: u64,
    /// `None` unless content is sent.
    new_messages: Option<NewMessages>,
    /// The tool and arguments of each call that has no result yet.
    calls: BTreeMap<CallId, (Arc<str>, Option<String>)>,
    turn: Option<Span>,
    /// Whether the turn's span has children. Once it has, its trace can no longer change.
    has_children: bool,
    /// The parent of the next turn. Without one, the turn starts a new trace.
    pub next_parent: Option<ParentContext>,
    open: BTreeMap<Open, Span>,
    done: Vec<Span>,
    /// Whether the records are a fork's copies, whose spans belong to the run that they came from.
    is_replaying_fork: bool,
    /// The sub-agents that are waiting for a model.
    pub requesting: Vec<RunId>,
    pub at: u64,
}

impl Run {
    pub(crate) fn new(id: &RunId, start: &Start, content: bool) -> Self {
        Self {
            id: id.clone(),
            parent: start.parent.clone(),
            nonce: start.nonce.clone(),
            kinds: kinds(&start.contract),
            model: "".into(),
            step: 0,
            new_messages: content.then(NewMessages::default),
            calls: BTreeMap::new(),
            turn: None,
            has_children: false,
            next_parent: None,
            open: BTreeMap::new(),
            done: Vec::new(),
            is_replaying_fork: start.run != *id,
            requesting: Vec::new(),
            at: 0,
        }
    }

    pub(crate) fn is_in_a_turn(&self) -> bool {
        self.turn.is_some()
    }

    pub(crate) fn is_requesting(&self) -> bool {
        matches!(self.open.first_key_value(), Some((Open::Request(_), _)))
    }

    /// The context for the spans of a run that this one started.
    pub(crate) fn context_for(&self, child: &RunId) -> Option<ParentContext> {
        // A sub-agent's id is its call's idempotency key, which is also the key of that call's span.
        let of_a_call = child.as_str().starts_with(&*self.nonce);
        self.innermost().map(|context| {
            if of_a_call {
                ParentContext {
                    parent: Some(span_id(child.as_str())),
                    ..context
                }
            } else {
                context
            }
        })
    }

    /// The context of the check or call in progress if there is exactly one, and otherwise of the turn.
    fn innermost(&self) -> Option<ParentContext> {
        let mut active = self
            .open
            .values()
            .filter(|span| matches!(span.kind, Kind::Call | Kind::Check));
        active
            .next()
            .filter(|_| active.next().is_none())
            .or(self.turn.as_ref())
            .map(Span::child_context)
    }

    /// Returns the spans that end with this record.
    pub(crate) fn apply(&mut self, record: &Record) -> Vec<Span> {
        if let Event::Resumed { .. } = record.event {
            // Requests and checks ended with the previous owner. Calls and waits continue.
            self.abandon(|open| matches!(open, Open::Request(_) | Open::Check));
        }
        self.at = record.at;
        self.follow(record);
        self.new_messages
            .iter_mut()
            .for_each(|new_messages| new_messages.observe(&record.event));
        let done = std::mem::take(&mut self.done);
        if self.is_replaying_fork {
            Vec::new()
        } else {
            done
        }
    }

    fn follow(&mut self, &Record { seq, at, ref event }: &Record) -> Option<()> {
        let content = self.new_messages.is_some();
        match event {
            Event::Started(start) => {
                self.begin_turn(seq).set(
                    INPUT,
                    content.then(|| content::objective(&start.contract.objective)),
                );
            }
            Event::TurnStarted | Event::Reopened => _ = self.begin_turn(seq),
            Event::Forked { run, nonce, .. } => {
                self.nonce = nonce.clone();
                self.is_replaying_fork = *run != self.id;
                self.open.clear();
                self.begin_turn(seq).event(at, "forked");
            }
            Event::Noted { key, value } if key == TRACEPARENT => {
                let context = ParentContext::parse(value.as_str()?)?;
                match &mut self.turn {
                    Some(turn) if !self.has_children => turn.context = context,
                    Some(_) => {}
                    None => self.next_parent = Some(context),
                }
            }
            Event::Configured(setup) => self.model = setup.model.clone(),
            Event::Resumed { .. } => self.turn.as_mut()?.event(at, "resumed"),
            Event::Compacted(_) => self.turn.as_mut()?.event(at, "compacted"),
            Event::Claimed { answer, .. } => {
                self.turn.as_mut()?.set(
                    OUTPUT,
                    content.then(|| content::reply(&Reply::text(&**answer))),
                );
            }
            Event::Stopping(stop) => self
                .turn
                .as_mut()?
                .fail(error_type(stop), content.then_some(stop)),
            Event::Ended(Status::Waiting) => {}
            Event::Ended(status) => self.end_turn(*status),

            Event::Requested {
                worst,
                retry,
                aside,
                ..
            } => {
                self.begin_request(seq, *aside)?
                    .set(MAX_TOKENS, worst.output)
                    .set(RETRY, Some(retry).filter(|n| **n > 0));
            }
            Event::Replied {
                request,
                reply,
                cost,
                ..
            } => self.end_reply(*request, reply, *cost)?,
            Event::Consulted {
                request,
                model,
                usage,
                cost,
                ..
            } => {
                step::name_model(self.end_request(*request, *usage, *cost)?, model);
            }
            Event::ModelFailed {
                request,
                error,
                cost,
                ..
            } => {
                self.end_request(*request, error.usage, *cost)?
                    .fail(error.kind, content.then_some(&error.message));
            }

            Event::CallStarted { call, risk, .. } => _ = self.call(*call)?.set(RISK, risk),
            Event::CallInterrupted { call, .. } => self.call(*call)?.event(at, "interrupted"),
            Event::CallRetried { call, .. } => self.call(*call)?.event(at, "retried"),
            Event::CallFinished(end) => self.end_call(end)?,

            Event::CheckStarted(index) => {
                let kind = self
                    .kinds
                    .get(*index)
                    .map_or("other", String::as_str)
                    .to_owned();
                let span = self.begin(Open::Check, Kind::Check, seq, format!("check {kind}"))?;
                span.set(CHECK_NAME, kind).set(CRITERION, index + 1);
            }
            Event::Checked(found) => {
                let span = self.end(Open::Check)?;
                let verdict = &found.verdict;
                span.set(CHECK_OUTCOME, verdict.outcome)
                    .set(OCCASION, found.pass);
                span.set(
                    EVIDENCE,
                    content
                        .then(|| content::clip(&format!("{}: {}", found.name, verdict.evidence))),
                );
                // Before any work, a check is expected to fail.
                if verdict.outcome != Outcome::Pass
                    && found.pass != harness_core::verify::Pass::Start
                {
                    span.fail(verdict.outcome, content.then_some(&verdict.evidence));
                }
            }

            Event::Asked { request, .. } => {
                self.end(Open::Check)
                    .map(|check| check.set(CHECK_OUTCOME, Outcome::Waiting));
                let name = format!("wait {:?}", request.kind).to_lowercase();
                self.begin(Open::Wait(request.id), Kind::Wait, seq, name)?
                    .set(CALL_ID, request.call.map(|id| id.to_string()));
            }
            Event::Received { mail, .. } => match &**mail {
                Mail::Amend(amendment) => self.kinds = kinds(&amendment.contract),
                Mail::Answer(request, signed) => {
                    self.end(Open::Wait(*request))?
                        .set(ANSWER, answer_label(&signed.answer));
                    self.kinds = kinds(&signed.amendment.as_ref()?.contract);
                }
                _ => {}
            },
            _ => {}
        }
        Some(())
    }

    fn begin_turn(&mut self, seq: u64) -> &mut Span {
        let key = format!("{}/{seq}", self.nonce);
        let context = self.next_parent.take().unwrap_or(ParentContext {
            trace: trace_id(&key),
            parent: None,
        });
        let mut turn = Span::new(Kind::Turn, context, &key, INVOKE_AGENT.into(), self.at);
        turn.set(OPERATION, INVOKE_AGENT).set(RUN, &self.id).counted = self.parent.is_none();
        self.has_children = false;
        self.turn.insert(turn)
    }

    fn end_turn(&mut self, status: Status) {
        self.abandon(|_| true);
        let Some(mut turn) = self.turn.take() else {
            return;
        };
        if status != Status::Stopped {
            // The closing checks of a run that was being stopped can still prove it.
            turn.attributes.remove(ERROR);
        }
        turn.set(STATUS, status)
            .set(PROVIDER, provider_and_model(&self.model).0);
        self.finish(turn);
    }

    fn begin(&mut self, open: Open, kind: Kind, seq: u64, name: String) -> Option<&mut Span> {
        let key = match open {
            Open::Call(call) => format!("{}-{call}", self.nonce),
            _ => format!("{}/{seq}", self.nonce),
        };
        let mut span = Span::new(
            kind,
            self.turn.as_ref()?.child_context(),
            &key,
            name,
            self.at,
        );
        span.set(STEP, self.step);
        self.has_children = true;
        self.abandon(|other| other == open);
        Some(self.open.entry(open).or_insert(span))
    }

    fn end(&mut self, open: Open) -> Option<&mut Span> {
        let span = self.open.remove(&open)?;
        self.finish(span);
        self.done.last_mut()
    }

    fn finish(&mut self, mut span: Span) {
        span.set(CONVERSATION, self.parent.is_none().then_some(&self.id))
            .end = self.at;
        self.done.push(span);
    }

    fn abandon(&mut self, which: impl Fn(Open) -> bool) {
        for open in self
            .open
            .keys()
            .copied()
            .filter(|open| which(*open))
            .collect::<Vec<_>>()
        {
            if let Some(span) = self.end(open).filter(|span| span.kind != Kind::Wait) {
                span.fail("unfinished", None::<&str>);
            }
        }
    }
}

fn kinds(contract: &Contract) -> Vec<String> {
    contract
        .done_when
        .iter()
        .map(|criterion| criterion.kind().into())
        .collect()
}

fn error_type(stop: &Stop) -> String {
    match stop {
        Stop::Limit(limit) => format!("limit_{limit:?}").to_lowercase(),
        Stop::Loop => "loop".into(),
        Stop::Blocked(_) => "blocked".into(),
        Stop::Strategy(_) => "strategy".into(),
        Stop::Cancelled => "cancelled".into(),
        Stop::Model(_) => "model".into(),
        _ => "_OTHER".into(),
    }
}

fn answer_label(answer: &Answer) -> &'static str {
    match answer {
        Answer::Approve | Answer::ApproveWith(_) => "approved",
        Answer::Reject(_) => "rejected",
        _ => "answered",
    }
}
