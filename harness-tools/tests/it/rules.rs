//! Rules as policy.

use std::os::unix::fs::symlink;

use harness_core::{
    Context, Decision, Output, Risk, ToolError, ToolSpec, json,
    testing::Kit,
    tool::{Target, TypedTool},
};
use harness_tools::{
    Rules, Shell,
    rules::RuleSettings,
    shell::{SetupSettings, quote},
};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::scene::Scene;

fn word(decision: Decision) -> &'static str {
    match decision {
        Decision::Abstain => "abstain",
        Decision::Allow => "allow",
        Decision::Ask(_) => "ask",
        Decision::Deny(_) => "deny",
    }
}

async fn judges(
    scene: &Scene,
    rules: &RuleSettings,
    target: fn(String) -> Target,
    expected: &[(&str, &[&str])],
) {
    let kit = Kit::new(scene.builder(&[]).policy(rules.build().unwrap())).await;
    let mut wrong = Vec::new();
    for (answer, cases) in expected {
        for case in *cases {
            let given = word(kit.context().judge(&target(case.to_string())));
            wrong
                .extend((given != *answer).then(|| format!("{given} instead of {answer}: {case}")));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn no_spelling_of_a_path_gets_round_a_rule() {
    let scene = Scene::new(&[
        ("src/a", ""),
        ("docs/a", ""),
        ("log/a", ""),
        ("Cargo.toml", ""),
    ]);
    symlink("../docs", scene.at("src/link")).unwrap();
    symlink("../secrets/new", scene.at("src/dangling")).unwrap();
    let rules = Rules::builder()
        .write(["./src/", "/*.md"])
        .ask(["optional: config/**"])
        .deny(["optional: secrets", "*.pem"]);
    let (rules, absolute) = (
        rules
            .read_only(["optional: src/gen/**"])
            .append_only(["log"]),
        scene.at("docs/a"),
    );
    let denied = [
        "docs/a",
        "src/../docs/a",
        "src/link/a",
        "src/dangling",
        absolute.to_str().unwrap(),
        "../work2/src/a",
    ];
    let also = [
        "src//gen/./a",
        "src/GEN/a",
        "src/deep/a.pem",
        "log/a",
        "lib/src/a",
        "docs/a.md",
        "secrets/target/a",
    ];
    let free = [
        "src/a",
        "./src/new/b",
        "README.md",
        "target/debug/a",
        "docs/__pycache__/a.pyc",
        "log/new",
    ];
    let expected = [
        ("deny", &denied[..]),
        ("deny", &also),
        ("abstain", &free),
        ("ask", &["config/a"]),
    ];
    judges(&scene, &rules, Target::Write, &expected).await;
    judges(
        &scene,
        &rules,
        Target::Append,
        &[("abstain", &["log/a"]), ("deny", &["docs/a"])],
    )
    .await;
    judges(
        &scene,
        &rules,
        Target::Delete,
        &[
            ("abstain", &["src/link"]),
            ("deny", &["log/a", "src/link/a"]),
        ],
    )
    .await;
    let expected = [
        ("deny", &["secrets", "a/secrets/b", "src/dangling"][..]),
        ("abstain", &["", "docs/a", "config/a"]),
    ];
    judges(&scene, &rules, Target::Read, &expected).await;
}

#[tokio::test]
async fn a_directory_that_write_matches_stands_for_its_contents_unless_the_pattern_ends_in_a_star()
{
    let rules = Rules::builder().write(["ios/*.xcodeproj", "src/*"]);
    let expected = [
        ("abstain", &["ios/app.xcodeproj/project", "src/a"][..]),
        ("deny", &["src/ui/a"]),
    ];
    judges(&Scene::new(&[]), &rules, Target::Write, &expected).await;
}

#[tokio::test]
async fn a_compound_line_is_judged_part_by_part() {
    let rules = Rules::builder().allow_commands([
        "cargo test",
        "git status",
        "echo",
        "cat",
        "npm run test:*",
    ]);
    let allowed = [
        "cargo test --lib 2>&1 | cat",
        "git  'status' && echo \"a; b\" # ; rm",
        "(echo $HOME; echo $(git status)) >/dev/null",
        "if git status; then echo \\\n yes; fi",
        "cat <<'EOF'\n$(rm a)\nEOF\nnpm run test:unit",
    ];
    let hidden = [
        "cargo test && rm a",
        "cargo test; rm a",
        "cargo test\nrm a",
        "cargo test & rm a",
        "cargo test|rm a",
        "echo $(rm a)",
        "echo \"$(rm a)\"",
        "echo `rm a`",
        "cat <(rm a)",
        "echo >$(rm a)",
        "echo a#b; rm a",
        "cat <(echo)#b; rm a",
        "echo \\\n#'\nrm a\n#'",
        "echo \"$\\\n(rm a)\"",
        "cat <<EOF\n$(rm a)\nEOF",
        "cat <<EOF\nEOF\nrm a",
        "echo ${a:-$(rm a)}",
        "echo $'\\'' ; rm a #'",
        "cargo testify",
        "cargo publish",
        "./cargo test",
        "PATH=. cargo test",
        "cargo $WHAT",
        "$CARGO test",
        "echo 'open",
        "echo() { rm a; }",
        "for a in b; do echo; done",
        "echo $((1+1))",
    ];
    // In the sandbox these run, and with none they need approval.
    let unvouched = ["echo a >~/.profile", "cat <../a", "cd / && cargo test"];
    let expected = [
        ("allow", &allowed[..]),
        ("ask", &hidden),
        ("abstain", &unvouched),
    ];
    judges(&Scene::new(&[]), &rules, Target::Command, &expected).await;
}

#[tokio::test]
async fn a_denied_command_is_seen_through_its_disguises() {
    let rules = Rules::builder()
        .deny_commands(["git push", "rm -rf"])
        .ask_commands(["npm publish"]);
    let denied = [
        "git push",
        "ls; /usr/bin/git -C . push origin",
        "g'i't pu\\sh",
        "A=1 env B=2 timeout 5 git push",
        "bash -lc 'cd a && git push'",
        "bash -euo pipefail -c 'git push'",
        "eval git push",
        "echo $(git push)",
        "rm -fr a",
        "rm a -r -f",
        "find . -exec rm -rf {} +",
        "for a in b; do git push; done",
        "2>&1 git push",
        "{ git push; }",
        "git pu\\\nsh",
        "git \"pu\\\nsh\"",
        "! time git push",
        "echo \"$(ls # )\ngit push\n)\"",
        "a=($(git push))",
        "find . -exec sh -c ls {} + -exec git push {} +",
    ];
    let doubtful = [
        "git $A",
        "git {push,}",
        "git p*",
        "echo git push | sh",
        "$G push",
        "sh -c \"$A\"",
        "npm publish",
        "bash -o pipefail build.sh",
        "npx --call='git push'",
        "env -S 'git push'",
        "yarn exec 'git push'",
        "pnpm exec -c 'git push'",
        "flock lock -c 'git push'",
        "watch -n 5 'git push'",
        "echo git push | bash -euo pipefail",
        "echo git push | bash +x",
        "cat <<E $(ls\ngit push\nE\n)\nE",
        "cat <<E <(ls\ngit push\nE\n)\nE",
        "echo $(cat <<E)\ngit push\nE",
        "echo $(cat <<E\nE)\ngit push\nE\n)",
        "sh -c 'ls &>a git push'",
        "echo \\$'\\'; git push #'",
        "time -v git push",
        "echo \"$(cat <<'EOF'\ngit push (later)\nEOF\n)\"",
        "cat <<EOF >$(mktemp)\ngit push\nEOF",
    ];
    let free = [
        "git add *.rs",
        "echo git push",
        "rm -r a",
        "bash build.sh",
        "env A=1 git commit -m 'git push'",
        "[ -f a ] && ls $HOME",
        "cat >a <<EOF\ngit push\nEOF",
        "ls &>a 2>&- && ls",
    ];
    let expected = [
        ("deny", &denied[..]),
        ("ask", &doubtful),
        ("abstain", &free),
    ];
    judges(&Scene::new(&[]), &rules, Target::Command, &expected).await;
}

#[tokio::test]
async fn what_a_line_does_not_show_never_passes_a_rule_that_it_might_match() {
    let rules = Rules::builder().deny_commands([
        "git push",
        "rm -rf",
        "git reset --hard",
        "pip install",
        "kill -s",
    ]);
    let denied = [
        "ls | xargs git push",
        "ls | xargs -I{} sh -c 'git push {}'",
        "python3 -m pip install a",
        "pnpm exec git push",
        "sh -c \"git push $A\"",
    ];
    let doubtful = [
        "rm --rec --f a",
        "rm -r $F a",
        "rm -r$(echo f) a",
        "git reset --har",
        "kill --signal 9 1",
        "git -c alias.p=push p",
        "git pu{},sh}",
        "echo push | xargs git",
        "echo -rf a | xargs -n 2 rm",
        "echo git push | xargs env",
        "echo git | xargs -I% env % push",
        "echo git push | xargs -0 sh -c",
        "echo push | xargs -I @ sh -c 'git @'",
        "echo push | xargs --replace sh -c 'git {}'",
        "echo push | parallel git",
        "find push -exec git {} +",
        "find /usr/bin -name 'g*' -exec {} push \\;",
        "find . -exec sh -c 'git {}' \\;",
        "find . -exec \"$G\" push \\;",
        "find . \"$E\" \"$G\" push \\;",
        "find . $ARGS",
        "env $G push",
        "env A=$B ls",
        "env /usr/bin/g*t push",
        "sudo -u root \"$G\" push",
        "timeout 5 $(echo git) push",
        "flock lock \"$@\"",
        "uv run $G push",
        "source <(echo git push)",
        "echo git push | . /dev/stdin",
        "source $HOME/.cargo/env",
        "python3 -m pytest $ARGS",
        "timeout 60 cargo test $ARGS",
        "env PATH=\"$PATH:bin\" cargo test $ARGS",
        "find \"$D\" -name *.rs",
        "find src -exec git add {} +",
        "find . -name '*.o' -exec rm {} +",
        "ls | xargs -r -I{} cp {} {}.bak",
        "su me -c 'git push'",
        "find . -execdir rm -fR {} ;",
        "rm --recursive --force a",
        "rm -R --force a",
        "git 2>& -push",
        "<&-git push",
        "rm -Rf a",
    ];
    let free = [
        "rm -R a",
        "rm --force --verbose a",
        "git reset --help",
        "git ls-files -z | xargs -0 wc -l",
        "npm install git push",
        "find . -name '*.rs'",
        "timeout 60 cargo test",
        "uv run python -c 'print(1)'",
        "source .venv/bin/activate",
        "for f in *.rs; do wc -l \"$f\"; done",
    ];
    let expected = [
        ("deny", &denied[..]),
        ("ask", &doubtful),
        ("abstain", &free),
    ];
    judges(&Scene::new(&[]), &rules, Target::Command, &expected).await;
}

#[tokio::test]
async fn a_line_past_the_limits_is_asked_about() {
    let lines = [
        "$(".repeat(50_000),
        "( ".repeat(50_000),
        "eval ".repeat(20_000),
        "env ".repeat(20_000),
        "env eval ".repeat(120),
        "case a in a) ".repeat(60),
        format!("echo {}{}", "\"$(echo ".repeat(50), ")\"".repeat(50)),
        "echo 99999999999>a".into(),
        "cat <<'' ".into(),
        "<<$(\t>&}$(cat ".into(),
    ];
    let lines = lines.each_ref().map(String::as_str);
    judges(
        &Scene::new(&[]),
        &Rules::builder().deny_commands(["rm"]),
        Target::Command,
        &[("ask", &lines)],
    )
    .await;
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    /// Bash is the oracle: `mark` is a function that says when it has been run.
    #[test]
    fn a_line_that_runs_a_denied_program_never_passes(lines in prop::collection::vec(prop::collection::vec(prop::sample::select(vec![
        "mark", "mark", "echo", "echo ", " ", " ", ";", "\n", "&&", "|", "'", "\"", "\\", "$(", "(", ")", "#", "`", "{ ", "}",
        "<<E", "E", "<<<", "a=", "$", "! ", "eval ", "2>&1", "\\\n", "${", "''",
    ]), 1..10), 500)) {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let scene = Scene::new(&[]);
            let kit = Kit::new(scene.builder(&[]).policy(Rules::builder().deny_commands(["mark"]).build().unwrap())).await;
            let lines = lines.iter().map(|pieces| pieces.concat());
            let passed: Vec<_> = lines.filter(|line| kit.context().judge(&Target::Command(line.clone())) == Decision::Abstain).collect();
            let tries: String = passed.iter().map(|line| format!("(line={0}; eval {0}) &>/dev/null\n", quote(line))).collect();
            let script = format!("exec 9>&1; mark() {{ echo \"ran: $line\" >&9; }}\n{tries}line=control; mark");
            assert_eq!(crate::commands::run(&Shell::default(), &scene, &script).await.output, "ran: control\n");
        });
    }
}

#[tokio::test]
async fn hosts_and_branches_are_confined_to_their_lists() {
    let rules = Rules::builder()
        .allow_hosts(["*.Example.com", "[::1]"])
        .ask_hosts(["pay.example.com"]);
    let (scene, rules) = (
        Scene::new(&[]),
        rules
            .deny_hosts(["admin.example.com"])
            .allow_branches(["feature/*"]),
    );
    let expected = [
        (
            "abstain",
            &["api.example.com", "API.example.com.:8443", "[::1]"][..],
        ),
        ("ask", &["pay.example.com"]),
        (
            "deny",
            &[
                "Admin.example.com.",
                "example.com",
                "badexample.com",
                "a.example.com.test",
            ],
        ),
    ];
    judges(&scene, &rules, Target::Host, &expected).await;
    judges(
        &scene,
        &rules,
        Target::Branch,
        &[
            ("abstain", &["feature/a/b"]),
            ("deny", &["main", "my/feature/a"]),
        ],
    )
    .await;
    let in_full = Rules::builder().deny_branches(["refs/heads/main"]);
    judges(
        &scene,
        &in_full,
        Target::Branch,
        &[("abstain", &["feature/a"]), ("deny", &["main"])],
    )
    .await;
}

struct Deploy(&'static str, Risk);

impl TypedTool for Deploy {
    type Args = serde_json::Map<String, serde_json::Value>;

    fn spec(&self) -> ToolSpec {
        ToolSpec::new(self.0, "", json!({"type": "object"})).risk(self.1)
    }

    fn targets(&self, _: Self::Args, _: &Context) -> Vec<Target> {
        vec![
            Target::Write("site/a".into()),
            Target::Command("make".into()),
            Target::Host("example.com".into()),
        ]
    }

    async fn call(&self, _: Self::Args, _: &Context) -> Result<Output, ToolError> {
        Ok(Output::default())
    }
}

#[tokio::test]
async fn only_a_rule_that_names_a_tool_loosens_its_risk() {
    let within = || {
        Rules::builder()
            .write(["site"])
            .allow_commands(["make"])
            .allow_hosts(["example.com"])
    };
    for (rules, expected) in [
        (within(), ["ask", "deny", "allow"]),
        (within().ask(["optional: site"]), ["ask", "deny", "allow"]),
        (
            within()
                .allow_tools(["deploy"])
                .ask_tools(["wipe"])
                .deny_tools(["run_*"]),
            ["allow", "ask", "deny"],
        ),
        (
            within().allow_tools(["*"]).read_only(["optional: site"]),
            ["deny", "deny", "allow"],
        ),
    ] {
        let scene = Scene::new(&[]);
        let builder = scene
            .builder(&[])
            .tool(Deploy("deploy", Risk::External))
            .tool(Deploy("wipe", Risk::Irreversible));
        let kit = Kit::new(
            builder
                .tool(Shell::default().unconfined().tool())
                .policy(rules.build().unwrap()),
        )
        .await;
        let command = kit.decide("run_command", json!({"command": "make"})).await;
        assert_eq!(
            [
                kit.decide("deploy", "{}").await,
                kit.decide("wipe", "{}").await,
                command
            ]
            .map(word),
            expected
        );
    }
}

#[test]
fn settings_take_short_forms_and_name_a_wrong_rule() {
    let read = |value| serde_json::from_value::<RuleSettings>(value);
    let short = read(
        json!({"write": "src/**", "branches": ["feature/*"], "hosts": null, "commands": {"deny": "rm"}}),
    );
    assert_eq!(
        short.unwrap(),
        Rules::builder()
            .write(["src/**"])
            .allow_branches(["feature/*"])
            .deny_commands(["rm"])
    );
    assert!(
        read(json!({"commands": {"alow": []}}))
            .unwrap_err()
            .to_string()
            .contains("unknown field `alow`")
    );
    for setup in [json!("make"), json!(["make"]), json!({"run": "make"})] {
        assert_eq!(
            serde_json::from_value::<SetupSettings>(setup).unwrap(),
            ["make"].into()
        );
    }
    for (wrong, field) in [
        (json!({"deny": "src/[a"}), "policy.deny: `src/[a`"),
        (
            json!({"write": "*.py"}),
            "write `/*.py` for the root only, or `**/*.py` for any depth",
        ),
        (json!({"read_only": "src\\gen"}), "policy.read_only"),
        (json!({"deny": "~/.ssh"}), "policy.deny"),
        (
            json!({"commands": {"deny": "curl | sh"}}),
            "policy.commands.deny",
        ),
        (
            json!({"hosts": "https://example.com"}),
            "policy.hosts.allow",
        ),
        (
            json!({"branches": {"deny": ["main, master"]}}),
            "policy.branches.deny",
        ),
    ] {
        let error = read(wrong).unwrap().build().unwrap_err().to_string();
        assert!(error.contains(field), "{error}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_name_that_is_not_utf8_does_not_take_a_file_out_of_its_folders_rule() {
    let scene = Scene::new(&[("clés/a.md", "hunter1")]);
    scene.sh(r"echo hunter2 >clés/$(printf 'caf\351').txt");
    let rules = Rules::builder().deny(["clés/*.txt"]).build().unwrap();
    let kit = Kit::new(scene.builder(&[]).policy(rules)).await;
    let found = kit.call("search", json!({"pattern": "hunter"})).await.text;
    assert!(
        found.contains("hunter1") && !found.contains("hunter2"),
        "{found}"
    );
}

#[test]
fn a_path_set_starts_at_the_root_unless_it_is_a_bare_wildcard() {
    let paths = ["a.py", "src/b.py", "src/ui/c.py", "lib/src/d", "e.py/f"];
    for (pattern, expected) in [
        ("*.py", "a.py src/b.py src/ui/c.py e.py/f"),
        ("src/*", "src/b.py src/ui/c.py"),
        ("/*.py", "a.py e.py/f"),
        ("src/*.py", "src/b.py"),
        ("src", "src/b.py src/ui/c.py"),
        ("optional: ./src/", "src/b.py src/ui/c.py"),
        ("SRC", ""),
    ] {
        let set = harness_tools::PathSet::new([pattern]).unwrap();
        assert_eq!(
            paths
                .into_iter()
                .filter(|path| set.matches(path))
                .collect::<Vec<_>>()
                .join(" "),
            expected
        );
    }
}
