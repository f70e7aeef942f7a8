//! The `apply_patch` tool, which finds where each hunk belongs.

use std::collections::{BTreeMap, HashMap};

use harness_core::{Context, ToolError, ToolSpec, tool::Target};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    access::{Access, removal_targets, targets},
    change::{Draft, Request},
    matching::{closest, find, reindent},
    patch_format::{FilePatch, Hunk, parse},
    text::{Splice, Text, lines, plain},
    write::{new_file, removal},
};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Patch {
    patch: String,
}

impl Patch {
    fn text(&self) -> String {
        format!("{}\n", plain(&self.patch).trim_end_matches('\n'))
    }
}

impl Request for Patch {
    fn spec() -> ToolSpec {
        ToolSpec::of::<Self>("apply_patch", "Apply a unified diff to one or more files.")
    }

    fn targets(&self, cx: &Context) -> Vec<Target> {
        let of = |file: &FilePatch| {
            let removed = file
                .from
                .iter()
                .filter(|_| file.from != file.to)
                .flat_map(|path| removal_targets(path, cx));
            // What is moved can be read at its new place.
            let moved = file
                .from
                .iter()
                .filter(|_| file.to.is_some())
                .flat_map(|path| targets(path, cx, Target::Read));
            let written = file
                .to
                .iter()
                .flat_map(|path| targets(path, cx, Target::Write));
            written
                .chain(removed)
                .chain(moved.filter(|_| file.from != file.to))
                .collect::<Vec<_>>()
        };
        parse(&self.text())
            .unwrap_or_default()
            .iter()
            .flat_map(of)
            .collect()
    }

    fn drafts(&self, access: &Access) -> Result<Vec<Draft>, ToolError> {
        let patch = self.text();
        let mut drafts = BTreeMap::<String, Draft>::new();
        for file in parse(&patch)? {
            for draft in file.drafts(access, &drafts)? {
                let before = drafts
                    .remove(&draft.path)
                    .map_or(draft.before, |earlier| earlier.before);
                drafts.insert(draft.path.clone(), Draft { before, ..draft });
            }
        }
        Ok(drafts.into_values().collect())
    }
}

impl FilePatch<'_> {
    fn drafts(
        &self,
        access: &Access,
        earlier: &BTreeMap<String, Draft>,
    ) -> Result<Vec<Draft>, ToolError> {
        let now = |path: &str| {
            earlier
                .get(path)
                .map_or_else(|| access.unchanged(path), |draft| Ok(draft.after.clone()))
        };
        let (from, to) = match (&self.from, &self.to) {
            (Some(from), None) => {
                // Otherwise it would get round the limit and any approval that are set for deleting.
                let why = "A patch does not delete files. Use `delete_file` for";
                return Err(ToolError::invalid(format!(
                    "{why} `{from}`, and leave it out of the patch."
                )));
            }
            (_, None) => return Ok(Vec::new()),
            (from, Some(to)) => (
                from.as_ref()
                    .map(|from| access.writable(from))
                    .transpose()?,
                access.writable(to)?,
            ),
        };
        if from.as_ref() != Some(&to) && now(&to)?.is_some() {
            return Err(ToolError::invalid(format!(
                "`{to}` already exists, so the patch cannot create it. Patch the lines that it has, or replace it \
                 with `write_file`."
            )));
        }
        let Some(from) = from else {
            let added = self
                .hunks
                .iter()
                .flat_map(|hunk| &hunk.lines)
                .filter(|(sign, _)| *sign != '-');
            let draft = new_file(
                to,
                &added.map(|(_, line)| *line).collect::<String>(),
                &access.cx,
            )?;
            return Ok(vec![Draft {
                executable: self.executable,
                ..draft
            }]);
        };
        let before = now(&from)?.ok_or_else(|| access.missing(&from))?;
        let after = if self.hunks.is_empty() {
            before.clone()
        } else {
            let text = Text::new(&from, &before, &access.cx)?;
            text.spliced(&splices(&from, &lines(&text.shown), &self.hunks)?)?
        };
        let draft = Draft {
            executable: self.executable,
            ..Draft::new(to, Some(before), Some(after))
        };
        if from == draft.path {
            return Ok(vec![draft]);
        }
        let gone = removal(access, self.from.as_deref().unwrap_or(&from))?;
        Ok(vec![
            Draft {
                before: None,
                moved_from: Some(gone.path.clone()).filter(|path| *path == from),
                ..draft
            },
            gone,
        ])
    }
}

fn splices(path: &str, file: &[&str], hunks: &[Hunk]) -> Result<Vec<Splice>, ToolError> {
    let mut splices = Vec::new();
    let mut cursor = 0;
    let index = Index::new(file, hunks);
    for (hunk, number) in hunks.iter().zip(1..) {
        let wrong = |why: String| {
            ToolError::invalid(format!(
                "Nothing was changed. Hunk {number} of `{path}` {why}"
            ))
        };
        cursor += hunk.anchor(&file[cursor..]).unwrap_or(0);
        let side = |other: char| {
            hunk.lines
                .iter()
                .filter(|(sign, _)| *sign != other)
                .map(|(_, line)| *line)
                .collect::<Vec<_>>()
        };
        let old = side('+');
        let new = side('-');
        if old == new {
            continue;
        }
        let start = hunk.place(&index, &old, cursor).map_err(wrong)?;
        let found = &file[start..start + old.len()];
        let exact = found
            .iter()
            .zip(&old)
            .all(|(found, old)| found.trim_end() == old.trim_end());
        let new = if exact {
            new.concat()
        } else {
            reindent(&new, &old, found)
        };
        let mut kept = found.iter();
        let mut added = lines(&new).into_iter();
        let mut text = String::new();
        // Context lines stay as the file has them, and a last line gets an end if more is to follow it.
        let mut push = |line: &str| {
            let is_open = !text.is_empty() && !text.ends_with('\n');
            text.extend([if is_open { "\n" } else { "" }, line]);
        };
        let joins = old.is_empty() && start == file.len() && start > cursor;
        file.last()
            .filter(|_| joins)
            .into_iter()
            .for_each(|last| push(last));
        for (sign, _) in &hunk.lines {
            let old = if *sign == '+' {
                None
            } else {
                kept.next().copied()
            };
            let new = if *sign == '-' { None } else { added.next() };
            push(if *sign == ' ' { old } else { new }.unwrap_or_default());
        }
        let unmarked = old.last().is_some_and(|line| line.ends_with('\n'));
        if unmarked
            && found.last().is_some_and(|line| !line.ends_with('\n'))
            && text.ends_with('\n')
        {
            text.pop();
        }
        splices.push(Splice {
            lines: start - usize::from(joins)..start + old.len(),
            new: text,
        });
        cursor = start + old.len();
    }
    Ok(splices)
}

type Key = fn(&str) -> &str;

/// Where the file has each line of a patch, so that many hunks do not each search all of it.
struct Index<'a> {
    file: &'a [&'a str],
    places: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Index<'a> {
    fn new(file: &'a [&'a str], hunks: &[Hunk<'a>]) -> Self {
        let wanted = hunks.iter().flat_map(|hunk| &hunk.lines);
        let mut places: HashMap<_, _> = wanted.map(|(_, line)| (line.trim(), Vec::new())).collect();
        for (at, line) in file.iter().enumerate() {
            places
                .entry(line.trim())
                .and_modify(|places| places.push(at));
        }
        Self { file, places }
    }

    fn holds(&self, old: &[&str], start: usize, key: Key) -> bool {
        let found = self
            .file
            .get(start..)
            .and_then(|rest| rest.get(..old.len()));
        found.is_some_and(|found| {
            found
                .iter()
                .zip(old)
                .all(|(found, old)| key(found) == key(old))
        })
    }

    /// Each place from `cursor` on where `old` begins. It looks only around the rarest line, unless that is slower.
    fn find(&self, old: &[&str], cursor: usize, key: Key) -> Vec<usize> {
        let later = old.iter().enumerate().filter_map(|(offset, line)| {
            let places = self.places.get(line.trim())?;
            Some((
                offset,
                &places[places.partition_point(|at| *at < cursor + offset)..],
            ))
        });
        match later.min_by_key(|(_, places)| places.len()) {
            Some((offset, places)) if places.len() * old.len() <= self.file.len() - cursor => {
                places
                    .iter()
                    .map(|at| at - offset)
                    .filter(|start| self.holds(old, *start, key))
                    .collect()
            }
            _ => find(&self.file[cursor..], old, key)
                .into_iter()
                .map(|start| cursor + start)
                .collect(),
        }
    }
}

impl Hunk<'_> {
    /// The line that the header names. `def get` means `def get():` sooner than `def get_all():`.
    fn anchor(&self, file: &[&str]) -> Option<usize> {
        let rests = file
            .iter()
            .enumerate()
            .filter_map(|(at, line)| Some((at, line.trim().strip_prefix(self.after)?)));
        let cuts_a_word = |rest: &str| rest.starts_with(|c: char| c.is_alphanumeric() || c == '_');
        let mut rests = rests.take(if self.after.is_empty() { 0 } else { usize::MAX });
        rests
            .clone()
            .find(|(_, rest)| !cuts_a_word(rest))
            .or_else(|| rests.next())
            .map(|(at, _)| at)
    }

    /// Where the hunk's old lines begin, at `cursor` or later.
    fn place(&self, index: &Index, old: &[&str], cursor: usize) -> Result<usize, String> {
        let file = index.file;
        let is_anchored = file
            .get(cursor)
            .is_some_and(|line| !self.after.is_empty() && line.trim().starts_with(self.after));
        if old.is_empty() {
            if !self.after.is_empty() && !is_anchored {
                return Err(format!(
                    "follows `{}`, which is not in the file, or is out of order.",
                    self.after
                ));
            }
            return Ok(self
                .line
                .or(is_anchored.then_some(cursor + 1))
                .unwrap_or(file.len())
                .clamp(cursor, file.len()));
        }
        let hinted = self
            .line
            .and_then(|line| line.checked_sub(1))
            .filter(|start| *start >= cursor);
        if let Some(start) = hinted.filter(|start| index.holds(old, *start, str::trim_end)) {
            return Ok(start);
        }
        let keys: [Key; 2] = [str::trim_end, str::trim];
        let found = keys
            .into_iter()
            .map(|key| index.find(old, cursor, key))
            .find(|found| !found.is_empty());
        let found = found.unwrap_or_default();
        let named = |start: &usize| {
            self.line == Some(start + 1) || (self.at_end && start + old.len() == file.len())
        };
        match (&found[..], found.iter().copied().find(named)) {
            (_, Some(start)) | (&[start], _) => Ok(start),
            (&[start, ..], _) if is_anchored => Ok(start),
            ([], _) => Err(format!(
                "does not match the file, or is out of order. {}",
                closest(file, old)
            )),
            _ => Err(format!(
                "matches {} places. Add more lines of context.",
                found.len()
            )),
        }
    }
}
