//! Addresses and keys from the environment. Each case runs in a process of its own, with only the variables it names.

use harness_core::Model;
use harness_models::Client;
use tokio::{net::TcpListener, process::Command};

use crate::{
    ask, assert_has,
    script::Turn,
    server::{Answer, Server},
};

/// Asks the model that `TEST_MODEL` names, when [`asked`] has started this process.
#[tokio::test]
async fn child() {
    let Ok(name) = std::env::var("TEST_MODEL") else {
        return;
    };
    let model = std::env::var("TEST_URL")
        .into_iter()
        .fold(Client::new(&name).unwrap(), Client::base_url);
    println!(
        "{:?} masks {:?}",
        ask(&model).await.map(drop),
        model.secrets()
    );
}

/// What the child prints. Its proxy is ours, so that a request for a public host never leaves the machine.
async fn asked(model: &str, variables: &[(&str, &str)]) -> String {
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut child = Command::new(std::env::current_exe().unwrap());
    child
        .args(["--exact", "environment::child", "--nocapture"])
        .env_clear()
        .envs(variables.iter().copied());
    child.env("TEST_MODEL", model).env(
        "HTTPS_PROXY",
        format!("http://{}", proxy.local_addr().unwrap()),
    );
    tokio::select! {
        output = child.kill_on_drop(true).output() => String::from_utf8(output.unwrap().stdout).unwrap(),
        _ = proxy.accept() => panic!("{model} went to a public host"),
    }
}

async fn gateway(api: &str) -> (Server, String) {
    let server = Server::with([Turn::text("Hi").answer(api)]).await;
    let origin = server.url.trim_end_matches("/v1").to_owned();
    (server, origin)
}

#[tokio::test]
async fn a_key_goes_to_the_address_in_the_providers_variable() {
    let gemini = "/g/v1beta/models/m:streamGenerateContent?alt=sse";
    for (model, key, variable, path, target) in [
        (
            "openai:m",
            "OPENAI_API_KEY",
            "OPENAI_BASE_URL",
            "/g/v2/",
            "/g/v2/responses",
        ),
        (
            "openai-chat:m",
            "OPENAI_API_KEY",
            "OPENAI_BASE_URL",
            "",
            "/chat/completions",
        ),
        (
            "anthropic:m",
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_BASE_URL",
            "/g/",
            "/g/v1/messages",
        ),
        (
            "anthropic:m",
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_BASE_URL",
            "/v1",
            "/v1/messages",
        ),
        (
            "gemini:m",
            "GEMINI_API_KEY",
            "GOOGLE_GEMINI_BASE_URL",
            "/g",
            gemini,
        ),
        (
            "groq:m",
            "GROQ_API_KEY",
            "GROQ_BASE_URL",
            "",
            "/openai/v1/chat/completions",
        ),
    ] {
        let server = Server::with([Answer::events([])]).await;
        asked(
            model,
            &[
                (key, "key-123"),
                (variable, &server.url.replace("/v1", path)),
            ],
        )
        .await;
        let sent = server.last();
        assert_eq!(sent.target, target);
        assert!(
            sent.headers
                .values()
                .any(|value| value.ends_with("key-123")),
            "{model}"
        );
    }
}

#[tokio::test]
async fn ollama_host_needs_no_scheme() {
    let (server, origin) = gateway("openai-chat").await;
    assert_has(
        asked(
            "ollama:m",
            &[("OLLAMA_HOST", origin.trim_start_matches("http://"))],
        )
        .await,
        "Ok(())",
    );
    assert_eq!(server.last().target, "/v1/chat/completions");
}

#[tokio::test]
async fn an_explicit_address_wins() {
    let (server, _) = gateway("openai-chat").await;
    let (other, _) = gateway("openai-chat").await;
    asked(
        "openai-chat:m",
        &[("OPENAI_BASE_URL", &other.url), ("TEST_URL", &server.url)],
    )
    .await;
    assert_eq!((server.received().len(), other.received().len()), (1, 0));
}

#[tokio::test]
async fn the_usual_key_does_not_go_to_another_server() {
    let (other, _) = gateway("openai-chat").await;
    for named in ["", &other.url] {
        let server = Server::with([Answer::new(401, "text/plain", "Who are you?")]).await;
        let variables = [
            ("OPENAI_API_KEY", "key-123"),
            ("OPENAI_BASE_URL", named),
            ("TEST_URL", &server.url),
        ];
        assert_has(asked("openai-chat:m", &variables).await, "`api_key_env`");
        assert_eq!(server.last().headers.get("authorization"), None);
    }
}

#[tokio::test]
async fn the_usual_key_goes_to_an_explicit_address_on_the_server_that_the_variable_names() {
    let (server, origin) = gateway("openai-chat").await;
    let variables = [
        ("OPENAI_API_KEY", "key-123"),
        ("OPENAI_BASE_URL", &origin),
        ("TEST_URL", &server.url),
    ];
    asked("openai-chat:m", &variables).await;
    assert_eq!(server.last().headers["authorization"], "Bearer key-123");
}

#[tokio::test]
async fn an_auth_token_is_sent_as_a_bearer_token_and_masked() {
    let (server, origin) = gateway("anthropic").await;
    let variables = [
        ("ANTHROPIC_BASE_URL", &*origin),
        ("ANTHROPIC_AUTH_TOKEN", "token-123"),
        ("ANTHROPIC_API_KEY", ""),
    ];
    assert_has(
        asked("anthropic:m", &variables).await,
        r#"Ok(()) masks ["token-123"]"#,
    );
    let headers = server.last().headers;
    assert_eq!(
        (&*headers["authorization"], headers.get("x-api-key")),
        ("Bearer token-123", None)
    );
}

#[tokio::test]
async fn a_variable_that_is_no_address_is_an_error_and_is_not_shown() {
    let said = asked(
        "openai:m",
        &[
            ("OPENAI_API_KEY", "key-123"),
            ("OPENAI_BASE_URL", "sk-pasted-here"),
        ],
    )
    .await;
    assert_has(&said, "OPENAI_BASE_URL must be an http or https address");
    assert!(!said.contains("pasted"));
}

#[tokio::test]
async fn an_empty_variable_is_not_set() {
    assert_has(
        asked("openai:m", &[("OPENAI_BASE_URL", " ")]).await,
        "needs a key: set OPENAI_API_KEY",
    );
}
