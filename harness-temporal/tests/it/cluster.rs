//! One test's database and queue, on the servers that `.ci/cluster` starts.

use std::time::Duration;

use harness_core::{Builder, Receipt, RunId};
use harness_memory::PostgresStore;
use harness_temporal::{Queue, Worker};
use tokio::{
    sync::{Semaphore, SemaphorePermit, oneshot},
    task::JoinHandle,
    time::{sleep, timeout},
};

use crate::shop::{Shop, TABLE};

/// Only a test that is about to fail waits this long.
pub const PATIENCE: Duration = Duration::from_secs(240);
/// A lease that no test outlasts, so that a handover cannot be put down to its expiry.
pub const LONG: Duration = Duration::from_secs(3600);

const SEATS: u32 = 4;
static SERVERS: Semaphore = Semaphore::const_new(SEATS as usize);

pub struct Cluster {
    /// Names the database and the queue.
    pub name: String,
    pub shop: Shop,
    pub queue: Queue,
    pub lease: Duration,
    _seats: SemaphorePermit<'static>,
}

pub fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run .ci/cluster"))
}

pub async fn queue(builder: Builder, url: &str, name: &str, lease: Duration) -> Queue {
    setting("TEMPORAL_ADDRESS");
    let store = PostgresStore::connect(url).await.unwrap().lease(lease);
    Queue::connect(builder.store(store).build().unwrap(), name)
        .await
        .unwrap()
}

impl Cluster {
    pub async fn new(lease: Duration) -> Self {
        Self::with_seats(1, lease).await
    }

    /// For a test that restarts a server.
    pub async fn alone(lease: Duration) -> Self {
        Self::with_seats(SEATS, lease).await
    }

    async fn with_seats(seats: u32, lease: Duration) -> Self {
        let _seats = SERVERS.acquire_many(seats).await.unwrap();
        let name = format!("test_{}", RunId::random());
        let server = setting("HARNESS_TEST_POSTGRES");
        Shop::new(&server, "test")
            .rows(&format!("CREATE DATABASE {name}"))
            .await;
        let mut url = harness_temporal::temporalio_client::Url::parse(&server).unwrap();
        url.set_path(&name);
        let shop = Shop::new(url.as_str(), "test");
        for statement in TABLE.split(';') {
            shop.rows(statement).await;
        }
        let queue = queue(shop.builder(), &shop.url, &name, lease)
            .await
            .takeover(lease.min(Duration::from_secs(15)));
        Self {
            name,
            shop,
            queue,
            lease,
            _seats,
        }
    }

    /// A worker in this process, with connections of its own.
    pub async fn worker(&self, name: &str, build: impl FnOnce(Builder) -> Builder) -> Worker {
        let builder = build(Shop::new(&self.shop.url, name).builder());
        queue(builder, &self.shop.url, &self.name, LONG)
            .await
            .worker()
            .machine(name)
    }

    pub async fn start(&self, name: &str) -> Running {
        Running::new(self.worker(name, |builder| builder).await)
    }

    pub async fn submit(&self, id: &str, tools: &str) -> RunId {
        self.queue
            .submit(self.queue.harness().run(crate::shop::order(tools)).id(id))
            .await
            .unwrap()
    }

    pub async fn wait(&self, run: &RunId) -> Receipt {
        timeout(PATIENCE, self.queue.wait(run))
            .await
            .expect("the run should come to rest")
            .unwrap()
    }

    /// Waits by the store alone, since `Queue::wait` would make up for a lost signal.
    pub async fn rested(&self, run: &RunId) -> Receipt {
        until(&format!("{run} rests"), async || {
            !self.queue.harness().is_due(run).await.unwrap()
        })
        .await;
        self.queue.harness().receipt(run).await.unwrap()
    }

    /// Waits until the call on item `n` is under way.
    pub async fn begun(&self, run: &RunId, n: i32) {
        let begun = format!("what = 'begin' AND run = '{run}' AND n = {n}");
        until(&begun, async || self.shop.count(&begun).await > 0).await;
    }

    pub async fn release(&self, run: &RunId, n: i32) {
        self.shop.log("release", run, n).await;
    }

    /// Who had each of the run's effects, in order.
    pub async fn actors(&self, run: &RunId) -> Vec<String> {
        self.shop
            .effects(run)
            .await
            .into_iter()
            .map(|(_, worker)| worker)
            .collect()
    }
}

pub struct Running(
    Option<oneshot::Sender<()>>,
    JoinHandle<harness_core::Result<()>>,
);

impl Running {
    pub fn new(worker: Worker) -> Self {
        let (stop, told) = oneshot::channel();
        Self(Some(stop), tokio::spawn(worker.run_until(told)))
    }

    pub async fn tell_to_stop(&mut self) {
        self.0 = None;
        tokio::task::yield_now().await;
    }

    pub async fn stop(mut self) {
        self.tell_to_stop().await;
        timeout(PATIENCE, self.1)
            .await
            .expect("the worker should stop")
            .unwrap()
            .unwrap();
    }
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !holds().await {
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(PATIENCE, polling)
        .await
        .unwrap_or_else(|_| panic!("it never came true that {what}"));
}
