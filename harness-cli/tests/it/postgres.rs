//! `store:`, with the real server that `.ci/cluster` starts.

use serde_json::json;

use crate::{project::Project, server::*};

/// A schema that no other test uses, and the server's password.
fn database(name: &str) -> (String, String) {
    let server = std::env::var("HARNESS_TEST_POSTGRES").expect("run this through .ci/cluster");
    (
        format!("{server}&schema={name}_{}", std::process::id()),
        server.split([':', '@']).nth(2).unwrap().into(),
    )
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_command_uses_the_store_and_another_folder_sees_its_runs_notes_and_tasks() {
    let (url, settings) = (
        database("commands").0,
        "store: ${DATABASE_URL}\nmemory: true\ntasks: true",
    );
    let script = [
        call("remember", json!({"text": "Releases go out on Tuesdays"})),
        call("add_task", json!({"objective": "Plan the release"})),
        call("escalate", json!({"question": "Which one?"})),
        write("done.txt", "yes\n"),
        say("Done."),
    ];
    let [mut here, mut there] = [
        Project::new(settings, script),
        Project::new(settings, [call("list_tasks", json!({})), say("Seen.")]),
    ];
    here.env.push(("DATABASE_URL", url.clone()));
    there.env.push(("DATABASE_URL", url));

    here.harness("run task.yaml --id first", 4);
    there.harness("runs", 0).says("first");
    there.harness("approve first --reply 'The blue one'", 0);
    here.harness("resume first", 0);
    assert!(here.server.heard().contains("The blue one"));
    there.harness("show first", 0).says("done.txt");
    there.harness("run -p 'When is the release?'", 3);
    assert!(
        there.server.heard().contains("Tuesdays")
            && there.server.heard().contains("Plan the release")
    );

    here.harness("undo first", 0);
    there.server.script([say("Never.")]);
    there.harness("run -p 'When is the release?'", 3);
    assert!(!here.has("done.txt") && !there.server.heard().contains("Tuesdays"));
    here.sh("harness doctor").says("PostgreSQL answered");
    here.harness("prune --older-than 0s", 0)
        .says("Deleted 3 runs");
    for project in [here, there] {
        assert!(!project.has(".harness/runs.db") && !project.has(".harness/memory.db"));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_password_in_the_settings_does_not_reach_the_model() {
    let (url, password) = database("password");
    let script = [
        call("read_file", json!({"path": "harness.yaml"})),
        say("Read."),
    ];
    let project = Project::new(&format!("store: {url}"), script);
    project.harness("run -p Read", 3);
    assert!(
        project.server.heard().contains("postgres://")
            && !project.server.heard().contains(&password)
    );
}

#[test]
fn a_store_that_cannot_be_used_is_an_error_and_no_file_takes_its_place() {
    for (setting, words) in [
        ("${DATABASE_URL}", "`DATABASE_URL` is not set"),
        ("DATABASE_URL", "${NAME}"),
        (
            "postgres://app:${PASSWORD}@db.invalid/shop",
            "holds all of it",
        ),
        ("mysql://app:hunter2@db.invalid/shop", "postgres://"),
        (
            "postgres://app:hunter2@db.invalid/shop?sslmode=on",
            "sslmode",
        ),
        ("[postgres://app:hunter2@db.invalid/shop]", "store"),
    ] {
        let project = Project::new(&format!("store: {setting}"), []);
        for command in ["run task.yaml", "runs"] {
            let ran = project
                .harness(command, 2)
                .says("harness.yaml:6")
                .says(words);
            assert!(
                !ran.err.contains("hunter2") && !project.has(".harness/runs.db"),
                "{}",
                ran.err
            );
        }
    }
}
