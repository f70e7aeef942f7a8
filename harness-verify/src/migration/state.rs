//! A SQLite database's schema and data, in a form that can be compared.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
};

use rusqlite::{Connection, types::ValueRef};

use crate::evidence::{count, re};

pub(super) struct State {
    /// By kind and name: the definition, and its tokens.
    schema: BTreeMap<String, (String, Vec<String>)>,
    pub(super) tables: BTreeMap<String, Table>,
    pub(super) orphans: usize,
}

/// Sums of hashes, so that the order of rows does not count and memory does not grow with them.
pub(super) struct Table {
    pub(super) rows: usize,
    whole: u64,
    columns: BTreeMap<String, u64>,
}

impl State {
    pub(super) fn of(db: &Connection) -> rusqlite::Result<Self> {
        let mut state = Self {
            schema: BTreeMap::new(),
            tables: BTreeMap::new(),
            orphans: 0,
        };
        let mut objects =
            db.prepare(r"SELECT type, name, sql FROM main.sqlite_schema WHERE name NOT LIKE 'sqlite\_%' ESCAPE '\'")?;
        for object in objects.query_map([], |row| <(String, String, String)>::try_from(row))? {
            let (kind, name, sql) = object?;
            if kind == "table" {
                state
                    .tables
                    .insert(name.to_lowercase(), Table::of(db, &name)?);
            }
            state.schema.insert(
                format!("{kind} {}", name.to_lowercase()),
                (sql.clone(), tokens(&sql)),
            );
        }
        let version = db
            .pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0))?
            .to_string();
        state
            .schema
            .insert("user_version".into(), (version.clone(), vec![version]));
        db.pragma_query(None, "foreign_key_check", |_| {
            state.orphans += 1;
            Ok(())
        })?;
        Ok(state)
    }

    pub(super) fn differences(&self, now: &Self) -> Vec<String> {
        let added = now
            .schema
            .keys()
            .filter(|name| !self.schema.contains_key(*name));
        let mut found: Vec<_> = added.map(|name| format!("{name} is left over")).collect();
        found.extend(self.schema.iter().filter_map(|(name, (was, tokens))| {
            match now.schema.get(name) {
                None => Some(format!("{name} is gone")),
                Some((is, other)) => {
                    (other != tokens).then(|| format!("{name} was `{was}` and is `{is}`"))
                }
            }
        }));
        for (name, was, is) in self
            .tables
            .iter()
            .filter_map(|(name, was)| Some((name, was, now.tables.get(name)?)))
        {
            let changed = was
                .columns
                .iter()
                .filter(|(column, sum)| is.columns.get(*column).is_some_and(|other| other != *sum));
            let changed: Vec<_> = changed.map(|(column, _)| column.as_str()).collect();
            if was.rows != is.rows {
                found.push(format!(
                    "table {name} had {} and has {}",
                    count(was.rows, "row"),
                    is.rows
                ));
            } else if !changed.is_empty() {
                found.push(format!(
                    "table {name} has other values in {}",
                    changed.join(", ")
                ));
            } else if was.whole != is.whole && was.columns.len() == is.columns.len() {
                found.push(format!(
                    "table {name} has its values in other rows or columns"
                ));
            }
        }
        found
    }

    /// The tables with a row whose values are gone from the columns that both states have. `files` are the two
    /// databases, and `allowed` names the tables and columns to leave out.
    pub(super) fn rewritten(
        &self,
        now: &Self,
        files: [&Path; 2],
        allowed: &[String],
    ) -> rusqlite::Result<Vec<String>> {
        let db = Connection::open(files[0])?;
        db.execute("ATTACH ? AS new", [files[1].to_string_lossy()])?;
        let is_allowed = |name: &str| allowed.iter().any(|it| it.to_lowercase() == name);
        let mut found = Vec::new();
        for (name, was) in self.tables.iter().filter(|(name, _)| !is_allowed(name)) {
            let Some(is) = now.tables.get(name) else {
                continue;
            };
            let kept = was
                .columns
                .keys()
                .filter(|it| is.columns.contains_key(*it) && !is_allowed(&format!("{name}.{it}")));
            let kept: Vec<_> = kept.map(|column| quoted(column)).collect();
            let columns = kept.join(", ");
            // A column's own collation may ignore case.
            let exact = kept.join(" COLLATE BINARY, ") + " COLLATE BINARY";
            let select = |from| format!("SELECT {exact} FROM {from}.{}", quoted(name));
            if !columns.is_empty()
                && db
                    .prepare(&format!("{} EXCEPT {}", select("main"), select("new")))?
                    .exists([])?
            {
                found.push(format!(
                    "table {name} has lost rows, or has other values in some of {columns}"
                ));
            }
        }
        Ok(found)
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Table {
    fn of(db: &Connection, name: &str) -> rusqlite::Result<Self> {
        let mut query = db.prepare(&format!("SELECT * FROM main.{}", quoted(name)))?;
        let mut sums: Vec<_> = query
            .column_names()
            .map(|name| (name.to_lowercase(), 0_u64))
            .collect();
        let mut rows = 0;
        let mut whole = 0_u64;
        let mut cursor = query.query([])?;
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
            rows += 1;
            whole = whole.wrapping_add(of_row.finish());
        }
        Ok(Self {
            rows,
            whole,
            columns: sums.into_iter().collect(),
        })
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
        if token.starts_with('\'') {
            token.into()
        } else {
            token.trim_matches(['"', '`', '[', ']']).to_lowercase()
        }
    };
    tokens.map(plain).collect()
}
