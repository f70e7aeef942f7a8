use std::sync::Arc;

use crate::{
    Answer, Builder, Context, Criterion, Decision, Error, Limits, Pending, Receipt, Result, Run,
    Verdict,
    approval::Need,
    engine::session::{Owner, Session},
    harness::open::Opened,
    journal::{Event, Mail},
    model::{Image, Reply},
    state::{
        Phase,
        calls::{Calls, Progress},
        next::Action,
    },
    tool::Failure,
    verify::Pass,
};

/// A real run in which the test plays the model. Use it when a tool or verifier needs a workspace,
/// application state or a caller. Its methods panic if the harness is set up wrongly.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// use harness_core::{Context, testing::{self, Kit}, tool_with};
///
/// let read = tool_with("read", "", |(): (), cx: Context| async move { cx.state::<u32>().map(|n| *n) });
/// let kit = Kit::new(testing::builder().state(7u32).tool(read)).await;
/// assert_eq!(kit.call("read", "{}").await.text, "7");
/// # }
/// ```
pub struct Kit(Owner);

crate::debug::debug!(Kit);

/// What came of [`Kit::call`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Called {
    /// What the model would read.
    pub text: String,
    /// What the model would see.
    pub images: Vec<Image>,
    /// Why the call failed or was refused, if it was.
    pub failure: Option<Failure>,
    /// What a person was asked. The kit grants an approval; after any other request the call has no result.
    pub asked: Option<Pending>,
}

#[track_caller]
fn must<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| panic!("{error}"))
}

impl Kit {
    /// Opens a run with no limits on this harness.
    pub async fn new(builder: Builder) -> Self {
        Self::of(must(builder.build()).run("Test").limits(Limits::none())).await
    }

    /// Opens this run, with its contract and caller, and takes it up to the model's first step.
    pub async fn of(mut run: Run) -> Self {
        run.options.is_scripted = true;
        let Opened::Owned(owner, _) = must(run.harness.open(run.task, run.options).await) else {
            panic!("the run is over")
        };
        while owner.0.read(|state| matches!(state.phase, Phase::Opening))
            && owner.0.next() != Action::Idle
        {
            must(owner.0.act(owner.0.next()).await);
        }
        must(owner.0.configure());
        must(owner.0.flush().await);
        Self(owner)
    }

    fn session(&self) -> &Arc<Session> {
        &self.0.0
    }

    /// Offers the tools as the next step would.
    async fn offer(&self) {
        must(self.session().reload_tools().await);
        must(self.session().configure());
    }

    /// Makes a call as the model would, with arguments as JSON or raw text. On-demand tools count as revealed.
    pub async fn call(&self, tool: &str, args: impl ToString) -> Called {
        self.offer().await;
        let session = self.session();
        let id = session.propose(tool, args);
        let mut called = Called::default();
        loop {
            match (
                session.next(),
                session.read(|state| state.calls.get(id).map(|slot| slot.progress.clone())),
            ) {
                (action @ (Action::Observe | Action::Calls), _) => must(session.act(action).await),
                (_, Some(Progress::Waiting(request))) => {
                    called.asked = Some(Pending::clone(&request));
                    if request.kind != Need::Approval {
                        break;
                    }
                    let approval = Mail::Answer(request.id, Answer::Approve.by("the test kit"));
                    must(
                        session
                            .shared
                            .store
                            .post(&session.run, approval)
                            .await
                            .map_err(Into::into),
                    );
                    must(session.receive().await);
                }
                (_, Some(Progress::Done(result))) => {
                    called.text = result.content.text.to_string();
                    called.images = result.content.images;
                    called.failure =
                        session.read(|state| state.trajectory.steps.last()?.calls.first()?.failure);
                    break;
                }
                (action, _) => panic!("the run stopped before the call had a result: {action:?}"),
            }
        }
        must(session.flush().await);
        called
    }

    /// What the policies, the ladder and the contract decide about a call. The tool does not run.
    pub async fn decide(&self, tool: &str, args: impl ToString) -> Decision {
        self.offer().await;
        let mut calls = Calls::default();
        calls.begin(&Reply::call(tool, args).into());
        let slot = calls.open_from(0).cloned().expect("the reply has one call");
        let call = self
            .session()
            .validate(slot)
            .unwrap_or_else(|refusal| panic!("{}", refusal.1));
        self.session()
            .authorize(&call.proposal(), call.digest)
            .await
            .expect("the run has time left")
    }

    /// Checks a criterion against the work as it is now. Files that the test has written count as the work.
    pub async fn verify(&self, criterion: impl Into<Criterion>) -> Verdict {
        self.check(criterion.into(), None).await
    }

    /// Checks a criterion as if the model had just given `answer`.
    pub async fn verify_answer(&self, criterion: impl Into<Criterion>, answer: &str) -> Verdict {
        self.check(criterion.into(), Some(answer.into())).await
    }

    async fn check(&self, criterion: Criterion, answer: Option<Arc<str>>) -> Verdict {
        let session = self.session();
        let bound = session
            .shared
            .verifiers
            .bind(&criterion)
            .unwrap_or_else(|problem| panic!("{problem}"));
        let bound =
            bound.unwrap_or_else(|| panic!("the harness has no verifier `{}`", criterion.kind()));
        let index = session.read(|state| {
            state
                .start
                .contract
                .done_when
                .iter()
                .position(|known| *known == bound.criterion)
        });
        // What the test has written is the work, and not someone else's change, so the baseline stays.
        match &session.workspace {
            Some(workspace) if session.read(|state| state.files.unrecorded.is_none()) => {
                session.record(Event::Observed(must(
                    workspace.checkpoint().await.map_err(Error::workspace),
                )));
            }
            _ => drop(must(session.observe().await)),
        }
        let candidate = session.candidate(&bound, &self.context(), Pass::Done, answer, index);
        session
            .verdict(&bound, &candidate)
            .await
            .expect("the run has time left")
    }

    /// The context that a tool or verifier would get, for calling one directly.
    pub fn context(&self) -> Context {
        Context::new(self.session())
    }

    /// The run's receipt so far.
    pub fn receipt(&self) -> Receipt {
        self.session().receipt()
    }
}
