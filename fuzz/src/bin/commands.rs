//! Command lines under rules. Lines are only judged, never run.
#![no_main]

use std::sync::LazyLock;

use harness_core::{Context, Decision, Policy, testing, tool::Target};
use harness_fuzz::{context, fields, pick};
use harness_tools::Rules;

/// Ways to write a line that runs `@`. In `%` the line is in single quotes, and in `^` in double ones.
#[rustfmt::skip]
const AROUND: &[&str] = &[
    "@; ls", "ls && @", "ls || @", "ls | @", "ls & @", "ls\n@", "( @ )", "{ @; }", "echo $( @ )", "echo \"$( @ )\"",
    "A=$( @ )", "cat <( @ )", "ls > >( @ )", "ls >$( @ )", "cat <<<$( @ )", "if @; then ls; fi", "while ls; do @; done",
    "ls # '\n@", "ls \\\n; @", "cat <<E\n'\nE\n@", "cat <<-'F'\n\"\n\tF\n@", "cat <<E; @\nE\nls", "echo '#' \\'; @",
    "cat <<E $( @ )\nE\nls", "cat <<E\n$( @ )\nE\nls", "echo ${A:-$( @ )}", "echo a#b; @", "echo $#; @", "ls 2>&1; @",
    "ls >&-; @", "echo $(cat <<E\nE)\n@\nE\n)", "cat <<E $(ls\n@\nE\n)\nE\nls", "echo $(cat <<E)\n@\nE\nls", "ls |& @",
    "echo \"\\\\\"; @", "echo $\"a\"; @", "f() { @; }; f", "case a in a) @;; esac", "sh -c %", "bash -ec %",
    "bash -o pipefail -c ^", "sh -c -- ^", "eval %", "eval ^", "env sh -c %", "su -c %", "flock a -c ^", "watch %",
    "echo % | sh", "sh <<< %", "xargs sh -c %", "find . -exec sh -c % \\;", "trap % EXIT",
];
/// What may stand before a program's name.
#[rustfmt::skip]
const BEFORE: &[&str] = &[
    "", "A=1", "A+=1", "!", "time", "time -p", "env", "env -i A=1", "env -u A", "sudo -u a", "command", "exec", "nohup",
    "nice -n 1", "timeout 1", "xargs", "xargs -n 1", "uv run", "npm exec", ">a", "2>a", "<a", "&>a", "2>&1", "\\\n",
    "A='a b'", "A=\"a b\"", "A=a\\ b", "{a}>a", "A[0]=1", "<>a", ">|a", "stdbuf -o0", "<&-", "ls &>a", "/usr/bin/env",
];
#[rustfmt::skip]
const PUSHES: &[&str] = &[
    "git push", "git\tpush", "g'i't pu\"s\"h", "\\git p\\ush", "gi\\\nt push", "/usr/bin/git push", "git -C a push",
    "git >a push", "git 2>&1 push", "git $A", "git pus?", "git p*", "git {push,a}", "git ''push", "git $'push'",
    "git [p]ush", "git $\"push\"", "${G} push", "{git,push}", "gi? push",
];

static CX: LazyLock<Context> = LazyLock::new(|| context(testing::builder()));
static DENY: LazyLock<Rules> = LazyLock::new(|| {
    Rules::builder()
        .deny_commands(["git push"])
        .build()
        .unwrap()
});
static BOTH: LazyLock<Rules> = LazyLock::new(|| {
    Rules::builder()
        .deny_commands(["git push"])
        .allow_commands(["ls", "echo", "cat", "git"])
        .build()
        .unwrap()
});

fn decide(rules: &Rules, line: &str) -> Decision {
    rules.judge(&Target::Command(line.into()), &CX)
}

/// A line that surely holds a push.
fn pushing(choices: &[u8]) -> String {
    let mut line =
        format!("{} {}", pick(BEFORE, choices, 0), pick(PUSHES, choices, 1)).replace("<&- ", "<&-");
    for at in 2..choices.len().min(6) {
        let double = line
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('$', "\\$");
        line = match pick(AROUND, choices, at) {
            // A second line would be the document's.
            "cat <<E; @\nE\nls" if line.contains('\n') => continue,
            around if around.contains('@') => around.replace('@', &line),
            around if around.contains('%') => {
                around.replace('%', &format!("'{}'", line.replace('\'', "'\\''")))
            }
            around => around.replace('^', &format!("\"{double}\"")),
        };
        // One here-document would end another of the same name.
        line = line
            .replace("<<E", &format!("<<X{at}"))
            .replace("\nE", &format!("\nX{at}"));
    }
    line
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [text, choices] = fields(input);
    let text = String::from_utf8_lossy(text);
    let objects = |line: &str| {
        for rules in [&DENY, &BOTH] {
            assert!(
                matches!(decide(rules, line), Decision::Deny(_) | Decision::Ask(_)),
                "a push passes in {line:?}"
            );
        }
    };
    objects(&pushing(choices));
    objects(&format!("git push\n{text}"));

    // An allow list never lifts a denial, and quoted text is only text.
    assert_eq!(
        matches!(decide(&DENY, &text), Decision::Deny(_)),
        matches!(decide(&BOTH, &text), Decision::Deny(_))
    );
    let quoted = format!("'{}'", text.replace('\'', "'\\''"));
    assert_eq!(
        decide(&BOTH, &format!("echo {quoted}")),
        Decision::Allow,
        "{quoted:?}"
    );
    objects(&format!("echo {quoted}; git push"));

    if let Ok(rules) = Rules::builder().deny_commands([&*text]).build() {
        decide(&rules, &text);
    }
});
