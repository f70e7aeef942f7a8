//! The `list_files` tool.

use std::{collections::BTreeMap, path::Path};

use harness_core::{
    Context, Output, Risk, ToolError, ToolSpec,
    tool::{Target, TypedTool},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    access::{Access, targets},
    walk::{Walk, passed_over, start},
};

const MAX_ROWS: usize = 200;

pub(super) struct ListFiles;

#[derive(Deserialize, JsonSchema)]
pub(super) struct List {
    path: Option<String>,
    /// Like *.py
    glob: Option<String>,
}

impl TypedTool for ListFiles {
    type Args = List;

    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<List>("list_files", "List the files in the workspace or a folder.")
            .risk(Risk::Read)
    }

    fn targets(&self, args: List, cx: &Context) -> Vec<Target> {
        targets(args.path.as_deref().unwrap_or_default(), cx, Target::Read)
    }

    async fn call(&self, args: List, cx: &Context) -> Result<Output, ToolError> {
        let list = move |access: &Access| {
            listing(
                access,
                &start(access, args.path.as_deref())?,
                args.glob.as_deref(),
            )
        };
        Access::with(cx, list).await.map(Output::text)
    }
}

/// Every file, or for a large tree as many levels as fit, with a count for each folder below them.
pub(super) fn listing(
    access: &Access,
    from: &str,
    glob: Option<&str>,
) -> Result<String, ToolError> {
    let files: Vec<_> = Walk::new(access, from, glob)?.files().collect();
    let rows_at = |depth: usize| {
        let mut rows = BTreeMap::<&str, usize>::new();
        for file in &files {
            *rows
                .entry(
                    file.match_indices('/')
                        .nth(depth)
                        .map_or(file, |(at, _)| &file[..=at]),
                )
                .or_default() += 1;
        }
        rows
    };
    let top = Path::new(from).components().count();
    let deepest = files
        .iter()
        .map(|file| file.matches('/').count())
        .max()
        .unwrap_or(0);
    let fitting = (top..=deepest)
        .map(rows_at)
        .take_while(|rows| rows.len() <= MAX_ROWS)
        .last();
    let rows = fitting.unwrap_or_else(|| rows_at(top));
    let row = |(path, count): (&&str, &usize)| match path.replace('\n', "\\n") {
        folder if folder.ends_with('/') => format!("{folder} ({count} files)\n"),
        file => file + "\n",
    };
    let mut text: String = rows.iter().take(MAX_ROWS).map(row).collect();
    if rows.len() > MAX_ROWS {
        text += &format!("[{} more. Narrow it with `glob`.]", rows.len() - MAX_ROWS);
    }
    if text.is_empty() {
        text = format!("No files.{}", passed_over(from, glob));
    }
    Ok(text)
}

/// Up to three files that `path` may have been meant for.
pub(super) fn similar_paths(access: &Access, path: &str) -> Vec<String> {
    let tmp = access.tmp(path).ok().flatten();
    let top = tmp.map(|tmp| tmp.name).unwrap_or_default();
    let walk = Walk::new(access, &top.to_string_lossy(), None);
    let Some(walk) = walk.ok().filter(|_| path.len() <= 256) else {
        return Vec::new();
    };
    let name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_lowercase();
    let wanted = name(path);
    let scored = walk
        .files()
        .take(100_000)
        .map(|file| (strsim::jaro_winkler(&wanted, &name(&file)), file));
    let close = scored.filter(|(score, _)| *score > 0.85);
    let mut close: Vec<_> = close
        .map(|(score, file)| (score * 4.0 + strsim::jaro(path, &file), file))
        .collect();
    close.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    close.into_iter().take(3).map(|(_, file)| file).collect()
}
