//! Pages and flows, against loopback sites that the tests start.

use std::sync::{Arc, Mutex};

use harness_verify::{Flow, Outcome::*, testing::verify_in};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::support::*;

pub const PAGE: &str = r#"<!doctype html><meta name="Description" content="Ten off">
<script type="application/ld+json">{"@context": "https://schema.org", "@graph": [{"@type": ["Article"]}]}</script>
<h1>Spring <b>sale</b></h1><p class="lead">As he said [sic] [1]: <code>{{ price }}</code></p><template><h1>x</h1></template>"#;

/// A site that gives every request the answer last set, except that `/moved/` is always a good page.
#[derive(Clone)]
pub struct Site {
    pub url: String,
    answer: Arc<Mutex<(String, String)>>,
    pub visits: Arc<Mutex<usize>>,
}

impl Site {
    pub async fn at(host: &str) -> Self {
        let listener = TcpListener::bind((host, 0)).await.unwrap();
        let site = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            answer: Arc::default(),
            visits: Arc::default(),
        };
        site.set("404 Not Found", "Gone");
        let served = site.clone();
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let site = served.clone();
                tokio::spawn(async move {
                    let mut request = [0; 4096];
                    let Ok(1..) = stream.read(&mut request).await else {
                        return;
                    };
                    *site.visits.lock().unwrap() += 1;
                    let moved = request.starts_with(b"GET /moved/ ");
                    let (status, body) = if moved {
                        ("200 OK".into(), PAGE.into())
                    } else {
                        site.answer.lock().unwrap().clone()
                    };
                    let head = format!(
                        "HTTP/1.1 {status}\r\ncontent-type: text/html\r\nconnection: close\r\ncontent-length: {}",
                        body.len()
                    );
                    let _ = stream
                        .write_all(format!("{head}\r\n\r\n{body}").as_bytes())
                        .await;
                });
            }
        });
        site
    }

    pub fn set(&self, status: &str, body: &str) {
        *self.answer.lock().unwrap() = (status.into(), body.into());
    }
}

/// An address of ours that refuses connections for as long as the socket is held.
fn closed_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

#[tokio::test]
async fn a_published_page_is_fetched_and_inspected() {
    let site = Site::at("127.0.0.1").await;
    let criterion = format!(
        "{{page: '{}/sale', contains: Spring sale, select: p.lead, absent: .draft}}",
        site.url
    );
    for (from, to, outcome, words) in [
        (
            "",
            "",
            Pass,
            "answers 200, has one H1, a description, valid structured data, no shortcode",
        ),
        (
            "<p ",
            "<h1>Again</h1><p ",
            Fail,
            r#"has 2: ["Spring sale", "Again"]"#,
        ),
        ("Ten off", " ", Fail, "no <meta name=\"description\">"),
        (
            "]}]}",
            "]},]}",
            Fail,
            "block 1 of the structured data is not valid JSON",
        ),
        ("@type", "type", Fail, "no `@type`"),
        ("ld+json", "json", Fail, "no structured data"),
        (
            "[sic]",
            "[contact-form-7 id=”3”]",
            Fail,
            "unrendered shortcode: [contact-form-7",
        ),
        (
            "[sic]",
            "{{&lt; figure &gt;}}",
            Fail,
            "unrendered shortcode: {{< figure >}}",
        ),
        ("Spring", "Summer", Fail, "does not say \"Spring sale\""),
        (
            "lead",
            "draft",
            Fail,
            "nothing on the page matches `p.lead`\n`.draft` must be absent",
        ),
    ] {
        site.set("200 OK", &PAGE.replace(from, to));
        once(&[], &criterion).await.says(outcome, words);
    }
    site.set("200 OK", "<h1>Bare</h1>");
    once(
        &[],
        &format!(
            "{{page: '{}', skip: [description, structured_data]}}",
            site.url
        ),
    )
    .await
    .assert(Pass);
    assert!(refusal("{page: 'file:///a.html'}").contains("http://"));
    assert!(
        refusal(&format!("{{page: '{}', select: 'a['}}", site.url)).contains("not a CSS selector")
    );
}

#[tokio::test]
async fn only_the_page_itself_counts_and_an_outage_is_inconclusive() {
    let (site, other) = (Site::at("127.0.0.1").await, Site::at("127.0.0.1").await);
    let page = async |path: &str, more: &str| {
        once(&[], &format!("{{page: '{}{path}', {more}}}", site.url)).await
    };
    page("/sale", "")
        .await
        .says(Fail, "answers 404 Not Found, not 200");
    page("/sale", "status: 404").await.assert(Pass);
    site.set("301 Moved\r\nlocation: /moved/", "");
    page("/moved", "").await.assert(Pass);
    page("/sale", "")
        .await
        .says(Fail, "redirects to another page");
    page("/moved/?p=7", "")
        .await
        .says(Fail, "redirects to another page");
    site.set(&format!("301 Moved\r\nlocation: {}/moved/", other.url), "");
    page("/moved", "").await.says(Fail, "answers 301");
    assert_eq!(*other.visits.lock().unwrap(), 0);
    site.set("503 Busy", "");
    page("/sale", "").await.says(Inconclusive, "503");
    site.set("200 OK", &" ".repeat(9 << 20));
    page("/sale", "").await.says(Inconclusive, "8 MiB");
    for nested in [
        "<div>",
        "<div></b>",
        "<div><!--</div>-->",
        "<div title='</div>'>",
        "<path>",
        "<b></body><!---->",
    ] {
        site.set("200 OK", &nested.repeat(100_000));
        page("/sale", "").await.says(Inconclusive, "nests deeper");
    }
    let open: String = (0..500).map(|id| format!("<b id={id}>")).collect();
    site.set("200 OK", &format!("<p>{open}{}", "<p>a".repeat(100_000)));
    page("/sale", "")
        .await
        .says(Inconclusive, "so many tags open");
    let (_held, url) = closed_port();
    once(&[], &format!("{{page: '{url}'}}"))
        .await
        .says(Inconclusive, "could not be fetched");
}

const CART: &str = r#"<!doctype html><meta name="viewport" content="width=device-width"><link rel="stylesheet" href="a b.css">
<form onsubmit="event.preventDefault(); setTimeout(() => total.textContent = code.value == 'SPRING' ? 90 : 100, 100)">
<input id="code" value="old"><button>Apply</button></form><p>Total: <span id="total">100</span></p>
<div id="banner"></div><a href="thanks.html">Pay</a>"#;

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_flow_is_walked_at_both_sizes_and_leaves_screenshots() {
    let files = [
        ("site/index.html", CART),
        ("site/a b.css", ""),
        ("site/thanks.html", "<h1>Thanks</h1>"),
    ];
    let steps = "[{fill: {'#code': SPRING}}, {click: button}, {see: 'Total: 90'}, {fill: {'#code': ''}}, {press: Enter}, \
        {see: 'Total: 100'}, {hidden: h1}, {click: a}, {url: thanks}, {visible: h1}]";
    let trial = trial(
        &files,
        &format!("{{flow: site/index.html, steps: {steps}, wait: 3s}}"),
    )
    .await;
    let verdict = trial.verdict().await;
    verdict.says(Pass, "works in 10 steps at desktop and phone size");
    assert_eq!(verdict.images.len(), 2);
    // A PNG's signature, then its width: 1280 and 390.
    assert!(
        verdict.images[0]
            .base64
            .starts_with("iVBORw0KGgoAAAANSUhEUgAABQAA")
    );
    assert!(
        verdict.images[1]
            .base64
            .starts_with("iVBORw0KGgoAAAANSUhEUgAAAYYA")
    );

    trial.write(
        "site/a b.css",
        "@media (max-width: 500px) { #banner { position: fixed; inset: 0 } }",
    );
    let expected = r#"at phone size, step 1 {"fill":{"#.to_owned()
        + r##""#code":"SPRING"}} failed: it is covered by <div id="banner"></div>"##;
    assert_eq!(trial.verdict().await.assert(Fail).evidence, expected);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_flow_on_a_site_fails_on_an_exception_and_reaches_no_other_host() {
    let (site, other) = (Site::at("127.0.0.1").await, Site::at("127.0.0.2").await);
    let flow = async |more: &str| {
        once(
            &[],
            &format!("{{flow: '{}', sizes: phone, {more}}}", site.url),
        )
        .await
    };
    flow("").await.says(Fail, "answers 404");
    site.set("200 OK", "<script>missing()</script>");
    flow("").await.says(
        Fail,
        "the page threw ReferenceError: missing is not defined",
    );

    site.set(
        "200 OK",
        &format!(
            "<script>alert(1)</script><img src='{}'><p style='width: 2000px'>Hi",
            other.url
        ),
    );
    assert!(flow("").await.assert(Pass).risks[0].contains("wider than the screen at phone size"));
    assert_eq!(*other.visits.lock().unwrap(), 0);
    flow("hosts: 127.0.0.2, steps: {click: 'a['}")
        .await
        .says(Inconclusive, "not a CSS selector");
    assert_eq!(*other.visits.lock().unwrap(), 1);

    site.set("200 OK", "<script>for (;;);</script>");
    flow("timeout: 5s")
        .await
        .says(Inconclusive, "did not finish within 5s");
    let (_held, url) = closed_port();
    once(&[], &format!("{{flow: '{url}'}}"))
        .await
        .says(Inconclusive, "could not be opened");
}

#[tokio::test]
async fn a_flow_without_a_browser_is_inconclusive() {
    let root = folder(&[("index.html", "")]);
    let missing = Flow::default().browser(root.path().join("no-browser"));
    verify_in(&root, missing, ("flow", "index.html"))
        .await
        .says(Inconclusive, "Chromium did not start");
    assert!(refusal("{flow: a.html, steps: [{clik: a}]}").contains("Did you mean `click`?"));
}
