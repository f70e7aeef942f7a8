//! What a client can ask for.

use harness_core::{
    Answer, Error, Harness, RequestId, Status, Stop, store::Query, testing::Scripted,
};
use harness_temporal::Queue;

use crate::{
    cluster::{Cluster, LONG, Running},
    history,
    process::Process,
    shop::order,
};

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn the_same_id_starts_one_run_before_during_and_after_it() {
    let cluster = Cluster::new(LONG).await;
    let submit = || {
        cluster
            .queue
            .submit(cluster.queue.harness().run(order("hold")).id("r"))
    };
    let (mut started, refused): (Vec<_>, Vec<_>) =
        futures::future::join_all((0..8).map(|_| submit()))
            .await
            .into_iter()
            .partition(Result::is_ok);
    assert_eq!(started.len(), 1);
    assert!(
        refused
            .iter()
            .all(|refused| matches!(refused, Err(Error::Exists(_) | Error::Busy(_)))),
        "{refused:?}"
    );

    let run = started.remove(0).unwrap();
    let worker = cluster.start("a").await;
    cluster.begun(&run, 0).await;
    assert!(matches!(submit().await, Err(Error::Exists(_))));
    cluster.release(&run, 0).await;
    assert_eq!(cluster.wait(&run).await.status(), Status::Verified);
    assert!(matches!(submit().await, Err(Error::Exists(_))));
    worker.stop().await;
    assert_eq!(cluster.shop.count("what = 'begin'").await, 1);
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn an_approval_sent_while_every_worker_is_down_is_acted_on_once_and_only_for_its_request() {
    let cluster = Cluster::new(LONG).await;
    let worker = Process::start(&cluster, "a");
    let run = cluster.submit("r", "pay pay").await;
    let seen = cluster.rested(&run).await.waiting_for()[0].clone();
    history::of(&cluster, &run).await;
    drop(worker);

    let approve = |request| {
        cluster
            .queue
            .answer(&run, request, Answer::Approve.by("finance"))
    };
    approve(seen.id).await.unwrap();
    assert!(
        approve(seen.id)
            .await
            .unwrap_err()
            .to_string()
            .contains("is not open")
    );
    assert!(
        approve(RequestId(seen.id.0 + 1))
            .await
            .unwrap_err()
            .to_string()
            .contains("is not open")
    );
    assert!(cluster.actors(&run).await.is_empty());

    let _workers = ["b", "c"].map(|name| Process::start(&cluster, name));
    let next = cluster.rested(&run).await.waiting_for()[0].clone();
    assert_eq!(
        (&seen.arguments["n"], &next.arguments["n"]),
        (&0.into(), &1.into())
    );
    assert!(
        approve(seen.id)
            .await
            .unwrap_err()
            .to_string()
            .contains("is not open")
    );
    cluster
        .queue
        .answer(&run, next.id, Answer::reject("too much"))
        .await
        .unwrap();
    assert_eq!(cluster.rested(&run).await.status(), Status::Stopped);
    assert_eq!(
        (
            cluster.actors(&run).await.len(),
            cluster.shop.count("what = 'begin'").await
        ),
        (1, 1)
    );
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn a_waiting_run_holds_no_worker_and_can_be_cancelled() {
    let cluster = Cluster::new(LONG).await;
    let worker = Running::new(cluster.worker("a", |builder| builder).await.runs_at_once(1));
    let waits = cluster.submit("waits", "pay").await;
    let works = cluster.submit("works", "book").await;
    assert_eq!(cluster.rested(&waits).await.status(), Status::Waiting);
    assert_eq!(cluster.rested(&works).await.status(), Status::Verified);
    let later = cluster.submit("later", "book").await;
    assert_eq!(cluster.rested(&later).await.status(), Status::Verified);

    cluster.queue.cancel(&waits).await.unwrap();
    assert_eq!(
        cluster.rested(&waits).await.stopped(),
        Some(&Stop::Cancelled)
    );
    assert!(cluster.actors(&waits).await.is_empty());
    worker.stop().await;
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn steering_and_messages_arrive_once_and_a_cancelled_run_stays_so_until_it_is_resumed() {
    let cluster = Cluster::new(LONG).await;
    let queue = &cluster.queue;
    let worker = cluster.start("a").await;
    let run = cluster.submit("r", "hold book").await;
    cluster.begun(&run, 0).await;
    queue.steer(&run, "Gently.").await.unwrap();
    queue.cancel(&run).await.unwrap();
    cluster.release(&run, 0).await;
    // The signals came while the activity ran, so the workflow looks once more before it ends.
    history::of(&cluster, &run).await;
    assert_eq!(
        (
            cluster.rested(&run).await.stopped(),
            cluster.actors(&run).await.len()
        ),
        (Some(&Stop::Cancelled), 1)
    );

    queue.submit(queue.harness().resume(&run)).await.unwrap();
    assert_eq!(cluster.rested(&run).await.answer(), Some("Done. Gently."));
    queue
        .submit(queue.harness().send(&run, "Thanks."))
        .await
        .unwrap();
    assert_eq!(
        cluster.rested(&run).await.answer(),
        Some("Done. Gently. Thanks.")
    );
    assert_eq!(cluster.actors(&run).await.len(), 2);
    worker.stop().await;
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn cancelling_the_workflow_cancels_the_run() {
    let cluster = Cluster::new(std::time::Duration::from_secs(5)).await;
    let worker = cluster.start("a").await;
    let run = cluster.submit("r", "hold book").await;
    cluster.begun(&run, 0).await;
    history::workflow(&cluster, &run, None)
        .await
        .cancel(Default::default())
        .await
        .unwrap();
    let store = harness_memory::PostgresStore::connect(&cluster.shop.url)
        .await
        .unwrap();
    let has_mail = async || {
        !harness_core::StateStore::inbox(&store, &run, 0)
            .await
            .unwrap()
            .is_empty()
    };
    crate::cluster::until("the run is told", has_mail).await;
    cluster.release(&run, 0).await;
    assert_eq!(
        (
            cluster.rested(&run).await.stopped(),
            cluster.actors(&run).await.len()
        ),
        (Some(&Stop::Cancelled), 1)
    );
    assert_eq!(history::of(&cluster, &run).await.len(), 2);
    worker.stop().await;
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn a_request_whose_signal_was_lost_is_sent_on_by_asking_again_waiting_or_recovering() {
    let cluster = Cluster::new(LONG).await;
    let queue = &cluster.queue;
    let harness = cluster.queue.harness();
    let worker = cluster.start("a").await;
    let run = |id| harness.run(order("pay")).id(id);
    let again = run("again").submit().await.unwrap();
    let waited = run("waited").submit().await.unwrap();
    assert!(matches!(
        queue.submit(run("again")).await,
        Err(Error::Exists(_))
    ));
    let request = cluster.rested(&again).await.waiting_for()[0].id;
    assert_eq!(cluster.wait(&waited).await.status(), Status::Waiting);

    for run in [&again, &waited] {
        history::of(&cluster, run).await;
        harness.answer(run, request, Answer::Approve).await.unwrap();
    }
    assert!(
        queue
            .answer(&again, request, Answer::Approve)
            .await
            .is_err()
    );
    assert_eq!(cluster.rested(&again).await.status(), Status::Verified);
    assert_eq!(
        queue.recover(Query::default()).await.unwrap(),
        std::slice::from_ref(&waited)
    );
    assert_eq!(cluster.rested(&waited).await.status(), Status::Verified);
    worker.stop().await;
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn mistakes_and_other_tenants_are_refused_before_temporal_hears_of_them() {
    let cluster = Cluster::new(LONG).await;
    let ours = cluster.queue.scoped("ours");
    let theirs = cluster.queue.scoped("theirs");
    let run = ours
        .submit(ours.harness().run(order("book")))
        .await
        .unwrap();
    assert!(matches!(theirs.cancel(&run).await, Err(Error::NotFound(_))));
    assert!(matches!(theirs.wait(&run).await, Err(Error::NotFound(_))));
    assert!(matches!(
        ours.submit(ours.harness().run(" ")).await,
        Err(Error::Invalid(_))
    ));

    let in_memory = Harness::builder(Scripted::default()).build().unwrap();
    assert!(
        Queue::connect(in_memory, "q")
            .await
            .unwrap_err()
            .to_string()
            .contains("shared `store`")
    );
    assert!(
        Queue::connect(ours.harness().clone(), "a/b")
            .await
            .unwrap_err()
            .to_string()
            .contains("cannot name")
    );
    assert!(matches!(
        ours.worker().runs_at_once(0).run_until(async {}).await,
        Err(Error::Invalid(_))
    ));

    let worker = cluster.start("a").await;
    assert_eq!(cluster.rested(&run).await.status(), Status::Verified);
    worker.stop().await;
}
