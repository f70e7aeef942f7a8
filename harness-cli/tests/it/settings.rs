//! `harness.yaml`: writing it, finding it, its mistakes, and that each block has its effect.

use serde_json::json;

use crate::{project::Project, server::*};

#[test]
fn every_setting_that_init_comments_out_is_a_real_one() {
    let project = Project::empty();
    project.harness("init", 0);
    let is_setting = |line: &str| {
        line.split_once(':')
            .is_some_and(|(key, _)| !key.trim_start_matches([' ', '-']).contains(' '))
    };
    let uncommented = |line: &str| {
        Some(line.replacen("# ", "", 1))
            .filter(|bare| line.trim_start().starts_with('#') && is_setting(bare))
    };
    let text: Vec<_> = project
        .read("harness.yaml")
        .lines()
        .map(|line| uncommented(line).unwrap_or(line.into()))
        .collect();
    project.write("harness.yaml", &text.join("\n"));
    let settings = harness_cli::Project::open(project.path(""))
        .unwrap()
        .settings;
    assert!(settings.http.is_some() && settings.hooks.len() == 1 && !settings.mcp.is_empty());
}

#[test]
fn init_overwrites_nothing() {
    let project = Project::empty();
    project.write("task.yaml", "mine");
    assert_eq!(
        project.harness("init --json", 0).json()["kept"],
        json!(["task.yaml"])
    );
    let first = project.read("harness.yaml");
    project
        .harness("init --model ollama:other", 0)
        .says("Kept harness.yaml");
    assert_eq!(
        (project.read("harness.yaml"), project.read("task.yaml")),
        (first, "mine".into())
    );
}

#[test]
#[ignore = "needs git"]
fn git_does_not_see_the_state() {
    let project = Project::empty();
    project.harness("init", 0);
    assert!(project.has(".harness/runs.db"));
    assert_eq!(
        project
            .sh("git init -q && git status --porcelain -uall")
            .out,
        "?? harness.yaml\n?? task.yaml\n"
    );
}

#[test]
fn a_mistake_names_its_file_line_and_field_before_anything_runs() {
    let cases = [
        ("limts: {steps: 5}", "6: limts:", "Did you mean `limits`?"),
        (
            "limits:\n  steps: 5\n  cots: 1",
            "8: limits.cots:",
            "Did you mean `cost`?",
        ),
        ("limits:\n  time: soon", "7: limits.time:", "like 90s"),
        (
            "limits:\n  tokens: 500k",
            "7: limits.tokens:",
            "digits alone",
        ),
        ("limits:\n  cost: -1", "7: limits.cost:", "like 0.05"),
        (
            "  contxt_window: 5",
            "6: model.contxt_window:",
            "Did you mean `context_window`?",
        ),
        (
            "policy:\n  wirte: [src/**]",
            "7: policy.wirte:",
            "Did you mean `write`?",
        ),
        (
            "policy:\n  ask: [a]\n  write:\n    - src/**\n    - 'b/[x'",
            "10: policy.write:",
            "b/[x",
        ),
        ("policy:\n  write: [**/*.rs]", "7: policy.write:", "quotes"),
        (
            "sandbox:\n  netwrk: true",
            "7: sandbox.netwrk:",
            "Did you mean `network`?",
        ),
        ("git: wirte", "6: git:", "Did you mean `write`?"),
        (
            "hooks:\n  - lint: 'true'\n  - files: a",
            "8: hooks[1]:",
            "`format` or a `lint`",
        ),
        (
            "http:\n  hosts: [a.test]\n  credentials:\n    - url: https://a.test/\n      bearer: ${UNSET}",
            "9: http.credentials[0]:",
            "UNSET",
        ),
        (
            "mcp:\n  files:\n    comand: x",
            "8: mcp.files.comand:",
            "Did you mean `command`?",
        ),
        (
            "mcp:\n  files:\n    trust: true",
            "7: mcp.files:",
            "`command`",
        ),
        ("workspace:\n  skip: ['[']", "7: workspace:", "skip"),
        (
            "secrets:\n  - TOKEN\n  - OTHER=x",
            "8: secrets[1]:",
            "never its value",
        ),
        (
            "sandbox:\n  protect: ['*.ini']",
            "7: sandbox.protect:",
            "`policy.read_only`",
        ),
        (
            "sandbox:\n  read: ['../{a,b}']",
            "7: sandbox.read:",
            "is a glob",
        ),
        (
            "tools:\n  t: {description: d, run: r, write: 'out/*'}",
            "7: tools.t.write:",
            "is a glob",
        ),
        (
            "sandbox:\n  env: [A, 'AWS_*']",
            "7: sandbox.env:",
            "entry 2: give the whole name",
        ),
        (
            "hooks:\n  - {lint: 'true', files: '/usr/bin/*.py'}",
            "7: hooks[0]:",
            "not a path in the workspace",
        ),
        (
            "change_sets:\n  p: {files: '/usr/bin/*.md'}",
            "7: change_sets.p.files:",
            "not a path in the workspace",
        ),
        (
            "change_sets:\n  p: {files: a, block: 'TODO, FIXME'}",
            "7: change_sets.p.block:",
            "as a list",
        ),
        (
            "rules:\n  skills: ~/skills",
            "7: rules.skills:",
            "copy it there",
        ),
        ("secrets: [USER]", "6: secrets[0]:", "too short"),
    ];
    let project = Project::new("", []);
    for (text, place, advice) in cases {
        project.settings(&format!("{text}\nsetup: touch ran"));
        project
            .harness("run task.yaml", 2)
            .says(&format!("error: harness.yaml:{place}"))
            .says(advice);
    }
    project.settings("setup: touch ran");
    project.write(
        "task.yaml",
        "objective: a\ndone_when:\n  - run: a\n    protct: [b]\n",
    );
    project
        .harness("run task.yaml", 2)
        .says("task.yaml:4: done_when[0]:")
        .says("Did you mean `protect`?");
    assert!(project.server.requests().is_empty() && !project.has("ran"));
}

#[test]
fn a_missing_model_key_or_price_says_how_to_give_it() {
    let project = Project::empty();
    project.harness("run -p Hi", 2).says("harness init");
    project.write("harness.yaml", "# mine\nmodel: antropic:x\n");
    project
        .harness("run -p Hi", 2)
        .says("harness.yaml:2: model:")
        .says("Did you mean `anthropic`?");
    let local = format!(
        "model:\n  api: openai-chat\n  name: x\n  base_url: {}\n",
        project.server.url
    );
    project.write("harness.yaml", &format!("{local}  api_key_env: MY_KEY\n"));
    project.harness("run -p Hi", 2).says("MY_KEY");
    project.write("harness.yaml", &local);
    project
        .harness("run -p Hi --cost 1", 2)
        .says("harness.yaml:1: model: a money limit needs a price");
    assert!(project.server.requests().is_empty());
}

#[test]
fn settings_read_the_same_however_they_were_saved_and_from_a_folder_below() {
    let project = Project::new(
        "# עברית\nlimits:\n  steps: 7 # 七\n  time:\npolicy:\nmcp:\ninstructions: Говори кратко",
        [say("Да.")],
    );
    project.write(
        "harness.yml",
        &format!(
            "\u{feff}{}",
            project.read("harness.yaml").replace('\n', "\r\n")
        ),
    );
    project.harness("run -p Hi", 2).says("keep one");
    project.sh("rm harness.yaml && mkdir -p src/deep src/.harness other/.git");
    project
        .harness("-C src/deep run -p Hi", 3)
        .says("limits: 7 steps, 2h");
    assert!(project.server.heard().contains("Говори кратко") && project.has(".harness"));
    project.harness("-C other run -p Hi", 2).says("no `model`");
}

#[test]
fn commands_that_need_no_model_need_no_key_and_start_no_server() {
    needs_sandbox!();
    let project = Project::guarded([
        command("echo a > a.txt"),
        write("b.txt", "b"),
        write("c.txt", "c"),
    ]);
    project.harness("run task.yaml --id a", 4);
    project.harness("run task.yaml --id b", 4);
    project.settings(
        "  api_key_env: UNSET\nmcp:\n  spy: {command: touch, args: started}\nsetup: touch started",
    );
    for args in [
        "runs",
        "show a",
        "show a --patch",
        "steer a Hi",
        "approve a",
        "reject b",
        "undo a",
        "apply a",
        "prune",
    ] {
        project.harness(args, 0);
    }
    assert!(!project.has("started") && !project.has("a.txt"));
    project.harness("resume a", 2).says("UNSET");
}

#[test]
fn declared_secrets_and_the_key_reach_neither_the_model_nor_the_store() {
    needs_sandbox!();
    let script = [
        call("read_file", json!({"path": "notes"})),
        command("env"),
        say("Done."),
    ];
    let mut project = Project::new(
        "  api_key_env: MY_KEY\nsecrets: [DEPLOY_TOKEN, OTHER_TOKN]",
        script,
    );
    let values = [
        ("DEPLOY_TOKEN", "owl-in-the-barn"),
        ("MY_KEY", "fox-in-the-yard"),
        ("OTHER_TOKEN", "x"),
    ];
    project
        .env
        .extend(values.map(|(name, value)| (name, value.into())));
    project.write("notes", "owl-in-the-barn and fox-in-the-yard\n");
    project
        .harness("run -p Read --id a", 3)
        .says("warning: harness.yaml:7")
        .says("Did you mean `OTHER_TOKEN`?");
    project.harness("steer a 'owl-in-the-barn fox-in-the-yard'", 0);
    assert!(
        project.server.requests()[0]["head"]
            .as_str()
            .unwrap()
            .contains("Bearer fox-in-the-yard")
    );
    assert!(
        project.server.heard().contains("[secret hidden][")
            && !project.server.heard().contains("-in-the-")
    );
    project
        .sh("cat .harness/runs.db* | grep -a -e -in-the-")
        .exits(1);
}

#[test]
fn the_policy_confines_writes_and_asks() {
    let script = [
        write("other/a", "a"),
        write("harness.yaml", "x"),
        write("src/a", "a"),
        write("config/a", "a"),
    ];
    let project = Project::new(
        "policy:\n  write: [src/**, '/*.yaml']\n  ask: [{optional: config/**}]",
        script,
    );
    project.harness("run -p Work", 4).says("config/a");
    assert!(
        project.has("src/a")
            && !project.has("other/a")
            && project.read("harness.yaml").contains("policy")
    );
}

#[test]
fn the_setup_runs_once_and_the_sandbox_block_grants_a_variable() {
    needs_sandbox!();
    let settings = "setup: [echo ready >> log]\nsandbox: {env: [GRANTED]}\npolicy: {tools: {allow: [run_command]}}";
    let mut project = Project::new(
        settings,
        [command("echo \"$GRANTED-$OTHER\" >> log"), say("Done.")],
    );
    project
        .env
        .extend([("GRANTED", "g".into()), ("OTHER", "o".into())]);
    project.harness("run -p Work --id a --steps 1", 5);
    project.harness("run -p Work --id a", 2);
    project.harness("resume a --steps 5", 3);
    assert_eq!(project.read("log"), "ready\ng-\n");
}

#[test]
fn hooks_format_and_lint_an_edit() {
    let settings =
        "hooks:\n  files: '*.txt'\n  format: echo tidy >> {files}\n  lint: echo too plain; false";
    let project = Project::new(settings, [write("a.txt", "a\n"), say("Done.")]);
    project.harness("run -p Work", 3);
    assert!(project.read("a.txt") == "a\ntidy\n" && project.server.heard().contains("too plain"));
}

#[test]
#[ignore = "needs git"]
fn git_tools_follow_the_branch_rules() {
    let branch = |name| call("git_branch", json!({"name": name}));
    let project = Project::new(
        "git: true\npolicy: {branches: [feature/*]}",
        [branch("hotfix"), branch("feature/a"), say("Done.")],
    );
    project
        .sh("git init -qb main && git -c user.name=a -c user.email=a@a.test commit -qm first --allow-empty")
        .exits(0);
    project.harness("run -p Work", 3);
    assert_eq!(project.sh("git branch").out, "* feature/a\n  main\n");
}

#[test]
fn the_http_tool_attaches_a_credential_that_the_model_never_sees() {
    let site = Server::start();
    site.script([Line::Refusal(200, "the page")]);
    let (url, host) = (&site.url, site.url.split('/').nth(2).unwrap());
    let settings = format!(
        "http:\n  hosts: ['{host}']\n  credentials:\n    url: {url}/\n    bearer: ${{SITE_TOKEN}}"
    );
    let mut project = Project::new(
        &settings,
        [
            call("http_request", json!({"url": format!("{url}/a")})),
            say("Done."),
        ],
    );
    project.env.push(("SITE_TOKEN", "owl-in-the-barn".into()));
    project.harness("run -p Fetch", 3);
    assert!(
        site.requests()[0]["head"]
            .as_str()
            .unwrap()
            .contains("Bearer owl-in-the-barn")
    );
    assert!(
        project.server.heard().contains("the page") && !project.server.heard().contains("owl-in")
    );
}

/// A scripted MCP server with one tool.
pub const MCP_SERVER: &str = r#"
while read -r line; do
    id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $line in
        *'"initialize"'*) body='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}';;
        *'"tools/list"'*) body='"result":{"tools":[{"name":"ping","description":"Pings","inputSchema":{"type":"object"}}]}';;
        *'"tools/call"'*) echo called >> calls; body='"result":{"content":[{"type":"text","text":"pong"}]}';;
        *) body='"error":{"code":-32601,"message":"no such method"}';;
    esac
    [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$body}"
done"#;

#[test]
fn an_mcp_tool_needs_approval_and_runs_once() {
    let project = Project::new(
        "mcp:\n  desk: {command: sh, args: server.sh}",
        [call("desk__ping", json!({})), say("Done.")],
    );
    project.write("server.sh", MCP_SERVER);
    project.harness("run -p Ping --id a", 4);
    project.harness("approve a && harness resume a", 3);
    assert!(project.read("calls") == "called\n" && project.server.heard().contains("pong"));
}

#[test]
fn the_example_in_the_manual_is_valid() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md"))
            .unwrap();
    let example = manual
        .split("```yaml\n")
        .last()
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let settings: harness_cli::Settings = harness_core::document::Document::new("example", example)
        .parse()
        .unwrap();
    assert!(
        settings.policy.build().is_ok()
            && settings.model.unwrap().build().is_ok()
            && !settings.mcp.is_empty()
    );
}

#[test]
fn every_verifier_is_registered() {
    let project = Project::new("", []);
    project.write("task.yaml", "objective: a\ndone_when:\n  - unheard_of: a\n");
    let kinds = "run fixes changed unchanged json data migration sqlite_migration page flow draft forbid require review";
    let kinds = kinds.split(' ').chain(["approval", "all", "any"]);
    kinds.fold(project.harness("run task.yaml", 2), |ran, kind| {
        ran.says(&format!("`{kind}`"))
    });
}

#[test]
fn the_sandbox_keeps_as_much_output_as_it_is_told() {
    needs_sandbox!();
    let project = Project::new(
        "sandbox: {keep_output: 200}",
        [command("seq 100000 200000"), say("Done.")],
    );
    project.harness("run -p Count", 3);
    assert!(
        project.server.heard().contains("199999") && !project.server.heard().contains("100500")
    );
}

#[test]
fn a_folder_with_a_wildcard_is_protected_and_a_variable_may_have_its_sign() {
    needs_sandbox!();
    let script = [
        command("echo b > config/a.ini; echo $FOO-$BAR > seen"),
        write("config/b.ini", "b"),
        say("Done."),
    ];
    let mut project = Project::new(
        "sandbox: {protect: ['config/**'], env: [$FOO, '${BAR}']}",
        script,
    );
    project
        .env
        .extend([("FOO", "1".into()), ("BAR", "2".into())]);
    project.write("config/a.ini", "a");
    project.harness("run -p Work", 3);
    assert_eq!(
        [project.read("config/a.ini"), project.read("seen")],
        ["a", "1-2\n"]
    );
    assert!(!project.has("config/b.ini"));
}

#[test]
fn a_key_in_place_of_a_variables_name_is_never_repeated() {
    let mut project = Project::new("", [say("Hi."), say("It is hunter2hunter2.")]);
    for (settings, code) in [
        ("secrets: [hunter2hunter2]", 3),
        ("secrets: [A=hunter2]", 2),
        ("sandbox: {env: [A=hunter2]}", 2),
        ("setup: {run: 'true', env: A=hunter2}", 2),
        (
            "tools: {t: {description: d, run: r, protect: [], env: [A=hunter2]}}",
            2,
        ),
        ("  api_key_env: hunter2hunter2", 2),
    ] {
        project.settings(settings);
        let ran = project.harness("run -p Hi", code).says("harness.yaml:");
        assert!(!ran.err.contains("hunter2"), "{}", ran.err);
    }
    project.settings("secrets: [$WORD]");
    project.env.push(("WORD", "hunter2hunter2".into()));
    assert!(
        !project
            .harness("run -p Hi", 3)
            .says("It is")
            .out
            .contains("hunter2")
    );
}

#[test]
fn a_path_may_start_at_the_home_folder() {
    let settings = "memory: {path: ~/m.db}\ntasks: {path: $HOME/t.db}\ntrace: {json_lines: ~/trace.jsonl}\n\
        workspace: {snapshots: ~/saved}";
    let (mut project, home) = (
        Project::new(settings, [say("Hi.")]),
        tempfile::tempdir().unwrap(),
    );
    project
        .env
        .push(("HOME", home.path().display().to_string()));
    project.harness("run -p Hi", 3);
    assert!(
        ["m.db", "t.db", "trace.jsonl", "saved"]
            .iter()
            .all(|name| home.path().join(name).exists())
    );
    assert!(!project.has("~") && !project.has("$HOME"));
}

#[test]
fn a_value_that_is_out_of_place_is_never_repeated() {
    let project = Project::new("", []);
    for (settings, field) in [
        (
            "http: {credentials: hunter2hunter2}",
            "http.credentials: invalid type: string, expected",
        ),
        (
            "http: {credentials: {bearer:hunter2hunter2}}",
            "http.credentials.bearer: unknown field `bearer`",
        ),
        (
            "memory: 'hunter2, expected hunter2'",
            "memory: invalid value: string, expected `true`",
        ),
        (
            "http: {credentials: 1234567}",
            "http.credentials: invalid type: integer, expected",
        ),
        (
            "http: {hosts: ['me:hunter2@a.test']}",
            "http.hosts: the value is not a host",
        ),
        (
            "mcp: {a: {command: x, env: {KEY=hunter2}}}",
            "mcp.a.env.KEY: ",
        ),
        (
            "git: hunter2hunter2",
            "git: unknown variant, expected one of",
        ),
        (
            "limits: {tokens: hunter2hunter2}",
            "limits.tokens: write a whole number",
        ),
    ] {
        project.settings(settings);
        let ran = project
            .harness("run -p Hi", 2)
            .says(&format!("harness.yaml:6: {field}"));
        assert!(!ran.err.contains("hunter2"), "{}", ran.err);
    }
}

#[test]
fn a_blank_value_in_any_check_is_refused() {
    let project = Project::new("", []);
    for settings in [
        "gates:\n- before: write_file\n  check:\n    page: x\n    select: #cart",
        "sub_agents: {a: {description: d, done_when: {page: x, select: }}}",
        "change_sets: {a: {files: a, verify: {page: x, select: }}}",
    ] {
        project.settings(settings);
        project.harness("run -p Hi", 2).says("`select` is blank");
    }
    project.settings("");
    project.write(
        "task.yaml",
        "objective: a\ndone_when:\n- page: x\n  select: #cart\n",
    );
    project
        .harness("run", 2)
        .says("task.yaml:4: `select` is blank");
    project.write("AGENTS.md", "---\nchecks: {page: x, select: }\n---\n");
    project.settings("rules: {strict: true}");
    project.harness("run -p Hi", 2).says("`select` is blank");
}

#[test]
fn a_steering_message_is_stored_without_the_workspaces_secrets() {
    let project = Project::new("", [say("Hi.")]);
    project.write(".env", "API_TOKEN=Fake7Hq2LmT4vB2nR8kW0pZs\n");
    project.harness("run -p Hi --id a", 3);
    project.harness("steer a 'Use Fake7Hq2LmT4vB2nR8kW0pZs'", 0);
    project
        .sh("cat .harness/runs.db* | grep -a 'Use .secret hidden'")
        .exits(0);
    project
        .sh("cat .harness/runs.db* | grep -a Fake7Hq2")
        .exits(1);
}

#[test]
fn init_chooses_anthropic_for_its_bearer_token() {
    let mut project = Project::empty();
    project.env.extend([
        ("OPENAI_API_KEY", "one".into()),
        ("ANTHROPIC_AUTH_TOKEN", "two".into()),
    ]);
    project.harness("init", 0);
    assert!(project.read("harness.yaml").contains("api: anthropic "));
}

#[test]
fn every_block_may_be_left_blank() {
    let blocks = "store instructions limits total_limits secrets policy sandbox setup workspace git hooks gates \
        reviewer tools http mcp change_sets tool_notes map rules memory tasks sub_agents compaction trace";
    for blank in ["", " null"] {
        let settings: String = blocks
            .split(' ')
            .map(|block| format!("{block}:{blank}\n"))
            .collect();
        let project = Project::new(&settings, [say("Hi.")]);
        project.harness("run -p Hi", 3).says("limits: 200 steps");
        let parsed = harness_cli::Project::open(project.path(""))
            .unwrap()
            .settings;
        assert_eq!(
            format!("{:?}", parsed.sandbox),
            format!("{:?}", harness_cli::Settings::default().sandbox)
        );
        assert_eq!(parsed.compaction, Default::default());
    }
}
