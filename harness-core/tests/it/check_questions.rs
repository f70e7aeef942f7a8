//! A check's exact questions, the permission to run the model's work, and edits while a gate runs.

use std::future::ready;

use harness_core::{
    Answer, Builder, Candidate, Contract, Decision, Proposal, Risk, Status, ToolError, Verdict,
    approval::Need, async_trait, check_with, json, policy, testing::Scripted, tool::Hook,
    verify::Pass,
};

use crate::support::*;

#[tokio::test]
async fn each_answer_counts_for_its_own_question_and_for_the_work_as_it_was() {
    let files = Files::default();
    let asks = check_with(|(): (), work: Candidate| {
        assert_eq!(work.cx().answer(), None);
        let both = work.ask("First?").and_then(|_| work.ask("Second?"));
        ready(both.map_or_else(|waiting| waiting, |_| Verdict::pass("both were answered")))
    });
    let harness = editor(&Scripted::new([write("main", "x"), done()]), &files)
        .verifier("asks", asks)
        .build()
        .unwrap();
    let first = harness
        .run(Contract::new("Go").done_when("asks"))
        .await
        .unwrap();
    let second = answer(&harness, &first, Answer::Approve).await;
    assert_eq!(second.waiting_for()[0].reason, "Second?");

    files.set("main", "edited");
    let again = answer(&harness, &second, Answer::Approve).await;
    assert_eq!(again.waiting_for()[0].reason, "First?");
    let second = answer(&harness, &again, Answer::Approve).await;
    assert_eq!(
        answer(&harness, &second, Answer::Approve).await.status(),
        Status::Verified
    );
}

/// Its check `runs` stands for one that runs the model's code as the tool `shell` would, and logs each such run.
fn running(ran: &Log) -> Builder {
    let ran = ran.clone();
    let runs = check_with(move |(): (), work: Candidate| {
        let ran = ran.clone();
        async move {
            if !work.has_acted() {
                return Verdict::fail("nothing is done");
            }
            match work
                .permit(&ran.tool("shell", Risk::External), json!({"id": 1}))
                .await
            {
                Ok(()) => Verdict::pass(ran.push(u64::from(work.pass() == Pass::Done))),
                Err(verdict) => verdict,
            }
        }
    });
    editor(
        &Scripted::new([write("main", "x"), done()]),
        &Files::default(),
    )
    .verifier("runs", runs)
}

fn contract() -> Contract {
    Contract::new("Go").done_when("runs")
}

#[tokio::test]
async fn a_check_waits_for_the_approval_that_the_call_would_need() {
    for (given, status, runs) in [
        (Answer::Approve, Status::Verified, 1),
        (Answer::reject("no"), Status::Unverified, 0),
    ] {
        let ran = Log::default();
        let harness = running(&ran).build().unwrap();
        let waiting = harness.run(contract()).await.unwrap();
        assert_eq!(
            (waiting.waiting_for()[0].kind, ran.all()),
            (Need::Consent, vec![])
        );
        assert_has(&waiting.waiting_for()[0], "Changed: `main`");
        assert_eq!(
            (
                answer(&harness, &waiting, given).await.status(),
                ran.all().len()
            ),
            (status, runs)
        );
    }
}

#[tokio::test]
async fn a_policy_that_allows_the_call_allows_the_check_and_nobody_does_not() {
    let ran = Log::default();
    let unattended = running(&ran).unattended().build().unwrap();
    assert_eq!(
        (
            unattended.run(contract()).await.unwrap().status(),
            ran.all()
        ),
        (Status::Unverified, vec![])
    );
    let allowed = running(&ran)
        .policy(policy(|_| Decision::Allow))
        .build()
        .unwrap();
    assert_eq!(
        (allowed.run(contract()).await.unwrap().status(), ran.all()),
        (Status::Verified, vec![1])
    );
}

/// Lets `send` run unless `main` says "broken". Someone writes `edit(runs so far)` to `main` while it looks.
struct Gate {
    files: Files,
    runs: Log,
    edit: fn(usize) -> String,
}

#[async_trait]
impl Hook for Gate {
    fn guards(&self) -> Option<&str> {
        Some("send")
    }

    async fn before(&self, _: &Proposal<'_>) -> Result<(), ToolError> {
        let is_broken = self.files.get("main").as_deref() == Some("broken");
        self.files.set("main", &(self.edit)(self.runs.push(0)));
        if is_broken {
            Err(ToolError::not_done("main is broken"))
        } else {
            Ok(())
        }
    }
}

#[tokio::test]
async fn an_edit_while_a_gate_runs_makes_it_run_again_a_few_times_at_most() {
    type Edit = fn(usize) -> String;
    let cases: [(Edit, _, _); 3] = [
        (|_| "broken".into(), 2, "main is broken"),
        (|_| "harmless".into(), 2, "did 7"),
        (|run| run.to_string(), 3, "the workspace changed again"),
    ];
    for (edit, times, result) in cases {
        let (files, runs, model) = (
            Files::default(),
            Log::default(),
            Scripted::new([call("send", 7), done()]),
        );
        let gate = Gate {
            files: files.clone(),
            runs: runs.clone(),
            edit,
        };
        let harness = allowing(&model, Log::default().tool("send", Risk::External))
            .workspace(files)
            .hook(gate);
        harness.build().unwrap().run("Go").await.unwrap();
        assert_has(told(&model, 1), result);
        assert_eq!(runs.all().len(), times);
    }
}
