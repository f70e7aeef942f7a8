//! What Temporal keeps.

use harness_core::{Answer, RunId, Status, json};
use harness_temporal::temporalio_client::{
    Client, ClientOptions, UntypedWorkflowHandle, WorkflowExecutionInfo,
};
use prost::Message;
use temporalio_common::protos::temporal::api::history::v1::{
    HistoryEvent, history_event::Attributes,
};

use crate::{
    cluster::{Cluster, LONG, PATIENCE, queue},
    shop::order,
};

/// Twelve events, and room for a workflow task that times out on a busy machine.
const ONE_TURN: usize = 18;

/// One execution of the run's workflow, or the latest.
pub async fn workflow(
    cluster: &Cluster,
    run: &RunId,
    execution: Option<String>,
) -> UntypedWorkflowHandle<Client> {
    let (connection, options) = ClientOptions::load_from_config(Default::default()).unwrap();
    let info = WorkflowExecutionInfo::builder().namespace(options.namespace.clone());
    let info = info
        .workflow_id(cluster.queue.workflow_id(run))
        .maybe_run_id(execution)
        .build();
    info.bind_untyped(Client::connect(connection, options).await.unwrap())
}

async fn events(workflow: &UntypedWorkflowHandle<Client>) -> Vec<HistoryEvent> {
    workflow
        .fetch_history(Default::default())
        .into_events()
        .await
        .unwrap()
}

/// Waits until the run's workflow has ended, and returns its executions, the last first.
pub async fn of(cluster: &Cluster, run: &RunId) -> Vec<Vec<HistoryEvent>> {
    let mut handle = workflow(cluster, run, None).await;
    tokio::time::timeout(PATIENCE, handle.get_result(Default::default()))
        .await
        .unwrap()
        .unwrap();
    let mut executions = Vec::new();
    loop {
        let events = events(&handle).await;
        let Some(Attributes::WorkflowExecutionStartedEventAttributes(start)) =
            events[0].attributes.clone()
        else {
            panic!("a history begins with its start")
        };
        executions.push(events);
        if start.continued_execution_run_id.is_empty() {
            return executions;
        }
        handle = workflow(cluster, run, Some(start.continued_execution_run_id)).await;
    }
}

fn bytes(events: &[HistoryEvent]) -> Vec<u8> {
    events.iter().flat_map(Message::encode_to_vec).collect()
}

/// The latest execution's history as it is on the wire, where payloads are plain JSON.
pub async fn so_far(cluster: &Cluster, run: &RunId) -> String {
    String::from_utf8_lossy(&bytes(&events(&workflow(cluster, run, None).await).await)).into_owned()
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_is_told_only_ids_and_no_more_for_a_long_run_than_a_short_one() {
    let cluster = Cluster::new(LONG).await;
    let client = queue(
        cluster.shop.builder().secret("hunter2-hunter2"),
        &cluster.shop.url,
        &cluster.name,
        LONG,
    )
    .await;
    let worker = cluster.start("a").await;
    let mut told = String::new();
    let mut measure = async |what: &str, run: &RunId| {
        let events = of(&cluster, run).await.concat();
        let described = workflow(&cluster, run, None)
            .await
            .describe(Default::default())
            .await
            .unwrap();
        let changes = described
            .raw()
            .workflow_execution_info
            .as_ref()
            .unwrap()
            .state_transition_count;
        println!(
            "{what}: {} events, {} bytes, {changes} state transitions",
            events.len(),
            bytes(&events).len()
        );
        told += &String::from_utf8_lossy(&bytes(&events));
        events.len()
    };

    let short = cluster.submit("short", "book").await;
    let long = cluster.submit("long", &["book"; 20].join(" ")).await;
    assert!(
        measure("1 call", &short).await <= ONE_TURN && measure("20 calls", &long).await <= ONE_TURN
    );

    let contract = order("pay").constraint("private: the password is hunter2-hunter2");
    let run = client
        .harness()
        .run(contract)
        .id("the-id")
        .caller(json!({"user": "private"}))
        .instructions("private");
    let run = client.submit(run).await.unwrap();
    measure("until a person is needed", &run).await;
    let request = cluster.wait(&run).await.waiting_for()[0].id;
    client
        .answer(&run, request, Answer::Approve.by("private"))
        .await
        .unwrap();
    measure("from the answer on", &run).await;
    client.steer(&run, "private").await.unwrap();
    measure("a message", &run).await;
    assert_eq!(cluster.wait(&run).await.answer(), Some("Done. private"));
    assert!(
        told.contains(r#""run":"the-id""#)
            && told.contains(r#""answer""#)
            && told.contains(r#""steer""#)
    );
    assert!(
        ["private", "hunter2", "pay", "book"]
            .iter()
            .all(|word| !told.contains(word)),
        "{told}"
    );
    worker.stop().await;
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn history_stays_bounded_in_a_long_conversation() {
    let cluster = Cluster::new(std::time::Duration::from_secs(5)).await;
    let queue = &cluster.queue;
    let worker = cluster.start("a").await;
    let run = cluster.submit("r", "hold").await;
    let mut said = Vec::new();
    // Many signals during one step.
    cluster.begun(&run, 0).await;
    for n in 0..200 {
        said.push(format!("s{n}"));
        queue.steer(&run, said[n].as_str()).await.unwrap();
        if n % 25 == 0 {
            // A workflow cannot be continued while signals come faster than it takes them.
            let workflow = workflow(&cluster, &run, None).await;
            let idle = async || {
                workflow
                    .describe(Default::default())
                    .await
                    .unwrap()
                    .raw()
                    .pending_workflow_task
                    .is_none()
            };
            crate::cluster::until("the signals are taken", idle).await;
        }
    }
    cluster.release(&run, 0).await;
    let executions = of(&cluster, &run).await;
    let lengths: Vec<_> = executions.iter().map(Vec::len).collect();
    assert!(
        lengths.len() >= 3 && lengths.iter().all(|events| *events < 330),
        "{lengths:?}"
    );

    // Many turns.
    for n in 0..10 {
        said.push(format!("m{n}"));
        queue
            .submit(queue.harness().send(&run, format!("m{n}")))
            .await
            .unwrap();
        assert!(of(&cluster, &run).await.concat().len() <= ONE_TURN);
    }
    let receipt = cluster.wait(&run).await;
    assert_eq!(
        (receipt.status(), receipt.answer()),
        (
            Status::Verified,
            Some(&*format!("Done. {}", said.join(" ")))
        )
    );
    assert_eq!(cluster.actors(&run).await.len(), 1);
    worker.stop().await;
}
