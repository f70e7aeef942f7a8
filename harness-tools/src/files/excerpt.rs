//! The lines that `search` shows of one file.

use std::{io, ops::Range};

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};

use super::{access::Access, text::Text};
use crate::folder::secrets::PLACEHOLDER;

const MAX_LINE_BYTES: usize = 300;
/// How much of a long line is shown before a match that lies far into it.
const LEAD_BYTES: usize = 100;

/// A line as the model may see it: masked, and then shortened.
pub(super) struct Line {
    pub(super) number: u64,
    pub(super) text: String,
    pub(super) is_match: bool,
}

pub(super) fn searcher(context: usize) -> Searcher {
    SearcherBuilder::new()
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(64 << 20))
        .before_context(context)
        .after_context(context)
        .build()
}

/// What to take from each file.
pub(super) struct Excerpt<'a> {
    pub(super) access: &'a Access,
    pub(super) matcher: &'a RegexMatcher,
    pub(super) context: usize,
    pub(super) max_matches: usize,
}

impl Excerpt<'_> {
    /// The first lines that match once the file is masked, with their context.
    pub(super) fn of(&self, path: &str) -> Vec<Line> {
        let mut found = Found {
            excerpt: self,
            lines: Vec::new(),
            matches: 0,
        };
        if let Ok(bytes) = self.access.bytes(path) {
            if let Ok(text) = Text::new(path, &bytes.unwrap_or_default(), &self.access.cx) {
                let text = text.shown.as_bytes();
                let _ = searcher(self.context).search_slice(self.matcher, text, &mut found);
            }
        } else if let Ok(Some(too_large)) = self.access.open(path) {
            // It is masked line by line, which could miss the middle of a key in the lines around a match.
            let _ = searcher(0).search_file(self.matcher, &too_large, &mut found);
        }
        found.lines
    }
}

struct Found<'a> {
    excerpt: &'a Excerpt<'a>,
    lines: Vec<Line>,
    matches: usize,
}

impl Sink for Found<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        let text = String::from_utf8_lossy(line.bytes());
        let text = self.excerpt.access.cx.mask(&text);
        let bare = text.strip_suffix('\n').unwrap_or(&text);
        if let Ok(Some(found)) = self.excerpt.matcher.find(bare.as_bytes()) {
            self.matches += 1;
            self.lines.push(Line {
                number: line.line_number().unwrap_or_default(),
                text: window(text.trim_end(), found.start()..found.end()),
                is_match: true,
            });
        }
        Ok(self.matches < self.excerpt.max_matches)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.lines.push(Line {
            number: line.line_number().unwrap_or_default(),
            text: window(String::from_utf8_lossy(line.bytes()).trim_end(), 0..0),
            is_match: false,
        });
        Ok(true)
    }
}

/// The part of a masked line that shows `found`. A placeholder at either end is kept whole.
fn window(line: &str, found: Range<usize>) -> String {
    let start = if found.end.min(line.len()) <= MAX_LINE_BYTES {
        0
    } else {
        found.start.min(line.len()).saturating_sub(LEAD_BYTES)
    };
    let mut start = line.floor_char_boundary(start);
    let mut end = line.floor_char_boundary(start + MAX_LINE_BYTES);
    for placeholder in PLACEHOLDER.find_iter(line.as_bytes()) {
        if placeholder.start() < end && start < placeholder.end() {
            start = start.min(placeholder.start());
            end = end.max(placeholder.end());
        }
    }
    let before = if start > 0 { "[...] " } else { "" };
    let after = if end < line.len() { " [...]" } else { "" };
    format!("{before}{}{after}", &line[start..end])
}
