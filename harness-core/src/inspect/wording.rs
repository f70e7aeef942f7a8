//! A line of text for each kind of record that a reader cares about.

use super::Topic;
use crate::{
    Answer, CallId,
    journal::{Event, Interruption},
    state::State,
    store::Mail,
    text::shorten,
};

/// `state` is the state before the event.
pub(super) fn of(event: &Event, state: &State) -> Option<(Topic, String)> {
    let call = |id: CallId| {
        state
            .calls
            .get(id)
            .map(|slot| format!("{} {}", slot.call().name, shorten(&slot.arguments(), 120)))
    };
    let first_line =
        |text: &str| shorten(text.trim().lines().next().unwrap_or_default(), 110).into_owned();
    let joined =
        |items: &mut dyn Iterator<Item = &str>| items.take(50).collect::<Vec<_>>().join(", ");
    Some(match event {
        Event::Started(start) if start.submitted => (Topic::Run, "submitted".into()),
        Event::Started(start) => (
            Topic::Run,
            format!("started: {}", first_line(&start.contract.objective)),
        ),
        Event::Resumed { terms } => (
            Topic::Run,
            if terms.is_some() {
                "resumed on new terms"
            } else {
                "resumed"
            }
            .into(),
        ),
        Event::Forked { from, .. } => (Topic::Run, format!("forked from {from}")),
        Event::TurnStarted => (Topic::Run, "new turn".into()),
        Event::Stopping(stop) => (Topic::Run, format!("stopping: {stop}")),
        Event::Ended(status) => (Topic::Run, status.to_string()),

        Event::Configured(setup) => (
            Topic::Context,
            format!(
                "{} with tools [{}]",
                setup.model,
                joined(&mut setup.tools.iter().map(|tool| &*tool.name))
            ),
        ),
        Event::OptionsSet(options) => {
            let mut chosen = serde_json::to_value(options).ok()?;
            chosen.as_object_mut()?.retain(|_, value| {
                !value.is_null() && *value != false && *value != crate::json!([])
            });
            (Topic::Context, format!("request options: {chosen}"))
        }
        Event::Shown(excerpts) => (
            Topic::Context,
            format!("shown {}", joined(&mut excerpts.iter().map(|e| &*e.source))),
        ),
        Event::TaskSent(_) => (Topic::Context, "shown the contract".into()),
        Event::EnvironmentShown { .. } => (Topic::Context, "shown the environment".into()),
        Event::ToolsIdle(tools) if tools.is_empty() => {
            (Topic::Context, "every tool has work".into())
        }
        Event::ToolsIdle(tools) => (
            Topic::Context,
            format!("not offered, with nothing to do: {}", tools.join(", ")),
        ),
        Event::FeedbackSent { text, .. } | Event::BudgetShown { text, .. } => {
            (Topic::Context, format!("told: {}", first_line(text)))
        }
        Event::Compacted(plan) => {
            let summary = plan
                .error
                .as_deref()
                .or(plan.summary.as_ref().map(|_| "summarized"))
                .unwrap_or("no summary");
            let dropped = plan.cut.saturating_sub(plan.kept.len());
            (
                Topic::Context,
                format!(
                    "compacted: {} results cleared, {dropped} messages dropped, {summary}",
                    plan.cleared.len()
                ),
            )
        }

        Event::Replied { reply, .. } => match joined(&mut reply.calls().map(|call| &*call.name)) {
            calls if calls.is_empty() => (
                Topic::Model,
                format!("said: {}", first_line(&reply.joined_text())),
            ),
            calls => (Topic::Model, format!("proposed {calls}")),
        },
        Event::Consulted { model, .. } => (
            Topic::Model,
            format!("{model} answered a tool, check or summary"),
        ),
        Event::ModelFailed { error, .. } => (Topic::Model, format!("failed: {error}")),

        Event::CallFinished(end) => {
            let failure = end
                .failure
                .map(|failure| format!("{failure:?}: "))
                .unwrap_or_default();
            (
                Topic::Call,
                format!(
                    "{} -> {failure}{}",
                    call(end.call)?,
                    first_line(&end.content.text)
                ),
            )
        }
        Event::CallInterrupted { call: id, cause } => {
            let cause = if *cause == Interruption::Timeout {
                "timed out"
            } else {
                "cut short"
            };
            (Topic::Call, format!("{} -> {cause}", call(*id)?))
        }
        Event::CallRetried {
            call: id, reason, ..
        } => (
            Topic::Call,
            format!("{} -> to be retried: {reason}", call(*id)?),
        ),
        Event::Checked(found) => (
            Topic::Check,
            format!(
                "{} -> {:?}: {}",
                found.name,
                found.verdict.outcome,
                first_line(&found.verdict.evidence)
            ),
        ),

        Event::Asked { request, .. } => (
            Topic::Person,
            format!("asked {}", request.to_string().lines().next()?),
        ),
        Event::Received { mail, .. } => (Topic::Person, received(mail)),

        Event::Changed { changes, .. } if !changes.is_empty() => (
            Topic::Change,
            format!(
                "{} file(s): {}",
                changes.len(),
                joined(&mut changes.iter().map(|c| &*c.path))
            ),
        ),
        Event::Changed { others: true, .. } => {
            (Topic::Change, "someone else changed the workspace".into())
        }
        Event::Observed(found)
            if state
                .files
                .current
                .as_ref()
                .is_some_and(|known| known != found) =>
        {
            (Topic::Change, "someone else changed the workspace".into())
        }
        Event::Rebased { paths, .. } if !paths.is_empty() => (
            Topic::Change,
            format!(
                "now part of the baseline: {}",
                joined(&mut paths.iter().map(String::as_str))
            ),
        ),
        Event::Worked(update) => (Topic::Change, format!("work state: {update}")),
        Event::UndoFinished { call, error, .. } => (
            Topic::Change,
            format!(
                "undo of call {}: {}",
                call.0,
                error.as_deref().unwrap_or("done")
            ),
        ),
        Event::Undone { step, .. } => (Topic::Change, format!("undone from step {}", step.max(&1))),
        Event::Redone { .. } => (Topic::Change, "the undo was taken back".into()),
        _ => return None,
    })
}

fn received(mail: &Mail) -> String {
    match mail {
        Mail::FollowUp(message) | Mail::Named(_, message) => format!("message: {}", message.text),
        Mail::Steer(message) => format!("steering: {}", message.text),
        Mail::Cancel => "cancel".into(),
        Mail::Amend(amendment) => format!(
            "{} amended the contract",
            amendment.by.as_deref().unwrap_or("someone")
        ),
        Mail::Answer(request, signed) => {
            let answer = match &signed.answer {
                Answer::Approve => "approved".into(),
                Answer::ApproveWith(args) => format!("approved with {args}"),
                Answer::Reject(reason) => format!("rejected: {reason}"),
                Answer::Reply(text) => format!("replied: {text}"),
                Answer::Happened => "said that it happened".into(),
                Answer::DidNotHappen => "said that it did not happen".into(),
            };
            let amended = if signed.amendment.is_some() {
                "amended the contract and "
            } else {
                ""
            };
            format!(
                "[{request}] {} {amended}{answer}",
                signed.by.as_deref().unwrap_or("someone")
            )
        }
    }
}
