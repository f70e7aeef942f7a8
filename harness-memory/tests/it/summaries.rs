use harness_core::{
    Harness, Risk, compaction::Compaction, json, model::Reply, testing::Scripted, tool,
};
use harness_memory::Summarizer;

#[tokio::test]
async fn a_summary_of_the_dropped_turns_takes_their_place_and_is_paid_for() {
    let look = tool(
        "look",
        "",
        |args: std::collections::HashMap<String, u8>| async move { format!("saw {}", args["n"]) },
    );
    let steps = (1..=8).map(|n| Reply::call("look", json!({ "n": n })));
    let model = Scripted::new(steps.chain(["Done.".into()]));
    let scribe = Scripted::new(["first notes", "second notes"]);
    let harness = Harness::builder(model.clone())
        .tool(look.risk(Risk::Read))
        .compaction(Compaction::default().every(4));
    let receipt = harness
        .compactor(Summarizer::default().model(scribe.clone()))
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();

    let asked = scribe.requests()[1].last_text();
    assert!(
        asked.contains("Earlier notes:\nfirst notes")
            && asked.contains("call: look {\"n\":7}\nresult: saw 7"),
        "{asked}"
    );
    assert!(
        !asked.contains("saw 3") && !asked.contains("saw 8"),
        "{asked}"
    );
    assert!(
        model.requests()[8].messages[1]
            .text()
            .ends_with("second notes")
    );
    assert_eq!(receipt.usage().steps, 9 + 2);
}
