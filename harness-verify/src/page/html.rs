//! Reading a page, and what a good one has.

use harness_core::Value;
use html5ever::tendril::TendrilSink;
use scraper::{ElementRef, Html, HtmlTreeSink, Node, Selector};

use crate::{
    evidence::{clip, re},
    halt::require,
};

/// What holds, or what is wrong.
pub(super) type Finding = Result<String, String>;

/// Parsing takes time with the square of the nesting, so the tree is measured as it grows.
pub(super) fn parse(html: &str) -> Result<Html, String> {
    let mut parser =
        html5ever::parse_document(HtmlTreeSink::new(Html::new_document()), Default::default());
    let mut rest = html;
    let mut measured = 0;
    while !rest.is_empty() {
        let piece;
        (piece, rest) = rest.split_at(rest.ceil_char_boundary(256));
        parser.process(piece.into());
        let page = parser.tokenizer.sink.sink.0.borrow();
        let count = page.tree.values().len();
        // Each paragraph gets a copy of every `<b>` or `<a>` that was left open before it.
        require(
            count <= 10_000 + html.len() - rest.len(),
            "the page leaves so many tags open that it cannot be read",
        )?;
        let mut new = page.tree.nodes().rev().take(count - measured);
        let is_shallow = new.all(|node| node.ancestors().nth(2000).is_none());
        require(
            is_shallow,
            "the page nests deeper than the limit of 2,000 elements",
        )?;
        measured = count;
    }
    Ok(parser.finish())
}

pub(super) fn selector(css: &str) -> Result<Selector, String> {
    Selector::parse(css)
        .map_err(|_| format!("`{css}` is not a CSS selector that can be checked without a browser"))
}

/// The matching elements, but for those in a `template`, which is not part of the page.
pub(super) fn select<'a>(page: &'a Html, css: &str) -> Result<Vec<ElementRef<'a>>, String> {
    let inert = |found: &ElementRef<'_>| found.ancestors().any(|node| node.value().is_fragment());
    Ok(page
        .select(&selector(css)?)
        .filter(|found| !inert(found))
        .collect())
}

pub(super) fn spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The text that a reader sees in `root`, outside the elements named in `except`.
pub(super) fn shown_text(root: ElementRef<'_>, except: &[&str]) -> String {
    let mut text = String::new();
    let mut stack = vec![*root];
    while let Some(node) = stack.pop() {
        match node.value() {
            Node::Text(part) => text += part,
            Node::Element(tag)
                if ["head", "script", "style", "template", "noscript"].contains(&tag.name())
                    || except.contains(&tag.name()) => {}
            other => {
                text.extend(
                    other
                        .as_element()
                        .filter(|tag| tag.name() == "br")
                        .map(|_| ' '),
                );
                stack.extend(node.children().rev());
            }
        }
    }
    spaced(&text)
}

pub(super) fn heading(page: &Html) -> Finding {
    let text = |h1: &ElementRef<'_>| clip(&shown_text(*h1, &[]), 60);
    match &select(page, "h1")?[..] {
        [one] if text(one).is_empty() && !one.html().contains(" alt=") => {
            Err("the page's <h1> is empty".into())
        }
        [_] => Ok("has one H1".into()),
        all => {
            let first: Vec<_> = all.iter().take(4).map(text).collect();
            Err(format!(
                "the page must have exactly one <h1>, and has {}: {first:?}",
                all.len()
            ))
        }
    }
}

pub(super) fn description(page: &Html) -> Finding {
    let tags = select(page, "meta[name='description' i]")?;
    let described = tags.iter().any(|tag| {
        tag.attr("content")
            .is_some_and(|text| !text.trim().is_empty())
    });
    require(
        described,
        "the page has no <meta name=\"description\"> with content",
    )
    .map(|()| "a description".into())
}

pub(super) fn structured_data(page: &Html) -> Finding {
    let blocks = select(page, "script[type^='application/ld+json' i]")?;
    require(
        !blocks.is_empty(),
        "the page has no structured data (<script type=\"application/ld+json\">)",
    )?;
    for (block, number) in blocks.iter().zip(1..) {
        let wrong = |why: &str| format!("block {number} of the structured data {why}");
        let data: Value = serde_json::from_str(&block.text().collect::<String>())
            .map_err(|why| wrong(&format!("is not valid JSON: {why}")))?;
        let each = |value: &Value| {
            value
                .as_array()
                .cloned()
                .unwrap_or_else(|| vec![value.clone()])
        };
        require(!each(&data).is_empty(), &wrong("is empty"))?;
        for item in each(&data) {
            require(!item["@context"].is_null(), &wrong("has no `@context`"))?;
            let things = each(item.get("@graph").unwrap_or(&item));
            let is_typed = |thing: &Value| {
                each(&thing["@type"])
                    .first()
                    .and_then(Value::as_str)
                    .is_some_and(|kind| !kind.is_empty())
            };
            require(
                !things.is_empty() && things.iter().all(is_typed),
                &wrong("has an item with no `@type`"),
            )?;
        }
    }
    Ok("valid structured data".into())
}

pub(super) fn shortcodes(page: &Html) -> Finding {
    let shortcode = re!(
        r#"(?x) \{\{[^{}]{1,200}\}\} | \{%[^{}]{1,200}%\} | \[/[a-z][\w-]*\] | \[[a-z][\w-]*\x20[\w-]+=[^\[\]]{1,200}\]
        | \[(gallery|caption|embed|playlist|toc|[a-z][a-z0-9]*(_[a-z0-9]+)+)(\x20?/)?\]"#
    );
    let text = shown_text(
        page.root_element(),
        &["code", "pre", "kbd", "samp", "textarea"],
    );
    let found: Vec<_> = shortcode
        .find_iter(&text)
        .take(3)
        .map(|found| found.as_str())
        .collect();
    require(
        found.is_empty(),
        &format!(
            "the page shows an unrendered shortcode: {}",
            found.join(" ")
        ),
    )
    .map(|()| "no shortcode".into())
}
