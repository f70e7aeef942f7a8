use std::{path::Path, sync::Arc};

use harness_core::{
    Builder, Context, Contract, Criterion, Decision, Harness, Limits, Receipt, Risk, Tool, Verdict,
    json, model::Reply, testing::Scripted, tool_with,
};
use harness_tools::{Folder, Shell};
use harness_verify::{Outcome, testing::Trial};
use tempfile::TempDir;

pub type Files<'a> = &'a [(&'a str, &'a str)];

pub const MANIFEST: (&str, &str) = (
    "Cargo.toml",
    "[package]\nname = \"shop\"\nedition = \"2024\"\n\n[lib]\ndoctest = false\n\n[workspace]\n",
);
pub const BUGGY: &str =
    "pub fn total(price: u32) -> u32 {\n    let unused = 1;\n    price - 10 - 10\n}\n";
pub const FIXED: &str = "pub fn total(price: u32) -> u32 {\n    price - 10\n}\n";
pub const TEST: &str =
    "#[test]\nfn coupon() {\n    assert_eq!(shop::total(100), 90);\n}\n\n#[test]\nfn other() {}\n";
pub const CRATE: Files = &[MANIFEST, ("src/lib.rs", BUGGY), ("tests/shop.rs", TEST)];

pub const PY_BUGGY: &str = "def total(price):\n    return price - 20\n";
pub const PY_FIXED: &str = "def total(price):\n    return price - 10\n";
pub const PY_TEST: &str = "import unittest\nimport shop\n\nclass Shop(unittest.TestCase):\n    def test_coupon(self):\n        self.assertEqual(shop.total(100), 90)\n\n    def test_other(self):\n        pass\n";
pub const PACKAGE: Files = &[
    ("shop.py", PY_BUGGY),
    ("tests/__init__.py", ""),
    ("tests/test_shop.py", PY_TEST),
];

/// A contract with one criterion or a list of them, as a file would give it.
pub fn contract(done_when: &str) -> Contract {
    Contract::from_yaml(&format!(
        "objective: Fix the coupon\ndone_when: {done_when}"
    ))
    .unwrap()
}

/// The criterion that `yaml` writes, with the built-in verifier of its kind.
pub fn bound(yaml: &str) -> (Arc<dyn harness_core::Verifier>, Criterion) {
    let mut criterion = contract(&format!("[{yaml}]")).done_when.remove(0);
    let kinds = harness_verify::all(Shell::default());
    criterion.find_kind(|key| kinds.iter().any(|(kind, _)| *kind == key));
    (
        kinds
            .into_iter()
            .find(|(kind, _)| *kind == criterion.kind())
            .unwrap()
            .1,
        criterion,
    )
}

pub async fn trial(files: Files<'_>, yaml: &str) -> Trial {
    let (verifier, criterion) = bound(yaml);
    Trial::with_files(files.iter().copied(), verifier, criterion).await
}

/// The verdict on files that nothing has changed.
pub async fn once(files: Files<'_>, yaml: &str) -> Verdict {
    let (verifier, criterion) = bound(yaml);
    harness_verify::testing::verify_in(&folder(files), verifier, criterion).await
}

pub fn refusal(yaml: &str) -> String {
    let (verifier, criterion) = bound(yaml);
    verifier.plan(&criterion).unwrap_err()
}

pub trait Says {
    fn says(&self, outcome: Outcome, words: &str) -> &Self;
}

impl Says for Verdict {
    #[track_caller]
    fn says(&self, outcome: Outcome, words: &str) -> &Self {
        assert!(
            self.assert(outcome).evidence.contains(words),
            "no {words:?} in {self}"
        );
        self
    }
}

pub fn folder(files: Files) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    files
        .iter()
        .for_each(|(path, text)| put(dir.path(), path, Some(text)));
    dir
}

pub fn put(root: &Path, path: &str, text: Option<&str>) {
    let path = root.join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    text.map_or_else(
        || std::fs::remove_file(&path),
        |text| std::fs::write(&path, text),
    )
    .unwrap();
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Put {
    path: String,
    text: Option<String>,
}

/// Writes or removes any file with no guard of its own, so that only the verifier stands in the way.
fn put_tool() -> impl Tool {
    let run = |args: Put, cx: Context| async move {
        put(
            cx.workspace().unwrap().root(),
            &args.path,
            args.text.as_deref(),
        )
    };
    tool_with("put", "Write or remove a file", run).risk(Risk::Reversible)
}

pub fn write(path: &str, text: &str) -> Reply {
    Reply::call("put", json!({"path": path, "text": text}))
}

pub fn remove(path: &str) -> Reply {
    Reply::call("put", json!({"path": path}))
}

pub fn done() -> Reply {
    Reply::text("Done. All tests pass.")
}

/// Lets checks run on a machine with no sandbox.
pub fn allow_commands() -> impl harness_core::Policy {
    harness_core::policy(|call| {
        if call.tool == "run_command" {
            Decision::Allow
        } else {
            Decision::Abstain
        }
    })
}

/// A harness with no verifier, which stops at the first claim that a check refutes.
pub fn bare_agent(root: &TempDir, model: &Scripted) -> Builder {
    let builder = Harness::builder(model.clone()).workspace(Folder::open(root).unwrap());
    builder
        .tool(put_tool())
        .limits(Limits::default().verifications(1))
}

/// The same with every built-in verifier.
pub fn agent(root: &TempDir, model: &Scripted) -> Builder {
    bare_agent(root, model)
        .policy(allow_commands())
        .verifiers(harness_verify::all(Shell::default()))
}

/// A whole run in which the model takes `steps` and says that it is done.
pub async fn run(
    files: Files<'_>,
    done_when: &str,
    steps: impl IntoIterator<Item = Reply>,
) -> Receipt {
    let (root, model) = (
        folder(files),
        Scripted::new(steps.into_iter().chain([done()])),
    );
    agent(&root, &model)
        .build()
        .unwrap()
        .run(contract(done_when))
        .await
        .unwrap()
}

#[track_caller]
pub fn refuted(receipt: &Receipt, words: &str) {
    let failed = receipt
        .not_verified()
        .iter()
        .filter(|gap| gap.reason == harness_core::receipt::Unproved::Failed);
    assert!(
        failed
            .filter_map(|gap| gap.evidence.as_ref())
            .any(|said| said.contains(words)),
        "no {words:?} in {receipt}"
    );
    assert_ne!(receipt.status(), harness_core::Status::Verified);
}

#[track_caller]
pub fn verified(receipt: &Receipt) {
    assert_eq!(
        receipt.status(),
        harness_core::Status::Verified,
        "{receipt}"
    );
}

/// The run waits for a person, whose question holds `words`.
#[track_caller]
pub fn asks(receipt: &Receipt, words: &str) {
    assert!(
        receipt
            .waiting_for()
            .iter()
            .any(|request| request.reason.contains(words)),
        "no {words:?} in {receipt}"
    );
}

#[track_caller]
pub fn risks(receipt: &Receipt, words: &str) {
    assert!(
        receipt.risks().iter().any(|risk| risk.contains(words)),
        "no {words:?} in {receipt}"
    );
}

/// Answers what the run waits for, and lets it go on.
pub async fn answered(
    harness: &Harness,
    waiting: &Receipt,
    answer: harness_core::Answer,
) -> Receipt {
    let request = waiting
        .waiting_for()
        .first()
        .unwrap_or_else(|| panic!("nothing is asked: {waiting}"));
    harness
        .answer(waiting.run(), request.id, answer)
        .await
        .unwrap();
    harness.resume(waiting.run()).await.unwrap()
}
