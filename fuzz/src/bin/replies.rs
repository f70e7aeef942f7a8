//! What a model writes, through a real run: secrets in it, whole or streamed.
#![no_main]

use std::sync::LazyLock;

use harness_core::{
    Builder, Context, Harness, Live, MASK, Model, Risk, Value, async_trait,
    model::{Delta, ModelError, Reply, Request, Sink},
    tool,
};
use harness_fuzz::{block_on, context, fields, pieces};
use parking_lot::Mutex;

const DECLARED: [&str; 4] = [
    "hunter2-päss",
    "päss \"word\" \\9",
    "abab-abab-abab",
    "first line of a long key\nsecond line of a long key",
];
const SHAPED: [&str; 6] = [
    "sk-ant-0123456789abcdefghijKLMN",
    "AKIAABCDEFGHIJ012345",
    "-----BEGIN PRIVATE KEY-----\n",
    "-----END PRIVATE KEY-----\n",
    "MIIEvQIBADANBgkqhkiGabcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQR\n",
    "-----BEGIN CERTIFICATE-----\n",
];

/// The pieces of the next reply. Every later one is empty of calls.
static PIECES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Streamer;

#[async_trait]
impl Model for Streamer {
    async fn reply(&self, _: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        let pieces = std::mem::take(&mut *PIECES.lock());
        pieces.iter().for_each(|piece| sink(Delta::Text(piece)));
        Ok(Reply::text(if pieces.is_empty() {
            "Done".into()
        } else {
            pieces.concat()
        }))
    }
}

fn builder() -> Builder {
    let idle = |name| {
        tool(name, "", |_: serde_json::Map<String, Value>| async {
            Ok::<_, std::io::Error>(())
        })
    };
    Harness::builder(Streamer)
        .secrets(DECLARED)
        .tool(idle("read").risk(Risk::Read))
        .tool(idle("pay").risk(Risk::External))
}

static CX: LazyLock<Context> = LazyLock::new(|| context(builder()));
static HARNESS: LazyLock<Harness> = LazyLock::new(|| builder().build().unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [text, sizes] = fields(input);
    // The bytes from 0x10 stand for secrets.
    let secret = |c: char| {
        DECLARED
            .iter()
            .chain(&SHAPED)
            .nth((c as usize).checked_sub(0x10)?)
    };
    let text: String = String::from_utf8_lossy(text)
        .chars()
        .map(|c| secret(c).map_or(c.into(), |s| s.to_string()))
        .collect();

    let masked = CX.mask(&text);
    assert!(
        DECLARED.iter().all(|secret| !masked.contains(secret)),
        "{masked:?}"
    );
    let found: Vec<_> = CX
        .secrets_in(&text)
        .into_iter()
        .map(|(range, _)| range)
        .collect();
    assert!(
        found.iter().all(|at| !text[at.clone()].is_empty())
            && found.is_sorted_by(|a, b| a.end <= b.start)
    );
    // A key on a line of its own is hidden, whatever comes before and after.
    for key in &SHAPED[..2] {
        let (before, after) =
            text.split_at(text.ceil_char_boundary(sizes.first().map_or(0, |at| usize::from(*at))));
        let all = format!("{before}\n{key}\n{after}");
        let at = before.len() + 1;
        assert!(
            CX.secrets_in(&all)
                .iter()
                .any(|(found, _)| found.start <= at && at + key.len() <= found.end),
            "{all:?}"
        );
    }

    *PIECES.lock() = pieces(&text, sizes).into_iter().map(String::from).collect();
    let mut streamed = String::new();
    block_on(async {
        let mut run = HARNESS.run("Speak").spawn().await.unwrap();
        while let Some(event) = run.next_event().await {
            match event {
                Live::Text(piece) => streamed += &piece,
                Live::Call(call) => panic!("text became a call to {}", call.name),
                _ => {}
            }
        }
        run.await.unwrap();
    });
    // However it is cut, the stream shows no secret that is recognised in the whole text.
    for secret in DECLARED.iter().chain(&SHAPED[..2]) {
        let is_known = text.match_indices(secret).all(|(at, _)| {
            let follows = ["\x1b[31m", "%3D", "\\u0020", "\\n"]
                .iter()
                .any(|escape| text[..at].ends_with(escape));
            (follows || !text[..at].ends_with(char::is_alphanumeric))
                && found.iter().any(|found| found.start == at)
        });
        assert!(
            !streamed.contains(secret) || !is_known && !DECLARED.contains(secret),
            "{text:?} streams as {streamed:?}"
        );
    }
    let is_only_a_key = text
        .lines()
        .all(|line| SHAPED[2..5].iter().any(|key| key.trim_end() == line));
    assert!(
        !is_only_a_key
            || !streamed.contains(SHAPED[4].trim_end())
            || masked.contains(SHAPED[4].trim_end())
    );
    assert!(
        streamed == text || streamed.contains(MASK),
        "{text:?} streams as {streamed:?}"
    );
});
