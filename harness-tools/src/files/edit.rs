//! The `edit_file` tool.

use harness_core::{Context, ToolError, ToolSpec, tool::Target};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    access::{Access, targets},
    change::{Draft, Request},
    matching::{closest, find, indent, reindent},
    text::{Splice, Text, lines, plain},
};
use crate::folder::secrets::PLACEHOLDER;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Edit {
    path: String,
    /// Text copied from the file
    old: String,
    new: String,
    /// How many times `old` is in the file, if not once
    count: Option<usize>,
}

impl Request for Edit {
    fn spec() -> ToolSpec {
        ToolSpec::of::<Self>("edit_file", "Replace `old` with `new` in a file.")
    }

    fn targets(&self, cx: &Context) -> Vec<Target> {
        targets(&self.path, cx, Target::Write)
    }

    fn drafts(&self, access: &Access) -> Result<Vec<Draft>, ToolError> {
        let path = access.writable(&self.path)?;
        let old = plain(&self.old);
        let new = plain(&self.new);
        if old.is_empty() {
            return Err(ToolError::invalid(
                "`old` is empty. Copy the lines to replace into it, or use `write_file`.",
            ));
        }
        if old == new {
            return Err(ToolError::invalid(
                "`old` and `new` are the same, so nothing changed. Put the fix in `new`.",
            ));
        }
        let before = access
            .unchanged(&path)?
            .ok_or_else(|| access.missing(&path))?;
        let text = Text::new(&path, &before, &access.cx)?;
        let after = text.spliced(&self.splices(&text.shown, &old, &new)?)?;
        Ok(vec![Draft::new(path, Some(before), Some(after))])
    }
}

impl Edit {
    fn splices(&self, text: &str, old: &str, new: &str) -> Result<Vec<Splice>, ToolError> {
        let starts: Vec<_> = std::iter::once(0)
            .chain(text.match_indices('\n').map(|(at, _)| at + 1))
            .collect();
        let line_of = |at: usize| starts.partition_point(|start| *start <= at) - 1;
        // To change part of a placeholder would write the rest of it over the secret.
        let masks: Vec<_> = PLACEHOLDER
            .find_iter(text.as_bytes())
            .map(|found| found.range())
            .collect();
        let cuts = |at| {
            masks[..masks.partition_point(|mask| mask.start < at)]
                .last()
                .is_some_and(|mask| at < mask.end)
        };
        let is_whole = |at: &usize| !cuts(*at) && !cuts(at + old.len());
        let mut exact: Vec<_> = text
            .match_indices(old)
            .map(|(at, _)| at)
            .filter(is_whole)
            .collect();
        let apart = exact.len();
        // The tool takes a count and no "replace all" flag, so that a model with unexpected matches gets an error.
        let count = self.count.unwrap_or(1).max(1);
        if let ([first], 1) = (&exact[..], count) {
            let next = text.ceil_char_boundary(first + 1);
            exact.extend(
                text[next..]
                    .find(old)
                    .map(|overlapping| next + overlapping)
                    .filter(is_whole),
            );
        }
        match exact[..] {
            [] => return self.loosely(text, old, new),
            [_, _, ..] if exact.len() != count => {
                return Err(Self::ambiguous(exact.iter().map(|at| line_of(*at)), apart));
            }
            // A match that starts inside a line's indentation has the indentation wrong, or leaves it out.
            [at] if !text[starts[line_of(at)]..at].is_empty()
                && text[starts[line_of(at)]..at].trim().is_empty()
                && lines(old).len() == 1
                && lacks_indent(new, indent(&text[starts[line_of(at)]..]), old)
                && let Ok(loose) = self.loosely(text, old, new) =>
            {
                return Ok(loose);
            }
            _ => {}
        }
        // Each splice covers whole lines, through the one in which its last match ends.
        let mut splices = Vec::new();
        let mut matches = exact.into_iter().peekable();
        while let Some(first) = matches.next() {
            let mut changed = [&text[starts[line_of(first)]..first], new].concat();
            let mut end = first + old.len();
            while let Some(next) = matches.next_if(|next| line_of(*next) == line_of(end)) {
                changed.extend([&text[end..next], new]);
                end = next + old.len();
            }
            let rest = text[end..].split_inclusive('\n').next().unwrap_or_default();
            let last = line_of(end + rest.len() - 1);
            splices.push(Splice {
                lines: line_of(first)..last + 1,
                new: changed + rest,
            });
        }
        Ok(splices)
    }

    /// Matches whole lines, whatever the space around them.
    fn loosely(&self, text: &str, old: &str, new: &str) -> Result<Vec<Splice>, ToolError> {
        let file = lines(text);
        let mut old = &lines(old)[..];
        let mut new = &lines(new)[..];
        let is_blank = |line: Option<&&str>| line.is_some_and(|line| line.trim().is_empty());
        while is_blank(old.first()) {
            old = &old[1..];
            new = &new[usize::from(is_blank(new.first()))..];
        }
        while is_blank(old.last()) {
            old = &old[..old.len() - 1];
            new = &new[..new.len() - usize::from(is_blank(new.last()))];
        }
        match find(&file, old, str::trim)[..] {
            [] => {
                let path = &self.path;
                let near = closest(&file, old);
                Err(ToolError::invalid(format!(
                    "`old` is not in `{path}`. Copy it exactly from the file. {near}"
                )))
            }
            [start] => {
                let found = &file[start..start + old.len()];
                let mut new = reindent(new, old, found);
                if !new.is_empty() {
                    new.truncate(new.strip_suffix('\n').unwrap_or(&new).len());
                    new.extend(
                        found
                            .last()
                            .filter(|line| line.ends_with('\n'))
                            .map(|_| '\n'),
                    );
                }
                Ok(vec![Splice {
                    lines: start..start + old.len(),
                    new,
                }])
            }
            ref many => Err(Self::ambiguous(many.iter().copied(), 0)),
        }
    }

    /// `count` replaces only exact matches, so it is offered only for those.
    fn ambiguous(lines: impl ExactSizeIterator<Item = usize>, exact: usize) -> ToolError {
        let count = lines.len();
        let all = if exact == count {
            format!(", or set `count` to {count} to replace them all")
        } else {
            String::new()
        };
        let first = lines
            .take(10)
            .map(|line| (line + 1).to_string())
            .collect::<Vec<_>>()
            .join(", ");
        ToolError::invalid(format!(
            "`old` matches {count} places (lines {first}). Add the lines around the one you mean{all}."
        ))
    }
}

/// Whether the later lines of `new` are indented as if the matched line had only the indentation of `old`.
fn lacks_indent(new: &str, real: &str, old: &str) -> bool {
    let later = new.lines().skip(1).filter(|line| !line.trim().is_empty());
    later
        .map(indent)
        .min_by_key(|own| own.len())
        .is_some_and(|least| least == indent(old) && least != real)
}
