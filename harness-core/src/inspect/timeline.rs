use std::{collections::HashMap, fmt};

use serde::Serialize;

use crate::{
    Money, Result, Spent,
    journal::{Event, Record},
    model::Usage,
    text::{printable, shorten},
    verify::Outcome,
};

/// A run as a line for each event.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Timeline {
    /// The lines, in order.
    pub lines: Vec<Line>,
}

/// One event of a [`Timeline`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Line {
    /// The number of its record.
    pub seq: u64,
    /// Milliseconds since the run began.
    pub at_ms: u64,
    /// The step that it belongs to; 0 is before the first.
    pub step: u64,
    /// What it is about.
    pub topic: Topic,
    /// What happened, in one short line. It holds words from models and tools.
    pub text: String,
    /// Whether something failed or was refused.
    pub failed: bool,
    /// How long the request, call, check or wait that ends here took.
    pub took_ms: Option<u64>,
    /// What the request that ends here used.
    pub usage: Option<Usage>,
    /// What the run has spent up to and including this event.
    pub spent: Spent,
}

/// What a [`Line`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Topic {
    /// The run's own course.
    Run,
    /// What the model was shown or told.
    Context,
    /// A request to a model.
    Model,
    /// A tool call.
    Call,
    /// A check.
    Check,
    /// A person's part.
    Person,
    /// A change to files or to the work state.
    Change,
}

/// What a later record can be the end of.
#[derive(PartialEq, Eq, Hash)]
enum Open {
    Request(u64),
    Call(crate::CallId),
    Check,
    Person(crate::RequestId),
}

impl Timeline {
    /// The timeline of a whole journal.
    pub fn of(journal: &[Record]) -> Result<Self> {
        let mut state = super::before(journal)?;
        let mut lines = Vec::new();
        let mut open = HashMap::new();
        let began = journal.first().map_or(0, |record| record.at);
        let mut step = 0;
        for record in journal {
            let (starts, ends) = spans(record);
            let took_ms = ends
                .and_then(|ends| open.remove(&ends))
                .map(|since| record.at.saturating_sub(since));
            open.extend(starts.map(|starts| (starts, record.at)));
            if let Event::Requested { aside: false, .. } = record.event {
                step = state.step + 1;
            }
            let worded = super::wording::of(&record.event, &state);
            state.apply(record);
            let Some((topic, text)) = worded else {
                continue;
            };
            let (usage, failed) = match &record.event {
                Event::Replied { reply, .. } => (reply.usage, false),
                Event::Consulted { usage, .. } => (*usage, false),
                Event::CallFinished(end) => (None, end.failure.is_some()),
                Event::Checked(found) => (None, found.verdict.outcome != Outcome::Pass),
                Event::ModelFailed { .. }
                | Event::CallInterrupted { .. }
                | Event::CallRetried { .. } => (None, true),
                event => (None, matches!(event, Event::Stopping(_))),
            };
            let text = shorten(&text, 240)
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ");
            let seq = record.seq;
            let at_ms = record.at.saturating_sub(began);
            let spent = state.ledger.total;
            lines.push(Line {
                seq,
                at_ms,
                step,
                topic,
                text,
                failed,
                took_ms,
                usage,
                spent,
            });
        }
        Ok(Self { lines })
    }
}

fn spans(record: &Record) -> (Option<Open>, Option<Open>) {
    match &record.event {
        Event::Requested { .. } => (Some(Open::Request(record.seq)), None),
        Event::Replied { request, .. }
        | Event::Consulted { request, .. }
        | Event::ModelFailed { request, .. } => (None, Some(Open::Request(*request))),
        Event::CallStarted { call, .. } => (Some(Open::Call(*call)), None),
        Event::CallInterrupted { call, .. } | Event::CallRetried { call, .. } => {
            (None, Some(Open::Call(*call)))
        }
        Event::CallFinished(end) => (None, Some(Open::Call(end.call))),
        Event::CheckStarted(_) => (Some(Open::Check), None),
        Event::Checked(_) => (None, Some(Open::Check)),
        Event::Asked { request, .. } => (Some(Open::Person(request.id)), None),
        Event::Received { mail, .. } => match **mail {
            crate::store::Mail::Answer(request, _) => (None, Some(Open::Person(request))),
            _ => (None, None),
        },
        _ => (None, None),
    }
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = |ms: u64| format!("{:.2}s", ms as f64 / 1000.0);
        let mut cost = Money::ZERO;
        writeln!(f, "{:>9} {:>5}  event", "time", "step")?;
        for line in &self.lines {
            let topic = format!("{:?}", line.topic).to_lowercase();
            write!(
                f,
                "{:>9} {:>5}  {topic:<7} {}",
                seconds(line.at_ms),
                line.step,
                printable(&line.text)
            )?;
            let dearer = line
                .spent
                .cost
                .saturating_sub(std::mem::replace(&mut cost, line.spent.cost));
            let figures = [
                line.took_ms.map(seconds),
                line.usage.map(|usage| {
                    format!(
                        "{} in, {} cached, {} out",
                        usage.all_input(),
                        usage.cache_read,
                        usage.output
                    )
                }),
                (dearer > Money::ZERO).then(|| dearer.to_string()),
            ];
            match figures
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(", ")
                .as_str()
            {
                "" => writeln!(f)?,
                figures => writeln!(f, " ({figures})")?,
            }
        }
        Ok(())
    }
}
