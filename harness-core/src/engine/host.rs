//! What a [`Context`] gets from the run behind it.

use std::{
    any::{Any, TypeId},
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use serde_json::Value;

use super::session::Session;
use crate::{
    Answer, CallId, Context, Decision, Model, Output, Proposal, Result, Risk, RunId, ToolError,
    ToolSpec,
    context::{Entry, Facts, Host, Question},
    journal::{Cause, Event},
    schema::digest,
    tool::{Effect, Target},
    verify::Evidence,
    workspace::{Change, FileHistory, Workspace},
};

impl Session {
    /// The session behind a context, for the engine's own tools and for child runs.
    pub(crate) fn of(cx: &Context) -> Arc<Self> {
        let host: Arc<dyn Any + Send + Sync> = cx.host.clone();
        host.downcast().expect("a session is the only host")
    }
}

#[async_trait]
impl Host for Session {
    fn run(&self) -> &RunId {
        &self.run
    }

    fn parent(&self) -> Option<Context> {
        self.shared.parent.as_ref().map(Context::new)
    }

    fn workspace(&self) -> Option<&Arc<dyn Workspace>> {
        self.workspace.as_ref()
    }

    fn model(&self) -> Arc<dyn Model> {
        self.shared.models[0].model.clone()
    }

    fn state(&self, kind: TypeId) -> Option<Arc<dyn Any + Send + Sync>> {
        self.shared.ext.states.get(&kind).cloned()
    }

    fn locals(&self) -> &crate::context::Locals {
        &self.locals
    }

    fn look(&self, look: &mut dyn FnMut(Facts<'_>)) {
        self.read(|state| {
            look(Facts {
                nonce: &state.nonce,
                contract: &state.start.contract,
                caller: &state.start.caller,
                scope: state.start.scope.as_ref(),
                step: state.step,
                spent: &state.ledger.total,
                work: &state.work,
                notes: &state.notes,
                trajectory: &state.trajectory,
                baseline: state.files.baseline.as_ref(),
                checkpoint: state.files.current.as_ref(),
                interval: state
                    .interval()
                    .filter(|_| !matches!(state.files.unrecorded, Some(Cause::Gate(_)))),
                edits: &state.effects.edits,
            });
        });
    }

    fn has_acted(&self) -> bool {
        self.lineage()
            .any(|run| run.read(|state| !state.effects.calls.is_empty()))
    }

    fn evidence(&self) -> Vec<Arc<Evidence>> {
        self.read(|state| state.gate.fresh().cloned().collect())
    }

    fn intended(&self, call: CallId) -> Vec<Change> {
        self.read(|state| state.effects.intent(call))
            .map(|(changes, _)| changes.to_vec())
            .unwrap_or_default()
    }

    fn file_history(&self, path: &str) -> FileHistory {
        self.read(|state| state.file_histories.of(path))
    }

    fn page_bytes(&self) -> usize {
        self.shared.page_bytes.max(self.shared.result_bytes)
    }

    fn is_undone(&self, call: CallId) -> bool {
        self.read(|state| state.effects.get(call).map(|entry| entry.undone))
            == Some(Effect::Happened)
    }

    async fn count_as_destructive(&self) -> Result<bool> {
        self.charge_destructive().await
    }

    fn keep(&self, entry: Entry) {
        match entry {
            Entry::Note(key, mut value) => {
                self.shared.masker.json(&mut value);
                if self.read(|state| state.notes.get(&key) != Some(&value)) {
                    self.record(Event::Noted { key, value });
                }
            }
            Entry::Work(update) => self.record(Event::Worked(self.shared.masker.all(update))),
            Entry::Intent(call, changes) => self.record(Event::Intended { call, changes }),
            Entry::SideEffects(call, changes, kept) => self.record(Event::SideEffects {
                call,
                changes,
                kept,
            }),
            Entry::CheckOutput(path) => self.declared_writes.lock().push(path),
        }
    }

    async fn flush(&self) -> Result<()> {
        Self::flush(self).await
    }

    async fn learn_secrets(&self) -> Result<()> {
        Self::learn_secrets(self).await
    }

    fn judge(&self, target: &Target, cx: &Context) -> Decision {
        let mut decision = Decision::Abstain;
        for run in self.lineage() {
            for policy in run
                .shared
                .ext
                .policies
                .iter()
                .chain(&run.contract_policies(cx))
            {
                decision = decision.strictest(policy.judge(target, cx));
            }
        }
        decision
    }

    fn validate_as(
        &self,
        spec: &ToolSpec,
        args: &Value,
        targets: Vec<Target>,
        cx: &Context,
    ) -> Result<(), String> {
        let tool = &*spec.name;
        let mut hooks = self.lineage().flat_map(|run| &run.shared.ext.hooks);
        if hooks.any(|hook| hook.guards() == Some(tool)) {
            return Err(format!("a gate checks each `{tool}`, so call that tool"));
        }
        let call = Proposal {
            tool,
            args,
            risk: spec.risk,
            cx,
            misread: &OnceLock::new(),
            spec,
            targets: &targets,
        };
        self.lineage()
            .flat_map(|run| &run.shared.ext.policies)
            .try_for_each(|policy| policy.validate(&call))
    }

    async fn decide(
        &self,
        spec: &ToolSpec,
        args: &Value,
        risk: Risk,
        targets: Vec<Target>,
        cx: &Context,
    ) -> Option<Decision> {
        let call = Proposal {
            tool: &spec.name,
            args,
            risk,
            cx,
            misread: &OnceLock::new(),
            spec,
            targets: &targets,
        };
        self.authorize(&call, digest(&spec.name, args)).await
    }

    fn answer_to(&self, question: Question) -> Option<Answer> {
        let answer = self.read(|state| state.gate.answers.get(&question.key).cloned());
        if answer.is_none() {
            *self.question.lock() = Some(Box::new(question));
        }
        answer
    }

    async fn call_tool(
        self: Arc<Self>,
        cx: &Context,
        tool: &str,
        args: Value,
    ) -> Result<Output, ToolError> {
        self.call_nested(cx, tool, &args).await
    }

    async fn undo_calls(self: Arc<Self>, cx: &Context) -> Result<(), ToolError> {
        self.undo_nested(cx).await
    }
}
