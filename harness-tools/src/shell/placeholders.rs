//! Deals with the placeholders that a command has written into files.

use std::{collections::HashSet, io};

use harness_core::{
    Context, ToolError,
    text::shorten,
    workspace::{Author, Change},
};

use super::enforce::{REFUSED, is_foreign, refuse};
use crate::{
    Folder,
    folder::{
        authors::Watch,
        checksum, checksum_in, os_path,
        secrets::{PLACEHOLDER, unmasked},
    },
};

/// Placeholders are not looked for in a larger file.
const MAX_BYTES: u64 = 16 << 20;

/// A command's changes, once no placeholder is left in them.
pub(crate) struct Resolved {
    pub(crate) changes: Vec<(Change, Author)>,
    /// Lines for the model, if anything was done.
    pub(crate) note: String,
    pub(crate) was_refused: bool,
}

/// [Resolves](resolve) the placeholders of a command that is cancelled, unless it is emptied first.
pub(super) struct ResolveOnDrop<'a>(pub(super) Option<(&'a Watch, &'a Context)>);

impl Drop for ResolveOnDrop<'_> {
    fn drop(&mut self) {
        let (Some((watch, cx)), Ok(runtime)) = (self.0, tokio::runtime::Handle::try_current())
        else {
            return;
        };
        // It waits only for blocking threads, so it needs none of the runtime's workers.
        let work = || runtime.block_on(resolve(watch, cx));
        std::thread::scope(|scope| drop(scope.spawn(work).join()));
    }
}

/// Ends the watch on a command. Where it has written placeholders, the secrets are put back, and each change in which
/// that is [refused](unmasked) is rolled back.
pub(crate) async fn resolve(watch: &Watch, cx: &Context) -> Result<Resolved, ToolError> {
    let folder = watch.folder();
    let found = watch.end().await?;
    let own = found
        .iter()
        .filter(|(change, author)| !change.is_folder() && !is_foreign(*author));
    let own = Change::net(own.map(|(change, _)| change));
    let read = move |folder: &Folder| {
        let with_placeholder = |change: Change| {
            let bytes = folder.read_blocking(&change.path, MAX_BYTES).ok()??;
            PLACEHOLDER.is_match(&bytes).then_some((change, bytes))
        };
        io::Result::Ok(
            own.into_iter()
                .filter_map(with_placeholder)
                .collect::<Vec<_>>(),
        )
    };
    let mut restored = Vec::new();
    let mut refused = Vec::new();
    let mut contents_before = None;
    for (change, after) in folder.blocking(read).await? {
        let before = match &change.before {
            Some(version) => folder.saved(version).await?,
            None => Vec::new(),
        };
        // What the harness writes here counts as the command's, and is undone with it.
        let claim = |path| watch.write_log().claims(&folder.root().join(os_path(path)));
        match unmasked(&before, after.clone(), cx) {
            Ok(bytes) if bytes == after => {}
            Ok(bytes) => {
                claim(&change.path);
                restored.push(change.path.clone());
                let mut writes = folder.stage(vec![(change.path, Some(bytes))]).await?;
                // A file that someone has changed since the command did is left alone.
                writes[0].before = change.after;
                folder.apply(&writes).await?;
            }
            Err(why) => {
                if let (None, Some(checkpoint)) = (&contents_before, cx.checkpoint()) {
                    let files = folder.files_at(&checkpoint).await?;
                    contents_before = Some(
                        files
                            .iter()
                            .map(|(_, version)| checksum_in(version).into())
                            .collect::<HashSet<String>>(),
                    );
                }
                // A copy or a move of a file that held the text already is no placeholder.
                if contents_before
                    .as_ref()
                    .is_some_and(|known| known.contains(&checksum(&after)))
                {
                    continue;
                }
                claim(&change.path);
                let why = format!("{}: {why}", change.path);
                refused.push((change, why));
            }
        }
    }
    let mut note = refuse(REFUSED, &refused, watch, cx).await?;
    if !restored.is_empty() {
        let paths = shorten(&restored.join(", "), 2000).into_owned();
        note += &format!(
            "After the command ended, the secrets were put back in place of their placeholders: {paths}\n\n"
        );
    }
    let changes = if note.is_empty() {
        found
    } else {
        watch.end().await?
    };
    Ok(Resolved {
        changes,
        note,
        was_refused: !refused.is_empty(),
    })
}
