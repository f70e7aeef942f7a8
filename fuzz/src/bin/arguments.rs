//! A model's values in gates and in the targets of MCP tools. No command is run, and no address is fetched.
#![no_main]

use std::{
    path::{Component, Path},
    sync::{Arc, LazyLock},
};

use harness_core::{
    Builder, Context, Risk, Tool, Value, Verdict, Verifier, async_trait, json,
    testing::{self, Kit},
    tool,
    tool::Target,
    verify::Candidate,
};
use harness_fuzz::{Project, Response, Server, block_on, context, texts};
use harness_tools::{Shell, mcp};
use harness_verify::{GateSettings, Kinds};
use parking_lot::Mutex;
use regex::{NoExpand, Regex};

/// The last check that a gate asked for, with the call's arguments filled in.
static FILLED: Mutex<Value> = Mutex::new(Value::Null);

/// Takes the place of every kind of check.
struct Spy;

#[async_trait]
impl Verifier for Spy {
    async fn verify(&self, work: &Candidate) -> Verdict {
        *FILLED.lock() = json!(work.criterion());
        Verdict::pass("seen")
    }
}

/// What a gate's `key: [text]` becomes when the argument `a` is `value`, unless the gate or the call is refused.
fn fill(key: &str, text: &str, value: &str) -> Option<String> {
    let settings: GateSettings =
        serde_json::from_value(json!({"before": "t", "check": {key: [text]}})).ok()?;
    let kinds = |_| -> Kinds {
        ["run", "contains", "draft", "page"]
            .map(|kind| (kind, Arc::new(Spy) as _))
            .into()
    };
    let gates = settings.build(Shell::default(), kinds).ok()?;
    let gated = tool("t", "", |_: serde_json::Map<String, Value>| async {}).risk(Risk::Read);
    let builder = gates
        .into_iter()
        .fold(testing::builder().tool(gated), Builder::hook);
    block_on(async { Kit::new(builder).await.call("t", json!({"a": value})).await });
    FILLED.lock().take()[key][0].as_str().map(String::from)
}

fn gate(text: &str, value: &str) {
    static PLACEHOLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{ARG_\w+\}|\$ARG_\w+").unwrap());
    assert_eq!(fill("contains", "${ARG_a}!", "b").as_deref(), Some("b!"));

    // A command is never rewritten, and elsewhere a value is put in once, as it is.
    assert!(
        fill("run", text, value).is_none_or(|line| line == text),
        "{text:?}"
    );
    if let Some(filled) = fill("contains", text, value).filter(|_| text.is_ascii()) {
        assert_eq!(filled, PLACEHOLDER.replace_all(text, NoExpand(value)));
    }
    if let Some(path) = fill("draft", "posts/${ARG_a}", value) {
        assert!(
            Path::new(&path)
                .components()
                .all(|part| matches!(part, Component::Normal(_))),
            "{path:?}"
        );
        assert!(
            !path.contains(['*', '?', '[', '{', '\\', '%', '\0']),
            "{path:?}"
        );
    }
    // The value chooses neither the host nor a query.
    let page = format!("http://{text}");
    if let Some((ours, other)) = fill("page", &page, value).zip(fill("page", &page, "a")) {
        let site = |url: &str| {
            url::Url::parse(url)
                .ok()
                .map(|url| (url.origin(), url.query().is_some()))
        };
        assert_eq!(site(&ours), site(&other), "{page:?} with {value:?}");
    }
}

/// The tools `write`, `branch` and `host` of an MCP server. The argument `a` of each is that kind of target.
static TOOLS: LazyLock<Vec<Arc<dyn Tool>>> = LazyLock::new(|| {
    let server = Server::start();
    server.handle(|_, body| {
        let request: Value = serde_json::from_str(body).unwrap_or_default();
        let schema = json!({"type": "object", "properties": {"a": {}}});
        let tools = ["write", "branch", "host"].map(|name| json!({"name": name, "inputSchema": schema}));
        let info = json!({"name": "fuzz", "version": "1"});
        let result = match request["method"].as_str() {
            Some("initialize") => {
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info})
            }
            _ => json!({"tools": tools}),
        };
        let mut response =
            Response::new("application/json", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
        response.status = if request["id"].is_null() { 202 } else { 200 };
        response
    });
    let declared = mcp::Server::url(server.url())
        .target("write", "a", Target::Write)
        .target("branch", "a", Target::Branch)
        .target("host", "a", Target::Host);
    let connected = block_on(
        mcp::McpSettings::default()
            .server("s", declared)
            .connect(PROJECT.folder.root()),
    );
    connected.unwrap().tools()
});
static PROJECT: LazyLock<Project> = LazyLock::new(Project::empty);
static CX: LazyLock<Context> = LazyLock::new(|| context(PROJECT.builder()));

fn mcp(value: &str) {
    for target in TOOLS
        .iter()
        .flat_map(|tool| tool.targets(&json!({"a": value}), &CX))
    {
        match target {
            Target::Write(path) => assert!(
                Path::new(&path)
                    .components()
                    .all(|part| part != Component::ParentDir)
            ),
            Target::Branch(branch) => {
                assert!(
                    value.ends_with(&branch) && !branch.is_empty() && !branch.contains([':', '*']),
                    "{value:?}"
                );
            }
            // Another parser of addresses finds the same host, where that is a plain name.
            Target::Host(host) => {
                let uri = value
                    .parse::<http::Uri>()
                    .ok()
                    .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
                let other = uri
                    .as_ref()
                    .and_then(|uri| uri.authority())
                    .map(|authority| authority.as_str());
                let is_plain = |name: &&str| {
                    name.bytes()
                        .all(|byte| byte.is_ascii_lowercase() || byte == b'.')
                };
                assert!(
                    other.filter(is_plain).is_none_or(
                        |other| host.trim_end_matches('.') == other.trim_end_matches('.')
                    ),
                    "{value:?}"
                );
            }
            _ => {}
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [text, value] = texts(input);
    gate(&text, &value);
    mcp(&value);
});
