//! Reads and changes an index entry by entry, through git. A command's index file is never copied to the repository:
//! it could name `.git/hooks/pre-commit`, or claim that a changed file is clean.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io,
    path::Path,
};

use harness_core::workspace::Change;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::{
    dir::Dir,
    refs::Lock,
    repository::{Git, Repository, terminated},
};
use crate::folder::{checksum, directory_of, os_path, parents};

pub(super) const SUBMODULE: &str = "160000";
/// The flags of an entry that outlast a change to it, as `ls-files --debug` shows them.
const ASSUME_UNCHANGED: u32 = 0x8000;
const INTENT_TO_ADD: u32 = 0x2000_0000;
const SKIP_WORKTREE: u32 = 0x4000_0000;
const MARKS: u32 = ASSUME_UNCHANGED | SKIP_WORKTREE;

/// The paths of a work tree that a command does not see as they are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unseen {
    /// The workspace's path, if it is only a part of the work tree.
    pub(crate) all_but: Option<String>,
    /// The files and directories that the sandbox hides.
    pub(crate) hidden: BTreeSet<String>,
}

impl Unseen {
    pub(super) fn contains(&self, path: &str) -> bool {
        let mut above = parents(path).chain([path]);
        self.all_but
            .as_ref()
            .is_some_and(|part| !Path::new(path).starts_with(part))
            || above.any(|above| self.hidden.contains(above))
    }
}

/// One version of a path. A path with a conflict has several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) mode: String,
    pub(super) object: String,
    stage: String,
    flags: u32,
}

pub(super) type Entries = BTreeMap<String, Vec<Entry>>;

/// What happens to one path of the index.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Restaged {
    pub(super) path: String,
    pub(super) before: Vec<Entry>,
    pub(super) after: Vec<Entry>,
}

/// A scratch copy of an index, which no command can change while git reads it.
pub(super) struct Index<'a> {
    repository: &'a Repository,
    scratch: TempDir,
}

impl<'a> Index<'a> {
    pub(super) fn copy(repository: &'a Repository, from: &Dir) -> io::Result<Self> {
        let scratch = tempfile::tempdir()?;
        if let Some(file) = from.file(&repository.index())? {
            // Git distrusts the entries that are as new as the index, so its time must stay.
            let modified = file.metadata()?.modified()?;
            let bytes = from.read(&repository.index())?.unwrap_or_default();
            Dir::open(scratch.path())?.write("index", &bytes, Some(modified))?;
        }
        Ok(Self {
            repository,
            scratch,
        })
    }

    fn git(&self, args: &[&str]) -> io::Result<Git> {
        let args = [&["-c", "core.splitIndex=false"], args].concat();
        let git = self.repository.git(&args)?;
        Ok(git.env("GIT_INDEX_FILE", &self.scratch.path().join("index")))
    }

    /// Runs git in a work tree that holds only the `empty` files, so that it has no file to give to a filter.
    fn edit(&self, args: &[&str], input: &str, empty: &[&str]) -> io::Result<()> {
        if input.is_empty() {
            return Ok(());
        }
        let tree = tempfile::tempdir_in(&self.scratch)?;
        for path in empty {
            let path = tree.path().join(os_path(path));
            fs::create_dir_all(directory_of(&path))?;
            fs::write(path, "")?;
        }
        let index = self.scratch.path().join("index");
        let modified = index.metadata().and_then(|file| file.modified());
        let mut git = self.git(args)?.env("GIT_WORK_TREE", tree.path());
        git.0.current_dir(&tree);
        git.run(input)?;
        modified.map_or(Ok(()), |time| File::open(index)?.set_modified(time))
    }

    fn flag<'p>(&self, option: &str, paths: impl Iterator<Item = &'p str>) -> io::Result<()> {
        let paths = terminated(paths, '\0');
        self.edit(&["update-index", option, "-z", "--stdin"], &paths, &[])
    }

    pub(super) fn entries(&self) -> io::Result<Entries> {
        let listing = self
            .git(&["ls-files", "--stage", "--debug", "-z"])?
            .run("")?;
        let mut entries = Entries::new();
        let mut rest = &*listing;
        while !rest.is_empty() {
            let (path, entry, after) =
                parse(rest).ok_or_else(|| io::Error::other("git lists the index in a new way"))?;
            entries.entry(path.into()).or_default().push(entry);
            rest = after;
        }
        Ok(entries)
    }

    /// The paths in which it differs from `commit`.
    pub(super) fn staged(&self, commit: Option<&String>) -> io::Result<BTreeSet<String>> {
        let args = "diff-index --cached --name-only -z --no-renames --ignore-submodules=none";
        let args: Vec<_> = match commit {
            Some(commit) => args.split(' ').chain([&**commit, "--"]).collect(),
            None => vec!["ls-files", "-z"],
        };
        let listing = self.git(&args)?.run("")?;
        Ok(listing.split_terminator('\0').map(String::from).collect())
    }

    /// Has git take the unseen files for unchanged. Otherwise it would commit them as deleted, or fail on them.
    pub(super) fn mark(&self, unseen: &Unseen) -> io::Result<()> {
        if *unseen == Unseen::default() {
            return Ok(());
        }
        let listing = self.git(&["ls-files", "--stage", "-z"])?.run("")?;
        let merged = listing
            .split_terminator('\0')
            .filter_map(|entry| entry.split_once('\t'))
            .filter(|(about, _)| about.ends_with(" 0"));
        let paths = merged
            .map(|(_, path)| path)
            .filter(|path| unseen.contains(path));
        self.flag("--skip-worktree", paths)
    }

    pub(super) fn save(&self, to: &Dir) -> io::Result<()> {
        let scratch = Dir::open(self.scratch.path())?;
        let Some(file) = scratch.file("index")? else {
            return to.remove(&self.repository.index());
        };
        let bytes = scratch.read("index")?.unwrap_or_default();
        to.write(
            &self.repository.index(),
            &bytes,
            Some(file.metadata()?.modified()?),
        )
    }

    fn restage(&self, changes: &[&Restaged]) -> io::Result<()> {
        let mut lines = Vec::new();
        for Restaged { path, before, .. } in changes {
            lines.extend(
                before
                    .first()
                    .map(|old| format!("0 {}\t{path}", old.object)),
            );
        }
        let entries = || {
            let of = |change: &&'_ Restaged| change.after.clone();
            let all = changes
                .iter()
                .map(move |change| (&*change.path, of(change)));
            all.flat_map(|(path, entries)| entries.into_iter().map(move |entry| (path, entry)))
        };
        for (path, entry) in entries().filter(|(_, entry)| entry.flags & INTENT_TO_ADD == 0) {
            let Entry {
                mode,
                object,
                stage,
                ..
            } = entry;
            lines.push(format!("{mode} {object} {stage}\t{path}"));
        }
        let lines = terminated(lines, '\0');
        self.edit(&["update-index", "-z", "--index-info"], &lines, &[])?;
        let with = |flag: u32| {
            entries()
                .filter(move |(_, entry)| entry.flags & flag != 0)
                .map(|(path, _)| path)
        };
        let intended: Vec<_> = with(INTENT_TO_ADD).collect();
        let add = "--literal-pathspecs add --intent-to-add --force --pathspec-from-file=- --pathspec-file-nul";
        let add: Vec<_> = add.split(' ').collect();
        self.edit(&add, &terminated(&intended, '\0'), &intended)?;
        self.flag("--skip-worktree", with(SKIP_WORKTREE))?;
        self.flag("--assume-unchanged", with(ASSUME_UNCHANGED))
    }

    /// Notes which files match their entries. `git merge --abort` refuses an index that does not say.
    fn refresh(&self) -> io::Result<()> {
        let keys = self
            .repository
            .git(&["config", "--list", "--name-only", "-z"])?
            .run("")?;
        // A filter can be a script in the work tree.
        let no_filters: Vec<_> = keys
            .split('\0')
            .filter(|key| key.starts_with("filter."))
            .map(|key| (key.to_owned(), ""))
            .collect();
        let refresh = [
            "update-index",
            "-q",
            "--unmerged",
            "--ignore-submodules",
            "--refresh",
        ];
        self.git(&refresh)?.set(&no_filters).run("").map(drop)
    }
}

/// The first entry of a listing, and the rest of it.
fn parse(listing: &str) -> Option<(&str, Entry, &str)> {
    let (line, rest) = listing.split_once('\0')?;
    let (about, path) = line.split_once('\t')?;
    let (flags, rest) = rest.split_once("flags: ")?.1.split_once('\n')?;
    let mut about = about.split(' ').map(String::from);
    let entry = Entry {
        mode: about.next()?,
        object: about.next()?,
        stage: about.next()?,
        flags: u32::from_str_radix(flags, 16).ok()? & (MARKS | INTENT_TO_ADD),
    };
    Some((path, entry, rest))
}

/// How a command's index differs from the one that it was given. The marks in `after` are those of `before`, since
/// only a person may tell their git to overlook a file.
pub(super) fn differences(before: &Entries, after: &Entries) -> Vec<Restaged> {
    let paths: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let difference = |path: &String| {
        let before = before.get(path).map_or(&[][..], Vec::as_slice);
        let mut after = after.get(path).cloned().unwrap_or_default();
        let marks = before.first().map_or(0, |entry| entry.flags & MARKS);
        for entry in &mut after {
            entry.flags = entry.flags & !MARKS | if entry.stage == "0" { marks } else { 0 };
        }
        (before != after).then(|| Restaged {
            path: path.clone(),
            before: before.into(),
            after,
        })
    };
    paths.into_iter().filter_map(difference).collect()
}

/// Whether git in the sandbox would still overlook every unseen file.
pub(super) fn is_marked(entries: &Entries, unseen: &Unseen) -> bool {
    let is_marked = |entry: &Entry| entry.stage != "0" || entry.flags & SKIP_WORKTREE != 0;
    let mut entries = entries.iter();
    entries.all(|(path, entries)| entries.iter().all(is_marked) || !unseen.contains(path))
}

/// A line for the receipt, in which each version is a digest of all the entries.
pub(super) fn summary(before: &Entries, changes: &[Restaged]) -> io::Result<Change> {
    let digest = |entries: &Entries| {
        io::Result::Ok(Some(format!(
            "{:.7}",
            checksum(&serde_json::to_vec(entries)?)
        )))
    };
    let mut after = before.clone();
    for change in changes {
        after.insert(change.path.clone(), change.after.clone());
    }
    after.retain(|_, entries| !entries.is_empty());
    Ok(Change {
        path: "index".into(),
        before: digest(before)?,
        after: digest(&after)?,
    })
}

/// Makes these changes to the repository's index, except to paths that someone else has staged since.
pub(super) fn apply(repository: &Repository, changes: &[Restaged]) -> io::Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let lock = Lock::take(&repository.common, &repository.index())?;
    let index = Index::copy(repository, &Dir::open(&repository.common)?)?;
    let current = index.entries()?;
    let is_due = |change: &&Restaged| {
        current.get(&change.path).map_or(&[][..], Vec::as_slice) == change.before
    };
    let due: Vec<_> = changes.iter().filter(is_due).collect();
    if due.is_empty() {
        return Ok(());
    }
    index.restage(&due)?;
    index.refresh()?;
    let path = index.scratch.path().join("index");
    lock.commit(&fs::read(&path)?, Some(&File::open(&path)?))
}
