//! [`TextCalls`]: `find` decides whether a reply's text makes a call, and `syntax` reads the call.

mod find;
mod syntax;

use harness_core::{
    Model, Risk, async_trait,
    model::{Call, Delta, Finish, ModelError, ModelInfo, Part, Reply, Request, Sink, ToolChoice},
};

use self::find::{Found, find, may_open_call};
use crate::think::emit;

/// Runs the calls that a model writes into its text, where its server does not find them.
///
/// This is an aid for small local models. Without it, text is always the answer.
///
/// ```
/// use harness_models::{Client, TextCalls};
/// let model = TextCalls::new(Client::new("llamacpp:smollm3")?);
/// # harness_core::Result::<()>::Ok(())
/// ```
///
/// A written call is a JSON object or Python dict with `name` and `arguments`. It begins a line, or follows a colon or a
/// full stop.
///
/// | The call | What happens |
/// |---|---|
/// | Ends the reply, or stands in tags such as `<tool_call>` outside a code fence | It becomes a real call, which is validated and authorized like any other. Text after it is dropped, since it tells of results that the model has not had. |
/// | Is in reasoning, in a sentence or in inline code; is an example with an explanation after it; or is copied from a message or a tool's result | It stays text. |
/// | Is to a tool that is external, irreversible or destructive; is malformed or in another template's syntax; opens the reply and has prose after it; or follows an example | It does not run. [`Reply::unrun_call`] is set, and the harness asks the model for a real call. |
///
/// A reply that is cut off, has a real call, or is the JSON of a typed answer is left as it is. So is the reply to
/// a request whose tool choice is `None`.
///
/// Text streams up to the first place where a call could begin. The rest follows when the reply ends, without the calls
/// that were taken.
#[derive(derive_more::Debug)]
#[debug("TextCalls({})", model.info().name)]
pub struct TextCalls {
    model: Box<dyn Model>,
}

impl TextCalls {
    /// Wraps `model`. Inside a [`Fallback`](crate::Fallback), wrap only the models that need it.
    pub fn new(model: impl Model) -> Self {
        Self {
            model: Box::new(model),
        }
    }
}

#[async_trait]
impl Model for TextCalls {
    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        if request.tools.is_empty() || request.tool_choice == ToolChoice::None {
            return self.model.reply(request, sink).await;
        }
        let mut stream = Stream::default();
        let mut hold = |delta: Delta<'_>| match delta {
            Delta::Text(piece) => emit(Delta::Text(stream.push(piece)), sink),
            other => sink(other),
        };
        let mut reply = self.model.reply(request, &mut hold).await?;
        let (shown, held) = stream.text.split_at(stream.shown);
        let has_calls = take_calls(&mut reply, request);
        let prose = reply.joined_text();
        let rest = if has_calls && !held.is_empty() {
            prose.strip_prefix(shown).unwrap_or_default()
        } else {
            held
        };
        emit(Delta::Text(rest), sink);
        Ok(reply)
    }

    fn info(&self) -> ModelInfo {
        self.model.info()
    }

    fn secrets(&self) -> Vec<String> {
        self.model.secrets()
    }
}

/// Replaces calls written as text with real ones, and returns whether it did. The model then sees them in the right
/// form in its history.
fn take_calls(reply: &mut Reply, request: &Request<'_>) -> bool {
    if reply.finish != Finish::Complete || reply.calls().next().is_some() {
        return false;
    }
    let text = reply.joined_text().into_owned();
    let (prose, calls) = match find(&text, request) {
        None => return false,
        Some(Found::Calls { prose, calls }) => (prose, calls),
        Some(Found::Unclear(tool)) => {
            reply.unrun_call = Some(tool);
            return false;
        }
    };
    // The model might have meant only to show them, so each must be harmless or undoable.
    let is_safe = |call: &&Call| {
        request.tools.iter().any(|tool| {
            tool.name == call.name && tool.risk <= Risk::Reversible && !tool.destructive
        })
    };
    if let Some(call) = calls.iter().find(|call| !is_safe(call)) {
        reply.unrun_call = Some(call.name.clone());
        return false;
    }
    // Text with a provider's id or signature is tied to its reasoning, which is rejected if it goes back alone.
    let is_tied = reply.parts.iter().any(|part| {
        matches!(
            part,
            Part::Text {
                opaque: Some(_),
                ..
            }
        )
    });
    reply.parts.retain_mut(|part| {
        let Part::Reasoning { opaque, .. } = part else {
            return false;
        };
        opaque.take_if(|_| is_tied);
        true
    });
    reply.parts.extend((!prose.is_empty()).then(|| Part::Text {
        text: prose.into(),
        opaque: None,
    }));
    reply.parts.extend(calls.into_iter().map(Part::Call));
    true
}

/// The text so far. The part that could belong to a call is held back from the sink.
#[derive(Default)]
struct Stream {
    text: String,
    shown: usize,
    is_holding: bool,
}

impl Stream {
    /// Adds a piece, and returns what can now be shown.
    fn push(&mut self, piece: &str) -> &str {
        let from = self.shown;
        for c in piece.chars() {
            self.is_holding = self.is_holding || may_open_call(&self.text, c);
            self.text.push(c);
            if !self.is_holding && !c.is_whitespace() {
                self.shown = self.text.len();
            }
        }
        &self.text[from..self.shown]
    }
}
