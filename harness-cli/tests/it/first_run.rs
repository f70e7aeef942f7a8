//! What a newcomer meets: `init`, the first run, and the usual slips.

use crate::{project::Project, server::*};

fn initialized(files: &[(&str, &str)]) -> Project {
    let project = Project::empty();
    files
        .iter()
        .for_each(|(name, text)| project.write(name, text));
    project.harness(
        &format!(
            "init --model openai-chat:scripted --base-url {}",
            project.server.url
        ),
        0,
    );
    project
}

#[test]
fn init_fits_the_project_and_writes_files_that_work() {
    let scripted = (
        "package.json",
        "\u{feff}{\"scripts\": {\"test\": \"jest\"}}",
    );
    let extras = (
        "pyproject.toml",
        "\u{feff}[project]\r\noptional-dependencies = {dev = [], tests = ['pytest']}\r\n",
    );
    let kinds: [(&[(&str, &str)], _, _); _] = [
        (
            &[("Cargo.toml", ""), ("tests/a.rs", "")],
            "  - cargo fetch",
            "run: cargo test\n    # The work may add tests",
        ),
        (
            &[("Cargo.toml", "[workspace]"), ("crates/a/tests/a.rs", "")],
            "  - cargo fetch",
            "run: cargo test --workspace\n",
        ),
        (
            &[("requirements.txt", "")],
            "install pytest -r requirements.txt\n",
            "run: .venv/bin/python -m pytest",
        ),
        (
            &[
                ("pyproject.toml", "[project]"),
                ("requirements/tests.txt", ""),
                ("requirements/dev.txt", ""),
            ],
            "install pytest -r requirements/tests.txt -e .\n",
            "# protect:",
        ),
        (
            &[("pyproject.toml", "[project]"), ("requirements.txt", "")],
            "-e . || .venv/bin/python -m pip install pytest -r requirements.txt\n",
            "-m pytest",
        ),
        (
            &[extras, ("venv/pyvenv.cfg", ""), ("venv/lib/test_a.py", "")],
            "-e '.[tests]'",
            "run: venv/bin/python -m pytest\n    #",
        ),
        (
            &[("setup.py", "setup(extras_require={'test': []})")],
            "-e '.[test]'",
            "-m pytest",
        ),
        (
            &[("pyproject.toml", "[dependency-groups]\ndev = []")],
            "install pytest --group dev\n",
            "-m pytest",
        ),
        (
            &[extras, (".venv/pyvenv.cfg", "uv = 0.9")],
            "uv pip install --python .venv/bin/python pytest",
            "-m pytest",
        ),
        (
            &[extras, ("uv.lock", "")],
            "uv sync --frozen --inexact --extra tests",
            "run: .venv/bin/python -m pytest",
        ),
        (
            &[extras, ("poetry.lock", "")],
            "poetry install --extras tests",
            "run: poetry run python -m pytest",
        ),
        (
            &[
                ("requirements.txt", ""),
                ("manage.py", ""),
                ("package.json", "{}"),
            ],
            "requirements.txt\n\n",
            "manage.py test",
        ),
        (
            &[("manage.py", ""), ("app/tests.py", "")],
            "# setup:",
            "run: python3 manage.py test",
        ),
        (
            &[("setup.py", ""), ("src/a/b.py", "")],
            "test -x .venv/bin/pip ||",
            "PYTHONPATH=src .venv/bin/python",
        ),
        (
            &[("package.json", "{}"), ("cart-test.js", "")],
            "npm install",
            "run: node --test",
        ),
        (
            &[("test_cart.py", "")],
            "# setup:",
            "run: python3 -m unittest\n",
        ),
        (
            &[
                scripted,
                ("src/a.test.ts", ""),
                ("node_modules/b/test/b.js", ""),
            ],
            "  - npm install --no-save",
            "run: npm test\n",
        ),
        (
            &[("package.json", "{}"), ("pnpm-lock.yaml", "")],
            "  - pnpm install",
            "run: node --test",
        ),
        (&[], "# setup:", "run: make test"),
    ];
    for (files, setup, check) in kinds {
        let project = initialized(files);
        let (settings, task) = (project.read("harness.yaml"), project.read("task.yaml"));
        assert!(
            settings.contains(setup) && task.contains(check),
            "{files:?}\n{settings}\n{task}"
        );
        assert!(!task.contains("\n    protect:"), "{task}");
        harness_core::Contract::from_file(project.path("task.yaml")).unwrap();
        project.server.script([say("Hello.")]);
        project.harness("ask Hi --tools", 0).says("Hello.");
    }
}

#[test]
fn init_says_what_is_still_missing_and_writes_no_bad_address() {
    let project = Project::empty();
    project
        .harness("init --model ollama:a --base-url localhost:11434", 2)
        .says("base_url");
    assert!(!project.has("harness.yaml"));
    project
        .harness("init", 0)
        .says("set ANTHROPIC_API_KEY")
        .says("put your test command in task.yaml");
}

#[test]
fn init_in_a_subfolder_does_not_hide_the_project() {
    for marker in ["harness.yaml", "Cargo.toml"] {
        let project = Project::empty();
        [marker, ".git/HEAD", "src/a", "web/package.json"]
            .iter()
            .for_each(|name| project.write(name, ""));
        project.harness("-C src init", 2).says("init --here");
        assert!(!project.has("src/harness.yaml") && !project.has("src/.harness"));
        project.harness("-C src init --here", 0);
        project.harness("-C web init", 0);
        assert!(project.has("src/harness.yaml") && project.has("web/harness.yaml"));
    }
}

#[test]
fn the_task_and_the_last_run_need_no_name_even_in_a_subfolder() {
    let project = Project::new(
        "",
        [
            say("Hi."),
            write("done.txt", "yes"),
            say("Done."),
            say("Done."),
        ],
    );
    project.write("src/a", "");
    project.harness("show", 2).says("there are no runs");
    project
        .harness("run -p Hi --id last", 2)
        .says("choose another id");
    project.harness("run -p Hi --id last-week", 3);
    project
        .harness("fork last --id last", 2)
        .says("choose another id");
    let ran = project
        .harness("-C src run --id a", 0)
        .says("with openai-chat:scripted")
        .says("show a --patch");
    assert!(
        !ran.says("✗ failed before any work: it is done\n  | grep: done.txt")
            .err
            .contains("warning: every")
    );
    assert_eq!(project.harness("show --json", 0).json()["run"], "a");
    project
        .harness("undo last", 0)
        .says("done.txt (removed)")
        .says("undo a --redo");
    let redo = project
        .harness("show", 0)
        .says("This run was undone")
        .suggested("--redo");
    project.sh(&redo).exits(0);
    project
        .harness("-C src run task.yaml", 3)
        .says("warning: every check passed before any work");
    project
        .harness("run task.yml", 2)
        .says("the project's task is task.yaml");
    Project::empty()
        .harness("run", 2)
        .says("`harness init` writes a task.yaml");
}

#[test]
fn a_slip_in_a_flag_is_not_put_down_to_the_file() {
    let project = initialized(&[]);
    project
        .harness("run --base-url 127.0.0.1:1/v1", 2)
        .says("error: --base-url: ");
    project.write("harness.yaml", "model: anthropic:claude-sonnet-5");
    project
        .harness("run --model opnai:gpt-5", 2)
        .says("Did you mean `openai");
}

#[test]
fn a_model_that_fails_says_what_to_look_at() {
    let busy = || Line::Refusal(503, "busy");
    let project = Project::new(
        "",
        [
            busy(),
            busy(),
            Line::Refusal(404, "not found"),
            Line::Refusal(401, "no"),
        ],
    );
    project
        .harness("run", 5)
        .says("busy\n! the same again\n")
        .says("`base_url`, which ends with a version");
    project
        .harness("resume last", 5)
        .says("Check the model's key");
}

#[test]
fn a_missing_program_is_named_before_the_model_is_asked() {
    let project = Project::new(
        "setup: [no-such-installer get, ./made-later]",
        [say("Done.")],
    );
    project.write(
        "task.yaml",
        "objective: Finish\ndone_when:\n  - run: no-such-runner --all\n",
    );
    project
        .harness("doctor --offline", 1)
        .says("not on PATH: no-such-installer no-such-runner\n");
    project.harness("run", 1).says("No run began");
    project.settings("");
    let ran = project.harness("run", 3);
    assert!(
        ran.err.contains("no-such-runner: ") && ran.err.contains("cannot end verified"),
        "{}",
        ran.err
    );
}

#[test]
fn only_the_setup_learns_of_the_machines_registries() {
    let mut project = Project::new("setup: test -n \"$PIP_INDEX_URL\"", [say("Done.")]);
    project
        .env
        .push(("PIP_INDEX_URL", "https://mirror.example/simple".into()));
    project
        .harness("run -p Finish --check 'test -z \"$PIP_INDEX_URL\"'", 3)
        .says("✓ passed: ");
}

#[test]
fn an_answer_does_not_read_as_if_the_call_had_run() {
    let project = Project::guarded([write("done.txt", "yes")]);
    project.harness("run", 4);
    project
        .harness("approve last", 0)
        .says("requires approval for it\nTo go on:");
}
