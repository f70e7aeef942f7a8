//! The waterfall: a row for each step, which opens on all that happened in it.

use harness_core::{
    inspect::{Line, Topic},
    journal::{Event, Record},
    model::Part,
    text::clip,
};

use super::{
    evidence::Checks,
    html::{Html, Text, count, percent, put, time, word},
};

/// A longer run is shown in folded groups of this many steps, each on a time scale of its own.
const GROUP: u64 = 50;

/// A start and an end, in milliseconds of time at work.
type Span = (u64, u64);

pub(super) fn write(page: &mut Html, lines: &[Line], journal: &[Record], checks: &Checks) {
    put!(
        page,
        r#"<section id="steps"><div class="heading"><h2>Steps</h2><p class="legend">"#
    );
    for topic in ["model", "call", "check", "person", "failed"] {
        put!(page, r#"<span><i class="{topic}"></i>{topic}</span>"#);
    }
    put!(page, "</p></div>");
    let group_of = |line: &Line| line.step.saturating_sub(1) / GROUP;
    let whole = extent(lines);
    put!(page, r#"<div class="card rows">"#);
    axis(page, whole);
    if lines.last().is_some_and(|line| group_of(line) > 0) {
        for group in lines.chunk_by(|a, b| group_of(a) == group_of(b)) {
            group_summary(page, group, whole);
            axis(page, extent(group));
            rows(page, group, journal, checks);
            put!(page, "</details>");
        }
    } else {
        rows(page, lines, journal, checks);
    }
    put!(page, "</div></section>");
}

fn axis(page: &mut Html, (from, to): Span) {
    put!(
        page,
        r#"<div class="row scale"><p class="axis"><span>{}</span><span>{}</span></p></div>"#,
        time(from),
        time(to)
    );
}

fn rows(page: &mut Html, lines: &[Line], journal: &[Record], checks: &Checks) {
    let scale = extent(lines);
    for step in lines.chunk_by(|a, b| a.step == b.step) {
        summary(page, step, scale);
        step.iter()
            .for_each(|line| event(page, line, journal, checks));
        put!(page, "</ol></details>\n");
    }
}

fn group_summary(page: &mut Html, lines: &[Line], scale: Span) {
    let [first, last] =
        [lines.first(), lines.last()].map(|line| count(line.map_or(1, |line| line.step.max(1))));
    put!(
        page,
        r#"<details class="group"><summary class="row"><span class="number"></span>"#
    );
    put!(page, r#"<span class="gist"><b>Steps {first} to {last}</b>"#);
    if let failed @ 1.. = lines
        .iter()
        .filter(|line| line.failed && line.step > 0)
        .count()
    {
        put!(page, r#" <span class="bad">{failed} failed</span>"#);
    }
    put!(page, "</span>");
    let failures = lines
        .iter()
        .filter(|line| line.failed)
        .map(|line| (class(line), span(line)));
    track(
        page,
        [("many".into(), extent(lines))].into_iter().chain(failures),
        scale,
        extent(lines),
    );
}

/// The bars and the time that end a row.
fn track(
    page: &mut Html,
    bars: impl Iterator<Item = (String, Span)>,
    (start, end): Span,
    took: Span,
) {
    put!(page, r#"<svg class="track" aria-hidden="true">"#);
    for (class, (from, to)) in bars {
        let width = percent(to - from, end - start).max(0.7);
        let x = percent(from.saturating_sub(start), end - start).min(100.0 - width);
        put!(
            page,
            r#"<rect class="{class}" x="{x:.1}%" width="{width:.1}%"/>"#
        );
    }
    put!(
        page,
        r#"</svg><span class="took">{}</span></summary>"#,
        time(took.1 - took.0)
    );
}

/// A wait for a person takes no time at work, or it would dwarf the rest.
fn span(line: &Line) -> Span {
    let took = line
        .took_ms
        .filter(|_| line.topic != Topic::Person)
        .unwrap_or(0);
    (line.spent.time_ms.saturating_sub(took), line.spent.time_ms)
}

fn extent(lines: &[Line]) -> Span {
    lines
        .iter()
        .map(span)
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
        .unwrap_or_default()
}

fn summary(page: &mut Html, lines: &[Line], scale: Span) {
    let step = lines.first().map_or(0, |line| line.step);
    let weight = |line: &&Line| {
        (
            line.failed,
            line.topic == Topic::Call,
            line.topic == Topic::Model,
        )
    };
    let telling = lines.iter().rev().max_by_key(weight).filter(|_| step > 0);
    let tone = if telling.is_some_and(|line| line.failed) {
        " bad"
    } else {
        ""
    };
    let gist = telling.map_or("Before the first step".into(), |line| clip(&line.text, 140));
    put!(
        page,
        r#"<details class="step" id="step-{step}"><summary class="row"><span class="number">{step}</span>"#
    );
    put!(page, r#"<span class="gist{tone}">{}</span>"#, Text(gist));
    let timed = lines.iter().filter(|line| {
        matches!(
            line.topic,
            Topic::Model | Topic::Call | Topic::Check | Topic::Person
        )
    });
    track(
        page,
        timed.map(|line| (class(line), span(line))),
        scale,
        extent(lines),
    );
    put!(page, "<ol>");
}

fn class(line: &Line) -> String {
    if line.failed {
        "failed".into()
    } else {
        word(line.topic)
    }
}

fn event(page: &mut Html, line: &Line, journal: &[Record], checks: &Checks) {
    put!(
        page,
        r#"<li><p><i class="{}"></i><b>{}</b> {} "#,
        class(line),
        word(line.topic),
        Text(&line.text)
    );
    let tokens = line.usage.map(|usage| {
        format!(
            "{} in, {} cached, {} out",
            count(usage.all_input()),
            count(usage.cache_read),
            count(usage.output)
        )
    });
    let figures: Vec<_> = line.took_ms.map(time).into_iter().chain(tokens).collect();
    put!(
        page,
        r#"<span class="label">{}</span></p>"#,
        figures.join(" · ")
    );
    // A short text is already in the line, so only a longer one gets a block.
    let more = |page: &mut Html, text: &str| {
        if !line.text.contains(text.trim()) {
            page.block("", text);
        }
    };
    match journal.get(line.seq as usize).map(|record| &record.event) {
        Some(Event::Configured(setup)) => page.block("Instructions", &setup.instructions),
        Some(Event::Shown(excerpts)) => excerpts
            .iter()
            .for_each(|excerpt| page.block(&excerpt.source, &excerpt.text)),
        Some(Event::TaskSent(content)) => {
            page.block("", &content.text);
            page.images(&content.images, "the contract");
        }
        Some(
            Event::FeedbackSent { text, .. }
            | Event::EnvironmentShown { text, .. }
            | Event::BudgetShown { text, .. },
        ) => more(page, text),
        Some(Event::Replied { reply, .. }) => reply.parts.iter().for_each(|part| match part {
            Part::Text { text, .. } => more(page, text),
            Part::Reasoning { text, .. } => page.block("Reasoning", text),
            Part::Call(call) => page.block(&call.name, &call.arguments),
        }),
        Some(Event::CallFinished(end)) => {
            more(page, &end.content.text);
            page.images(&end.content.images, &end.tool);
        }
        Some(Event::Checked(found)) => {
            more(page, &found.verdict.evidence);
            if !checks.is_latest(found.index, line.seq) {
                page.images(&found.verdict.images, &found.name);
            }
        }
        Some(Event::Asked { request, .. }) => more(page, &request.to_string()),
        _ => {}
    }
    put!(page, "</li>");
}
