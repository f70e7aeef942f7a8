//! Takes away what root can do beyond working on other users' files.

use std::io;

use rustix::{
    io::Errno,
    thread::{self, CapabilitySet, CapabilitySets},
};

use super::namespaces::syscall_result;

const OVER_FILES: CapabilitySet = CapabilitySet::DAC_OVERRIDE
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::CHOWN);

/// After this, the mounts cannot be changed, and the harness's descriptors close at `exec`.
pub(super) fn drop_all(as_root: bool) -> io::Result<()> {
    // SAFETY: the call takes only numbers, and closes nothing before `exec`.
    syscall_result(unsafe {
        libc::syscall(
            libc::SYS_close_range,
            3,
            u32::MAX,
            libc::CLOSE_RANGE_CLOEXEC,
        )
    })?;
    let kept = if as_root {
        OVER_FILES & thread::capabilities(None)?.permitted
    } else {
        CapabilitySet::empty()
    };
    let all = (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
    for capability in all.filter(|capability| !kept.contains(*capability)) {
        match thread::remove_capability_from_bounding_set(capability) {
            // An ordinary user may not shrink the set, and with no new privileges gains nothing from it.
            Err(Errno::INVAL | Errno::PERM) => break,
            removed => removed?,
        }
    }
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    thread::set_capabilities(None, sets)?;
    Ok(thread::set_no_new_privs(true)?)
}

/// Leaves this thread no more power over files than a command has, so that it can act for one.
pub(in crate::shell) fn lower_thread() -> io::Result<()> {
    super::raw::block_signals();
    let mut sets = thread::capabilities(None)?;
    let is_root = rustix::process::geteuid().is_root();
    sets.effective &= CapabilitySet::SYS_PTRACE
        | if is_root {
            OVER_FILES
        } else {
            CapabilitySet::empty()
        };
    Ok(thread::set_capabilities(None, sets)?)
}
