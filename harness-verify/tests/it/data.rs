use harness_core::Verdict;
use harness_verify::Outcome::{self, *};

use crate::support::*;

const SCHEMA: &str =
    r#"{"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}"#;

#[tokio::test]
async fn json_is_held_to_its_schema() {
    let trial = trial(&[("s.json", SCHEMA)], "{json: a.json, schema: s.json}").await;
    for (text, outcome, words) in [
        ("\u{feff}{\"id\": 1}\r\n", Pass, "a.json fits its schema"),
        (
            r#"{"id": "x"}"#,
            Fail,
            r#"a.json#/id: "x" is not of type "integer""#,
        ),
        ("{\n\"id\": 1,}", Fail, "line 2"),
        (&"[".repeat(100_000), Fail, "recursion limit"),
    ] {
        trial.write("a.json", text);
        trial.verdict().await.says(outcome, words);
    }
    once(
        &[("a.jsonl", "{\"id\": 1}\n\n{}\n")],
        &format!("{{json: a.jsonl, schema: {SCHEMA}}}"),
    )
    .await
    .says(Fail, "a.jsonl:3#");
    once(&[], "{json: a.json}")
        .await
        .says(Fail, "a.json does not exist");
    once(&[("a.json", "{}")], "{json: a.json, schema: s.json}")
        .await
        .says(Inconclusive, "s.json does not exist");
    assert!(refusal("{json: a.json, schema: {type: whole}}").contains("not a usable JSON Schema"));
}

const SOURCE: &str =
    "sku,name,unit_price,sold\n007,\"Tea, green\",1234.5,2024-01-31\nB,Café,-2,2024-02-01\n";
const DATA: &str = r#"[{"sku": "B", "name": "Café", "unit_price": -2.0, "sold": "2024-02-01"},
    {"sku": "007", "name": "Tea, green", "unit_price": 1234.5, "sold": "2024-01-31", "extra": 1}]"#;

async fn compare(data: &str, source: &str, more: &str) -> Verdict {
    once(
        &[("out", data), ("src", source)],
        &format!("{{data: out, source: src, key: sku, {more}}}"),
    )
    .await
}

#[tokio::test]
async fn files_as_spreadsheets_save_them_give_the_verdict_of_clean_ones() {
    let saved = [
        SOURCE.into(),
        format!("\u{feff}{}", SOURCE.replace('\n', "\r\n")),
        SOURCE.replace('\n', "\r"),
        SOURCE.replace('é', "e\u{301}").replace(' ', "\u{a0}"),
        format!("Price list, spring\n,,,\n\n{SOURCE},,,\n\n"),
        format!("[Confidential] prices\n{SOURCE}"),
        "sep=;\nSKU;Name;Unit Price;Sold;\n007;Tea, green;1.234,50 €;31.01.2024;\nB;Café;-2,00 €;01.02.2024;\n".into(),
        "sku\tname\tunit_price\tsold\n007\t Tea, green \t$1,234.50\t1/31/2024\nB\tCafé\t(2.00)\t2/1/2024".into(),
        format!("{{\"items\": {}}}", DATA.replace(", \"extra\": 1", "")),
    ];
    for source in saved {
        assert_eq!(
            compare(DATA, &source, "").await.evidence,
            "out agrees with src in 2 rows and 3 columns",
            "{source}"
        );
        compare(&DATA.replace("1234.5", "1234.6"), &source, "")
            .await
            .says(Fail, "is \"1234.6\" in out");
    }
    let trial = trial(&[("out", DATA)], "{data: out, source: src, key: sku}").await;
    trial.write(
        "src",
        format!("\u{feff}{SOURCE}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    trial.verdict().await.assert(Pass);
    trial.write("src", SOURCE.chars().map(|c| c as u8).collect::<Vec<_>>());
    trial.verdict().await.says(Inconclusive, "src is not UTF-8");
}

#[tokio::test]
async fn a_last_row_may_be_left_out_only_if_it_holds_the_sums() {
    compare(DATA, &format!("{SOURCE}Total,,1232.5,\n"), "")
        .await
        .says(Pass, "row 4 of the source is the total");
    compare(
        "sku;v\nA;0,33\nB;0,33",
        "sku;v\nA;0,33\nB;0,33\nSum;0,67 €",
        "",
    )
    .await
    .assert(Pass);
    for last in ["SUM,,12,", "SUM,Summer tea,1232.5,", "SUM,,,", "C,,1232.5,"] {
        compare(DATA, &format!("{SOURCE}{last}\n"), "")
            .await
            .says(Fail, "out lacks sku");
    }
}

#[tokio::test]
async fn a_cell_that_names_the_key_is_not_taken_for_the_header() {
    let source = "sku;note\nA;first\nB;sort by name,sku,price\n";
    let data = r#"[{"sku": "A", "note": "first"}, {"sku": "B", "note": "sort by name,sku,price"}]"#;
    compare(data, source, "")
        .await
        .says(Pass, "2 rows and 1 column");
}

#[tokio::test]
async fn values_match_exactly_or_within_the_tolerance() {
    for (is, was, more, outcome) in [
        ("1.01", "1", "tolerance: 0.01", Pass),
        ("1.011", "1", "tolerance: 0.01", Fail),
        ("202", "200", "tolerance: 1%", Pass),
        ("202.1", "200", "tolerance: 1%", Fail),
        ("9007199254740993", "9007199254740992", "", Fail),
        ("7", "007", "", Fail),
        ("0.05", "5%", "", Pass),
        ("1e3", "1000.0", "numbers: v", Pass),
        ("$5", "€5", "", Fail),
        ("-2.25", "2.25-", "", Pass),
        ("2024-02-01", "1 Feb 2024", "", Pass),
        ("2024-02-01", "February 1, 2024", "", Pass),
        ("2024-01-02", "01-Feb-2024", "", Fail),
        ("2024-01-31", "45322", "", Inconclusive),
        ("TRUE", "true", "", Pass),
        ("tea", "Tea", "", Fail),
        ("0", "", "", Fail),
        ("1234", "1.234", "", Inconclusive),
        ("1234", "1.234", "decimal: comma", Pass),
        ("1234", "1.234", "decimal: point", Fail),
        ("2024-02-01", "01/02/2024", "", Inconclusive),
        ("2024-02-01", "01/02/2024", "dates: day_first", Pass),
        ("01/02/2024", "01/02/2024", "", Pass),
    ] {
        let verdict = compare(&format!("sku,v\nA,{is}"), &format!("sku;v\nA;{was}"), more).await;
        assert_eq!(verdict.outcome, outcome, "{is} against {was}: {verdict}");
    }
    compare("sku,v\nA,1234", "sku,v\nA,\"1,234\"", "")
        .await
        .says(Inconclusive, "set `decimal: point` or `decimal: comma`");
}

/// A table with one value: in JSON if it is given as `json VALUE`, and otherwise in CSV.
fn one_value(value: &str) -> String {
    match value.strip_prefix("json ") {
        Some(json) => format!(r#"[{{"sku": "A", "v": {json}}}]"#),
        None => format!("sku,v\nA,\"{value}\""),
    }
}

/// Compares each pair both ways round.
async fn assert_pairs(outcome: Outcome, pairs: &[(&str, &str, &str)]) {
    for (a, b, more) in pairs {
        for (is, was) in [(a, b), (b, a)] {
            let verdict = compare(&one_value(is), &one_value(was), more).await;
            assert_eq!(verdict.outcome, outcome, "{is} against {was}: {verdict}");
        }
    }
}

#[tokio::test]
async fn a_json_string_agrees_only_with_the_same_spelling() {
    let text = r#"json "1.10""#;
    let others = ["1.1", "json 1.1", r#"json "1.1""#];
    assert_pairs(Fail, &others.map(|other| (text, other, ""))).await;
    assert_pairs(Fail, &others.map(|other| (text, other, "tolerance: 0.01"))).await;
    assert_pairs(Pass, &others.map(|other| (text, other, "numbers: v"))).await;
    assert_pairs(Pass, &[(text, "1.10", ""), (r#"json "5""#, "json 5", "")]).await;
    compare(&one_value(text), &one_value("1.1"), "")
        .await
        .says(Fail, "keep the source's spelling");
}

#[tokio::test]
async fn a_phone_number_keeps_its_plus_and_a_code_its_form() {
    for more in ["", "tolerance: 1%"] {
        let pairs = [
            ("+4930123456", "4930123456"),
            ("+4930123456", "json 4930123456"),
            ("+49 301 234 567", "49301234567"),
            ("+1.5551234567", "json 1.5551234567"),
            (r#"json "+49""#, "json 49"),
            ("1e5", "100000"),
            ("12E3", "json 12000"),
            ("01234", "json 1234"),
            ("1234567890123456789", "json 1234567890123456800"),
            ("1234567890123456789", "1.23457E+18"),
        ];
        assert_pairs(Fail, &pairs.map(|(a, b)| (a, b, more))).await;
    }
}

#[tokio::test]
async fn two_plain_csv_cells_that_are_spelt_differently_need_a_setting() {
    assert_pairs(
        Inconclusive,
        &[("1.1", "1.10", ""), ("2", "2.0", ""), ("1,1", "1,10", "")],
    )
    .await;
    assert_pairs(
        Pass,
        &[
            ("1.1", "1.10", "numbers: v"),
            ("1.1", "1.10", "tolerance: 0"),
        ],
    )
    .await;
    assert_pairs(
        Fail,
        &[("1.1", "1.10", "text: v"), ("json 1.1", "1.10", "text: v")],
    )
    .await;
    compare("sku,v\nA,1.1", "sku,v\nA,1.10", "")
        .await
        .says(Inconclusive, "set `numbers` or `text`");
}

#[tokio::test]
async fn a_real_number_agrees_however_it_is_saved() {
    let pairs = [
        ("json 1.1", "1.10"),
        ("json 1e5", "100000"),
        ("json 0.0015", "1.5E-03"),
        ("json 1.5", "+1.50"),
        ("9.5", "9,50"),
        ("1234.5", "1.234,50 €"),
        ("json 1234.5", r#"json "$1,234.50""#),
    ];
    assert_pairs(Pass, &pairs.map(|(a, b)| (a, b, ""))).await;
}

#[tokio::test]
async fn a_column_of_versions_is_not_taken_for_numbers() {
    let data = r#"[{"sku": "A", "v": 1.1}, {"sku": "B", "v": "1.2.3"}]"#;
    compare(data, "sku,v\nA,1.10\nB,1.2.3", "")
        .await
        .assert(Inconclusive);
}

#[tokio::test]
async fn a_tolerance_applies_only_to_the_numbers_that_are_named() {
    let more = "numbers: Price, tolerance: 1%";
    let source = "sku,price,zip\nA,100,10115";
    compare("sku,price,zip\nA,100.5,10115", source, more)
        .await
        .assert(Pass);
    compare("sku,price,zip\nA,100,10117", source, more)
        .await
        .says(Fail, "zip is");
}

#[tokio::test]
async fn a_key_is_always_text() {
    for (is, was) in [
        ("1.1", "1.10"),
        ("\"1.1\"", "1.10"),
        ("49", "+49"),
        ("7", "007"),
        ("100000", "1e5"),
    ] {
        compare(&format!(r#"[{{"sku": {is}}}]"#), &format!("sku\n{was}"), "")
            .await
            .says(Fail, "which is not in src");
    }
}

#[tokio::test]
async fn a_mistake_in_numbers_or_text_is_named() {
    for (more, words) in [
        ("numbers: prise", "Did you mean `price`?"),
        ("numbers: sku", "a key is always compared as text"),
        ("numbers: price, text: Price", "under both"),
    ] {
        compare("sku,price\nA,1", "sku,price\nA,1", more)
            .await
            .says(Inconclusive, words);
    }
}

#[tokio::test]
async fn faults_in_the_data_fail_and_faults_in_the_source_are_inconclusive() {
    let good = "sku,v\nA,1\nB,2\n";
    for (bad, words) in [
        ("sku,v\nA,1\nA,1\n", "rows 2 and 3 have the same key"),
        ("sku,v\n", "it has no rows"),
        ("id,v\nA,1\n", "no header row names the key `sku`"),
        ("sku,v\nA,1,5\n", "row 2 has more cells than the header"),
        ("sku,v\nA,1\n,3\n", "row 3 has no `sku`"),
        ("sku,v,V\nA,1,1\n", "two columns are called"),
        (
            "sku,v,note\nA,1,\"x\nB,2,y\n",
            "row 2 opens a quote that is not closed",
        ),
        (
            "sku;v;note\rA;1;\"x\rB;2;\"y\r",
            "opens a quote that is not closed",
        ),
        (
            "Title\nsku,v,note\nA,1,\"x\ny\"\nB,2,\"z\"\"\nC,3,\n",
            "row 5 opens a quote",
        ),
        ("[{\"sku\": ", "not valid JSON"),
    ] {
        compare(bad, good, "").await.says(Fail, words);
        compare(good, bad, "").await.says(Inconclusive, words);
    }
    compare("sku,v\nA,1\nC,3\n", good, "")
        .await
        .says(Fail, "sku C, which is not in src")
        .says(Fail, "out lacks sku B");
    compare("sku,v\nA,1\n", good, "subset: true")
        .await
        .assert(Pass);
    compare("sku\nA\nB\n", good, "")
        .await
        .says(Fail, "no column `v`");
}

#[tokio::test]
async fn the_run_may_not_change_what_it_is_checked_against() {
    let steps = [write("out", "sku,v\nA,2"), write("src", "sku,v\nA,2")];
    refuted(
        &run(
            &[("src", "sku,v\nA,1")],
            "{data: out, source: src, key: sku}",
            steps.clone(),
        )
        .await,
        "you changed it",
    );
    let receipt = run(&[], "{data: out, source: src, key: sku}", steps).await;
    assert_eq!(
        receipt.risks(),
        ["src, which the work is checked against, was written by the run"]
    );
    let steps = [write("a.json", "1"), write("s.json", "{}")];
    refuted(
        &run(
            &[("s.json", SCHEMA)],
            "{json: a.json, schema: s.json}",
            steps,
        )
        .await,
        "you changed it",
    );
}

#[tokio::test]
async fn a_number_in_json_keeps_all_of_its_digits() {
    for (is, was, outcome) in [
        ("18446744073709551617", "18446744073709551616", Fail),
        ("-9223372036854775810", "-9223372036854775809", Fail),
        (
            &format!("{}1", "9".repeat(50)),
            &format!("{}2", "9".repeat(50)),
            Fail,
        ),
        ("1234567890123456.71", "1234567890123456.72", Fail),
        ("[18446744073709551617]", "[18446744073709551616]", Fail),
        ("1e-400", "0", Fail),
        (&format!("0.{}1", "0".repeat(400)), "0", Fail),
        ("18446744073709551617", "18446744073709551617.0", Pass),
        ("100000000000000000000", "1e20", Pass),
        (
            r#""a \" 18446744073709551617""#,
            r#""a \u0022 18446744073709551617""#,
            Pass,
        ),
    ] {
        let [data, source] = [is, was].map(|v| format!(r#"[{{"sku": 1, "v": {v}}}]"#));
        assert_eq!(
            compare(&data, &source, "").await.outcome,
            outcome,
            "{is} against {was}"
        );
    }
    for key in ["18446744073709551617", "100000000000000000000"] {
        compare(
            &format!(r#"[{{"sku": {key}}}]"#),
            &format!("sku\n{key}"),
            "",
        )
        .await
        .assert(Pass);
    }
    compare(
        r#"[{"sku": 18446744073709551617}]"#,
        r#"[{"sku": 18446744073709551616}]"#,
        "",
    )
    .await
    .assert(Fail);
}

#[tokio::test]
async fn quotes_that_swallow_no_row_are_read() {
    let data = r#"[{"sku": "A", "v": "a \"b\"\nc"}, {"sku": "B", "v": "5\" nail"}]"#;
    compare(
        data,
        "\"sku\",v\r\nA,\"a \"\"b\"\"\r\nc\"\r\nB,5\" nail",
        "",
    )
    .await
    .assert(Pass);
}

#[tokio::test]
async fn two_spellings_of_a_number_agree_only_as_the_manual_says() {
    for (data, source, options, outcome) in [
        (r#"[{"id": "a", "v": 1.1}]"#, "a,1.10", "", Pass),
        (
            r#"[{"id": "a", "v": "1.1"}]"#,
            "a,1.10",
            "tolerance: 0.01",
            Fail,
        ),
        (r#"[{"id": "a", "v": "1.1"}]"#, "a,1.10", "numbers: v", Pass),
        (r#"[{"id": "a", "v": "1.1"}]"#, "a,$1.10", "", Pass),
        (
            r#"[{"id": "a", "v": 1.1}, {"id": "b", "v": "1.2.3"}]"#,
            "a,1.10\nb,1.2.3",
            "",
            Inconclusive,
        ),
        (r#"[{"id": "a", "v": 7}]"#, "a,007", "numbers: v", Fail),
        (r#"[{"id": "a", "v": 49}]"#, "a,+49", "", Fail),
        ("id,v\na,1.1", "a,1.10", "", Inconclusive),
        ("id,v\na,1.1", "a,1.10", "tolerance: 0.01", Pass),
        ("id,v\na,1.1", "a,1.10", "tolerance: 0.01, text: v", Fail),
    ] {
        let files = [("out", data), ("source", &format!("id,v\n{source}"))];
        let verdict = once(
            &files,
            &format!("{{data: out, source: source, key: id, {options}}}"),
        )
        .await;
        assert_eq!(
            verdict.outcome, outcome,
            "{data} and {source} with {options}: {verdict}"
        );
    }
}
