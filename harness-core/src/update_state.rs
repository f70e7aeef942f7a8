//! The tool through which a model keeps its work state.

use crate::{Context, Risk, Tool, WorkState, tool_with};

pub(crate) const UPDATE_STATE: &str = "update_state";

pub(crate) fn update_state(description: &str) -> impl Tool + use<> {
    let update = |update: WorkState, cx: Context| async move {
        cx.update_work_state(update).map(|()| "Saved.")
    };
    tool_with(UPDATE_STATE, description, update).risk(Risk::Read)
}
