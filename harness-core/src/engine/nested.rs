//! A tool's calls to other tools. They are the calls of a child run in which the tool takes the model's place, so they
//! get the gateway, the journal, approvals, recovery and undo that any call gets.

use std::sync::Arc;

use serde_json::Value;

use super::session::{Owner, Session};
use crate::{
    CallId, Context, Contract, Limits, Money, Output, Result, Risk, RunId, Status, ToolError,
    journal::{Event, Mail, RunOptions, Start},
    model::{Call, Message, Part, Reply},
    state::{State, next::Action},
};

const ID_SUFFIX: &str = "-calls";

/// The child run of one attempt at a call.
pub(super) struct Nested {
    owner: Owner,
    /// How many nested calls this attempt has made.
    made: usize,
    /// How far into the child's conversation those calls reach.
    cursor: usize,
}

impl Nested {
    /// Whether an earlier attempt made another call at this point.
    fn is_made_differently(&self, tool: &str, args: &Value) -> bool {
        let written = args.to_string();
        self.owner.0.read(|state| {
            let earlier = state.history.messages[self.cursor..]
                .iter()
                .find_map(|message| match message {
                    Message::Assistant(reply) => reply.calls().next(),
                    _ => None,
                });
            earlier.is_some_and(|call| *call.name != *tool || call.arguments != written)
        })
    }

    /// The result of the next call, from the journal if it is there. `None` means that the child waits or was stopped.
    async fn call(
        &mut self,
        tool: &str,
        args: &Value,
    ) -> Result<Option<Result<Output, ToolError>>> {
        let child = self.owner.0.clone();
        if let Some(result) = child.read(|state| self.take_result(state)) {
            return Ok(Some(result));
        }
        child.advance(None, Some(0)).await?;
        if child.read(|state| state.step) == self.made as u64 && child.next() == Action::Ask {
            child.propose(tool, args);
            child.advance(None, Some(0)).await?;
        }
        Ok(child.read(|state| self.take_result(state)))
    }

    fn take_result(&mut self, state: &State) -> Option<Result<Output, ToolError>> {
        let call = state.trajectory.steps.get(self.made)?.calls.first()?;
        let mut unread = state.history.messages.iter().enumerate().skip(self.cursor);
        let (at, images) = unread.find_map(|(at, message)| match message {
            Message::Tool(result) => Some((at, result.content.images.clone())),
            _ => None,
        })?;
        self.made += 1;
        self.cursor = at + 1;
        Some(match call.failure {
            Some(failure) => Err(ToolError::new(failure, call.effect, &call.result)),
            None => Ok(Output {
                images,
                ..Output::text(&*call.result)
            }),
        })
    }
}

impl Session {
    /// Journals a reply that makes this one call, as if a model had given it.
    pub(crate) fn propose(&self, tool: &str, args: impl ToString) -> CallId {
        let id = CallId(self.read(|state| state.calls.issued) + 1);
        let reply = Reply::new(vec![Part::Call(Call {
            id,
            ..Call::new(tool, args)
        })]);
        self.record(Event::Replied {
            request: 0,
            reply: reply.into(),
            cost: Money::ZERO,
        });
        id
    }

    pub(super) async fn call_nested(
        self: &Arc<Self>,
        cx: &Context,
        tool: &str,
        args: &Value,
    ) -> Result<Output, ToolError> {
        let (call, risk) = self.running_call(cx)?;
        // Arguments are journaled as they are, and masked ones would make another call.
        if self.shared.masker.json(&mut args.clone()) {
            return Err(ToolError::invalid(format!(
                "The arguments for `{tool}` hold a secret. Give it to that tool directly, or with `Builder::state`."
            )));
        }
        let nested = self.children.lock().entry(call).or_default().nested.clone();
        let mut nested = nested.lock().await;
        let nested = match &mut *nested {
            Some(nested) => nested,
            None => nested.insert(
                self.open_nested(cx, risk)
                    .await
                    .map_err(|error| self.abort(error))?,
            ),
        };
        if nested.is_made_differently(tool, args) {
            let advice =
                "A tool must make the same nested calls in the same order each time it runs.";
            return Err(ToolError::maybe_done(format!(
                "This nested call is not the one made before. {advice}"
            )));
        }
        match nested
            .call(tool, args)
            .await
            .map_err(|error| self.abort(error))?
        {
            Some(result) => {
                nested.owner.0.read(|state| {
                    self.report_calls(call, &state.trajectory.steps[nested.made - 1..][..1])
                });
                result
            }
            None => {
                nested.owner.0.read(|state| self.report(call, state))?;
                Err(ToolError::maybe_done("The nested call has no result."))
            }
        }
    }

    /// The child run of the call in `cx`, new or stored, with no call made in it yet by this owner.
    async fn claim_nested(self: &Arc<Self>, cx: &Context, risk: Risk) -> Result<Owner> {
        let mut parts = self.child_parts(None, Some(risk))?;
        parts.ext.sources.clear();
        parts.ext.strategies.clear();
        parts.ext.request_hooks.clear();
        parts.ext.tool_sets.clear();
        parts.result_bytes = super::results::KEPT_BYTES;

        let run = self.child_id(cx, ID_SUFFIX);
        let lease = parts.store.claim(&run).await?;
        let records = parts.store.read(&run).await?;
        let (state, first) = if records.is_empty() {
            let start = Arc::new(self.read(|state| nested_start(state, run)));
            (State::new(start.clone()), Event::Started(start))
        } else {
            (State::fold(&run, &records)?, Event::Resumed { terms: None })
        };
        let mut child = Session::new(parts.into(), state, Some(lease));
        child.workspace.clone_from(&self.workspace);
        child.is_scripted = true;
        child.offer = super::offer::Offer::new(self.tools()).into();
        child.record(first);
        Ok(Owner(Arc::new(child)))
    }

    async fn open_nested(self: &Arc<Self>, cx: &Context, risk: Risk) -> Result<Nested> {
        let owner = self.claim_nested(cx, risk).await?;
        let child = &owner.0;
        for mail in self.mail_for_child(cx, &child.run) {
            child.shared.store.post(&child.run, mail).await?;
        }
        child.receive().await?;
        if child.read(|state| state.status != Status::Running || state.stop.is_some()) {
            child.record(Event::Reopened);
        }
        child.configure()?;
        Ok(Nested {
            owner,
            made: 0,
            cursor: 0,
        })
    }

    /// The answer that this run has for a child's request, and a cancel if the run has withdrawn it since.
    pub(crate) fn mail_for_child(&self, cx: &Context, child: &RunId) -> Vec<Mail> {
        let answered = self.read(|state| state.calls.get(cx.call?)?.answered_for(child).cloned());
        let Some(answered) = answered else {
            return Vec::new();
        };
        let answer = answered.request.origin.as_ref().zip(answered.answer);
        let answer = answer
            .map(|((_, request), signed)| Mail::Answer(*request, Arc::unwrap_or_clone(signed)));
        answer
            .into_iter()
            .chain(answered.withdrawn.map(|_| Mail::Cancel))
            .collect()
    }

    /// Ends the run of a call's nested calls, once its tool has returned.
    pub(super) async fn close_nested(&self, call: CallId) -> Result<()> {
        let nested = self
            .children
            .lock()
            .get(&call)
            .and_then(|children| children.nested.try_lock()?.take());
        let Some(Nested { owner, made, .. }) = nested else {
            return Ok(());
        };
        let child = &owner.0;
        if child.read(|state| state.calls.open_from(0).is_none()) {
            child.observe().await?;
            child.record(Event::Ended(Status::Unverified));
        }
        child.flush().await?;
        child.read(|state| {
            self.report_calls(call, &state.trajectory.steps[made..]);
            // If the child has not finished, the tool has been told so already.
            let _ = self.report(call, state);
        });
        Ok(())
    }

    pub(super) async fn undo_nested(self: &Arc<Self>, cx: &Context) -> Result<(), ToolError> {
        let owner = self
            .claim_nested(cx, Risk::Reversible)
            .await
            .map_err(ToolError::not_done)?;
        if owner.0.read(|state| state.step) == 0 {
            Ok(())
        } else {
            owner.0.undo_as_child().await
        }
    }
}

fn nested_start(parent: &State, run: RunId) -> Start {
    let mut contract = Contract::new(format!(
        "Make the nested calls of a tool in run {}",
        parent.run
    ));
    contract
        .constraints
        .clone_from(&parent.start.contract.constraints);
    Start {
        parent: Some(parent.run.clone()),
        scope: parent.start.scope.clone(),
        caller: parent.start.caller.clone(),
        workspace: parent.start.workspace.clone(),
        ..Start::new(
            run,
            contract,
            RunOptions::new(Limits::none(), Limits::none()),
        )
    }
}
