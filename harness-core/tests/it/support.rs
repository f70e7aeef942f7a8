//! What the tests share: a log of effects, a workspace in memory, and short forms.

use std::{
    collections::BTreeMap,
    io,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use harness_core::{
    Answer, BoxError, Builder, Context, Decision, Harness, Receipt, Risk, Tool, Value, async_trait,
    json,
    model::{Message, Model, ModelError, Reply, Request, Sink},
    policy,
    source::{ContextSource, Excerpt},
    testing::Scripted,
    tool,
    tool::Undo,
    workspace::{Author, Change, Checkpoint, Interval, Workspace},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Order {
    /// The order's number.
    #[schemars(range(min = 1, max = 1000))]
    pub id: u64,
}

/// The orders that a tool has really acted on.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<u64>>>);

impl Log {
    pub fn push(&self, id: u64) -> usize {
        let mut log = self.0.lock().unwrap();
        log.push(id);
        log.len()
    }

    pub fn all(&self) -> Vec<u64> {
        self.0.lock().unwrap().clone()
    }

    pub fn tool(&self, name: &str, risk: Risk) -> impl Tool + use<> {
        self.slow_tool(name, risk, Duration::ZERO)
    }

    /// It takes effect at once, and then takes `delay` to say so.
    pub fn slow_tool(&self, name: &str, risk: Risk, delay: Duration) -> impl Tool + use<> {
        let log = self.clone();
        let act = move |order: Order| {
            log.push(order.id);
            async move {
                if !delay.is_zero() {
                    tokio::time::sleep(delay).await;
                }
                format!("did {}", order.id)
            }
        };
        tool(name, "Act on an order", act).risk(risk)
    }
}

/// A harness that lets `model` call `tool` unasked.
pub fn allowing(model: &Scripted, tool: impl Tool) -> Builder {
    Harness::builder(model.clone())
        .tool(tool)
        .policy(policy(|_| Decision::Allow))
}

/// A model that follows `replies`, and calls `act` just before it gives reply number `at`.
pub fn meddling(
    replies: Vec<Reply>,
    at: usize,
    act: impl Fn() + Send + Sync + 'static,
) -> Scripted {
    Scripted::from_fn(move |index, _| {
        if index == at {
            act();
        }
        Ok(replies[index].clone())
    })
}

/// A harness that can write to `files`. Its check `says` passes when `main` holds the criterion's text.
pub fn editor(model: &Scripted, files: &Files) -> Builder {
    let seen = files.clone();
    let says =
        harness_core::check(move |text: String| std::future::ready(seen.get("main") == Some(text)));
    Harness::builder(model.clone())
        .workspace(files.clone())
        .tool(files.tool())
        .verifier("says", says)
}

pub fn main_says(text: &str) -> harness_core::Contract {
    harness_core::Contract::new("Edit main").done_when(("says", text))
}

/// Drops the future after a second, as a crash would.
pub async fn crash(work: impl IntoFuture) {
    assert!(
        tokio::time::timeout(secs(1), work).await.is_err(),
        "it ended before the crash"
    );
}

/// Answers the first request of `receipt`, and resumes its run.
pub async fn answer(harness: &Harness, receipt: &Receipt, answer: Answer) -> Receipt {
    harness
        .answer(
            receipt.run(),
            receipt.waiting_for()[0].id,
            answer.by("finance"),
        )
        .await
        .unwrap();
    harness.resume(receipt.run()).await.unwrap()
}

/// A model that never replies.
pub struct Silent;

#[async_trait]
impl Model for Silent {
    async fn reply(&self, _: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
        std::future::pending().await
    }
}

/// A source of context that shows this text as `a.py` at every step, or fails with it.
pub struct Shows(pub Result<&'static str, &'static str>);

#[async_trait]
impl ContextSource for Shows {
    async fn provide(&self, _: &Context) -> Result<Vec<Excerpt>, BoxError> {
        Ok(vec![Excerpt::new("a.py", self.0?)])
    }
}

pub fn call(tool: &str, id: u64) -> Reply {
    Reply::call(tool, json!({ "id": id }))
}

pub fn done() -> Reply {
    Reply::text("Done.")
}

/// A model that calls `tool` on a new order at every step.
pub fn tireless(tool: &'static str) -> Scripted {
    Scripted::from_fn(move |index, _| Ok(call(tool, index as u64 + 1)))
}

/// The last message of request number `index`.
pub fn told(model: &Scripted, index: usize) -> String {
    model.requests()[index].last_text()
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// Every call is followed at once by its one result.
pub fn assert_paired(messages: &[Message]) {
    let mut open = std::collections::VecDeque::new();
    for message in messages {
        match message {
            Message::Tool(result) => assert_eq!(open.pop_front(), Some(result.call)),
            _ if !open.is_empty() => panic!("a call was parted from its result"),
            Message::Assistant(reply) => open.extend(reply.calls().map(|call| call.id)),
            Message::User(_) => {}
        }
    }
    assert!(open.is_empty());
}

/// A workspace whose checkpoints are its whole contents. A path that ends in `/` is a folder.
#[derive(Clone, Default)]
pub struct Files(Arc<Mutex<BTreeMap<String, String>>>, Arc<Mutex<Others>>);

#[derive(Default)]
struct Others {
    authors: BTreeMap<String, Author>,
    after_next_look: Option<(String, String)>,
}

#[derive(Deserialize, JsonSchema)]
struct Write {
    path: String,
    text: String,
}

impl Files {
    pub fn set(&self, path: &str, text: &str) {
        self.0.lock().unwrap().insert(path.into(), text.into());
    }

    /// A write whose author the workspace can tell.
    pub fn set_by(&self, author: Author, path: &str, text: &str) {
        self.set(path, text);
        self.1.lock().unwrap().authors.insert(path.into(), author);
    }

    /// A write that lands just after the next checkpoint.
    pub fn set_soon(&self, path: &str, text: &str) {
        self.1.lock().unwrap().after_next_look = Some((path.into(), text.into()));
    }

    pub fn get(&self, path: &str) -> Option<String> {
        self.0.lock().unwrap().get(path).cloned()
    }

    pub fn tool(&self) -> impl Tool + use<> {
        let files = self.clone();
        let write = move |write: Write| {
            files.set(&write.path, &write.text);
            async {}
        };
        tool("write", "Write a file", write)
            .risk(Risk::Reversible)
            .with_spec(|spec| spec.undo(Undo::Workspace))
    }
}

pub fn write(path: &str, text: &str) -> Reply {
    Reply::call("write", json!({ "path": path, "text": text }))
}

#[async_trait]
impl Workspace for Files {
    fn root(&self) -> &Path {
        Path::new("memory")
    }

    async fn checkpoint(&self) -> io::Result<Checkpoint> {
        let found = Checkpoint(json!(*self.0.lock().unwrap()).to_string().into());
        if let Some((path, text)) = self.1.lock().unwrap().after_next_look.take() {
            self.set(&path, &text);
        }
        Ok(found)
    }

    async fn authors(
        &self,
        _: &Interval,
        from: &Checkpoint,
        to: &Checkpoint,
    ) -> io::Result<Vec<(Change, Author)>> {
        let changes = self.changes(from, to).await?;
        let author = |path: &String| {
            self.1
                .lock()
                .unwrap()
                .authors
                .remove(path)
                .unwrap_or(Author::Unknown)
        };
        Ok(changes
            .into_iter()
            .map(|change| (change.clone(), author(&change.path)))
            .collect())
    }

    async fn changes(&self, from: &Checkpoint, to: &Checkpoint) -> io::Result<Vec<Change>> {
        let (from, to): (Value, Value) =
            (serde_json::from_str(&from.0)?, serde_json::from_str(&to.0)?);
        let text = |state: &Value, path: &str| state[path].as_str().map(String::from);
        let paths = from
            .as_object()
            .unwrap()
            .keys()
            .chain(to.as_object().unwrap().keys());
        let all: Vec<_> = paths
            .map(|path| Change {
                path: path.clone(),
                before: text(&from, path),
                after: text(&to, path),
            })
            .collect();
        Ok(Change::net(&all))
    }

    async fn rebase(&self, baseline: &Checkpoint, changes: &[Change]) -> io::Result<Checkpoint> {
        let mut files: BTreeMap<String, String> = serde_json::from_str(&baseline.0)?;
        for change in changes {
            files.remove(&change.path);
            files.extend(change.after.clone().map(|text| (change.path.clone(), text)));
        }
        Ok(Checkpoint(json!(files).to_string().into()))
    }

    async fn is_ignored(&self, path: &str) -> bool {
        path.ends_with(".log")
    }

    async fn restore(&self, changes: &[Change]) -> io::Result<Vec<String>> {
        let (mut files, mut left) = (self.0.lock().unwrap(), Vec::new());
        for Change {
            path,
            before,
            after,
        } in Change::net(changes)
        {
            match (files.get(&path).cloned(), before) {
                (now, before) if now == before => {}
                (now, _) if now != after => left.push(path),
                (_, Some(before)) => drop(files.insert(path, before)),
                (_, None) => drop(files.remove(&path)),
            }
        }
        Ok(left)
    }
}
