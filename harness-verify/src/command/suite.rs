//! What counts as a test or a test setting, told from names and source text.

use std::ops::Range;

use harness_core::workspace::Change;

use crate::{
    evidence::re,
    verifier::Judged,
    work::{Work, described},
};

pub(crate) fn is_test(path: &str) -> bool {
    re!(r"(^|/)(tests?|specs?|__tests__|testdata|__snapshots__)/|(^|/)(test_[^/]*|tests?\.\w+|conftest\.py)$|[._](test|spec)s?\.\w+$|Tests?\.\w+$|\.snap$")
        .is_match(path)
}

/// Whether `source` defines the test `name`, outside Rust, where tests share a file with the code.
pub(crate) fn defines_test(path: &str, source: &str, name: &str) -> bool {
    let test = re!(r#"(?m)^\s*((async )?def test\w*|func Test\w*|@Test\s[^{]{0,200}|(it|test)\(\s*["'`].*)"#);
    let goes_on = |rest: &str| rest.starts_with(|c: char| c.is_alphanumeric() || c == '_');
    let names_it = |test: &str| test.split(name).skip(1).any(|rest| !goes_on(rest));
    !path.ends_with(".rs") && !name.is_empty() && test.find_iter(source).any(|test| names_it(test.as_str()))
}

fn is_setting(path: &str) -> bool {
    re!(r"(?x) (^|/) ( conftest\.py | \.?pytest\.(ini|toml) | tox\.ini | noxfile\.py | setup\.cfg | pyproject\.toml
        | Cargo\.toml | build\.rs | \.cargo/config(\.toml)? | \.config/nextest\.toml | package\.json
        | (jest|vitest|vite|playwright|karma)\.conf[\w.]+ | \.mocharc[\w.]* | [Mm]akefile | [Jj]ustfile
        | pom\.xml | build\.gradle(\.kts)? | phpunit\.xml[\w.]* ) $")
    .is_match(path)
}

/// Whether a file has no other use than to steer or replace the runner of the test file `test`.
pub(super) fn overrides(path: &str, test: &str) -> bool {
    let python = re!(
        r"^(.*/)?(conftest\.py|\.?pytest\.(ini|toml))$|^(sitecustomize|usercustomize|unittest|pytest|_pytest)(\.pyc?$|/)"
    );
    let rust = re!(r"^(.*/)?(\.cargo/config(\.toml)?|\.config/nextest\.toml)$");
    let found = [(".py", python), (".rs", rust)]
        .into_iter()
        .find(|(end, _)| test.ends_with(end))
        .and_then(|(_, form)| form.captures(path));
    found.is_some_and(|found| test.starts_with(found.get(1).map_or("", |folder| folder.as_str())))
}

/// Where a Rust file's own test module lies, as rustfmt lays it out.
pub(crate) fn inline_tests(path: &str, source: &str) -> Option<Range<usize>> {
    let opening = re!(r"(?m)^#\[cfg\(test\)\]\s*(#\[.*\]\s*)*(pub(\(\w+\))? )?mod \w+ \{")
        .find(source)
        .filter(|_| path.ends_with(".rs"))?;
    let closing = re!(r"(?m)^\}").find_at(source, opening.end());
    Some(opening.start()..closing.map_or(source.len(), |closing| closing.end()))
}

/// The changes that may have made `command` easier to pass, in words for the receipt.
pub(crate) async fn loosened(work: &Work<'_>, changes: &[Change], command: &str) -> Judged<Vec<String>> {
    let mut found = Vec::new();
    for change in changes {
        let (path, existed) = (change.path.as_str(), change.before.is_some());
        let mut words = command.split(|c: char| c.is_whitespace() || ";&|'\"()".contains(c));
        let is_script = words
            .any(|word| word.trim_start_matches("./") == path && (word.starts_with("./") || path.ends_with(".sh")));
        if is_setting(path) || is_script {
            found.push(format!("the run {}, which says how checks run", described(change)));
        } else if existed && is_test(path) {
            found.push(format!("the run {}, an existing test", described(change)));
        } else if existed && path.ends_with(".rs") {
            let (old, new) = (work.version(&change.before).await?, work.version(&change.after).await?);
            let tests = |source| inline_tests(path, source).map(|at| source_at(source, at));
            if tests(&old).is_some() && tests(&old) != tests(&new) {
                found.push(format!("the run changed the existing tests in {path}"));
            }
        }
    }
    Ok(found)
}

fn source_at(source: &str, at: Range<usize>) -> &str {
    source.get(at).unwrap_or_default()
}

/// The files in which `changes` leave fewer tests switched on, if there are fewer in all.
/// It reads the source, for when no complete run from the start can be compared.
pub(super) async fn thinned(work: &Work<'_>, changes: &[Change]) -> Judged<Vec<String>> {
    let test = re!(r"(?m)^\s*(#\[(\w+::)*(test|rstest)\b|(async )?def test|func Test|@Test\b|(it|test)\()");
    let off = re!(r"(?m)^\s*(#\[ignore|@(unittest\.|pytest\.mark\.)?(skip|xfail|expectedFailure)\b|@Disabled|@Ignore)");
    let live = |source: &str| test.find_iter(source).count().saturating_sub(off.find_iter(source).count());
    let (mut before, mut after, mut paths) = (0, 0, Vec::new());
    for change in changes.iter().filter(|change| is_test(&change.path) || change.path.ends_with(".rs")) {
        let (old, new) = (live(&work.version(&change.before).await?), live(&work.version(&change.after).await?));
        (before, after) = (before + old, after + new);
        paths.extend((new < old).then(|| change.path.clone()));
    }
    Ok(if after < before { paths } else { Vec::new() })
}
