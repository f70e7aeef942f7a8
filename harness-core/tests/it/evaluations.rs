use harness_core::{
    Contract, Harness, check_with,
    evaluation::{Evaluation, Trial},
    model::{Message, ModelError, ModelErrorKind, Reply},
    testing::Scripted,
    verify::Candidate,
};

use crate::support::*;

/// Gets the "easy" case right at once, and any other only after a check has failed.
fn careless() -> Scripted {
    Scripted::from_fn(|_, request| {
        let right =
            request.messages.len() > 1 || request.messages.iter().map(Message::text).any(|t| t.starts_with("easy"));
        Ok(Reply::text(if right { "right" } else { "wrong" }))
    })
}

fn evaluation(model: &Scripted) -> Evaluation {
    let right = check_with(|(): (), work: Candidate| async move {
        work.cx().caller::<Trial>().is_ok() && work.answer() == Some("right")
    });
    let harness = Harness::builder(model.clone()).verifier("right", right).build().unwrap();
    let plain = harness.clone();
    Evaluation::new(["easy", "hard"].map(|name| (name, Contract::new(name).done_when("right"))))
        .arm_with("plain", move |_, contract| Ok(plain.run(contract.objective)))
        .arm("checked", harness)
        .judge(|_, receipt| async move { receipt.answer() == Some("right") })
        .trials(5)
}

#[tokio::test]
async fn arms_are_compared_on_passes_false_claims_and_steps() {
    let report = evaluation(&careless()).run().await.unwrap();
    assert_has(&report, "| plain | 5 of 10 | 24% to 76% | 5 | 1.0 ± 0.0 |");
    assert_has(&report, "| checked | 10 of 10 | 72% to 100% | 0 | 1.5 ± 0.3 |");
}

#[tokio::test]
async fn an_interrupted_evaluation_goes_on_from_its_log_and_an_outage_is_not_scored() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("scores.jsonl");
    evaluation(&careless()).trials(2).log(&log).run().await.unwrap();
    let down = Scripted::from_fn(|_, _| Err(ModelError::new(ModelErrorKind::Quota, "no credit")));
    assert_has(evaluation(&down).log(&log).run().await.unwrap_err(), "no credit");
    std::fs::write(&log, std::fs::read_to_string(&log).unwrap() + "{\"trial\":").unwrap();

    let model = careless();
    let report = evaluation(&model).log(&log).run().await.unwrap();
    assert_eq!((report.scores.len(), report.arms[1].passed, model.requests().len()), (20, 10, 3 * 5));
}
