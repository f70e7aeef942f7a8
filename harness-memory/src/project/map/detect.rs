//! Detects a project's layout and its build commands from well-known files.

use std::collections::BTreeMap;

use harness_core::Value;
use harness_tools::Folder;

use crate::project::read;

const TOPICS: [(&str, &str); 10] = [
    ("overview", "README.md README.rst README.txt README"),
    (
        "architecture",
        "ARCHITECTURE.md DESIGN.md docs/architecture.md",
    ),
    ("contributing", "CONTRIBUTING.md DEVELOPERS.md"),
    ("documentation", "docs/ doc/"),
    ("source", "src/ lib/ app/ crates/ packages/ cmd/"),
    ("tests", "tests/ test/ spec/ __tests__/ e2e/"),
    (
        "dependencies",
        "Cargo.toml package.json pyproject.toml requirements.txt requirements-dev.txt setup.py Pipfile go.mod Gemfile \
         composer.json pom.xml build.gradle build.gradle.kts mix.exs Package.swift pubspec.yaml",
    ),
    (
        "configuration",
        "config/ configs/ conf/ settings/ .cargo/config.toml tsconfig.json setup.cfg .env.example .env.sample \
         Dockerfile compose.yaml compose.yml docker-compose.yaml docker-compose.yml deploy/",
    ),
    ("migrations", "migrations/ db/migrate/"),
    ("CI", ".github/workflows/ .gitlab-ci.yml .ci/"),
];

/// A file that marks a tool, and that tool's commands to build and to test. The first match wins.
const TOOLS: [(&str, &str, &str); 11] = [
    ("Cargo.toml", "cargo build", "cargo test"),
    ("go.mod", "go build ./...", "go test ./..."),
    ("gradlew", "./gradlew assemble", "./gradlew test"),
    ("mvnw", "./mvnw package", "./mvnw test"),
    ("pom.xml", "mvn package", "mvn test"),
    ("mix.exs", "mix compile", "mix test"),
    ("Package.swift", "swift build", "swift test"),
    (
        "CMakeLists.txt",
        "cmake -B build && cmake --build build",
        "ctest --test-dir build",
    ),
    ("pytest.ini", "", "python3 -m pytest"),
    ("manage.py", "", "python3 manage.py test"),
    ("tox.ini", "", "tox"),
];

const PURPOSES: [&str; 4] = ["build", "test", "check", "lint"];

pub(super) fn topics(folder: &Folder, visible: &dyn Fn(&str) -> bool) -> BTreeMap<String, String> {
    let found = TOPICS.iter().map(|(topic, paths)| {
        let paths: Vec<_> = paths
            .split(' ')
            .filter(|path| folder.root().join(path).exists() && visible(path))
            .collect();
        (topic.to_string(), paths.join(" "))
    });
    found.filter(|(_, paths)| !paths.is_empty()).collect()
}

/// A project's own recipes and scripts come before its tools' defaults.
pub(super) fn commands(
    folder: &Folder,
    visible: &dyn Fn(&str) -> bool,
) -> BTreeMap<String, String> {
    let has = |file: &str| folder.root().join(file).is_file() && visible(file);
    let text = |file: &str| {
        has(file)
            .then(|| read(folder, file, 1 << 20).ok())
            .flatten()
            .unwrap_or_default()
    };
    let mut commands = BTreeMap::new();
    let mut offer = |purpose: &str, command: String| {
        if !command.is_empty() {
            commands.entry(purpose.to_owned()).or_insert(command);
        }
    };
    for (file, runner) in [
        ("justfile", "just"),
        ("Justfile", "just"),
        ("Makefile", "make"),
    ] {
        let recipes = text(file);
        let rules = recipes
            .lines()
            .filter_map(|line| line.split_once(':'))
            .filter(|(_, rest)| !rest.starts_with('='));
        for purpose in rules
            .map(|(name, _)| name.trim_end())
            .filter(|name| PURPOSES.contains(name))
        {
            offer(purpose, format!("{runner} {purpose}"));
        }
    }
    let package: Value = serde_json::from_str(&text("package.json")).unwrap_or_default();
    let locks = [
        ("pnpm-lock.yaml", "pnpm"),
        ("yarn.lock", "yarn"),
        ("bun.lock", "bun"),
    ];
    let manager = locks
        .iter()
        .find(|(lock, _)| has(lock))
        .map_or("npm", |(_, manager)| manager);
    for purpose in PURPOSES
        .iter()
        .filter(|purpose| package.pointer(&format!("/scripts/{purpose}")).is_some())
    {
        offer(purpose, format!("{manager} run {purpose}"));
    }
    // Only the project's own environment has its packages.
    let holds = |venv: &str, file: &str| folder.root().join(venv).join(file).exists();
    let venv = [".venv", "venv", "env"]
        .into_iter()
        .find(|venv| holds(venv, "pyvenv.cfg"));
    let otherwise = if has("poetry.lock") {
        "poetry run python"
    } else {
        "python3"
    };
    let python = venv.map_or(otherwise.into(), |venv| format!("{venv}/bin/python"));
    let has_pytest = venv.is_some_and(|venv| holds(venv, "bin/pytest")) && !has("manage.py");
    if has_pytest || text("pyproject.toml").contains("pytest") {
        offer("test", format!("{python} -m pytest"));
    }
    for (_, build, test) in TOOLS.iter().filter(|(file, ..)| has(file)) {
        offer("build", build.to_string());
        offer("test", test.replace("python3", &python));
    }
    commands
}
