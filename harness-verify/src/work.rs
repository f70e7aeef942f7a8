//! The files that a check looks at. Nothing outside the workspace is read, whatever a link says.

use std::{borrow::Cow, io};

use derive_more::{Deref, Display};
use harness_core::{
    Answer,
    text::shorten,
    verify::Candidate,
    workspace::{Change, Checkpoint, Workspace},
};
use harness_tools::{Folder, folder::may_show};
use serde::Deserialize;

use crate::{
    evidence::list,
    halt::{CheckResult, Halt},
};

const MAX_BYTES: u64 = 64 << 20;

/// A path inside the workspace, as a contract writes it.
#[derive(Clone, Debug, PartialEq, Deserialize, Deref, Display)]
#[deref(forward)]
#[serde(try_from = "String")]
pub(crate) struct RelativePath(String);

impl TryFrom<String> for RelativePath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        let parts: Vec<_> = path
            .split('/')
            .filter(|part| !matches!(*part, "" | "."))
            .collect();
        if parts.is_empty() || parts.contains(&"..") || path.starts_with('/') || path.contains('\\')
        {
            return Err(format!(
                "`{path}` is not a path in the workspace; write it like data/prices.csv"
            ));
        }
        Ok(Self(parts.join("/")))
    }
}

pub(crate) struct Work<'a> {
    pub(crate) candidate: &'a Candidate,
    pub(crate) folder: Folder,
    pub(crate) baseline: Checkpoint,
}

impl<'a> Work<'a> {
    pub(crate) fn of(candidate: &'a Candidate) -> CheckResult<Self> {
        let found = Folder::of(candidate.cx().workspace()).zip(candidate.cx().baseline());
        let missing = "this check needs a workspace; give the harness one with `.workspace(Folder::open(..)?)`";
        found
            .map(|(folder, baseline)| Self {
                candidate,
                folder,
                baseline,
            })
            .ok_or_else(|| Halt::Inconclusive(missing.into()))
    }

    pub(crate) fn mask<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.candidate.cx().mask(text)
    }

    /// Whether evidence, which the model reads, may quote this file.
    pub(crate) fn may_quote(&self, path: &str) -> bool {
        may_show(self.candidate.cx(), path)
    }

    /// Asks a person, and gives their words unless those are a plain yes.
    pub(crate) fn ask_approval(&self, question: &str) -> CheckResult<Option<String>> {
        Ok(match self.candidate.ask(question)? {
            Answer::Approve => None,
            Answer::Reject(why) | Answer::Reply(why) => Some(why),
            _ => Some(String::new()),
        })
    }

    /// Takes the changes whose author is not known out of `forbidden`, if a person lets them stay.
    /// It gives the risks that this leaves.
    pub(crate) async fn ask_about_in_doubt(
        &self,
        forbidden: &mut Vec<Change>,
    ) -> CheckResult<Vec<String>> {
        let in_doubt = self.candidate.in_doubt();
        let (doubtful, own): (Vec<_>, Vec<_>) = forbidden
            .iter()
            .cloned()
            .partition(|it| in_doubt.contains(&it.path));
        // The model has to repair its own first, and that would withdraw any answer.
        if doubtful.is_empty() || !own.is_empty() {
            *forbidden = own;
            return Ok(Vec::new());
        }
        let question = format!(
            "Files changed that the run may not change, and it is not known who changed them. May they stay?\n{}\n\n{}",
            list(doubtful.iter().map(described)),
            shorten(&self.diff(&doubtful).await?, 24_000)
        );
        if self.ask_approval(&question)?.is_some() {
            return Ok(Vec::new());
        }
        forbidden.clear();
        Ok(doubtful
            .iter()
            .map(|it| {
                format!(
                    "someone unknown {}, and a person let that stay",
                    described(it)
                )
            })
            .collect())
    }

    /// The diff of those `changes` that may be quoted.
    pub(crate) async fn diff(&self, changes: &[Change]) -> CheckResult<String> {
        let shown: Vec<_> = changes
            .iter()
            .filter(|change| self.may_quote(&change.path))
            .cloned()
            .collect();
        Ok(self.mask(&self.folder.diff(&shown).await?).into_owned())
    }

    /// Where a path leads. One that leads out of the workspace, or by a link to what is private, is at fault.
    fn resolve(&self, path: &str) -> CheckResult<String> {
        match self.folder.resolve(path) {
            Ok(real) if real == path || self.may_quote(&real) => Ok(real),
            Ok(_) => Err(Halt::Fail(format!(
                "{path} is a link to a file that may not be read"
            ))),
            Err(error) => Err(Halt::Fail(error.to_string())),
        }
    }

    pub(crate) async fn bytes(&self, path: &str) -> CheckResult<Vec<u8>> {
        match self.folder.read(&self.resolve(path)?, MAX_BYTES).await {
            Ok(Some(bytes)) => Ok(bytes),
            Ok(None) => Err(Halt::Fail(format!("{path} does not exist"))),
            Err(error) if error.kind() == io::ErrorKind::IsADirectory => {
                Err(Halt::Fail(error.to_string()))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// A file whose every character counts.
    pub(crate) async fn text(&self, path: &str) -> CheckResult<String> {
        let bytes = self.bytes(path).await?;
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
            _ => Err(Halt::Fail(format!(
                "{path} is not UTF-8 text; save it as UTF-8"
            ))),
        }
    }

    /// A file to search, or `None` if it is binary or a link to no file in the workspace.
    pub(crate) async fn searchable_text(&self, path: &str) -> CheckResult<Option<String>> {
        let is_binary =
            |text: &str| text.contains('\0') && text.contains(char::REPLACEMENT_CHARACTER);
        match self.bytes(path).await {
            Ok(bytes) => Ok(Some(lossy(&bytes)).filter(|text| !is_binary(text))),
            Err(Halt::Fail(_)) => Ok(None),
            Err(unsure) => Err(unsure),
        }
    }

    /// The text of one side of a change. A file that is not there has none.
    pub(crate) async fn version(&self, version: &Option<String>) -> CheckResult<String> {
        let Some(version) = version else {
            return Ok(String::new());
        };
        Ok(lossy(&self.folder.saved(version).await?))
    }

    /// The text that a file, or the one that it links to, has in a saved state.
    pub(crate) async fn text_at(&self, state: &Checkpoint, path: &str) -> CheckResult<String> {
        let real = self.resolve(path)?;
        let files = self.folder.files_at(state).await?;
        self.version(
            &files
                .into_iter()
                .find(|(path, _)| *path == real)
                .map(|(_, version)| version),
        )
        .await
    }

    /// Copies a file of any size out of the workspace.
    #[cfg(feature = "sqlite")]
    pub(crate) async fn copy(&self, path: &str, to: std::path::PathBuf) -> CheckResult<()> {
        let from = self.folder.root().join(self.resolve(path)?);
        if !from.is_file() {
            return Err(Halt::Fail(format!("{path} does not exist")));
        }
        let copy = move || {
            io::copy(
                &mut std::fs::File::open(from)?,
                &mut std::fs::File::create(to)?,
            )
        };
        crate::halt::blocking(move || Ok(copy().map(drop)?)).await
    }

    /// Holds the run to a file that the work is measured against: it may not have changed it.
    /// If the run made the file, that is the risk which this returns. A person may change it freely.
    pub(crate) async fn reference(&self, path: &str) -> CheckResult<Option<String>> {
        let real = self.folder.resolve(path).unwrap_or_default();
        let edits = self.candidate.edits();
        let mut own = self.candidate.changes().await?;
        own.retain(|change| change.path == path || change.path == real);
        own.retain(|change| edits.iter().flatten().any(|edit| edit.path == change.path));
        if own.iter().all(|change| change.before.is_none()) {
            let risk =
                || format!("{path}, which the work is checked against, was written by the run");
            return Ok((!own.is_empty()).then(risk));
        }
        let risks = self.ask_about_in_doubt(&mut own).await?;
        if own.is_empty() {
            return Ok(risks.into_iter().next());
        }
        Err(Halt::Fail(format!(
            "{path} is what the work is checked against, and you changed it. Put it back as it was."
        )))
    }
}

/// Every file in a saved state, which leaves out build output and dependencies.
pub(crate) async fn paths_at(folder: &Folder, state: &Checkpoint) -> io::Result<Vec<String>> {
    Ok(folder
        .files_at(state)
        .await?
        .into_iter()
        .map(|(path, _)| path)
        .collect())
}

pub(crate) async fn paths_now(folder: &Folder) -> io::Result<Vec<String>> {
    paths_at(folder, &folder.checkpoint().await?).await
}

pub(crate) fn lossy(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// "added src/a.rs".
pub(crate) fn described(change: &Change) -> String {
    let how = match (&change.before, &change.after) {
        (None, _) => "added",
        (_, None) => "removed",
        _ => "changed",
    };
    format!("{how} {}", change.path)
}
