//! Deals with the placeholders that a command has written into files.

use std::{collections::HashSet, io};

use harness_core::{
    Context,
    text::shorten,
    workspace::{Author, Change},
};

use crate::folder::secrets::{PLACEHOLDER, unmasked};
use crate::{
    Folder,
    folder::{authors::Watch, os_path},
    shell::enforce,
};

/// Placeholders are not looked for in a larger file.
const MAX_BYTES: u64 = 16 << 20;

/// What a command's changes come to, once no placeholder is left in them.
pub(crate) struct Cleared {
    pub(crate) changes: Vec<(Change, Author)>,
    /// Lines for the model, if anything was done.
    pub(crate) note: String,
    pub(crate) was_refused: bool,
}

/// Ends the watch on a command. Where it has written placeholders, the secrets are put back, and each change in which
/// that is [refused](unmasked) is taken back.
pub(crate) async fn clear(watch: &Watch, cx: &Context) -> io::Result<Cleared> {
    let found = watch.end().await?;
    let own = found.iter().filter(|(change, author)| !change.is_folder() && !enforce::is_foreign(*author));
    Ok(match put_back(Change::net(own.map(|(change, _)| change)), watch, cx).await? {
        Some((note, was_refused)) => Cleared { changes: watch.end().await?, note, was_refused },
        None => Cleared { changes: found, note: String::new(), was_refused: false },
    })
}

/// [Clears](clear) the changes of a command that is cancelled, unless it is emptied first.
pub(crate) struct ClearOnDrop<'a>(pub(crate) Option<(&'a Watch, &'a Context)>);

impl Drop for ClearOnDrop<'_> {
    fn drop(&mut self) {
        let (Some((watch, cx)), Ok(runtime)) = (self.0, tokio::runtime::Handle::try_current()) else { return };
        // It waits only for blocking threads, so it needs none of the runtime's workers.
        let work = || runtime.block_on(clear(watch, cx));
        std::thread::scope(|scope| drop(scope.spawn(work).join()));
    }
}

/// Gives what to tell the model, and whether a change was taken back.
async fn put_back(changes: Vec<Change>, watch: &Watch, cx: &Context) -> io::Result<Option<(String, bool)>> {
    let Some(folder) = Folder::of(cx.workspace()) else { return Ok(None) };
    let read = move |folder: &Folder| {
        let with_placeholder = |change: Change| {
            let bytes = folder.read_blocking(&change.path, MAX_BYTES).ok()??;
            PLACEHOLDER.is_match(&bytes).then_some((change, bytes))
        };
        io::Result::Ok(changes.into_iter().filter_map(with_placeholder).collect::<Vec<_>>())
    };
    let mut restored = Vec::new();
    let mut refused = Vec::new();
    for (change, after) in folder.blocking(read).await? {
        let before = match &change.before {
            Some(version) => folder.saved(version).await?,
            None => Vec::new(),
        };
        match unmasked(&before, after.clone(), cx) {
            Ok(bytes) => restored.extend((bytes != after).then_some((change, bytes))),
            Err(why) => refused.push((change, why)),
        }
    }
    if let Some(checkpoint) = cx.checkpoint().filter(|_| !refused.is_empty()) {
        // A copy or a move of a file that held the text already is no placeholder.
        let content = |version: &str| version.rsplit(':').next().map(String::from);
        let known: HashSet<_> =
            folder.files_at(&checkpoint).await?.iter().map(|(_, version)| content(version)).collect();
        refused.retain(|(change, _)| change.after.as_deref().is_none_or(|after| !known.contains(&content(after))));
    }

    // What is written now is the command's doing too, and is undone with it.
    for change in restored.iter().map(|(change, _)| change).chain(refused.iter().map(|(change, _)| change)) {
        watch.write_log().claims(&folder.root().join(os_path(&change.path)));
    }
    let mut notes = Vec::new();
    if !restored.is_empty() {
        let paths = restored.iter().map(|(change, _)| &*change.path).collect::<Vec<_>>().join(", ");
        notes.push(format!(
            "After the command ended, the secrets were put back in place of their placeholders: {paths}"
        ));
        let files = restored.iter().map(|(change, bytes)| (change.path.clone(), Some(bytes.clone())));
        let mut writes = folder.stage(files.collect()).await?;
        // A file that someone has changed since the command did is left alone.
        writes.iter_mut().zip(&restored).for_each(|(write, (change, _))| write.before.clone_from(&change.after));
        folder.apply(&writes).await?;
    }
    if !refused.is_empty() {
        let changes: Vec<_> = refused.iter().map(|(change, _)| change.clone()).collect();
        let (kept, _) = enforce::take_back(&changes, cx).await.map_err(|error| io::Error::other(error.to_string()))?;
        notes.push(format!("The command ran, but these changes were taken back (copies are in {}):", kept.display()));
        notes.extend(refused.iter().map(|(change, why)| format!("- {}: {why}", change.path)));
    }
    Ok((!notes.is_empty()).then(|| (format!("{}\n\n", shorten(&notes.join("\n"), 2000)), !refused.is_empty())))
}
