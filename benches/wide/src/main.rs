//! Times every feature through the library and through the `harness` command, which must lie beside this program,
//! on an input of the usual size and on one ten times as large. It fails if any work grows clearly faster than that.
//!
//! With arguments, it runs only the rows whose names hold one of them. Every model is scripted.

mod acts;
mod scene;
mod servers;
mod stories;
mod story;
mod wire;

use std::{
    process::{Command, ExitCode},
    time::{Duration, Instant},
};

use scene::{Scene, Way};
use story::{Outcome, Series};

const STORY: &str = "--story";

const GROWTH: usize = 10;

/// Twice the input's growth leaves room for caches, sorting and noise. A square would be 100.
const MOST_GROWTH: f64 = 20.0;

const ROUNDS: usize = 5;

/// No further round of a story starts after this long, unless a row seems to grow too fast.
const PATIENCE: Duration = Duration::from_secs(4);

/// The least CPU time at each size, if the step can be taken in this way.
type Times = Option<[Duration; 2]>;

struct Row {
    /// Its step's place in the story.
    step: usize,
    name: String,
    ways: [Times; 2],
}

impl Row {
    fn grows_too_fast(&self) -> bool {
        self.ways
            .iter()
            .flatten()
            .any(|[usual, large]| large.div_duration_f64(*usual) > MOST_GROWTH)
    }
}

/// Sizes and ways take turns, so that a busy moment on the machine falls on all of them.
async fn measure(story: &Series, wanted: impl Fn(&str) -> bool) -> Outcome<Vec<Row>> {
    let steps = (story.tell)(story.usual).steps.into_iter().enumerate();
    let steps = steps.filter(|(_, step)| wanted(&step.name));
    let mut rows: Vec<_> = steps
        .map(|(step, it)| Row {
            step,
            name: it.name,
            ways: [None; 2],
        })
        .collect();
    let Some(last) = rows.last().map(|row| row.step) else {
        return Ok(rows);
    };
    let began = Instant::now();
    for round in 1..=ROUNDS {
        for way in [Way::Library, Way::Command] {
            for (size, n) in [story.usual, story.usual * GROWTH].into_iter().enumerate() {
                let story = (story.tell)(n);
                if !rows.iter().any(|row| story.steps[row.step].goes(way)) {
                    continue;
                }
                let mut scene = Scene::new(&story, n)?;
                for (at, step) in story.steps[..=last].iter().enumerate() {
                    let row = rows.iter_mut().find(|row| row.step == at);
                    let row = row.filter(|_| step.goes(way));
                    let way = if row.is_some() { way } else { step.usual_way() };
                    let failed = |why| {
                        format!(
                            "step {at} ({}) at {n}, through the {way:?}: {why}",
                            step.name
                        )
                    };
                    let spent = scene.take(step, way).await.map_err(failed)?;
                    if let Some(row) = row {
                        let least =
                            &mut row.ways[way as usize].get_or_insert([Duration::MAX; 2])[size];
                        *least = spent.min(*least);
                    }
                }
            }
        }
        if began.elapsed() > PATIENCE && (round > 1 || !rows.iter().any(Row::grows_too_fast)) {
            break;
        }
    }
    Ok(rows)
}

fn cells(times: Times) -> String {
    let Some([usual, large]) = times else {
        return "| |".into();
    };
    let [usual_ms, large_ms] = [usual, large].map(|time| match time.as_secs_f64() * 1e3 {
        short @ ..10.0 => format!("{short:.1}"),
        long => grouped(long.round() as usize),
    });
    let growth = large.div_duration_f64(usual);
    let mark = if growth > MOST_GROWTH { "**" } else { "" };
    format!("{usual_ms} → {large_ms} | {mark}{growth:.1}×{mark} |")
}

fn grouped(n: usize) -> String {
    if n < 1000 {
        n.to_string()
    } else {
        format!("{},{:03}", grouped(n / 1000), n % 1000)
    }
}

/// Prints the rows of one story, and says whether all is well.
async fn report(series: &Series, wanted: impl Fn(&str) -> bool) -> Outcome<bool> {
    let input = format!(
        "{} → {} {}",
        grouped(series.usual),
        grouped(series.usual * GROWTH),
        series.unit
    );
    let rows = measure(series, wanted).await?;
    for Row {
        name,
        ways: [library, command],
        ..
    } in &rows
    {
        println!(
            "| {name} | {input} | {} {}",
            cells(*library),
            cells(*command)
        );
    }
    Ok(!rows.iter().any(Row::grows_too_fast))
}

/// Each story has a process to itself, since a large heap makes every later command dearer to start.
fn report_all(parts: &[&str]) -> Outcome<bool> {
    let is_wanted = |(_, series): &(_, &Series)| {
        (series.tell)(series.usual)
            .steps
            .iter()
            .any(|it| picks(parts, &it.name))
    };
    let chosen: Vec<_> = stories::all()
        .enumerate()
        .filter(is_wanted)
        .map(|(at, _)| at.to_string())
        .collect();
    if chosen.is_empty() {
        return Err(format!("no row's name holds any of {parts:?}").into());
    }
    println!(
        "| Work | Input | Library, CPU ms | Growth | Command, CPU ms | Growth |\n{}|",
        "|---".repeat(6)
    );
    let mut is_well = true;
    for at in &chosen {
        is_well &= Command::new(std::env::current_exe()?)
            .args([STORY, at])
            .args(parts)
            .status()?
            .success();
    }
    if !is_well {
        eprintln!("A step failed, or a row in bold grows more than {MOST_GROWTH} times.");
    }
    Ok(is_well)
}

fn picks(parts: &[&str], name: &str) -> bool {
    !name.is_empty() && (parts.is_empty() || parts.iter().any(|part| name.contains(part)))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let outcome = async {
        match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
            [servers::MODEL, folder] => servers::model(folder.as_ref()).map(|()| true),
            [servers::MCP, tools] => servers::mcp(tools.parse()?).map(|()| true),
            [STORY, at, ref parts @ ..] => {
                report(
                    stories::all().nth(at.parse()?).ok_or("no such story")?,
                    |name| picks(parts, name),
                )
                .await
            }
            ref parts => report_all(parts),
        }
    };
    ExitCode::from(
        !outcome
            .await
            .inspect_err(|why| eprintln!("error: {why}"))
            .unwrap_or(false) as u8,
    )
}
