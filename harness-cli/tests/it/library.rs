//! What the public types of every crate have in common.

use std::fmt::Debug;

use harness_cli::{Project, Settings};
use harness_core::{document::Document, json};
use harness_memory as memory;
use harness_models as models;
use harness_tools::{
    changeset::{ChangeSet, Rest},
    hooks::AfterEdit,
    http::{Credential, Http, Method, Request},
    mcp::Mcp,
    plan,
    rules::NameRules,
    shell::SetupSettings,
};
use harness_verify as verify;
use serde::Deserialize;

/// Only those that no trait of the harness already requires to be so.
const _: () = {
    const fn shared<T: Debug + Send + Sync + 'static>() {}
    shared::<(
        Project,
        Settings,
        harness_cli::lessons::Proposal,
        harness_otel::Otel,
    )>();
    shared::<(
        ChangeSet,
        Mcp,
        plan::Plan,
        plan::ApplyError,
        memory::Tasks,
        verify::testing::Trial,
    )>();
};

const KEY: &str = "k-123456789";

#[test]
fn debug_output_shows_no_key() -> harness_core::Result<()> {
    let url = format!("https://api.example.com/v1?key={KEY}");
    let settings = json!({
        "model": {"api": "openai", "name": "a", "base_url": url, "headers": {"x-key": KEY}},
        "store": format!("postgres://agent:{KEY}@db.example.com/shop"),
        "http": {"hosts": "api.example.com", "credentials": {"url": "https://api.example.com", "bearer": KEY}},
        "mcp": {"a": {"url": url, "headers": {"x-key": KEY}}, "b": {"command": "b", "args": KEY, "env": {"KEY": KEY}}},
        "change_sets": {"posts": {"url": url, "credential": {"bearer": KEY}}},
        "memory": {"embedder": {"api": "openai", "name": "a", "base_url": url}},
        "trace": {"otlp": {"endpoint": url}},
    });
    let client = models::Client::new("openai:a")?
        .base_url(&url)
        .api_key(KEY)
        .header("x-key", KEY);
    let http = Http::new(["api.example.com"])?
        .credential(Credential::bearer("https://api.example.com", KEY)?)?;
    let shell = harness_tools::Shell::default().env("KEY", KEY);
    let values: [&dyn Debug; _] = [
        &Document::new("harness.json", &settings.to_string()).parse::<Settings>()?,
        &models::Fallback::new(client.clone()),
        &models::Throttle::new(client.clone(), models::Rates::default()),
        &memory::Summarizer::default().model(client.clone()),
        &verify::Reviewer::new(shell.clone()).model(client.clone()),
        &client,
        &AfterEdit::new(shell, ["*"])?,
        &memory::EmbeddingEndpoint::new(&url, "a")?.api_key(KEY),
        &Request::new(Method::Post, &url)
            .header("authorization", KEY)
            .body(KEY),
        &Rest::new(http.clone(), &url)?,
        &http,
    ];
    for shown in values.map(|value| format!("{value:?}")) {
        assert!(!shown.contains(KEY), "{shown}");
    }
    Ok(())
}

#[tokio::test]
async fn a_key_in_place_of_its_variable_is_not_repeated() {
    let embedder = json!({"api": "openai", "name": "a", "base_url": "https://api.example.com", "api_key_env": KEY});
    let settings = memory::MemorySettings::deserialize(json!({"embedder": embedder})).unwrap();
    let error = settings
        .open(tempfile::tempdir().unwrap())
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("not a key") && !error.contains(KEY),
        "{error}"
    );
}

#[test]
fn short_forms_are_read_when_a_settings_type_is_named() {
    assert_eq!(
        models::ModelSettings::deserialize(json!("ollama:qwen3"))
            .unwrap()
            .name,
        "qwen3"
    );
    assert_eq!(
        SetupSettings::deserialize(json!("npm ci")).unwrap().run,
        ["npm ci"]
    );
    assert_eq!(
        NameRules::deserialize(json!(["git"]))
            .unwrap()
            .allow
            .unwrap(),
        ["git"]
    );
}
