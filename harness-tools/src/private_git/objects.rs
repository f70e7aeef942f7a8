//! Brings a command's objects into the repository, and keeps those that a change would leave unreachable.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use sha2::{Digest, Sha256};

use super::{
    contents::Version,
    dir::Dir,
    index::SUBMODULE,
    refs::is_object_name,
    repository::{Repository, terminated},
};
use crate::folder::{create_private_dir, directory_of};

/// More new objects than this go into one pack.
const MAX_LOOSE_OBJECTS: usize = 1000;
/// A pack's header and checksum, with the longer kind of hash.
const EMPTY_PACK_BYTES: u64 = 44;

/// Moves the objects out of `private` by way of `incoming`, where no command can touch them. Git computes each name
/// anew, so a command cannot plant an object under another's name.
pub(super) fn import(repository: &Repository, private: &Dir, incoming: &Path) -> io::Result<()> {
    create_private_dir(incoming)?;
    let quarantine = Dir::open(incoming)?;
    let objects = private.inner("objects", false)?;
    let is_object = |path: &str| match path.split_once('/') {
        Some(("pack", name)) => {
            name.is_empty() || name.ends_with(".pack") || name.ends_with(".idx")
        }
        Some((start, name)) => {
            start.len() == 2 && (name.is_empty() || is_object_name(&path.replacen('/', "", 1)))
        }
        None => false,
    };
    for path in objects.list(&is_object)?.keys() {
        objects.move_to(path, &quarantine, path)?;
        if quarantine.file(path)?.is_none() {
            quarantine.remove(path)?;
        }
    }
    let there = |args| io::Result::Ok(repository.git(args)?.env("GIT_OBJECT_DIRECTORY", incoming));
    let list = [
        "cat-file",
        "--batch-all-objects",
        "--batch-check=%(objectname)",
    ];
    let mut names = there(&list)?.run("")?;
    if names.lines().count() > MAX_LOOSE_OBJECTS {
        // `git repack -a` copies the whole history.
        let found = repository
            .git(&["cat-file", "--batch-check"])?
            .run(&names)?;
        names = terminated(
            found
                .lines()
                .filter_map(|line| line.strip_suffix(" missing")),
            '\n',
        );
    }
    if !names.is_empty() {
        let pack = there(&["pack-objects", "-q", "--stdout", "--window=0"])?.run_to_file(&names)?;
        let unpack = match names.lines().count() {
            ..=MAX_LOOSE_OBJECTS => ["unpack-objects", "-q"],
            _ => ["index-pack", "--stdin"],
        };
        repository.git(&unpack)?.pipe(pack)?;
    }
    fs::remove_dir_all(incoming)?;
    import_large_files(repository, private)
}

/// Moves in the files of Git LFS that have the content that their names promise.
fn import_large_files(repository: &Repository, private: &Dir) -> io::Result<()> {
    let wanted = |path: &str| path == "lfs/" || path.starts_with("lfs/objects/");
    for path in private.list(&wanted)?.keys() {
        let name = path.rsplit('/').next().unwrap_or_default();
        if !is_object_name(name) {
            continue;
        }
        let place = format!("lfs/objects/{}/{}/{name}", &name[..2], &name[2..4]);
        let place = repository.common.join(place);
        if let Some(mut file) = private.file(path)?.filter(|_| !place.exists()) {
            fs::create_dir_all(directory_of(&place))?;
            let mut copy = tempfile::NamedTempFile::new_in(directory_of(&place))?;
            io::copy(&mut file, &mut copy)?;
            if sha256(copy.reopen()?)? != name {
                return Err(io::Error::other(format!(
                    "the LFS object {name:.12} is damaged"
                )));
            }
            copy.as_file()
                .set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
            copy.persist(place)?;
        }
        private.remove(path)?;
    }
    Ok(())
}

fn sha256(mut file: File) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer)? {
            0 => {
                return Ok(hasher
                    .finalize()
                    .iter()
                    .map(|byte| format!("{byte:02x}"))
                    .collect());
            }
            read => hasher.update(&buffer[..read]),
        }
    }
}

/// The commits that only `tips` lead to. It is an error if anything that they need is missing.
pub(super) fn new_commits(repository: &Repository, tips: &[String]) -> io::Result<Vec<String>> {
    if tips.is_empty() {
        return Ok(Vec::new());
    }
    let walk = ["rev-list", "--objects", "--stdin", "--not", "--all"];
    let objects = repository.git(&walk)?.run(&terminated(tips, '\n'))?;
    // Any other object has a name after it, if only an empty one.
    let commits = objects.lines().filter(|line| is_object_name(line));
    Ok(commits.map(String::from).collect())
}

/// The commits that `tips` lead to and that the repository has at most in its stash, each with its message.
pub(super) fn authored(
    repository: &Repository,
    tips: &[String],
) -> io::Result<Vec<(String, String)>> {
    if tips.is_empty() {
        return Ok(Vec::new());
    }
    let log = "log -z --no-notes --encoding=UTF-8 --format=%H%n%B --stdin --not --exclude=refs/stash --all";
    let log = repository.git(&log.split(' ').collect::<Vec<_>>())?;
    let listing = log.run(&terminated(tips, '\n'))?;
    let commits = listing.split('\0').filter_map(|it| it.split_once('\n'));
    Ok(commits
        .map(|(commit, message)| (commit.into(), message.trim().into()))
        .collect())
}

/// What these commits write, the paths that they delete, and those at which they add a submodule.
#[derive(Default)]
pub(super) struct Touched {
    pub(super) written: Vec<Version>,
    pub(super) deleted: Vec<String>,
    pub(super) submodules: Vec<String>,
}

pub(super) fn touched(repository: &Repository, commits: &[String]) -> io::Result<Touched> {
    let mut touched = Touched::default();
    if commits.is_empty() {
        return Ok(touched);
    }
    let args = "diff-tree --stdin -r -c -z --raw --no-abbrev --root --no-commit-id --no-renames --ignore-submodules=none";
    let args: Vec<_> = args.split(' ').collect();
    let listing = repository.git(&args)?.run(&terminated(commits, '\n'))?;
    let mut fields = listing.split('\0');
    // An entry has a colon and a mode for each parent, and then the commit's own mode.
    while let Some(entry) = fields.find(|field| field.starts_with(':')) {
        let path = fields.next().unwrap_or_default();
        let modes = entry.trim_start_matches(':');
        let mut modes: Vec<_> = modes
            .split(' ')
            .take(entry.len() - modes.len() + 1)
            .collect();
        match modes.pop() {
            Some("000000") => touched.deleted.push(path.into()),
            Some(SUBMODULE) if !modes.contains(&SUBMODULE) => touched.submodules.push(path.into()),
            Some(SUBMODULE) | None => {}
            Some(_) => {
                // The commit's own object comes last before the status.
                let object = entry.rsplit(' ').nth(1).unwrap_or_default();
                touched.written.push((path.into(), object.into()));
            }
        }
    }
    Ok(touched)
}

/// Saves what `old` leads to and `remaining` does not as the file `pack`, since the user's `git gc` may remove it.
pub(super) fn keep<'a>(
    repository: &Repository,
    old: &[String],
    remaining: impl Iterator<Item = &'a String>,
    pack: &Path,
) -> io::Result<()> {
    if old.is_empty() {
        return Ok(());
    }
    // A ref that is broken already must not keep others from changing.
    let all = terminated(remaining, '\n');
    let found = repository
        .git(&["cat-file", "--batch-check=%(objectname)"])?
        .run(&all)?;
    let remaining = found.lines().filter(|line| is_object_name(line));
    let revisions =
        terminated(old, '\n') + &terminated(remaining.map(|tip| format!("^{tip}")), '\n');
    let args = [
        "pack-objects",
        "-q",
        "--stdout",
        "--revs",
        "--missing=allow-any",
    ];
    let mut packed = repository.git(&args)?.run_to_file(&revisions)?;
    if packed.metadata()?.len() > EMPTY_PACK_BYTES {
        let mut file = tempfile::NamedTempFile::new_in(directory_of(pack))?;
        io::copy(&mut packed, &mut file)?;
        file.as_file().sync_data()?;
        file.persist(pack)?;
    }
    Ok(())
}

/// Brings back what was [kept](keep), if anything was.
pub(super) fn restore(repository: &Repository, pack: &Path) -> io::Result<()> {
    match File::open(pack) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        pack => repository
            .git(&["unpack-objects", "-q"])?
            .pipe(pack?)
            .map(drop),
    }
}
