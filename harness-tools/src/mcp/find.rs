//! The `find_tools` tool, which keeps unused schemas out of the model's context.

use harness_core::{Context, Output, Risk, ToolError, ToolSpec, text::shorten, tool::TypedTool};
use schemars::JsonSchema;
use serde::Deserialize;

const MAX_FOUND: usize = 5;
const INDEX_BYTES: usize = 2000;

pub(super) struct FindTools(Vec<ToolSpec>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Query {
    /// Tools' names, or a few words for what you want to do.
    query: String,
}

impl FindTools {
    pub(super) fn over(hidden: Vec<ToolSpec>) -> Option<Self> {
        (!hidden.is_empty()).then_some(Self(hidden))
    }

    /// Every tool's name if they fit, and otherwise how many each server has.
    fn index(&self) -> String {
        let names = self
            .0
            .iter()
            .map(|tool| &*tool.name)
            .collect::<Vec<_>>()
            .join(", ");
        if names.len() <= INDEX_BYTES {
            return names;
        }
        let servers: Vec<_> = self
            .0
            .iter()
            .filter_map(|tool| tool.name.split("__").next())
            .collect();
        let counts = servers
            .chunk_by(|a, b| a == b)
            .map(|same| format!("{} tools of {}", same.len(), same[0]));
        counts.collect::<Vec<_>>().join(", ")
    }

    fn search(&self, query: &str) -> Vec<&ToolSpec> {
        let names: Vec<_> = query.split([' ', ',', '`', '\n']).take(64).collect();
        let named: Vec<_> = self
            .0
            .iter()
            .filter(|tool| names.contains(&&*tool.name))
            .collect();
        if !named.is_empty() {
            return named;
        }
        let query = query.to_lowercase();
        let mut scored: Vec<_> = self
            .0
            .iter()
            .map(|tool| {
                (
                    0.0,
                    tool,
                    tool.name.to_lowercase(),
                    tool.description.to_lowercase(),
                )
            })
            .collect();
        for word in query
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| word.len() > 1)
            .take(32)
        {
            let word = word
                .strip_suffix('s')
                .filter(|stem| stem.len() > 2)
                .unwrap_or(word);
            let weigh = |name: &str, text: &str| {
                3 * u8::from(name.contains(word)) + u8::from(text.contains(word))
            };
            // A word that few tools have says more.
            let holders = scored
                .iter()
                .filter(|(_, _, name, text)| weigh(name, text) > 0)
                .count()
                .max(1);
            let rarity = (1.0 + self.0.len() as f64 / holders as f64).ln();
            scored
                .iter_mut()
                .for_each(|(score, _, name, text)| *score += rarity * f64::from(weigh(name, text)));
        }
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        let floor = scored.first().map_or(0.0, |best| best.0 / 2.0);
        scored
            .into_iter()
            .filter(|found| found.0 > floor)
            .take(MAX_FOUND)
            .map(|found| found.1)
            .collect()
    }
}

impl TypedTool for FindTools {
    type Args = Query;

    fn spec(&self) -> ToolSpec {
        let description = format!(
            "Load more tools, which you can then call. There are: {}.",
            self.index()
        );
        ToolSpec::of::<Query>("find_tools", &description).risk(Risk::Read)
    }

    async fn call(&self, Query { query }: Query, _: &Context) -> Result<Output, ToolError> {
        let found = self.search(&query);
        if found.is_empty() {
            return Err(ToolError::missing(format!(
                "No tool matches. Try other words. There are: {}.",
                self.index()
            )));
        }
        Ok(found
            .into_iter()
            .fold(Output::text("You can now call:"), |mut output, tool| {
                output.text += &format!(
                    "\n- {}: {}",
                    tool.name,
                    shorten(tool.description.lines().next().unwrap_or_default(), 200)
                );
                output.reveal(&*tool.name)
            }))
    }
}
