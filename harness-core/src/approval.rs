//! What a run asks of a person, and how it is answered.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Amendment, CallId, RequestId, RunId, text::printable};

/// Something that a run cannot go on without.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pending {
    /// The run that waits.
    pub run: RunId,
    /// What to pass to [`Harness::answer`](crate::Harness::answer).
    pub id: RequestId,
    /// What sort of answer is needed.
    pub kind: Need,
    /// The name of the tool or criterion.
    pub subject: Arc<str>,
    /// The call, if it is about one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<CallId>,
    /// The call's exact arguments.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub arguments: Value,
    /// Why a person is needed, or the question itself.
    pub reason: String,
    /// What will happen, such as a diff or a command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
    /// The sub-agent's run and request, if this run only passes the request on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<(RunId, RequestId)>,
}

/// The sorts of answer that a run can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Need {
    /// May this call run? Takes `Approve`, `ApproveWith` or `Reject`.
    Approval,
    /// The model or a tool has a question. Takes `Reply`, `Approve` or `Reject`.
    Question,
    /// A tool or a hook needs a yes or a no. Takes `Approve` or `Reject`.
    Consent,
    /// Did this interrupted call take effect? Takes `Happened` or `DidNotHappen`.
    Outcome,
    /// A check needs a person. Takes `Approve`, `Reject` or `Reply`.
    Review,
    /// A tool waits for an outside event, such as a webhook. No approver is asked. Takes `Reply` or `Reject`.
    Event,
}

/// What a person said.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// use harness_core::{Answer, Harness, Status, model::Reply, testing::Scripted, tool};
///
/// let model = Scripted::new([Reply::call("deploy", "{}"), Reply::text("Deployed.")]);
/// let harness = Harness::builder(model).tool(tool("deploy", "Deploy the site", |(): ()| async {})).build()?;
/// let receipt = harness.run("Deploy").await?;
/// assert_eq!(receipt.status(), Status::Waiting);
///
/// harness.answer(receipt.run(), receipt.waiting_for()[0].id, Answer::Approve.by("operations")).await?;
/// assert_eq!(harness.resume(receipt.run()).await?.answer(), Some("Deployed."));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// Yes: once, and for exactly these arguments, this preview and the tool as it is defined now.
    Approve,
    /// Yes, with these arguments in place of the model's. They are validated and judged by policy afresh.
    ApproveWith(Value),
    /// No, for this reason, which the model is given.
    Reject(String),
    /// The answer to a question.
    Reply(String),
    /// The interrupted call took effect, so it does not run again.
    Happened,
    /// The interrupted call did not take effect, so it may run again.
    DidNotHappen,
}

impl Answer {
    /// No, for this reason.
    pub fn reject(reason: impl Into<String>) -> Self {
        Self::Reject(reason.into())
    }

    /// The answer to a question.
    pub fn reply(text: impl Into<String>) -> Self {
        Self::Reply(text.into())
    }

    /// Names who answered, for the journal.
    pub fn by(self, who: impl Into<String>) -> Signed {
        Signed {
            by: Some(who.into()),
            ..self.into()
        }
    }

    /// Amends the run's contract along with this answer, such as when the model has escalated a check that is wrong.
    pub fn amending(self, amendment: impl Into<Amendment>) -> Signed {
        Signed::from(self).amending(amendment)
    }
}

/// An answer, and who gave it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Signed {
    /// What was said.
    pub answer: Answer,
    /// Who said it, as the application names them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// The contract that the run has from this answer on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amendment: Option<Box<Amendment>>,
}

impl Signed {
    /// Amends the run's contract along with this answer.
    pub fn amending(self, amendment: impl Into<Amendment>) -> Self {
        Self {
            amendment: Some(Box::new(amendment.into())),
            ..self
        }
    }
}

impl From<Answer> for Signed {
    fn from(answer: Answer) -> Self {
        Self {
            answer,
            by: None,
            amendment: None,
        }
    }
}

impl Need {
    /// Whether `answer` is of a sort that this need takes.
    pub fn takes(self, answer: &Answer) -> bool {
        match answer {
            Answer::Approve => !matches!(self, Self::Outcome | Self::Event),
            Answer::Reject(_) => self != Self::Outcome,
            Answer::ApproveWith(_) => self == Self::Approval,
            Answer::Reply(_) => matches!(self, Self::Question | Self::Review | Self::Event),
            Answer::Happened | Answer::DidNotHappen => self == Self::Outcome,
        }
    }

    pub(crate) fn options(self) -> &'static str {
        match self {
            Self::Approval => "approve it, approve it with other arguments, or reject it",
            Self::Question | Self::Review => "reply to it, approve it or reject it",
            Self::Consent => "approve it or reject it",
            Self::Event => "reply with the event, or reject it",
            Self::Outcome => "say that it happened or that it did not",
        }
    }
}

impl fmt::Display for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            id,
            subject,
            arguments,
            reason,
            ..
        } = self;
        let mut text = match self.kind {
            Need::Approval | Need::Consent => {
                format!("[{id}] approve {subject} {arguments}: {reason}")
            }
            Need::Question => format!("[{id}] answer {subject}: {reason}"),
            Need::Outcome => format!("[{id}] say whether {subject} {arguments} happened: {reason}"),
            Need::Event => format!("[{id}] report an event to {subject}: {reason}"),
            Need::Review => format!("[{id}] review {subject}: {reason}"),
        };
        text.extend(self.preview.iter().flat_map(|preview| ["\n", preview]));
        f.write_str(&printable(&text))
    }
}

/// Who refuses requests in an [unattended](crate::Builder::unattended) harness. Such a refusal is nobody's judgement.
pub const UNATTENDED: &str = "--unattended";

/// Answers requests inside the process, so that the run need not return `waiting`.
///
/// Silence is never yes: on `None`, a panic, a timeout or an answer of the wrong sort, the run waits.
/// Time spent here does not count against the time limit. Any async closure over a [`Pending`] is an approver.
///
/// ```
/// use harness_core::{Answer, Pending};
/// let nobody_home = |_: Pending| async { Some(Answer::reject("nobody is here to approve it").by("ci")) };
/// # harness_core::testing::builder().approver(nobody_home);
/// ```
#[async_trait]
pub trait Approver: Send + Sync + 'static {
    /// Answers the request, or leaves it pending.
    async fn answer(&self, request: Pending) -> Option<Signed>;
}

#[async_trait]
impl<F, Fut, A> Approver for F
where
    F: Fn(Pending) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Option<A>> + Send,
    A: Into<Signed>,
{
    async fn answer(&self, request: Pending) -> Option<Signed> {
        self(request).await.map(Into::into)
    }
}
