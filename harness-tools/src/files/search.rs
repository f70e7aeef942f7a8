//! Searches in two passes: every file at ripgrep's speed, to find those that match, and then only as many of
//! those as can be shown, with their secrets masked. What a secret holds therefore never decides what is shown.

use std::{fs::File, io, sync::mpsc};

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, sinks};
use harness_core::{
    Context, Output, Risk, ToolError, ToolSpec,
    tool::{Target, TypedTool},
};
use ignore::WalkState;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    access::{Access, targets},
    excerpt::{Excerpt, searcher},
    tmp::is_temporary,
    walk::{Walk, passed_over, start},
};
use crate::folder::{is_credential, may_show};

const MAX_MATCHES: usize = 100;
const MAX_FILES: usize = 200;
const MAX_CONTEXT: usize = 200;
const MAX_BYTES: usize = 32 << 10;

pub(super) struct SearchFiles;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Search {
    /// Text or regex; a capital makes case matter
    pattern: String,
    path: Option<String>,
    /// Like *.py
    glob: Option<String>,
    /// Lines to show around each match
    context: Option<usize>,
    /// List only the files that match
    files_only: Option<bool>,
}

impl TypedTool for SearchFiles {
    type Args = Search;

    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Search>("search", "Find matching lines in files.")
            .risk(Risk::Read)
            .long_results()
    }

    fn targets(&self, args: Search, cx: &Context) -> Vec<Target> {
        targets(args.path.as_deref().unwrap_or_default(), cx, Target::Read)
    }

    async fn call(&self, args: Search, cx: &Context) -> Result<Output, ToolError> {
        let text = Access::with(cx, move |access| args.run(access)).await?;
        Ok(Output::text(text).paged())
    }
}

/// How a pattern was read.
#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Regex,
    Text,
}

/// The rows of a result, for as long as they fit.
struct Rows {
    text: String,
    room: usize,
}

impl Rows {
    /// Says whether there was room.
    fn push(&mut self, row: &str) -> bool {
        let fits = self.text.is_empty() || self.text.len() + row.len() < self.room;
        if fits {
            self.text.extend([row, "\n"]);
        }
        fits
    }
}

impl Search {
    fn run(&self, access: &Access) -> Result<String, ToolError> {
        let from = start(access, self.path.as_deref())?;
        let (matcher, syntax) = self.matcher()?;
        let candidates = candidates(&Walk::new(access, &from, self.glob.as_deref())?, &matcher);
        let paths = candidates.iter().filter(|path| match is_temporary(path) {
            _ if **path == from => true,
            true => !is_credential(path),
            false => may_show(&access.cx, path),
        });
        let mut rows = Rows {
            text: String::new(),
            // The last line, which says what is left out, must fit too.
            room: access.cx.page_bytes().min(MAX_BYTES) - 150,
        };
        let mut excerpt = Excerpt {
            access,
            matcher: &matcher,
            context: 0,
            max_matches: 1,
        };
        let more = if self.files_only == Some(true) {
            let is_whole = list_files(&excerpt, paths, &mut rows);
            (!is_whole).then_some("Narrow the search with `path` or `glob`.")
        } else {
            excerpt.context = self.context.unwrap_or(0).min(MAX_CONTEXT);
            excerpt.max_matches = MAX_MATCHES + 1;
            match list_lines(&excerpt, paths, &mut rows) {
                true => None,
                false if excerpt.context > 0 => {
                    Some("Ask for less `context`, or narrow the search.")
                }
                false if candidates.len() == 1 => Some("Narrow the `pattern`."),
                false => Some("Narrow the search with `path` or `glob`, or set `files_only`."),
            }
        };
        Ok(match more {
            Some(advice) => format!("{}[There are more. {advice}]", rows.text),
            None if rows.text.is_empty() => self.no_matches(&from, syntax),
            None => rows.text,
        })
    }

    fn no_matches(&self, from: &str, syntax: Syntax) -> String {
        let pattern = &self.pattern;
        let hint = if syntax == Syntax::Text {
            " The pattern was taken as plain text. A regex must be well formed, match within one line, and have no \
             look-ahead or look-behind."
        } else if pattern.contains(r"\|") {
            r" Write alternatives as a|b, since \| matches a bar."
        } else if pattern.contains(['(', '[', '+', '?', '$']) && !pattern.contains('\\') {
            " Put a backslash before ( [ + ? $ to match them."
        } else {
            ""
        };
        format!(
            "No matches.{hint}{}",
            passed_over(from, self.glob.as_deref())
        )
    }

    /// What is not a regular expression, such as `total(`, is taken as plain text.
    fn matcher(&self) -> Result<(RegexMatcher, Syntax), ToolError> {
        if self.pattern.is_empty() || self.pattern.contains('\n') || self.pattern.len() > 4096 {
            return Err(ToolError::invalid(
                "Give one short line of text as `pattern`. `context` shows the lines around it.",
            ));
        }
        let mut builder = RegexMatcherBuilder::new();
        builder
            .case_smart(true)
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .size_limit(10 << 20);
        if let Ok(matcher) = builder.build(&self.pattern) {
            return Ok((matcher, Syntax::Regex));
        }
        let matcher = builder.fixed_strings(true).build(&self.pattern);
        Ok((matcher.map_err(ToolError::invalid)?, Syntax::Text))
    }
}

/// Whether any line matches. It stops at the first.
fn has_match(searcher: &mut Searcher, matcher: &RegexMatcher, bytes: impl io::Read) -> bool {
    let mut found = false;
    let stop = sinks::Bytes(|_, _| {
        found = true;
        Ok(false)
    });
    searcher.search_reader(matcher, bytes, stop).is_ok() && found
}

/// The files with a line that matches before masking, in order.
fn candidates(walk: &Walk, matcher: &RegexMatcher) -> Vec<String> {
    let (found, paths) = mpsc::channel();
    walk.builder.build_parallel().run(|| {
        let found = found.clone();
        let matcher = matcher.clone();
        let mut searcher = searcher(0);
        Box::new(move |entry| {
            if let Ok(entry) = entry
                && entry.file_type().is_some_and(|kind| kind.is_file())
                && File::open(entry.path())
                    .is_ok_and(|file| has_match(&mut searcher, &matcher, file))
            {
                let _ = found.send(walk.name(&entry));
            }
            WalkState::Continue
        })
    });
    let mut paths: Vec<_> = paths.try_iter().collect();
    paths.sort_unstable();
    paths
}

/// Adds a row for each file that matches, and says whether all of them fitted.
fn list_files<'a>(
    excerpt: &Excerpt,
    paths: impl Iterator<Item = &'a String>,
    rows: &mut Rows,
) -> bool {
    let matching = paths.filter(|path| !excerpt.of(path).is_empty());
    matching
        .enumerate()
        .all(|(shown, path)| shown < MAX_FILES && rows.push(&path.replace('\n', "\\n")))
}

/// Adds a row for each line, in grep's format, and says whether all of them fitted.
fn list_lines<'a>(
    excerpt: &Excerpt,
    paths: impl Iterator<Item = &'a String>,
    rows: &mut Rows,
) -> bool {
    let mut matches = 0;
    for path in paths {
        let name = path.replace('\n', "\\n");
        let mut next = None;
        for line in excerpt.of(path) {
            matches += usize::from(line.is_match);
            let is_apart =
                excerpt.context > 0 && !rows.text.is_empty() && next != Some(line.number);
            let gap = if is_apart { "--\n" } else { "" };
            let mark = if line.is_match { ':' } else { '-' };
            let row = format!("{gap}{name}{mark}{}{mark}{}", line.number, line.text);
            if matches > MAX_MATCHES || !rows.push(&row) {
                return false;
            }
            next = Some(line.number + 1);
        }
    }
    true
}
