//! JUnit XML, in the many dialects that runners write.

use quick_xml::{
    Reader,
    escape::unescape,
    events::{BytesStart, Event},
};

use super::{Failure, Report};
use crate::evidence::re;

/// One `testcase` element.
#[derive(Default)]
struct Case {
    name: String,
    skipped: bool,
    /// Whether it is a `failure` and not an `error`, and its message.
    fault: Option<(bool, String)>,
    trace: String,
}

/// Counts the cases themselves, since the totals that a report declares are often wrong.
pub(crate) fn read(xml: &str) -> Result<Report, String> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let mut report = Report::default();
    let mut open = Vec::<Case>::new();
    let mut in_fault = false;
    let mut depth = 0_usize;
    let mut is_junit = false;
    let mut declared_faults = false;
    loop {
        match reader
            .read_event()
            .map_err(|error| format!("it is not well-formed XML: {error}"))?
        {
            Event::Start(tag) => {
                depth += 1;
                match (tag.local_name().as_ref(), open.last_mut()) {
                    ("testsuite" | "testsuites", _) => {
                        is_junit = true;
                        let declared = |key| attribute(&tag, key).parse().is_ok_and(|n: u64| n > 0);
                        declared_faults |= declared("failures") || declared("errors");
                    }
                    ("testcase", _) => open.push(Case::begin(&tag)),
                    ("skipped", Some(case)) => case.skipped = true,
                    (kind @ ("failure" | "error"), Some(case)) => {
                        case.fault
                            .get_or_insert((kind == "failure", attribute(&tag, "message")));
                        in_fault = true;
                    }
                    ("failure" | "error", None) => declared_faults = true,
                    _ => {}
                }
            }
            Event::End(tag) => {
                depth = depth.saturating_sub(1);
                in_fault = false;
                if let Some(case) = open.pop_if(|_| tag.local_name().as_ref() == "testcase") {
                    case.end(&mut report);
                }
            }
            Event::Eof => break,
            event => {
                let Some(case) = open.last_mut().filter(|_| in_fault) else {
                    continue;
                };
                match event {
                    Event::Text(part) => case.trace += &part,
                    Event::CData(part) => case.trace += &part,
                    Event::GeneralRef(name) => case.trace += &unescaped(&format!("&{};", &*name)),
                    _ => {}
                }
            }
        }
    }
    if declared_faults && !report.has_failures() {
        report.failures.push(Failure {
            is_test: false,
            ..Failure::new("a suite", "It reports a failure outside any test.")
        });
    }
    match (is_junit, depth) {
        (false, _) => Err("it has no `testsuite` element".into()),
        (true, 0) => Ok(report),
        (true, _) => Err("it is cut off before its end".into()),
    }
}

impl Case {
    fn begin(tag: &BytesStart<'_>) -> Self {
        let class = attribute(tag, "classname");
        let name = attribute(tag, "name");
        let name = if class.is_empty() || name.starts_with(&class) {
            name
        } else {
            format!("{class}.{name}")
        };
        let skipped = matches!(
            &*attribute(tag, "status"),
            "notrun" | "skipped" | "disabled"
        );
        Self {
            name,
            skipped,
            ..Self::default()
        }
    }

    fn end(self, report: &mut Report) {
        let Self {
            name,
            skipped,
            fault,
            trace,
        } = self;
        match fault {
            Some((asserted, message)) => {
                // pytest reports a module that it cannot load as a case.
                let is_test = message != "collection failure";
                let message = if message.len() < 20 && !trace.trim().is_empty() {
                    &trace
                } else {
                    &message
                };
                let place = re!(r"(?m)^([^\s/.<][^\s:]*\.\w+):(\d+):")
                    .captures_iter(&trace)
                    .last();
                report.failures.push(Failure {
                    is_test,
                    ..Failure::new(&name, message).at(place)
                });
                report.ran += 1;
                report.failed += 1;
                report.partial = report.partial || !asserted;
            }
            None if skipped => report.skipped += 1,
            None => {
                report.ran += 1;
                report.passing.push(name);
            }
        }
    }
}

fn unescaped(raw: &str) -> String {
    unescape(raw).map_or_else(|_| raw.into(), Into::into)
}

fn attribute(tag: &BytesStart<'_>, key: &str) -> String {
    tag.try_get_attribute(key)
        .ok()
        .flatten()
        .map(|found| unescaped(&found.value))
        .unwrap_or_default()
}
