//! Addresses and variables in settings, the encoding of records, and the text of notes. No address is reached.
#![no_main]

use harness_core::{Error, Harness, Value, journal::Event, json, testing::Scripted};
use harness_fuzz::{block_on, texts};
use harness_memory::{Memory, PostgresSettings, SearchMethod, SqliteStore};
use harness_tools::{
    changeset::Rest,
    http::{Http, HttpSettings},
};

/// No message holds the password, whatever signs are in it.
fn postgres(text: &str, rest: &str) {
    const MARK: &str = "hunter2-hunter2";
    for url in [
        format!("postgres://u:{MARK}{text}{MARK}@h/{rest}?"),
        format!("postgres://u@h/d?password={MARK}&{text}"),
    ] {
        // The last option is checked last and is always refused, so the whole URL is parsed and nothing is connected to.
        let settings: PostgresSettings =
            serde_json::from_value(json!(format!("{url}&sslmode=never"))).unwrap();
        let Err(Error::Invalid(why)) = settings.open() else {
            panic!("{url:?} was accepted")
        };
        assert!(
            !why.contains(MARK) || [text, rest].concat().contains(MARK),
            "{url:?}"
        );
        settings.secrets();
    }
}

/// `Rest::new` holds its address against the allowed hosts, and sends nothing.
fn hosts(text: &str, pattern: &str) {
    for address in [text.to_owned(), format!("https://{text}")] {
        let url = url::Url::parse(address.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let is_inside = url.is_some_and(|url| {
            let is_named = url
                .domain()
                .is_some_and(|name| name.trim_end_matches('.').ends_with(".a.test"));
            is_named
                && url.port().is_none()
                && url.username().is_empty()
                && url.password().is_none()
        });
        assert_eq!(
            Rest::new(Http::new(["*.a.test"]).unwrap(), &address).is_ok(),
            is_inside,
            "{address:?}"
        );
        drop(Http::new([pattern]).map(|http| Rest::new(http, &address)));
    }
    let credentials = json!({"url": "https://a.test/", "headers": {"x-key": text}});
    let settings: HttpSettings =
        serde_json::from_value(json!({"hosts": "a.test", "credentials": credentials})).unwrap();
    drop(settings.build());
}

/// Any value comes back from the store as it went in, and a note is found by its own text.
async fn stored(text: &str, word: &str) {
    let folder = tempfile::tempdir().unwrap();
    let given = json!([word.repeat(20), serde_json::from_str::<Value>(text).unwrap_or(text.into()), {word: text}]);
    let store = SqliteStore::open(folder.path().join("runs.db")).unwrap();
    let harness = Harness::builder(Scripted::new(["Done"]))
        .store(store)
        .build()
        .unwrap();
    harness
        .run("Go")
        .id("run")
        .note("given", given.clone())
        .await
        .unwrap();
    let journal = harness.journal("run").await.unwrap();
    let is_kept = journal
        .iter()
        .any(|record| matches!(&record.event, Event::Noted { value, .. } if *value == given));
    assert!(
        is_kept || [text, word].iter().any(|text| harness.mask(text) != *text),
        "{given}"
    );

    let memory = Memory::open(folder.path().join("memory.db")).unwrap();
    if memory.remember(word).await.is_ok() {
        let found = memory.search(word, SearchMethod::Text, 1).await.unwrap();
        assert!(
            !found.is_empty() || !word.contains(|c: char| c.is_ascii_alphanumeric()),
            "{word:?}"
        );
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [text, word] = texts(input);
    postgres(&text, &word);
    hosts(&text, &word);
    block_on(stored(&text, &word));
});
