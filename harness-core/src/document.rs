//! Reads the files that people write, so that every mistake names its file, line and field.

use std::{io::Read, path::Path, sync::Arc};

use serde::de::DeserializeOwned;

use crate::{Error, Result, text::suggestion};
pub use crate::{lists::one_or_many, span::TimeSpan};

const MAX_BYTES: u64 = 1 << 20;

/// The text of a JSON or YAML file of at most 1 MiB, and its name.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    name: Arc<str>,
    text: Arc<str>,
}

impl Document {
    /// Text that is already in memory. A `name` that ends in `.json` means JSON, and any other YAML.
    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.into(), text: text.trim_start_matches('\u{feff}').into() }
    }

    /// Reads a UTF-8 file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|error| Error::Invalid(format!("{name}: {error}")))?;
        within_limit(&name, bytes.len())?;
        let text = std::str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| Error::Invalid(format!("{name}: this is not UTF-8 text; save it as UTF-8")))?;
        Ok(Self::new(&name, text))
    }

    /// Reads the document as a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        within_limit(&self.name, self.text.len())?;
        let mut track = serde_path_to_error::Track::new();
        let is_json = self.name.to_lowercase().ends_with(".json");
        let parsed = if is_json { self.json(&mut track) } else { self.yaml(&mut track) };
        parsed.map_err(|(line, message)| {
            let field = Some(track.path().to_string()).filter(|field| !matches!(field.as_str(), "." | "?"));
            let field = field.map(|field| format!("{}: ", field.trim_end_matches(".?"))).unwrap_or_default();
            self.error(line, &format!("{field}{}", with_suggestion(&message)))
        })
    }

    fn json<T: DeserializeOwned>(&self, track: &mut serde_path_to_error::Track) -> Result<T, (usize, String)> {
        let mut json = serde_json::Deserializer::from_str(&self.text);
        let parsed = T::deserialize(serde_path_to_error::Deserializer::new(&mut json, track));
        parsed.and_then(|value| json.end().map(|()| value)).map_err(|e| (e.line(), unlocated(e.to_string())))
    }

    #[cfg(feature = "yaml")]
    fn yaml<T: DeserializeOwned>(&self, track: &mut serde_path_to_error::Track) -> Result<T, (usize, String)> {
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        serde_saphyr::with_deserializer_from_str_with_options(&self.text, options, |yaml| {
            T::deserialize(serde_path_to_error::Deserializer::new(yaml, track))
        })
        .map_err(|error| {
            let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            (error.location().map_or(0, |at| at.line() as usize), unlocated(message))
        })
    }

    #[cfg(not(feature = "yaml"))]
    fn yaml<T>(&self, _: &mut serde_path_to_error::Track) -> Result<T, (usize, String)> {
        Err((0, "reading YAML needs the `yaml` feature of harness-core".into()))
    }

    /// An error about a value that parsed but is wrong.
    ///
    /// `trail` leads to the value: each of its words is looked for after the one before, outside comments.
    pub fn error_at(&self, trail: &[&str], message: &str) -> Error {
        let lines: Vec<_> = self.text.lines().collect();
        let holds = |line: &str, word: &str| {
            let in_word = |c: char| c.is_alphanumeric() || c == '_';
            let alone = |at: usize| !line[..at].ends_with(in_word) && !line[at + word.len()..].starts_with(in_word);
            !line.trim_start().starts_with('#') && line.match_indices(word).any(|(at, _)| alone(at))
        };
        let found = trail.iter().fold(None, |from: Option<usize>, word| {
            (from.unwrap_or(0)..lines.len()).find(|at| holds(lines[*at], word)).or(from)
        });
        self.error(found.map_or(0, |at| at + 1), message)
    }

    fn error(&self, line: usize, message: &str) -> Error {
        let line = if line > 0 { format!(":{line}") } else { String::new() };
        let message = crate::mask::Masker::default().text(message);
        Error::Invalid(format!("{}{line}: {}", self.name, crate::text::shorten(&message, 2000)))
    }
}

fn within_limit(name: &str, bytes: usize) -> Result<()> {
    if bytes as u64 > MAX_BYTES {
        return Err(Error::Invalid(format!("{name}: the file is larger than the limit of 1 MiB")));
    }
    Ok(())
}

/// Both parsers end their messages with a position, which we put first.
fn unlocated(message: String) -> String {
    message.rsplit_once(" at line ").map_or(message.as_str(), |(before, _)| before).to_owned()
}

/// Adds the near spelling to serde's "unknown field `x`, expected one of `a`, `b`".
pub(crate) fn with_suggestion(message: &str) -> String {
    let parts = message.split_once("unknown field `").or_else(|| message.split_once("unknown variant `"));
    let Some((word, expected)) = parts.and_then(|(_, rest)| rest.split_once("`, expected")) else {
        return message.into();
    };
    let options = expected.trim_start_matches(" one of").split([',', ' ', '`']).filter(|o| !matches!(*o, "" | "or"));
    format!("{message}.{}", suggestion(word, options))
}
