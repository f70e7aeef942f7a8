//! The briefing, and starting afresh.

use futures::StreamExt;
use harness_core::{
    Answer, Builder, Context, Contract, Harness, Limits, Live, Pending, Prompt, Risk, Status, Stop,
    Verdict, check,
    journal::Event,
    json,
    model::Reply,
    testing::Scripted,
    tool,
    tool::Undo,
    tool_with,
    verify::Rung,
    workspace::{Author, Overlap},
};

use crate::{disk::Disk, support::*};

/// Its check passes when `main` says "fixed", and `part` passes when that file exists.
fn fixer(files: &Files, model: &Scripted) -> Builder {
    let (main, part) = (files.clone(), files.clone());
    let fixed = check(move |(): ()| {
        let found = main.get("main").unwrap_or_default();
        async move {
            if found == "fixed" {
                Verdict::pass("ok")
            } else {
                Verdict::fail(format!("found {found:?}"))
            }
        }
    });
    let part = check(move |(): ()| std::future::ready(part.get("part").is_some()));
    let builder = Harness::builder(model.clone())
        .workspace(files.clone())
        .tool(files.tool());
    builder
        .verifier("fixed", fixed)
        .verifier("part", part)
        .tool(Log::default().tool("look", Risk::Read))
}

fn contract() -> Contract {
    Contract::new("Fix it").done_when("fixed").fresh_starts(2)
}

fn stuck() -> Vec<Reply> {
    vec![write("junk", "x"), write("main", "wrong"), done(), done()]
}

fn then_fixed(replies: Vec<Reply>) -> Scripted {
    Scripted::new(replies.into_iter().chain([write("main", "fixed"), done()]))
}

fn lessons(model: &Scripted) -> usize {
    model
        .requests()
        .iter()
        .filter(|request| request.last_text().starts_with("An earlier attempt"))
        .count()
}

#[tokio::test]
async fn a_repair_that_leads_to_a_known_failure_is_undone_and_leaves_only_a_lesson() {
    let (files, model) = (Files::default(), then_fixed(stuck()));
    files.set("theirs", "kept");
    let harness = fixer(&files, &model).build().unwrap();
    let receipt = harness.run(contract()).id("r").await.unwrap();
    assert_eq!(
        (
            receipt.status(),
            receipt.changed().len(),
            receipt.usage().steps
        ),
        (Status::Verified, 1, 6)
    );
    assert_eq!(
        (files.get("junk"), files.get("theirs").as_deref()),
        (None, Some("kept"))
    );
    assert_eq!(model.requests()[4].messages.len(), 3);
    assert!(
        !told(&model, 0).contains("cause"),
        "a new task need not be a bug"
    );
    assert_has(told(&model, 3), "then call a tool to repair it");
    assert_has(told(&model, 4), "\"text\":\"wrong\"}\n\nIt was undone");
    assert_eq!(
        harness
            .replay(&harness.journal("r").await.unwrap())
            .await
            .unwrap(),
        None
    );
}

#[tokio::test]
async fn a_run_that_dies_before_the_files_are_back_puts_them_back_when_resumed() {
    let (files, model) = (Files::default(), then_fixed(stuck()));
    let disk = Disk::default();
    fixer(&files, &model)
        .store(disk.clone())
        .build()
        .unwrap()
        .run(contract())
        .id("r")
        .await
        .unwrap();
    let store = disk
        .cut_after(|event| {
            matches!(
                event,
                Event::FeedbackSent {
                    prompt: Prompt::FreshStart,
                    ..
                }
            )
        })
        .await;
    files.set("junk", "x");
    files.set("main", "wrong");

    let model = then_fixed(Vec::new());
    let receipt = fixer(&files, &model)
        .store(store)
        .build()
        .unwrap()
        .resume("r")
        .await
        .unwrap();
    assert_eq!(
        (receipt.status(), files.get("junk"), lessons(&model)),
        (Status::Verified, None, 1)
    );
}

#[tokio::test]
async fn a_loop_starts_afresh_twice_and_is_then_stopped() {
    let model = Scripted::from_fn(|_, _| Ok(write("main", "wrong")));
    let receipt = fixer(&Files::default(), &model)
        .build()
        .unwrap()
        .run(contract())
        .await
        .unwrap();
    assert_eq!(
        (receipt.stopped(), lessons(&model), receipt.usage().steps),
        (Some(&Stop::Loop), 2, 3 + 3 + 5)
    );
    assert_eq!(
        model.requests()[6].messages.len(),
        4,
        "the environment, the task and both lessons"
    );
}

#[tokio::test]
async fn a_loop_over_work_that_passes_is_told_so_and_keeps_the_work() {
    let model = Scripted::new([
        write("main", "fixed"),
        call("look", 1),
        call("look", 1),
        call("look", 1),
        done(),
    ]);
    let receipt = fixer(&Files::default(), &model)
        .build()
        .unwrap()
        .run(contract())
        .await
        .unwrap();
    assert_has(told(&model, 4), "the checks already pass");
    assert_eq!(receipt.status(), Status::Verified);
}

#[tokio::test]
async fn work_is_kept_when_going_back_would_lose_something_or_could_not_take_it_back() {
    let after = |first: Vec<Reply>| [first, stuck()].concat();
    let cases = [
        (
            "not asked for",
            Contract::new("Fix it").done_when("fixed"),
            stuck(),
        ),
        (
            "new failures",
            contract(),
            vec![write("junk", "x"), done(), write("main", "nearer"), done()],
        ),
        (
            "a criterion met",
            contract().done_when("part"),
            after(vec![write("part", "x")]),
        ),
        (
            "a long attempt",
            contract(),
            after((1..10).map(|id| call("look", id)).collect()),
        ),
        (
            "an effect outside the files",
            contract(),
            after(vec![call("book", 1)]),
        ),
        (
            "a tool's own note",
            contract(),
            after(vec![Reply::call("note", json!({}))]),
        ),
        (
            "someone else's edit",
            contract(),
            after(vec![Reply::call("meddle", json!({}))]),
        ),
    ];
    for (why, contract, replies) in cases {
        let (files, model) = (Files::default(), then_fixed(replies));
        let theirs = files.clone();
        let note = tool_with("note", "", |(): (), cx: Context| async move {
            cx.set_note("count", 1.into())
        });
        let meddle = tool_with("meddle", "", move |(): (), _: Context| {
            theirs.set("theirs", "x");
            async {}
        });
        let builder = fixer(&files, &model).tool(Log::default().tool("book", Risk::Reversible));
        let harness = builder
            .tool(note.risk(Risk::Read))
            .tool(meddle.risk(Risk::Read))
            .build()
            .unwrap();
        harness
            .run(contract)
            .await
            .unwrap_or_else(|error| panic!("{why}: {error}"));
        assert_eq!(
            (lessons(&model), files.get("junk").is_some()),
            (0, true),
            "{why}"
        );
    }
}

#[tokio::test]
async fn each_attempt_has_its_own_count_of_steps_and_forgets_what_the_last_one_saw() {
    let looks = || [(1..7).map(|id| call("see", id)).collect(), stuck()].concat();
    let (files, model) = (Files::default(), then_fixed([looks(), looks()].concat()));
    let see = tool_with("see", "", |order: Order, cx: Context| async move {
        let key = format!("seen:{}", order.id);
        (cx.note(&key).is_some(), cx.set_note(&key, true.into())).0
    });
    fixer(&files, &model)
        .tool(see.risk(Risk::Read))
        .build()
        .unwrap()
        .run(contract())
        .await
        .unwrap();
    assert_eq!((lessons(&model), &*told(&model, 11)), (2, "false"));
}

#[tokio::test]
async fn a_repair_that_leads_back_to_the_opening_failure_starts_afresh() {
    let model = then_fixed(vec![
        write("main", "wrong"),
        done(),
        write("main", ""),
        done(),
    ]);
    fixer(&Files::default(), &model)
        .build()
        .unwrap()
        .run(contract())
        .await
        .unwrap();
    assert_eq!(lessons(&model), 1);
}

#[tokio::test]
async fn the_claim_of_an_attempt_that_was_given_up_is_not_the_runs_answer() {
    let harness = fixer(&Files::default(), &then_fixed(stuck()))
        .limits(Limits::default().steps(4))
        .build()
        .unwrap();
    assert_eq!(harness.run(contract()).await.unwrap().answer(), None);
}

#[tokio::test]
async fn a_fresh_start_is_on_the_stream_and_in_the_receipt() {
    let harness = fixer(&Files::default(), &then_fixed(stuck()))
        .build()
        .unwrap();
    let mut run = harness.run(contract()).spawn().await.unwrap();
    let events: Vec<_> = (&mut run).collect().await;
    assert_eq!(
        events
            .iter()
            .filter(|event| **event == Live::FreshStart)
            .count(),
        1
    );
    assert_has(
        run.await.unwrap().risks().join("\n"),
        "started afresh 1 time(s)",
    );
}

#[tokio::test]
async fn a_run_does_not_start_afresh_once_someone_else_has_edited_during_a_call() {
    for author in [Author::Other, Author::Both(Overlap::OtherLast)] {
        let first = vec![write("ours", "x"), call("build", 1)];
        let (files, model) = (Files::default(), then_fixed([first, stuck()].concat()));
        let theirs = files.clone();
        let build = tool("build", "", move |_: Order| {
            theirs.set_by(author, "ours", "theirs now");
            async {}
        });
        let build = build
            .risk(Risk::Reversible)
            .with_spec(|spec| spec.undo(Undo::Workspace));
        fixer(&files, &model)
            .tool(build)
            .build()
            .unwrap()
            .run(contract())
            .await
            .unwrap();
        assert_eq!(
            (lessons(&model), files.get("ours").unwrap()),
            (0, "theirs now".into()),
            "{author:?}"
        );
    }
}

#[tokio::test]
async fn an_edit_that_lands_just_before_the_files_go_back_is_left_alone() {
    let (disk, files) = (Disk::default(), Files::default());
    fixer(&files, &then_fixed(stuck()))
        .store(disk.clone())
        .build()
        .unwrap()
        .run(contract())
        .id("r")
        .await
        .unwrap();
    let store = disk
        .cut_after(|event| {
            matches!(
                event,
                Event::FeedbackSent {
                    prompt: Prompt::FreshStart,
                    ..
                }
            )
        })
        .await;
    files.set("junk", "theirs now");
    files.set("main", "wrong");

    fixer(&files, &Scripted::new([done(), done()]))
        .store(store)
        .build()
        .unwrap()
        .resume("r")
        .await
        .unwrap();
    assert_eq!(
        (files.get("main"), files.get("junk").as_deref()),
        (None, Some("theirs now"))
    );
}

#[tokio::test]
async fn work_is_kept_once_a_person_or_a_reviewer_has_had_a_say() {
    let (files, model) = (Files::default(), then_fixed(stuck()));
    let harness = fixer(&files, &model)
        .approver(|_: Pending| async { Some(Answer::Approve) })
        .build()
        .unwrap();
    harness
        .run(contract().approval_required("write"))
        .await
        .unwrap();
    assert_eq!(lessons(&model), 0, "approved");

    let (files, model) = (Files::default(), then_fixed(stuck()));
    let harness = fixer(&files, &model).build().unwrap();
    harness
        .run(contract())
        .id("r")
        .limits(Limits::default().steps(1))
        .await
        .unwrap();
    harness.steer("r", "Keep the junk").await.unwrap();
    harness.resume("r").limits(Limits::default()).await.unwrap();
    assert_eq!(lessons(&model), 0, "steered");

    let model = then_fixed([vec![write("main", "fixed"), done()], stuck()].concat());
    let harness = fixer(&Files::default(), &model)
        .verifier("review", check(|(): ()| async { false }).rung(Rung::Review));
    harness
        .build()
        .unwrap()
        .run(contract().done_when("review"))
        .await
        .unwrap();
    assert_eq!(lessons(&model), 0, "reviewed");
}

#[tokio::test]
async fn work_is_kept_with_no_workspace_or_after_a_crash_in_a_write() {
    let (disk, files, model) = (Disk::default(), Files::default(), then_fixed(stuck()));
    let harness = allowing(&model, files.tool()).verifier("fixed", check(|(): ()| async { false }));
    harness.build().unwrap().run(contract()).await.unwrap();
    assert_eq!(lessons(&model), 0);

    let files = Files::default();
    let once = fixer(&files, &Scripted::new([write("junk", "x")]))
        .store(disk.clone())
        .build()
        .unwrap();
    once.run(contract()).id("r").await.unwrap();
    let (cut, model) = (
        disk.cut_after(|event| matches!(event, Event::CallFinished(_)))
            .await,
        then_fixed(stuck()),
    );
    fixer(&files, &model)
        .store(cut)
        .build()
        .unwrap()
        .resume("r")
        .await
        .unwrap();
    assert_eq!((lessons(&model), files.get("junk").is_some()), (0, true));
}

#[tokio::test]
async fn the_briefing_says_which_inputs_have_been_shown() {
    let model = Scripted::new([done()]);
    let harness = Harness::builder(model.clone())
        .source(Shows(Ok("x = 1")))
        .build()
        .unwrap();
    harness
        .run(Contract::new("Go").input("a").input("a.py"))
        .await
        .unwrap();
    assert_has(
        told(&model, 0),
        "Inputs:\n- a\n- a.py (shown above, so you need not read it)",
    );
}
