//! The `read_file` tool.

use harness_core::{
    Context, Output, Risk, ToolError, ToolSpec,
    tool::{Target, TypedTool},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    access::{Access, targets},
    list, picture,
    text::{Text, lines},
};

/// How many lines one call shows, unless it names its last line.
const MAX_LINES: usize = 2000;
/// Room for the line that says which part of the file a page is.
const HEADING_BYTES: usize = 100;

pub(super) struct ReadFile;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Read {
    path: String,
    /// First line, from 1; -1 is the last
    start: Option<i64>,
    /// Last line
    end: Option<i64>,
}

impl TypedTool for ReadFile {
    type Args = Read;

    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Read>("read_file", "Read a text file, or see a picture.")
            .risk(Risk::Read)
            .long_results()
    }

    fn targets(&self, args: Read, cx: &Context) -> Vec<Target> {
        targets(&args.path, cx, Target::Read)
    }

    async fn call(&self, args: Read, cx: &Context) -> Result<Output, ToolError> {
        Access::with(cx, move |access| {
            let path = access.readable(&args.path)?;
            if access.on_disk(&path)?.is_dir() {
                let files = list::listing(access, &path, None)?;
                return Err(ToolError::invalid(format!(
                    "`{}` is a folder. It holds:\n{files}",
                    args.path
                )));
            }
            let bytes = access.bytes(&path)?;
            let shown = match &bytes {
                None => Err(access.missing(&path)),
                Some(bytes) if let Some(picture) = picture::show(&path, bytes, &access.cx) => {
                    picture
                }
                Some(bytes) => match Text::new(&path, bytes, &access.cx) {
                    Ok(text) => Ok(args.page(&text.shown, access.cx.page_bytes())?),
                    Err(binary) => Err(binary),
                },
            };
            // A file that is missing or binary counts as seen too, so that the model may then replace it.
            access.mark_seen(&path, bytes.as_deref());
            shown
        })
        .await
    }
}

impl Read {
    /// As many whole lines as fit in `room`. A first line that is longer is left to the harness to shorten.
    fn page(&self, text: &str, room: usize) -> Result<Output, ToolError> {
        let lines = lines(text);
        let total = lines.len();
        let number = |line: i64| match usize::try_from(line.unsigned_abs()).unwrap_or(usize::MAX) {
            back if line < 0 => (total + 1).saturating_sub(back),
            line => line,
        };
        let start = self.start.map_or(1, number).max(1);
        if total == 0 {
            return Ok(Output::text("[The file is empty.]"));
        }
        let last = self.end.map_or(start.saturating_add(MAX_LINES - 1), number);
        let wanted = lines
            .get(start - 1..last.min(total))
            .filter(|lines| !lines.is_empty());
        let wanted = wanted.ok_or_else(|| {
            ToolError::invalid(format!(
                "Give `start` and `end` in order, from 1 to {total}."
            ))
        })?;
        let mut page = String::new();
        let mut end = start - 1;
        for line in wanted {
            if !page.is_empty() && page.len() + line.len() + HEADING_BYTES > room {
                break;
            }
            page.push_str(line);
            end += 1;
        }
        let page = match (start, end) {
            (1, end) if end == total => page,
            (_, end) if end == total => format!("[Lines {start}-{end} of {total}]\n{page}"),
            _ => format!(
                "[Lines {start}-{end} of {total}. For more, use start={}]\n{page}",
                end + 1
            ),
        };
        let fits = page.len() <= room;
        let output = Output::text(page);
        Ok(if fits { output.paged() } else { output })
    }
}
