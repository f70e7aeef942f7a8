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
    folder::{git, os_path, path_text},
    private_git::{Places, PrivateGit, Purpose, Repository, Unseen},
};

/// Who runs a command, and where.
pub(super) struct Setting<'a> {
    pub(super) grants: &'a Grants,
    pub(super) root: &'a Path,
    /// The workspace, if the root is a copy of it.
    pub(super) alias: Option<&'a Path>,
    pub(super) cx: Option<&'a Context>,
}

impl Setting<'_> {
    /// Shows the private directories. Where there can be none, the real ones stay read-only, and `reasons` says why.
    pub(super) fn show(
        &self,
        view: &mut View,
        set_aside: &mut Vec<(PathBuf, PathBuf)>,
        reasons: &mut Vec<(PathBuf, String)>,
    ) -> io::Result<()> {
        match self.open(view) {
            Ok(Some((purpose, places))) => return self.mount(purpose, places, view, set_aside),
            Ok(None) => {}
            Err(why) => reasons.push((
                ".git".into(),
                format!("Git can only read here, since {why}."),
            )),
        }
        mark_hidden_files_unchanged(view, self.root)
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
        let dot_git = workspace.join(".git");
        let is_protected = self
            .grants
            .settings
            .protect
            .iter()
            .any(|path| workspace.join(path).starts_with(&dot_git));
        let purpose = match self.alias {
            _ if !self.grants.is_models || self.grants.setting_up || is_protected => {
                Purpose::Reading
            }
            Some(_) => Purpose::DryRun,
            None => Purpose::Work,
        };
        let private = PrivateGit::of(workspace, purpose, cx);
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
        for (real, mount) in private.chain(links) {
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
            if let Some(source) = source.canonicalize().ok().filter(|source| source.is_dir()) {
                view.set(self.in_root(&path), Mount::BindRead(source));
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

/// The paths below `root` that a command cannot see, relative to it.
fn hidden_paths<'a>(view: &'a View, root: &'a Path) -> impl Iterator<Item = &'a Path> {
    view.mounts()
        .filter(|(_, mount)| matches!(mount, Mount::HiddenFile | Mount::Empty))
        .filter_map(move |(path, _)| path.strip_prefix(root).ok())
        .filter(|path| !path.ends_with(".harness"))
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
