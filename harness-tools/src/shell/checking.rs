//! Commands that only look, though they run for a call: a gate's check, or a script that reads.

use std::{fs, io, path::Path, time::Duration};

use harness_core::{Context, text::shorten, workspace::Change};

use super::{Ended, Ran, Shell, enforce};
use crate::folder::authors::Watch;

impl Shell {
    /// Holds commands to a check's rules even where they run for a call.
    pub fn checking(self) -> Self {
        self.with(|grants| grants.is_check = true)
    }

    /// Before a call and during a read the journal records no change, so none could be undone.
    pub(super) fn must_leave_no_trace(&self, cx: &Context) -> bool {
        self.0.is_check && cx.call().is_some() && cx.interval().is_none() && self.why_unconfined().is_none()
    }

    /// Takes back all that the command changes. It has failed unless that was only to add files, such as a report.
    pub(super) async fn run_without_trace(
        &self,
        line: &str,
        root: &Path,
        timeout: Duration,
        cx: &Context,
    ) -> io::Result<Ran> {
        let watch = Watch::begin_aside(cx).await?;
        let ended = self.execute(line, root, timeout, Some((cx, watch.as_ref())), |text| cx.mask(text).into()).await;
        let Some(watch) = watch else { return Ok(ended?.ran) };
        let found = watch.end().await;
        let _ = watch.log().parent().map(fs::remove_dir_all);
        let Ended { mut ran, frozen } = ended?;
        let found = enforce::subject_to_rules(found?, if root == watch.root() { &frozen } else { &[] });
        let own = found.into_iter().filter(|(_, author)| !enforce::is_foreign(*author));
        let own: Vec<Change> = own.map(|(change, _)| change).collect();
        if own.is_empty() {
            return Ok(ran);
        }
        let (kept, _) = enforce::take_back(&own, cx).await.map_err(|error| io::Error::other(error.to_string()))?;
        let paths = own.iter().map(|change| &*change.path).collect::<Vec<_>>().join(", ");
        let (kept, paths) = (kept.display(), shorten(&paths, 2000));
        let note = format!("This command may change nothing, so these were put back (copies are in {kept}): {paths}");
        if own.iter().any(|change| change.before.is_some()) {
            ran.taken_back = Some(note);
        } else {
            ran.output.extend(["\n[sandbox] ", &note]);
        }
        Ok(ran)
    }
}
