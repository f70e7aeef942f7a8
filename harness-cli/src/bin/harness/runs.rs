//! Listing stored runs, and finding the one that an argument names.

use harness_core::{
    Error, Harness, Result, RunId, Status,
    store::{Query, RunSummary},
};

use crate::{App, console::one_line};

#[derive(clap::Args)]
pub struct Args {
    /// Only those that are verified, unverified, waiting, stopped or running.
    #[arg(long)]
    status: Option<Status>,
    /// At most this many.
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Sub-agents' runs too.
    #[arg(long)]
    all: bool,
}

impl App {
    pub async fn runs(&self, args: Args) -> Result<u8> {
        let harness = self.project.records()?;
        let mut query = Query::default();
        query.status = args.status;
        query.limit = args.limit;
        let runs = if args.all {
            harness.runs(query).await?
        } else {
            top_level(&harness, query).await?
        };
        let width = runs
            .iter()
            .map(|run| run.run.as_str().chars().count())
            .fold(3, usize::max);
        let mut table = format!("{:width$}  STATUS      UPDATED   OBJECTIVE", "RUN");
        for RunSummary {
            run,
            status,
            updated,
            objective,
            ..
        } in &runs
        {
            table += &format!(
                "\n{run:width$}  {status:10}  {:8}  {}",
                age(*updated),
                one_line(objective, 60)
            );
        }
        self.console.result(
            &runs,
            if runs.is_empty() {
                "There are no runs."
            } else {
                &table
            },
        )
    }

    /// A harness that needs no model, and the run with this id, or else the only one whose id starts with it.
    ///
    /// `last` is the first run that `runs` lists, unless a run has that very id.
    pub async fn find_run(&self, id: &str) -> Result<(Harness, RunId)> {
        if id.is_empty() {
            bail!("the run's id is empty");
        }
        let harness = self.project.records()?;
        let mut runs = harness.runs(Query::default().prefix(id)).await?;
        if runs.iter().any(|run| run.run.as_str() == id) {
            return Ok((harness, id.into()));
        }
        if id == "last" {
            runs = top_level(&harness, Query::default().limit(1)).await?;
        } else if runs.len() > 1 {
            let parents = top_level(&harness, Query::default().prefix(id)).await?;
            runs = if parents.is_empty() { runs } else { parents };
        }
        let ids: Vec<_> = runs.iter().map(|run| run.run.as_str()).take(5).collect();
        match ids[..] {
            [] if id == "last" => bail!("there are no runs in {}", self.project.root().display()),
            [] => Err(Error::NotFound(id.into())),
            [only] => Ok((harness, only.into())),
            _ => bail!(
                "{} runs start with `{id}`, such as {}; give more of the id",
                runs.len(),
                ids.join(", ")
            ),
        }
    }
}

/// The runs that match, the latest first, without those of sub-agents.
pub async fn top_level(harness: &Harness, mut query: Query) -> Result<Vec<RunSummary>> {
    // The store would count sub-agents' runs against the limit.
    let limit = query.limit.take().unwrap_or(usize::MAX);
    let mut runs = Vec::new();
    for run in harness.runs(query).await? {
        if runs.len() == limit {
            break;
        }
        // A sub-agent's id holds that of its call, such as `-c00000003`, so few journals need to be read.
        if !run.run.as_str().contains("-c") || harness.start_of(&run.run).await?.parent.is_none() {
            runs.push(run);
        }
    }
    Ok(runs)
}

fn age(at: u64) -> String {
    let now = std::time::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs();
    let seconds = now.saturating_sub(at / 1000);
    let mut units = [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter();
    let (length, unit) = units
        .find(|(length, _)| seconds >= *length)
        .unwrap_or((1, 's'));
    format!("{}{unit} ago", seconds / length)
}
