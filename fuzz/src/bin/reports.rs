//! The logs and reports of test runners.
#![no_main]

use harness_fuzz::texts;

#[path = "../../../harness-verify/src/evidence.rs"]
mod evidence;
#[path = "../../../harness-verify/src/log.rs"]
mod log;
#[path = "../../../harness-verify/src/report/mod.rs"]
mod report;

use report::{Report, is_named, junit};

fn counts(report: &Report) -> [usize; 3] {
    [report.ran, report.failed, report.skipped]
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [text, name] = texts(input);
    let log = log::plain(&text, "/work".as_ref());
    assert!(evidence::bounded(&log::excerpt(&log)).len() <= 4000);
    for report in [Report::from_log(&log), junit::read(&text).ok()].into_iter().flatten() {
        assert!(report.failures.iter().all(|failure| failure.describe(Some(&name)).len() < 2000), "{report}");
        assert!(report.passing.iter().take(3).all(|test| is_named(test, test)));
    }

    // Nothing that a test prints hides a runner's own count of failures.
    let (start, end) = [
        ("running 1 test", "test result: FAILED. 0 passed; 1 failed; 0 ignored"),
        ("=== test session starts ===", "=== 1 failed in 0.1s ==="),
        ("F", "Ran 1 test in 0.1s\n\nFAILED (failures=1)"),
        ("  Starting 1 test across 1 binary", "  Summary [ 0.1s] 1 test run: 0 passed, 1 failed"),
    ][input.len() % 4];
    let failed = format!("{start}\n{log}\n{end}\n");
    assert!(Report::from_log(&failed).is_some_and(|report| report.has_failures()), "{failed:?}");

    // In XML, names and messages are only text.
    let (message, name) = (escaped(&text), escaped(&name));
    let case = format!("<testcase name=\"{name}\"><failure message=\"{message}\">{message}</failure></testcase>");
    let report = junit::read(&format!("<testsuite>{case}<testcase name=\"{name}\"/></testsuite>")).unwrap();
    assert_eq!((counts(&report), escaped(&report.passing[0])), ([2, 1, 0], name));

    // A failure that opens anywhere in a report is never lost.
    let mut reader = quick_xml::Reader::from_str(&text);
    let mut events = std::iter::from_fn(|| reader.read_event().ok().filter(|it| *it != quick_xml::events::Event::Eof));
    let has_failure = events.any(|event| {
        use quick_xml::events::Event::{Empty, Start};
        matches!(event, Start(tag) | Empty(tag) if tag.local_name().as_ref() == "failure")
    });
    assert!(!has_failure || junit::read(&text).ok().is_none_or(|report| report.has_failures()), "{text:?}");
});
