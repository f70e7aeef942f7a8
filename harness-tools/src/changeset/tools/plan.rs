use std::borrow::Cow;

use harness_core::{
    Context, Output, ToolError, ToolSpec, Value, json,
    tool::{Target, TypedTool},
};
use regex::{NoExpand, Regex};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Desk, Item, check_field, diffs, regex};
use crate::changeset::{Note, Report};

const LARGEST: usize = 64 << 20;

pub(super) struct PlanTool(pub(super) Desk);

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
struct Replace {
    old: String,
    new: String,
    /// Whether `old` is a regex. `new` may then use ${1}.
    #[serde(default)]
    regex: bool,
    /// Only in this field.
    field: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Set {
    id: String,
    /// As the audit of this id showed it.
    checksum: String,
    /// The whole text, or an object of the fields to change.
    content: Value,
}

/// An item's new content, or why it gets none.
type Change = Result<Value, &'static str>;

impl Replace {
    fn on(&self, pattern: &Regex, field: &str, text: String) -> Result<String, &'static str> {
        if self.field.as_ref().is_some_and(|only| only != field) {
            return Ok(text);
        }
        let groups = if self.regex { self.new.matches('$').count() } else { 0 };
        let most: usize = pattern.find_iter(&text).map(|found| self.new.len() + groups * found.len()).sum();
        match self.regex {
            _ if text.len() + most > LARGEST => Err("the replacements could make it larger than 64 MiB"),
            true => Ok(pattern.replace_all(&text, &self.new).into_owned()),
            false => Ok(pattern.replace_all(&text, NoExpand(&self.new)).into_owned()),
        }
    }
}

fn replaced(item: &Item, steps: &[(&Replace, Regex)], cx: &Context) -> Change {
    let mut content = item.content.clone();
    for (field, text) in item.texts() {
        let run = |text: &str| steps.iter().try_fold(text.to_owned(), |text, (step, old)| step.on(old, field, text));
        let new = run(text)?;
        // A secret that is altered is both broken and no longer masked.
        if let Cow::Owned(masked) = cx.mask(text)
            && new != text
            && cx.mask(&new) != run(&masked)?
        {
            return Err("the replacement reaches into a secret");
        }
        match content.get_mut(field) {
            Some(old) => *old = json!(new),
            None => content = json!(new),
        }
    }
    Ok(content)
}

impl PlanTool {
    async fn changes(&self, draft: Draft, cx: &Context) -> Result<Vec<(Change, Item)>, ToolError> {
        if draft.replace.is_empty() == draft.set.is_empty() || draft.replace.iter().any(|step| step.old.is_empty()) {
            return Err(ToolError::invalid("Give either `replace`, with an `old` that is not empty, or `set`."));
        }
        if draft.set.is_empty() {
            let pattern = |step: &Replace| regex(&if step.regex { step.old.clone() } else { regex::escape(&step.old) });
            let steps = draft.replace.iter().map(|step| Ok((step, pattern(step)?)));
            let steps = steps.collect::<Result<Vec<_>, ToolError>>()?;
            let items = self.0.items(&draft.ids, cx).await?;
            draft.replace.iter().try_for_each(|step| check_field(step.field.as_deref(), &items))?;
            return Ok(items.into_iter().map(|item| (replaced(&item, &steps, cx), item)).collect());
        }
        let ids: Vec<_> = draft.set.iter().map(|set| set.id.clone()).collect();
        let fresh = |(item, set): (Item, Set)| match set.checksum.len() >= 12
            && item.checksum().starts_with(&set.checksum)
        {
            true => Ok((Ok(set.content), item)),
            false => Err(ToolError::missing(format!("`{}` no longer has that checksum. Audit its id again.", set.id))),
        };
        self.0.items(&ids, cx).await?.into_iter().zip(draft.set).map(fresh).collect()
    }
}

impl TypedTool for PlanTool {
    type Args = Draft;

    fn spec(&self) -> ToolSpec {
        self.0.spec::<Draft>("plan", "Save a plan of edits to NAME, for apply_NAME. Changes nothing yet.")
    }

    fn targets(&self, _: Draft, cx: &Context) -> Vec<Target> {
        self.0.targets(None, cx)
    }

    async fn call(&self, draft: Draft, cx: &Context) -> Result<Output, ToolError> {
        let changes = self.changes(draft, cx).await?;
        let edits = changes.iter().filter_map(|(new, item)| Some((item, new.clone().ok()?)));
        let mut plan = self.0.set(cx)?.draft(edits).map_err(ToolError::invalid)?;
        plan.blocked.extend(changes.iter().filter_map(|(new, item)| Some(Note::new(&item.id, new.as_ref().err()?))));
        let blocked = Report { blocked: plan.blocked.clone(), ..Report::default() }.notes(|text| cx.mask(text));
        if plan.edits.is_empty() {
            return Err(ToolError::not_done(format!("No item would change, so there is no plan.\n{blocked}")));
        }
        let name = Desk::name_of(&plan, cx);
        if self.0.load(&name, cx).is_err() {
            plan.save(&self.0.file(&name))?;
        }
        Ok(Output::text(format!("Plan {name} has {} edits.\n{blocked}{}", plan.edits.len(), diffs(&plan, 2000, cx))))
    }
}
