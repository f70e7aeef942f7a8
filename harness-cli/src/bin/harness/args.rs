//! The command line. Its doc comments are the help text.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Parser, Subcommand};
use harness_cli::LimitSettings;
use harness_core::TimeSpan;

const EXIT_CODES: &str = "RUN is a run's id, or any start of it that no other run shares, or `last`.

Exit codes: 0 verified, 3 unverified, 4 waiting for a person, 5 stopped, 2 bad usage or a bad file, 1 any other error.";

/// Runs an agent on a task, within limits, until checks prove that it is done.
#[derive(Parser)]
#[command(name = "harness", version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub console: crate::console::Console,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a commented harness.yaml and a sample task. Nothing is overwritten.
    Init(Init),
    /// Have the model turn a request into a task file, for you to read. It only reads, and no check runs.
    Draft(crate::draft::Args),
    /// Run the `setup` commands again, such as after a dependency was added.
    Setup {
        /// Run them although runs have changed files. They have the network, so review those changes first.
        #[arg(long)]
        trust: bool,
    },
    /// Start a run, and print its receipt.
    Run(Start),
    /// Go on with a run that waits, was stopped or was interrupted.
    Resume(Resume),
    /// Say yes to what a run waits for. `resume` acts on it.
    Approve(Approve),
    /// Say no to what a run waits for. `resume` acts on it.
    Reject {
        #[command(flatten)]
        to: Addressed,
        /// Why not. The model is told.
        #[arg(long, default_value = "no reason was given")]
        reason: String,
    },
    /// Leave a message that a run gets at its next step.
    Steer { run: String, message: String },
    /// Continue a run as a conversation: the message gets a turn of its own.
    Send {
        #[command(flatten)]
        args: Resume,
        message: String,
    },
    /// Stop a run that another process drives, at its next step.
    Cancel { run: String },
    /// List runs, the latest first.
    Runs(crate::runs::Args),
    /// Print a run's receipt, timeline, patch or journal, or write it as a page.
    Show(Show),
    /// Start a new run from a step of an old one, paying for nothing before it.
    Fork(Fork),
    /// Replay a run under today's settings, with no model and no effect, and print the first difference.
    Replay {
        #[arg(required_unless_present = "journal")]
        run: Option<String>,
        /// Replay a file that `show --journal` wrote.
        #[arg(long, value_name = "FILE", conflicts_with = "run")]
        journal: Option<PathBuf>,
    },
    /// Take back what a run changed. Later changes by others are left alone.
    Undo(Undo),
    /// Make a dry run's changes in the workspace, unless any of those files has changed since.
    Apply {
        run: String,
        /// Only say whether it would work.
        #[arg(long)]
        check: bool,
        /// Apply the files that can be, and set the run's versions of the others aside to merge by hand.
        #[arg(long, conflicts_with = "check")]
        partly: bool,
    },
    /// Audit, plan, try, apply and undo edits to one of the `change_sets`, with no model.
    Bulk {
        /// Its name in harness.yaml.
        set: String,
        #[command(subcommand)]
        step: crate::bulk::Step,
    },
    /// List the unfinished tasks, change the list, or print the change log.
    Tasks {
        #[command(subcommand)]
        step: Option<crate::tasks::Step>,
        /// List those that are done too.
        #[arg(long)]
        all: bool,
    },
    /// List the notes that outlive runs, or add, search, pin and forget them.
    Memory {
        #[command(subcommand)]
        step: Option<crate::memory::Step>,
    },
    /// Get one reply from the model. No tool runs and nothing is stored.
    Ask(Ask),
    /// Report what runs spent and how they failed, and propose changes to the rules that would prevent it.
    Audit {
        /// Only the latest N runs.
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
        /// Make the change that the proposal with this id showed.
        #[arg(long, value_name = "ID")]
        accept: Option<String>,
    },
    /// Run tasks under two or more settings files, each time on a copy of the project, and compare how they do.
    Eval(crate::eval::Args),
    /// Answer the checklist for this project, name its level, and try the model, sandbox, setup, checks, MCP servers and store.
    Doctor(Doctor),
    /// Delete old runs that have ended.
    Prune {
        /// How long ago they must have ended, with its unit, such as 7d.
        #[arg(long, value_name = "TIME", default_value = "30d", value_parser = crate::changes::age)]
        older_than: TimeSpan,
    },
}

#[derive(Args, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct ModelFlags {
    /// The model, like anthropic:claude-sonnet-5. A name alone keeps the rest of the `model:` block.
    #[arg(long, value_name = "[API:]NAME")]
    pub model: Option<String>,
    /// The model's address, up to and including the version.
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
}

impl ModelFlags {
    pub fn apply(&self, project: &mut harness_cli::Project) -> harness_core::Result<()> {
        project.choose_model(self.model.as_deref(), self.base_url.as_deref())
    }
}

#[derive(Args)]
pub struct Init {
    #[command(flatten)]
    pub model: ModelFlags,
    /// Make this folder a project of its own, even if it is part of another.
    #[arg(long)]
    pub here: bool,
}

#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    pub model: ModelFlags,
    /// Nobody is there: deny every request for approval, and every question.
    #[arg(long)]
    pub unattended: bool,
    #[command(flatten)]
    pub limits: LimitSettings,
}

#[derive(Args)]
pub struct ContractArgs {
    /// The contract: a YAML or JSON file. The default is the project's task.yaml.
    pub task: Option<PathBuf>,
    /// The objective, in place of a file.
    #[arg(short, long, value_name = "TEXT", conflicts_with = "task")]
    pub prompt: Option<String>,
    /// One more command that must pass.
    #[arg(long, value_name = "COMMAND")]
    pub check: Vec<String>,
}

#[derive(Args)]
pub struct Start {
    #[command(flatten)]
    pub contract: ContractArgs,
    /// Take the oldest open task that has a check from the list, in place of a file.
    #[arg(long, conflicts_with_all = ["task", "prompt"])]
    pub next: bool,
    /// Take the task with this number from the list.
    #[arg(long, value_name = "N", conflicts_with_all = ["task", "prompt", "next"])]
    pub claim: Option<u32>,
    /// Start from this run's work state, without its conversation.
    #[arg(long, value_name = "RUN")]
    pub inherit: Option<String>,
    /// Take this file or folder as an unverified run left it, though a new run would refuse it. From the project's root.
    #[arg(long, value_name = "PATH")]
    pub accept: Vec<PathBuf>,
    /// The run's id. If it is taken, nothing runs.
    #[arg(long)]
    pub id: Option<String>,
    /// Run `setup` although earlier runs have changed files. It has the network, so review their changes first.
    #[arg(long)]
    pub setup: bool,
    /// Work on a copy, and leave the workspace untouched until `apply`.
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub flags: RunFlags,
}

#[derive(Args)]
pub struct Resume {
    pub run: String,
    /// Go on under the contract in this file, in place of the run's own. The receipt says so.
    #[arg(long, value_name = "TASK")]
    pub amend: Option<PathBuf>,
    #[command(flatten)]
    pub flags: RunFlags,
}

#[derive(Args)]
pub struct Undo {
    pub run: String,
    /// Only this step and those after it.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub step: Option<u64>,
    /// Bring back the files that the last undo put back.
    #[arg(long, conflicts_with = "step")]
    pub redo: bool,
}

#[derive(Args)]
pub struct Addressed {
    pub run: String,
    /// The request's number. Nothing is recorded unless that very request is still open.
    #[arg(long, value_name = "N")]
    pub request: Option<u32>,
    /// Who answers, for the journal. The default is your login name.
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
    /// Along with the answer, put the contract in this file in place of the run's own. The receipt says so.
    #[arg(long, value_name = "TASK")]
    pub amend: Option<PathBuf>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("answer").args(["args", "reply", "happened", "did_not_happen"])))]
pub struct Approve {
    #[command(flatten)]
    pub to: Addressed,
    /// Run the call with these arguments in place of the model's.
    #[arg(long, value_name = "JSON")]
    pub args: Option<String>,
    /// The answer to a question.
    #[arg(long, visible_alias = "answer", value_name = "TEXT")]
    pub reply: Option<String>,
    /// The interrupted call took effect, so it must not run again.
    #[arg(long)]
    pub happened: bool,
    /// The interrupted call did not take effect, so it may run again.
    #[arg(long)]
    pub did_not_happen: bool,
}

#[derive(Args)]
#[command(group(ArgGroup::new("view").args(["markdown", "timeline", "step", "patch", "journal", "html"])))]
pub struct Show {
    #[arg(default_value = "last")]
    pub run: String,
    /// The receipt as Markdown, such as for a pull request.
    #[arg(long)]
    pub markdown: bool,
    /// A line for each event, with its step, time and cost.
    #[arg(long = "trace", visible_alias = "timeline")]
    pub timeline: bool,
    /// Exactly what the model saw and did in this step.
    #[arg(long, value_name = "N")]
    pub step: Option<u64>,
    /// The changed files as a patch for `git apply`.
    #[arg(long)]
    pub patch: bool,
    /// Every record, as a JSON list.
    #[arg(long)]
    pub journal: bool,
    /// Write the whole run as one page that works offline. `-` is stdout.
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

#[derive(Args)]
pub struct Fork {
    pub run: String,
    /// The first step to take again, as `show --trace` counts. The default is the last.
    #[arg(long, value_name = "N")]
    pub step: Option<u64>,
    /// More instructions for the new run.
    #[arg(long, visible_alias = "instruction", value_name = "TEXT")]
    pub instructions: Option<String>,
    /// First put the files back as they were before that step.
    #[arg(long)]
    pub rewind: bool,
    /// The new run's id.
    #[arg(long)]
    pub id: Option<String>,
    #[command(flatten)]
    pub flags: RunFlags,
}

#[derive(Args)]
pub struct Ask {
    /// What to ask, or `-` to read it from stdin.
    pub prompt: String,
    /// Offer the project's tools, to see which the model would call.
    #[arg(long)]
    pub tools: bool,
    #[command(flatten)]
    pub model: ModelFlags,
}

#[derive(Args)]
pub struct Doctor {
    /// The contract. The default is the project's task.yaml.
    pub task: Option<PathBuf>,
    /// Check the model's settings, but send it no request, and do not run `setup`.
    #[arg(long)]
    pub offline: bool,
    #[command(flatten)]
    pub model: ModelFlags,
}
