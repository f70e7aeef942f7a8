//! Reads the two kinds of patch that models write: a unified diff, and the `*** Begin Patch` envelope.
//!
//! Models miscount lines, so a hunk's counts are ignored and its line number is only a hint.

use harness_core::{ToolError, text::shorten};

/// Each hunk is looked for in all the rest of its file.
const MAX_PARTS: usize = 10_000;

#[derive(Default)]
pub(super) struct FilePatch<'a> {
    /// `None` for a new file.
    pub(super) from: Option<String>,
    /// `None` for a file that is removed.
    pub(super) to: Option<String>,
    pub(super) executable: Option<bool>,
    pub(super) hunks: Vec<Hunk<'a>>,
    /// It began with `diff --git`, and its `---` line may yet come.
    awaits_names: bool,
}

#[derive(Default)]
pub(super) struct Hunk<'a> {
    /// The first old line, from 1.
    pub(super) line: Option<usize>,
    /// A line that comes before the hunk.
    pub(super) after: &'a str,
    pub(super) at_end: bool,
    /// Each line's sign, and its text with any line end.
    pub(super) lines: Vec<(char, &'a str)>,
    /// How many of the last lines were wholly empty, and so may only be spacing.
    spacing: usize,
}

/// `patch` has `\n` line ends, also on its last line.
pub(super) fn parse(patch: &str) -> Result<Vec<FilePatch<'_>>, ToolError> {
    let mut files = Vec::<FilePatch>::new();
    let all = super::text::lines(patch);
    let mut rest = &all[..];
    while let [line, later @ ..] = rest {
        rest = later;
        let named = |title: &str| line.strip_prefix(title).map(|path| path.trim().to_owned());
        let file = |from, to| FilePatch {
            from,
            to,
            ..FilePatch::default()
        };
        if let [plus, hunk, ..] = later
            && let (Some(from), Some(to)) = (line.strip_prefix("--- "), plus.strip_prefix("+++ "))
            && (hunk.starts_with("@@") || files.last().is_none_or(|last| last.hunks.is_empty()))
        {
            let executable = files
                .pop_if(|last| last.awaits_names)
                .and_then(|header| header.executable);
            let (from, to) = names(from, to);
            files.push(FilePatch {
                executable,
                ..file(from, to)
            });
            rest = &later[1..];
        } else if let Some(both) = named("diff --git ") {
            let (from, to) = both.split_at(
                both.rfind(" \"b/")
                    .or(both.rfind(" b/"))
                    .or(both.find(' '))
                    .unwrap_or(0),
            );
            let (from, to) = names(from, to);
            files.push(FilePatch {
                awaits_names: true,
                ..file(from, to)
            });
        } else if let Some(path) = named("*** Update File:") {
            files.push(file(Some(path.clone()), Some(path)));
        } else if let Some(path) = named("*** Add File:") {
            files.push(file(None, Some(path)));
        } else if let Some(path) = named("*** Delete File:") {
            files.push(file(Some(path), None));
        } else if ["```", "*** Begin Patch", "*** End Patch"]
            .iter()
            .any(|frame| line.starts_with(frame))
        {
        } else if let Some(file) = files.last_mut() {
            file.take(line)?;
        }
    }
    for hunk in files.iter_mut().flat_map(|file| &mut file.hunks) {
        hunk.lines.truncate(hunk.lines.len() - hunk.spacing);
    }
    if files
        .iter()
        .map(|file| file.hunks.len().max(1))
        .sum::<usize>()
        > MAX_PARTS
    {
        return Err(ToolError::invalid(format!(
            "The patch passes the limit of {MAX_PARTS} files and hunks. Split it."
        )));
    }
    if files.is_empty() {
        return Err(ToolError::invalid(
            "The patch names no file. Start with `--- a/PATH`, `+++ b/PATH` and `@@`.",
        ));
    }
    Ok(files)
}

impl<'a> FilePatch<'a> {
    fn take(&mut self, line: &'a str) -> Result<(), ToolError> {
        let starts = |titles: &[&str]| titles.iter().any(|title| line.starts_with(title));
        if let Some(header) = line.strip_prefix("@@") {
            let header = header.trim();
            let line = header
                .strip_prefix('-')
                .and_then(|numbers| numbers.split([',', ' ']).next()?.parse().ok());
            let after = if line.is_some() || header.ends_with("@@") {
                ""
            } else {
                header
            };
            self.hunks.push(Hunk {
                line,
                after,
                ..Hunk::default()
            });
            self.awaits_names = false;
        } else if let Some(path) = line.strip_prefix("*** Move to:") {
            self.to = Some(path.trim().into());
        } else if starts(&["new file mode", "new mode"]) && line.contains(" 100") {
            self.executable = Some(line.trim().ends_with("755"));
            self.from.take_if(|_| line.starts_with("new file"));
        } else if starts(&["deleted file mode"]) {
            self.to = None;
        } else if starts(&["*** End of File"]) {
            self.hunks
                .last_mut()
                .into_iter()
                .for_each(|hunk| hunk.at_end = true);
        } else if starts(&["\\"]) {
            let last = self.hunks.last_mut().and_then(|hunk| hunk.lines.last_mut());
            last.into_iter()
                .for_each(|(_, text)| *text = text.strip_suffix('\n').unwrap_or(text));
        } else if let Some(sign) = line.chars().next().filter(|sign| " +-\n".contains(*sign)) {
            if self.hunks.is_empty() && sign != '\n' {
                self.hunks.push(Hunk::default());
            }
            if let Some(hunk) = self.hunks.last_mut() {
                hunk.lines.push(if sign == '\n' {
                    (' ', line)
                } else {
                    (sign, &line[1..])
                });
                hunk.spacing = if sign == '\n' { hunk.spacing + 1 } else { 0 };
            }
        } else if !starts(&[
            "index ",
            "old mode",
            "similarity index",
            "rename from",
            "rename to",
            "diff -",
        ]) {
            let line = shorten(line.trim_end(), 200);
            return Err(ToolError::invalid(format!(
                "This line of the patch must start with a space, `+` or `-`: {line}"
            )));
        }
        Ok(())
    }
}

/// The paths in a header, without dates, quotes, and git's `a/` and `b/`.
fn names(from: &str, to: &str) -> (Option<String>, Option<String>) {
    let name = |name: &str| {
        Some(unquoted(name.trim().split('\t').next()?)).filter(|name| name != "/dev/null")
    };
    let from = name(from);
    let to = name(to);
    let marked =
        |name: &Option<String>, mark| name.as_ref().is_none_or(|name| name.starts_with(mark));
    let skip = if marked(&from, "a/") && marked(&to, "b/") {
        2
    } else {
        0
    };
    (
        from.map(|name| name[skip..].into()),
        to.map(|name| name[skip..].into()),
    )
}

/// Git quotes a name that is not plain ASCII, and writes its bytes in octal.
fn unquoted(name: &str) -> String {
    let Some(mut rest) = name
        .strip_prefix('"')
        .and_then(|name| name.strip_suffix('"'))
    else {
        return name.into();
    };
    let mut bytes = Vec::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        let octal = escape
            .get(..3)
            .and_then(|digits| u8::from_str_radix(digits, 8).ok());
        let (taken, later) =
            escape.split_at(escape.ceil_char_boundary(if octal.is_some() { 3 } else { 1 }));
        bytes.extend(
            plain
                .bytes()
                .chain(octal)
                .chain(taken.bytes().filter(|_| octal.is_none())),
        );
        rest = later;
    }
    String::from_utf8_lossy(&bytes).into_owned() + rest
}
