use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures::{FutureExt, Stream, StreamExt, channel::mpsc::UnboundedReceiver, future::BoxFuture};
use serde::Serialize;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::{
    CallId, Error, Money, Pending, Prompt, Receipt, Result, RunId, Status,
    journal::{CallEnd, Event},
    model::{Call, Usage},
    text::{printable, shorten},
    verify::Evidence,
};

/// Something that just happened in a run, with secrets masked. It serializes for sending to a browser.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", content = "data", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Live {
    /// A piece of the model's text. With an [answer guard](crate::Builder::guard_answers), it is a whole answer that
    /// the guard has cleared, and no other text or reasoning is streamed.
    Text(String),
    /// A piece of the model's reasoning.
    Reasoning(String),
    /// A request to a model was answered.
    Spent {
        /// What the provider counted.
        usage: Usage,
        /// What it cost.
        cost: Money,
    },
    /// A request or a call failed. If it was a request, the text streamed since the last reply is void.
    Failed {
        /// The call, or `None` for a request to a model.
        call: Option<CallId>,
        /// Why.
        reason: String,
    },
    /// The model proposed a call.
    Call(Call),
    /// A call has its result, or was refused.
    Result(Box<CallEnd>),
    /// A check gave its verdict.
    Verdict(Arc<Evidence>),
    /// The model's last reply was not accepted as its answer, as when a check refutes it. The text that was streamed
    /// for that reply is void.
    AnswerVoided,
    /// The run was [rolled back](crate::strategy::Move::RollBack): its changes to files are undone, and the model starts
    /// afresh.
    FreshStart,
    /// A person is needed.
    Asked(Arc<Pending>),
    /// A turn ended, or waits.
    Ended(Status),
}

impl Live {
    /// A call, result, verdict, failure or fresh start in a few words, safe to print. Other events have none.
    pub fn summary(&self) -> Option<String> {
        let text = match self {
            Self::Call(call) => format!("call   {} {}", call.name, call.arguments),
            Self::Result(result) => format!("result {}", result.content.text),
            Self::Verdict(check) => format!("check  {}: {}", check.name, check.verdict),
            Self::Failed { reason, .. } => format!("failed {reason}"),
            Self::FreshStart => {
                "undo   the attempt failed, so its changes are undone and the model starts afresh"
                    .into()
            }
            _ => return None,
        };
        // The indent keeps a later line from passing for an event.
        Some(printable(&shorten(text.trim_end(), 500)).replace('\n', "\n       "))
    }

    /// Like [`of`](Self::of), for a record whose text nobody streamed to this watcher.
    pub(crate) fn retold(event: &Event, is_guarded: bool, mut send: impl FnMut(Self)) {
        if let Event::Replied { reply, .. } = event
            && !is_guarded
            && !reply.joined_text().is_empty()
        {
            send(Self::Text(reply.joined_text().into()));
        }
        Self::of(event, is_guarded, send);
    }

    /// When answers are guarded, the only text on the stream is each answer that the guards have cleared.
    pub(crate) fn of(event: &Event, is_guarded: bool, mut send: impl FnMut(Self)) {
        match event {
            Event::Claimed { answer } if is_guarded => send(Self::Text(answer.to_string())),
            Event::Replied { reply, cost, .. } => {
                send(Self::Spent {
                    usage: reply.usage.unwrap_or_default(),
                    cost: *cost,
                });
                reply
                    .calls()
                    .for_each(|call| send(Self::Call(call.clone())));
            }
            Event::Consulted { usage, cost, .. } => send(Self::Spent {
                usage: usage.unwrap_or_default(),
                cost: *cost,
            }),
            Event::ModelFailed { error, .. } => send(Self::Failed {
                call: None,
                reason: error.to_string(),
            }),
            Event::CallRetried { call, reason, .. } => send(Self::Failed {
                call: Some(*call),
                reason: reason.clone(),
            }),
            Event::CallFinished(end) => {
                send(Self::Result(Box::new(CallEnd {
                    whole: None,
                    kept: Default::default(),
                    ..(**end).clone()
                })));
            }
            Event::Checked(evidence) => {
                send(Self::Verdict(evidence.clone()));
                if evidence.refutes {
                    send(Self::AnswerVoided);
                }
            }
            Event::FeedbackSent {
                prompt:
                    Prompt::InvalidAnswer | Prompt::CutOff | Prompt::CallAsText | Prompt::CallRequired,
                ..
            } => send(Self::AnswerVoided),
            Event::FeedbackSent {
                prompt: Prompt::FreshStart,
                ..
            } => send(Self::FreshStart),
            Event::Asked { request, .. } => send(Self::Asked(request.clone())),
            Event::Ended(status) => send(Self::Ended(*status)),
            _ => {}
        }
    }
}

/// A run that goes on in the background: a `Stream` of [`Live`] events, to be awaited for its receipt.
///
/// Dropping the handle lets the run go on unwatched.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// use harness_core::{Harness, Live, testing::Scripted};
///
/// let harness = Harness::builder(Scripted::new(["Hello there"])).build()?;
/// let mut run = harness.run("Say hello").spawn().await?;
/// while let Some(event) = run.next_event().await {
///     if let Live::Text(piece) = event {
///         print!("{piece}");
///     }
/// }
/// assert_eq!(run.await?.answer(), Some("Hello there"));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct RunHandle {
    pub(crate) run: RunId,
    pub(crate) cancel: Cancel,
    pub(crate) events: UnboundedReceiver<Live>,
    pub(crate) task: JoinHandle<Result<Receipt>>,
}

impl RunHandle {
    /// The run's id.
    pub fn id(&self) -> &RunId {
        &self.run
    }

    /// Stops the run at once. It ends `stopped`, and can be resumed.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// A way to cancel the run from elsewhere.
    pub fn canceller(&self) -> Cancel {
        self.cancel.clone()
    }

    /// The next event, or `None` once the run has returned.
    pub async fn next_event(&mut self) -> Option<Live> {
        self.events.next().await
    }
}

impl Stream for RunHandle {
    type Item = Live;
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Live>> {
        self.events.poll_next_unpin(cx)
    }
}

impl IntoFuture for RunHandle {
    type Output = Result<Receipt>;
    type IntoFuture = BoxFuture<'static, Result<Receipt>>;
    fn into_future(self) -> Self::IntoFuture {
        let lost = |error| {
            Err(Error::Environment(format!(
                "the run's task ended early: {error}"
            )))
        };
        self.task
            .map(move |joined| joined.unwrap_or_else(lost))
            .boxed()
    }
}

/// Cancels one background run.
#[derive(Clone, Debug)]
pub struct Cancel(pub(crate) CancellationToken);

impl Cancel {
    /// Stops the run at once. It ends `stopped`, and can be resumed.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}
