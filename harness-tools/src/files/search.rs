//! Searches in two passes: every file at ripgrep's speed, to find those that match, and then only as many of
//! those as can be shown, with their secrets masked. What a secret holds therefore never decides what is shown.

use std::{fmt::Write, fs::File, io, sync::mpsc};

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use harness_core::{
    Context, Output, Risk, ToolError, ToolSpec,
    tool::{Target, TypedTool},
};
use ignore::WalkState;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    access::{Access, targets},
    list::{start, walker},
    text::Text,
};
use crate::folder::may_show;

const MAX_LINES: usize = 100;
const MAX_LINE_BYTES: usize = 300;

pub(super) struct SearchFiles;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Search {
    /// Text or regex
    pattern: String,
    path: Option<String>,
    /// Like *.py
    glob: Option<String>,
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
        Access::with(cx, move |access| args.run(access))
            .await
            .map(Output::text)
    }
}

fn searcher() -> Searcher {
    SearcherBuilder::new()
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(64 << 20))
        .build()
}

impl Search {
    fn run(&self, access: &Access) -> Result<String, ToolError> {
        let from = start(access, self.path.as_deref())?;
        let matcher = self.matcher()?;
        let (found, paths) = mpsc::channel();
        walker(&access.folder, &from, self.glob.as_deref())?
            .build_parallel()
            .run(|| {
                let found = found.clone();
                let matcher = matcher.clone();
                let mut searcher = searcher();
                Box::new(move |entry| {
                    if let Ok(entry) = entry
                        && entry.file_type().is_some_and(|kind| kind.is_file())
                        && File::open(entry.path())
                            .is_ok_and(|file| has_match(&mut searcher, &matcher, file))
                    {
                        let _ = found.send(access.folder.relative(&entry));
                    }
                    WalkState::Continue
                })
            });
        let mut paths: Vec<_> = paths.try_iter().collect();
        paths.sort_unstable();
        let shown = paths
            .iter()
            .filter(|path| **path == from || may_show(&access.cx, path));
        let mut lines = shown.flat_map(|path| {
            matches(access, path, &matcher)
                .into_iter()
                .map(move |line| (path, line))
        });
        let mut text = String::new();
        for (path, (number, line)) in lines.by_ref().take(MAX_LINES) {
            let line = line.trim_end();
            let cut = if line.len() > MAX_LINE_BYTES {
                " [...]"
            } else {
                ""
            };
            let _ = writeln!(
                text,
                "{}:{number}:{}{cut}",
                path.replace('\n', "\\n"),
                &line[..line.floor_char_boundary(MAX_LINE_BYTES)]
            );
        }
        if lines.next().is_some() {
            text += "[There are more. Narrow the search with `path` or `glob`.]";
        } else if text.is_empty() {
            let hint = self
                .pattern
                .contains(['(', '[', '+', '?', '$'])
                .then_some(" Put a backslash before ( [ + ? $ to match them.");
            text = format!("No matches.{}", hint.unwrap_or_default());
        }
        Ok(text)
    }

    /// What is not a regular expression, such as `total(`, is taken as plain text.
    fn matcher(&self) -> Result<RegexMatcher, ToolError> {
        if self.pattern.is_empty() || self.pattern.contains('\n') || self.pattern.len() > 4096 {
            return Err(ToolError::invalid(
                "Give one short line of text as `pattern`.",
            ));
        }
        let mut builder = RegexMatcherBuilder::new();
        builder
            .case_smart(true)
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .size_limit(10 << 20);
        let matcher = builder
            .build(&self.pattern)
            .or_else(|_| builder.fixed_strings(true).build(&self.pattern));
        matcher.map_err(ToolError::invalid)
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

/// The first lines that match, as the model may see them.
fn matches(access: &Access, path: &str, matcher: &RegexMatcher) -> Vec<(u64, String)> {
    let mut lines = Vec::new();
    let mut again = searcher();
    let sink = sinks::Lossy(|number, line| {
        let line = access.cx.mask(line);
        if has_match(&mut again, matcher, line.as_bytes()) {
            lines.push((number, line.into_owned()));
        }
        Ok(lines.len() <= MAX_LINES)
    });
    if let Ok(bytes) = access.bytes(path) {
        if let Ok(text) = Text::new(path, &bytes.unwrap_or_default(), &access.cx) {
            let _ = searcher().search_slice(matcher, text.shown.as_bytes(), sink);
        }
    } else if let Ok(Some(too_large)) = access.folder.open_file(path) {
        let _ = searcher().search_file(matcher, &too_large, sink);
    }
    lines
}
