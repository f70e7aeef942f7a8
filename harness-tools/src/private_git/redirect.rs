//! Where a sandbox cannot show a private directory at `.git`, the directory lies in the run's `/tmp`, and a script named
//! `git` leads there. `GIT_DIR` for the whole command would also capture the repositories that a project's tests make.

use std::{fs::Permissions, io, os::unix::fs::PermissionsExt, path::Path};

use super::{
    dir::{Dir, bytes_of},
    mirror::Mirror,
};
use crate::{folder::path_text, quoting::quote};

/// `{repositories}` stands for the arms of a `case`, each of which prints a private directory and its work tree.
const SCRIPT: &str = r#"#!/bin/sh
bin=${0%/git}
locate() {
  while [ $# -gt 0 ]; do
    case $1 in
      -C) cd -- "${2:-.}" && shift || return ;;
      -c | --config-env | --namespace) shift ;;
      --git-dir* | --work-tree* | --bare | init | clone) return ;;
      -*) ;;
      *) break ;;
    esac
    shift
  done
  cd -P . || return
  while :; do
    case $PWD in
{repositories}    esac
    [ ! -e .git ] && [ "$PWD" != / ] && cd .. || return
  done
}
found=$(CDPATH=; locate "$@" 2>/dev/null)
if [ -n "$found" ] && [ -z "$GIT_DIR" ]; then
  export GIT_DIR="${bin%/bin}/${found%%:*}" GIT_WORK_TREE="${found#*:}"
fi
IFS=:
set -f
for directory in $PATH; do
  [ "$directory" != "$bin" ] && [ -f "$directory/git" ] && [ -x "$directory/git" ] && exec "$directory/git" "$@"
done
echo 'git: command not found' >&2
exit 127
"#;

/// The directory in the run's `/tmp` that holds the private directories of `home`.
pub(super) fn directory(home: &Path) -> String {
    format!(".git-{}", path_text(home.file_name().unwrap_or_default()))
}

/// The directory in the run's `/tmp` to put first on `PATH`.
pub(super) fn programs(home: &Path) -> String {
    format!("{}/bin", directory(home))
}

pub(super) fn is_installed(tmp: &Path, home: &Path) -> bool {
    tmp.join(programs(home)).join("git").exists()
}

pub(super) fn install(tmp: &Path, home: &Path, mirrors: &[Mirror]) -> io::Result<()> {
    let quoted = |path: &Path| quote(&path_text(path.as_os_str()));
    let mut arms = String::new();
    for mirror in mirrors {
        let repository = &mirror.repository;
        let own = format!("{}/{}", mirror.name(), repository.own);
        // A wrapper may not show the objects of a worktree or a monorepo.
        arms += &format!(
            "      {}) [ -d {} ] && printf %s:%s {} \"$PWD\"; return ;;\n",
            quoted(&repository.root),
            quoted(&repository.common.join("objects")),
            quote(own.trim_end_matches('/')),
        );
    }
    let bin = Dir::open(tmp)?.inner(&programs(home), true)?;
    bin.write(
        "git",
        &bytes_of(&SCRIPT.replace("{repositories}", &arms)),
        None,
    )?;
    let script = bin.file("git")?.ok_or(io::ErrorKind::NotFound)?;
    script.set_permissions(Permissions::from_mode(0o755))
}
