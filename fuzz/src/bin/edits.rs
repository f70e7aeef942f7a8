//! Edits, patches, writes and appends, on one file in memory.
#![no_main]

use std::sync::LazyLock;

use harness_core::{Context, MASK, json, testing};
use harness_fuzz::{context, fields};

mod folder {
    pub mod diff {
        pub fn compare<T: Ord + std::hash::Hash>(old: &[T], new: &[T]) -> Vec<similar::DiffOp> {
            similar::capture_diff_slices(similar::Algorithm::Myers, old, new)
        }
    }
}

#[path = "../../../harness-tools/src/secrets/placeholders.rs"]
mod secrets;

#[path = "../../../harness-tools/src/files"]
mod files {
    mod edit;
    mod matching;
    mod patch;
    mod patch_format;
    mod text;
    mod write;

    use harness_core::{Context, ToolError, ToolSpec, Value, tool::Target};

    use self::{access::Access, change::Request};

    /// A folder that holds the one file `f`.
    mod access {
        use super::*;

        pub struct Access {
            pub cx: Context,
            pub folder: Nowhere,
            pub file: Vec<u8>,
        }

        pub struct Nowhere;

        impl Nowhere {
            pub fn root(&self) -> &std::path::Path {
                "\0".as_ref()
            }
        }

        pub fn targets(_: &str, _: &Context, _: fn(String) -> Target) -> Vec<Target> {
            Vec::new()
        }

        pub fn removal_targets(_: &str, _: &Context) -> Vec<Target> {
            Vec::new()
        }

        impl Access {
            pub fn writable(&self, path: &str) -> Result<String, ToolError> {
                Ok(path.into())
            }
            pub fn removable(&self, path: &str) -> Result<String, ToolError> {
                Ok(path.trim_start_matches('/').into())
            }
            pub fn bytes(&self, path: &str) -> Result<Option<Vec<u8>>, ToolError> {
                Ok((path == "f").then(|| self.file.clone()))
            }
            pub fn unchanged(&self, path: &str) -> Result<Option<Vec<u8>>, ToolError> {
                self.bytes(path)
            }
            pub fn seen(&self, _: &str) -> Option<()> {
                Some(())
            }
            pub fn missing(&self, path: &str) -> ToolError {
                ToolError::missing(path)
            }
        }
    }

    mod change {
        use super::*;

        pub trait Request: serde::de::DeserializeOwned {
            fn spec() -> ToolSpec;
            fn targets(&self, cx: &Context) -> Vec<Target>;
            fn drafts(&self, access: &Access) -> Result<Vec<Draft>, ToolError>;
        }

        #[derive(Default)]
        pub struct Draft {
            pub path: String,
            pub before: Option<Vec<u8>>,
            pub after: Option<Vec<u8>>,
            pub executable: Option<bool>,
            pub moved_from: Option<String>,
        }

        impl Draft {
            pub fn new(path: String, before: Option<Vec<u8>>, after: Option<Vec<u8>>) -> Self {
                Self { path, before, after, ..Self::default() }
            }
        }
    }

    /// What `f` holds after the call, unless that is refused.
    pub fn after(tool: &str, args: Value, file: &[u8]) -> Option<Vec<u8>> {
        fn drafts<R: Request>(args: Value, access: &Access) -> Option<Vec<change::Draft>> {
            serde_json::from_value::<R>(args).unwrap().drafts(access).ok()
        }
        let access = Access { cx: crate::CX.clone(), folder: access::Nowhere, file: file.into() };
        let drafts = match tool {
            "edit" => drafts::<edit::Edit>(args, &access),
            "patch" => drafts::<patch::Patch>(args, &access),
            "write" => drafts::<write::Write>(args, &access),
            _ => drafts::<write::Append>(args, &access),
        };
        drafts?.into_iter().find(|draft| draft.path == "f")?.after
    }

    pub fn shown(file: &[u8]) -> Option<String> {
        text::Text::new("f", file, &crate::CX).ok().map(|text| text.shown)
    }
}

const SECRETS: [&str; 3] = ["hunter2-first", "hunter2-second", "one line of a long key\nanother line of that key"];
static CX: LazyLock<Context> = LazyLock::new(|| context(testing::builder().secrets(SECRETS)));

static PLACEHOLDERS: LazyLock<[String; 3]> = LazyLock::new(|| SECRETS.map(|secret| CX.mask(secret).into_owned()));

/// The bytes from 0x10 stand for a mask, for secrets and for their placeholders.
fn expanded(bytes: &[u8]) -> Vec<u8> {
    let words = || [MASK].into_iter().chain(SECRETS).chain(PLACEHOLDERS.iter().map(String::as_str));
    let word = |byte: &u8| words().nth(usize::from(*byte).checked_sub(0x10)?);
    bytes.iter().flat_map(|byte| word(byte).map_or(vec![*byte], Vec::from)).collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [file, old, new] = fields(input).map(expanded);
    let [old, new] = [old, new].map(|text| String::from_utf8_lossy(&text).into_owned());
    let Some(shown) = files::shown(&file) else { return };
    let after = |tool, args| files::after(tool, args, &file);
    assert!(SECRETS.iter().all(|secret| !shown.contains(secret)));

    // To write back what was shown changes no byte.
    let is_odd = |text: &str| text.contains("\r\n") || text.starts_with('\u{feff}');
    let same = after("write", json!({"path": "f", "content": shown}));
    assert!(is_odd(&shown) || same.is_none_or(|same| same == file), "{shown:?}");
    let longer = after("append", json!({"path": "f", "content": new}));
    assert!(longer.is_none_or(|longer| longer.starts_with(&file)));

    let patched = after("patch", json!({"patch": old}));
    let edited = after("edit", json!({"path": "f", "old": old, "new": new}));
    let written = after("write", json!({"path": "f", "content": new}));
    // No mask is written over a secret.
    let has_mask = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(MASK);
    assert!(has_mask(&file) || ![&patched, &edited, &written].into_iter().flatten().any(|after| has_mask(after)));

    // With nothing hidden, each tool gives just the text that was asked for.
    let is_plain = |text: &str| !text.contains(['\r', '\0', '\u{feff}', '\u{fffd}']) && !CX.mask(text).contains(MASK);
    if shown.as_bytes() != file || ![&shown, &old, &new].into_iter().all(|text| is_plain(text)) {
        return;
    }
    let text = |bytes: Option<Vec<u8>>| bytes.map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(text(written).as_ref(), Some(&new));
    if let Some(edited) = text(edited).filter(|_| shown.contains(&old) && !new.contains('\n')) {
        assert_eq!(edited, shown.replacen(&old, &new, 1));
    }
    let (from, to): (Vec<_>, Vec<_>) = (shown.split_inclusive('\n').collect(), new.split_inclusive('\n').collect());
    let diff = similar::TextDiff::from_slices(&from, &to);
    let mut patch = String::from("--- a/f\n+++ b/f\n");
    let (mut old_line, mut new_line) = (0, 0);
    for step in diff.ops() {
        let (removed, added) = (step.old_range().len(), step.new_range().len());
        if step.tag() != similar::DiffTag::Equal {
            patch += &format!("@@ -{},{removed} +{new_line},{added} @@\n", old_line + usize::from(removed > 0));
            let lines = from[old_line..][..removed].iter().map(|line| ('-', line));
            for (sign, line) in lines.chain(to[new_line..][..added].iter().map(|line| ('+', line))) {
                let end = if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
                patch += &format!("{sign}{line}{end}");
            }
        }
        (old_line, new_line) = (old_line + removed, new_line + added);
    }
    assert_eq!(
        text(after("patch", json!({"patch": patch}))).as_ref().unwrap_or(&shown),
        &new,
        "{shown:?} under {patch:?}"
    );
});
