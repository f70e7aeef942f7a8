//! A check's questions to a person. Each answer counts for its own question, and for the work as it is.

use serde_json::Value;

use super::{Candidate, Verdict};
use crate::{
    Answer, Decision, Tool,
    approval::Need,
    context::Question,
    schema::digest,
    text::{listed, shorten},
};

impl Candidate {
    /// A person's answer to exactly this question about the work as it is: `Approve`, `Reject` or `Reply`.
    ///
    /// Until there is one, the error is a verdict that makes the run wait. Return it, and the check runs again once
    /// the question is answered. Unlike with [`Verdict::waiting`], a check may ask any number of questions.
    ///
    /// ```
    /// use harness_core::{Answer, Candidate, Verdict};
    ///
    /// fn priced(candidate: &Candidate) -> Verdict {
    ///     match candidate.ask("May the price go up to $12?") {
    ///         Ok(Answer::Approve) => Verdict::pass("a person accepted the price"),
    ///         Ok(_) => Verdict::fail("keep the price as it was"),
    ///         Err(waiting) => waiting,
    ///     }
    /// }
    /// ```
    #[allow(
        clippy::result_large_err,
        reason = "the error is the verdict that the caller returns"
    )]
    pub fn ask(&self, question: &str) -> Result<Answer, Verdict> {
        let key = digest("question", &question.into());
        self.cx()
            .host
            .answer_to(Question {
                key,
                need: Need::Review,
                arguments: Value::Null,
            })
            .ok_or_else(|| Verdict::waiting(question))
    }

    /// Gets the permission that the model would need to call `tool` with `args`, for a check that is about to do the
    /// same, such as to run the model's code with no sandbox.
    ///
    /// If the policies do not allow the call outright, a person decides. The error is the verdict to return: it makes
    /// the run wait, or is inconclusive if the answer was no.
    pub async fn permit(&self, tool: &dyn Tool, args: Value) -> Result<(), Verdict> {
        let spec = tool.spec();
        let cx = self.cx();
        let risk = tool.risk_of(&args).unwrap_or(spec.risk);
        let key = digest(&spec.name, &args);
        let why = match cx
            .host
            .decide(&spec, &args, risk, tool.targets(&args, cx), cx)
            .await
        {
            Some(Decision::Allow | Decision::Abstain) => return Ok(()),
            // The check is the user's own, so a person may allow what the model is denied.
            Some(Decision::Ask(why) | Decision::Deny(why)) => why,
            None => {
                return Err(Verdict::inconclusive(
                    "the run stopped before the check had permission to run",
                ));
            }
        };
        match self.cx().host.answer_to(Question {
            key,
            need: Need::Consent,
            arguments: args,
        }) {
            Some(Answer::Approve) => Ok(()),
            Some(Answer::Reject(reason)) => Err(Verdict::inconclusive(format!(
                "it was not allowed to run: {reason}"
            ))),
            _ => {
                let changes = self.changes().await.unwrap_or_default();
                let paths = listed(changes.iter().map(|change| change.path.as_str()));
                Err(Verdict::waiting(format!(
                    "the check runs the model's work, so it needs the approval that `{}` needs: {why}\nChanged: {}",
                    spec.name,
                    shorten(&paths, 2000)
                )))
            }
        }
    }
}
