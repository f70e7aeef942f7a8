use harness_core::{
    Answer, Builder, Contract, Harness, Limit, Limits, Risk, Status, Stop, Verdict, Verifier,
    check, check_with,
    model::Reply,
    receipt::Unproved,
    testing::{self, Scripted},
    verify::{Candidate, Outcome, Rung},
};

use crate::support::*;

/// Passes when `main` says "fixed", and logs its own number each time that it runs.
fn fixed(files: &Files, ran: &Log, rung: Rung) -> impl Verifier + use<> {
    let (files, ran) = (files.clone(), ran.clone());
    let verdict = move |number: u64| {
        ran.push(number);
        let found = files.get("main").unwrap_or_default();
        async move {
            if found == "fixed" {
                Verdict::pass("ok")
            } else {
                Verdict::fail(format!("found {found:?}"))
            }
        }
    };
    check(verdict).rung(rung)
}

fn fixer(replies: impl IntoIterator<Item = Reply>) -> (Builder, Files, Log, Scripted) {
    let (files, ran, model) = (Files::default(), Log::default(), Scripted::new(replies));
    let builder = Harness::builder(model.clone())
        .workspace(files.clone())
        .tool(files.tool());
    (
        builder.verifier("fixed", fixed(&files, &ran, Rung::Tests)),
        files,
        ran,
        model,
    )
}

fn contract() -> Contract {
    Contract::new("Fix it").done_when(("fixed", 1))
}

#[tokio::test]
async fn the_model_starts_from_the_failure_and_a_false_claim_goes_back_with_its_evidence() {
    let (builder, _, ran, model) = fixer([
        write("main", "almost"),
        done(),
        write("main", "fixed"),
        done(),
    ]);
    let receipt = builder.build().unwrap().run(contract()).await.unwrap();
    assert_has(
        told(&model, 0),
        "These checks fail now:\n\nNot met: fixed 1\nfound \"\"",
    );
    assert_has(
        told(&model, 2),
        "Not done: checks failed.\n\nNot met: fixed 1\nfound \"almost\"",
    );
    assert_eq!(
        (
            receipt.status(),
            receipt.verified()[0].passed_before,
            ran.all().len()
        ),
        (Status::Verified, false, 3)
    );
}

#[tokio::test]
async fn refuted_claims_are_limited_and_a_higher_limit_buys_a_repair() {
    let tries = ["a", "b", "c", "fixed"]
        .into_iter()
        .flat_map(|text| [write("main", text), done()]);
    let (builder, _, _, model) = fixer(tries);
    let harness = builder
        .limits(Limits::default().verifications(3))
        .build()
        .unwrap();
    let receipt = harness.run(contract()).id("r").await.unwrap();
    assert_eq!(
        (receipt.stopped(), model.requests().len()),
        (Some(&Stop::Limit(Limit::Verifications)), 6)
    );
    assert_eq!(receipt.not_verified()[0].reason, Unproved::Failed);
    assert_eq!(harness.resume("r").await.unwrap().usage().verifications, 3);
    assert_eq!(
        harness
            .resume("r")
            .limits(Limits::default().verifications(4))
            .await
            .unwrap()
            .status(),
        Status::Verified
    );
}

#[tokio::test]
async fn a_costly_rung_never_runs_while_a_cheaper_one_fails() {
    let (builder, files, ran, _) = fixer([done(), write("main", "fixed"), done()]);
    let builder = builder.verifier("review", fixed(&files, &ran, Rung::Review));
    let harness = builder
        .verifier("syntax", fixed(&files, &ran, Rung::Syntax))
        .build()
        .unwrap();
    let contract = Contract::new("Fix it")
        .done_when(("review", 3))
        .done_when(("fixed", 2))
        .done_when(("syntax", 1));
    assert_eq!(
        harness.run(contract).await.unwrap().status(),
        Status::Verified
    );
    assert_eq!(ran.all(), [1, 1, 1, 2, 3]);
}

#[tokio::test]
async fn a_check_that_passed_before_any_work_is_marked_and_can_spare_the_model() {
    let (builder, files, _, model) = fixer([done()]);
    files.set("main", "fixed");
    let harness = builder.build().unwrap();
    assert_eq!(
        harness
            .run(contract().skip_if_done())
            .await
            .unwrap()
            .status(),
        Status::Verified
    );
    assert!(model.requests().is_empty());
    assert_has(
        harness.run(contract()).await.unwrap(),
        "fixed 1 (passed before any work)",
    );
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test]
async fn when_a_limit_stops_the_run_automatic_checks_say_where_things_stand() {
    let (builder, files, ran, _) = fixer([write("main", "fixed")]);
    let builder = builder
        .verifier("review", fixed(&files, &ran, Rung::Review))
        .limits(Limits::default().steps(1));
    let receipt = builder
        .build()
        .unwrap()
        .run(contract().done_when(("review", 2)))
        .await
        .unwrap();
    assert_eq!(
        (receipt.status(), receipt.verified().len(), ran.all()),
        (Status::Stopped, 1, vec![1, 1])
    );
    assert_eq!(receipt.not_verified()[0].reason, Unproved::NotRun);
}

#[tokio::test(start_paused = true)]
async fn the_opening_checks_stay_within_the_time_limit() {
    let hangs = check(|(): ()| std::future::pending::<bool>());
    let harness = testing::builder()
        .verifier("slow", hangs)
        .limits(Limits::default().time(secs(5)))
        .build()
        .unwrap();
    let receipt = harness
        .run(Contract::new("Go").done_when("slow"))
        .await
        .unwrap();
    assert_eq!(
        (receipt.stopped(), receipt.usage().time_ms / 1000),
        (Some(&Stop::Limit(Limit::Time)), 5)
    );
}

#[tokio::test(start_paused = true)]
async fn a_check_that_cannot_tell_is_neither_a_pass_nor_blamed_on_the_model() {
    testing::verify(check(|(): ()| std::future::pending::<bool>()), "k")
        .await
        .assert(Outcome::Inconclusive);
    testing::verify(check(|n: u8| async move { 1 / n == 1 }), ("k", 0))
        .await
        .assert(Outcome::Inconclusive);

    let broken = check(|(): ()| async { Err::<bool, _>("no database") });
    let harness = Harness::builder(Scripted::new([done()]))
        .verifier("db", broken)
        .build()
        .unwrap();
    let receipt = harness
        .run(Contract::new("Go").done_when("db"))
        .await
        .unwrap();
    assert_eq!(
        (receipt.status(), receipt.not_verified()[0].reason),
        (Status::Unverified, Unproved::Inconclusive)
    );
}

#[tokio::test]
async fn a_sentence_is_not_verified_and_an_unchecked_constraint_is_only_listed() {
    let (builder, ..) = fixer([write("main", "fixed"), done(), done()]);
    let harness = builder.build().unwrap();
    let receipt = harness
        .run(
            contract()
                .constraint("Keep the schema")
                .constraint("Fixed 1"),
        )
        .await
        .unwrap();
    assert_eq!(
        (receipt.status(), receipt.unchecked_constraints()),
        (Status::Verified, &["Keep the schema".into()][..])
    );
    let receipt = harness
        .run(contract().done_when("mobile flow reviewed"))
        .await
        .unwrap();
    assert_eq!(
        (receipt.status(), receipt.not_verified()[0].reason),
        (Status::Unverified, Unproved::NoVerifier)
    );
}

fn writer(files: &Files, text: impl Fn() -> String + Send + Sync + 'static) -> impl Verifier {
    let files = files.clone();
    check_with(move |path: String, work: Candidate| {
        work.will_write(&path);
        files.set(&path, &text());
        async { true }
    })
}

#[tokio::test]
async fn what_a_later_check_writes_makes_earlier_evidence_stale() {
    let (builder, files, ..) = fixer([write("main", "fixed"), done()]);
    let harness = builder
        .verifier("format", writer(&files, || "mangled".into()))
        .limits(Limits::default().verifications(1));
    let receipt = harness
        .build()
        .unwrap()
        .run(contract().done_when(("format", "main")))
        .await
        .unwrap();
    assert_eq!(
        receipt.not_verified()[0].evidence.as_deref(),
        Some("found \"mangled\"")
    );
}

#[tokio::test]
async fn checks_that_each_write_a_report_still_settle_and_their_writes_are_recorded() {
    let ((builder, files, ..), clock) = (fixer([write("main", "x"), done()]), Log::default());
    let harness = builder
        .verifier("report", writer(&files, move || clock.push(0).to_string()))
        .build()
        .unwrap();
    let receipt = harness
        .run(
            Contract::new("Go")
                .done_when(("report", "a"))
                .done_when(("report", "b")),
        )
        .await
        .unwrap();
    assert_eq!(
        (receipt.status(), receipt.changed().len()),
        (Status::Verified, 3)
    );
}

fn person() -> impl Verifier {
    let ask = |(): (), work: Candidate| async move {
        match work.cx().answer() {
            None => Verdict::waiting("Is it good?"),
            Some(Answer::Approve) => Verdict::pass("accepted"),
            Some(other) => Verdict::fail(format!("{other:?}")),
        }
    };
    check_with(ask).rung(Rung::Person)
}

#[tokio::test]
async fn a_change_made_while_the_run_waits_voids_the_evidence_and_the_approval() {
    let (builder, files, ran, _) = fixer([write("main", "fixed"), done()]);
    let harness = builder.verifier("accepted", person()).build().unwrap();
    let first = harness
        .run(contract().done_when("accepted"))
        .id("r")
        .await
        .unwrap();
    harness
        .answer("r", first.waiting_for()[0].id, Answer::Approve)
        .await
        .unwrap();
    files.set("other", "by a person");

    let second = harness.resume("r").await.unwrap();
    assert_eq!((second.status(), ran.all().len()), (Status::Waiting, 3));
    harness
        .answer("r", second.waiting_for()[0].id, Answer::Approve)
        .await
        .unwrap();
    let last = harness.resume("r").await.unwrap();
    assert_eq!(
        (last.status(), ran.all().len(), last.changed().len()),
        (Status::Verified, 3, 1)
    );
}

#[tokio::test]
async fn a_person_can_approve_in_the_end_however_often_they_edit_first() {
    let (builder, files, ..) = fixer([write("main", "fixed"), done()]);
    let harness = builder.verifier("accepted", person()).build().unwrap();
    let mut receipt = harness
        .run(contract().done_when("accepted"))
        .id("r")
        .await
        .unwrap();
    for edit in ["1", "2", "3", "4", "5", "5"] {
        assert_eq!(
            receipt.status(),
            Status::Waiting,
            "before edit {edit}: {receipt}"
        );
        harness
            .answer("r", receipt.waiting_for()[0].id, Answer::Approve)
            .await
            .unwrap();
        files.set("other", edit);
        receipt = harness.resume("r").await.unwrap();
    }
    assert_eq!(receipt.status(), Status::Verified);
}

#[tokio::test]
async fn a_check_may_ask_many_questions_in_a_row() {
    let asked = Log::default();
    let interview = check(move |(): ()| {
        let number = asked.push(0);
        async move {
            if number < 8 {
                Verdict::waiting(format!("Question {number}?"))
            } else {
                Verdict::pass("ok")
            }
        }
    });
    let harness = fixer([done()])
        .0
        .verifier("interview", interview.rung(Rung::Person));
    let harness = harness
        .approver(|_| async { Some(Answer::Approve) })
        .build()
        .unwrap();
    assert_eq!(
        harness
            .run(Contract::new("Go").done_when("interview"))
            .await
            .unwrap()
            .status(),
        Status::Verified
    );
}

#[tokio::test]
async fn without_a_workspace_any_call_that_is_not_a_read_makes_evidence_stale() {
    let log = Log::default();
    let harness = Harness::builder(Scripted::new([call("edit", 1), call("send", 2)]));
    let harness = harness
        .tool(log.tool("edit", Risk::Reversible))
        .tool(log.tool("send", Risk::External));
    let harness = harness
        .verifier("ok", check(|(): ()| async { true }))
        .build()
        .unwrap();
    let receipt = harness
        .run(Contract::new("Go").done_when("ok"))
        .await
        .unwrap();
    assert_eq!(
        (receipt.verified().len(), receipt.not_verified()[0].reason),
        (0, Unproved::Stale)
    );
}

#[tokio::test]
async fn a_run_goes_on_after_an_undo_withdraws_its_review() {
    let (builder, _, _, model) = fixer([
        write("main", "fixed"),
        done(),
        write("main", "fixed"),
        done(),
    ]);
    let harness = builder.verifier("accepted", person()).build().unwrap();
    harness
        .run(contract().done_when("accepted"))
        .id("r")
        .await
        .unwrap();
    harness.undo("r").await.unwrap();
    let receipt = harness.resume("r").await.unwrap();
    assert_eq!(
        (receipt.waiting_for().len(), model.requests().len()),
        (1, 4)
    );
}

#[tokio::test]
async fn after_a_change_by_someone_else_what_a_check_rewrites_makes_evidence_stale_again() {
    let (builder, files, ..) = fixer([write("main", "rough"), done()]);
    let seen = files.clone();
    let format = writer(&files, move || seen.get("style").unwrap_or("fixed".into()));
    let harness = builder
        .verifier("format", format)
        .verifier("accepted", person())
        .build()
        .unwrap();
    harness
        .run(
            contract()
                .done_when(("format", "main"))
                .done_when("accepted"),
        )
        .id("r")
        .await
        .unwrap();
    files.set("style", "mangled");
    let receipt = harness.resume("r").await.unwrap();
    assert_eq!(
        receipt.not_verified()[0].evidence.as_deref(),
        Some("found \"mangled\"")
    );
}

#[tokio::test]
async fn any_number_of_checks_that_write_reports_settle() {
    let ((builder, files, ..), clock) = (fixer([write("main", "x"), done()]), Log::default());
    let harness = builder
        .verifier("report", writer(&files, move || clock.push(0).to_string()))
        .build()
        .unwrap();
    let contract = (0..6).fold(Contract::new("Go"), |contract, path| {
        contract.done_when(("report", path.to_string()))
    });
    assert_eq!(
        harness.run(contract).await.unwrap().status(),
        Status::Verified
    );
}
