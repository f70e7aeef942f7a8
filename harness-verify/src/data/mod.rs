//! "The data is right": values against their source.

mod agreement;
mod table;
mod value;

use std::collections::HashMap;

use agreement::{Cell, Comparison, Kind, Rule};
use harness_core::{
    TimeSpan, Verdict,
    document::one_or_many,
    verify::{Candidate, Plan, Rung},
};
use serde::Deserialize;
use table::{Row, Table};
use value::{Dates, Decimal, Format, Tolerance};

use crate::{
    evidence::{clip, count, list},
    halt::{CheckResult, Halt, blocking, require},
    verifier::{Options, plan, verifier},
    work::{RelativePath, Work},
};

/// The kind `data`: the rows of a JSON or CSV file match those of their source, by key.
///
/// ```yaml
/// - data: out/prices.json
///   source: prices.csv    # the run may not change it
///   key: sku              # one column or several
///   columns: [price]      # default: every column of the source
///   tolerance: 0.01       # or 1%
///   numbers: [price]      # compared by value; the tolerance then applies to no other column
///   text: [version]       # compared exactly
/// ```
///
/// ```
/// # #[tokio::main] async fn main() {
/// use harness_core::Criterion;
/// use harness_verify::{Data, Outcome, testing::Trial};
///
/// let files = [("prices.csv", "sku;price\nA1;9,50\n"), ("out.json", r#"[{"sku": "A1", "price": 9.5}]"#)];
/// let agrees = Criterion::new("data", "out.json").with("source", "prices.csv").with("key", "sku");
/// Trial::with_files(files, Data, agrees).await.verdict().await.assert(Outcome::Pass);
/// # }
/// ```
///
/// | As saved | How it is read |
/// |---|---|
/// | Commas, semicolons, tabs or bars; any line ends; a byte-order mark; title and empty rows | As the clean file. The header is the first row that names the key. |
/// | A last row in the source with the key `Total` or `Sum`, whose other cells are all empty or their columns' sums | As a total, which the data may leave out. |
/// | `Unit Price`, `unit_price` | One column. |
/// | `1.234,50 €`, `$1,234.50`, `(2.00)`, `5%`, `1.5e-3` | As exact numbers. `007`, keys and numbers of over 38 digits are text. |
/// | `31.01.2024`, `1/31/2024`, `31 Jan 2024`, `2024-01-31` | As one date. |
/// | `1,234` or `01/02/2024`, in a column where no other cell settles it | Inconclusive, until you set `decimal: point` or `comma`, or `dates: day_first` or `month_first`. |
/// | Another encoding, a repeated key, a row with no key or too many cells, a quote that is not closed | A message with the cause: a failure in the data, inconclusive in the source. |
///
/// # Numbers and text
///
/// `1.1` and `1.10` are one price and two versions. Where two cells are spelt differently and would agree as numbers,
/// the first row that applies decides.
///
/// | When | Result |
/// |---|---|
/// | The column is under `text`, or is a key | They differ. |
/// | The column is under `numbers` | They agree. |
/// | One is like a phone number or a code: `+4930123456`, `+49`, `1e5` | They differ. |
/// | One has a currency, a percent sign, brackets or grouping, or only one has a decimal comma | They agree. |
/// | One is a JSON string | They differ. |
/// | Its CSV column also holds a cell like `007` or `1.2.3` | Inconclusive. |
/// | One is a JSON number, or a tolerance applies | They agree. |
/// | Otherwise, as between two plain CSV cells | Inconclusive, until the column is under `numbers` or `text`. |
///
/// A tolerance applies to a whole number of 16 digits or more only under `numbers`, since that is usually an id.
#[derive(Clone, Copy, Debug, Default)]
pub struct Data;

#[derive(Deserialize)]
struct Args {
    data: RelativePath,
    source: RelativePath,
    #[serde(deserialize_with = "one_or_many")]
    key: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    columns: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    numbers: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    text: Vec<String>,
    tolerance: Option<Tolerance>,
    #[serde(default)]
    subset: bool,
    decimal: Option<Decimal>,
    dates: Option<Dates>,
    rung: Option<Rung>,
    timeout: Option<TimeSpan>,
}

impl Options for Args {
    fn plan(&self) -> Result<Plan, String> {
        require(
            !self.key.is_empty(),
            "`key` must name the column that identifies a row",
        )?;
        require(
            self.data != self.source,
            "`data` and `source` are the same file",
        )?;
        Ok(plan(Rung::Types, self.rung, self.timeout))
    }
}

verifier!(Data);

impl Data {
    async fn evaluate(&self, args: Args, candidate: &Candidate) -> CheckResult {
        let work = Work::of(candidate)?;
        let risks = work.reference(&args.source).await?;
        let source = work
            .text(&args.source)
            .await
            .map_err(Halt::into_inconclusive)?;
        let data = work.text(&args.data).await?;
        let verdict = blocking(move || args.compare(&data, &source)).await?;
        Ok(risks.into_iter().fold(verdict, Verdict::risk))
    }
}

/// A table with its rows by key, and the place and spelling of each column that is compared.
struct Keyed<'a> {
    rows: Vec<(Vec<&'a str>, &'a Row)>,
    by_key: HashMap<Vec<&'a str>, &'a Row>,
    columns: Vec<(usize, Format)>,
}

impl Keyed<'_> {
    fn cell<'a>(&self, row: &'a Row, column: usize) -> Cell<'a> {
        let (at, spelling) = self.columns[column];
        Cell {
            text: row.cell(at),
            kind: row.kind(at),
            spelling,
        }
    }
}

impl Args {
    fn compare(&self, data: &str, source: &str) -> CheckResult {
        let bad_source = |why| Halt::Inconclusive(format!("{}: {why}", self.source));
        let bad_data = |why| Halt::Fail(format!("{}: {why}", self.data));
        let source = Table::read(source, &self.key).map_err(bad_source)?;
        let names = if self.columns.is_empty() {
            &source.columns
        } else {
            &self.columns
        };
        let is_key = |name: &str| {
            source
                .column(name)
                .is_some_and(|at| self.key.iter().any(|key| source.column(key) == Some(at)))
        };
        let names: Vec<_> = names
            .iter()
            .map(String::as_str)
            .filter(|name| !name.is_empty() && !is_key(name))
            .collect();
        let expected = self.keyed(&source, &names).map_err(bad_source)?;
        let rules = self.rules(&source, &names).map_err(Halt::Inconclusive)?;
        let data = Table::read(data, &self.key).map_err(bad_data)?;
        let found = self.keyed(&data, &names).map_err(bad_data)?;

        let mut wrong = Vec::new();
        let mut unsure = Vec::new();
        let label = |key: &[&str]| format!("{} {}", self.key.join(", "), clip(&key.join(", "), 80));
        for (key, row) in &found.rows {
            let Some(original) = expected.by_key.get(key) else {
                wrong.push(format!(
                    "{}: row {} has {}, which is not in {}",
                    self.data,
                    row.number,
                    label(key),
                    self.source
                ));
                continue;
            };
            for (at, (name, rule)) in names.iter().zip(&rules).enumerate() {
                let is = found.cell(row, at);
                let was = expected.cell(original, at);
                let said = || {
                    format!(
                        "{}: {name} is {:?} in {} and {:?} in {}",
                        label(key),
                        clip(is.text, 60),
                        self.data,
                        clip(was.text, 60),
                        self.source
                    )
                };
                match agreement::compare(is, was, *rule) {
                    Comparison::Same => {}
                    Comparison::Different => wrong.push(said()),
                    Comparison::OnlyAsNumbers => wrong.push(format!(
                        "{}; it is text, so keep the source's spelling, unless the criterion lists it under `numbers`",
                        said()
                    )),
                    Comparison::Ambiguous(fix) => {
                        unsure.push(format!("{}, which can be read in two ways; set {fix}", said()))
                    }
                }
            }
        }
        let total = source.closing_total(&self.key);
        let required = expected
            .rows
            .iter()
            .filter(|(_, row)| total != Some(row.number));
        for (key, row) in
            required.filter(|(key, _)| !self.subset && !found.by_key.contains_key(key))
        {
            wrong.push(format!(
                "{} lacks {}, row {} of {}",
                self.data,
                label(key),
                row.number,
                self.source
            ));
        }
        Ok(match (wrong.is_empty(), unsure.is_empty()) {
            (false, _) => Verdict::fail(list(wrong)),
            (true, false) => Verdict::inconclusive(list(unsure)),
            (true, true) => {
                let rows = count(found.rows.len(), "row");
                let columns = count(names.len(), "column");
                let note = total
                    .map(|row| format!("; row {row} of the source is the total of the others"))
                    .unwrap_or_default();
                Verdict::pass(format!(
                    "{} agrees with {} in {rows} and {columns}{note}",
                    self.data, self.source
                ))
            }
        })
    }

    /// The rule for each of the columns that are compared.
    fn rules(&self, source: &Table, names: &[&str]) -> Result<Vec<Rule>, String> {
        let mut kinds = HashMap::new();
        for (setting, listed, kind) in [
            ("numbers", &self.numbers, Kind::Number),
            ("text", &self.text, Kind::Text),
        ] {
            for name in listed {
                let at = source
                    .place(name)
                    .map_err(|why| format!("`{setting}`: {}: {why}", self.source))?;
                if kind == Kind::Number && self.key.iter().any(|key| source.column(key) == Some(at))
                {
                    return Err(format!(
                        "`numbers` names the key `{name}`, but a key is always compared as text"
                    ));
                }
                if kinds.insert(at, kind).is_some_and(|other| other != kind) {
                    return Err(format!("`{name}` is under both `numbers` and `text`"));
                }
            }
        }
        let rule = |name: &&str| {
            let kind = source.column(name).and_then(|at| kinds.get(&at).copied());
            Rule {
                kind,
                tolerance: self
                    .tolerance
                    .filter(|_| self.numbers.is_empty() || kind == Some(Kind::Number)),
            }
        };
        Ok(names.iter().map(rule).collect())
    }

    fn keyed<'a>(&self, table: &'a Table, names: &[&str]) -> Result<Keyed<'a>, String> {
        require(!table.rows.is_empty(), "it has no rows")?;
        require(
            table.rows.len().saturating_mul(names.len()) <= 100_000_000,
            "it has over 100 million cells; name the `columns`",
        )?;
        let key: Vec<_> = self
            .key
            .iter()
            .map(|name| table.place(name))
            .collect::<Result<_, _>>()?;
        let mut keyed = Keyed {
            rows: Vec::new(),
            by_key: HashMap::new(),
            columns: Vec::new(),
        };
        for name in names {
            let at = table.place(name)?;
            let shown = Format::of(table.rows.iter().map(|row| row.cell(at)));
            // In any format, 1,234 may be a thousand or a fraction.
            let usual = if table.rows.iter().any(|row| row.cell(at).contains(',')) {
                shown
            } else {
                table.usual
            };
            keyed.columns.push((
                at,
                shown.or(usual).or(Format {
                    decimal: self.decimal,
                    dates: self.dates,
                    has_codes: false,
                }),
            ));
        }
        for row in &table.rows {
            let key: Vec<_> = key.iter().map(|at| row.cell(*at)).collect();
            if key.iter().all(|cell| cell.is_empty()) {
                return Err(format!(
                    "row {} has no `{}`; remove it if it is a total or a note",
                    row.number,
                    self.key.join("`, `")
                ));
            }
            if let Some(first) = keyed.by_key.insert(key.clone(), row) {
                let key = clip(&key.join(", "), 80);
                return Err(format!(
                    "rows {} and {} have the same key, {key}",
                    first.number, row.number
                ));
            }
            keyed.rows.push((key, row));
        }
        Ok(keyed)
    }
}
