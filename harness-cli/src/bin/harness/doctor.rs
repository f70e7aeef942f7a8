//! `doctor`: the checklist for the project's real harness, and whether its parts work.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use harness_core::{
    Contract, Result, Risk, Tool,
    checkup::{Checkup, Question},
    inspect::Description,
    journal::Event,
    json,
    testing::{self, Kit},
};
use serde::Serialize;

use crate::{
    App,
    args::Doctor,
    console::{failed, one_line, tell},
    contract::TASK,
    launch::limits_of,
};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Serialize)]
struct Probe {
    part: &'static str,
    ok: bool,
    detail: String,
}

fn probe(part: &'static str, found: Result<String>) -> Probe {
    Probe { part, ok: found.is_ok(), detail: found.unwrap_or_else(|error| error.to_string()) }
}

impl App {
    pub async fn doctor(mut self, doctor: Doctor) -> Result<u8> {
        let task = doctor.task.or_else(|| self.task_file(TASK.as_ref()));
        let contract = self.contract(task.clone(), task.is_none().then(|| "An objective alone".into()))?;
        self.project.choose_model(doctor.model.model.as_deref(), doctor.model.base_url.as_deref())?;
        let (mut tools, mut store) = (Vec::new(), None);
        let probes = [
            probe("model", self.try_model(doctor.offline).await),
            probe("sandbox", self.try_sandbox().await),
            probe("programs", self.try_programs(&contract).await),
            probe("mcp", self.try_servers(&mut tools).await),
            probe("store", self.try_store(&mut store).await),
        ];

        // A part that is broken is left out, so that the rest can still be judged.
        let mut project = self.project.clone();
        project.settings.mcp = Default::default();
        // A gate or a rule may name one of the tools that are missing.
        let lacks_tools = probes.iter().any(|probe| probe.part == "mcp" && !probe.ok);
        if lacks_tools {
            project.settings.gates.clear();
        }
        // A money limit with no price is the model's mistake, and has been reported there.
        let [mut limits, mut totals] = limits_of(&project);
        (limits.cost, totals.cost) = (None, None);
        let builder = project.for_replay().await?.tools(tools).limits(limits).total_limits(totals);
        let harness = store.into_iter().fold(builder, |builder, store| builder.store(store)).build()?;
        if !lacks_tools {
            self.project.check_names(&harness)?;
        }
        let mut checkup = Checkup::of(&harness, &contract)?;
        self.add_what_settings_say(&mut checkup, &harness.describe());

        self.project.take_warnings().iter().for_each(|warning| tell(format!("warning: {warning}")));
        let name = task.map_or("none, as with --prompt".into(), |task| task.display().to_string());
        let mut text = format!("Contract: {name}\n\n{checkup}\n");
        for Probe { part, ok, detail } in &probes {
            text += &format!("{part:<8} {:<6}  {}\n", if *ok { "ok" } else { "FAILED" }, one_line(detail, 600));
        }
        self.console.result(&json!({"checklist": checkup.items, "level": checkup.level(), "parts": probes}), text)?;
        Ok(probes.iter().any(|probe| !probe.ok).into())
    }

    /// A description counts policies and sources. The settings say what is in them.
    fn add_what_settings_say(&self, checkup: &mut Checkup, parts: &Description) {
        let settings = &self.project.settings;
        if settings.map.0.is_none() {
            checkup.deny(Question::Context, "`map` is off");
        }
        if settings.rules.0.is_none() {
            checkup.deny(Question::Learning, "`rules` is off, so no lesson would be shown or enforced");
        }
        let is_allowed = |name: &str| settings.policy.tools.allow.iter().flatten().any(|rule| fits(rule.trim(), name));
        let is_guarded = |name: &str| {
            settings.policy.tools.ask.iter().chain(&settings.policy.tools.deny).any(|rule| fits(rule.trim(), name))
        };
        let risky = parts.tools.iter().filter(|tool| tool.risk >= Risk::External).map(|tool| &*tool.name);
        let unasked: Vec<_> = risky.filter(|name| is_allowed(name) && !is_guarded(name)).collect();
        if !unasked.is_empty() {
            checkup.deny(Question::Permissions, format!("`policy.tools.allow` runs {} unasked", unasked.join(", ")));
        }
    }

    async fn try_model(&self, offline: bool) -> Result<String> {
        let harness = self.project.model_alone()?.build()?;
        let name = harness.describe().model;
        if offline {
            return Ok(format!("{name} is configured, and was not asked"));
        }
        let limits = limits_of(&self.project)[0].steps(1).time(PATIENCE);
        let receipt = harness.run("Reply with the one word OK.").limits(limits).await?;
        let journal = harness.journal(receipt.run()).await?;
        match receipt.stopped() {
            Some(why) if !journal.iter().any(|record| matches!(record.event, Event::Replied { .. })) => {
                Err(failed(name, why))
            }
            _ => Ok(format!("{name} answered in {} ms, for {}", receipt.usage().time_ms, receipt.usage().cost)),
        }
    }

    async fn try_sandbox(&self) -> Result<String> {
        let (shell, sandbox) = (self.project.shell(), &self.project.settings.sandbox);
        match shell.why_unconfined() {
            Some(why) if sandbox.enabled => return Err(failed("commands would run unconfined", why)),
            Some(why) => return Ok(format!("{why}; commands need approval")),
            None => {}
        }
        let kit = Kit::new(testing::builder()).await;
        let ran = shell.run("true", self.project.root(), PATIENCE, &kit.context()).await;
        let ran = ran.map_err(|why| failed("the sandbox", why))?;
        if !ran.success() {
            return Err(failed(format!("`true` ended with {}", ran.exit), ran.output));
        }
        Ok(format!("a command ran confined, {} the network", if sandbox.network { "with" } else { "without" }))
    }

    /// Only a program that a line starts with, and names without a path: the setup may yet make the others.
    async fn try_programs(&self, contract: &Contract) -> Result<String> {
        let checks = contract.done_when.iter().filter_map(|check| Some(json!(check).get("run")?.as_str()?.to_owned()));
        let lines: Vec<_> = self.project.settings.setup.run.iter().cloned().chain(checks).collect();
        let is_name = |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let names: BTreeSet<_> =
            lines.iter().filter_map(|line| line.split_whitespace().next()).filter(is_name).collect();
        let names = Vec::from_iter(names).join(" ");
        let line = format!("for name in {names}; do command -v -- $name >/dev/null || echo $name; done");
        let kit = Kit::new(testing::builder()).await;
        let ran = self.project.shell().run(&line, self.project.root(), PATIENCE, &kit.context()).await;
        match ran.map_err(|why| failed("the sandbox", why))?.output.trim() {
            "" => Ok("those that the setup and the checks start with are on PATH".into()),
            missing => Err(failed("the setup or a check needs what is not on PATH", missing)),
        }
    }

    async fn try_servers(&self, tools: &mut Vec<Arc<dyn Tool>>) -> Result<String> {
        if self.project.settings.mcp.is_empty() {
            return Ok("there are no servers".into());
        }
        let servers = self.project.settings.mcp.connect(self.project.root()).await?;
        *tools = servers.tools();
        let left_out: String = servers.left_out().iter().map(|tool| format!("; {tool}")).collect();
        Ok(format!("every server answered; tools: {}{left_out}", tools.len()))
    }

    async fn try_store(&self, sound: &mut Option<std::sync::Arc<dyn harness_core::StateStore>>) -> Result<String> {
        let checked = self.project.check_store().await?;
        *sound = Some(self.project.store()?);
        self.project.memory().await?;
        self.project.tasks()?;
        Ok(checked.into())
    }
}

/// Whether a rule, with `*` for any text, names a tool.
fn fits(rule: &str, name: &str) -> bool {
    globset::Glob::new(rule).is_ok_and(|glob| glob.compile_matcher().is_match(name))
}
