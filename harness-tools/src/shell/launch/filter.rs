//! The sandbox's seccomp filters. A program for another architecture, such as a 32-bit one, is killed.

use std::{collections::BTreeMap, io};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use super::namespaces::syscall_result;
use crate::shell::supervisor::{
    broker::calls::{self as brokered, Follow, Request},
    calls::{self, Operation, WRITE_FLAGS},
};

/// On x86-64, a call's number with this bit set is the same call in the x32 ABI.
const X32: i64 = 0x4000_0000;

const REFUSED: [i64; 4] = [
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_io_uring_setup,
];

/// The calls from this number on are newer than the broker, or x32's. Programs do without them on older kernels.
const FIRST_UNKNOWN_CALL: u32 = 463;
/// `FIOSETOWN` and `SIOCSPGRP` direct a signal, and `FS_IOC_FSSETXATTR` changes a file that is open only for reading.
const REFUSED_REQUESTS: [u32; 5] = [
    0x8901,
    0x8902,
    0x401c_5820,
    libc::FS_IOC_SETFLAGS as u32,
    libc::TIOCSTI as u32,
];
const F_SETOWN_EX: i32 = 15;

/// Refuses the system calls that reach past namespaces: key rings, sockets to a hypervisor, and `io_uring`, which could
/// open such a socket or write a file unseen. Every x32 call that either filter would act on is refused too.
pub(super) fn refusing() -> Result<BpfProgram, BackendError> {
    let filtered = calls::all()
        .map(|(number, _)| number)
        .chain(REFUSED)
        .chain([libc::SYS_socket]);
    let numbers = filtered.map(|number| number | X32).chain(REFUSED);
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
    compile_notifying(rules)
}

/// Stops the command at each call that the broker answers.
pub(super) fn brokering() -> Result<BpfProgram, BackendError> {
    let mut rules = BTreeMap::new();
    for (number, request) in brokered::all() {
        let condition = match (number, request) {
            (libc::SYS_fcntl, _) => Some(rule(1, SeccompCmpOp::Eq, libc::F_SETOWN)?),
            (libc::SYS_prctl, _) => Some(rule(0, SeccompCmpOp::Eq, libc::PR_SET_DUMPABLE)?),
            // Every program asks for its own limits when it starts.
            (libc::SYS_prlimit64, _) => Some(rule(0, SeccompCmpOp::Ne, 0)?),
            // With this flag, the call is about a file that is open already.
            (_, Request::Look(_, Follow::Flags(flags), _)) => Some(rule(
                flags,
                SeccompCmpOp::MaskedEq(libc::AT_EMPTY_PATH as u64),
                0,
            )?),
            _ => None,
        };
        rules.insert(number, Vec::from_iter(condition));
    }
    compile_notifying(rules)
}

/// Refuses what would get past the broker, or reach what a namespace would hide.
pub(super) fn refusing_unbrokered() -> Result<BpfProgram, BackendError> {
    let remounts = calls::all().filter(|(_, operation)| matches!(operation, Operation::Remount));
    let others = [
        libc::SYS_openat2,
        libc::SYS_open_by_handle_at,
        libc::SYS_fanotify_init,
        libc::SYS_pidfd_send_signal,
        libc::SYS_mq_open,
        libc::SYS_mq_unlink,
        libc::SYS_msgget,
        libc::SYS_msgsnd,
        libc::SYS_msgrcv,
        libc::SYS_msgctl,
        libc::SYS_semget,
        libc::SYS_semop,
        libc::SYS_semtimedop,
        libc::SYS_semctl,
    ];
    let numbers = remounts
        .map(|(number, _)| number)
        .chain(others)
        .chain(REFUSED);
    let mut rules: BTreeMap<_, _> = numbers.map(|number| (number, Vec::new())).collect();
    let requests = REFUSED_REQUESTS.map(|request| rule(1, SeccompCmpOp::Eq, request as i32));
    rules.insert(
        libc::SYS_ioctl,
        requests.into_iter().collect::<Result<_, _>>()?,
    );
    rules.insert(
        libc::SYS_fcntl,
        vec![rule(1, SeccompCmpOp::Eq, F_SETOWN_EX)?],
    );
    // A datagram socket can send to any address, even if it is one of a pair. Unix sockets take "raw" for the same.
    let datagrams =
        [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| rule(1, SeccompCmpOp::MaskedEq(0xf), kind));
    let pairs = datagrams
        .into_iter()
        .chain([rule(0, SeccompCmpOp::Ne, libc::AF_UNIX)]);
    rules.insert(libc::SYS_socketpair, pairs.collect::<Result<_, _>>()?);
    // With this flag, sending makes a connection.
    for (number, flags) in [
        (libc::SYS_sendto, 3),
        (libc::SYS_sendmsg, 2),
        (libc::SYS_sendmmsg, 3),
    ] {
        let connects = SeccompCmpOp::MaskedEq(libc::MSG_FASTOPEN as u64);
        rules.insert(number, vec![rule(flags, connects, libc::MSG_FASTOPEN)?]);
    }
    // The library cannot compare a call's number with a range.
    let mut program = vec![
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0),
        sock_filter {
            jf: 1,
            ..instruction(libc::BPF_JMP | libc::BPF_JGE, FIRST_UNKNOWN_CALL)
        },
        instruction(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ];
    program.extend(compile(rules, SeccompAction::Errno(libc::ENOSYS as u32))?);
    Ok(program)
}

pub(super) fn allowing() -> BpfProgram {
    vec![instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW)]
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    }
}

fn compile_notifying(rules: BTreeMap<i64, Vec<SeccompRule>>) -> Result<BpfProgram, BackendError> {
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
