//! What a command's monitor does last, even if the harness has died.

use std::{ffi::CString, io};

use rustix::fs::{self, Mode, OFlags};

use super::mounts::c_path;
use crate::{
    folder::authors::{STOPPED, Watch},
    shell::sandbox::Sandbox,
};

pub(super) struct Cleanup {
    set_aside: Vec<(CString, CString)>,
    log: Option<CString>,
}

impl Cleanup {
    pub(super) fn prepare(sandbox: &Sandbox, watch: Option<&Watch>) -> io::Result<Self> {
        let set_aside = sandbox
            .set_aside
            .iter()
            .map(|(from, to)| Ok((c_path("", from)?, c_path("", to)?)));
        Ok(Self {
            set_aside: set_aside.collect::<io::Result<_>>()?,
            log: watch.map(|watch| c_path("", &watch.log())).transpose()?,
        })
    }

    /// Moves away the protected files that the command has made, and notes in the write log that it has stopped.
    pub(super) fn exit(&self, code: i32) -> ! {
        for (from, to) in &self.set_aside {
            let _ = fs::rename(from.as_c_str(), to.as_c_str());
        }
        if let Some(log) = &self.log
            && let Ok(log) = fs::open(
                log.as_c_str(),
                OFlags::WRONLY | OFlags::APPEND,
                Mode::empty(),
            )
        {
            let _ = rustix::io::write(log, STOPPED);
        }
        // SAFETY: it ends the process without running any of the harness's exit handlers.
        unsafe { libc::_exit(code) }
    }
}
