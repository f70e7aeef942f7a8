//! The settings of a private git directory: the repository's without its credentials, and a few of the user's own.

use std::{
    collections::BTreeMap,
    env, fs, io,
    path::{Path, PathBuf},
};

use super::{
    dir::{Dir, bytes_of, text_of},
    index::Unseen,
    repository::Repository,
};
use crate::folder::os_path;

/// The user's settings that decide what a commit holds, and whose it is. The rest may name programs or secrets.
const INHERITED: &str = "user.name user.email author.name author.email committer.name committer.email core.autocrlf \
    core.eol core.safecrlf core.whitespace merge.ff merge.conflictstyle rebase.autostash rebase.autosquash \
    filter.lfs.clean filter.lfs.smudge filter.lfs.process filter.lfs.required";
const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "author.name"),
    ("GIT_AUTHOR_EMAIL", "author.email"),
    ("GIT_COMMITTER_NAME", "committer.name"),
    ("GIT_COMMITTER_EMAIL", "committer.email"),
];
/// The sandbox has no keys, no editor and no daemon, and upkeep is for the real repository.
const OVERRIDES: &str = "[commit]\ngpgSign = false\n[tag]\ngpgSign = false\nforceSignAnnotated = false\n\
    [gc]\nauto = 0\n[maintenance]\nauto = false\n[core]\neditor = true\nfsmonitor = false\nsplitIndex = false\n\
    [sparse]\nexpectFilesOutsideOfPatterns = true\n";

/// Takes tokens and passwords out of a file of settings.
pub(crate) type Scrub = fn(&[u8]) -> Vec<u8>;

/// Writes `config` and `info/exclude` into `private`. Returns the paths from which the user's git reads more settings,
/// or runs hooks.
pub(super) fn write(
    repository: &Repository,
    unseen: &Unseen,
    private: &Dir,
    scrub: Scrub,
) -> io::Result<Vec<PathBuf>> {
    let listing = repository
        .git(&["config", "--list", "--show-origin", "-z"])?
        .run("")?;
    let fields: Vec<_> = listing.split_terminator('\0').collect();
    let mut values = BTreeMap::new();
    let mut trusted = Vec::new();
    for [origin, entry] in fields.as_chunks().0 {
        // The others are the harness's own.
        if let Some(file) = origin.strip_prefix("file:") {
            let file = repository.root.join(os_path(file));
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            if key.starts_with("include") && key.ends_with(".path") {
                trusted.extend(file.parent().map(|directory| expand(value, directory)));
            }
            values.insert(key, value.to_owned());
        }
    }
    let hooks = values.get("core.hookspath");
    let hooks = hooks.map_or_else(
        || repository.common.join("hooks"),
        |path| expand(path, &repository.root),
    );
    let links = fs::read_dir(&hooks)
        .into_iter()
        .flatten()
        .flatten()
        .map(|hook| hook.path());
    trusted.extend(
        links
            .filter(|hook| hook.is_symlink())
            .filter_map(|hook| hook.canonicalize().ok()),
    );
    // Each of Husky's hooks runs the script of its name in the directory above.
    trusted.extend(
        hooks
            .parent()
            .filter(|_| hooks.ends_with(".husky/_"))
            .map(PathBuf::from),
    );
    trusted.push(hooks);
    for (variable, key) in IDENTITY {
        values.extend(env::var(variable).ok().map(|value| (key, value)));
    }
    if !(values.contains_key("user.name") && values.contains_key("user.email")) {
        let (name, email) = guessed_identity(repository)?;
        values.entry("user.name").or_insert(name);
        values.entry("user.email").or_insert(email);
    }
    let inherited = INHERITED
        .split(' ')
        .filter_map(|key| Some(entry(key, values.get(key)?)));
    private.write(
        "config.user",
        &bytes_of(&inherited.collect::<String>()),
        None,
    )?;
    private.write("config.sandbox", OVERRIDES.as_bytes(), None)?;
    let own = scrub(&fs::read(repository.common.join("config")).unwrap_or_default());
    let first = &b"[include]\n\tpath = config.user\n"[..];
    let last = &b"\n[include]\n\tpath = config.sandbox\n"[..];
    private.write("config", &[first, &own, last].concat(), None)?;

    let mut excluded = String::new();
    let of_user = match values.get("core.excludesfile") {
        Some(path) => expand(path, &repository.root),
        None => env::var_os("XDG_CONFIG_HOME")
            .map_or_else(|| expand("~/.config", &repository.root), PathBuf::from)
            .join("git/ignore"),
    };
    // A command could turn a file in the workspace into a link to any other.
    let of_user = Some(of_user).filter(|path| !path.starts_with(&repository.workspace));
    for file in of_user
        .into_iter()
        .chain([repository.common.join("info/exclude")])
    {
        excluded += &text_of(&fs::read(file).unwrap_or_default());
        excluded.push('\n');
    }
    // These are the harness's, and `git stash -u` or `git clean` would fail on them.
    excluded += ".harness/\nharness.yaml\nharness.yml\n/task.yaml\n";
    excluded.extend(unseen.hidden.iter().map(|path| literal_pattern(path)));
    private.write("info/exclude", &bytes_of(&excluded), None)?;
    Ok(trusted)
}

/// The name and address that the user's git would make up. Where it would refuse, a model would invent its own.
fn guessed_identity(repository: &Repository) -> io::Result<(String, String)> {
    let guess = repository.git(&["var", "GIT_COMMITTER_IDENT"])?.run("");
    let guess = guess.unwrap_or_default();
    let parts = guess
        .split_once('>')
        .and_then(|(it, _)| it.split_once(" <"));
    let (name, email) = parts.unwrap_or(("harness", "harness@localhost"));
    Ok((name.into(), email.into()))
}

fn expand(path: &str, from: &Path) -> PathBuf {
    from.join(harness_core::document::expand_home(Path::new(&os_path(
        path,
    ))))
}

fn entry(key: &str, value: &str) -> String {
    let (section, name) = key.rsplit_once('.').unwrap_or_default();
    let section = match section.split_once('.') {
        Some((section, subsection)) => format!("{section} \"{subsection}\""),
        None => section.into(),
    };
    let value = value
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n");
    format!("[{section}]\n\t{name} = \"{value}\"\n")
}

fn literal_pattern(path: &str) -> String {
    let escape = |c: char| match c {
        '\n' | '\r' => "?".into(),
        '*' | '?' | '[' | '\\' | ' ' => format!("\\{c}"),
        _ => c.to_string(),
    };
    format!("/{}\n", path.chars().map(escape).collect::<String>())
}
