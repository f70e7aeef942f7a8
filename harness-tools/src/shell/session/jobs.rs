//! Runs one command beside the processes that earlier ones have left.
//!
//! Jobs run only while a command does, and are stopped in between. So all that they write falls into some call, where
//! the path rules judge it and undo covers it, and none of it can pass for a person's edit.

use std::{
    collections::HashSet, fs, future::poll_fn, io, process::Command, task::Poll, time::Duration,
};

use rustix::process::{Pid, Signal};
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    holder::Holder,
    processes::{self, Origin},
    stream::Stream,
};
use crate::{
    folder::authors::Watch,
    shell::{
        Exit,
        job::Wait,
        launch,
        process::{self, Running},
        sandbox::Sandbox,
        supervisor::Supervisor,
    },
};

/// A job that has printed something and then nothing for this long is taken to be waiting.
const QUIET: Duration = Duration::from_secs(1);
/// How long a command's other processes get to end with it, as the `tee` in `> >(tee log)` does.
const LINGER: Duration = Duration::from_millis(200);

pub(super) struct Job {
    pub(super) id: u32,
    pub(super) stream: Stream,
    supervisor: Supervisor,
    origins: HashSet<Origin>,
}

impl Job {
    pub(super) fn is_running(&self) -> bool {
        !self.origins.is_empty()
    }
}

pub(super) struct Jobs {
    pub(super) holder: Holder,
    pub(super) all: Vec<Job>,
    /// The processes that were stopped for the pause between commands. Others were stopped by a debugger or by Ctrl-Z.
    pub(super) paused: HashSet<Pid>,
    #[cfg(feature = "http")]
    pub(super) proxy: Option<super::proxy::Proxy>,
}

/// One command to run.
pub(super) struct Turn<'a> {
    pub(super) command: Command,
    pub(super) sandbox: &'a Sandbox,
    pub(super) watch: &'a Watch,
    pub(super) timeout: Duration,
    pub(super) kept: usize,
    /// The job whose output ends the command early.
    pub(super) attends: Option<(u32, Wait)>,
}

impl Jobs {
    /// Returns how the command ended, what is left of it, and the supervisors' notes. By then all jobs are stopped.
    pub(super) async fn run(&mut self, mut turn: Turn<'_>) -> io::Result<(Exit, Job, Vec<String>)> {
        let (mut stream, theirs) = Stream::open(turn.sandbox.on_terminal, turn.kept)?;
        turn.command.stdout(theirs);
        turn.watch.write_log().started();
        let mut supervisor = launch::confine(&mut turn.command, turn.sandbox, Some(turn.watch))?
            .ok_or_else(|| io::Error::other("the command has no supervisor"))?;
        let mut running = Running::start(turn.command, true)?;
        let monitor = running
            .child
            .id()
            .and_then(|id| Pid::from_raw(id.cast_signed()));
        self.resume(turn.watch, turn.sandbox)?;
        let roots = self.holder.roots(monitor).into_iter();
        let watchdog = turn
            .sandbox
            .limits
            .watch(roots.map(|root| root.as_raw_pid().cast_unsigned()))?;

        let limit = Instant::now() + turn.timeout;
        let mut deadline = limit;
        let exit = loop {
            tokio::select! {
                status = running.child.wait() => break process::exit(status?),
                () = poll_fn(|task| stream.poll_output(task)) => {}
                job = poll_fn(|task| self.poll_output(task)) => match turn.attends {
                    Some((id, _)) if id != job.0 => {}
                    Some(_) if job.1 => deadline = Instant::now(),
                    Some((_, Wait::UntilQuiet)) => deadline = limit.min(Instant::now() + QUIET),
                    _ => {}
                },
                () = sleep_until(deadline) => {
                    self.kill_newcomers(monitor);
                    running.child.wait().await?;
                    break Exit::TimedOut(turn.timeout);
                }
            }
        };
        let ended = Instant::now();
        while !supervisor.is_finished() && !stream.is_terminal && ended.elapsed() < LINGER {
            stream.drain();
            sleep(Duration::from_millis(1)).await;
        }

        let mut notes = Vec::from_iter(watchdog.finish());
        let mut origins = HashSet::new();
        if !supervisor.has_seen_the_end() || self.all.iter().any(Job::is_running) {
            origins = self.stop_all();
        }
        for job in &mut self.all {
            notes.extend(job.supervisor.stop());
            job.stream.drain();
        }
        notes.extend(supervisor.stop());
        if supervisor.is_finished() && !origins.is_empty() {
            // Nothing would log their writes.
            self.kill_newcomers(None);
            origins.clear();
        }
        stream.drain();
        // The monitor has done this too, but other processes were still running then.
        for (path, aside) in &turn.sandbox.set_aside {
            let _ = fs::rename(path, aside);
        }
        let job = Job {
            id: 0,
            stream,
            supervisor,
            origins,
        };
        Ok((exit, job, notes))
    }

    pub(super) fn kill(&self, job: &mut Job) {
        let origins = std::mem::take(&mut job.origins);
        processes::signal_all(&self.holder.roots(None), Signal::KILL, |process| {
            origins.contains(&process.origin)
        });
    }

    /// Is ready with a job that has new output, and whether its output has ended.
    fn poll_output(&mut self, task: &mut std::task::Context<'_>) -> Poll<(u32, bool)> {
        let mut ready = Poll::Pending;
        for job in &mut self.all {
            if job.stream.poll_output(task).is_ready() {
                ready = Poll::Ready((job.id, job.stream.is_closed));
                break;
            }
        }
        ready
    }

    fn is_known(&self, origin: Origin) -> bool {
        self.holder.owns(origin) || self.all.iter().any(|job| job.origins.contains(&origin))
    }

    /// Kills the processes of the latest command.
    fn kill_newcomers(&self, monitor: Option<Pid>) {
        processes::signal_all(&self.holder.roots(monitor), Signal::KILL, |process| {
            !self.is_known(process.origin)
        });
    }

    /// Stops every process, notes which jobs have ended, and returns the origins that belong to no job.
    fn stop_all(&mut self) -> HashSet<Origin> {
        let roots = self.holder.roots(None);
        let mut paused = HashSet::new();
        processes::signal_all(&roots, Signal::STOP, |process| {
            let is_running = !process.is_stopped && !self.holder.owns(process.origin);
            paused.extend(is_running.then_some(process.id));
            is_running
        });
        self.paused = paused;
        let left = processes::descendants(&roots);
        let mut origins: HashSet<_> = left.iter().map(|process| process.origin).collect();
        for job in &mut self.all {
            job.origins.retain(|origin| origins.contains(origin));
        }
        origins.retain(|origin| !self.is_known(*origin));
        origins
    }

    /// Lets the jobs go on, as part of the command in `sandbox`.
    fn resume(&mut self, watch: &Watch, sandbox: &Sandbox) -> io::Result<()> {
        if !self.all.iter().any(Job::is_running) {
            return Ok(());
        }
        for job in &mut self.all {
            job.supervisor.resume(watch, sandbox)?;
        }
        let mut stopped = processes::descendants(&self.holder.roots(None));
        stopped.retain(|process| self.is_known(process.origin));
        // Writing to a file that is already open causes no notification.
        let mut write_log = watch.write_log();
        for file in stopped
            .iter()
            .flat_map(|process| process.files_being_written())
        {
            write_log.writes(&sandbox.on_machine(file), u64::MAX);
        }
        write_log.returned(u64::MAX);
        // Children go first, so that a shell with job control never finds one of them stopped.
        stopped
            .iter()
            .rev()
            .filter(|process| self.paused.contains(&process.id))
            .for_each(|process| process.signal(Signal::CONT));
        Ok(())
    }
}
