//! Rules about hosts, branches and tools.

use harness_core::Decision;

use super::settings::NameRules;
use crate::path_set::without_mark;

/// The three lists of a block of rules, ready to match.
pub(super) struct Lists<T> {
    block: &'static str,
    pub(super) allow: Option<Vec<T>>,
    pub(super) ask: Vec<T>,
    pub(super) deny: Vec<T>,
}

impl<T> Lists<T> {
    pub(super) fn new(
        block: &'static str,
        rules: &NameRules,
        read: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Self, String> {
        let list = |name: &str, rules: &[String]| -> Result<Vec<T>, String> {
            let wrong = |rule, why| format!("policy.{block}.{name}: `{rule}` is not a rule; {why}");
            rules
                .iter()
                .map(|rule| without_mark(rule))
                .map(|rule| read(rule).map_err(|why| wrong(rule, why)))
                .collect()
        };
        let allow = rules
            .allow
            .as_deref()
            .map(|rules| list("allow", rules))
            .transpose()?;
        Ok(Self {
            block,
            allow,
            ask: list("ask", &rules.ask)?,
            deny: list("deny", &rules.deny)?,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.allow.is_none() && self.ask.is_empty() && self.deny.is_empty()
    }
}

impl Lists<String> {
    /// What the lists say about a name that is on one of them.
    pub(super) fn listed(&self, name: &str) -> Decision {
        let has = |rules: &[String]| rules.iter().any(|rule| catches(rule, name));
        let why = |list| format!("`{name}` is in `policy.{}.{list}`", self.block);
        if has(&self.deny) {
            Decision::Deny(why("deny"))
        } else if has(&self.ask) {
            Decision::Ask(why("ask"))
        } else if self.allow.iter().flatten().any(|rule| fits(rule, name)) {
            Decision::Allow
        } else {
            Decision::Abstain
        }
    }

    /// Takes the allow list as the only names there may be. Being on it is no approval.
    pub(super) fn confine(&self, name: &str) -> Decision {
        match (self.listed(name), &self.allow) {
            (Decision::Allow, _) => Decision::Abstain,
            (Decision::Abstain, Some(allow)) => Decision::Deny(format!(
                "`{name}` is not in `policy.{}.allow` ({})",
                self.block,
                allow.join(", ")
            )),
            (decision, _) => decision,
        }
    }
}

pub(super) fn name_rule(rule: &str) -> Result<String, String> {
    let is_odd =
        rule.is_empty() || rule.contains(|c: char| c.is_whitespace() || ",?[{".contains(c));
    if is_odd {
        Err("write one name, with `*` for any text".into())
    } else {
        Ok(rule.into())
    }
}

pub(super) fn branch_rule(rule: &str) -> Result<String, String> {
    name_rule(rule.strip_prefix("refs/heads/").unwrap_or(rule))
}

pub(super) fn host_rule(rule: &str) -> Result<String, String> {
    if rule.contains('/') || !rule.is_ascii() || (rule.contains(':') && !rule.ends_with(']')) {
        return Err(
            "write only the host, in ASCII, like `api.example.com` or `*.example.com`".into(),
        );
    }
    name_rule(&host(rule))
}

/// A host without its port, brackets, capitals or final dot.
pub(super) fn host(spelled: &str) -> String {
    let name = match spelled.strip_prefix('[') {
        Some(address) => address.split(']').next(),
        None => spelled
            .split_once(':')
            .filter(|(_, port)| !port.contains(':'))
            .map(|(name, _)| name),
    };
    name.unwrap_or(spelled).trim_end_matches('.').to_lowercase()
}

/// Whether a rule that restricts is about `name`. Hosts ignore case, and so do branches on some file systems.
pub(super) fn catches(rule: &str, name: &str) -> bool {
    fits(&rule.to_lowercase(), &name.to_lowercase())
}

/// Whether `text` fits a pattern in which `*` stands for any text.
pub(super) fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text
        .strip_prefix(start)
        .and_then(|text| text.strip_suffix(end));
    between
        .and_then(|text| {
            middle
                .split('*')
                .try_fold(text, |text, piece| Some(text.split_once(piece)?.1))
        })
        .is_some()
}
