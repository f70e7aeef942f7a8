//! Decides what one command may see and change.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod hints;
mod machine;
mod monorepo;
mod repository;
mod scrub;
mod survey;
mod versions;
mod view;

use std::{
    io,
    path::{Path, PathBuf},
};

use harness_core::{Actor, Context};
use machine::Machine;
use survey::Survey;
pub(super) use view::{Mount, View};

use super::{Grants, confinement::Mechanism, environment::Environment};
#[cfg(target_os = "linux")]
use super::{launch, limits::Limits, supervisor::broker::Peers};
use crate::{Folder, run_tmp};

#[derive(Default)]
pub(super) struct Sandbox {
    pub(super) mechanism: Mechanism,
    /// Whether an executor may start the command in another directory, as it may the probe.
    pub(super) may_lack_root: bool,
    pub(super) root: PathBuf,
    /// Where the root is seen as well, and where the command starts: the path of the workspace that it is a copy of.
    pub(super) alias: Option<PathBuf>,
    pub(super) view: View,
    pub(super) network: bool,
    /// The namespaces to enter, in place of new ones.
    #[cfg(target_os = "linux")]
    pub(super) shared: Option<launch::SharedNamespaces>,
    /// What stands in for those namespaces under Landlock.
    #[cfg(target_os = "linux")]
    pub(super) peers: Peers,
    #[cfg(target_os = "linux")]
    pub(super) limits: Limits,
    /// Whether standard output is a terminal, on which the command goes on by itself.
    pub(super) on_terminal: bool,
    /// Protected paths that do not exist, and so cannot be covered, and where each goes if the command makes it.
    pub(super) set_aside: Vec<(PathBuf, PathBuf)>,
    /// What the command cannot change, relative to the root.
    pub(super) frozen: Vec<PathBuf>,
    pub(super) git: repository::GitAccess,
    /// Why the rules close each path that they do.
    reasons: Vec<(PathBuf, String)>,
    /// The block of settings that grants more.
    block: &'static str,
}

impl Sandbox {
    /// It walks the workspace, so it blocks.
    pub(super) fn plan(
        grants: &Grants,
        mechanism: Mechanism,
        environment: &Environment,
        root: &Path,
        cx: Option<&Context>,
    ) -> io::Result<Self> {
        let settings = &grants.settings;
        let machine = Machine::new(environment);
        let real = root.canonicalize()?;
        let expand = |paths: &[PathBuf]| {
            paths
                .iter()
                .map(|path| machine.expand(path, &real))
                .collect::<Vec<_>>()
        };
        let read = expand(&settings.read);
        let mut write = expand(&settings.write);
        if grants.setting_up {
            machine.create_package_caches(&real, &grants.setup.run);
            write.extend(machine.packages());
        }
        let own = Folder::of(cx.and_then(Context::workspace));
        let is_own = own.as_ref().is_some_and(|own| own.root() == real);
        let original = own.as_ref().map(|own| own.real().root().to_owned());
        let inside = own.as_ref().and_then(|own| match own.origin() {
            _ if grants.is_in_copy => Some(Path::new("")),
            Some(_) => real.strip_prefix(own.root()).ok(),
            None => None,
        });
        let alias: Option<PathBuf> = original
            .as_ref()
            .zip(inside)
            .filter(|_| mechanism.can_bind())
            .map(|(original, inside)| original.join(inside).components().collect());
        // At worst the build is cold.
        let _ = match &own {
            Some(own) if grants.is_in_copy => own.warm(&real, alias.is_some()),
            Some(own) if inside.is_some() => own.real().warm(own.root(), alias.is_some()),
            _ => Ok(()),
        };
        let folder = own
            .filter(|_| is_own)
            .map_or_else(|| Folder::open(&real), Ok)?;
        let changeable = write.iter().filter_map(|path| path.canonicalize().ok());
        let mut view = View::new(
            changeable
                .chain([real.clone()])
                .chain(original.clone())
                .collect(),
        );
        machine.show(&mut view);
        if let Some(cx) = cx.filter(|_| grants.is_models) {
            view.set("/tmp", Mount::Bind(run_tmp::directory(cx)?));
        }
        view.grant(&std::path::absolute(root)?, Mount::Write);
        view.set(&real, Mount::Write);
        // Grants are applied twice: now, so that credentials inside them get hidden, and at the end, so that a grant that
        // names a hidden file reveals it.
        let grant = |view: &mut View| {
            read.iter().for_each(|path| view.grant(path, Mount::Read));
            write.iter().for_each(|path| view.grant(path, Mount::Write));
        };
        grant(&mut view);
        let seen_at = alias.as_ref().unwrap_or(&real);
        if !grants.setting_up && grants.sees_only.is_none() {
            monorepo::show(&mut view, seen_at, &real, machine.home(), cx)?;
        }
        versions::show(&mut view, seen_at, machine.home());

        let mut set_aside = Vec::new();
        for path in grants
            .protected()
            .map(|path| machine.expand(path, &real))
            .filter(|path| !write.contains(path))
        {
            let parent = path
                .parent()
                .filter(|parent| view.at(parent) == Some(&Mount::Write));
            if path.symlink_metadata().is_ok() {
                view.cover(&path, Mount::Read);
            } else if let Some(parent) =
                parent.filter(|parent| view.resolve(parent).as_deref() == Some(parent))
            {
                view.pin(parent);
                let aside = path.with_added_extension(format!("refused-{:08x}", getrandom::u32()?));
                set_aside.push((path, aside));
            }
        }
        let located = |(path, changes): &(PathBuf, bool)| {
            Some((view.resolve(&machine.expand(path, &real))?, *changes))
        };
        let seen = grants
            .sees_only
            .as_ref()
            .map(|paths| paths.iter().filter_map(located).collect::<Vec<_>>());
        // A check may change anything in a scratch copy.
        let freezes = is_own || cx.is_some_and(|cx| cx.actor() != Actor::Check);
        let survey = Survey::of(&folder, cx, freezes);
        survey.freeze(&mut view);
        if grants.seals_packages() {
            survey.seal_packages(&mut view);
        }
        survey.cover(&mut view);
        repository::show_main_repository(&mut view, &real);
        machine.hide_credentials(&mut view);
        grant(&mut view);
        let git = repository::Setting {
            grants,
            root: &real,
            alias: alias.as_deref(),
            cx,
            can_bind: mechanism.can_bind(),
        };
        let git = git.show(&mut view, &mut set_aside)?;
        if let Some(alias) = alias.as_deref() {
            view.reserve(alias);
        }
        view.close_paths_through(Path::new("/tmp"));
        let sealed = view
            .mounts()
            .filter(|(_, mount)| **mount != Mount::Write)
            .map(|(path, _)| path);
        let frozen = sealed.filter(|path| !write.iter().any(|granted| granted.starts_with(path)));
        let frozen = frozen
            .filter_map(|path| Some(path.strip_prefix(&real).ok()?.into()))
            .collect();
        let mut block = if grants.setting_up {
            "setup"
        } else {
            "sandbox"
        };
        if let Some(seen) = seen {
            view.narrow(&real, seen);
            block = "tools.NAME";
        }
        Ok(Self {
            mechanism,
            #[cfg(target_os = "linux")]
            limits: Limits::of(settings),
            root: real,
            alias,
            view,
            network: settings.network,
            set_aside,
            frozen,
            git,
            reasons: survey.frozen,
            block,
            ..Self::default()
        })
    }

    /// Where a path that the command uses is on this machine, if it is in the workspace.
    pub(super) fn on_machine(&self, path: PathBuf) -> PathBuf {
        let inside = self
            .alias
            .as_ref()
            .and_then(|alias| path.strip_prefix(alias).ok());
        inside.map_or_else(|| path.clone(), |inside| self.root.join(inside))
    }

    /// A sandbox with the system's programs and nothing else.
    pub(super) fn bare(network: bool, mechanism: &Mechanism) -> Self {
        let environment = Environment::new();
        let machine = Machine::new(&environment);
        let mut view = View::default();
        machine.show(&mut view);
        machine.hide_credentials(&mut view);
        Self {
            mechanism: mechanism.clone(),
            root: "/".into(),
            view,
            network,
            ..Self::default()
        }
    }
}
