use harness_verify::{Outcome::*, testing::Trial};
use rusqlite::Connection;

use crate::support::*;

const UP: &str = "ALTER TABLE orders ADD COLUMN currency TEXT DEFAULT 'EUR';";
const DOWN: &str = "ALTER TABLE orders DROP COLUMN currency;";
const CHECKED: &str = "check: SELECT count(*) = 2 FROM orders WHERE currency = 'EUR'";

/// The connection stays open, so its rows are still in the write-ahead log.
fn fill(trial: &Trial) -> Connection {
    let db = Connection::open(trial.root().join("shop.db")).unwrap();
    let sql = "PRAGMA journal_mode = wal;
        CREATE TABLE users (id INTEGER PRIMARY KEY);
        CREATE TABLE orders (id INTEGER PRIMARY KEY, user REFERENCES users, note TEXT);
        INSERT INTO users VALUES (1);
        INSERT INTO orders VALUES (1, 1, 'gift'), (2, 1, NULL);";
    db.execute_batch(sql).unwrap();
    db
}

async fn sqlite(more: &str) -> Trial {
    trial(
        &[("up.sql", UP), ("down.sql", DOWN)],
        &format!("{{sqlite_migration: shop.db, up: up.sql, down: down.sql, {more}}}"),
    )
    .await
}

#[tokio::test]
async fn a_sqlite_migration_must_come_back_to_the_same_schema_and_data() {
    let trial = sqlite(CHECKED).await;
    trial
        .verdict()
        .await
        .says(Inconclusive, "shop.db does not exist");
    let db = fill(&trial);
    let rebuilt = "BEGIN; create table t(id integer primary key, -- the same\n user references \"users\", note text);
        INSERT INTO t SELECT id, user, note FROM orders; DROP TABLE orders; ALTER TABLE t RENAME TO orders; COMMIT; VACUUM;";
    let outside = folder(&[]);
    let elsewhere = outside.path().join("other.db");
    for (up, down, outcome, words) in [
        (UP, DOWN, Pass, "left the schema and 3 rows as they were"),
        (
            &format!("\u{feff}{UP}\r\n-- done\r\n"),
            rebuilt,
            Pass,
            "3 rows",
        ),
        (UP, "", Fail, "table orders was `CREATE TABLE"),
        (
            &format!("{UP} UPDATE orders SET note = NULL;"),
            DOWN,
            Fail,
            "table orders has other values in note",
        ),
        (
            UP,
            &format!("{DOWN} DELETE FROM orders WHERE id = 2;"),
            Fail,
            "had 2 rows and has 1",
        ),
        (
            UP,
            &format!("{DOWN} UPDATE orders SET note = iif(id = 2, 'gift', NULL);"),
            Fail,
            "in other rows",
        ),
        (
            &format!("{UP} CREATE INDEX by_note ON orders (note);"),
            DOWN,
            Fail,
            "index by_note is left over",
        ),
        (
            &format!("{UP} PRAGMA foreign_keys = off; DELETE FROM users;"),
            DOWN,
            Fail,
            "2 rows whose foreign key",
        ),
        (&UP.replace("EUR", "USD"), DOWN, Fail, "this is not true"),
        (&format!("BEGIN; {UP}"), DOWN, Fail, "transaction open"),
        ("", "", Fail, "up.sql changes nothing"),
        ("ALTER TABLE order", DOWN, Fail, "up.sql failed"),
        (
            &format!("ATTACH '{}' AS o;", elsewhere.display()),
            DOWN,
            Fail,
            "authoriz",
        ),
        (
            &format!("ATTACH '{}' || '' AS o;", elsewhere.display()),
            DOWN,
            Fail,
            "authoriz",
        ),
        (
            &format!("VACUUM INTO '{}';", elsewhere.display()),
            DOWN,
            Fail,
            "authoriz",
        ),
    ] {
        trial.write("up.sql", up);
        trial.write("down.sql", down);
        trial.verdict().await.says(outcome, words);
    }
    assert!(!elsewhere.exists());
    assert_eq!(
        db.prepare("SELECT * FROM orders").unwrap().column_count(),
        3
    );
}

#[tokio::test]
async fn an_up_that_garbles_data_fails_even_if_down_restores_it() {
    let people = |trial: &Trial| {
        let sql = "CREATE TABLE people (id, first COLLATE NOCASE, last); INSERT INTO people VALUES (1, 'Ada', 'King'), (2, 'Bo', 'Li')";
        Connection::open(trial.root().join("shop.db"))
            .unwrap()
            .execute_batch(sql)
            .unwrap();
    };
    let swap = "UPDATE people SET first = last, last = first";
    let rename = "ALTER TABLE people RENAME first TO t; ALTER TABLE people RENAME last TO first;
        ALTER TABLE people RENAME t TO last";
    let trial = sqlite("").await;
    people(&trial);
    for (up, down, outcome) in [
        (swap, swap, Fail),
        (rename, rename, Fail),
        (
            "UPDATE people SET first = 'ADA' WHERE id = 1",
            "UPDATE people SET first = 'Ada' WHERE id = 1",
            Fail,
        ),
        (
            "UPDATE people SET id = 3 - id",
            "UPDATE people SET id = 3 - id",
            Fail,
        ),
        (
            "UPDATE people SET last = '?' || last",
            "UPDATE people SET last = substr(last, 2)",
            Fail,
        ),
        (
            "INSERT INTO people VALUES (3, 'Cy', 'Wu')",
            "DELETE FROM people WHERE id = 3",
            Pass,
        ),
        (
            "ALTER TABLE people RENAME last TO family",
            "ALTER TABLE people RENAME family TO last",
            Pass,
        ),
    ] {
        trial.write("up.sql", up);
        trial.write("down.sql", down);
        trial.verdict().await.says(
            outcome,
            if outcome == Fail {
                "does not keep the existing data"
            } else {
                "as they were"
            },
        );
    }
    for (rewrites, outcome) in [
        ("People", Pass),
        ("[people.first, people.last]", Pass),
        ("people.first", Fail),
    ] {
        let trial = sqlite(&format!("rewrites: {rewrites}")).await;
        people(&trial);
        trial.write("up.sql", swap);
        trial.write("down.sql", swap);
        trial.verdict().await.assert(outcome);
    }
}

#[tokio::test]
async fn a_migration_by_commands_with_no_check_says_what_it_has_not_shown() {
    let verdict = once(
        &[("db", "a\n")],
        "{migration: {dump: cat db, up: echo b >db, down: echo a >db}}",
    )
    .await;
    assert!(
        verdict
            .assert(Pass)
            .risks
            .iter()
            .any(|risk| risk.contains("has no `check`")),
        "{verdict}"
    );
}

#[tokio::test]
async fn every_row_of_a_check_counts_and_nothing_temporary_outlasts_its_script() {
    let trial = sqlite("check: SELECT note IS NOT NULL FROM orders ORDER BY id").await;
    drop(fill(&trial));
    trial.verdict().await.says(Fail, "this is not true");

    let trial = sqlite("").await;
    drop(fill(&trial));
    trial.write(
        "up.sql",
        "CREATE TEMP TABLE kept AS SELECT * FROM orders; DELETE FROM orders;",
    );
    trial.write("down.sql", "INSERT INTO orders SELECT * FROM kept;");
    trial.verdict().await.says(Fail, "no such table: kept");
}

#[tokio::test]
async fn endless_sql_and_a_damaged_database_are_inconclusive() {
    let trial = sqlite("timeout: 1s").await;
    drop(fill(&trial));
    trial.write(
        "up.sql",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n;",
    );
    trial
        .verdict()
        .await
        .says(Inconclusive, "did not finish within 1s");

    let trial = sqlite("").await;
    trial.write(
        "shop.db",
        "not a database, but long enough to have a header",
    );
    trial
        .verdict()
        .await
        .says(Inconclusive, "shop.db: file is not a database");
}

#[tokio::test]
#[ignore = "needs the sqlite3 program"]
async fn any_database_is_migrated_through_commands() {
    let criterion = "{migration: {copy: cp shop.db $SCRATCH, dump: sqlite3 $SCRATCH .dump, up: sqlite3 -bail $SCRATCH <up.sql,
        check: sqlite3 $SCRATCH 'SELECT currency FROM orders', down: sqlite3 -bail $SCRATCH <down.sql, drop: rm $SCRATCH}}";
    let trial = trial(
        &[("up.sql", UP), ("down.sql", DOWN)],
        &criterion.replace('\n', " "),
    )
    .await;
    trial.verdict().await.says(Inconclusive, "`copy` failed");
    drop(fill(&trial));
    trial.verdict().await.says(Pass, "as they were");
    trial.write("up.sql", format!("{UP} UPDATE orders SET note = NULL;"));
    trial.verdict().await.says(
        Fail,
        "- INSERT INTO orders VALUES(1,1,'gift');\n+ INSERT INTO orders VALUES(1,1,NULL);",
    );
    trial.write("up.sql", "CREATE TABLE t (a);");
    trial.verdict().await.says(Fail, "`check` failed");
}

#[tokio::test]
async fn a_dump_that_cannot_be_compared_is_inconclusive() {
    once(&[], "{migration: {dump: 'true', up: 'true', down: 'true'}}")
        .await
        .says(Inconclusive, "printed nothing");
    once(
        &[],
        "{migration: {dump: 'echo >> n; wc -l n', up: 'true', down: 'true'}}",
    )
    .await
    .says(Inconclusive, "repeatable");
    once(
        &[],
        "{migration: {dump: echo same, up: 'true', down: 'true'}}",
    )
    .await
    .says(Fail, "changes nothing");
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server of its own on loopback, at HARNESS_TEST_PGPORT"]
async fn postgresql_is_migrated_on_a_copy_that_is_then_dropped() {
    let port = std::env::var("HARNESS_TEST_PGPORT").unwrap();
    let server = [
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", &port),
        ("PGUSER", "postgres"),
    ];
    let psql = |database: &str, sql: &str| {
        let output = std::process::Command::new("psql")
            .envs(server)
            .args(["-Atc", sql, database])
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    psql("postgres", "CREATE DATABASE shop");
    psql(
        "shop",
        "CREATE TABLE orders (id int, note text); INSERT INTO orders VALUES (1, 'gift'), (2, NULL)",
    );
    let shell = server.into_iter().fold(
        harness_tools::Shell::default().network(true),
        |shell, (name, value)| shell.env(name, value),
    );
    let commands = harness_core::json!({
        "copy": "createdb --template shop $SCRATCH",
        "dump": "pg_dump --inserts --restrict-key=k $SCRATCH",
        "up": "psql -v ON_ERROR_STOP=1 -f up.sql $SCRATCH",
        "down": "psql -v ON_ERROR_STOP=1 -f down.sql $SCRATCH",
        "drop": "dropdb $SCRATCH",
    });
    // The update moves the row to the end of the table.
    let up = format!("{UP} UPDATE orders SET currency = 'USD' WHERE id = 1;");
    let files = [("up.sql", &*up), ("down.sql", DOWN)];
    let trial = Trial::with_files(
        files,
        harness_verify::Migration::new(shell),
        ("migration", commands),
    )
    .await;
    trial.verdict().await.assert(Pass);
    trial.write(
        "down.sql",
        format!("{DOWN} DELETE FROM orders WHERE id = 1;"),
    );
    trial
        .verdict()
        .await
        .says(Fail, "- INSERT INTO public.orders VALUES (1, 'gift');");
    assert_eq!(
        psql(
            "shop",
            "SELECT datname FROM pg_database WHERE datname LIKE 'scratch%'"
        ),
        ""
    );
    assert_eq!(psql("shop", "SELECT * FROM orders"), "1|gift\n2|\n");
}

#[tokio::test]
async fn a_down_that_moves_a_column_to_another_table_fails() {
    let files = [
        ("db", "TABLE a (\n  x\n)\nTABLE b (\n  y\n)\n"),
        ("swapped", "TABLE a (\n  y\n)\nTABLE b (\n  x\n)\n"),
    ];
    let steps = "{migration: {dump: cat db, up: echo more >>db, down: cp swapped db}}";
    once(&files, steps).await.says(Fail, "- TABLE a (  x");
}
