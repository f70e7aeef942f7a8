//! A migration of a SQLite database, tried on a copy.

use std::{
    path::Path,
    sync::{Arc, Weak},
};

use harness_core::{
    TimeSpan, Verdict,
    document::one_or_many,
    verify::{Candidate, Plan, Rung},
};
use rusqlite::{
    Connection,
    config::DbConfig,
    hooks::{AuthAction, AuthContext, Authorization},
    types::ValueRef,
};
use serde::Deserialize;

use super::state::State;
use crate::{
    evidence::{clip, count, list, re},
    halt::{CheckResult, Halt, blocking},
    verifier::{Options, plan, verifier},
    work::{RelativePath, Work},
};

/// The kind `sqlite_migration`: on a copy of the database, `up` applies, each `check` is true, `down` applies,
/// and schema and data are then as they were. It needs the `sqlite` feature.
///
/// `up` must also keep the values in every column that it keeps, unless `rewrites` names the column or its table.
/// Otherwise a `down` that repeats the mistake, such as by swapping two columns back, would hide it.
///
/// ```yaml
/// - sqlite_migration: shop.db      # never written, and the run may not change it
///   up: migrations/2.up.sql
///   down: migrations/2.down.sql
///   check: SELECT count(*) = 0 FROM orders WHERE currency IS NULL
///   rewrites: [orders.price]       # `up` is meant to change these values
/// ```
///
/// ```
/// # #[tokio::main] async fn main() {
/// use harness_core::Criterion;
/// use harness_verify::{Outcome, SqliteMigration, testing::Trial};
///
/// let files = [("shop.db", ""), ("up.sql", "CREATE TABLE coupons (code)"), ("down.sql", "DROP TABLE coupons")];
/// let safe = Criterion::new("sqlite_migration", "shop.db").with("up", "up.sql").with("down", "down.sql");
/// Trial::with_files(files, SqliteMigration, safe).await.verdict().await.assert(Outcome::Pass);
/// # }
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct SqliteMigration;

#[derive(Deserialize)]
struct Args {
    sqlite_migration: RelativePath,
    up: RelativePath,
    down: RelativePath,
    #[serde(default, deserialize_with = "one_or_many")]
    check: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    rewrites: Vec<String>,
    rung: Option<Rung>,
    timeout: Option<TimeSpan>,
}

impl Options for Args {
    fn plan(&self) -> Result<Plan, String> {
        Ok(plan(Rung::Integration, self.rung, self.timeout))
    }
}

verifier!(SqliteMigration);

impl SqliteMigration {
    async fn evaluate(&self, args: Args, candidate: &Candidate) -> CheckResult {
        let work = Work::of(candidate)?;
        let scratch = tempfile::tempdir()?;
        let database = &args.sqlite_migration;
        // Opening the original, even to read, would write files beside it.
        let risks = work.reference(database).await?;
        work.copy(database, scratch.path().join("copy"))
            .await
            .map_err(Halt::into_inconclusive)?;
        for log in ["-wal", "-journal"] {
            match work
                .copy(
                    &format!("{database}{log}"),
                    scratch.path().join(format!("copy{log}")),
                )
                .await
            {
                Err(Halt::Fail(_absent)) => {}
                copied => copied?,
            }
        }
        let up = work.text(&args.up).await?;
        let down = work.text(&args.down).await?;
        // Dropped with this future, which interrupts SQL that would never end.
        let wanted = Arc::new(());
        let still_wanted = Arc::downgrade(&wanted);
        let verdict = blocking(move || {
            args.round_trip(&scratch.path().join("copy"), &up, &down, still_wanted)
        })
        .await?;
        Ok(risks.into_iter().fold(verdict, Verdict::risk))
    }
}

impl Args {
    fn round_trip(&self, copy: &Path, up: &str, down: &str, wanted: Weak<()>) -> CheckResult {
        let unreadable = |error| Halt::Inconclusive(format!("{}: {error}", self.sqlite_migration));
        // Each stage has its own connection, as it will in use, so that no temporary table or setting carries over.
        let connect = || open(copy, wanted.clone()).map_err(unreadable);
        let before = State::of(&connect()?).map_err(unreadable)?;
        let apply = |file: &RelativePath, sql: &str| {
            let failed = |error: rusqlite::Error| {
                Halt::Fail(format!("{file} failed: {}", clip(&error.to_string(), 600)))
            };
            let db = connect()?;
            db.execute_batch(sql).map_err(failed)?;
            if !db.is_autocommit() {
                return Err(Halt::Fail(format!(
                    "{file} leaves its transaction open; end it with COMMIT"
                )));
            }
            let state = State::of(&db).map_err(failed)?;
            match state.orphans.saturating_sub(before.orphans) {
                0 => Ok(state),
                more => Err(Halt::Fail(format!(
                    "{file} leaves {} whose foreign key points at nothing",
                    count(more, "row")
                ))),
            }
        };
        let original = copy.with_file_name("original");
        std::fs::copy(copy, &original)?;
        let migrated = apply(&self.up, up)?;
        if before.differences(&migrated).is_empty() {
            return Err(Halt::Fail(format!("{} changes nothing", self.up)));
        }
        let rewritten = before
            .rewritten(&migrated, [&original, copy], &self.rewrites)
            .map_err(unreadable)?;
        for query in &self.check {
            match holds(&connect()?, query) {
                Ok(true) => {}
                Ok(false) => {
                    return Err(Halt::Fail(format!(
                        "after {}, this is not true: {query}",
                        self.up
                    )));
                }
                Err(error) => {
                    return Err(Halt::Fail(format!(
                        "after {}, a check failed: {error}",
                        self.up
                    )));
                }
            }
        }
        let differences = before.differences(&apply(&self.down, down)?);
        if !differences.is_empty() {
            return Err(Halt::Fail(format!(
                "{} does not put the database back as it was:\n{}",
                self.down,
                list(differences)
            )));
        }
        if !rewritten.is_empty() {
            return Err(Halt::Fail(format!(
                "{} does not keep the existing data:\n{}\nIf that is the aim, the criterion must list the column or its \
                 table under `rewrites`.",
                self.up,
                list(rewritten)
            )));
        }
        let rows = count(before.tables.values().map(|table| table.rows).sum(), "row");
        let checks = count(self.check.len(), "check");
        Ok(Verdict::pass(format!(
            "on a copy, up, {checks} and down left the schema and {rows} as they were"
        )))
    }
}

/// Whether a query gives rows, and each of them starts with a true value.
fn holds(db: &Connection, query: &str) -> rusqlite::Result<bool> {
    let mut query = db.prepare(query)?;
    let mut rows = query.query([])?;
    let mut any = false;
    while let Some(row) = rows.next()? {
        if !matches!(row.get_ref(0)?, ValueRef::Integer(n) if n != 0) {
            return Ok(false);
        }
        any = true;
    }
    Ok(any)
}

/// A connection on which SQL from the model can reach no other file.
fn open(path: &Path, wanted: Weak<()>) -> rusqlite::Result<Connection> {
    let mut db = Connection::open(path)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    db.pragma_update(None, "foreign_keys", true)?;
    let pages: i64 = db.pragma_query_value(None, "page_count", |row| row.get(0))?;
    db.pragma_update(None, "max_page_count", pages * 4 + (1 << 18))?;
    db.progress_handler(10_000, Some(move || wanted.strong_count() == 0))?;
    db.authorizer(Some(|asked: AuthContext<'_>| match asked.action {
        // A plain VACUUM attaches a database with no name.
        AuthAction::Attach { filename: "" } => Authorization::Allow,
        AuthAction::Attach { .. } | AuthAction::Unknown { .. } => Authorization::Deny,
        AuthAction::Pragma { pragma_name, .. }
            if re!("(?i)directory|heap_limit|max_page").is_match(pragma_name) =>
        {
            Authorization::Deny
        }
        _ => Authorization::Allow,
    }))?;
    Ok(db)
}
