//! Rules about command lines, which are judged part by part.

use harness_core::{Decision, text::shorten};

use super::{
    line::{Line, Part, Word},
    names::{Lists, fits},
    settings::NameRules,
};

/// Programs that run another, which their arguments name.
const WRAPPERS: &str = "env sudo doas command builtin exec nohup nice ionice time timeout xargs setsid stdbuf find \
    flock watch busybox npx uv poetry";
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ksh"];
/// How many bytes may be read for one line, the lines inside it included, and the least that each of those costs.
const ALLOWANCE: usize = 256 << 10;
const LEAST_COST: usize = 4 << 10;

pub(super) struct Commands(Lists<Vec<String>>);

impl Commands {
    pub(super) fn new(rules: &NameRules) -> Result<Self, String> {
        let words = |rule: &str| match Line::parse(rule) {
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
        let is_wrapper = words.first().is_some_and(|first| WRAPPERS.split(' ').any(|name| name == program(first)));
        // Each wrapper has its own options, so any of its arguments may be the program.
        let starts = if is_wrapper { words.len() } else { 1 };
        if starts > 256 {
            return unclear();
        }
        let mut decision = Decision::Abstain;
        for (first, arguments) in (0..starts).filter_map(|start| words.get(start..)?.split_first()) {
            decision = decision.strictest(self.listed(first, arguments));
            let Some(inner) = inner_lines(program(first), arguments) else {
                decision = decision.strictest(unclear());
                continue;
            };
            for line in inner {
                let found = self.judge_within(&line, allowance);
                decision = decision.strictest(if found == Decision::Allow { Decision::Abstain } else { found });
            }
        }
        decision
    }

    fn listed(&self, first: &Word, arguments: &[Word]) -> Decision {
        let rules = self.0.deny.iter().map(|rule| (rule, "deny")).chain(self.0.ask.iter().map(|rule| (rule, "ask")));
        let answers = rules.filter_map(|(rule, list)| {
            let (name, wanted) = rule.split_first()?;
            let why = |verb| format!("it {verb} `{}`, which is in `policy.commands.{list}`", rule.join(" "));
            let named = fits(name.rsplit('/').next()?, program(first));
            let surely = named && wanted.iter().all(|wanted| is_among(wanted, arguments));
            let could_be =
                |wanted: &String| arguments.iter().any(|word| word.unknown || word.glob && fits(&word.text, wanted));
            let perhaps = named && wanted.iter().all(|wanted| is_among(wanted, arguments) || could_be(wanted));
            match (surely, list) {
                (true, "deny") => Some(Decision::Deny(why("runs"))),
                (true, _) => Some(Decision::Ask(why("runs"))),
                _ => perhaps.then(|| Decision::Ask(why("may run"))),
            }
        });
        answers.fold(Decision::Abstain, Decision::strictest)
    }
}

/// The command lines that a program is given to run, or `None` if there is no telling.
fn inner_lines(program: &str, arguments: &[Word]) -> Option<Vec<String>> {
    let has = |flag| arguments.iter().any(|word| has_flag(word, flag));
    let takes_a_line = match program {
        "watch" => true,
        "flock" | "npx" => has('c') || is_among("--command", arguments) || is_among("--call", arguments),
        "env" => has('S') || is_among("--split-string", arguments),
        _ => false,
    };
    if !takes_a_line && program != "eval" && !SHELLS.contains(&program) {
        return Some(Vec::new());
    }
    let is_known = arguments.iter().all(|word| !word.unknown);
    if takes_a_line {
        let lines = arguments.iter().map(|word| match word.text.split_once('=') {
            Some((option, value)) if option.starts_with("--") => value,
            _ => word.text.trim_start_matches("-S"),
        });
        let is_line = |text: &&str| text.contains(|c: char| c.is_whitespace() || ";|&".contains(c));
        return is_known.then(|| lines.filter(is_line).map(String::from).collect());
    }
    let words = arguments.iter().map(|word| word.text.clone());
    if program == "eval" {
        return is_known.then(|| vec![words.skip_while(|word| word == "--").collect::<Vec<_>>().join(" ")]);
    }
    let operands: Vec<_> = words.filter(|word| !word.starts_with('-')).collect();
    // With neither a line nor a script, a shell runs whatever it is fed.
    let has_script = !has('s') && operands.first().is_some_and(|script| !script.starts_with("/dev/"));
    (is_known && (has('c') || has_script)).then(|| if has('c') { operands } else { Vec::new() })
}

fn unclear() -> Decision {
    Decision::ask("the command rules cannot tell all that this line runs")
}

fn program(word: &Word) -> &str {
    word.text.rsplit('/').next().unwrap_or_default()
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

/// How a word of an ask or deny rule matches: anywhere, with short flags joined or apart.
fn is_among(wanted: &str, arguments: &[Word]) -> bool {
    let flags = wanted.strip_prefix('-').filter(|flags| !flags.is_empty() && flags.chars().all(char::is_alphabetic));
    wanted == "*"
        || flags.is_some_and(|flags| flags.chars().all(|flag| arguments.iter().any(|word| has_flag(word, flag))))
        || arguments
            .iter()
            .any(|word| fits(wanted, &word.text) || word.text.split_once('=').is_some_and(|(name, _)| name == wanted))
}

fn has_flag(word: &Word, flag: char) -> bool {
    word.text.strip_prefix('-').is_some_and(|flags| !flags.starts_with('-') && flags.contains(flag))
}
