//! `doctor`: the checklist for the project's real harness, and whether its parts work.

mod checks;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use harness_core::{
    Contract, Harness, Limits, Result, Risk, Tool, Verdict, check_with,
    checkup::{Checkup, Question},
    json,
    verify::Candidate,
};

use crate::{
    App,
    args::Doctor,
    ask::one_reply,
    console::one_line,
    contract::TASK,
    error::Context,
    interrupt::{self, INTERRUPTED},
};

const TIMEOUT: Duration = Duration::from_secs(60);

impl App {
    pub async fn doctor(self, doctor: Doctor) -> Result<u8> {
        let interrupt = interrupt::catch()?;
        let examined = interrupt.run_until_cancelled(self.examine(doctor)).await;
        examined.unwrap_or(Ok(INTERRUPTED))
    }

    async fn examine(mut self, doctor: Doctor) -> Result<u8> {
        let task = doctor.task.or_else(|| self.task_file(TASK));
        let contract = task
            .as_ref()
            .map_or(Ok(Contract::new("An objective alone")), |file| {
                self.read_contract(file)
            })?;
        doctor.model.apply(&mut self.project)?;
        let mut tools = Vec::new();
        let mut probes = vec![
            ("model", self.probe_model(doctor.offline).await),
            ("sandbox", self.probe_sandbox().await),
            ("programs", self.probe_programs(&contract).await),
            ("mcp", self.probe_servers(&mut tools).await),
            ("store", self.probe_store().await),
        ];
        let works = |name| {
            probes
                .iter()
                .any(|(part, found)| *part == name && found.is_ok())
        };

        // A broken part is left out, so that the checklist can still cover the rest.
        let mut project = self.project.clone();
        project.settings.mcp = Default::default();
        // A gate or a rule may name one of the tools that are missing.
        if !works("mcp") {
            project.settings.gates.clear();
        }
        // The model's probe reports a money limit that has no price.
        let [mut limits, mut totals] = project.limits();
        limits.cost = None;
        totals.cost = None;
        let builder = project
            .for_replay()
            .await?
            .tools(tools)
            .limits(limits)
            .total_limits(totals);
        let has_store = works("store");
        let harness = if has_store {
            builder.store(project.store()?)
        } else {
            builder
        }
        .build()?;
        if works("mcp") {
            project.check_names(&harness)?;
        }
        let checkup = self.checkup(&harness, &contract)?;
        let may_set_up = has_store && !doctor.offline;
        let tried = self.try_checks(&project, &contract, may_set_up).await;
        probes.extend(tried.probes());

        self.print_warnings();
        let name = task.map_or("none, as with --prompt".into(), |task| {
            task.display().to_string()
        });
        let mut text = format!("Contract: {name}\n\n{checkup}\n");
        let mut parts = Vec::new();
        for (part, found) in &probes {
            let detail = found
                .as_ref()
                .map_or_else(ToString::to_string, String::clone);
            text += &format!(
                "{part:<8} {:<6}  {}\n",
                if found.is_ok() { "ok" } else { "FAILED" },
                one_line(&detail, 600)
            );
            parts.push(json!({"part": part, "ok": found.is_ok(), "detail": detail}));
        }
        text.extend(tried.checks.iter().map(|check| format!("\n{check}\n")));
        self.console.result(
            json!({"checklist": checkup.items, "level": checkup.level(), "parts": parts, "checks": tried.checks}),
            text,
        )?;
        Ok(probes.iter().any(|(_, found)| found.is_err()).into())
    }

    /// A harness only knows that it has policies and sources. The settings say what is in them.
    fn checkup(&self, harness: &Harness, contract: &Contract) -> Result<Checkup> {
        let mut checkup = Checkup::of(harness, contract)?;
        if self.project.settings.map.0.is_none() {
            checkup.deny(Question::Context, "`map` is off");
        }
        if self.project.settings.rules.0.is_none() {
            checkup.deny(
                Question::Learning,
                "`rules` is off, so no lesson would be shown or enforced",
            );
        }
        let tools = harness.describe().tools;
        let risky = tools
            .iter()
            .filter(|tool| tool.risk >= Risk::External)
            .map(|tool| &*tool.name);
        let unasked: Vec<_> = risky.filter(|name| self.is_allow_listed(name)).collect();
        if !unasked.is_empty() {
            checkup.deny(
                Question::Permissions,
                format!("`policy.tools.allow` runs {} unasked", unasked.join(", ")),
            );
        }
        Ok(checkup)
    }

    /// Whether `policy.tools` lets this tool run without approval.
    pub fn is_allow_listed(&self, tool: &str) -> bool {
        let rules = &self.project.settings.policy.tools;
        let matches = |rule: &String| {
            globset::Glob::new(rule.trim()).is_ok_and(|glob| glob.compile_matcher().is_match(tool))
        };
        rules.allow.iter().flatten().any(matches)
            && !rules.ask.iter().chain(&rules.deny).any(matches)
    }

    async fn probe_model(&self, offline: bool) -> Result<String> {
        let harness = self.project.model_only()?.build()?;
        let name = harness.describe().model;
        if offline {
            return Ok(format!("{name} is configured, and was not asked"));
        }
        let limits = self.project.limits()[0].time(TIMEOUT);
        let (_, spent) = one_reply(&harness, "Reply with the one word OK.", limits)
            .await
            .context(&name)?;
        Ok(format!(
            "{name} answered in {} ms, for {}",
            spent.time_ms, spent.cost
        ))
    }

    async fn probe_sandbox(&self) -> Result<String> {
        let sandbox = &self.project.settings.sandbox;
        match self.project.shell().confinement() {
            Err(why) if sandbox.enabled => fail!("commands would run unconfined: {why}"),
            Err(why) => Ok(format!("{why}; commands need approval")),
            Ok(confinement) => {
                self.run_as_check("true".into())
                    .await
                    .context("`true` failed")?;
                let network = if sandbox.network { "with" } else { "without" };
                let found =
                    format!("a command ran confined by {confinement}, {network} the network");
                Ok([&[found], confinement.caveats()].concat().join("; "))
            }
        }
    }

    /// Looks for the program that each line starts with, unless it is a path: the setup may yet create those.
    async fn probe_programs(&self, contract: &Contract) -> Result<String> {
        let checks = contract
            .done_when
            .iter()
            .filter_map(|check| Some(json!(check)["run"].as_str()?.to_owned()));
        let lines: Vec<_> = self
            .project
            .settings
            .setup
            .run
            .iter()
            .cloned()
            .chain(checks)
            .collect();
        let is_name = |word: &&str| {
            word.chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let names: BTreeSet<_> = lines
            .iter()
            .filter_map(|line| line.split_whitespace().next())
            .filter(is_name)
            .collect();
        let names = Vec::from_iter(names).join(" ");
        let line = format!(
            "! for name in {names}; do command -v -- $name >/dev/null || echo $name; done | grep ."
        );
        self.run_as_check(line)
            .await
            .context("the setup or a check needs what is not on PATH")?;
        Ok("those that the setup and the checks start with are on PATH".into())
    }

    /// Runs `line` as the only check of a run that takes no step. If it fails, the error is its output.
    async fn run_as_check(&self, line: String) -> Result<()> {
        let project = self.project.clone();
        let check = check_with(move |line: String, work: Candidate| {
            let project = project.clone();
            async move {
                match project
                    .shell()
                    .run(&line, project.root(), TIMEOUT, work.cx())
                    .await
                {
                    Ok(ran) if ran.success() => Verdict::pass("it succeeded"),
                    Ok(ran) if ran.output.trim().is_empty() => Verdict::fail(ran.exit.to_string()),
                    Ok(ran) => Verdict::fail(ran.output),
                    Err(why) => Verdict::fail(why.to_string()),
                }
            }
        });
        let harness = Harness::without_model()
            .verifier("probe", check)
            .limits(Limits::none().steps(0))
            .build()?;
        let receipt = harness
            .run(
                Contract::new("Probe")
                    .done_when(("probe", line))
                    .skip_if_done(),
            )
            .await?;
        match receipt.not_verified() {
            [] => Ok(()),
            [gap, ..] => fail!("{}", gap.evidence.as_deref().unwrap_or_default()),
        }
    }

    async fn probe_servers(&self, tools: &mut Vec<Arc<dyn Tool>>) -> Result<String> {
        if self.project.settings.mcp.is_empty() {
            return Ok("there are no servers".into());
        }
        let servers = self
            .project
            .settings
            .mcp
            .connect(self.project.root())
            .await?;
        *tools = servers.tools();
        let left_out: String = servers
            .left_out()
            .iter()
            .map(|tool| format!("; {tool}"))
            .collect();
        Ok(format!(
            "every server answered; tools: {}{left_out}",
            tools.len()
        ))
    }

    async fn probe_store(&self) -> Result<String> {
        let checked = self.project.check_store().await?;
        self.project.memory().await?;
        self.project.tasks()?;
        Ok(checked.into())
    }
}
