//! Files that people write: each mistake is placed and explained, and how a file was saved does not matter.

use std::time::Duration;

use harness_core::{
    Contract, Harness, Limits, TimeSpan, check, document::Document, json, testing::Scripted,
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Command {
    run: String,
    #[serde(default)]
    protect: Vec<String>,
}

fn read(name: &str, bytes: impl AsRef<[u8]>) -> Result<Contract, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    Contract::from_file(folder.path().join(name)).map_err(|error| error.to_string())
}

async fn mistake(name: &str, text: &str) -> String {
    let passes = check(|command: Command| async move { command.run.len() > command.protect.len() });
    let harness = Harness::builder(Scripted::new(["Done."]))
        .verifier("run", passes)
        .build()
        .unwrap();
    let error = match read(name, text) {
        Ok(contract) => harness.run(contract).await.expect_err(text).to_string(),
        Err(error) => error,
    };
    error[error.find(name).unwrap()..].to_owned()
}

async fn assert_mistakes(name: &str, cases: &[(&str, &str, &str)]) {
    for (text, place, advice) in cases {
        for text in [
            text.to_string(),
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
        ] {
            let error = mistake(name, &text).await;
            assert!(
                error.starts_with(&format!("{name}:{place}")) && error.contains(advice),
                "{text:?} gave {error}"
            );
        }
    }
}

#[tokio::test]
async fn a_yaml_mistake_names_its_line_its_field_and_the_way_out() {
    let cases = [
        (
            "objective: a\nconstraint: [x]\n",
            "2: constraint:",
            "Did you mean `constraints`?",
        ),
        (
            "objective: a\n\ndone-when: x\n",
            "3: done-when:",
            "Did you mean `done_when`?",
        ),
        ("objective: Fix: it\n", "1:", "needs quotes"),
        (
            "objective: a\ninputs: [*.rs]\n",
            "2: inputs:",
            "starts with `*`",
        ),
        (
            "objective: a\nconstraints:\n  - ok\n  - Rule: keep\n",
            "4: constraints[1]:",
            "needs quotes",
        ),
        ("objective: a\ninputs: 2024\n", "2: inputs:", "Put quotes"),
        ("objective: a\nobjective: b\n", "2:", "duplicate"),
        ("objective: a\ndone_when:\n\t- x\n", "3:", "tabs"),
        ("inputs: [a]\n", "1:", "missing field `objective`"),
        ("# objective\nobjective: ' '\n", "2: objective:", "empty"),
        ("Fix the bug\n", "1:", "keys with values"),
        ("```yaml\nobjective: a\n```\n", "1:", "Markdown fence"),
        ("# nothing yet\n", " the file", "empty"),
        (
            "objective: a\napproval_required:\n  # send\n  - escalate\n  - send\n",
            "5: approval_required:",
            "no tool",
        ),
    ];
    assert_mistakes("task.yaml", &cases).await;
}

#[tokio::test]
async fn a_mistake_in_a_check_is_placed_in_that_check_though_others_use_the_same_words() {
    let start = "objective: run protect done_when protct\ndone_when:\n  - run: a\n    protect: [protct, rnu]\n";
    let cases = [
        (
            &*format!("{start}  - name: é\n    run: b\n\n    protct: [b]\n"),
            "8: done_when[1]:",
            "mean `protect`?",
        ),
        (
            &format!("{start}  - name: x\n    rnu: b\n"),
            "6: done_when[1]:",
            "Did you mean `run`?",
        ),
        (
            &format!("{start}  - run: b\n    protect: 5\n"),
            "6: done_when[1]: protect:",
            "expected a sequence",
        ),
        (
            &format!("{start}  - ''\n  - x\n"),
            "5: done_when[1]:",
            "empty",
        ),
        (
            "objective: a\ndone_when:\n  run: b\n  protct: x\n",
            "4: done_when[0]:",
            "Did you mean `protect`?",
        ),
    ];
    assert_mistakes("task.yaml", &cases).await;
}

#[tokio::test]
async fn text_that_yaml_would_silently_drop_is_refused() {
    let cases = [
        (
            "objective: a\ndone_when:\n  - run: ! grep TODO src\n",
            "3:",
            "drops a `!`",
        ),
        (
            "objective: a\ndone_when:\n  - run:\u{a0}make\n",
            "3:",
            "no-break space",
        ),
        ("objective: !important fix\n", "1:", "drops a `!`"),
        (
            "inputs: é\nobjective: Fix bug #12 in the cart\n",
            "2:",
            "from ` #` on",
        ),
    ];
    assert_mistakes("task.yaml", &cases).await;
    let quoted = Contract::from_yaml(
        "objective: 'Fix #12' #1st try\ndeliverable: x # 2 lines\ninputs: [!!str 5]\n",
    );
    assert_eq!(quoted.unwrap().objective, "Fix #12");
}

#[tokio::test]
async fn a_json_mistake_names_its_line_its_field_and_the_way_out() {
    let cases = [
        (
            "{\n\"objective\": \"a\",\n\"input\": []\n}",
            "3: input:",
            "Did you mean `inputs`?",
        ),
        (
            "{\n// why\n\"objective\": \"a\"}",
            "2:",
            "JSON has no comments",
        ),
        ("{\"objective\": \"a\",\n}", "2:", "trailing comma"),
        ("[\"a\"]", "1:", "not a list"),
        (
            "{\"objective\": \"a\", \"done_when\": [{\"name\": \"a\",\n\"name\": \"b\"}]}",
            "2: done_when[0]:",
            "twice",
        ),
        (
            "{\"objective\": \"protct\",\n\"done_when\": [\n{\"run\": \"a\"},\n{\"run\": \"b\",\n\"protct\": []}\n]}",
            "5: done_when[1]:",
            "Did you mean `protect`?",
        ),
    ];
    assert_mistakes("task.json", &cases).await;
}

#[test]
fn a_contract_reads_the_same_however_it_was_saved() {
    let yaml = "objective: |\n  修复 купон\n  קופון\ninputs: [a]\ndone_when:\n  - run: make\n";
    let json =
        r#"{"objective": "修复 купон\nקופון\n", "inputs": "a", "done_when": {"run": "make"}}"#;
    let expected = Contract::new("修复 купон\nקופון\n")
        .input("a")
        .done_when(("run", "make"));
    let saved = [
        ("task.yaml", yaml.to_owned()),
        (
            "task.yml",
            format!("\u{feff}{}", yaml.replace('\n', "\r\n")),
        ),
        (
            "task.yaml",
            format!(
                "# ملاحظة\n---\n{}\n\n# end",
                yaml.replace("make", "make  # builds")
            ),
        ),
        ("TASK.JSON", format!("\u{feff}\r\n{json}\r\n")),
    ];
    for (name, text) in saved {
        let contract = read(name, &text).unwrap();
        let fields = |it: &Contract| {
            (
                it.objective.clone(),
                it.inputs.clone(),
                it.done_when.clone(),
            )
        };
        assert_eq!(fields(&contract), fields(&expected), "{text:?}");
    }
}

#[test]
fn a_check_with_a_blank_name_is_called_by_what_it_does() {
    for name in ["", "''"] {
        let contract = Contract::from_yaml(&format!(
            "objective: a\ndone_when:\n  name: {name}\n  run: make\n"
        ))
        .unwrap();
        assert_eq!(contract.done_when[0].name(), "run make");
    }
}

#[test]
fn a_file_that_is_not_text_too_large_or_too_deep_is_refused() {
    let utf16: Vec<u8> = "objective: a\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert!(
        read("task.yaml", utf16)
            .unwrap_err()
            .contains("save it as UTF-8")
    );
    assert!(
        read("task.yaml", format!("objective: {}", "a".repeat(1 << 20)))
            .unwrap_err()
            .contains("1 MiB")
    );
    let deep = format!(
        "{{\"objective\": \"a\", \"done_when\": {{\"run\": {}",
        "[".repeat(100_000)
    );
    for name in ["task.yaml", "task.json"] {
        assert!(read(name, &deep).unwrap_err().contains("limit"));
    }
}

#[test]
fn a_message_shows_no_key_and_steers_no_terminal() {
    let key = format!("ghp_{}", "a".repeat(36));
    let error = Document::new("limits.yaml", &format!("time: \"{key} \\e[2J\""))
        .parse::<Limits>()
        .unwrap_err();
    assert!(
        !error.to_string().contains(&key) && !error.to_string().contains('\x1b'),
        "{error}"
    );
}

#[test]
fn each_unit_of_time_is_read_in_each_of_its_spellings() {
    for (units, length) in [
        ("ms", Duration::from_millis(3)),
        ("s sec secs second seconds", Duration::from_secs(3)),
        ("m min mins minute minutes", Duration::from_mins(3)),
        ("h hr hrs hour hours", Duration::from_hours(3)),
        ("d day days", Duration::from_hours(3 * 24)),
        ("w week weeks", Duration::from_hours(3 * 24 * 7)),
    ] {
        for text in units
            .split(' ')
            .flat_map(|unit| [format!("3{unit}"), format!("3 {unit}")])
        {
            assert_eq!(text.parse(), Ok(TimeSpan(length)), "{text}");
        }
    }
    assert_eq!(
        "1d12h30m".parse(),
        Ok(TimeSpan(Duration::from_mins(36 * 60 + 30)))
    );
}

#[test]
fn lengths_of_time_are_read_as_people_write_them() {
    for (text, seconds) in [
        ("90", 90),
        ("90s", 90),
        ("1.5 min", 90),
        ("1H 30M", 5400),
        ("2 days", 172_800),
        ("1w", 604_800),
    ] {
        assert_eq!(text.parse(), Ok(TimeSpan(Duration::from_secs(seconds))));
    }
    let for_ever = json!(TimeSpan(Duration::MAX));
    assert_eq!(
        json!(serde_json::from_value::<TimeSpan>(for_ever.clone()).unwrap()),
        for_ever
    );
    for text in [
        "",
        "m",
        "-5",
        "-5m",
        "1:30",
        "1h30",
        "10 months",
        "inf",
        "NaN",
        "1,5h",
    ] {
        assert!(text.parse::<TimeSpan>().is_err(), "{text}");
    }
}
