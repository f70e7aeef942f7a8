//! Holds the names in rules to the tools and files that there are.

use std::{collections::HashSet, path::Path, sync::LazyLock};

use harness_core::{Error, Result, ToolSpec, Value, text::suggestion};

use super::{RuleSettings, names};
use crate::{Shell, files, git};

/// A rule about one of these is no mistake in a harness that lacks it.
static BUILT_IN: LazyLock<Vec<ToolSpec>> = LazyLock::new(|| {
    let shell = harness_core::Tool::spec(&Shell::default().unconfined().tool());
    files::tools().chain(git::tools()).map(|tool| tool.spec()).chain([shell]).collect()
});

impl RuleSettings {
    /// Looks for rules that would hold nothing in a harness with these [`tools`](harness_core::Harness::describe) and
    /// a workspace at `root`. It returns a warning for each that may be meant for a tool or a file yet to come.
    ///
    /// # Errors
    /// For [what would keep a run from starting](super::Rules#names), and for any tool in `arguments` that is not there.
    pub fn check_names(&self, tools: &[ToolSpec], root: &Path) -> Result<Vec<String>> {
        self.refuse_slips(tools, Some(root)).map_err(Error::Invalid)?;
        let (tools, mut warnings) = (tools.iter().collect::<Vec<_>>(), Vec::new());
        for (list, rule) in self.idle(&tools) {
            let problem = format!("policy.{list}: `{rule}` names no tool.");
            if list == "arguments" {
                let near = suggestion(&rule.replace('*', ""), tools.iter().map(|tool| &*tool.name));
                return Err(Error::Invalid(problem + &near));
            }
            warnings.push(problem);
        }
        for (list, rule) in self.path_rules() {
            let problem = |what: &str| format!("policy.{list}: `{rule}` {what}");
            let parts: Vec<_> = rule.split('/').filter(|part| !matches!(*part, "" | ".")).take(2).collect();
            let is_in = |folder: &Path| folder.join(parts.join("/")).exists();
            if rule.starts_with('/') && parts.len() == 2 && is_in(Path::new("/")) && !is_in(root) {
                warnings.push(problem("starts at the workspace's root, and says nothing about files outside it"));
            } else if let Some(first) = parts.first().filter(|first| !root.join(first).exists()) {
                let hint = likely_meant(first, root);
                warnings.extend(hint.map(|hint| problem(&format!("is not in the workspace's root. {hint}"))));
            }
        }
        Ok(warnings)
    }

    /// Refuses a misspelt tool or argument, and an absolute path into the workspace.
    #[doc(hidden)]
    pub fn refuse_slips<'a>(
        &self,
        tools: impl IntoIterator<Item = &'a ToolSpec>,
        root: Option<&Path>,
    ) -> Result<(), String> {
        let tools: Vec<_> = tools.into_iter().collect();
        for (list, rule) in self.idle(&tools) {
            // Two letters are all that tell `research` from `search`, and `git_pull` from `git_push`.
            let is_near = |name: &&str| is_slip(rule, name, if rule.len() < 10 { 1 } else { 2 });
            let near: Vec<_> = tools.iter().map(|tool| &*tool.name).filter(is_near).collect();
            if !near.is_empty() {
                let (near, way) = (suggestion(rule, near), "If it is another harness's, write it with `*` at its end.");
                return Err(format!("policy.{list}: `{rule}` names no tool.{near} {way}"));
            }
        }
        for (name, arguments) in &self.arguments {
            let is_meant = |tool: &&ToolSpec| names::fits(name, &tool.name);
            let mut meant: Vec<_> = tools.iter().copied().filter(is_meant).collect();
            if meant.is_empty() && !name.contains('*') {
                meant.extend(BUILT_IN.iter().filter(is_meant));
            }
            let fields: Option<Vec<_>> = meant.iter().map(|tool| fields_of(&tool.schema)).collect();
            let Some(fields) = fields.filter(|_| !meant.is_empty()).map(|all| all.concat()) else { continue };
            if let Some(wrong) = arguments.keys().find(|argument| !fields.contains(&argument.as_str())) {
                let near = suggestion(wrong, fields);
                return Err(format!("policy.arguments.{name}: there is no argument `{wrong}`.{near}"));
            }
        }
        let leads_here =
            |start: &Path| root.is_some_and(|root| start.canonicalize().is_ok_and(|real| real.starts_with(root)));
        match self.path_rules().find(|(_, rule)| rule.starts_with('/') && Path::new(rule).ancestors().any(leads_here)) {
            Some((list, rule)) => {
                Err(format!("policy.{list}: `{rule}` is an absolute path; start at the workspace's root, with no `/`"))
            }
            None => Ok(()),
        }
    }

    /// The rules that name no tool, each with its list.
    fn idle<'a>(&'a self, tools: &'a [&ToolSpec]) -> impl Iterator<Item = (&'static str, &'a str)> {
        let allow = self.tools.allow.as_deref().unwrap_or_default();
        let lists = [("tools.allow", allow), ("tools.ask", &self.tools.ask), ("tools.deny", &self.tools.deny)];
        let rules = lists.into_iter().flat_map(|(list, rules)| rules.iter().map(move |rule| (list, rule.trim())));
        rules.chain(self.arguments.keys().map(|name| ("arguments", name.as_str()))).filter(|(list, rule)| {
            let fits = if matches!(*list, "tools.ask" | "tools.deny") { names::catches } else { names::fits };
            !tools.iter().any(|tool| fits(rule, &tool.name)) && !BUILT_IN.iter().any(|tool| fits(rule, &tool.name))
        })
    }

    fn path_rules(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let lists = [
            ("write", self.write.as_deref().unwrap_or_default()),
            ("ask", &self.ask),
            ("deny", &self.deny),
            ("read_only", &self.read_only),
            ("append_only", &self.append_only),
            ("delete.ask", &self.delete.ask),
            ("delete.deny", &self.delete.deny),
        ];
        lists.into_iter().flat_map(|(list, rules)| rules.iter().map(move |rule| (list, rule.trim())))
    }
}

/// The arguments that a schema declares in any of its forms, unless it refers to a part by anything but its place.
fn fields_of(schema: &Value) -> Option<Vec<&str>> {
    let (mut fields, mut open, mut followed) = (Vec::new(), vec![schema], HashSet::new());
    while let Some(part) = open.pop() {
        fields.extend(part["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str()));
        open.extend(["allOf", "anyOf", "oneOf"].iter().filter_map(|key| part[key].as_array()).flatten());
        open.extend(["then", "else"].iter().filter_map(|key| part.get(key)));
        if let Some(to) = part["$ref"].as_str().filter(|to| followed.insert(*to)) {
            open.push(schema.pointer(to.strip_prefix('#')?)?);
        }
    }
    Some(fields)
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
