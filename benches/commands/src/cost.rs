//! The three measurements.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use harness_core::{BoxError, Harness, Limits, json, model::Reply, testing::Scripted};
use harness_tools::{Folder, Shell};
use tempfile::TempDir;

type Result<T = ()> = std::result::Result<T, BoxError>;

const ROUNDS: usize = 5;
const FILES_IN_DIRECTORY: usize = 100;
/// The first commands of a run pay for its sandbox and for the first look at every file.
const WARM_UP: usize = 5;
const COMMANDS: usize = 300;

/// The milliseconds of user and system time that this process and its ended descendants have used.
#[allow(unsafe_code, reason = "rustix has no getrusage")]
fn cpu() -> f64 {
    let of = |who| {
        // SAFETY: zero is a valid value of the structure, which is all that the call writes to.
        let usage = unsafe {
            let mut usage = std::mem::zeroed::<libc::rusage>();
            libc::getrusage(who, &raw mut usage);
            usage
        };
        let times = [usage.ru_utime, usage.ru_stime].into_iter();
        times
            .map(|time| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3)
            .sum::<f64>()
    };
    of(libc::RUSAGE_SELF) + of(libc::RUSAGE_CHILDREN)
}

/// The CPU time of running `program`, which ends in `-c`, once for each line.
fn plain(program: &[&str], root: &Path, lines: &[String]) -> Result<f64> {
    let began = cpu();
    for line in lines {
        let mut command = Command::new(program[0]);
        let status = command
            .args(&program[1..])
            .arg(line)
            .current_dir(root)
            .status();
        if !status
            .map_err(|error| format!("{}: {error}", program[0]))?
            .success()
        {
            return Err(format!("{} failed to run `{line}`", program[0]).into());
        }
    }
    Ok(cpu() - began)
}

fn bare(root: &Path, lines: &[String]) -> Result<f64> {
    plain(&["bash", "-c"], root, lines)
}

fn bubblewrap(root: &Path, lines: &[String]) -> Result<f64> {
    let place = root
        .to_str()
        .ok_or("the temporary directory's name is not UTF-8")?;
    // Without `--as-pid-1` bubblewrap does not wait for its own child, whose time would then not count.
    let isolated = "bwrap --as-pid-1 --unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp";
    let rest = ["--bind", place, place, "--chdir", place, "bash", "-c"];
    plain(
        &isolated.split(' ').chain(rest).collect::<Vec<_>>(),
        root,
        lines,
    )
}

/// The CPU time of a whole run in which the model gives these commands, and how many files it changed.
async fn ours(folder: &Folder, lines: &[String]) -> Result<(f64, usize)> {
    let call = |line| Reply::call("run_command", json!({"command": line}));
    let replies = lines.iter().map(call).chain([Reply::text("Done.")]);
    let harness = Harness::builder(Scripted::new(replies))
        .limits(Limits::none())
        .workspace(folder.clone())
        .tool(Shell::default().tool())
        .build()?;
    let began = cpu();
    let receipt = harness.run("Write the files").await?;
    let changed = receipt.changed().len();
    drop(harness);
    // A process counts only once it has been waited for.
    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    Ok((cpu() - began, changed))
}

/// A git repository of `files` small files, whose first checkpoint has been taken.
async fn repository(files: usize) -> Result<(TempDir, Folder)> {
    let root = tempfile::tempdir()?;
    for file in 0..files {
        let number = file / FILES_IN_DIRECTORY;
        let directory = root.path().join(format!("src/p{}/m{number}", number / 20));
        fs::create_dir_all(&directory)?;
        fs::write(
            directory.join(format!("f{file}.py")),
            format!("x = {file}\n"),
        )?;
    }
    fs::write(root.path().join(".gitignore"), "*.o\nbuild\n")?;
    let commit = "git init -q && git add . && git -c user.name=b -c user.email=b@example.com -c gc.auto=0 commit -qm first";
    bare(root.path(), &[commit.into()])?;
    let folder = Folder::open(&root)?;
    ours(&folder, &[]).await?;
    Ok((root, folder))
}

/// The CPU time that `lines` add to a run that has warmed up. They must change `files` files.
async fn marginal(folder: &Folder, lines: &[String], files: usize) -> Result<f64> {
    let warm_up: Vec<_> = (0..WARM_UP).map(|n| format!("echo {n}")).collect();
    let (short, _) = ours(folder, &warm_up).await?;
    let (long, changed) = ours(folder, &[&warm_up[..], lines].concat()).await?;
    if changed != files {
        return Err(format!("the run changed {changed} files, not {files}").into());
    }
    Ok(long - short)
}

fn report<const N: usize>(names: [&str; N], rounds: &[[f64; N]]) {
    for (column, name) in names.iter().enumerate() {
        let mut times: Vec<_> = rounds.iter().map(|round| round[column]).collect();
        times.sort_by(f64::total_cmp);
        let [least, median, most] = [0, times.len() / 2, times.len() - 1].map(|at| times[at]);
        println!("{name}: {median:.1} ms ({least:.1} to {most:.1})");
    }
}

fn writes(round: &str) -> Vec<String> {
    let write = |n| format!("echo {round} {n} >src/p0/m0/new.txt");
    (0..COMMANDS).map(write).collect()
}

/// Prints the CPU time of one round of commands in a repository.
pub async fn round(root: &str, round: &str) -> Result {
    let folder = Folder::open(root)?;
    ours(&folder, &["true".into()]).await?;
    println!("{}", marginal(&folder, &writes(round), 1).await?);
    Ok(())
}

/// Runs a [`round`] in a process of its own, since what a process knows of a large repository makes each fork dearer.
fn apart(root: &Path, round: &str) -> Result<f64> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("round").arg(root).arg(round);
    let output = command.stderr(Stdio::inherit()).output()?;
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}

pub async fn one_file() -> Result {
    let (small, _) = repository(500).await?;
    let (large, _) = repository(50_000).await?;
    let mut rounds = Vec::new();
    for round in (0..ROUNDS).map(|round| round.to_string()) {
        let totals = [
            apart(small.path(), &round)?,
            apart(large.path(), &round)?,
            bubblewrap(small.path(), &writes(&round))?,
            bare(small.path(), &writes(&round))?,
        ];
        rounds.push(totals.map(|total| total / COMMANDS as f64));
    }
    let names = ["one file among 500", "among 50,000", "bubblewrap", "bare"];
    report(names, &rounds);
    Ok(())
}

pub async fn many_files() -> Result {
    let write = |directory| {
        [format!(
            "mkdir {directory}; for n in {{1..20000}}; do echo $n >{directory}/$n.txt; done"
        )]
    };
    let mut rounds = Vec::new();
    // Removing files makes the next ones slower to create, so all stay until the end.
    let mut roots = Vec::new();
    for _ in 0..ROUNDS {
        let (root, folder) = repository(500).await?;
        let other = tempfile::tempdir()?;
        rounds.push([
            marginal(&folder, &write("__pycache__"), 0).await?,
            marginal(&folder, &write("out"), 20_000).await?,
            bare(other.path(), &write("out"))?,
        ]);
        roots.extend([root, other]);
    }
    report(
        [
            "20,000 files in a build directory",
            "20,000 files that count",
            "bare",
        ],
        &rounds,
    );
    Ok(())
}

pub async fn appends() -> Result {
    let root = tempfile::tempdir()?;
    bare(
        root.path(),
        &["head -c 500000000 /dev/urandom >data.bin".into()],
    )?;
    let lines: Vec<_> = (0..4).map(|n| format!("echo {n} >>data.bin")).collect();
    ours(&Folder::open(&root)?, &lines).await?;
    let mut bytes = 0;
    for entry in fs::read_dir(root.path().join(".harness/snapshots"))? {
        bytes += entry?.metadata()?.len();
    }
    println!(
        "four appends to 500 MB: {:.1} MB stored",
        bytes as f64 / 1e6
    );
    Ok(())
}
