//! Addresses, variables, edits to a settings file, and the encoding of records.
#![no_main]

// Stands in for the parts of these crates that the files below name and do not use here.
extern crate self as reqwest;
extern crate self as tokio_postgres_rustls;
pub use url::Url;
pub type MakeRustlsConnect = ();
pub mod dns {
    pub type Name = String;
    pub type Addrs = Box<dyn Iterator<Item = std::net::SocketAddr>>;
    pub type Resolving = std::pin::Pin<Box<dyn Future<Output = Result<Addrs, Box<dyn std::error::Error>>>>>;
    pub trait Resolve {
        fn resolve(&self, name: Name) -> Resolving;
    }
}
type Settings = Value;

use harness_core::{Value, document::Document, json};

#[path = "../../../harness-memory/src/journal/encoding.rs"]
mod encoding;
#[path = "../../../harness-memory/src/fault.rs"]
mod fault;
#[path = "../../../harness-cli/src/salvage.rs"]
mod salvage;
#[path = "../../../harness-memory/src/terms.rs"]
mod terms;

#[path = "../../../harness-memory/src/postgres"]
mod postgres {
    mod address;

    mod link {
        pub fn explain(error: &tokio_postgres::Error) -> String {
            format!("{error}: {:?}", std::error::Error::source(error))
        }
    }

    mod tls {
        #[derive(Default)]
        pub struct Tls {
            pub mode: Option<String>,
            pub roots: Option<String>,
            pub certificate: Option<String>,
            pub key: Option<String>,
        }

        impl Tls {
            pub fn connector(self) -> Result<(tokio_postgres::config::SslMode, ()), String> {
                Ok((tokio_postgres::config::SslMode::Disable, ()))
            }
        }
    }

    /// No message holds the password, whatever signs are in it.
    pub fn check(text: &str, rest: &str) {
        const MARK: &str = "hunter2-hunter2";
        let said = |url: String| address::Address::parse(&url).map_or_else(|why| why, |address| address.name);
        for url in
            [format!("postgres://u:{MARK}{text}{MARK}@h/{rest}"), format!("postgres://u@h/d?password={MARK}&{text}")]
        {
            assert!(!said(url.clone()).contains(MARK) || [text, rest].concat().contains(MARK), "{url:?}");
        }
    }
}

#[path = "../../../harness-tools/src/http"]
mod http {
    mod hosts;
    mod variables;

    /// Addresses are only compared, never resolved or reached.
    pub fn check(text: &str, pattern: &str) {
        if let Ok(url) = hosts::parse_url(text).or_else(|_| hosts::parse_url(&format!("https://{text}"))) {
            let is_inside = url.domain().is_some_and(|name| name.trim_end_matches('.').ends_with(".a.test"));
            assert_eq!(hosts::Hosts::new(["*.a.test"]).unwrap().check(&url).is_ok(), is_inside && url.port().is_none());
            drop(hosts::Hosts::new([pattern]).map(|hosts| hosts.check(&url)));
        }
        assert_eq!(variables::expand(&text.replace("${", "$${"), &mut Vec::new()).as_deref(), Ok(text));
        drop(variables::expand(text, &mut Vec::new()));
    }
}

#[path = "../../../harness-cli/src/lessons"]
mod lessons {
    mod inert;
    mod setting;

    use super::*;

    pub fn check(text: &str, word: &str) {
        let keys = ["policy", word].map(String::from);
        if let Some(after) = setting::with_setting(text, &keys, json!([word])) {
            assert_eq!(Document::new("a.yaml", &after).parse::<Value>().unwrap()["policy"][word], json!([word]));
        }
        // A model's words stay one value of a rule file.
        if inert::is_whole(&json!(word)) {
            let line = format!("a: {}", inert::data(&json!(word)));
            assert_eq!(Document::new("a.yaml", &line).parse::<Value>().ok(), Some(json!({"a": word})), "{line:?}");
        }
    }
}

fn record(text: &str, word: &str) {
    let value = json!([word.repeat(20), serde_json::from_str::<Value>(text).unwrap_or(text.into()), {word: text}]);
    let (written, payloads) = encoding::encode(&value).unwrap();
    assert!(payloads.is_sorted_by(|a, b| a.end <= b.start) && payloads.into_iter().all(|at| written.get(at).is_some()));
    assert_eq!(encoding::decode::<Value>(&written, &"run".into()).unwrap(), value);
    salvage::credentials(&value, true);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [text, word] = harness_fuzz::texts(input);
    postgres::check(&text, &word);
    http::check(&text, &word);
    lessons::check(&text, &word);
    record(&text, &word);
    salvage::secrets_of(&text.lines().collect::<Vec<_>>());
    assert!(terms::terms(&terms::plain(&word)).iter().all(|term| !term.is_empty()));
});
