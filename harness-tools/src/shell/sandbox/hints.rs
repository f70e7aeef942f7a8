//! Guesses from a command's output what the sandbox has blocked, and words a hint that names the setting to change.

use std::path::{Component, Path, PathBuf};

use super::{Mechanism, Mount, Sandbox};

const NO_WRITE: [&str; 3] = ["read-only file system", "erofs", "device or resource busy"];
const NO_REMOVAL: [&str; 2] = ["unable to unlink", "failed to remove"];
const NO_NETWORK: [&str; 11] = [
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "failure in name resolution",
    "name or service not known",
    "eai_again",
    "enotfound",
    "enetunreach",
    "offline mode",
    "could not be found in registry index",
    "(from versions: none)",
];
const NO_SERVER: [&str; 3] = ["connection refused", "econnrefused", "couldn't connect"];
const NO_PROTOCOL: [&str; 2] = ["protocol not supported", "eprotonosupport"];
const NO_FILE: [&str; 6] = [
    "no such file",
    "permission denied",
    "enoent",
    "eacces",
    "failed to read",
    "cannot open",
];
const NO_PACKAGE: [&str; 3] = [
    "no module named",
    "pytest: command not found",
    "python: command not found",
];

/// A sign must begin a word: `ModuleNotFoundError` is no `ENOTFOUND`.
fn says(text: &str, signs: &[&str]) -> bool {
    let begins_word = |(at, _)| !text[..at].ends_with(|before: char| before.is_ascii_alphabetic());
    signs
        .iter()
        .any(|sign| text.match_indices(sign).any(begins_word))
}

impl Sandbox {
    pub(in crate::shell) fn hints(&self, line: &str, output: &str, failed: bool) -> Vec<String> {
        let block = self.block;
        let mut hints = Vec::new();
        let lowered = output.to_ascii_lowercase();
        if line.contains("stash") && says(&lowered, &NO_REMOVAL) {
            hints.push(
                "`git stash` stopped half way at a read-only file, so `pop` will fail. Get your files back with \
                 `git restore -s stash -- FILE...` (`-s stash^3` for new ones), and run `git stash drop`. Then stash \
                 only your own: `git stash push -u -- FILE...`."
                    .into(),
            );
        } else if let Some(hint) = self.git.hint(line, &lowered, failed) {
            hints.push(hint);
        } else if says(&lowered, &NO_WRITE) {
            let is_named = |path: &Path| {
                let path = path
                    .strip_prefix(&self.root)
                    .unwrap_or(path)
                    .to_string_lossy();
                line.contains(&*path) || output.contains(&*path)
            };
            hints.extend(
                self.reasons
                    .iter()
                    .filter(|(path, _)| is_named(path))
                    .take(3)
                    .map(|(_, why)| why.clone()),
            );
            hints.push(format!(
                "Only the workspace and /tmp can be changed, but not git's hooks, settings and rule files, installed \
                 packages (`install_packages` can change those), or what `policy.write` and `policy.read_only` close. \
                 The setting `{block}.write` grants a path."
            ));
        }
        if !self.network && says(&lowered, &NO_NETWORK) {
            hints.push(
                "There is no network, except to the sandbox's own servers. To install a dependency, call \
                 `install_packages` if you have it. A person can add it to `setup`, or grant hosts with `sandbox.hosts` \
                 and all of the network with `sandbox.network`."
                    .into(),
            );
        } else if !self.network && failed && says(&lowered, &NO_SERVER) {
            hints.push(
                "If that is a server of yours, it has ended or is not ready yet. Other servers are out of reach, unless \
                 a person grants hosts with `sandbox.hosts`, or all of the network with `sandbox.network`."
                    .into(),
            );
        }
        if matches!(self.mechanism, Mechanism::Landlock)
            && !self.network
            && says(&lowered, &NO_PROTOCOL)
        {
            hints.push(
                "On this machine commands have TCP and Unix streams, but no UDP. A person can grant it, with all of the \
                 network, by `sandbox.network`."
                    .into(),
            );
        }
        // It is never put on `PATH`: the work could make one, with programs that stand in for a check's.
        let is_there = |name: &&str| {
            self.root
                .join(name)
                .join("pyvenv.cfg")
                .symlink_metadata()
                .is_ok()
        };
        let unused = [".venv", "venv", "env"]
            .into_iter()
            .find(is_there)
            .filter(|name| !line.contains(&format!("{name}/")));
        if let Some(venv) = unused.filter(|_| says(&lowered, &NO_PACKAGE)) {
            hints.push(format!("The project's Python packages are in `{venv}`. To use them, run `{venv}/bin/python`."));
        }
        let complaints = output
            .lines()
            .zip(lowered.lines())
            .filter(|(_, lowered)| says(lowered, &NO_FILE));
        let mut words = complaints.flat_map(|(line, _)| {
            line.split(|c: char| c.is_whitespace() || ":'\"`,()‘’".contains(c))
        });
        if let Some(path) = words.find(|word| word.len() < 300 && self.is_hidden(word)) {
            hints.push(format!(
                "`{path}` is hidden, like all credentials and most of what is outside the workspace. The setting \
                 `{block}.read` grants a path."
            ));
        }
        for (path, aside) in self
            .set_aside
            .iter()
            .filter(|(_, aside)| aside.symlink_metadata().is_ok())
        {
            let [path, aside] =
                [path, aside].map(|path| path.strip_prefix(&self.root).unwrap_or(path).display());
            hints.push(format!(
                "Commands may not create `{path}`, so it is now `{aside}`. The setting `{block}.write` grants a path."
            ));
        }
        hints
    }

    /// It does not look at the disk, which would tell the model what exists there.
    fn is_hidden(&self, word: &str) -> bool {
        let mut path = PathBuf::new();
        for part in self.root.join(word).components() {
            if part == Component::ParentDir {
                _ = path.pop()
            } else {
                path.push(part)
            }
        }
        let path = self.on_machine(path);
        let is_path = !word.is_empty() && path != Path::new("/") && !word.starts_with("//");
        is_path && matches!(self.view.at(&path), Some(Mount::Empty | Mount::HiddenFile))
    }
}
