//! `trace.notify`: a command of the user's that passes alerts on.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use harness_core::{
    RunId, Stop, Tracer,
    journal::{Event, Record},
};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};

const TIMEOUT: Duration = Duration::from_secs(30);

/// The threads that run the command, until [`Project::flush_traces`](crate::Project::flush_traces) joins them.
pub(crate) type Deliveries = Arc<Mutex<Vec<JoinHandle<io::Result<()>>>>>;

#[derive(Clone)]
pub(crate) struct Notifier {
    pub line: String,
    pub deliveries: Deliveries,
}

impl Notifier {
    pub(crate) fn send(&self, run: &RunId, alert: &str) {
        let mut command = Command::new("/bin/sh");
        // The command has no sandbox, so it starts outside the workspace, whose files the model could have written.
        command
            .args(["-c", &self.line])
            .current_dir("/")
            .env("ALERT", alert)
            .env("ALERT_RUN", run.as_str());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .process_group(0);
        let mut deliveries = self.deliveries.lock();
        // An application may never flush.
        if deliveries.len() >= 100 {
            deliveries.retain(|delivery| !delivery.is_finished());
        }
        deliveries.push(thread::spawn(move || deliver(command)));
    }
}

fn deliver(mut command: Command) -> io::Result<()> {
    let mut child = command.spawn()?;
    let start = Instant::now();
    while start.elapsed() < TIMEOUT {
        match child.try_wait()? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => return Err(io::Error::other(status.to_string())),
            None => thread::sleep(Duration::from_millis(20)),
        }
    }
    kill_process_group(Pid::from_child(&child), Signal::KILL)?;
    child
        .wait()
        .and(Err(io::Error::other("it did not finish within 30s")))
}

/// Limits are checked before the spend, so a run can stop at one without having reached any alert's threshold.
impl Tracer for Notifier {
    fn observe(&self, run: &RunId, record: &Record) {
        if let Event::Stopping(stop @ Stop::Limit(_)) = &record.event {
            self.send(run, &format!("run {run} has stopped: {stop}"));
        }
    }
}
