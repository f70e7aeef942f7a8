//! The front matter of rule files and skills, and the outline of a project.
#![no_main]

// Stands in for the parts of `harness-tools` that the files below name.
extern crate self as harness_tools;
pub mod rules {
    pub type RuleSettings = harness_core::Value;
}
pub mod folder {
    pub fn is_credential(path: &str) -> bool {
        path.ends_with(".env")
    }
}

#[path = "../../../harness-memory/src/project/rules/front.rs"]
mod front;
#[path = "../../../harness-memory/src/project/map/outline.rs"]
mod outline;

mod project {
    pub fn split(path: &str) -> (&str, &str) {
        path.rsplit_once('/').unwrap_or(("", path))
    }

    pub fn join(folder: &str, name: &str) -> String {
        if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
    }
}

fn tokens(text: &str) -> usize {
    text.len()
}

/// Whether the file is taken, and with which rules.
fn read(text: &str) -> Option<(harness_core::Value, usize)> {
    let matter = front::front_matter("a.md", text).ok()?;
    front::refuse_stray("a.md", text, &matter).ok()?;
    front::parse("a.md", &matter).ok().map(|front: front::Front| (front.policy, front.done_when.len()))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [text] = harness_fuzz::texts(input);
    let text = text.replace('\r', "");
    assert_eq!(read(&text), read(&text.replace('\n', "\r\n")), "{text:?}");
    // No text below the front matter changes its rules, unless the file is refused.
    let rules = read(&format!("---\npolicy: a\n---\n{text}"));
    assert!(rules.is_none_or(|rules| rules == ("a".into(), 0)), "{text:?}");

    // An outline keeps to its budget, and no name starts a line or a tag of its own.
    let is_path = |path: &&str| path.split('/').all(|name| !name.is_empty());
    let paths: Vec<_> = text.split(',').filter(is_path).map(String::from).collect();
    let budget = input.len() % 1000;
    let drawn = outline::draw(&paths, budget, &|_| true);
    assert!(drawn.len() <= budget && !drawn.contains('<'), "{drawn:?}");
    assert!(drawn.lines().skip(1).all(|line| line.contains("/ (")), "{drawn:?}");
});
