//! Holds the names in rules to the tools that there are.

use harness_core::{Error, ToolSpec, text::suggestion};

use super::{NameRules, RuleSettings, names};

impl RuleSettings {
    /// Refuses a tool or an argument in `tools` or `arguments` that none of `tools` has, since its rule would hold nothing.
    /// [`Harness::describe`](harness_core::Harness::describe) lists a harness's tools.
    pub fn check_names(&self, tools: &[ToolSpec]) -> harness_core::Result<()> {
        let NameRules { allow, ask, deny } = &self.tools;
        for (list, rules) in [("allow", allow.as_deref().unwrap_or_default()), ("ask", ask), ("deny", deny)] {
            for rule in rules {
                let rule = rule.trim();
                let fits = |name: &str| match list {
                    "allow" => names::fits(rule, name),
                    _ => names::catches(rule, name),
                };
                named(&format!("tools.{list}"), rule, tools, fits)?;
            }
        }
        for (name, arguments) in &self.arguments {
            let meant = named("arguments", name, tools, |tool| names::fits(name, tool))?;
            let fields = meant.iter().filter_map(|tool| tool.schema["properties"].as_object());
            let fields: Vec<_> = fields.flat_map(|fields| fields.keys().map(String::as_str)).collect();
            if let Some(wrong) = arguments.keys().find(|argument| !fields.contains(&argument.as_str())) {
                let near = suggestion(wrong, fields);
                return Err(Error::Invalid(format!("policy.arguments.{name}: there is no argument `{wrong}`.{near}")));
            }
        }
        Ok(())
    }
}

/// The tools that `rule` is about. It is an error if there is none.
fn named<'a>(
    field: &str,
    rule: &str,
    tools: &'a [ToolSpec],
    fits: impl Fn(&str) -> bool,
) -> harness_core::Result<Vec<&'a ToolSpec>> {
    let meant: Vec<_> = tools.iter().filter(|tool| fits(&tool.name)).collect();
    if meant.is_empty() {
        let near = suggestion(&rule.replace('*', ""), tools.iter().map(|tool| &*tool.name));
        return Err(Error::Invalid(format!("policy.{field}: `{rule}` names no tool.{near}")));
    }
    Ok(meant)
}
