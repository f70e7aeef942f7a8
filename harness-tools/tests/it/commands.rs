//! What holds for a command with or without the sandbox.

use std::{fs, path::Path, time::Duration};

use harness_core::{
    MASK,
    testing::{self, Kit},
};
use harness_tools::{
    Shell,
    shell::{Exit, Ran},
};

pub const LONG: Duration = Duration::from_secs(300);
const SECRET: &str = "correct-horse-battery";

pub async fn run_for(shell: &Shell, root: &Path, line: &str, timeout: Duration) -> Ran {
    let kit = Kit::new(testing::builder().secret(SECRET)).await;
    shell.run(line, root, timeout, &kit.context()).await.unwrap()
}

pub async fn run(shell: &Shell, root: &Path, line: &str) -> Ran {
    run_for(shell, root, line, LONG).await
}

pub fn write(root: &Path, files: &[(&str, &str)]) {
    for (path, text) in files {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), text).unwrap();
    }
}

fn both() -> [Shell; 2] {
    [Shell::default(), Shell::default().unconfined()]
}

#[tokio::test]
async fn output_is_merged_in_order_and_masked() {
    for shell in both() {
        let root = tempfile::tempdir().unwrap();
        let ran = run(&shell.env("KEY", SECRET), root.path(), "echo a; echo b >&2; echo $KEY; exit 3").await;
        assert_eq!((ran.exit, ran.output), (Exit::Code(3), format!("a\nb\n{MASK}\n")));
    }
}

#[tokio::test]
async fn cargo_test_works() {
    for shell in both() {
        let root = tempfile::tempdir().unwrap();
        let test = r#"#[test] fn serves() {
            let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            std::net::TcpStream::connect(server.local_addr().unwrap()).unwrap();
        }"#;
        write(root.path(), &[("Cargo.toml", "[package]\nname = 'a'\nedition = '2024'"), ("src/lib.rs", test)]);
        let ran = run(&shell, root.path(), "cargo test").await;
        assert!(ran.success() && ran.output.contains("test serves ... ok"), "{}", ran.output);
    }
}
