//! The commands that only look: `runs`, `show` and `replay`.

use std::path::PathBuf;

use harness_core::{
    Error, Harness, Result, Status,
    family::read_text,
    inspect::{StepView, Timeline},
    journal::Record,
    json,
    store::{Query, RunSummary},
};

use crate::{
    App,
    args::Show,
    console::{one_line, print_json},
};

impl App {
    pub async fn runs(&self, status: Option<Status>, limit: Option<usize>, all: bool) -> Result<u8> {
        let runs = latest(&self.project.records()?, status, limit, all).await?;
        let width = runs.iter().map(|run| run.run.as_str().chars().count()).fold(3, usize::max);
        let row = |run: &RunSummary| {
            let (age, objective) = (age(run.updated), one_line(&run.objective, 60));
            format!("\n{:width$}  {:10}  {age:8}  {objective}", run.run, run.status)
        };
        let table = match runs.iter().map(row).collect::<String>() {
            rows if rows.is_empty() => "There are no runs.".into(),
            rows => format!("{:width$}  STATUS      UPDATED   OBJECTIVE{rows}", "RUN"),
        };
        self.console.result(&runs, table).map(|()| 0)
    }

    pub async fn show(&self, show: Show) -> Result<u8> {
        let (harness, run) = self.reach(&show.run).await?;
        if show.journal {
            print_json(&harness.journal(run).await?)?;
        } else if show.timeline {
            let timeline = Timeline::of(&harness.journal(run).await?)?;
            self.console.result(&timeline, &timeline)?;
        } else if let Some(step) = show.step {
            let step = StepView::of(&harness.journal(run).await?, step)?;
            self.console.result(&step, &step)?;
        } else if let Some(file) = &show.html {
            self.page(&harness, &run, file).await?;
        } else if show.patch {
            self.patch(&harness, &run).await?;
        } else if show.markdown {
            let markdown = harness.receipt(&run).await?.to_markdown();
            self.console.result(&json!({"run": run, "markdown": markdown}), &markdown)?;
        } else {
            self.report(&harness, &harness.receipt(run).await?).await?;
        }
        Ok(0)
    }

    pub async fn replay(&self, run: Option<String>, file: Option<PathBuf>) -> Result<u8> {
        let journal: Vec<Record> = match file {
            Some(file) => {
                let wrong = |why: &dyn std::fmt::Display| Error::Invalid(format!("{}: {why}", file.display()));
                let text = read_text(&file, 512).map_err(|why| wrong(&why))?;
                serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|why| wrong(&why))?
            }
            None => {
                let (harness, run) = self.reach(&run.unwrap_or_default()).await?;
                harness.journal(run).await?
            }
        };
        let difference = self.project.for_replay().await?.build()?.replay(&journal).await?;
        let text = match &difference {
            Some(difference) => format!("The first difference is at {difference}"),
            None => format!("No difference in {} records.", journal.len()),
        };
        self.console.result(&json!({"records": journal.len(), "difference": difference}), text)?;
        Ok(difference.is_some().into())
    }
}

/// Runs, the latest first. With `all`, those of sub-agents too.
pub async fn latest(
    harness: &Harness,
    status: Option<Status>,
    limit: Option<usize>,
    all: bool,
) -> Result<Vec<RunSummary>> {
    let mut query = Query::default();
    (query.status, query.limit) = (status, limit);
    // Sub-agents' runs may take up some of the limit, and then more are asked for.
    let mut runs = loop {
        let listed = harness.runs(query.clone()).await?;
        let is_all = query.limit.is_none_or(|asked| listed.len() < asked);
        let runs = if all { listed } else { crate::without_sub_agents(harness, &listed).await? };
        if is_all || Some(runs.len()) >= limit {
            break runs;
        }
        query.limit = query.limit.map(|asked| asked.saturating_mul(4));
    };
    runs.truncate(limit.unwrap_or(usize::MAX));
    Ok(runs)
}

fn age(at: u64) -> String {
    let now = std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs());
    match now.saturating_sub(at / 1000) {
        seconds @ 0..60 => format!("{seconds}s ago"),
        seconds @ 60..3600 => format!("{}m ago", seconds / 60),
        seconds @ 3600..86_400 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}
