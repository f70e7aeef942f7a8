//! An outline of the tree within a token budget: top-level folders, then the largest below them, then file names.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, HashMap},
};

use harness_tools::folder::is_credential;

use super::tokens;
use crate::project::{join, split};

const TITLE: &str =
    "Folders, with how many files each holds in all (`...` means more of its own):\n";
const MORE: &str = " ...";

#[derive(Default)]
struct Node<'a> {
    files: Vec<&'a str>,
    folders: Vec<&'a str>,
    total: usize,
}

struct Outline<'a> {
    tree: HashMap<&'a str, Node<'a>>,
    /// The folders whose parents are shown, best first.
    waiting: BinaryHeap<(bool, usize, Reverse<&'a str>)>,
    /// Each shown folder's line. Its files that are not on the line yet stay in `tree`.
    lines: BTreeMap<&'a str, String>,
    tokens_left: usize,
    visible: &'a dyn Fn(&str) -> bool,
}

pub(super) fn draw(paths: &[String], budget: usize, visible: &dyn Fn(&str) -> bool) -> String {
    let tokens_left = budget.saturating_sub(tokens(TITLE));
    let waiting = [(true, 0, Reverse(""))].into();
    let mut outline = Outline {
        tree: tree_of(paths),
        waiting,
        lines: BTreeMap::new(),
        tokens_left,
        visible,
    };
    // The first pass reserves two fifths of the budget for file names. The second spends what is left on more folders.
    for keep in [tokens_left * 2 / 5, 0] {
        outline.add_folders(keep);
        outline.add_files();
    }
    let has_more = |path| {
        outline
            .tree
            .get(path)
            .is_some_and(|node| !node.files.is_empty())
    };
    let lines = outline
        .lines
        .iter()
        .map(|(path, line)| format!("{line}{}\n", if has_more(path) { MORE } else { "" }));
    if outline.lines.is_empty() {
        String::new()
    } else {
        [TITLE.into()].into_iter().chain(lines).collect()
    }
}

fn tree_of(paths: &[String]) -> HashMap<&str, Node<'_>> {
    let mut tree = HashMap::<&str, Node>::new();
    for (folder, name) in paths.iter().map(|path| split(path)) {
        tree.entry(folder).or_default().files.push(name);
    }
    for (mut path, count) in tree
        .iter()
        .map(|(path, node)| (*path, node.files.len()))
        .collect::<Vec<_>>()
    {
        let mut new_child = None;
        loop {
            let node = tree.entry(path).or_default();
            node.folders.extend(new_child);
            new_child = (node.total == 0).then_some(path);
            node.total += count;
            if path.is_empty() {
                break;
            }
            path = split(path).0;
        }
    }
    tree
}

/// Quotes a name that could be mistaken for two names, a new line or a tag.
fn quoted(name: &str) -> String {
    if name.contains(|c: char| c.is_whitespace() || c.is_control() || c == '<') {
        format!("{name:?}").replace('<', "\\u{3c}")
    } else {
        name.into()
    }
}

impl Outline<'_> {
    fn add_folders(&mut self, keep: usize) {
        let mut too_long = Vec::new();
        while let Some(next @ (is_top, _, Reverse(path))) = self.waiting.pop() {
            if !path.is_empty() && (is_credential(path) || !(self.visible)(&format!("{path}/"))) {
                continue;
            }
            let Some(node) = self.tree.get_mut(path) else {
                continue;
            };
            // A folder that only leads to one other needs no line.
            let has_line = !node.files.is_empty() || node.folders.len() > 1;
            if has_line {
                let line = format!(
                    "{}/ ({})",
                    if path.is_empty() {
                        ".".into()
                    } else {
                        quoted(path)
                    },
                    node.total
                );
                let cost = tokens(&line)
                    + 1
                    + if node.files.is_empty() {
                        0
                    } else {
                        tokens(MORE)
                    };
                if self.tokens_left < cost + keep {
                    too_long.push(next);
                    if too_long.len() > 20 { break } else { continue }
                }
                self.tokens_left -= cost;
                self.lines.insert(path, line);
                // Files are taken from the end, hidden ones last.
                node.files
                    .sort_unstable_by_key(|name| Reverse((name.starts_with('.'), *name)));
            }
            for child in std::mem::take(&mut node.folders) {
                let total = self.tree.get(child).map_or(0, |node| node.total);
                self.waiting.push((
                    path.is_empty() || (is_top && !has_line),
                    total,
                    Reverse(child),
                ));
            }
        }
        self.waiting.extend(too_long);
    }

    /// Gives each folder one more name in turn, and the root several.
    fn add_files(&mut self) {
        let mut open: Vec<_> = self.lines.keys().copied().chain([""; 7]).collect();
        open.sort_by_key(|path| path.matches('/').count() + usize::from(!path.is_empty()));
        while !open.is_empty() {
            open.retain(|path| self.add_file(path).is_some());
        }
    }

    fn add_file(&mut self, folder: &str) -> Option<()> {
        let files = &mut self.tree.get_mut(folder)?.files;
        let line = self.lines.get_mut(folder)?;
        let name = files.last()?;
        let path = join(folder, name);
        let word = format!(" {}", quoted(name));
        if !is_credential(&path) && (self.visible)(&path) {
            self.tokens_left = self.tokens_left.checked_sub(tokens(&word))?;
            line.push_str(&word);
        }
        files.pop();
        if files.is_empty() {
            self.tokens_left += tokens(MORE);
        }
        Some(())
    }
}
