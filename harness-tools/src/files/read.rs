//! The `read_file` tool.

use harness_core::{
    Context, Output, Risk, ToolError, ToolSpec,
    tool::{Target, TypedTool},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    access::{Access, targets},
    list,
    text::{Text, lines},
};

/// How much one call shows, unless it names its last line.
const PAGE: usize = 12_000;

pub(super) struct ReadFile;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Read {
    path: String,
    /// First line, from 1
    start: Option<usize>,
    /// Last line
    end: Option<usize>,
}

impl TypedTool for ReadFile {
    type Args = Read;

    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Read>("read_file", "Read a text file.")
            .risk(Risk::Read)
            .long_results()
    }

    fn targets(&self, args: Read, cx: &Context) -> Vec<Target> {
        targets(&args.path, cx, Target::Read)
    }

    async fn call(&self, args: Read, cx: &Context) -> Result<Output, ToolError> {
        Access::with(cx, move |access| {
            let path = access.readable(&args.path)?;
            if access.folder.root().join(&path).is_dir() {
                let files = list::listing(access, &path, None)?;
                return Err(ToolError::invalid(format!(
                    "`{}` is a folder. It holds:\n{files}",
                    args.path
                )));
            }
            let bytes = access.bytes(&path)?;
            let text = bytes.as_deref().ok_or_else(|| access.missing(&path));
            let page = text
                .and_then(|bytes| Text::new(&path, bytes, &access.cx))
                .map(|text| args.page(&text.shown));
            // A file that is missing or binary counts as seen too, so that the model may then replace it.
            if !matches!(page, Ok(Err(_))) {
                access.mark_seen(&path, bytes.as_deref());
            }
            page?.map(Output::text)
        })
        .await
    }
}

impl Read {
    fn page(&self, text: &str) -> Result<String, ToolError> {
        let lines = lines(text);
        let start = self.start.unwrap_or(1).max(1);
        let total = lines.len();
        if total == 0 {
            return Ok("[The file is empty.]".into());
        }
        let wanted = lines
            .get(start - 1..self.end.unwrap_or(total).min(total))
            .filter(|lines| !lines.is_empty());
        let wanted = wanted.ok_or_else(|| {
            ToolError::invalid(format!(
                "Give `start` and `end` in order, from 1 to {total}."
            ))
        })?;
        let mut page = String::new();
        let mut end = start - 1;
        for line in wanted {
            if self.end.is_none() && !page.is_empty() && page.len() + line.len() > PAGE {
                break;
            }
            page.push_str(line);
            end += 1;
        }
        Ok(match (start, end) {
            (1, end) if end == total => page,
            (_, end) if end == total => format!("[Lines {start}-{end} of {total}]\n{page}"),
            _ => format!(
                "[Lines {start}-{end} of {total}. For more, use start={}]\n{page}",
                end + 1
            ),
        })
    }
}
