//! The MCP client, against a scripted server. `official` has the real ones.

mod official;
mod stub;

use std::{
    io::BufRead,
    process::{Command, Stdio},
    time::Duration,
};

use harness_core::{
    Decision, Harness, MASK, Result, Risk, Status,
    approval::Need,
    document::Document,
    json,
    model::Reply,
    policy,
    testing::{self, Kit, Scripted},
    tool::Failure,
};
use harness_tools::mcp::{Mcp, McpSettings, Server};

use crate::loopback::{Loopback, answer, closed_port};

async fn connect(server: Server) -> Result<Mcp> {
    tokio::spawn(async {
        McpSettings::default()
            .server("s", server)
            .connect(".")
            .await
    })
    .await
    .unwrap()
}

async fn kit(server: Server) -> Kit {
    Kit::new(testing::builder().tools(connect(server).await.unwrap().tools())).await
}

fn names(mcp: &Mcp) -> Vec<String> {
    mcp.tools()
        .iter()
        .map(|tool| tool.spec().name.to_string())
        .collect()
}

#[tokio::test]
async fn a_servers_hints_lower_the_risk_only_if_it_is_trusted() {
    let decide = async |server, tool| kit(server).await.decide(tool, "{}").await;
    assert!(matches!(
        decide(stub::server("plain"), "s__echo").await,
        Decision::Ask(_)
    ));
    assert_eq!(
        decide(stub::server("plain").trust(), "s__echo").await,
        Decision::Allow
    );
    assert!(matches!(
        decide(stub::server("plain").trust(), "s__crash").await,
        Decision::Ask(_)
    ));
    let ruled = || {
        stub::server("plain")
            .risk("e*", Risk::Read)
            .risk("env", Risk::Irreversible)
    };
    assert_eq!(decide(ruled(), "s__echo").await, Decision::Allow);
    assert!(matches!(decide(ruled(), "s__env").await, Decision::Deny(_)));
}

#[tokio::test]
async fn only_allowed_tools_exist_and_a_misspelt_one_is_an_error() {
    assert_eq!(
        names(
            &connect(stub::server("plain").allow(["e*", "fail"]))
                .await
                .unwrap()
        ),
        ["s__echo", "s__env", "s__fail"]
    );
    assert!(names(&connect(stub::server("plain").allow([""; 0])).await.unwrap()).is_empty());
    let error = connect(stub::server("plain").allow(["ecko"]))
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.starts_with("mcp.s: allow: `ecko` matches no tool")
            && error.ends_with("Did you mean `echo`?"),
        "{error}"
    );
}

#[tokio::test]
async fn aliases_are_legal_distinct_and_stable_and_a_bad_tool_is_left_out() -> Result<()> {
    let odd = || stub::server("odd").trust();
    let both = McpSettings::default()
        .server("s", odd())
        .server("s_a", odd())
        .connect(".")
        .await?;
    let alone = connect(odd()).await?;
    assert_eq!((names(&alone).len(), names(&both).len()), (7, 14));
    assert_eq!(names(&alone), names(&both)[..7]);
    let left_out: Vec<_> = alone
        .left_out()
        .iter()
        .map(|left| left.tool.as_str())
        .collect();
    assert_eq!(left_out, ["a_b", "no_schema", "bad_type", "far_ref"]);
    assert!(
        alone.left_out()[2]
            .to_string()
            .starts_with("mcp.s: the tool `bad_type` is left out: its schema is wrong")
    );

    let (kit, mut reached) = (
        Kit::new(testing::builder().tools(both.tools())).await,
        Vec::new(),
    );
    for name in names(&alone) {
        assert!(
            name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
            "{name}"
        );
        reached.push(kit.call(&name, "{}").await.text.replace(" {}", ""));
    }
    reached.sort();
    assert_eq!(
        reached,
        [
            "a.b",
            "a/b",
            "a__b",
            "a_b",
            &"x".repeat(100),
            &"x".repeat(101),
            "żółw"
        ]
    );
    for wrong in [json!({"n": 0}), json!({"m": 1})] {
        assert_eq!(
            kit.call("s__a_b", wrong).await.failure,
            Some(Failure::InvalidArguments)
        );
    }
    Ok(())
}

#[tokio::test]
async fn every_page_loads_and_schemas_reach_the_model_on_demand() -> Result<()> {
    let mcp = connect(stub::server("many").trust()).await?;
    assert_eq!(mcp.tools().len(), 151);
    let find = Reply::call("find_tools", json!({"query": "send invoices"}));
    let model = Scripted::new([
        find,
        Reply::call("s__send_invoice", json!({"n": 7})),
        Reply::text("Sent."),
    ]);
    Harness::builder(model.clone())
        .tools(mcp.tools())
        .build()?
        .run("Bill them")
        .await?;
    let requests = model.requests();
    let offered = |step: usize| {
        requests[step]
            .tool_names()
            .into_iter()
            .filter(|name| name.starts_with("s__"))
            .collect::<Vec<_>>()
    };
    assert_eq!((offered(0), offered(1)), (vec![], vec!["s__send_invoice"]));
    assert_eq!(requests[2].last_text(), r#"send_invoice {"n":7}"#);
    Ok(())
}

#[tokio::test]
async fn a_server_that_cannot_be_used_is_an_error_that_says_why() {
    let (_held, closed) = closed_port();
    let dying =
        Server::command("sh", ["-c", "echo bad key $API_KEY >&2"]).env("API_KEY", "k-123456789");
    for (server, message) in [
        (stub::server("endless"), "limit of 200 pages"),
        (
            stub::server("mute").timeout(Duration::from_millis(200)),
            "did not answer within 0.2s",
        ),
        (
            Server::command("no-such-program", [""; 0]),
            "`no-such-program` cannot be started",
        ),
        (
            dying,
            "it ended before it answered\nIts last output:\nbad key [secret hidden]",
        ),
        (Server::url(format!("http://{closed}/mcp")), "refused"),
        (Server::default(), "give either `command`"),
        (
            stub::server("plain").env("A", "${NO_SUCH_NAME}"),
            "`NO_SUCH_NAME` is not set",
        ),
        (
            stub::server("plain").env("A", "${pastedKey1}"),
            "a name that is not shown",
        ),
        (
            Server::command("no-such-program --token hunter2", [""; 0]),
            "`no-such-program` cannot be started",
        ),
    ] {
        let error = connect(server).await.unwrap_err().to_string();
        assert!(
            error.starts_with("mcp.s: ") && error.contains(message),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_chatty_stderr_does_not_hang_the_server() {
    assert_eq!(
        kit(stub::server("plain"))
            .await
            .call("s__chatter", "{}")
            .await
            .text,
        "still here"
    );
}

#[tokio::test]
async fn a_server_that_speaks_only_the_newest_revision_works() {
    assert_eq!(
        kit(stub::server("modern"))
            .await
            .call("s__echo", "{}")
            .await
            .text,
        "echo {}"
    );
}

#[tokio::test]
async fn a_call_that_never_returns_is_cancelled_and_not_repeated() -> Result<()> {
    let mcp = connect(stub::server("plain").timeout(Duration::from_secs(3))).await?;
    let harness =
        Harness::builder(Scripted::new([Reply::call("s__hang", "{}")])).tools(mcp.tools());
    let receipt = harness
        .policy(policy(|_| Decision::Allow))
        .build()?
        .run("Wait")
        .await?;
    assert_eq!(
        (receipt.status(), receipt.waiting_for()[0].kind),
        (Status::Waiting, Need::Outcome)
    );
    assert_eq!(
        Kit::new(testing::builder().tools(mcp.tools()))
            .await
            .call("s__cancels", "{}")
            .await
            .text,
        "1"
    );
    Ok(())
}

#[tokio::test]
async fn a_crash_is_reported_and_the_server_starts_again() {
    let kit = kit(stub::server("plain")).await;
    let crashed = kit.call("s__crash", "{}").await.text;
    assert!(
        crashed.contains("ended before it answered") && crashed.contains("out of cheese"),
        "{crashed}"
    );
    assert_eq!(kit.call("s__echo", "{}").await.text, "echo {}");
    let failed = kit.call("s__fail", "{}").await;
    assert!(failed.failure.is_some() && failed.text.starts_with("it broke"));
}

#[tokio::test]
async fn a_server_gets_a_clean_environment_whose_secrets_are_masked() {
    let server = stub::server("plain")
        .env("MODE", "production")
        .env("NAMED", "${CARGO_PKG_NAME}");
    let server = server
        .env("API_KEY", "k-123456789")
        .secret_env("ODD", "a${b}-123456")
        .env("DB", "pg://u:p-123456789@db");
    let env = kit(server).await.call("s__env", "{}").await.text;
    for line in [
        "MODE=production".into(),
        format!("NAMED={MASK}"),
        format!("API_KEY={MASK}"),
        format!("ODD={MASK}"),
    ] {
        assert!(
            env.lines().any(|seen| crate::untagged(seen) == line),
            "{line} in {env}"
        );
    }
    assert!(
        env.contains("PATH=") && !env.contains("CARGO_PKG") && !env.contains("123456"),
        "{env}"
    );
}

async fn has_ended(pid: &str) -> bool {
    for _ in 0..600 {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"));
        if !stat.is_ok_and(|stat| !stat.contains(") Z ")) {
            return true;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    false
}

#[tokio::test]
#[ignore = "a child process of other tests"]
async fn host() {
    if std::env::var_os("STUB").is_some() {
        let kit = kit(stub::server("plain")).await;
        println!("\npid {}", kit.call("s__linger", "{}").await.text);
        tokio::time::sleep(Duration::from_secs(120)).await;
    }
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn nothing_of_a_server_outlives_its_harness_even_a_killed_one() {
    let pid = kit(stub::server("plain"))
        .await
        .call("s__linger", "{}")
        .await
        .text;
    assert!(pid.parse::<u32>().is_ok() && has_ended(&pid).await);

    let mut host = Command::new(std::env::current_exe().unwrap());
    host.args(["--exact", "mcp::host", "--ignored", "--nocapture"])
        .env("STUB", "host")
        .stdout(Stdio::piped());
    let mut host = host.spawn().unwrap();
    let mut lines = std::io::BufReader::new(host.stdout.take().unwrap()).lines();
    let pid = lines
        .find_map(|line| line.unwrap().strip_prefix("pid ").map(String::from))
        .unwrap();
    assert!(std::fs::exists(format!("/proc/{pid}")).unwrap());
    host.kill().and_then(|()| host.wait()).unwrap();
    assert!(has_ended(&pid).await);
}

#[tokio::test]
async fn settings_reach_a_server_over_http_with_its_headers() -> Result<()> {
    let server = Loopback::start(|seen| match serde_json::from_str(&seen.body) {
        _ if !seen.headers.contains_key("authorization") => {
            answer(401, &[("www-authenticate", "Bearer")], "")
        }
        Ok(message) => stub::respond("plain", &message, 0).map_or(answer(202, &[], ""), |reply| {
            answer(
                200,
                &[("content-type", "application/json")],
                reply.to_string(),
            )
        }),
        Err(_) => answer(405, &[], ""),
    })
    .await;
    let url = server.url("/mcp");
    let settings = json!({"s": {"url": url, "headers": {"Authorization": "Bearer ${CARGO_PKG_NAME}"}, "allow": "echo"}});
    let mcp = Document::new("h.json", &settings.to_string())
        .parse::<McpSettings>()?
        .connect(".")
        .await?;
    assert_eq!(mcp.tools()[0].secrets()[0], "harness-tools");
    assert_eq!(
        Kit::new(testing::builder().tools(mcp.tools()))
            .await
            .call("s__echo", "{}")
            .await
            .text,
        "echo {}"
    );
    assert!(
        server
            .seen()
            .iter()
            .all(|seen| seen.headers["authorization"] == "Bearer harness-tools")
    );
    assert_eq!(
        connect(Server::url(url)).await.unwrap_err().to_string(),
        "mcp.s: it refused the credentials; check `headers`"
    );
    Ok(())
}

#[tokio::test]
async fn a_key_in_a_servers_url_is_in_no_error() {
    let echo = Loopback::start(|seen| {
        let message: harness_core::Value = serde_json::from_str(&seen.body).unwrap_or_default();
        let why = format!("no such key: {} {}", seen.path, seen.path.replace("%2F", "/"));
        let refusal = json!({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32000, "message": why}});
        let fails = seen.path.starts_with("/never") || message["method"] == "tools/call";
        let reply = if fails { Some(refusal) } else { stub::respond("plain", &message, 0) };
        reply.map_or(answer(202, &[], ""), |it| answer(200, &[("content-type", "application/json")], it.to_string()))
    })
    .await;
    let ((_held, closed), query) = (
        closed_port(),
        "?mode=readonly&api_key=hunter%2Ftwo&k=hunter2hunter2hunter2",
    );
    let proxy = |url: String| Server::command("sh", ["-c", "echo cannot reach $0 >&2", &url]);
    for (server, words) in [
        (
            Server::url(format!("http://{closed}/hunter2/mcp{query}")),
            "refused",
        ),
        (
            Server::url(format!("http://me:hunter2@{closed}/mcp")),
            "may not hold a user name",
        ),
        (
            Server::url(echo.url(&format!("/never{query}"))),
            "no such key: /never?mode=readonly",
        ),
        (
            proxy(format!("http://hunter2hunter2hunter2@{closed}/mcp{query}")),
            "cannot reach",
        ),
    ] {
        let error = connect(server).await.unwrap_err().to_string();
        assert!(
            error.contains(words) && !error.contains("hunter"),
            "{error}"
        );
    }
    let told = kit(Server::url(echo.url(&format!("/mcp{query}"))))
        .await
        .call("s__echo", "{}")
        .await
        .text;
    assert!(
        told.contains("no such key: /mcp?mode=readonly") && !told.contains("hunter"),
        "{told}"
    );
}
