//! What a browser saw: the requests that a page made, and screenshots in front of a scripted reviewer.

use harness_core::{
    Builder, Harness, Verdict, check, json,
    model::{Image, Message, ModelError, ModelErrorKind, Reply},
    testing::Scripted,
};
use harness_verify::{Outcome::*, Reviewer};

use crate::{support::*, web::Site};

fn accept() -> Reply {
    Reply::text(json!({"looked_for": "overlap", "problems": [], "verdict": "accept"}).to_string())
}

fn images(messages: &[Message]) -> &[Image] {
    // With a workspace, a message about the environment comes first.
    let Some(Message::User(brief)) = messages.last() else {
        panic!("{messages:?}")
    };
    &brief.images
}

/// A harness whose check `shots` leaves that many images, after one that no provider takes if it is over 2.
fn with_shots(reviewer: &Scripted) -> Builder {
    let shots = check(|count: u8| async move {
        let odd = (count > 2).then(|| Image::new("image/tiff", b"tiff"));
        odd.into_iter()
            .chain((0..count).map(|n| Image::new("image/png", &[n])))
            .fold(Verdict::pass("ok"), Verdict::image)
    });
    let reviewer = Reviewer::default().model(reviewer.clone());
    Harness::builder(Scripted::new([done()]))
        .verifier("shots", shots)
        .verifier("review", reviewer)
}

#[tokio::test]
async fn the_reviewer_gets_the_first_images_and_the_receipt_counts_the_rest() {
    for (done_when, shown, risks) in [
        ("[{shots: 2}, review]", 2, vec![]),
        ("[{shots: 30}, review]", 8, vec!["did not see 23 images"]),
        ("[{shots: 2}, {review: Good?, images: false}]", 0, vec![]),
    ] {
        let model = Scripted::new([accept()]);
        let receipt = with_shots(&model)
            .build()
            .unwrap()
            .run(contract(done_when))
            .await
            .unwrap();
        verified(&receipt);
        let request = &model.requests()[0];
        assert_eq!(
            images(&request.messages),
            Vec::from_iter((0..shown).map(|n| Image::new("image/png", &[n])))
        );
        assert_eq!(
            request
                .last_text()
                .contains("Image 2 is from the check `shots"),
            shown > 0
        );
        assert!(
            receipt.risks().len() == risks.len()
                && risks.iter().all(|it| receipt.risks()[0].contains(it))
        );
    }
}

#[tokio::test]
async fn a_model_that_takes_no_images_reviews_without_them_unless_they_must_be_seen() {
    let model = Scripted::from_fn(|_, request| match images(request.messages) {
        [] => Ok(accept()),
        _ => Err(ModelError::new(
            ModelErrorKind::BadRequest,
            "content must be a string",
        )),
    });
    let run = async |done_when| {
        with_shots(&model)
            .build()
            .unwrap()
            .run(contract(done_when))
            .await
            .unwrap()
    };
    let receipt = run("[{shots: 2}, review]").await;
    verified(&receipt);
    assert!(
        receipt.risks()[0].contains("the reviewer did not see 2 images"),
        "{receipt}"
    );
    assert!(
        model.requests()[1]
            .last_text()
            .contains("2 images that you cannot be shown")
    );
    for (done_when, why) in [
        (
            "[{shots: 2}, {review: Good?, images: true}]",
            "content must be a string",
        ),
        (
            "[{shots: 0}, {review: Good?, images: true}]",
            "no check has left one",
        ),
    ] {
        let receipt = run(done_when).await;
        assert!(
            receipt.not_verified()[0]
                .evidence
                .as_ref()
                .unwrap()
                .contains(why),
            "{receipt}"
        );
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_reviewer_sees_a_flows_screenshots_of_the_finished_work() {
    let root = folder(&[("index.html", "<h1>Old</h1>")]);
    let model = Scripted::new([write("index.html", "<h1>New</h1>"), done(), accept()]);
    let contract = contract("[{flow: index.html}, {review: Does it look right?, images: true}]");
    verified(
        &agent(&root, &model)
            .build()
            .unwrap()
            .run(contract)
            .await
            .unwrap(),
    );
    let now = once(&[("index.html", "<h1>New</h1>")], "{flow: index.html}")
        .await
        .images;
    assert_eq!(now.len(), 2);
    assert_eq!(images(&model.requests()[2].messages), now);
}

const SHOP: &str = r#"<!doctype html><script>navigator.sendBeacon('/collect', 'event=view')</script>
<button id="buy" onclick="setTimeout(() => fetch('/collect', {method: 'POST', body: 'event=purchase&item=red+hat'}), 100)">a</button>
<button id="blob" onclick="navigator.sendBeacon('STATS/collect', new Blob(['event=blob'], {type: 'application/json'}))">b</button>
<button id="twice" onclick="for (const n of [1, 2]) setTimeout(() => new Image().src = '/px?e=caf%C3%A9&n=' + n, 100 * n)">c</button>
<button id="bytes" onclick="fetch('/collect', {method: 'POST', body: new Blob([new Uint8Array([255, 254])])})">d</button>
<a href="thanks.html" onclick="navigator.sendBeacon('/collect', 'event=leave')">e</a><button id="mute">f</button>
<input id="card" oninput="navigator.sendBeacon('/collect', 'event=card')"><input id="name">
<button id="key" onclick="fetch('/collect?' + '-'.repeat(125) + '&k=ghp%5F' + 'Zq7'.repeat(12))">g</button>"#;

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_request_step_passes_only_on_what_the_last_action_sent() {
    let stats = Site::at("127.0.0.1").await;
    let shop = SHOP.replace("STATS", &stats.url);
    let flow = async |wait: &str, steps: &str| {
        let criterion =
            format!("{{flow: index.html, sizes: desktop, wait: {wait}, steps: [{steps}]}}");
        once(
            &[("index.html", &shop), ("thanks.html", "Thanks")],
            &criterion,
        )
        .await
    };
    let steps = "{request: {url: /collect, contains: view}}, \
        {click: '#buy'}, {request: {url: /collect, contains: [purchase, red hat], times: 1}}, \
        {click: '#blob'}, {request: {url: '127.0.0.1', contains: event=blob}}, \
        {click: a}, {see: Thanks}, {request: {url: /collect, contains: leave}}, {request: {url: /px, times: 0}}";
    flow("5s", steps).await.assert(Pass);
    assert_eq!(*stats.visits.lock().unwrap(), 0);

    for (steps, outcome, words) in [
        (
            "{click: '#mute'}, {request: {url: /collect}}",
            Fail,
            "it fits 0 requests",
        ),
        (
            "{click: '#buy'}, {request: {url: /collect, contains: refund}}",
            Fail,
            "POST /collect event=purchase",
        ),
        (
            "{click: '#twice'}, {request: {url: /px, contains: café, times: 1}}",
            Fail,
            "it fits 2 requests",
        ),
        (
            "{fill: {'#card': a, '#name': b}}, {request: {url: /collect, times: 0}}",
            Fail,
            "event=card",
        ),
        (
            "{click: '#key'}, {request: {url: /collect, times: 0}}",
            Fail,
            "&k=[secret",
        ),
        (
            "{click: '#bytes'}, {request: {url: /collect, contains: a, times: 0}}",
            Inconclusive,
            "not text",
        ),
    ] {
        flow("3s", steps).await.says(outcome, words);
    }
}

#[test]
fn a_request_step_that_would_match_anything_is_refused() {
    for (step, words) in [
        ("{url: ''}", "may not be empty"),
        ("{url: a, contains: ' '}", "may not be empty"),
        ("{url: a, contain: b}", "Did you mean `contains`?"),
        ("/collect", "keys like"),
    ] {
        let problem = refusal(&format!("{{flow: a.html, steps: [{{request: {step}}}]}}"));
        assert!(problem.contains(words), "{problem}");
    }
}
