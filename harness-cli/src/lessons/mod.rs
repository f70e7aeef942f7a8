//! From failures that recur to changes that a person can accept.
//!
//! ```no_run
//! # #[tokio::main] async fn main() -> harness_core::Result<()> {
//! use harness_core::{audit::Audit, store::Query};
//!
//! let project = harness_cli::Project::find(".")?;
//! let audit = Audit::of(&project.records()?, Query::default()).await?;
//! for proposal in project.proposals(&audit)? {
//!     println!("{proposal}");
//! }
//! # Ok(()) }
//! ```
//!
//! # The ladder
//!
//! If a failure comes back in two more runs after its lesson, the next proposal moves the lesson one rung down. It
//! skips rungs on which it has nothing to add: a check starts at the fourth, and a limit or a permission rule at the
//! fifth. Only a misplaced file has all five. When a lesson has no rung left, the audit still reports its failure.
//!
//! | Rung | What it is | For a file that runs keep looking for in the wrong place |
//! |---|---|---|
//! | Explanation | A sentence | Where it is, and a map entry |
//! | Checklist | Steps to go through | Find the name first |
//! | Template | The call to make | `read_file` with the right path |
//! | Automatic check | `done_when` | The wrong path is not created |
//! | Enforced policy | `policy`, or a limit | The wrong path is denied |
//!
//! # What a lesson holds
//!
//! - A lesson never holds a tool's output or a check's evidence. A name from a model enters a rule only if it is plain,
//!   with no pattern or shell syntax. Other words, such as a decision, are one short quoted line that cannot become
//!   front matter or Markdown. Quoting does not make a later model ignore them.
//! - A tool's schema is code, so the audit amends only its description. For a tool that does not exist, it amends the
//!   one that worked next.

mod edit;
mod ladder;
mod sanitize;
mod setting;

use std::fmt;

use harness_core::{
    Error, Result,
    audit::{Audit, Class, Finding, Subject},
    json,
    text::printable,
};
use serde::Serialize;

use crate::Project;
use edit::Edit;
pub use ladder::Rung;
use ladder::Setting;

/// Each lesson costs tokens in every run, so the commonest come first and the rest wait.
const MAX_PROPOSALS: usize = 10;

/// A change to the project's rule or settings files that should prevent a failure. It prints with its diff.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Proposal {
    /// A hash of the diff, so that accepting an id accepts exactly what was shown.
    pub id: String,
    /// The kind of failure.
    pub class: Class,
    /// What failed.
    pub subject: Subject,
    /// How firmly it is taught, unless the proposal is only more tracing.
    pub rung: Option<Rung>,
    /// The change, as a unified diff.
    pub diff: String,
    #[serde(skip)]
    edits: Vec<Edit>,
}

impl Project {
    /// A proposal for each failure that recurs. One that has a lesson already must have recurred since, and its
    /// lesson then moves one [`Rung`] down. Nothing is written.
    pub fn proposals(&self, audit: &Audit) -> Result<Vec<Proposal>> {
        let harness = self.records()?;
        let mut proposals = Vec::<Proposal>::new();
        for finding in audit
            .findings
            .iter()
            .filter(|finding| finding.recurs_after(0))
        {
            let (rung, edits) = self.edits(audit, finding)?;
            let diff: String = edits.iter().map(Edit::diff).collect();
            let id = digest(&diff);
            let diff = harness.mask(&diff).into_owned();
            if !diff.is_empty() && proposals.iter().all(|known| known.id != id) {
                proposals.push(Proposal {
                    id,
                    class: finding.class,
                    subject: finding.subject.clone(),
                    rung,
                    diff,
                    edits,
                });
            }
            if proposals.len() == MAX_PROPOSALS {
                break;
            }
        }
        Ok(proposals)
    }

    /// Writes a proposal's files, unless one has changed since it was made. Call it only on a person's word.
    pub fn accept(&self, proposal: &Proposal) -> Result<()> {
        if let Some(edit) = proposal
            .edits
            .iter()
            .find(|edit| !edit.is_current(self.root()))
        {
            return Err(Error::Invalid(format!(
                "{} has changed since the audit; nothing was written",
                edit.path
            )));
        }
        proposal
            .edits
            .iter()
            .try_for_each(|edit| edit.write(self.root()))
    }

    fn edits(&self, audit: &Audit, finding: &Finding) -> Result<(Option<Rung>, Vec<Edit>)> {
        if finding.class == Class::Unknown {
            let trace = &self.settings.trace;
            let untraced = trace.json_lines.is_none() && trace.otlp.is_none();
            let setting = untraced.then(|| {
                (
                    vec!["trace".into(), "json_lines".into()],
                    json!(".harness/trace.jsonl"),
                )
            });
            return Ok((None, self.setting(setting)?.into_iter().collect()));
        }
        // With no rule files, a lesson would be neither shown nor enforced.
        if self.settings.rules.0.is_none() {
            return Ok((None, Vec::new()));
        }
        let path = format!(
            ".ai/rules/lesson-{}.md",
            digest(&json!([finding.class, finding.subject]).to_string())
        );
        let file = Edit::open(self.root(), path)?;
        let Some((addition, text)) = ladder::next(self, audit, finding, file.before.as_deref())
        else {
            return Ok((None, Vec::new()));
        };
        Ok((
            Some(addition.rung),
            self.setting(addition.setting)?
                .into_iter()
                .chain([file.to(text)])
                .collect(),
        ))
    }

    fn setting(&self, setting: Option<Setting>) -> Result<Option<Edit>> {
        let Some((keys, value)) = setting else {
            return Ok(None);
        };
        let name = if self.root().join("harness.yml").exists() {
            "harness.yml"
        } else {
            Self::FILE
        };
        let file = Edit::open(self.root(), name.into())?;
        Ok(
            setting::with_setting(file.before.as_deref().unwrap_or_default(), &keys, value)
                .map(|text| file.to(text)),
        )
    }
}

/// FNV-1a. A lesson's file is named by it, so it must be the same in every build.
fn digest(text: &str) -> String {
    let hash = text.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    format!("{:012x}", (hash ^ (hash >> 48)) & 0xffff_ffff_ffff)
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let failure = self.class.words().0;
        let what = self.rung.map_or("more tracing", Rung::name);
        write!(
            f,
            "Proposal {}: {what}, for {failure}: {}\n{}",
            self.id,
            self.subject,
            printable(&self.diff)
        )
    }
}
