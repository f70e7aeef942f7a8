//! The git directory that a model's command works in. It is a private copy of `HEAD`, the index and the refs, which
//! borrows the real objects read-only. So no command can harm the history, or plant anything that git would run.
//!
//! Afterwards the difference is read as a [`Transition`], which holds only what is known to be inert. The rules judge
//! it, it is made in the real repository by compare-and-swap, and its [`Record`] undoes it.
//!
//! A run keeps its copy from one command to the next. A command that leaves git alone costs a listing of the loose refs.

mod apply;
mod contents;
mod dir;
mod index;
mod mirror;
mod names;
mod objects;
mod proposal;
mod record;
mod redirect;
mod refs;
mod repository;
mod settings;
mod stash;
mod transition;

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use harness_core::Context;
use mirror::{Mirror, Since};
use serde::{Deserialize, Serialize};
pub(crate) use {
    index::Unseen, record::Record, repository::Repository, settings::Scrub, transition::Transition,
};

use crate::folder::{checksum, create_private_dir};

/// When a run's copy is removed after its last command, and when if that command has not been imported.
const IDLE: Duration = Duration::from_secs(3600);
const ABANDONED: Duration = Duration::from_secs(30 * 24 * 3600);
/// The file that has the key of the call whose command may have changed the copies.
const RUNNING: &str = "running";
const STATE: &str = "state.json";

fn directory(workspace: &Path) -> PathBuf {
    workspace.join(".harness/git")
}

/// What a copy is for. A run has one for each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    /// The model's commands, whose changes are imported.
    Work,
    /// The model's commands in a dry run. Their changes stay in the copy.
    DryRun,
    /// Checks and hooks, which can only read it.
    Reading,
}

/// A run's private git directories, as one of its calls uses them.
#[derive(Clone)]
pub(crate) struct PrivateGit {
    purpose: Purpose,
    place: PathBuf,
    call: String,
    tmp: Option<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// The directory that holds the copies. It gets a new name when they are made anew, since a command can leave files
    /// that cannot be removed.
    home: String,
    mirrors: Vec<Mirror>,
}

/// What the sandbox must show.
#[derive(Default)]
pub(crate) struct Places {
    /// Each git directory, and the private one to show there.
    pub(crate) private: Vec<(PathBuf, PathBuf)>,
    /// The `.git` files that lead to them.
    pub(crate) links: Vec<PathBuf>,
    /// Where Git LFS must be able to write, even to read a file.
    pub(crate) large_files: Vec<PathBuf>,
    /// Each path, and the real directory to show there.
    pub(crate) read_only: Vec<(PathBuf, PathBuf)>,
    /// What the user's git reads settings or runs hooks from.
    pub(crate) trusted: Vec<PathBuf>,
    /// The directory in the run's `/tmp` to put first on `PATH`, if the copies are [there](PrivateGit::redirected_to).
    pub(crate) programs: Option<String>,
}

/// What a command has done to git.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) transitions: Vec<Transition>,
    /// What the model must be told.
    pub(crate) notes: Vec<String>,
    /// Why the changes to a repository cannot be kept.
    pub(crate) refusals: Vec<io::Error>,
    is_touched: bool,
    is_faithful: bool,
}

impl PrivateGit {
    pub(crate) fn of(workspace: &Path, purpose: Purpose, cx: &Context) -> Self {
        let call = cx.idempotency_key();
        let run = call.rsplit_once('-').map_or(&*call, |(run, _)| run);
        Self {
            purpose,
            place: directory(workspace).join(format!(
                "runs/{:.16}",
                checksum(format!("{run} {purpose:?}").as_bytes())
            )),
            call,
            tmp: None,
        }
    }

    /// Keeps the copies in the run's `/tmp`, for a sandbox that cannot show them at `.git`.
    pub(crate) fn redirected_to(self, tmp: PathBuf) -> Self {
        Self {
            tmp: Some(tmp),
            ..self
        }
    }

    fn load(&self) -> Option<State> {
        serde_json::from_slice(&fs::read(self.place.join(STATE)).ok()?).ok()
    }

    fn save(&self, state: &State) -> io::Result<()> {
        dir::Dir::open(&self.place)?.write(STATE, &serde_json::to_vec(state)?, None)
    }

    /// Whether an earlier command of the run has worked in this repository.
    pub(crate) fn knows(&self, repository: &Repository) -> bool {
        let mirrors = self.load().unwrap_or_default().mirrors;
        mirrors
            .iter()
            .any(|mirror| mirror.repository == *repository)
    }

    /// Brings the copies up to date for this call's command.
    pub(crate) fn open(&self, wanted: &[(Repository, Unseen)], scrub: Scrub) -> io::Result<Places> {
        create_private_dir(&self.place)?;
        // Checks can start side by side.
        let lock = fs::File::open(&self.place)?;
        lock.lock()?;
        let running = self.place.join(RUNNING);
        // What an earlier command left without a review is dropped.
        let reusable = self.load().filter(|_| !running.exists());
        let state = match reusable.map(|state| self.update(state, wanted, scrub)) {
            Some(Ok(state)) => state,
            _ => self.update(self.start_afresh()?, wanted, scrub)?,
        };
        fs::write(&running, &self.call)?;
        if self.purpose != Purpose::Work {
            fs::remove_file(running)?;
        }
        // A child that another thread has just forked would keep the lock until it ends.
        lock.unlock()?;
        let home = self.place.join(&state.home);
        let mut places = Places {
            programs: self.tmp.as_ref().map(|_| redirect::programs(&home)),
            ..Places::default()
        };
        for mirror in &state.mirrors {
            let common = &mirror.repository.common;
            let hooks = if *common == mirror.outer {
                places
                    .private
                    .push((common.clone(), home.join(mirror.name())));
                common.join("hooks")
            } else {
                mirror.alias().join("hooks")
            };
            places
                .links
                .extend(Some(mirror.repository.root.join(".git")).filter(|link| link.is_file()));
            places
                .large_files
                .extend(Some(common.join("lfs")).filter(|lfs| lfs.is_dir()));
            places.read_only.extend(mirror.object_directories());
            // Git LFS looks beside each alternate.
            places.read_only.push((
                mirror.alias().join("lfs/objects"),
                common.join("lfs/objects"),
            ));
            places.read_only.push((hooks, common.join("hooks")));
            places.trusted.extend(mirror.trusted.iter().cloned());
        }
        Ok(places)
    }

    fn update(
        &self,
        mut state: State,
        wanted: &[(Repository, Unseen)],
        scrub: Scrub,
    ) -> io::Result<State> {
        let home = self.place.join(&state.home);
        let mut known = std::mem::take(&mut state.mirrors);
        let mut is_changed = known.len() != wanted.len();
        let is_lost = |tmp: &PathBuf| !known.is_empty() && !redirect::is_installed(tmp, &home);
        if self.tmp.as_ref().is_some_and(is_lost) {
            return Err(io::Error::other("the run has a new /tmp"));
        }
        for (repository, unseen) in wanted {
            let directories = wanted.iter().map(|(other, _)| &other.common);
            let outer = directories
                .filter(|other| self.tmp.is_none() && repository.common.starts_with(other))
                .min();
            let outer = outer.unwrap_or(&repository.common);
            let is_same = |mirror: &mut Mirror| {
                mirror.repository == *repository && mirror.outer == *outer && mirror.tmp == self.tmp
            };
            let found = known.extract_if(.., is_same).next();
            let is_settled = found.is_some() && self.purpose == Purpose::DryRun;
            let mut mirror = found.unwrap_or_else(|| {
                Mirror::new(repository.clone(), outer.clone(), self.tmp.clone())
            });
            if !(is_settled || mirror.is_current(unseen)?) {
                // After a crash from here on, the copies belong to no call.
                fs::write(self.place.join(RUNNING), "")?;
                mirror.update(&home, unseen.clone(), scrub)?;
                is_changed = true;
            }
            state.mirrors.push(mirror);
        }
        if !known.is_empty() {
            return Err(io::Error::other("a repository has gone"));
        }
        if is_changed {
            if let Some(tmp) = &self.tmp {
                redirect::install(tmp, &home, &state.mirrors)?;
            }
            self.save(&state)?;
        }
        Ok(state)
    }

    /// Removes this run's copies, and those of runs that have ended.
    fn start_afresh(&self) -> io::Result<State> {
        let runs = crate::folder::directory_of(&self.place);
        for run in fs::read_dir(runs).into_iter().flatten().flatten() {
            let age = run.metadata().and_then(|found| found.modified());
            let age = age
                .ok()
                .and_then(|time| time.elapsed().ok())
                .unwrap_or_default();
            let limit = if run.path().join(RUNNING).exists() {
                ABANDONED
            } else {
                IDLE
            };
            if age > limit && run.path() != self.place {
                let _ = fs::remove_dir_all(run.path());
            }
        }
        for old in fs::read_dir(&self.place)?.flatten() {
            let _ = fs::remove_dir_all(old.path()).or_else(|_| fs::remove_file(old.path()));
        }
        let home = format!("{:08x}", getrandom::u32()?);
        create_private_dir(&self.place.join(&home))?;
        // The rest of `.harness` may be kept elsewhere.
        fs::write(runs.with_file_name(".gitignore"), "*\n")?;
        Ok(State {
            home,
            mirrors: Vec::new(),
        })
    }

    /// What this call's command has done, unless it had no copy or has been [closed](Self::close).
    pub(crate) fn inspect(&self, cx: &Context) -> Option<Findings> {
        fs::read_to_string(self.place.join(RUNNING))
            .ok()
            .filter(|call| *call == self.call)?;
        let state = self.load()?;
        let mut findings = Findings {
            is_faithful: true,
            ..Findings::default()
        };
        let home = self.place.join(&state.home);
        for mirror in &state.mirrors {
            match proposal::of(mirror, &home, cx) {
                Ok(None) => {}
                Ok(Some(proposal)) => {
                    findings.is_touched = true;
                    findings.is_faithful &= proposal.is_faithful
                        && mirror.list_real().is_ok_and(|now| now == mirror.real);
                    findings.notes.extend(proposal.notes);
                    findings
                        .transitions
                        .extend(Some(proposal.transition).filter(|it| !it.is_empty()));
                }
                Err(why) => {
                    findings.refusals.push(why);
                    let stashing = proposal::stashing(mirror, &home, cx);
                    findings.transitions.extend(stashing.ok());
                }
            }
        }
        Some(findings)
    }

    /// Ends the call's use of the copies. `is_whole` says that every transition in `findings` has been made.
    pub(crate) fn close(&self, findings: &Findings, is_whole: bool) -> io::Result<()> {
        if !findings.refusals.is_empty() {
            fs::remove_file(self.place.join(STATE))?;
        } else if let Some(mut state) = findings.is_touched.then(|| self.load()).flatten() {
            for mirror in &mut state.mirrors {
                mirror.since = match is_whole && findings.is_faithful {
                    true => Since::Imported(mirror.list_real()?),
                    false => Since::Reviewed,
                };
            }
            self.save(&state)?;
        }
        fs::remove_file(self.place.join(RUNNING))
    }
}
