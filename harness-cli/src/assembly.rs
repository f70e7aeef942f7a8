//! Builds harnesses from the settings. Each method starts only the parts that its purpose needs.

use std::sync::Arc;

use harness_core::{Builder, Error, Harness, Limits, Model, Result, Tool, text::suggestion};
use harness_memory::Summarizer;
use harness_tools::{Shell, files, git, plan};

use crate::{Project, project::settings_files, settings::GitAccess};

impl Project {
    /// Everything that the settings describe, with the project's store. It starts the MCP servers.
    ///
    /// Call [`set_up`](Self::set_up) before a new run. With `dry_run` set, every run works in a copy, so unset it
    /// to go on with a run that was real.
    pub async fn builder(&self) -> Result<Builder> {
        let folder = self.folder()?;
        let builder = self
            .with_memory(self.with_context(self.with_tools(self.model_only()?).await?))
            .await?;
        let with_workspace = if self.settings.dry_run {
            plan::dry_run
        } else {
            plan::real_run
        };
        self.with_tracers(with_workspace(builder, &folder).store(self.store()?))
    }

    /// Like [`builder`](Self::builder), with no store and no workspace, so that it leaves no trace.
    /// It has no map or rules either, and its memory and tasks are empty.
    pub async fn detached(&self) -> Result<Builder> {
        self.with_empty_memory(self.with_tools(self.model_only()?).await?)
    }

    /// The model, with its instructions, limits and secrets. It has no tools, and keeps runs in memory.
    ///
    /// # Errors
    /// If there is no model, or any model in the settings lacks its key, or the price that a money limit needs.
    pub fn model_only(&self) -> Result<Builder> {
        let settings = &self.settings;
        let Some(model) = self.model()? else {
            // `init` overwrites nothing.
            let remedy = match settings_files(self.root()).next() {
                Some(_) => "add a line such as `model: anthropic:claude-sonnet-5`",
                None => "write one with `harness init`",
            };
            return Err(Error::Invalid(format!(
                "there is no `model` in a harness.yaml in {}; {remedy}, or give --model API:NAME",
                self.root().display()
            )));
        };
        let [limits, totals] = self.limits();
        let require_price = |field: &str, model: &dyn Model| {
            let info = model.info();
            if info.price.is_some() || limits.cost.or(totals.cost).is_none() {
                return Ok(());
            }
            // A price in the settings is not used for a model that a flag has chosen.
            let advice =
                "add one like price: {input: 3, output: 15} to a block with this model's name";
            Err(self.error_in(
                field,
                format!(
                    "a money limit needs a price, and none is known for {}; {advice}",
                    info.name
                ),
            ))
        };
        let main = self
            .own_model
            .is_none()
            .then(|| ("model".into(), &settings.model));
        let agents = settings
            .sub_agents
            .iter()
            .map(|(name, it)| (format!("sub_agents.{name}.model"), &it.model));
        for (field, model) in main
            .into_iter()
            .chain(agents)
            .chain([("reviewer.model".into(), &settings.reviewer.model)])
        {
            let Some(model) = model else { continue };
            model
                .client()
                .and_then(|client| client.check())
                .map_err(self.locate(&field))?;
            require_price(&field, &model.build().map_err(self.locate(&field))?)?;
        }
        require_price("model", &*model)?;
        Ok(self.keyless()?.limits(limits).total_limits(totals))
    }

    /// Like [`builder`](Self::builder), for [`Harness::replay`]: it needs no key and opens no store.
    pub async fn for_replay(&self) -> Result<Builder> {
        let builder = plan::real_run(self.keyless()?, &self.folder()?);
        self.with_empty_memory(self.with_context(self.with_tools(builder).await?))
    }

    /// The model with the project's map, rules and policy, and only the tools that read files.
    /// It runs no command, not even a rule file's checks, starts no server, and keeps runs in memory.
    pub fn reader(&self) -> Result<Builder> {
        let mut project = self.clone();
        project.settings.rules.0 = project
            .settings
            .rules
            .0
            .map(|rules| rules.run_checks(false));
        let builder = project
            .with_context(self.model_only()?)
            .workspace(self.folder()?)
            .tools(files::read_only());
        let policy = self
            .settings
            .policy
            .build()
            .map_err(self.locate("policy"))?;
        // The files may hold the credentials of tools that are not offered here.
        Ok(builder
            .secrets(self.credentials())
            .policy(policy)
            .compaction(self.settings.compaction))
    }

    /// A harness for reading, answering, undoing and pruning stored runs. It needs no key and starts no server.
    pub fn records(&self) -> Result<Harness> {
        let builder = plan::real_run(self.keyless()?, &self.folder()?).secrets(self.credentials());
        let builder = builder
            .tools(self.local_tools())
            .tools(self.scripts()?)
            .tools(self.http_tool().unwrap_or_default());
        // A change set whose credential is missing must not keep anyone from reading runs.
        let sets = self
            .change_set_tools()
            .flat_map(|tools| tools.inspect_err(|why| self.warn(why)));
        let builder =
            self.with_memory_for_undo(self.with_sub_agents(builder.tools(sets.flatten()))?);
        if self.has_store() {
            builder.store(self.store()?)
        } else {
            builder
        }
        .build()
    }

    /// The limits of each turn, and those of all the turns of a conversation together.
    pub fn limits(&self) -> [Limits; 2] {
        [
            self.settings.limits.over(Limits::default()),
            self.settings.total_limits.over(Limits::none()),
        ]
    }

    /// The shell that runs the model's commands, the checks and the hooks.
    pub fn shell(&self) -> Shell {
        let shell = self
            .settings
            .sandbox
            .build()
            .setup(self.settings.setup.clone());
        self.settings
            .tools
            .iter()
            .fold(shell, |shell, (name, script)| {
                shell.script(name, script.clone())
            })
    }

    pub(crate) fn model(&self) -> Result<Option<Arc<dyn Model>>> {
        let (None, Some(model)) = (&self.own_model, &self.settings.model) else {
            return Ok(self.own_model.clone());
        };
        Ok(Some(Arc::new(model.build().map_err(self.locate("model"))?)))
    }

    /// The model, whose key need not be set, with the instructions and the secrets.
    pub(crate) fn keyless(&self) -> Result<Builder> {
        let builder = self
            .model()?
            .map_or_else(Harness::without_model, Harness::builder)
            .secrets(self.secrets()?);
        Ok(self
            .settings
            .instructions
            .iter()
            .fold(builder, Builder::instructions))
    }

    /// The file, shell and git tools.
    pub(crate) fn local_tools(&self) -> Vec<Arc<dyn Tool>> {
        let mut tools = Vec::from_iter(files::tools());
        tools.push(Arc::new(self.shell().tool()));
        // A script of that name is the project's own way to install.
        if !self.settings.tools.contains_key("install_packages") {
            tools.push(Arc::new(self.shell().install_tool()));
        }
        match self.settings.git {
            GitAccess::Off => {}
            GitAccess::Read => tools.extend(git::read_only()),
            GitAccess::Write => tools.extend(git::tools()),
        }
        tools
    }

    pub(crate) fn scripts(&self) -> Result<Vec<Arc<dyn Tool>>> {
        self.shell()
            .scripts(self.root())
            .map_err(self.locate("tools"))
    }

    pub(crate) fn http_tool(&self) -> Result<Option<Arc<dyn Tool>>> {
        let Some(http) = &self.settings.http else {
            return Ok(None);
        };
        Ok(Some(Arc::new(http.build().map_err(self.locate("http"))?)))
    }

    pub(crate) fn with_tool_notes(&self, mut builder: Builder) -> Builder {
        for (tool, notes) in &self.settings.tool_notes {
            builder = notes
                .0
                .iter()
                .fold(builder, |builder, note| builder.amend_tool(tool, note));
        }
        builder
    }

    /// Checks the names in the settings and rule files against the tools of the built `harness`, the application's own
    /// included.
    ///
    /// A rule that matches nothing is an error, as it would be when a run starts, but here with its file and line.
    /// A name that only deserves a look is a [warning](Self::take_warnings).
    pub fn check_names(&self, harness: &Harness) -> Result<()> {
        let tools = harness.describe().tools;
        let names = || tools.iter().map(|tool| &*tool.name);
        for name in self
            .settings
            .tool_notes
            .keys()
            .filter(|name| names().all(|known| known != *name))
        {
            self.warn(self.error_in(
                "tool_notes",
                format!("`{name}` names no tool.{}", suggestion(name, names())),
            ));
        }
        for warning in self
            .settings
            .policy
            .check_names(&tools, self.root())
            .map_err(self.locate("policy"))?
        {
            self.warn(self.error_in("policy", warning));
        }
        if let Some(rules) = &self.settings.rules.0 {
            rules
                .check_names(&self.folder()?, &tools)?
                .iter()
                .for_each(|warning| self.warn(warning));
        }
        Ok(())
    }

    /// Adds the tools, and the verifiers, hooks and policies that go with them.
    async fn with_tools(&self, builder: Builder) -> Result<Builder> {
        let settings = &self.settings;
        let rules = settings.policy.build().map_err(self.locate("policy"))?;
        let mut builder = builder
            .tools(self.local_tools())
            .tools(self.scripts()?)
            .tools(self.http_tool()?)
            .source(files::Inputs::default())
            .verifiers(self.verifiers()?(self.shell()))
            .compaction(settings.compaction);
        for (index, hook) in settings.hooks.iter().enumerate() {
            builder = builder.hook(
                hook.build(self.shell())
                    .map_err(|why| self.error_in(&format!("hooks[{index}]"), why))?,
            );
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
        let builder = self.with_tool_notes(self.with_sub_agents(self.with_gates(builder)?)?);
        let mcp = settings
            .mcp
            .connect(self.root())
            .await
            .map_err(self.locate("mcp"))?;
        mcp.left_out().iter().for_each(|tool| self.warn(tool));
        Ok(builder
            .tools(mcp.tools_under(&rules))
            .policy(rules)
            .policy(self.shell()))
    }
}
