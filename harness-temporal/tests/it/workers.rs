//! Runs that change hands, and runs that must not.

use std::{
    io,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use harness_core::{
    Answer, Status,
    approval::Need,
    async_trait,
    journal::Event,
    workspace::{Change, Checkpoint, Workspace},
};

use crate::{
    cluster::{Cluster, LONG, Running, queue, until},
    history,
};

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn a_worker_that_is_told_to_stop_finishes_its_step_and_hands_over() {
    let cluster = Cluster::new(LONG).await;
    let mut first = Running::new(cluster.worker("a", |builder| builder).await.grace(LONG));
    let run = cluster.submit("r", "book hold book").await;
    cluster.begun(&run, 1).await;
    first.tell_to_stop().await;
    cluster.release(&run, 1).await;
    first.stop().await;
    assert_eq!(cluster.actors(&run).await, ["a", "a"]);

    let second = cluster.start("b").await;
    let receipt = cluster.rested(&run).await;
    assert_eq!(
        (receipt.status(), receipt.usage().steps),
        (Status::Verified, 4)
    );
    assert_eq!(cluster.actors(&run).await, ["a", "a", "b"]);
    second.stop().await;
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn a_step_that_outlasts_the_grace_is_not_run_again() {
    let cluster = Cluster::new(LONG).await;
    let first = Running::new(
        cluster
            .worker("a", |builder| builder)
            .await
            .grace(Duration::from_millis(100)),
    );
    let run = cluster.submit("r", "hold").await;
    cluster.begun(&run, 0).await;
    first.stop().await;
    let second = cluster.start("b").await;
    assert_eq!(
        cluster.rested(&run).await.waiting_for()[0].kind,
        Need::Outcome
    );
    assert_eq!(cluster.shop.count("what = 'begin'").await, 1);
    second.stop().await;
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn a_worker_that_lacks_a_verifier_says_so_and_the_run_is_kept() {
    let cluster = Cluster::new(LONG).await;
    let lacking = queue(
        harness_core::testing::builder(),
        &cluster.shop.url,
        &cluster.name,
        LONG,
    )
    .await;
    let worker = Running::new(lacking.worker());
    let run = cluster.submit("r", "book").await;
    let refusal = cluster.queue.wait(&run).await.unwrap_err().to_string();
    assert!(
        refusal.contains("needs the verifier `effects`"),
        "{refusal}"
    );
    worker.stop().await;
    let worker = cluster.start("a").await;
    assert_eq!(cluster.wait(&run).await.status(), Status::Verified);
    worker.stop().await;
}

/// One machine's disk. Every machine's has the same path.
#[derive(Clone, Default)]
struct Disk(Arc<Mutex<Vec<String>>>);

#[async_trait]
impl Workspace for Disk {
    fn root(&self) -> &Path {
        Path::new("/srv/work")
    }
    async fn mark(&self, mark: &str) -> io::Result<()> {
        self.0.lock().unwrap().push(mark.into());
        Ok(())
    }
    fn has_mark(&self, mark: &str) -> io::Result<bool> {
        Ok(self.0.lock().unwrap().iter().any(|ours| ours == mark))
    }
    async fn checkpoint(&self) -> io::Result<Checkpoint> {
        Ok(Checkpoint("empty".into()))
    }
    async fn changes(&self, _: &Checkpoint, _: &Checkpoint) -> io::Result<Vec<Change>> {
        Ok(Vec::new())
    }
    async fn restore(&self, _: &[Change]) -> io::Result<Vec<String>> {
        Ok(Vec::new())
    }
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn a_run_with_a_workspace_goes_on_only_where_its_files_are() {
    let cluster = Cluster::new(Duration::from_secs(2)).await;
    let disk = Disk::default();
    let start = async |name, disk: Disk| {
        Running::new(
            cluster
                .worker(name, |builder| builder.workspace(disk))
                .await,
        )
    };
    let home = start("a", disk.clone()).await;
    let run = cluster.submit("r", "book pay pay pay").await;
    let approve = async || {
        let request = cluster.rested(&run).await.waiting_for()[0].id;
        cluster
            .queue
            .answer(&run, request, Answer::Approve)
            .await
            .unwrap();
    };
    cluster.rested(&run).await;
    home.stop().await;

    // With its machine down, another is offered the run, looks at its own files and sends it home again.
    let other = start("b", Disk::default()).await;
    let before = cluster.queue.harness().journal(&run).await.unwrap();
    approve().await;
    until("it was sent home twice", async || {
        history::so_far(&cluster, &run)
            .await
            .matches("\"pinned\"")
            .count()
            >= 2
    })
    .await;
    assert_eq!(cluster.queue.harness().journal(&run).await.unwrap(), before);
    let home = start("a", disk.clone()).await;
    cluster.rested(&run).await;
    assert_eq!(cluster.actors(&run).await, ["a", "a"]);
    home.stop().await;

    // Its volume is moved to a new machine.
    let heir = start("c", disk).await;
    approve().await;
    cluster.rested(&run).await;
    assert_eq!(cluster.actors(&run).await, ["a", "a", "c"]);
    heir.stop().await;

    // That machine comes back with an empty disk.
    let wiped = start("c", Disk::default()).await;
    approve().await;
    let refusal = cluster.queue.wait(&run).await.unwrap_err().to_string();
    assert!(
        refusal.contains("did not start on the files that are at /srv/work here"),
        "{refusal}"
    );
    let journal = cluster.queue.harness().journal(&run).await.unwrap();
    assert_eq!(
        journal.last().map(|record| &record.event),
        Some(&Event::Ended(Status::Waiting))
    );
    tokio::join!(other.stop(), wiped.stop());
}
