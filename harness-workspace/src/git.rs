//! Runs git so that it starts no program that a model could have written.

use std::{
    collections::HashSet,
    env,
    ffi::OsStr,
    fs::File,
    io::{self, BufRead, BufReader, Seek, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use crate::path_text;

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Each of these would run a program or reach into another repository. Hooks often live in the work tree.
const SETTINGS: [&str; 10] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "safe.bareRepository=explicit",
    "submodule.recurse=false",
    "log.showSignature=false",
    "protocol.ext.allow=never",
    "gc.auto=0",
    "maintenance.auto=false",
    "color.ui=false",
    "core.quotePath=false",
];

/// Inherited from a git hook, these would point git somewhere else.
const REDIRECTING: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_LITERAL_PATHSPECS",
];

/// The options that go before git's command.
pub fn safe_options() -> impl Iterator<Item = &'static str> {
    ["--no-pager"]
        .into_iter()
        .chain(SETTINGS.into_iter().flat_map(|setting| ["-c", setting]))
}

/// Sets the directory and the environment of a git command, so that it finds no program in `root` and never prompts.
pub fn harden(command: &mut Command, root: &Path) -> io::Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    let is_ours = |folder: &Path| {
        folder
            .ancestors()
            .any(|up| up.canonicalize().is_ok_and(|up| up == root))
    };
    let path = env::split_paths(&path).filter(|folder| folder.is_absolute() && !is_ours(folder));
    command
        .current_dir(root)
        .env_clear()
        .envs(env::vars_os().filter(|(name, _)| !REDIRECTING.iter().any(|m| name == m)));
    command.env("PATH", env::join_paths(path).map_err(io::Error::other)?);
    command.envs([
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GIT_OPTIONAL_LOCKS", "0"),
        ("GIT_NO_LAZY_FETCH", "1"),
        ("LC_ALL", "C"),
    ]);
    Ok(())
}

/// A [hardened](harden) git command for [`output`], which cannot use the network.
pub fn command(root: &Path, args: &[&str]) -> io::Result<Command> {
    let mut command = Command::new("git");
    harden(command.args(safe_options()).args(args), root)?;
    // An older git would fetch what a partial clone lacks.
    command.env("GIT_ALLOW_PROTOCOL", "");
    Ok(command)
}

/// What `command` prints within 30 seconds, given `input`. It is empty if git is missing or refuses the repository.
pub fn output(mut command: Command, input: impl AsRef<[u8]>) -> io::Result<BufReader<File>> {
    let mut stdin = tempfile::tempfile()?;
    stdin.write_all(input.as_ref())?;
    stdin.rewind()?;
    let mut stdout = tempfile::tempfile()?;
    let mut child = match command
        .stdin(stdin)
        .stdout(stdout.try_clone()?)
        .stderr(Stdio::null())
        .spawn()
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BufReader::new(stdout)),
        child => child?,
    };
    let began = Instant::now();
    while child.try_wait()?.is_none() {
        if began.elapsed() > TIME_LIMIT {
            child.kill()?;
        }
        thread::sleep(Duration::from_millis(1));
    }
    stdout.rewind()?;
    Ok(BufReader::new(stdout))
}

/// Where the index of the repository around `root` is. In a linked worktree or a submodule, `.git` is a file that says.
pub(crate) fn index(root: &Path) -> PathBuf {
    let top = root.ancestors().find(|above| above.join(".git").exists());
    let top = top.unwrap_or(root);
    let dot_git = top.join(".git");
    let link = dot_git.is_file().then(|| std::fs::read(&dot_git).ok());
    let link = link.flatten().unwrap_or_default();
    match link.strip_prefix(b"gitdir: ") {
        Some(path) => top.join(OsStr::from_bytes(path.trim_ascii_end())),
        None => dot_git,
    }
    .join("index")
}

/// The files below `root` that git tracks. Without git there are none.
pub fn tracked(root: &Path) -> HashSet<String> {
    let listing = command(root, &["ls-files", "-z"]).and_then(|git| output(git, ""));
    let paths = listing
        .into_iter()
        .flat_map(|listing| listing.split(0).map_while(Result::ok));
    paths
        .map(|path| path_text(OsStr::from_bytes(&path)))
        .collect()
}
