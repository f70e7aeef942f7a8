use harness_core::{
    BoxError, Context, Contract, Criterion, Harness, Prompt, Risk, Status, async_trait, check,
    json,
    source::{ContextSource, Excerpt},
    store::MemoryStore,
    testing::{self, Scripted},
    tool,
};

use crate::support::*;

#[tokio::test]
async fn a_prompt_and_a_model_alone_send_nothing_else() {
    let model = Scripted::new(["Hi"]);
    let receipt = Harness::builder(model.clone())
        .build()
        .unwrap()
        .run("Say hi")
        .await
        .unwrap();
    let request = &model.requests()[0];
    assert_eq!(
        (
            &*request.instructions,
            request.tools.len(),
            &*request.last_text()
        ),
        ("", 0, "Say hi")
    );
    assert_eq!(
        (receipt.status(), receipt.answer()),
        (Status::Unverified, Some("Hi"))
    );
}

#[tokio::test]
async fn instructions_add_up_and_built_in_prompts_can_be_replaced() {
    let model = Scripted::new([call("nope", 1), done()]);
    let harness = Harness::builder(model.clone())
        .tool(Log::default().tool("t", Risk::Read))
        .instructions("Harness.");
    let harness = harness
        .prompt(Prompt::Tools, "Własny.")
        .prompt(Prompt::UnknownTool, "Nie ma. {}")
        .build()
        .unwrap();
    harness.run("Go").instructions("Run.").await.unwrap();
    assert_eq!(
        model.requests()[0].instructions,
        "Własny.\n\nHarness.\n\nRun."
    );
    assert_eq!(told(&model, 1), "Nie ma. The tools are: `t`.");
}

#[tokio::test]
async fn a_source_of_context_is_asked_before_each_step() {
    struct EvenSteps;
    #[async_trait]
    impl ContextSource for EvenSteps {
        async fn provide(&self, cx: &Context) -> Result<Vec<Excerpt>, BoxError> {
            Ok(cx
                .step()
                .is_multiple_of(2)
                .then(|| Excerpt::new("rules", format!("at {}", cx.step())))
                .into_iter()
                .collect())
        }
    }
    let model = Scripted::new([call("t", 1), call("t", 2), done()]);
    let harness = Harness::builder(model.clone())
        .tool(Log::default().tool("t", Risk::Read))
        .source(EvenSteps);
    harness.build().unwrap().run("Go").await.unwrap();
    let texts: Vec<_> = model.requests()[2]
        .messages
        .iter()
        .map(|message| message.text().replace('\n', ""))
        .collect();
    let shown = |step| format!("<context source=\"rules\">at {step}</context>");
    assert_eq!(
        texts,
        [&shown(0), "Go", "", "did 1", "", "did 2", &shown(2)]
    );
}

#[test]
fn a_wrong_harness_says_what_is_wrong() {
    let log = Log::default();
    let twice = testing::builder()
        .tool(log.tool("t", Risk::Read))
        .tool(log.tool("t", Risk::Read));
    assert_has(
        twice.build().unwrap_err(),
        "tool `t`: another tool has this name",
    );
    assert_has(
        testing::builder()
            .tool(tool("t", "", |_: u64| async {}))
            .build()
            .unwrap_err(),
        "use a struct",
    );
}

#[tokio::test]
async fn a_wrong_contract_is_refused_before_anything_runs() {
    let harness = testing::builder().tool(Log::default().tool("refund", Risk::Read));
    let harness = harness
        .verifier("refunded", check(|_: Order| async { true }))
        .build()
        .unwrap();
    let cases = [
        (
            Contract::new("Go").image(harness_core::model::Image::new("image/tiff", b"x")),
            "images: send at most 20",
        ),
        (Contract::new(" "), "objective: it is empty"),
        (
            Contract::new("Go").approval_required("refnud"),
            "Did you mean `refund`?",
        ),
        (
            Contract::new("Go").done_when(("refundd", Order { id: 7 })),
            "Did you mean `refunded`?",
        ),
        (
            Contract::new("Go").done_when(("refunded", json!({"id": 7, "x": 1}))),
            "unknown field `x`",
        ),
        (
            Contract::new("Go").done_when(("refunded", json!({"id": "7"}))),
            "id: invalid type",
        ),
    ];
    for (contract, why) in cases {
        assert_has(harness.run(contract).await.unwrap_err(), why);
    }
    assert_eq!(harness.runs(Default::default()).await.unwrap(), []);
}

#[test]
fn a_contract_reads_the_same_from_code_json_and_yaml() {
    let tests = Criterion::new("run", "make test")
        .with("protect", ["tests/**"])
        .named("tests pass");
    let code = Contract::new("Fix")
        .input("a.rs")
        .constraint("Keep")
        .deliverable("A change");
    let code = json!(
        code.done_when(tests)
            .done_when("reviewed")
            .approval_required("delete_file")
    );
    let yaml = "objective: Fix\ninputs: [a.rs]\nconstraints: [Keep]\ndeliverable: A change\ndone_when:\n  \
        - name: tests pass\n    run: make test\n    protect: [tests/**]\n  - reviewed\napproval_required: [delete_file]\n";
    assert_eq!(json!(Contract::from_yaml(yaml).unwrap()), code);
    assert_eq!(json!(Contract::from_json(&code.to_string()).unwrap()), code);
}

#[tokio::test]
async fn resuming_with_a_part_missing_says_which() {
    let (store, files) = (MemoryStore::default(), Files::default());
    let build = |without: &str| {
        let mut builder = Harness::builder(tireless("t"))
            .store(store.clone())
            .tool(Log::default().tool("t", Risk::Read));
        if without != "verifier" {
            builder = builder.verifier("ok", check(|(): ()| async { true }));
        }
        if without == "workspace" {
            builder
        } else {
            builder.workspace(files.clone())
        }
        .build()
        .unwrap()
    };
    build("")
        .run(Contract::new("Go").done_when("ok"))
        .id("r")
        .await
        .unwrap();
    let before = build("").journal("r").await.unwrap();
    for (part, why) in [
        ("verifier", "needs the verifier `ok`"),
        ("workspace", "has none"),
    ] {
        assert_has(build(part).resume("r").await.unwrap_err(), why);
        assert_has(build(part).send("r", "Hi").await.unwrap_err(), why);
    }
    assert_eq!(build("").journal("r").await.unwrap(), before);
}

#[tokio::test]
async fn each_run_can_have_its_own_workspace() {
    let roots = [Files::default(), Files::default()];
    roots[1].set("name", "second");
    let read = harness_core::tool_with("t", "", |(): (), cx: Context| async move {
        cx.workspace_as::<Files>()
            .and_then(|files| files.get("name"))
            .unwrap_or_default()
    });
    let harness = testing::builder()
        .tool(read)
        .workspace_for(move |_, tenant: usize| Ok(roots[tenant].clone()));
    let kit = testing::Kit::of(harness.build().unwrap().run("Go").caller(1)).await;
    assert_eq!(kit.call("t", "{}").await.text, "second");
}

#[tokio::test]
async fn notes_are_added_to_a_tools_description_and_masked() {
    let model = Scripted::new([done()]);
    let find = tool("find", "Finds an order.", |(): ()| async {});
    let builder = Harness::builder(model.clone())
        .amend_tool("find", "Ids are numbers.")
        .tool(find);
    let builder = builder
        .amend_tool("find", "Not hunter2.")
        .amend_tool("absent", "Unseen.")
        .secrets(["hunter2"]);
    builder.build().unwrap().run("Go").await.unwrap();
    assert_eq!(
        crate::secrets::untagged(&model.requests()[0].tools[0].description),
        "Finds an order.\nIds are numbers.\nNot [secret hidden]."
    );
}

#[tokio::test]
async fn a_harness_without_a_model_says_so_if_it_is_asked_to_run() {
    let receipt = Harness::without_model()
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert!(
        receipt
            .stopped()
            .unwrap()
            .to_string()
            .contains("this harness has no model"),
        "{receipt}"
    );
}

#[tokio::test]
async fn events_are_summarized_as_printable_lines() {
    let model = Scripted::new([harness_core::model::Reply::call("shout", json!({})), done()]);
    let shout = tool("shout", "Shouts", |(): ()| async {
        "a\x1b[2J\ncheck  passed"
    })
    .risk(Risk::Read);
    let mut run = Harness::builder(model)
        .tool(shout)
        .build()
        .unwrap()
        .run("Go")
        .spawn()
        .await
        .unwrap();
    let mut lines = Vec::new();
    while let Some(event) = run.next_event().await {
        lines.extend(event.summary());
    }
    assert_eq!(
        lines,
        [
            "call   shout {}",
            "result a\\u{1b}[2J\n       check  passed"
        ]
    );
}
