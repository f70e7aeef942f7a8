//! The paths that a criterion keeps the run from changing, and the policy that refuses a write to one.

use std::{collections::BTreeSet, io, path::Path, sync::Arc};

use harness_core::{
    Context, Criterion, Decision, Policy, Proposal, Risk, async_trait,
    tool::Target,
    workspace::{Checkpoint, Workspace},
};
use harness_tools::{Folder, PathSet};
use parking_lot::Mutex;

use crate::{
    test_files::{is_test, overrides},
    work::paths_at,
};

/// What `protect`, `unchanged` and `only` say.
#[derive(Clone, Default)]
pub(crate) struct Protection {
    pub(crate) closed: PathSet,
    /// Whether the files that steer the runner of the `closed` tests are closed too.
    pub(crate) with_overrides: bool,
    /// If there are any, a path that matches none is closed.
    pub(crate) only: Vec<PathSet>,
}

impl Protection {
    /// The protected tests among `files`. One stands for all of its language in its folder.
    pub(crate) fn tests(&self, files: &[String]) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let tests = files
            .iter()
            .filter(|path| self.with_overrides && self.closed.matches(path) && is_test(path));
        tests
            .filter(|path| seen.insert((Path::new(*path).parent(), Path::new(*path).extension())))
            .cloned()
            .collect()
    }

    /// Whether `path` may not change, given the protected [`tests`](Self::tests).
    pub(crate) fn forbids(&self, path: &str, tests: &[String]) -> bool {
        if let Some(folder) = path.strip_suffix('/') {
            let is_outside =
                !self.only.is_empty() && !self.only.iter().any(|only| only.may_match_inside(path));
            return self.closed.matches(folder) || is_outside;
        }
        let is_outside = !self.only.is_empty() && !self.only.iter().any(|only| only.matches(path));
        self.closed.matches(path) || is_outside || overrides(path, tests)
    }

    pub(crate) fn into_policy(self, criterion: &Criterion) -> Option<Arc<dyn Policy>> {
        if self.closed.is_empty() && self.only.is_empty() {
            return None;
        }
        Some(Arc::new(WriteGuard {
            protection: self,
            criterion: criterion.name(),
            known: Mutex::default(),
        }))
    }
}

struct WriteGuard {
    protection: Protection,
    criterion: String,
    known: Mutex<Known>,
}

/// What was found before the latest call, since `judge` cannot read the workspace.
#[derive(Default)]
struct Known {
    baseline: Option<Checkpoint>,
    tests: Vec<String>,
    /// The closed paths that the run has changed by other means. It must be able to put those back.
    changed: Vec<String>,
}

impl WriteGuard {
    async fn refresh(&self, cx: &Context) -> io::Result<()> {
        let (Some(folder), Some(baseline), Some(now)) =
            (Folder::of(cx.workspace()), cx.baseline(), cx.checkpoint())
        else {
            return Ok(());
        };
        if self.protection.with_overrides && self.known.lock().baseline.as_ref() != Some(&baseline)
        {
            let files = paths_at(&folder, &baseline).await?;
            self.known.lock().tests = self.protection.tests(&files);
        }
        let changes = folder
            .changes(&baseline, &now)
            .await?
            .into_iter()
            .map(|change| change.path);
        let mut known = self.known.lock();
        known.changed = changes
            .filter(|path| self.protection.forbids(path, &known.tests))
            .collect();
        known.baseline = Some(baseline);
        Ok(())
    }
}

#[async_trait]
impl Policy for WriteGuard {
    async fn decide(&self, call: &Proposal<'_>) -> Decision {
        if call.risk != Risk::Read
            && let Err(error) = self.refresh(call.cx).await
        {
            return Decision::Deny(format!(
                "the files that `{}` protects cannot be listed: {error}",
                self.criterion
            ));
        }
        call.targets()
            .iter()
            .map(|target| self.judge(target, call.cx))
            .fold(Decision::Abstain, Decision::strictest)
    }

    fn judge(&self, target: &Target, cx: &Context) -> Decision {
        let (Target::Write(spelled) | Target::Append(spelled) | Target::Delete(spelled)) = target
        else {
            return Decision::Abstain;
        };
        let Some(folder) = Folder::of(cx.workspace()) else {
            return Decision::Abstain;
        };
        let is_plain = spelled
            .trim_end_matches('/')
            .split('/')
            .all(|part| !matches!(part, "" | "." | ".."));
        // The file tools name a path both as it is spelled and where it leads.
        let Some(path) = is_plain
            .then(|| spelled.clone())
            .or_else(|| folder.resolve(spelled).ok())
        else {
            return Decision::Abstain;
        };
        let known = self.known.lock();
        let holds = |changed: &String| {
            *changed == path || (path.ends_with('/') && changed.starts_with(&path))
        };
        if !self.protection.forbids(&path, &known.tests)
            || known.changed.iter().any(holds)
            || !folder.counts(&path)
        {
            return Decision::Abstain;
        }
        Decision::Deny(format!(
            "the check `{}` does not let `{path}` change. If the work cannot be done without that, call `escalate`",
            self.criterion
        ))
    }

    fn only_tightens(&self) -> bool {
        true
    }
}
