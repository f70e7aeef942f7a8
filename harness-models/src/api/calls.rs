//! Assembles the tool calls of a Chat Completions stream from their fragments.
//!
//! Compatible servers share an index between calls or give none, leave ids out or reuse them, and repeat names.

use harness_core::model::ModelError;
use serde_json::{Value, json};

use super::{
    Draft,
    draft::{Block, Kind, as_text},
    text,
};

#[derive(Default)]
pub(super) struct Calls(Vec<Slot>);

struct Slot {
    block: usize,
    index: Option<u64>,
    id: String,
    scanner: JsonScanner,
    /// Whether its id and name were repeated after its arguments. If more arguments follow, they start a new call.
    is_echoed: bool,
}

struct Fragment<'a> {
    index: Option<u64>,
    id: &'a str,
    name: &'a str,
    arguments: String,
}

impl Calls {
    pub(crate) fn add(&mut self, call: &Value, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        let function = call.get("function").unwrap_or(call);
        let index = call["index"].as_u64();
        let id = text(&call["id"]);
        let new = Fragment {
            index,
            id,
            name: text(&function["name"]),
            arguments: as_text(&function["arguments"]),
        };
        let fits = |slot: &Slot| index.is_none() || slot.index == index;
        let found = (self
            .0
            .iter()
            .rposition(|slot| fits(slot) && !id.is_empty() && slot.id == id))
        .or_else(|| self.0.iter().rposition(fits))
        // A fragment with no name or id continues the last call, whatever its index.
        .or_else(|| {
            self.0
                .len()
                .checked_sub(1)
                .filter(|_| new.name.is_empty() && id.is_empty())
        });
        let at = match found {
            Some(at) if !self.0[at].is_followed_by(&new, &draft.blocks[self.0[at].block]) => at,
            _ if new.name.is_empty() && id.is_empty() && new.arguments.is_empty() => return Ok(()),
            _ => {
                let block = draft.open(Kind::Call)?;
                if let Some(echoed) = found.filter(|_| new.name.is_empty()) {
                    draft.blocks[block].name = draft.blocks[self.0[echoed].block].name.clone();
                }
                self.0.push(Slot {
                    block,
                    index,
                    id: id.into(),
                    scanner: JsonScanner::default(),
                    is_echoed: false,
                });
                self.0.len() - 1
            }
        };
        let slot = &mut self.0[at];
        let block = &mut draft.blocks[slot.block];
        if block.name != new.name {
            block.name.push_str(new.name);
        }
        // Complete arguments are replaced only if they were the placeholder `{}` or are being repeated.
        if slot.scanner.is_complete
            && !new.arguments.trim().is_empty()
            && (block.text == "{}" || block.text == new.arguments)
        {
            block.text.clear();
            slot.scanner = JsonScanner::default();
            slot.is_echoed = false;
        }
        slot.is_echoed |= slot.scanner.is_complete && !new.name.is_empty();
        slot.scanner.read(&new.arguments);
        block.text.push_str(&new.arguments);
        // Gemini's signature, when it is reached through this API.
        if let Some(extra) = call.get("extra_content").filter(|extra| !extra.is_null()) {
            block.opaque = json!({"extra_content": extra});
        }
        Ok(())
    }
}

impl Slot {
    /// Whether `new` starts another call.
    fn is_followed_by(&self, new: &Fragment<'_>, call: &Block) -> bool {
        let same_id = new.id == self.id;
        let same_name = new.name == call.name;
        if new.name.is_empty() || call.name.is_empty() {
            self.is_echoed && new.arguments.starts_with('{') && call.text != "{}"
        } else if !same_id && !new.id.is_empty() && !self.id.is_empty() {
            true
        } else if self.scanner.is_complete {
            let repeats =
                new.arguments.is_empty() || new.arguments == call.text || call.text == "{}";
            !(same_name && same_id && !new.id.is_empty() && repeats)
        } else {
            // A name may come in pieces too, but then only the first has an id.
            !same_name && (same_id || new.index.is_none() || !call.text.is_empty())
        }
    }
}

/// Detects the end of a JSON object incrementally, so each fragment is read once.
#[derive(Default)]
struct JsonScanner {
    depth: usize,
    in_string: bool,
    escaped: bool,
    is_complete: bool,
}

impl JsonScanner {
    fn read(&mut self, fragment: &str) {
        for byte in fragment.bytes() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => self.depth += 1,
                b'}' if !self.in_string => {
                    self.depth = self.depth.saturating_sub(1);
                    self.is_complete |= self.depth == 0;
                }
                _ => {}
            }
        }
    }
}
