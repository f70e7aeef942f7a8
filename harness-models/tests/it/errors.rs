use std::{
    collections::HashSet,
    time::{Duration, SystemTime},
};

use harness_core::{
    Harness, Model, Status, Value, json,
    model::{ModelError, ModelErrorKind::*, Usage},
};
use harness_models::Client;

use crate::{
    APIS, ask, assert_has,
    script::Turn,
    server::{Answer, End, KEY, Server},
};

async fn failure(api: &str, answer: Answer) -> ModelError {
    let server = Server::with([answer]).await;
    let error = ask(&server.client(api)).await.unwrap_err();
    assert_eq!(server.received().len(), 1, "a client makes one attempt");
    error
}

fn gemini_quota(id: &str) -> Value {
    json!({"status": "RESOURCE_EXHAUSTED", "message": "You exceeded your current quota, please check your plan and billing details.",
        "details": [{"violations": [{"quotaId": id}]}, {"retryDelay": "1.5s"}]})
}

#[tokio::test]
async fn a_rejection_is_classified_by_its_body_and_costs_nothing() {
    let cases = [
        (
            429,
            json!({"code": "rate_limit_exceeded", "message": "Slow down, or upgrade at /billing"}),
            RateLimit,
        ),
        (
            429,
            json!({"type": "rate_limit_error", "details": {"error_code": "ramp_limit_exceeded"}}),
            RateLimit,
        ),
        (
            429,
            gemini_quota("GenerateRequestsPerMinutePerProject"),
            RateLimit,
        ),
        (429, gemini_quota("GenerateRequestsPerDayPerProject"), Quota),
        (429, json!({"type": "insufficient_quota"}), Quota),
        (429, json!({"code": "project_spend_limit_exceeded"}), Quota),
        (
            429,
            json!({"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}),
            Quota,
        ),
        (
            400,
            json!({"message": "Your credit balance is too low to access the API."}),
            Quota,
        ),
        (402, json!("Pay first"), Quota),
        (401, json!({"message": "No"}), Authentication),
        (403, json!({"message": "No"}), Authentication),
        (
            400,
            json!({"status": "INVALID_ARGUMENT", "details": [{"reason": "API_KEY_INVALID"}]}),
            Authentication,
        ),
        (529, json!({"type": "overloaded_error"}), Overloaded),
        (503, json!("Loading model"), Overloaded),
        (
            400,
            json!({"code": "context_length_exceeded"}),
            ContextOverflow,
        ),
        (
            400,
            json!({"message": "prompt is too long: 210000 tokens > 200000 maximum"}),
            ContextOverflow,
        ),
        (
            400,
            json!({"message": "The input token count (9) exceeds the maximum number of tokens allowed (8)."}),
            ContextOverflow,
        ),
        (
            400,
            json!({"type": "exceed_context_size_error"}),
            ContextOverflow,
        ),
        (
            400,
            json!({"message": "This model's maximum context length is 4096 tokens."}),
            ContextOverflow,
        ),
        (413, json!({"type": "request_too_large"}), ContextOverflow),
        (404, json!({"message": "No such model"}), BadRequest),
    ];
    for ((status, body, kind), api) in cases.into_iter().zip(APIS.into_iter().cycle()) {
        let error = failure(api, Answer::json(status, json!({"error": body}))).await;
        let expected = (
            kind,
            matches!(kind, RateLimit | Overloaded),
            Some(Usage::default()),
        );
        assert_eq!((error.kind, error.retry, error.usage), expected, "{body}");
    }
    let error = failure(
        "gemini",
        Answer::new(502, "text/html", "<h1>Bad gateway</h1>").header("request-id", "r1"),
    )
    .await;
    assert_eq!(
        error.to_string(),
        "provider overloaded: HTTP 502: <h1>Bad gateway</h1> (request r1)"
    );
    assert_eq!(
        failure("gemini", Answer::new(504, "text/plain", ""))
            .await
            .usage,
        None
    );
}

#[tokio::test]
async fn an_error_inside_a_stream_is_classified_and_charged() {
    let failed = |code| json!({"type": "response.failed", "response": {"status": "failed", "error": {"code": code}}});
    let stop = |why| {
        vec![
            json!({"type": "message_delta", "delta": {"stop_reason": why}}),
            json!({"type": "message_stop"}),
        ]
    };
    let refusal = json!({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]});
    let cases = [
        (
            "openai-chat",
            vec![json!({"error": {"code": 429, "message": "Later"}})],
            RateLimit,
        ),
        (
            "openai-chat",
            vec![json!({"error": {"code": "tool_use_failed", "type": "invalid_request_error"}})],
            BrokenStream,
        ),
        (
            "openai-chat",
            vec![
                json!({"choices": [{"finish_reason": "stop"}]}),
                json!({"error": "Died"}),
            ],
            Overloaded,
        ),
        (
            "openai-chat",
            vec![json!({"choices": [{"finish_reason": "error", "error": {"code": 502}}]})],
            Overloaded,
        ),
        (
            "openai-chat",
            vec![json!({"choices": [{"finish_reason": "content_filter"}]})],
            Refusal,
        ),
        (
            "openai-chat",
            vec![json!({"choices": [{"delta": {"refusal": "No."}, "finish_reason": "stop"}]})],
            Refusal,
        ),
        (
            "openai-responses",
            vec![json!({"type": "error", "code": "context_length_exceeded"})],
            ContextOverflow,
        ),
        (
            "openai-responses",
            vec![json!({"type": "error", "error": {"code": "insufficient_quota"}})],
            Quota,
        ),
        (
            "openai-responses",
            vec![failed("rate_limit_exceeded")],
            RateLimit,
        ),
        ("openai-responses", vec![failed("server_error")], Overloaded),
        (
            "openai-responses",
            vec![failed("invalid_image")],
            BadRequest,
        ),
        (
            "openai-responses",
            vec![json!({"type": "response.completed", "response": {"output": [refusal]}})],
            Refusal,
        ),
        ("anthropic", stop("refusal"), Refusal),
        ("anthropic", stop("schema_enforcement_failed"), BrokenStream),
        (
            "gemini",
            vec![json!({"promptFeedback": {"blockReason": "OTHER"}})],
            Refusal,
        ),
        (
            "gemini",
            vec![json!({"candidates": [{"finishReason": "SAFETY"}]})],
            Refusal,
        ),
        (
            "gemini",
            vec![json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]})],
            BrokenStream,
        ),
        (
            "gemini",
            vec![json!({"error": {"code": 503, "status": "UNAVAILABLE"}})],
            Overloaded,
        ),
    ];
    for (api, events, kind) in cases {
        let error = failure(api, Answer::events(events.clone())).await;
        assert_eq!((error.kind, error.usage), (kind, None), "{events:?}");
    }
}

#[tokio::test]
async fn the_servers_delay_is_read_in_each_of_its_forms() {
    let limited = || Answer::json(429, json!({}));
    let delay = async |answer| {
        failure("gemini", answer)
            .await
            .retry_after
            .map(|delay| delay.as_millis())
    };
    assert_eq!(
        delay(limited().header("retry-after", "7")).await,
        Some(7000)
    );
    assert_eq!(
        delay(
            limited()
                .header("retry-after", "7")
                .header("retry-after-ms", "250")
        )
        .await,
        Some(250)
    );
    assert_eq!(
        delay(Answer::json(
            429,
            json!([{"error": gemini_quota("PerMinute")}])
        ))
        .await,
        Some(1500)
    );
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    assert!(
        (3_000_000..=3_600_000)
            .contains(&delay(limited().header("retry-after", date)).await.unwrap())
    );
    for nonsense in ["-1", "NaN", "1e99", "soon"] {
        assert_eq!(delay(limited().header("retry-after", nonsense)).await, None);
    }
    assert!(
        !failure(
            "anthropic",
            Answer::json(500, json!({})).header("x-should-retry", "false")
        )
        .await
        .retry
    );
}

#[tokio::test]
async fn a_rate_limit_is_retried_a_bounded_number_of_times_and_a_quota_never() {
    for (code, attempts) in [("rate_limit_exceeded", 5), ("insufficient_quota", 1)] {
        let server = Server::with([
            Answer::json(429, json!({"error": {"code": code}})).header("retry-after", "0")
        ])
        .await;
        let receipt = Harness::builder(server.client("openai-responses"))
            .build()
            .unwrap()
            .run("Go")
            .await
            .unwrap();
        assert_eq!(
            (receipt.status(), server.received().len()),
            (Status::Stopped, attempts)
        );
    }
}

#[tokio::test]
async fn silence_ends_an_attempt() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let server = Server::with([Answer::events([json!({})]).ending(End::Silence)]).await;
    for url in [
        format!("http://{}", listener.local_addr().unwrap()),
        server.url.clone(),
    ] {
        let error = ask(&server
            .client("gemini")
            .base_url(url)
            .idle_timeout(Duration::from_millis(50)))
        .await
        .unwrap_err();
        assert_eq!(
            (error.to_string().as_str(), error.usage),
            ("broken stream: the server sent nothing for 50ms", None)
        );
    }
}

/// Promises to keep a connection, and closes it just as the next request is sent.
async fn closing_server(name: &'static str) -> Server {
    let mut used = HashSet::new();
    Server::new(move |_, request| match used.insert(request.connection) {
        true => Turn::text("Hi")
            .answer("openai-chat")
            .header("server", name),
        false => Answer::events([]).ending(End::Unanswered),
    })
    .await
}

#[tokio::test]
async fn no_request_is_lost_to_llama_cpp_and_at_most_one_to_any_other_server_that_closes_used_connections()
 {
    for (name, most_lost) in [("llama.cpp", 0), ("other", 1)] {
        let model = closing_server(name).await.client("vllm");
        let mut lost = 0;
        for _ in 0..8 {
            lost += usize::from(ask(&model).await.is_err());
        }
        assert!(lost <= most_lost, "{lost} requests were lost to {name}");
    }
}

#[tokio::test]
async fn a_connection_is_used_again_once_the_server_is_known() {
    let server = Server::with([Turn::text("Hi").answer("openai-chat")]).await;
    let model = server.client("vllm");
    for _ in 0..8 {
        ask(&model).await.unwrap();
    }
    let connections: Vec<_> = server
        .received()
        .iter()
        .map(|request| request.connection)
        .collect();
    assert!(
        connections[0] != connections[1] && connections[7] < 7,
        "{connections:?}"
    );
}

#[tokio::test]
async fn a_server_that_is_not_there_costs_nothing() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!(
        "http://me:hunter2@{}/v1?key=hunter2",
        socket.local_addr().unwrap()
    );
    let error = ask(&Client::new("ollama:a").unwrap().base_url(url))
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind, error.retry, error.usage),
        (Unreachable, true, Some(Usage::default()))
    );
    assert!(!error.message.contains("hunter2"), "{error}");
}

#[tokio::test]
async fn a_reply_has_limits_of_size_and_parts() {
    let endless = Answer::new(
        200,
        "text/event-stream",
        format!("data: {}", "x".repeat(65 << 20)),
    );
    let many = (0..3000).fold(Turn::default(), |turn, _| turn.and_call("f", "{}"));
    let whole = Answer::new(200, "application/json", " ".repeat(65 << 20));
    for (answer, limit) in [
        (whole, "limit of 64 MiB"),
        (endless, "limit of 64 MiB"),
        (many.answer("gemini"), "limit of 2048 parts"),
    ] {
        let error = failure("gemini", answer).await;
        assert!(!error.retry, "{error}");
        assert_has(error, limit);
    }
}

#[tokio::test]
async fn a_key_is_never_shown_and_never_follows_a_redirect() {
    let elsewhere = Server::with([Turn::text("Hi").answer("gemini")]).await;
    for api in APIS {
        let redirect = Answer::new(307, "text/plain", "").header("location", &elsewhere.url);
        assert_has(failure(api, redirect).await, "redirect");
        let server = Server::new(|_, request| {
            Answer::json(401, json!({"error": format!("{:?}", request.headers)}))
        })
        .await;
        let client = server
            .client(api)
            .header("x-gateway-token", "Token sk-1234");
        let shown = format!("{client:?} {:?}", ask(&client).await);
        assert!(
            shown.contains("x-gateway-token") && !shown.contains(KEY) && !shown.contains("sk-1234"),
            "{shown}"
        );
        assert_eq!(client.secrets(), [KEY, "sk-1234"]);
    }
    assert!(elsewhere.received().is_empty());
}
