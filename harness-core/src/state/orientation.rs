//! What the model has been told about where it works, and which tools have nothing to do there.

use std::sync::Arc;

use super::{State, history::Role};
use crate::{journal::Event, model::Message};

#[derive(Default)]
pub(crate) struct Orientation {
    /// Whether the engine has looked around since the turn began, or went on after a stop.
    pub(crate) is_current: bool,
    /// The fingerprint of the environment as it was last shown.
    pub(crate) digest: Option<u64>,
    pub(crate) idle_tools: Vec<Arc<str>>,
}

impl State {
    pub(super) fn apply_to_orientation(&mut self, event: &Event) {
        let orientation = &mut self.orientation;
        match event {
            Event::TurnStarted | Event::Reopened => orientation.is_current = false,
            // The engine looks around before each of these, and records only what has changed.
            Event::TaskSent(_) | Event::Delivered | Event::Requested { aside: false, .. } => {
                orientation.is_current = true
            }
            Event::EnvironmentShown { text, digest } => {
                orientation.digest = Some(*digest);
                self.history
                    .push(Message::environment(text), Role::Environment);
            }
            Event::ToolsIdle(tools) => orientation.idle_tools.clone_from(tools),
            _ => {}
        }
    }
}
