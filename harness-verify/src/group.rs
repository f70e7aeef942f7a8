//! Several checks as one.

use std::{sync::Arc, time::Duration};

use harness_core::{
    Context, Criterion, Decision, Policy, Proposal, Tool, Value, Verdict, Verifier, async_trait,
    json,
    text::suggestion,
    tool::Target,
    verify::{Candidate, Outcome, Plan, Rung},
    workspace::Workspace,
};

use crate::{Check, evidence::bounded, halt::require};

/// Verifiers with their kinds, as [`Builder::verifiers`](harness_core::Builder::verifiers) takes them.
pub type Kinds = Vec<(&'static str, Arc<dyn Verifier>)>;

/// Passes when every check does. The cheapest runs first, and none runs after one has failed.
///
/// ```
/// use harness_verify::{Check, Command, Json, all_of};
///
/// let ready = all_of([Check::new(Command::default(), ("run", "make")), Check::new(Json, ("json", "out.json"))]);
/// harness_core::testing::builder().verifier("ready", ready);
/// ```
pub fn all_of(checks: impl IntoIterator<Item = Check>) -> Group {
    Group {
        need: Need::All,
        parts: Parts::Given(checks.into_iter().collect()),
    }
}

/// Passes when one check does. The cheapest runs first, and none runs after one has passed.
pub fn any_of(checks: impl IntoIterator<Item = Check>) -> Group {
    Group {
        need: Need::Any,
        parts: Parts::Given(checks.into_iter().collect()),
    }
}

/// Adds the kinds `all` and `any`, whose argument is a list of criteria of these same kinds.
///
/// [`all`](crate::all) has done this for the built-in kinds. Call it again to let groups hold your own.
pub fn with_groups(mut kinds: Kinds) -> Kinds {
    kinds.retain(|(kind, _)| !matches!(*kind, "all" | "any"));
    kinds.extend(groups_of(&Arc::new(kinds.clone())));
    kinds
}

/// A verifier made by [`all_of`] or [`any_of`]. Its rung is that of its costliest part.
#[derive(Clone, derive_more::Debug)]
#[debug("Group({need:?})")]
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

/// The kinds `all` and `any`, whose parts are of these `kinds` or are groups themselves.
fn groups_of(kinds: &Arc<Kinds>) -> Kinds {
    let group = |need| {
        Arc::new(Group {
            need,
            parts: Parts::Written(kinds.clone()),
        })
    };
    vec![("all", group(Need::All)), ("any", group(Need::Any))]
}

impl Group {
    /// The parts with their plans, cheapest first.
    fn parts(&self, criterion: &Criterion) -> Result<Vec<(Plan, Check)>, String> {
        let checks = match &self.parts {
            Parts::Given(checks) => checks.clone(),
            Parts::Written(kinds) => criterion
                .args::<Vec<Criterion>>()?
                .into_iter()
                .map(|part| bind(part.with_source(criterion.source().cloned()), kinds))
                .collect::<Result<_, _>>()?,
        };
        let mut parts = checks
            .into_iter()
            .map(|check| Ok((check.planned()?, check)))
            .collect::<Result<Vec<_>, String>>()?;
        parts.sort_by_key(|(plan, _)| plan.rung);
        // A person's answer goes to the whole group, so it would count for a question that was never asked.
        let people = parts
            .iter()
            .filter(|(plan, check)| plan.rung == Rung::Person || check.criterion.kind() == "draft");
        require(
            people.count() < 2,
            "a group may ask a person only once; make each question a criterion of its own",
        )?;
        Ok(parts)
    }

    /// The parts of a criterion that `plan` has accepted.
    fn checks(&self, criterion: &Criterion) -> Vec<Check> {
        self.parts(criterion)
            .unwrap_or_default()
            .into_iter()
            .map(|(_, check)| check)
            .collect()
    }
}

pub(crate) fn bind(mut criterion: Criterion, kinds: &Arc<Kinds>) -> Result<Check, String> {
    let groups = groups_of(kinds);
    let find = |name: &str| {
        groups
            .iter()
            .chain(&**kinds)
            .find(|(kind, _)| *kind == name)
            .map(|(_, it)| it.clone())
    };
    criterion.find_kind(|key| find(key).is_some());
    let kind = criterion.kind();
    let unknown = || {
        format!(
            "there is no kind of check `{kind}`.{}",
            suggestion(kind, kinds.iter().map(|(kind, _)| *kind))
        )
    };
    Ok(Check {
        verifier: find(kind).ok_or_else(unknown)?,
        criterion,
    })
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
            Need::All => [
                Outcome::Fail,
                Outcome::Waiting,
                Outcome::Inconclusive,
                Outcome::Pass,
            ],
            Need::Any => [
                Outcome::Pass,
                Outcome::Waiting,
                Outcome::Fail,
                Outcome::Inconclusive,
            ],
        };
        let mut found = Vec::new();
        for (at, (_, check)) in parts.iter().enumerate() {
            let at_start = work
                .at_start()
                .and_then(|start| serde_json::from_value(start.data.get(at)?.clone()).ok());
            let verdict = check.on(work, at_start).await;
            let decides = verdict.outcome == order[0];
            found.push((check.criterion.name(), verdict));
            if decides {
                break;
            }
        }
        let outcome = order
            .into_iter()
            .find(|outcome| found.iter().any(|(_, verdict)| verdict.outcome == *outcome));
        let deciding = found
            .iter()
            .filter(|(_, verdict)| Some(verdict.outcome) == outcome);
        let evidence: Vec<_> = deciding
            .map(|(name, verdict)| format!("{name}: {}", verdict.evidence))
            .collect();
        let evidence = evidence.join("\n");
        // A person must see all that they are asked about.
        let mut whole = Verdict::inconclusive(if outcome == Some(Outcome::Waiting) {
            evidence
        } else {
            bounded(&evidence)
        });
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
        let timeout = parts
            .iter()
            .map(|(plan, _)| plan.timeout)
            .fold(Duration::from_secs(1), Duration::saturating_add);
        Ok(Plan::new(costliest.rung)
            .timeout(timeout)
            .writes_directly(parts.iter().any(|(plan, _)| plan.writes_directly)))
    }

    async fn prepare(
        &self,
        criterion: &Criterion,
        workspace: Option<&Arc<dyn Workspace>>,
    ) -> Result<(), String> {
        for check in self.checks(criterion) {
            check.prepare(criterion, workspace).await?;
        }
        Ok(())
    }

    fn describe(&self, criterion: &Criterion) -> Option<String> {
        let parts: Vec<_> = self
            .checks(criterion)
            .iter()
            .filter_map(|check| check.describe(criterion))
            .collect();
        Some(format!(
            "{} of: ({})",
            if self.need == Need::All { "All" } else { "One" },
            parts.join("), (")
        ))
    }

    fn policy(&self, criterion: &Criterion) -> Option<Arc<dyn Policy>> {
        let checks = self.checks(criterion);
        let parts: Vec<_> = checks
            .iter()
            .filter_map(|check| check.policy(criterion))
            .collect();
        let binds = !parts.is_empty() && (self.need == Need::All || parts.len() == checks.len());
        binds.then(|| {
            Arc::new(Policies {
                need: self.need,
                parts,
            }) as Arc<dyn Policy>
        })
    }

    fn calls(&self, criterion: &Criterion) -> Vec<(Arc<dyn Tool>, Value)> {
        self.checks(criterion)
            .iter()
            .flat_map(|check| check.calls(criterion))
            .collect()
    }
}

/// The policies of a group's parts. Where one part is enough, only what breaks them all is refused.
struct Policies {
    need: Need,
    parts: Vec<Arc<dyn Policy>>,
}

impl Policies {
    fn combine(&self, answers: Vec<Decision>) -> Decision {
        let has_way = answers
            .iter()
            .any(|answer| matches!(answer, Decision::Abstain | Decision::Allow));
        if self.need == Need::Any && has_way {
            return Decision::Abstain;
        }
        answers
            .into_iter()
            .fold(Decision::Abstain, Decision::strictest)
    }
}

#[async_trait]
impl Policy for Policies {
    async fn decide(&self, call: &Proposal<'_>) -> Decision {
        let mut answers = Vec::new();
        for part in &self.parts {
            answers.push(part.decide(call).await);
        }
        self.combine(answers)
    }

    fn judge(&self, target: &Target, cx: &Context) -> Decision {
        self.combine(
            self.parts
                .iter()
                .map(|part| part.judge(target, cx))
                .collect(),
        )
    }
}
