//! A model's values in gates, hooks and the targets of MCP tools. Lines are only read, never run.
#![no_main]

// Stands in for the parts of `harness-tools` that the files below name.
extern crate self as harness_tools;
mod shell {
    pub use crate::names::arguments_in;

    pub fn quote(text: &str) -> String {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
mod verifier {
    pub use harness_fuzz::require;
}
mod http {
    pub fn parse_url(text: &str) -> Result<url::Url, url::ParseError> {
        text.parse()
    }

    pub fn target(url: &url::Url) -> super::Target {
        super::Target::Host(url.host_str().unwrap_or_default().into())
    }
}
mod files {
    pub mod access {
        pub fn admit<T, C>(_: T, _: C) -> Result<(), harness_core::ToolError> {
            Ok(())
        }
    }
}

use std::path::{Component, Path};

use evidence::re;
use harness_core::{Value, json, tool::Target};

#[path = "../../../harness-verify/src/evidence.rs"]
mod evidence;
#[path = "../../../harness-verify/src/gate/arguments.rs"]
mod gate;
#[path = "../../../harness-tools/src/hooks/line.rs"]
mod hook;
#[path = "../../../harness-tools/src/rules/line.rs"]
mod line;
#[path = "../../../harness-tools/src/shell/script/names.rs"]
mod names;
#[path = "../../../harness-tools/src/mcp/targets.rs"]
mod targets;

fn gate(text: &str, value: &str) {
    let named = re!(r"(?-u:\b)ARG_([A-Za-z0-9_]+)").captures_iter(text).map(|found| found.extract::<1>().1[0]);
    assert!(names::arguments_in(text).map(|(_, name, _)| name).eq(named), "{text:?}");

    let fill = |key: &str, text: &str| {
        let (mut check, _) = gate::fill(&json!({key: [text]}), &|_| value.into()).ok()?;
        serde_json::from_value::<String>(check[key][0].take()).ok()
    };
    // A command is never rewritten, and elsewhere a value is put in once, as it is.
    assert_eq!(fill("run", text).as_deref(), Some(text));
    if let Some(filled) = fill("contains", text) {
        let placeholder = re!(r"\$\{ARG_[A-Za-z0-9_]+\}|\$ARG_[A-Za-z0-9_]+");
        assert_eq!(filled, placeholder.replace_all(text, regex::NoExpand(value)));
    }
    if let Some(path) = fill("draft", "posts/${ARG_a}") {
        assert!(Path::new(&path).components().all(|part| matches!(part, Component::Normal(_))), "{path:?}");
        assert!(!path.contains(['*', '?', '[', '{', '\\', '%', '\0']), "{path:?}");
    }
    // The value chooses neither the host nor a query.
    let page = format!("http://{text}");
    let other = gate::fill(&json!({"page": page}), &|_| "a".into()).map(|(check, _)| check["page"].clone());
    if let (Some(ours), Ok(Value::String(other))) = (fill("page", &page), other) {
        let place = |url: &str| url::Url::parse(url).ok().map(|url| (url.origin(), url.query().is_some()));
        assert_eq!(place(&ours), place(&other), "{page:?} with {value:?}");
    }
}

/// Whatever a file is called, the line has the same commands and words.
fn hook(command: &str, name: &str) {
    let name = format!("\u{1}{name}'\"; $(a) `b` #\nc\\");
    let read = |name: &str| {
        let line = line::Line::parse(&hook::fill(command, &[name]).ok()?);
        let word = |word: &line::Word| (word.text.replace(name, "plain"), word.unknown, word.glob);
        let parts: Vec<Vec<_>> = line.parts.iter().map(|part| part.words.iter().map(word).collect()).collect();
        Some((parts, line.redirects)).filter(|_| !line.unclear)
    };
    assert!(hook::fill(command, &["plain"]).is_ok());
    if let (Some(odd), Some(plain)) = (read(&name), read("plain")) {
        assert!(odd == plain || command.contains('\u{1}'), "{command:?} with {name:?}");
    }
}

fn mcp(value: &str) {
    let judged = |kind: fn(String) -> Target| {
        let targets = targets::Targets::new([kind("a".into())].iter(), &json!({"properties": {"a": {}}}), None);
        targets.unwrap().of(&json!({"a": value})).ok()?.pop()
    };
    if let Some(Target::Write(path)) = judged(Target::Write) {
        assert!(path == value && Path::new(&path).components().all(|part| part != Component::ParentDir));
    }
    if let Some(Target::Branch(branch)) = judged(Target::Branch) {
        assert!(value.ends_with(&branch) && !branch.is_empty() && !branch.contains([':', '*']), "{value:?}");
    }
    // Another parser of addresses finds the same host, where that is a plain name.
    if let (Some(Target::Host(host)), Ok(uri)) = (judged(Target::Host), value.parse::<::http::Uri>())
        && let Some(other) = uri.host().filter(|other| re!(r"^[a-z.]+$").is_match(other))
        && matches!(uri.scheme_str(), Some("http" | "https"))
    {
        assert_eq!(host, other, "{value:?}");
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [text, value] = harness_fuzz::texts(input);
    gate(&text, &value);
    hook(&text, &value);
    mcp(&value);
});
