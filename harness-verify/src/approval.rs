//! "A person accepts it".

use harness_core::{
    Answer, Verdict,
    verify::{Candidate, Plan, Rung},
};
use serde::Deserialize;

use crate::{
    halt::CheckResult,
    verifier::{Options, verifier},
};

/// The kind `approval`: the run waits, across restarts, until a person approves or rejects the work.
/// It is asked last, and any later change withdraws the approval.
///
/// ```yaml
/// - approval: Does the new checkout read well on a phone?
/// ```
///
/// ```
/// # #[tokio::main] async fn main() {
/// use harness_verify::{Approval, Outcome, testing::verify};
///
/// verify(Approval, ("approval", "May this ship?")).await.assert(Outcome::Waiting);
/// # }
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Approval;

#[derive(Deserialize)]
struct Args {
    approval: Option<String>,
}

impl Options for Args {
    fn plan(&self) -> Result<Plan, String> {
        Ok(Plan::new(Rung::Person).writes_directly(false))
    }
}

verifier!(Approval);

impl Approval {
    async fn evaluate(&self, args: Args, candidate: &Candidate) -> CheckResult {
        let question = args
            .approval
            .as_deref()
            .unwrap_or("Do you accept this work?");
        Ok(match candidate.cx().answer() {
            Some(Answer::Approve) => Verdict::pass(format!("a person approved: {question}")),
            // Words that are not a plain yes are a request for changes.
            Some(Answer::Reject(why) | Answer::Reply(why)) => {
                Verdict::fail(format!("A person did not accept the work: {why}"))
            }
            _ => Verdict::waiting(question),
        })
    }
}
