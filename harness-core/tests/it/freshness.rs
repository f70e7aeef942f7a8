//! When evidence goes stale, and when it does not.

use std::future::ready;

use harness_core::{
    Answer, Builder, Contract, Harness, Limits, Risk, Status, Verdict, Verifier,
    approval::Need,
    check, check_with,
    model::Reply,
    receipt::Unproved,
    testing::Scripted,
    verify::{Candidate, Outcome, Pass, Rung},
    workspace::{Author, Overlap},
};

use crate::support::*;

/// Runs `act` as it checks a claim, with the number of times that it has done so, and passes.
fn on_claim(ran: &Log, rung: Rung, act: impl Fn(usize) + Send + Sync + 'static) -> impl Verifier {
    let ran = ran.clone();
    let verdict = move |(): (), work: Candidate| {
        if work.pass() == Pass::Done {
            act(ran.push(0));
        }
        ready(true)
    };
    check_with(verdict).rung(rung)
}

/// The model does some work and claims to be done, and `intact` passes until someone writes `main`.
fn claims(files: &Files) -> Builder {
    let seen = files.clone();
    let intact = check(move |(): ()| ready(seen.get("main").is_none())).rung(Rung::Syntax);
    let harness =
        Harness::builder(Scripted::new([write("work", "x"), done()])).workspace(files.clone());
    harness
        .tool(files.tool())
        .verifier("intact", intact)
        .limits(Limits::default().verifications(1))
}

fn contract(criteria: &[&'static str]) -> Contract {
    criteria.iter().fold(Contract::new("Go"), |contract, name| {
        contract.done_when(*name)
    })
}

#[tokio::test]
async fn an_edit_between_two_checks_or_after_the_last_is_noticed() {
    for criteria in [&["intact", "meddle"][..], &["intact", "meddle", "costly"]] {
        let (files, costly) = (Files::default(), Log::default());
        let theirs = files.clone();
        let meddle = on_claim(&Log::default(), Rung::Tests, move |_| {
            theirs.set_soon("main", "broken")
        });
        let harness = claims(&files)
            .verifier("meddle", meddle)
            .verifier("costly", on_claim(&costly, Rung::Review, drop));
        let receipt = harness
            .build()
            .unwrap()
            .run(contract(criteria))
            .await
            .unwrap();
        assert_eq!(
            (receipt.not_verified()[0].reason, costly.all()),
            (Unproved::Failed, vec![])
        );
    }
}

#[tokio::test]
async fn a_checks_own_writes_leave_its_evidence_fresh_and_anyone_elses_do_not() {
    for (author, runs) in [
        (Author::Run, 1),
        (Author::Other, 2),
        (Author::Unknown, 2),
        (Author::Presumed, 2),
        (Author::Both(Overlap::OtherLast), 2),
        (Author::Both(Overlap::RunLast), 2),
    ] {
        let (files, ran) = (Files::default(), Log::default());
        let written = files.clone();
        let writes = on_claim(&ran, Rung::Tests, move |_| {
            written.set_by(author, "report", "new")
        });
        let receipt = claims(&files)
            .verifier("writes", writes)
            .build()
            .unwrap()
            .run(contract(&["writes"]))
            .await;
        assert_eq!(
            (receipt.unwrap().status(), ran.all().len()),
            (Status::Verified, runs),
            "{author:?}"
        );
    }
}

#[tokio::test]
async fn a_check_that_writes_two_files_makes_earlier_evidence_stale() {
    let files = Files::default();
    let written = files.clone();
    let format = on_claim(&Log::default(), Rung::Tests, move |_| {
        ["lib", "main"].iter().for_each(|f| written.set(f, "x"))
    });
    let harness = claims(&files).verifier("format", format).build().unwrap();
    assert_eq!(
        harness
            .run(contract(&["intact", "format"]))
            .await
            .unwrap()
            .not_verified()[0]
            .reason,
        Unproved::Failed
    );
}

#[tokio::test]
async fn work_that_never_holds_still_is_checked_a_few_times_and_is_not_verified() {
    let (files, ran) = (Files::default(), Log::default());
    let litters = || {
        let files = files.clone();
        on_claim(&ran, Rung::Tests, move |run| {
            files.set_by(Author::Run, &format!("log {}", run.min(50)), "")
        })
    };
    let harness = claims(&files)
        .verifier("a", litters())
        .verifier("b", litters())
        .build()
        .unwrap();
    let receipt = harness.run(contract(&["a", "b"])).await.unwrap();
    assert_eq!(
        (receipt.status(), ran.all().len()),
        (Status::Unverified, 2 * 5)
    );
}

#[tokio::test]
async fn a_persons_edit_during_a_closure_check_makes_it_run_again_and_is_not_undone() {
    let files = Files::default();
    let seen = files.clone();
    let slow = check_with(move |(): (), work: Candidate| {
        let is_intact = seen.get("main").is_none();
        if work.pass() == Pass::Done {
            seen.set("main", "broken meanwhile");
        }
        ready(is_intact)
    });
    let harness = claims(&files).verifier("slow", slow).build().unwrap();
    let receipt = harness.run(contract(&["slow"])).id("r").await.unwrap();
    assert_eq!(receipt.not_verified()[0].reason, Unproved::Failed);
    assert_has(receipt.risks().join("\n"), "main changed while a check ran");
    assert_eq!(harness.undo("r").await.unwrap().left, ["main"]);
    assert_eq!(files.get("main").unwrap(), "broken meanwhile");
}

#[tokio::test]
async fn a_file_that_changes_in_every_run_of_a_check_must_be_declared_or_ignored() {
    let cases = [
        ("report", false, Status::Unverified),
        ("report", true, Status::Verified),
        ("test.log", false, Status::Verified),
    ];
    for (path, is_declared, status) in cases {
        let (files, runs) = (Files::default(), Log::default());
        let written = files.clone();
        let reports = check_with(move |(): (), work: Candidate| {
            if is_declared {
                work.will_write(path);
            }
            written.set(path, &runs.push(0).to_string());
            ready(true)
        });
        let harness = claims(&files).verifier("reports", reports).build().unwrap();
        assert_eq!(
            harness.run(contract(&["reports"])).await.unwrap().status(),
            status,
            "{path} {is_declared}"
        );
    }
}

/// Asks a person, and runs `act` as it does.
fn asks(act: impl Fn() + Send + Sync + 'static) -> impl Verifier {
    let verdict = move |(): (), work: Candidate| {
        act();
        ready(
            work.cx()
                .answer()
                .map_or(Verdict::waiting("Is it good?"), |_| {
                    Verdict::pass("accepted")
                }),
        )
    };
    check_with(verdict).rung(Rung::Person)
}

#[tokio::test]
async fn checks_run_again_however_often_the_work_changes_while_a_person_is_awaited() {
    let files = Files::default();
    let harness = claims(&files)
        .verifier("person", asks(|| ()))
        .build()
        .unwrap();
    harness
        .run(contract(&["intact", "person"]))
        .id("r")
        .await
        .unwrap();
    for edit in 0..5 {
        files.set("notes", &edit.to_string());
        let receipt = harness.resume("r").await.unwrap();
        assert_eq!(
            (receipt.verified().len(), receipt.waiting_for().len()),
            (1, 1)
        );
    }
}

#[tokio::test]
async fn a_persons_word_outlasts_another_checks_run_unless_that_changes_the_work() {
    for (writes, status) in [(false, Status::Verified), (true, Status::Waiting)] {
        let files = Files::default();
        let (formatted, shot) = (files.clone(), files.clone());
        let format = move |run| {
            if writes && run == 2 {
                formatted.set_by(Author::Run, "lib", "x");
            }
        };
        let harness =
            claims(&files).verifier("format", on_claim(&Log::default(), Rung::Tests, format));
        let harness = harness
            .verifier(
                "person",
                asks(move || shot.set_by(Author::Run, "screenshot", "x")),
            )
            .build()
            .unwrap();
        let receipt = harness.run(contract(&["format", "person"])).await.unwrap();
        assert_eq!(
            answer(&harness, &receipt, Answer::Approve).await.status(),
            status
        );
    }
}

#[tokio::test]
async fn nobody_is_kept_waiting_over_work_that_another_check_has_failed() {
    let model = Scripted::new([done(), call("send", 1)]);
    let harness = Harness::builder(model).tool(Log::default().tool("send", Risk::External));
    let harness = harness.verifier("fails", check(|(): ()| async { false }).rung(Rung::Person));
    let receipt = harness
        .verifier("person", asks(|| ()))
        .build()
        .unwrap()
        .run(contract(&["fails", "person"]))
        .await;
    let receipt = receipt.unwrap();
    let needs: Vec<_> = receipt
        .waiting_for()
        .iter()
        .map(|request| request.kind)
        .collect();
    assert_eq!((needs, receipt.answer()), (vec![Need::Approval], None));
}

#[tokio::test]
async fn a_check_cannot_ask_before_the_claim_and_is_told_what_it_found_then() {
    let verdict = |(): (), work: Candidate| async move {
        let before = work.at_start().map(|found| found.outcome);
        if before == Some(Outcome::Inconclusive) && work.answer().is_some() {
            Verdict::pass("ok")
        } else {
            Verdict::waiting("Well?")
        }
    };
    let harness = Harness::builder(Scripted::new([done()]))
        .verifier("k", check_with(verdict))
        .build()
        .unwrap();
    assert_eq!(
        harness.run(contract(&["k"])).await.unwrap().status(),
        Status::Verified
    );
}

/// `first` logs each of its runs, and `slow` takes a minute the first time that it checks a claim.
fn counting(replies: impl IntoIterator<Item = Reply>) -> (Builder, Log) {
    let (ran, tries) = (Log::default(), Log::default());
    let (seen, harness) = (
        ran.clone(),
        allowing(&Scripted::new(replies), ran.tool("look", Risk::Read)),
    );
    let slow = check_with(move |(): (), work: Candidate| {
        let delay = if work.pass() == Pass::Done && tries.push(0) == 1 {
            60
        } else {
            0
        };
        async move {
            tokio::time::sleep(secs(delay)).await;
            true
        }
    });
    let harness = harness.tool(Log::default().tool("act", Risk::Reversible));
    (
        harness
            .verifier("first", check(move |(): ()| ready(seen.push(0) > 0)))
            .verifier("slow", slow),
        ran,
    )
}

#[tokio::test(start_paused = true)]
async fn a_crash_that_changed_nothing_keeps_the_evidence_and_a_stop_does_not() {
    let (harness, ran) = counting([call("act", 1), done()]);
    let harness = harness.workspace(Files::default()).build().unwrap();
    crash(harness.run(contract(&["first", "slow"])).id("r")).await;
    assert_eq!(
        (harness.resume("r").await.unwrap().status(), ran.all().len()),
        (Status::Verified, 2)
    );

    let (harness, ran) = counting([call("act", 1), done()]);
    let harness = harness.build().unwrap();
    harness
        .run(contract(&["first", "slow"]))
        .id("r")
        .limits(Limits::default().time(secs(5)))
        .await
        .unwrap();
    let receipt = harness.resume("r").limits(Limits::default()).await.unwrap();
    assert_eq!((receipt.status(), ran.all().len()), (Status::Verified, 3));
}

#[tokio::test]
async fn a_run_that_only_read_is_still_checked_again_as_it_stops() {
    let (harness, ran) = counting([call("look", 7)]);
    harness
        .limits(Limits::default().steps(1))
        .build()
        .unwrap()
        .run(contract(&["first"]))
        .await
        .unwrap();
    assert_eq!(ran.all(), [0, 7, 0]);
}

#[tokio::test]
async fn a_new_turn_starts_with_the_model_and_with_no_evidence() {
    let (harness, ran) = counting([done(), call("look", 7)]);
    let harness = harness.build().unwrap();
    harness
        .run(contract(&["first"]).approval_required("look"))
        .id("r")
        .await
        .unwrap();
    let receipt = harness.send("r", "More").await.unwrap();
    assert_eq!(
        (receipt.status(), receipt.verified().len(), ran.all().len()),
        (Status::Waiting, 0, 2)
    );
}
