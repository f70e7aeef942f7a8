//! The kinds of project that `init` knows.

use std::path::Path;

use harness_core::{Value, document::read_text};

pub const MANIFESTS: [&str; 2] = ["Cargo.toml", "package.json"];

/// How one kind of project installs its dependencies and runs its tests. No text of the project's own gets into it.
pub struct Kind {
    pub name: &'static str,
    pub setup: Vec<String>,
    pub test: String,
}

pub fn found() -> Vec<Kind> {
    [rust(), super::python::python(), node()]
        .into_iter()
        .flatten()
        .collect()
}

pub fn has(path: &str) -> bool {
    Path::new(path).exists()
}

/// A file's text, which is empty if it cannot be read.
pub fn text(path: &str) -> String {
    read_text(path, 1)
        .unwrap_or_default()
        .trim_start_matches('\u{feff}')
        .into()
}

fn rust() -> Option<Kind> {
    has("Cargo.toml").then(|| {
        // Beside a root package, `cargo test` alone leaves the other members out.
        let is_workspace = text("Cargo.toml")
            .lines()
            .any(|line| line.trim_start().starts_with("[workspace"));
        let has_chosen = text("Cargo.toml").contains("default-members");
        Kind {
            name: "Rust",
            setup: vec!["cargo fetch".into()],
            test: if is_workspace && !has_chosen {
                "cargo test --workspace"
            } else {
                "cargo test"
            }
            .into(),
        }
    })
}

fn node() -> Option<Kind> {
    let managers = [
        (
            "pnpm-lock.yaml",
            "pnpm install --frozen-lockfile",
            "pnpm test",
        ),
        ("yarn.lock", "yarn install --frozen-lockfile", "yarn test"),
        // It obeys a lock file and writes none. `npm ci` would throw `node_modules` away before every run.
        (
            "package.json",
            "npm install --no-save --no-audit --no-fund",
            "npm test",
        ),
    ];
    let (_, setup, test) = managers
        .into_iter()
        .find(|(file, ..)| has(file) && has("package.json"))?;
    let package: Value = serde_json::from_str(&text("package.json")).unwrap_or_default();
    let has_script = package["scripts"]["test"]
        .as_str()
        .is_some_and(|script| !script.contains("no test specified"));
    // With no test script, it only holds tools for a project of another kind.
    let is_aside = !has_script
        && ["Cargo.toml"]
            .into_iter()
            .chain(super::python::MANIFESTS)
            .any(has);
    (!is_aside).then(|| Kind {
        name: "Node",
        setup: vec![setup.into()],
        test: if has_script { test } else { "node --test" }.into(),
    })
}
