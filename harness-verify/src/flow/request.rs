//! "The event fires": the requests that a page makes, and the step that expects one.

use std::borrow::Cow;

use harness_core::{Context, Value, document::one_or_many};
use serde::{Deserialize, Serialize};

use super::devtools::WORKSPACE;
use crate::{
    evidence::{clip, count, list},
    halt::{CheckResult, Halt, require},
};

const MAX_BYTES: usize = 64 << 20;

#[derive(Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "keys like {url: /collect, contains: purchase}"
)]
pub(super) struct Expected {
    url: String,
    #[serde(
        default,
        skip_serializing_if = "Vec::is_empty",
        deserialize_with = "one_or_many"
    )]
    contains: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    times: Option<usize>,
}

struct Sent {
    method: String,
    url: String,
    /// The body or, while the browser has not handed it over, the command that asked for it.
    body: Result<String, u64>,
}

/// The requests since the last action.
#[derive(Default)]
pub(super) struct Requests {
    sent: Vec<Sent>,
    bytes: usize,
}

impl Requests {
    /// Notes a `Network.requestWillBeSent`. If it leaves the body out, as for a blob, `asked` is the command for that.
    pub(super) fn note(&mut self, event: &Value, asked: Option<u64>) {
        let [method, url, body] =
            ["method", "url", "postData"].map(|key| event["request"][key].as_str().unwrap_or(""));
        let is_the_pages =
            event["initiator"]["type"] != "preflight" && event["redirectResponse"].is_null();
        if is_the_pages
            && url.starts_with("http")
            && self.has_room(size_of::<Sent>() + url.len() + body.len())
        {
            // Nobody wrote the name that the workspace is served under, so it must match nothing.
            let url = url
                .strip_prefix(WORKSPACE)
                .map_or(url.into(), |path| format!("/{path}"));
            self.sent.push(Sent {
                method: method.into(),
                url,
                body: asked.map_or(Ok(body.into()), Err),
            });
        }
    }

    /// Notes the reply to a command that nobody waits for, which may hold a body.
    pub(super) fn note_reply(&mut self, reply: &Value) {
        if let (Some(id), Some(body)) = (reply["id"].as_u64(), reply["result"]["postData"].as_str())
            && reply["result"]["base64Encoded"] != true
            && self.has_room(body.len())
            && let Some(sent) = self.sent.iter_mut().rfind(|sent| sent.body == Err(id))
        {
            sent.body = Ok(body.into());
        }
    }

    fn has_room(&mut self, bytes: usize) -> bool {
        self.bytes = self.bytes.saturating_add(bytes);
        self.bytes <= MAX_BYTES
    }
}

impl Expected {
    pub(super) fn validate(&self) -> Result<(), String> {
        let mut texts = self.contains.iter().chain([&self.url]);
        require(
            texts.all(|text| !text.trim().is_empty()),
            "`url` and `contains` of a `request` may not be empty",
        )
    }

    /// Whether the step has passed. Until the wait `is_over`, more requests may come.
    pub(super) fn is_met(
        &self,
        requests: &Requests,
        is_over: bool,
        cx: &Context,
    ) -> CheckResult<bool> {
        let there: Vec<_> = requests
            .sent
            .iter()
            .filter(|sent| holds(&sent.url, &self.url))
            .collect();
        let fits = |sent: &Sent| {
            let body = sent.body.as_deref().unwrap_or_default();
            self.contains
                .iter()
                .all(|text| holds(&sent.url, text) || holds(body, text))
        };
        let found = there.iter().filter(|sent| fits(sent)).count();
        let unsure = |why: &str| {
            Err(Halt::Inconclusive(format!(
                "requests to {} could not be counted: {why}",
                self.url
            )))
        };
        match self.times {
            None if found > 0 => return Ok(true),
            Some(times) if found > times => {}
            _ if !is_over => return Ok(false),
            _ if requests.bytes > MAX_BYTES => {
                return unsure("the page sent more than the limit of 64 MiB");
            }
            _ if there.iter().any(|sent| sent.body.is_err() && !fits(sent)) => {
                return unsure("a body is not text, or was gone before it could be read");
            }
            Some(times) if found == times => return Ok(true),
            _ => {}
        }
        let shown = if there.is_empty() {
            requests.sent.iter().collect()
        } else {
            there
        };
        // A secret that is still encoded, or has been cut, would not be recognized.
        let masked = |text: &str| cx.mask(&decoded(&cx.mask(text))).into_owned();
        let line = |sent: &Sent| {
            let url = masked(&sent.url);
            let body = masked(sent.body.as_deref().unwrap_or_default());
            format!("{} {} {body}", sent.method, clip(&url, 150))
        };
        let made = if shown.is_empty() {
            " none".into()
        } else {
            format!("\n{}", list(shown.into_iter().map(line)))
        };
        Err(Halt::Fail(format!(
            "it fits {}. Since the last action the page made{made}",
            count(found, "request")
        )))
    }
}

/// Whether `text` has `part`, as it is or as an address or a form encodes it.
fn holds(text: &str, part: &str) -> bool {
    text.contains(part)
        || decoded(text).contains(part)
        || decoded(&text.replace('+', " ")).contains(part)
}

fn decoded(text: &str) -> Cow<'_, str> {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy()
}
