//! Looks around as a turn begins: where the run works, and which tools have something to do there.

use std::{env::consts, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{session::Session, supervise::Interrupted};
use crate::{Context, Decision, Prompt, call::Target, journal::Event, schema::digest};

const TIMEOUT: Duration = Duration::from_secs(120);
/// The most that a workspace may say about itself.
const DESCRIPTION_BYTES: usize = 4000;

impl Session {
    /// Journals what has changed since the last look. `false` means that the run stopped meanwhile.
    ///
    /// Nothing here can fail a run, which can do without what could not be found out.
    pub(super) async fn orient(self: &Arc<Self>) -> bool {
        // Code that makes the calls in place of a model reads no messages, and is offered every tool.
        if self.is_scripted || self.read(|state| state.orientation.is_current) {
            return true;
        }
        let cx = Context::new(self);
        self.find_idle_tools(&cx).await && self.show_environment(&cx).await
    }

    /// A tool that was offered stays on offer, since a change to the tools discards the provider's cache.
    async fn find_idle_tools(&self, cx: &Context) -> bool {
        let was_idle = self.read(|state| state.orientation.idle_tools.clone());
        let has_offered = self.read(|state| state.setup.is_some());
        let mut idle = Vec::new();
        for tool in self.shared.tools.iter() {
            if has_offered && !was_idle.contains(&tool.spec.name) {
                continue;
            }
            match self.supervise(TIMEOUT, tool.tool.has_work(cx)).await {
                Ok(false) => idle.push(tool.spec.name.clone()),
                Err(Interrupted::Stopped) => return false,
                Ok(true) | Err(_) => {}
            }
        }
        if idle != was_idle {
            self.record(Event::ToolsIdle(idle));
            self.outdate_setup();
        }
        true
    }

    /// It is a message and no part of the instructions, so that what the provider has cached stays valid.
    async fn show_environment(&self, cx: &Context) -> bool {
        let prompts = &self.shared.prompts;
        let is_wanted = !prompts.get(Prompt::Environment).is_empty();
        let Some(workspace) = self.workspace.as_ref().filter(|_| is_wanted) else {
            return true;
        };
        let may_read = |path: &str| {
            let decision = cx.judge(&Target::Read(path.into()));
            matches!(decision, Decision::Abstain | Decision::Allow)
        };
        let mut lines = match self.supervise(TIMEOUT, workspace.describe(&may_read)).await {
            Ok(description) => vec![self.shared.masker.within(&description, DESCRIPTION_BYTES)],
            Err(Interrupted::Stopped) => return false,
            Err(_) => Vec::new(),
        };
        lines.push(format!("Platform: {} {}", consts::OS, consts::ARCH));
        if let Ok(now) = Timestamp::from_millisecond(self.now() as i64) {
            lines.push(format!("Date: {}", now.strftime("%A, %F (UTC)")));
        }
        let digest = digest("environment", &lines.join("\n").into());
        if self.read(|state| state.orientation.digest != Some(digest)) {
            lines.push(format!("Budget: {}", self.budget_left()));
            let text = prompts.with(Prompt::Environment, &lines.join("\n")).into();
            self.record(Event::EnvironmentShown { text, digest });
        }
        true
    }
}
