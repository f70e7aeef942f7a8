//! A change set as four tools.

mod audit;
mod commit;
mod plan;

use std::{path::PathBuf, sync::Arc, time::Duration};

use harness_core::{
    Context, Risk, Tool, ToolError, ToolSpec, json,
    text::shorten,
    tool::{Target, Undo},
};
use schemars::JsonSchema;

use super::{ChangeSet, Item, Plan};
use crate::folder::{checksum, may_show};

impl ChangeSet {
    /// The tools `audit_NAME`, `plan_NAME`, `apply_NAME` and `undo_NAME`. Plans are kept in `dir`, which the model
    /// must not be able to read or write: somewhere in `.harness/` is right.
    ///
    /// Only a commit and an undo need approval. Undoing the run undoes its commits.
    pub fn tools(&self, name: &str, dir: impl Into<PathBuf>) -> Vec<Arc<dyn Tool>> {
        let toolkit = Toolkit {
            set: self.clone(),
            name: name.into(),
            dir: dir.into(),
        };
        vec![
            Arc::new(audit::AuditTool(toolkit.clone())),
            Arc::new(plan::PlanTool(toolkit.clone())),
            Arc::new(commit::ApplyTool(toolkit.clone())),
            Arc::new(commit::UndoTool(toolkit)),
        ]
    }
}

/// What the four tools share.
#[derive(Clone)]
struct Toolkit {
    set: ChangeSet,
    name: String,
    dir: PathBuf,
}

impl Toolkit {
    fn spec<A: JsonSchema>(&self, verb: &str, description: &str) -> ToolSpec {
        ToolSpec::of::<A>(
            &format!("{verb}_{}", self.name),
            &description.replace("NAME", &self.name),
        )
        .risk(Risk::Read)
        .timeout(Duration::from_secs(3600))
    }

    /// The undo record makes it safe to run a commit or an undo again.
    fn writing(&self, spec: ToolSpec, undo: Undo) -> ToolSpec {
        match self.set.resource.is_workspace() {
            true => spec
                .repeatable()
                .risk(Risk::Reversible)
                .undo(Undo::Workspace),
            false => spec.repeatable().risk(Risk::External).undo(undo),
        }
    }

    fn set(&self, cx: &Context) -> Result<ChangeSet, ToolError> {
        let resource = self
            .set
            .resource
            .for_run(cx)?
            .unwrap_or_else(|| self.set.resource.clone());
        Ok(ChangeSet {
            resource,
            ..self.set.clone()
        })
    }

    /// These items or else all, less those that a rule keeps from the model.
    async fn items(&self, ids: &[String], cx: &Context) -> Result<Vec<Item>, ToolError> {
        let resource = self.set(cx)?.resource;
        let is_open = |id: &str| match resource.target(Some(id)) {
            Some(Target::Write(path)) => may_show(cx, &path),
            _ => true,
        };
        if ids.is_empty() {
            return Ok(resource
                .list()
                .await?
                .into_iter()
                .filter(|item| is_open(&item.id))
                .collect());
        }
        let mut items = Vec::new();
        for id in ids {
            if !is_open(id) {
                return Err(ToolError::denied(format!("A rule keeps `{id}` from you.")));
            }
            let missing = || {
                ToolError::missing(format!(
                    "There is no `{id}`. Use `audit_{}` to find ids.",
                    self.name
                ))
            };
            items.push(resource.read(id).await?.ok_or_else(missing)?);
        }
        Ok(items)
    }

    /// A plan is named by its run and its content, so an approval is for exactly these edits.
    fn name_of(plan: &Plan, cx: &Context) -> String {
        let mut named = json!([cx.run(), plan]);
        named.sort_all_objects();
        format!("{:.16}", checksum(named.to_string().as_bytes()))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.dir.join(format!("{}-{name}.json", self.name))
    }

    fn load(&self, name: &str, cx: &Context) -> Result<Plan, ToolError> {
        let plan = name
            .chars()
            .all(|c| c.is_ascii_hexdigit())
            .then(|| Plan::read(self.file(name)).ok())
            .flatten();
        plan.filter(|plan| Self::name_of(plan, cx) == name)
            .ok_or_else(|| {
                ToolError::missing(format!(
                    "This run has no plan `{name}`, or it was altered. Use `plan_{}`.",
                    self.name
                ))
            })
    }

    /// What any use touches, and what carrying out the plan of this name would.
    fn targets(&self, plan: Option<&str>, cx: &Context) -> Vec<Target> {
        let Ok(ChangeSet { resource, .. }) = self.set(cx) else {
            return Vec::new();
        };
        let edits = plan
            .and_then(|name| self.load(name, cx).ok())
            .into_iter()
            .flat_map(|plan| plan.edits);
        let mut targets: Vec<_> = resource.target(None).into_iter().collect();
        targets.extend(edits.filter_map(|edit| resource.target(Some(&edit.id))));
        targets.dedup();
        targets
    }
}

/// The diffs of the first edits, up to about `bytes`.
fn diffs(plan: &Plan, bytes: usize, cx: &Context) -> String {
    let mut text = String::new();
    let mut edits = plan.edits.iter();
    while text.len() < bytes
        && let Some(edit) = edits.next()
    {
        text += &shorten(&edit.diff(|text| cx.mask(text)), bytes);
    }
    if edits.len() > 0 {
        text += &format!("[and {} more]\n", edits.len());
    }
    text
}
