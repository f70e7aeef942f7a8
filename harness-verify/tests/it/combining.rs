//! The ladder, groups and gates.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use harness_core::{
    Answer, Builder, Harness, Risk, Status, Verdict, json,
    model::Reply,
    store::MemoryStore,
    testing::{self, Kit, Scripted},
    tool,
    tool::Failure,
};
use harness_verify::{
    Approval, Check, Draft, Gate,
    Outcome::{self, *},
    Page, all_of, any_of, check,
    testing::verify,
};

use crate::{
    support::*,
    web::{PAGE, Site},
};

fn always(outcome: Outcome) -> Check {
    let verdict = move |(): ()| async move {
        let mut verdict = Verdict::pass("as told");
        verdict.outcome = outcome;
        verdict
    };
    Check::new(check(verdict), format!("{outcome:?}"))
}

#[tokio::test]
async fn groups_never_take_doubt_for_a_pass() {
    for (parts, all, any) in [
        ([Pass, Pass], Pass, Pass),
        ([Pass, Fail], Fail, Pass),
        ([Inconclusive, Pass], Inconclusive, Pass),
        ([Inconclusive, Fail], Fail, Fail),
        ([Inconclusive, Inconclusive], Inconclusive, Inconclusive),
        ([Waiting, Fail], Fail, Waiting),
    ] {
        verify(all_of(parts.map(always)), "group").await.assert(all);
        verify(any_of(parts.map(always)), "group").await.assert(any);
    }
}

#[tokio::test(start_paused = true)]
async fn a_part_that_hangs_is_cut_off_at_its_own_timeout() {
    let hangs = || {
        Check::new(
            check(|(): ()| std::future::pending::<bool>()).timeout(Duration::from_secs(5)),
            "hangs",
        )
    };
    verify(any_of([hangs(), always(Pass)]), "group")
        .await
        .assert(Pass);
    verify(all_of([hangs(), always(Pass)]), "group")
        .await
        .says(Inconclusive, "hangs: the check did not finish within 5s");
}

#[tokio::test]
async fn a_costly_rung_never_runs_while_a_cheaper_one_fails() {
    for done_when in [
        "[{run: touch ran}, {json: a.json}]",
        "{all: [{run: touch ran}, {any: [{json: a.json}, {json: b.json}]}]}",
    ] {
        let receipt = run(&[], done_when, []).await;
        refuted(&receipt, "a.json does not exist");
        assert_eq!(receipt.changed(), []);
        verified(&run(&[], done_when, [write("a.json", "{}")]).await);
    }
    assert!(refusal("{any: []}").contains("at least one"));
    assert!(refusal("{any: [{rnu: make}]}").contains("no kind of check `rnu`"));
    assert!(refusal("{all: [{approval: legal}, {approval: design}]}").contains("only once"));
}

#[tokio::test]
async fn a_part_of_a_group_is_compared_with_its_own_start() {
    let steps = [
        write("src/lib.rs", FIXED),
        write("tests/shop.rs", "#[test]\nfn other() {}"),
    ];
    asks(
        &run(
            CRATE,
            "{any: [{json: absent.json}, {run: cargo test}]}",
            steps,
        )
        .await,
        "2 ran at the start",
    );
}

#[tokio::test]
async fn publish_is_refused_while_a_placeholder_remains() {
    let (root, published) = (
        folder(&[("post.md", "[TODO: the date]")]),
        Arc::new(AtomicUsize::new(0)),
    );
    let count = published.clone();
    let publish = tool("publish", "", move |(): ()| {
        std::future::ready(count.fetch_add(1, SeqCst))
    });
    let kit = Kit::new(
        agent(&root, &Scripted::default())
            .tool(publish)
            .hook(Gate::before("publish", Draft, ("draft", "*.md"))),
    )
    .await;

    let refused = kit.call("publish", "{}").await;
    assert!(
        refused.text.contains("post.md:1: [TODO: the date]") && refused.asked.is_none(),
        "{refused:?}"
    );
    kit.call("put", json!({"path": "post.md", "text": "Some day"}))
        .await;
    assert!(
        kit.call("publish", "{}")
            .await
            .text
            .contains("Only a person")
    );
    assert_eq!(published.load(SeqCst), 0);

    kit.call(
        "put",
        json!({"path": "post.md", "text": "[TODO: the date]"}),
    )
    .await;
    put(root.path(), "post.md", Some("1 May"));
    assert_eq!(
        (
            kit.call("publish", "{}").await.failure,
            published.load(SeqCst)
        ),
        (None, 1)
    );
}

#[tokio::test]
async fn published_means_fetched_and_checked() {
    let site = Site::at("127.0.0.1").await;
    let url = site.url.clone();
    let publish =
        tool("publish", "", move |(): ()| std::future::ready(url.clone())).risk(Risk::Reversible);
    let gate = Gate::after_with("publish", Page, |_, output| ("page", &output.text).into());
    let kit = Kit::new(testing::builder().tool(publish).hook(gate)).await;

    let called = kit.call("publish", "{}").await;
    assert!(
        called.failure == Some(Failure::CheckFailed) && called.text.contains("answers 404"),
        "{called:?}"
    );
    site.set("200 OK", PAGE);
    let called = kit.call("publish", "{}").await;
    assert!(
        called.failure.is_none() && called.text.contains("Checked: "),
        "{called:?}"
    );
}

#[tokio::test]
async fn a_gate_stays_shut_on_doubt_and_can_ask_a_person() {
    let send = || tool("send", "", |(): ()| async { "sent" }).risk(Risk::Reversible);
    let kit = Kit::new(testing::builder().tool(send()).hook(Gate::before(
        "send",
        always(Inconclusive),
        "doubt",
    )))
    .await;
    assert!(
        kit.call("send", "{}")
            .await
            .text
            .contains("could not be checked")
    );

    let model = Scripted::new([Reply::call("send", json!({})), done()]);
    let harness = harness_core::Harness::builder(model.clone())
        .tool(send())
        .hook(Gate::before("send", Approval, "approval"))
        .build()
        .unwrap();
    let waiting = harness.run("Send it").await.unwrap();
    harness
        .answer(waiting.run(), waiting.waiting_for()[0].id, Answer::Approve)
        .await
        .unwrap();
    assert_eq!(
        harness.resume(waiting.run()).await.unwrap().status(),
        Status::Unverified
    );
    assert_eq!(model.requests()[1].last_text(), "sent");
}

#[tokio::test(start_paused = true)]
async fn a_check_before_a_call_may_take_longer_than_the_tool() {
    let minutes = |count: u64| std::time::Duration::from_secs(60 * count);
    let send = tool("send", "", |(): ()| async { "sent" })
        .risk(Risk::Reversible)
        .timeout(minutes(1));
    let slow = harness_core::verify::check(move |(): ()| async move {
        tokio::time::sleep(minutes(5)).await;
        true
    });
    let kit = Kit::new(
        testing::builder()
            .tool(send)
            .hook(Gate::before("send", slow, "slow")),
    )
    .await;
    assert_eq!(kit.call("send", "{}").await.text, "sent");
}

#[test]
fn a_gate_on_a_misspelt_tool_is_refused() {
    let builder = testing::builder().tool(tool("publish", "", |(): ()| async {}));
    let error = builder
        .hook(Gate::before("pubilsh", Approval, "approval"))
        .build()
        .unwrap_err();
    assert!(
        error.to_string().contains("Did you mean `publish`?"),
        "{error}"
    );
}

#[test]
fn every_criterion_in_the_manual_is_accepted() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/verifiers.md"))
            .unwrap();
    let blocks = manual
        .split("```yaml")
        .skip(1)
        .filter_map(|rest| rest.split("```").next());
    let criteria: Vec<_> = blocks.flat_map(|block| contract(block).done_when).collect();
    assert!(criteria.len() > 10);
    for criterion in criteria {
        let (verifier, criterion) = bound(&json!(criterion).to_string());
        assert_eq!(verifier.plan(&criterion).err(), None, "{criterion:?}");
    }
}

#[tokio::test]
async fn an_answer_stays_with_its_gate_when_the_gates_change_places() {
    let (model, store) = (
        Scripted::new([Reply::call("send", "{}"), Reply::text("Sent.")]),
        MemoryStore::default(),
    );
    let gated = |teams: [&str; 2]| {
        let builder = Harness::builder(model.clone())
            .store(store.clone())
            .tool(tool("send", "", |(): ()| async {}));
        let gates = teams.map(|team| Gate::before("send", Approval, ("approval", team)));
        gates
            .into_iter()
            .fold(builder, Builder::hook)
            .build()
            .unwrap()
    };
    let first = gated(["Legal", "Sales"])
        .run("Send")
        .id("r")
        .await
        .unwrap()
        .waiting_for()[0]
        .clone();
    let reordered = gated(["Sales", "Legal"]);
    reordered
        .answer("r", first.id, Answer::Approve)
        .await
        .unwrap();
    let second = reordered.resume("r").await.unwrap().waiting_for()[0].clone();
    assert_eq!([first.reason, second.reason], ["Legal", "Sales"]);
}

#[tokio::test]
async fn a_gate_refuses_a_commit_or_push_that_leaves_out_work_which_its_check_would_see() {
    let root = folder(&[("app", "old"), ("notes", "old")]);
    let git = |args: &str| {
        let mut shell = std::process::Command::new("sh");
        assert!(
            shell
                .args(["-c", &format!("git {args}")])
                .current_dir(&root)
                .output()
                .unwrap()
                .status
                .success()
        );
    };
    git("init -b main && git config user.name a && git config user.email a@example.com");
    git(
        "add . && git commit -m start && git init --bare .git/remote && git remote add origin .git/remote",
    );
    put(root.path(), "notes", Some("a person's uncommitted edit"));
    let gate = |tool| {
        Gate::before(
            tool,
            harness_verify::Command::default(),
            ("run", "test -e helper"),
        )
    };
    let builder = agent(&root, &Scripted::default()).tools(harness_tools::git::tools());
    let kit = Kit::new(builder.hook(gate("git_commit")).hook(gate("git_push"))).await;
    for path in ["app", "helper"] {
        kit.call("put", json!({"path": path, "text": "new"})).await;
    }
    for (tool, args) in [
        ("git_commit", json!({"message": "a", "paths": ["app"]})),
        ("git_push", json!({"branch": "main"})),
    ] {
        let refused = kit.call(tool, args).await;
        assert!(
            refused.text.contains("leaves out") && refused.text.ends_with("helper"),
            "{refused:?}"
        );
    }
    let whole = kit
        .call(
            "git_commit",
            json!({"message": "a", "paths": ["app", "helper"]}),
        )
        .await;
    assert_eq!(whole.failure, None, "{whole:?}");
}
