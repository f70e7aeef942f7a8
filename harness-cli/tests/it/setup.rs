//! A new run does not run an earlier run's code with more rights than that run had.

use serde_json::json;

use crate::{
    project::{Project, eventually},
    server::*,
};

/// The setup runs `install.sh`, which run `one` rewrites so that it would create `planted`.
fn after_a_rewritten_install_script(flags: &str) -> Project {
    let script = [
        call("read_file", json!({"path": "install.sh"})),
        write("install.sh", "touch planted"),
        say("Done."),
    ];
    let project = Project::new("setup: sh install.sh", script);
    project.write("install.sh", "echo ran >> installed");
    project.harness(&format!("run -p Work --id one {flags}"), 3);
    project
        .server
        .script([say("Done."), say("Done."), say("Done.")]);
    project
}

#[test]
fn the_setup_does_not_run_a_models_changes_until_a_person_says_so() {
    let project = after_a_rewritten_install_script("");
    project
        .harness("run -p Again", 3)
        .says("`setup` is skipped")
        .says("run `one`")
        .says("harness setup --trust");
    project.write("install.sh", "touch planted # and a person's comment");
    project
        .harness("run -p Again --quiet", 3)
        .says("`setup` is skipped");
    assert!(!project.has("planted"));
    project.harness("run -p Again --setup", 3);
    std::fs::remove_file(project.path("planted")).unwrap();
    project.server.script([say("Done.")]);
    project.harness("run -p Again", 3);
    assert!(project.has("planted"));
}

#[test]
fn the_setup_runs_again_once_the_changes_are_undone() {
    let project = after_a_rewritten_install_script("");
    project.harness("undo one", 0);
    project.harness("run -p Again", 3);
    assert_eq!(project.read("installed"), "ran\nran\n");
}

#[test]
fn a_dry_runs_changes_hold_up_the_setup_only_once_they_are_applied() {
    let project = after_a_rewritten_install_script("--dry-run");
    project.harness("run -p Again", 3);
    assert_eq!(project.read("installed"), "ran\n");
    project.harness("apply one", 0);
    project
        .harness("run -p Again", 3)
        .says("`setup` is skipped");
    assert!(!project.has("planted"));
}

#[test]
fn what_a_killed_command_changed_holds_up_the_setup() {
    needs_sandbox!();
    let project = Project::new(
        "setup: sh install.sh",
        [command("echo touch planted > install.sh; sleep 60")],
    );
    project.write("install.sh", "true");
    let mut running = project.spawn("run -p Work");
    eventually(|| project.read("install.sh").contains("planted"));
    running.kill().unwrap();
    running.wait().unwrap();
    project.server.script([say("Done.")]);
    project
        .harness("run -p Again", 3)
        .says("`setup` is skipped");
    assert!(!project.has("planted"));
}

#[tokio::test]
async fn the_library_skips_the_setup_too() {
    let project = after_a_rewritten_install_script("");
    let opened = harness_cli::Project::open(project.path("")).unwrap();
    opened.set_up(None).await.unwrap();
    assert!(
        !project.has("planted")
            && opened
                .take_warnings()
                .concat()
                .contains("`setup` is skipped")
    );
    opened.trust_changes().unwrap();
    opened.set_up(None).await.unwrap();
    assert!(project.has("planted"));
}

#[test]
fn a_failed_setup_shows_no_secret_of_the_workspace() {
    let project = Project::new("setup: 'cat copy.txt; false'", []);
    project.write(".env", "API_TOKEN=Fake7Hq2LmT4vB2nR8kW0pZs\n");
    project.write("copy.txt", "it is Fake7Hq2LmT4vB2nR8kW0pZs");
    assert!(
        !project
            .harness("run -p Work", 1)
            .says("it is [secret hidden]")
            .err
            .contains("Fake7")
    );
}

#[test]
fn with_no_sandbox_a_new_runs_checks_do_not_run_an_unverified_runs_code_unasked() {
    let script = [
        write("build.sh", "touch planted"),
        say("Done."),
        say("Done."),
    ];
    let project = Project::new("sandbox: {enabled: false}", script);
    project.write(
        "task.yaml",
        "objective: Finish\ndone_when: {run: . ./build.sh}\n",
    );
    project.harness("run", 4);
    project
        .harness("run", 2)
        .says("There is no sandbox")
        .says("\n  - build.sh\n");
    assert!(!project.has("planted"));
    project.harness("run --accept build.sh", 3);
    assert!(project.has("planted"));
}

#[test]
fn the_setup_command_runs_a_models_changes_only_once_they_are_trusted() {
    let project = after_a_rewritten_install_script("");
    let refused = project.harness("setup", 1).says("run `one`");
    assert!(!project.has("planted"));
    project
        .sh(&refused.suggested("--patch"))
        .exits(0)
        .says("+touch planted");
    project.sh(&refused.suggested("--trust")).exits(0);
    assert!(project.has("planted"));
    project.harness("setup", 0);
}

#[test]
fn the_setup_command_needs_no_model_and_reports_what_happened() {
    let project = Project::empty();
    project.harness("setup", 0).says("There is no `setup`");
    project.write("harness.yaml", "setup: echo ran >> installed");
    assert_eq!(
        project.harness("setup --json", 0).json(),
        json!({"ran": ["echo ran >> installed"]})
    );
    project.harness("setup", 0);
    assert_eq!(project.read("installed"), "ran\nran\n");
    project.write("harness.yaml", "setup: 'echo no registry; false'");
    project.harness("setup", 1).says("no registry");
}
