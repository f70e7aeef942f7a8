//! A file as the model sees it, and the way back from the model's text to the file's bytes.
//!
//! The model sees UTF-8 with `\n` line ends, no byte-order mark and no secrets, line for line. A line that it
//! leaves alone keeps its bytes; one that it changes gets back what was hidden in it.

use std::ops::Range;

use harness_core::{Context, ToolError};
use similar::DiffTag;

use super::tmp::is_temporary;
use crate::folder::{diff::compare, secrets};

const MARK: &[u8] = "\u{feff}".as_bytes();
const UNREADABLE: &str = "\u{fffd}";
/// Each changed line with an unreadable byte in it is compared with this many old ones at most.
const MAX_CANDIDATE_LINES: usize = 1000;

pub(super) struct Text<'a> {
    /// What the model sees.
    pub(super) shown: String,
    bytes: &'a [u8],
    mark: &'a [u8],
    /// The bytes after the mark, with placeholders in place of secrets.
    body: Vec<u8>,
    is_temporary: bool,
    cx: &'a Context,
}

/// Lines of the text as shown, and what takes their place.
pub(super) struct Splice {
    pub(super) lines: Range<usize>,
    pub(super) new: String,
}

pub(super) fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

/// The model's own text, in the form in which files are shown to it.
pub(super) fn plain(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

impl<'a> Text<'a> {
    pub(super) fn new(path: &str, bytes: &'a [u8], cx: &'a Context) -> Result<Self, ToolError> {
        if bytes.contains(&0) {
            let size = bytes.len();
            return Err(ToolError::not_done(format!(
                "`{path}` is binary or UTF-16 ({size} bytes). Only a command can read or edit it."
            )));
        }
        let mark = if bytes.starts_with(MARK) { MARK } else { &[] };
        let body = secrets::masked(&bytes[mark.len()..], cx);
        Ok(Self {
            shown: String::from_utf8_lossy(&body).replace("\r\n", "\n"),
            bytes,
            mark,
            body,
            is_temporary: is_temporary(path),
            cx,
        })
    }

    /// The file's bytes after `splices`, which are in order and do not overlap.
    pub(super) fn spliced(&self, splices: &[Splice]) -> Result<Vec<u8>, ToolError> {
        let raw: Vec<_> = self.body.split_inclusive(|byte| *byte == b'\n').collect();
        let shown = lines(&self.shown);
        let mut out = Vec::new();
        let mut kept = 0;
        let has_invalid_bytes = str::from_utf8(&self.body).is_err();
        for splice in splices {
            out.extend(raw[kept..splice.lines.start].concat());
            kept = splice.lines.end;
            let new = lines(&splice.new);

            let hiding: Vec<_> = splice
                .lines
                .clone()
                .filter(|at| shown[*at].contains(UNREADABLE))
                .collect();
            for step in compare(&shown[splice.lines.clone()], &new) {
                let old = splice.lines.start + step.old_range().start
                    ..splice.lines.start + step.old_range().end;
                if step.tag() == DiffTag::Equal {
                    out.extend(raw[old].concat());
                    continue;
                }
                for (line, at) in new[step.new_range()].iter().zip(old.start..) {
                    if self.is_temporary {
                        // A secret in `/tmp` stays where it is, and no placeholder turns into one.
                        secrets::unmasked(&[], line.as_bytes().into(), self.cx)
                            .map_err(|_| placeholder_in_tmp())?;
                    }
                    let bare = line.strip_suffix('\n').unwrap_or(line);
                    if has_invalid_bytes && bare.contains(UNREADABLE) {
                        out.extend(restore_invalid_bytes(bare, &hiding, &shown, &raw)?);
                    } else {
                        out.extend(bare.as_bytes());
                    }
                    if line.ends_with('\n') {
                        out.extend(ending(&raw, at.min(old.end.saturating_sub(1))));
                    }
                }
            }
        }
        out.extend(raw[kept..].concat());
        let body = secrets::unmasked(&self.bytes[self.mark.len()..], out, self.cx)
            .map_err(ToolError::invalid)?;
        Ok([self.mark, &body].concat())
    }
}

/// Fills a new line's unreadable bytes from the old line that it is clearly a version of.
fn restore_invalid_bytes(
    line: &str,
    old: &[usize],
    shown: &[&str],
    raw: &[&[u8]],
) -> Result<Vec<u8>, ToolError> {
    if old.len() > MAX_CANDIDATE_LINES {
        return Err(unclear());
    }
    let gaps = |line: &str| line.matches(UNREADABLE).count();
    let likeness = |at: usize| strsim::sorensen_dice(line, shown[at].trim_end());
    let alike: Vec<_> = old
        .iter()
        .filter(|at| gaps(shown[**at]) == gaps(line))
        .map(|&at| (likeness(at), at))
        .collect();
    let best = alike.iter().map(|(score, _)| *score).fold(0.0, f64::max);
    let mut filled = alike
        .iter()
        .filter(|(score, _)| *score >= best)
        .map(|&(_, at)| {
            let strays = raw[at].utf8_chunks().flat_map(|chunk| {
                let real = chunk.valid().matches(UNREADABLE).map(str::as_bytes);
                real.chain(Some(chunk.invalid()).filter(|bytes| !bytes.is_empty()))
            });
            let pieces = line
                .split(UNREADABLE)
                .map(str::as_bytes)
                .zip(strays.chain([&[][..]]));
            pieces
                .flat_map(|(piece, stray)| [piece, stray])
                .collect::<Vec<_>>()
                .concat()
        });
    filled
        .next()
        .filter(|first| filled.all(|other| other == *first))
        .ok_or_else(unclear)
}

fn placeholder_in_tmp() -> ToolError {
    ToolError::invalid(
        "In /tmp, a placeholder does not turn into its secret. Leave the lines that hold one as they are, or write \
         them without it.",
    )
}

fn unclear() -> ToolError {
    ToolError::invalid(format!(
        "`{UNREADABLE}` stands for text that you cannot see, and it is unclear which you mean. \
         Keep each where it is, and change one line at a time with `edit_file`."
    ))
}

/// The line end in use at line `at`, or just before it.
fn ending(raw: &[&[u8]], at: usize) -> &'static [u8] {
    let near = raw.iter().take(at + 1).rfind(|line| line.ends_with(b"\n"));
    if near.is_some_and(|line| line.ends_with(b"\r\n")) {
        b"\r\n"
    } else {
        b"\n"
    }
}
