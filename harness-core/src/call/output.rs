use std::any::Any;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Effect, Failure, ToolError};
use crate::model::Image;

/// What a call produced: text or JSON, and any images.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Output {
    /// What the model reads.
    pub text: String,
    /// What the model sees.
    pub images: Vec<Image>,
    pub(crate) kept: Value,
    pub(crate) reveals: Vec<String>,
    pub(crate) failure: Option<Failure>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_paged: bool,
}

impl Output {
    /// Plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// A value, which the model reads as JSON.
    pub fn json(value: &impl Serialize) -> Result<Self, ToolError> {
        serde_json::to_string(value)
            .map(Self::text)
            .map_err(|error| {
                ToolError::new(
                    Failure::Other,
                    Effect::Happened,
                    format!("the result is not JSON: {error}"),
                )
            })
    }

    /// Adds an image.
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Says that the tool has cut the text to size itself, and offers the rest in its own way. The model is then shown
    /// up to [`Context::page_bytes`](crate::Context::page_bytes) of it whole.
    pub fn paged(mut self) -> Self {
        self.is_paged = true;
        self
    }

    /// Journals what the tool's undo will need, such as the id of what it made. The model does not see it.
    pub fn keep_for_undo(mut self, kept: Value) -> Self {
        self.kept = kept;
        self
    }

    /// Reports the call to the model as failed, although it ran and its effects stand.
    pub fn failed(mut self) -> Self {
        self.failure = Some(Failure::Other);
        self
    }

    /// Offers an [on-demand](crate::ToolSpec::on_demand) tool to the model from the next step on.
    pub fn reveal(mut self, tool: impl Into<String>) -> Self {
        self.reveals.push(tool.into());
        self
    }

    /// Keeps the result from the model, the stream and tracers, from an [`after` hook](crate::tool::Hook::after). The model
    /// is told that the call ran, and `reason`.
    pub fn withhold(&mut self, reason: impl std::fmt::Display) {
        self.text = format!("The call ran, and its result is withheld: {reason}");
        self.images.clear();
    }
}

/// What a tool's closure may return: text, JSON, an [`Output`], or a `Result` of anything that serializes.
#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    note = "return a `String`, a `Value`, an `Output`, or a `Result<T, E>` where `T: Serialize` and `E` is an error",
    note = "a boxed error must be `Send + Sync`, as `harness_core::BoxError` is"
)]
pub trait IntoOutput {
    /// Converts the value.
    fn into_output(self) -> Result<Output, ToolError>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + 'static, E: Into<ToolError>> IntoOutput for Result<T, E> {
    fn into_output(self) -> Result<Output, ToolError> {
        convert(self.map_err(Into::into)?)
    }
}

macro_rules! plain {
    ($($type:ty),*) => {$(
        impl IntoOutput for $type {
            fn into_output(self) -> Result<Output, ToolError> {
                convert(self)
            }
        }
    )*};
}
plain!(
    Output,
    String,
    &'static str,
    Value,
    (),
    bool,
    i32,
    i64,
    u32,
    u64,
    usize,
    f64
);

/// Text stays text, without JSON's quotes. Telling the types apart here keeps one trait bound for users.
fn convert<T: Serialize + 'static>(mut value: T) -> Result<Output, ToolError> {
    let any: &mut dyn Any = &mut value;
    if let Some(text) = any.downcast_mut::<String>() {
        Ok(Output::text(std::mem::take(text)))
    } else if let Some(output) = any.downcast_mut::<Output>() {
        Ok(std::mem::take(output))
    } else if let Some(text) = any.downcast_ref::<&str>() {
        Ok(Output::text(*text))
    } else if any.is::<()>() {
        Ok(Output::text("Done."))
    } else {
        Output::json(&value)
    }
}
