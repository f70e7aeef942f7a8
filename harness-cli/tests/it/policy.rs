//! Rules about deletion, arguments, denied tools and MCP tools.

use serde_json::json;

use crate::{project::Project, server::*, settings::MCP_SERVER};

#[test]
fn a_deletion_needs_approval_whichever_tool_makes_it() {
    needs_sandbox!();
    let delete = call("delete_file", json!({"path": "src/a"}));
    let removals = [
        delete,
        command("mv src/a b"),
        command("rm -r src"),
        command("sh tidy.sh"),
    ];
    for removal in removals {
        let read = call("read_file", json!({"path": "src/a"}));
        let project = Project::new(
            "policy:\n  delete: {ask: '**'}",
            [write("new", "a"), read, removal, say("Done.")],
        );
        project.write("src/a", "mine");
        project.write("tidy.sh", "find src -type f -delete");
        project
            .harness("run -p Tidy --id a", 4)
            .says("`src/a` is in `policy.delete.ask`");
        assert_eq!(project.read("src/a"), "mine");
        project.harness("approve a && harness resume a", 3);
        assert!(!project.has("src/a") && project.has("new"));
    }
}

#[test]
fn deletion_can_be_denied_or_allowed_by_path_and_loosens_no_other_rule() {
    needs_sandbox!();
    let settings =
        "policy:\n  write: [tmp, data, docs]\n  delete: {allow: [tmp, other], deny: '*.csv'}";
    let project = Project::new(
        settings,
        [
            command("rm tmp/a data/a.csv other; echo b > data/b.csv"),
            command("rm docs/a"),
        ],
    );
    ["tmp/a", "data/a.csv", "other", "docs/a"]
        .iter()
        .for_each(|name| project.write(name, "a"));
    project
        .harness("run -p Tidy", 4)
        .says("`docs/a` is not in `policy.delete.allow`");
    assert!(
        !project.has("tmp/a")
            && ["data/a.csv", "data/b.csv", "other", "docs/a"]
                .iter()
                .all(|name| project.has(name))
    );
}

#[test]
fn a_check_may_not_delete_what_the_rules_keep_even_outside_write() {
    needs_sandbox!();
    let project = Project::new(
        "policy: {write: src, delete: {ask: '**'}}",
        [say("Done."), say("Done.")],
    );
    project.write(
        "task.yaml",
        "objective: Finish\ndone_when:\n  - run: rm -f notes\n",
    );
    project.write("notes", "mine");
    project.harness("run task.yaml --verifications 1", 5);
    assert_eq!(project.read("notes"), "mine");
}

#[test]
fn a_rule_file_has_the_same_rules_and_a_nested_one_governs_its_folder() {
    needs_sandbox!();
    let project = Project::new(
        "",
        [write("Big", "a"), command("rm a docs/a"), say("Done.")],
    );
    let policy = "policy:\n  delete: {deny: /a}\n  arguments: {write_*: {path: '^[a-z]+$'}}";
    project.write(
        "docs/AGENTS.md",
        &format!("---\n{policy}\n---\nKeep the pages.\n"),
    );
    ["a", "docs/a"]
        .iter()
        .for_each(|name| project.write(name, "a"));
    project.harness("run -p Tidy", 3);
    assert!(!project.has("Big") && !project.has("a") && project.has("docs/a"));
}

#[test]
fn an_argument_of_the_wrong_form_can_be_repaired_also_by_a_sub_agent() {
    let settings = "policy:\n  arguments: {write_file: {content: '^# '}}\n\
        sub_agents: {scribe: {description: Writes, instructions: Write.}}";
    let script = [
        call("scribe", json!({"objective": "Write"})),
        write("a.md", "Title"),
        write("a.md", "# Title"),
    ];
    let project = Project::new(
        settings,
        script.into_iter().chain([say("Written."), say("Done.")]),
    );
    project.harness("run -p Write", 3);
    let refusal = project.server.requests()[2]["messages"].to_string();
    assert!(
        refusal.contains("`content` must match the regular expression `^# `"),
        "{refusal}"
    );
    assert!(refusal.contains("call again") && project.read("a.md") == "# Title");
}

#[test]
fn a_misspelt_tool_or_argument_in_a_rule_file_stops_the_command() {
    let project = Project::new("git: off", [say("Done.")]);
    let rule = |rule: &str| {
        project.write(
            "docs/AGENTS.md",
            &format!("---\npolicy:\n  arguments:\n    {rule}\n---\nMind.\n"),
        )
    };
    for (wrong, near) in [
        ("wirte_file: {path: a}", "`write_file`?"),
        ("git_commit: {mesage: a}", "`message`?"),
    ] {
        rule(wrong);
        project
            .harness("run -p Work", 2)
            .says("docs/AGENTS.md:4: policy.arguments")
            .says(near);
    }
    assert!(project.server.requests().is_empty());
    rule("git_commit: {message: a}");
    project.harness("run -p Work", 3);
}

#[test]
fn a_denied_tool_is_offered_neither_to_the_model_nor_to_a_sub_agent() {
    let settings = "policy: {tools: {deny: [run_*]}}\nsub_agents: {scribe: {description: Writes, instructions: Write.}}";
    let script = [
        command("touch a"),
        call("scribe", json!({"objective": "Write"})),
        say("No."),
        say("Done."),
    ];
    let project = Project::new(settings, script);
    project.harness("run -p Write", 3);
    assert_eq!(project.server.requests().len(), 4);
    for tools in project
        .server
        .requests()
        .iter()
        .map(|request| request["tools"].to_string())
    {
        assert!(
            tools.contains("\"write_file\"") && !tools.contains("\"run_command\""),
            "{tools}"
        );
    }
    assert!(!project.has("a") && project.server.heard().contains("policy.tools.deny"));
}

#[test]
fn a_denied_mcp_tool_cannot_be_found_on_demand() {
    let server = "{command: sh, args: server.sh, on_demand: true}";
    let settings = format!(
        "policy:\n  arguments:\n  tools: {{deny: b__*}}\nmcp: {{a: {server}, b: {server}}}"
    );
    let project = Project::new(
        &settings,
        [call("find_tools", json!({"query": "ping"})), say("Done.")],
    );
    project.write("server.sh", MCP_SERVER);
    project.harness("run -p Look", 3);
    let sent = project.server.requests()[1].to_string();
    assert!(
        sent.contains("a__ping") && !sent.contains("b__ping"),
        "{sent}"
    );
}

#[test]
fn path_and_branch_rules_cover_an_mcp_tool_whose_targets_are_named() {
    let settings = "policy: {write: app/src, branches: [feature/*], tools: [desk__save]}\n\
        mcp:\n  desk:\n    command: sh\n    args: server.sh\n    dir: app\n    targets: {save: {write: paths, branch: branch}}";
    let project = Project::new(settings, []);
    let schema = r#"{"properties":{"paths":{},"branch":{}}}"#;
    let server = MCP_SERVER
        .replace("ping", "save")
        .replace(r#"{"type":"object"}"#, schema);
    project.write(
        "app/server.sh",
        &server.replace("echo called", "echo \"$line\""),
    );
    let refused = [
        (
            json!({"paths": ["src/a", "b"], "branch": "feature/a"}),
            "`app/b` is not in `policy.write`",
        ),
        (
            json!({"paths": "src/a", "branch": "feature/a:main"}),
            "`main` is not in `policy.branches.allow`",
        ),
        (
            json!({"paths": "src/a", "branch": "heads/heads/feature/a"}),
            "`heads/feature/a` is not in",
        ),
        (
            json!({"paths": "src/a", "branch": "feature/*"}),
            "as one branch's name",
        ),
        (json!({"paths": "src/a"}), "the rules need `branch`"),
        (
            json!({"paths": "~/a", "branch": "feature/a"}),
            "the rules need `paths`",
        ),
        (
            json!({"paths": "src/link/../a", "branch": "feature/a"}),
            "a path with no `..`",
        ),
        (
            json!({"paths": "src/AGENTS.md", "branch": "feature/a"}),
            "holds settings or rules",
        ),
    ];
    let fine = json!({"paths": ["src/fine", project.path("app").canonicalize().unwrap().join("src/b")], "branch": "feature/a"});
    project.server.script(
        refused
            .iter()
            .map(|(args, _)| args)
            .chain([&fine])
            .map(|it| call("desk__save", it.clone())),
    );
    project.server.script([say("Done.")]);
    project.harness("run -p Save", 3);
    let (heard, calls) = (project.server.heard(), project.read("app/calls"));
    refused
        .iter()
        .for_each(|(_, why)| assert!(heard.contains(why), "no {why} in {heard}"));
    assert!(
        calls.lines().count() == 1 && calls.contains("src/fine"),
        "{calls}"
    );

    for (right, wrong, problem) in [
        ("paths,", "path,", "Did you mean `paths`?"),
        ("{save", "{svae", "Did you mean `save`?"),
    ] {
        project.settings(&settings.replace(right, wrong));
        project
            .harness("run -p Save", 2)
            .says("mcp.desk: targets:")
            .says(problem);
    }
}

#[test]
fn an_mcp_tool_gets_only_a_host_that_was_judged_and_takes_no_protected_path_along() {
    let settings = "policy: {hosts: {deny: denied.example}, tools: [desk__note]}\nsandbox: {protect: tools/code}\n\
        mcp: {desk: {command: sh, args: server.sh, targets: {note: {host: site, delete: old}}}}";
    let project = Project::new(settings, []);
    // The server only writes down what it is given.
    let server = MCP_SERVER.replace("ping", "note").replace(
        r#"{"type":"object"}"#,
        r#"{"properties":{"site":{},"old":{}}}"#,
    );
    project.write(
        "server.sh",
        &server.replace("echo called", "echo \"$line\""),
    );
    project.write("tools/code/a", "");
    let refused = [
        "https://u@denied.example/",
        "ftp://denied.example",
        "denied.example/a",
        r"https://a.example\@denied.example",
    ];
    let sites = refused.into_iter().chain([
        "fine.example:8080",
        "DENIED.example:80",
        "https://fine.example/@a",
    ]);
    project
        .server
        .script(sites.map(|site| call("desk__note", json!({"site": site, "old": "a"}))));
    project.server.script([
        call("desk__note", json!({"site": "a.example", "old": "tools"})),
        say("Done."),
    ]);
    project.harness("run -p Note", 3);
    let calls = project.read("calls");
    assert_eq!(
        (calls.lines().count(), calls.matches("fine.example").count()),
        (2, 2),
        "{calls}"
    );
}

#[test]
fn a_wrong_rule_names_its_line() {
    let project = Project::new("", []);
    project.write("config/app.ini", "");
    for (rule, problem) in [
        (
            "tools: {ask: http_request}",
            "policy.tools.ask: `http_request` names no tool.",
        ),
        (
            "deny: confg/**",
            "policy.deny: `confg/**` matches nothing in the workspace. Did you mean `config`?",
        ),
        (
            "deny: /etc/passwd",
            "policy.deny: `/etc/passwd` matches nothing",
        ),
        (
            "deny: config db",
            "policy.deny: `config db` matches nothing",
        ),
        (
            "arguments: {wirte_file: {path: a}}",
            "policy.arguments: `wirte_file` names no tool. Did you mean `write_file`?",
        ),
        (
            "arguments: {wirte_*: {path: a}}",
            "policy.arguments: `wirte_*` names no tool. Did you mean `write_file`?",
        ),
        (
            "arguments: {write_*: {pth: a}}",
            "policy.arguments.write_*: there is no argument `pth`. Did you mean `path`?",
        ),
        (
            "tools: {deny: [delete-file]}",
            "policy.tools.deny: `delete-file` names no tool. Did you mean `delete_file`?",
        ),
        (
            "tools: [RUN_COMMAND]",
            "policy.tools.allow: `RUN_COMMAND` names no tool.",
        ),
        (
            "read_only: src, config",
            "policy.read_only: write several as a list",
        ),
        (
            "commands: ls, cat",
            "policy.commands.allow: `ls, cat` is not a rule; write several as a list",
        ),
        (
            "commands: {deny: 'rm, curl'}",
            "policy.commands.deny: write several as a list",
        ),
        ("delete: ask", "policy.delete: `ask` would name a file"),
        (
            "delete: {ask: ['[']}",
            "policy.delete.ask: `[` is not a glob",
        ),
        (
            "arguments: {git_commit: {message: '(a'}}",
            "policy.arguments.git_commit.message: regex parse error",
        ),
        (
            "arguments: {git_commit: {message: ''}}",
            "policy.arguments.git_commit.message: the pattern is empty",
        ),
    ] {
        project.settings(&format!("policy:\n  {rule}"));
        project
            .harness("run task.yaml", 2)
            .says(&format!("harness.yaml:7: {problem}"));
    }
}

#[test]
fn several_names_without_a_list_are_refused_wherever_they_would_guard_nothing() {
    let project = Project::new("", []);
    for settings in [
        "secrets: A, B",
        "sandbox:\n  protect: a, b",
        "rules:\n  files: a.md, b.md",
    ] {
        project.settings(settings);
        project
            .harness("run task.yaml", 2)
            .says("write several as a list");
    }
}

#[test]
fn a_rule_that_may_be_for_what_is_yet_to_come_gets_at_most_a_warning() {
    let project = Project::new("", std::iter::repeat_with(|| say("Done.")).take(8));
    project.write("config/app.ini", "");
    project.write(".venv/pyvenv.cfg", "");
    project.write("var/log/dev.log", "");
    for (rule, warning) in [
        ("tools: {deny: [git_push, DELETE_FILE]}", None),
        (
            "deny: [{optional: .env}, /var/log/**, CONFIG, '*.pem']",
            None,
        ),
        (
            "tools: {deny: ['*__delete*']}",
            Some("policy.tools.deny: `*__delete*` names no tool."),
        ),
    ] {
        project.settings(&format!("policy:\n  {rule}"));
        let ran = project.harness("run -p Work", 3);
        assert_eq!(
            ran.err.contains("harness.yaml:7: policy"),
            warning.is_some(),
            "{}",
            ran.err
        );
        ran.says(warning.unwrap_or_default());
    }
    project.settings("");
    project.write("AGENTS.md", "---\npolcy: {deny: config}\n---\n");
    project
        .harness("run -p Work", 3)
        .says("warning: AGENTS.md:2");
    for (setup, start) in [
        ("mkdir -p .$PWD", "$(pwd -P)"),
        ("ln -s $PWD $TMPDIR/link", "$TMPDIR/link"),
    ] {
        project.settings("");
        let rule = format!(r#"printf 'policy: {{deny: %s/config}}' "{start}" >> harness.yaml"#);
        project
            .sh(&format!("{setup} && {rule} && harness run -p Work"))
            .exits(2)
            .says("is an absolute path");
    }
}
