//! What people say to a run without driving it: `approve`, `reject`, `steer` and `cancel`.

use harness_core::{Answer, Error, Pending, Receipt, RequestId, Result, Status, approval::Need, json};

use crate::{
    App,
    args::{Addressed, Approve},
    console::{Console, is_interactive, one_line},
    prompt,
};

impl App {
    pub async fn approve(&self, approve: Approve) -> Result<u8> {
        let not_json = |why| Error::Invalid(format!("--args is not JSON: {why}"));
        let answer = match (approve.args, approve.reply) {
            (Some(args), _) => Answer::ApproveWith(serde_json::from_str(&args).map_err(not_json)?),
            (_, Some(reply)) => Answer::Reply(reply),
            _ if approve.happened => Answer::Happened,
            _ if approve.did_not_happen => Answer::DidNotHappen,
            _ => Answer::Approve,
        };
        self.answer(approve.to, answer).await
    }

    pub async fn answer(&self, to: Addressed, answer: Answer) -> Result<u8> {
        let (harness, run) = self.reach(&to.run).await?;
        if let Some(way) = self.way_to_parent(&harness, &run).await? {
            return Err(Error::Invalid(way));
        }
        let receipt = harness.receipt(&run).await?;
        let request = self.meant(&receipt, to.request)?;
        // A check takes a reply for a no, whatever its words.
        if request.kind == Need::Review && matches!(answer, Answer::Reply(_)) {
            let (id, ways) = (request.id, ways_to_answer(&self.console, request));
            return Err(Error::Invalid(format!(
                "request {id} takes `approve` or `reject --reason TEXT`, and no --reply. Nothing was recorded.\n{ways}"
            )));
        }
        if !request.kind.takes(&answer) {
            let ways = ways_to_answer(&self.console, request);
            return Err(Error::Invalid(format!("request {} cannot take that answer.\n{ways}", request.id)));
        }
        // The run may have moved on since the person last looked, so they see what they are answering.
        let may_be_another = to.request.is_none() && request.id != RequestId(1);
        let question = format!("{}\nIs this the request that you mean?", prompt::described(request));
        if may_be_another && is_interactive() && !prompt::confirm(question).await {
            return Err(Error::Environment("nothing was recorded".into()));
        }
        if may_be_another && !is_interactive() {
            let (open, ways) = (prompt::described(request), ways_to_answer(&self.console, request));
            return Err(Error::Invalid(format!(
                "the run has had earlier requests, so nothing is recorded without --request. \
                 It now waits for\n{open}\n{ways}"
            )));
        }
        let by = to.by.unwrap_or_else(login_name);
        let signed = answer.clone().by(&by);
        if let Some(file) = to.amend {
            let contract = self.contract(Some(file), None)?;
            // A contract is held against the project's tools and verifiers, which reading runs does not need.
            let equipped = self.project.for_replay().await?.store(self.project.store()?).build()?;
            equipped.answer(&run, request.id, signed.amending(contract)).await?;
        } else {
            harness.answer(&run, request.id, signed).await?;
        }
        // The preview is left out, since it would read as if the call had run.
        let what = one_line(request.to_string().lines().next().unwrap_or_default(), 300);
        let next = self.console.command("resume", &run, "");
        let text = format!("Recorded {by}'s answer to {what}\nTo go on:\n  {next}");
        self.console.result(&json!({"run": run, "request": request, "answer": answer, "by": by}), text)?;
        Ok(0)
    }

    fn meant<'a>(&self, receipt: &'a Receipt, number: Option<u32>) -> Result<&'a Pending> {
        let (run, open) = (receipt.run(), receipt.waiting_for());
        let problem = match (number, open) {
            (_, []) if receipt.status() == Status::Waiting => {
                format!("run `{run}` was already answered. To go on:\n  {}", self.console.command("resume", run, ""))
            }
            (_, []) => format!("run `{run}` is {} and waits for nothing", receipt.status()),
            (None, [only]) => return Ok(only),
            (None, _) => format!("run `{run}` has {} open requests; say which with --request", open.len()),
            (Some(number), _) => match open.iter().find(|request| request.id == RequestId(number)) {
                Some(request) => return Ok(request),
                None => format!("request {number} of run `{run}` is not open, so nothing was recorded"),
            },
        };
        let listed: String = open.iter().map(|request| format!("\n{}", prompt::described(request))).collect();
        Err(Error::Invalid(problem + &listed))
    }

    pub async fn steer(&self, run: &str, message: &str) -> Result<u8> {
        let (harness, run) = self.reach(run).await?;
        harness.steer(&run, message).await?;
        let status = harness.receipt(&run).await?.status();
        let text = match status {
            Status::Running => format!("Run {run} gets the message at its next step."),
            _ => format!("Run {run} gets the message when it goes on:\n  {}", self.console.command("resume", &run, "")),
        };
        self.console.result(&json!({"run": run, "status": status}), text).map(|()| 0)
    }

    pub async fn cancel(&self, run: &str) -> Result<u8> {
        let (harness, run) = self.reach(run).await?;
        let status = harness.receipt(&run).await?.status();
        if !matches!(status, Status::Running | Status::Waiting) {
            return Err(Error::Invalid(format!("run `{run}` is {status}, so there is nothing to cancel")));
        }
        harness.cancel(&run).await?;
        let status = harness.receipt(&run).await?.status();
        let when = if status == Status::Stopped { "is stopped" } else { "stops at its next step" };
        self.console.result(&json!({"run": run, "status": status}), format!("Run {run} {when}.")).map(|()| 0)
    }
}

/// The exact commands that answer `request`, and no other.
pub fn ways_to_answer(console: &Console, request: &Pending) -> String {
    let ways = match request.kind {
        Need::Outcome => {
            [("If it happened", "approve", " --happened"), ("If it did not", "approve", " --did-not-happen")]
        }
        Need::Question => [("To answer", "approve", " --reply 'YOUR ANSWER'"), ("To refuse", "reject", "")],
        _ => [("To approve", "approve", ""), ("To reject", "reject", "")],
    };
    let id = request.id;
    let way = |(purpose, verb, flags)| {
        format!("{purpose} [{id}]:\n  {}", console.command(verb, &request.run, &format!("--request {id}{flags}")))
    };
    ways.map(way).join("\n")
}

pub fn login_name() -> String {
    let named = ["USER", "LOGNAME"].into_iter().find_map(crate::variable);
    named.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}
