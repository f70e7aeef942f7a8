//! The checks that every [`Executor`](super::Executor), and the built-in sandbox, must pass.

use std::{fs, path::Path, time::Duration};

use crate::shell::{Exit, Ran, Shell, quote};

const PATIENCE: Duration = Duration::from_secs(120);
const AWKWARD: &str = "it's \"$HOME\" `id` \\ é\nand a second line";
/// Leaves a process in the background, and one in a session of its own, which write `alive` once they see `go`.
const LINGER: &str = r#"wait='touch up$0; until [ -e go ]; do sleep 0.1; done; touch alive'
    sh -c "$wait" 1 >/dev/null 2>&1 &
    $(command -v setsid) sh -c "$wait" 2 >/dev/null 2>&1 &
    until [ -e up1 ] && [ -e up2 ]; do sleep 0.1; done"#;

/// Runs a dozen commands with `shell`, in new directories inside `workspace`. It takes a few seconds.
///
/// ```no_run
/// use harness_tools::{Shell, shell::{Wrapper, conformance}};
///
/// # async fn test() {
/// let shell = Shell::default().executor(Wrapper::new(["docker", "exec", "-i", "builder"]));
/// conformance::check(&shell, "/srv/mounted".as_ref()).await;
/// # }
/// ```
///
/// # Panics
///
/// If a check fails. The message says what was expected.
pub async fn check(shell: &Shell, workspace: &Path) {
    assert_eq!(
        shell.why_unconfined(),
        None,
        "a command must not be able to escape"
    );
    let new = || Trial {
        shell: shell.clone().env("CONFORMANCE", AWKWARD),
        directory: tempfile::tempdir_in(workspace).expect("the workspace must be writable"),
    };
    new().passes_streams_and_the_exit_code().await;
    new().passes_any_line_and_value().await;
    new().shares_the_workspace().await;
    new().ends_what_a_command_leaves().await;
    new().ends_a_command_that_is_dropped().await;
    new().times_out().await;
}

struct Trial {
    shell: Shell,
    directory: tempfile::TempDir,
}

impl Trial {
    async fn run_for(&self, line: &str, timeout: Duration) -> Ran {
        let ended = self
            .shell
            .execute(line, self.directory.path(), timeout, None, None)
            .await;
        ended.expect("a command must start").ran
    }

    async fn run(&self, line: &str) -> Ran {
        self.run_for(line, PATIENCE).await
    }

    fn has(&self, name: &str) -> bool {
        self.directory.path().join(name).exists()
    }

    async fn passes_streams_and_the_exit_code(self) {
        let ran = self
            .run("echo one; echo two >&2; cat; echo three; exit 7")
            .await;
        assert_eq!(
            ran.output, "one\ntwo\nthree\n",
            "output and errors must come in order, with no input"
        );
        assert_eq!(ran.exit, Exit::Code(7), "the exit code must be passed on");
    }

    async fn passes_any_line_and_value(self) {
        let line = format!(
            "printf %s \"$CONFORMANCE\" {} # {}",
            quote(AWKWARD),
            "x".repeat(100_000)
        );
        let ran = self.run(&line).await;
        assert_eq!(
            ran.output,
            AWKWARD.repeat(2),
            "a long line and a variable must arrive unchanged"
        );
    }

    async fn shares_the_workspace(self) {
        let root = self
            .directory
            .path()
            .canonicalize()
            .expect("the directory was just made");
        fs::write(root.join("ours"), "content").expect("the directory was just made");
        let ran = self.run("mkdir new && cp ours new/theirs && pwd -P").await;
        assert_eq!(
            Path::new(ran.output.trim_end()),
            root,
            "the workspace must be at its own path"
        );
        let theirs = fs::read_to_string(root.join("new/theirs")).ok();
        assert_eq!(
            theirs.as_deref(),
            Some("content"),
            "both sides must see the same files"
        );
        fs::remove_dir_all(root.join("new"))
            .expect("undo must be able to remove what a command makes");
    }

    async fn ends_what_a_command_leaves(self) {
        assert!(
            self.run(LINGER).await.success(),
            "a command must be able to start processes"
        );
        self.assert_none_is_left().await;
    }

    async fn ends_a_command_that_is_dropped(self) {
        let line = format!("{LINGER}; touch started; sleep 1000");
        let started = async {
            while !self.has("started") {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::select! {
            ran = self.run(&line) => panic!("a command must keep running: {ran:?}"),
            () = started => self.assert_none_is_left().await,
        }
    }

    async fn times_out(self) {
        let limit = Duration::from_millis(500);
        let ran = self.run_for("sleep 1000", limit).await;
        assert_eq!(
            ran.exit,
            Exit::TimedOut(limit),
            "a command must end at its timeout"
        );
    }

    async fn assert_none_is_left(&self) {
        self.run("sleep 1; touch go; sleep 1").await;
        assert!(
            !self.has("alive"),
            "every process must end with its command"
        );
    }
}
