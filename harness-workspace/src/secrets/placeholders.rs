//! Replaces the secrets in a file with placeholders for the model, and restores them in what the model writes.
//!
//! A placeholder turns back into its secret only in a file that held that secret, and only where it is masked again.
//! So writing one can neither move a secret to another file nor reveal it.

use std::{collections::HashMap, ops::Range, sync::LazyLock};

use harness_core::{Context, MASK};
use regex::bytes::Regex;

/// A placeholder, or what is left of one without its tag.
pub static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"{}(?:\[[0-9a-f]{{6}}\])?", regex::escape(MASK)))
        .expect("the pattern is fixed")
});

/// Where the secrets in `bytes` lie, with their placeholders.
fn secrets_in(bytes: &[u8], cx: &Context) -> Vec<(Range<usize>, String)> {
    // A `?` for each byte that is not UTF-8 keeps the positions.
    let chunks = bytes
        .utf8_chunks()
        .flat_map(|chunk| [chunk.valid(), &"???"[..chunk.invalid().len()]]);
    cx.secrets_in(&chunks.collect::<String>())
}

/// `bytes` with a placeholder in place of each secret.
pub fn masked(bytes: &[u8], cx: &Context) -> Vec<u8> {
    let mut masked = Vec::with_capacity(bytes.len());
    let mut from = 0;
    for (range, placeholder) in secrets_in(bytes, cx) {
        masked.extend(&bytes[from..range.start]);
        masked.extend(placeholder.as_bytes());
        from = range.end;
    }
    masked.extend(&bytes[from..]);
    masked
}

/// `after`, the new content of a file that held `before`, with the secrets in place of their placeholders. The error
/// tells the model why that is refused.
pub fn unmasked(before: &[u8], after: Vec<u8>, cx: &Context) -> Result<Vec<u8>, String> {
    let placeholders = |bytes| PLACEHOLDER.find_iter(bytes).map(|found| found.as_bytes());
    if !PLACEHOLDER.is_match(&after) || placeholders(before).eq(placeholders(&after)) {
        return Ok(after);
    }
    let mut as_text = HashMap::<&[u8], usize>::new();
    placeholders(before).for_each(|placeholder| *as_text.entry(placeholder).or_default() += 1);
    let held = secrets_in(before, cx);
    let mut secrets = HashMap::<&[u8], Option<&[u8]>>::new();
    for (range, placeholder) in &held {
        let secret = Some(&before[range.clone()]);
        let meaning = secrets.entry(placeholder.as_bytes()).or_insert(secret);
        if *meaning != secret || as_text.contains_key(placeholder.as_bytes()) {
            *meaning = None;
        }
    }

    let mut bytes = Vec::with_capacity(after.len());
    let mut restored = Vec::new();
    let mut from = 0;
    for found in PLACEHOLDER.find_iter(&after) {
        let name = String::from_utf8_lossy(found.as_bytes());
        match (
            secrets.get(found.as_bytes()),
            as_text.get_mut(found.as_bytes()),
        ) {
            (Some(Some(secret)), _) => {
                bytes.extend(&after[from..found.start()]);
                restored.push((bytes.len()..bytes.len() + secret.len(), name));
                bytes.extend(*secret);
                from = found.end();
            }
            (Some(None), _) => {
                return Err(format!(
                    "`{name}` has two meanings in this file. Ask a person to edit it."
                ));
            }
            (None, Some(_)) if held.is_empty() => {}
            // One more than before may have been written over a secret.
            (None, Some(left @ 1..)) => *left -= 1,
            (None, _) => {
                return Err(format!(
                    "`{name}` stands for a secret that you cannot see. It can only stay, whole, in a file that holds \
                     that secret. Elsewhere leave it out, or read the value from the environment."
                ));
            }
        }
    }
    bytes.extend(&after[from..]);

    let hidden = secrets_in(&bytes, cx);
    for (secret, name) in restored {
        let around =
            hidden[..hidden.partition_point(|(range, _)| range.start <= secret.start)].last();
        if around.is_none_or(|(range, _)| range.end < secret.end) {
            return Err(format!(
                "The secret that `{name}` stands for would no longer be masked. Keep the text around it."
            ));
        }
    }
    Ok(bytes)
}
