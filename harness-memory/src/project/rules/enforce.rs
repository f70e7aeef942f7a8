//! Rule files' front matter as a policy.

use std::{cell::LazyCell, path::Path};

use harness_core::{Context, Decision, Policy, Proposal, Risk, tool::Target};
use harness_tools::{Folder, Rules, rules::RuleSettings};

use super::{
    files::Terms,
    front::{Front, parse},
};
use crate::project::{join, split};

/// One rule file, ready to judge.
pub(super) struct Enforced {
    pub(super) terms: Terms,
    /// Its rules about what calls touch and, if it has any, about tools; or why it is malformed.
    rules: Result<(Option<Rules>, Option<Rules>), String>,
}

/// Where a path leads, and where it lies if it is itself a link.
pub(super) fn places(root: &Folder, spelled: &str) -> impl Iterator<Item = String> + use<> {
    let (folder, name) = split(spelled);
    let itself = root.resolve(folder).ok().filter(|_| !matches!(name, "" | "." | "..") && !spelled.starts_with('/'));
    root.resolve(spelled).ok().into_iter().chain(itself.map(|folder| join(&folder, name)))
}

pub(super) fn is_within(path: &str, folder: &str) -> bool {
    Path::new(&path.to_lowercase()).starts_with(folder.to_lowercase())
}

impl Enforced {
    pub(super) fn new(terms: Terms) -> Self {
        let rules = terms.front.clone().and_then(|front| {
            let (Front { mut policy, .. }, mut tools) = (parse(&terms.path, &front)?, RuleSettings::default());
            tools.tools = std::mem::take(&mut policy.tools);
            if !terms.folder.is_empty() {
                policy = policy.written_in(&terms.folder);
            }
            let placed = |rules: RuleSettings| rules.build().map(|rules| rules.for_package(&terms.package));
            let build = |rules: RuleSettings| (rules != RuleSettings::default()).then(|| placed(rules)).transpose();
            build(policy).and_then(|policy| Ok((policy, build(tools)?))).map_err(|why| format!("{}: {why}", terms.path))
        });
        Self { terms, rules }
    }

    /// Names the file in an objection, and drops anything else.
    fn signed(&self, decision: Decision) -> Decision {
        match decision {
            Decision::Ask(why) => Decision::Ask(format!("{why}, as set in {}", self.terms.path)),
            Decision::Deny(why) => Decision::Deny(format!("{why}, as set in {}", self.terms.path)),
            Decision::Allow | Decision::Abstain => Decision::Abstain,
        }
    }

    pub(super) fn validate(&self, call: &Proposal<'_>) -> Result<(), String> {
        let Ok((Some(rules), _)) = &self.rules else { return Ok(()) };
        rules.validate(call).map_err(|why| format!("{why}, as set in {}", self.terms.path))
    }

    /// What the file says about the tool itself.
    pub(super) async fn decide(&self, call: &Proposal<'_>) -> Decision {
        match &self.rules {
            Ok((_, Some(tools))) => self.signed(tools.decide(call).await),
            Err(why) if call.risk != Risk::Read => Decision::Ask(format!("a rule file cannot be enforced: {why}")),
            _ => Decision::Abstain,
        }
    }
}

/// The strictest answer of the files. A sandbox asks about every path, so links are followed once, and only if need be.
pub(super) fn judge(files: &[Enforced], target: &Target, root: &Folder, cx: &Context) -> Decision {
    let (again, spelled): (fn(String) -> Target, &str) = match target {
        Target::Read(path) => (Target::Read, path),
        Target::Write(path) => (Target::Write, path),
        Target::Append(path) => (Target::Append, path),
        Target::Delete(path) => (Target::Delete, path),
        _ => (Target::Read, ""),
    };
    let is_read = matches!(target, Target::Read(_));
    if !is_read && !spelled.is_empty() && is_rule_file(files, spelled, root) {
        return Decision::Deny(format!("`{spelled}` is a rule file"));
    }
    let places = LazyCell::new(|| places(root, spelled).collect::<Vec<_>>());
    let slash = if spelled.ends_with('/') { "/" } else { "" };
    let answer = |file: &Enforced| match (&file.rules, &file.terms) {
        (_, Terms { path, .. }) if is_read && path == spelled => Decision::Abstain,
        (Ok((Some(rules), _)), Terms { folder, .. }) if !folder.is_empty() && !spelled.is_empty() => {
            let governed = places.iter().filter(|path| is_within(path, folder));
            let answers = governed.map(|path| rules.judge(&again(format!("{path}{slash}")), cx));
            answers.fold(Decision::Abstain, Decision::strictest)
        }
        (Ok((Some(rules), _)), _) => rules.judge(target, cx),
        _ => Decision::Abstain,
    };
    files.iter().map(|file| file.signed(answer(file))).fold(Decision::Abstain, Decision::strictest)
}

/// No agent may rewrite its rules, wherever they are kept.
fn is_rule_file(files: &[Enforced], spelled: &str, root: &Folder) -> bool {
    let paths = || files.iter().flat_map(|file| [&file.terms.path, &file.terms.real]).filter(|path| !path.is_empty());
    let name = Path::new(spelled).file_name().unwrap_or_default();
    let may_be = paths().any(|path| name.eq_ignore_ascii_case(split(path).1)) || root.root().join(spelled).is_symlink();
    may_be && places(root, spelled).any(|place| paths().any(|path| path.eq_ignore_ascii_case(&place)))
}
