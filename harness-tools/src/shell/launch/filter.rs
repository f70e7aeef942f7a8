//! The sandbox's two seccomp filters. A program for another architecture, such as a 32-bit one, is killed.

use std::{collections::BTreeMap, io};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use super::namespaces::syscall_result;
use crate::shell::supervisor::calls::{self, Operation, WRITE_FLAGS};

/// On x86-64, a call's number with this bit set is the same call in the x32 ABI.
const X32: i64 = 0x4000_0000;

/// Refuses the system calls that reach past namespaces: key rings, sockets to a hypervisor, and `io_uring`, which could
/// open such a socket or write a file unseen. Every x32 call that either filter would act on is refused too.
pub(super) fn refusing() -> Result<BpfProgram, BackendError> {
    let refused = [
        libc::SYS_keyctl,
        libc::SYS_add_key,
        libc::SYS_request_key,
        libc::SYS_io_uring_setup,
    ];
    let filtered = calls::all()
        .map(|(number, _)| number)
        .chain(refused)
        .chain([libc::SYS_socket]);
    let numbers = filtered.map(|number| number | X32).chain(refused);
    let mut rules: BTreeMap<_, _> = numbers.map(|number| (number, Vec::new())).collect();
    rules.insert(
        libc::SYS_socket,
        vec![rule(0, SeccompCmpOp::Eq, libc::AF_VSOCK)?],
    );
    compile(rules, SeccompAction::Errno(libc::ENOSYS as u32))
}

/// Stops the command at each call that may change a file, and notifies the supervisor.
pub(super) fn notifying() -> Result<BpfProgram, BackendError> {
    let mut rules = BTreeMap::new();
    for (number, operation) in calls::all() {
        let any_of = rules.entry(number).or_insert_with(Vec::new);
        if let Operation::Open(_, argument) = operation {
            for flag in WRITE_FLAGS {
                any_of.push(rule(argument, SeccompCmpOp::MaskedEq(flag as u64), flag)?);
            }
        }
    }
    // The library has no action for a notification, so another stands in for it.
    let mut program = compile(rules, SeccompAction::Log)?;
    for instruction in &mut program {
        if u32::from(instruction.code) == libc::BPF_RET && instruction.k == libc::SECCOMP_RET_LOG {
            instruction.k = libc::SECCOMP_RET_USER_NOTIF;
        }
    }
    Ok(program)
}

fn rule(argument: usize, operator: SeccompCmpOp, value: i32) -> Result<SeccompRule, BackendError> {
    SeccompRule::new(vec![SeccompCondition::new(
        argument as u8,
        SeccompCmpArgLen::Dword,
        operator,
        value as u64,
    )?])
}

fn compile(
    rules: BTreeMap<i64, Vec<SeccompRule>>,
    action: SeccompAction,
) -> Result<BpfProgram, BackendError> {
    SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        action,
        std::env::consts::ARCH.try_into()?,
    )?
    .try_into()
}

/// The library's own function takes no flags, and does not return the listener.
pub(super) fn install(program: &BpfProgram, flags: libc::c_ulong) -> io::Result<i64> {
    let program = libc::sock_fprog {
        len: program.len() as u16,
        filter: program.as_ptr().cast_mut().cast(),
    };
    // SAFETY: the library's instructions have the kernel's layout. The program outlives the call, which only copies it.
    syscall_result(unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &program,
        )
    })
}
