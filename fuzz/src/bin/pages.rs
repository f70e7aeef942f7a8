//! What a server sends, as HTML and as a `Link` header, and the patterns for its name.
#![no_main]

// Stand in for the parts of two crates that the files below name.
mod verifier {
    pub use harness_fuzz::require;
}
mod settings {
    pub struct NameRules {
        pub allow: Option<Vec<String>>,
        pub ask: Vec<String>,
        pub deny: Vec<String>,
    }
}

#[path = "../../../harness-verify/src/evidence.rs"]
mod evidence;
#[path = "../../../harness-verify/src/page/html.rs"]
mod html;
#[path = "../../../harness-tools/src/changeset/link.rs"]
mod link;
#[path = "../../../harness-tools/src/rules/names.rs"]
mod names;

fn page(text: &str, other: &str) {
    // The parser drops a byte-order mark at the start of any piece.
    let text = text.replace('\u{feff}', "");
    if let Ok(page) = html::parse(&text) {
        assert_eq!(page.html(), scraper::Html::parse_document(&text).html());
        drop([html::heading, html::description, html::structured_data, html::shortcodes].map(|check| check(&page)));
        drop(html::select(&page, other));
    }
    // Whatever is taken is within the limits, however it comes to nest.
    if (1..40).contains(&other.len())
        && text.is_empty()
        && let Ok(page) = html::parse(&other.repeat(2100))
    {
        assert!(page.tree.nodes().next_back().unwrap().ancestors().count() <= 2010, "{other:?}");
    }
}

/// No quoted text passes for a link or hides one.
fn links(text: &str, other: &str) {
    assert!(link::next(text).is_none_or(|address| text.contains(&format!("<{address}>"))));
    let (title, address) = (text.replace('\\', "\\\\").replace('"', "\\\""), other.replace('>', "%3E"));
    let first = format!("<{address}>; title=\"{title}\"; rel=prev");
    let relation = ["rel=next", "REL = \"Next\"", "a; rel=\"last next\""][text.len() % 3];
    assert_eq!(link::next(&first), None);
    assert_eq!(link::next(&format!("{first}, <{address}2> ; title=\"{title}\" ;{relation}")), Some(&*(address + "2")));
}

/// Whether `text` fits `pattern`, by keeping every length of it that the pattern so far can take.
fn fits(pattern: &str, text: &str) -> bool {
    let mut taken: Vec<_> = (0..=text.len()).map(|length| length == 0).collect();
    for sign in pattern.bytes() {
        let first = taken.iter().position(|it| *it).unwrap_or(usize::MAX);
        let takes = |to: usize| {
            if sign == b'*' { to >= first } else { to > 0 && taken[to - 1] && text.as_bytes()[to - 1] == sign }
        };
        taken = (0..=text.len()).map(takes).collect();
    }
    taken[text.len()]
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [text, other] = harness_fuzz::texts(input);
    page(&text, &other);
    links(&text, &other);
    assert!(input.len() > 100 || names::fits(&other, &text) == fits(&other, &text));
    // A rule catches its own host, on any port.
    if let Ok(rule) = names::host_rule(&text)
        && let Ok(url) = url::Url::parse(&format!("https://{text}:1"))
        && url.host_str() == Some(&text.to_lowercase())
    {
        assert!(names::fits(&rule, &names::host(url.authority())), "{text:?}");
    }
});
