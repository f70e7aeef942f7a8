use harness_core::{
    Context, Output, ToolError, ToolSpec,
    tool::{Target, TypedTool},
};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Desk, Item, check_field, regex};

const PAGE: usize = 25;
const AROUND: usize = 60;

pub(super) struct AuditTool(pub(super) Desk);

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
        self.0.spec::<Audit>("audit", "Find, count or read NAME. Changes nothing.").long_results()
    }

    fn targets(&self, _: Audit, cx: &Context) -> Vec<Target> {
        self.0.targets(None, cx)
    }

    fn secrets(&self) -> Vec<String> {
        self.0.set.resource.secrets()
    }

    async fn call(&self, audit: Audit, cx: &Context) -> Result<Output, ToolError> {
        let pattern = regex(audit.pattern.as_deref().unwrap_or_default())?;
        let items = self.0.items(&audit.ids, cx).await?;
        if !audit.ids.is_empty() {
            let whole = |item: &Item| {
                let content = item.content.as_str().map_or_else(|| item.content.to_string(), String::from);
                format!("--- {} (checksum {:.12})\n{content}\n", item.id, item.checksum())
            };
            return Ok(Output::text(items.iter().map(whole).collect::<String>()));
        }
        check_field(audit.field.as_deref(), &items)?;
        let rows: Vec<_> = items.iter().filter_map(|item| row(item, &pattern, audit.field.as_deref(), cx)).collect();
        let mut text = format!("{} of {} match.\n", rows.len(), items.len());
        text.extend(rows.iter().skip(audit.offset).take(PAGE).map(String::as_str));
        if rows.len().saturating_sub(audit.offset) > PAGE {
            text += &format!("[more at offset {}]", audit.offset + PAGE);
        }
        Ok(Output::text(text))
    }
}

/// The first match and what is around it. Masking comes first, so that no pattern can probe a secret.
fn row(item: &Item, pattern: &Regex, field: Option<&str>, cx: &Context) -> Option<String> {
    item.texts().filter(|(name, _)| field.is_none_or(|field| field == *name)).find_map(|(name, text)| {
        let text = cx.mask(text);
        let found = pattern.find(&text)?;
        let start = text.floor_char_boundary(found.start().saturating_sub(AROUND));
        let end = text.floor_char_boundary(found.end().min(found.start() + AROUND) + AROUND);
        Some(format!("{}: {:?}\n", format!("{} {name}", item.id).trim_end(), &text[start..end]))
    })
}
