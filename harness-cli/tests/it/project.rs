//! A scratch project, and the real binary run in it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::server::{Line, Server};

const BINARY: &str = env!("CARGO_BIN_EXE_harness");

pub struct Project {
    folder: tempfile::TempDir,
    /// The system's temporary folder, as the binary sees it.
    temporary: tempfile::TempDir,
    pub server: Server,
    pub env: Vec<(&'static str, String)>,
}

impl Project {
    pub fn empty() -> Self {
        let [folder, temporary] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        Self {
            folder,
            temporary,
            server: Server::start(),
            env: vec![("USER", "ada".into())],
        }
    }

    /// A project with these settings beside its model, and a task that is done once `done.txt` says `yes`.
    pub fn new(settings: &str, script: impl IntoIterator<Item = Line>) -> Self {
        let project = Self::empty();
        project.settings(settings);
        project.write(
            "task.yaml",
            "objective: Finish\ndone_when:\n  - name: it is done\n    run: grep -q yes done.txt\n",
        );
        project.server.script(script);
        project
    }

    /// Like `new`, and every `write_file` needs approval.
    pub fn guarded(script: impl IntoIterator<Item = Line>) -> Self {
        let project = Self::new("", script);
        project.write(
            "task.yaml",
            &(project.read("task.yaml") + "approval_required: [write_file]\n"),
        );
        project
    }

    /// Writes harness.yaml. `rest` starts on line 6.
    pub fn settings(&self, rest: &str) {
        let url = &self.server.url;
        let model = format!(
            "  api: openai-chat\n  name: scripted\n  base_url: {url}\n  price: {{input: 3, output: 15}}"
        );
        self.write("harness.yaml", &format!("model:\n{model}\n{rest}\n"));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn temporary_files(&self) -> usize {
        fs::read_dir(&self.temporary).unwrap().count()
    }

    /// A shell line in the project, with the binary on its path and no key in its environment.
    pub fn command(&self, line: &str) -> Command {
        let path = format!(
            "{}:{}",
            Path::new(BINARY).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let kept = std::env::vars()
            .filter(|(name, _)| matches!(&**name, "HOME" | "CARGO_HOME" | "RUSTUP_HOME"));
        let mut command = Command::new("sh");
        command
            .args(["-c", line])
            .current_dir(self.folder.path())
            .stdin(Stdio::null());
        command
            .env_clear()
            .env("PATH", path)
            .env("TMPDIR", self.temporary.path())
            .envs(kept)
            .envs(self.env.clone());
        command
    }

    pub fn sh(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }

    /// Runs `harness ARGS`, which must exit with `code`.
    #[track_caller]
    pub fn harness(&self, args: &str, code: i32) -> Ran {
        self.sh(&format!("harness {args}")).exits(code)
    }

    pub fn spawn(&self, args: &str) -> Child {
        self.command(&format!("exec harness {args}"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    #[track_caller]
    pub fn await_requests(&self, count: usize) {
        eventually(|| self.server.requests().len() >= count);
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }
}

impl Ran {
    pub fn of(child: Child) -> Self {
        child.wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "no {text:?} in:\n{}\n{}",
            self.out,
            self.err
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    /// The first command that it suggested and that holds `word`.
    #[track_caller]
    pub fn suggested(&self, word: &str) -> String {
        let mut lines = self.err.lines().chain(self.out.lines());
        lines
            .find(|line| line.starts_with("  harness ") && line.contains(word))
            .expect(&self.err)
            .into()
    }
}

pub fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "it never happened"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}
