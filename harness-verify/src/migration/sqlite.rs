//! A migration of a SQLite database, tried on a copy.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
    sync::{Arc, Weak},
};

use harness_core::{
    Verdict,
    document::{TimeSpan, one_or_many},
    verify::{Candidate, Plan, Rung},
};
use rusqlite::{
    Connection,
    config::DbConfig,
    hooks::{AuthAction, AuthContext, Authorization},
    types::ValueRef,
};
use serde::Deserialize;

use crate::{
    evidence::{clip, count, list, re},
    verifier::{Halt, Judged, blocking, plan, verifier},
    work::{Relative, Work},
};

/// The kind `sqlite_migration`: on a copy of the database, `up` applies, each `check` is true, `down` applies,
/// and schema and data are then as they were. It needs the `sqlite` feature.
///
/// ```yaml
/// - sqlite_migration: shop.db      # never written, and the run may not change it
///   up: migrations/2.up.sql
///   down: migrations/2.down.sql
///   check: SELECT count(*) = 0 FROM orders WHERE currency IS NULL
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct SqliteMigration;

#[derive(Deserialize)]
struct Args {
    sqlite_migration: Relative,
    up: Relative,
    down: Relative,
    #[serde(default, deserialize_with = "one_or_many")]
    check: Vec<String>,
    rung: Option<Rung>,
    timeout: Option<TimeSpan>,
}

verifier!(SqliteMigration, Args);

impl SqliteMigration {
    async fn judge(&self, args: Args, candidate: &Candidate) -> Judged {
        let (work, scratch) = (Work::of(candidate)?, tempfile::tempdir()?);
        let database = &args.sqlite_migration;
        // Opening the original, even to read, would write files beside it.
        let risks = work.reference(database)?;
        work.copy(database, scratch.path().join("copy")).await.map_err(Halt::blameless)?;
        for log in ["-wal", "-journal"] {
            match work.copy(&format!("{database}{log}"), scratch.path().join(format!("copy{log}"))).await {
                Err(Halt::Fail(_absent)) => {}
                copied => copied?,
            }
        }
        let (up, down) = (work.text(&args.up).await?, work.text(&args.down).await?);
        // Dropped with this future, which interrupts SQL that would never end.
        let wanted = Arc::new(());
        let still_wanted = Arc::downgrade(&wanted);
        let verdict = blocking(move || args.rehearse(&scratch.path().join("copy"), &up, &down, still_wanted)).await?;
        Ok(risks.into_iter().fold(verdict, Verdict::risk))
    }
}

impl Args {
    fn plan(&self) -> Result<Plan, String> {
        Ok(plan(Rung::Integration, self.rung, self.timeout))
    }

    fn rehearse(&self, copy: &Path, up: &str, down: &str, wanted: Weak<()>) -> Judged {
        let unreadable = |error| Halt::Unsure(format!("{}: {error}", self.sqlite_migration));
        // Each stage has its own connection, as it will in use, so that no temporary table or setting carries over.
        let connect = || open(copy, wanted.clone()).map_err(unreadable);
        let before = State::of(&connect()?).map_err(unreadable)?;
        let apply = |file: &Relative, sql: &str| {
            let failed =
                |error: rusqlite::Error| Halt::Fail(format!("{file} failed: {}", clip(&error.to_string(), 600)));
            let db = connect()?;
            db.execute_batch(sql).map_err(failed)?;
            if !db.is_autocommit() {
                return Err(Halt::Fail(format!("{file} leaves its transaction open; end it with COMMIT")));
            }
            let state = State::of(&db).map_err(failed)?;
            match state.orphans.saturating_sub(before.orphans) {
                0 => Ok(state),
                more => {
                    Err(Halt::Fail(format!("{file} leaves {} whose foreign key points at nothing", count(more, "row"))))
                }
            }
        };
        if before.differences(&apply(&self.up, up)?).is_empty() {
            return Err(Halt::Fail(format!("{} changes nothing", self.up)));
        }
        for query in &self.check {
            match holds(&connect()?, query) {
                Ok(true) => {}
                Ok(false) => return Err(Halt::Fail(format!("after {}, this is not true: {query}", self.up))),
                Err(error) => return Err(Halt::Fail(format!("after {}, a check failed: {error}", self.up))),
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
        let rows = count(before.tables.values().map(|table| table.rows).sum(), "row");
        let checks = count(self.check.len(), "check");
        Ok(Verdict::pass(format!("on a copy, up, {checks} and down left the schema and {rows} as they were")))
    }
}

/// Whether a query gives rows, and each of them starts with a true value.
fn holds(db: &Connection, query: &str) -> rusqlite::Result<bool> {
    let mut query = db.prepare(query)?;
    let (mut rows, mut any) = (query.query([])?, false);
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
        AuthAction::Pragma { pragma_name, .. } if re!("(?i)directory|heap_limit|max_page").is_match(pragma_name) => {
            Authorization::Deny
        }
        _ => Authorization::Allow,
    }))?;
    Ok(db)
}

struct State {
    /// By kind and name: the definition, and its tokens.
    schema: BTreeMap<String, (String, Vec<String>)>,
    tables: BTreeMap<String, Table>,
    orphans: usize,
}

/// Sums of hashes, so that the order of rows does not count and memory does not grow with them.
struct Table {
    rows: usize,
    whole: u64,
    columns: BTreeMap<String, u64>,
}

impl State {
    fn of(db: &Connection) -> rusqlite::Result<Self> {
        let mut state = Self { schema: BTreeMap::new(), tables: BTreeMap::new(), orphans: 0 };
        let mut objects =
            db.prepare(r"SELECT type, name, sql FROM main.sqlite_schema WHERE name NOT LIKE 'sqlite\_%' ESCAPE '\'")?;
        for object in objects.query_map([], |row| <(String, String, String)>::try_from(row))? {
            let (kind, name, sql) = object?;
            if kind == "table" {
                state.tables.insert(name.to_lowercase(), Table::of(db, &name)?);
            }
            state.schema.insert(format!("{kind} {}", name.to_lowercase()), (sql.clone(), tokens(&sql)));
        }
        let version = db.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0))?.to_string();
        state.schema.insert("user_version".into(), (version.clone(), vec![version]));
        db.pragma_query(None, "foreign_key_check", |_| {
            state.orphans += 1;
            Ok(())
        })?;
        Ok(state)
    }

    fn differences(&self, now: &Self) -> Vec<String> {
        let added = now.schema.keys().filter(|name| !self.schema.contains_key(*name));
        let mut found: Vec<_> = added.map(|name| format!("{name} is left over")).collect();
        found.extend(self.schema.iter().filter_map(|(name, (was, tokens))| match now.schema.get(name) {
            None => Some(format!("{name} is gone")),
            Some((is, other)) => (other != tokens).then(|| format!("{name} was `{was}` and is `{is}`")),
        }));
        for (name, was, is) in self.tables.iter().filter_map(|(name, was)| Some((name, was, now.tables.get(name)?))) {
            let changed =
                was.columns.iter().filter(|(column, sum)| is.columns.get(*column).is_some_and(|other| other != *sum));
            let changed: Vec<_> = changed.map(|(column, _)| column.as_str()).collect();
            if was.rows != is.rows {
                found.push(format!("table {name} had {} and has {}", count(was.rows, "row"), is.rows));
            } else if !changed.is_empty() {
                found.push(format!("table {name} has other values in {}", changed.join(", ")));
            } else if was.whole != is.whole && was.columns.len() == is.columns.len() {
                found.push(format!("table {name} has its values in other rows or columns"));
            }
        }
        found
    }
}

impl Table {
    fn of(db: &Connection, name: &str) -> rusqlite::Result<Self> {
        let mut query = db.prepare(&format!("SELECT * FROM main.\"{}\"", name.replace('"', "\"\"")))?;
        let mut sums: Vec<_> = query.column_names().map(|name| (name.to_lowercase(), 0_u64)).collect();
        let (mut rows, mut whole, mut cursor) = (0, 0_u64, query.query([])?);
        while let Some(row) = cursor.next()? {
            let mut of_row = DefaultHasher::new();
            for (at, (_, sum)) in sums.iter_mut().enumerate() {
                let mut of_cell = DefaultHasher::new();
                match row.get_ref(at)? {
                    ValueRef::Null => 0.hash(&mut of_cell),
                    ValueRef::Integer(n) => (1, n).hash(&mut of_cell),
                    ValueRef::Real(n) => (2, n.to_bits()).hash(&mut of_cell),
                    ValueRef::Text(bytes) => (3, bytes).hash(&mut of_cell),
                    ValueRef::Blob(bytes) => (4, bytes).hash(&mut of_cell),
                }
                *sum = sum.wrapping_add(of_cell.finish());
                of_row.write_u64(of_cell.finish());
            }
            (rows, whole) = (rows + 1, whole.wrapping_add(of_row.finish()));
        }
        Ok(Self { rows, whole, columns: sums.into_iter().collect() })
    }
}

/// A definition without its spacing, comments, case and quoting, which a rebuilt table does not keep.
fn tokens(sql: &str) -> Vec<String> {
    let token = re!(r#"(?s)--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|\w+|\S"#);
    let tokens = token
        .find_iter(sql)
        .map(|found| found.as_str())
        .filter(|token| !token.starts_with("--") && !token.starts_with("/*"));
    let plain = |token: &str| {
        if token.starts_with('\'') { token.into() } else { token.trim_matches(['"', '`', '[', ']']).to_lowercase() }
    };
    tokens.map(plain).collect()
}
