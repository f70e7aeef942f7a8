//! What a server sends, as HTML and as a `Link` header, and the rules for its name.
#![no_main]

use std::sync::{Arc, LazyLock};

use harness_core::{Context, Criterion, Decision, Policy, json, testing, tool::Target};
use harness_fuzz::{Response, Server, block_on, context, texts};
use harness_tools::{
    Rules,
    changeset::{Resource, Rest},
    http::Http,
};
use harness_verify::{Outcome, Page};
use parking_lot::Mutex;
use scraper::{Html, Selector};

static SERVER: LazyLock<Server> = LazyLock::new(Server::start);
static CX: LazyLock<Context> = LazyLock::new(|| context(testing::builder()));

fn page(html: &str, css: &str) {
    let verdict = |mut criterion: harness_core::Value| {
        criterion["page"] = SERVER.url().into();
        let criterion: Criterion = serde_json::from_value(criterion).unwrap();
        let is_valid = harness_core::Verifier::plan(&Page, &criterion).is_ok();
        is_valid.then(|| block_on(testing::verify(Page, criterion)))
    };
    // The parser drops a byte-order mark at the start of any piece.
    let html = html.replace('\u{feff}', "");
    SERVER.answer(Response::new("text/html", &html));
    verdict(json!({}));
    verdict(json!({"select": css}));

    // A page within the limits has the elements that it has when it is parsed in one piece.
    let counted = verdict(
        json!({"select": "*", "skip": ["h1", "description", "structured_data", "shortcodes"]}),
    )
    .unwrap();
    if counted.outcome == Outcome::Pass && !html.to_lowercase().contains("template") {
        let elements = Html::parse_document(&html)
            .select(&Selector::parse("*").unwrap())
            .count();
        assert!(
            counted.evidence.contains(&format!("has {elements} of")),
            "{html:?}: {}",
            counted.evidence
        );
    }
    // However a page comes to nest, checking it overflows no stack.
    if (1..40).contains(&css.len()) && html.is_empty() {
        SERVER.answer(Response::new("text/html", css.repeat(2100)));
        verdict(json!({}));
    }
}

/// The pages that a listing asks for after its first, which has this `Link` header. It follows no link to another server.
fn followed(link: String) -> Vec<String> {
    let paths = Arc::new(Mutex::new(Vec::new()));
    let asked = paths.clone();
    let mut link = Some(link);
    SERVER.handle(move |path, _| {
        asked.lock().push(path.to_owned());
        Response::new("application/json", "[]").header("link", &link.take().unwrap_or_default())
    });
    let rest = Rest::new(Http::new([&SERVER.host]).unwrap(), &SERVER.url()).unwrap();
    drop(block_on(rest.list()));
    paths.lock().split_off(1)
}

/// No quoted text passes for a link or hides one.
fn links(text: &str) {
    let text = text.replace(|c: char| !c.is_ascii() || c.is_control(), "");
    assert!(
        followed(text.clone()).is_empty() || text.contains('<'),
        "{text:?}"
    );
    let title = text.replace('\\', "\\\\").replace('"', "\\\"");
    let first = format!("</1>; title=\"{title}\"; rel=prev");
    let relation = ["rel=next", "REL = \"Next\"", "a; rel=\"last next\""][text.len() % 3];
    assert!(followed(first.clone()).is_empty(), "{first:?}");
    assert_eq!(
        followed(format!("{first}, </2> ; title=\"{title}\" ;{relation}")),
        ["/2"]
    );
}

/// Whether `text` matches `pattern`, by keeping every length of it that the pattern so far can take.
fn matches(pattern: &str, text: &str) -> bool {
    let mut taken: Vec<_> = (0..=text.len()).map(|length| length == 0).collect();
    for sign in pattern.bytes() {
        let first = taken.iter().position(|it| *it).unwrap_or(usize::MAX);
        let takes = |to: usize| {
            if sign == b'*' {
                to >= first
            } else {
                to > 0 && taken[to - 1] && text.as_bytes()[to - 1] == sign
            }
        };
        taken = (0..=text.len()).map(takes).collect();
    }
    taken[text.len()]
}

/// Names are only compared, never resolved.
fn names(text: &str, pattern: &str) {
    let is_simple = |text: &str| {
        text.len() < 100
            && text
                .bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte == b'*')
    };
    if let Ok(rules) = Rules::builder().deny_tools([pattern]).build()
        && is_simple(pattern)
        && is_simple(text)
    {
        assert_eq!(
            rules.hides(text),
            matches(pattern, text),
            "{pattern:?} and {text:?}"
        );
    }
    // A rule catches its own host, on any port.
    if let Ok(rules) = Rules::builder().deny_hosts([text]).build()
        && let Ok(url) = url::Url::parse(&format!("https://{text}:1"))
        && url.host_str() == Some(&text.to_lowercase())
    {
        assert!(
            matches!(
                rules.judge(&Target::Host(url.authority().into()), &CX),
                Decision::Deny(_)
            ),
            "{text:?}"
        );
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [text, other] = texts(input);
    page(&text, &other);
    links(&text);
    names(&text, &other);
});
