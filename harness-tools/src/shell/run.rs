//! Runs one command line, for a tool of your own, a check or the model.

use std::{io, path::Path, time::Duration};

use harness_core::{
    Actor, Context, MASK, Output, ToolError, Value,
    text::shorten,
    tool::{Settled, Undo},
    workspace::Author,
};

use super::{
    Ran, Shell,
    consent::{Ending, Outcome, Question},
    enforce::{self, REFUSED, Review, refuse},
    execute::Ended,
    git_changes::{self, Files},
    placeholders, removals,
};
use crate::{Folder, folder::authors::Watch, workspace};

impl Shell {
    /// Runs `line` in the directory `root`, which it may change, with bash or else `sh`.
    ///
    /// A command that fails or times out is an `Ok`; an `Err` means that it could not be started. Every process
    /// that it starts ends with it, and also when this future is dropped or this process dies.
    ///
    /// In the sandbox, what someone else changes in the run's workspace meanwhile is not attributed to the run.
    /// There, what a check's command changes against a path rule is [taken back](Ran::taken_back).
    pub async fn run(
        &self,
        line: &str,
        root: impl AsRef<Path>,
        timeout: Duration,
        cx: &Context,
    ) -> io::Result<Ran> {
        let cx = &cx.acting_as(Actor::Check);
        // The policies have seen a tool's call, but not a check. With no sandbox, any change may be a person's.
        let is_reviewed =
            (cx.call().is_none() || self.0.is_check) && self.why_unconfined().is_none();
        let is_journaled = cx.interval().is_some();
        let watch = match Folder::of(cx.workspace()) {
            Some(folder) if is_journaled || (is_reviewed && cx.call().is_some()) => {
                Watch::begin(&folder, cx, None).await?
            }
            _ => {
                return Ok(self
                    .execute(line, root.as_ref(), timeout, Some(cx), None)
                    .await?
                    .ran);
            }
        };
        let result = match self
            .execute(line, root.as_ref(), timeout, Some(cx), Some(&watch))
            .await
        {
            Ok(ended) if is_reviewed => review_check(ended, &watch, cx)
                .await
                .map_err(|error| io::Error::other(error.message)),
            ended => {
                // If the workspace cannot be read, the harness's own checkpoint will say so.
                let _ = watch.end().await;
                ended.map(|ended| ended.ran)
            }
        };
        if !is_journaled {
            watch.discard();
        }
        result
    }

    /// Holds commands to a check's rules even where they run for a call, as a gate's do.
    ///
    /// Before a call and during a read the journal records no changes, so there all that a command changes is taken
    /// back. It has then failed, unless it only added files such as a report.
    pub fn checking(self) -> Self {
        self.with(|grants| grants.is_check = true)
    }

    /// Runs a line for the model's call, and applies the path rules to what it changes. `describe` words the result.
    pub(super) async fn run_for_model(
        &self,
        line: &str,
        timeout: Duration,
        cx: &Context,
        describe: impl FnOnce(Ran) -> (String, Ending),
    ) -> Result<Output, ToolError> {
        if let Some(answered) = super::consent::answered(cx).await {
            return answered;
        }
        let mut git_if_cancelled = git_changes::ImportOnDrop(Some(cx));
        let result = self.run_and_review(line, timeout, cx, describe).await;
        if result.is_err() {
            // The review may have failed before it came to git. The first error is the one to report.
            let _ = git_changes::import_interrupted(cx).await;
        }
        git_if_cancelled.0 = None;
        result
    }

    async fn run_and_review(
        &self,
        line: &str,
        timeout: Duration,
        cx: &Context,
        describe: impl FnOnce(Ran) -> (String, Ending),
    ) -> Result<Output, ToolError> {
        let folder = workspace(cx)?;
        let watch = Watch::begin(&folder, cx, cx.checkpoint())
            .await
            .map_err(ToolError::not_done)?;
        // The call changes nothing but through its command.
        folder.intend(&[], cx).await?;
        let mut if_cancelled =
            placeholders::ResolveOnDrop(line.contains(MASK).then_some((&watch, cx)));
        let ended = self
            .execute(line, folder.root(), timeout, Some(cx), Some(&watch))
            .await;
        if_cancelled.0 = None;
        let Ended { ran, frozen } = ended.map_err(ToolError::not_done)?;
        let (output, ending) = describe(ran);

        let resolved = placeholders::resolve(&watch, cx).await?;
        let mut text = resolved.note;
        let shared = resolved
            .changes
            .iter()
            .filter(|(_, author)| matches!(author, Author::Both(_)));
        if let shared @ [_, ..] = &shared.map(|(change, _)| &*change.path).collect::<Vec<_>>()[..] {
            text += &format!(
                "Someone else changed these too while the command ran (any version of theirs that it replaced is in \
                 .harness/replaced): {}\n\n",
                shorten(&shared.join(", "), 2000)
            );
        }
        let mut review = Review::of(resolved.changes, &frozen, cx).await?;
        let holds_removals =
            self.0.is_models && removals::apply(&mut review, self.reach().is_none(), cx).await?;
        if !review.held.is_empty() {
            let (_, left) = enforce::roll_back(&enforce::changes_of(&review.held), cx).await?;
            watch.end().await?;
            text = enforce::with_conflicts(text, &left);
        }
        text.insert_str(0, &refuse(REFUSED, &review.denied, &watch, cx).await?);
        let is_denied = resolved.was_refused || !review.denied.is_empty();
        let files = match review.held.is_empty() {
            _ if is_denied => Files::Denied,
            false => Files::Held,
            true => Files::Allowed,
        };
        let git = match self.0.is_models {
            true => git_changes::import(files, cx).await?,
            false => git_changes::Imported::default(),
        };
        // A program can disguise its write as a stranger's, so only a person can say that it was one.
        let about_foreign = "While a command ran, files changed that the rules keep it from. Someone else seems to have \
            done that, so they are left as they are. Keep them?";
        let about_held = "A command has made changes that need approval. Keep them?";
        let mut held = Question::about(about_held, &review.held, &folder).await?;
        held.iter_mut()
            .for_each(|held| held.is_destructive = holds_removals);
        Outcome {
            call: cx.call(),
            text: text + &git.text + &output,
            denied: is_denied || git.is_denied,
            ending,
            unclaimed: Question::about(about_foreign, &review.foreign, &folder).await?,
            held: Question::with_git(held, about_held, git.held),
        }
        .ask(cx)
    }

    /// What takes back a model's command.
    pub(super) fn undo_kind(&self) -> Undo {
        if self.reach().is_none() && self.0.settings.write.is_empty() {
            Undo::Workspace
        } else {
            Undo::None
        }
    }

    /// Takes back what a command did to git's state. The harness restores its files.
    pub(super) async fn undo_for_model(&self, kept: &Value, cx: &Context) -> Result<(), ToolError> {
        git_changes::undo(kept, cx).await
    }

    /// Nothing outlives the harness, so all that a contained command did lies in the workspace and its private git
    /// directory.
    pub(super) async fn settle_for_model(&self, line: &str, cx: &Context) -> Settled {
        let Ok(git) = git_changes::import_interrupted(cx).await else {
            return Settled::Unknown;
        };
        // After a crash, a placeholder that the command wrote may still be in a file.
        if self.reach().is_some() || line.contains(MASK) || !enforce::is_within_rules(cx).await {
            return Settled::Unknown;
        }
        Settled::Happened(Output::text(
            git.text
                + "The command was interrupted, and its output is lost. It may have done all, some or none of its work: \
             look at the files before you run it again.",
        ))
    }
}

/// Rolls back what a check's command may not change.
async fn review_check(
    Ended { mut ran, frozen }: Ended,
    watch: &Watch,
    cx: &Context,
) -> Result<Ran, ToolError> {
    let Review {
        allowed,
        denied,
        held,
        ..
    } = Review::of(watch.end().await?, &frozen, cx).await?;
    let mut refused = [denied, held].concat();
    let mut opening = "The check's command made changes that the rules keep it from. Remove what makes them, or make \
        them yourself beforehand if they only need approval. They were taken back";
    let mut fails = !refused.is_empty();
    if cx.interval().is_none() {
        // The journal records no changes here, so none could be undone.
        opening = "This command may change nothing, so these were put back";
        refused.extend(
            allowed
                .into_iter()
                .map(|change| (change.clone(), change.path)),
        );
        fails = refused.iter().any(|(change, _)| change.before.is_some());
    }
    match refuse(opening, &refused, watch, cx).await?.trim_end() {
        "" => {}
        note if fails => ran.taken_back = Some(note.into()),
        note => ran.output.extend(["\n[sandbox] ", note]),
    }
    Ok(ran)
}
