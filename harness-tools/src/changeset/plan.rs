//! The planned edits, saved in a file that a person can read and edit.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashSet},
    fmt::{self, Display},
    fs,
    path::Path,
};

use harness_core::{Error, Result, Value, document::read_text, text::printable};
use serde::{Deserialize, Serialize};

use super::{Item, Note, record::Record};
use crate::folder::{diff::hunks, directory_of, write_durably};

const MAX_BYTES: u64 = 512 << 20;

/// The edits to make. Its file is JSON, and only its owner can read it.
///
/// It prints as a diff of every edit, and then the items that were blocked. That is the items' own text, secrets included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Plan {
    /// The name of the resource.
    pub resource: String,
    /// The edits, in the order in which they are made.
    pub edits: Vec<Edit>,
    /// The edits that a rule kept out.
    #[serde(default)]
    pub blocked: Vec<Note>,
}

/// One item's change. For an object, `before` and `after` hold only the fields that differ.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Edit {
    /// The item.
    pub id: String,
    /// The checksum of the whole item when it was read.
    pub checksum: String,
    /// What undo puts back.
    pub before: Value,
    /// What is written.
    pub after: Value,
}

impl Edit {
    pub(super) fn between(old: &Item, new: &Item) -> Self {
        let part = |of: &Item| match (old.content.as_object(), new.content.as_object()) {
            (Some(a), Some(b)) => (a
                .keys()
                .chain(b.keys())
                .filter(|name| old.content[name] != new.content[name]))
            .map(|name| (name.clone(), of.content[name].clone()))
            .collect(),
            _ => of.content.clone(),
        };
        Self {
            id: old.id.clone(),
            checksum: old.checksum(),
            before: part(old),
            after: part(new),
        }
    }

    /// Whether the item is as the edit found it.
    pub(super) fn is_unapplied(&self, item: &Item) -> bool {
        item.checksum() == self.checksum && item.with(&self.before).checksum() == self.checksum
    }

    /// Whether the item is as the edit leaves it.
    pub(super) fn is_applied(&self, item: &Item) -> bool {
        item.with(&self.after).checksum() == item.checksum()
            && item.with(&self.before).checksum() == self.checksum
    }

    pub(super) fn diff(&self, mask: impl Fn(&str) -> Cow<'_, str>) -> String {
        let part = |title: &str, old: &Value, new: &Value| {
            let [old, new] = [old, new].map(|value| {
                let text = value
                    .as_str()
                    .map_or_else(|| format!("{value:#}"), String::from);
                // A field gets a final line break, so that the diff does not say "No newline at end of file".
                format!(
                    "{}{}",
                    mask(&text),
                    if self.after.is_object() { "\n" } else { "" }
                )
            });
            format!(
                "--- {title}\n{}",
                String::from_utf8_lossy(&hunks(old.as_bytes(), new.as_bytes()))
            )
        };
        let Some(fields) = self.after.as_object() else {
            return part(&self.id, &self.before, &self.after);
        };
        fields
            .iter()
            .map(|(name, new)| part(&format!("{} {name}", self.id), &self.before[name], new))
            .collect()
    }

    /// Undo could not put back a field that only `after` has.
    fn is_balanced(&self) -> bool {
        let fields = |side: &Value| {
            side.as_object()
                .map(|fields| fields.keys().cloned().collect::<BTreeSet<_>>())
        };
        fields(&self.before) == fields(&self.after)
    }
}

pub(super) fn invalid(file: &Path, problem: impl Display) -> Error {
    Error::Invalid(format!("{}: {problem}", file.display()))
}

impl Plan {
    /// Reads a plan's file, of at most 512 MiB.
    pub fn read(file: impl AsRef<Path>) -> Result<Self> {
        let file = file.as_ref();
        let text = read_text(file, MAX_BYTES >> 20).map_err(|error| invalid(file, error))?;
        let plan: Self = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| invalid(file, format!("this is not a plan: {error}")))?;
        let mut seen = HashSet::new();
        for edit in &plan.edits {
            if !seen.insert(&edit.id) {
                return Err(invalid(file, format!("`{}` is edited twice", edit.id)));
            }
            if !edit.is_balanced() {
                return Err(invalid(
                    file,
                    format!(
                        "`{}`: `before` and `after` must have the same fields",
                        edit.id
                    ),
                ));
            }
        }
        Ok(plan)
    }

    /// The plan as it prints, with what `mask` hides left out.
    pub fn text(&self, mask: impl Fn(&str) -> Cow<'_, str>) -> String {
        let blocked = Note::list("Blocked", &self.blocked, &mask);
        printable(
            &self
                .edits
                .iter()
                .map(|edit| edit.diff(&mask))
                .collect::<String>(),
        )
        .into_owned()
            + &blocked
    }

    pub(super) fn save(&self, file: &Path) -> Result<()> {
        if Record::path(file).exists() {
            return Err(invalid(
                file,
                "this plan has been applied and has an undo record; choose another name",
            ));
        }
        if file.exists() && Self::read(file).is_err() {
            return Err(invalid(
                file,
                "a file that is not a plan is in the way; choose another name",
            ));
        }
        let json = serde_json::to_string_pretty(self).map_err(|error| invalid(file, error))? + "\n";
        if json.len() as u64 > MAX_BYTES {
            return Err(invalid(
                file,
                "the plan passes the limit of 512 MiB; split it",
            ));
        }
        let folder = directory_of(file);
        let written =
            fs::create_dir_all(folder).and_then(|()| write_durably(json.as_bytes(), folder, file));
        written.map_err(|error| Error::Environment(format!("{}: {error}", file.display())))
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(|text| text.into()))
    }
}
