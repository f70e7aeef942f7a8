//! The top of the page: the receipt, in its own wording.

use harness_core::{
    Money, Receipt,
    text::{clip, shorten},
};

use super::html::{Html, Text, count, percent, put, time};

const MAX_BYTES: usize = 64_000;

pub(super) fn write(page: &mut Html, receipt: &Receipt, title: &str) {
    let status = receipt.status();
    let spent = receipt.usage();
    let heading = clip(title, 200);
    put!(
        page,
        r#"<header id="receipt"><p><span class="badge {status}">{status}</span> "#
    );
    put!(
        page,
        r#"<span class="label">Run <code>{}</code></span></p>"#,
        Text(receipt.run().as_str())
    );
    put!(page, "<h1>{}</h1>", Text(&heading));
    if heading != receipt.objective().trim() {
        put!(page, "<details><summary>The whole objective</summary>");
        page.whole_block("", &shorten(receipt.objective(), MAX_BYTES));
        put!(page, "</details>");
    }
    if let Some(stop) = receipt.stopped() {
        put!(
            page,
            r#"<p class="bad">Stopped because: {}</p>"#,
            Text(stop.to_string())
        );
    }

    let estimated = spent.tokens > spent.usage.total();
    let figures = [
        ("Model requests", count(spent.steps)),
        ("Tool calls", count(spent.calls)),
        (
            if estimated {
                "Tokens (some estimated)"
            } else {
                "Tokens"
            },
            count(spent.tokens),
        ),
        (
            "Input cached",
            format!(
                "{:.0}%",
                percent(spent.usage.cache_read, spent.usage.all_input())
            ),
        ),
        (
            "Cost",
            if spent.cost > Money::ZERO {
                spent.cost.to_string()
            } else {
                "–".into()
            },
        ),
        ("Time at work", time(spent.time_ms)),
    ];
    put!(page, "<dl>");
    for (name, figure) in figures {
        put!(page, "<div><dt>{name}</dt><dd>{figure}</dd></div>");
    }
    put!(page, r#"</dl><div class="cards">"#);

    for (title, items) in receipt.sections() {
        let tone = match title {
            "Verified" => "good",
            "Not verified" => "bad",
            "Changed" => "plain",
            _ => "wary",
        };
        put!(
            page,
            r#"<section class="card"><h3 class="{tone}">{title}</h3><ul>"#
        );
        for (line, detail) in items {
            put!(page, "<li>{}", Text(shorten(&line, 1000)));
            page.whole_block("", &shorten(&detail, MAX_BYTES));
            put!(page, "</li>");
        }
        put!(page, "</ul></section>");
    }
    for (title, text) in receipt.words() {
        put!(
            page,
            r#"<section class="card"><h3>{title}</h3><blockquote>{}"#,
            Text(shorten(text.trim(), MAX_BYTES))
        );
        put!(page, "</blockquote></section>");
    }
    put!(page, "</div></header>");
}
