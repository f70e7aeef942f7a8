//! The front matter of rule files and skills.

use harness_core::{
    Criterion,
    document::{Document, one_or_many},
};
use harness_tools::rules::RuleSettings;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FrontMatter {
    pub(super) policy: RuleSettings,
    #[serde(alias = "checks", deserialize_with = "one_or_many")]
    pub(super) done_when: Vec<Criterion>,
    // Other tools' keys. Any further one may be a misspelt rule, so it is an error.
    name: IgnoredAny,
    title: IgnoredAny,
    description: IgnoredAny,
    tags: IgnoredAny,
    globs: IgnoredAny,
    paths: IgnoredAny,
    trigger: IgnoredAny,
    #[serde(rename = "alwaysApply")]
    always_apply: IgnoredAny,
    #[serde(rename = "applyTo")]
    apply_to: IgnoredAny,
}

/// The front matter, on the lines that it has in the file. It is empty if there is none.
pub(super) fn front_matter(path: &str, text: &str) -> Result<String, String> {
    let mut lines = text
        .lines()
        .enumerate()
        .skip_while(|(_, line)| line.trim().is_empty());
    let Some((first, _)) = lines.next().filter(|(_, line)| line.trim() == "---") else {
        return Ok(String::new());
    };
    let mut front = "\n".repeat(first + 1);
    for (_, line) in lines {
        if matches!(line.trim_end(), "---" | "...") {
            return Ok(front);
        }
        front.extend([line, "\n"]);
    }
    Err(format!(
        "{path}:{}: the front matter that starts here has no closing `---`",
        first + 1
    ))
}

/// Rejects rules that are written like front matter below the top of the file, where they would be silently ignored.
pub(super) fn reject_misplaced_rules(path: &str, text: &str, front: &str) -> Result<(), String> {
    let mut fenced = false;
    let mut under_dashes = false;
    for (at, line) in text.lines().enumerate().skip(front.lines().count()) {
        fenced ^= ["```", "~~~"]
            .iter()
            .any(|fence| line.trim_start().starts_with(fence));
        under_dashes =
            !fenced && !line.trim().is_empty() && (under_dashes || line.starts_with("---"));
        if under_dashes
            && ["policy:", "done_when:", "checks:"]
                .iter()
                .any(|key| line.starts_with(key))
        {
            let advice = "put it at the very top of the file, between two lines of `---`";
            return Err(format!(
                "{path}:{}: this is not in the front matter; {advice}",
                at + 1
            ));
        }
    }
    Ok(())
}

pub(super) fn parse<T: DeserializeOwned + Default>(path: &str, front: &str) -> Result<T, String> {
    if front
        .lines()
        .map(str::trim)
        .all(|line| line.is_empty() || line.starts_with('#'))
    {
        return Ok(T::default());
    }
    Document::new(path, front)
        .refuse_blank_checks(&["done_when", "checks"])
        .parse()
        .map_err(|error| error.to_string())
}
