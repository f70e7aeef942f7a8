//! Edits, patches, writes and appends, on one file.
#![no_main]

use std::fs;

use harness_core::{Context, MASK, Value, json, testing::Kit};
use harness_fuzz::{Project, block_on, fields};
use harness_tools::files;

const SECRETS: [&str; 3] = [
    "hunter2-first",
    "hunter2-second",
    "one line of a long key\nanother line of that key",
];

/// The bytes from 0x10 stand for a mask, for secrets and for their placeholders.
fn expanded(bytes: &[u8], cx: &Context) -> Vec<u8> {
    let placeholders = SECRETS.map(|secret| cx.mask(secret));
    let words = || {
        [MASK]
            .into_iter()
            .chain(SECRETS)
            .chain(placeholders.iter().map(AsRef::as_ref))
    };
    let word = |byte: &u8| words().nth(usize::from(*byte).checked_sub(0x10)?);
    bytes
        .iter()
        .flat_map(|byte| word(byte).map_or(vec![*byte], Vec::from))
        .collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let project = Project::empty();
    let kit = block_on(Kit::new(
        project.builder().tools(files::tools()).secrets(SECRETS),
    ));
    let cx = kit.context();
    let [file, old, new] = fields(input).map(|field| expanded(field, &cx));
    let [old, new] = [old, new].map(|text| String::from_utf8_lossy(&text).into_owned());
    // Restores the file, and has the model read it.
    let read = || {
        project.write("f", &file);
        block_on(kit.call("read_file", json!({"path": "f"})))
    };
    // What the file holds after a call, unless that is refused.
    let after = |tool: &str, args: Value| {
        read();
        let is_done = block_on(kit.call(tool, args)).failure.is_none();
        fs::read(project.folder.root().join("f"))
            .ok()
            .filter(|_| is_done)
    };
    let called = read();
    // An empty file and a long one are shown with a note in brackets.
    if called.failure.is_some()
        || called.text.starts_with("[The file is empty")
        || file.len() > 8000
    {
        return;
    }
    let shown = called.text;
    assert!(SECRETS.iter().all(|secret| !shown.contains(secret)));

    // To write back what was shown changes no byte.
    let is_odd = |text: &str| text.contains("\r\n") || text.starts_with('\u{feff}');
    let same = after("write_file", json!({"path": "f", "content": shown}));
    assert!(
        is_odd(&shown) || same.is_none_or(|same| same == file),
        "{shown:?}"
    );
    let longer = after("append_file", json!({"path": "f", "content": new}));
    assert!(longer.is_none_or(|longer| longer.starts_with(&file)));

    let patched = after("apply_patch", json!({"patch": old}));
    let edited = after("edit_file", json!({"path": "f", "old": old, "new": new}));
    let written = after("write_file", json!({"path": "f", "content": new}));
    // No mask is written over a secret.
    let has_mask = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(MASK);
    assert!(
        has_mask(&file)
            || ![&patched, &edited, &written]
                .into_iter()
                .flatten()
                .any(|after| has_mask(after))
    );

    // With nothing hidden, each tool gives just the text that was asked for.
    let is_plain = |text: &str| {
        !text.contains(['\r', '\0', '\u{feff}', '\u{fffd}']) && !cx.mask(text).contains(MASK)
    };
    if shown.as_bytes() != file || ![&shown, &old, &new].into_iter().all(|text| is_plain(text)) {
        return;
    }
    let text = |bytes: Option<Vec<u8>>| bytes.map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(text(written).as_ref(), Some(&new));
    if let Some(edited) = text(edited).filter(|_| shown.contains(&old) && !new.contains('\n')) {
        assert_eq!(edited, shown.replacen(&old, &new, 1));
    }
    let (from, to): (Vec<_>, Vec<_>) = (
        shown.split_inclusive('\n').collect(),
        new.split_inclusive('\n').collect(),
    );
    let diff = similar::TextDiff::from_slices(&from, &to);
    let mut patch = String::from("--- a/f\n+++ b/f\n");
    let mut old_line = 0;
    let mut new_line = 0;
    for step in diff.ops() {
        let removed = step.old_range().len();
        let added = step.new_range().len();
        if step.tag() != similar::DiffTag::Equal {
            patch += &format!(
                "@@ -{},{removed} +{new_line},{added} @@\n",
                old_line + usize::from(removed > 0)
            );
            let lines = from[old_line..][..removed].iter().map(|line| ('-', line));
            for (sign, line) in lines.chain(to[new_line..][..added].iter().map(|line| ('+', line)))
            {
                let end = if line.ends_with('\n') {
                    ""
                } else {
                    "\n\\ No newline at end of file\n"
                };
                patch += &format!("{sign}{line}{end}");
            }
        }
        old_line += removed;
        new_line += added;
    }
    assert_eq!(
        text(after("apply_patch", json!({"patch": patch})))
            .as_ref()
            .unwrap_or(&shown),
        &new,
        "{shown:?} under {patch:?}"
    );
});
