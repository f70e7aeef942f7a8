//! The tool that finds and reads a change set's items.

use harness_core::{
    Context, Output, ToolError, ToolSpec,
    tool::{Target, TypedTool},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Item, Toolkit};
use crate::changeset::text::{matches, regex};

const PAGE: usize = 25;

pub(super) struct AuditTool(pub(super) Toolkit);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Audit {
    /// A regex. Without it, every item matches.
    pattern: Option<String>,
    /// Look only in this field.
    field: Option<String>,
    /// Show these items in full.
    ids: Vec<String>,
    /// How many matches to pass over.
    offset: usize,
}

impl TypedTool for AuditTool {
    type Args = Audit;

    fn spec(&self) -> ToolSpec {
        self.0
            .spec::<Audit>("audit", "Find, count or read NAME. Changes nothing.")
            .long_results()
    }

    fn targets(&self, _: Audit, cx: &Context) -> Vec<Target> {
        self.0.targets(None, cx)
    }

    fn secrets(&self) -> Vec<String> {
        self.0.set.resource.secrets()
    }

    async fn call(&self, audit: Audit, cx: &Context) -> Result<Output, ToolError> {
        let pattern =
            regex(audit.pattern.as_deref().unwrap_or_default()).map_err(ToolError::invalid)?;
        let items = self.0.items(&audit.ids, cx).await?;
        if !audit.ids.is_empty() {
            let whole = |item: &Item| {
                let content = crate::plain_text(&item.content);
                format!(
                    "--- {} (checksum {:.12})\n{content}\n",
                    item.id,
                    item.checksum()
                )
            };
            return Ok(Output::text(items.iter().map(whole).collect::<String>()));
        }
        let rows = matches(&items, &pattern, audit.field.as_deref(), &|text| {
            cx.mask(text)
        });
        let rows = rows.map_err(ToolError::invalid)?;
        let mut text = format!("{} of {} match.\n", rows.len(), items.len());
        text.extend(
            rows.iter()
                .skip(audit.offset)
                .take(PAGE)
                .map(|row| format!("{row}\n")),
        );
        if rows.len().saturating_sub(audit.offset) > PAGE {
            text += &format!("[more at offset {}]", audit.offset + PAGE);
        }
        Ok(Output::text(text))
    }
}
