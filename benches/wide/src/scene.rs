//! A story's project on disk with its scripted model, in which steps are taken, timed and checked.

use std::{
    collections::VecDeque,
    fs,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    time::Duration,
};

use harness_cli::Project;
use harness_core::{
    Contract, Harness, Model, async_trait, json,
    model::{ModelError, ModelErrorKind, ModelInfo, Reply, Request, Sink},
    text::shorten,
};
use tempfile::TempDir;

use crate::{
    servers::Server,
    story::{Act, Outcome, Proof, Step, Story},
    wire,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Library,
    Command,
}

/// The replies still to come. Unlike `Scripted`, it keeps no copy of each request.
#[derive(Clone, Default)]
struct Script(Arc<Mutex<VecDeque<Reply>>>);

#[async_trait]
impl Model for Script {
    async fn reply(&self, _: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
        let next = self.0.lock().expect("nothing panics here").pop_front();
        next.ok_or_else(|| ModelError::new(ModelErrorKind::BadRequest, "the script is over"))
    }

    fn info(&self) -> ModelInfo {
        ModelInfo::new("openai-chat:scripted")
    }
}

pub struct Scene {
    pub project: Project,
    pub size: usize,
    /// How many runs were begun. The latest has the id [`run`](Self::run).
    runs: usize,
    /// As in a service, one harness takes all of the library's steps.
    harness: Option<Harness>,
    script: Script,
    wire: Option<(&'static str, usize)>,
    server: Server,
    place: TempDir,
}

/// The CPU time of this process and of those that it has waited for. The model's server is not one of them yet.
fn cpu_time() -> Duration {
    #[allow(unsafe_code)]
    // SAFETY: `rusage` is plain numbers, and the call writes to nothing else.
    let children = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        [usage.ru_utime, usage.ru_stime]
    };
    let children =
        children.map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000));
    harness_benches::cpu_time() + children[0] + children[1]
}

impl Scene {
    pub fn new(story: &Story, size: usize) -> Outcome<Self> {
        let place = tempfile::tempdir()?;
        let root = place.path().join("project");
        let server = Server::start(place.path())?;
        let api = story.wire.map_or("openai-chat", |(api, _)| api);
        let mut settings = json!({
            "model": {"api": api, "name": "scripted", "base_url": server.url},
            "limits": {"steps": "none", "tokens": "none", "verifications": 1},
        });
        story
            .settings
            .iter()
            .for_each(|(block, value)| settings[block] = value.clone());
        for (path, text) in story
            .files
            .iter()
            .chain([&(Project::FILE.into(), settings.to_string())])
        {
            let path = root.join(path);
            fs::create_dir_all(path.parent().unwrap_or(&root))?;
            fs::write(path, text)?;
        }
        let (mut project, script) = (Project::open(root)?, Script::default());
        if story.wire.is_none() {
            project.use_model(script.clone());
        }
        Ok(Self {
            project,
            size,
            runs: 0,
            harness: None,
            script,
            wire: story.wire,
            server,
            place,
        })
    }

    pub fn run(&self) -> String {
        format!("run-{}.", self.runs)
    }

    pub fn next_run(&mut self) -> String {
        self.runs += 1;
        self.run()
    }

    /// Takes a step, checks that its work was done, and returns the CPU time of that work.
    pub async fn take(&mut self, step: &Step, way: Way) -> Outcome<Duration> {
        let replies = std::iter::repeat_n(&step.replies, step.times).flatten();
        match self
            .wire
            .or((way == Way::Command).then_some(("openai-chat", usize::MAX)))
        {
            Some((api, bytes)) => self
                .server
                .queue(replies.map(|reply| wire::events(api, reply, bytes)))?,
            None => self
                .script
                .0
                .lock()
                .expect("nothing panics here")
                .extend(replies.cloned()),
        }
        let task = json!({"objective": "Check each order against its invoice", "done_when": step.done_when});
        let task = task.to_string().replace(Server::URL, &self.server.url);
        let (spent, output) = match way {
            Way::Library => self.through_library(step, &task).await?,
            Way::Command => self.through_command(step.act, &task)?,
        };
        let wrong = |what: String| format!("{what}. Its output:\n{}", shorten(&output, 2000));
        if !self.server.is_idle()?
            || !self
                .script
                .0
                .lock()
                .expect("nothing panics here")
                .is_empty()
        {
            return Err(wrong("some replies were never asked for".into()).into());
        }
        for proof in &step.proofs {
            let (holds, wanted) = match proof {
                Proof::Says(text) => (output.contains(text), text),
                Proof::Leaves(path, text) => (
                    fs::read(self.project.root().join(path))? == text.as_bytes(),
                    path,
                ),
                Proof::Journals(text) => {
                    let journal = self.project.records()?.journal(self.run()).await?;
                    (serde_json::to_string(&journal)?.contains(text), text)
                }
            };
            holds
                .then_some(())
                .ok_or_else(|| wrong(format!("no proof of `{}`", shorten(wanted, 200))))?;
        }
        Ok(spent)
    }

    async fn through_library(&mut self, step: &Step, task: &str) -> Outcome<(Duration, String)> {
        let harness = match self.harness.take() {
            Some(harness) => harness,
            None => self.project.builder().await?.build()?,
        };
        let (contract, mut output, began) = (Contract::from_json(task)?, String::new(), cpu_time());
        for _ in 0..step.times {
            output = step.act.call(self, &harness, contract.clone()).await?;
        }
        self.harness = Some(harness);
        Ok((cpu_time() - began, output))
    }

    fn through_command(&mut self, act: Act, task: &str) -> Outcome<(Duration, String)> {
        // A store that is open elsewhere would spare the command closing it.
        self.harness = None;
        let file = self.place.path().join("task.json");
        fs::write(&file, task)?;
        let mut command = Command::new(std::env::current_exe()?.with_file_name("harness"));
        command
            .current_dir(self.project.root())
            .stdin(Stdio::null())
            .args(act.arguments(self, &file));
        let began = cpu_time();
        let ended = command
            .output()
            .map_err(|why| format!("{}: {why}", command.get_program().display()))?;
        let spent = cpu_time() - began;
        match ended.status.code() {
            Some(0 | 3..=5) => Ok((spent, String::from_utf8(ended.stdout)?)),
            _ => Err(String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into()),
        }
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        // A dry run's copy lies outside the project.
        let _ = self
            .project
            .folder()
            .map(|folder| folder.discard_dry_run(&self.run().into()));
    }
}
