//! Rows with named columns, from JSON or from CSV as people save it.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use harness_core::text::suggestion;
use serde_json::{Value, value::RawValue};
use unicode_normalization::UnicodeNormalization;

use super::{
    agreement::Kind,
    value::{Decimal, Format, is_sum},
};
use crate::evidence::{clip, re};

/// How many rows of titles may stand above the header.
const MAX_TITLES: usize = 50;

#[derive(Default)]
pub(super) struct Table {
    pub(super) columns: Vec<String>,
    pub(super) rows: Vec<Row>,
    /// Each column's place, by its name as [`normalized`].
    places: HashMap<String, usize>,
    /// What the format itself suggests.
    pub(super) usual: Format,
}

pub(super) struct Row {
    /// Its line in CSV, or its position in JSON, counted from 1.
    pub(super) number: u64,
    /// The cells that are not empty, ordered by their column's place.
    cells: Vec<(usize, String, Option<Kind>)>,
}

impl Row {
    fn new<'a>(number: u64, cells: impl Iterator<Item = (usize, &'a str, Option<Kind>)>) -> Self {
        let cells = cells
            .map(|(at, cell, kind)| (at, tidy(cell), kind))
            .filter(|(_, cell, _)| !cell.is_empty());
        let mut cells: Vec<_> = cells.collect();
        cells.sort();
        Self { number, cells }
    }

    pub(super) fn cell(&self, column: usize) -> &str {
        self.find(column).map_or("", |(_, text, _)| text)
    }

    pub(super) fn kind(&self, column: usize) -> Option<Kind> {
        self.find(column)?.2
    }

    fn find(&self, column: usize) -> Option<&(usize, String, Option<Kind>)> {
        self.cells.get(
            self.cells
                .binary_search_by_key(&column, |(at, ..)| *at)
                .ok()?,
        )
    }
}

/// Text without the differences that no reader can see.
fn tidy(text: &str) -> String {
    if text.is_ascii() && !text.contains('\r') {
        return text.trim().into();
    }
    text.trim()
        .replace("\r\n", "\n")
        .nfc()
        .map(|c| {
            if matches!(c, '\u{a0}' | '\u{202f}') {
                ' '
            } else {
                c
            }
        })
        .collect()
}

/// "Unit Price" and "unit_price" are one column.
fn normalized(name: &str) -> String {
    tidy(name)
        .to_lowercase()
        .split([' ', '_', '-', '\n'])
        .collect()
}

impl Table {
    /// Reads JSON if `text` starts like it, and otherwise CSV whose header names the `key` columns.
    pub(super) fn read(text: &str, key: &[String]) -> Result<Self, String> {
        let mut table = Self::default();
        if re!(r#"^\s*(\{\s*["}]|\[\s*[\[{\]"\d])"#).is_match(text) {
            table.read_json(text)?
        } else {
            table.read_csv(text, key)?
        }
        Ok(table)
    }

    pub(super) fn column(&self, name: &str) -> Option<usize> {
        self.places.get(&normalized(name)).copied()
    }

    /// The same, with an error that suggests a column.
    pub(super) fn place(&self, name: &str) -> Result<usize, String> {
        let near = || suggestion(name, self.columns.iter().map(String::as_str));
        self.column(name)
            .ok_or_else(|| format!("it has no column `{name}`.{}", near()))
    }

    /// The number of the last row, if it is labelled as a total and holds nothing but the sums of the others.
    pub(super) fn closing_total(&self, key: &[String]) -> Option<u64> {
        let (last, others) = self.rows.split_last()?;
        let key: Vec<_> = key.iter().filter_map(|name| self.column(name)).collect();
        let label: String = key.iter().map(|at| last.cell(*at)).collect();
        let sums: Vec<_> = last
            .cells
            .iter()
            .filter(|(at, ..)| !key.contains(at))
            .collect();
        let is_total = re!("(?i)^((grand )?totals?|sum):?$").is_match(&label)
            && !sums.is_empty()
            && sums
                .iter()
                .all(|(at, total, _)| is_sum(total, others.iter().map(|row| row.cell(*at))));
        is_total.then_some(last.number)
    }

    fn read_json(&mut self, text: &str) -> Result<(), String> {
        let invalid = |error| format!("it is not valid JSON: {error}");
        let values = serde_json::Deserializer::from_str(text)
            .into_iter()
            .collect::<Result<Vec<&RawValue>, _>>();
        let values = values.map_err(invalid)?;
        let rows = match values[..] {
            [only] => items(only).or_else(|| inner_rows(only)).unwrap_or(values),
            _ => values,
        };
        self.usual.decimal = Some(Decimal::Point);
        for (row, number) in rows.into_iter().zip(1..) {
            let fields = fields(row).ok_or_else(|| format!("row {number} is not an object"))?;
            let mut cells = Vec::new();
            for (name, value) in &fields {
                let at = *self
                    .places
                    .entry(normalized(name))
                    .or_insert(self.columns.len());
                self.columns
                    .extend((at == self.columns.len()).then(|| name.clone()));
                if self.columns[at] != *name && fields.contains_key(&self.columns[at]) {
                    return Err(format!(
                        "row {number} has both `{}` and `{name}`",
                        self.columns[at]
                    ));
                }
                let is_number = value
                    .get()
                    .starts_with(|first: char| first == '-' || first.is_ascii_digit());
                let parsed = serde_json::from_str(&with_long_numbers_quoted(value.get()));
                let text = match parsed
                    .map_err(|error| format!("row {number} is not valid JSON: {error}"))?
                {
                    Value::Null => continue,
                    Value::String(text) => text,
                    other => other.to_string(),
                };
                cells.push((
                    at,
                    text,
                    Some(if is_number { Kind::Number } else { Kind::Text }),
                ));
            }
            self.rows.push(Row::new(
                number,
                cells
                    .iter()
                    .map(|(at, text, kind)| (*at, text.as_str(), *kind)),
            ));
        }
        Ok(())
    }

    fn read_csv(&mut self, text: &str, key: &[String]) -> Result<(), String> {
        let key: Vec<_> = key.iter().map(|name| normalized(name)).collect();
        let headed = b"|\t;,".iter().filter_map(|&separator| {
            let reader = csv::ReaderBuilder::new()
                .delimiter(separator)
                .has_headers(false)
                .flexible(true)
                .from_reader(text.as_bytes());
            let mut records = reader.into_records().map_while(Result::ok).peekable();
            let is_header = |record: &csv::StringRecord| {
                key.iter()
                    .all(|key| record.iter().any(|name| normalized(name) == *key))
            };
            let header = records.by_ref().take(MAX_TITLES).find(is_header)?;
            // Under another separator a cell may look like a header, so the first with a full row under it wins.
            let has_full_row =
                header.len() > 1 && records.peek().is_some_and(|row| row.len() == header.len());
            let place = header
                .position()
                .filter(|_| has_full_row)
                .map(|at| Reverse(at.byte()));
            Some(((place, header.len()), separator, header, records))
        });
        let Some((_, separator, header, records)) = headed.max_by_key(|(rank, ..)| *rank) else {
            let first = clip(
                text.lines()
                    .find(|line| !line.trim().is_empty())
                    .unwrap_or("nothing"),
                120,
            );
            return Err(format!(
                "no header row names the key `{}`; the file starts with: {first}",
                key.join("`, `")
            ));
        };
        let (start, line) = header
            .position()
            .map_or((0, 1), |at| (at.byte() as usize, at.line()));
        check_quotes(
            text.get(start..)
                .unwrap_or(text)
                .trim_start_matches('\u{feff}'),
            separator,
            line,
        )?;
        self.usual.decimal = (separator == b',').then_some(Decimal::Point);
        self.columns = header.iter().map(|name| name.trim().to_owned()).collect();
        for (at, name) in self
            .columns
            .iter()
            .enumerate()
            .filter(|(_, name)| !name.is_empty())
        {
            if self.places.insert(normalized(name), at).is_some() {
                return Err(format!("two columns are called `{name}`"));
            }
        }
        for record in records.filter(|record| *record != header) {
            let cells = record.iter().enumerate().map(|(at, cell)| (at, cell, None));
            let row = Row::new(record.position().map_or(0, csv::Position::line), cells);
            match row.cells.last() {
                Some((at, ..)) if *at >= header.len() => {
                    let number = row.number;
                    let separator = char::from(separator);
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

fn items(list: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(list.get()).ok()
}

fn fields(object: &RawValue) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(object.get()).ok()
}

/// The list of objects in an object that holds exactly one.
fn inner_rows(object: &RawValue) -> Option<Vec<&RawValue>> {
    let lists = fields(object)?.into_values().filter_map(items);
    let mut tables =
        lists.filter(|rows| rows.first().is_some_and(|row| row.get().starts_with('{')));
    tables.next().filter(|_| tables.next().is_none())
}

/// A float keeps 15 digits for certain, and as text a number keeps them all.
fn with_long_numbers_quoted(json: &str) -> Cow<'_, str> {
    re!(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).replace_all(
        json,
        |found: &regex::Captures<'_>| {
            let token = &found[0];
            let digits = token
                .split(['e', 'E'])
                .next()
                .unwrap_or_default()
                .trim_matches(['-', '0', '.']);
            let is_exact = || {
                let is_wide = !token.contains(['.', 'e', 'E']) && token.len() > 15;
                let is_in_range = digits.is_empty() || token.parse().is_ok_and(f64::is_normal);
                digits.bytes().filter(u8::is_ascii_digit).count() <= 15 && is_in_range && !is_wide
            };
            if token.starts_with('"') || is_exact() {
                token.to_owned()
            } else {
                format!("\"{token}\"")
            }
        },
    )
}

/// A CSV reader takes all that follows a stray quote, up to the next one or the end, for one cell.
fn check_quotes(text: &str, separator: u8, mut line: u64) -> Result<(), String> {
    let ends_cell = |byte: &u8| [separator, b'\n', b'\r'].contains(byte);
    let mut bytes = text.bytes().peekable();
    let mut starts_cell = true;
    while let Some(byte) = bytes.next() {
        if byte == b'"' && starts_cell {
            let opened = line;
            let mut is_tall = false;
            let is_closed = loop {
                match bytes.next() {
                    Some(b'"') if bytes.next_if_eq(&b'"').is_none() => break true,
                    Some(end @ (b'\n' | b'\r')) => {
                        line += u64::from(end == b'\n');
                        is_tall = true;
                    }
                    Some(_) => {}
                    None => break false,
                }
            };
            while bytes.next_if_eq(&b' ').is_some() {}
            if !is_closed || (is_tall && !bytes.peek().is_none_or(ends_cell)) {
                return Err(format!(
                    "row {opened} opens a quote that is not closed; inside quotes, write `\"` twice"
                ));
            }
        }
        line += u64::from(byte == b'\n');
        starts_cell = ends_cell(&byte);
    }
    Ok(())
}
