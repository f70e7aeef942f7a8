//! Compares a stored run with today's code: at each decision, would this harness have made the same one?

use std::{fmt, sync::Arc};

use super::{Harness, open::answer_schema};
use crate::{
    CallId, Decision, Prompt, Result, RunId, Status, Stop,
    approval::Need,
    engine::session::Session,
    journal::{Event, Record, Setup, Stage},
    state::{State, calls::Progress, next::Action},
    text::{printable, shorten},
    verify::Pass,
};

/// The first point at which a harness would not do what a stored run did.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The number of the record.
    pub seq: u64,
    /// The step that it belongs to; 0 is before the first.
    pub step: u64,
    /// What the decision is about.
    pub about: String,
    /// What the journal says.
    pub recorded: String,
    /// What this harness would do.
    pub now: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            seq,
            step,
            about,
            recorded,
            now,
        } = self;
        f.write_str(&printable(&format!(
            "step {step} (record {seq}), {about}\n  recorded: {recorded}\n  now: {now}"
        )))
    }
}

type Found = Option<(String, String, String)>;

impl Harness {
    /// Replays a [journal](Self::journal) through this harness and returns the first difference, if any.
    ///
    /// Replies, results and verdicts come from the journal, so no model, tool, precondition or check runs. What is
    /// decided afresh is everything else: instructions, tool contracts, prompts, tool sets, request hooks,
    /// validation, policy, the order of checks, strategies and the outcome.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
    /// # use harness_core::{Harness, testing::Scripted};
    /// # let harness = Harness::builder(Scripted::new(["Hi"])).build()?;
    /// # let run = harness.run("Say hi").await?.run().clone();
    /// let journal = harness.journal(run).await?;
    /// assert_eq!(harness.replay(&journal).await?, None);
    /// # Ok(()) }
    /// ```
    pub async fn replay(&self, journal: &[Record]) -> Result<Option<Difference>> {
        let replay = RunId::from("replayed");
        let mut session = Arc::new(Session::new(
            self.shared.clone(),
            State::before(&replay, journal)?,
            None,
        ));
        for (at, record) in journal.iter().enumerate() {
            if let Some((about, recorded, now)) = self.compare(&session, record).await {
                let asks = matches!(record.event, Event::Requested { .. } | Event::Configured(_));
                let step = session.read(|state| state.step) + u64::from(asks);
                let (recorded, now) = where_they_part(&recorded, &now);
                return Ok(Some(Difference {
                    seq: record.seq,
                    step,
                    about,
                    recorded,
                    now,
                }));
            }
            session.adopt(record.clone());
            // A policy may read the workspace or keep a context, so new terms get a new session.
            if let Event::Started(_) | Event::Resumed { terms: Some(_) } = record.event {
                let state = State::fold(&replay, &journal[..=at])?;
                let mut next = Session::new(self.shared.clone(), state, None);
                next.workspace = next
                    .read(|state| self.shared.open_workspace(&state.start))
                    .unwrap_or_default();
                next.answer_schema = next.read(|state| answer_schema(&state.terms))?;
                next.timed = false;
                session = Arc::new(next);
            }
        }
        Ok(None)
    }

    async fn compare(&self, session: &Arc<Session>, record: &Record) -> Found {
        let action = session.read(|state| session.plan(state, state.at));
        if matches!(
            record.event,
            Event::Configured(_)
                | Event::Requested {
                    aside: false,
                    retry: 0,
                    ..
                }
        ) && let Some(difference) = offer(session).await
        {
            return Some(difference);
        }
        let expect = |recorded: Action| {
            differ(
                "the next action",
                format!("{recorded:?}"),
                format!("{action:?}"),
            )
        };
        let says = |now: Event| {
            differ(
                "what the model is told",
                spoken(&record.event),
                spoken(&now),
            )
        };
        match &record.event {
            Event::Started(start) => {
                start
                    .contract
                    .done_when
                    .iter()
                    .zip(&start.rungs)
                    .find_map(|(criterion, rung)| {
                        let now = self
                            .shared
                            .verifiers
                            .bind(criterion)
                            .map(|bound| bound.map(|bound| bound.plan.rung));
                        let now = now.map_or_else(|problem| problem, |rung| format!("{rung:?}"));
                        differ(
                            &format!("the rung of `{}`", criterion.name()),
                            format!("{rung:?}"),
                            now,
                        )
                    })
            }
            Event::Configured(setup) => setups(setup, &session.setup()),
            Event::Requested {
                aside: false,
                retry: 0,
                ..
            } => expect(Action::Ask),
            Event::CheckStarted(index) => match action {
                Action::Check(_, pass) => expect(Action::Check(*index, pass)),
                _ => expect(Action::Check(*index, Pass::Done)),
            },
            Event::EnvironmentShown { text, .. } => self.wording(Prompt::Environment, text),
            Event::BudgetShown { text, near } if near.is_empty() => {
                self.wording(Prompt::BudgetRenewed, text)
            }
            Event::BudgetShown { text, .. } => self.wording(Prompt::LimitNear, text),
            Event::TaskSent(_) => says(session.task_message()),
            Event::FeedbackSent { .. } | Event::Claimed { .. } => match action {
                // Guards may ask a model, so they do not run.
                Action::ClassifyReply if self.shared.guards_answers() => None,
                Action::ClassifyReply => says(session.classify_reply(None)),
                Action::Repair => says(session.repair()),
                Action::RollBack(ref tried) => says(session.rollback(tried)),
                Action::Feedback(ref text) => says(session.feedback(Prompt::Feedback, text)),
                Action::WarnOfLoop => says(session.loop_warning()),
                _ => differ(
                    "the next action",
                    spoken(&record.event),
                    format!("{action:?}"),
                ),
            },
            Event::Stopping(stop @ (Stop::Loop | Stop::Strategy(_))) => {
                expect(Action::Stop(stop.clone()))
            }
            Event::Stopping(stop @ Stop::Blocked(_)) if action != Action::Calls => {
                expect(Action::Stop(stop.clone()))
            }
            Event::Ended(status @ (Status::Verified | Status::Unverified)) => {
                expect(Action::End(*status))
            }
            Event::CallStarted { call, .. } => admission(session, *call, "run").await,
            Event::Asked { request, .. } if request.kind == Need::Approval => {
                admission(session, request.call?, "ask").await
            }
            Event::CallFinished(end) if end.stage == Stage::Schema => {
                admission(session, end.call, "invalid").await
            }
            Event::CallFinished(end) if end.stage == Stage::Policy => {
                admission(session, end.call, "deny").await
            }
            _ => None,
        }
    }

    /// The date, the state of git and the time left are facts of the stored run, so only the words around them count.
    fn wording(&self, prompt: Prompt, recorded: &str) -> Found {
        let prompts = &self.shared.prompts;
        let about = "what the model is told".into();
        (!prompts.fits(prompt, recorded))
            .then(|| (about, recorded.into(), prompts.get(prompt).into()))
    }
}

/// Asks the tool sets and the request hooks.
async fn offer(session: &Arc<Session>) -> Found {
    let now = session.reload_tools().await.and_then(|_| session.options());
    let now = now.map_or_else(|error| error.to_string(), |options| format!("{options:?}"));
    differ(
        "the request's options",
        session.read(|state| format!("{:?}", state.options)),
        now,
    )
}

async fn admission(session: &Arc<Session>, call: CallId, recorded: &str) -> Found {
    let slot = session
        .read(|state| state.calls.get(call).cloned())
        .filter(|slot| matches!(slot.progress, Progress::Ready))?;
    let about = format!(
        "the call {} {}",
        slot.call().name,
        shorten(&slot.arguments(), 200)
    );
    let (now, why) = match session.validate(slot) {
        Err(refusal) => ("invalid", refusal.1.message),
        Ok(call) => match session.authorize(&call.proposal(), call.digest).await? {
            Decision::Deny(why) => ("deny", why),
            // Whether an approval was outdated depends on a preview, which only the tool can give.
            Decision::Ask(why) if call.slot.approval().is_none() || recorded == "ask" => {
                ("ask", why)
            }
            _ => ("run", "it is allowed".into()),
        },
    };
    (now != recorded).then(|| (about, recorded.into(), format!("{now}: {why}")))
}

fn setups(recorded: &Setup, now: &Setup) -> Found {
    let names = |setup: &Setup| crate::text::listed(setup.tools.iter().map(|tool| &*tool.name));
    let shown = |tool: &crate::ToolSpec| format!("{} {}", tool.description, tool.schema);
    let mut pairs = recorded
        .tools
        .iter()
        .zip(&now.tools)
        .filter(|(a, b)| (&a.description, &a.schema) != (&b.description, &b.schema));
    differ(
        "the instructions",
        recorded.instructions.clone(),
        now.instructions.clone(),
    )
    .or_else(|| differ("the tools on offer", names(recorded), names(now)))
    .or_else(|| {
        pairs.find_map(|(a, b)| differ(&format!("the tool `{}`", a.name), shown(a), shown(b)))
    })
}

fn spoken(event: &Event) -> String {
    match event {
        Event::TaskSent(content) => content.text.to_string(),
        Event::FeedbackSent { text, .. } => text.to_string(),
        _ => "nothing; its answer is taken".into(),
    }
}

fn differ(about: &str, recorded: String, now: String) -> Found {
    (recorded != now).then(|| (about.into(), recorded, now))
}

/// The two texts from a little before their first difference.
fn where_they_part(a: &str, b: &str) -> (String, String) {
    let same = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    let from = a.floor_char_boundary(same.saturating_sub(80));
    let show = |text: &str| {
        format!(
            "{}{}",
            if from > 0 { "…" } else { "" },
            shorten(&text[from..], 600)
        )
    };
    (show(a), show(b))
}
