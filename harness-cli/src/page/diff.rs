//! The diff of the run's changes, file by file.

use harness_core::text::clip;

use super::html::{Html, Text, count, put};

const MAX_LINES_PER_FILE: usize = 2000;
const MAX_LINES: usize = 20_000;
/// Files are unfolded until they come to this many lines.
const OPEN_LINES: usize = 300;

pub(super) fn write(page: &mut Html, diff: std::io::Result<String>) {
    if diff.as_ref().is_ok_and(String::is_empty) {
        return;
    }
    put!(page, r#"<section id="changes"><h2>Changes</h2>"#);
    match diff {
        Ok(diff) => files(page, &diff),
        Err(why) => put!(
            page,
            r#"<p class="wary">The diff cannot be shown: {}</p>"#,
            Text(why.to_string())
        ),
    }
    put!(page, "</section>");
}

fn files(page: &mut Html, diff: &str) {
    // Every line of a file's text has a sign or a space in front, so none can pass for a header.
    let lines: Vec<_> = diff.lines().collect();
    let mut shown = 0;
    for file in lines.chunk_by(|_, next| !next.starts_with("diff --git ")) {
        let Some(names) = file
            .first()
            .and_then(|header| header.strip_prefix("diff --git "))
        else {
            file.iter().for_each(|note| {
                put!(
                    page,
                    r#"<p class="label">{}</p>"#,
                    Text(note.trim_start_matches("# "))
                )
            });
            continue;
        };
        // The header has the name twice, after `a/` and `b/`.
        let name = names
            .get(..names.len() / 2)
            .unwrap_or(names)
            .replacen("a/", "", 1);
        let (head, hunks) = file.split_at(
            file.iter()
                .position(|line| line.starts_with("@@"))
                .unwrap_or(file.len()),
        );
        let [added, removed] = ['+', '-']
            .map(|sign| count(hunks.iter().filter(|it| it.starts_with(sign)).count() as u64));
        let room = hunks
            .len()
            .min(MAX_LINES_PER_FILE)
            .min(MAX_LINES.saturating_sub(shown));
        shown += room;

        let open = if shown <= OPEN_LINES { " open" } else { "" };
        put!(
            page,
            r#"<details class="card file"{open}><summary><code>{}</code> "#,
            Text(name)
        );
        put!(
            page,
            r#"<span class="good">+{added}</span> <span class="bad">−{removed}</span></summary><div class="diff">"#
        );
        let notes = head
            .iter()
            .skip(1)
            .filter(|line| !line.starts_with(['-', '+']));
        for line in notes.chain(hunks.iter().take(room)) {
            let tag = match line.chars().next() {
                Some('+') => "ins",
                Some('-') => "del",
                Some(' ') => "span",
                _ => "small",
            };
            put!(page, "<{tag}>{}</{tag}>", Text(clip(line, 1000)));
        }
        if let more @ 1.. = hunks.len() - room {
            put!(
                page,
                "<small>{} more lines are left out</small>",
                count(more as u64)
            );
        }
        put!(page, "</div></details>");
    }
}
