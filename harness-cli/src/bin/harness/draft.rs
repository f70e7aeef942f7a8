//! `draft`: a request becomes a contract for a person to read. The model only reads, and no check that it writes runs.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use harness_cli::Project;
use harness_core::{
    Contract, Criterion, Harness, Money, Result, Risk, Spent, Status, Value, Verdict, check_with,
    json,
    text::printable,
    verify::{Candidate, Rung},
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    App,
    args::RunFlags,
    console::{one_line, word},
    error::Context,
    interrupt::{self, INTERRUPTED},
    launch::Launch,
    progress::Progress,
};

const RUNNABLE: &str = "your answer is a contract that can be run";

#[derive(clap::Args)]
pub struct Args {
    /// What you want done, in your own words.
    request: String,
    /// The YAML file to write, which must not exist. The default is the first free one of task.yaml, task-2.yaml, …
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    flags: RunFlags,
}

// The doc comments are what the model reads in the answer's schema.
#[derive(Deserialize, JsonSchema)]
struct Draft {
    /// What to achieve, exactly.
    objective: String,
    /// The files to start from.
    #[serde(default)]
    inputs: Vec<String>,
    /// What must stay true.
    #[serde(default)]
    constraints: Vec<String>,
    /// What to hand over.
    deliverable: Option<String>,
    /// The checks that prove that it is done.
    #[schemars(with = "Vec<serde_json::Map<String, Value>>", length(min = 1))]
    done_when: Vec<Criterion>,
    /// Tools whose every call a person should approve.
    #[serde(default)]
    approval_required: Vec<String>,
    /// What the request left open, and what you took it to mean.
    #[serde(default)]
    assumptions: Vec<String>,
}

impl App {
    pub async fn draft(
        mut self,
        Args {
            request,
            out,
            flags,
        }: Args,
    ) -> Result<u8> {
        if request.trim().is_empty() {
            bail!("the request is empty");
        }
        out.as_deref().map_or(Ok(()), check_free)?;
        Launch::resolve(&mut self.project, &flags, None, &[])?;
        let interrupt = interrupt::catch()?;
        let Some(worker) = interrupt
            .run_until_cancelled(self.project.for_replay())
            .await
        else {
            return Ok(INTERRUPTED);
        };
        let worker = worker?.build()?;
        let contract = Contract::new(format!("Write the contract for this request:\n\n{request}"))
            .done_when(RUNNABLE);
        let run = self
            .drafter(&worker)?
            .run(contract)
            .answer_as::<Draft>()
            .spawn()
            .await?;
        let receipt = Progress::new(&self.console, Spent::default())
            .follow(run, &interrupt)
            .await?;
        if !matches!(receipt.status(), Status::Verified | Status::Unverified) {
            fail!("nothing was drafted: {receipt}");
        }
        let (text, contract, assumptions) =
            to_task_file(receipt.answer().unwrap_or_default(), &worker)?;
        let file = out.unwrap_or_else(first_free);
        let name = file.to_string_lossy();
        let saved = File::create_new(&file).and_then(|mut file| file.write_all(text.as_bytes()));
        if let Err(why) = saved {
            fail!("{name}: {why}. The draft was:\n{text}");
        }
        let program = self.console.program();
        let Spent { tokens, cost, .. } = *receipt.usage();
        let cost = if cost > Money::ZERO {
            format!(" and {cost}")
        } else {
            String::new()
        };
        let next = format!(
            "Wrote {name}, for {tokens} tokens{cost}. Read it, then:\n  {program} run {}",
            word(&name)
        );
        let value = json!({"file": name, "contract": contract, "assumptions": assumptions, "usage": receipt.usage()});
        self.console.result(value, format!("{text}\n{next}"))
    }

    /// A harness that reads the project, and sends back a contract that `worker` could not start.
    fn drafter(&self, worker: &Harness) -> Result<Harness> {
        let tools = worker.describe().tools;
        let worker = worker.clone();
        let acting: Vec<_> = tools
            .iter()
            .filter(|tool| tool.risk != Risk::Read)
            .map(|tool| &*tool.name)
            .collect();
        let project = self.project.clone();
        let runnable = check_with(move |(): (), work: Candidate| {
            let draft = to_task_file(work.answer().unwrap_or_default(), &worker);
            let project = project.clone();
            async move {
                match async { require_paths(&draft?.1, &project).await }.await {
                    Ok(()) => Verdict::pass("it can be run"),
                    Err(why) => Verdict::fail(why),
                }
            }
        });
        let instructions = format!("{}{}", include_str!("draft.txt"), acting.join(", "));
        self.project
            .reader()?
            .instructions(instructions)
            .verifier(RUNNABLE, runnable.rung(Rung::Review))
            .unattended()
            .build()
    }
}

/// The file for a model's answer, and what it says. The very text that a person will read is what is validated.
fn to_task_file(answer: &str, worker: &Harness) -> Result<(String, Contract, Vec<String>)> {
    let draft: Draft = serde_json::from_str(answer).invalid("the answer")?;
    let mut contract = Contract::new(draft.objective);
    contract.inputs = draft.inputs;
    contract.constraints = draft.constraints;
    contract.deliverable = draft.deliverable;
    contract.done_when = draft.done_when;
    contract.approval_required = draft.approval_required;
    worker.check(&contract)?;
    let kinds = worker.describe().verifiers;
    for criterion in &mut contract.done_when {
        criterion.find_kind(|key| kinds.iter().any(|kind| kind == key));
        if kinds.iter().all(|kind| kind != criterion.kind()) {
            bail!(
                "nothing checks `{}`; give it one of the forms",
                criterion.name()
            );
        }
    }
    let mut text =
        "# Drafted by a model. None of these checks has been run: read each before you run them.\n"
            .to_owned();
    text.extend(
        draft
            .assumptions
            .iter()
            .map(|it| format!("# Assumed: {}\n", one_line(it, 500))),
    );
    text += &serde_saphyr::to_string(&contract).invalid("the contract")?;
    let hides_text =
        printable(&text) != text || text.replace('\t', "    ").contains(&" ".repeat(60));
    if hides_text || json!(Contract::from_yaml(&text)?) != json!(contract) {
        bail!("it would not read as it runs; leave out control characters and long runs of spaces");
    }
    Ok((text, contract, draft.assumptions))
}

/// Refuses a path such as `protect`'s that matches no file, as the run would. It runs no command.
async fn require_paths(contract: &Contract, project: &Project) -> Result<()> {
    let workspace = Arc::new(project.folder()?) as _;
    for (kind, verifier) in harness_verify::all(project.shell()) {
        for criterion in contract
            .done_when
            .iter()
            .filter(|criterion| criterion.kind() == kind)
        {
            verifier
                .prepare(criterion, Some(&workspace))
                .await
                .invalid(criterion.name())?;
        }
    }
    Ok(())
}

/// Finds out before anything is spent that the file cannot be written.
fn check_free(file: &Path) -> Result<()> {
    let folder = file
        .parent()
        .filter(|folder| *folder != Path::new(""))
        .unwrap_or(Path::new("."));
    let problem = match file.extension() {
        _ if file.symlink_metadata().is_ok() => "it exists, and a draft overwrites nothing",
        Some(end) if end.eq_ignore_ascii_case("json") => "a draft is YAML; end its name with .yaml",
        _ if !folder.is_dir() => "its folder does not exist",
        _ => return Ok(()),
    };
    Err(problem).invalid(file.display())
}

fn first_free() -> PathBuf {
    let names = ["task.yaml".into()]
        .into_iter()
        .chain((2u64..).map(|number| format!("task-{number}.yaml")));
    names
        .map(PathBuf::from)
        .find(|file| file.symlink_metadata().is_err())
        .unwrap_or_default()
}
