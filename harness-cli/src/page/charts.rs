//! Cost and context size over time.

use harness_core::{
    Money,
    inspect::Line,
    journal::{Event, Record},
};

use super::html::{Html, count, percent, put, time};

/// Time at work, and a value.
type Points = Vec<(u64, u64)>;

pub(super) fn write(page: &mut Html, lines: &[Line], journal: &[Record]) {
    let Some(total) = lines
        .last()
        .map(|line| line.spent)
        .filter(|spent| spent.tokens > 0)
    else {
        return;
    };
    let series = |value: &dyn Fn(&Line) -> Option<u64>| -> Points {
        lines
            .iter()
            .filter_map(|line| Some((line.spent.time_ms, value(line)?)))
            .collect()
    };
    // What tools and checks ask of a model costs money, but is no part of the conversation.
    let usage = |line: &Line| {
        line.usage.filter(|_| {
            matches!(
                journal.get(line.seq as usize),
                Some(Record {
                    event: Event::Replied { .. },
                    ..
                })
            )
        })
    };

    put!(
        page,
        r#"<section id="usage"><h2>Over time</h2><div class="cards">"#
    );
    if total.cost > Money::ZERO {
        let cost = series(&|line| Some(line.spent.cost.as_nanos()));
        chart(
            page,
            "Cost",
            &format!("{} in all", total.cost),
            total.time_ms,
            [("call", cost)],
        );
    } else {
        let tokens = series(&|line| Some(line.spent.tokens));
        chart(
            page,
            "Tokens",
            &format!("{} in all, at no known cost", count(total.tokens)),
            total.time_ms,
            [("call", tokens)],
        );
    }
    let input = series(&|line| Some(usage(line)?.all_input()));
    if let Some(peak) = input.iter().map(|(_, tokens)| *tokens).max() {
        let cached = series(&|line| Some(usage(line)?.cache_read));
        let any_cached = if total.usage.cache_read > 0 {
            "; the solid part was cached"
        } else {
            ""
        };
        let note = format!("{} tokens at most{any_cached}", count(peak));
        chart(
            page,
            "Context size",
            &note,
            total.time_ms,
            [("model", input), ("model cached", cached)],
        );
    }
    put!(page, "</div></section>");
}

fn chart<const N: usize>(
    page: &mut Html,
    title: &str,
    note: &str,
    until: u64,
    series: [(&str, Points); N],
) {
    let top = series
        .iter()
        .flat_map(|(_, points)| points)
        .map(|(_, value)| *value)
        .max()
        .unwrap_or(0);
    put!(
        page,
        r#"<figure class="card"><figcaption><h3>{title}</h3><span class="label">{note}</span></figcaption>"#
    );
    put!(
        page,
        r#"<svg class="chart" viewBox="0 -2 100 102" preserveAspectRatio="none" role="img" "#
    );
    put!(
        page,
        r#"aria-label="{title} over time: {note}"><path class="grid" d="M0 0H100M0 50H100M0 100H100"/>"#
    );
    for (class, mut points) in series {
        points.dedup_by_key(|(_, value)| *value);
        let stair = |(at, value): &(u64, u64)| {
            format!(
                "H{:.2}V{:.1}",
                percent(*at, until),
                100.0 - percent(*value, top)
            )
        };
        let path: String = points.iter().map(stair).collect();
        put!(
            page,
            r#"<g class="{class}"><path class="area" d="M0 100{path}H100V100Z"/>"#
        );
        put!(page, r#"<path class="line" d="M0 100{path}H100"/></g>"#);
    }
    put!(
        page,
        r#"</svg><p class="axis"><span>0</span><span>{}</span></p></figure>"#,
        time(until)
    );
}
