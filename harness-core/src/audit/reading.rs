//! One pass over a journal, which counts what it spent and classifies what failed.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use super::{Class, Finding, Key, Occurrence, Remedy, Subject, Tally};
use crate::{
    Answer, CallId, Limit, Money, Pending, Prompt, RequestId, RunId, Stop,
    approval::{Need, Signed},
    journal::{CallEnd, Event, Record, Start},
    model::Usage,
    store::Mail,
    text::shorten,
    tool::Failure,
    verify::{Outcome, Pass},
};

/// A success later than this many steps after a failure is not taken for its remedy.
const REMEDY_STEPS: u64 = 3;
const MAX_BYTES: usize = 1000;

struct Reading<'a> {
    run: &'a RunId,
    start: &'a Start,
    tally: &'a mut Tally,
    step: u64,
    at: u64,
    answered: u64,
    arguments: HashMap<CallId, &'a str>,
    asked: HashMap<RequestId, &'a Pending>,
    refusers: HashMap<CallId, Option<String>>,
    last_tool: Option<Arc<str>>,
    /// Failed calls that no success has followed yet, with their steps. `None` stands for any tool.
    unremedied: Vec<(Key, Option<Arc<str>>, u64)>,
}

/// Adds a run to the tally. Unless it is a sub-agent's, this returns how many requests it had answered.
pub(super) fn read(run: &RunId, journal: &[Record], tally: &mut Tally) -> Option<u64> {
    let start = Start::of(journal)?;
    let copied = journal
        .iter()
        .rposition(|record| matches!(record.event, Event::Forked { .. }))
        .unwrap_or(0);
    let (copied, own) = journal.split_at(copied);
    let step = copied
        .iter()
        .filter(|record| matches!(record.event, Event::Replied { .. }))
        .count() as u64;
    let (arguments, asked, refusers, unremedied) = Default::default();
    let mut reading = Reading {
        run,
        start,
        tally,
        step,
        at: 0,
        answered: step,
        arguments,
        asked,
        refusers,
        last_tool: None,
        unremedied,
    };
    own.iter().for_each(|record| reading.take(record));
    start.parent.is_none().then_some(reading.answered)
}

impl<'a> Reading<'a> {
    fn take(&mut self, record: &'a Record) {
        self.at = record.at;
        match &record.event {
            Event::Replied { reply, cost, .. } => {
                self.step += 1;
                self.spend(1, reply.usage, *cost);
                self.arguments
                    .extend(reply.calls().map(|call| (call.id, call.arguments.as_str())));
            }
            Event::Consulted { usage, cost, .. } => self.spend(1, *usage, *cost),
            Event::ModelFailed { cost, .. } => self.spend(0, None, *cost),
            Event::CallFinished(end) => self.call(end),
            Event::Checked(found)
                if found.pass == Pass::Done && found.verdict.outcome == Outcome::Fail =>
            {
                let criterion = self
                    .start
                    .contract
                    .done_when
                    .get(found.index)
                    .filter(|_| found.rung.is_automatic());
                let finding = self.found(
                    Class::BadResult,
                    Subject::Check(found.name.clone()),
                    &found.verdict.evidence,
                );
                finding.remedy = criterion.cloned().map(Remedy::Check);
            }
            Event::FeedbackSent {
                prompt: Prompt::Loop,
                ..
            } => {
                let tool = self
                    .last_tool
                    .clone()
                    .map(|tool| Subject::Call { tool, target: None });
                self.found(
                    Class::Loop,
                    tool.unwrap_or_else(|| Subject::Stop(Stop::Loop.to_string())),
                    "",
                );
            }
            // The first has been counted at its warning, and the second at its checks.
            Event::Stopping(
                Stop::Loop | Stop::Blocked(_) | Stop::Limit(Limit::Verifications) | Stop::Cancelled,
            ) => {}
            Event::Stopping(Stop::Model(error)) => {
                self.found(
                    Class::Unknown,
                    Subject::Stop("the model failed".into()),
                    &error.to_string(),
                );
            }
            Event::Stopping(stop) => {
                let class = if *stop == Stop::Limit(Limit::Steps) {
                    Class::Loop
                } else {
                    Class::Unknown
                };
                self.found(class, Subject::Stop(stop.to_string()), "");
            }
            Event::Asked { request, .. } if request.origin.is_none() => {
                self.asked.insert(request.id, request);
            }
            Event::Received { mail, .. } => match &**mail {
                Mail::Steer(message) => self.decided(&message.text, None),
                Mail::Answer(request, signed) => self.answer(*request, signed),
                _ => {}
            },
            Event::Worked(update) => update
                .decisions
                .iter()
                .for_each(|it| self.decided(&it.decision, Some(&it.reason))),
            _ => {}
        }
    }

    fn spend(&mut self, steps: u64, usage: Option<Usage>, cost: Money) {
        // A sub-agent's requests are in its parent's journal too.
        if self.start.parent.is_none() {
            let audit = &mut self.tally.audit;
            self.answered += steps;
            audit.steps += steps;
            audit.usage += usage.unwrap_or_default();
            audit.cost = audit.cost + cost;
        }
    }

    fn answer(&mut self, request: RequestId, signed: &Signed) {
        let Some(request) = self.asked.remove(&request) else {
            return;
        };
        match (&signed.answer, request.kind, request.call) {
            (Answer::Reply(reply), Need::Question, _) => self.decided(&request.reason, Some(reply)),
            (Answer::Reject(_), Need::Approval, Some(call)) => {
                self.refusers.insert(call, signed.by.clone());
            }
            _ => {}
        }
    }

    fn decided(&mut self, words: &str, answer: Option<&str>) {
        let words = shorten(words, MAX_BYTES)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        let finding = self.found(
            Class::LostDecision,
            Subject::Words(words),
            answer.unwrap_or_default(),
        );
        finding.remedy = answer.map(|_| Remedy::Answer(finding.example.clone()));
    }

    fn call(&mut self, end: &CallEnd) {
        let arguments = self
            .arguments
            .remove(&end.call)
            .and_then(|text| serde_json::from_str(text).ok());
        let arguments: Value = arguments.unwrap_or_default();
        let target = ["command", "path", "url"]
            .iter()
            .find_map(|key| arguments.get(key)?.as_str());
        let target = target
            .map(|target| shorten(target.trim().trim_start_matches("./"), MAX_BYTES).into_owned());
        let [exact, any] = [target, None].map(|target| Subject::Call {
            tool: end.tool.clone(),
            target,
        });
        let counts = self.tally.audit.tools.entry(end.tool.clone()).or_default();
        counts.calls += 1;
        counts.failed += u64::from(end.failure.is_some());
        self.last_tool = Some(end.tool.clone());
        let (class, subject) = match end.failure {
            None => return self.worked(&end.tool, exact, &arguments),
            Some(Failure::Skipped) => return,
            Some(Failure::MissingContext) => (Class::MissingContext, exact),
            Some(Failure::UnknownTool | Failure::InvalidArguments) => (Class::WrongTool, any),
            Some(Failure::CheckFailed) => (Class::BadResult, any),
            Some(Failure::Denied) => (Class::UnsafeAction, exact),
            Some(_) => (Class::Unknown, any),
        };
        if matches!(class, Class::MissingContext | Class::WrongTool) {
            let tool = (end.failure != Some(Failure::UnknownTool)).then(|| end.tool.clone());
            self.unremedied
                .retain(|(.., step)| self.step - step <= REMEDY_STEPS);
            self.unremedied
                .push(((class, subject.clone()), tool, self.step));
        }
        let refuser = self.refusers.remove(&end.call).flatten();
        if let Some(latest) = self
            .found(class, subject, &end.content.text)
            .occurrences
            .last_mut()
        {
            latest.refused_by = refuser;
        }
    }

    fn worked(&mut self, tool: &Arc<str>, subject: Subject, arguments: &Value) {
        *self.tally.successes.entry(subject).or_default() += 1;
        // A call in the same reply was made before the model knew of the failure.
        let now = self.step;
        let follows = self.unremedied.extract_if(.., |it| {
            it.2 < now && it.1.as_ref().is_none_or(|name| name == tool)
        });
        for (key, _, step) in follows {
            if let Some(finding) = self
                .tally
                .findings
                .get_mut(&key)
                .filter(|_| now - step <= REMEDY_STEPS)
            {
                finding.remedy = Some(Remedy::Call(tool.clone(), arguments.clone()));
            }
        }
    }

    fn found(&mut self, class: Class, subject: Subject, example: &str) -> &mut Finding {
        let finding = self
            .tally
            .findings
            .entry((class, subject.clone()))
            .or_insert_with(|| Finding {
                class,
                subject,
                example: String::new(),
                occurrences: Vec::new(),
                successes: 0,
                remedy: None,
            });
        finding.example = shorten(example, MAX_BYTES).into_owned();
        finding.occurrences.push(Occurrence {
            run: self.run.clone(),
            step: self.step,
            at: self.at,
            refused_by: None,
        });
        finding
    }
}
