//! Finding and replacing text in items. Masking comes first, so that no pattern can probe or break a secret.

use std::{borrow::Cow, fmt, path::Path};

use harness_core::{Error, Result, Value, json};
use regex::{NoExpand, Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ChangeSet, Item, Note, Plan};

const CONTEXT_BYTES: usize = 60;
const MAX_BYTES: usize = 64 << 20;

/// An item's new content, or why it gets none.
pub(super) type Change = Result<Value, &'static str>;

/// A replacement to make wherever it fits.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(description = "")]
#[non_exhaustive]
pub struct Replace {
    /// What to look for.
    pub old: String,
    /// What takes its place.
    pub new: String,
    /// Whether `old` is a regex. `new` may then use ${1}.
    #[serde(default)]
    pub regex: bool,
    /// Only in this field.
    pub field: Option<String>,
}

/// The first place in an item where a pattern matches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Match {
    /// The item.
    pub id: String,
    /// The field, or `""` if the item is a text.
    pub field: String,
    /// The match, and a little of what is around it.
    pub excerpt: String,
}

impl fmt::Display for Match {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {:?}",
            format!("{} {}", self.id, self.field).trim_end(),
            self.excerpt
        )
    }
}

impl ChangeSet {
    /// An [audit](Self::audit) by a regex, in one field or in all.
    pub async fn search(
        &self,
        pattern: &str,
        field: Option<&str>,
        mask: impl Fn(&str) -> Cow<'_, str>,
    ) -> Result<Vec<Match>> {
        let pattern = regex(pattern).map_err(Error::Invalid)?;
        matches(&self.audit(|_| true).await?, &pattern, field, &mask).map_err(Error::Invalid)
    }

    /// Saves a [plan](Self::plan) to make these replacements, in order, in every item.
    /// One that would alter what `mask` hides is blocked.
    pub async fn plan_replacing(
        &self,
        file: impl AsRef<Path>,
        steps: &[Replace],
        mask: impl Fn(&str) -> Cow<'_, str>,
    ) -> Result<Plan> {
        let changes = replace(self.audit(|_| true).await?, steps, &mask).map_err(Error::Invalid)?;
        let plan = self.draft_changes(&changes)?;
        plan.save(file.as_ref()).map(|()| plan)
    }

    pub(super) fn draft_changes(&self, changes: &[(Change, Item)]) -> Result<Plan> {
        let mut plan = self.draft(
            changes
                .iter()
                .filter_map(|(new, item)| Some((item, new.clone().ok()?))),
        )?;
        plan.blocked.extend(
            changes
                .iter()
                .filter_map(|(new, item)| Some(Note::new(&item.id, new.as_ref().err()?))),
        );
        Ok(plan)
    }
}

pub(super) fn regex(pattern: &str) -> Result<Regex, String> {
    RegexBuilder::new(pattern)
        .multi_line(true)
        .crlf(true)
        .build()
        .map_err(|error| error.to_string())
}

pub(super) fn matches(
    items: &[Item],
    pattern: &Regex,
    field: Option<&str>,
    mask: &impl Fn(&str) -> Cow<'_, str>,
) -> Result<Vec<Match>, String> {
    check_field(field, items)?;
    let first = |item: &Item| {
        item.texts()
            .filter(|(name, _)| field.is_none_or(|field| field == *name))
            .find_map(|(name, text)| {
                let text = mask(text);
                let found = pattern.find(&text)?;
                let start = text.floor_char_boundary(found.start().saturating_sub(CONTEXT_BYTES));
                let end = text.floor_char_boundary(
                    found.end().min(found.start() + CONTEXT_BYTES) + CONTEXT_BYTES,
                );
                Some(Match {
                    id: item.id.clone(),
                    field: name.into(),
                    excerpt: text[start..end].into(),
                })
            })
    };
    Ok(items.iter().filter_map(first).collect())
}

pub(super) fn replace(
    items: Vec<Item>,
    steps: &[Replace],
    mask: &impl Fn(&str) -> Cow<'_, str>,
) -> Result<Vec<(Change, Item)>, String> {
    let steps = steps
        .iter()
        .map(|step| Ok((step, step.pattern(&items)?)))
        .collect::<Result<Vec<_>, String>>()?;
    Ok(items
        .into_iter()
        .map(|item| (replaced(&item, &steps, mask), item))
        .collect())
}

impl Replace {
    /// Replaces the plain text `old` in every field.
    pub fn new(old: impl Into<String>, new: impl Into<String>) -> Self {
        Self {
            old: old.into(),
            new: new.into(),
            regex: false,
            field: None,
        }
    }

    fn pattern(&self, items: &[Item]) -> Result<Regex, String> {
        if self.old.is_empty() {
            return Err("The text to replace is empty.".into());
        }
        check_field(self.field.as_deref(), items)?;
        regex(&if self.regex {
            self.old.clone()
        } else {
            regex::escape(&self.old)
        })
    }

    fn on(&self, pattern: &Regex, field: &str, text: String) -> Result<String, &'static str> {
        if self.field.as_ref().is_some_and(|only| only != field) {
            return Ok(text);
        }
        let groups = if self.regex {
            self.new.matches('$').count()
        } else {
            0
        };
        let most: usize = pattern
            .find_iter(&text)
            .map(|found| self.new.len() + groups * found.len())
            .sum();
        match self.regex {
            _ if text.len() + most > MAX_BYTES => {
                Err("the replacements could make it larger than 64 MiB")
            }
            true => Ok(pattern.replace_all(&text, &self.new).into_owned()),
            false => Ok(pattern.replace_all(&text, NoExpand(&self.new)).into_owned()),
        }
    }
}

fn replaced(
    item: &Item,
    steps: &[(&Replace, Regex)],
    mask: &impl Fn(&str) -> Cow<'_, str>,
) -> Change {
    let mut content = item.content.clone();
    for (field, text) in item.texts() {
        let run = |text: &str| {
            steps.iter().try_fold(text.to_owned(), |text, (step, old)| {
                step.on(old, field, text)
            })
        };
        let new = run(text)?;
        // A secret that is altered is both broken and no longer masked.
        if let Cow::Owned(masked) = mask(text)
            && new != text
            && mask(&new) != run(&masked)?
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

/// Refuses a field that no item has, which would otherwise just match nothing.
fn check_field(field: Option<&str>, items: &[Item]) -> Result<(), String> {
    let (Some(field), Some(first)) = (field, items.first()) else {
        return Ok(());
    };
    if items
        .iter()
        .flat_map(Item::texts)
        .any(|(name, _)| name == field)
    {
        return Ok(());
    }
    Err(
        match first
            .texts()
            .map(|(name, _)| name)
            .collect::<Vec<_>>()
            .join(", ")
        {
            names if names.is_empty() => "These items have no fields; leave `field` out.".into(),
            names => format!("There is no text field `{field}`. The fields are: {names}."),
        },
    )
}
