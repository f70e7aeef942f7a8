//! From settings to a harness. Each way in starts no more than its purpose needs.

use std::{fmt::Display, sync::Arc};

use harness_core::{
    Builder, Error, Harness, Limits, Model, Result, RunId, Tool, text::suggestion, workspace::Workspace,
};
use harness_memory::Summarizer;
use harness_tools::{Folder, Shell, files, git, plan};

use crate::{Project, settings::GitAccess};

impl Project {
    /// Everything that the settings describe, with the project's store. It starts the MCP servers.
    ///
    /// Call [`set_up`](Self::set_up) before a new run. With `dry_run` set, every run works in a copy, so unset it
    /// to go on with a run that was real.
    pub async fn builder(&self) -> Result<Builder> {
        let folder = self.folder()?;
        let builder = self.remembering(self.informed(self.equip(self.model_alone()?).await?)).await?;
        let placed = if self.settings.dry_run { plan::dry_run } else { plan::real_run };
        self.traced(placed(builder, &folder).store(self.store()?))
    }

    /// Like [`builder`](Self::builder), with no store and no workspace, so that it leaves no trace.
    /// It has no map or rules either, and its memory and tasks are empty.
    #[doc(hidden)]
    pub async fn detached(&self) -> Result<Builder> {
        self.forgetting(self.equip(self.model_alone()?).await?)
    }

    /// The model, with its instructions, limits and secrets. It has no tools, and keeps runs in memory.
    #[doc(hidden)]
    pub fn model_alone(&self) -> Result<Builder> {
        let settings = &self.settings;
        let Some(model) = self.model()? else {
            let (file, root) = (Self::FILE, self.root().display());
            return Err(Error::Invalid(format!(
                "there is no `model` in a {file} in {root}; write one with `harness init`, or give --model API:NAME"
            )));
        };
        if let (None, Some(model)) = (&self.own_model, &settings.model) {
            model.client().and_then(|client| client.check()).map_err(self.placed("model"))?;
        }
        let (limits, totals) = (settings.limits.over(Limits::default()), settings.total_limits.over(Limits::none()));
        let info = model.info();
        if info.price.is_none() && limits.cost.or(totals.cost).is_some() {
            let problem = format!("a money limit needs a price, and none is known for {}", info.name);
            return Err(self.mistake("model", problem + "; add one like price: {input: 3, output: 15}"));
        }
        let agents = settings.sub_agents.iter().map(|(name, it)| ("sub_agents", format!(".{name}"), &it.model));
        for (block, name, model) in agents.chain([("reviewer", String::new(), &settings.reviewer.model)]) {
            let wrong = |why: &dyn Display| self.mistake(block, format!("{block}{name}.model: {why}"));
            let Some(model) = model else { continue };
            model.client().and_then(|client| client.check()).map_err(|why| wrong(&why))?;
            if model.build().map_err(|why| wrong(&why))?.info().price.is_none() && limits.cost.or(totals.cost).is_some()
            {
                return Err(wrong(&"a money limit needs its `price`"));
            }
        }
        Ok(self.keyless()?.limits(limits).total_limits(totals))
    }

    /// Like [`builder`](Self::builder), for [`Harness::replay`]: it needs no key and opens no store.
    pub async fn for_replay(&self) -> Result<Builder> {
        self.forgetting(self.informed(self.equip(plan::real_run(self.keyless()?, &self.folder()?)).await?))
    }

    /// A harness for reading, answering, undoing and pruning stored runs. It needs no key and starts no server.
    pub fn records(&self) -> Result<Harness> {
        let builder = plan::real_run(self.keyless()?, &self.folder()?).tools(self.local_tools());
        let builder = builder.tools(self.shell().scripts(self.root()).map_err(self.placed("tools"))?);
        // It is here for its credentials, so that they are masked where they are set.
        let builder = self.settings.http.iter().flat_map(|http| http.build()).fold(builder, Builder::tool);
        let builder = builder.secrets(self.written_credentials());
        // A set whose credential is not there must not keep anyone from reading runs.
        let sets = self.change_set_tools().flat_map(|tools| tools.inspect_err(|why| self.warn(why)));
        let builder = sets.fold(builder, Builder::tools);
        let builder = self.undoing(self.delegating(builder)?);
        if self.has_store() { builder.store(self.store()?) } else { builder }.build()
    }

    /// Runs the `setup` commands: in the workspace, or in the copy that the dry run with this id is to have.
    pub async fn set_up(&self, dry_run: Option<&RunId>) -> Result<()> {
        struct Unfinished<'a>(Folder, Option<&'a RunId>);
        impl Drop for Unfinished<'_> {
            fn drop(&mut self) {
                let _ = self.1.map(|run| self.0.discard_dry_run(run));
            }
        }

        if self.settings.setup.run.is_empty() {
            return Ok(());
        }
        let mut unfinished = Unfinished(self.folder()?, dry_run);
        let workspace = dry_run.map_or_else(|| Ok(unfinished.0.clone()), |run| unfinished.0.dry_run(run));
        self.set_up_in(&workspace.map_err(environment)?).await?;
        unfinished.1 = None;
        Ok(())
    }

    /// Like [`set_up`](Self::set_up), for a workspace that is open already.
    #[doc(hidden)]
    pub async fn set_up_in(&self, workspace: &Folder) -> Result<()> {
        if workspace.is_dry_run() {
            // The first checkpoint makes the copy.
            workspace.checkpoint().await.map_err(environment)?;
        }
        self.shell().set_up(workspace.root()).await.map_err(environment)
    }

    /// The shell that runs the model's commands, the checks and the hooks.
    pub fn shell(&self) -> Shell {
        let shell = self.settings.sandbox.build().setup(self.settings.setup.clone());
        self.settings.tools.iter().fold(shell, |shell, (name, script)| shell.script(name, script.clone()))
    }

    pub(crate) fn model(&self) -> Result<Option<Arc<dyn Model>>> {
        let (None, Some(model)) = (&self.own_model, &self.settings.model) else { return Ok(self.own_model.clone()) };
        Ok(Some(Arc::new(model.build().map_err(self.placed("model"))?)))
    }

    fn keyless(&self) -> Result<Builder> {
        let model = self.model()?;
        let builder = model.map_or_else(Harness::without_model, Harness::builder).secrets(self.secrets()?);
        let builder = builder.secrets(&self.doubtful).secrets(self.reviewers_secrets()?);
        Ok(self.settings.instructions.iter().fold(builder, Builder::instructions))
    }

    pub(crate) fn local_tools(&self) -> impl Iterator<Item = Arc<dyn Tool>> + use<> {
        let git: Vec<_> = match self.settings.git {
            GitAccess::Off => Vec::new(),
            GitAccess::Read => git::read_only().collect(),
            GitAccess::Write => git::tools().collect(),
        };
        files::tools().chain([Arc::new(self.shell().tool()) as _]).chain(git)
    }

    pub(crate) fn amending(&self, builder: Builder) -> Builder {
        let notes = self.settings.tool_notes.iter().flat_map(|(tool, notes)| notes.0.iter().map(move |it| (tool, it)));
        notes.fold(builder, |builder, (tool, note)| builder.amend_tool(tool, note))
    }

    /// Holds the settings and rule files to the tools of the built `harness`, the application's own included. A rule
    /// that is plainly misspelt is an error, as it would be when a run starts, but here with its file and line.
    /// Any other name that fits nothing is a [warning](Self::take_warnings).
    pub fn check_names(&self, harness: &Harness) -> Result<()> {
        let tools = harness.describe().tools;
        let names = || tools.iter().map(|tool| &*tool.name);
        for name in self.settings.tool_notes.keys().filter(|name| names().all(|known| known != *name)) {
            self.warn(self.mistake("tool_notes", format!("`{name}` names no tool.{}", suggestion(name, names()))));
        }
        for warning in self.settings.policy.check_names(&tools, self.root()).map_err(self.placed("policy"))? {
            self.warn(self.mistake("policy", warning));
        }
        if let Some(rules) = &self.settings.rules.0 {
            rules.check_names(&self.folder()?, &tools)?.iter().for_each(|warning| self.warn(warning));
        }
        Ok(())
    }

    async fn equip(&self, builder: Builder) -> Result<Builder> {
        let (settings, shell) = (&self.settings, self.shell());
        let rules = settings.policy.build().map_err(self.placed("policy"))?;
        let mut builder = builder
            .tools(self.local_tools())
            .tools(shell.scripts(self.root()).map_err(self.placed("tools"))?)
            .source(files::Inputs::default())
            .verifiers(self.kinds()?(shell.clone()))
            .compaction(settings.compaction);
        for (index, hook) in settings.hooks.iter().enumerate() {
            let hook = hook.build(shell.clone());
            builder = builder.hook(hook.map_err(|why| self.mistake("hooks", format!("hooks[{index}]: {why}")))?);
        }
        if let Some(http) = &settings.http {
            builder = builder.tool(http.build().map_err(self.placed("http"))?);
        }
        for tools in self.change_set_tools() {
            builder = builder.tools(tools?);
        }
        if settings.summarize {
            builder = builder.compactor(Summarizer::default());
        }
        if settings.work_state {
            builder = builder.work_state();
        }
        let builder = self.amending(self.delegating(self.gated(builder)?)?);
        let mcp = settings.mcp.connect(self.root()).await.map_err(self.placed("mcp"))?;
        mcp.left_out().iter().for_each(|tool| self.warn(tool));
        Ok(builder.tools(mcp.tools_under(&rules)).policy(rules).policy(shell))
    }
}

fn environment(error: std::io::Error) -> Error {
    Error::Environment(error.to_string())
}
