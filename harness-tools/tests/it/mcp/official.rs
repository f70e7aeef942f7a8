//! The protocol's reference servers, through the gateway. `.ci/net` installs them and runs these tests.

use std::{process::Stdio, time::Duration};

use harness_core::{
    Answer, Contract, Harness, MASK, Result, Status, check, json,
    model::Reply,
    testing::{self, Kit, Scripted},
    tool::Failure,
};
use harness_tools::mcp::{McpSettings, Server};

use super::{connect, kit};

#[tokio::test]
#[ignore = "needs mcp-server-filesystem on PATH"]
async fn the_filesystem_server_reads_at_once_and_writes_after_approval() {
    let dir = tempfile::tempdir().unwrap();
    let (root, path) = (
        dir.path().display().to_string(),
        dir.path().join("note.txt"),
    );
    let server = Server::command("mcp-server-filesystem", [&root])
        .allow(["read_text_file", "write_file"])
        .trust();
    let kit = kit(server).await;
    let written = kit
        .call("s__write_file", json!({"path": path, "content": "żółw"}))
        .await;
    assert_eq!((written.asked.is_some(), written.failure), (true, None));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "żółw");
    let read = kit.call("s__read_text_file", json!({"path": path})).await;
    assert_eq!((read.text.as_str(), read.asked), ("żółw", None));
    assert_eq!(
        kit.call("s__move_file", "{}").await.failure,
        Some(Failure::UnknownTool)
    );
    assert!(
        kit.call(
            "s__read_text_file",
            json!({"path": dir.path().join("none")})
        )
        .await
        .text
        .contains("ENOENT")
    );
}

async fn exercise_everything(server: Server) -> Kit {
    let mcp = connect(server).await.unwrap();
    assert_eq!(mcp.left_out(), []);
    let kit = Kit::new(testing::builder().tools(mcp.tools())).await;
    let sum = kit.call("s__get-sum", json!({"a": 2, "b": 40})).await;
    assert!(sum.asked.is_some() && sum.text.contains("42"), "{sum:?}");
    assert_eq!(
        kit.call("s__get-sum", json!({"a": "two", "b": 40}))
            .await
            .failure,
        Some(Failure::InvalidArguments)
    );
    assert_eq!(
        &*kit.call("s__get-tiny-image", "{}").await.images[0].media_type,
        "image/png"
    );
    assert!(
        kit.call("s__get-structured-content", json!({"location": "Chicago"}))
            .await
            .text
            .contains("temperature")
    );
    assert!(
        kit.call("s__get-resource-links", json!({"count": 1}))
            .await
            .text
            .contains("[link to ")
    );
    let slow = kit
        .call(
            "s__trigger-long-running-operation",
            json!({"duration": 1, "steps": 2}),
        )
        .await;
    assert!(slow.text.contains("completed"), "{slow:?}");
    kit
}

#[tokio::test]
#[ignore = "needs mcp-server-everything on PATH"]
async fn the_everything_server_works_over_stdio() {
    let server =
        Server::command("mcp-server-everything", ["stdio"]).secret_env("GIVEN", "s-123456789");
    let env = exercise_everything(server)
        .await
        .call("s__get-env", "{}")
        .await
        .text;
    assert!(
        crate::untagged(&env).contains(&format!(r#""GIVEN": "{MASK}""#))
            && !env.contains("CARGO_PKG"),
        "{env}"
    );
}

#[tokio::test]
#[ignore = "needs mcp-server-everything on PATH"]
async fn the_everything_server_works_over_streamable_http() {
    let address = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let mut server = tokio::process::Command::new("mcp-server-everything");
    server
        .arg("streamableHttp")
        .env_clear()
        .env("PATH", std::env::var("PATH").unwrap());
    server
        .env("PORT", address.port().to_string())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut server = server.kill_on_drop(true).spawn().unwrap();
    while tokio::net::TcpStream::connect(address).await.is_err() {
        assert_eq!(server.try_wait().unwrap(), None);
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let kit = exercise_everything(Server::url(format!("http://{address}/mcp"))).await;
    server.kill().await.unwrap();
    let down = kit.call("s__echo", json!({"message": "hello"})).await;
    assert_eq!(down.failure, Some(Failure::Transient), "{down:?}");
}

#[tokio::test]
#[ignore = "needs mcp-server-git, mcp-server-filesystem and mcp-server-everything on PATH"]
async fn a_run_writes_and_commits_with_all_three_servers_and_tools_found_on_demand() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().display().to_string();
    let git = {
        let root = root.clone();
        move |args: &str| {
            let output = std::process::Command::new("git")
                .current_dir(&root)
                .args(args.split(' '))
                .output();
            String::from_utf8(output.unwrap().stdout).unwrap()
        }
    };
    for setup in [
        "init",
        "config user.name Test",
        "config user.email test@example.com",
        "commit --allow-empty -m start",
    ] {
        git(setup);
    }
    let mcp = McpSettings::default()
        .server(
            "git",
            Server::command("mcp-server-git", ["--repository", "."]).trust(),
        )
        .server(
            "files",
            Server::command("mcp-server-filesystem", ["."]).trust(),
        )
        .server("demo", Server::command("mcp-server-everything", ["stdio"]))
        .connect(&root)
        .await?;
    assert_eq!(mcp.left_out(), []);
    let model = Scripted::new([
        Reply::call("find_tools", json!({"query": "write a file"})),
        Reply::call(
            "files__write_file",
            json!({"path": dir.path().join("a.txt"), "content": "a"}),
        ),
        Reply::call(
            "find_tools",
            json!({"query": "git__git_status git__git_add git__git_commit"}),
        ),
        Reply::call("git__git_status", json!({"repo_path": root})),
        Reply::call(
            "git__git_add",
            json!({"repo_path": root, "files": ["a.txt"]}),
        ),
        Reply::call(
            "git__git_commit",
            json!({"repo_path": root, "message": "Add a"}),
        ),
        Reply::text("Committed."),
    ]);
    let committed = check(move |(): ()| std::future::ready(git("show HEAD:a.txt") == "a"));
    let harness = Harness::builder(model.clone())
        .tools(mcp.tools())
        .verifier("committed", committed);
    let harness = harness
        .approver(|_| async { Some(Answer::Approve) })
        .build()?;
    let receipt = harness
        .run(Contract::new("Commit a.txt").done_when("committed"))
        .await?;
    assert_eq!(receipt.status(), Status::Verified, "{receipt}");
    let requests = model.requests();
    assert!(
        !requests[0]
            .tool_names()
            .iter()
            .any(|name| name.contains("__"))
    );
    assert!(
        requests[1].tool_names().contains(&"files__write_file"),
        "{}",
        requests[1].last_text()
    );
    assert!(requests[4].last_text().contains("a.txt"));
    let bytes =
        |tool: &harness_core::ToolSpec| tool.description.len() + tool.schema.to_string().len();
    let all: usize = mcp.tools().iter().map(|tool| bytes(&tool.spec())).sum();
    println!(
        "{} tools: {all} bytes, {} at the first step",
        mcp.tools().len(),
        requests[0].tools.iter().map(bytes).sum::<usize>()
    );
    Ok(())
}
