//! Makes a waiting thread repeat its system call with other arguments, by tracing it for a moment. See ptrace(2).

use std::{
    collections::{HashMap, hash_map::Entry},
    ffi::OsString,
    io,
    mem::zeroed,
    os::unix::ffi::OsStrExt,
};

use libc::{seccomp_data, seccomp_notif, user_regs_struct};

use super::{Listener, namespaces::syscall_result, write_memory};

/// The kernel's own result for a call that is to be made again. No program ever sees it.
const RESTART_CALL: i32 = 513;
/// A function may use this much below the stack pointer.
const RED_ZONE: u64 = 128;

pub(in crate::shell) enum Replacement {
    Text(OsString),
    /// A list that ends in a null pointer: these texts, and then these addresses of the caller's own.
    List(Vec<OsString>, Vec<u64>),
}

/// The calls that threads are about to repeat.
#[derive(Default)]
pub(in crate::shell) struct Restarts(HashMap<u32, Restarted>);

struct Restarted {
    call: seccomp_data,
    /// The new arguments, each with its address on the thread's stack.
    pieces: Vec<(u64, Vec<u8>)>,
}

impl Restarts {
    /// If the thread cannot be traced, as under a debugger, the call goes on as it was, and this returns false.
    pub(in crate::shell) fn restart(
        &mut self,
        listener: &Listener,
        call: &seccomp_notif,
        arguments: &[(usize, Replacement)],
    ) -> bool {
        if !listener.is_waiting(call.id) {
            return true;
        }
        if trace(libc::PTRACE_SEIZE as _, call.pid.cast_signed(), 0).is_err() {
            listener.resume(call.id);
            return false;
        }
        let restarted = restart_traced(listener, call, arguments);
        self.0.extend(restarted.map(|it| (call.pid, it)));
        true
    }

    /// Writes the arguments of a repeated call again, since a signal's handler may have used that part of the stack.
    pub(in crate::shell) fn arrived(&mut self, call: &seccomp_notif) {
        let identity = |it: &seccomp_data| (it.nr, it.instruction_pointer, it.args);
        if let Entry::Occupied(entry) = self.0.entry(call.pid)
            && identity(&entry.get().call) == identity(&call.data)
        {
            for (address, bytes) in entry.remove().pieces {
                let _ = write_memory(call.pid, address, &bytes);
            }
        }
    }
}

fn restart_traced(
    listener: &Listener,
    call: &seccomp_notif,
    arguments: &[(usize, Replacement)],
) -> Option<Restarted> {
    let thread = call.pid.cast_signed();
    let is_waiting = listener.is_waiting(call.id);
    if trace(libc::PTRACE_INTERRUPT as _, thread, 0).is_ok() {
        listener.reply(call.id, Err(io::Error::from_raw_os_error(RESTART_CALL)));
    }
    let mut status = 0;
    // SAFETY: the call writes one number, which outlives it.
    let mut wait =
        || syscall_result(unsafe { libc::waitpid(thread, &raw mut status, libc::__WALL) });
    while wait().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
    if !libc::WIFSTOPPED(status) {
        return None;
    }
    // A signal may have stopped it first, and must still be delivered.
    let is_signal = status >> 16 == 0;
    let mut restarted = None;
    if is_waiting && !is_signal {
        // Unchanged, the call would come back for ever.
        let empty = [(arguments[0].0, Replacement::Text(OsString::new()))];
        let replaced = replace(call, arguments).or_else(|_| replace(call, &empty));
        restarted = replaced.ok().flatten();
    }
    let signal = if is_signal { libc::WSTOPSIG(status) } else { 0 };
    if trace(libc::PTRACE_DETACH as _, thread, signal as usize).is_err() {
        // It was killed meanwhile. Its parent learns that only after its tracer has.
        // SAFETY: the call takes only numbers.
        unsafe { libc::waitpid(thread, std::ptr::null_mut(), libc::__WALL) };
    }
    restarted
}

fn trace(request: libc::c_long, thread: i32, data: usize) -> io::Result<i64> {
    // SAFETY: the requests that are made through here take only numbers.
    syscall_result(unsafe { libc::syscall(libc::SYS_ptrace, request, thread, 0usize, data) })
}

/// Puts the new arguments on the unused part of the thread's stack.
fn replace(
    call: &seccomp_notif,
    arguments: &[(usize, Replacement)],
) -> io::Result<Option<Restarted>> {
    // SAFETY: all zeros is a valid set of registers.
    let mut registers: user_regs_struct = unsafe { zeroed() };
    let transfer = |request: libc::c_long, registers: &mut user_regs_struct| {
        let mut buffer = libc::iovec {
            iov_base: std::ptr::from_mut(registers).cast(),
            iov_len: size_of::<user_regs_struct>(),
        };
        let kind = libc::NT_PRSTATUS as usize;
        // SAFETY: the kernel reads or writes at most the buffer's length, and the registers outlive the call.
        syscall_result(unsafe {
            libc::syscall(libc::SYS_ptrace, request, call.pid, kind, &raw mut buffer)
        })
    };
    transfer(libc::PTRACE_GETREGSET as _, &mut registers)?;
    let (stack, mut slots) = layout(&mut registers);
    if slots
        .iter()
        .zip(call.data.args)
        .any(|(slot, value)| **slot != value)
    {
        // The thread has left the call.
        return Ok(None);
    }
    let mut repeated = call.data;
    let mut pieces = Vec::new();
    let mut top = stack.wrapping_sub(RED_ZONE);
    let mut push = |bytes: &[u8]| {
        top = top.wrapping_sub(bytes.len() as u64) & !7;
        pieces.push((top, bytes.to_vec()));
        write_memory(call.pid, top, bytes).map(|()| top)
    };
    let with_zero = |text: &OsString| [text.as_bytes(), &[0]].concat();
    for (index, replacement) in arguments {
        let address = match replacement {
            Replacement::Text(text) => push(&with_zero(text))?,
            Replacement::List(texts, kept) => {
                let mut list = Vec::new();
                for text in texts {
                    list.extend(push(&with_zero(text))?.to_ne_bytes());
                }
                list.extend(
                    kept.iter()
                        .chain(&[0])
                        .flat_map(|pointer| pointer.to_ne_bytes()),
                );
                push(&list)?
            }
        };
        **slots.get_mut(*index).ok_or(io::ErrorKind::InvalidInput)? = address;
        repeated.args[*index] = address;
    }
    transfer(libc::PTRACE_SETREGSET as _, &mut registers)?;
    Ok(Some(Restarted {
        call: repeated,
        pieces,
    }))
}

/// The stack pointer, and the registers of a call's first three arguments.
#[cfg(target_arch = "x86_64")]
fn layout(registers: &mut user_regs_struct) -> (u64, [&mut u64; 3]) {
    (
        registers.rsp,
        [&mut registers.rdi, &mut registers.rsi, &mut registers.rdx],
    )
}

#[cfg(target_arch = "aarch64")]
fn layout(registers: &mut user_regs_struct) -> (u64, [&mut u64; 3]) {
    let [first, second, third, ..] = &mut registers.regs;
    (registers.sp, [first, second, third])
}

#[cfg(target_arch = "riscv64")]
fn layout(registers: &mut user_regs_struct) -> (u64, [&mut u64; 3]) {
    (
        registers.sp,
        [&mut registers.a0, &mut registers.a1, &mut registers.a2],
    )
}
