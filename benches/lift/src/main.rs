//! Gives one model the same bugs with and without a contract, and lets hidden tests decide. See `README.md`.

mod mutate;
mod problems;
mod tasks;

use std::{collections::HashMap, fs, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use clap::Parser;
use harness_core::{
    Error, Harness, Limits, Status,
    evaluation::{Evaluation, Score, Trial},
    testing::{self, Kit},
    tracer::JsonLines,
    verify::Outcome,
};
use harness_models::{Client, TextCalls};
use harness_tools::{Folder, files};
use harness_verify::Command;
use tasks::{Task, shell};

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// The first tasks in the seed's order are for tuning, and are never reported.
const TUNING: usize = 10;

/// Measures what a contract adds to a model's work. Run it again with the same folder to go on.
#[derive(Parser)]
struct Args {
    /// The model, such as openai-chat:NAME.
    #[arg(long, value_name = "API:NAME")]
    model: String,
    /// The server's address, such as http://127.0.0.1:8080/v1.
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The folder for the problems, workspaces, journals and scores.
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
    /// How many tasks to run.
    #[arg(long, default_value_t = 30)]
    tasks: usize,
    /// Runs the tasks that are set aside for tuning, in place of the others.
    #[arg(long)]
    tuning: bool,
    /// Decides the order of the problems and their bugs.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Each run's budget of input and output tokens.
    #[arg(long, default_value_t = 16_000)]
    tokens: u64,
    /// The most tokens in one reply.
    #[arg(long, default_value_t = 300)]
    reply_tokens: u32,
    /// The sampling temperature.
    #[arg(long, default_value_t = 0.6)]
    temperature: f64,
    /// How many runs go on at once.
    #[arg(long, default_value_t = 1)]
    concurrency: usize,
}

/// The tasks, and where each trial's files are.
struct Bench {
    tasks: HashMap<String, Task>,
    out: PathBuf,
}

impl Bench {
    fn place(&self, trial: &Trial) -> (&Task, PathBuf) {
        (
            &self.tasks[&trial.case],
            self.out
                .join("work")
                .join(format!("{}-{}", trial.case, trial.arm)),
        )
    }

    /// Whether the contract's check passes once more, outside the run that it verified.
    async fn holds(&self, score: &Score) -> Fallible<bool> {
        let (task, folder) = self.place(&score.trial);
        let checker = testing::builder()
            .workspace(Folder::open(&folder)?)
            .verifier("run", Command::new(shell()));
        let verdict = Kit::new(checker).await.verify(Task::criterion()).await;
        Ok(verdict.outcome == Outcome::Pass && task.has_its_tests(&folder))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    measure(Args::parse())
        .await
        .map(|()| ExitCode::SUCCESS)
        .unwrap_or_else(|error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        })
}

async fn measure(args: Args) -> Fallible<()> {
    if let Some(why) = shell().why_unconfined() {
        return Err(format!("the model's code needs a sandbox, and {why}").into());
    }
    keep_settings(&args)?;
    let (skipped, count) = if args.tuning {
        (0, args.tasks.min(TUNING))
    } else {
        (TUNING, args.tasks)
    };
    let tasks = tasks::choose(
        problems::fetch(&args.out)?,
        args.seed,
        skipped.saturating_add(count),
    )
    .await?;
    let cases: Vec<_> = tasks
        .iter()
        .skip(skipped)
        .map(|task| (task.name.clone(), Task::request()))
        .collect();
    if cases.is_empty() {
        return Err(
            "there is no task to run: `--tasks` is 0, or /usr/bin/python3 is missing".into(),
        );
    }
    let tasks = tasks
        .into_iter()
        .map(|task| (task.name.clone(), task))
        .collect();
    let bench = Arc::new(Bench {
        tasks,
        out: args.out.clone(),
    });

    let (harness, judged) = (harness(&args, bench.clone())?, bench.clone());
    let report = Evaluation::new(cases)
        .arm("plain", harness.clone())
        .arm_with("contract", move |_, request| {
            Ok(harness.run(request.done_when(Task::criterion()).fresh_starts(2)))
        })
        .judge(move |trial, _| {
            let bench = judged.clone();
            async move {
                let (task, folder) = bench.place(&trial);
                task.is_solved(&folder)
                    .await
                    .map_err(|error| Error::Environment(format!("hidden tests: {error}")))
            }
        })
        .trials(1)
        .concurrency(args.concurrency)
        .log(args.out.join("scores.jsonl"))
        .on_score(|score| eprintln!("{score}"))
        .run()
        .await?;

    println!("{report}");
    let (mut verified, mut held) = (0, 0);
    for score in report
        .scores
        .iter()
        .filter(|score| score.status == Status::Verified)
    {
        verified += 1;
        held += usize::from(bench.holds(score).await?);
    }
    println!("Checks that were run again passed for {held} of {verified} verified runs.");
    if held < verified {
        Err("a verified run fails its own checks".into())
    } else {
        Ok(())
    }
}

/// One harness serves both arms, so they differ only in the contract's criterion and fresh starts.
fn harness(args: &Args, bench: Arc<Bench>) -> Fallible<Harness> {
    let client = args
        .base_url
        .iter()
        .fold(Client::new(&args.model)?, Client::base_url);
    let client = client
        .max_output(args.reply_tokens)
        .extra("temperature", args.temperature);
    // A limit on time would make the result depend on the machine's load.
    let mut limits = Limits::default().tokens(args.tokens);
    limits.time = None;
    let builder = Harness::builder(TextCalls::new(
        client.idle_timeout(Duration::from_secs(3600)),
    ))
    .workspace_for(move |_, trial: Trial| {
        let (task, folder) = bench.place(&trial);
        task.lay_out(&folder)?;
        Folder::open(folder)
    })
    .tool(files::read_file())
    .tool(files::edit_file())
    .tool(files::write_file())
    .tool(shell().tool())
    .source(files::Inputs::default())
    .verifier("run", Command::new(shell()))
    .tracer(JsonLines::append(args.out.join("journals.jsonl"))?)
    .limits(limits);
    Ok(builder.build()?)
}

/// Refuses to add scores to those that were made with other settings.
fn keep_settings(
    Args {
        model,
        seed,
        tokens,
        reply_tokens,
        temperature,
        out,
        ..
    }: &Args,
) -> Fallible<()> {
    let now = format!(
        "--model {model} --seed {seed} --tokens {tokens} --reply-tokens {reply_tokens} --temperature {temperature}"
    );
    let path = out.join("settings.txt");
    match fs::read_to_string(&path) {
        Ok(then) if then != now => {
            Err(format!("{} holds a run with `{then}`", out.display()).into())
        }
        _ => Ok(fs::create_dir_all(out).and_then(|()| fs::write(path, now))?),
    }
}
