//! Compares texts line by line.

use std::{hash::Hash, ops::Range};

use similar::{Algorithm, DiffOp, DiffTag};

/// How to get from one list of lines to another. The search is bounded by its work and not by a clock, so that the
/// same change always has the same preview.
pub fn compare<T: Ord + Hash>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    // Positions are counted here, because the library's are only right for the side that a step consumes.
    let mut at = (0, 0);
    let place = |step: DiffOp| {
        let (old_index, new_index) = at;
        let old_len = step.old_range().len();
        let new_len = step.new_range().len();
        at = (old_index + old_len, new_index + new_len);
        match step.tag() {
            DiffTag::Equal => DiffOp::Equal {
                old_index,
                new_index,
                len: old_len,
            },
            _ => DiffOp::Replace {
                old_index,
                old_len,
                new_index,
                new_len,
            },
        }
    };
    similar::capture_diff_slices(Algorithm::Myers, old, new)
        .into_iter()
        .map(place)
        .collect()
}

/// The hunks of a unified diff from `old` to `new`, with three lines of context.
pub fn hunks(old: &[u8], new: &[u8]) -> Vec<u8> {
    let [old, new] = [old, new].map(|bytes| {
        bytes
            .split_inclusive(|byte| *byte == b'\n')
            .collect::<Vec<_>>()
    });
    let span = |lines: Range<usize>| {
        format!(
            "{},{}",
            lines.start + usize::from(!lines.is_empty()),
            lines.len()
        )
    };
    let mut out = Vec::new();
    for hunk in similar::group_diff_ops(compare(&old, &new), 3) {
        let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else {
            continue;
        };
        let from = span(first.old_range().start..last.old_range().end);
        out.extend(
            format!(
                "@@ -{from} +{} @@\n",
                span(first.new_range().start..last.new_range().end)
            )
            .bytes(),
        );
        for step in &hunk {
            let removed = &old[step.old_range()];
            let added = &new[step.new_range()];
            let parts = if step.tag() == DiffTag::Equal {
                vec![(b' ', removed)]
            } else {
                vec![(b'-', removed), (b'+', added)]
            };
            for (sign, line) in parts
                .into_iter()
                .flat_map(|(sign, lines)| lines.iter().map(move |line| (sign, line)))
            {
                out.push(sign);
                out.extend_from_slice(line);
                if !line.ends_with(b"\n") {
                    out.extend_from_slice(b"\n\\ No newline at end of file\n");
                }
            }
        }
    }
    out
}
