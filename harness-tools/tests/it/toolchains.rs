//! Real test runners and package managers, in the sandbox where there is one.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::PathBuf,
};

use harness_core::{json, testing::Kit, workspace::Workspace};
use harness_tools::Shell;

use crate::{
    commands::run,
    sandbox::needs_sandbox,
    scene::{Scene, changed},
};

/// The line succeeds as the model's command, and all that it changes is known to be the run's.
async fn passes(shell: &Shell, scene: &Scene, line: &str, sign: &str) {
    let (folder, kit) = (
        &scene.folder,
        Kit::new(scene.builder(&[]).tool(shell.tool())).await,
    );
    let before = folder.checkpoint().await.unwrap();
    let text = kit.call("run_command", json!({"command": line})).await.text;
    assert!(
        text.ends_with("[exit code 0]") && text.contains(sign) && !text.contains("[sandbox]"),
        "{text}"
    );
    let changes = folder
        .changes(&before, &folder.checkpoint().await.unwrap())
        .await
        .unwrap();
    let paths: Vec<&str> = changes.iter().map(|change| change.path.as_str()).collect();
    // With no sandbox, the call itself is listed after the files.
    assert!(changed(&kit.receipt()).starts_with(&paths), "{paths:?}");
}

/// Serves a folder over HTTP on loopback, and returns its address.
fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut peer in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&peer)
                .lines()
                .map_while(Result::ok)
                .take_while(|l| !l.is_empty())
                .collect();
            let body = head
                .first()
                .and_then(|line| fs::read(folder.join(&line.split(' ').nth(1)?[1..])).ok());
            let (status, body) = body.map_or((404, Vec::new()), |body| (200, body));
            let head = format!(
                "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                body.len()
            );
            let _ = peer.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    address
}

#[tokio::test]
async fn cargo_test_works_with_its_own_server() {
    let test = r#"#[test] fn serves() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        std::net::TcpStream::connect(server.local_addr().unwrap()).unwrap();
    }"#;
    for shell in [Shell::default(), Shell::default().unconfined()] {
        let scene = Scene::new(&[
            ("Cargo.toml", "[package]\nname = 'a'\nedition = '2024'"),
            ("src/lib.rs", test),
        ]);
        passes(&shell, &scene, "cargo test", "test serves ... ok").await;
    }
}

#[tokio::test]
#[ignore = "needs npm"]
async fn npm_does_not_wait_for_a_network_that_is_not_there() {
    needs_sandbox!();
    let (scene, line) = (Scene::new(&[]), "npm config get fetch-retries");
    assert_eq!(
        run(&Shell::default(), &scene, line).await.output.trim(),
        "0"
    );
    assert_ne!(
        run(&Shell::default().network(true), &scene, line)
            .await
            .output
            .trim(),
        "0"
    );
}

#[tokio::test]
async fn setup_fills_an_empty_cargo_cache() {
    needs_sandbox!();
    let registry = Scene::new(&[
        (
            "dep-1.0.0/Cargo.toml",
            "[package]\nname = 'dep'\nversion = '1.0.0'\nedition = '2024'",
        ),
        ("dep-1.0.0/src/lib.rs", "pub const N: u8 = 7;"),
    ]);
    let address = serve(registry.folder.root().into());
    let sum = run(
        &Shell::default(),
        &registry,
        "tar czf dep.crate dep-1.0.0; sha256sum dep.crate",
    )
    .await
    .output;
    registry.write(
        "config.json",
        json!({"dl": format!("{address}/{{crate}}.crate")}).to_string(),
    );
    let entry =
        json!({"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sum[..64]});
    registry.write("3/d/dep", entry.to_string());
    let scene = Scene::new(&[
        (
            "Cargo.toml",
            "[package]\nname = 'a'\nedition = '2024'\n[dependencies]\ndep = {version = '1', registry = 'own'}",
        ),
        (
            ".cargo/config.toml",
            &format!("[registries.own]\nindex = 'sparse+{address}/'"),
        ),
        ("src/lib.rs", "#[test] fn uses() { assert_eq!(dep::N, 7) }"),
    ]);
    let shell = Shell::default()
        .env("CARGO_HOME", scene.outside.path().join("cargo"))
        .setup(["cargo fetch"]);
    let early = run(&shell, &scene, "cargo test").await;
    assert!(
        !early.success() && early.output.contains("`setup`"),
        "{}",
        early.output
    );
    shell.set_up(scene.folder.root()).await.unwrap();
    passes(&shell, &scene, "cargo test", "test uses ... ok").await;
}

#[tokio::test]
#[ignore = "needs pytest"]
async fn pytest_works_with_its_own_server() {
    needs_sandbox!();
    let test = "import multiprocessing, pty, socket

def test_serves(tmp_path):
    (tmp_path / 'a').write_text('a')
    multiprocessing.Lock()
    pty.openpty()
    server = socket.create_server(('localhost', 0))
    socket.create_connection(server.getsockname())
";
    passes(
        &Shell::default(),
        &Scene::new(&[("test_a.py", test)]),
        "pytest",
        "1 passed",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs npm"]
async fn npm_installs_in_the_setup_and_tests_with_its_own_server() {
    needs_sandbox!();
    let registry = Scene::new(&[
        (
            "package/package.json",
            r#"{"name": "dep", "version": "1.0.0"}"#,
        ),
        ("package/index.js", "module.exports = 'seven'"),
    ]);
    run(&Shell::default(), &registry, "tar czf dep.tgz package").await;
    let address = serve(registry.folder.root().into());
    let package = json!({"scripts": {"test": "node a.js"}, "dependencies": {"dep": format!("{address}/dep.tgz")}});
    let test = "const server = require('http').createServer((_, reply) => reply.end(require('dep')));
        server.listen(0, '127.0.0.1', async () => {
            console.log('got', await (await fetch('http://127.0.0.1:' + server.address().port)).text());
            process.exit();
        });";
    let scene = Scene::new(&[("package.json", &package.to_string()), ("a.js", test)]);
    let shell = Shell::default().setup([format!("npm install --no-audit --registry {address}")]);
    shell.set_up(scene.folder.root()).await.unwrap();
    passes(&shell, &scene, "npm test", "got seven").await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs python3"]
async fn the_sandbox_refuses_key_rings_and_io_uring() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    for number in [
        libc::SYS_keyctl,
        libc::SYS_add_key,
        libc::SYS_request_key,
        libc::SYS_io_uring_setup,
    ] {
        // The arguments are invalid, so without the filter the call fails with another error.
        let call = format!("ctypes.CDLL(None, use_errno=True).syscall({number}, 0, 0, 0, 0, 0)");
        let line = format!("python3 -c 'import ctypes; {call}; print(ctypes.get_errno())'");
        assert_eq!(
            run(&Shell::default(), &scene, &line).await.output.trim(),
            libc::ENOSYS.to_string(),
            "{number}"
        );
    }
}
