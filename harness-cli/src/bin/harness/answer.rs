//! What people say to a run without driving it: `approve`, `reject`, `steer` and `cancel`.

use harness_core::{Answer, Pending, Receipt, RequestId, Result, Status, approval::Need, json};

use crate::{
    App,
    args::{Addressed, Approve},
    console::{is_interactive, one_line},
    error::Context,
    prompt::{confirm, describe},
};

impl App {
    pub async fn approve(&self, approve: Approve) -> Result<u8> {
        let answer = match (approve.args, approve.reply) {
            (Some(args), _) => {
                Answer::ApproveWith(serde_json::from_str(&args).invalid("--args is not JSON")?)
            }
            (_, Some(reply)) => Answer::Reply(reply),
            _ if approve.happened => Answer::Happened,
            _ if approve.did_not_happen => Answer::DidNotHappen,
            _ => Answer::Approve,
        };
        self.answer(approve.to, answer).await
    }

    pub async fn answer(&self, to: Addressed, answer: Answer) -> Result<u8> {
        let (mut harness, run) = self.find_run(&to.run).await?;
        if let Some(redirection) = self.redirect_to_parent(&harness, &run).await? {
            bail!("{redirection}");
        }
        let receipt = harness.receipt(&run).await?;
        let request = self.open_request(&receipt, to.request)?;
        let id = request.id;
        let commands = self.commands_to_answer(request);
        // A review would take any reply for a no, whatever its words.
        if !request.kind.takes(&answer)
            || (request.kind == Need::Review && matches!(answer, Answer::Reply(_)))
        {
            bail!("request {id} cannot take that answer, so nothing was recorded.\n{commands}");
        }
        // The run may have moved on since the person last looked, so they must see what they are answering.
        if to.request.is_none() && id != RequestId(1) {
            let open = describe(request);
            if !is_interactive() {
                bail!(
                    "the run has had earlier requests, so nothing is recorded without --request. \
                     It now waits for\n{open}\n{commands}"
                );
            }
            if !confirm(format!("{open}\nIs this the request that you mean?")).await {
                fail!("nothing was recorded");
            }
        }
        let by = to.by.unwrap_or_else(login_name);
        let mut signed = answer.clone().by(&by);
        if let Some(file) = to.amend {
            signed = signed.amending(self.read_contract(&file)?);
            // Validating a contract needs the project's tools and verifiers.
            harness = self
                .project
                .for_replay()
                .await?
                .store(self.project.store()?)
                .build()?;
        }
        harness.answer(&run, id, signed).await?;
        // The preview is left out, since it would read as if the call had run.
        let what = one_line(request.to_string().lines().next().unwrap_or_default(), 300);
        let text = format!(
            "Recorded {by}'s answer to {what}\nTo go on:\n  {}",
            self.console.command("resume", &run, "")
        );
        self.console.result(
            json!({"run": run, "request": request, "answer": answer, "by": by}),
            text,
        )
    }

    /// The open request with this number, or else the only one.
    fn open_request<'a>(&self, receipt: &'a Receipt, number: Option<u32>) -> Result<&'a Pending> {
        let run = receipt.run();
        let open = receipt.waiting_for();
        let list: String = open
            .iter()
            .map(|request| format!("\n{}", describe(request)))
            .collect();
        match (number, open) {
            (_, []) if receipt.status() == Status::Waiting => {
                bail!(
                    "run `{run}` was already answered. To go on:\n  {}",
                    self.console.command("resume", run, "")
                )
            }
            (_, []) => bail!("run `{run}` is {} and waits for nothing", receipt.status()),
            (None, [only]) => Ok(only),
            (None, _) => bail!(
                "run `{run}` has {} open requests; say which with --request{list}",
                open.len()
            ),
            (Some(number), _) => match open.iter().find(|request| request.id.0 == number) {
                Some(request) => Ok(request),
                None => bail!(
                    "request {number} of run `{run}` is not open, so nothing was recorded{list}"
                ),
            },
        }
    }

    /// The exact commands that answer `request`, and no other request.
    pub fn commands_to_answer(&self, request: &Pending) -> String {
        let choices = match request.kind {
            Need::Outcome => [
                ("If it happened", "approve", " --happened"),
                ("If it did not", "approve", " --did-not-happen"),
            ],
            Need::Question | Need::Event => [
                ("To answer", "approve", " --reply 'YOUR ANSWER'"),
                ("To refuse", "reject", ""),
            ],
            _ => [("To approve", "approve", ""), ("To reject", "reject", "")],
        };
        let Pending { id, run, .. } = request;
        let command = |(purpose, verb, flags)| {
            format!(
                "{purpose} [{id}]:\n  {}",
                self.console
                    .command(verb, run, &format!("--request {id}{flags}"))
            )
        };
        choices.map(command).join("\n")
    }

    pub async fn steer(&self, run: &str, message: &str) -> Result<u8> {
        let (harness, run) = self.find_run(run).await?;
        harness.steer(&run, self.mask(message).await?).await?;
        let status = harness.receipt(&run).await?.status();
        let text = match status {
            Status::Running => format!("Run {run} gets the message at its next step."),
            _ => format!(
                "Run {run} gets the message when it goes on:\n  {}",
                self.console.command("resume", &run, "")
            ),
        };
        self.console
            .result(json!({"run": run, "status": status}), text)
    }

    pub async fn cancel(&self, run: &str) -> Result<u8> {
        let (harness, run) = self.find_run(run).await?;
        let status = harness.receipt(&run).await?.status();
        if !matches!(status, Status::Running | Status::Waiting) {
            bail!("run `{run}` is {status}, so there is nothing to cancel");
        }
        harness.cancel(&run).await?;
        let status = harness.receipt(&run).await?.status();
        let when = if status == Status::Stopped {
            "is stopped"
        } else {
            "stops at its next step"
        };
        self.console.result(
            json!({"run": run, "status": status}),
            format!("Run {run} {when}."),
        )
    }
}

pub fn login_name() -> String {
    let named = ["USER", "LOGNAME"].into_iter().find_map(crate::variable);
    named.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}
