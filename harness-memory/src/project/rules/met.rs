//! What a run has met of the rules, kept in its journal so that it holds after a resume.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use harness_core::{Context, Value, json};

use super::files::{RuleFile, Terms};

/// Notes in the journal: every rule that the run has met, a digest of them, and the last step that disclosed a file.
const TERMS: &str = "rules.terms";
pub(super) const DIGEST: &str = "rules.digest";
pub(super) const DISCLOSED: &str = "rules.disclosed";

pub(super) fn met_so_far(cx: &Context) -> Vec<Terms> {
    cx.note(TERMS).and_then(|terms| serde_json::from_value(terms).ok()).unwrap_or_default()
}

/// The notes that add these files' rules to those already met. A rule that was once sound is never dropped.
pub(super) fn notes(mut met: Vec<Terms>, files: &[RuleFile]) -> [(&'static str, Value); 2] {
    met.retain(|terms| terms.front.is_ok());
    let new: Vec<_> = files.iter().map(|file| &file.terms).filter(|terms| !met.contains(terms)).cloned().collect();
    let terms = json!([met, new].concat());
    let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(terms.to_string());
    [(TERMS, terms), (DIGEST, digest.to_string().into())]
}

pub(super) fn bind(cx: &Context, files: &[RuleFile]) {
    notes(met_so_far(cx), files).into_iter().for_each(|(key, value)| cx.set_note(key, value));
}

pub(super) fn disclosed_at(cx: &Context, file: &str) -> Option<u64> {
    cx.note(&format!("{DISCLOSED}.{file}"))?.as_u64()
}

/// The note holds the step, so a crash before the file is shown neither loses nor repeats it.
pub(super) fn disclose(cx: &Context, file: &str) {
    if disclosed_at(cx, file).is_none() {
        cx.set_note(DISCLOSED, cx.step().into());
        cx.set_note(&format!("{DISCLOSED}.{file}"), cx.step().into());
    }
}
