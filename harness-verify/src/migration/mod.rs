//! "The migration is safe": up, check and down on a copy leave the database as it was.

#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "sqlite")]
mod state;

use std::collections::HashMap;

use harness_core::{
    TimeSpan, Verdict,
    verify::{Candidate, Plan, Rung},
    workspace::Workspace,
};
use harness_tools::Shell;
use serde::Deserialize;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteMigration;

use crate::{
    command::execute::{CommandOutput, Runner, note_if_unconfined, with_grace},
    evidence::{count, list},
    halt::{CheckResult, Halt, require},
    scratch::Scratch,
    verifier::{Options, plan, verifier},
    work::Work,
};

/// The kind `migration`, for any database. Its commands run in a scratch copy of the workspace, and
/// `$SCRATCH` is a fresh name for a copy of the database.
///
/// ```yaml
/// - migration:
///     copy: createdb --template shop $SCRATCH
///     dump: pg_dump --inserts --restrict-key=k $SCRATCH
///     up: psql -v ON_ERROR_STOP=1 -f migrations/2.up.sql $SCRATCH
///     check: ./smoke-test $SCRATCH
///     down: psql -v ON_ERROR_STOP=1 -f migrations/2.down.sql $SCRATCH
///     drop: dropdb $SCRATCH
/// ```
///
/// ```
/// # #[tokio::main] async fn main() {
/// use harness_core::json;
/// use harness_verify::{Migration, Outcome, testing::Trial};
///
/// let steps = json!({"dump": "cat db", "up": "echo currency >>db", "down": "echo total >db"});
/// let trial = Trial::with_files([("db", "total\n")], Migration::default(), ("migration", steps)).await;
/// trial.verdict().await.assert(Outcome::Pass);
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Migration {
    shell: Shell,
}

#[derive(Deserialize)]
struct Args {
    copy: Option<String>,
    dump: String,
    up: String,
    check: Option<String>,
    down: String,
    drop: Option<String>,
    rung: Option<Rung>,
    timeout: Option<TimeSpan>,
}

impl Options for Args {
    fn plan(&self) -> Result<Plan, String> {
        Ok(with_grace(
            plan(Rung::Integration, self.rung, self.timeout),
            9,
        ))
    }

    fn lines(&self) -> Vec<&str> {
        let always = [&self.dump, &self.up, &self.down];
        self.copy
            .iter()
            .chain(always)
            .chain(&self.check)
            .chain(&self.drop)
            .map(String::as_str)
            .collect()
    }
}

verifier!(Migration, shell);

impl Migration {
    /// Runs the commands with this shell's sandbox and grants. A database server needs the network granted.
    pub fn new(shell: Shell) -> Self {
        Self { shell }
    }

    async fn evaluate(&self, args: Args, candidate: &Candidate) -> CheckResult {
        let work = Work::of(candidate)?;
        let scratch = Scratch::of(&work, &work.folder.checkpoint().await?).await?;
        let shell = self.shell.clone().env(
            "SCRATCH",
            format!(
                "scratch_{:016x}",
                getrandom::u64().map_err(std::io::Error::other)?
            ),
        );
        let timeout = plan(Rung::Integration, None, args.timeout).timeout;
        let runner = Runner {
            shell: &shell,
            work: &work,
            copy: Some(&scratch),
            timeout,
        };
        // To wait halfway would leave the copy of the database behind.
        for line in args.lines() {
            runner.permit(line).await?;
        }
        if let Some(copy) = &args.copy {
            step(&runner, "copy", copy)
                .await
                .map_err(Halt::into_inconclusive)?;
        }
        let mut verdict = round_trip(&runner, &args).await.unwrap_or_else(Into::into);
        if let Some(drop) = &args.drop
            && step(&runner, "drop", drop).await.is_err()
        {
            verdict = verdict.risk("the scratch copy of the database could not be dropped");
        }
        Ok(note_if_unconfined(verdict, &shell))
    }
}

async fn round_trip(runner: &Runner<'_>, args: &Args) -> CheckResult {
    let dump = || dump(runner, &args.dump);
    let before = dump().await.map_err(Halt::into_inconclusive)?;
    require(
        !before.trim().is_empty(),
        "`dump` printed nothing, so there is nothing to compare",
    )
    .map_err(Halt::Inconclusive)?;
    let drift = differences(&before, &dump().await.map_err(Halt::into_inconclusive)?);
    require(
        drift.is_empty(),
        &format!("two dumps of the same database differ; make `dump` repeatable:\n{drift}"),
    )
    .map_err(Halt::Inconclusive)?;
    step(runner, "up", &args.up).await?;
    require(dump().await? != before, "`up` changes nothing").map_err(Halt::Fail)?;
    if let Some(check) = &args.check {
        step(runner, "check", check).await?;
    }
    step(runner, "down", &args.down).await?;
    let left = differences(&before, &dump().await?);
    require(
        left.is_empty(),
        &format!("`down` does not put the database back as it was (- before, + now):\n{left}"),
    )
    .map_err(Halt::Fail)?;
    let lines = count(before.lines().count(), "line");
    let verdict = Verdict::pass(format!(
        "on a copy, up and down left all {lines} of the dump as they were"
    ));
    let unchecked =
        "the migration has no `check`, so `up` may garble data that `down` then restores";
    Ok(if args.check.is_some() {
        verdict
    } else {
        verdict.risk(unchecked)
    })
}

async fn dump(runner: &Runner<'_>, line: &str) -> CheckResult<String> {
    let ended = step(runner, "dump", line).await?;
    require(
        ended.whole,
        "the dump is larger than the limit of 64 MiB; have `dump` print checksums",
    )
    .map_err(Halt::Inconclusive)?;
    Ok(ended.parts().0.into())
}

async fn step(runner: &Runner<'_>, name: &str, line: &str) -> CheckResult<CommandOutput> {
    let ended = runner.run(line).await?;
    if ended.code != 0 {
        return Err(Halt::Fail(format!(
            "`{name}` failed:\n{}",
            ended.failure_message(line)
        )));
    }
    Ok(ended)
}

/// The lines that only one dump has. Their order does not count, since a database keeps rows in none.
fn differences(before: &str, now: &str) -> String {
    let mut surplus = HashMap::<_, isize>::new();
    for (dump, weight) in [(before, 1), (now, -1)] {
        placed(dump).for_each(|line| *surplus.entry(line).or_default() += weight);
    }
    let only = |dump, sign: isize, mark: char| {
        let lines =
            placed(dump).filter(|line| surplus.get(line).is_some_and(|n| n.signum() == sign));
        list(lines.map(|(statement, line)| format!("{mark} {statement}{line}")))
    };
    format!("{}\n{}", only(before, 1, '-'), only(now, -1, '+'))
        .trim()
        .into()
}

/// Each line of a dump, and before it, if it is indented, the line that began its statement.
fn placed(dump: &str) -> impl Iterator<Item = (&str, &str)> {
    dump.lines().scan("", |statement, line| {
        if line.starts_with([' ', '\t']) {
            return Some((*statement, line));
        }
        *statement = line;
        Some(("", line))
    })
}
