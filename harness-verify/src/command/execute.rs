//! Runs one command line for a check, and tells a failure of the work from a command that could not do its job.

use std::time::Duration;

use harness_core::{Verdict, verify::Plan};
use harness_tools::{Shell, shell::Exit, syntax::strict};

use crate::{
    evidence::{clip, re},
    halt::{CheckResult, Halt},
    log::{excerpt, plain},
    permission::{PERMITTED, calls},
    scratch::Scratch,
    work::Work,
};

/// What matters can lie in the middle of a long log.
const KEPT_BYTES: usize = 64 << 20;

/// `plan` with room to end a command that overruns it, and to say what it had printed.
pub(crate) fn with_grace(plan: Plan, commands: u32) -> Plan {
    plan.timeout(
        plan.timeout
            .saturating_mul(commands)
            .saturating_add(Duration::from_secs(60)),
    )
}

pub(crate) struct Runner<'a> {
    pub(crate) shell: &'a Shell,
    pub(crate) work: &'a Work<'a>,
    /// Where commands run, if not in the workspace.
    pub(crate) copy: Option<&'a Scratch>,
    pub(crate) timeout: Duration,
}

/// A command that ran to its end.
pub(crate) struct CommandOutput {
    pub(crate) code: i32,
    pub(crate) log: String,
    /// Whether the log has no gap.
    pub(crate) whole: bool,
}

impl CommandOutput {
    /// The telling part of the log, then how `line` ended.
    pub(crate) fn failure_message(&self, line: &str) -> String {
        let (log, hints) = self.parts();
        format!(
            "{}\n\n`{}` exited with code {}.{hints}",
            excerpt(log),
            clip(line, 200),
            self.code
        )
        .trim_start()
        .into()
    }

    /// What the command printed, and the lines in which the sandbox says what it blocked.
    pub(crate) fn parts(&self) -> (&str, &str) {
        let hints: usize = self
            .log
            .rsplit('\n')
            .take_while(|line| line.starts_with("[sandbox] "))
            .take(4)
            .map(|line| line.len() + 1)
            .sum();
        self.log.split_at(self.log.len().saturating_sub(hints))
    }
}

impl Runner<'_> {
    /// With no sandbox, a line that may run what the model wrote needs the permission that a command needs.
    pub(crate) async fn permit(&self, line: &str) -> CheckResult<()> {
        let candidate = self.work.candidate;
        for (tool, args) in calls(self.shell, vec![line]) {
            if candidate.has_acted()
                && !PERMITTED
                    .try_with(|permitted| permitted.contains(&args))
                    .unwrap_or(false)
            {
                candidate.permit(&*tool, args).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn run(&self, line: &str) -> CheckResult<CommandOutput> {
        self.permit(line).await?;
        let folder = self.copy.map_or(&self.work.folder, |copy| &copy.folder);
        // The options make pytest name its passing tests.
        let script = format!(
            r#"export PYTEST_ADDOPTS="-rfEp $PYTEST_ADDOPTS"; {}"#,
            strict(line)
        );
        let script = self
            .copy
            .map_or_else(|| script.clone(), |copy| copy.redirect(&script));
        // Only a passing test's output shows whether nextest let it reach its end.
        let shell = self
            .shell
            .clone()
            .checking()
            .env("NEXTEST_SUCCESS_OUTPUT", "immediate")
            .keep_output(KEPT_BYTES);
        let shell = if self.copy.is_some() {
            shell.in_copy()
        } else {
            shell
        };
        let ran = shell
            .run(
                &script,
                folder.root(),
                self.timeout,
                self.work.candidate.cx(),
            )
            .await?;
        if let Some(why) = ran.taken_back {
            return Err(Halt::Fail(why));
        }
        let log = plain(&ran.output, folder);
        let unsure = |why: &str| {
            Halt::Inconclusive(format!("`{}` {why}\n{}", clip(line, 200), excerpt(&log)))
        };
        let Exit::Code(code) = ran.exit else {
            return Err(unsure(&ran.exit.to_string()));
        };
        // A script of the workspace that is missing is the work's to supply. A missing program is not.
        let is_own = re!(r"(?m)^\S*sh: (line )?(\d+: )?[^/\s]\S*/\S+: ").is_match(&log);
        let no_runner = re!(
            r"(?m)^(\S*python[\d.]*: No module named (pytest|mypy|ruff|tox|coverage)|error: no such command: )"
        );
        if (matches!(code, 126 | 127) && !is_own) || (code != 0 && no_runner.is_match(&log)) {
            return Err(unsure("could not start:"));
        }
        Ok(CommandOutput {
            code,
            log,
            whole: !ran.shortened,
        })
    }
}

/// Notes on the receipt that the model's code ran without a sandbox, if it did.
pub(crate) fn note_if_unconfined(verdict: Verdict, shell: &Shell) -> Verdict {
    shell
        .why_unconfined()
        .map(|why| format!("checks ran unconfined: {why}"))
        .into_iter()
        .fold(verdict, Verdict::risk)
}
