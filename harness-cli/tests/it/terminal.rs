//! The command on a real pseudo-terminal.

use std::{
    fs::File,
    io::{Read, Write},
    os::unix::process::CommandExt,
    process::Child,
    sync::mpsc,
    time::Duration,
};

use rustix::{
    fs::{Mode, OFlags},
    pty::{self, OpenptFlags},
};
use serde_json::json;

use crate::{project::Project, server::*};

struct Terminal {
    child: Child,
    keys: File,
    output: mpsc::Receiver<Vec<u8>>,
    screen: Vec<u8>,
    /// How much of the screen has been matched.
    seen: usize,
}

impl Terminal {
    #[allow(
        unsafe_code,
        reason = "a controlling terminal can only be taken between fork and exec"
    )]
    fn open(project: &Project, args: &str) -> Self {
        let keys = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        pty::grantpt(&keys)
            .and_then(|()| pty::unlockpt(&keys))
            .unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let inner =
            rustix::fs::open(pty::ptsname(&keys, []).unwrap(), flags, Mode::empty()).unwrap();
        let mut command = project.command(&format!("exec harness {args}"));
        command
            .stdin(inner.try_clone().unwrap())
            .stdout(inner.try_clone().unwrap())
            .stderr(inner.try_clone().unwrap());
        let take = move || {
            Ok(rustix::process::setsid().and_then(|_| rustix::process::ioctl_tiocsctty(&inner))?)
        };
        // SAFETY: `take` makes two system calls and nothing else.
        let child = unsafe { command.pre_exec(take) }.spawn().unwrap();
        let (keys, (send, output)) = (File::from(keys), mpsc::channel());
        let (mut screen, mut bytes) = (keys.try_clone().unwrap(), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(read @ 1..) = screen.read(&mut bytes) {
                let _ = send.send(bytes[..read].to_vec());
            }
        });
        Self {
            child,
            keys,
            output,
            screen: Vec::new(),
            seen: 0,
        }
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        loop {
            if let Some(at) = self.screen[self.seen..]
                .windows(text.len())
                .position(|part| part == text.as_bytes())
            {
                self.seen += at + text.len();
                return self;
            }
            let more = self.output.recv_timeout(Duration::from_secs(60));
            assert!(
                more.is_ok(),
                "no {text:?} in:\n{}",
                String::from_utf8_lossy(&self.screen)
            );
            self.screen.extend(more.unwrap());
        }
    }

    fn types(&mut self, keys: &str) -> &mut Self {
        self.keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    fn exits(&mut self, code: i32) {
        assert_eq!(
            self.child.wait().unwrap().code(),
            Some(code),
            "{}",
            String::from_utf8_lossy(&self.screen)
        );
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn progress_and_cost_are_live_and_an_approval_is_asked_in_place() {
    let project = Project::guarded([write("done.txt", "yes\n"), say("All \x1b[2Jdone.")]);
    let mut terminal = Terminal::open(&project, "run task.yaml --id a");
    terminal
        .shows("step 1 · 1100 tokens · $0.0045")
        .shows("→ write_file done.txt")
        .shows("| +yes")
        .shows("[l]ater: ");
    terminal
        .types("\n")
        .shows("[l]ater: ")
        .types("yes, but not yet\n")
        .shows("[l]ater: ");
    assert!(!project.has("done.txt"));
    terminal
        .types("y\n")
        .shows("> All \\u{1b}[2Jdone.")
        .shows("2200 tokens · $0.009")
        .shows("Status: verified")
        .exits(0);
    project
        .harness("show a --timeline", 0)
        .says("[1] ada approved");
}

#[test]
fn a_no_reaches_the_model_with_its_reason_and_an_edit_replaces_the_arguments() {
    let mut project =
        Project::guarded([write("a.txt", "a"), write("done.txt", "no"), say("Done.")]);
    project.write(
        "editor.sh",
        r#"echo '{"path": "done.txt", "content": "yes"}' > "$1""#,
    );
    project.env.push(("EDITOR", "sh editor.sh".into()));
    let mut terminal = Terminal::open(&project, "run task.yaml");
    terminal
        .shows("[l]ater: ")
        .types("n Wrong file\n")
        .shows("[l]ater: ")
        .types("e\n")
        .shows("[n]o: ")
        .types("y\n");
    terminal.shows("Status: verified").exits(0);
    assert!(project.server.heard().contains("Wrong file") && !project.has("a.txt"));
}

#[test]
fn a_yes_typed_before_the_question_approves_nothing() {
    let (release, line) = held(write("done.txt", "yes"));
    let project = Project::guarded([line]);
    let mut terminal = Terminal::open(&project, "run task.yaml");
    project.await_requests(1);
    terminal.types("y\n").shows("y\r\n");
    drop(release);
    terminal
        .shows("[l]ater: ")
        .types("l\n")
        .shows("Status: waiting")
        .exits(4);
    assert!(!project.has("done.txt"));
}

#[test]
fn ctrl_c_or_ctrl_d_at_a_question_leaves_the_run_waiting() {
    let project = Project::guarded([write("done.txt", "yes"), say("Done.")]);
    Terminal::open(&project, "run task.yaml --id a")
        .shows("[l]ater: ")
        .types("\x03")
        .shows("--request 1")
        .exits(4);
    Terminal::open(&project, "resume a")
        .shows("[l]ater: ")
        .types("\x04")
        .shows("Status: waiting")
        .exits(4);
    Terminal::open(&project, "resume a")
        .shows("[l]ater: ")
        .types("y\n")
        .shows("Status: verified")
        .exits(0);
}

#[test]
fn an_answer_from_elsewhere_counts_first() {
    let project = Project::guarded([write("a.txt", "a"), write("done.txt", "yes")]);
    let mut terminal = Terminal::open(&project, "run task.yaml --id a");
    terminal.shows("[l]ater: ");
    project.harness("reject a", 0);
    terminal
        .types("y\n")
        .shows("is not open")
        .shows("[l]ater: ")
        .types("l\n")
        .exits(4);
    assert!(!project.has("a.txt") && !project.has("done.txt"));
}

#[test]
fn approve_without_a_number_shows_a_later_request_before_it_answers() {
    let project = Project::guarded([write("a.txt", "a"), write("b.txt", "b")]);
    project.harness("run task.yaml --id a", 4);
    project.harness("approve a && harness resume a", 4);
    Terminal::open(&project, "approve a")
        .shows("b.txt")
        .shows("[n]o: ")
        .types("n\n")
        .shows("nothing was")
        .exits(1);
    project.harness("resume a", 4);
    assert!(!project.has("b.txt"));
}

#[test]
fn a_question_is_answered_in_place() {
    let project = Project::new(
        "",
        [
            call("escalate", json!({"question": "Which one?"})),
            say("Done."),
        ],
    );
    project.write("task.yaml", "objective: Choose\nconstraints: [Ask first]\n");
    let mut terminal = Terminal::open(&project, "run");
    terminal
        .shows("Which one?")
        .shows("[l]ater: ")
        .types("no, the blue one\n")
        .shows("Status: unverified")
        .exits(3);
    assert!(
        project
            .server
            .heard()
            .contains("answered: no, the blue one")
    );
}

#[test]
fn a_typed_yes_opens_a_gate() {
    let gate = "gates: [{before: write_file, check: {approval: Legal agrees}}]";
    let project = Project::new(gate, [write("a.txt", "a"), say("Done.")]);
    let mut terminal = Terminal::open(&project, "run -p Write");
    terminal
        .shows("Legal agrees")
        .shows("[l]ater: ")
        .types("y\n")
        .shows("Status: unverified")
        .exits(3);
    assert!(project.has("a.txt"));
}
