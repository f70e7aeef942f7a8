//! Contracts in YAML and JSON, lengths of time, money, and tools' schemas.
#![no_main]

use harness_core::{
    Contract, Limits, Money, Risk, TimeSpan, ToolSpec, Value, document::Document, json, testing,
    text::shorten, tool,
};
use harness_fuzz::{block_on, texts};

fn contract(text: &str, word: &str) {
    let written = |contract: &Contract| serde_json::to_string(contract).unwrap();
    for read in [Contract::from_yaml, Contract::from_json] {
        match read(text) {
            // What is journaled reads back the same.
            Ok(contract) => assert_eq!(
                written(&Contract::from_json(&written(&contract)).unwrap()),
                written(&contract)
            ),
            Err(error) => assert!(!error.to_string().contains(['\x1b', '\r']), "{error:?}"),
        }
    }
    if !text.contains(['\r', '\u{feff}']) {
        let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let read = |text| {
            Contract::from_yaml(text)
                .ok()
                .map(|contract| written(&contract))
        };
        assert_eq!(read(text), read(&saved), "{text:?}");
    }
    let document = Document::new("a.yaml", text);
    drop((
        document.parse::<Limits>(),
        document.error_at(&["done_when", word], "wrong"),
    ));
}

fn amounts(text: &str) {
    if let Ok(span) = text.parse::<TimeSpan>() {
        let again: TimeSpan = serde_json::from_value(json!(span)).unwrap();
        assert!(
            span.0.as_secs() > 1 << 32 || again.0.abs_diff(span.0).as_millis() <= 1,
            "{span:?} became {again:?}"
        );
        assert!(
            span.0.as_secs() > 1 << 20 || json!(again) == json!(span),
            "{span:?} became {again:?}"
        );
    }
    if let Ok(money) = text.parse::<Money>() {
        let again: Money = serde_json::from_str(&json!(money).to_string()).unwrap();
        assert!(
            money > Money::cents(100_000_000) || again == money,
            "{money:?} became {again:?}"
        );
        assert!(
            money > Money::cents(100_000_000)
                || money.to_string().parse::<Money>().unwrap() >= money
        );
    }
}

/// Closing a schema only ever refuses more, and each refusal has a reason.
fn schema(declared: &str, arguments: &str) {
    let Ok(declared) = serde_json::from_str::<Value>(declared) else {
        return;
    };
    let Ok(value) = serde_json::from_str::<Value>(arguments) else {
        return;
    };
    let spec = ToolSpec::new("t", "", declared.clone()).risk(Risk::Read);
    if spec.check().is_err() {
        return;
    }
    let called = block_on(testing::call(
        tool("t", "", |_: Value| async {}).with_spec(|_| spec),
        arguments,
    ));
    match called.failure {
        // Of open alternatives several may fit, where only one of the closed ones does.
        None if declared.get("$schema").is_none() && !declared.to_string().contains("oneOf") => {
            let plain = jsonschema::options().offline().build(&declared);
            assert!(
                plain.ok().is_none_or(|plain| plain.is_valid(&value)),
                "{declared} lets {value} pass"
            );
        }
        None => {}
        Some(_) => assert!(!called.text.is_empty()),
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [first, second] = texts(input);
    if second.starts_with(['{', '[']) {
        schema(&first, &second)
    } else {
        contract(&first, &second)
    }
    amounts(&second);
    assert!(shorten(&first, second.len()).len() <= second.len());
});
