//! Keeps secrets out of everything that is stored, shown or sent.

use std::{
    borrow::Cow,
    ops::Range,
    sync::{Arc, LazyLock},
};

use aho_corasick::AhoCorasick;
use regex::Regex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Answer, Error, Result,
    journal::{Event, Record},
    model::{Content, Message, Part, Reply, ToolResult},
    store::Mail,
};

/// What stands in the place of a secret.
pub const MASK: &str = "[secret hidden]";

/// Keys whose issuers gave them a shape that nothing else has.
static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    const PATTERN: &str = r"(?x-u)
        (?: sk-(?:ant|proj|svcacct|admin|or)-[\w-]{20,} | sk-[A-Za-z0-9]{32,} | [sr]k_live_[A-Za-z0-9]{20,}
            | gh[pousr]_[A-Za-z0-9]{36,} | github_pat_\w{40,} | glpat-[\w-]{20,} | xox[abprs]-[A-Za-z0-9-]{20,}
            | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{35} | gsk_[A-Za-z0-9]{40,} | xai-[A-Za-z0-9]{40,}
            | hf_[A-Za-z0-9]{30,} | npm_[A-Za-z0-9]{36} | pypi-AgE[\w-]{40,} )
        | -----BEGIN\x20[A-Z\x20]*PRIVATE\x20KEY-----
          (?: [\s\w+/=\\:,-]*? -----END\x20[A-Z\x20]*PRIVATE\x20KEY----- | (?:\s*[A-Za-z0-9+/=]{40,})+ )";
    Regex::new(PATTERN).expect("the pattern is fixed, and a test compiles it")
});

/// Every shape has 20 or more of a key's characters in a row, or a PEM marker. Most text has neither, and this
/// finds that out by looking at only a few bytes in each 20.
fn may_hold_a_key(text: &str) -> bool {
    let in_key = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+/=".contains(byte);
    let mut start = 0;
    while let Some(window) = text.as_bytes().get(start..start + 20) {
        let Some(gap) = window.iter().rposition(|byte| !in_key(byte)) else { return true };
        start += gap + 1;
    }
    text.contains("PRIVATE KEY-----")
}

/// Whether a word can begin after `before`. The escapes of JSON, URLs and terminals end in a letter or a digit.
fn is_word_start(before: &str) -> bool {
    match before.as_bytes() {
        [] | [.., b'\\', b'n' | b'r' | b't'] | [.., b'\\', b'u', _, _, _, _] | [.., b'%', b'0'..=b'9', _] => true,
        [.., b'[', b'm' | b'K'] | [.., b'[' | b';', _, b'm'] | [.., b'[' | b';', _, _, b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric() && *last != b'_',
    }
}

#[derive(Default)]
pub(crate) struct Masker {
    declared: Option<AhoCorasick>,
    values: Vec<String>,
}

impl Masker {
    pub(crate) fn new(secrets: Vec<String>) -> Result<Self> {
        let mut values = Vec::new();
        for secret in secrets {
            let secret = secret.trim();
            let quoted = Value::from(secret).to_string();
            values.extend([secret.to_owned(), quoted[1..quoted.len() - 1].to_owned()]);
            if secret.contains('\n') {
                // A key of many lines is often shown a few lines at a time, or with other line ends.
                values.extend(secret.lines().map(str::trim).filter(|line| line.len() >= 16).map(String::from));
            }
        }
        values.sort();
        values.dedup();
        let declared = (!values.is_empty()).then(|| AhoCorasick::new(&values)).transpose();
        let declared = declared.map_err(|_| Error::Invalid("the secrets are too large to mask".into()))?;
        Ok(Self { declared, values })
    }

    /// Where the secrets lie, in order and with overlaps joined.
    pub(crate) fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        if may_hold_a_key(text) {
            let shapes =
                SHAPES.find_iter(text).filter(|m| m.as_str().starts_with('-') || is_word_start(&text[..m.start()]));
            found.extend(shapes.map(|m| m.range()).chain(crate::pem::slices(text)));
        }
        if let Some(declared) = self.declared.as_ref().filter(|declared| declared.is_match(text)) {
            found.extend(declared.find_overlapping_iter(text).map(|m| m.range()));
        }
        if found.len() > 1 {
            found.sort_by_key(|range| range.start);
            found.dedup_by(|next, last| {
                let overlaps = next.start < last.end;
                last.end = if overlaps { last.end.max(next.end) } else { last.end };
                overlaps
            });
        }
        found
    }

    pub(crate) fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let found = self.find(text);
        if found.is_empty() {
            return text.into();
        }
        let (mut masked, mut from) = (String::with_capacity(text.len()), 0);
        for range in found {
            masked.extend([&text[from..range.start], MASK]);
            from = range.end;
        }
        (masked + &text[from..]).into()
    }

    pub(crate) fn content(&self, mut content: Content) -> Content {
        if let Cow::Owned(masked) = self.text(&content.text) {
            content.text = masked.into();
        }
        content
    }

    /// A reply stays as it came, since it may be signed.
    pub(crate) fn message(&self, message: &Message) -> Message {
        match message.clone() {
            Message::User(content) => Message::User(self.content(content)),
            Message::Tool(result) => Message::Tool(ToolResult { content: self.content(result.content), ..result }),
            reply => reply,
        }
    }

    /// Masks every string and key inside `value`, and says whether there was anything to mask.
    pub(crate) fn json(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => {
                let Cow::Owned(masked) = self.text(text) else { return false };
                *text = masked;
                true
            }
            Value::Array(items) => items.iter_mut().fold(false, |any, item| self.json(item) | any),
            Value::Object(fields) => {
                let in_keys = fields.keys().any(|key| matches!(self.text(key), Cow::Owned(_)));
                if in_keys {
                    *fields = std::mem::take(fields)
                        .into_iter()
                        .map(|(key, item)| (self.text(&key).into_owned(), item))
                        .collect();
                }
                fields.values_mut().fold(in_keys, |any, item| self.json(item) | any)
            }
            _ => false,
        }
    }

    /// Masks every string inside a value of our own whose strings are free text.
    pub(crate) fn all<T: Serialize + DeserializeOwned + Default>(&self, value: T) -> T {
        let Ok(mut json) = serde_json::to_value(&value) else { return T::default() };
        if self.json(&mut json) { T::deserialize(json).unwrap_or_default() } else { value }
    }

    pub(crate) fn mail(&self, mail: Mail) -> Mail {
        match mail {
            Mail::FollowUp(message) => Mail::FollowUp(self.content(message)),
            Mail::Named(id, message) => Mail::Named(id, self.content(message)),
            Mail::Steer(message) => Mail::Steer(self.content(message)),
            Mail::Answer(request, mut signed) => {
                match &mut signed.answer {
                    Answer::Reject(text) | Answer::Reply(text) => *text = self.text(text).into_owned(),
                    // Masked, they would no longer be the arguments that were approved.
                    Answer::ApproveWith(args) if self.json(&mut args.clone()) => {
                        signed.answer = Answer::reject("the edited arguments held a secret");
                    }
                    _ => {}
                }
                Mail::Answer(request, signed)
            }
            // An amendment is masked as the harness validates it.
            Mail::Amend(_) | Mail::Cancel => mail,
        }
    }

    pub(crate) fn secrets(&self) -> Vec<String> {
        self.values.clone()
    }

    /// A record as tracers and readers see it. Only replies are stored unmasked, since they are signed.
    pub(crate) fn view(&self, record: &Record) -> Record {
        let mut record = record.clone();
        if let Event::Replied { reply, .. } = &mut record.event {
            *reply = Arc::new(self.reply(reply));
        }
        record
    }

    fn reply(&self, reply: &Reply) -> Reply {
        let mut reply = reply.clone();
        for part in &mut reply.parts {
            let (text, opaque) = match part {
                Part::Text { text, opaque } | Part::Reasoning { text, opaque } => (text, opaque),
                Part::Call(call) => {
                    call.name = self.text(&call.name).into();
                    (&mut call.arguments, &mut call.opaque)
                }
            };
            *text = self.text(text).into_owned();
            *opaque = None;
        }
        reply
    }

    /// Adds `piece` to the streamed text that is `held`, and releases what can no longer be part of a secret.
    pub(crate) fn stream(&self, held: &mut String, piece: &str) -> String {
        held.push_str(piece);
        // A key's own characters, and those of an escape that may stand before it.
        let in_word = |c: char| c.is_ascii_alphanumeric() || "_-+/=\\%[;".contains(c);
        if piece.chars().all(in_word) {
            return String::new();
        }
        let mut safe = held.trim_end_matches(in_word).len();
        if let Some(begin) = held.rfind("-----BEGIN").filter(|at| !closed_block(&held[*at..])) {
            safe = safe.min(begin);
        }
        for value in &self.values {
            let mut starts = held.len().saturating_sub(value.len())..safe;
            safe = starts.find(|at| held.get(*at..).is_some_and(|end| value.starts_with(end))).unwrap_or(safe);
        }
        if safe == 0 {
            return String::new();
        }
        let found = self.find(held);
        if let Some(line) = found.last().filter(|last| crate::pem::may_go_on(last.len(), &held[last.end..])) {
            safe = safe.min(line.start);
        }
        safe = found.iter().find(|secret| secret.contains(&safe)).map_or(safe, |secret| secret.start);
        let released = self.text(&held[..safe]).into_owned();
        held.drain(..safe);
        released
    }
}

/// Whether a PEM block has ended, or has run on for longer than any key does.
fn closed_block(block: &str) -> bool {
    block.len() > 16_384 || block.split_once("-----END").is_some_and(|(_, end)| end.contains("-----"))
}
