//! Rules about command lines, which are judged part by part.

use harness_core::{Decision, text::shorten};

use super::{
    line::{Line, Part, Word},
    names::{Lists, fits},
    settings::NameRules,
    spelling::{self, Found},
    wrappers::{self, inner_lines},
};

/// How many bytes may be read for one line, the lines inside it included, and the least that each of those costs.
const ALLOWANCE: usize = 256 << 10;
const LEAST_COST: usize = 4 << 10;

pub(super) struct Commands(Lists<Vec<String>>);

impl Commands {
    pub(super) fn new(rules: &NameRules) -> Result<Self, String> {
        let words = |rule: &str| match Line::parse(rule) {
            _ if rule.split(' ').next().is_some_and(|program| program.contains(',')) => {
                Err("write several as a list, like `[ls, cargo test]`".into())
            }
            Line { parts, redirects: false, .. } if parts.len() == 1 && parts.iter().all(|part| !part.assigns) => {
                Ok(parts.into_iter().flat_map(|part| part.words).map(|word| word.text).collect())
            }
            _ => Err("write one program and its first arguments, like `cargo test`".into()),
        };
        Lists::new("commands", rules, words).map(Self)
    }

    /// `Allow` means that every part is on the allow list, and that the line does nothing besides.
    pub(super) fn judge(&self, line: &str) -> Decision {
        if self.0.is_empty() { Decision::Abstain } else { self.judge_within(line, &mut { ALLOWANCE }) }
    }

    fn judge_within(&self, text: &str, allowance: &mut usize) -> Decision {
        let Some(left) = allowance.checked_sub(text.len().max(LEAST_COST)) else { return unclear() };
        *allowance = left;
        let line = Line::parse(text);
        let mut decision = if line.unclear { unclear() } else { Decision::Abstain };
        let mut vouched = self.0.allow.is_some() && !line.redirects;
        for part in &line.parts {
            decision = decision.strictest(self.objection(&part.words, allowance));
            if self.0.allow.as_ref().is_some_and(|allow| !allow.iter().any(|rule| starts_with(part, rule))) {
                vouched = false;
                if !starts_with(part, &["cd".into()]) {
                    let why = format!("`{}` is not in `policy.commands.allow`", spelled(&part.words));
                    decision = decision.strictest(Decision::Ask(why));
                }
            }
        }
        decision.strictest(if vouched { Decision::Allow } else { Decision::Abstain })
    }

    fn objection(&self, words: &[Word], allowance: &mut usize) -> Decision {
        let (mut words, mut starts, mut decision) = (words.to_vec(), 1, Decision::Abstain);
        if wrappers::is_wrapper(&words) {
            if words.len() > 256 {
                return unclear();
            }
            wrappers::fill(&mut words);
            // Each wrapper has its own options, so any of its arguments may be the program.
            starts = words.len();
            if wrappers::hides_its_program(&words) {
                decision = unclear();
            }
        }
        for (first, arguments) in (0..starts).filter_map(|start| words.get(start..)?.split_first()) {
            decision = decision.strictest(self.listed(first.program(), arguments));
            // Among a wrapper's arguments, `.` is a folder.
            if starts > 1 && first.text == "." && !matches!(words[0].program(), "command" | "builtin" | "time") {
                continue;
            }
            let (lines, is_all) = inner_lines(first.program(), arguments);
            decision = decision.strictest(if is_all { Decision::Abstain } else { unclear() });
            for line in lines {
                let found = self.judge_within(&line, allowance);
                decision = decision.strictest(if found == Decision::Allow { Decision::Abstain } else { found });
            }
        }
        decision
    }

    fn listed(&self, program: &str, arguments: &[Word]) -> Decision {
        let rules = self.0.deny.iter().map(|rule| (rule, "deny")).chain(self.0.ask.iter().map(|rule| (rule, "ask")));
        let answers = rules.filter_map(|(rule, list)| {
            let (_, wanted) =
                rule.split_first().filter(|(name, _)| fits(name.rsplit('/').next().unwrap_or_default(), program))?;
            let why = |verb| format!("it {verb} `{}`, which is in `policy.commands.{list}`", rule.join(" "));
            match (wanted.iter().map(|wanted| spelling::find(wanted, program, arguments)).min(), list) {
                (Some(Found::No), _) => None,
                (Some(Found::Perhaps), _) => Some(Decision::Ask(why("may run"))),
                (_, "deny") => Some(Decision::Deny(why("runs"))),
                _ => Some(Decision::Ask(why("runs"))),
            }
        });
        answers.fold(Decision::Abstain, Decision::strictest)
    }
}

fn unclear() -> Decision {
    Decision::ask("the command rules cannot tell all that this line runs")
}

fn spelled(words: &[Word]) -> String {
    shorten(&words.iter().map(|word| &*word.text).collect::<Vec<_>>().join(" "), 200).into_owned()
}

/// How an allow rule matches: word for word, from the start.
fn starts_with(part: &Part, rule: &[String]) -> bool {
    let rule = rule.strip_suffix(&["*".to_owned()]).unwrap_or(rule);
    let same = |(wanted, word): (&String, &Word)| !word.unknown && fits(wanted, &word.text);
    !part.assigns && rule.len() <= part.words.len() && rule.iter().zip(&part.words).all(same)
}
