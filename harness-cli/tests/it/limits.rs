//! Input past a limit is refused in plain words, by a process whose memory and time are capped.
//! The models and servers are scripted.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
};

use harness_core::{Contract, Harness, Risk, ToolSpec, Value, json, testing, tool};
use harness_tools::{
    changeset::{Plan, Resource, Rest},
    http::Http,
};

use crate::{
    project::{Project, Ran},
    server::{call, say},
};

/// Gives `program` 2 GiB and a minute of CPU time. The wall clock is only for one that waits for ever.
fn capped(project: &Project, setup: &str, program: &str) -> Ran {
    project.sh(&format!(
        "ulimit -d 2097152 && ulimit -t 60 && {setup} timeout -s KILL 300 {program}"
    ))
}

/// The address of a server that answers with `first`, and then with `again` for as long as anyone listens.
fn server(status: u16, kind: &str, first: &str, again: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let head = format!("HTTP/1.1 {status} -\r\ncontent-type: {kind}\r\nconnection: close\r\n");
    let (first, again) = (
        first.to_owned(),
        again.repeat((64 << 10) / again.len().max(1)),
    );
    std::thread::spawn(move || {
        for (page, mut stream) in listener.incoming().flatten().enumerate() {
            let mut request = BufReader::new(stream.try_clone().unwrap());
            request
                .by_ref()
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .for_each(drop);
            let _ = stream.write_all(
                format!("{head}link: </?page={page}>; rel=next\r\n\r\n{first}").as_bytes(),
            );
            while !again.is_empty() && stream.write_all(again.as_bytes()).is_ok() {}
            let _ = stream.shutdown(std::net::Shutdown::Write);
            let _ = std::io::copy(&mut request, &mut std::io::sink());
        }
    });
    url
}

/// Forty definitions, each of which is twice the next.
fn doubling_schema() -> Value {
    let part = |at: usize| json!({"$ref": format!("#/$defs/{at}")});
    let parts = (0..40).map(|at| {
        (
            at.to_string(),
            json!({"allOf": [part(at + 1), part(at + 1)]}),
        )
    });
    json!({"$ref": "#/$defs/0", "$defs": parts.chain([("40".into(), json!({}))]).collect::<Value>()})
}

#[test]
fn files_that_never_end_or_are_too_large() {
    const RUN: &str = "harness run task.yaml";
    for (setup, program, words) in [
        (
            "",
            "harness run /dev/zero",
            "/dev/zero: this is not an ordinary file",
        ),
        (
            "mkfifo pipe;",
            "harness run pipe",
            "pipe: this is not an ordinary file",
        ),
        ("yes |", "harness run /dev/stdin", "limit of 1 MiB"),
        ("yes |", "harness ask -", "limit of 32 MiB"),
        ("truncate -s 8G harness.yaml;", RUN, "limit of 1 MiB"),
        (
            "ln -sf /dev/zero harness.yaml;",
            "harness undo r",
            "not an ordinary file",
        ),
        (
            "rm harness.yaml; mkfifo harness.yaml;",
            "harness undo r",
            "not an ordinary file",
        ),
        (
            "truncate -s 8G AGENTS.md; echo 'rules: {strict: true}' >>harness.yaml;",
            RUN,
            "limit of 64 KiB",
        ),
        (
            "mkdir -p .ai/rules; seq -f .ai/rules/%g.md 5001 | xargs touch;",
            RUN,
            "limit of 5000 rule files",
        ),
        (
            "",
            "harness replay --journal /dev/zero",
            "not an ordinary file",
        ),
        (
            "truncate -s 8G large;",
            "harness replay --journal large",
            "limit of 512 MiB",
        ),
    ] {
        capped(&Project::new("", []), setup, program)
            .exits(2)
            .says(words);
    }
    capped(
        &Project::new("", [say("Hi")]),
        "echo 'objective: Greet' |",
        "harness run /dev/stdin",
    )
    .exits(3);
    capped(
        &Project::empty(),
        "ln -s /dev/zero pyproject.toml; mkfifo setup.cfg;",
        "harness init",
    )
    .exits(0);
}

#[test]
fn contracts_that_nest_or_multiply() {
    let laughs = (1..12).map(|at| format!("&a{at} [{}]", format!("*a{}, ", at - 1).repeat(9)));
    let laughs = format!("[&a0 [x], {}]", laughs.collect::<Vec<_>>().join(", "));
    let check = |schema: &str| {
        format!(r#"{{"objective": "Go", "done_when": [{{"json": "a", "schema": {schema}}}]}}"#)
    };
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    for (name, text, words) in [
        ("a.yaml", check(&laughs), "too large or too complex"),
        ("a.yaml", check(&nested(65)), "too large or too complex"),
        ("a.yaml", check(&nested(100_000)), "recursion limit"),
        ("a.json", check(&nested(100_000)), "recursion limit"),
        (
            "a.json",
            check(&doubling_schema().to_string()),
            "limit of 1000000 parts",
        ),
        (
            "a.json",
            check(r##"{"anyOf": [{"$ref": "#"}]}"##),
            "refers to itself without end",
        ),
        (
            "a.json",
            json!({"objective": "Go", "inputs": vec!["a"; 10_001]}).to_string(),
            "limit of 10000 items",
        ),
    ] {
        let project = Project::new("", []);
        project.write(name, &text);
        capped(&project, "", &format!("harness run {name}"))
            .exits(2)
            .says(words);
    }
}

#[test]
fn replies_that_never_end_or_nest() {
    const EVENTS: &str = "text/event-stream";
    let calls: Vec<_> = (0..3000)
        .map(|at| json!({"index": at, "id": at.to_string(), "function": {"name": "t"}}))
        .collect();
    let calls = format!(
        "data: {}\n\n",
        json!({"choices": [{"delta": {"tool_calls": calls}}]})
    );
    let cases = [
        (server(200, EVENTS, "data: ", "x"), "limit of 64 MiB"),
        (server(200, "application/json", "", " "), "limit of 64 MiB"),
        (server(400, "text/plain", "", "x"), "limit of 1 MiB"),
        (
            server(
                200,
                EVENTS,
                &format!("data: {}\n\n", "[".repeat(100_000)),
                "",
            ),
            "recursion limit",
        ),
        (server(200, EVENTS, &calls, ""), "limit of 2048 parts"),
    ];
    // A broken reply is asked for again after a pause, and the pauses may as well overlap.
    std::thread::scope(|scope| {
        for (url, words) in &cases {
            let ask = format!("harness ask Hi --base-url {url}");
            scope.spawn(move || capped(&Project::new("", []), "", &ask).exits(1).says(words));
        }
    });
}

#[test]
fn calls_whose_arguments_or_results_pass_a_limit() {
    let url = server(200, "text/plain", "", "x");
    let settings = format!(
        "http: {{hosts: '{}'}}\nlimits: {{tokens: none}}",
        url.trim_start_matches("http://")
    );
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    let patch = format!("--- a/a\n+++ b/a\n{}", "@@\n+a\n".repeat(10_001));
    let (read, search) = (json!({"path": "a"}), json!({"pattern": "needle"}));
    for (setup, tool, args, words) in [
        ("", "read_file", json!({"path": deep}), "recursion limit"),
        (
            "",
            "read_file",
            json!({"path": "a/".repeat(3000)}),
            "not a path",
        ),
        (
            "mkfifo a;",
            "read_file",
            read.clone(),
            "not an ordinary file",
        ),
        ("truncate -s 17M a;", "read_file", read, "over the limit"),
        (
            "touch a;",
            "apply_patch",
            json!({"patch": patch}),
            "limit of 10000 files and hunks",
        ),
        (
            "",
            "run_command",
            json!({"command": "x".repeat(128 << 10)}),
            "over 128 KiB",
        ),
        (
            "",
            "http_request",
            json!({"url": url}),
            "limit of 8388608 bytes",
        ),
        (
            "echo needle >a; ln -s /dev/zero .gitignore;",
            "search",
            search.clone(),
            "a:1:needle",
        ),
        (
            "echo needle >a; mkdir b; mkfifo b/.gitignore b/.ignore;",
            "search",
            search,
            "a:1:needle",
        ),
        (
            "touch needle; mkdir b; ln -s /dev/zero b/.gitignore;",
            "list_files",
            json!({}),
            "needle",
        ),
    ] {
        let project = Project::new(&settings, [call(tool, args), say("Done")]);
        project.write("task.yaml", "objective: Go");
        capped(&project, setup, "harness run task.yaml").exits(3);
        let told = project.server.requests()[1]["messages"]
            .as_array()
            .unwrap()
            .last()
            .unwrap()
            .to_string();
        assert!(told.contains(words), "{tool}: {told}");
    }
}

#[test]
fn work_that_is_too_large_to_check() {
    let page = |url: String| format!("{{page: '{url}'}}");
    for (setup, check, words) in [
        (
            "",
            page(server(200, "text/html", "", "x")),
            "limit of 8 MiB",
        ),
        (
            "",
            page(server(200, "text/html", &"<div>".repeat(1_000_000), "")),
            "limit of 2,000 elements",
        ),
        ("truncate -s 65M a;", "{json: a}".into(), "over the limit"),
        ("mkfifo a;", "{json: a}".into(), "not an ordinary file"),
        (
            "",
            "{run: 'truncate -s 65M a.xml', report: a.xml}".into(),
            "over the limit",
        ),
    ] {
        let project = Project::new("", (0..6).map(|_| say("Done")));
        project.write("task.yaml", &format!("objective: Go\ndone_when: [{check}]"));
        let ran = capped(&project, setup, "harness run task.yaml").says(words);
        assert!(matches!(ran.code, Some(3 | 5)), "{ran:?}");
    }
}

#[test]
fn mcp_servers_that_say_too_much() {
    // Answers every request after the first with the file `page`.
    const SERVER: &str = r#"while read -r line; do
        id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p'); [ -n "$id" ] || continue
        printf '{"jsonrpc":"2.0","id":%s,"result":' $id
        case $line in *'"initialize"'*) cat hello;; *) cat page;; esac; echo '}'
    done"#;
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}});
    let page = |tools: usize, bytes: usize| {
        let tool = json!({"name": "t", "description": "x".repeat(bytes), "inputSchema": {}});
        json!({"tools": vec![tool; tools], "nextCursor": "more"}).to_string()
    };
    let ours = || json!({"command": "sh", "args": ["server"]});
    for (server, page, words) in [
        (ours(), page(0, 0), "limit of 200 pages"),
        (ours(), page(3000, 0), "5000 tools"),
        (ours(), page(1, 12 << 20), "32 MiB"),
        (ours(), page(1, 17 << 20), "16777216"),
        (
            json!({"command": "cat", "args": ["/dev/zero"]}),
            String::new(),
            "a line over the limit of 32 MiB",
        ),
        (
            json!({"url": server(200, "application/json", "", " ")}),
            String::new(),
            "16777216",
        ),
    ] {
        let project = Project::new(&format!("mcp: {{s: {server}}}"), []);
        project.write("server", SERVER);
        project.write("hello", &hello.to_string());
        project.write("page", &page);
        capped(&project, "", "harness run task.yaml")
            .exits(1)
            .says(words);
    }
}

#[test]
fn what_only_an_application_can_hand_over() {
    let me = std::env::current_exe().unwrap();
    let me = format!(
        "env CAPPED=1 '{}' --exact limits::library --ignored",
        me.display()
    );
    capped(&Project::empty(), "mkfifo pipe; truncate -s 8G large;", &me)
        .exits(0)
        .says("1 passed");
}

#[tokio::test]
#[ignore = "a child process of another test"]
async fn library() {
    if std::env::var_os("CAPPED").is_none() {
        return;
    }
    fn why<T>(result: Result<T, impl ToString>) -> String {
        result
            .err()
            .map_or("it was taken".into(), |error| error.to_string())
    }
    let (harness, long) = (
        Harness::builder(testing::Scripted::new(["Done"]))
            .build()
            .unwrap(),
        "x".repeat(33 << 20),
    );
    harness.run("Go").id("r").await.unwrap();
    let url = server(
        200,
        "application/json",
        &format!("[]{}", " ".repeat(8_000_000)),
        "",
    );
    let rest = Rest::new(
        Http::new([url.trim_start_matches("http://")]).unwrap(),
        &url,
    )
    .unwrap();
    let kit = testing::Kit::new(
        testing::builder().tool(tool("t", "", |(): ()| async { "" }).risk(Risk::Read)),
    )
    .await;
    for (error, words) in [
        (
            why(harness.run(Contract::new(&long)).await),
            "limit of 32 MiB",
        ),
        (why(harness.steer("r", &*long).await), "limit of 32 MiB"),
        (why(harness.send("r", &*long).await), "limit of 32 MiB"),
        (
            kit.call("t", &*" x".repeat(9 << 20)).await.text,
            "the limit is 16777216",
        ),
        (
            why(ToolSpec::new("t", "", doubling_schema()).check()),
            "limit of 1000000 parts",
        ),
        (
            why(harness_models::Replay::open("/dev/zero")),
            "not an ordinary file",
        ),
        (
            why(harness_models::Replay::open("large")),
            "limit of 512 MiB",
        ),
        (why(Plan::read("pipe")), "not an ordinary file"),
        (why(Plan::read("large")), "limit of 512 MiB"),
        (why(rest.list().await), "512 MiB"),
    ] {
        assert!(error.contains(words), "{words}: {error}");
    }
}
