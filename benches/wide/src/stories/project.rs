//! What a project sets up for itself: scripts, gates, tasks, drafts and evaluations.

use harness_cli::Project;
use harness_core::{Value, json};

use super::{line, tree};
use crate::story::{Act, Outcome, Series, Story, call, story, time};

pub const ALL: &[Series] = &[
    Series {
        unit: "files",
        usual: 1000,
        tell: among_files,
    },
    Series {
        unit: "scripts",
        usual: 10,
        tell: scripts,
    },
    Series {
        unit: "tasks",
        usual: 100,
        tell: tasks,
    },
];

fn script(line: &str) -> Value {
    json!({"description": "Greet", "run": line, "args": {"name": "Whom"}, "risk": "reversible"})
}

fn among_files(n: usize) -> Story {
    let mut granted = script(r#"sh scripts/greet.sh "$ARG_name""#);
    (granted["protect"], granted["read"]) = (json!(["scripts"]), json!(["src"]));
    let greet = r#"echo "Hello, $ARG_name""#;
    let greets = |row, tool| call(row, tool, json!({"name": "world"})).journals("Hello, world");
    let gate = |when: &str| json!({when: "gated", "check": {"run": "test -d src"}});
    let task = json!({"objective": "Check the orders", "done_when": [{"require": "total_0", "in": "src/part_0/file_0.rs"}]});
    let eval = Act::Words(&["eval", "task.json", "-s", "harness.yaml", "--trials", "2"]);
    story()
        .files(tree(n))
        .file("scripts/greet.sh", r#"echo "Hello, $1""#)
        .file("task.json", task.to_string())
        .set(
            "tools",
            json!({"plain": script(greet), "gated": script(greet), "granted": granted}),
        )
        .set("gates", json!([gate("before"), gate("after")]))
        .then(time("", Act::Run).done())
        .then(greets("Many files: call a script", "plain"))
        .then(greets(
            "Many files: call a script that has grants",
            "granted",
        ))
        .then(greets("Many files: call a script between two gates", "gated").journals("Checked:"))
        .then(
            time("Many files: `draft`", Act::Words(&["draft", "Go"]))
                .reply(&*task.to_string())
                .says("task.yaml"),
        )
        .then(
            time("Many files: `eval`, two trials", eval)
                .reply("Done.")
                .reply("Done.")
                .says("2 of 2"),
        )
}

fn scripts(n: usize) -> Story {
    let gate = |at| json!({"before": format!("greet_{at}"), "check": {"run": "true"}});
    story()
        .set(
            "tools",
            (0..n)
                .map(|at| (format!("greet_{at}"), script(r#"echo "$ARG_name""#)))
                .collect(),
        )
        .set("gates", (0..n).map(gate).collect())
        .then(
            time("Start-up with a gate on each script", Act::Start)
                .done()
                .journals(format!("greet_{}", n - 1)),
        )
}

fn tasks(n: usize) -> Story {
    story()
        .set("tasks", json!(true))
        .then(
            time(
                "Tasks: add them",
                Act::Own(|project, n| Box::pin(add(project, n))),
            )
            .says(format!("{n} tasks")),
        )
        .then(time("Tasks: list them", Act::Words(&["tasks"])).says(line(n - 1).trim()))
        .then(
            time("Tasks: a run that is shown them", Act::Run)
                .done()
                .journals("total_0"),
        )
        .then(
            time("Tasks: run and close one", Act::Words(&["run", "--next"]))
                .done()
                .says("Status: verified"),
        )
}

async fn add(project: &Project, count: usize) -> Outcome<String> {
    let tasks = project.tasks()?.ok_or("the task list is off")?;
    for at in 0..count {
        let task = json!({"objective": line(at).trim(), "done_when": [{"require": "model", "in": "harness.yaml"}]});
        tasks
            .add(harness_core::Contract::from_json(&task.to_string())?)
            .await?;
    }
    Ok(format!("{} tasks", tasks.list().await?.len()))
}
