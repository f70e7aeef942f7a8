//! Holds the names in rules to the tools and files that there are.

use std::path::Path;

use harness_core::{Error, Result, ToolSpec, text::suggestion};

use super::{RuleSettings, names};

impl RuleSettings {
    /// Looks for rules that would hold nothing in a harness with these [`tools`](harness_core::Harness::describe) and
    /// a workspace at `root`. It returns a warning for each that may be meant for a tool or a file yet to come.
    ///
    /// # Errors
    /// For a tool in `tools` that is misspelt, a tool or an argument in `arguments` that does not exist, and a path that
    /// is absolute.
    pub fn check_names(&self, tools: &[ToolSpec], root: &Path) -> Result<Vec<String>> {
        self.check_arguments(tools)?;
        let mut warnings = Vec::new();
        let known = || tools.iter().map(|tool| &*tool.name);
        let allow = self.tools.allow.as_deref().unwrap_or_default();
        for (list, rules) in [("allow", allow), ("ask", &self.tools.ask), ("deny", &self.tools.deny)] {
            let fits = if list == "allow" { names::fits } else { names::catches };
            for rule in rules.iter().map(|rule| rule.trim()).filter(|rule| !known().any(|name| fits(rule, name))) {
                let problem = format!("policy.tools.{list}: `{rule}` names no tool.");
                match known().filter(|name| is_slip(rule, name, 2)).collect::<Vec<_>>() {
                    near if near.is_empty() => warnings.push(problem),
                    near => return Err(Error::Invalid(problem + &suggestion(rule, near))),
                }
            }
        }
        let paths = [
            ("write", self.write.as_deref().unwrap_or_default()),
            ("ask", &self.ask),
            ("deny", &self.deny),
            ("read_only", &self.read_only),
            ("append_only", &self.append_only),
            ("delete.ask", &self.delete.ask),
            ("delete.deny", &self.delete.deny),
        ];
        for (list, rule) in paths.iter().flat_map(|(list, rules)| rules.iter().map(move |rule| (list, rule.trim()))) {
            let (path, problem) = (Path::new(rule), |what: &str| format!("policy.{list}: `{rule}` {what}"));
            let leads_here = |start: &Path| start.canonicalize().is_ok_and(|real| real.starts_with(root));
            if path.is_absolute() && path.ancestors().any(leads_here) {
                return Err(Error::Invalid(problem("is an absolute path; start at the workspace's root, with no `/`")));
            }
            let parts: Vec<_> = rule.split('/').filter(|part| !matches!(*part, "" | ".")).take(2).collect();
            let is_in = |folder: &Path| folder.join(parts.join("/")).exists();
            if path.is_absolute() && parts.len() == 2 && is_in(Path::new("/")) && !is_in(root) {
                warnings.push(problem("starts at the workspace's root, and says nothing about files outside it"));
            } else if let Some(first) = parts.first().filter(|first| !root.join(first).exists()) {
                let hint = likely_meant(first, root);
                warnings.extend(hint.map(|hint| problem(&format!("is not in the workspace's root. {hint}"))));
            }
        }
        Ok(warnings)
    }

    fn check_arguments(&self, tools: &[ToolSpec]) -> Result<()> {
        for (name, arguments) in &self.arguments {
            let meant: Vec<_> = tools.iter().filter(|tool| names::fits(name, &tool.name)).collect();
            if meant.is_empty() {
                let near = suggestion(&name.replace('*', ""), tools.iter().map(|tool| &*tool.name));
                return Err(Error::Invalid(format!("policy.arguments: `{name}` names no tool.{near}")));
            }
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

/// A rule may well name what is not there yet, so only a likeness to what is there counts.
fn likely_meant(name: &str, root: &Path) -> Option<String> {
    if name.contains(' ') && name.split_whitespace().any(|word| root.join(word).exists()) {
        return Some("Write several as a list, like [a, b].".into());
    }
    // `.env` is no slip for `.venv`.
    let entries = root.read_dir().ok().filter(|_| !name.starts_with('.'))?;
    let mut entries = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let near = entries.find(|entry| !entry.eq_ignore_ascii_case(name) && is_slip(name, entry, 1))?;
    Some(format!("Did you mean `{near}`?"))
}

fn is_slip(written: &str, name: &str, most_letters: usize) -> bool {
    let is_comparable = written.len() > 3 && written.len().abs_diff(name.len()) <= most_letters;
    is_comparable
        && !written.contains('*')
        && strsim::osa_distance(&written.to_lowercase(), &name.to_lowercase()) <= most_letters
}
