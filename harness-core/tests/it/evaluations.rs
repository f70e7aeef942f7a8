use harness_core::{
    Contract, Error, Harness, check_with,
    evaluation::{Evaluation, Trial},
    model::{Message, ModelError, ModelErrorKind, Reply},
    testing::Scripted,
    verify::Candidate,
};

use crate::support::*;

/// Gets the "easy" case right at once, and any other only after a check has failed.
fn careless() -> Scripted {
    Scripted::from_fn(|_, request| {
        let right = request.messages.len() > 1
            || request
                .messages
                .iter()
                .map(Message::text)
                .any(|t| t.starts_with("easy"));
        Ok(Reply::text(if right { "right" } else { "wrong" }))
    })
}

fn evaluation(model: &Scripted) -> Evaluation {
    let right = check_with(|(): (), work: Candidate| async move {
        work.cx().caller::<Trial>().is_ok() && work.answer() == Some("right")
    });
    let harness = Harness::builder(model.clone())
        .verifier("right", right)
        .build()
        .unwrap();
    let plain = harness.clone();
    Evaluation::new(["easy", "hard"].map(|name| (name, Contract::new(name).done_when("right"))))
        .arm_with(
            "plain",
            move |_, contract| Ok(plain.run(contract.objective)),
        )
        .arm("checked", harness)
        .judge(|_, receipt| async move { Ok(receipt.answer() == Some("right")) })
        .trials(5)
}

#[tokio::test]
async fn arms_are_compared_on_passes_false_claims_and_steps() {
    let report = evaluation(&careless()).run().await.unwrap();
    assert_has(&report, "| plain | 5 of 10 | 24% to 76% | 5 | 1.0 ± 0.0 |");
    assert_has(
        &report,
        "| checked | 10 of 10 | 72% to 100% | 0 | 1.5 ± 0.3 |",
    );
}

#[tokio::test]
async fn an_interrupted_evaluation_goes_on_from_its_log_and_an_outage_is_not_scored() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("scores.jsonl");
    evaluation(&careless())
        .trials(2)
        .log(&log)
        .run()
        .await
        .unwrap();
    let down = Scripted::from_fn(|_, _| Err(ModelError::new(ModelErrorKind::Quota, "no credit")));
    assert_has(
        evaluation(&down).log(&log).run().await.unwrap_err(),
        "no credit",
    );
    std::fs::write(&log, std::fs::read_to_string(&log).unwrap() + "{\"trial\":").unwrap();

    let model = careless();
    let report = evaluation(&model).log(&log).run().await.unwrap();
    assert_eq!(
        (
            report.scores.len(),
            report.arms[1].passed,
            model.requests().len()
        ),
        (20, 10, 3 * 5)
    );
}

#[tokio::test]
async fn each_arm_is_held_against_the_first_case_by_case() {
    let harness = Harness::builder(careless()).build().unwrap();
    let both = Evaluation::new((0..12).map(|n| (n.to_string(), "Go")))
        .arm("a", harness.clone())
        .arm("b", harness);
    // Eight cases pass only under b, two only under a, one under both and one under neither.
    let passes = |trial: Trial| match trial.case.parse().unwrap() {
        0..8 => trial.arm == "b",
        8..10 => trial.arm == "a",
        case => case == 10,
    };
    let report = both
        .judge(move |trial, _| async move { Ok(passes(trial)) })
        .run()
        .await
        .unwrap();
    assert_has(
        report,
        "Cases where b did better than a: 8; worse: 2 (sign test, p = 0.109).",
    );
}

#[tokio::test(start_paused = true)]
async fn runs_overlap_and_after_a_judge_fails_those_under_way_are_still_scored() {
    let (start, scored) = (tokio::time::Instant::now(), Log::default());
    let log = scored.clone();
    let evaluation = evaluation(&careless())
        .concurrency(3)
        .on_score(move |score| {
            log.push(score.trial.number.into());
        });
    let judged = evaluation.judge(|trial, _| async move {
        if (&*trial.case, &*trial.arm) == ("easy", "plain") {
            return Err(Error::Environment("no tests".into()));
        }
        tokio::time::sleep(secs(10)).await;
        Ok(true)
    });
    assert_has(judged.run().await.unwrap_err(), "no tests");
    assert_eq!((scored.all(), start.elapsed().as_secs()), (vec![1, 1], 10));
}
