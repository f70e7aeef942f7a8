use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Risk, Target, ToolSpec, Undo};
use crate::Context;

/// A call that has passed validation.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Proposal<'a> {
    /// The tool's name.
    pub tool: &'a str,
    /// The arguments.
    pub args: &'a Value,
    /// How much harm this call can do.
    pub risk: Risk,
    /// The run, its caller and the application's state.
    pub cx: &'a Context,
    pub(crate) misread: &'a std::sync::OnceLock<String>,
    pub(crate) spec: &'a ToolSpec,
    pub(crate) targets: &'a (dyn Targets + 'a),
}

/// Works out what a call touches, only when a policy asks.
pub(crate) trait Targets: Sync {
    fn of(&self, args: &Value, cx: &Context) -> Vec<Target>;
}

impl Targets for std::sync::Arc<dyn super::Tool> {
    fn of(&self, args: &Value, cx: &Context) -> Vec<Target> {
        self.targets(args, cx)
    }
}

impl Targets for Vec<Target> {
    fn of(&self, _: &Value, _: &Context) -> Vec<Target> {
        self.clone()
    }
}

crate::debug::debug!(Proposal<'a>, tool, args, risk);

impl Proposal<'_> {
    /// The arguments as `A`, if this is a call to `tool`.
    ///
    /// If they are not an `A`, the call is denied whatever the policy answers, so that a mistake in `A` cannot
    /// switch a rule off. `A` may leave out the fields that it does not need.
    pub fn args_of<A: DeserializeOwned>(&self, tool: &str) -> Option<A> {
        let read = (self.tool == tool).then(|| crate::schema::typed(self.args))?;
        let name = std::any::type_name::<A>();
        read.map_err(|why| {
            self.misread.set(format!(
                "a policy cannot read the arguments as `{name}`: {why}"
            ))
        })
        .ok()
    }

    /// The arguments, with the schema's default for each that is left out.
    pub fn args_with_defaults(&self) -> Value {
        let mut args = self.args.clone();
        for (name, field) in self.spec.schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
        {
            if let (Some(given), Some(default)) = (args.as_object_mut(), field.get("default")) {
                given.entry(name).or_insert_with(|| default.clone());
            }
        }
        args
    }

    /// How the call's effect would be taken back.
    pub fn undo(&self) -> Undo {
        self.spec.undo
    }

    /// The paths, commands and hosts that the tool says this call touches.
    pub fn targets(&self) -> Vec<Target> {
        self.targets.of(self.args, self.cx)
    }
}
