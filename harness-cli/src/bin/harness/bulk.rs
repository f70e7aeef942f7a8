//! `bulk`: edits to a change set, with no model. Its doc comments are the help text.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use harness_core::{Error, Harness, Result, json};
use harness_tools::changeset::{Mode, Replace};

use crate::{App, console::word};

#[derive(Subcommand)]
pub enum Step {
    /// List the items that match a regex, or all. Nothing is written.
    Audit {
        pattern: Option<String>,
        /// Look only in this field.
        #[arg(long)]
        field: Option<String>,
    },
    /// Save a plan of replacements in a JSON file, and print its diff.
    Plan {
        plan: PathBuf,
        /// A replacement to make in every item. Several are made in order.
        #[arg(long, required = true, num_args = 2, value_names = ["OLD", "NEW"], allow_hyphen_values = true)]
        replace: Vec<String>,
        /// OLD is a regex, and NEW may use ${1}.
        #[arg(long)]
        regex: bool,
        /// Replace only in this field.
        #[arg(long)]
        field: Option<String>,
    },
    /// Try a plan. Items that have changed since it was made are skipped.
    Apply {
        plan: PathBuf,
        /// Really write.
        #[arg(long)]
        commit: bool,
    },
    /// Put back what a plan changed. Later changes by others are left alone.
    Undo { plan: PathBuf },
}

impl App {
    pub async fn bulk(&self, name: &str, step: Step) -> Result<u8> {
        let harness = self.project.records()?;
        // A server's refusal may repeat the credential.
        self.bulk_step(name, step, &harness)
            .await
            .map_err(|error| match error {
                Error::Environment(why) => Error::Environment(harness.mask(&why).into()),
                error => error,
            })
    }

    async fn bulk_step(&self, name: &str, step: Step, harness: &Harness) -> Result<u8> {
        let set = self.project.change_set(name)?;
        let command = |step: &str, plan: &Path| {
            let plan = if plan.to_string_lossy().starts_with('-') {
                Path::new(".").join(plan)
            } else {
                plan.into()
            };
            format!(
                "{} bulk {name} {step} {}",
                self.console.program(),
                word(&plan.to_string_lossy())
            )
        };
        let (mut report, next) = match step {
            Step::Audit { pattern, field } => {
                let found = set
                    .search(&pattern.unwrap_or_default(), field.as_deref(), |text| {
                        harness.mask(text)
                    })
                    .await?;
                let rows: String = found.iter().map(|row| format!("{row}\n")).collect();
                return self
                    .console
                    .result(&found, format!("{rows}Items that match: {}", found.len()));
            }
            Step::Plan {
                plan: file,
                replace,
                regex,
                field,
            } => {
                let step = |[old, new]: &[String; 2]| {
                    let mut step = Replace::new(old, new);
                    step.regex = regex;
                    step.field = field.clone();
                    step
                };
                let steps: Vec<_> = replace.as_chunks().0.iter().map(step).collect();
                let plan = set
                    .plan_replacing(&file, &steps, |text| harness.mask(text))
                    .await?;
                let diff = plan.text(|text| harness.mask(text));
                let edits = plan.edits.len();
                let text = format!(
                    "{diff}Edits planned: {edits}. To try them:\n  {}",
                    command("apply", &file)
                );
                let value = json!({"plan": file.to_string_lossy(), "edits": edits, "blocked": plan.blocked, "diff": diff});
                return self.console.result(value, text);
            }
            Step::Apply {
                plan,
                commit: false,
            } => (
                set.apply(&plan, Mode::Trial).await?,
                format!("To write:\n  {} --commit", command("apply", &plan)),
            ),
            Step::Apply { plan, commit: true } => (
                set.apply(&plan, Mode::Commit).await?,
                format!("To take it back:\n  {}", command("undo", &plan)),
            ),
            Step::Undo { plan } => (set.undo(&plan).await?, String::new()),
        };
        for note in report
            .skipped
            .iter_mut()
            .chain(&mut report.blocked)
            .chain(&mut report.failed)
        {
            note.reason = harness.mask(&note.reason).into();
        }
        self.console.result(&report, format!("{report}{next}"))?;
        Ok((!report.is_complete()).into())
    }
}
