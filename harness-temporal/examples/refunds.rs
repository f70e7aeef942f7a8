//! A refund desk on any number of machines. The model is scripted; the servers and the refunds are real.
//!
//! ```sh
//! export DATABASE_URL=postgres://localhost/shop    # and TEMPORAL_ADDRESS, unless it is localhost:7233
//! cargo run -p harness-temporal --example refunds -- worker &
//! cargo run -p harness-temporal --example refunds -- submit 7
//! cargo run -p harness-temporal --example refunds -- approve 7 1
//! ```

use std::{env, process::ExitCode, sync::Arc};

use harness_core::{
    Answer, Contract, Error, Harness, RequestId, Risk, check, json,
    model::{Message, Reply},
    testing::Scripted,
    tool,
};
use harness_memory::PostgresStore;
use harness_temporal::Queue;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const USAGE: &str = "usage: refunds worker | submit ORDER | approve ORDER REQUEST";

#[derive(Serialize, Deserialize, JsonSchema)]
struct Order {
    id: i64,
}

/// Runs one statement in the shop's own database, and returns how many rows it met.
async fn shop(url: Arc<str>, sql: &str, order: Order) -> Result<u64> {
    let (shop, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    // Without the lock, two workers could both find the table missing.
    shop.batch_execute(
        "SELECT pg_advisory_xact_lock(7); CREATE TABLE IF NOT EXISTS refunds (id bigint)",
    )
    .await?;
    Ok(shop.execute(sql, &[&order.id]).await?)
}

/// Clients and workers build the same harness: a client checks requests with it, and a worker runs them.
async fn harness(url: Arc<str>) -> Result<Harness> {
    let model = Scripted::from_fn(|_, request| {
        let id = |text: &str| {
            text.split_whitespace()
                .find_map(|word| word.parse::<i64>().ok())
        };
        Ok(match request.messages {
            [Message::User(task)] => Reply::call("refund", json!({ "id": id(&task.text) })),
            _ => Reply::text("Refunded."),
        })
    });
    let store = PostgresStore::connect(&url).await?;
    let for_check = url.clone();
    let refund = move |order| shop(url.clone(), "INSERT INTO refunds VALUES ($1)", order);
    let refunded = move |order| {
        let refunds = shop(
            for_check.clone(),
            "SELECT FROM refunds WHERE id = $1",
            order,
        );
        async { refunds.await.map(|count| count == 1) }
    };
    Ok(Harness::builder(model)
        .tool(tool("refund", "Refund an order", refund).risk(Risk::External))
        .verifier("refunded", check(refunded))
        .store(store)
        .build()?)
}

/// Ctrl-C, or what a service manager sends.
async fn told_to_stop() -> std::io::Result<()> {
    #[cfg(unix)]
    {
        let mut terminate =
            tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
        tokio::select! {
            _ = terminate.recv() => Ok(()),
            interrupted = tokio::signal::ctrl_c() => interrupted,
        }
    }
    #[cfg(not(unix))]
    tokio::signal::ctrl_c().await
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let url = env::var("DATABASE_URL").map_err(|_| "set DATABASE_URL to a PostgreSQL database")?;
    let harness = harness(url.into()).await?;
    let queue = Queue::connect(harness.clone(), "refunds").await?;

    let arguments: Vec<String> = env::args().skip(1).collect();
    let run = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["worker"] => {
            queue.worker().run_until(told_to_stop()).await?;
            return Ok(ExitCode::SUCCESS);
        }
        ["submit", order] => {
            let id = order.parse().map_err(|_| USAGE)?;
            let contract =
                Contract::new(format!("Refund order {id}")).done_when(("refunded", Order { id }));
            // The order names its run, so asking twice refunds once.
            match queue
                .submit(harness.run(contract).id(format!("refund-{id}")))
                .await
            {
                Ok(run) | Err(Error::Exists(run)) => run,
                Err(error) => return Err(error.into()),
            }
        }
        ["approve", order, request] => {
            let run = format!("refund-{order}");
            let request = RequestId(request.parse().map_err(|_| USAGE)?);
            queue
                .answer(&run, request, Answer::Approve.by("the refund desk"))
                .await?;
            run.into()
        }
        _ => return Err(USAGE.into()),
    };
    let receipt = queue.wait(run).await?;
    println!("{receipt}");
    Ok(receipt.status().exit_code().into())
}
