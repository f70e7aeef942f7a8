//! What is timed, as data: a project, and the steps that are taken in it.

use harness_cli::Project;
use harness_core::{Value, json, model::Reply};

use crate::scene::Way;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Work that no command does. It returns what it has to say.
pub type Own =
    for<'a> fn(&'a Project, usize) -> std::pin::Pin<Box<dyn Future<Output = Outcome<String>> + 'a>>;

/// One story, for any size of input.
pub struct Series {
    /// What the size counts.
    pub unit: &'static str,
    /// The smaller of the two sizes.
    pub usual: usize,
    pub tell: fn(usize) -> Story,
}

/// Steps that build on each other, in a project of their own.
#[derive(Default)]
pub struct Story {
    pub files: Vec<(String, String)>,
    /// Blocks of `harness.yaml`.
    pub settings: serde_json::Map<String, Value>,
    /// The API through which the library, too, reaches the model, and the bytes of the reply in each event.
    pub wire: Option<(&'static str, usize)>,
    pub steps: Vec<Step>,
}

/// What both the library and the command can do. Those that need a run take the latest.
#[derive(Clone, Copy)]
pub enum Act {
    Run,
    /// A run, with building its harness included.
    Start,
    DryRun,
    Ask,
    Resume,
    Send,
    Steer,
    Approve,
    /// From just before this step.
    Fork(usize),
    Show,
    Trace,
    Replay,
    Patch,
    Page,
    Apply,
    Undo,
    Redo,
    Runs(Option<usize>),
    Audit,
    Prune,
    Own(Own),
    /// Arguments for work that only the command does.
    Words(&'static [&'static str]),
}

pub struct Step {
    /// Its row. A step with no name only prepares the next, through the library.
    pub name: String,
    pub act: Act,
    pub times: usize,
    pub done_when: Vec<Value>,
    /// All of these must be asked for.
    pub replies: Vec<Reply>,
    pub proofs: Vec<Proof>,
}

/// What shows that the work really happened.
pub enum Proof {
    /// The output holds this text.
    Says(String),
    /// So does the JSON of the latest run's journal.
    Journals(String),
    /// The file at this path holds exactly this text.
    Leaves(String, String),
}

impl Story {
    pub fn file(self, path: &str, text: impl Into<String>) -> Self {
        self.files([(path.into(), text.into())])
    }

    pub fn files(mut self, files: impl IntoIterator<Item = (String, String)>) -> Self {
        self.files.extend(files);
        self
    }

    pub fn set(mut self, block: &str, value: Value) -> Self {
        self.settings.insert(block.into(), value);
        self
    }

    pub fn wire(self, api: &'static str, event_bytes: usize) -> Self {
        Self {
            wire: Some((api, event_bytes)),
            ..self
        }
    }

    pub fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }
}

pub fn story() -> Story {
    Story::default()
}

pub fn time(name: impl Into<String>, act: Act) -> Step {
    Step {
        name: name.into(),
        act,
        times: 1,
        done_when: Vec::new(),
        replies: Vec::new(),
        proofs: Vec::new(),
    }
}

/// A run of one call.
pub fn call(name: &str, tool: &str, arguments: Value) -> Step {
    time(name, Act::Run).call(tool, arguments).done()
}

/// A run that does nothing but pass one check, which also runs at its start.
pub fn check(name: &str, criterion: Value) -> Step {
    time(name, Act::Run).done().proves(criterion)
}

impl Step {
    pub fn reply(mut self, reply: impl Into<Reply>) -> Self {
        self.replies.push(reply.into());
        self
    }

    pub fn call(self, tool: &str, arguments: Value) -> Self {
        self.reply(Reply::call(tool, arguments))
    }

    pub fn calls(self, tool: &str, count: usize, arguments: impl Fn(usize) -> Value) -> Self {
        (0..count).fold(self, |step, at| step.call(tool, arguments(at)))
    }

    pub fn read(self, path: &str) -> Self {
        self.call("read_file", json!({"path": path}))
    }

    pub fn done(self) -> Self {
        self.reply("All done.").says("All done.")
    }

    pub fn done_when(mut self, criterion: Value) -> Self {
        self.done_when.push(criterion);
        self
    }

    pub fn proves(self, criterion: Value) -> Self {
        self.done_when(criterion).says("Status: verified")
    }

    /// Repeats the step, with the same replies. The command takes no such step.
    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    pub fn says(self, text: impl Into<String>) -> Self {
        self.proof(Proof::Says(text.into()))
    }

    pub fn journals(self, text: impl Into<String>) -> Self {
        self.proof(Proof::Journals(text.into()))
    }

    pub fn leaves(self, path: impl Into<String>, text: impl Into<String>) -> Self {
        self.proof(Proof::Leaves(path.into(), text.into()))
    }

    fn proof(mut self, proof: Proof) -> Self {
        self.proofs.push(proof);
        self
    }

    pub fn goes(&self, way: Way) -> bool {
        match self.act {
            Act::Own(_) => way == Way::Library,
            Act::Words(_) => way == Way::Command,
            _ => way == Way::Library || self.times == 1,
        }
    }

    /// How it is taken when it only prepares another.
    pub fn usual_way(&self) -> Way {
        if self.goes(Way::Library) {
            Way::Library
        } else {
            Way::Command
        }
    }
}
