//! The numbers and dates in cells, however a spreadsheet has spelt them.

use serde::Deserialize;

use crate::evidence::re;

/// The mark between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(super) enum Decimal {
    #[serde(rename = ".", alias = "point")]
    Point,
    #[serde(rename = ",", alias = "comma")]
    Comma,
}

/// Which comes first in a date such as 01/02/2024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Dates {
    DayFirst,
    MonthFirst,
}

/// How a column spells its values, as far as that is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Format {
    pub(super) decimal: Option<Decimal>,
    pub(super) dates: Option<Dates>,
    /// Whether some cell is like `007` or `1.2.3`, so that `1.10` beside it may be no number either.
    pub(super) has_codes: bool,
}

/// How far a number may be from its source: `0.01`, or `"1%"` of the source.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub(super) struct Tolerance {
    amount: f64,
    relative: bool,
}

impl TryFrom<serde_json::Value> for Tolerance {
    type Error = String;

    fn try_from(written: serde_json::Value) -> Result<Self, String> {
        let text = written
            .as_str()
            .map_or_else(|| written.to_string(), String::from);
        let (number, relative) = text
            .strip_suffix('%')
            .map_or((&*text, false), |number| (number, true));
        let amount = number
            .trim()
            .parse()
            .ok()
            .filter(|n: &f64| n.is_finite() && *n >= 0.0);
        amount
            .map(|amount| Self { amount, relative })
            .ok_or_else(|| format!("`{text}` is not like 0.01 or 1%"))
    }
}

/// One way to read a cell.
#[derive(PartialEq)]
pub(super) enum Reading {
    /// Exactly `digits` × 10^`power`, since long ids and large amounts do not fit a float.
    Number {
        digits: i128,
        power: i32,
        currency: Option<char>,
    },
    Date(u32, u32, u32),
}

impl Format {
    /// What the cells that can be read in only one way say about the column.
    pub(super) fn of<'a>(cells: impl Iterator<Item = &'a str> + Clone) -> Self {
        fn agreed<'a, T: Copy>(
            cells: impl Iterator<Item = &'a str>,
            ways: [T; 2],
            read: fn(&str, T) -> Option<Reading>,
        ) -> Option<T> {
            let mut needed = [false; 2];
            for fits in cells.map(|cell| ways.map(|way| read(cell, way).is_some())) {
                needed = [
                    needed[0] || fits == [true, false],
                    needed[1] || fits == [false, true],
                ];
            }
            (needed[0] != needed[1]).then_some(ways[usize::from(needed[1])])
        }
        let is_code = |cell| {
            re!("^v?[0-9][0-9.]*[0-9]$").is_match(cell) && Self::default().readings(cell).is_empty()
        };
        Self {
            has_codes: cells.clone().any(is_code),
            decimal: agreed(cells.clone(), [Decimal::Point, Decimal::Comma], number),
            dates: agreed(cells, [Dates::DayFirst, Dates::MonthFirst], date),
        }
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self {
            decimal: self.decimal.or(other.decimal),
            dates: self.dates.or(other.dates),
            ..self
        }
    }

    pub(super) fn readings(self, cell: &str) -> Vec<Reading> {
        let marks = [Decimal::Point, Decimal::Comma]
            .into_iter()
            .filter(|way| self.decimal.is_none_or(|d| d == *way));
        let orders = [Dates::DayFirst, Dates::MonthFirst]
            .into_iter()
            .filter(|way| self.dates.is_none_or(|d| d == *way));
        marks
            .filter_map(|mark| number(cell, mark))
            .chain(orders.filter_map(|order| date(cell, order)))
            .collect()
    }
}

impl Reading {
    pub(super) fn is_near(&self, source: &Self, tolerance: Tolerance) -> bool {
        let (
            &Self::Number {
                digits: a,
                power: p,
                currency: c,
            },
            &Self::Number {
                digits: b,
                power: q,
                currency: d,
            },
        ) = (self, source)
        else {
            return self == source;
        };
        let least = p.min(q);
        let scaled = |digits: i128, power: i32| {
            digits.checked_mul(10_i128.checked_pow(power.abs_diff(least))?)
        };
        let float = |digits: i128, power: i32| digits as f64 * 10_f64.powi(power);
        let exact = scaled(a, p)
            .zip(scaled(b, q))
            .and_then(|(a, b)| a.checked_sub(b));
        // Where only floats can hold the gap, it is taken to be as wide as their rounding may have hidden.
        let rounded = (float(a, p) - float(b, q)).abs() + float(a, p).abs() * 1e-14;
        let gap = exact.map_or(rounded, |gap| float(gap, least).abs());
        let is_equal = exact == Some(0) || (a, b) == (0, 0);
        let allowed = tolerance.amount
            * if tolerance.relative {
                float(b, q).abs() / 100.0
            } else {
                1.0
            };
        // The slack keeps a gap of exactly the tolerance inside it.
        (c == d || c.is_none() || d.is_none())
            && (is_equal || (allowed > 0.0 && gap <= allowed * (1.0 + 1e-12)))
    }
}

/// Whether `total` is the sum of the numbers among `cells`. A spreadsheet adds fractions up before it rounds them.
pub(super) fn is_sum<'a>(total: &str, cells: impl Iterator<Item = &'a str> + Clone) -> bool {
    [Decimal::Point, Decimal::Comma].into_iter().any(|mark| {
        let value_and_rounding = |cell: &str| {
            let Reading::Number { digits, power, .. } = number(cell, mark)? else {
                return None;
            };
            let unit = 10_f64.powi(power);
            Some((
                digits as f64 * unit,
                if power < 0 { unit / 2.0 } else { 0.0 },
            ))
        };
        value_and_rounding(total).is_some_and(|total| {
            let parts = cells.clone().filter_map(value_and_rounding);
            let (gap, rounding) = parts.fold(total, |(gap, all), (value, rounding)| {
                (gap - value, all + rounding)
            });
            gap.abs() <= rounding
        })
    })
}

fn number(cell: &str, mark: Decimal) -> Option<Reading> {
    // A leading zero makes a code, such as 007, and not a number.
    let form = match mark {
        Decimal::Point => re!(
            r"^([-−+(]?)([$€£¥]?) ?([-−]?)(0?|[1-9][0-9]*|[1-9][0-9]{0,2}(?:[,'’\s][0-9]{2,3})*[,'’\s][0-9]{3})(?:\.([0-9]+))?(?:[eE]([-+]?[0-9]{1,2}))?\s?([$€£¥%]?)(\)?)$"
        ),
        Decimal::Comma => re!(
            r"^([-−+(]?)([$€£¥]?) ?([-−]?)(0?|[1-9][0-9]*|[1-9][0-9]{0,2}(?:[.'’\s][0-9]{3})+)(?:,([0-9]+))?(?:[eE]([-+]?[0-9]{1,2}))?\s?([$€£¥%]?)(\)?)$"
        ),
    };
    // Ledgers put the minus last.
    let cell = cell
        .strip_suffix('-')
        .map_or_else(|| cell.to_owned(), |amount| format!("({amount})"));
    let found = form.captures(&cell)?;
    let [
        sign,
        before,
        late_sign,
        whole,
        fraction,
        exponent,
        after,
        close,
    ] = std::array::from_fn(|at| found.get(at + 1).map_or("", |part| part.as_str()));
    let digits: i128 = whole
        .chars()
        .chain(fraction.chars())
        .filter(char::is_ascii_digit)
        .collect::<String>()
        .parse()
        .ok()?;
    let negative = !matches!(sign, "" | "+") || !late_sign.is_empty();
    let power = exponent.parse().unwrap_or(0)
        - i32::try_from(fraction.len()).ok()?
        - if after == "%" { 2 } else { 0 };
    let currency = before
        .chars()
        .chain(after.chars())
        .find(|unit| *unit != '%');
    ((sign == "(") == (close == ")")).then_some(Reading::Number {
        digits: if negative { -digits } else { digits },
        power,
        currency,
    })
}

fn date(cell: &str, order: Dates) -> Option<Reading> {
    const MONTHS: &str =
        "january february march april may june july august september october november december";
    let found = re!(
        r"^([0-9]{1,4}|[A-Za-z]{3,9})[-/. ]+([0-9]{1,2}|[A-Za-z]{3,9})[-/., ]+([0-9]{1,4})(?:[ T]0?0:00(?::00)?)?$"
    )
    .captures(cell)?;
    let named = |at: usize| {
        let word = Some(&found[at])
            .filter(|word| word.starts_with(char::is_alphabetic))?
            .to_lowercase();
        MONTHS
            .split(' ')
            .zip(1..)
            .find(|(name, _)| name.starts_with(&word))
            .map(|(_, month)| month)
    };
    let [a, b, c] = [1, 2, 3].map(|at| {
        found[at]
            .parse::<u32>()
            .ok()
            .or_else(|| named(at))
            .unwrap_or(0)
    });
    let (year, month, day) = match (named(1), named(2), order) {
        _ if a > 999 => (a, b, c),
        (Some(_), Some(_), _) => return None,
        (None, Some(_), _) | (None, None, Dates::DayFirst) => (c, b, a),
        (Some(_), None, _) | (None, None, Dates::MonthFirst) => (c, a, b),
    };
    (year > 999 && (1..=12).contains(&month) && (1..=31).contains(&day))
        .then_some(Reading::Date(year, month, day))
}
