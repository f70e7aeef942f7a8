//! [`TextCalls`]: `find` decides whether a reply's text makes a call, and `syntax` reads the call.

mod find;
mod syntax;

use harness_core::{
    Model, Risk, async_trait,
    model::{Call, Delta, Finish, ModelError, ModelInfo, Part, Reply, Request, Sink},
};

use self::find::{Found, find, may_open_call};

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
/// A reply that is cut off, has a real call, or is the JSON of a typed answer is left as it is.
///
/// Text streams up to the first place where a call could begin. The rest follows when the reply ends, without the calls
/// that were taken.
pub struct TextCalls {
    model: Box<dyn Model>,
}

impl TextCalls {
    /// Wraps `model`. Inside a [`Fallback`](crate::Fallback), wrap only the models that need it.
    pub fn new(model: impl Model) -> Self {
        Self { model: Box::new(model) }
    }
}

#[async_trait]
impl Model for TextCalls {
    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        if request.tools.is_empty() {
            return self.model.reply(request, sink).await;
        }
        let mut stream = Stream::default();
        let mut hold = |delta: Delta<'_>| match delta {
            Delta::Text(piece) => show(stream.push(piece), sink),
            other => sink(other),
        };
        let mut reply = self.model.reply(request, &mut hold).await?;
        let (shown, held) = stream.text.split_at(stream.shown);
        if take_calls(&mut reply, request) && !held.is_empty() {
            show(reply.joined_text().strip_prefix(shown).unwrap_or_default(), sink);
        } else {
            show(held, sink);
        }
        Ok(reply)
    }

    fn info(&self) -> ModelInfo {
        self.model.info()
    }

    fn secrets(&self) -> Vec<String> {
        self.model.secrets()
    }
}

/// Makes real calls of the written ones, and returns whether it did. The model then sees them in the right form.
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
        request.tools.iter().any(|tool| tool.name == call.name && tool.risk <= Risk::Reversible && !tool.destructive)
    };
    if let Some(call) = calls.iter().find(|call| !is_safe(call)) {
        reply.unrun_call = Some(call.name.clone());
        return false;
    }
    // Text with a provider's id or signature is tied to its reasoning, which is rejected if it goes back alone.
    let is_tied = reply.parts.iter().any(|part| matches!(part, Part::Text { opaque: Some(_), .. }));
    reply.parts.retain_mut(|part| {
        let Part::Reasoning { opaque, .. } = part else { return false };
        opaque.take_if(|_| is_tied);
        true
    });
    reply.parts.extend((!prose.is_empty()).then(|| Part::Text { text: prose.into(), opaque: None }));
    reply.parts.extend(calls.into_iter().map(Part::Call));
    true
}

/// The text so far, of which only what cannot be part of a call has been shown.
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

fn show(text: &str, sink: Sink<'_>) {
    if !text.is_empty() {
        sink(Delta::Text(text));
    }
}

impl std::fmt::Debug for TextCalls {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TextCalls").field("model", &self.model.info().name).finish_non_exhaustive()
    }
}
