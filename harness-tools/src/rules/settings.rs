use std::collections::BTreeMap;

use harness_core::{Error, Result};
use serde::{Deserialize, Deserializer};

use super::Rules;
use crate::path_set::{entries, without_mark};
use crate::shorthand::shorthand;

/// The `policy:` block of a settings file, and the builder of [`Rules`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct RuleSettings {
    /// If given, the only paths that may change, besides those in `ask` and `append_only`.
    #[serde(deserialize_with = "given")]
    pub write: Option<Vec<String>>,
    /// Paths whose changes need approval.
    #[serde(deserialize_with = "entries")]
    pub ask: Vec<String>,
    /// Paths that may be neither read nor changed.
    #[serde(deserialize_with = "entries")]
    pub deny: Vec<String>,
    /// Paths that may not change.
    #[serde(deserialize_with = "entries")]
    pub read_only: Vec<String>,
    /// Paths that may only be created or added to.
    #[serde(deserialize_with = "entries")]
    pub append_only: Vec<String>,
    /// Paths whose removal is allowed, asked about or denied. With an allow list, all others need approval.
    pub delete: NameRules,
    /// Programs with their first arguments. Those on the allow list run unasked, and all others need approval.
    pub commands: NameRules,
    /// Hosts. With an allow list, all others are denied.
    pub hosts: NameRules,
    /// Branches that git tools make, commit to or push. With an allow list, all others are denied.
    pub branches: NameRules,
    /// Tools. These rules overrule a tool's risk, and leave the tools that they don't name alone.
    pub tools: NameRules,
    /// By tool and argument, a regular expression that must be found in the argument.
    #[serde(deserialize_with = "or_none")]
    pub arguments: BTreeMap<String, BTreeMap<String, String>>,
}

/// Names to allow, ask about and deny, with `*` for any text. In a file, a plain list is the allow list.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct NameRules {
    /// What is allowed, if there is such a list.
    pub allow: Option<Vec<String>>,
    /// What needs approval.
    pub ask: Vec<String>,
    /// What is denied.
    pub deny: Vec<String>,
}

#[derive(Deserialize)]
#[serde(remote = "NameRules", deny_unknown_fields)]
struct NameFields {
    #[serde(default, deserialize_with = "given")]
    allow: Option<Vec<String>>,
    #[serde(default, deserialize_with = "entries")]
    ask: Vec<String>,
    #[serde(default, deserialize_with = "entries")]
    deny: Vec<String>,
}

/// An empty list allows nothing, unlike no list.
fn given<'de, D: Deserializer<'de>>(list: D) -> Result<Option<Vec<String>>, D::Error> {
    entries(list).map(Some)
}

fn or_none<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    rules: D,
) -> Result<T, D::Error> {
    Option::deserialize(rules).map(Option::unwrap_or_default)
}

macro_rules! adders {
    ($($method:ident adds to $name:literal: $($list:ident).+ $(($given:ident))?;)*) => {$(
        #[doc = concat!("Adds to `", $name, "`.")]
        pub fn $method(mut self, rules: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self.$($list).+$(.$given())?.extend(rules.into_iter().map(Into::into));
            self
        }
    )*};
}

impl RuleSettings {
    adders! {
        write adds to "write": write(get_or_insert_default);
        ask adds to "ask": ask;
        deny adds to "deny": deny;
        read_only adds to "read_only": read_only;
        append_only adds to "append_only": append_only;
        allow_delete adds to "delete.allow": delete.allow(get_or_insert_default);
        ask_delete adds to "delete.ask": delete.ask;
        deny_delete adds to "delete.deny": delete.deny;
        allow_commands adds to "commands.allow": commands.allow(get_or_insert_default);
        ask_commands adds to "commands.ask": commands.ask;
        deny_commands adds to "commands.deny": commands.deny;
        allow_hosts adds to "hosts.allow": hosts.allow(get_or_insert_default);
        ask_hosts adds to "hosts.ask": hosts.ask;
        deny_hosts adds to "hosts.deny": hosts.deny;
        allow_branches adds to "branches.allow": branches.allow(get_or_insert_default);
        ask_branches adds to "branches.ask": branches.ask;
        deny_branches adds to "branches.deny": branches.deny;
        allow_tools adds to "tools.allow": tools.allow(get_or_insert_default);
        ask_tools adds to "tools.ask": tools.ask;
        deny_tools adds to "tools.deny": tools.deny;
    }

    /// Adds to `arguments`.
    pub fn argument(mut self, tool: &str, argument: &str, pattern: &str) -> Self {
        self.arguments
            .entry(tool.into())
            .or_default()
            .insert(argument.into(), pattern.into());
        self
    }

    /// These rules, written in the workspace's directory `path`, with their paths starting from its root.
    pub fn written_in(mut self, path: &str) -> Self {
        let path = globset::escape(path);
        let Self {
            write,
            ask,
            deny,
            read_only,
            append_only,
            delete,
            ..
        } = &mut self;
        for rule in write.iter_mut().chain(&mut delete.allow).flatten() {
            *rule = format!("{path}/{}", without_mark(rule));
        }
        for rule in [
            ask,
            deny,
            read_only,
            append_only,
            &mut delete.ask,
            &mut delete.deny,
        ]
        .into_iter()
        .flatten()
        {
            let at_any_depth = if without_mark(rule).trim_end_matches('/').contains('/') {
                ""
            } else {
                "**/"
            };
            *rule = format!("{path}/{at_any_depth}{}", without_mark(rule));
        }
        self
    }

    /// Makes the policy, or says which rule is wrong.
    pub fn build(&self) -> Result<Rules> {
        Rules::new(self).map_err(Error::Invalid)
    }
}

shorthand!(NameRules, NameFields, |allow| Self {
    allow: Some(allow),
    ..Self::default()
});
