//! Finding a project, and the parts of it that every command needs.

use std::{
    fmt::Display,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use harness_core::{
    Error, Model, Result,
    document::Document,
    family::{lock, read_text, shown_name, variable_name},
    text::suggestion,
};
use harness_memory::{PostgresSettings, PostgresStore};
use harness_models::ModelSettings;
use harness_tools::Folder;

use crate::Settings;

const FILES: [&str; 2] = [Project::FILE, "harness.yml"];

/// A folder, with its settings and its stored runs.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let root = tempfile::tempdir()?;
/// std::fs::write(root.path().join("harness.yaml"), "limits: {steps: 5}")?;
/// let mut project = harness_cli::Project::open(&root)?;
/// project.use_model(harness_core::testing::Scripted::new(["Hello"]));
///
/// let receipt = project.builder().await?.build()?.run("Say hello").await?;
/// assert_eq!(project.records()?.receipt(receipt.run()).await?.answer(), Some("Hello"));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Project {
    root: PathBuf,
    pub(crate) document: Document,
    warnings: Arc<Mutex<Vec<String>>>,
    pub(crate) server: Arc<Mutex<Option<(PostgresSettings, PostgresStore)>>>,
    pub(crate) otel: Arc<std::sync::OnceLock<harness_otel::Otel>>,
    pub(crate) notices: crate::notifier::Notices,
    /// The settings, which may be changed before a harness is built.
    pub settings: Settings,
    /// What may be secret in the blocks that [`salvage`](Self::salvage) left out.
    pub(crate) doubtful: Vec<String>,
    pub(crate) own_model: Option<Arc<dyn Model>>,
}

impl Project {
    /// The name of the settings file.
    pub const FILE: &str = "harness.yaml";

    /// The nearest project at or above `start`, or else `start` itself with no settings.
    ///
    /// Settings can start programs, so the search neither leaves a git repository nor takes another user's file.
    pub fn find(start: impl AsRef<Path>) -> Result<Self> {
        Self::open(Self::root_of(start.as_ref())?)
    }

    /// Like [`find`](Self::find), to read, undo or cancel a run, which a slip in the settings must not prevent.
    ///
    /// Blocks with a mistake are left out, and the first mistake is returned too. Only one in `store` or `workspace`
    /// is an error, since they say where runs and saved files are. Whatever may be a secret of such a block is masked.
    #[doc(hidden)]
    pub fn salvage(start: impl AsRef<Path>) -> Result<(Self, Option<Error>)> {
        let root = Self::root_of(start.as_ref())?;
        let usable = |project: Self| project.records().map(|_| project);
        let mistake = match Self::open(&root).and_then(usable) {
            Err(mistake @ Error::Invalid(_)) => mistake,
            opened => return Ok((opened?, None)),
        };
        let files = FILES.iter().map(|name| root.join(name)).filter(|file| file.symlink_metadata().is_ok());
        let Ok(texts) = files.map(|file| read_text(file, 16)).collect::<io::Result<Vec<_>>>() else {
            return Err(mistake);
        };
        let lines: Vec<_> = texts.iter().flat_map(|text| text.trim_start_matches('\u{feff}').lines()).collect();
        let read = |text: &str| Self::with(root.clone(), Document::new(Self::FILE, text));
        let locates = |line: &&str| {
            let line = line.split('#').next().unwrap_or_default().replace('"', "");
            line.starts_with("store")
                || line.starts_with("workspace")
                || line.contains("workspace:")
                || line.contains("snapshots:")
        };
        let (mut sound, mut project) = (String::new(), read("{}")?);
        let mut doubtful = Vec::new();
        for block in lines.chunk_by(|_, next| !next.starts_with(char::is_alphabetic)) {
            let more = format!("{sound}{}\n", block.join("\n"));
            match read(&more).and_then(usable) {
                Ok(fuller) => (sound, project) = (more, fuller),
                Err(_) if block.iter().any(locates) => return Err(mistake),
                Err(_) => doubtful.extend(crate::salvage::secrets_of(block)),
            }
        }
        Ok((Self { doubtful, ..project }, Some(mistake)))
    }

    fn root_of(start: &Path) -> Result<PathBuf> {
        let start = real(start)?;
        let owner = |path: &Path| path.symlink_metadata().ok().map(|found| found.uid());
        let owners = |folder: &Path| FILES.map(|name| owner(&folder.join(name)));
        let top = start.ancestors().find(|folder| owners(folder) != [None, None] || folder.join(".git").exists());
        let is_ours = |folder: &&Path| owners(folder).contains(&owner(&start));
        Ok(top.filter(is_ours).unwrap_or(&start).into())
    }

    /// The project in exactly this folder. Without a settings file it has the defaults, and no model.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        let root = real(root.as_ref())?;
        let here = std::env::current_dir().unwrap_or_default();
        let files: Vec<_> =
            FILES.iter().map(|name| root.join(name)).filter(|file| file.symlink_metadata().is_ok()).collect();
        let document = match &files[..] {
            [] => Document::new(Self::FILE, "{}"),
            [file] => Document::read(file.strip_prefix(here).unwrap_or(file))?,
            _ => return Err(Error::Invalid(format!("{} has both {}; keep one", root.display(), FILES.join(" and ")))),
        };
        Self::with(root, document)
    }

    /// Like [`open`](Self::open), with another settings file, in which paths start at the root as usual.
    pub fn open_with(root: impl AsRef<Path>, settings: impl AsRef<Path>) -> Result<Self> {
        Self::with(real(root.as_ref())?, Document::read(settings)?)
    }

    fn with(root: PathBuf, document: Document) -> Result<Self> {
        Ok(Self {
            settings: document.parse()?,
            own_model: None,
            doubtful: Vec::new(),
            document,
            root,
            warnings: Arc::default(),
            server: Arc::default(),
            otel: Arc::default(),
            notices: Default::default(),
        })
    }

    /// The workspace's root.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Puts another model, as `API:NAME` or a name alone, or another address in place of the settings' own.
    ///
    /// A model of the same API is reached in the same way, but the first one's price and sizes are not its own.
    #[doc(hidden)]
    pub fn choose_model(&mut self, model: Option<&str>, base_url: Option<&str>) -> Result<()> {
        if let Some(model) = model {
            let chosen = model.parse::<ModelSettings>();
            // No name of these providers' own has a colon, so what stands before one is a misspelt API.
            let is_slip = |own: &ModelSettings| {
                matches!(&*own.api, "anthropic" | "gemini") && own.base_url.is_none() && model.contains(':')
            };
            match &mut self.settings.model {
                Some(own) if chosen.is_err() && is_slip(own) => return chosen.map(drop),
                Some(own) if chosen.as_ref().ok().is_none_or(|chosen| chosen.api == own.api) => {
                    let name = chosen.map_or_else(|_| model.into(), |chosen| chosen.name);
                    if own.name != name {
                        (own.name, own.price, own.context_window, own.max_output) = (name, None, None, None);
                    }
                }
                own => *own = Some(chosen?),
            }
        }
        if let (Some(own), Some(base_url)) = (&mut self.settings.model, base_url) {
            // It is tried alone, so that a mistake in it is not put down to the file.
            let mut alone: ModelSettings = format!("{}:{}", own.api, own.name).parse()?;
            alone.base_url = Some(base_url.into());
            alone.build().map_err(|why| Error::Invalid(format!("--base-url: {why}")))?;
            own.base_url = alone.base_url;
        }
        Ok(())
    }

    /// Puts a model of your own, such as a scripted one, in place of the settings'. A money limit needs its price.
    pub fn use_model(&mut self, model: impl Model) {
        self.own_model = Some(Arc::new(model));
    }

    /// The workspace.
    pub fn folder(&self) -> Result<Folder> {
        self.settings.workspace.open(&self.root).map_err(|error| self.mistake("workspace", error))
    }

    /// What was amiss, though not wrong, in the harnesses that were made since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.warnings))
    }

    pub(crate) fn warn(&self, warning: impl Display) {
        let (mut warnings, warning) = (lock(&self.warnings), warning.to_string());
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    /// The values of the declared secrets. One that is not set has nothing to mask, which is a warning.
    pub(crate) fn secrets(&self) -> Result<Vec<String>> {
        let mut values = Vec::from_iter(self.settings.store.iter().flat_map(PostgresSettings::secrets));
        for (index, name) in self.settings.secrets.iter().enumerate() {
            let wrong = |why: &str| self.mistake("secrets", format!("secrets[{index}]: {why}"));
            let name = variable_name(name).map_err(wrong)?;
            if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                return Err(wrong("give the name of an environment variable, and never its value"));
            }
            let value = std::env::var_os(name).unwrap_or_default().to_string_lossy().into_owned();
            match value.trim().len() {
                0 => {
                    let set: Vec<_> = std::env::vars_os().filter_map(|(set, _)| set.into_string().ok()).collect();
                    let near = suggestion(name, set.iter().map(String::as_str).filter(|set| *set != name));
                    self.warn(wrong(&format!("`{}` is not set, so nothing is masked for it.{near}", shown_name(name))));
                }
                1..4 => return Err(wrong(&format!("the value of `{name}` is too short to mask"))),
                _ => values.push(value),
            }
        }
        Ok(values)
    }

    /// Gives a mistake in `block` its file and line, from the field that it starts with and the word that it quotes.
    pub(crate) fn mistake(&self, block: &str, problem: impl Display) -> Error {
        let problem = problem.to_string();
        let names_field = problem.strip_prefix(block).is_some_and(|rest| rest.starts_with(['.', ':', '[']));
        let problem = if names_field { problem } else { format!("{block}: {problem}") };
        let field = problem.split(": ").next().unwrap_or(block).replace('[', ".[");
        let trail: Vec<_> = field.split('.').chain(problem.split('`').nth(1)).collect();
        self.document.error_at(&trail, &problem)
    }

    /// Like [`mistake`](Self::mistake), leaving a failure that is not the file's fault as it is.
    pub(crate) fn placed(&self, block: &'static str) -> impl Fn(Error) -> Error {
        move |error| if let Error::Invalid(problem) = error { self.mistake(block, problem) } else { error }
    }
}

fn real(folder: &Path) -> Result<PathBuf> {
    folder.canonicalize().map_err(|error| Error::Invalid(format!("{}: {error}", folder.display())))
}

/// The file's text is left out, since it may hold a key.
impl std::fmt::Debug for Project {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Project").field("root", &self.root).finish_non_exhaustive()
    }
}
