//! `init`: a settings file and a sample task that fit the project in this folder.

mod kinds;
mod python;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use harness_cli::Project;
use harness_core::{Result, json};
use harness_models::ModelSettings;
use kinds::{Kind, has};

use crate::{
    args::{Init, ModelFlags},
    console::{Console, word},
    contract::TASK,
    variable,
};

/// The model to write when none is named: the first whose key is set, or else the first of all.
const MODELS: [(&str, &str); 4] = [
    ("ANTHROPIC_API_KEY", "anthropic:claude-sonnet-5"),
    ("ANTHROPIC_AUTH_TOKEN", "anthropic:claude-sonnet-5"),
    ("OPENAI_API_KEY", "openai-responses:gpt-5.6"),
    ("GEMINI_API_KEY", "gemini:gemini-3.7-flash"),
];

pub fn init(console: &Console, Init { model, here }: Init) -> Result<u8> {
    let program = console.program();
    if let Some(root) = project_around().filter(|_| !here) {
        let root = word(&root.to_string_lossy());
        bail!(
            "this folder is part of the project in {root}. To set that up:\n  harness -C {root} init\n\
             To make this folder a project of its own:\n  {program} init --here"
        );
    }
    let kinds = kinds::found();
    let settings_file = if has("harness.yml") {
        "harness.yml"
    } else {
        Project::FILE
    };
    let mut wrote = Vec::new();
    let mut kept = Vec::new();
    for (name, text) in [
        (settings_file, settings(model, &kinds)?),
        (TASK, task(&kinds)),
    ] {
        match fs::File::create_new(name)
            .and_then(|mut file| io::Write::write_all(&mut file, text.as_bytes()))
        {
            Ok(()) => wrote.push(name),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => kept.push(name),
            Err(error) => fail!("{name}: {error}"),
        }
    }
    let project = Project::open(".")?;
    project.store()?;

    let mut lines: Vec<_> = kinds
        .iter()
        .map(|Kind { name, test, .. }| format!("Found a {name} project, tested by `{test}`."))
        .collect();
    lines.extend(wrote.iter().map(|name| format!("Wrote {name}.")));
    lines.extend(
        kept.iter()
            .map(|name| format!("Kept {name}, which was already there.")),
    );
    if kinds.is_empty() && wrote.contains(&TASK) {
        lines.push(format!(
            "Found no Rust, Python or Node project, so put your test command in {TASK}."
        ));
    }
    lines.extend(
        project
            .model_only()
            .err()
            .map(|why| format!("The model is not ready: {why}")),
    );
    lines.push(format!(
        "Check the model in {settings_file} and the objective in {TASK}, then:\n  {program} doctor\n  {program} run"
    ));
    let found: Vec<_> = kinds.iter().map(|kind| kind.name).collect();
    console.result(
        json!({"found": found, "wrote": wrote, "kept": kept}),
        lines.join("\n"),
    )
}

/// The project that this folder is a subfolder of. Settings written here would hide it from every command.
fn project_around() -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    let is_root = |folder: &&Path| {
        let mut names = kinds::MANIFESTS
            .into_iter()
            .chain(python::MANIFESTS)
            .chain([Project::FILE, "harness.yml"]);
        names.any(|name| folder.join(name).exists())
    };
    let repository = here
        .ancestors()
        .position(|folder| folder.join(".git").exists());
    let root = match here
        .ancestors()
        .take(repository.unwrap_or(0) + 1)
        .find(is_root)
    {
        Some(root) => root.to_owned(),
        None => Project::find(&here).ok()?.root().to_owned(),
    };
    (root != here).then_some(root)
}

fn settings(flags: ModelFlags, kinds: &[Kind]) -> Result<String> {
    let usual = MODELS
        .into_iter()
        .find(|(key, _)| variable(key).is_some())
        .unwrap_or(MODELS[0])
        .1;
    if flags.model.is_none() && flags.base_url.is_some() {
        bail!("--base-url needs --model API:NAME");
    }
    let mut model: ModelSettings = flags.model.as_deref().unwrap_or(usual).parse()?;
    model.base_url = flags.base_url;
    model.build()?;
    let base_url = match &model.base_url {
        Some(url) => format!("base_url: {}", json!(url)),
        None => "# base_url: http://127.0.0.1:8080/v1".into(),
    };
    let lines: String = kinds
        .iter()
        .flat_map(|kind| &kind.setup)
        .map(|line| format!("\n  - {line}"))
        .collect();
    let setup = if lines.is_empty() {
        "# setup: [make deps]".into()
    } else {
        format!("setup:{lines}")
    };
    Ok(format!(
        include_str!("harness.yaml.in"),
        api = model.api,
        name = json!(model.name),
        base_url = base_url,
        setup = setup
    ))
}

fn task(kinds: &[Kind]) -> String {
    let check = |Kind { name, test, .. }: &Kind| {
        format!("  - name: the {name} tests pass\n    run: {test}\n")
    };
    let checks = match kinds {
        [] => "  - name: the tests pass\n    run: make test   # any command that exits with 0 once the work is done\n"
            .into(),
        kinds => kinds.iter().map(check).collect::<String>(),
    };
    format!(include_str!("task.yaml.in"), checks = checks)
}
