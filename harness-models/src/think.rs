//! Reasoning that a server leaves in the reply's text, between `<think>` and `</think>`.

use harness_core::model::{Delta, Part, Reply, Sink};

pub(crate) const OPEN: &str = "<think>";
pub(crate) const CLOSE: &str = "</think>";

/// Splits streamed text into reasoning and answer. Only a `<think>` block before the answer is reasoning.
#[derive(Default)]
pub(crate) struct Splitter {
    state: State,
    /// White space at the start, which belongs to the answer unless a block follows.
    space: String,
    /// Text that may be the start of a tag.
    held: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Start,
    InBlock,
    AfterBlock,
    Answer,
}

impl Splitter {
    pub(crate) fn push(&mut self, delta: Delta<'_>, sink: Sink<'_>) {
        let piece = match delta {
            Delta::Text(piece) if self.state != State::Answer => piece,
            _ => return sink(delta),
        };
        let text = std::mem::take(&mut self.held) + piece;
        let mut rest = text.as_str();
        loop {
            if self.state == State::InBlock {
                let Some((thought, after)) = rest.split_once(CLOSE) else {
                    let tag = rest.rfind('<').filter(|at| CLOSE.starts_with(&rest[*at..]));
                    let (thought, tag) = rest.split_at(tag.unwrap_or(rest.len()));
                    self.held = tag.into();
                    return emit(Delta::Reasoning(thought), sink);
                };
                emit(Delta::Reasoning(thought), sink);
                self.state = State::AfterBlock;
                rest = after;
            }
            let words = rest.trim_start();
            if self.state == State::Start {
                self.space.push_str(&rest[..rest.len() - words.len()]);
            }
            let Some(inside) = words.strip_prefix(OPEN) else {
                self.held = words.into();
                if !OPEN.starts_with(words) {
                    self.flush(sink);
                }
                return;
            };
            self.space.clear();
            self.state = State::InBlock;
            rest = inside;
        }
    }

    /// Emits the buffered text. A block that was never closed is reasoning to its end.
    pub(crate) fn flush(&mut self, sink: Sink<'_>) {
        let rest = std::mem::take(&mut self.space) + &std::mem::take(&mut self.held);
        emit(
            if self.state == State::InBlock {
                Delta::Reasoning(&rest)
            } else {
                Delta::Text(&rest)
            },
            sink,
        );
        self.state = State::Answer;
    }
}

/// Passes a delta on unless it is empty.
pub(crate) fn emit(delta: Delta<'_>, sink: Sink<'_>) {
    if !matches!(delta, Delta::Text("") | Delta::Reasoning("")) {
        sink(delta);
    }
}

/// Moves the reasoning at the start of a reply's text to a part of its own, which is not sent back to the model.
pub(crate) fn separate(reply: &mut Reply) {
    let text = reply.joined_text();
    // A server that sends reasoning apart has already dealt with its template's tags.
    let has_reasoning = reply
        .parts
        .iter()
        .any(|part| matches!(part, Part::Reasoning { .. }));
    let state = if !has_reasoning && begins_in_block(&text) {
        State::InBlock
    } else {
        State::Start
    };
    let mut splitter = Splitter {
        state,
        ..Splitter::default()
    };
    let mut thought = String::new();
    let mut excess = text.len();
    let mut sink = |delta: Delta<'_>| match delta {
        Delta::Text(answer) => excess -= answer.len(),
        Delta::Reasoning(piece) => thought.push_str(piece),
        _ => {}
    };
    splitter.push(Delta::Text(&text), &mut sink);
    splitter.flush(&mut sink);

    for part in &mut reply.parts {
        if let Part::Text { text, .. } = part {
            let length = excess.min(text.len());
            text.drain(..length);
            excess -= length;
        }
    }
    reply
        .parts
        .retain(|part| !matches!(part, Part::Text { text, opaque: None } if text.is_empty()));
    if !thought.trim().is_empty() {
        reply.parts.insert(
            0,
            Part::Reasoning {
                text: thought,
                opaque: None,
            },
        );
    }
}

/// Whether the chat template opened the block in the prompt, so that the text has only the closing tag.
///
/// Such a tag begins a line or touches the end of a sentence. One in code, in quotes or among words is a mention.
fn begins_in_block(text: &str) -> bool {
    let Some((before, _)) = text.split_once(CLOSE) else {
        return false;
    };
    let line = before.rsplit('\n').next().unwrap_or_default();
    let is_quoted = ['`', '"']
        .iter()
        .any(|quote| line.matches(*quote).count() % 2 == 1);
    let ends_thought = line.is_empty() || line.ends_with(['.', '!', '?', '。']);
    ends_thought && !is_quoted && !ends_in_fence(before) && !before.contains(OPEN)
}

/// Whether `text` opens a fenced block of code and does not close it.
pub(crate) fn ends_in_fence(text: &str) -> bool {
    let is_fence = |line: &&str| {
        ["```", "~~~"]
            .iter()
            .any(|fence| line.trim_start().starts_with(fence))
    };
    text.lines().filter(is_fence).count() % 2 == 1
}
