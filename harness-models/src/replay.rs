use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use harness_core::{
    Error, Model, Result, async_trait,
    document::read_text,
    model::{Delta, ModelError, ModelErrorKind, ModelInfo, Part, Reply, Request, Sink},
};

use crate::record::{Line, fingerprint};

/// Plays back what [`Record`](crate::Record) wrote, in order, with no server or key. Clones share their position.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// let model = harness_models::Replay::parse(r#"{"replied": {"reply": {"parts": [{"text": {"text": "Hello"}}]}}}"#)?;
/// harness_core::Harness::builder(model.clone()).build()?.run("Say hello").await?;
/// assert_eq!(model.remaining(), 0);
/// # Ok(()) }
/// ```
#[derive(Clone, derive_more::Debug)]
#[must_use]
#[debug("Replay({} remaining)", self.remaining())]
pub struct Replay {
    info: ModelInfo,
    attempts: Arc<[Attempt]>,
    next: Arc<AtomicUsize>,
    is_strict: bool,
}

type Attempt = (Option<String>, Result<Reply, ModelError>);

impl Replay {
    /// Reads a recording from a file of at most 512 MiB.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        Self::read(
            &name,
            &read_text(path, 512).map_err(|error| Error::Invalid(format!("{name}: {error}")))?,
        )
    }

    /// Reads a recording from its text.
    pub fn parse(text: &str) -> Result<Self> {
        Self::read("recording", text)
    }

    /// Fails when a request is not the recorded one. This suits runs whose tools always say the same.
    pub fn strict(self) -> Self {
        Self {
            is_strict: true,
            ..self
        }
    }

    /// How many replies and failures are still to be played.
    pub fn remaining(&self) -> usize {
        self.attempts.len().saturating_sub(self.next.load(Relaxed))
    }

    fn read(file: &str, text: &str) -> Result<Self> {
        let mut info = ModelInfo::new("recording");
        let mut attempts = Vec::new();
        for line in
            serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter()
        {
            match line.map_err(|error| {
                Error::Invalid(format!("{file}: this is not a recording: {error}"))
            })? {
                Line::Model {
                    name,
                    price,
                    max_output,
                    context_window,
                } => {
                    info.name = format!("recording of {name}").into();
                    info.price = price;
                    info.max_output = max_output;
                    info.context_window = context_window;
                }
                Line::Replied { request, reply } => attempts.push((request, Ok(reply))),
                Line::Failed { request, error } => attempts.push((request, Err(error))),
            }
        }
        Ok(Self {
            info,
            attempts: attempts.into(),
            next: Arc::default(),
            is_strict: false,
        })
    }
}

#[async_trait]
impl Model for Replay {
    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        let at = self.next.fetch_add(1, Relaxed);
        let stale = |why: &str| {
            ModelError::new(
                ModelErrorKind::BadRequest,
                format!("request {} {why}; record the run again", at + 1),
            )
        };
        let (recorded, outcome) = self
            .attempts
            .get(at)
            .ok_or_else(|| stale("is past the end of the recording"))?;
        if self.is_strict
            && recorded
                .as_ref()
                .is_some_and(|recorded| *recorded != fingerprint(request))
        {
            return Err(stale("is not the one that was recorded"));
        }
        // There is no server to wait for.
        let reply = outcome
            .clone()
            .map_err(|error| error.retry_after(Duration::ZERO))?;
        for part in &reply.parts {
            match part {
                Part::Text { text, .. } => sink(Delta::Text(text)),
                Part::Reasoning { text, .. } => sink(Delta::Reasoning(text)),
                Part::Call(_) => {}
            }
        }
        Ok(reply)
    }

    fn info(&self) -> ModelInfo {
        self.info.clone()
    }
}
