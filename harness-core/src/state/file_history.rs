//! For each file, what the run has made of it since anyone else last changed it.

use std::collections::HashMap;

use super::{Phase, State};
use crate::{
    CallId, Prompt,
    journal::{Cause, Event},
    tool::Undo,
    workspace::{Change, FileHistory},
};

#[derive(Default)]
pub(crate) struct FileHistories {
    by_path: HashMap<String, FileHistory>,
    last_started: CallId,
    /// The last call whose result a rollback took from the conversation.
    rolled_back: CallId,
}

impl FileHistories {
    pub(crate) fn of(&self, path: &str) -> FileHistory {
        let mut history = self.by_path.get(path).cloned().unwrap_or_default();
        history.current_after = history.current_after.max(self.rolled_back);
        history
    }

    fn take_foreign(&mut self, path: &str) {
        let history = FileHistory {
            versions: Vec::new(),
            changed_by_others: true,
            current_after: self.last_started,
        };
        self.by_path.insert(path.into(), history);
    }

    fn take_own(&mut self, change: &Change) {
        let known = self.by_path.get(&change.path);
        let last = known.and_then(|history| history.versions.last());
        if last.is_some_and(|last| *last != change.before) {
            self.take_foreign(&change.path);
        }
        let history = self.by_path.entry(change.path.clone()).or_default();
        if history.versions.is_empty() {
            history.versions.push(change.before.clone());
        }
        history.versions.push(change.after.clone());
    }
}

impl State {
    pub(super) fn apply_to_file_histories(&mut self, event: &Event) {
        match event {
            Event::CallStarted { call, .. } => {
                let histories = &mut self.file_histories;
                histories.last_started = histories.last_started.max(*call);
            }
            Event::Rebased { paths, .. } if !matches!(self.phase, Phase::Opening) => {
                for path in paths {
                    self.file_histories.take_foreign(path);
                }
            }
            Event::FeedbackSent {
                prompt: Prompt::FreshStart,
                ..
            } => {
                self.file_histories.by_path.clear();
                self.file_histories.rolled_back = self.file_histories.last_started;
            }
            // A rollback brings back the files that the run found.
            Event::Changed {
                cause: Cause::Restore,
                ..
            } if self.attempt.restoring => {}
            Event::Changed {
                cause,
                changes,
                after_crash,
                overlap,
                ..
            } => {
                let is_own = !after_crash && overlap.is_none() && self.writes_files(*cause);
                for change in changes {
                    if is_own {
                        self.file_histories.take_own(change);
                    } else {
                        self.file_histories.take_foreign(&change.path);
                    }
                }
            }
            _ => {}
        }
    }

    /// Whether what changes during `cause` is its own doing. While any other tool is at work, it may be a person's.
    fn writes_files(&self, cause: Cause) -> bool {
        match cause {
            Cause::Call(call) => self.effects.get(call).is_some_and(|call| {
                call.undo == Undo::Workspace || (call.intent.is_some() && call.undo != Undo::Run)
            }),
            cause => cause.is_check(),
        }
    }
}
