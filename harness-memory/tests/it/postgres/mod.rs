//! The PostgreSQL store, on the real server that `.ci/cluster` starts. Each test has a schema of its own.

mod connecting;
mod disturbing;
#[cfg(feature = "memory")]
mod fixture;
mod owners;
mod relay;
mod store;

use harness_memory::PostgresStore;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

fn variable(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: run this through .ci/cluster"))
}

fn server() -> String {
    variable("HARNESS_TEST_POSTGRES")
}

/// A schema that no other test uses.
pub struct Schema {
    name: String,
    pub url: String,
}

impl Schema {
    pub fn new() -> Self {
        let name = format!("test_{:016x}", fastrand::u64(..));
        Self {
            url: format!("{}&schema={name}", server()),
            name,
        }
    }

    pub async fn store(&self) -> PostgresStore {
        PostgresStore::connect(&self.url).await.unwrap()
    }

    async fn client(&self) -> Client {
        let (client, connection) = tokio_postgres::connect(&server(), NoTls).await.unwrap();
        tokio::spawn(connection);
        client
            .batch_execute(&format!("SET search_path = {}", self.name))
            .await
            .unwrap();
        client
    }

    /// The first column of every row.
    pub async fn sql(&self, sql: &str) -> Vec<String> {
        let first = |message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(String::from),
            _ => None,
        };
        self.client()
            .await
            .simple_query(sql)
            .await
            .unwrap()
            .into_iter()
            .filter_map(first)
            .collect()
    }
}

/// The server's URL at another address, or with other credentials.
fn with_part(url: &str, from: &str, to: char, part: &str) -> String {
    let (before, rest) = url.split_once(from).unwrap();
    format!("{before}{from}{part}{to}{}", rest.split_once(to).unwrap().1)
}

fn host_and_port(url: &str) -> &str {
    url.split(['@', '/']).nth(3).unwrap()
}
