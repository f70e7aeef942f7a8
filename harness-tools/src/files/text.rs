//! A file as the model sees it, and the way back from the model's text to the file's bytes.
//!
//! The model sees UTF-8 with `\n` line ends, no byte-order mark and no secrets, line for line. A line that it
//! leaves alone keeps its bytes; one that it changes gets back what was hidden in it.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use harness_core::{Context, MASK, ToolError};
use similar::DiffTag;

use crate::folder::diff::compare;

const MARK: &[u8] = "\u{feff}".as_bytes();
const UNREADABLE: &str = "\u{fffd}";
/// Each changed line with something hidden in it is compared with this many old ones at most.
const MOST_HIDING: usize = 1000;

pub(super) struct Text<'a> {
    /// What the model sees.
    pub(super) shown: String,
    mark: &'a [u8],
    body: &'a [u8],
    /// By line, what each mask in it stands for.
    secrets: HashMap<usize, Vec<String>>,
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
    pub(super) fn new(path: &str, bytes: &'a [u8], cx: &Context) -> Result<Self, ToolError> {
        if bytes.contains(&0) {
            let size = bytes.len();
            return Err(ToolError::not_done(format!(
                "`{path}` is binary or UTF-16 ({size} bytes). Use a command on it."
            )));
        }
        let (mark, body) = bytes.split_at(if bytes.starts_with(MARK) { MARK.len() } else { 0 });
        let text = String::from_utf8_lossy(body);
        // A mask that the file itself holds stands for itself.
        let mut hidden = cx.secrets_in(&text);
        hidden.extend(text.match_indices(MASK).map(|(at, _)| at..at + MASK.len()));
        hidden.sort_by_key(|range| range.start);
        let (mut shown, mut secrets) = (String::with_capacity(text.len()), HashMap::<_, Vec<_>>::new());
        let (mut from, mut line) = (0, 0);
        for range in hidden {
            let Some(open) = text.get(from..range.start) else { continue };
            shown.push_str(open);
            line += open.matches('\n').count();
            for piece in text[range.clone()].split_inclusive('\n') {
                let secret = piece.trim_end_matches(['\r', '\n']);
                secrets.entry(line).or_default().push(secret.to_owned());
                shown.extend([MASK, &piece[secret.len()..]]);
                line += usize::from(piece.ends_with('\n'));
            }
            from = range.end;
        }
        shown.push_str(&text[from..]);
        Ok(Self { shown: shown.replace("\r\n", "\n"), mark, body, secrets })
    }

    /// The file's bytes after `splices`, which are in order and do not overlap.
    pub(super) fn spliced(&self, splices: &[Splice]) -> Result<Vec<u8>, ToolError> {
        let raw: Vec<_> = self.body.split_inclusive(|byte| *byte == b'\n').collect();
        let (shown, mut out, mut kept) = (lines(&self.shown), self.mark.to_vec(), 0);
        for splice in splices {
            out.extend(raw[kept..splice.lines.start].concat());
            kept = splice.lines.start;
            let (new, mut taken) = (lines(&splice.new), 0);
            let hides = |at: &usize| self.secrets.contains_key(at) || shown[*at].contains(UNREADABLE);
            let hiding: Vec<_> = splice.lines.clone().filter(hides).collect();
            let twins = self.twins(&hiding, &shown, &new);
            for step in compare(&shown[splice.lines.clone()], &new) {
                let (old, added) = (kept..kept + step.old_range().len(), &new[taken..taken + step.new_range().len()]);
                // Lines that look the same and hold different secrets are told apart only by what comes before them.
                let moved = if step.tag() != DiffTag::Equal {
                    old.len()
                } else {
                    usize::from(kept + taken > splice.lines.start)
                };
                if shown[old.clone()].iter().take(moved).any(|line| twins.contains(line.trim_end())) {
                    return Err(unclear(MASK));
                }
                (kept, taken) = (old.end, taken + added.len());
                if step.tag() == DiffTag::Equal {
                    out.extend(raw[old].concat());
                    continue;
                }
                for (line, at) in added.iter().zip(old.start..) {
                    let bare = line.strip_suffix('\n').unwrap_or(line);
                    if bare.contains(MASK) || (bare.contains(UNREADABLE) && str::from_utf8(self.body).is_err()) {
                        out.extend(self.unmasked(bare, &hiding, &shown, &raw)?);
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
        Ok(out)
    }

    /// Fills a new line's masks and unreadable bytes from the old line that it is clearly a version of.
    fn unmasked(&self, line: &str, old: &[usize], shown: &[&str], raw: &[&[u8]]) -> Result<Vec<u8>, ToolError> {
        if old.len() > MOST_HIDING {
            return Err(unclear(if line.contains(MASK) { MASK } else { UNREADABLE }));
        }
        let gaps = |line: &str| [MASK, UNREADABLE].map(|gap| line.matches(gap).count());
        let likeness = |at: usize| strsim::sorensen_dice(line, shown[at].trim_end());
        let alike: Vec<_> =
            old.iter().filter(|at| gaps(shown[**at]) == gaps(line)).map(|&at| (likeness(at), at)).collect();
        let best = alike.iter().map(|(score, _)| *score).fold(0.0, f64::max);
        let mut filled = alike.iter().filter(|(score, _)| *score >= best).map(|&(_, at)| {
            let secrets = self.secrets.get(&at).into_iter().flatten().map(String::as_bytes);
            let strays = raw[at].utf8_chunks().flat_map(|chunk| {
                let real = chunk.valid().matches(UNREADABLE).map(str::as_bytes);
                real.chain(Some(chunk.invalid()).filter(|bytes| !bytes.is_empty()))
            });
            fill(&String::from_utf8_lossy(&fill(line, MASK, secrets)), UNREADABLE, strays)
        });
        filled
            .next()
            .filter(|first| filled.all(|other| other == *first))
            .ok_or_else(|| unclear(if line.contains(MASK) { MASK } else { UNREADABLE }))
    }

    /// The `new` lines that look like several `old` ones, which hold different secrets.
    fn twins<'t>(&self, old: &[usize], shown: &[&str], new: &[&'t str]) -> HashSet<&'t str> {
        let mut meanings = HashMap::<_, HashSet<_>>::new();
        for at in old {
            meanings.entry(shown[*at].trim_end()).or_default().insert(self.secrets.get(at));
        }
        let is_twin = |line: &&str| meanings.get(line).is_some_and(|secrets| secrets.len() > 1);
        new.iter().map(|line| line.trim_end()).filter(is_twin).collect()
    }
}

fn unclear(gap: &str) -> ToolError {
    ToolError::invalid(format!(
        "`{gap}` stands for text that you cannot see, and it is unclear which you mean. \
         Keep each where it is, and change one line at a time with `edit_file`."
    ))
}

fn fill<'a>(line: &str, gap: &str, mut hidden: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut pieces = line.split(gap);
    let mut out = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        out.extend(hidden.next().unwrap_or(gap.as_bytes()));
        out.extend(piece.as_bytes());
    }
    out
}

/// The line end in use at line `at`, or just before it.
fn ending(raw: &[&[u8]], at: usize) -> &'static [u8] {
    let near = raw.iter().take(at + 1).rfind(|line| line.ends_with(b"\n"));
    if near.is_some_and(|line| line.ends_with(b"\r\n")) { b"\r\n" } else { b"\n" }
}
