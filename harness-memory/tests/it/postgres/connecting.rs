//! URLs, TLS, passwords and migrations.

use futures::future::try_join_all;
use harness_core::{
    RunId, StateStore, json,
    store::{Durability::Synced, Mail, Query, StoreError},
};
use harness_memory::PostgresStore;

use super::{Schema, host_and_port, server, variable, with_part};
use crate::store::note;

async fn refusal(url: &str) -> String {
    let error = PostgresStore::connect(url).await.unwrap_err();
    format!("{error} {error:?}")
}

/// Whether a connection with these options is encrypted, by the server's word.
pub async fn encrypted(
    host: &str,
    credentials: Option<&str>,
    options: &str,
) -> Result<bool, String> {
    let schema = Schema::new();
    let server = server();
    let url = with_part(
        &server,
        "@",
        '/',
        &host_and_port(&server).replace("127.0.0.1", host),
    );
    let url = credentials.map_or(url.clone(), |credentials| {
        with_part(&url, "//", '@', credentials)
    });
    let options = options.replace('~', &variable("HARNESS_TEST_POSTGRES_CERTIFICATES"));
    let name = &schema.name;
    let url = url.replace(
        "sslmode=disable",
        &format!("hostaddr=127.0.0.1&schema={name}&application_name={name}&{options}"),
    );
    let _store = PostgresStore::connect(url)
        .await
        .map_err(|error| error.to_string())?;
    let ssl = format!(
        "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = '{name}'"
    );
    Ok(schema.sql(&ssl).await[0] == "t")
}

#[tokio::test]
async fn a_url_that_cannot_be_used_says_why_and_keeps_its_password() {
    // Each is refused before any connection is tried.
    for (url, words) in [
        ("mysql://app:hunter2@db.invalid/shop", "postgres://"),
        ("host=db.invalid password=hunter2", "postgres://"),
        ("postgres://app:p@hunter2@db.invalid/shop", "%40"),
        ("postgres://app:hunter2?x@db.invalid/shop", "%3F"),
        ("postgres://db.invalid/shop?password=hunter2@x", "%40"),
        ("postgres://db.invalid/shop?password=a&hunter2=b", "unknown"),
        ("postgres://app:hunter2/shop", "port"),
        ("postgres://app:hunter2@/shop", "no host"),
        (
            "postgres://app:hunter2@db.invalid/shop?sslmod=require",
            "`sslmod`",
        ),
        (
            "postgres://app:hunter2@db.invalid/shop?sslmode=on",
            "verify-full",
        ),
        (
            "postgres://app:hunter2@db.invalid/shop?sslmode=verify-ca",
            "sslrootcert",
        ),
        (
            "postgres://app:hunter2@db.invalid/shop?sslmode=require&sslrootcert=system",
            "verify-full",
        ),
        (
            "postgres://app:hunter2@db.invalid/shop?sslrootcert=missing.crt",
            "missing.crt",
        ),
        (
            "postgres://app:hunter2@db.invalid/shop?sslrootcert=Cargo.toml",
            "no PEM certificate",
        ),
        (
            "postgres://app:hunter2@db.invalid/shop?sslcert=a.crt",
            "sslkey",
        ),
        ("postgres://app:hunter2@db.invalid/shop?schema=", "schema"),
    ] {
        let said = refusal(url).await;
        assert!(
            said.contains(words) && !said.contains("hunter2"),
            "{url}: {said}"
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_refusal_names_the_server_and_nothing_shows_the_password() {
    let schema = Schema::new();
    let server = server();
    let password = server.split([':', '@']).nth(2).unwrap();
    // The port stays ours, and refuses connections.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    for (url, words) in [
        (
            with_part(&server, "//", '@', &format!("nobody:{password}")),
            "password authentication failed",
        ),
        (
            server.replace("/postgres?", "/missing?"),
            "\"missing\" does not exist",
        ),
        (
            with_part(&server, "@", '/', &closed.local_addr().unwrap().to_string()),
            "refused",
        ),
    ] {
        let said = refusal(&url).await;
        assert!(
            said.contains(words) && said.contains(host_and_port(&url)) && !said.contains(password),
            "{said}"
        );
    }
    let shown = format!(
        "{:?}",
        PostgresStore::connect(format!(" {}\r\n", schema.url))
            .await
            .unwrap()
    );
    assert!(
        shown.contains(host_and_port(&server)) && !shown.contains(password),
        "{shown}"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_sslmode_checks_what_it_does_in_libpq() {
    for (host, options, expected) in [
        ("127.0.0.1", "sslmode=disable", Ok(false)),
        ("127.0.0.1", "", Ok(true)),
        (
            "127.0.0.1",
            "sslmode=require&channel_binding=require",
            Ok(true),
        ),
        (
            "127.0.0.1",
            "sslmode=require&sslrootcert=~/stranger.crt",
            Err("UnknownIssuer"),
        ),
        (
            "127.0.0.1",
            "sslmode=verify-ca&sslrootcert=~/authority.crt",
            Ok(true),
        ),
        (
            "127.0.0.1",
            "sslmode=verify-ca&sslrootcert=~/stranger.crt",
            Err("UnknownIssuer"),
        ),
        (
            "127.0.0.1",
            "sslmode=verify-full&sslrootcert=~/authority.crt",
            Err("not valid for name"),
        ),
        (
            "localhost",
            "sslmode=verify-full&sslrootcert=~/authority.crt",
            Ok(true),
        ),
        (
            "localhost",
            "sslmode=verify-full&sslrootcert=~/stranger.crt",
            Err("UnknownIssuer"),
        ),
        ("localhost", "sslmode=verify-full", Err("UnknownIssuer")),
        ("localhost", "sslrootcert=system", Err("UnknownIssuer")),
    ] {
        match (encrypted(host, None, options).await, expected) {
            (Err(said), Err(words)) if said.contains(words) => {}
            (found, expected) => assert_eq!(found, expected.map_err(String::from), "{options}"),
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_client_certificate_stands_for_a_password() {
    Schema::new()
        .sql("DROP ROLE IF EXISTS certified; CREATE ROLE certified LOGIN IN ROLE harness")
        .await;
    let connect = |options| encrypted("localhost", Some("certified"), options);
    assert_eq!(
        connect("options=-crole%3Dharness&sslcert=~/certified.crt&sslkey=~/certified.key").await,
        Ok(true)
    );
    assert!(connect("").await.unwrap_err().contains("certificate"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn workers_that_start_together_make_the_tables_once() {
    for _ in 0..3 {
        let schema = Schema::new();
        let stores = try_join_all((0..12).map(|_| PostgresStore::connect(&schema.url)))
            .await
            .unwrap();
        assert_eq!(
            schema.sql("SELECT version FROM harness_format").await,
            ["1"]
        );
        try_join_all(
            stores
                .iter()
                .map(async |store| store.list(&Query::default()).await),
        )
        .await
        .unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_role_that_may_only_use_the_tables_is_enough() {
    let schema = Schema::new();
    let run = RunId::from("a");
    let name = &schema.name;
    schema
        .sql(&format!("CREATE ROLE {name} LOGIN PASSWORD 'word'"))
        .await;
    let url = with_part(&schema.url, "//", '@', &format!("{name}:word"));
    assert!(refusal(&url).await.contains("permission denied"));
    schema.store().await;
    let rights = format!("SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {name}");
    schema
        .sql(&format!(
            "GRANT USAGE ON SCHEMA {name} TO {name}; GRANT {rights} TO {name}"
        ))
        .await;
    let store = PostgresStore::connect(url).await.unwrap();
    store
        .append(&store.claim(&run).await.unwrap(), note(0, json!(0)), Synced)
        .await
        .unwrap();
    schema
        .sql(&format!(
            "GRANT USAGE ON ALL SEQUENCES IN SCHEMA {name} TO {name}"
        ))
        .await;
    #[cfg(feature = "memory")]
    harness_memory::Memory::on(&store)
        .remember("A note")
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_newer_format_is_refused_also_when_it_arrives_later() {
    let schema = Schema::new();
    let run = RunId::from("a");
    let store = schema.store().await;
    let lease = store.claim(&run).await.unwrap();
    store
        .append(&lease, note(0, json!(0)), Synced)
        .await
        .unwrap();
    schema.sql("UPDATE harness_format SET version = 2").await;
    for error in [
        PostgresStore::connect(&schema.url).await.err(),
        store.append(&lease, note(1, json!(1)), Synced).await.err(),
        store.claim(&"b".into()).await.err(),
        store.read(&run).await.err(),
        store.list(&Query::default()).await.err(),
        store.post(&run, Mail::Cancel).await.err(),
        store.remove(&lease).await.err(),
    ] {
        assert!(
            matches!(&error, Some(StoreError::Unreadable(why)) if why.contains("format 2, from a newer")),
            "{error:?}"
        );
    }
    assert_eq!(
        schema
            .sql("SELECT version FROM harness_format; SELECT count(*) FROM records")
            .await,
        ["2", "1"]
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn anothers_tables_and_a_narrow_encoding_are_refused_and_left_alone() {
    let schema = Schema::new();
    let name = &schema.name;
    schema
        .sql(&format!(
            "CREATE SCHEMA {name}; CREATE TABLE mail (letter text)"
        ))
        .await;
    assert!(
        refusal(&schema.url)
            .await
            .contains("\"mail\" already exists")
    );
    assert_eq!(
        schema
            .sql("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
            .await,
        ["mail"]
    );

    schema
        .sql(&format!(
            "CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"
        ))
        .await;
    assert!(
        refusal(&schema.url.replace("/postgres?", &format!("/{name}?")))
            .await
            .contains("LATIN1")
    );
}
