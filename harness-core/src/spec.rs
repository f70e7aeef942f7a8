//! A tool's contract, as data.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const READ_RESULT: &str = "read_result";
pub(crate) const ESCALATE: &str = "escalate";
/// The tools that the engine adds by itself. A request hook cannot take them off offer.
pub(crate) const BUILT_IN: [&str; 2] = [READ_RESULT, ESCALATE];

/// How much harm a call can do. When no policy has a view, this decides.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Risk {
    /// Changes nothing. Runs at once, beside other reads, and is safe to repeat.
    Read,
    /// Changes something that can be put back. Runs at once, alone.
    Reversible,
    /// Reaches outside: sends, deploys, buys. Needs approval. A tool that declares no risk has this one.
    #[default]
    External,
    /// Cannot be taken back. Denied unless a policy asks about it or allows it.
    Irreversible,
}

/// How a tool's effect is taken back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Undo {
    /// It cannot be, and the receipt says so.
    #[default]
    None,
    /// By the tool's own `undo`.
    Tool,
    /// By restoring the workspace, which is all that the tool changes.
    Workspace,
    /// One effect at a time, through the journals of the call's [child runs and nested calls](ToolSpec::delegating).
    Run,
}

/// A tool's contract: what the model is told, and how the gateway treats its calls.
///
/// ```
/// use harness_core::{Risk, ToolSpec};
///
/// #[derive(schemars::JsonSchema)]
/// struct Lookup { code: String }
///
/// let spec = ToolSpec::of::<Lookup>("price", "Look up a price").risk(Risk::Read);
/// assert_eq!(spec.schema["required"][0], "code");
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct ToolSpec {
    /// The name that the model calls.
    pub name: Arc<str>,
    /// What the tool does and when to use it.
    pub description: Arc<str>,
    /// The JSON Schema of the arguments. Fields that it does not declare are refused, unless it allows them.
    pub schema: Arc<Value>,
    /// How much harm a call can do.
    pub risk: Risk,
    /// How long one call may take.
    pub timeout: Duration,
    /// Whether a call with an unknown outcome may simply run again. Reads always may.
    pub repeatable: bool,
    /// Whether a reversible call counts against the limit on destructive actions. Riskier ones always do.
    pub destructive: bool,
    /// How the effect is taken back.
    pub undo: Undo,
    /// Whether results are often long enough to need paging.
    pub long_results: bool,
    /// Whether the model is told of the tool only once some result [reveals](crate::Output::reveal) it.
    pub on_demand: bool,
    /// Whether calls that are not reads may run in parallel with other such calls. Calls that count against the
    /// [destructive limit](crate::Limits::destructive) still run one at a time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub side_by_side: bool,
    /// Whether the model is meant to call it again and again until the result changes, which is then no loop.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub polls: bool,
}

impl ToolSpec {
    /// An external tool, with a one-minute timeout, that is not safe to repeat and has no undo.
    pub fn new(name: &str, description: &str, schema: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            schema: Arc::new(schema),
            risk: Risk::default(),
            timeout: Duration::from_secs(60),
            repeatable: false,
            destructive: false,
            undo: Undo::None,
            long_results: false,
            on_demand: false,
            side_by_side: false,
            polls: false,
        }
    }

    /// Like [`new`](Self::new), with the schema of `A`. An empty description is taken from `A`'s doc comment.
    pub fn of<A: JsonSchema>(name: &str, description: &str) -> Self {
        let mut schema = crate::schema::derive::<A>();
        if schema["type"] == "null" {
            schema = serde_json::json!({"type": "object"});
        }
        let mut description = description.to_owned();
        if let Some(root) = schema.as_object_mut() {
            if description.is_empty() {
                description = root
                    .remove("description")
                    .as_ref()
                    .and_then(Value::as_str)
                    .unwrap_or_default()
                    .into();
            }
            // A struct with no fields takes none; without this it would take any.
            if ["additionalProperties", "oneOf", "anyOf"]
                .iter()
                .all(|key| !root.contains_key(*key))
            {
                root.entry("properties")
                    .or_insert_with(|| Value::Object(Default::default()));
            }
        }
        Self::new(name, &description, schema)
    }

    /// Sets how much harm a call can do.
    pub fn risk(mut self, risk: Risk) -> Self {
        self.risk = risk;
        self
    }

    /// Sets how long one call may take.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Declares that running a call twice has the same effect as running it once.
    pub fn repeatable(mut self) -> Self {
        self.repeatable = true;
        self
    }

    /// Counts calls against the limit on destructive actions, although they are reversible.
    pub fn destructive(mut self) -> Self {
        self.destructive = true;
        self
    }

    /// Says how the effect is taken back.
    pub fn undo(mut self, undo: Undo) -> Self {
        self.undo = undo;
        self
    }

    /// Offers the paging tool from the first step. Adding it later would cost the provider's prompt cache.
    pub fn long_results(mut self) -> Self {
        self.long_results = true;
        self
    }

    /// Keeps the tool out of the model's context until a result reveals it.
    pub fn on_demand(mut self) -> Self {
        self.on_demand = true;
        self
    }

    /// Declares that the tool polls, as one that waits for a deploy does.
    pub fn polls(mut self) -> Self {
        self.polls = true;
        self
    }

    /// Declares that the tool acts only through [nested calls](crate::Context::call_tool) and
    /// [child runs](crate::Context::child).
    ///
    /// Those have their own journals and pass the gateway one by one. So the call itself needs no approval, is safe to
    /// repeat after a crash, and may take a week, and the receipt lists their effects in its place.
    pub fn delegating(self) -> Self {
        self.risk(Risk::Reversible)
            .repeatable()
            .undo(Undo::Run)
            .timeout(Duration::from_secs(7 * 24 * 3600))
    }

    /// Says why a harness would refuse this contract. Use it to leave out a bad tool that came from elsewhere.
    pub fn check(&self) -> Result<(), String> {
        self.compile().map(drop)
    }

    pub(crate) fn compile(&self) -> Result<crate::schema::Schema, String> {
        if self.name.trim().is_empty() {
            return Err("it needs a name".into());
        }
        if self.schema.get("type").is_some_and(|kind| kind != "object") {
            return Err("its arguments must be an object; use a struct with named fields".into());
        }
        crate::schema::Schema::new(&self.schema)
            .map_err(|problem| format!("its schema is wrong: {problem}"))
    }

    pub(crate) fn token_bound(&self) -> u64 {
        (self.name.len() + self.description.len() + self.schema.to_string().len()) as u64 + 24
    }
}
