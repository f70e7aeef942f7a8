//! Runs the contenders in turn, prints each ratio with its spread, and fails if a target is missed.
//!
//! The arguments name the parts to run. With none, all run.

mod server;

use std::{
    env, fs, io,
    process::{Command, ExitCode, Stdio},
};

/// Contenders take turns this many times, so that a busy moment on the machine falls on all of them.
const ROUNDS: usize = 7;

/// A program and its `MODE`, `STEPS` and `RUNS`.
#[derive(Clone, Copy)]
struct Entry(&'static str, &'static str, usize, usize);

/// One contender's figures, a round each.
#[derive(Default)]
struct Samples {
    cpu: Vec<f64>,
    memory: Vec<f64>,
    seconds: Vec<f64>,
}

fn sample(Entry(program, mode, steps, runs): Entry, samples: &mut Samples) -> io::Result<()> {
    let me = env::current_exe()?;
    let mut command = Command::new(me.with_file_name(program));
    command
        .args([mode, &steps.to_string(), &runs.to_string()])
        .env("NO_PROXY", "127.0.0.1")
        .stderr(Stdio::inherit());
    if mode.starts_with("http") {
        command.arg(server::start(steps)?);
    } else if mode.starts_with("sqlite") {
        // The system's temporary folder may be in memory, where a sync is free.
        let folder = me.with_file_name("scratch");
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir(&folder)?;
        command.arg(folder);
    }
    let output = command.output()?;
    let figures = Vec::from_iter(
        String::from_utf8_lossy(&output.stdout)
            .split_whitespace()
            .flat_map(str::parse),
    );
    let (true, &[cpu, memory, seconds]) = (output.status.success(), &figures[..]) else {
        return Err(io::Error::other(format!("{command:?} failed")));
    };
    samples.cpu.push(cpu);
    samples.memory.push(memory);
    samples.seconds.push(seconds);
    Ok(())
}

fn take_turns<const N: usize>(title: &str, entries: [Entry; N]) -> io::Result<[Samples; N]> {
    println!("\n{title}");
    let mut all = entries.map(|_| Samples::default());
    for _ in 0..ROUNDS {
        entries
            .iter()
            .zip(&mut all)
            .try_for_each(|(entry, samples)| sample(*entry, samples))?;
    }
    for (
        Entry(program, mode, steps, runs),
        Samples {
            cpu,
            memory,
            seconds,
        },
    ) in entries.iter().zip(&all)
    {
        let (cpu, memory, seconds) = (spread(cpu), median(memory), median(seconds));
        println!(
            "  {program:<16} {mode:<14} {runs:>5} × {steps:<5} CPU µs a step {cpu}, {memory:.1} MiB, {seconds:.2} s"
        );
    }
    Ok(all)
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values
}

fn median(values: &[f64]) -> f64 {
    sorted(values)[ROUNDS / 2]
}

fn spread(values: &[f64]) -> String {
    let values = sorted(values);
    format!(
        "{:.2} ({:.2} to {:.2})",
        median(&values),
        values[0],
        values[ROUNDS - 1]
    )
}

/// The figures of the peer whose median is least.
fn best<'a>(one: &'a [f64], other: &'a [f64]) -> &'a [f64] {
    if median(one) < median(other) {
        one
    } else {
        other
    }
}

/// Each round's ratio.
fn ratios(above: &[f64], below: &[f64]) -> Vec<f64> {
    above
        .iter()
        .zip(below)
        .map(|(above, below)| above / below)
        .collect()
}

#[derive(Default)]
struct Targets {
    missed: usize,
}

impl Targets {
    fn judge(&mut self, name: &str, ratios: &[f64], target: &str, meets: impl Fn(f64) -> bool) {
        let met = meets(median(ratios));
        self.missed += usize::from(!met);
        println!(
            "  {name}: {}, target {target}: {}",
            spread(ratios),
            if met { "met" } else { "MISSED" }
        );
    }

    fn less_cpu(&mut self, ours: &[f64], peer: &[f64], times: f64) {
        self.judge(
            "times less CPU",
            &ratios(peer, ours),
            &format!("at least {times}"),
            |ratio| ratio >= times,
        );
    }
}

fn serial(targets: &mut Targets) -> io::Result<()> {
    for (steps, runs, times) in [(10, 1000, 2.0), (100, 100, 5.0), (1000, 3, 20.0)] {
        let entries = [
            ("ours", "serial"),
            ("ours", "forgetting"),
            ("peer-rig", "serial"),
            ("peer-harness-rs", "serial"),
        ];
        let entries = entries.map(|(program, mode)| Entry(program, mode, steps, runs));
        let [ours, forgetting, rig, harness_rs] =
            take_turns(&format!("In the process, {steps} steps"), entries)?;
        let peer = best(&rig.cpu, &harness_rs.cpu);
        targets.less_cpu(&ours.cpu, peer, times);
        println!(
            "  with finished runs forgotten: {}, no target",
            spread(&ratios(peer, &forgetting.cpu))
        );
    }
    let entries = [
        Entry("ours", "serial", 10_000, 2),
        Entry("ours", "serial", 100, 200),
    ];
    let [long, short] = take_turns("In the process, 10,000 steps against 100", entries)?;
    targets.judge(
        "times the CPU",
        &ratios(&long.cpu, &short.cpu),
        "at most 1.5",
        |ratio| ratio <= 1.5,
    );
    Ok(())
}

fn concurrent(targets: &mut Targets) -> io::Result<()> {
    let entries = ["ours", "peer-rig", "peer-harness-rs"]
        .map(|program| Entry(program, "concurrent", 10, 1000));
    let [ours, rig, harness_rs] = take_turns("1,000 runs at once, with a 50 ms model", entries)?;
    targets.less_cpu(&ours.cpu, best(&rig.cpu, &harness_rs.cpu), 2.0);
    let memory = ratios(best(&rig.memory, &harness_rs.memory), &ours.memory);
    targets.judge("times less memory", &memory, "over 1", |ratio| ratio > 1.0);
    Ok(())
}

fn http(targets: &mut Targets) -> io::Result<()> {
    for (steps, runs, times) in [(10, 100, 2.0), (100, 10, 2.0), (1000, 1, 5.0)] {
        // Our client always streams. rig is tried both ways, and its better way counts.
        let entries = [
            ("ours-io", "http-stream"),
            ("peer-rig", "http-stream"),
            ("peer-rig", "http"),
        ];
        let entries = entries.map(|(program, mode)| Entry(program, mode, steps, runs));
        let [ours, streamed, whole] = take_turns(
            &format!("Chat Completions on loopback, {steps} steps"),
            entries,
        )?;
        targets.less_cpu(&ours.cpu, best(&streamed.cpu, &whole.cpu), times);
    }
    Ok(())
}

fn sqlite(targets: &mut Targets) -> io::Result<()> {
    let entries = |mode| {
        ["ours-io", "peer-io-harness", "peer-langgraph"].map(|program| Entry(program, mode, 100, 3))
    };
    let [ours, io_harness, langgraph] = take_turns("A SQLite file, 100 reads", entries("sqlite"))?;
    targets.less_cpu(&ours.cpu, &io_harness.cpu, 5.0);
    targets.less_cpu(&ours.cpu, &langgraph.cpu, 20.0);
    let [ours, peers @ ..] = take_turns("A SQLite file, 100 effects", entries("sqlite-effect"))?;
    for peer in peers {
        println!(
            "  times less CPU: {}, no target",
            spread(&ratios(&peer.cpu, &ours.cpu))
        );
    }
    Ok(())
}

fn durable(targets: &mut Targets) -> io::Result<()> {
    let entries = [10_000, 1000].map(|runs| Entry("ours-io", "sqlite-durable", 10, runs));
    let [many, few] = take_turns("10,000 durable runs at once against 1,000", entries)?;
    let all_cpu = Vec::from_iter(many.cpu.iter().map(|cpu| cpu * 10.0));
    let growths = [
        ("times the CPU", ratios(&all_cpu, &few.cpu)),
        ("times the seconds", ratios(&many.seconds, &few.seconds)),
        ("times the memory", ratios(&many.memory, &few.memory)),
    ];
    growths.iter().for_each(|(name, ratios)| {
        targets.judge(name, ratios, "at most 12", |ratio| ratio <= 12.0)
    });
    Ok(())
}

fn main() -> io::Result<ExitCode> {
    let mut parts = Vec::from_iter(env::args().skip(1));
    if parts.is_empty() {
        parts.extend(["serial", "concurrent", "http", "sqlite", "durable"].map(String::from));
    }
    print!(
        "Medians of {ROUNDS} rounds (least to most). Load average: {}",
        fs::read_to_string("/proc/loadavg")?
    );
    let mut targets = Targets::default();
    for part in parts {
        match part.as_str() {
            "serial" => serial(&mut targets),
            "concurrent" => concurrent(&mut targets),
            "http" => http(&mut targets),
            "sqlite" => sqlite(&mut targets),
            "durable" => durable(&mut targets),
            _ => Err(io::Error::other(format!(
                "`{part}` is not one of serial, concurrent, http, sqlite and durable"
            ))),
        }?;
    }
    println!("\nTargets missed: {}", targets.missed);
    Ok(if targets.missed == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
