//! Finds the lines that the model means, though it may have their indentation wrong.

use std::collections::HashMap;

use harness_core::text::shorten;

/// Where `wanted` begins among `lines`, when both are compared by `key`. Takes linear time.
pub(super) fn find(lines: &[&str], wanted: &[&str], key: fn(&str) -> &str) -> Vec<usize> {
    let all: Vec<_> = wanted
        .iter()
        .map(|line| Some(key(line)))
        .chain([None])
        .chain(lines.iter().map(|l| Some(key(l))))
        .collect();
    // Knuth, Morris and Pratt: how much of `wanted` ends at each line.
    let mut matched = vec![0; all.len()];
    for at in 1..all.len() {
        let mut length = matched[at - 1];
        while length > 0 && all[at] != all[length] {
            length = matched[length - 1];
        }
        matched[at] = length + usize::from(all[at] == all[length]);
    }
    let ends = matched
        .iter()
        .enumerate()
        .filter(|(_, length)| **length == wanted.len() && !wanted.is_empty());
    ends.map(|(end, _)| end - 2 * wanted.len()).collect()
}

pub(super) fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// Indents `new` as the file would, given that the model wrote `old` for the lines `found`.
pub(super) fn reindent(new: &[&str], old: &[&str], found: &[&str]) -> String {
    let pairs = old
        .iter()
        .zip(found)
        .filter(|(old, _)| !old.trim().is_empty());
    let mut levels: Vec<_> = pairs
        .clone()
        .map(|(old, found)| (indent(old), indent(found)))
        .collect();
    levels.sort_by_key(|(theirs, _)| theirs.len());
    levels.dedup_by_key(|(theirs, _)| theirs.len());
    let kept: HashMap<_, _> = pairs
        .clone()
        .rev()
        .map(|(old, found)| (old.trim_end(), indent(found)))
        .collect();
    // One step of indentation, as the model writes it and as the file does.
    let step = levels.windows(2).find_map(|pair| {
        Some((
            pair[1].0.strip_prefix(pair[0].0)?,
            pair[1].1.strip_prefix(pair[0].1)?,
        ))
    });
    let tabs = levels
        .iter()
        .any(|(_, ours)| ours.contains('\t'))
        .then_some(("    ", "\t"));
    let step = step.filter(|(_, ours)| !ours.is_empty()).or(tabs);
    let in_steps =
        |extra: &str| step.map_or(extra.into(), |(theirs, ours)| extra.replace(theirs, ours));
    let mut out = String::new();
    for (at, line) in new.iter().enumerate() {
        let own = indent(line);
        let same_place = old
            .get(at)
            .zip(found.get(at))
            .filter(|(old, _)| indent(old) == own && !old.trim().is_empty());
        let below = levels.iter().rev().find_map(|(theirs, ours)| {
            Some(format!("{ours}{}", in_steps(own.strip_prefix(theirs)?)))
        });
        let above = || {
            let (theirs, ours) = levels.first()?;
            ours.strip_suffix(&in_steps(theirs.strip_prefix(own)?))
                .map(String::from)
        };
        let known = same_place
            .filter(|_| new.len() == old.len())
            .map(|(_, found)| indent(found));
        let ours = known
            .or(kept.get(line.trim_end()).copied())
            .map(String::from)
            .or(below)
            .or_else(above);
        out.extend([
            ours.as_deref()
                .filter(|_| !line.trim().is_empty())
                .unwrap_or(own),
            &line[own.len()..],
        ]);
    }
    out
}

/// Shows the part of the file that is most like `wanted`, ready to be copied.
pub(super) fn closest(lines: &[&str], wanted: &[&str]) -> String {
    const SHORT_FILE: usize = 30;
    let longest = wanted
        .iter()
        .enumerate()
        .max_by_key(|(_, line)| line.trim().len());
    let (offset, probe) = longest.map_or((0, ""), |(offset, line)| (offset, line.trim()));
    let start = |line: &'_ str| line.floor_char_boundary(200);
    let likeness = |line: &str| strsim::sorensen_dice(&line[..start(line)], &probe[..start(probe)]);
    let best = lines
        .iter()
        .take(100_000)
        .map(|line| likeness(line.trim()))
        .enumerate()
        .max_by(|a, b| a.1.total_cmp(&b.1));
    let (title, shown) = match best {
        None => return "The file is empty.".into(),
        _ if lines.len() <= SHORT_FILE => ("The file holds".into(), lines),
        Some((at, score)) if score > 0.3 => {
            let first = at.saturating_sub(offset.min(10) + 2);
            let end = lines.len().min(first + wanted.len().min(20) + 4);
            (
                format!("The closest lines are {}-{end}", first + 1),
                &lines[first..end],
            )
        }
        Some(_) => return "Nothing in it is close. Read it with `read_file`.".into(),
    };
    format!("{title}:\n{}", shorten(&shown.concat(), 3000))
}
