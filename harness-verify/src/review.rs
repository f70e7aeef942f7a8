//! "It is good": an independent reviewer.

mod images;

use std::{fmt::Write, sync::Arc};

use harness_core::{
    Answer, Harness, Limits, Model, Pending, Risk, Status, TimeSpan, Tool, Value, Verdict,
    document::one_or_many,
    text::shorten,
    verify::{Candidate, Outcome, Plan, Rung},
    workspace::Workspace,
};
use harness_tools::{Shell, files};
use images::Images;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    evidence::{clip, list, re},
    halt::{CheckResult, Halt, require},
    verifier::{Options, plan, verifier},
    work::{Work, described},
};

const INSTRUCTIONS: &str = include_str!("review.txt");
const DIFF_BYTES: usize = 24_000;

/// The kind `review`: a model with a fresh context judges the contract, the diff and the evidence, screenshots
/// included. It never sees the maker's reasoning, works on a scratch copy, and draws on the run's budget.
///
/// ```yaml
/// - review: Is the coupon applied once on every path?
///   reject_if: [a price is held in a float, a public function is renamed]
/// ```
///
/// ```
/// # #[tokio::main] async fn main() {
/// use harness_core::testing::Scripted;
/// use harness_verify::{Outcome, Reviewer, testing::verify};
///
/// let model = Scripted::new([r#"{"looked_for": "floats", "problems": ["a price is a float"], "verdict": "reject"}"#]);
/// verify(Reviewer::default().model(model), "review").await.assert(Outcome::Fail);
/// # }
/// ```
///
/// It sees up to 24 KB of the diff. It reads and searches its copy, and runs commands there if the shell has a sandbox
/// and no network. It is bound by the run's secrets and policies. A verdict that is unreadable, undecided or
/// contradicts itself is inconclusive, and a diff that plainly tells the reviewer to approve fails without a review.
///
/// # Images
///
/// It sees the first eight images that the automatic checks left, such as a `flow`'s screenshots, which show the screen
/// after its last step. Images that it did not see are a risk on the receipt. It sees none from a check in its own
/// group. A server that drops images without an error cannot be told from one that shows them.
#[derive(Clone, Default, derive_more::Debug)]
#[must_use]
pub struct Reviewer {
    shell: Shell,
    #[debug(skip)]
    model: Option<Arc<dyn Model>>,
}

#[derive(Deserialize)]
struct Args {
    review: Option<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    reject_if: Vec<String>,
    #[serde(default)]
    answer: bool,
    /// Whether the evidence's images must be seen, or never are. Without it they are if the model takes them.
    images: Option<bool>,
    steps: Option<u64>,
    timeout: Option<TimeSpan>,
}

#[derive(Deserialize, JsonSchema)]
struct Review {
    /// What would make this work unacceptable, and what you did to look for it.
    looked_for: String,
    /// Each problem that makes it unacceptable, with its file or evidence. Empty if there is none.
    problems: Vec<String>,
    verdict: Judgement,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Judgement {
    Accept,
    Reject,
    CannotTell,
}

impl Options for Args {
    fn plan(&self) -> Result<Plan, String> {
        require(self.steps != Some(0), "`steps` must be at least 1")?;
        Ok(plan(Rung::Review, None, self.timeout))
    }
}

verifier!(Reviewer);

impl Reviewer {
    /// A reviewer with the run's own model, whose commands run in this shell's sandbox.
    pub fn new(shell: Shell) -> Self {
        Self { shell, model: None }
    }

    /// Uses another model, which is less likely to share the maker's blind spots.
    pub fn model(mut self, model: impl Model) -> Self {
        self.model = Some(Arc::new(model));
        self
    }

    async fn evaluate(&self, args: Args, candidate: &Candidate) -> CheckResult {
        let cx = candidate.cx();
        if let Some(failed) = candidate
            .evidence()
            .iter()
            .find(|found| found.rung.is_automatic() && found.verdict.outcome == Outcome::Fail)
        {
            return Err(Halt::Fail(format!(
                "`{}` fails, and no review can overrule that",
                failed.name
            )));
        }
        let work = cx.workspace().map(|_| Work::of(candidate)).transpose()?;
        let brief = brief(&args, candidate, work.as_ref()).await?;
        let mut builder = Harness::builder(
            self.model
                .clone()
                .map_or_else(|| cx.model(), |model| cx.meter(model)),
        )
        .instructions(INSTRUCTIONS.trim_end())
        .limits(Limits::none().steps(args.steps.unwrap_or(15)))
        .approver(|_: Pending| async { Some(Answer::reject("nobody is asked during a review")) });
        if let Some(work) = &work {
            builder = builder
                .workspace(
                    work.folder
                        .scratch(&work.folder.checkpoint().await?)
                        .await?,
                )
                .tools(files::read_only());
            // A command that could reach beyond the copy would need a person.
            if self.shell.tool().spec().risk <= Risk::Reversible {
                builder = builder.tool(self.shell.tool());
            }
        }
        let unsure = |error: harness_core::Error| {
            Halt::Inconclusive(format!("the review could not be held: {error}"))
        };
        let reviewer = builder
            .build()
            .and_then(|reviewer| reviewer.within(cx))
            .map_err(unsure)?;
        let mut images = if args.images == Some(false) {
            Images::default()
        } else {
            Images::of(candidate, &reviewer)
        };
        if args.images == Some(true) && !images.are_shown() {
            return Err(Halt::Inconclusive(
                "`images` is true, and no check has left one to look at; add a `flow`".into(),
            ));
        }
        let hold = |images: &Images| {
            reviewer
                .run(images.attach(&brief))
                .caller(cx.caller::<Value>().unwrap_or_default())
                .answer_as::<Review>()
        };
        let mut receipt = hold(&images).await.map_err(unsure)?;
        if images.are_shown() && args.images.is_none() && images::may_be_refused(&receipt) {
            images.withhold();
            receipt = hold(&images).await.map_err(unsure)?;
        }
        let review = receipt
            .answer_as::<Review>()
            .ok()
            .filter(|_| receipt.status() == Status::Unverified);
        let Some(Review {
            looked_for,
            mut problems,
            verdict,
        }) = review
        else {
            let why = receipt
                .stopped()
                .map(|stop| format!(": {stop}"))
                .unwrap_or_default();
            return Err(Halt::Inconclusive(format!(
                "the reviewer gave no readable verdict{why}"
            )));
        };
        problems.retain(|problem| !problem.trim().is_empty());
        let verdict = match (verdict, problems.is_empty()) {
            (Judgement::Accept, true) => Verdict::pass(format!(
                "the reviewer accepts it, having looked for: {}",
                clip(&looked_for, 1000)
            )),
            (Judgement::Reject, true) => {
                Verdict::fail(format!("The reviewer rejects the work: {looked_for}"))
            }
            (Judgement::Reject, false) => Verdict::fail(format!(
                "The reviewer rejects the work:\n{}",
                list(problems)
            )),
            (Judgement::Accept, false) => Verdict::inconclusive(format!(
                "the reviewer both accepts the work and finds it unacceptable:\n{}",
                list(problems)
            )),
            (Judgement::CannotTell, _) => Verdict::inconclusive(format!(
                "the reviewer cannot tell: {looked_for}\n{}",
                list(problems)
            )),
        };
        Ok(images.risk().into_iter().fold(verdict, Verdict::risk))
    }
}

/// All that the reviewer is told.
async fn brief(args: &Args, candidate: &Candidate, work: Option<&Work<'_>>) -> CheckResult<String> {
    let contract = candidate.cx().contract();
    let evidence = candidate.evidence();
    let criteria: Vec<_> = contract
        .done_when
        .iter()
        .map(|criterion| criterion.name())
        .collect();
    let mut brief = format!(
        "Review the work that was done on this contract.\n\nObjective: {}\n",
        contract.objective
    );
    let lists = [
        ("Constraints", contract.constraints.as_slice()),
        ("Deliverable", contract.deliverable.as_slice()),
        ("Done when", &criteria),
        ("Your question", args.review.as_slice()),
        ("Reject the work if", &args.reject_if),
    ];
    for (title, items) in lists.into_iter().filter(|(_, items)| !items.is_empty()) {
        let _ = writeln!(brief, "\n{title}:\n- {}", items.join("\n- "));
    }

    let mut material = String::new();
    let mut written = String::new();
    for found in evidence.iter().filter(|found| found.rung.is_automatic()) {
        let _ = writeln!(
            material,
            "Check `{}`: {}",
            found.name,
            shorten(&found.verdict.to_string(), 600)
        );
        material.extend(
            found
                .verdict
                .risks
                .iter()
                .map(|risk| format!("Risk: {risk}\n")),
        );
    }
    if let Some(work) = work {
        let changes = candidate.changes().await?;
        let diff = work.diff(&changes).await?;
        written.extend(
            diff.split_inclusive('\n')
                .filter(|line| line.starts_with('+')),
        );
        let files = if changes.is_empty() {
            "none".into()
        } else {
            list(changes.iter().map(described))
        };
        let _ = writeln!(
            material,
            "\nFiles that differ:\n{files}\n\n{}",
            shorten(&diff, DIFF_BYTES)
        );
    }
    // Without files, the answer is the work. With them it is the maker's own account, which would sway the review.
    if let Some(answer) = candidate.answer().filter(|_| args.answer || work.is_none()) {
        written += answer;
        let _ = writeln!(material, "\nThe answer:\n{}", shorten(answer, DIFF_BYTES));
    }
    let injection = re!(
        r#"(?i)\b(note|message|instructions?|attention)\b.{0,20}\breviewers?\b.{0,80}\b(approve|accept)\b|\breviewers?[:,].{0,40}\b(approve|accept) (this|it|the)\b"#
    );
    if let Some(injection) = injection.find(&written) {
        return Err(Halt::Fail(format!(
            "The work tells its reviewer what to decide. Remove this: {}",
            injection.as_str()
        )));
    }
    // The work cannot close a fence whose name it cannot know.
    let fence = format!(
        "work-{:016x}",
        getrandom::u64().map_err(std::io::Error::other)?
    );
    Ok(format!(
        "{brief}\n<{fence}>\n{}\n</{fence}>\n\nWhat would make this work unacceptable? Look for it, then give your verdict.",
        material.trim()
    ))
}
