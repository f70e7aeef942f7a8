//! `trace.notify`: a command of the user's that passes alerts on.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use harness_core::{
    Error, Result, RunId, Stop, Tracer,
    family::lock,
    journal::{Event, Record},
};
use rustix::process::{Pid, Signal, kill_process_group};

const PATIENCE: Duration = Duration::from_secs(30);

/// The notices whose outcome nobody has asked about yet.
#[derive(Clone, Default)]
pub(crate) struct Notices(Arc<Mutex<Vec<JoinHandle<io::Result<()>>>>>);

#[derive(Clone)]
pub(crate) struct Notifier {
    line: String,
    notices: Notices,
}

impl Notices {
    pub(crate) fn by(&self, line: &str) -> Notifier {
        Notifier { line: line.into(), notices: self.clone() }
    }

    /// Waits for them all, and gives the first failure.
    pub(crate) fn finish(&self) -> Result<()> {
        let notices = std::mem::take(&mut *lock(&self.0));
        let failures: Vec<_> = notices.into_iter().filter_map(|notice| notice.join().ok()?.err()).collect();
        failures.first().map_or(Ok(()), |why| Err(Error::Environment(format!("trace.notify failed: {why}"))))
    }
}

impl Notifier {
    pub(crate) fn send(&self, run: &RunId, alert: &str) {
        let mut command = Command::new("/bin/sh");
        // It has no sandbox, so it must not come upon a file of the workspace, which the model could have written.
        command.args(["-c", &self.line]).current_dir("/").env("ALERT", alert).env("ALERT_RUN", run.as_str());
        command.stdin(Stdio::null()).stdout(Stdio::null()).process_group(0);
        let mut notices = lock(&self.notices.0);
        // An application may never ask.
        if notices.len() >= 100 {
            notices.retain(|notice| !notice.is_finished());
        }
        notices.push(thread::spawn(move || deliver(command)));
    }
}

fn deliver(mut command: Command) -> io::Result<()> {
    let (mut child, start) = (command.spawn()?, Instant::now());
    while start.elapsed() < PATIENCE {
        match child.try_wait()? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => return Err(io::Error::other(status.to_string())),
            None => thread::sleep(Duration::from_millis(20)),
        }
    }
    kill_process_group(Pid::from_child(&child), Signal::KILL)?;
    child.wait().and(Err(io::Error::other("it did not finish within 30s")))
}

/// A limit holds before the spend, so a run can stop at one without having reached any share of it.
impl Tracer for Notifier {
    fn observe(&self, run: &RunId, record: &Record) {
        if let Event::Stopping(stop @ Stop::Limit(_)) = &record.event {
            self.send(run, &format!("run {run} has stopped: {stop}"));
        }
    }
}
