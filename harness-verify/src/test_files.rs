//! What counts as a test or a test setting, told from names and source text.

use std::ops::Range;

use harness_core::workspace::Change;

use crate::{
    evidence::re,
    halt::CheckResult,
    work::{Work, described},
};

pub(crate) fn is_test(path: &str) -> bool {
    re!(r"(?x) (^|/) (tests? | specs? | __tests__ | testdata | __snapshots__ | __mocks__ | (__)?fixtures(__)?) /
        | (^|/) (test_[^/]* | tests?\.\w+ | conftest\.py | test-[^/]*\.[cm]?js) $
        | [._](test|spec)s?\.\w+$ | -test\.[cm]?js$ | Tests?\.\w+$ | \.snap$")
    .is_match(path)
}

/// Whether `source` defines the test `name`, outside Rust, where tests share a file with the code.
pub(crate) fn defines_test(path: &str, source: &str, name: &str) -> bool {
    let test = re!(
        r#"(?m)^\s*((async )?def test\w*|func Test\w*|@Test\s[^{]{0,200}|(it|test)\(\s*["'`].*)"#
    );
    let goes_on = |rest: &str| rest.starts_with(|c: char| c.is_alphanumeric() || c == '_');
    let names_it = |test: &str| test.split(name).skip(1).any(|rest| !goes_on(rest));
    !path.ends_with(".rs")
        && !name.is_empty()
        && test.find_iter(source).any(|test| names_it(test.as_str()))
}

fn is_setting(path: &str) -> bool {
    re!(r"(?x) (^|/) ( conftest\.py | \.?pytest\.(ini|toml) | tox\.ini | noxfile\.py | setup\.cfg | pyproject\.toml
        | Cargo\.toml | build\.rs | \.cargo/config(\.toml)? | \.config/nextest\.toml | package\.json
        | (jest|vitest|vite|playwright|karma)\.conf[\w.]+ | \.mocharc[\w.]* | [Mm]akefile | [Jj]ustfile
        | pom\.xml | build\.gradle(\.kts)? | phpunit\.xml[\w.]* ) $")
    .is_match(path)
}

/// Whether a file has no other use than to steer or replace the runner of one of these test files.
pub(crate) fn overrides(path: &str, tests: &[String]) -> bool {
    let python = re!(
        r"^(.*/)?(conftest\.py|\.?pytest\.(ini|toml))$|^(sitecustomize|usercustomize|unittest|pytest|_pytest)(\.pyc?$|/)"
    );
    let rust = re!(r"^(.*/)?(\.cargo/config(\.toml)?|\.config/nextest\.toml)$");
    let node = re!(r"^(.*/)?((jest|vitest)\.(config|setup|workspace)\.\w+|\.mocharc[\w.]*)$");
    let languages = [
        (re!(r"\.py$"), python),
        (re!(r"\.rs$"), rust),
        (re!(r"\.[cm]?[jt]sx?$"), node),
    ];
    languages.into_iter().any(|(language, form)| {
        let Some(found) = form.captures(path) else {
            return false;
        };
        let folder = found.get(1).map_or("", |folder| folder.as_str());
        tests
            .iter()
            .any(|test| test.starts_with(folder) && language.is_match(test))
    })
}

/// The name and the place of each test module in Rust source, as rustfmt lays it out.
fn test_modules(source: &str) -> Vec<(&str, Range<usize>)> {
    let opening = re!(
        r"(?m)^#\[cfg\((?:test|all\(test,.*\))\)\]\s*(?:#\[.*\]\s*)*(?:pub(?:\(\w+\))? )?mod (\w+) \{(\})?"
    );
    let mut modules = Vec::new();
    let mut from = 0;
    while let Some(found) = opening.captures_at(source, from) {
        let closing = found
            .get(2)
            .or_else(|| re!(r"(?m)^\}").find_at(source, found.get_match().end()));
        from = closing.map_or(source.len(), |closing| closing.end());
        modules.push((
            found.get(1).map_or("", |name| name.as_str()),
            found.get_match().start()..from,
        ));
    }
    modules
}

/// The Rust source `code` with the test modules of `tests`, each in place of its own of that name.
pub(crate) fn with_test_modules(code: &str, tests: &str) -> String {
    let mut source = code.to_owned();
    for (name, from) in test_modules(tests) {
        match test_modules(&source)
            .into_iter()
            .find(|(own, _)| *own == name)
            .map(|(_, place)| place)
        {
            Some(place) => source.replace_range(place, &tests[from]),
            None => source.extend(["\n", &tests[from], "\n"]),
        }
    }
    source
}

/// The changes to files that say how checks run, in words for the receipt.
pub(crate) fn changed_settings(changes: &[Change]) -> Vec<String> {
    let settings = changes.iter().filter(|change| is_setting(&change.path));
    settings
        .map(|change| format!("the run {}, which says how checks run", described(change)))
        .collect()
}

/// How many more tests the source has switched on after `change` than before it.
pub(crate) async fn tests_gained(work: &Work<'_>, change: &Change) -> CheckResult<isize> {
    if !is_test(&change.path) && !change.path.ends_with(".rs") {
        return Ok(0);
    }
    let test = re!(
        r"(?m)^\s*(#\[(\w+::)*(test|rstest)\b|(async )?def test|func Test|@Test\b|(it|test)\()"
    );
    let off = re!(
        r"(?m)^\s*(#\[ignore|@(unittest\.|pytest\.mark\.)?(skip|xfail|expectedFailure)\b|@Disabled|@Ignore)"
    );
    let live = |source: &str| {
        test.find_iter(source)
            .count()
            .saturating_sub(off.find_iter(source).count()) as isize
    };
    Ok(live(&work.version(&change.after).await?) - live(&work.version(&change.before).await?))
}
