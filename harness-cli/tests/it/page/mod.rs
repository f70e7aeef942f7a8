//! The HTML page of runs with scripted models.

mod browser;

use std::{fs, time::Duration};

use harness_cli::page;
use harness_core::{
    Builder, Contract, Harness, Limits, Output, Risk, Value, Verdict, check, json,
    model::{Image, Price, Reply, Usage},
    testing::Scripted,
    tool,
};
use harness_tools::{Folder, files};

const MARKUP: &str = "</pre></title></style>\"'><b id=injected>x</b><script>document.title='ran'</script>\u{202e}\x1b[2J";
const CHECKOUT: &str = "def total(cart, coupon):\n    price = sum(item.price for item in cart)\n    \
    price = discounted(price, coupon)\n    price += shipping(cart)\n    return discounted(price, coupon)\n";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Lookup {
    order: String,
}

async fn page_of(contract: Contract, builder: Builder, folder: &Folder) -> String {
    let harness = builder
        .workspace(folder.clone())
        .tools(files::tools())
        .build()
        .unwrap();
    page::render(
        &harness,
        harness.run(contract).await.unwrap().run(),
        Some(folder),
    )
    .await
    .unwrap()
}

fn scratch() -> (tempfile::TempDir, Folder) {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("checkout.py"), CHECKOUT).unwrap();
    let folder = Folder::open(&dir).unwrap();
    (dir, folder)
}

/// A fix that takes two tries. Requests and checks take multiples of `pace`.
async fn repair(screenshot: Image, pace: Duration) -> String {
    let (_dir, folder) = scratch();
    let edit = |old: &str, new: &str| {
        Reply::call(
            "edit_file",
            json!({"path": "checkout.py", "old": old, "new": new}),
        )
    };
    let replies = [
        Reply::call("search", json!({"pattern": "coupon"})),
        Reply::call("read_file", json!({"path": "checkout.py"})),
        edit("price += shipping(cart)", "price = price + shipping(cart)"),
        "The coupon is now applied once.".into(),
        edit("return discounted(price, coupon)", "return price"),
        "The coupon was applied again after shipping was added. It now comes off the goods alone."
            .into(),
    ];
    let model = Scripted::from_fn(move |n, _| {
        std::thread::sleep(pace * [3, 2, 5, 2, 6, 3][n]);
        let [cache_read, input] = [
            [0, 1900],
            [1900, 400],
            [2300, 900],
            [3200, 300],
            [3500, 1400],
            [4900, 300],
        ][n];
        Ok(replies[n].clone().with_usage(Usage {
            input,
            cache_read,
            output: 90,
            ..Usage::default()
        }))
    });
    let file = folder.root().join("checkout.py");
    let tests = check(move |()| {
        let fixed = fs::read_to_string(&file)
            .unwrap()
            .matches("discounted")
            .count()
            == 1;
        let screenshot = screenshot.clone();
        async move {
            tokio::time::sleep(pace * 3).await;
            match fixed {
                true => Verdict::pass("the total is $95.00, as expected").image(screenshot),
                false => Verdict::fail("the total is $85.50, not $95.00"),
            }
        }
    });
    let builder = Harness::builder(model.price(Price::per_million(3.0, 15.0)))
        .verifier("checkout total", tests);
    page_of(
        Contract::new("Fix the coupon that is applied twice").done_when("checkout total"),
        builder,
        &folder,
    )
    .await
}

/// Markup, a secret and a very long word in everything that a user, model, tool or check writes.
async fn hostile() -> String {
    let (_dir, folder) = scratch();
    fs::write(folder.root().join("old.txt"), "key = hunter2-hunter2\n").unwrap();
    let text = format!("{MARKUP} hunter2-hunter2 {}", "w".repeat(600));
    let images = [
        Image::from_base64("image/png", MARKUP),
        Image::new(MARKUP, b"x"),
        Image::new("image/svg+xml", b"<svg/>"),
    ];
    let output = images
        .iter()
        .cloned()
        .fold(Output::text(&text), Output::image);
    let verdict = images
        .into_iter()
        .fold(Verdict::fail(&text).risk(&text), Verdict::image);
    let model = Scripted::new([
        Reply::call("lookup", json!({"order": text})).and_call(MARKUP, MARKUP),
        Reply::call(
            "write_file",
            json!({"path": "<b id=injected>.txt", "content": format!("{MARKUP}\ndiff --git a/x b/x\n")}),
        ),
        Reply::call("read_file", json!({"path": "old.txt"})),
        Reply::call("delete_file", json!({"path": "old.txt"})),
        Reply::text(&text),
    ]);
    let lookup = tool("lookup", MARKUP, move |_: Lookup| {
        std::future::ready(output.clone())
    })
    .risk(Risk::Read);
    let builder = Harness::builder(model)
        .secret("hunter2-hunter2")
        .instructions(&text)
        .tool(lookup);
    let builder = builder.verifier(
        "odd",
        check(move |_: Value| std::future::ready(verdict.clone())),
    );
    page_of(
        Contract::new(&text)
            .constraint(&text)
            .done_when(("odd", MARKUP)),
        builder,
        &folder,
    )
    .await
}

async fn long(steps: usize) -> String {
    let model = Scripted::from_fn(move |n, _| {
        let reply = if n + 1 < steps {
            Reply::call("lookup", json!({"order": n.to_string()}))
        } else {
            "Done.".into()
        };
        Ok(reply.with_usage(Usage {
            input: 500 + n as u64 % 300 * 40,
            output: 20,
            ..Usage::default()
        }))
    });
    let lookup = tool("lookup", "Finds an order", |it: Lookup| async move {
        format!("order {} shipped\n", it.order).repeat(20)
    });
    let harness =
        Harness::builder(model.price(Price::per_million(3.0, 15.0))).tool(lookup.risk(Risk::Read));
    let harness = harness.limits(Limits::none()).build().unwrap();
    page::render(
        &harness,
        harness.run("Look every order up").await.unwrap().run(),
        None,
    )
    .await
    .unwrap()
}

#[tokio::test]
async fn the_page_has_the_receipt_then_steps_charts_diffs_and_evidence() {
    let html = repair(Image::new("image/png", b"pixels"), Duration::ZERO).await;
    let mut rest = &*html;
    for expected in [
        r#"<span class="badge verified">"#,
        "modified checkout.py",
        r#"id="step-6""#,
        "$0.0",
        "5,200 tokens at most",
        "<del>-    return discounted(price, coupon)</del>",
        "<ins>+    return price</ins>",
        "fail at step 4",
        "data:image/png;base64,cGl4ZWxz",
    ] {
        rest = rest
            .split_once(expected)
            .unwrap_or_else(|| panic!("no {expected} in {rest}"))
            .1;
    }
    assert_eq!(html.matches("cGl4ZWxz").count(), 1);
}

#[tokio::test]
async fn what_others_wrote_stays_text_and_secrets_stay_out() {
    let html = hostile().await;
    for forbidden in [
        "<b id",
        "<script",
        "\"'>",
        "\u{202e}",
        "\x1b",
        "hunter2",
        "data:image/svg",
    ] {
        assert!(!html.contains(forbidden), "{forbidden} in {html}");
    }
    assert!(html.contains("<del>-key = [secret hidden]["), "{html}");
    assert_eq!(html.matches(r#"class="card file""#).count(), 2);
}

#[tokio::test]
async fn a_page_grows_no_faster_than_its_run() {
    let (short, long) = (long(100).await, long(400).await);
    assert_eq!(long.matches(r#"class="step""#).count(), 401);
    assert!(long.len() < short.len() * 9 / 2);
}
