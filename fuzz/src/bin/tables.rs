//! CSV and JSON tables, and the numbers and dates in their cells.
#![no_main]

#[path = "../../../harness-verify/src/evidence.rs"]
mod evidence;

#[path = "../../../harness-verify/src/data"]
mod data {
    mod agreement;
    mod table;
    mod value;

    use agreement::{Cell, Kind, Likeness, Rule, compare};
    use harness_core::json;
    use table::Table;
    use unicode_normalization::UnicodeNormalization;
    use value::{Decimal, Spelling, Tolerance};

    fn cells(table: &Table, names: [&str; 2]) -> Vec<[String; 2]> {
        let cell = |row: &table::Row, name| row.cell(table.column(name).unwrap()).to_owned();
        table.rows.iter().map(|row| names.map(|name| cell(row, name))).collect()
    }

    pub fn any_file(text: &str) {
        let Ok(table) = Table::read(text, &["id".into()]) else { return };
        assert!(table.rows.is_sorted_by_key(|row| row.number));
        for at in 0..table.columns.len().min(4) {
            Spelling::of(table.rows.iter().map(|row| row.cell(at)));
        }
    }

    /// Every format gives the same cells.
    pub fn any_cells(a: &str, b: &str) {
        let read = |text: &str| match Table::read(text, &["id".into()]) {
            Ok(table) => cells(&table, ["id", "value"]),
            Err(why) => panic!("{text:?}: {why}"),
        };
        let expected = read(&json!([{"id": "1", "value": a}, {"id": "2", "value": b}]).to_string());
        for separator in *b",;\t|" {
            let mut csv = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
            [["id", "value"], ["1", a], ["2", b]].iter().for_each(|row| csv.write_record(row).unwrap());
            let csv = String::from_utf8(csv.into_inner().unwrap()).unwrap();
            assert_eq!(read(&csv), expected, "{csv:?}");
        }
    }

    pub fn any_values(a: &str, b: &str) {
        let agree = |a, b, kind, spelling, rule| {
            let cell = |text| Cell { text, kind, spelling };
            matches!(compare(cell(a), cell(b), rule), Likeness::Same)
        };
        let same = |a, b, spelling, tolerance| {
            agree(a, b, None, spelling, Rule { kind: Some(Kind::Number), tolerance: Some(tolerance) })
        };
        let (exact, loose) = (Tolerance::default(), Tolerance::try_from(json!("1%")).unwrap());
        let point = Spelling { decimal: Some(Decimal::Point), ..Spelling::default() };
        for spelling in [Spelling::default(), Spelling::of([a, b].into_iter()), point] {
            assert_eq!(same(a, b, spelling, exact), same(b, a, spelling, exact), "{a:?} and {b:?}");
            assert!(!same(a, b, spelling, exact) || same(a, b, spelling, loose), "{a:?} and {b:?}");
        }
        // Numbers that a float tells apart are not the same, in a cell or bare in JSON.
        if let (Ok(x), Ok(y)) = (a.parse::<f64>(), b.parse::<f64>()) {
            assert!(a == b || x == y || !same(a, b, point, exact), "{a:?} and {b:?}");
            // Nor do two spellings of one number agree, where nothing says that they are numbers.
            for kind in [None, Some(Kind::Text)] {
                assert!(a == b || !agree(a, b, kind, point, Rule::default()), "{a:?} and {b:?}");
            }
            if let Ok(table) = Table::read(&format!("[{{\"id\": 1, \"value\": {a}}}]"), &[]) {
                let [_, cell] = &cells(&table, ["id", "value"])[0];
                assert!(cell.parse() == Ok(x), "{a:?} is read as {cell:?}");
            }
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [a, b] = harness_fuzz::texts(input);
    data::any_file(&a);
    data::any_cells(&a, &b);
    data::any_values(&a, &b);
});
