//! The tools and verifiers that a harness has, checked once when it is built.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;

use crate::{
    Contract, Criterion, Error, Result, Tool, ToolSpec, Value, Verifier,
    engine::checks::Bound,
    mask::Masker,
    schema::Schema,
    text::{listed, suggestion},
};

pub(crate) struct Installed {
    pub(crate) tool: Arc<dyn Tool>,
    /// As the model is shown it: undeclared fields are forbidden and secrets are masked.
    pub(crate) spec: ToolSpec,
    pub(crate) schema: Schema,
    pub(crate) token_bound: u64,
}

impl Installed {
    pub(crate) fn new(
        tool: Arc<dyn Tool>,
        mut spec: ToolSpec,
        masker: &Masker,
    ) -> Result<Arc<Self>> {
        let schema = spec
            .compile()
            .map_err(|problem| Error::Invalid(format!("tool `{}`: {problem}", spec.name)))?;
        let mut shown = schema.json.clone();
        masker.json(&mut shown);
        spec.schema = shown.into();
        spec.description = masker.text(&spec.description).into();
        Ok(Arc::new(Self {
            tool,
            token_bound: spec.token_bound(),
            spec,
            schema,
        }))
    }

    /// A model's arguments, if they fit the schema.
    pub(crate) fn parse(&self, arguments: &str) -> Result<Value, String> {
        self.schema
            .parse(if matches!(arguments.trim(), "" | "null") {
                "{}"
            } else {
                arguments
            })
    }
}

#[derive(Clone, Default)]
pub(crate) struct Tools {
    in_order: Vec<Arc<Installed>>,
    by_name: HashMap<Arc<str>, usize>,
}

impl Tools {
    pub(crate) fn add(&mut self, tool: Arc<Installed>) -> Result<()> {
        if self
            .by_name
            .insert(tool.spec.name.clone(), self.in_order.len())
            .is_some()
        {
            return Err(Error::Invalid(format!(
                "tool `{}`: another tool has this name",
                tool.spec.name
            )));
        }
        self.in_order.push(tool);
        Ok(())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Arc<Installed>> {
        self.in_order.get(*self.by_name.get(name)?)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Installed>> {
        self.in_order.iter()
    }

    pub(crate) fn check_approvals(&self, contract: &Contract) -> Result<()> {
        let Some(name) = contract
            .approval_required
            .iter()
            .find(|name| self.get(name).is_none())
        else {
            return Ok(());
        };
        let names = || {
            self.iter()
                .filter(|tool| !tool.spec.on_demand)
                .map(|tool| &*tool.spec.name)
        };
        let message = format!(
            "approval_required: `{name}` names no tool (the tools are: {}).{}",
            listed(names()),
            suggestion(name, names())
        );
        Err(contract.error_at(&["approval_required", name], &message))
    }
}

#[derive(Default)]
pub(crate) struct Verifiers(pub(crate) BTreeMap<String, Arc<dyn Verifier>>);

impl Verifiers {
    pub(crate) fn kinds(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Finds a criterion's verifier and has it check the arguments. Only a sentence may have none.
    pub(crate) fn bind(&self, criterion: &Criterion) -> Result<Option<Bound>, String> {
        if let Some(kind) = criterion
            .optional_kind()
            .filter(|_| !self.0.contains_key(Criterion::OPTIONAL))
        {
            return self.bind(&kind.into());
        }
        let mut criterion = criterion.clone();
        criterion.find_kind(|key| self.0.contains_key(key));
        if let Some(problem) = criterion.problem.take() {
            return Err(problem);
        }
        if criterion.kind().trim().is_empty() {
            return Err("it is empty".into());
        }
        let Some(verifier) = self.0.get(criterion.kind()).cloned() else {
            let near = criterion
                .keys()
                .map(|key| suggestion(key, self.kinds()))
                .find(|near| !near.is_empty())
                .unwrap_or_default();
            let unknown = format!(
                "there is no kind of check `{}` (the kinds are: {}).{near}",
                criterion.kind(),
                listed(self.kinds())
            );
            return if criterion.is_sentence() {
                Ok(None)
            } else {
                Err(unknown)
            };
        };
        Ok(Some(Bound {
            plan: verifier.plan(&criterion)?,
            policy: verifier.policy(&criterion),
            criterion,
            verifier,
        }))
    }

    pub(crate) fn bind_all(&self, contract: &Contract) -> Result<Vec<Option<Bound>>> {
        let bind = |(index, criterion): (usize, &Criterion)| {
            let bound = self
                .bind(criterion)
                .map_err(|problem| contract.criterion_error(index, &problem))?;
            // One word is no sentence for a person to read, so it was meant to name a verifier.
            if bound.is_none()
                && criterion.is_sentence()
                && !criterion.kind().trim().contains(char::is_whitespace)
            {
                let word = criterion.kind();
                let problem = format!(
                    "`{word}` names no verifier (the kinds are: {}).{} To have it listed as not verified, write \
                     `optional: {word}`.",
                    listed(self.kinds()),
                    suggestion(word, self.kinds())
                );
                return Err(contract.criterion_error(index, &problem));
            }
            Ok(bound)
        };
        contract.done_when.iter().enumerate().map(bind).collect()
    }
}
