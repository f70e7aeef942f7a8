//! What a run is to do, and what counts as done.

mod amendment;
mod criterion;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use amendment::Amendment;
pub use criterion::{Criterion, CriterionSource};

use crate::{
    Error, Result,
    document::{Document, one_or_many},
    mask::Masker,
    model::Image,
};

const MAX_BYTES: usize = 32 << 20;
const MAX_ITEMS: usize = 10_000;

/// A task with its bounds and its proof. A bare string is a contract with only an objective.
///
/// ```
/// use harness_core::Contract;
///
/// let contract = Contract::new("Fix the coupon that is applied twice")
///     .input("src/checkout.rs")
///     .constraint("Keep the database schema")
///     .done_when(("run", "cargo test"))
///     .done_when("mobile flow reviewed");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Contract {
    /// What to achieve.
    pub objective: String,
    /// Where to start: paths, addresses or names.
    #[serde(
        default,
        skip_serializing_if = "Vec::is_empty",
        deserialize_with = "one_or_many"
    )]
    pub inputs: Vec<String>,
    /// What must stay true. A constraint is checked only by a criterion of the same name.
    #[serde(
        default,
        skip_serializing_if = "Vec::is_empty",
        deserialize_with = "one_or_many"
    )]
    pub constraints: Vec<String>,
    /// What to hand over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deliverable: Option<String>,
    /// What must be proved for the run to end `verified`.
    #[serde(
        default,
        skip_serializing_if = "Vec::is_empty",
        deserialize_with = "one_or_many"
    )]
    pub done_when: Vec<Criterion>,
    /// Tools whose every call needs approval. This can only tighten the harness's policy.
    #[serde(
        default,
        skip_serializing_if = "Vec::is_empty",
        deserialize_with = "one_or_many"
    )]
    pub approval_required: Vec<String>,
    /// Whether to end `verified` with no model call if every check passes at the start.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_if_done: bool,
    /// How often the run may give up an approach that is exhausted, undo it and start again. The default is never.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fresh_starts: Option<u32>,
    /// Images that go with the objective.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(skip)]
    pub(crate) document: Option<Document>,
}

impl Contract {
    /// A contract with only an objective.
    pub fn new(objective: impl Into<String>) -> Self {
        Self {
            objective: objective.into(),
            ..Self::default()
        }
    }

    /// Reads a `.json` file, or with the `yaml` feature a YAML file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let mut contract = Self::from_document(Document::read(&path)?)?;
        let path = path.as_ref().canonicalize().ok();
        let source = path.map(|path| CriterionSource {
            path: path.to_string_lossy().into(),
            last_line: None,
        });
        contract.done_when = contract
            .done_when
            .into_iter()
            .map(|it| it.with_source(source.clone()))
            .collect();
        Ok(contract)
    }

    /// Reads JSON text.
    pub fn from_json(json: &str) -> Result<Self> {
        Self::from_document(Document::new("contract.json", json))
    }

    /// Reads YAML text.
    #[cfg(feature = "yaml")]
    pub fn from_yaml(yaml: &str) -> Result<Self> {
        Self::from_document(Document::new("contract.yaml", yaml))
    }

    fn from_document(document: Document) -> Result<Self> {
        let document = document.refuse_blank_checks(&["done_when"]);
        document.refuse_list()?;
        let contract: Self = document.parse()?;
        Ok(Self {
            document: Some(document),
            ..contract
        })
    }

    /// Adds a place to start.
    pub fn input(mut self, input: impl Into<String>) -> Self {
        self.inputs.push(input.into());
        self
    }

    /// Adds something that must stay true.
    pub fn constraint(mut self, constraint: impl Into<String>) -> Self {
        self.constraints.push(constraint.into());
        self
    }

    /// Says what to hand over.
    pub fn deliverable(mut self, deliverable: impl Into<String>) -> Self {
        self.deliverable = Some(deliverable.into());
        self
    }

    /// Adds a criterion: `(kind, arguments)`, a verifier's name, or a [`Criterion`].
    pub fn done_when(mut self, criterion: impl Into<Criterion>) -> Self {
        self.done_when.push(criterion.into());
        self
    }

    /// Makes every call to `tool` need approval.
    pub fn approval_required(mut self, tool: impl Into<String>) -> Self {
        self.approval_required.push(tool.into());
        self
    }

    /// Ends `verified` with no model call if every check passes at the start.
    pub fn skip_if_done(mut self) -> Self {
        self.skip_if_done = true;
        self
    }

    /// Sets [`fresh_starts`](field@Self::fresh_starts). It helps a small model, which tends to copy its own last steps.
    /// Without it, the harness never undoes the model's work by itself.
    ///
    /// [`FreshStarts`](crate::strategy::FreshStarts) says when an approach is exhausted. Files go back as in an undo, so
    /// those that the workspace does not track stay as they are.
    pub fn fresh_starts(mut self, most: u32) -> Self {
        self.fresh_starts = Some(most);
        self
    }

    /// Adds an image to the objective.
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// An error that names the file and line, if the contract came from a file.
    pub(crate) fn error_at(&self, trail: &[&str], message: &str) -> Error {
        match &self.document {
            Some(document) => document.error_at(trail, message),
            None => Error::Invalid(format!("the contract's {message}")),
        }
    }

    /// An error in the criterion at `index`, which points at the word in the problem's first backticks.
    pub(crate) fn criterion_error(&self, index: usize, problem: &str) -> Error {
        let culprit = problem.split('`').nth(1).filter(|word| !word.is_empty());
        let culprit = culprit
            .or(self.done_when.get(index).map(Criterion::kind))
            .unwrap_or_default();
        let place = format!("[{index}]");
        self.error_at(
            &["done_when", &place, culprit],
            &format!("done_when{place}: {problem}"),
        )
    }

    pub(crate) fn check_size(&self) -> Result<()> {
        let texts = self
            .inputs
            .iter()
            .chain(&self.constraints)
            .chain(&self.deliverable)
            .chain([&self.objective]);
        if texts.map(String::len).sum::<usize>() > MAX_BYTES {
            return Err(self.error_at(&[], "text is over the limit of 32 MiB"));
        }
        let lists = [
            ("done_when", self.done_when.len()),
            ("inputs", self.inputs.len()),
            ("constraints", self.constraints.len()),
        ];
        match lists.into_iter().find(|(_, items)| *items > MAX_ITEMS) {
            Some((list, _)) => Err(self.error_at(
                &[list],
                &format!("{list}: it passes the limit of {MAX_ITEMS} items"),
            )),
            None => Ok(()),
        }
    }

    pub(crate) fn mask(&mut self, masker: &Masker) {
        let lists = self
            .inputs
            .iter_mut()
            .chain(&mut self.constraints)
            .chain(&mut self.deliverable);
        for text in lists.chain([&mut self.objective]) {
            if let std::borrow::Cow::Owned(masked) = masker.text(text) {
                *text = masked;
            }
        }
        self.done_when
            .iter_mut()
            .for_each(|criterion| criterion.mask(masker));
    }
}

impl From<&str> for Contract {
    fn from(objective: &str) -> Self {
        Self::new(objective)
    }
}

impl From<String> for Contract {
    fn from(objective: String) -> Self {
        Self::new(objective)
    }
}
