//! Several checks as one.

use std::{sync::Arc, time::Duration};

use harness_core::{
    Criterion, Value, Verdict, Verifier, async_trait, json,
    text::suggestion,
    verify::{Candidate, Outcome, Plan, Rung},
};

use crate::{Check, Kinds, evidence::bounded, verifier::require};

/// Passes when every check does. The cheapest runs first, and none runs after one has failed.
///
/// ```
/// use harness_verify::{Check, Command, Json, all_of};
///
/// let ready = all_of([Check::new(Command::default(), ("run", "make")), Check::new(Json, ("json", "out.json"))]);
/// harness_core::testing::builder().verifier("ready", ready);
/// ```
pub fn all_of(checks: impl IntoIterator<Item = Check>) -> Group {
    Group { need: Need::All, parts: Parts::Given(checks.into_iter().collect()) }
}

/// Passes when one check does. The cheapest runs first, and none runs after one has passed.
pub fn any_of(checks: impl IntoIterator<Item = Check>) -> Group {
    Group { need: Need::Any, parts: Parts::Given(checks.into_iter().collect()) }
}

/// Adds the kinds `all` and `any`, whose argument is a list of criteria of these same kinds.
///
/// [`all`](crate::all) has done this for the built-in kinds. Call it again to let groups hold your own.
pub fn with_groups(mut kinds: Kinds) -> Kinds {
    kinds.retain(|(kind, _)| Need::of(kind).is_none());
    let known = Arc::new(kinds.clone());
    let group = |need| Arc::new(Group { need, parts: Parts::Written(known.clone()) }) as Arc<dyn Verifier>;
    kinds.extend([("all", group(Need::All)), ("any", group(Need::Any))]);
    kinds
}

/// A verifier made by [`all_of`] or [`any_of`]. Its rung is that of its costliest part.
#[derive(Clone)]
pub struct Group {
    need: Need,
    parts: Parts,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Need {
    All,
    Any,
}

#[derive(Clone)]
enum Parts {
    Given(Vec<Check>),
    Written(Arc<Kinds>),
}

impl Need {
    fn of(kind: &str) -> Option<Self> {
        [("all", Self::All), ("any", Self::Any)].into_iter().find(|(name, _)| *name == kind).map(|(_, need)| need)
    }
}

impl Group {
    /// The parts with their plans, cheapest first.
    fn parts(&self, criterion: &Criterion) -> Result<Vec<(Plan, Check)>, String> {
        let checks = match &self.parts {
            Parts::Given(checks) => checks.clone(),
            Parts::Written(kinds) => criterion
                .args::<Vec<Criterion>>()?
                .into_iter()
                .map(|part| bind(part, kinds))
                .collect::<Result<_, _>>()?,
        };
        let mut parts =
            checks.into_iter().map(|check| Ok((check.planned()?, check))).collect::<Result<Vec<_>, String>>()?;
        parts.sort_by_key(|(plan, _)| plan.rung);
        // A person's answer goes to the whole group, so it would count for a question that was never asked.
        let people =
            parts.iter().filter(|(plan, check)| plan.rung == Rung::Person || check.criterion.kind() == "draft");
        require(people.count() < 2, "a group may ask a person only once; make each question a criterion of its own")?;
        Ok(parts)
    }
}

pub(crate) fn bind(mut criterion: Criterion, kinds: &Arc<Kinds>) -> Result<Check, String> {
    let find = |name: &str| match Need::of(name) {
        Some(need) => Some(Arc::new(Group { need, parts: Parts::Written(kinds.clone()) }) as Arc<dyn Verifier>),
        None => kinds.iter().find(|(kind, _)| *kind == name).map(|(_, verifier)| verifier.clone()),
    };
    criterion.find_kind(|key| find(key).is_some());
    let kind = criterion.kind();
    let unknown =
        || format!("there is no kind of check `{kind}`.{}", suggestion(kind, kinds.iter().map(|(kind, _)| *kind)));
    Ok(Check { verifier: find(kind).ok_or_else(unknown)?, criterion })
}

#[async_trait]
impl Verifier for Group {
    async fn verify(&self, work: &Candidate) -> Verdict {
        let parts = match self.parts(work.criterion()) {
            Ok(parts) => parts,
            Err(problem) => return Verdict::inconclusive(problem),
        };
        // The first of these that any part has is the group's.
        let order = match self.need {
            Need::All => [Outcome::Fail, Outcome::Waiting, Outcome::Inconclusive, Outcome::Pass],
            Need::Any => [Outcome::Pass, Outcome::Waiting, Outcome::Fail, Outcome::Inconclusive],
        };
        let mut found = Vec::new();
        for (at, (_, check)) in parts.iter().enumerate() {
            let at_start = work.at_start().and_then(|start| serde_json::from_value(start.data.get(at)?.clone()).ok());
            let verdict = check.on(work, at_start).await;
            let decides = verdict.outcome == order[0];
            found.push((check.criterion.name(), verdict));
            if decides {
                break;
            }
        }
        let outcome = order.into_iter().find(|outcome| found.iter().any(|(_, verdict)| verdict.outcome == *outcome));
        let telling = found.iter().filter(|(_, verdict)| Some(verdict.outcome) == outcome);
        let evidence: Vec<_> = telling.map(|(name, verdict)| format!("{name}: {}", verdict.evidence)).collect();
        let mut whole = Verdict::inconclusive(bounded(&evidence.join("\n")));
        whole.outcome = outcome.unwrap_or(Outcome::Inconclusive);
        for (_, part) in &mut found {
            whole.images.append(&mut part.images);
            whole.risks.append(&mut part.risks);
        }
        whole.data(found.iter().map(|(_, part)| json!(part)).collect::<Value>())
    }

    fn plan(&self, criterion: &Criterion) -> Result<Plan, String> {
        let parts = self.parts(criterion)?;
        let (costliest, _) = parts.last().ok_or("a group needs at least one check")?;
        let timeout = parts.iter().map(|(plan, _)| plan.timeout).fold(Duration::from_secs(1), Duration::saturating_add);
        Ok(Plan::new(costliest.rung)
            .timeout(timeout)
            .writes_directly(parts.iter().any(|(plan, _)| plan.writes_directly)))
    }
}

impl std::fmt::Debug for Group {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Group").field("need", &self.need).finish_non_exhaustive()
    }
}
