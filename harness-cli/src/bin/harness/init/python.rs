//! How a Python project gets an environment in which its tests run.

use std::fs;

use harness_core::Value;

use super::kinds::{Kind, has, text};

pub const MANIFESTS: [&str; 6] = [
    "pyproject.toml",
    "requirements.txt",
    "requirements-dev.txt",
    "setup.py",
    "setup.cfg",
    "tox.ini",
];

/// What the extra, group or file with the tests' dependencies is called. The narrowest comes first.
const NAMES: [&str; 4] = ["test", "tests", "testing", "dev"];

pub fn python() -> Option<Kind> {
    let manifest: Value = toml::from_str(&text("pyproject.toml")).unwrap_or_default();
    let requirements = requirements();
    let names_pytest = |file: &str| text(file).contains("pytest");
    let pytest = MANIFESTS
        .into_iter()
        .chain(requirements.iter().map(String::as_str))
        .any(names_pytest)
        || ["pytest.ini", "conftest.py", "tests/conftest.py"]
            .into_iter()
            .any(has);
    let runner = match () {
        () if pytest => "-m pytest",
        () if has("manage.py") => "manage.py test",
        () if holds_tests("tests") && !has("tests/__init__.py") => "-m unittest discover -s tests",
        () => "-m unittest",
    };
    let extra = extra(&manifest);
    let group = named_in(&manifest["dependency-groups"]);
    let flag = |flag: &str, name: Option<&str>| {
        name.map(|name| format!(" --{flag} {name}"))
            .unwrap_or_default()
    };

    let (setup, test) = if has("uv.lock") {
        // Without these two flags it would rewrite the lock file, and remove what a person installed.
        let sync = format!(
            "uv sync --frozen --inexact{}{}",
            flag("extra", extra),
            flag("group", group)
        );
        (vec![sync], format!(".venv/bin/python {runner}"))
    } else if has("poetry.lock") {
        (
            vec![format!("poetry install{}", flag("extras", extra))],
            format!("poetry run python {runner}"),
        )
    } else if MANIFESTS.into_iter().any(has) || !requirements.is_empty() {
        let venv = [".venv", "venv", "env"]
            .into_iter()
            .find(|name| has(&format!("{name}/pyvenv.cfg")));
        let venv = venv.unwrap_or(".venv");
        let python = format!("{venv}/bin/python");
        // An environment that uv made has no pip.
        let is_uvs = text(&format!("{venv}/pyvenv.cfg"))
            .lines()
            .any(|line| line.starts_with("uv "));
        // A failed attempt leaves the folder behind, without pip.
        let usable = if is_uvs {
            format!("-d {venv}")
        } else {
            format!("-x {venv}/bin/pip")
        };
        let mut setup = vec![format!(
            "test {usable} || (python3 -m venv {venv} && echo '*' > {venv}/.gitignore)"
        )];
        let mut install = if is_uvs {
            format!("uv pip install --python {python}")
        } else {
            format!("{python} -m pip install")
        };
        setup.extend((group.is_some() && !is_uvs).then(|| format!("{install} 'pip>=25.1'")));
        let runner = if pytest || !has("manage.py") {
            "-m pytest"
        } else {
            runner
        };
        install += " pytest";
        install.extend(requirements.iter().map(|file| format!(" -r {file}")));
        install += &flag("group", group);
        let is_declared = |key| manifest.get(key).is_some();
        if has("setup.py") || ["project", "build-system"].into_iter().any(is_declared) {
            let itself = extra.map_or(" -e .".into(), |extra| format!(" -e '.[{extra}]'"));
            // An application's manifest may only list its dependencies, and cannot be built.
            install = if has("requirements.txt") {
                format!("{install}{itself} || {install}")
            } else {
                install + &itself
            };
        }
        setup.push(install);
        (setup, format!("{python} {runner}"))
    } else if pytest || has("manage.py") || holds_tests(".") || holds_tests("tests") {
        (Vec::new(), format!("python3 {runner}"))
    } else {
        return None;
    };
    // An editable install points at the real folder, and not at a dry run's copy.
    let test = if has("src") && setup.last().is_some_and(|install| install.contains(" -e ")) {
        format!("PYTHONPATH=src {test}")
    } else {
        test
    };
    Some(Kind {
        name: "Python",
        setup,
        test,
    })
}

/// The project's own requirements, and those of its tests.
fn requirements() -> Vec<String> {
    let spellings = |name| {
        [
            "requirements-{}.txt",
            "requirements_{}.txt",
            "requirements/{}.txt",
            "{}-requirements.txt",
            "{}/requirements.txt",
        ]
        .map(|form| form.replace("{}", name))
    };
    let for_tests = NAMES.into_iter().flat_map(spellings).find(|file| has(file));
    Some("requirements.txt".to_owned())
        .filter(|file| has(file))
        .into_iter()
        .chain(for_tests)
        .collect()
}

fn extra(manifest: &Value) -> Option<&'static str> {
    let older = text("setup.py") + &text("setup.cfg");
    let declared = older
        .split_once("extras_require")
        .map_or("", |(_, rest)| rest);
    let is_declared = |name: &&str| {
        [
            format!("\"{name}\":"),
            format!("'{name}':"),
            format!("\n{name} ="),
        ]
        .iter()
        .any(|it| declared.contains(it))
    };
    named_in(&manifest["project"]["optional-dependencies"])
        .or_else(|| NAMES.into_iter().find(is_declared))
}

fn named_in(table: &Value) -> Option<&'static str> {
    NAMES.into_iter().find(|name| table.get(name).is_some())
}

fn holds_tests(folder: &str) -> bool {
    let mut files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.any(|file| {
        file.file_name()
            .to_str()
            .is_some_and(|name| name.starts_with("test") && name.ends_with(".py"))
    })
}
