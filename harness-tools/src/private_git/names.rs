//! What each file of a git directory is. A file that is not named here is neither copied nor imported.

use std::sync::LazyLock;

use regex::Regex;

pub(super) const STASH: &str = "refs/stash";
pub(super) const STASH_LOG: &str = "logs/refs/stash";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// `HEAD`, a loose ref, or `packed-refs`.
    Ref,
    Log,
    Index,
    /// Part of a merge, rebase or the like that is in progress.
    Operation,
    /// Git needs it, and a change to it stays private.
    Background,
    /// The same, and the private copy is made by [`settings`](super::settings).
    Settings,
}

const OPERATION_FILES: &str = "MERGE_HEAD MERGE_MODE MERGE_MSG MERGE_AUTOSTASH SQUASH_MSG CHERRY_PICK_HEAD \
    REVERT_HEAD REBASE_HEAD BISECT_START BISECT_LOG BISECT_TERMS BISECT_NAMES BISECT_HEAD BISECT_EXPECTED_REV \
    BISECT_ANCESTORS_OK BISECT_FIRST_PARENT";
const OPERATION_DIRECTORIES: &str = "rebase-merge rebase-apply sequencer";
const BACKGROUND_FILES: &str = "HEAD index gitdir commondir locked ORIG_HEAD FETCH_HEAD shallow info/attributes info/sparse-checkout";

/// The files in an operation's directory that hold only object names, branch names, counts, flags, messages or patches.
/// Among the others are a merge strategy and a signing key, with which git would start a program.
const PLAIN_OPERATION_FILES: &str = "head-name onto orig-head head abort-safety msgnum end next last interactive \
    message message-squash message-fixup current-fixups amend stopped-sha patch rewritten rewritten-list \
    rewritten-pending autostash quiet verbose signoff drop_redundant_commits keep_redundant_commits squash-onto \
    no-reschedule-failed-exec cdate_is_adate ignore_date update-refs refs-to-delete info msg final-commit \
    original-commit rebasing applying threeway sign utf8 keep messageid scissors quoted-cr dirtyindex";
/// Every instruction of a todo list but `exec`.
const PLAIN_INSTRUCTIONS: &str = "pick p revert reword r edit e squash s fixup f break b drop d label l reset t merge m update-ref u noop #";

fn is_in(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

/// What the file at `path` is to the work tree whose directory is `own`.
pub(super) fn kind(path: &str, own: &str) -> Option<Kind> {
    let in_worktree = path
        .strip_prefix("worktrees/")
        .and_then(|rest| Some(rest.split_once('/')?.1));
    let local = in_worktree.unwrap_or(path);
    let is_own = path.strip_prefix(own) == Some(local);
    let directory = local.split_once('/').map_or("", |(first, _)| first);
    let is_shared = in_worktree.is_none()
        && !["refs/bisect/", "refs/rewritten/", "refs/worktree/"]
            .iter()
            .any(|per_worktree| path.starts_with(per_worktree));
    Some(match local {
        _ if path.ends_with(".lock") => return None,
        "config" | "config.worktree" | "info/exclude" => Kind::Settings,
        "HEAD" if is_own => Kind::Ref,
        "index" if is_own => Kind::Index,
        "logs/HEAD" if is_own => Kind::Log,
        "packed-refs" if is_shared => Kind::Ref,
        _ if directory == "refs" && (is_shared || is_own) => Kind::Ref,
        _ if path.starts_with("logs/refs/") => Kind::Log,
        _ if is_own && is_in(OPERATION_FILES, local) => Kind::Operation,
        _ if is_own && is_in(OPERATION_DIRECTORIES, directory) => Kind::Operation,
        _ if is_in(BACKGROUND_FILES, local) || local.starts_with("sharedindex.") => {
            Kind::Background
        }
        _ => return None,
    })
}

/// Whether `path` has a [`kind`], or is a directory that can hold a file that has one.
pub(super) fn is_listed(path: &str, own: &str) -> bool {
    if !path.ends_with('/') {
        return kind(path, own).is_some();
    }
    let leads_to = |file: &str| kind(&format!("{path}{file}"), own).is_some();
    path == "worktrees/" || ["HEAD", "refs/stash", "exclude"].into_iter().any(leads_to)
}

/// The part of an operation's file with which git would start no program. `trusted` is the file as the user had it.
pub(super) fn inert(path: &str, text: &str, trusted: Option<&str>) -> Option<String> {
    // Git before 2.34 gives this file to a shell.
    static AUTHOR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\A(GIT_AUTHOR_(NAME|EMAIL|DATE)=('[^'\n]*'|\\['!])*\n?)*\z")
            .expect("the pattern is fixed")
    });
    let name = path.rsplit('/').next()?;
    let is_plain = |line: &&str| {
        let instruction = line.split_whitespace().next().unwrap_or("#");
        is_in(PLAIN_INSTRUCTIONS, instruction)
            || instruction.starts_with('#')
            || trusted.is_some_and(|trusted| trusted.lines().any(|own| own == line.trim_end()))
    };
    match name {
        _ if trusted == Some(text) => Some(text.into()),
        "git-rebase-todo" | "git-rebase-todo.backup" | "done" | "todo" => {
            Some(text.split_inclusive('\n').filter(is_plain).collect())
        }
        "author-script" => AUTHOR.is_match(text).then(|| text.into()),
        // Git needs these files, whose content becomes arguments.
        "apply-opt" | "BISECT_NAMES" => Some("\n".into()),
        _ if is_in(OPERATION_FILES, name) || is_in(PLAIN_OPERATION_FILES, name) => {
            Some(text.into())
        }
        _ if name.bytes().all(|byte| byte.is_ascii_digit()) => Some(text.into()),
        _ => trusted.map(String::from),
    }
}

/// What to call the operation that has these files.
pub(super) fn operation<'a>(paths: impl Iterator<Item = &'a String> + Clone) -> &'static str {
    let marks = [
        ("rebase-merge/", "rebase"),
        ("rebase-apply/", "rebase or am"),
        ("CHERRY_PICK_HEAD", "cherry-pick"),
        ("REVERT_HEAD", "revert"),
        ("BISECT_", "bisect"),
        ("MERGE_HEAD", "merge"),
    ];
    let is_there = |mark: &str| paths.clone().any(|path| path.contains(mark));
    let found = marks.into_iter().find(|(mark, _)| is_there(mark));
    found.map_or("finished", |(_, name)| name)
}
