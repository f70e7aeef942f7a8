//! Finds what git holds of a folder's secrets: its own settings, and the credential files and ignored files that were
//! ever committed. Each commit is searched once.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use super::{MAX_FILE_BYTES, Store};
use crate::{
    Folder,
    folder::{ignored::Ignored, stamp::Stamp},
    git, is_credential,
};

const MAX_COMMITS: &str = "--max-count=50000";
/// How many versions of files are read in one search, those of credential files first.
const MAX_VERSIONS: usize = 2000;

#[derive(Default)]
pub(super) struct History {
    /// The nearest `.git`, as it was when the repository was looked for.
    found_by: Option<PathBuf>,
    /// The folder's path from the repository's root.
    prefix: String,
    /// The files and directories of which one changes when commits are added.
    indicators: Vec<(PathBuf, Stamp)>,
    settings: Vec<(PathBuf, Stamp)>,
}

impl History {
    /// Learns from each such file that is new. The file `searched` names the commits whose history has been searched.
    pub(super) fn changed(
        &mut self,
        folder: &Folder,
        searched: &Path,
        store: &mut Store,
    ) -> io::Result<()> {
        let root = folder.root();
        let nearest = root
            .ancestors()
            .map(|above| above.join(".git"))
            .find(|git| git.exists());
        if nearest != self.found_by {
            *self = Self {
                found_by: nearest,
                ..Self::locate(root)?
            };
        }
        for (file, stamp) in &mut self.settings {
            if stamp.renew(file)
                && file
                    .metadata()
                    .is_ok_and(|found| found.is_file() && found.len() <= MAX_FILE_BYTES)
            {
                store.learn("config", &fs::read(file).unwrap_or_default())?;
            }
        }
        if !self
            .indicators
            .iter_mut()
            .fold(false, |any, (path, stamp)| stamp.renew(path) | any)
        {
            return Ok(());
        }
        let tips = io::read_to_string(git(
            root,
            &["rev-parse", "--revs-only", "--all", "HEAD"],
            "",
        )?)?;
        let old_tips = fs::read_to_string(searched).unwrap_or_default();
        let excluded: String = old_tips.lines().map(|tip| format!("^{tip}\n")).collect();
        read_versions(root, &self.versions(folder, &excluded)?, store)?;
        if tips == old_tips {
            Ok(())
        } else {
            fs::write(searched, tips)
        }
    }

    fn locate(root: &Path) -> io::Result<Self> {
        let mut answer = Vec::new();
        git(
            root,
            &[
                "rev-parse",
                "--git-dir",
                "--git-common-dir",
                "--show-prefix",
            ],
            "",
        )?
        .read_to_end(&mut answer)?;
        let answer = String::from_utf8_lossy(&answer);
        let [own, shared, prefix] = answer.lines().collect::<Vec<_>>()[..] else {
            return Ok(Self::default());
        };
        let watch =
            |directory: &str, name: &str| (root.join(directory).join(name), Stamp::default());
        let indicators = [
            "",
            "FETCH_HEAD",
            "logs/HEAD",
            "logs/refs/stash",
            "refs/heads",
            "refs/tags",
            "objects/pack",
        ];
        Ok(Self {
            found_by: None,
            prefix: prefix.into(),
            indicators: indicators
                .iter()
                .flat_map(|name| [watch(own, name), watch(shared, name)])
                .collect(),
            settings: vec![watch(shared, "config"), watch(own, "config.worktree")],
        })
    }

    /// The object name and path of each version that is worth reading, in the commits that are not `excluded`.
    fn versions(&self, folder: &Folder, excluded: &str) -> io::Result<Vec<(String, String)>> {
        let form =
            "log --format= --raw -z -c --root --no-abbrev --no-renames --no-ext-diff --no-textconv";
        let commits = [
            MAX_COMMITS,
            "--ignore-missing",
            "--all",
            "--reflog",
            "--stdin",
        ];
        let log = git(
            folder.root(),
            &form.split(' ').chain(commits).collect::<Vec<_>>(),
            excluded,
        )?;
        let mut fields = log
            .split(0)
            .map_while(Result::ok)
            .map(|field| String::from_utf8_lossy(&field).into_owned());
        let mut ignored = Ignored::default();
        let mut is_ignored =
            |path: &str| ignored.matches(folder.root(), path, false) && folder.counts_file(path);
        let mut wanted = HashMap::new();
        let mut seen = HashSet::new();
        let mut versions = Vec::new();
        // An entry is its modes, object names and status, and then its path.
        while let Some(entry) = fields.find(|field| field.trim_start().starts_with(':')) {
            let Some(path) = fields.next() else { break };
            let is_wanted = || {
                is_credential(&path) || path.strip_prefix(&self.prefix).is_some_and(&mut is_ignored)
            };
            if *wanted.entry(path.clone()).or_insert_with(is_wanted) {
                let objects = entry
                    .split(' ')
                    .filter(|word| word.len() >= 40 && word.contains(|c| c != '0'));
                let new = objects.filter(|object| seen.insert((*object).to_owned()));
                versions.extend(new.map(|object| (object.to_owned(), path.clone())));
            }
        }
        versions.sort_by_cached_key(|(_, path)| !is_credential(path));
        versions.truncate(MAX_VERSIONS);
        Ok(versions)
    }
}

fn read_versions(root: &Path, versions: &[(String, String)], store: &mut Store) -> io::Result<()> {
    if versions.is_empty() {
        return Ok(());
    }
    // Git gives back the rest of each line, which is the version's number.
    let all: String = versions
        .iter()
        .enumerate()
        .map(|(number, (object, _))| format!("{object} {number}\n"))
        .collect();
    let sizes = io::read_to_string(git(
        root,
        &[
            "cat-file",
            "--batch-check=%(objectsize) %(objectname) %(rest)",
        ],
        &all,
    )?)?;
    let sized = sizes.lines().filter_map(|line| line.split_once(' '));
    let small =
        sized.filter(|(size, _)| size.parse().is_ok_and(|size: u64| size <= MAX_FILE_BYTES));
    let small: String = small.flat_map(|(_, version)| [version, "\n"]).collect();
    let mut contents = git(root, &["cat-file", "--batch=%(objectsize) %(rest)"], &small)?;
    loop {
        let mut header = String::new();
        contents.read_line(&mut header)?;
        let numbers: Vec<usize> = header
            .split_whitespace()
            .map_while(|word| word.parse().ok())
            .collect();
        let [size, number] = numbers[..] else {
            return Ok(());
        };
        let mut bytes = Vec::new();
        contents
            .by_ref()
            .take(size as u64 + 1)
            .read_to_end(&mut bytes)?;
        if let Some((_, path)) = versions.get(number) {
            store.learn(path, &bytes)?;
        }
    }
}

/// If git is not installed or refuses the repository, no command can show the history either.
fn git(root: &Path, args: &[&str], input: &str) -> io::Result<BufReader<File>> {
    git::output(
        git::command(root, &[&["-c", "diff.relative=false"], args].concat())?,
        input,
    )
}
