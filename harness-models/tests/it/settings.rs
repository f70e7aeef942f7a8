use harness_core::{Model, Money, Result, document::Document, model::ModelErrorKind};
use harness_models::{Client, ModelSettings};

use crate::{
    ask, assert_has,
    script::Turn,
    server::{Answer, Server},
};

fn parse(yaml: &str) -> Result<ModelSettings> {
    Document::new("model.yaml", yaml).parse()
}

#[tokio::test]
async fn a_block_builds_a_throttled_model_with_a_fallback() {
    let down = Server::with([Answer::new(503, "text/plain", "Down")]).await;
    let up = Server::with([Turn::text("Hi").answer("openai-chat")]).await;
    let yaml = format!(
        "api: llamacpp\nname: a\nbase_url: {}\ncontext_window: 8192\nprice: {{input: 3, output: 15}}\nidle_timeout: 30s\n\
         extra: {{temperature: 0.5}}\nheaders: {{x-team: a}}\nthrottle: {{concurrency: 2}}\n\
         fallback: {{api: vllm, name: b, base_url: '{}', price: {{input: 4, output: 1}}}}",
        down.url, up.url
    );
    let model = parse(&yaml).unwrap().build().unwrap();
    let info = model.info();
    assert_eq!(
        (&*info.name, info.context_window, info.max_output),
        ("llamacpp:a", Some(8192), 2048)
    );
    assert_eq!(
        info.price.map(|price| (price.input, price.output)),
        Some((Money::cents(400), Money::cents(1500)))
    );
    assert!(ask(&model).await.unwrap_err().retry);
    assert_eq!(ask(&model).await.unwrap().joined_text(), "Hi");
    assert_eq!(
        (
            down.last().body["temperature"].as_f64(),
            &*down.last().headers["x-team"]
        ),
        (Some(0.5), "a")
    );
}

#[test]
fn one_line_is_the_same_as_a_block() {
    assert_eq!(
        parse("Ollama:qwen3:8b").unwrap(),
        parse("\u{feff}api: ollama\r\nname: qwen3:8b\r\n").unwrap()
    );
}

#[test]
fn a_mistake_is_named_with_its_fix() {
    let cases = [
        ("antropic:a", "Did you mean `anthropic`?"),
        ("gpt-5", "write API:NAME"),
        (
            "name: a\napi: gemni",
            "model.yaml:2: api: `gemni` is not a model API",
        ),
        (
            "api: gemini\nname: a\nbase-url: b",
            "Did you mean `base_url`?",
        ),
        ("api: gemini", "missing field `name`"),
        (
            "api: gemini\nname: a\nbase_url: localhost:8080",
            "http or https address",
        ),
        (
            "api: gemini\nname: a\nextra: {generationConfig: {maxOutputTokens: 9}}",
            "set `max_output`",
        ),
        (
            "api: groq\nname: a\nextra: {'n': 2}",
            "`n` cannot be an extra field",
        ),
        (
            "api: groq\nname: a\nheaders: {x-a: \"b\\nc: d\"}",
            "line break",
        ),
        ("api: groq\nname: a\napi_key_env: sk-123", "not a key"),
        ("api: groq\nname: a\nmax_output: 0", "more than 0"),
        (
            "api: groq\nname: a\nthrottle: {concurrency: 0}",
            "throttle.concurrency",
        ),
    ];
    for (yaml, message) in cases {
        assert_has(
            parse(yaml)
                .and_then(|settings| settings.build())
                .err()
                .unwrap(),
            message,
        );
    }
}

#[tokio::test]
async fn a_missing_key_is_named_before_any_request() {
    let server = Server::with([Turn::text("Hi").answer("openai-chat")]).await;
    let client = Client::new("groq:a")
        .unwrap()
        .base_url(&server.url)
        .api_key_env("HARNESS_UNSET_KEY");
    assert_has(client.check().unwrap_err(), "set HARNESS_UNSET_KEY");
    assert_eq!(
        (
            ask(&client).await.unwrap_err().kind,
            server.received().len()
        ),
        (ModelErrorKind::Authentication, 0)
    );
    // The host decides whose key is wanted.
    let hosted = Client::new("openai-chat:a")
        .unwrap()
        .base_url("https://api.groq.com/openai/v1")
        .api_key("");
    assert_has(hosted.check().unwrap_err(), "set GROQ_API_KEY");
    // Cargo sets this variable for every test.
    ask(&client.api_key_env("CARGO_PKG_NAME")).await.unwrap();
    assert_eq!(
        server.last().headers["authorization"],
        "Bearer harness-models"
    );
}
