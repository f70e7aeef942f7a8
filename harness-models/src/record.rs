use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
    sync::Arc,
};

use harness_core::{
    Error, MASK, Model, Result, ToolSpec, async_trait,
    model::{ModelError, ModelErrorKind, ModelInfo, Price, Reply, Request, Sink, ToolChoice},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::fingerprint::Fingerprint;

/// One line of a recording. The first describes the model, and each of the others is one attempt.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Line {
    Model {
        name: Arc<str>,
        price: Option<Price>,
        max_output: u32,
        context_window: Option<u32>,
    },
    Replied {
        request: Option<String>,
        reply: Reply,
    },
    Failed {
        request: Option<String>,
        error: ModelError,
    },
}

/// A hash that identifies a request, so that a recording need not hold the request's text.
pub(crate) fn fingerprint(request: &Request<'_>) -> String {
    let tools: Vec<_> = request
        .tools
        .iter()
        .map(|tool| (&tool.name, &tool.description, &tool.schema))
        .collect();
    // A recording is played on other days and in other directories.
    let messages: Vec<_> = request
        .messages
        .iter()
        .filter(|message| !message.is_environment())
        .collect();
    let mut parts = vec![
        json!(request.instructions),
        json!(tools),
        json!(request.answer_schema),
        json!(messages),
    ];
    // Options count only where they are set, so a recording that has none of them keeps its fingerprints.
    let choice = match request.tool_choice {
        ToolChoice::Auto => None,
        ToolChoice::None => Some(json!("none")),
        ToolChoice::Required => Some(json!("required")),
        ToolChoice::Tool(name) => Some(json!({"tool": name})),
    };
    let is_withdrawn = |tool: &&ToolSpec| {
        request
            .tools
            .iter()
            .all(|offered| offered.name != tool.name)
    };
    let withdrawn: Vec<_> = request
        .declared_tools
        .iter()
        .filter(is_withdrawn)
        .map(|tool| &tool.name)
        .collect();
    let options = json!([
        choice,
        request.effort,
        request.temperature,
        request.top_p,
        withdrawn
    ]);
    parts.extend((options != json!([null, null, null, null, []])).then_some(options));
    let mut whole = Value::from(parts);
    whole.sort_all_objects();
    Fingerprint::of(whole.to_string()).to_string()
}

/// Writes a model's replies and failures to a JSON Lines file, for [`Replay`](crate::Replay).
///
/// The file holds no key, and only a hash of each request, so nothing that tools returned is in it unless the model
/// repeated it.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// use harness_core::{Harness, testing::Scripted};
/// use harness_models::{Record, Replay};
/// # let folder = tempfile::tempdir().unwrap();
/// # let model = Scripted::new(["Hello"]);
/// # let path = folder.path().join("hello.jsonl");
///
/// Harness::builder(Record::new(model, &path)?).build()?.run("Say hello").await?;
/// let again = Harness::builder(Replay::open(&path)?).build()?.run("Say hello").await?;
/// assert_eq!(again.answer(), Some("Hello"));
/// # Ok(()) }
/// ```
#[derive(derive_more::Debug)]
#[debug("Record({})", model.info().name)]
pub struct Record {
    model: Box<dyn Model>,
    /// The file, and whether this recording has begun in it.
    file: Mutex<(File, bool)>,
}

impl Record {
    /// Opens `path`. A recording that is already there is replaced when the first reply comes.
    pub fn new(model: impl Model, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        let file = folder.and_then(|()| {
            File::options()
                .create(true)
                .write(true)
                .truncate(false)
                .open(path)
        });
        let file = file.map_err(|error| Error::Invalid(format!("{}: {error}", path.display())))?;
        Ok(Self {
            model: Box::new(model),
            file: Mutex::new((file, false)),
        })
    }

    fn write(&self, line: &Line) -> io::Result<()> {
        let (file, has_begun) = &mut *self.file.lock();
        let mut text = serde_json::to_string(line)? + "\n";
        if !*has_begun {
            let ModelInfo {
                name,
                price,
                max_output,
                context_window,
                ..
            } = self.model.info();
            text = serde_json::to_string(&Line::Model {
                name,
                price,
                max_output,
                context_window,
            })? + "\n"
                + &text;
            file.set_len(0)?;
            *has_begun = true;
        }
        let secrets = self
            .model
            .secrets()
            .into_iter()
            .filter(|secret| !secret.is_empty());
        file.write_all(
            secrets
                .fold(text, |text, secret| text.replace(&secret, MASK))
                .as_bytes(),
        )
    }
}

#[async_trait]
impl Model for Record {
    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        use ModelErrorKind::{Authentication, Other, Unreachable};
        let outcome = self.model.reply(request, sink).await;
        let request = Some(fingerprint(request));
        let line = match outcome.clone() {
            Ok(reply) => Line::Replied { request, reply },
            // A missing key or server is no reason to lose the old recording.
            Err(ModelError {
                kind: Authentication | Unreachable,
                ..
            }) if !self.file.lock().1 => return outcome,
            Err(error) => Line::Failed { request, error },
        };
        let unwritten =
            |error| ModelError::new(Other, format!("the recording cannot be written: {error}"));
        self.write(&line).map_err(unwritten).and(outcome)
    }

    fn info(&self) -> ModelInfo {
        self.model.info()
    }

    fn secrets(&self) -> Vec<String> {
        self.model.secrets()
    }
}
