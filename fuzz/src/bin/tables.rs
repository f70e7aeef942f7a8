//! CSV and JSON tables, and the numbers and dates in their cells.
#![no_main]

use harness_core::{Criterion, Value, json};
use harness_fuzz::{Project, block_on, texts};
use harness_verify::{Data, Outcome, testing::verify_in};

/// Whether the `data` check passes, with these further options.
fn agree(data: &str, source: &str, mut options: Value) -> bool {
    let project = Project::empty();
    project.write("data", data);
    project.write("source", source);
    options["data"] = "data".into();
    options["source"] = "source".into();
    options["key"] = "id".into();
    let criterion: Criterion = serde_json::from_value(options).unwrap();
    block_on(verify_in(project.folder.root(), Data, criterion)).outcome == Outcome::Pass
}

fn csv_of(cells: &[&str], separator: u8) -> String {
    let mut csv = csv::WriterBuilder::new()
        .delimiter(separator)
        .from_writer(Vec::new());
    csv.write_record(["id", "value"]).unwrap();
    for (id, cell) in ["1", "2"].iter().zip(cells) {
        csv.write_record([id, cell]).unwrap();
    }
    String::from_utf8(csv.into_inner().unwrap()).unwrap()
}

/// Every format gives the same cells.
fn any_cells(a: &str, b: &str) {
    let json = json!([{"id": "1", "value": a}, {"id": "2", "value": b}]).to_string();
    for separator in *b",;\t|" {
        let csv = csv_of(&[a, b], separator);
        assert!(
            agree(&csv, &json, json!({"text": "value"})) || csv.contains('\0'),
            "{csv:?}"
        );
    }
}

fn any_values(a: &str, b: &str) {
    let [first, second] = [a, b].map(|cell| csv_of(&[cell], b','));
    let exact = json!({"numbers": "value", "decimal": "point"});
    let is_same = agree(&first, &second, exact.clone());
    assert_eq!(
        agree(&second, &first, exact.clone()),
        is_same,
        "{a:?} and {b:?}"
    );
    let loose = json!({"numbers": "value", "decimal": "point", "tolerance": "1%"});
    assert!(!is_same || agree(&first, &second, loose), "{a:?} and {b:?}");

    let Some((x, y)) = a
        .parse::<f64>()
        .ok()
        .zip(b.parse::<f64>().ok())
        .filter(|_| a != b)
    else {
        return;
    };
    // Numbers that a float tells apart are not the same, in a cell or bare in JSON.
    let bare = format!("[{{\"id\": \"1\", \"value\": {a}}}]");
    assert!(
        x == y || !(is_same || agree(&bare, &second, exact)),
        "{a:?} and {b:?}"
    );
    // Nor do two spellings of one number agree, where nothing says that they are numbers.
    for options in [json!({}), json!({"text": "value"})] {
        assert!(!agree(&first, &second, options), "{a:?} and {b:?}");
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [a, b] = texts(input);
    agree(&a, &b, json!({}));
    agree(&a, &a, json!({}));
    any_cells(&a, &b);
    any_values(&a, &b);
});
