//! The agent under test. Its objective's first line names the tools to call, and each call leaves rows in a table.

use std::{sync::Arc, time::Duration};

use harness_core::{
    Builder, Context, Contract, Harness, Output, Risk, RunId, check_with, json,
    model::{Message, Reply},
    testing::Scripted,
    tool::Settled,
    tool_with,
    verify::Candidate,
};
use tokio::{sync::Mutex, time::sleep};
use tokio_postgres::{Client, NoTls, Row, types::ToSql};

/// No key is unique, so a call that ran twice is there twice.
pub const TABLE: &str = "CREATE TABLE log (what text, run text, n int, worker text, attempt text);
    CREATE INDEX ON log (run)";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Item {
    n: i32,
}

#[derive(Clone)]
pub struct Shop {
    pub url: String,
    pub worker: String,
    connection: Arc<Mutex<Option<Arc<Client>>>>,
}

/// A contract to call these tools in order, each with one effect.
pub fn order(tools: &str) -> Contract {
    Contract::new(tools).done_when(("effects", tools.split(' ').count()))
}

/// Its answer is all that it was told after the contract.
fn model() -> Scripted {
    Scripted::from_fn(|_, request| {
        let n = request
            .messages
            .iter()
            .filter(|message| matches!(message, Message::Tool(_)))
            .count();
        let told: Vec<_> = request
            .messages
            .iter()
            .filter(|it| matches!(it, Message::User(_)) && !it.is_environment())
            .map(Message::text)
            .collect();
        Ok(match told[0].lines().next().unwrap().split(' ').nth(n) {
            Some(tool) => Reply::call(tool, json!({ "n": n })),
            None => Reply::text(format!("Done. {}", told[1..].join(" "))),
        })
    })
}

impl Shop {
    pub fn new(url: &str, worker: &str) -> Self {
        Self {
            url: url.into(),
            worker: worker.into(),
            connection: Arc::default(),
        }
    }

    pub fn builder(&self) -> Builder {
        let act = |name: &'static str, risk| {
            let shop = self.clone();
            let act =
                move |item: Item, cx: Context| shop.clone().act(name, cx.run().clone(), item.n);
            tool_with(name, "Act on an item", act)
                .risk(risk)
                .timeout(Duration::from_secs(600))
        };
        let shop = self.clone();
        let look_up = move |item: Item, cx: Context| {
            let shop = shop.clone();
            async move {
                let happened = shop
                    .effects(cx.run())
                    .await
                    .iter()
                    .any(|(n, _)| *n == item.n);
                if happened {
                    Settled::Happened(Output::text("found"))
                } else {
                    Settled::DidNotHappen
                }
            }
        };
        let shop = self.clone();
        let effects = check_with(move |count: usize, work: Candidate| {
            let shop = shop.clone();
            async move { shop.effects(work.cx().run()).await.len() == count }
        });
        Harness::builder(model())
            .tool(act("book", Risk::Reversible))
            .tool(act("ship", Risk::Reversible).settle_with(look_up))
            .tool(act("hold", Risk::Reversible))
            .tool(act("pay", Risk::External))
            .verifier("effects", effects)
    }

    async fn act(self, tool: &str, run: RunId, n: i32) -> String {
        let mut unbroken = self.log("begin", &run, n).await;
        sleep(Duration::from_millis(60)).await;
        while tool == "hold"
            && self
                .count(&format!("what = 'release' AND run = '{run}' AND n = {n}"))
                .await
                == 0
        {
            sleep(Duration::from_millis(50)).await;
        }
        unbroken &= self.log("effect", &run, n).await;
        sleep(Duration::from_millis(30)).await;
        if !(self.log("end", &run, n).await && unbroken) {
            self.log("outage", &run, n).await;
        }
        format!("did item {n}")
    }

    /// Adds one row, however often the connection breaks, and says whether it held.
    pub async fn log(&self, what: &str, run: &RunId, n: i32) -> bool {
        let insert = "INSERT INTO log SELECT $1, $2, $3, $4, $5 WHERE NOT EXISTS (SELECT FROM log WHERE run = $2 AND attempt = $5)";
        self.persist(
            insert,
            &[
                &what,
                &run.as_str(),
                &n,
                &self.worker,
                &RunId::random().as_str(),
            ],
        )
        .await
        .1
    }

    /// The item of each of the run's effects, and the worker that had it.
    pub async fn effects(&self, run: &RunId) -> Vec<(i32, String)> {
        let rows = self
            .rows(&format!(
                "SELECT n, worker FROM log WHERE what = 'effect' AND run = '{run}' ORDER BY n"
            ))
            .await;
        rows.iter().map(|row| (row.get(0), row.get(1))).collect()
    }

    pub async fn count(&self, condition: &str) -> i64 {
        self.rows(&format!("SELECT count(*) FROM log WHERE {condition}"))
            .await[0]
            .get(0)
    }

    pub async fn rows(&self, sql: &str) -> Vec<Row> {
        self.persist(sql, &[]).await.0
    }

    async fn persist(&self, sql: &str, values: &[&(dyn ToSql + Sync)]) -> (Vec<Row>, bool) {
        let mut unbroken = true;
        loop {
            match async { self.connected().await?.query(sql, values).await }.await {
                Ok(rows) => return (rows, unbroken),
                Err(error) => assert!(
                    error
                        .code()
                        .is_none_or(|code| code.code().starts_with("57")),
                    "{error:?}"
                ),
            }
            unbroken = false;
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn connected(&self) -> Result<Arc<Client>, tokio_postgres::Error> {
        let mut held = self.connection.lock().await;
        if let Some(client) = held.as_ref().filter(|client| !client.is_closed()) {
            return Ok(client.clone());
        }
        let (client, connection) = tokio_postgres::connect(&self.url, NoTls).await?;
        tokio::spawn(connection);
        Ok(held.insert(Arc::new(client)).clone())
    }
}
