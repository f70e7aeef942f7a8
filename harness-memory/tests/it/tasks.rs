//! The task list and the change log.

use std::{sync::Arc, time::Duration};

use harness_core::{
    Builder, Candidate, Contract, Harness, MASK, StateStore, Status, check_with, json,
    model::Reply,
    store::MemoryStore,
    testing::{Kit, Scripted},
    tool,
};
use harness_memory::{TaskState, Tasks};
use tempfile::TempDir;

use crate::place::{Place, in_each_place};

in_each_place! {
    the_same_task_is_added_once_in_each_scope,
    only_the_holders_verified_receipt_with_the_tasks_own_proof_closes_it,
    an_agent_holds_one_task_and_undo_takes_its_changes_back,
    a_run_starts_with_a_bounded_view_of_its_own_scopes_tasks_and_log,
    recovery_frees_dead_runs_closes_verified_ones_and_leaves_the_living_and_waiting,
    #[cfg(unix)]
    of_eight_processes_one_gets_the_task,
}

fn fresh() -> (Tasks, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (
        Tasks::open(folder.path().join("memory.db")).unwrap(),
        folder,
    )
}

/// Its model makes the calls in order, and then says that it is done for as long as it is asked.
fn builder(calls: Vec<Reply>) -> Builder {
    let model = Scripted::from_fn(move |step, _| {
        Ok(calls.get(step).cloned().unwrap_or(Reply::text("Done.")))
    });
    let passing = || check_with(|(): (), work: Candidate| async move { work.answer().is_some() });
    Harness::builder(model)
        .verifier("tests", passing())
        .verifier("lint", passing())
}

async fn states(tasks: &Tasks) -> Vec<TaskState> {
    tasks
        .list()
        .await
        .unwrap()
        .into_iter()
        .map(|task| task.state)
        .collect()
}

async fn the_same_task_is_added_once_in_each_scope(place: &Place) {
    let tasks = place.tasks();
    let first = tasks.add("Fix the coupon").await.unwrap();
    assert_eq!(tasks.add(" fix  the Coupon.").await.unwrap(), first);
    assert!(tasks.add(" ").await.is_err());

    let harness = builder(vec![])
        .with(tasks.clone())
        .secret("hunter2-hunter2")
        .build()
        .unwrap();
    let ann = Kit::of(harness.scoped("ann").run("Plan")).await;
    assert_eq!(ann.call("list_tasks", "{}").await.text, "There are none.");
    assert!(
        ann.call("claim_task", json!({"id": first.id}))
            .await
            .text
            .contains("there is no task")
    );
    for objective in ["Fix the coupon", "Fix the coupon", "Rotate hunter2-hunter2"] {
        ann.call("add_task", json!({"objective": objective})).await;
    }
    let listed = tasks
        .scoped("ann")
        .list()
        .await
        .unwrap()
        .into_iter()
        .map(|task| task.contract.objective);
    assert!(
        listed
            .collect::<Vec<_>>()
            .join(", ")
            .starts_with(&format!("Fix the coupon, Rotate {MASK}["))
    );
    assert_eq!(tasks.list().await.unwrap(), [first]);
}

async fn only_the_holders_verified_receipt_with_the_tasks_own_proof_closes_it(place: &Place) {
    let tasks = place.tasks();
    let task = tasks
        .add(Contract::new("Fix the coupon").done_when("tests"))
        .await
        .unwrap();
    let harness = builder(vec![]).build().unwrap();
    let cases = [
        (
            "unverified",
            true,
            task.contract.clone().done_when("it is reviewed"),
        ),
        ("other proof", true, Contract::new("Tidy").done_when("lint")),
        ("stranger", false, task.contract.clone()),
    ];
    for (run, holds, contract) in cases {
        let holder = if holds { run } else { "someone" };
        tasks.claim(task.id, holder).await.unwrap();
        assert_eq!(
            tasks
                .record(&harness.run(contract).id(run).await.unwrap())
                .await
                .unwrap()
                .closed,
            None,
            "{run}"
        );
        assert!(tasks.release(holder).await.unwrap().is_some());
    }
    let claimed = tasks.claim_next("right").await.unwrap().unwrap();
    let receipt = harness.run(claimed.contract).id("right").await.unwrap();
    let entry = tasks.record(&receipt).await.unwrap();
    assert_eq!(
        (entry.closed, &entry.verified[..]),
        (Some(task.id), &["tests".to_owned()][..])
    );

    tasks.add("Another").await.unwrap();
    tasks.claim_next("right").await.unwrap();
    assert_eq!(tasks.record(&receipt).await.unwrap(), entry);
    assert_eq!(
        states(&tasks).await,
        [
            TaskState::Done("right".into()),
            TaskState::Claimed("right".into())
        ]
    );
    assert_eq!(tasks.log(10).await.unwrap().len(), 4);
    assert!(
        tasks
            .claim(task.id, "late")
            .await
            .unwrap_err()
            .to_string()
            .contains("not open")
    );
}

#[tokio::test]
async fn a_task_stays_claimed_if_its_log_entry_cannot_be_written() {
    let (tasks, folder) = fresh();
    tasks.add("Fix").await.unwrap();
    tasks.claim(1, "run").await.unwrap();
    let full =
        "CREATE TRIGGER full BEFORE INSERT ON changes BEGIN SELECT RAISE(ABORT, 'full'); END";
    rusqlite::Connection::open(folder.path().join("memory.db"))
        .unwrap()
        .execute_batch(full)
        .unwrap();
    let receipt = builder(vec![])
        .build()
        .unwrap()
        .run(Contract::new("Fix").done_when("tests"))
        .id("run")
        .await
        .unwrap();
    assert!(tasks.record(&receipt).await.is_err());
    assert_eq!(states(&tasks).await, [TaskState::Claimed("run".into())]);
}

async fn an_agent_holds_one_task_and_undo_takes_its_changes_back(place: &Place) {
    let tasks = place.tasks();
    tasks.add("First").await.unwrap();
    let calls = vec![
        Reply::call("add_task", json!({"objective": "Second"})),
        Reply::call("claim_task", json!({"id": 2})),
        Reply::call("release_task", "{}"),
        Reply::call("claim_task", json!({"id": 1})),
        Reply::call("claim_task", json!({"id": 2})),
    ];
    let harness = builder(calls).with(tasks.clone()).build().unwrap();
    tasks
        .record(
            &harness
                .run(Contract::new("Work").done_when("tests"))
                .id("run")
                .await
                .unwrap(),
        )
        .await
        .unwrap();
    assert_eq!(
        states(&tasks).await,
        [TaskState::Done("run".into()), TaskState::Open]
    );
    let next = Kit::of(harness.run("Next")).await;
    assert!(
        next.call("change_log", "{}")
            .await
            .text
            .contains("closed task #1")
    );
    assert!(
        next.call("list_tasks", "{}")
            .await
            .text
            .ends_with("\n#2 open: \"Second\"")
    );

    assert!(harness.undo("run").await.unwrap().is_complete());
    assert_eq!(states(&tasks).await, [TaskState::Open]);
}

async fn a_run_starts_with_a_bounded_view_of_its_own_scopes_tasks_and_log(place: &Place) {
    let tasks = place.tasks();
    let model = Scripted::from_fn(|_, _| Ok(Reply::text("Done.")));
    let harness = Harness::builder(model.clone())
        .with(tasks.clone())
        .build()
        .unwrap();
    for n in 1..=30 {
        tasks
            .add(format!("Task {n} {}", "\x01".repeat(1000)))
            .await
            .unwrap();
    }
    for n in 1..=7 {
        tasks
            .record(&harness.run(format!("Job {n}")).await.unwrap())
            .await
            .unwrap();
    }
    tasks.claim(30, "last").await.unwrap();
    harness.run("Go").id("last").await.unwrap();
    harness.send("last", "Go on").await.unwrap();
    let messages = model.requests().pop().unwrap().messages;
    let shown: String = messages.iter().map(|message| message.text()).collect();
    let parts = [
        "holds task #30.",
        "#10 open",
        "and 19 more",
        "Job 7",
        "Job 3",
        "Job 2",
        "#11 open",
    ];
    assert_eq!(
        parts.map(|part| shown.matches(part).count()),
        [1, 1, 1, 1, 1, 0, 0],
        "{shown}"
    );
    assert!(shown.len() < 7000);

    harness.scoped("ann").run("Go").await.unwrap();
    assert_eq!(model.requests().pop().unwrap().messages.len(), 1);
}

async fn recovery_frees_dead_runs_closes_verified_ones_and_leaves_the_living_and_waiting(
    place: &Place,
) {
    let tasks = place.tasks();
    let store = Arc::new(MemoryStore::default());
    for run in ["waits", "verified", "dead", "never started", "alive"] {
        tasks.add(run).await.unwrap();
        tasks.claim_next(run).await.unwrap();
    }
    let send = tool("send", "Send", |(): ()| async {});
    let harness = builder(vec![Reply::call("send", "{}")])
        .tool(send)
        .store(store.clone())
        .build()
        .unwrap();
    assert_eq!(
        harness.run("Go").id("waits").await.unwrap().status(),
        Status::Waiting
    );
    harness
        .run(Contract::new("Go").done_when("tests"))
        .id("verified")
        .await
        .unwrap();
    drop(Kit::of(harness.run("Go").id("dead")).await);
    let _alive = store.claim(&"alive".into()).await.unwrap();

    assert_eq!(
        tasks
            .recover(&harness, &store, Duration::from_secs(3600))
            .await
            .unwrap(),
        []
    );
    assert_eq!(
        tasks
            .recover(&harness, &store, Duration::ZERO)
            .await
            .unwrap()
            .len(),
        3
    );
    let held = |run: &str| TaskState::Claimed(run.into());
    let open = TaskState::Open;
    assert_eq!(
        states(&tasks).await,
        [
            held("waits"),
            TaskState::Done("verified".into()),
            open.clone(),
            open,
            held("alive")
        ]
    );
}

#[cfg(unix)]
async fn of_eight_processes_one_gets_the_task(place: &Place) {
    use crate::{child, shop::Shop};
    if let Some((_, url)) = child::orders() {
        let run = std::process::id().to_string();
        let tasks = Place(url).tasks();
        child::pause();
        let task = tasks.add("The only task").await.unwrap();
        return child::say(tasks.claim(task.id, run).await.is_ok());
    }
    let shop = Shop::new();
    let mut racers = [(); 8]
        .map(|()| child::Process::start(&shop, &place.0))
        .map(child::Process::paused);
    racers.iter_mut().for_each(child::Process::go);
    assert_eq!(
        racers
            .iter_mut()
            .map(child::Process::report)
            .filter(|said| said == "true")
            .count(),
        1
    );
    assert_eq!(place.tasks().list().await.unwrap().len(), 1);
}
