//! The rule files that a run has loaded. They are kept in its journal, so they still bind it after a resume.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use harness_core::{Context, Value, json};

use super::files::{LoadedRule, RuleFile};

/// The keys of notes in the journal: the loaded rules, their digest, and the last step that disclosed a file.
const LOADED: &str = "rules.terms";
pub(super) const DIGEST: &str = "rules.digest";
pub(super) const DISCLOSED: &str = "rules.disclosed";

pub(super) fn loaded(cx: &Context) -> Vec<LoadedRule> {
    cx.note(LOADED)
        .and_then(|rule| serde_json::from_value(rule).ok())
        .unwrap_or_default()
}

/// The notes that add these files' rules to the loaded ones. A rule that was once valid is never dropped.
pub(super) fn notes(mut rules: Vec<LoadedRule>, files: &[RuleFile]) -> [(&'static str, Value); 2] {
    rules.retain(|rule| rule.front.is_ok());
    let new: Vec<_> = files
        .iter()
        .map(|file| &file.rule)
        .filter(|rule| !rules.contains(rule))
        .cloned()
        .collect();
    let rule = json!([rules, new].concat());
    let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(rule.to_string());
    [(LOADED, rule), (DIGEST, digest.to_string().into())]
}

pub(super) fn load(cx: &Context, files: &[RuleFile]) {
    notes(loaded(cx), files)
        .into_iter()
        .for_each(|(key, value)| cx.set_note(key, value));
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
