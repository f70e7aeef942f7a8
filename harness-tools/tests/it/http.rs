//! The HTTP tool, against servers that these tests start.

use std::time::Duration;

use harness_core::{
    Context, Decision, Harness, MASK, Policy, Proposal, Result, async_trait,
    document::Document,
    json,
    model::Reply,
    testing::{self, Kit, Scripted},
    tool::{Effect, Failure, Target},
};
use harness_tools::http::{Credential, Http, HttpSettings, Method, Request};

use crate::loopback::{Answer, Loopback, Seen, answer, closed_port};

const TOKEN: &str = "tok-5b1f0e77c2d94a";

/// Redirects `…/go?URL` to that URL, and otherwise says which credential it got.
fn echo(seen: &Seen) -> Answer {
    match seen.path.split_once("/go?") {
        Some((_, to)) => answer(307, &[("location", to)], ""),
        None => answer(
            200,
            &[],
            format!(
                "hello {}",
                seen.headers.get("authorization").map_or("nobody", |it| it)
            ),
        ),
    }
}

async fn get(http: &Http, url: impl AsRef<str>) -> testing::Called {
    testing::call(http.clone(), json!({"url": url.as_ref()})).await
}

#[tokio::test]
async fn a_read_runs_at_once_and_a_write_asks_first() {
    let server = Loopback::start(echo).await;
    let (http, url) = (Http::new([&server.host]).unwrap(), server.url("/a"));
    let read = get(&http, &url).await;
    assert_eq!(
        (read.text.as_str(), read.asked),
        ("200 OK\n\nhello nobody", None)
    );

    let write = testing::call(
        http.clone(),
        json!({"url": url, "method": "POST", "body": {"n": 1}}),
    )
    .await;
    assert_eq!(
        write.asked.unwrap().preview.unwrap(),
        format!("POST {url}\n\n{{\"n\":1}}")
    );
    let sent = &server.seen()[1];
    assert_eq!(
        (&*sent.body, &*sent.headers["content-type"]),
        (r#"{"n":1}"#, "application/json")
    );
    assert!(sent.method == "POST" && sent.headers.contains_key("idempotency-key"));

    let kit = Kit::new(testing::builder().tool(http)).await;
    for write in [
        json!({"url": url, "method": "DELETE"}),
        json!({"url": format!("{url}?_method=DELETE")}),
        json!({"url": url, "headers": {"X-HTTP-Method-Override": "DELETE"}}),
    ] {
        assert!(
            matches!(kit.decide("http_request", &write).await, Decision::Ask(_)),
            "{write}"
        );
    }
}

#[tokio::test]
async fn only_allowed_hosts_are_reached_also_through_redirects() {
    let (allowed, other) = (Loopback::start(echo).await, Loopback::start(echo).await);
    let http = Http::new([&allowed.host]).unwrap();
    let onward = allowed.url(&format!("/go?{}", other.url("/")));
    for url in [
        other.url("/"),
        onward.clone(),
        allowed.url(&format!("/go?{onward}")),
    ] {
        let called = get(&http, &url).await;
        assert_eq!(called.failure, Some(Failure::Denied), "{url}");
        assert!(called.text.contains("`http.hosts`"), "{}", called.text);
    }
    let user_info = format!("http://{}@{}/", allowed.host, other.host);
    assert_eq!(
        get(&http, user_info).await.failure,
        Some(Failure::InvalidArguments)
    );
    assert!(other.seen().is_empty());
    assert!(
        get(&http, allowed.url("/go?/b"))
            .await
            .text
            .starts_with(&format!("Redirected to {}", allowed.url("/b")))
    );
}

struct AskAboutLocalhost;

#[async_trait]
impl Policy for AskAboutLocalhost {
    async fn decide(&self, call: &Proposal<'_>) -> Decision {
        self.judge(&call.targets()[0], call.cx)
    }

    fn judge(&self, target: &Target, _: &Context) -> Decision {
        if *target == Target::Host("localhost".into()) {
            Decision::ask("it is local")
        } else {
            Decision::Abstain
        }
    }
}

#[tokio::test]
async fn a_rule_about_a_host_holds_for_a_redirect_to_it() {
    let (first, second) = (Loopback::start(echo).await, Loopback::start(echo).await);
    let named = second.host.replace("127.0.0.1", "localhost");
    let kit = Kit::new(
        testing::builder()
            .tool(Http::new([&first.host, &named]).unwrap())
            .policy(AskAboutLocalhost),
    )
    .await;
    let called = kit
        .call(
            "http_request",
            json!({"url": first.url(&format!("/go?http://{named}/"))}),
        )
        .await;
    assert!(called.text.contains("needs approval"), "{}", called.text);
    assert!(second.seen().is_empty());
}

#[tokio::test]
async fn a_write_follows_no_redirect_and_a_loop_ends() {
    let server = Loopback::start(|_| answer(307, &[("location", "/again")], "")).await;
    let http = Http::new([&server.host]).unwrap();
    let write = testing::call(
        http.clone(),
        json!({"url": server.url("/"), "method": "PUT", "body": "x"}),
    )
    .await;
    assert!(write.failure.is_some() && write.text.contains("location: /again"));
    assert_eq!(server.seen().len(), 1);
    assert!(
        get(&http, server.url("/"))
            .await
            .text
            .contains("more than 10 times")
    );
}

#[tokio::test]
async fn a_credential_goes_to_its_scope_and_nowhere_else() -> Result<()> {
    let (api, cdn) = (Loopback::start(echo).await, Loopback::start(echo).await);
    let http = Http::new([&api.host, &cdn.host])?
        .credential(Credential::bearer(&api.url("/repos/acme/"), TOKEN)?)?;
    assert!(
        crate::untagged(get(&http, api.url("/repos/acme/x")).await.text)
            .ends_with(&format!("Bearer {MASK}"))
    );
    assert_eq!(
        api.seen()[0].headers["authorization"],
        format!("Bearer {TOKEN}")
    );
    for outside in [
        "/",
        "/repos/acme-2",
        "/repos/acme/../b",
        "/repos/acme/..%2Fb",
        "/repos/acme/go?/b",
    ] {
        assert!(
            get(&http, api.url(outside)).await.text.ends_with("nobody"),
            "{outside}"
        );
    }
    let away = Request::new(
        Method::Get,
        api.url(&format!("/repos/acme/go?{}", cdn.url("/repos/acme/x"))),
    );
    assert_eq!(
        http.send(&away.header("cookie", "a=b"))
            .await
            .unwrap()
            .text(),
        "hello nobody"
    );
    assert!(!cdn.seen()[0].headers.contains_key("cookie"));
    Ok(())
}

#[tokio::test]
async fn a_credential_is_in_no_prompt_journal_or_debug_text() -> Result<()> {
    let api = Loopback::start(echo).await;
    let http =
        Http::new([&api.host])?.credential(Credential::basic(&api.url("/"), "bot", TOKEN)?)?;
    let model = Scripted::new([
        Reply::call("http_request", json!({"url": api.url("/me")})),
        Reply::text("Done."),
    ]);
    let harness = Harness::builder(model.clone()).tool(http.clone()).build()?;
    let receipt = harness.run("Who am I?").await?;
    let all = format!(
        "{:?} {:?} {receipt} {http:?}",
        model.requests(),
        harness.journal(receipt.run()).await?
    );
    let encoded = "Ym90OnRvay01YjFmMGU3N2MyZDk0YQ==";
    assert_eq!(
        api.seen()[0].headers["authorization"],
        format!("Basic {encoded}")
    );
    assert!(all.contains(MASK) && !all.contains(TOKEN) && !all.contains(encoded));
    Ok(())
}

#[tokio::test]
async fn an_error_says_whether_the_request_may_have_taken_effect() {
    let server = Loopback::start(|seen| match &*seen.path {
        "/lost" => Answer::HangUp,
        "/slow" => Answer::Never,
        _ => Answer::Bytes(b"HTTP/1.1 201 X\r\ncontent-length: 9\r\n\r\nhalf".into()),
    })
    .await;
    let (_held, closed) = closed_port();
    let http = Http::new([&server.host, &closed]).unwrap();
    for (url, timeout, effect) in [
        (format!("http://{closed}/"), 30, Effect::None),
        (server.url("/lost"), 30, Effect::Possible),
        (server.url("/slow"), 1, Effect::Possible),
        (server.url("/half"), 30, Effect::Happened),
    ] {
        let http = http.clone().timeout(Duration::from_secs(timeout));
        assert_eq!(
            http.send(&Request::new(Method::Post, &url))
                .await
                .unwrap_err()
                .effect,
            effect,
            "{url}"
        );
    }
}

#[tokio::test]
async fn a_write_is_sent_again_only_when_it_surely_did_nothing() {
    for (status, attempts) in [(429, 3), (502, 1), (400, 1)] {
        let server = Loopback::start(move |_| answer(status, &[], "no")).await;
        let post = json!({"url": server.url("/"), "method": "POST"});
        assert!(
            testing::call(Http::new([&server.host]).unwrap(), post)
                .await
                .text
                .contains(&status.to_string())
        );
        let keys: Vec<_> = server
            .seen()
            .iter()
            .map(|seen| seen.headers["idempotency-key"].clone())
            .collect();
        assert_eq!(keys, vec![keys[0].clone(); attempts], "{status}");
    }
}

#[tokio::test]
async fn bodies_are_decoded_described_or_refused() {
    let server = Loopback::start(|seen| match &*seen.path {
        "/latin" => answer(
            200,
            &[("content-type", "text/plain; charset=ISO-8859-2")],
            b"\xbf\xf3\xb3w",
        ),
        "/image" => answer(200, &[("content-type", "image/png")], b"\x89PNG"),
        "/binary" => answer(200, &[], [0, 1, 2]),
        _ => answer(200, &[], [b'x'; 101]),
    })
    .await;
    let http = Http::new([&server.host]).unwrap().max_bytes(100);
    assert!(
        get(&http, server.url("/latin"))
            .await
            .text
            .ends_with("żółw")
    );
    assert_eq!(get(&http, server.url("/image")).await.images.len(), 1);
    assert!(
        get(&http, server.url("/binary"))
            .await
            .text
            .ends_with("[3 bytes, not text]")
    );
    assert!(
        get(&http, server.url("/long"))
            .await
            .text
            .contains("limit of 100 bytes (`http.max_bytes`)")
    );
}

#[tokio::test]
async fn a_bad_request_is_refused_before_anyone_is_asked() {
    let server = Loopback::start(echo).await;
    let url = server.url("/");
    for bad in [
        json!({"url": "/relative"}),
        json!({"url": url, "body": "x"}),
        json!({"url": url, "method": "POST", "headers": {"Host": "other"}}),
        json!({"url": url, "method": "POST", "headers": {"a": "b\r\nc: d"}}),
        json!({"url": url, "method": "PUT", "body": {"key": MASK}}),
    ] {
        let called = testing::call(Http::new([&server.host]).unwrap(), &bad).await;
        assert_eq!(
            (called.failure, called.asked),
            (Some(Failure::InvalidArguments), None),
            "{bad}"
        );
    }
    assert!(server.seen().is_empty());
}

#[tokio::test]
async fn settings_read_credentials_from_the_environment_and_name_their_mistakes() {
    let build = |json: harness_core::Value| {
        Document::new("h.json", &json.to_string())
            .parse::<HttpSettings>()?
            .build()
    };
    let server = Loopback::start(echo).await;
    let with = |credential| json!({"hosts": server.host, "credentials": credential});
    let http = build(with(
        json!({"url": server.url("/"), "bearer": "${CARGO_PKG_NAME}"}),
    ))
    .unwrap();
    assert!(crate::untagged(get(&http, server.url("/")).await.text).ends_with(MASK));
    assert_eq!(
        server.seen()[0].headers["authorization"],
        "Bearer harness-tools"
    );
    for (url, key, value, sent) in [
        (
            "/api/*",
            "bearer",
            json!("$CARGO_PKG_NAME"),
            "Bearer harness-tools",
        ),
        (
            "/api/**",
            "bearer",
            json!("Bearer ${CARGO_PKG_NAME}"),
            "Bearer harness-tools",
        ),
        (
            "/api",
            "headers",
            json!({"Authorization": "Token $CARGO_PKG_NAME"}),
            "Token harness-tools",
        ),
        ("/api", "bearer", json!("$ecret"), "Bearer $ecret"),
        ("/api", "bearer", json!("pa$HOME"), "Bearer pa$HOME"),
    ] {
        get(
            &build(with(json!({"url": server.url(url), key: value}))).unwrap(),
            server.url("/api/a/b"),
        )
        .await;
        assert_eq!(server.seen().last().unwrap().headers["authorization"], sent);
    }
    for (settings, message) in [
        (
            with(json!({"url": server.url("/"), "bearer": "$NO_SUCH_NAME"})),
            "no such environment variable",
        ),
        (
            with(json!({"url": server.url("/"), "bearer": "CARGO_PKG_NAME"})),
            "write ${CARGO_PKG_NAME}",
        ),
        (
            with(json!({"url": server.url("/*/a"), "bearer": "x"})),
            "only be the last part",
        ),
        (json!({"hosts": ["https://example.com/"]}), "is not a host"),
        (json!({"hosts": []}), "at least one host"),
        (
            with(json!({"url": server.url("/"), "bearer": "${NO_SUCH_NAME}"})),
            "`NO_SUCH_NAME` is not set",
        ),
        (
            with(json!({"url": server.url("/"), "user": "bot"})),
            "credentials[0]: give `bearer`",
        ),
        (
            with(json!({"url": "https://example.com", "bearer": "x"})),
            "not an allowed host",
        ),
    ] {
        let error = build(settings).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
