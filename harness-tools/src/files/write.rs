//! The tools that take a file whole: write, append and delete.

use harness_core::{Context, ToolError, ToolSpec, tool::Target};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    access::{Access, removal_targets, targets},
    change::{Draft, Request},
    text::{Splice, Text, lines, plain},
    tmp::is_temporary,
};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Write {
    path: String,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Append {
    path: String,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Delete {
    path: String,
}

/// A new file holds just what the model wrote.
pub(super) fn new_file(path: String, content: &str, cx: &Context) -> Result<Draft, ToolError> {
    let bytes =
        crate::folder::secrets::unmasked(&[], content.into(), cx).map_err(ToolError::invalid)?;
    Ok(Draft::new(path, None, Some(bytes)))
}

pub(super) fn removal(access: &Access, path: &str) -> Result<Draft, ToolError> {
    let path = access.removable(path)?;
    let before = match std::fs::read_link(access.on_disk(&path)?) {
        Ok(target) => target.into_os_string().into_encoded_bytes(),
        Err(_) => access
            .unchanged(&path)?
            .ok_or_else(|| access.missing(&path))?,
    };
    Ok(Draft::new(path, Some(before), None))
}

impl Request for Write {
    fn spec() -> ToolSpec {
        ToolSpec::of::<Self>("write_file", "Create a file, or replace all of it.")
    }

    fn targets(&self, cx: &Context) -> Vec<Target> {
        targets(&self.path, cx, Target::Write)
    }

    fn drafts(&self, access: &Access) -> Result<Vec<Draft>, ToolError> {
        let path = access.writable(&self.path)?;
        let Some(before) = access.unchanged(&path)? else {
            return Ok(vec![new_file(path, &self.content, &access.cx)?]);
        };
        if !before.is_empty() && !access.knows(&path, Some(&before)) {
            return Err(ToolError::missing(format!(
                "`{path}` exists. Read it with `read_file` before you replace it."
            )));
        }
        // Nothing is kept of a binary file, or of one in `/tmp`: neither its line ends nor its secrets.
        let text = Text::new(&path, &before, &access.cx).ok();
        let Some(text) = text.filter(|_| !is_temporary(&path)) else {
            let new = new_file(path, &self.content, &access.cx)?;
            return Ok(vec![Draft::new(new.path, Some(before), new.after)]);
        };
        let after = text.spliced(&[Splice {
            lines: 0..lines(&text.shown).len(),
            new: plain(&self.content),
        }])?;
        Ok(vec![Draft::new(path, Some(before), Some(after))])
    }
}

impl Request for Append {
    fn spec() -> ToolSpec {
        ToolSpec::of::<Self>("append_file", "Add lines to the end of a file.")
    }

    fn targets(&self, cx: &Context) -> Vec<Target> {
        targets(&self.path, cx, Target::Append)
    }

    fn drafts(&self, access: &Access) -> Result<Vec<Draft>, ToolError> {
        let path = access.writable(&self.path)?;
        // Adding to a file overwrites nobody's work, so it need not be as the model saw it.
        let Some(before) = access.bytes(&path)? else {
            return Ok(vec![new_file(path, &self.content, &access.cx)?]);
        };
        let text = Text::new(&path, &before, &access.cx)?;
        let is_open =
            !text.shown.is_empty() && !text.shown.ends_with('\n') && !self.content.is_empty();
        let end = lines(&text.shown).len();
        let content = plain(&self.content);
        let new = if is_open && !content.starts_with('\n') {
            format!("\n{content}")
        } else {
            content
        };
        let after = text.spliced(&[Splice {
            lines: end..end,
            new,
        }])?;
        Ok(vec![Draft::new(path, Some(before), Some(after))])
    }
}

impl Request for Delete {
    fn spec() -> ToolSpec {
        ToolSpec::of::<Self>("delete_file", "Delete a file.").destructive()
    }

    fn targets(&self, cx: &Context) -> Vec<Target> {
        removal_targets(&self.path, cx)
    }

    fn drafts(&self, access: &Access) -> Result<Vec<Draft>, ToolError> {
        Ok(vec![removal(access, &self.path)?])
    }
}
