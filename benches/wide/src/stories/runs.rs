//! Long runs, long conversations, many runs and many notes.

use harness_cli::Project;
use harness_core::{
    Harness, RunId, StateStore, json,
    model::{Part, Reply},
    store::Durability,
    testing::Scripted,
};
use tokio::task::JoinSet;

use super::{code, line};
use crate::story::{Act, Outcome, Series, Step, Story, call, story, time};

pub const ALL: &[Series] = &[
    Series {
        unit: "steps",
        usual: 200,
        tell: long_run,
    },
    Series {
        unit: "steps",
        usual: 200,
        tell: compaction,
    },
    Series {
        unit: "messages",
        usual: 200,
        tell: conversation,
    },
    Series {
        unit: "runs",
        usual: 10_000,
        tell: listing,
    },
    Series {
        unit: "runs",
        usual: 100,
        tell: audit,
    },
    Series {
        unit: "notes",
        usual: 1000,
        tell: recall,
    },
];

/// Twenty lines, which are about 1 KB.
fn page(at: usize) -> harness_core::Value {
    json!({"path": "a.rs", "start": at % 200 + 1, "end": at % 200 + 20})
}

fn reads(name: &str, steps: usize) -> Step {
    time(name, Act::Run).calls("read_file", steps, page)
}

fn long_run(n: usize) -> Story {
    let run = reads("A long run of reads, with the default compaction", n).done();
    story()
        .file("a.rs", code(220))
        .then(
            run.done_when(json!({"approval": "Is it right?"}))
                .says(format!("{n} calls"))
                .says("Status: waiting"),
        )
        .then(time("Its receipt", Act::Show).says(format!("{n} calls")))
        .then(time("Its timeline", Act::Trace).says(format!(" {}  model", n + 1)))
        .then(time("Its HTML page", Act::Page).says(format!("id=\"step-{n}\"")))
        .then(time("Replay it", Act::Replay).says("No difference"))
        .then(time("Verifier `approval`: approve it", Act::Approve))
        .then(time("Resume it", Act::Resume).says("Status: verified"))
        .then(
            time("Fork it at its last step", Act::Fork(n + 1))
                .done()
                .journals("forked"),
        )
}

fn compaction(n: usize) -> Story {
    // Any of these replies serves as a summary too, and the last can only be the answer.
    let reply = |at| {
        let mut reply = Reply::call("read_file", page(at));
        reply.parts.push(Part::Text {
            text: format!("Notes up to {at}."),
            opaque: None,
        });
        reply
    };
    let run = (0..n).map(reply).fold(
        time("Compaction to 20 turns, with summaries", Act::Run),
        Step::reply,
    );
    story()
        .file("a.rs", code(220))
        .set("compaction", json!({"turns": 20}))
        .set("summarize", json!(true))
        .then(run.done().journals(r#""summary":"Notes up to"#))
}

fn conversation(n: usize) -> Story {
    let answer = code(10);
    story()
        .set("compaction", json!({"turns": 20}))
        .then(time("", Act::Run).done())
        .then(
            time("A conversation through `send`", Act::Send)
                .reply(&*answer)
                .times(n)
                .says(format!("{} steps", n + 1)),
        )
        .then(time("Steer it", Act::Steer))
        .then(
            time("Send one more message", Act::Send)
                .reply(&*answer)
                .done()
                .says(format!("{} steps", n + 3)),
        )
}

fn listing(n: usize) -> Story {
    story()
        .then(time(
            "",
            Act::Own(|project, n| Box::pin(copies(project, n))),
        ))
        .then(time("Many runs: start another", Act::Run).done())
        .then(time("Many runs: show one", Act::Show).says("All done."))
        .then(time("Many runs: list the latest 20", Act::Runs(Some(20))).says("run-1."))
        .then(
            time("Many runs: list all", Act::Runs(None))
                .says("copy-0.")
                .says(format!("copy-{}.", n - 1)),
        )
}

/// Fills the store with runs that have only a start and an end.
async fn copies(project: &Project, runs: usize) -> Outcome<String> {
    let (sample, store) = (
        Harness::builder(Scripted::new(["Done."])).build()?,
        project.store()?,
    );
    let mut journal = sample
        .journal(sample.run("Check an order").await?.run())
        .await?;
    journal.drain(1..journal.len() - 1);
    journal[1].seq = 1;
    for batch in (0..runs).step_by(500) {
        let add = |at| {
            let (store, journal, run) = (
                store.clone(),
                journal.clone(),
                RunId::from(format!("copy-{at}.")),
            );
            async move {
                store
                    .append(&store.claim(&run).await?, journal, Durability::Queued)
                    .await
            }
        };
        JoinSet::from_iter((batch..runs.min(batch + 500)).map(add))
            .join_all()
            .await
            .into_iter()
            .collect::<Result<(), _>>()?;
    }
    Ok(String::new())
}

fn audit(n: usize) -> Story {
    let runs = reads("", 3)
        .read("b.rs")
        .call("grep", json!({}))
        .done()
        .times(n);
    story()
        .file("a.rs", code(220))
        .then(runs)
        .then(
            time("Audit, with proposals", Act::Audit)
                .says(format!("{n}× in {n} runs"))
                .says("Proposal"),
        )
        .then(time("Prune", Act::Prune).says(format!("Deleted {n} runs")))
}

fn recall(n: usize) -> Story {
    let recall = call(
        "Recall, at the start and by a call",
        "recall",
        json!({"query": format!("total_{}", n - 1)}),
    );
    story()
        .set("memory", json!({"cap": n}))
        .then(
            time(
                "Store notes",
                Act::Own(|project, n| Box::pin(notes(project, n))),
            )
            .says(format!("{n} notes")),
        )
        .then(recall.journals(line(n - 1).trim()))
        .then(time("Notes: list all", Act::Words(&["memory"])).says(line(n - 1).trim()))
        .then(
            time(
                "Notes: search",
                Act::Words(&["memory", "search", "total_7"]),
            )
            .says(line(7).trim()),
        )
}

async fn notes(project: &Project, count: usize) -> Outcome<String> {
    let memory = project.memory().await?.ok_or("the memory is off")?;
    Ok(format!(
        "{} notes",
        memory.remember_all((0..count).map(line)).await?.len()
    ))
}
