//! What the model's commands share until the turn ends or the run waits: a loopback network, and each other's processes.

mod holder;
mod jobs;
mod processes;
#[cfg(feature = "http")]
mod proxy;
mod stream;

use std::{collections::HashSet, io, time::Duration};

use harness_core::{Context, Local};
use holder::Holder;
use jobs::{Job, Jobs, Turn};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::{
    Captured, Exit,
    environment::Environment,
    execute::{Finished, shell},
    job::{Mode, Wait},
    process,
    sandbox::Sandbox,
};
use crate::folder::authors::Watch;

const MAX_JOBS: usize = 16;
const NOTE: &str = "seen:run_command:jobs";

/// The line is not among the shell's arguments, where `pkill -f` would find its own pattern and kill the shell.
const EVALUATE: &str = r#"__line=$HARNESS_LINE; unset HARNESS_LINE; eval " $__line""#;
/// Ctrl-C must reach the program without ending this shell, which reports the exit code.
const ON_TERMINAL: &str = r#"exec <&1 2>&1; trap : INT QUIT; "$@"; echo "[exit code $?]""#;
/// The command during which a job is attended.
const IDLE: &str = "sleep 2147483647";

/// A command takes the jobs out while it runs, so that all of them end if it is cancelled.
#[derive(Default)]
struct Session(Mutex<Option<Jobs>>);

impl Local for Session {}

/// What the model knows of its jobs. It is journaled, since the jobs themselves do not outlive a wait or a crash.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Told {
    last: u32,
    running: Vec<u32>,
}

/// One call of `run_command`.
pub(super) struct Call<'a> {
    pub(super) line: &'a str,
    pub(super) mode: Mode,
    pub(super) environment: Environment,
    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    pub(super) hosts: &'a [String],
    pub(super) timeout: Duration,
    pub(super) kept: usize,
    pub(super) watch: &'a Watch,
    pub(super) cx: &'a Context,
}

/// Ends the run's jobs. A stopped one may hold a lock that a check needs.
pub(super) async fn end(cx: &Context) {
    cx.local::<Session>().0.lock().await.take();
}

impl Call<'_> {
    #[cfg_attr(not(feature = "http"), expect(unused_mut))]
    pub(super) async fn run(mut self, sandbox: &mut Sandbox) -> io::Result<Finished> {
        let session = self.cx.local::<Session>();
        let mut slot = session.0.lock().await;
        let before = self
            .cx
            .note(NOTE)
            .and_then(|note| Told::deserialize(note).ok());
        let before = before.unwrap_or_default();
        let mut told = before.clone();
        let mut lost = Vec::new();
        let mut jobs = match slot.take_if(|jobs| jobs.holder.is_alive()) {
            Some(jobs) => jobs,
            None => {
                lost = std::mem::take(&mut told.running);
                let network = sandbox.network;
                let mechanism = sandbox.mechanism.clone();
                Jobs {
                    holder: tokio::task::spawn_blocking(move || Holder::start(network, &mechanism))
                        .await??,
                    all: Vec::new(),
                    paused: HashSet::new(),
                    #[cfg(feature = "http")]
                    proxy: None,
                }
            }
        };
        jobs.holder.admit(sandbox);
        #[cfg(feature = "http")]
        self.offer_proxy(&mut jobs)?;
        let mut finished = self.dispatch(&mut jobs, sandbox, &mut told).await?;
        #[cfg(feature = "http")]
        finished
            .notes
            .extend(jobs.proxy.iter().flat_map(proxy::Proxy::refusals));

        for id in lost {
            finished.notes.push(format!(
                "Job {id} was ended, as all are when the run waits or its checks run. Start it again if you need it."
            ));
        }
        told.running.retain(|id| {
            let Some(job) = jobs.all.iter().find(|job| job.id == *id) else {
                return false;
            };
            if !job.is_running() {
                finished.notes.push(format!("Job {id} has ended."));
            }
            job.is_running()
        });
        // An ended job stays for a while, so that its last output can be read.
        if jobs.all.len() > 2 * MAX_JOBS
            && let Some(oldest) = jobs.all.iter().position(|job| !job.is_running())
        {
            jobs.all.remove(oldest);
        }
        if told != before {
            self.cx.set_note(NOTE, serde_json::to_value(told)?);
        }
        *slot = Some(jobs);
        Ok(finished)
    }

    #[cfg(feature = "http")]
    fn offer_proxy(&mut self, jobs: &mut Jobs) -> io::Result<()> {
        if jobs.proxy.is_none() && !self.hosts.is_empty() {
            jobs.proxy = Some(proxy::Proxy::start(&jobs.holder, self.hosts, self.cx)?);
        }
        if let Some(proxy) = &jobs.proxy {
            proxy.announce(&mut self.environment);
        }
        Ok(())
    }

    async fn dispatch(
        &self,
        jobs: &mut Jobs,
        sandbox: &mut Sandbox,
        told: &mut Told,
    ) -> io::Result<Finished> {
        let index = |jobs: &Jobs, id| jobs.all.iter().position(|job| job.id == id);
        let mut finished = Finished {
            exit: Exit::Code(0),
            captured: Captured::keeping(0),
            notes: Vec::new(),
        };
        match self.mode {
            Mode::Foreground | Mode::Background(_) => {
                sandbox.on_terminal = self.mode != Mode::Foreground;
                let mut job = self
                    .launch(self.line, None, jobs, sandbox, &mut finished)
                    .await?;
                sandbox.on_terminal = false;
                let is_kept = job.is_running() && told.running.len() < MAX_JOBS;
                if job.is_running() && !is_kept {
                    jobs.kill(&mut job);
                    finished.notes.push(format!(
                        "What this command left running was ended, since there are {MAX_JOBS} jobs already. Stop one."
                    ));
                }
                if !is_kept || self.mode == Mode::Foreground {
                    finished.captured = job.stream.unread.take();
                }
                if is_kept {
                    let id = told.last + 1;
                    told.last = id;
                    told.running.push(id);
                    job.id = id;
                    jobs.all.push(job);
                    if let Mode::Background(wait) = self.mode {
                        self.attend(id, wait, jobs, sandbox, &mut finished).await?;
                    } else {
                        finished
                            .notes
                            .push(format!("What this command left running is job {id}."));
                    }
                }
            }
            Mode::Attend(id, _) | Mode::Stop(id) if index(jobs, id).is_none() => {
                finished.notes.push(format!("There is no job {id}."));
            }
            Mode::Attend(id, wait) => {
                let job = jobs.all.iter().find(|job| job.id == id);
                if !told.running.contains(&id) {
                    finished.notes.push(format!("Job {id} has ended."));
                }
                let job = job.filter(|job| job.is_running());
                finished
                    .notes
                    .extend(job.and_then(|job| type_in(self.line, job)));
                self.attend(id, wait, jobs, sandbox, &mut finished).await?;
            }
            Mode::Stop(id) => {
                if let Some(mut job) = index(jobs, id).map(|index| jobs.all.remove(index)) {
                    jobs.kill(&mut job);
                    finished.captured = job.stream.unread.take();
                    finished.notes.push(format!("Job {id} was stopped."));
                }
            }
        }
        Ok(finished)
    }

    /// Lets the jobs run for a while, and takes one's new output.
    async fn attend(
        &self,
        id: u32,
        wait: Wait,
        jobs: &mut Jobs,
        sandbox: &Sandbox,
        finished: &mut Finished,
    ) -> io::Result<()> {
        let may_say_more = |job: &Job| job.id == id && job.is_running() && !job.stream.is_closed;
        if jobs.all.iter().any(may_say_more) {
            self.launch(IDLE, Some((id, wait)), jobs, sandbox, finished)
                .await?;
        }
        if let Some(job) = jobs.all.iter_mut().find(|job| job.id == id) {
            finished.captured = job.stream.unread.take();
            finished
                .notes
                .extend(job.is_running().then(|| format!("Job {id} is running.")));
        }
        Ok(())
    }

    async fn launch(
        &self,
        line: &str,
        attends: Option<(u32, Wait)>,
        jobs: &mut Jobs,
        sandbox: &Sandbox,
        finished: &mut Finished,
    ) -> io::Result<Job> {
        let program = [shell(), "-c", EVALUATE];
        let mut command = if sandbox.on_terminal {
            process::through(ON_TERMINAL, &program)
        } else {
            process::confined(&program)
        };
        command.envs(&self.environment).env("HARNESS_LINE", line);
        let turn = Turn {
            command,
            sandbox,
            watch: self.watch,
            timeout: self.timeout,
            kept: self.kept,
            attends,
        };
        let (exit, job, notes) = jobs.run(turn).await?;
        finished.notes.extend(notes);
        if attends.is_none() {
            finished.exit = exit;
        }
        Ok(job)
    }
}

/// Returns what went wrong, if anything.
fn type_in(line: &str, job: &Job) -> Option<String> {
    let input = match line.trim().to_ascii_uppercase().as_bytes() {
        _ if line.is_empty() => return None,
        [b'^', letter @ b'A'..=b'Z'] => vec![letter & 0x1f],
        [.., control] if line.len() == 1 && control.is_ascii_control() => line.into(),
        _ => format!("{}\n", line.strip_suffix('\n').unwrap_or(line)).into(),
    };
    if !job.stream.is_terminal {
        return Some(
            "This job takes no input. Start it with `background: true` to give it a terminal."
                .into(),
        );
    }
    let typed = job.stream.type_in(&input);
    (typed < input.len()).then(|| format!("The job took only {typed} bytes of the input."))
}
