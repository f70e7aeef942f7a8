//! Checks that the tools, arguments and paths that rules name exist.

use std::{collections::HashSet, path::Path, sync::LazyLock};

use harness_core::{Error, Result, ToolSpec, Value, text::suggestion};

use super::{RuleSettings, names};
use crate::{
    Folder, PathSet, Shell, files, git,
    path_set::{Purpose, WILDCARDS, is_optional, without_mark},
};

/// A rule may name one of these tools even in a harness that lacks it.
static BUILT_IN: LazyLock<Vec<ToolSpec>> = LazyLock::new(|| {
    let shell = Shell::default();
    let commands = [
        harness_core::Tool::spec(&shell.tool()),
        harness_core::Tool::spec(&shell.install_tool()),
    ];
    files::tools()
        .chain(git::tools())
        .map(|tool| tool.spec())
        .chain(commands)
        .collect()
});

impl RuleSettings {
    /// Looks for rules that would hold nothing in a harness with these [`tools`](harness_core::Harness::describe) and
    /// a workspace at `root`. It returns a warning for each wildcard that names no tool.
    ///
    /// # Errors
    /// For [what would keep a run from starting](super::Rules#names), and for any tool in `arguments` that is not there.
    pub fn check_names(&self, tools: &[ToolSpec], root: &Path) -> Result<Vec<String>> {
        self.find_mistake(tools, Some(root))
            .map_err(Error::Invalid)?;
        if let Some(problem) = self.unmatched(tools, Some(root)).into_iter().next() {
            return Err(Error::Invalid(problem));
        }
        let warn = |(list, rule)| match names_no_tool(list, rule, tools) {
            problem if list == "arguments" => Err(Error::Invalid(problem)),
            problem => Ok(problem),
        };
        self.unknown_tools(tools).map(warn).collect()
    }

    /// A message for each tool or path that is named with no wildcard, is not optional and is not there.
    pub fn unmatched(&self, tools: &[ToolSpec], root: Option<&Path>) -> Vec<String> {
        let absent = self
            .unknown_tools(tools)
            .filter(|(list, rule)| *list != "arguments" && !rule.contains('*'));
        let absent = absent.map(|(list, rule)| {
            format!(
                "{} If it may be absent, write `{{optional: {rule}}}` in `{list}`.",
                names_no_tool(list, rule, tools)
            )
        });
        let missing = self
            .guarded_paths()
            .filter_map(|(list, rule)| Some(format!("policy.{list}: {}", missing(root?, rule)?)));
        absent.chain(missing).collect()
    }

    /// Refuses an unknown tool or argument in `arguments`, and an absolute path into the workspace.
    pub fn find_mistake(&self, tools: &[ToolSpec], root: Option<&Path>) -> Result<(), String> {
        if let Some((list, rule)) = self
            .unknown_tools(tools)
            .find(|(list, rule)| *list == "arguments" && !rule.contains('*'))
        {
            return Err(format!(
                "{} If it may be absent, write `{rule}*`.",
                names_no_tool(list, rule, tools)
            ));
        }
        for (name, arguments) in &self.arguments {
            let is_meant = |tool: &&ToolSpec| names::fits(name, &tool.name);
            let mut meant: Vec<_> = tools.iter().filter(is_meant).collect();
            if meant.is_empty() && !name.contains('*') {
                meant.extend(BUILT_IN.iter().filter(is_meant));
            }
            let fields: Option<Vec<_>> = meant.iter().map(|tool| fields_of(&tool.schema)).collect();
            let Some(fields) = fields.filter(|_| !meant.is_empty()).map(|all| all.concat()) else {
                continue;
            };
            if let Some(wrong) = arguments
                .keys()
                .find(|argument| !fields.contains(&argument.as_str()))
            {
                let near = suggestion(wrong, fields);
                return Err(format!(
                    "policy.arguments.{name}: there is no argument `{wrong}`.{near}"
                ));
            }
        }
        let leads_here = |start: &Path| {
            root.is_some_and(|root| {
                start
                    .canonicalize()
                    .is_ok_and(|real| real.starts_with(root))
            })
        };
        let writable = self
            .write
            .iter()
            .flatten()
            .map(|rule| ("write", rule.as_str()));
        let mut rules = writable
            .chain(self.guarded_paths())
            .map(|(list, rule)| (list, without_mark(rule)));
        match rules
            .find(|(_, rule)| rule.starts_with('/') && Path::new(rule).ancestors().any(leads_here))
        {
            Some((list, rule)) => Err(format!(
                "policy.{list}: `{rule}` is an absolute path; start at the workspace's root, with no `/`"
            )),
            None => Ok(()),
        }
    }

    /// The rules that name no tool and are not optional, each with its list.
    fn unknown_tools<'a>(
        &'a self,
        tools: &'a [ToolSpec],
    ) -> impl Iterator<Item = (&'static str, &'a str)> {
        let allow = self.tools.allow.as_deref().unwrap_or_default();
        let lists = [
            ("tools.allow", allow),
            ("tools.ask", &self.tools.ask),
            ("tools.deny", &self.tools.deny),
        ];
        let rules = lists
            .into_iter()
            .flat_map(|(list, rules)| rules.iter().map(move |rule| (list, rule.trim())));
        rules
            .chain(
                self.arguments
                    .keys()
                    .map(|name| ("arguments", name.as_str())),
            )
            .filter(|(list, rule)| {
                let fits = if matches!(*list, "tools.ask" | "tools.deny") {
                    names::catches
                } else {
                    names::fits
                };
                !is_optional(rule)
                    && !tools
                        .iter()
                        .chain(&*BUILT_IN)
                        .any(|tool| fits(rule, &tool.name))
            })
    }

    fn guarded_paths(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let lists = [
            ("ask", &self.ask),
            ("deny", &self.deny),
            ("read_only", &self.read_only),
            ("append_only", &self.append_only),
            ("delete.ask", &self.delete.ask),
            ("delete.deny", &self.delete.deny),
        ];
        lists
            .into_iter()
            .flat_map(|(list, rules)| rules.iter().map(move |rule| (list, rule.as_str())))
    }
}

/// The arguments that any branch of a schema declares, or `None` if it has a `$ref` that is not a JSON pointer.
fn fields_of(schema: &Value) -> Option<Vec<&str>> {
    let mut fields = Vec::new();
    let mut open = vec![schema];
    let mut followed = HashSet::new();
    while let Some(part) = open.pop() {
        fields.extend(
            part["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, _)| name.as_str()),
        );
        open.extend(
            ["allOf", "anyOf", "oneOf"]
                .iter()
                .filter_map(|key| part[key].as_array())
                .flatten(),
        );
        open.extend(["then", "else"].iter().filter_map(|key| part.get(key)));
        if let Some(to) = part["$ref"].as_str().filter(|to| followed.insert(*to)) {
            open.push(schema.pointer(to.strip_prefix('#')?)?);
        }
    }
    Some(fields)
}

fn names_no_tool(list: &str, rule: &str, tools: &[ToolSpec]) -> String {
    let near = suggestion(&rule.replace('*', ""), tools.iter().map(|tool| &*tool.name));
    format!("policy.{list}: `{rule}` names no tool.{near}")
}

/// Why a required path with no wildcard is an error, if it matches nothing.
fn missing(root: &Path, rule: &str) -> Option<String> {
    let path = rule.trim().trim_end_matches("/**").trim_start_matches('/');
    if is_optional(rule) || path.contains(WILDCARDS) || root.join(path).symlink_metadata().is_ok() {
        return None;
    }
    let folder = Folder::open(root).ok()?;
    let counted = folder.clone();
    let mut walker = ignore::WalkBuilder::new(folder.root());
    // A build directory is listed, but not its contents.
    walker.standard_filters(false).filter_entry(move |entry| {
        counted
            .relative(entry)
            .rsplit_once('/')
            .is_none_or(|(parent, _)| counted.counts(parent))
    });
    let paths: Vec<_> = walker
        .build()
        .flatten()
        .map(|entry| folder.relative(&entry))
        .collect();
    PathSet::compile([rule], Purpose::Restrict)
        .ok()?
        .explain_unmatched(&paths)
        .pop()
}
