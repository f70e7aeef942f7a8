//! Builds a command's view of the files at `/new`, from the machine's at `/old`, and moves into it.

use std::{
    ffi::{CStr, CString},
    io,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
};

use rustix::{
    fs::{self, Mode, OFlags, ResolveFlags},
    mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags},
    process::{chdir, pivot_root},
};

use super::namespaces::syscall_result;
use crate::shell::{
    confinement::Mechanism,
    sandbox::{Mount, Sandbox},
};

const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY;
const NO_DEV_OR_SUID: u64 = libc::MOUNT_ATTR_NODEV | libc::MOUNT_ATTR_NOSUID;

pub(super) struct Mounts {
    steps: Vec<Step>,
    root: CString,
    /// The root as it has been mounted, and where it is mounted again.
    alias: Option<(CString, CString)>,
}

struct Step {
    mount: Mount,
    source: CString,
    target: CString,
    /// What to make first, since it does not come with a mounted folder: the parents, and whether a folder.
    make: Option<(Vec<CString>, bool)>,
}

pub(super) fn c_path(prefix: &str, path: &Path) -> io::Result<CString> {
    Ok(CString::new(
        [prefix.as_bytes(), path.as_os_str().as_bytes()].concat(),
    )?)
}

impl Mounts {
    pub(super) fn prepare(sandbox: &Sandbox) -> io::Result<Self> {
        let mut steps = Vec::new();
        let has_own_proc = !matches!(sandbox.mechanism, Mechanism::NamespacesWithMachinesProc);
        for (path, mount) in sandbox.view.mounts() {
            let mount = match mount {
                Mount::Processes if !has_own_proc => &Mount::Read,
                _ => mount,
            };
            let source = match mount {
                Mount::Link(to) => c_path("", to)?,
                Mount::Bind(source) | Mount::BindRead(source) => c_path("/old", source)?,
                Mount::HiddenFile => c"/old/dev/null".into(),
                Mount::Content(_) => c_path("/content", steps.len().to_string().as_ref())?,
                _ => c_path("/old", path)?,
            };
            let mut parents = path
                .ancestors()
                .skip(1)
                .map(|up| c_path("/new", up))
                .collect::<io::Result<Vec<_>>>()?;
            parents.reverse();
            let folder = match mount {
                Mount::Read | Mount::Write => path.is_dir(),
                Mount::BindRead(source) => source.is_dir(),
                _ => !matches!(mount, Mount::Device | Mount::HiddenFile | Mount::Content(_)),
            };
            let make = (!path
                .parent()
                .is_some_and(|parent| sandbox.view.shows(parent)))
            .then_some((parents, folder));
            steps.push(Step {
                mount: mount.clone(),
                source,
                target: c_path("/new", path)?,
                make,
            });
        }
        Ok(Self {
            steps,
            root: c_path("", sandbox.alias.as_ref().unwrap_or(&sandbox.root))?,
            alias: match &sandbox.alias {
                Some(alias) => Some((c_path("/new", &sandbox.root)?, c_path("/new", alias)?)),
                None => None,
            },
        })
    }

    pub(super) fn enter(&self) -> io::Result<()> {
        mount::mount_change(
            c"/",
            MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
        )?;
        memory(c"/tmp", c"mode=755")?;
        fs::mkdir(c"/tmp/old", Mode::RWXU)?;
        fs::mkdir(c"/tmp/new", Mode::RWXU)?;
        pivot_root(c"/tmp", c"/tmp/old")?;
        chdir(c"/")?;
        for step in &self.steps {
            match step.take() {
                // A file that has gone since it was listed needs no cover.
                Err(error) if error.kind() == io::ErrorKind::NotFound && step.make.is_none() => {}
                taken => taken?,
            }
        }
        for step in self.steps.iter().filter(|step| step.mount == Mount::Empty) {
            restrict(fs::CWD, &step.target, READ_ONLY, 0)?;
        }
        if let Some((root, alias)) = &self.alias {
            mount::mount_bind_recursive(root.as_c_str(), alias.as_c_str())?;
        }
        mount::unmount(c"/old", UnmountFlags::DETACH)?;
        chdir(c"/new")?;
        pivot_root(c".", c".")?;
        mount::unmount(c".", UnmountFlags::DETACH)?;
        Ok(chdir(self.root.as_c_str())?)
    }
}

impl Step {
    fn take(&self) -> io::Result<()> {
        let source = self.source.as_c_str();
        let target = self.target.as_c_str();
        let create = |path| {
            fs::open(
                path,
                OFlags::CREATE | OFlags::WRONLY,
                Mode::RUSR | Mode::WUSR,
            )
        };
        // If any of this fails for another reason than that it is there already, so does the mount.
        if let Some((parents, folder)) = &self.make {
            parents
                .iter()
                .for_each(|parent| _ = fs::mkdir(parent.as_c_str(), Mode::RWXU));
            _ = match self.mount {
                Mount::Link(_) => fs::symlink(source, target),
                _ if *folder => fs::mkdir(target, Mode::RWXU),
                _ => create(target).map(drop),
            };
        }
        let bind = |attributes| {
            // A command of another run may have put a link in the way since the view was planned.
            let itself = OFlags::PATH | OFlags::NOFOLLOW;
            let direct = ResolveFlags::NO_SYMLINKS;
            let source = fs::openat2(fs::CWD, source, itself, Mode::empty(), direct)?;
            let whole = OpenTreeFlags::OPEN_TREE_CLONE
                | OpenTreeFlags::AT_RECURSIVE
                | OpenTreeFlags::AT_EMPTY_PATH;
            let tree = mount::open_tree(source, c"", whole)?;
            restrict(
                tree.as_fd(),
                c"",
                attributes,
                libc::AT_RECURSIVE | libc::AT_EMPTY_PATH,
            )?;
            Ok(mount::move_mount(
                tree,
                c"",
                fs::CWD,
                target,
                MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH,
            )?)
        };
        let plain = MountFlags::NOSUID | MountFlags::NOEXEC;
        match &self.mount {
            Mount::Read | Mount::BindRead(_) | Mount::HiddenFile | Mount::FixedLink => {
                bind(READ_ONLY | NO_DEV_OR_SUID)
            }
            Mount::Write | Mount::Bind(_) => bind(NO_DEV_OR_SUID),
            Mount::Device => bind(READ_ONLY),
            Mount::Content(bytes) => {
                rustix::io::write(create(source)?, bytes)?;
                bind(READ_ONLY | NO_DEV_OR_SUID)
            }
            Mount::Empty => memory(target, c"mode=755"),
            Mount::Scratch => memory(target, c"mode=1777"),
            Mount::Link(_) => Ok(()),
            Mount::Processes => Ok(mount::mount(
                c"proc",
                target,
                c"proc",
                plain | MountFlags::NODEV | MountFlags::RDONLY,
                None,
            )?),
            Mount::Terminals => Ok(mount::mount(
                c"devpts",
                target,
                c"devpts",
                plain,
                c"newinstance,ptmxmode=666",
            )?),
        }
    }
}

fn memory(target: &CStr, options: &CStr) -> io::Result<()> {
    Ok(mount::mount(
        c"tmpfs",
        target,
        c"tmpfs",
        MountFlags::NOSUID | MountFlags::NODEV,
        options,
    )?)
}

fn restrict(from: BorrowedFd<'_>, target: &CStr, attr_set: u64, flags: i32) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let path = target.as_ptr();
    let size = size_of_val(&change);
    // SAFETY: the path ends in a zero, the size is the structure's own, and both outlive the call.
    syscall_result(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            from.as_raw_fd(),
            path,
            flags,
            &change,
            size,
        )
    })
    .map(drop)
}
