//! Finding a project, and the parts of it that every command needs.

use std::{
    fmt::Display,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use harness_core::{Error, Model, Result, document::Document};
use harness_memory::{PostgresSettings, PostgresStore};
use harness_models::ModelSettings;
use harness_otel::Otel;
use harness_tools::Folder;
use parking_lot::Mutex;

use crate::{Settings, notifier::Deliveries};

/// Where the settings file holds checks.
const CHECKS: &[&str] = &[
    "gates.check",
    "sub_agents.*.done_when",
    "change_sets.*.verify",
];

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
    /// The settings, which may be changed before a harness is built.
    pub settings: Settings,
    /// The values in the blocks that [`salvage`](Self::salvage) left out.
    pub(crate) salvaged_values: Vec<String>,
    pub(crate) own_model: Option<Arc<dyn Model>>,
    pub(crate) shared: Arc<Shared>,
}

/// What the clones of a project have in common.
#[derive(Default)]
pub(crate) struct Shared {
    warnings: Mutex<Vec<String>>,
    pub postgres: Mutex<Option<(PostgresSettings, PostgresStore)>>,
    pub otel: OnceLock<Otel>,
    pub deliveries: Deliveries,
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

    pub(crate) fn root_of(start: &Path) -> Result<PathBuf> {
        let start = canonical(start)?;
        let owner = |path: &Path| path.symlink_metadata().ok().map(|found| found.uid());
        let top = start
            .ancestors()
            .find(|folder| settings_files(folder).count() > 0 || folder.join(".git").exists());
        let is_ours =
            |folder: &&Path| settings_files(folder).any(|file| owner(&file) == owner(&start));
        Ok(top.filter(is_ours).unwrap_or(&start).into())
    }

    /// The project in exactly this folder. Without a settings file it has the defaults, and no model.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        let root = canonical(root.as_ref())?;
        let here = std::env::current_dir().unwrap_or_default();
        let document = match &Vec::from_iter(settings_files(&root))[..] {
            [] => Document::new(Self::FILE, "{}"),
            [file] => Document::read(file.strip_prefix(here).unwrap_or(file))?,
            _ => {
                return Err(Error::Invalid(format!(
                    "{} has both harness.yaml and harness.yml; keep one",
                    root.display()
                )));
            }
        };
        Self::new(root, document)
    }

    /// Like [`open`](Self::open), with another settings file, in which paths start at the root as usual.
    pub fn open_with(root: impl AsRef<Path>, settings: impl AsRef<Path>) -> Result<Self> {
        Self::new(canonical(root.as_ref())?, Document::read(settings)?)
    }

    pub(crate) fn new(root: PathBuf, document: Document) -> Result<Self> {
        let document = document.refuse_blank_checks(CHECKS);
        let settings = document.parse()?;
        Ok(Self {
            root,
            document,
            settings,
            salvaged_values: Vec::new(),
            own_model: None,
            shared: Arc::default(),
        })
    }

    /// The workspace's root.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Overrides the settings' model, as `API:NAME` or a name alone, or its address. This is `--model` and `--base-url`.
    ///
    /// A model of the same API keeps the rest of the `model:` block, except its price, window and output limit.
    pub fn choose_model(&mut self, model: Option<&str>, base_url: Option<&str>) -> Result<()> {
        if let Some(model) = model {
            let chosen = model.parse::<ModelSettings>();
            // These providers' model names have no colon, so the text before one must be an API.
            let must_name_api = |own: &ModelSettings| {
                matches!(&*own.api, "anthropic" | "gemini")
                    && own.base_url.is_none()
                    && model.contains(':')
            };
            match &mut self.settings.model {
                Some(own)
                    if chosen
                        .as_ref()
                        .map_or(!must_name_api(own), |chosen| chosen.api == own.api) =>
                {
                    let name = chosen.map_or_else(|_| model.into(), |chosen| chosen.name);
                    if own.name != name {
                        own.name = name;
                        own.price = None;
                        own.context_window = None;
                        own.max_output = None;
                    }
                }
                own => *own = Some(chosen?),
            }
        }
        if let (Some(own), Some(base_url)) = (&mut self.settings.model, base_url) {
            // The address is validated alone, so that an error in it is not blamed on the file.
            let mut alone: ModelSettings = format!("{}:{}", own.api, own.name).parse()?;
            alone.base_url = Some(base_url.into());
            alone
                .build()
                .map_err(|why| Error::Invalid(format!("--base-url: {why}")))?;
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
        self.settings
            .workspace
            .open(&self.root)
            .map_err(|error| self.error_in("workspace", error))
    }

    /// The warnings that have come up since the last call, such as a secret whose variable is not set.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.warnings.lock())
    }

    pub(crate) fn warn(&self, warning: impl Display) {
        let warning = warning.to_string();
        let mut warnings = self.shared.warnings.lock();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    /// An error in the settings, with its file and line.
    ///
    /// `field` is a path such as `hooks[1]`, which `problem` may repeat and extend. The line is that of the first word
    /// that `problem` quotes in backticks, or else the field's.
    pub(crate) fn error_in(&self, field: &str, problem: impl Display) -> Error {
        let problem = problem.to_string();
        let names_field = problem
            .strip_prefix(field)
            .is_some_and(|rest| rest.starts_with(['.', ':', '[']));
        let problem = if names_field {
            problem
        } else {
            format!("{field}: {problem}")
        };
        let field = problem
            .split(": ")
            .next()
            .unwrap_or(field)
            .replace('[', ".[");
        let quoted = problem.split('`').nth(1);
        let trail: Vec<_> = field.split('.').chain(quoted).collect();
        match quoted.filter(|text| text.contains(['@', '=']) || text.contains(": ")) {
            // It is written like a login, a query or a header, so it may hold a credential.
            Some(text) => self.document.error_at(
                &trail,
                &problem.replacen(&format!("`{text}`"), "the value", 1),
            ),
            None => self.document.error_at(&trail, &problem),
        }
    }

    /// Adds the file and line to an [`Error::Invalid`]. Other errors are not the file's fault, and stay as they are.
    pub(crate) fn locate(&self, field: &str) -> impl Fn(Error) -> Error {
        move |error| {
            if let Error::Invalid(problem) = error {
                self.error_in(field, problem)
            } else {
                error
            }
        }
    }
}

/// The settings files that exist in `root`.
pub(crate) fn settings_files(root: &Path) -> impl Iterator<Item = PathBuf> {
    [Project::FILE, "harness.yml"]
        .into_iter()
        .map(|name| root.join(name))
        .filter(|file| file.symlink_metadata().is_ok())
}

fn canonical(folder: &Path) -> Result<PathBuf> {
    folder
        .canonicalize()
        .map_err(|error| Error::Invalid(format!("{}: {error}", folder.display())))
}

/// The file's text is left out, since it may hold a key.
impl std::fmt::Debug for Project {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Project")
            .field("root", &self.root)
            .finish_non_exhaustive()
    }
}
