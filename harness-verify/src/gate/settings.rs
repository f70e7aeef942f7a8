//! Gates as a settings file describes them.

use std::sync::Arc;

use harness_core::{
    Criterion, Error, Output, Result, Value, document::one_or_many, json, verify::Rung,
};
use harness_tools::Shell;
use serde::Deserialize;

use super::{Gate, When, arguments};
use crate::{Kinds, group::bind};

/// An entry of `gates:` in a settings file: a criterion that calls must meet `before` or `after` they run.
///
/// A command gets the call's argument `slug` as the variable `ARG_slug`, and never as shell code.
///
/// ```
/// use harness_core::{Builder, document::Document};
/// use harness_tools::{Shell, git};
/// use harness_verify::GateSettings;
///
/// let written = "{before: [git_commit, git_push], check: {run: cargo fmt --check}}";
/// let settings: GateSettings = Document::new("gate.yaml", written).parse()?;
/// let gates = settings.build(Shell::default(), harness_verify::all)?;
/// gates.into_iter().fold(harness_core::testing::builder(), Builder::hook).tools(git::tools()).build()?;
/// # harness_core::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GateSettings {
    #[serde(default, deserialize_with = "one_or_many")]
    before: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    after: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    check: Vec<Criterion>,
}

impl GateSettings {
    /// A gate for each tool. `kinds` gives the verifiers for a shell, as [`all`](crate::all) does.
    ///
    /// # Errors
    /// If it names no tool, or the check is wrong or uses an argument where none may stand.
    pub fn build(
        &self,
        shell: Shell,
        kinds: impl Fn(Shell) -> Kinds + Send + Sync + 'static,
    ) -> Result<Vec<Gate>> {
        if self.before.is_empty() && self.after.is_empty() {
            return Err(Error::Invalid(
                "a gate needs a tool in `before` or `after`".into(),
            ));
        }
        let (name, check) = match &self.check[..] {
            [] => {
                return Err(Error::Invalid(
                    "a gate needs a `check`, such as `run: cargo test`".into(),
                ));
            }
            [one] => (one.name(), json!(one)),
            many => (
                many.iter()
                    .map(Criterion::name)
                    .collect::<Vec<_>>()
                    .join(", "),
                json!({"all": many}),
            ),
        };
        let bind_with = move |check: &Value, args: arguments::Arguments<'_>| {
            let (check, variables) = arguments::fill(check, args)?;
            let criterion = Criterion::deserialize(check).map_err(|why| why.to_string())?;
            bind(
                criterion,
                &Arc::new(kinds(shell.clone().arguments(&variables))),
            )
        };
        let plan = bind_with(&check, &|_| "a".into())
            .and_then(|check| check.planned())
            .map_err(Error::Invalid)?;
        if plan.rung == Rung::Person && !self.after.is_empty() {
            return Err(Error::Invalid(
                "a person can be asked only `before` a call".into(),
            ));
        }
        // The gate's criterion carries the check as it was written, and the call's arguments to fill it with.
        let carrier = Arc::new(move |args: &Value, _: &Output| {
            Criterion::new("call", [&check, args]).named(&name)
        });
        let unpack = Arc::new(move |carrier: &Criterion| {
            let [check, args] = carrier.args::<[Value; 2]>()?;
            bind_with(&check, &|name| args[name].clone())
        });
        let gate = |tool: &str, when| Gate {
            tool: tool.into(),
            when,
            criterion: carrier.clone(),
            bind: unpack.clone(),
            plan,
        };
        let before = self.before.iter().map(|tool| gate(tool, When::Before));
        Ok(before
            .chain(self.after.iter().map(|tool| gate(tool, When::After)))
            .collect())
    }
}
