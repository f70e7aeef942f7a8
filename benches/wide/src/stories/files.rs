//! Large files, many files, and what takes their changes back.

use harness_cli::Project;
use harness_core::json;
use harness_tools::changeset::{ChangeSet, Files, Mode};

use super::{code, join, line, path, renamed, tree, tree_patch};
use crate::story::{Act, Outcome, Series, Step, Story, call, story, time};

pub const ALL: &[Series] = &[
    Series {
        unit: "lines",
        usual: 5000,
        tell: large_file,
    },
    Series {
        unit: "lines",
        usual: 2000,
        tell: rewrites,
    },
    Series {
        unit: "lines",
        usual: 2000,
        tell: hunks,
    },
    Series {
        unit: "KB",
        usual: 500,
        tell: long_line,
    },
    Series {
        unit: "keys",
        usual: 1000,
        tell: secrets,
    },
    Series {
        unit: "files",
        usual: 1000,
        tell: large_tree,
    },
    Series {
        unit: "files changed",
        usual: 100,
        tell: many_changes,
    },
    Series {
        unit: "edits",
        usual: 30,
        tell: many_edits,
    },
];

fn edit(name: &str, old: &str, new: &str, count: usize) -> Step {
    call(
        name,
        "edit_file",
        json!({"path": "a.rs", "old": old, "new": new, "count": count}),
    )
}

fn large_file(n: usize) -> Story {
    let (text, middle) = (code(n), line(n / 2));
    let left = text.matches("price").count() - middle.matches("price").count();
    let read = call(
        "Read the end of a large file",
        "read_file",
        json!({"path": "a.rs", "start": n - 9}),
    );
    let output = call(
        "Run a command that prints much",
        "run_command",
        json!({"command": "cat a.rs"}),
    );
    story()
        .file("a.rs", &text)
        .then(time("", Act::Run).done())
        .then(read.journals(line(n - 1).trim()))
        .then(output.journals(line(n - 1).trim()))
        .then(
            edit(
                "Edit that misses, among near matches",
                &middle.replace("tax", "vat"),
                "",
                1,
            )
            .journals("closest lines"),
        )
        .then(
            edit("Edit one line", &middle, &renamed(&middle), 1)
                .leaves("a.rs", text.replace(&middle, &renamed(&middle))),
        )
        .then(edit("Edit every line", "price", "cost", left).leaves("a.rs", renamed(&text)))
}

fn rewrites(n: usize) -> Story {
    let write = |name, text: String| {
        let write = time(name, Act::Run)
            .read("a.rs")
            .call("write_file", json!({"path": "a.rs", "content": text}));
        write.done().leaves("a.rs", text)
    };
    // The lines that all code has in common are what makes unlike files hard to compare.
    let source = |word: &str| {
        join(n / 4, |at| {
            format!("fn {word}_{at}() {{\n    {word}({at});\n}}\n\n")
        })
    };
    let shuffled = join(n / 4, |at| {
        format!(
            "fn new_{0}() {{\n    new({0});\n}}\n\n",
            at * 7919 % (n / 4)
        )
    });
    story()
        .file("a.rs", source("old"))
        .then(write("Replace a file with an unlike one", source("new")))
        .then(time("Diff two unlike files", Act::Patch).says(format!("+    new({});", n / 4 - 1)))
        .then(write(
            "Replace a file with its lines in another order",
            shuffled,
        ))
}

fn hunks(n: usize) -> Story {
    let hunk = |at: usize| {
        format!(
            "@@\n {}-{}+{}",
            line(at * 20),
            line(at * 20 + 1),
            renamed(&line(at * 20 + 1))
        )
    };
    let patch = format!("--- a/a.rs\n+++ b/a.rs\n{}", join(n / 20, hunk));
    let after = join(n, |at| {
        if at % 20 == 1 {
            renamed(&line(at))
        } else {
            line(at)
        }
    });
    let apply = call(
        "Patch every 20th line, with no line numbers",
        "apply_patch",
        json!({"patch": patch}),
    );
    story()
        .file("a.rs", code(n))
        .then(apply.leaves("a.rs", after))
}

fn long_line(n: usize) -> Story {
    let text = code(n * 20).replace('\n', "");
    let read = time("One long line: read and search", Act::Run)
        .read("a.rs")
        .call("search", json!({"pattern": "tax"}));
    story()
        .file("a.rs", &text)
        .then(read.done().journals("a.rs:1:"))
        .then(
            edit(
                "One long line: edit all through it",
                "price",
                "cost",
                text.matches("price").count(),
            )
            .leaves("a.rs", renamed(&text)),
        )
}

fn secrets(n: usize) -> Story {
    let text = join(n, |at| format!("key_{at} = ghp_{at:036}\n")) + "price\n";
    let read = time("Mask keys: read and edit a file of them", Act::Run).read("a.rs");
    let edit = read
        .call(
            "edit_file",
            json!({"path": "a.rs", "old": "price", "new": "cost"}),
        )
        .done();
    story().file("a.rs", &text).then(
        edit.journals(format!("key_0 = {}", harness_core::MASK))
            .leaves("a.rs", renamed(&text)),
    )
}

fn large_tree(n: usize) -> Story {
    let (last, found) = (path(n - 1), format!("total_{} ", n - 1));
    let edit = |name, act| {
        time(name, act)
            .call(
                "edit_file",
                json!({"path": last, "old": "price", "new": "cost"}),
            )
            .done()
    };
    let missing = json!({"path": format!("file_{}.rs", n - 1)});
    story()
        .files(tree(n))
        .then(
            time(
                "Many files: the first start-up, which saves all",
                Act::Start,
            )
            .done()
            .journals("observed"),
        )
        .then(time("Many files: a later start-up", Act::Start).done())
        .then(call("Many files: list", "list_files", json!({})).journals(" files)"))
        .then(
            call("Many files: search", "search", json!({"pattern": found}))
                .journals(format!("{last}:1:")),
        )
        .then(
            call("Many files: suggest a near name", "read_file", missing)
                .journals(format!("`{last}`")),
        )
        .then(
            call(
                "Many files: run a command",
                "run_command",
                json!({"command": "echo hi > new"}),
            )
            .leaves("new", "hi\n"),
        )
        .then(edit("Many files: edit one", Act::Run).leaves(&last, renamed(&line(n - 1))))
        .then(time("Many files: undo that", Act::Undo).leaves(&last, line(n - 1)))
        .then(
            edit("Many files: a dry run of that edit", Act::DryRun)
                .says(&last)
                .leaves(&last, line(n - 1)),
        )
}

fn many_changes(n: usize) -> Story {
    let (last, old, new) = (path(n - 1), line(n - 1), renamed(&line(n - 1)));
    let patch = time("Dry run of one patch", Act::DryRun)
        .call("apply_patch", json!({"patch": tree_patch(n)}));
    let bulk = Act::Own(|project, _| Box::pin(change_set(project)));
    story()
        .files(tree(n))
        .then(patch.done().leaves(&last, &old))
        .then(time("Export its patch", Act::Patch).says(format!("+{new}")))
        .then(time("HTML page of its changes", Act::Page).says(new.trim()))
        .then(time("Apply it", Act::Apply).leaves(&last, &new))
        .then(time("Undo it", Act::Undo).leaves(&last, &old))
        .then(time("Redo it", Act::Redo).leaves(&last, &new))
        .then(
            time("Change set: audit, plan, apply and undo", bulk)
                .says(format!("{n} changed"))
                .leaves(&last, &new),
        )
}

async fn change_set(project: &Project) -> Outcome<String> {
    let (set, folder) = (
        ChangeSet::new(Files::new(project.folder()?, ["*.rs"])?),
        tempfile::tempdir()?,
    );
    let (plan, found) = (
        folder.path().join("plan.json"),
        set.audit(|file| file.text().contains("tax")).await?,
    );
    set.plan(
        &plan,
        found
            .iter()
            .map(|file| (file, file.text().replace("tax", "vat"))),
    )?;
    let changed = set.apply(&plan, Mode::Commit).await?.changed.len();
    set.undo(&plan).await?;
    Ok(format!("{changed} changed"))
}

fn many_edits(n: usize) -> Story {
    let edit = |at| json!({"path": "a.rs", "old": format!("step {at}."), "new": format!("step {}.", at + 1)});
    let text = |at: usize| format!("{}// step {at}.\n", code(100));
    story()
        .file("a.rs", text(0))
        .then(
            time("Edit one file at every step", Act::Run)
                .calls("edit_file", n, edit)
                .done()
                .leaves("a.rs", text(n)),
        )
        .then(time("Undo all those steps", Act::Undo).leaves("a.rs", text(0)))
}
