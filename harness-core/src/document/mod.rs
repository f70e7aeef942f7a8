//! Reads the files that people write, so that every mistake names its file, line and field.

#[cfg(feature = "yaml")]
mod blank;
mod lists;
mod read;
mod trail;
mod values;
#[cfg(feature = "yaml")]
mod yaml;

use std::{marker::PhantomData, path::Path, sync::Arc};

use serde::de::{DeserializeOwned, DeserializeSeed};
use serde_path_to_error::{Deserializer as Tracked, Track};

pub use lists::{names, one_or_many};
pub use read::read_text;
use trail::{FOUND, Trail};
pub use values::{expand_home, is_loopback, needs_expanding, shown_name, variable_name};

use crate::{
    Error, Result,
    text::{printable, shorten, suggestion},
};

const MAX_MEBIBYTES: usize = 1;

const QUOTE_COLON: &str =
    "Text that holds `: ` needs quotes around it, and keys of one level need the same indent.";
const QUOTE_STAR: &str = "Text that starts with `*`, such as a pattern, needs quotes around it.";

/// What the parsers say about the commonest mistakes, and how to fix each.
const HINTS: [(&str, &str); 8] = [
    ("mapping values are not allowed", QUOTE_COLON),
    ("invalid type: map, expected a string", QUOTE_COLON),
    ("expected string scalar", QUOTE_COLON),
    (
        "unexpected character",
        "Text that starts with a sign needs quotes around it.",
    ),
    (
        "did not find expected",
        "Check the indent, and put quotes around text that starts with a sign.",
    ),
    ("illegal placement of ':'", "Is a bracket above left open?"),
    ("reference to unknown value", QUOTE_STAR),
    ("`, expected a string", "Put quotes around it."),
];

/// A line, or 0 if none is known, and what is wrong there.
type Fault = (usize, String);

/// The text of a JSON or YAML file of at most 1 MiB, and its name.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    name: Arc<str>,
    text: Arc<str>,
    checks: &'static [&'static str],
}

impl Document {
    /// Text that is already in memory. A `name` that ends in `.json` means JSON, and any other YAML.
    pub fn new(name: &str, text: &str) -> Self {
        Self {
            name: name.into(),
            text: text.trim_start_matches('\u{feff}').into(),
            checks: &[],
        }
    }

    /// Names the places that hold [criteria](crate::Criterion), so that a blank value in one is an error.
    ///
    /// YAML reads `select: #cart` as a blank and a comment, and the check would pass without selecting anything. A place
    /// is a path of keys, such as `done_when` or `agents.*.done_when`, where `*` is any key. Lists add nothing to it.
    #[must_use]
    pub fn refuse_blank_checks(self, places: &'static [&'static str]) -> Self {
        Self {
            checks: places,
            ..self
        }
    }

    /// Reads a UTF-8 file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let text = read_text(path, MAX_MEBIBYTES as u64)
            .map_err(|error| Error::Invalid(format!("{name}: {error}")))?;
        Ok(Self::new(&name, &text))
    }

    /// Reads the document as a `T`. An error does not repeat a text that is out of place, since it may be a secret.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        if self.text.len() > MAX_MEBIBYTES << 20 {
            return Err(self.error(0, "the file is larger than the limit of 1 MiB"));
        }
        if self
            .text
            .lines()
            .map(str::trim)
            .all(|line| line.is_empty() || line.starts_with('#'))
        {
            return Err(self.error(0, "the file is empty"));
        }
        if self.text.starts_with("```") {
            return Err(self.error(1, "remove the Markdown fence (```) from around the file"));
        }
        let mut track = Track::new();
        self.feed(PhantomData, &mut track)
            .map_err(|(line, message)| {
                let path = track.path().to_string();
                // YAML reads `{TOKEN=value}` as one key.
                let field = match path
                    .split('=')
                    .next()
                    .unwrap_or_default()
                    .trim_end_matches(['.', '?'])
                {
                    "" => String::new(),
                    field => format!("{field}: "),
                };
                let hint = HINTS.iter().find(|(mistake, _)| message.contains(mistake));
                let message = hint.map_or_else(
                    || with_suggestion(&message),
                    |(_, hint)| format!("{message}. {hint}"),
                );
                self.error(line, &without_values(format!("{field}{message}")))
            })
    }

    fn feed<T>(
        &self,
        seed: impl for<'de> DeserializeSeed<'de, Value = T>,
        track: &mut Track,
    ) -> Result<T, Fault> {
        if !self.name.to_lowercase().ends_with(".json") {
            #[cfg(feature = "yaml")]
            return yaml::feed(&self.text, self.checks, seed, track);
            #[cfg(not(feature = "yaml"))]
            return Err((
                0,
                "reading YAML needs the `yaml` feature of harness-core".into(),
            ));
        }
        let mut json = serde_json::Deserializer::from_str(&self.text);
        seed.deserialize(Tracked::new(&mut json, track))
            .and_then(|value| json.end().map(|()| value))
            .map_err(|error| {
                let line = self
                    .text
                    .lines()
                    .nth(error.line().saturating_sub(1))
                    .unwrap_or_default();
                let at_slash = line.as_bytes().get(error.column().saturating_sub(1)) == Some(&b'/');
                let message = if error.is_syntax() && at_slash {
                    "JSON has no comments; remove this one, or write the file as YAML".into()
                } else {
                    unlocated(error.to_string())
                };
                (error.line(), message)
            })
    }

    /// An error about a value that parsed but is wrong.
    ///
    /// `trail` leads to the value. It starts with a top-level key, and each later word is a key or a text
    /// somewhere under the one before, or an index in its list, such as `[2]`. A word that is not found is skipped.
    pub fn error_at(&self, trail: &[&str], message: &str) -> Error {
        let mut followed = Vec::new();
        let mut line = 0;
        for word in trail {
            followed.push(*word);
            match self.feed(Trail::new(&followed), &mut Track::new()) {
                Err((found, message)) if message.contains(FOUND) => line = found,
                _ => drop(followed.pop()),
            }
        }
        self.error(line, message)
    }

    /// Serde would take a JSON list's items for a struct's fields, in order.
    pub(crate) fn refuse_list(&self) -> Result<()> {
        let is_list = self.text.trim_start().starts_with('[');
        if is_list {
            Err(self.error(1, "expected keys with values, not a list"))
        } else {
            Ok(())
        }
    }

    fn error(&self, line: usize, message: &str) -> Error {
        let line = if line > 0 {
            format!(":{line}")
        } else {
            String::new()
        };
        let message = crate::mask::Masker::default().text(message);
        Error::Invalid(format!(
            "{}{line}: {}",
            self.name,
            printable(&shorten(&message, 2000))
        ))
    }
}

/// Removes the values that serde quotes. An unknown key keeps its first word, since `bearer:TOKEN` is read as one key.
fn without_values(message: String) -> String {
    let between = |start, end| Some(message.split_once(start)?.1.rsplit_once(end)?.0);
    if let Some(key) = between("unknown field `", "`, expected") {
        let is_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
        return message.replace(
            key,
            key.split(|c| !is_name(c))
                .find(|word| !word.is_empty())
                .unwrap_or(key),
        );
    }
    let value = [": string", ": integer", "unknown variant"]
        .into_iter()
        .find_map(|start| between(start, ", expected"));
    message.replacen(value.unwrap_or_default(), "", 1)
}

/// Both parsers end their messages with a position, which we put first.
fn unlocated(message: String) -> String {
    message
        .rsplit_once(" at line ")
        .map_or(message.as_str(), |(before, _)| before)
        .to_owned()
}

/// Adds the near spelling to serde's "unknown field `x`, expected one of `a`, `b`".
pub(crate) fn with_suggestion(message: &str) -> String {
    let parts = message
        .split_once("unknown field `")
        .or_else(|| message.split_once("unknown variant `"));
    let Some((word, expected)) = parts.and_then(|(_, rest)| rest.split_once("`, expected")) else {
        return message.into();
    };
    let options = expected
        .trim_start_matches(" one of")
        .split([',', ' ', '`'])
        .filter(|o| !matches!(*o, "" | "or"));
    format!("{message}.{}", suggestion(word, options))
}
