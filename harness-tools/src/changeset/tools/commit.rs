//! The tools that apply and undo a plan.

use harness_core::{
    Context, Error, Output, Result, Risk, ToolError, ToolSpec, Value,
    tool::{Effect, Failure, Target, TypedTool, Undo},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Toolkit, diffs};
use crate::changeset::{Mode, Report, record::Record};

pub(super) struct ApplyTool(pub(super) Toolkit);
pub(super) struct UndoTool(pub(super) Toolkit);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Apply {
    plan: String,
    /// Really write. Without this it is a trial.
    #[serde(default)]
    commit: bool,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Named {
    plan: String,
}

/// The undo record knows each item's fate, so work that failed in part still counts as an effect that can be undone.
fn output(report: Result<Report>, cx: &Context) -> Result<Output, ToolError> {
    let report = report.map_err(|error| match error {
        Error::Invalid(why) => ToolError::not_done(why),
        error => ToolError::new(Failure::Other, Effect::Happened, error),
    })?;
    let text = report.text(|text| cx.mask(text));
    if report.failed.is_empty() {
        Ok(Output::text(text))
    } else {
        Err(ToolError::new(Failure::Other, Effect::Happened, text))
    }
}

impl TypedTool for ApplyTool {
    type Args = Apply;

    fn spec(&self) -> ToolSpec {
        let spec = self.0.spec::<Apply>(
            "apply",
            "Try or commit a plan. NAME that changed meanwhile are skipped.",
        );
        self.0.writing(spec, Undo::Tool)
    }

    fn risk_of(&self, apply: Apply) -> Option<Risk> {
        (!apply.commit).then_some(Risk::Read)
    }

    fn targets(&self, apply: Apply, cx: &Context) -> Vec<Target> {
        self.0.targets(apply.commit.then_some(&apply.plan), cx)
    }

    async fn precondition(&self, apply: Apply, cx: &Context) -> Result<(), ToolError> {
        self.0.load(&apply.plan, cx).map(drop)
    }

    async fn preview(&self, apply: Apply, cx: &Context) -> Option<String> {
        let plan = self.0.load(&apply.plan, cx).ok()?;
        let file = self.0.file(&apply.plan);
        let edits = plan.edits.len();
        let diffs = diffs(&plan, 32 * 1024, cx);
        Some(format!(
            "{edits} edits to {}. The whole plan is {}.\n{diffs}",
            plan.resource,
            file.display()
        ))
    }

    async fn call(&self, apply: Apply, cx: &Context) -> Result<Output, ToolError> {
        let plan = self.0.load(&apply.plan, cx)?;
        let file = self.0.file(&apply.plan);
        let set = self.0.set(cx)?;
        let mode = if apply.commit {
            Mode::Commit
        } else {
            Mode::Trial
        };
        output(set.apply_plan(&plan, &file, mode).await, cx)
    }

    async fn undo(&self, apply: Apply, _: &Value, cx: &Context) -> Result<(), ToolError> {
        let report = self
            .0
            .set(cx)?
            .undo(self.0.file(&apply.plan))
            .await
            .map_err(ToolError::not_done)?;
        // The rest of an undo can always be tried again, which an effect of `None` tells the harness.
        if report.is_complete() {
            Ok(())
        } else {
            Err(ToolError::not_done(report.text(|text| cx.mask(text))))
        }
    }
}

impl TypedTool for UndoTool {
    type Args = Named;

    fn spec(&self) -> ToolSpec {
        self.0.writing(
            self.0
                .spec::<Named>("undo", "Put back the NAME that a committed plan changed."),
            Undo::None,
        )
    }

    fn targets(&self, named: Named, cx: &Context) -> Vec<Target> {
        self.0.targets(Some(&named.plan), cx)
    }

    async fn precondition(&self, named: Named, cx: &Context) -> Result<(), ToolError> {
        self.0.load(&named.plan, cx)?;
        let is_committed = Record::path(&self.0.file(&named.plan)).exists();
        if is_committed {
            Ok(())
        } else {
            Err(ToolError::not_done("This plan was never committed."))
        }
    }

    async fn preview(&self, named: Named, cx: &Context) -> Option<String> {
        let plan = self.0.load(&named.plan, cx).ok()?;
        Some(format!(
            "Take back these edits to {}:\n{}",
            plan.resource,
            diffs(&plan, 32 * 1024, cx)
        ))
    }

    async fn call(&self, named: Named, cx: &Context) -> Result<Output, ToolError> {
        output(self.0.set(cx)?.undo(self.0.file(&named.plan)).await, cx)
    }
}
