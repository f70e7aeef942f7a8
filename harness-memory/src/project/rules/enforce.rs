//! Rule files' front matter as a policy.

use std::{cell::LazyCell, path::Path};

use harness_core::{Context, Decision, Policy, Proposal, Risk, tool::Target};
use harness_tools::{Folder, Rules, rules::RuleSettings};

use super::{
    files::LoadedRule,
    front_matter::{FrontMatter, parse},
};
use crate::project::{join, split};

/// One rule file, compiled to policies.
pub(super) struct CompiledRule {
    pub(super) rule: LoadedRule,
    /// Its rules for targets and its rules for tools, where it has any, or the reason why it is malformed.
    rules: Result<(Option<Rules>, Option<Rules>), String>,
}

/// The path that `given` resolves to, and its own location, which differs if it is a symbolic link.
pub(super) fn resolved_paths(root: &Folder, given: &str) -> impl Iterator<Item = String> + use<> {
    let (folder, name) = split(given);
    let itself = root
        .resolve(folder)
        .ok()
        .filter(|_| !matches!(name, "" | "." | "..") && !given.starts_with('/'));
    root.resolve(given)
        .ok()
        .into_iter()
        .chain(itself.map(|folder| join(&folder, name)))
}

pub(super) fn is_within(path: &str, folder: &str) -> bool {
    Path::new(&path.to_lowercase()).starts_with(folder.to_lowercase())
}

impl CompiledRule {
    pub(super) fn new(rule: LoadedRule) -> Self {
        let rules = rule.front.clone().and_then(|front| {
            let FrontMatter { mut policy, .. } = parse(&rule.path, &front)?;
            let mut tools = RuleSettings::default();
            tools.tools = std::mem::take(&mut policy.tools);
            if !rule.folder.is_empty() {
                policy = policy.written_in(&rule.folder);
            }
            let compile =
                |rules: RuleSettings| rules.build().map(|rules| rules.for_package(&rule.package));
            let build = |rules: RuleSettings| {
                (rules != RuleSettings::default())
                    .then(|| compile(rules))
                    .transpose()
            };
            build(policy)
                .and_then(|policy| Ok((policy, build(tools)?)))
                .map_err(|why| format!("{}: {why}", rule.path))
        });
        Self { rule, rules }
    }

    /// Adds the file's name to an `Ask` or a `Deny`. Anything else becomes `Abstain`, because rule files only tighten.
    fn with_source(&self, decision: Decision) -> Decision {
        match decision {
            Decision::Ask(why) => Decision::Ask(format!("{why}, as set in {}", self.rule.path)),
            Decision::Deny(why) => Decision::Deny(format!("{why}, as set in {}", self.rule.path)),
            Decision::Allow | Decision::Abstain => Decision::Abstain,
        }
    }

    pub(super) fn validate(&self, call: &Proposal<'_>) -> Result<(), String> {
        let Ok((Some(rules), _)) = &self.rules else {
            return Ok(());
        };
        rules
            .validate(call)
            .map_err(|why| format!("{why}, as set in {}", self.rule.path))
    }

    /// What the file says about the tool itself.
    pub(super) async fn decide(&self, call: &Proposal<'_>) -> Decision {
        match &self.rules {
            Ok((_, Some(tools))) => self.with_source(tools.decide(call).await),
            Err(why) if call.risk != Risk::Read => {
                Decision::Ask(format!("a rule file cannot be enforced: {why}"))
            }
            _ => Decision::Abstain,
        }
    }
}

/// The strictest decision of all the files. A sandbox asks about every path, so links are resolved lazily and only
/// once.
pub(super) fn authorize(
    files: &[CompiledRule],
    target: &Target,
    root: &Folder,
    cx: &Context,
) -> Decision {
    let (target_for, given): (fn(String) -> Target, &str) = match target {
        Target::Read(path) => (Target::Read, path),
        Target::Write(path) => (Target::Write, path),
        Target::Append(path) => (Target::Append, path),
        Target::Delete(path) => (Target::Delete, path),
        _ => (Target::Read, ""),
    };
    let is_read = matches!(target, Target::Read(_));
    if !is_read && !given.is_empty() && is_rule_file(files, given, root) {
        return Decision::Deny(format!("`{given}` is a rule file"));
    }
    let resolved_paths = LazyCell::new(|| resolved_paths(root, given).collect::<Vec<_>>());
    let slash = if given.ends_with('/') { "/" } else { "" };
    let answer = |file: &CompiledRule| match (&file.rules, &file.rule) {
        (_, LoadedRule { path, .. }) if is_read && path == given => Decision::Abstain,
        (Ok((Some(rules), _)), LoadedRule { folder, .. })
            if !folder.is_empty() && !given.is_empty() =>
        {
            let governed = resolved_paths.iter().filter(|path| is_within(path, folder));
            let answers =
                governed.map(|path| rules.judge(&target_for(format!("{path}{slash}")), cx));
            answers.fold(Decision::Abstain, Decision::strictest)
        }
        (Ok((Some(rules), _)), _) => rules.judge(target, cx),
        _ => Decision::Abstain,
    };
    files
        .iter()
        .map(|file| file.with_source(answer(file)))
        .fold(Decision::Abstain, Decision::strictest)
}

/// No agent may rewrite its rules, wherever they are kept.
fn is_rule_file(files: &[CompiledRule], given: &str, root: &Folder) -> bool {
    let paths = || {
        files
            .iter()
            .flat_map(|file| [&file.rule.path, &file.rule.real])
            .filter(|path| !path.is_empty())
    };
    let name = Path::new(given).file_name().unwrap_or_default();
    let could_match = paths().any(|path| name.eq_ignore_ascii_case(split(path).1))
        || root.root().join(given).is_symlink();
    could_match
        && resolved_paths(root, given)
            .any(|resolved| paths().any(|path| path.eq_ignore_ascii_case(&resolved)))
}
