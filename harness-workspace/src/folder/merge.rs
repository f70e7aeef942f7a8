//! A three-way merge of lines that carries someone else's edit over to the baseline, and leaves the run's behind.
//!
//! The usual merge treats adjacent edits as a conflict. Then a line that a person adds below a test would carry
//! the run's change to that test into the baseline.

use std::ops::Range;

use similar::DiffTag;

use crate::diff::compare;

/// Lines of the common version, and what one side has in their place.
struct Edit<'a> {
    old: Range<usize>,
    new: &'a [&'a [u8]],
}

/// `baseline` with the edits that lead from `before` to `after`. The run has led from `baseline` to `before`.
///
/// Where both changed the same lines, `after` wins. An edit inside a block that the run added stays with that block.
pub(super) fn merge(baseline: &[u8], before: &[u8], after: &[u8]) -> Vec<u8> {
    let is_open = |text: &[u8]| !text.is_empty() && !text.ends_with(b"\n");
    let ends_open = is_open(if is_open(before) == is_open(after) {
        baseline
    } else {
        after
    });
    let [baseline, before, after] = [baseline, before, after].map(lines);
    let mut rollbacks: Vec<_> = edits(&before, &baseline)
        .into_iter()
        .flat_map(line_by_line)
        .collect();
    let mut theirs = edits(&before, &after);

    let holds = |block: &Edit, edit: &Edit| {
        block.old.start <= edit.old.start && edit.old.end <= block.old.end
    };
    theirs.retain(|edit| {
        !overlapping(&rollbacks, edit).any(|block| block.new.is_empty() && holds(block, edit))
    });
    rollbacks.retain(|rollback| overlapping(&theirs, rollback).next().is_none());
    let mut all: Vec<_> = rollbacks.into_iter().chain(theirs).collect();
    all.sort_by_key(|edit| (edit.old.start, edit.old.end));
    all.dedup_by(absorb);

    let mut merged = Vec::new();
    let mut at = 0;
    for edit in all {
        merged.extend(&before[at..edit.old.start]);
        merged.extend(edit.new);
        at = edit.old.end;
    }
    merged.extend(&before[at..]);
    merged.extend((!ends_open).then_some(&b""[..]));
    merged.join(&b'\n')
}

/// Splits off the line ends, so that the last line still compares equal after another is appended.
fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
        .map(|line| line.strip_suffix(b"\n").unwrap_or(line))
        .collect()
}

fn edits<'a>(old: &[&'a [u8]], new: &'a [&'a [u8]]) -> Vec<Edit<'a>> {
    let changed = compare(old, new)
        .into_iter()
        .filter(|step| step.tag() != DiffTag::Equal);
    changed
        .map(|step| Edit {
            old: step.old_range(),
            new: &new[step.new_range()],
        })
        .collect()
}

/// Splits an edit that keeps the number of lines, so that a conflict in one of them costs only that one.
fn line_by_line(edit: Edit<'_>) -> Vec<Edit<'_>> {
    if edit.old.len() != edit.new.len() {
        return vec![edit];
    }
    edit.old
        .zip(edit.new.chunks(1))
        .map(|(line, new)| Edit {
            old: line..line + 1,
            new,
        })
        .collect()
}

/// The edits that share a line with `edit`, or of which one lies strictly inside the other.
fn overlapping<'s, 'a>(
    sorted: &'s [Edit<'a>],
    edit: &'s Edit,
) -> impl Iterator<Item = &'s Edit<'a>> {
    let first = sorted.partition_point(|other| other.old.end <= edit.old.start);
    sorted[first..]
        .iter()
        .take_while(|other| other.old.start < edit.old.end)
}

/// Joins two insertions at one place if one holds the other: the person has put back lines that the run removed.
fn absorb<'a>(later: &mut Edit<'a>, earlier: &mut Edit<'a>) -> bool {
    let holds = |long: &Edit, short: &Edit| {
        long.new.starts_with(short.new) || long.new.ends_with(short.new)
    };
    if later.old != earlier.old {
        return false;
    }
    if holds(later, earlier) {
        earlier.new = later.new;
    }
    holds(earlier, later)
}
