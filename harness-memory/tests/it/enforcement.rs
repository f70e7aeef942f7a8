//! Rule files' front matter: it is enforced, and it only tightens.

use harness_core::{
    Builder, Context, Contract, Decision, Harness, Output, Risk, Status, SubAgent, ToolError,
    ToolSpec, check, json,
    model::Reply,
    policy,
    store::Query,
    testing::{Kit, Scripted},
    tool,
    tool::{Target, TypedTool},
};
use harness_memory::ProjectRules;

use crate::project::{Project, script, sightings};

fn ruled(project: &Project, model: &Scripted) -> Builder {
    project
        .builder(model)
        .verifier("holds", check(|holds: bool| async move { holds }))
        .with(ProjectRules::default())
}

fn word(decision: Decision) -> &'static str {
    match decision {
        Decision::Deny(_) => "deny",
        Decision::Ask(_) => "ask",
        _ => "allow",
    }
}

async fn writing(kit: &Kit, path: &str) -> &'static str {
    word(
        kit.decide("write_file", json!({"path": path, "content": "x"}))
            .await,
    )
}

fn write(path: &str) -> Reply {
    Reply::call("write_file", json!({"path": path, "content": "x"}))
}

#[tokio::test]
async fn path_rules_hold_however_the_file_was_saved() {
    let clean = "---\ndescription: Scope\nglobs: '*.rs'\npolicy:\n  write: src/**\n  ask: [config/**]\n---\nMind the scope.\n";
    let saved = [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        format!("\n\n{}", clean.replace("---", "--- ")),
    ];
    for text in saved {
        let project = Project::of(&[(".ai/scope.rules.md", &text)]);
        let kit = Kit::new(ruled(&project, &script([]))).await;
        let answers = [
            writing(&kit, "src/a").await,
            writing(&kit, "config/a").await,
            writing(&kit, "a").await,
        ];
        assert_eq!(answers, ["allow", "ask", "deny"], "{text:?}");
        let said = kit
            .call("write_file", json!({"path": "a", "content": "x"}))
            .await
            .text;
        assert!(
            said.contains(".ai/scope.rules.md") && !project.0.path().join("a").exists(),
            "{said}"
        );
    }
}

#[tokio::test]
async fn a_rule_that_matches_nothing_is_a_warning_and_in_strict_mode_an_error() {
    for (rule, hint) in [
        ("tools: {deny: delte_file}", "`delete_file`?"),
        ("deny: [secret]", "`secrets`?"),
    ] {
        let project = Project::of(&[
            (
                "AGENTS.md",
                &format!("---\npolicy:\n  {rule}\n---\nMind.\n"),
            ),
            ("secrets", ""),
        ]);
        let harness = ruled(&project, &script([])).build().unwrap();
        assert_eq!(
            harness.run("Go").await.unwrap().status(),
            Status::Unverified
        );
        let warnings = ProjectRules::default()
            .check_names(&project.folder(), &harness.describe().tools)
            .unwrap();
        let strict = project
            .builder(&script([]))
            .with(ProjectRules::default().strict())
            .build()
            .unwrap();
        let said = strict.run("Go").await.unwrap_err().to_string();
        assert!(
            said.starts_with("AGENTS.md:3: ") && said.contains(hint),
            "{said}"
        );
        assert_eq!(warnings, [said]);
    }
}

#[tokio::test]
async fn a_nested_file_governs_its_own_folder_from_the_first_call() {
    let nested = "---\npolicy: {write: [src/**], read_only: '*.lock'}\n---";
    let project = Project::of(&[("app/[id]/AGENTS.md", nested), (".gitignore", "app")]);
    project.link("shortcut", "app/[id]");
    let kit = Kit::new(ruled(&project, &script([]))).await;
    for (path, answer) in [
        ("app/[id]/src/a", "allow"),
        ("app/[id]/a", "deny"),
        ("app/[id]/src/deep/a.lock", "deny"),
        ("shortcut/a", "deny"),
        ("shortcut/src/a", "allow"),
        ("src/../app/[id]/a", "deny"),
        ("a.lock", "allow"),
    ] {
        assert_eq!(writing(&kit, path).await, answer, "{path}");
    }
}

#[tokio::test]
async fn a_rule_never_loosens_the_ladder_or_the_applications_policy() {
    let rules = "---\npolicy:\n  write: '**'\n  tools: {ask: [wipe, rotate, look]}\n---";
    let project = Project::of(&[("AGENTS.md", rules)]);
    let named = |name, risk| tool(name, "A tool", |(): ()| async {}).risk(risk);
    let ours = policy(|call| match call.tool {
        "rotate" => Decision::Allow,
        "write_file" => Decision::deny("no"),
        _ => Decision::Abstain,
    });
    let builder = ruled(&project, &script([]))
        .policy(ours)
        .tool(named("look", Risk::Read));
    let kit = Kit::new(
        builder
            .tool(named("wipe", Risk::Irreversible))
            .tool(named("rotate", Risk::Irreversible)),
    )
    .await;
    for (tool, answer) in [("wipe", "deny"), ("rotate", "ask"), ("look", "ask")] {
        assert_eq!(word(kit.decide(tool, "{}").await), answer, "{tool}");
    }
    assert_eq!(writing(&kit, "a").await, "deny");
}

#[tokio::test]
async fn a_rule_holds_for_the_whole_run_though_its_file_is_loosened() {
    let project = Project::of(&[("AGENTS.md", "---\npolicy: {read_only: a, ask: b}\n---")]);
    let store = std::sync::Arc::new(harness_core::store::MemoryStore::default());
    let harness = |model| {
        project
            .builder(&model)
            .store(store.clone())
            .with(ProjectRules::default().every(1))
            .build()
            .unwrap()
    };
    let waiting = harness(script([write("b")]))
        .run("Go")
        .id("run")
        .await
        .unwrap();
    project.write("AGENTS.md", "---\npolicy: {read_only: c}\n---");

    let later = harness(script([write("a"), write("c"), write("d")]));
    later
        .answer(
            "run",
            waiting.waiting_for()[0].id,
            harness_core::Answer::Approve,
        )
        .await
        .unwrap();
    later.resume("run").await.unwrap();
    assert_eq!(
        ["a", "b", "c", "d"].map(|path| project.0.path().join(path).exists()),
        [false, true, false, true]
    );
}

#[tokio::test]
async fn no_agent_or_sub_agent_gets_round_a_rule_or_rewrites_its_file() {
    let project = Project::of(&[("house.md", "---\npolicy: {read_only: a}\n---")]);
    project.link("link.md", "house.md");
    let child = script([
        write("a"),
        Reply::call("append_file", json!({"path": "house.md", "content": "x"})),
        write("b"),
    ]);
    let own = Harness::builder(child.clone())
        .tools(harness_tools::files::tools())
        .build()
        .unwrap();
    let builder = project.builder(&script([Reply::call(
        "helper",
        json!({"objective": "Write"}),
    )]));
    let builder = builder.tool(SubAgent::new("helper", "Helps").harness(own));
    builder
        .with(ProjectRules::default().files("link.md"))
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(
        ["a", "b"].map(|path| project.0.path().join(path).exists()),
        [false, true]
    );
    assert_eq!(sightings(&child, "is a rule file").last(), Some(&1));
}

#[tokio::test]
async fn a_list_of_commands_restricts_and_approves_nothing() {
    let project = Project::of(&[(
        "web/AGENTS.md",
        "---\npolicy:\n  commands: {allow: [ls], deny: [rm]}\n---\nUse tabs.",
    )]);
    struct Command;
    impl TypedTool for Command {
        type Args = serde_json::Map<String, harness_core::Value>;
        fn spec(&self) -> ToolSpec {
            ToolSpec::of::<Self::Args>("run_command", "Stands in for a shell with no sandbox")
        }
        fn targets(&self, args: Self::Args, _: &Context) -> Vec<Target> {
            vec![Target::Command(args["command"].as_str().unwrap().into())]
        }
        async fn call(&self, _: Self::Args, _: &Context) -> Result<Output, ToolError> {
            Ok(Output::text("Ran."))
        }
    }
    let model = script([Reply::call(
        "run_command",
        json!({"command": "cd web && rm a"}),
    )]);
    let harness = ruled(&project, &model).tool(Command).build().unwrap();
    harness.run("Go").await.unwrap();
    assert_eq!(
        [
            sightings(&model, "commands.deny"),
            sightings(&model, "Use tabs.")
        ],
        [[0, 1], [0, 1]]
    );
    assert_eq!(
        word(
            Kit::of(harness.run("Go"))
                .await
                .decide("run_command", json!({"command": "ls"}))
                .await
        ),
        "ask"
    );
}

#[tokio::test]
async fn checks_join_the_contract_but_do_not_prove_its_objective() {
    let ours = || Contract::new("Go").done_when(("holds", true));
    let project = Project::of(&[(
        "web/AGENTS.md",
        "---\ndone_when:\n  - {name: formatted, holds: false}\n---",
    )]);
    let harness = ruled(&project, &script([])).build().unwrap();
    let failed = harness.run(ours()).await.unwrap();
    assert_eq!(
        (failed.status(), &*failed.not_verified()[0].name),
        (Status::Stopped, "formatted")
    );

    project.write(
        "web/AGENTS.md",
        "---\nchecks: {name: formatted, holds: true}\n---",
    );
    let passed = ruled(&project, &script([write("a")]))
        .build()
        .unwrap()
        .run(ours())
        .await
        .unwrap();
    assert_eq!(
        (passed.status(), passed.verified().len()),
        (Status::Verified, 2)
    );
    assert_eq!(
        harness
            .run(Contract::new("Go").skip_if_done())
            .await
            .unwrap()
            .status(),
        Status::Unverified
    );

    let builder = project
        .builder(&script([]))
        .verifier("holds", check(|holds: bool| async move { holds }));
    let unrun = builder
        .with(ProjectRules::default().run_checks(false))
        .build()
        .unwrap()
        .run(ours())
        .await
        .unwrap();
    assert_eq!(
        (unrun.status(), &*unrun.not_verified()[0].name),
        (Status::Unverified, "formatted (web/AGENTS.md)")
    );
}

#[tokio::test]
async fn a_path_rule_holds_a_checks_command_as_it_would_in_the_applications_policy() {
    use harness_core::{check_with, verify::Candidate};
    use harness_tools::Shell;

    if let Some(why) = Shell::default().why_unconfined() {
        return eprintln!("skipped: {why}");
    }
    let project = Project::of(&[
        (
            "AGENTS.md",
            "---\npolicy: {write: src, read_only: fixed}\n---",
        ),
        ("fixed", "old"),
    ]);
    let reports = check_with(|line: String, work: Candidate| async move {
        let root = work.cx().workspace().unwrap().root();
        Shell::default()
            .run(&line, root, std::time::Duration::from_secs(300), work.cx())
            .await
            .unwrap()
            .success()
    });
    let harness = ruled(&project, &script([write("src/a")]))
        .verifier("reports", reports)
        .build()
        .unwrap();
    let contract =
        Contract::new("Go").done_when(("reports", "echo new >report && ! echo new >fixed"));
    assert_eq!(
        harness.run(contract).await.unwrap().status(),
        Status::Verified
    );
    assert!(project.0.path().join("report").exists());
}

const MALFORMED: [(&[u8], &str); 7] = [
    (
        b"---\npolicy:\n  denny: [a]\n---",
        "AGENTS.md:3: policy.denny: unknown field",
    ),
    (b"---\npolcy: {}\n---", "Did you mean `policy`?"),
    (
        b"---\npolicy: {deny: a}\n",
        "AGENTS.md:1: the front matter that starts here has no closing",
    ),
    (
        b"---\npolicy:\n  deny:\n    - ok\n    - ../up\n---",
        "AGENTS.md:5: policy.deny: `../up` is not a path",
    ),
    (
        b"---\npolicy:\n  tools: [deploy]\n---",
        "AGENTS.md:3: a rule file cannot allow",
    ),
    (b"\xff\xfe-\0-\0-\0", "AGENTS.md: this is not UTF-8"),
    (
        &[b'x'; 66_000],
        "AGENTS.md: it is larger than the limit of 64 KiB",
    ),
];

#[tokio::test]
async fn in_strict_mode_a_missing_or_malformed_file_keeps_the_run_from_starting() {
    let project = Project::of(&[]);
    let model = script([]);
    let refusal = async |rules: ProjectRules| {
        let harness = project
            .builder(&model)
            .with(rules.strict())
            .build()
            .unwrap();
        let error = harness.run("Go").await.unwrap_err();
        assert!(error.exit_code() == 2 && harness.runs(Query::default()).await.unwrap().is_empty());
        error.to_string()
    };
    assert!(
        refusal(ProjectRules::default())
            .await
            .contains("there is no rule file")
    );
    let unknown_kind = (
        &b"---\ndone_when: {rnu: make}\n---"[..],
        "AGENTS.md: done_when: there is no kind of check",
    );
    for (bytes, cause) in MALFORMED
        .into_iter()
        .chain([(&b" \n"[..], "AGENTS.md: it is empty"), unknown_kind])
    {
        project.write("AGENTS.md", bytes);
        let error = refusal(ProjectRules::default()).await;
        assert!(error.contains(cause), "{error}");
    }
    assert!(
        refusal(ProjectRules::default().files(".ai/rules/*.md"))
            .await
            .contains("no file matches")
    );
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn otherwise_a_malformed_file_makes_changes_need_approval_and_the_run_unverified() {
    let project = Project::of(&[("a", "a")]);
    for (bytes, cause) in MALFORMED {
        project.write("AGENTS.md", bytes);
        let model = script([Reply::call("read_file", json!({"path": "a"})), write("b")]);
        let harness = ruled(&project, &model).build().unwrap();
        let contract = || Contract::new("Go").done_when(("holds", true));
        let waiting = harness.run(contract()).await.unwrap();
        let request = &waiting.waiting_for()[0];
        assert!(
            &*request.subject == "write_file" && request.reason.contains(cause),
            "{request:?}"
        );
        assert_eq!(
            harness.run(contract()).await.unwrap().status(),
            Status::Unverified
        );
    }
}
