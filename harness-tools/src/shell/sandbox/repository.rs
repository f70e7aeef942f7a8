//! Keeps git working inside the sandbox, by way of [private git directories](crate::private_git).

use std::{
    collections::HashSet,
    env, fs, io,
    path::{Path, PathBuf},
};

use harness_core::Context;

use super::{Grants, Mount, View, scrub::without_credentials};
use crate::{
    Folder,
    folder::{git, is_private, os_path, path_text},
    private_git::{Places, PrivateGit, Purpose, Repository, Unseen},
    run_tmp,
};

const REFUSALS: [&str; 4] = [
    "read-only file system",
    "operation not permitted",
    "permission denied",
    "insufficient permission",
];
const NOT_REDIRECTED: &str = "this sandbox lets it write only if it is started as plain `git`, and if any \
    `sandbox.wrapper` mounts `{tmp}` at /tmp";

/// Who runs a command, and where.
pub(super) struct Setting<'a> {
    pub(super) grants: &'a Grants,
    pub(super) root: &'a Path,
    /// The workspace, if the root is a copy of it.
    pub(super) alias: Option<&'a Path>,
    pub(super) cx: Option<&'a Context>,
    /// Whether the sandbox can show a directory at another path.
    pub(super) can_bind: bool,
}

/// How a command finds git.
#[derive(Default)]
pub(in crate::shell) struct GitAccess {
    /// The directory in the run's `/tmp` to put first on `PATH`, where nothing can be shown at `.git`.
    pub(in crate::shell) programs: Option<String>,
    /// Why a write to the real git directory would fail.
    why_read_only: Option<String>,
}

impl GitAccess {
    /// What to tell a model whose command has printed `lowered`, if git seems to have failed to write.
    pub(super) fn hint(&self, line: &str, lowered: &str, failed: bool) -> Option<String> {
        let why = self.why_read_only.as_ref()?;
        let is_refusal = |line: &str| {
            let has_path = line.contains(".git/") && !line.contains(".git/hooks");
            line.contains("could not write index")
                || (has_path && REFUSALS.iter().any(|sign| line.contains(sign)))
        };
        // Some versions of `git stash` fail without a word.
        let is_mute = failed && lowered.trim().is_empty() && line.contains("git stash");
        (is_mute || lowered.lines().any(is_refusal)).then(|| {
            format!(
                "Git can only read here, since {why}. To restore a file, run `git show HEAD:./FILE >FILE`. To see old \
                 code, run `git archive COMMIT | tar -xC DIRECTORY`. To branch or commit, call `git_branch` or \
                 `git_commit` if you have them, and otherwise leave that to a person."
            )
        })
    }
}

impl Setting<'_> {
    /// Shows the private directories. Where there can be none, the real ones stay read-only.
    pub(super) fn show(
        &self,
        view: &mut View,
        set_aside: &mut Vec<(PathBuf, PathBuf)>,
    ) -> io::Result<GitAccess> {
        let mut access = GitAccess::default();
        if self.grants.is_models && self.is_protected() {
            access.why_read_only = Some("`sandbox.protect` names `.git`".into());
        }
        match self.open(view) {
            Ok(Some((purpose, mut places))) => {
                access.programs = places.programs.take();
                if access.programs.is_some() {
                    access.why_read_only = Some(NOT_REDIRECTED.into());
                }
                self.mount(purpose, places, view, set_aside)?;
                return Ok(access);
            }
            Ok(None) => {}
            Err(why) => access.why_read_only = Some(why.to_string()),
        }
        if self.can_bind {
            mark_hidden_files_unchanged(view, self.root)?;
        }
        Ok(access)
    }

    fn is_protected(&self) -> bool {
        let workspace = self.workspace();
        let mut protected = self.grants.settings.protect.iter();
        protected.any(|path| workspace.join(path).starts_with(workspace.join(".git")))
    }

    fn workspace(&self) -> &Path {
        self.alias.unwrap_or(self.root)
    }

    /// Where to mount what the command must find at `path`.
    fn in_root(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(self.workspace()) {
            Ok(inside) => self.root.iter().chain(inside).collect(),
            Err(_) => path.into(),
        }
    }

    fn open(&self, view: &View) -> io::Result<Option<(Purpose, Places)>> {
        let workspace = self.workspace();
        let is_in_workspace = |cx: &&Context| {
            Folder::of(cx.workspace()).is_some_and(|own| own.real().root() == workspace)
        };
        let Some(cx) = self
            .cx
            .filter(is_in_workspace)
            .filter(|_| self.grants.sees_only.is_none())
        else {
            return Ok(None);
        };
        let purpose = match self.alias {
            _ if !self.grants.is_models || self.grants.setting_up || self.is_protected() => {
                Purpose::Reading
            }
            Some(_) => Purpose::DryRun,
            None => Purpose::Work,
        };
        let private = PrivateGit::of(workspace, purpose, cx);
        let private = match purpose {
            _ if self.can_bind => private,
            Purpose::Work => private.redirected_to(run_tmp::directory(cx)?),
            Purpose::DryRun | Purpose::Reading => return Ok(None),
        };
        let repositories = self.repositories(view, &private);
        // Whoever grants a part of a git directory means the real one.
        let is_granted = |repository: &Repository| {
            let mut writable = view.mounts().filter(|(_, mount)| **mount == Mount::Write);
            writable.any(|(path, _)| path.starts_with(&repository.common))
        };
        if repositories.is_empty() || repositories.iter().any(is_granted) {
            return Ok(None);
        }
        if !repositories.iter().all(Repository::has_plain_refs) {
            return Err(io::Error::other(
                "the repository keeps its refs in a reftable or behind links",
            ));
        }
        let with_unseen = |repository: Repository| {
            let unseen = self.unseen(view, &repository);
            (repository, unseen)
        };
        let wanted: Vec<_> = repositories.into_iter().map(with_unseen).collect();
        Ok(Some((purpose, private.open(&wanted, without_credentials)?)))
    }

    /// The workspace's repository, and then those inside it. Of several worktrees of one, only the first is listed.
    fn repositories(&self, view: &View, private: &PrivateGit) -> Vec<Repository> {
        let workspace = self.workspace();
        let top = workspace
            .ancestors()
            .find(|above| above.join(".git").exists());
        // A repository that only happens to lie above the workspace, such as one of dotfiles, is none of its business.
        let is_related = |repository: &Repository| {
            repository.root == workspace
                || (env::home_dir().is_none_or(|home| !home.starts_with(&repository.root))
                    && (private.knows(repository) || repository.tracks_workspace()))
        };
        let own = top
            .and_then(|top| Repository::at(top, workspace))
            .filter(is_related);
        let inner = view
            .mounts()
            .filter(|(path, mount)| {
                **mount == Mount::Read && path.ends_with(".git") && self.alias.is_none()
            })
            .filter_map(|(path, _)| path.parent())
            .filter(|root| root.starts_with(workspace) && view.at(root) == Some(&Mount::Write))
            .filter_map(|root| Repository::at(root, workspace));
        let mut seen = HashSet::new();
        let all = own.into_iter().chain(inner);
        all.filter(|repository| seen.insert(repository.common.clone()))
            .collect()
    }

    fn unseen(&self, view: &View, repository: &Repository) -> Unseen {
        let inside = |path: &Path| {
            Some(path_text(
                path.strip_prefix(&repository.root).ok()?.as_os_str(),
            ))
        };
        let within = hidden_paths(view, self.root).map(|path| self.workspace().join(path));
        let beside = hidden_paths(view, &repository.root)
            .map(|path| repository.root.join(path))
            .filter(|path| {
                !self.workspace().starts_with(path) && !path.starts_with(self.workspace())
            });
        let hidden = within.chain(beside);
        Unseen {
            all_but: inside(self.workspace()).filter(|part| !part.is_empty()),
            hidden: hidden.filter_map(|path| inside(&path)).collect(),
        }
    }

    fn mount(
        &self,
        purpose: Purpose,
        places: Places,
        view: &mut View,
        set_aside: &mut Vec<(PathBuf, PathBuf)>,
    ) -> io::Result<()> {
        for path in places.trusted.iter().filter(|_| purpose == Purpose::Work) {
            seal(path, self.root, view, set_aside)?;
        }
        let bind = match purpose {
            Purpose::Reading => Mount::BindRead,
            Purpose::Work | Purpose::DryRun => Mount::Bind,
        };
        let private = places
            .private
            .into_iter()
            .map(|(path, source)| (path, bind(source)));
        let links = places
            .links
            .into_iter()
            .map(|file| (file.clone(), Mount::BindRead(file)));
        for (real, mount) in private.chain(links).filter(|_| self.can_bind) {
            let path = self.in_root(&real);
            // A copy of the workspace has nothing to mount it on.
            if path != real && !path.exists() {
                if real.is_dir() {
                    fs::create_dir_all(&path)?
                } else {
                    fs::write(&path, "")?
                }
            }
            set_aside.retain(|(missing, _)| *missing != path);
            view.replace(&path, mount);
        }
        for (path, source) in places.read_only {
            match source.canonicalize().ok().filter(|source| source.is_dir()) {
                Some(source) if self.can_bind => {
                    view.set(self.in_root(&path), Mount::BindRead(source))
                }
                Some(source) => view.grant(&source, Mount::Read),
                None => {}
            }
        }
        for path in places
            .large_files
            .iter()
            .filter(|_| purpose == Purpose::Reading)
        {
            view.set(self.in_root(path), Mount::Scratch);
        }
        // The private directories may be the first thing in it.
        let state = self.root.join(".harness");
        if state.exists() {
            set_aside.retain(|(missing, _)| *missing != state);
            view.hide(&state);
        }
        Ok(())
    }
}

/// Keeps a command from changing or making a path in the workspace that the user's git would obey.
fn seal(
    path: &Path,
    root: &Path,
    view: &mut View,
    set_aside: &mut Vec<(PathBuf, PathBuf)>,
) -> io::Result<()> {
    let Some((present, real)) = path
        .ancestors()
        .find_map(|above| Some((above, above.canonicalize().ok()?)))
    else {
        return Ok(());
    };
    if !real.starts_with(root) || view.at(&real) != Some(&Mount::Write) {
        return Ok(());
    }
    match path
        .strip_prefix(present)
        .ok()
        .and_then(|rest| rest.iter().next())
    {
        Some(name) => {
            view.pin(&real);
            let missing = real.join(name);
            let aside = missing.with_added_extension(format!("refused-{:08x}", getrandom::u32()?));
            set_aside.push((missing, aside));
        }
        None if real != root => view.cover(&real, Mount::Read),
        None => {}
    }
    Ok(())
}

/// The paths below `root` that a command cannot see as they are, relative to it.
fn hidden_paths<'a>(view: &'a View, root: &'a Path) -> impl Iterator<Item = &'a Path> {
    view.mounts()
        .filter(|(_, mount)| matches!(mount, Mount::HiddenFile | Mount::Empty | Mount::Content(_)))
        .filter_map(move |(path, _)| path.strip_prefix(root).ok())
        .filter(|path| !is_private(&path_text(path.as_os_str())))
}

/// Shows the real git directory of a linked worktree or a submodule, read-only.
pub(super) fn show_main_repository(view: &mut View, root: &Path) {
    if let Some(Repository { common, .. }) =
        Repository::at(root, root).filter(|it| !it.common.starts_with(root))
    {
        view.grant(&common, Mount::Read);
        scrub_settings(view, &common);
    }
}

/// Leaves the tokens out of the settings in git's folder, those of its submodules and worktrees included.
pub(super) fn scrub_settings(view: &mut View, git: &Path) {
    let mut folders = vec![git.to_owned()];
    while let Some(folder) = folders.pop() {
        ["config", "config.worktree"]
            .iter()
            .for_each(|name| view.scrub(&folder.join(name)));
        // A submodule's name can have slashes, so other folders may lie on the way to its own.
        let is_repository = folder == git || folder.join("HEAD").is_file();
        let inside = fs::read_dir(&folder).into_iter().flatten().flatten();
        let inside = inside
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .map(|entry| entry.path());
        folders.extend(inside.filter(|path| {
            !is_repository || path.ends_with("modules") || path.ends_with("worktrees")
        }));
    }
}

/// Where there is no private directory, shows git an index in which hidden files count as unchanged. Otherwise `git diff` would fail on a hidden file,
/// and print every file of a hidden folder as deleted.
fn mark_hidden_files_unchanged(view: &mut View, root: &Path) -> io::Result<()> {
    let hidden: HashSet<_> = hidden_paths(view, root).collect();
    let Some(index) = Repository::at(root, root).map(|it| it.common.join(it.index())) else {
        return Ok(());
    };
    if hidden.is_empty() || view.at(&index) != Some(&Mount::Read) || !index.is_file() {
        return Ok(());
    }
    let mut input = Vec::new();
    for path in git::tracked(root).iter().map(|path| os_path(path)) {
        if Path::new(&path)
            .ancestors()
            .any(|above| hidden.contains(above))
        {
            input.extend(path.as_encoded_bytes().iter().chain(&[0]));
        }
    }
    if !input.is_empty() {
        let scratch = tempfile::tempdir()?;
        let copy = scratch.path().join("index");
        fs::copy(&index, &copy)?;
        let mut mark = git::command(
            root,
            &[
                "update-index",
                "--no-split-index",
                "--assume-unchanged",
                "-z",
                "--stdin",
            ],
        )?;
        // In the real work tree, git would run the filters of files that have just changed.
        mark.env("GIT_INDEX_FILE", &copy)
            .env("GIT_WORK_TREE", tempfile::tempdir_in(&scratch)?.keep());
        git::output(mark, input)?;
        view.cover(&index, Mount::Content(fs::read(copy)?));
    }
    Ok(())
}
