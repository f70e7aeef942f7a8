//! Rows with named columns, from JSON or from CSV as people save it.

use std::collections::HashMap;

use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::value::{Decimal, Spelling};
use crate::evidence::{clip, re};

/// How many rows of titles may stand above the header.
const MOST_TITLES: usize = 50;

pub(super) struct Table {
    pub(super) columns: Vec<String>,
    pub(super) rows: Vec<Row>,
    /// Each column's place, by its name as [`folded`].
    places: HashMap<String, usize>,
    /// What the format itself suggests.
    pub(super) usual: Spelling,
}

pub(super) struct Row {
    /// Its line in CSV, or its position in JSON, counted from 1.
    pub(super) number: u64,
    /// The cells that are not empty, ordered by their column's place.
    cells: Vec<(usize, String)>,
}

impl Row {
    fn new<'a>(number: u64, cells: impl Iterator<Item = (usize, &'a str)>) -> Self {
        let cells = cells.map(|(at, cell)| (at, tidy(cell))).filter(|(_, cell)| !cell.is_empty());
        let mut cells: Vec<_> = cells.collect();
        cells.sort();
        Self { number, cells }
    }

    pub(super) fn cell(&self, column: usize) -> &str {
        self.cells.binary_search_by_key(&column, |(at, _)| *at).map_or("", |at| &self.cells[at].1)
    }
}

/// Text without the differences that no reader can see.
fn tidy(text: &str) -> String {
    text.trim().replace("\r\n", "\n").nfc().map(|c| if matches!(c, '\u{a0}' | '\u{202f}') { ' ' } else { c }).collect()
}

/// "Unit Price" and "unit_price" are one column.
fn folded(name: &str) -> String {
    tidy(name).to_lowercase().split([' ', '_', '-', '\n']).collect()
}

impl Table {
    /// Reads JSON if `text` starts like it, and otherwise CSV whose header names the `key` columns.
    pub(super) fn read(text: &str, key: &[String]) -> Result<Self, String> {
        let mut table =
            Self { columns: Vec::new(), rows: Vec::new(), places: HashMap::new(), usual: Spelling::default() };
        if re!(r#"^\s*(\{\s*["}]|\[\s*[\[{\]"\d])"#).is_match(text) {
            table.read_json(text)?
        } else {
            table.read_csv(text, key)?
        }
        Ok(table)
    }

    pub(super) fn column(&self, name: &str) -> Option<usize> {
        self.places.get(&folded(name)).copied()
    }

    fn read_json(&mut self, text: &str) -> Result<(), String> {
        let values = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>();
        let values = values.map_err(|error| format!("it is not valid JSON: {error}"))?;
        let is_rows = |value: &&Value| value.as_array().is_some_and(|rows| rows.first().is_some_and(Value::is_object));
        let rows = match &values[..] {
            [Value::Array(rows)] => rows,
            [Value::Object(fields)] => match fields.values().filter(is_rows).collect::<Vec<_>>()[..] {
                [Value::Array(rows)] => rows,
                _ => &values,
            },
            _ => &values,
        };
        self.usual.decimal = Some(Decimal::Point);
        for (row, number) in rows.iter().zip(1..) {
            let fields = row.as_object().ok_or_else(|| format!("row {number} is not an object"))?;
            let mut cells = Vec::new();
            for (name, value) in fields {
                let at = *self.places.entry(folded(name)).or_insert(self.columns.len());
                self.columns.extend((at == self.columns.len()).then(|| name.clone()));
                if self.columns[at] != *name && fields.contains_key(&self.columns[at]) {
                    return Err(format!("row {number} has both `{}` and `{name}`", self.columns[at]));
                }
                cells.push(match value {
                    Value::Null => continue,
                    Value::String(text) => (at, text.clone()),
                    other => (at, other.to_string()),
                });
            }
            self.rows.push(Row::new(number, cells.iter().map(|(at, cell)| (*at, cell.as_str()))));
        }
        Ok(())
    }

    fn read_csv(&mut self, text: &str, key: &[String]) -> Result<(), String> {
        let key: Vec<_> = key.iter().map(|name| folded(name)).collect();
        let headed = b"|\t;,".iter().filter_map(|&separator| {
            let reader = csv::ReaderBuilder::new()
                .delimiter(separator)
                .has_headers(false)
                .flexible(true)
                .from_reader(text.as_bytes());
            let mut records = reader.into_records().map_while(Result::ok);
            let is_header =
                |record: &csv::StringRecord| key.iter().all(|key| record.iter().any(|name| folded(name) == *key));
            let header = records.by_ref().take(MOST_TITLES).find(is_header)?;
            Some((separator, header, records))
        });
        let Some((separator, header, records)) = headed.max_by_key(|(_, header, _)| header.len()) else {
            let first = clip(text.lines().find(|line| !line.trim().is_empty()).unwrap_or("nothing"), 120);
            return Err(format!("no header row names the key `{}`; the file starts with: {first}", key.join("`, `")));
        };
        self.usual.decimal = (separator == b',').then_some(Decimal::Point);
        self.columns = header.iter().map(|name| name.trim().to_owned()).collect();
        for (at, name) in self.columns.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            if self.places.insert(folded(name), at).is_some() {
                return Err(format!("two columns are called `{name}`"));
            }
        }
        for record in records.filter(|record| *record != header) {
            let row = Row::new(record.position().map_or(0, csv::Position::line), record.iter().enumerate());
            match row.cells.last() {
                Some((at, _)) if *at >= header.len() => {
                    let (number, separator) = (row.number, char::from(separator));
                    return Err(format!(
                        "row {number} has more cells than the header; put quotes around a value with {separator:?} in it"
                    ));
                }
                Some(_) => self.rows.push(row),
                None => {}
            }
        }
        Ok(())
    }
}
