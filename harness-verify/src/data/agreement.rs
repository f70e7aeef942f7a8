//! Whether two cells agree. `1.1` and `1.10` do only where something shows that they are numbers.

use super::value::{Decimal, Format, Reading, Tolerance};
use crate::evidence::re;

/// What a JSON file says of a value, or the criterion of a column. CSV does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Number,
    Text,
}

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub(super) text: &'a str,
    pub(super) kind: Option<Kind>,
    /// How its column spells values.
    pub(super) spelling: Format,
}

/// What the criterion says about a column.
#[derive(Clone, Copy, Default)]
pub(super) struct Rule {
    pub(super) kind: Option<Kind>,
    pub(super) tolerance: Option<Tolerance>,
}

pub(super) enum Comparison {
    Same,
    Different,
    /// They would agree as numbers, but one of them is text.
    OnlyAsNumbers,
    /// It depends on this setting.
    Ambiguous(&'static str),
}

pub(super) fn compare(found: Cell<'_>, source: Cell<'_>, rule: Rule) -> Comparison {
    if rule.kind == Some(Kind::Text) {
        return if found.text == source.text {
            Comparison::Same
        } else {
            Comparison::Different
        };
    }
    let is_copy = found.text == source.text;
    let is_flag = ["true", "false"]
        .iter()
        .any(|flag| found.text.eq_ignore_ascii_case(flag));
    if (is_copy && found.spelling == source.spelling)
        || (is_flag && found.text.eq_ignore_ascii_case(source.text))
    {
        return Comparison::Same;
    }
    // No measurement is a whole number of 16 digits, and a tolerance would let any id near it pass.
    let is_id = |cell: &Cell<'_>| rule.kind.is_none() && re!("^[0-9]{16,}$").is_match(cell.text);
    let tolerance = rule
        .tolerance
        .filter(|_| !is_id(&found) && !is_id(&source))
        .unwrap_or_default();
    let ours = found.spelling.readings(found.text);
    let theirs = source.spelling.readings(source.text);
    let pairs: Vec<_> = ours
        .iter()
        .flat_map(|a| theirs.iter().map(move |b| a.is_near(b, tolerance)))
        .collect();
    let is_date = matches!(ours.first(), Some(Reading::Date(..)));
    match (pairs.contains(&true), pairs.contains(&false)) {
        _ if is_date && re!("^[1-9][0-9]{4}$").is_match(source.text) => Comparison::Ambiguous(
            "the source's column to a date format, if that is a spreadsheet's count of days",
        ),
        // A copy is right whichever way it is read, unless the two columns read it differently.
        (may_agree, may_differ) if is_copy && (may_agree || !may_differ) => Comparison::Same,
        (false, _) => Comparison::Different,
        (true, true) if is_date => {
            Comparison::Ambiguous("`dates: day_first` or `dates: month_first`")
        }
        (true, true) => Comparison::Ambiguous("`decimal: point` or `decimal: comma`"),
        (true, false) if is_date => Comparison::Same,
        (true, false) => match rule.kind.or_else(|| shown_kind([found, source], rule)) {
            Some(Kind::Number) => Comparison::Same,
            Some(Kind::Text) => Comparison::OnlyAsNumbers,
            None => Comparison::Ambiguous("`numbers` or `text` to name the column"),
        },
    }
}

/// What two cells that would agree as numbers are, if the files or a tolerance show it.
fn shown_kind(cells: [Cell<'_>; 2], rule: Rule) -> Option<Kind> {
    let has_kind = |kind| cells.iter().any(|cell| cell.kind == Some(kind));
    let is_like_list = |cell: &Cell<'_>| re!("^[0-9]+,[0-9]+$").is_match(cell.text);
    if cells.iter().any(Cell::is_code) {
        Some(Kind::Text)
    } else if cells.iter().any(Cell::is_amount) && !cells.iter().all(is_like_list) {
        Some(Kind::Number)
    } else if has_kind(Kind::Text) {
        Some(Kind::Text)
    } else if cells
        .iter()
        .any(|cell| cell.kind.is_none() && cell.spelling.has_codes)
    {
        None
    } else {
        (has_kind(Kind::Number) || rule.tolerance.is_some()).then_some(Kind::Number)
    }
}

impl Cell<'_> {
    /// Whether it has the form of a phone number, a dialling code or a part number such as `12E3`.
    fn is_code(&self) -> bool {
        self.kind != Some(Kind::Number)
            && re!(r"^(\+[0-9 ]+|\+[0-9. ]{8,}|[0-9]+[eE][0-9]+)$").is_match(self.text)
    }

    /// Whether it has a mark that only a number has: a currency, a percent sign, brackets, grouping or a decimal comma.
    fn is_amount(&self) -> bool {
        let is_grouped = self.spelling.decimal == Some(Decimal::Comma) && self.text.contains('.');
        is_grouped || !re!(r"^[-+]?[0-9.]+([eE][-+]?[0-9]+)?$").is_match(self.text)
    }
}
