//! Bulk edits to anything that can be read and written: audit, plan, trial, apply and undo.

mod apply;
mod files;
#[cfg(feature = "http")]
mod link;
mod plan;
mod record;
mod report;
mod resource;
#[cfg(feature = "http")]
mod rest;
#[cfg(feature = "http")]
mod settings;
mod text;
mod tools;

use std::{collections::HashSet, path::Path, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use harness_core::{Contract, Criterion, Error, Harness, MASK, Result, Value, Verifier};

pub use apply::Mode;
pub use files::Files;
pub use plan::{Edit, Plan};
pub use report::{Note, Report};
pub use resource::{Item, Resource};
#[cfg(feature = "http")]
pub use rest::Rest;
#[cfg(feature = "http")]
pub use settings::ChangeSetSettings;
pub use text::{Match, Replace};

type Rule = Arc<dyn Fn(&Item) -> Option<String> + Send + Sync>;
type Check = Arc<dyn Fn(Item) -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

/// Changes many items of one [`Resource`], so that nobody's work is overwritten and all can be put back.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use harness_tools::{Folder, changeset::{ChangeSet, Files, Mode}};
///
/// # let dir = tempfile::tempdir()?;
/// # std::fs::write(dir.path().join("a.md"), "colour")?;
/// let pages = ChangeSet::new(Files::new(Folder::open(&dir)?, ["*.md"])?);
/// let plan = dir.path().join("spelling.json");
///
/// let found = pages.audit(|page| page.text().contains("colour")).await?;
/// pages.plan(&plan, found.iter().map(|page| (page, page.text().replace("colour", "color"))))?;
/// assert_eq!(pages.apply(&plan, Mode::Trial).await?.changed, ["a.md"]);
/// pages.apply(&plan, Mode::Commit).await?;
/// assert!(pages.undo(&plan).await?.is_complete());
/// # Ok(()) }
/// ```
///
/// A `Report` puts each item in one list: `changed`, `already`, `skipped` (someone else changed or removed it),
/// `blocked`, `failed` or `untried`. Applying stops after a batch in which most items failed and none changed.
///
/// # Crashes
///
/// `PLAN.undo` lies beside the plan. A batch's old and new contents are synced to it before the first write. After a
/// crash, a cancel or a lost reply, run the same step again: it reads each item that is in doubt, and writes only one
/// that is still as the plan found it. If the server stores something other than it was sent, undo goes by what was
/// stored. One process at a time can apply or undo a plan.
///
/// If a reply is lost and the server also altered the content, that looks like someone else's edit. The item is skipped
/// and listed, and its old content is in the undo record.
///
/// # As tools
///
/// For a set whose [`tools`](Self::tools) are named `posts`:
///
/// | Tool | Risk |
/// |---|---|
/// | `audit_posts {pattern, field, ids, offset}` | read |
/// | `plan_posts {replace: [{old, new, regex, field}], ids}` or `{set: [{id, checksum, content}]}` | read |
/// | `apply_posts {plan}` | read: it is a trial |
/// | `apply_posts {plan, commit: true}`, `undo_posts {plan}` | external; reversible for `Files::of_workspace` |
///
/// A plan's name is a checksum of its content and its run. An approval is therefore for exactly those edits, which the
/// request shows as a diff. Path and host rules hold, and secrets are neither shown nor altered. `Harness::undo` undoes
/// the run's commits.
#[derive(Clone)]
#[must_use]
pub struct ChangeSet {
    resource: Arc<dyn Resource>,
    rules: Vec<Rule>,
    checks: Vec<Check>,
    batch: usize,
}

impl ChangeSet {
    /// Works on `resource`, 20 items to a batch.
    pub fn new(resource: impl Resource) -> Self {
        Self {
            resource: Arc::new(resource),
            rules: Vec::new(),
            checks: Vec::new(),
            batch: 20,
        }
    }

    /// Sets how many items share one synced undo record. Applying stops after a batch that mostly failed and
    /// changed nothing.
    pub fn batch(self, items: usize) -> Self {
        Self {
            batch: items.max(1),
            ..self
        }
    }

    /// Keeps an edit from being made when `rule` gives a reason against the item as it would become.
    /// It is asked when planning, and again before the write.
    pub fn block(mut self, rule: impl Fn(&Item) -> Option<String> + Send + Sync + 'static) -> Self {
        self.rules.push(Arc::new(rule));
        self
    }

    /// Checks each item once it is written, for example by fetching its live page. One that fails is put back.
    pub fn verify<Fut>(mut self, check: impl Fn(Item) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<(), String>> + Send + 'static,
    {
        self.checks.push(Arc::new(move |item| check(item).boxed()));
        self
    }

    /// Like [`verify`](Self::verify), with a verifier and each item's criterion. An item with none is not checked,
    /// and one whose verdict is not a pass is put back. The verifier runs on its own, with no workspace or model.
    pub fn verify_with(
        self,
        verifier: impl Verifier,
        criterion: impl Fn(&Item) -> Option<Criterion> + Send + Sync + 'static,
    ) -> Self {
        let verifier = Arc::new(verifier);
        self.verify(move |item| {
            let verifier = verifier.clone();
            let criterion = criterion(&item);
            async move {
                let Some(criterion) = criterion else {
                    return Ok(());
                };
                // With no model, the run can only check the criterion once and end.
                let harness = Harness::without_model()
                    .verifier(criterion.kind(), verifier)
                    .build();
                let contract = Contract::new("Check an item")
                    .done_when(criterion)
                    .skip_if_done();
                let receipt = async { harness?.run(contract).await }
                    .await
                    .map_err(|error| error.to_string())?;
                let Some(gap) = receipt.not_verified().first() else {
                    return Ok(());
                };
                Err(gap
                    .evidence
                    .clone()
                    .unwrap_or_else(|| "the check did not run".into()))
            }
        })
    }

    /// Reads every item and returns those that `wanted` picks. It writes nothing.
    pub async fn audit(&self, wanted: impl FnMut(&Item) -> bool) -> Result<Vec<Item>> {
        let items = self.resource.list().await;
        let mut items = items
            .map_err(|error| Error::Environment(format!("{}: {error}", self.resource.name())))?;
        items.retain(wanted);
        Ok(items)
    }

    /// Saves a plan to give these items new content, or for an object new values of some of its fields.
    ///
    /// The plan holds each item's checksum as it was read. The file may replace only a plan that was never applied.
    pub fn plan<'a>(
        &self,
        file: impl AsRef<Path>,
        edits: impl IntoIterator<Item = (&'a Item, impl Into<Value>)>,
    ) -> Result<Plan> {
        let plan = self.draft(edits)?;
        plan.save(file.as_ref()).map(|()| plan)
    }

    fn draft<'a>(
        &self,
        edits: impl IntoIterator<Item = (&'a Item, impl Into<Value>)>,
    ) -> Result<Plan> {
        let mut plan = Plan {
            resource: self.resource.name(),
            edits: Vec::new(),
            blocked: Vec::new(),
        };
        let mut seen = HashSet::new();
        for (item, change) in edits {
            if !seen.insert(&item.id) {
                return Err(Error::Invalid(format!(
                    "`{}` is edited twice; join its edits into one",
                    item.id
                )));
            }
            let change = change.into();
            if item.with(&change).content == item.content {
                continue;
            }
            match self.validate(item, &change) {
                Ok(after) => plan.edits.push(Edit::between(item, &after)),
                Err(reason) => plan.blocked.push(Note::new(&item.id, reason)),
            }
        }
        Ok(plan)
    }

    /// The item as `change` would leave it, unless that is not allowed.
    fn validate(&self, item: &Item, change: &Value) -> Result<Item, String> {
        item.fits(change)?;
        let after = item.with(change);
        let masks = |item: &Item| {
            item.texts()
                .map(|(_, text)| text.matches(MASK).count())
                .sum::<usize>()
        };
        if masks(&after) > masks(item) {
            return Err(format!("it would write `{MASK}` in place of a secret"));
        }
        self.rules
            .iter()
            .find_map(|rule| rule(&after))
            .map_or(Ok(after), Err)
    }
}

impl std::fmt::Debug for ChangeSet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ChangeSet")
            .field(&self.resource.name())
            .finish()
    }
}
