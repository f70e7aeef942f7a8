//! The steps of a flow, and how each is taken.

use std::{collections::BTreeMap, time::Duration};

use harness_core::{Context, Value, json};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use url::Url;

use super::{devtools::Chromium, request::Expected};
use crate::{
    halt::{CheckResult, Halt, require},
    selector::bare_words,
};

/// The keys that `press` knows, with their codes and the text that they type.
const KEYS: [(&str, u8, &str); 8] = [
    ("Enter", 13, "\r"),
    ("Tab", 9, ""),
    ("Escape", 27, ""),
    ("Backspace", 8, ""),
    ("ArrowLeft", 37, ""),
    ("ArrowUp", 38, ""),
    ("ArrowRight", 39, ""),
    ("ArrowDown", 40, ""),
];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    Open(String),
    Click(String),
    Fill(BTreeMap<String, Value>),
    Press(String),
    See(String),
    Visible(String),
    Hidden(String),
    Url(String),
    Request(Expected),
}

impl Step {
    pub(super) fn validate(&self, start: &Url) -> Result<(), String> {
        match self {
            Self::Open(to) => require(
                start
                    .join(to)
                    .is_ok_and(|url| matches!(url.scheme(), "http" | "https")),
                &format!("`{to}` is not a page to open"),
            ),
            Self::Press(key) => {
                let keys = KEYS.map(|(name, ..)| name);
                require(
                    keys.contains(&key.as_str()),
                    &format!("`{key}` is not one of the keys {}", keys.join(", ")),
                )
            }
            Self::Request(expected) => expected.validate(),
            Self::Fill(fields) => {
                require(!fields.is_empty(), "`fill` needs a selector and its text")
            }
            Self::Click(text)
            | Self::See(text)
            | Self::Visible(text)
            | Self::Hidden(text)
            | Self::Url(text) => require(
                !text.trim().is_empty(),
                "a step is empty; put a selector that starts with # in quotes",
            ),
        }
    }
}

pub(super) struct Tab<'a, 'b> {
    pub(super) browser: &'a mut Chromium<'b>,
    pub(super) start: &'a Url,
    pub(super) cx: &'a Context,
    /// How long a step waits for the page to come right.
    pub(super) wait: Duration,
}

impl Tab<'_, '_> {
    pub(super) async fn walk(&mut self, steps: &[Step]) -> CheckResult<()> {
        let mut outcome = self.open("").await;
        for (step, number) in steps.iter().zip(1..) {
            if outcome.is_err() {
                break;
            }
            outcome = self.take(step).await.map_err(|halt| match halt {
                Halt::Fail(why) => {
                    Halt::Fail(format!("step {number} {} failed: {why}", json!(step)))
                }
                unsure => unsure,
            });
        }
        // One more exchange brings in what the last step made the page throw.
        if outcome.is_ok() {
            outcome = self.until("loaded", "").await.map(drop);
        }
        let faults = self.browser.faults.join("; ");
        match outcome {
            Ok(()) if !faults.is_empty() => Err(Halt::Fail(faults)),
            Err(Halt::Fail(why)) if !faults.is_empty() => {
                Err(Halt::Fail(format!("{faults}; {why}")))
            }
            outcome => outcome,
        }
    }

    async fn take(&mut self, step: &Step) -> CheckResult<()> {
        match step {
            Step::Open(to) => {
                self.act("loaded", "").await?;
                self.open(to).await?;
            }
            Step::Click(css) => {
                let at = self.act("click", css).await?;
                for (kind, button) in [
                    ("mouseMoved", "none"),
                    ("mousePressed", "left"),
                    ("mouseReleased", "left"),
                ] {
                    let event = json!({"type": kind, "x": at["x"], "y": at["y"], "button": button, "clickCount": 1});
                    self.browser.call("Input.dispatchMouseEvent", event).await?;
                }
            }
            Step::Fill(fields) => {
                self.act("loaded", "").await?;
                for (css, text) in fields {
                    self.until("fill", css).await?;
                    let text = text.as_str().map_or_else(|| text.to_string(), String::from);
                    self.browser
                        .call("Input.insertText", json!({"text": text}))
                        .await?;
                }
            }
            Step::Press(key) => {
                self.act("loaded", "").await?;
                for (name, code, text) in KEYS.into_iter().filter(|(name, ..)| name == key) {
                    for (kind, text) in [("keyDown", text), ("keyUp", "")] {
                        let event = json!({"type": kind, "key": name, "code": name, "windowsVirtualKeyCode": code, "text": text});
                        self.browser.call("Input.dispatchKeyEvent", event).await?;
                    }
                }
            }
            Step::See(text) => drop(self.until("see", text).await?),
            Step::Visible(css) => drop(self.until("visible", css).await?),
            Step::Hidden(css) => {
                self.until("hidden", css).await?;
                for words in bare_words(css) {
                    self.until("unseen", words).await?;
                }
            }
            Step::Url(part) => drop(self.until("url", part).await?),
            Step::Request(expected) => {
                let began = Instant::now();
                loop {
                    let is_over = began.elapsed() >= self.wait;
                    // Any exchange brings in the events so far.
                    self.look("loaded", "").await?;
                    if expected.is_met(&self.browser.requests, is_over, self.cx)? {
                        break;
                    }
                    sleep(Duration::from_millis(50)).await;
                }
            }
        }
        Ok(())
    }

    /// Waits until an action can be taken. Earlier requests must not pass for its effect.
    async fn act(&mut self, question: &str, subject: &str) -> CheckResult<Value> {
        let answer = self.until(question, subject).await?;
        self.browser.requests = Default::default();
        Ok(answer)
    }

    async fn open(&mut self, to: &str) -> CheckResult<()> {
        let url = if to.is_empty() {
            Ok(self.start.clone())
        } else {
            self.start.join(to)
        };
        let url = url.map_err(|error| Halt::Inconclusive(error.to_string()))?;
        match self
            .browser
            .call("Page.navigate", json!({"url": url.as_str()}))
            .await?["errorText"]
            .as_str()
        {
            Some(why) if self.browser.faults.is_empty() => Err(Halt::Inconclusive(format!(
                "{url} could not be opened: {why}"
            ))),
            _ => self.until("loaded", "").await.map(drop),
        }
    }

    /// Asks until the answer has no problem, or the wait is over.
    async fn until(&mut self, question: &str, subject: &str) -> CheckResult<Value> {
        // A first load is slow for reasons that are not the page's.
        let wait = if question == "loaded" {
            self.wait.max(Duration::from_secs(30))
        } else {
            self.wait
        };
        let began = Instant::now();
        loop {
            let overdue = began.elapsed() >= wait;
            let answer = self.look(question, subject).await?;
            match answer["problem"].as_str() {
                _ if answer["invalid"] == true => {
                    return Err(Halt::Inconclusive(format!(
                        "`{subject}` is not a CSS selector"
                    )));
                }
                None => return Ok(answer),
                Some(problem) if overdue => return Err(Halt::Fail(problem.into())),
                Some(_) => sleep(Duration::from_millis(50)).await,
            }
        }
    }

    pub(super) async fn look(&mut self, question: &str, subject: &str) -> CheckResult<Value> {
        // While the page navigates, its world is torn down under us.
        let between_pages = || json!({"problem": "the page kept loading"});
        let frame = self.browser.frame.clone();
        let world = self
            .browser
            .try_call(
                "Page.createIsolatedWorld",
                json!({"frameId": frame, "worldName": "check"}),
            )
            .await?;
        let Ok(world) = world else {
            return Ok(between_pages());
        };
        let expression = format!(
            "({})({}, {})",
            include_str!("look.js"),
            json!(question),
            json!(subject)
        );
        let ask = json!({"expression": expression, "contextId": world["executionContextId"], "returnByValue": true});
        let answer = self
            .browser
            .try_call("Runtime.evaluate", ask)
            .await?
            .ok()
            .map(|mut said| said["result"]["value"].take());
        Ok(answer
            .filter(Value::is_object)
            .unwrap_or_else(between_pages))
    }
}
