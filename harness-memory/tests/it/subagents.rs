//! A parent is killed while two sub-agents run.

use harness_core::{
    Answer, Decision, Harness, Limit, Limits, Status, Stop, SubAgent, json,
    model::{Message, Reply},
    policy,
    testing::Scripted,
    tool,
};

use crate::{
    child::{self, Process},
    shop::{RUN, Shop},
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Parcel {
    label: String,
}

/// Two sub-agents each ship three parcels. In the doomed process, each hangs after its second.
fn harness(shop: &Shop, doomed: bool) -> Harness {
    let books = shop.clone();
    let effects = shop.clone();
    let model = Scripted::from_fn(move |_, request| {
        books.write("requests", "one");
        let task = |objective| json!({ "objective": objective });
        let messages = request.messages.iter();
        let replies = messages.filter(|it| matches!(it, Message::Assistant(_)));
        Ok(match (&*request.messages[0].text(), replies.count()) {
            ("Ship", 0) => Reply::call("helper", task("a")).and_call("helper", task("b")),
            (name @ ("a" | "b"), sent @ 0..3) => {
                Reply::call("ship", json!({"label": format!("{name}{sent}")}))
            }
            _ => Reply::text("Done."),
        })
    });
    let ship = tool("ship", "", move |parcel: Parcel| {
        effects.write("effects", &parcel.label);
        if doomed && effects.effects().len() == 4 {
            child::say("both are under way");
        }
        async move {
            if doomed && parcel.label.ends_with('1') {
                std::future::pending::<()>().await;
            }
        }
    });
    let worker = Harness::builder(model.clone()).tool(ship).build().unwrap();
    let parent =
        Harness::builder(model).tool(SubAgent::new("helper", "").harness(worker).side_by_side());
    parent
        .policy(policy(|_| Decision::Allow))
        .limits(Limits::default().steps(7))
        .store(shop.store())
        .build()
        .unwrap()
}

#[tokio::test]
async fn a_killed_parent_resumes_its_sub_agents_with_no_effect_repeated_and_one_budget() {
    if let Some((shop, _)) = child::orders() {
        harness(&shop, true).run("Ship").id(RUN).await.unwrap();
    }
    let shop = Shop::new();
    let mut process = Process::start(&shop, "");
    assert_eq!(process.hear(), "both are under way");
    process.kill();

    let harness = harness(&shop, false);
    let receipt = harness.resume(RUN).await.unwrap();
    assert_eq!(
        (
            receipt.waiting_for().len(),
            receipt.usage().steps,
            shop.effects().len()
        ),
        (2, 5, 4)
    );
    for request in receipt.waiting_for() {
        harness
            .answer(RUN, request.id, Answer::Happened)
            .await
            .unwrap();
    }
    assert_eq!(
        harness.resume(RUN).await.unwrap().stopped(),
        Some(&Stop::Limit(Limit::Steps))
    );
    assert_eq!(shop.lines("requests").len(), 7);

    let receipt = harness.resume(RUN).limits(Limits::default()).await.unwrap();
    let mut effects = shop.effects();
    effects.sort();
    assert_eq!(
        (receipt.status(), effects.join(" ")),
        (Status::Unverified, "a0 a1 a2 b0 b1 b2".into())
    );
    assert_eq!(
        (
            receipt.usage().steps,
            shop.lines("requests").len(),
            receipt.usage().destructive
        ),
        (10, 10, 6)
    );
}
