//! What the model is told about where it works.

use harness_core::{
    Harness, Limits, Money, Prompt,
    compaction::Compaction,
    model::{Price, Reply},
    testing::{Scripted, Seen},
};

use crate::support::*;

fn environments(request: &Seen) -> Vec<String> {
    let shown = request.messages.iter().filter(|it| it.is_environment());
    shown.map(|it| it.text().into_owned()).collect()
}

#[tokio::test]
async fn the_opening_gives_the_directory_platform_date_and_budget() {
    let model = Scripted::new([write("main", "a"), Reply::text("Done.")]).price(Price::default());
    let harness =
        editor(&model, &Files::default()).limits(Limits::default().cost(Money::cents(250)));
    harness.build().unwrap().run(main_says("a")).await.unwrap();
    let shown = &environments(&model.requests()[0])[0];
    assert_has(shown, "Directory: memory\n");
    assert_has(shown, &format!("Platform: {}", std::env::consts::OS));
    assert_has(shown, "day, 20");
    assert_has(shown, "Budget: 200 steps, 2h, 10000000 tokens, $2.50");
    assert_has(
        shown,
        "5 attempts to pass the checks, 20 destructive or external calls",
    );
}

#[tokio::test]
async fn every_request_starts_with_the_one_before() {
    let model = Scripted::new([
        write("main", "a"),
        Reply::text("Done."),
        Reply::text("Yes."),
    ]);
    let harness = editor(&model, &Files::default()).build().unwrap();
    harness.run(main_says("a")).id("r").await.unwrap();
    harness.send("r", "Sure?").await.unwrap();
    for pair in model.requests().windows(2) {
        assert_eq!(
            (&pair[1].instructions, &pair[1].tools),
            (&pair[0].instructions, &pair[0].tools)
        );
        assert!(pair[1].messages.starts_with(&pair[0].messages));
    }
    assert_eq!(model.requests()[2].last_text(), "Sure?");
}

#[tokio::test]
async fn compaction_keeps_the_opening() {
    let edits = (0..8).map(|step| write("main", &step.to_string()));
    let model = Scripted::new(edits.chain([Reply::text("Done.")]));
    let harness = editor(&model, &Files::default()).compaction(Compaction::default().turns(2));
    harness.build().unwrap().run("Edit").await.unwrap();
    let last = model.requests().pop().unwrap();
    assert!(last.messages.len() < 10);
    assert_eq!(environments(&last).len(), 1);
}

#[tokio::test]
async fn a_run_replays_on_another_day() {
    let model = Scripted::new([write("main", "a"), Reply::text("Done.")]);
    let harness = editor(&model, &Files::default()).build().unwrap();
    harness.run(main_says("a")).id("r").await.unwrap();
    let stored = serde_json::to_string(&harness.journal("r").await.unwrap()).unwrap();
    let older = stored.replace("day, 20", "day, 19");
    assert_ne!(older, stored);
    let journal: Vec<_> = serde_json::from_str(&older).unwrap();
    assert_eq!(harness.replay(&journal).await.unwrap(), None);
}

#[tokio::test]
async fn there_is_no_opening_without_a_workspace_or_with_an_empty_prompt() {
    let model = Scripted::new(["Hi", "Hi"]);
    let silent = editor(&model, &Files::default()).prompt(Prompt::Environment, "");
    for builder in [Harness::builder(model.clone()), silent] {
        builder.build().unwrap().run("Hello").await.unwrap();
        assert_eq!(model.requests().last().unwrap().messages.len(), 1);
    }
}
