//! The scripts that a check's command names: files, scripts of `package.json`, and rules of a Makefile.

use std::collections::BTreeSet;

use harness_core::Value;
use regex::Regex;

use crate::evidence::re;

/// The words of a command, and of the test scripts and rules that it leads to.
pub(super) struct Scripts {
    words: BTreeSet<String>,
    /// Those that are run as shell scripts.
    programs: BTreeSet<String>,
}

/// Whether a name says that what it names is a check. `build` or `app.py` is more likely the work itself.
fn is_check(name: &str) -> bool {
    re!(r"(^|[/_.:-])(test|check|verify|smoke)s?([/_.:-]|$)").is_match(name)
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || ";&|'\"()=<>@".contains(c))
        .filter(|word| !word.is_empty())
}

impl Scripts {
    /// `package` and `makefile` are the texts of those files at the workspace's root.
    pub(super) fn by(line: &str, package: &str, makefile: &str) -> Self {
        let package = parsed(package);
        let mut named = Self {
            words: BTreeSet::new(),
            programs: BTreeSet::new(),
        };
        let mut lines = vec![line.to_owned()];
        while let Some(line) = lines.pop() {
            let program = re!(
                r#"(?m)(?:(?:^|[;&|(]|=\S* )\s*@?\./|\b(?:ba|z|da)?sh +(?:-\w+ +)*(?:\./)?)([^\s;&|'"()]+)"#
            );
            named.programs.extend(
                program
                    .captures_iter(&line)
                    .map(|found| found[1].to_owned()),
            );
            for word in words(&line).map(|word| word.trim_start_matches("./").trim_end_matches('/'))
            {
                if named.words.insert(word.into()) && is_check(word) {
                    lines.extend(package["scripts"][word].as_str().map(String::from));
                    lines.extend(rule(makefile, word).map(|found| found.as_str().to_owned()));
                }
            }
        }
        named
    }

    /// Whether the file is a shell script that the command runs, or a check that it names.
    pub(super) fn runs(&self, path: &str) -> bool {
        let is_it = |word: &str| {
            path.strip_suffix(word)
                .is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
        };
        let holds_it = |word: &str| {
            path.strip_prefix(&word.replace('.', "/"))
                .is_some_and(|rest| rest == ".py" || rest.starts_with('/'))
        };
        self.programs.iter().any(|word| is_it(word))
            || self
                .words
                .iter()
                .any(|word| is_it(word) && (word.ends_with(".sh") || is_check(word)))
            || self
                .words
                .iter()
                .any(|word| is_check(word) && holds_it(word))
    }

    /// Whether a word names the file whose name, without its extension, is `stem`.
    pub(super) fn mentions(&self, stem: &str) -> bool {
        self.words.iter().any(|word| has_part(word, stem))
    }

    /// The file `now` with its test scripts or rules as they were `before`, unless they still are.
    pub(super) fn with_old_scripts(&self, path: &str, now: &str, before: &str) -> Option<String> {
        let checks = self.words.iter().filter(|word| is_check(word));
        if re!(r"(^|/)package\.json$").is_match(path) {
            let mut package = parsed(now);
            let old = parsed(before);
            let scripts = package
                .as_object_mut()?
                .entry("scripts")
                .or_insert_with(|| harness_core::json!({}));
            let scripts = scripts.as_object_mut()?;
            for name in checks.filter(|name| old["scripts"][name].is_string()) {
                // npm runs these two around a script.
                for name in [format!("pre{name}"), name.clone(), format!("post{name}")] {
                    match old["scripts"].get(&name) {
                        Some(script) => scripts.insert(name, script.clone()),
                        None => scripts.remove(&name),
                    };
                }
            }
            return (package != parsed(now)).then(|| format!("{package:#}\n"));
        }
        let mut makefile = re!(r"(^|/)(GNUm|[Mm])akefile$")
            .is_match(path)
            .then(|| now.to_owned())?;
        for (name, old) in checks.filter_map(|name| Some((name, rule(before, name)?))) {
            match rule(&makefile, name).map(|found| found.range()) {
                Some(place) => makefile.replace_range(place, old.as_str()),
                None => makefile.extend(["\n", old.as_str(), "\n"]),
            }
        }
        (makefile != now).then_some(makefile)
    }
}

/// Whether `part` stands in a path or a test's name between separators.
pub(super) fn has_part(name: &str, part: &str) -> bool {
    name.split(['/', '.', ':', ' ']).any(|it| it == part)
}

fn parsed(package: &str) -> Value {
    serde_json::from_str(package.trim_start_matches('\u{feff}')).unwrap_or_default()
}

/// A target's first rule, with its recipe.
fn rule<'a>(makefile: &'a str, target: &str) -> Option<regex::Match<'a>> {
    let rule = format!(
        r"(?m)^{} *:(?:.*\\\n)*.*(?:\n+\t(?:.*\\\n)*.*)*",
        regex::escape(target)
    );
    Regex::new(&rule).ok()?.find(makefile)
}
