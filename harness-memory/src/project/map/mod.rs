//! A short index of the project, within a budget of tokens.

mod detect;
mod outline;

use std::collections::BTreeMap;

use harness_core::{
    BoxError, Context, Error, Result, async_trait,
    source::{ContextSource, Excerpt, Opening},
};
use harness_tools::Folder;
use serde::Deserialize;

use super::{NEEDS_FOLDER, blocking, may_show, read, walk};

const DEFAULT_FILE: &str = ".ai/map.md";
const MIN_TOKENS: usize = 50;

/// Shows the model, at the start of each run, where things are and how to build and test them.
///
/// The map is `.ai/map.md` if the project has one, and is otherwise generated from the tree. It is also its own
/// settings type.
///
/// ```
/// # fn main() -> std::io::Result<()> {
/// use harness_memory::ProjectMap;
/// use harness_tools::Folder;
///
/// let map = ProjectMap::default().tokens(500).topic("payments", "src/billing/").command("test", "just test");
/// let builder = harness_core::testing::builder().workspace(Folder::open(".")?).source(map);
/// # Ok(()) }
/// ```
///
/// It opens with the project's build, test, check and lint commands, taken from a justfile, Makefile or `package.json`,
/// or else from the build tool whose files are in the root. Python's use the project's virtual environment. A generated
/// map goes on with well-known places (such as documentation, tests, dependency manifests and configuration), the
/// top-level folders, the largest folders below them, and as many file names as fit. Ignored files, build folders and
/// credentials are left out.
///
/// Tokens are estimated on the high side: one for every three letters, and one for every other byte but a space.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct ProjectMap {
    tokens: usize,
    file: Option<String>,
    topics: BTreeMap<String, String>,
    commands: BTreeMap<String, String>,
}

impl Default for ProjectMap {
    fn default() -> Self {
        Self {
            tokens: 1000,
            file: None,
            topics: BTreeMap::new(),
            commands: BTreeMap::new(),
        }
    }
}

impl ProjectMap {
    /// The budget. The default is 1,000 tokens, and the least 50.
    pub fn tokens(self, tokens: usize) -> Self {
        Self { tokens, ..self }
    }

    /// Takes the map from this file of the workspace, which must exist.
    pub fn file(self, path: impl Into<String>) -> Self {
        Self {
            file: Some(path.into()),
            ..self
        }
    }

    /// Says where a topic lives.
    pub fn topic(mut self, topic: impl Into<String>, path: impl Into<String>) -> Self {
        self.topics.insert(topic.into(), path.into());
        self
    }

    /// Names a command, in place of any that is found for the same purpose, such as `build` or `test`.
    pub fn command(mut self, purpose: impl Into<String>, command: impl Into<String>) -> Self {
        self.commands.insert(purpose.into(), command.into());
        self
    }

    /// The map of `folder`, as a run with no policies is shown it. This call blocks.
    pub fn render(&self, folder: &Folder) -> Result<String> {
        self.draw(folder, &|_| true).map_err(Error::Invalid)
    }

    /// The hand-written map, if the project has one.
    fn written(&self, folder: &Folder) -> Result<Option<(&str, String)>, String> {
        if self.tokens < MIN_TOKENS {
            return Err(format!(
                "the map needs a budget of {MIN_TOKENS} `tokens` or more"
            ));
        }
        let file = self.file.as_deref().or(folder
            .root()
            .join(DEFAULT_FILE)
            .exists()
            .then_some(DEFAULT_FILE));
        file.map(|file| Ok((file, read(folder, file, 1 << 20)?)))
            .transpose()
    }

    fn draw(&self, folder: &Folder, visible: &dyn Fn(&str) -> bool) -> Result<String, String> {
        let written = self.written(folder)?.filter(|(file, _)| visible(file));
        let mut commands = detect::commands(folder, visible);
        let mut topics = BTreeMap::new();
        if written.is_none() {
            topics = detect::topics(folder, visible);
        }
        commands.extend(self.commands.clone());
        topics.extend(self.topics.clone());
        let mut text = String::new();
        for (title, entries) in [("Commands", commands), ("Topics", topics)] {
            text.extend((!entries.is_empty()).then(|| format!("{title}:\n")));
            text.extend(
                entries
                    .iter()
                    .map(|(name, value)| format!("- {name}: {value}\n")),
            );
        }
        match written {
            Some((_, written)) => text += &written,
            None => {
                let paths = walk(folder, true, |name| name != ".git");
                text += &outline::draw(&paths, self.tokens.saturating_sub(tokens(&text)), visible);
            }
        }
        Ok(truncate(text.trim_end(), self.tokens))
    }
}

/// The whole lines that fit, and a mark if there were more.
fn truncate(text: &str, budget: usize) -> String {
    const MARK: &str = "(The map is cut here to fit its budget.)";
    if tokens(text) <= budget {
        return text.into();
    }
    let mut spent = tokens(MARK);
    let fits = |line: &&str| {
        spent += tokens(line);
        spent <= budget
    };
    text.split_inclusive('\n')
        .take_while(fits)
        .chain([MARK])
        .collect()
}

/// A high estimate: a token for every three letters of a word, and one for every other byte but a lone space.
fn tokens(text: &str) -> usize {
    let runs = text.as_bytes().chunk_by(|a, b| {
        (a.is_ascii_alphabetic() && b.is_ascii_lowercase()) || [a, b] == [&b' '; 2]
    });
    let cost = |run: &[u8]| match run {
        [b' ', more @ ..] => more.len(),
        _ => run.len().div_ceil(3),
    };
    runs.map(cost).sum()
}

#[async_trait]
impl ContextSource for ProjectMap {
    async fn prepare(&self, run: &mut Opening<'_>) -> Result<(), BoxError> {
        let map = self.clone();
        let folder = super::opening_folder(run).ok_or(NEEDS_FOLDER)?;
        Ok(blocking(move || map.written(&folder).map(drop)).await?)
    }

    async fn provide(&self, cx: &Context) -> Result<Vec<Excerpt>, BoxError> {
        if cx.step() > 0 {
            return Ok(Vec::new());
        }
        let map = self.clone();
        let folder = Folder::of(cx.workspace()).ok_or(NEEDS_FOLDER)?;
        let cx = cx.clone();
        let text = blocking(move || map.draw(&folder, &|path| may_show(&cx, path))).await?;
        Ok(Vec::from_iter(
            (!text.is_empty()).then(|| Excerpt::new("project map", text).pinned()),
        ))
    }
}
