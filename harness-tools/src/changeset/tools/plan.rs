//! The tool that saves a plan.

use harness_core::{
    Context, Output, ToolError, ToolSpec, Value,
    tool::{Target, TypedTool},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Item, Toolkit, diffs};
use crate::changeset::{
    Note, Replace,
    text::{Change, replace},
};

pub(super) struct PlanTool(pub(super) Toolkit);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Draft {
    /// Replacements to make in every item, in order.
    replace: Vec<Replace>,
    /// Make the replacements only in these items.
    ids: Vec<String>,
    /// Or else new content for single items.
    set: Vec<Set>,
}

#[derive(Deserialize, JsonSchema)]
struct Set {
    id: String,
    /// As the audit of this id showed it.
    checksum: String,
    /// The whole text, or an object of the fields to change.
    content: Value,
}

impl PlanTool {
    async fn changes(&self, draft: Draft, cx: &Context) -> Result<Vec<(Change, Item)>, ToolError> {
        if draft.replace.is_empty() == draft.set.is_empty()
            || draft.replace.iter().any(|step| step.old.is_empty())
        {
            return Err(ToolError::invalid(
                "Give either `replace`, with an `old` that is not empty, or `set`.",
            ));
        }
        if draft.set.is_empty() {
            let items = self.0.items(&draft.ids, cx).await?;
            return replace(items, &draft.replace, &|text| cx.mask(text))
                .map_err(ToolError::invalid);
        }
        let ids: Vec<_> = draft.set.iter().map(|set| set.id.clone()).collect();
        let fresh = |(item, set): (Item, Set)| match set.checksum.len() >= 12
            && item.checksum().starts_with(&set.checksum)
        {
            true => Ok((Ok(set.content), item)),
            false => Err(ToolError::missing(format!(
                "`{}` no longer has that checksum. Audit its id again.",
                set.id
            ))),
        };
        self.0
            .items(&ids, cx)
            .await?
            .into_iter()
            .zip(draft.set)
            .map(fresh)
            .collect()
    }
}

impl TypedTool for PlanTool {
    type Args = Draft;

    fn spec(&self) -> ToolSpec {
        self.0.spec::<Draft>(
            "plan",
            "Save a plan of edits to NAME, for apply_NAME. Changes nothing yet.",
        )
    }

    fn targets(&self, _: Draft, cx: &Context) -> Vec<Target> {
        self.0.targets(None, cx)
    }

    async fn call(&self, draft: Draft, cx: &Context) -> Result<Output, ToolError> {
        let changes = self.changes(draft, cx).await?;
        let plan = self
            .0
            .set(cx)?
            .draft_changes(&changes)
            .map_err(ToolError::invalid)?;
        let blocked = Note::list("Blocked", &plan.blocked, |text| cx.mask(text));
        if plan.edits.is_empty() {
            return Err(ToolError::not_done(format!(
                "No item would change, so there is no plan.\n{blocked}"
            )));
        }
        let name = Toolkit::name_of(&plan, cx);
        if self.0.load(&name, cx).is_err() {
            plan.save(&self.0.file(&name))?;
        }
        Ok(Output::text(format!(
            "Plan {name} has {} edits.\n{blocked}{}",
            plan.edits.len(),
            diffs(&plan, 2000, cx)
        )))
    }
}
