//! The `list_files` tool, and the walk that `search` shares with it.

use std::{collections::BTreeMap, path::Path};

use harness_core::{
    Context, Output, Risk, ToolError, ToolSpec,
    tool::{Target, TypedTool},
};
use ignore::{WalkBuilder, overrides::OverrideBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

use super::access::{Access, targets};
use crate::{
    Folder,
    folder::{
        is_private,
        walk::{self, is_directory},
    },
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

/// The real path at which a listing or search begins.
pub(super) fn start(access: &Access, path: Option<&str>) -> Result<String, ToolError> {
    let path = access.readable(path.filter(|path| *path != "/").unwrap_or_default())?;
    if access.folder.root().join(&path).exists() {
        Ok(path)
    } else {
        Err(access.missing(&path))
    }
}

/// Walks what git does not ignore, hidden files included, without following links or entering build output.
pub(super) fn walker(
    folder: &Folder,
    from: &str,
    glob: Option<&str>,
) -> Result<WalkBuilder, ToolError> {
    let mut only = OverrideBuilder::new(folder.root());
    if let Some(glob) = glob
        .map(|glob| glob.trim_start_matches("./"))
        .filter(|glob| !glob.is_empty())
    {
        only.add(glob).map_err(ToolError::invalid)?;
        if !from.is_empty() && glob.contains('/') && !glob.starts_with('!') {
            only.add(&format!("{}/{glob}", globset::escape(from)))
                .map_err(ToolError::invalid)?;
        }
    }
    let only = only.build().map_err(ToolError::invalid)?;
    let folder = folder.clone();
    let start = folder.root().join(from);
    let is_ignored = walk::gitignore_above(folder.root(), &start);
    let mut walker = walk::walker(&start, move |entry| match is_directory(entry) {
        kind if entry.file_name().to_str().is_some_and(is_private)
            || is_ignored(entry.path(), kind) =>
        {
            false
        }
        true => folder.counts_directory(&folder.relative(entry)),
        false => !only.matched(entry.path(), false).is_ignore(),
    });
    // Rules from above the root are not the workspace's own, and could hide all of it.
    walker.git_global(false).parents(false);
    Ok(walker)
}

fn files<'a>(folder: &'a Folder, walker: &WalkBuilder) -> impl Iterator<Item = String> + use<'a> {
    let files = walk::entries(walker)
        .flatten()
        .filter(|entry| !is_directory(entry));
    files.map(|entry| folder.relative(&entry))
}

/// Every file, or for a large tree as many levels as fit, with a count for each folder below them.
pub(super) fn listing(
    access: &Access,
    from: &str,
    glob: Option<&str>,
) -> Result<String, ToolError> {
    let files: Vec<_> = files(&access.folder, &walker(&access.folder, from, glob)?).collect();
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
    Ok(if text.is_empty() {
        "No files.".into()
    } else {
        text
    })
}

/// Up to three files that `path` may have been meant for.
pub(super) fn similar_paths(folder: &Folder, path: &str) -> Vec<String> {
    let Some(walker) = walker(folder, "", None).ok().filter(|_| path.len() <= 256) else {
        return Vec::new();
    };
    let name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_lowercase();
    let wanted = name(path);
    let scored = files(folder, &walker)
        .take(100_000)
        .map(|file| (strsim::jaro_winkler(&wanted, &name(&file)), file));
    let close = scored.filter(|(score, _)| *score > 0.85);
    let mut close: Vec<_> = close
        .map(|(score, file)| (score * 4.0 + strsim::jaro(path, &file), file))
        .collect();
    close.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    close.into_iter().take(3).map(|(_, file)| file).collect()
}
