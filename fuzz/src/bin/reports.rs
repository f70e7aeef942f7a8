//! The logs and reports of test runners. The only commands that run are `cat` and `cp`.
#![no_main]

use harness_core::{Criterion, Value, json};
use harness_fuzz::{Project, block_on, texts};
use harness_tools::Shell;
use harness_verify::{Command, Outcome, Verdict, testing::verify_in};
use quick_xml::events::Event;

fn verdict(text: &str, criterion: Value) -> Verdict {
    let project = Project::empty();
    project.write("given", text);
    let criterion: Criterion = serde_json::from_value(criterion).unwrap();
    let verdict = block_on(verify_in(
        project.folder.root(),
        Command::new(Shell::default()),
        criterion,
    ));
    assert!(verdict.evidence.len() <= 4000, "{text:?}");
    verdict
}

fn of_log(text: &str) -> Verdict {
    verdict(text, json!({"run": "cat given"}))
}

fn of_junit(text: &str) -> Verdict {
    verdict(
        text,
        json!({"run": "cp given report.xml", "report": "report.xml"}),
    )
}

fn escaped(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [text, name] = texts(input);
    of_log(&text);

    // Nothing that a test prints hides a runner's own count of failures.
    let (start, end) = [
        (
            "running 1 test",
            "test result: FAILED. 0 passed; 1 failed; 0 ignored",
        ),
        ("=== test session starts ===", "=== 1 failed in 0.1s ==="),
        ("F", "Ran 1 test in 0.1s\n\nFAILED (failures=1)"),
        (
            "  Starting 1 test across 1 binary",
            "  Summary [ 0.1s] 1 test run: 0 passed, 1 failed",
        ),
    ][input.len() % 4];
    let failed = format!("{start}\n{text}\n{end}\n");
    assert_ne!(of_log(&failed).outcome, Outcome::Pass, "{failed:?}");

    // In XML, names and messages are only text.
    let message = escaped(&text);
    let name = escaped(&name);
    let case = format!(
        "<testcase name=\"{name}\"><failure message=\"{message}\">{message}</failure></testcase>"
    );
    let report = format!("<testsuite>{case}<testcase name=\"{name}\"/></testsuite>");
    assert_eq!(of_junit(&report).outcome, Outcome::Fail, "{report:?}");

    // A failure that opens anywhere in a report is never lost.
    let mut reader = quick_xml::Reader::from_str(&text);
    let mut events = std::iter::from_fn(|| reader.read_event().ok().filter(|it| *it != Event::Eof));
    let has_failure = events
        .any(|event| matches!(event, Event::Start(tag) | Event::Empty(tag) if tag.local_name().as_ref() == "failure"));
    assert!(
        of_junit(&text).outcome != Outcome::Pass || !has_failure,
        "{text:?}"
    );
});
