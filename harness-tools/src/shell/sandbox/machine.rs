//! What a command sees outside the workspace: the system and the toolchains, and none of the user's own files.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use super::{Mount, View};
use crate::shell::environment::{Environment, TOOLCHAINS};

/// With no `/run`, `/var` or `/tmp`, the sockets of the machine's services are out of reach.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /etc/resolv.conf /opt /sys /snap /nix/store \
    /gnu/store /run/current-system /var/lib/ca-certificates /home/linuxbrew/.linuxbrew";

const SYSTEM_CREDENTIALS: &str = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private \
    /etc/pki/tls/private /etc/letsencrypt /etc/krb5.keytab /etc/environment /etc/kubernetes /etc/rancher \
    /etc/wireguard /etc/NetworkManager /etc/apt/auth.conf /etc/apt/auth.conf.d /etc/credstore";

const HOME_TOOLCHAINS: &str = ".rustup .pyenv .nvm .volta .fnm .asdf .rbenv .rvm .sdkman .bun .deno .goenv .jenv \
    .nodenv .proto .pixi .juliaup .dotnet .config/nvm .local/share/nvm .local/state/mise/trusted-configs \
    .ghcup .opam .nix-profile .local/bin .local/lib .local/pipx .local/share/pipx .local/share/uv/python \
    .local/share/uv/tools .local/share/mise .local/share/fnm .local/share/virtualenvs .cache/ms-playwright";

/// Where package managers keep what they download. Only the setup writes here.
const HOME_PACKAGES: &str =
    "go/pkg .m2/repository .local/share/pnpm .cache/node/corepack .cache/pypoetry/virtualenvs";

/// Tools expect to write here, and need nothing that was here before.
const HOME_SCRATCH: &str = ".cache .config .npm .local/state";

/// Hidden even when the folder around them is granted.
const HOME_CREDENTIALS: &str = ".ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .pypirc .git-credentials .pgpass \
    .vault-token .password-store .terraform.d .config/gcloud .config/gh .config/git/credentials .m2/settings.xml \
    .gradle/gradle.properties .local/share/keyrings .cache/huggingface/token .bash_history .zsh_history .env";

pub(super) struct Machine<'a> {
    environment: &'a Environment,
    home: Option<PathBuf>,
    cargo: Option<PathBuf>,
}

impl<'a> Machine<'a> {
    pub(super) fn new(environment: &'a Environment) -> Self {
        let path = |name: &str| {
            environment
                .get(OsStr::new(name))
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
        };
        let home = path("HOME");
        Self {
            environment,
            cargo: path("CARGO_HOME").or_else(|| Some(home.as_ref()?.join(".cargo"))),
            home,
        }
    }

    pub(super) fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    /// The path that a setting means.
    pub(super) fn expand(&self, path: &Path, root: &Path) -> PathBuf {
        let in_home = path
            .strip_prefix("~")
            .ok()
            .and_then(|rest| Some(self.home.as_ref()?.join(rest)));
        in_home
            .unwrap_or_else(|| root.join(harness_core::document::expand_home(path)))
            .components()
            .collect()
    }

    pub(super) fn packages(&self) -> impl Iterator<Item = PathBuf> {
        under(&self.cargo, "registry git").chain(under(&self.home, HOME_PACKAGES))
    }

    /// Only a folder that exists can be granted, so this makes the caches that the project's package managers need.
    pub(super) fn create_package_caches(&self, root: &Path, setup: &[String]) {
        for (program, manifest, base, folders) in [
            ("cargo", "Cargo.toml", &self.cargo, "registry git"),
            ("go", "go.mod", &self.home, "go/pkg"),
            ("mvn", "pom.xml", &self.home, ".m2/repository"),
            (
                "poetry",
                "poetry.lock",
                &self.home,
                ".cache/pypoetry/virtualenvs",
            ),
        ] {
            if root.join(manifest).exists()
                || setup
                    .iter()
                    .any(|line| line.split(' ').any(|word| word == program))
            {
                under(base, folders).for_each(|folder| _ = std::fs::create_dir_all(folder));
            }
        }
    }

    fn path(&self) -> impl Iterator<Item = PathBuf> {
        self.environment
            .get(OsStr::new("PATH"))
            .into_iter()
            .flat_map(env::split_paths)
    }

    pub(super) fn show(&self, view: &mut View) {
        view.set("/", Mount::Empty);
        view.set("/proc", Mount::Processes);
        view.set("/dev/pts", Mount::Terminals);
        for folder in ["/tmp", "/var/tmp", "/dev/shm"] {
            view.set(folder, Mount::Scratch);
        }
        for device in ["null", "zero", "full", "random", "urandom", "tty"] {
            view.grant(&Path::new("/dev").join(device), Mount::Device);
        }
        view.set("/dev/ptmx", Mount::Link("pts/ptmx".into()));
        for (name, to) in [("fd", ""), ("stdin", "0"), ("stdout", "1"), ("stderr", "2")] {
            view.set(
                Path::new("/dev").join(name),
                Mount::Link(Path::new("/proc/self/fd").join(to)),
            );
        }
        SYSTEM
            .split(' ')
            .for_each(|path| view.grant(path.as_ref(), Mount::Read));

        let home = self
            .home
            .as_ref()
            .and_then(|home| view.resolve(home))
            .filter(|home| home != Path::new("/tmp"));
        if let (Some(spelled), Some(real)) = (&self.home, &home) {
            // A service's home may be a folder of the system, such as `/usr/sbin`.
            let is_persons = ["/opt", "/usr/home", "/usr/local/home"]
                .iter()
                .any(|homes| real.starts_with(homes));
            if !view.shows(real) || is_persons {
                view.grant(spelled, Mount::Empty);
                under(&home, HOME_SCRATCH).for_each(|folder| view.set(folder, Mount::Scratch));
            }
        }
        if let Some(cargo) = &self.cargo {
            // Cargo keeps its locks at the top.
            view.grant(cargo, Mount::Scratch);
        }
        let named = TOOLCHAINS
            .split(' ')
            .filter_map(|name| self.environment.get(OsStr::new(name)))
            .map(PathBuf::from);
        let known =
            under(&self.home, HOME_TOOLCHAINS).chain(under(&self.cargo, "bin config config.toml"));
        for path in named
            .chain(known)
            .chain(self.packages())
            .chain(self.path().flat_map(installation))
        {
            // A loose `PATH` must not bring in the whole of the home folder or of `/tmp`.
            let holds = |real: PathBuf| {
                home.iter().any(|home| home.starts_with(&real))
                    || Path::new("/tmp").starts_with(real)
            };
            if !path.canonicalize().is_ok_and(holds) {
                view.grant(&path, Mount::Read);
            }
        }
    }

    pub(super) fn hide_credentials(&self, view: &mut View) {
        let own = under(&self.home, HOME_CREDENTIALS)
            .chain(under(&self.cargo, "credentials credentials.toml"));
        SYSTEM_CREDENTIALS
            .split(' ')
            .map(PathBuf::from)
            .chain(own)
            .for_each(|path| view.hide(&path));
        under(&self.cargo, "config config.toml").for_each(|path| view.scrub(&path));
        ["/etc/gitconfig", "/etc/pip.conf", "/etc/npmrc"]
            .iter()
            .for_each(|path| view.scrub(path.as_ref()));
    }
}

fn under<'a>(folder: &'a Option<PathBuf>, names: &'a str) -> impl Iterator<Item = PathBuf> {
    folder
        .iter()
        .flat_map(move |folder| names.split(' ').map(|name| folder.join(name)))
}

/// A folder of programs, and what they load from beside it.
fn installation(programs: PathBuf) -> Vec<PathBuf> {
    let prefix = programs
        .parent()
        .filter(|_| programs.ends_with("bin"))
        .map(Path::to_owned);
    if under(&prefix, "pyvenv.cfg conda-meta").any(|marker| marker.exists()) {
        return prefix.into_iter().collect();
    }
    under(&prefix, "lib lib64 libexec include")
        .chain([programs])
        .collect()
}
