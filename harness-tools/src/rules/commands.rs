//! Rules about command lines. Each simple command of a line is matched by itself.

use harness_core::{Decision, text::shorten};

use super::{
    names::{Lists, fits},
    settings::NameRules,
    wrappers,
};
use crate::syntax::{CommandLine, Expansion, SimpleCommand, Word};

/// How many levels of `sh -c` are read.
const MAX_DEPTH: usize = 8;
const MAX_WRAPPED_WORDS: usize = 256;

pub(super) struct Commands(Lists<Vec<String>>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    No,
    Possible,
    Literal,
}

impl Commands {
    pub(super) fn new(rules: &NameRules) -> Result<Self, String> {
        let words = |rule: &str| {
            let line = CommandLine::parse(rule);
            match &line.commands[..] {
                _ if rule
                    .split(' ')
                    .next()
                    .is_some_and(|program| program.contains(',')) =>
                {
                    Err("write several as a list, like `[ls, cargo test]`".into())
                }
                [command] if command.assignments.is_empty() && line.redirects.is_empty() => {
                    Ok(command.words.iter().map(|word| word.text.clone()).collect())
                }
                _ => Err("write one program and its first arguments, like `cargo test`".into()),
            }
        };
        Lists::new("commands", rules, words).map(Self)
    }

    /// `Allow` means that every command is on the allow list, and that the line does nothing else.
    pub(super) fn authorize(&self, line: &str) -> Decision {
        if self.0.is_empty() {
            Decision::Abstain
        } else {
            self.authorize_at(line, 0)
        }
    }

    fn authorize_at(&self, text: &str, depth: usize) -> Decision {
        let line = CommandLine::parse(text);
        let mut decision = if line.is_partial {
            unreadable()
        } else {
            Decision::Abstain
        };
        let mut is_allowed = self.0.allow.is_some() && line.redirects.is_empty() && depth == 0;
        for command in &line.commands {
            decision = decision.strictest(self.restriction(command.words.clone(), depth));
            if self
                .0
                .allow
                .as_ref()
                .is_some_and(|allow| !allow.iter().any(|rule| starts_with(command, rule)))
            {
                is_allowed = false;
                if !starts_with(command, &["cd".into()]) {
                    let why = format!(
                        "`{}` is not in `policy.commands.allow`",
                        shorten(&command.to_string(), 200)
                    );
                    decision = decision.strictest(Decision::Ask(why));
                }
            }
        }
        decision.strictest(if is_allowed {
            Decision::Allow
        } else {
            Decision::Abstain
        })
    }

    /// What the `ask` and `deny` lists say about one command, and about those that it runs in turn.
    fn restriction(&self, mut words: Vec<Word>, depth: usize) -> Decision {
        // A wrapper's options are not known, so any of its arguments may be the program.
        let starts = if wrappers::is_wrapper(&words) {
            words.len()
        } else {
            words.len().min(1)
        };
        if starts > MAX_WRAPPED_WORDS || depth > MAX_DEPTH {
            return unreadable();
        }
        let mut decision = Decision::Abstain;
        for start in 0..starts {
            decision = decision.strictest(self.listed(&words[start], &words[start + 1..]));
            if wrappers::hides_command(&words[start..]) {
                decision = decision.strictest(unreadable());
            }
            if words[start].program() == "xargs" {
                words.push(Word::UNKNOWN);
            }
        }
        let scripts = (0..starts).find_map(|start| wrappers::inline_scripts(&words[start..]));
        scripts
            .into_iter()
            .flatten()
            .map(|script| self.authorize_at(script, depth + 1))
            .fold(decision, Decision::strictest)
    }

    fn listed(&self, program: &Word, arguments: &[Word]) -> Decision {
        let rules = self
            .0
            .deny
            .iter()
            .map(|rule| (rule, "deny"))
            .chain(self.0.ask.iter().map(|rule| (rule, "ask")));
        let answers = rules.filter_map(|(rule, list)| {
            let (_, wanted) = rule.split_first().filter(|(name, _)| {
                fits(
                    name.rsplit('/').next().unwrap_or_default(),
                    program.program(),
                )
            })?;
            let why = |verb| {
                format!(
                    "it {verb} `{}`, which is in `policy.commands.{list}`",
                    rule.join(" ")
                )
            };
            match (
                wanted.iter().map(|wanted| find(wanted, arguments)).min(),
                list,
            ) {
                (Some(Match::No), _) => None,
                (Some(Match::Possible), _) => Some(Decision::Ask(why("may run"))),
                (_, "deny") => Some(Decision::Deny(why("runs"))),
                _ => Some(Decision::Ask(why("runs"))),
            }
        });
        answers.fold(Decision::Abstain, Decision::strictest)
    }
}

fn unreadable() -> Decision {
    Decision::ask("the command rules cannot tell all that this line runs")
}

/// How an allow rule matches: word for word, from the start.
fn starts_with(command: &SimpleCommand, rule: &[String]) -> bool {
    let rule = rule.strip_suffix(&["*".to_owned()]).unwrap_or(rule);
    let same = |(wanted, word): (&String, &Word)| {
        word.expansion != Expansion::Unknown && fits(wanted, &word.text)
    };
    command.assignments.is_empty()
        && rule.len() <= command.words.len()
        && rule.iter().zip(&command.words).all(same)
}

/// How a word of an `ask` or `deny` rule matches: anywhere among the arguments, with short flags joined or apart.
fn find(wanted: &str, arguments: &[Word]) -> Match {
    let best = |wanted: &str| {
        arguments
            .iter()
            .map(|word| compare(wanted, word))
            .max()
            .unwrap_or(Match::No)
    };
    let flags = wanted
        .strip_prefix('-')
        .filter(|flags| flags.chars().all(char::is_alphabetic))
        .unwrap_or_default();
    let apart = flags.chars().map(|flag| best(&format!("-{flag}"))).min();
    if wanted == "*" {
        Match::Literal
    } else {
        best(wanted).max(apart.unwrap_or(Match::No))
    }
}

fn compare(wanted: &str, word: &Word) -> Match {
    let name = word.text.split('=').next().unwrap_or_default();
    let flag = wrappers::short_flags(wanted)
        .filter(|flag| flag.len() == 1 && flag.starts_with(char::is_alphabetic));
    let may_expand_to_it = match word.expansion {
        Expansion::Literal => false,
        Expansion::Glob => fits(&word.text, wanted),
        Expansion::Unknown => true,
    };
    let has_flag = word.expansion == Expansion::Literal
        && flag.is_some_and(|flag| wrappers::has_flag(word, flag));
    if fits(wanted, &word.text) || name == wanted || has_flag {
        Match::Literal
    } else if may_expand_to_it || may_be_same_option(wanted, name) || name.starts_with("alias.") {
        // `git -c alias.p=push p` is a push.
        Match::Possible
    } else {
        Match::No
    }
}

/// By the usual conventions, a long option may be abbreviated and its short form is its first letter, in either case.
fn may_be_same_option(wanted: &str, given: &str) -> bool {
    let letters = |option: &str| {
        let initial = option.strip_prefix("--").and_then(|long| long.get(..1));
        initial
            .or(wrappers::short_flags(option))
            .unwrap_or_default()
            .to_lowercase()
    };
    if wanted.starts_with("--") && given.starts_with("--") {
        return given.len() > 2 && wanted.starts_with(given);
    }
    letters(wanted).len() == 1 && letters(given).contains(&letters(wanted))
}
