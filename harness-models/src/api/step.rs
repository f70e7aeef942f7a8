//! The options that can differ from one request of a conversation to the next: tool choice, effort and sampling.
//!
//! They follow the conversation in the body, so they are never memoized and never change the cached prefix.

use harness_core::{
    ToolSpec,
    model::{Effort, ModelError, ModelErrorKind, Request, ToolChoice},
};
use serde_json::{Value, json};

use super::Target;
use crate::names::ToolNames;

/// A request's tool choice, with each tool under the name that the provider knows.
pub(crate) enum Choice {
    None,
    Tool(String),
    /// Any of the tools in `allowed`, or any declared tool if that is empty.
    Any {
        is_required: bool,
        allowed: Vec<String>,
    },
}

impl Choice {
    /// Returns `None` where the provider's default applies: the model is free to call any declared tool.
    pub(crate) fn of(
        request: &Request<'_>,
        declared: &[ToolSpec],
        names: &ToolNames,
    ) -> Result<Option<Self>, ModelError> {
        let offered = request.tools;
        let is_narrowed = offered.len() < declared.len();
        let allowed = offered
            .iter()
            .filter(|_| is_narrowed)
            .map(|tool| names.sent(&tool.name).into())
            .collect();
        let refuse = |what| {
            let message =
                format!("the request forces a call to {what}, and no such tool is on offer");
            Err(ModelError::new(ModelErrorKind::BadRequest, message))
        };
        Ok(Some(match request.tool_choice {
            ToolChoice::Tool(name) if offered.iter().all(|tool| &*tool.name != name) => {
                return refuse(name);
            }
            ToolChoice::Required if offered.is_empty() => return refuse("some tool"),
            ToolChoice::Tool(name) => Self::Tool(names.sent(name).into()),
            ToolChoice::Required => Self::Any {
                is_required: true,
                allowed,
            },
            // Providers reject a tool choice in a request that declares no tools.
            _ if declared.is_empty() => return Ok(None),
            ToolChoice::Auto if !is_narrowed => return Ok(None),
            ToolChoice::Auto if !offered.is_empty() => Self::Any {
                is_required: false,
                allowed,
            },
            _ => Self::None,
        }))
    }

    /// The `tool_choice` of OpenAI's two APIs. They differ only in how `tagged` joins a type to its fields.
    pub(super) fn for_openai(self, tagged: fn(&str, Value) -> Value) -> Value {
        let function = |name| tagged("function", json!({"name": name}));
        match self {
            Self::None => "none".into(),
            Self::Tool(name) => function(name),
            Self::Any { allowed, .. } if allowed.is_empty() => "required".into(),
            Self::Any {
                is_required,
                allowed,
            } => {
                let mode = if is_required { "required" } else { "auto" };
                let tools: Value = allowed.into_iter().map(function).collect();
                tagged("allowed_tools", json!({"mode": mode, "tools": tools}))
            }
        }
    }
}

pub(super) fn forces_call(request: &Request<'_>) -> bool {
    matches!(
        request.tool_choice,
        ToolChoice::Required | ToolChoice::Tool(_)
    )
}

/// The effort under the name that every API gives it. Most models reject `minimal`, and all that reason take `low`.
pub(super) fn effort_level(request: &Request<'_>) -> Option<Effort> {
    request.effort.map(|effort| {
        if effort == Effort::Minimal {
            Effort::Low
        } else {
            effort
        }
    })
}

/// Sets the field at `path` if there is a value, and otherwise leaves the client's own.
pub(super) fn set(options: &mut Value, path: &[&str], value: Option<impl serde::Serialize>) {
    let Some(value) = value else { return };
    let mut field = options;
    for key in path {
        // An extra field can have any type.
        if !field.is_object() {
            *field = Value::Null;
        }
        field = &mut field[key];
    }
    *field = json!(value);
}

pub(super) fn remove(object: &mut Value, key: &str) {
    object.as_object_mut().and_then(|fields| fields.remove(key));
}

pub(super) fn set_sampling(options: &mut Value, request: &Request<'_>) {
    set(options, &["temperature"], request.temperature);
    set(options, &["top_p"], request.top_p);
}

/// Sets the effort, at `effort_path`, and the sampling for either of OpenAI's APIs.
pub(super) fn set_for_openai(
    options: &mut Value,
    target: &Target,
    request: &Request<'_>,
    effort_path: &[&str],
) {
    let effort = effort_level(request).filter(|_| target.can_reason());
    set(options, effort_path, effort);
    // OpenAI's reasoning models reject sampling parameters unless their effort is `none`.
    let is_reasoning = effort_path.iter().fold(&*options, |field, key| &field[key]) != "none";
    if !(target.is_openai() && target.can_reason() && is_reasoning) {
        set_sampling(options, request);
    } else if effort.is_some() {
        remove(options, "temperature");
        remove(options, "top_p");
    }
}
