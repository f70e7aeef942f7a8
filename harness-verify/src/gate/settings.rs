//! Gates as a settings file describes them.

use std::sync::Arc;

use harness_core::{
    Criterion, Error, Result, Tool, Value, Verdict, Verifier, async_trait,
    document::one_or_many,
    json,
    verify::{Candidate, Plan, Rung},
    workspace::Workspace,
};
use harness_tools::Shell;
use serde::Deserialize;

use super::{Gate, When, arguments};
use crate::{Check, Kinds, group::bind};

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
    pub fn build(&self, shell: Shell, kinds: impl Fn(Shell) -> Kinds + Send + Sync + 'static) -> Result<Vec<Gate>> {
        if self.before.is_empty() && self.after.is_empty() {
            return Err(Error::Invalid("a gate needs a tool in `before` or `after`".into()));
        }
        let (name, check) = match &self.check[..] {
            [] => return Err(Error::Invalid("a gate needs a `check`, such as `run: cargo test`".into())),
            [one] => (one.name(), json!(one)),
            many => (many.iter().map(Criterion::name).collect::<Vec<_>>().join(", "), json!({"all": many})),
        };
        let mut written = Written { shell, kinds: Box::new(kinds), plan: Plan::default() };
        let sample = written.bound(&check, &|_| "a".into());
        let plan = sample.and_then(|check| check.planned()).map_err(Error::Invalid)?;
        if plan.rung == Rung::Person && !self.after.is_empty() {
            return Err(Error::Invalid("a person can be asked only `before` a call".into()));
        }
        written.plan = plan;
        let written = Arc::new(written);
        let carrier = move |args: &Value| Criterion::new("call", [&check, args]).named(&name);
        let before = self.before.iter().map(|tool| Gate::before_with(tool, written.clone(), carrier.clone()));
        let after =
            self.after.iter().map(|tool| Gate::new(tool, written.clone(), When::After(Arc::new(carrier.clone()))));
        Ok(before.chain(after).map(|gate| Gate { plan, ..gate }).collect())
    }
}

/// Its criterion carries a check as it was written, and the call's arguments to fill it with.
struct Written {
    shell: Shell,
    kinds: Box<dyn Fn(Shell) -> Kinds + Send + Sync>,
    plan: Plan,
}

impl Written {
    fn carried_by(&self, criterion: &Criterion) -> Result<Check, String> {
        let [check, args] = criterion.args::<[Value; 2]>()?;
        self.bound(&check, &|name| args[name].clone())
    }

    fn bound(&self, check: &Value, args: arguments::Arguments<'_>) -> Result<Check, String> {
        let (check, variables) = arguments::fill(check, args)?;
        let criterion = Criterion::deserialize(check).map_err(|why| why.to_string())?;
        bind(criterion, &Arc::new((self.kinds)(self.shell.clone().arguments(&variables))))
    }
}

#[async_trait]
impl Verifier for Written {
    async fn verify(&self, work: &Candidate) -> Verdict {
        match self.carried_by(work.criterion()) {
            Ok(check) => check.on(work, None).await,
            Err(why) => Verdict::inconclusive(why),
        }
    }

    async fn prepare(&self, criterion: &Criterion, workspace: Option<&Arc<dyn Workspace>>) -> Result<(), String> {
        self.carried_by(criterion)?.prepare(criterion, workspace).await
    }

    fn calls(&self, criterion: &Criterion) -> Vec<(Arc<dyn Tool>, Value)> {
        self.carried_by(criterion).map(|check| check.calls(criterion)).unwrap_or_default()
    }

    fn plan(&self, _: &Criterion) -> Result<Plan, String> {
        Ok(self.plan)
    }
}
