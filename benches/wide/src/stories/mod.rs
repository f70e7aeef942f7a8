//! The table of what is timed, and the text that its inputs are made of.

mod checks;
mod files;
mod models;
mod project;
mod runs;

use crate::story::Series;

pub fn all() -> impl Iterator<Item = &'static Series> {
    [
        models::ALL,
        files::ALL,
        checks::ALL,
        project::ALL,
        runs::ALL,
    ]
    .into_iter()
    .flatten()
}

fn join(count: usize, piece: impl Fn(usize) -> String) -> String {
    (0..count).map(piece).collect()
}

/// A line of about 50 bytes that is much like every other, and equal to none.
fn line(at: usize) -> String {
    format!("    let total_{at} = price(order, {at}) + tax(order);\n")
}

fn code(lines: usize) -> String {
    join(lines, line)
}

/// The path of one of many files, twenty to a folder.
fn path(at: usize) -> String {
    format!("src/part_{}/file_{at}.rs", at / 20)
}

/// Small files, each unlike the others.
fn tree(files: usize) -> impl Iterator<Item = (String, String)> {
    (0..files).map(|at| (path(at), line(at)))
}

/// A patch that puts `cost` for `price` in each file of the [`tree`].
fn tree_patch(files: usize) -> String {
    join(files, |at| {
        format!(
            "--- a/{0}\n+++ b/{0}\n@@ -1 +1 @@\n-{1}+{2}",
            path(at),
            line(at),
            renamed(&line(at))
        )
    })
}

fn renamed(text: &str) -> String {
    text.replace("price", "cost")
}
