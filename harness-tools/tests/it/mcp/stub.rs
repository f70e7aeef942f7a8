//! A scripted MCP server with the faults that real ones have. Over stdio it is this test binary, run again.

use std::io::Write;

use harness_core::{Value, json};
use harness_tools::mcp::Server;

pub fn server(role: &str) -> Server {
    let me = std::env::current_exe().unwrap().display().to_string();
    Server::command(
        me,
        ["--exact", "mcp::stub::serve", "--ignored", "--nocapture"],
    )
    .env("STUB", role)
}

fn tool(name: &str) -> Value {
    json!({
        "name": name,
        "description": format!("Does {name}"),
        "inputSchema": {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}},
        "annotations": {"readOnlyHint": name != "crash"},
    })
}

fn page(role: &str, cursor: Option<&str>) -> Value {
    let at: usize = cursor.map_or(0, |cursor| cursor.parse().unwrap());
    match role {
        "odd" => {
            let mut tools = [
                "a.b",
                "a/b",
                "a_b",
                "a__b",
                "żółw",
                &"x".repeat(100),
                &"x".repeat(101),
                "a_b",
            ]
            .map(tool)
            .to_vec();
            tools.push(json!({"name": "no_schema"}));
            tools.push(
                json!({"name": "bad_type", "inputSchema": {"type": "object", "properties": {"a": {"type": "text"}}}}),
            );
            tools.push(json!({"name": "far_ref", "inputSchema": {"type": "object", "$ref": "urn:elsewhere"}}));
            json!({"tools": tools})
        }
        "many" => {
            let tools: Vec<_> = (at..at + 50)
                .map(|n| {
                    tool(&if n == 149 {
                        "send_invoice".into()
                    } else {
                        format!("t{n}")
                    })
                })
                .collect();
            json!({"tools": tools, "nextCursor": (at < 100).then(|| (at + 50).to_string())})
        }
        "endless" => json!({"tools": [], "nextCursor": "0"}),
        _ => {
            json!({"tools": (["echo", "env", "chatter", "hang", "cancels", "crash", "fail", "linger"].map(tool))})
        }
    }
}

/// The answer to one message, if it has one.
pub fn respond(role: &str, message: &Value, cancels: usize) -> Option<Value> {
    let (id, params) = (message.get("id")?, &message["params"]);
    let text = |text: String| json!({"content": [{"type": "text", "text": text}]});
    let info = json!({"name": "stub", "version": "1"});
    let result = match (message["method"].as_str()?, params["name"].as_str()) {
        _ if role == "mute" => return None,
        ("initialize", _) if role != "modern" => {
            json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info})
        }
        ("server/discover", _) => json!({
            "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
            "ttlMs": 0, "cacheScope": "private",
        }),
        ("tools/list", _) => page(role, params["cursor"].as_str()),
        (_, Some("env")) => text(
            std::env::vars()
                .map(|(name, value)| format!("{name}={value}\n"))
                .collect(),
        ),
        (_, Some("chatter")) => {
            (0..2000).for_each(|_| eprintln!("{}", "chatter ".repeat(100)));
            text("still here".into())
        }
        (_, Some("hang")) => return None,
        (_, Some("cancels")) => text(cancels.to_string()),
        (_, Some("crash")) => {
            eprintln!("out of cheese");
            std::process::exit(1)
        }
        (_, Some("fail")) => {
            json!({"content": [{"type": "text", "text": "it broke"}], "isError": true})
        }
        (_, Some("linger")) => {
            let deaf = std::process::Command::new("sh")
                .args(["-c", "trap '' TERM; exec sleep 120"])
                .spawn();
            text(deaf.unwrap().id().to_string())
        }
        (_, Some(name)) => text(format!("{name} {}", params["arguments"])),
        _ => {
            return Some(
                json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "no such method"}}),
            );
        }
    };
    Some(json!({"jsonrpc": "2.0", "id": id, "result": result}))
}

#[test]
#[ignore = "a child process of other tests"]
fn serve() {
    let Ok(role) = std::env::var("STUB") else {
        return;
    };
    println!("\nA banner that is not JSON");
    let mut cancels = 0;
    for line in std::io::stdin().lines() {
        let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
        cancels += usize::from(message["method"] == "notifications/cancelled");
        if let Some(reply) = respond(&role, &message, cancels) {
            writeln!(std::io::stdout(), "{reply}").unwrap();
        }
    }
}
