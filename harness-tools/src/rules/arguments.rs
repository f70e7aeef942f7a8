//! Rules about the form of a call's arguments.

use harness_core::Value;
use regex::Regex;

use super::{RuleSettings, names};

pub(super) struct Arguments(Vec<Rule>);

struct Rule {
    tool: String,
    argument: String,
    pattern: Regex,
}

impl Arguments {
    pub(super) fn new(settings: &RuleSettings) -> Result<Self, String> {
        let mut rules = Vec::new();
        for (tool, arguments) in &settings.arguments {
            names::name_rule(tool)
                .map_err(|why| format!("policy.arguments: `{tool}` is not a tool; {why}"))?;
            for (argument, pattern) in arguments {
                let wrong = |why: &str| format!("policy.arguments.{tool}.{argument}: {why}");
                if pattern.is_empty() {
                    return Err(wrong(
                        "the pattern is empty; put quotes around one that starts with a sign",
                    ));
                }
                let pattern = Regex::new(pattern).map_err(|why| wrong(&why.to_string()))?;
                rules.push(Rule {
                    tool: tool.clone(),
                    argument: argument.clone(),
                    pattern,
                });
            }
        }
        Ok(Self(rules))
    }

    pub(super) fn check(&self, tool: &str, args: &Value) -> Result<(), String> {
        match self
            .0
            .iter()
            .find(|rule| names::fits(&rule.tool, tool) && !rule.accepts(&args[&rule.argument]))
        {
            Some(Rule {
                argument, pattern, ..
            }) => Err(format!(
                "`{argument}` must match the regular expression `{pattern}` (`policy.arguments`)"
            )),
            None => Ok(()),
        }
    }
}

impl Rule {
    /// What is left out counts as empty, since the tool's default may break the rule.
    fn accepts(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.pattern.is_match(text),
            Value::Array(items) if !items.is_empty() => items.iter().all(|item| self.accepts(item)),
            Value::Null | Value::Array(_) => self.pattern.is_match(""),
            other => self.pattern.is_match(&other.to_string()),
        }
    }
}
