//! Sorts a command's changes to git's state by what the rules say of them.

use std::{collections::BTreeSet, io};

use harness_core::{Context, Decision, json, text::shorten, tool::Target, workspace::Change};

use super::{Call, Files, Held};
use crate::{commit_call, private_git::Transition};

#[derive(Default)]
pub(super) struct Verdict {
    pub(super) allowed: Vec<Transition>,
    pub(super) held: Vec<Transition>,
    /// Why the rules ask.
    pub(super) questions: BTreeSet<String>,
    pub(super) refused: Vec<String>,
}

impl Verdict {
    pub(super) async fn add(
        &mut self,
        mut transition: Transition,
        files: Files,
        call: Call,
        cx: &Context,
    ) {
        // It is made by itself, so that nothing which goes wrong with the rest can lose it.
        self.allowed.push(transition.split_off_stashing());
        if files == Files::Denied {
            let why = "they go with changes to files that the rules object to";
            return self.refuse(&transition, why);
        }
        let can_ask = call == Call::Running;
        let mut denied = BTreeSet::new();
        let mut asked = BTreeSet::new();
        let mut reasons = Vec::new();
        for branch in transition.branches() {
            match cx.judge(&Target::Branch(branch.into())) {
                Decision::Abstain | Decision::Allow => {}
                Decision::Ask(why) if can_ask => {
                    asked.insert(branch.to_owned());
                    self.questions.insert(why);
                }
                Decision::Ask(why) | Decision::Deny(why) => {
                    denied.insert(branch.to_owned());
                    reasons.push(why);
                }
            }
        }
        self.refuse(&transition.split_off_branches(&denied), &reasons.join("; "));
        let mut holds_commits = false;
        match decide_commits(&transition, call, cx).await {
            Decision::Abstain | Decision::Allow => {}
            Decision::Ask(why) if can_ask => {
                holds_commits = true;
                self.questions.insert(why);
            }
            Decision::Ask(why) | Decision::Deny(why) => {
                let why = format!("a commit is held to the rules of `git_commit`: {why}");
                self.refuse(&transition.split_off_commits(), &why);
            }
        }
        let waiting = match files {
            Files::Allowed if holds_commits => transition.split_off_commits(),
            Files::Allowed => transition.split_off_branches(&asked),
            Files::Held | Files::Denied => transition.take(),
        };
        self.held.extend(Some(waiting).filter(|it| !it.is_empty()));
        self.allowed.push(transition);
    }

    fn refuse(&mut self, part: &Transition, why: &str) {
        if part.is_empty() {
            return;
        }
        let names: Vec<_> = part.summary().into_iter().map(|it| it.path).collect();
        let mut text = format!("{}: {why}", names.join(", "));
        if let Some(entry) = part.autostash() {
            text += &format!(
                ". `git stash apply {entry}` brings back the changes that git had set aside."
            );
        }
        self.refused.push(text);
    }
}

/// The strictest answer that `git_commit` would get for any of the commits.
async fn decide_commits(transition: &Transition, call: Call, cx: &Context) -> Decision {
    let decide = async {
        let mut decision = Decision::Abstain;
        for message in transition.messages() {
            let targets = transition
                .branches()
                .map(|name| Target::Branch(name.into()));
            let targets: Vec<_> = targets.collect();
            let args = json!({"message": message});
            decision = decision.strictest(cx.decide_as(&commit_call::spec(), &args, targets).await);
        }
        decision
    };
    tokio::select! {
        biased;
        decision = decide => decision,
        // A policy that waits may need the runtime, which may be waiting for this.
        () = async {}, if call == Call::Dropped => Decision::deny("the command was cancelled"),
    }
}

pub(super) fn describe(
    held: &[Transition],
    questions: &BTreeSet<String>,
) -> io::Result<Option<Held>> {
    if held.is_empty() {
        return Ok(None);
    }
    let changes: Vec<_> = held.iter().flat_map(Transition::summary).collect();
    let mut text: String = questions.iter().map(|why| format!("- {why}\n")).collect();
    for Change {
        path,
        before,
        after,
    } in &changes
    {
        let [before, after] = [before, after].map(|label| label.as_deref().unwrap_or("none"));
        text += &format!("{path}: {before} -> {after}\n");
    }
    for transition in held {
        text += &shorten(&transition.describe_commits()?, 16 << 10);
    }
    let names = changes.into_iter().map(|change| change.path).collect();
    Ok(Some(Held { text, names }))
}
