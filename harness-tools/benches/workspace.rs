//! Times search against ripgrep, finding what a command changed against `git status`, and what it costs to keep
//! track of a command's writes.
//!
//! `cargo bench -p harness-tools --bench workspace -- REPOSITORY`. It writes `.harness/` and `bench-scratch` there.

#[cfg(unix)]
#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    use std::{
        process::{Command, Stdio},
        time::{Duration, Instant},
    };

    use harness_core::{json, testing, workspace::Workspace};
    use harness_tools::{Folder, Shell, files};

    const ROUNDS: usize = 21;

    async fn time<T>(work: impl Future<Output = T>) -> (f64, T) {
        let start = Instant::now();
        let outcome = work.await;
        (start.elapsed().as_secs_f64() * 1000.0, outcome)
    }

    fn report<const N: usize>(names: [&str; N], rounds: &[[f64; N]]) {
        for (column, name) in names.iter().enumerate() {
            let mut times: Vec<_> = rounds.iter().map(|round| round[column]).collect();
            times.sort_by(f64::total_cmp);
            println!(
                "{name}: {:.0} ms (fastest {:.0}, slowest {:.0})",
                times[ROUNDS / 2],
                times[0],
                times[ROUNDS - 1]
            );
        }
    }

    let Some(root) = std::env::args()
        .skip(1)
        .find(|argument| !argument.starts_with('-'))
    else {
        println!("Name a git repository to measure in.");
        return Ok(());
    };
    let peer = async |line: &[&str]| {
        Command::new(line[0])
            .args(&line[1..])
            .current_dir(&root)
            .stdin(Stdio::null())
            .output()
    };
    let folder = Folder::open(&root)?;
    let (first, state) = time(folder.checkpoint()).await;
    println!(
        "first checkpoint of {} files: {first:.0} ms",
        folder.files_at(&state?).await?.len()
    );
    println!(
        "first checkpoint of a new process: {:.0} ms",
        time(Folder::open(&root)?.checkpoint()).await.0
    );

    let mut rounds = Vec::new();
    for round in 0..ROUNDS {
        let (ahead, before) = time(folder.checkpoint()).await;
        std::fs::write(
            folder.root().join("bench-scratch"),
            format!("{round} {:?}", Instant::now()),
        )?;
        let (ours, changes) =
            time(async { folder.changes(&before?, &folder.checkpoint().await?).await }).await;
        assert_eq!(changes?.len(), 1);
        let (git, status) = time(peer(&["git", "status", "--porcelain"])).await;
        assert!(status?.status.success());
        rounds.push([ours, ahead + ours, git]);
    }
    std::fs::remove_file(folder.root().join("bench-scratch"))?;
    report(
        ["what changed", "with the checkpoint before", "git status"],
        &rounds,
    );

    let (shell, builder) = (
        Shell::default(),
        testing::builder().limits(harness_core::Limits::none()),
    );
    let kit = testing::Kit::new(
        builder
            .workspace(folder)
            .tool(files::search())
            .tool(shell.tool()),
    )
    .await;
    let files_in = |folder| {
        format!(
            "mkdir -p {folder}; for n in {{1..1000}}; do echo >{folder}/$n; done; rm -r {folder}"
        )
    };
    for line in [
        files_in("bench-scratch"),
        files_in("bench-scratch.egg-info"),
        "grep -rc x --include '*.toml' . >/dev/null".into(),
    ] {
        let mut rounds = Vec::new();
        for round in 0..ROUNDS {
            // It times itself, in microseconds. Outside a call, nothing keeps track of it.
            let line = format!(
                "t=${{EPOCHREALTIME/./}}; {line}; echo $((${{EPOCHREALTIME/./}} - t)) # {round}"
            );
            let own_time = |output: &str| {
                output
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .parse::<f64>()
                    .map(|time| time / 1e3)
            };
            let tracked = kit.call("run_command", json!({"command": line})).await.text;
            let untracked = shell
                .run(&line, &root, Duration::from_secs(60), &kit.context())
                .await?
                .output;
            rounds.push([own_time(&tracked)?, own_time(&untracked)?]);
        }
        report([&format!("`{line}`"), "untracked"], &rounds);
    }

    for pattern in ["SeqCstFence", r"fn \w+_deadline\(", "unsafe impl"] {
        let mut rounds = Vec::new();
        for round in 0..ROUNDS {
            // The same call over and over would be taken for a loop.
            let arguments = json!({"pattern": pattern, "path": "./".repeat(round)});
            let (ours, found) = time(kit.call("search", arguments)).await;
            assert_eq!(found.failure, None);
            let (ripgrep, output) = time(peer(&[
                "rg",
                "-nS",
                "--hidden",
                "-g",
                "!.git",
                "-g",
                "!.harness",
                pattern,
            ]))
            .await;
            assert_eq!(
                output?.status.success(),
                !found.text.starts_with("No matches")
            );
            rounds.push([ours, ripgrep]);
        }
        report([&format!("search {pattern}"), "ripgrep"], &rounds);
    }
    Ok(())
}

#[cfg(not(unix))]
fn main() {}
