//! Starts a command, reads its output, and kills every process that it leaves behind.

use std::{
    ffi::OsStr,
    io,
    os::unix::process::ExitStatusExt,
    pin::pin,
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use tokio::{
    io::AsyncReadExt,
    process::{Child, ChildStdin},
    time::timeout,
};

use super::{Exit, launch, output::Captured};

/// Standard input is a lifeline: a pipe that only this process can write to, and which closes however this process
/// ends. The watcher that this script leaves behind then ends the group.
const UNCONFINED_WRAPPER: &str =
    r#"exec 3<&0 </dev/null; ( (read _ <&3; kill -9 0) >/dev/null 2>&1 & ); exec "$@" 3<&-"#;

/// In the sandbox, the monitor process holds the lifeline. This shell stays as process 1, to reap orphans.
#[cfg(target_os = "linux")]
const INIT_WRAPPER: &str = r#"exec </dev/null 2>&1; "$@"; exit $?"#;

/// How long to wait for output that a process which left the group may be holding open.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) fn through(script: &str, program: &[impl AsRef<OsStr>]) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "sh"]).args(program).env_clear();
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    command
}

/// A program for [`launch::confine`] to start.
#[cfg(target_os = "linux")]
pub(super) fn confined(program: &[impl AsRef<OsStr>]) -> Command {
    through(INIT_WRAPPER, program)
}

/// A program with no sandbox, whose errors go to `stderr` or else among its output.
pub(crate) fn unconfined(program: &[impl AsRef<OsStr>], stderr: Option<Stdio>) -> Command {
    let mut command = through(
        &format!(
            "{}{UNCONFINED_WRAPPER}",
            if stderr.is_some() { "" } else { "exec 2>&1; " }
        ),
        program,
    );
    launch::detach(command.stderr(stderr.unwrap_or_else(Stdio::null)));
    command
}

/// Ends the command's processes when it is dropped.
pub(super) struct Running {
    pub(super) child: Child,
    lifeline: Option<ChildStdin>,
    /// The process group to kill. A sandbox has none, since its monitor must live to clean up.
    group: Option<u32>,
}

impl Running {
    pub(super) fn start(command: Command, confined: bool) -> io::Result<Self> {
        let mut child = tokio::process::Command::from(command).spawn()?;
        Ok(Self {
            lifeline: child.stdin.take(),
            group: child.id().filter(|_| !confined),
            child,
        })
    }

    fn end(&mut self) {
        self.lifeline = None;
        if let Some(group) = self.group.take() {
            launch::end_group(group);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end();
        // It takes a moment, and whoever looks at the workspace next must see the command's last write.
        for _ in 0..10_000 {
            let Ok(None) = self.child.try_wait() else {
                break;
            };
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

pub(crate) async fn run(
    command: Command,
    confined: bool,
    limit: Duration,
    kept: usize,
) -> io::Result<(Exit, Captured)> {
    finish(Running::start(command, confined)?, limit, kept).await
}

pub(super) async fn finish(
    mut running: Running,
    limit: Duration,
    kept: usize,
) -> io::Result<(Exit, Captured)> {
    let stdout = running.child.stdout.take();
    let mut stdout = stdout.ok_or(io::ErrorKind::BrokenPipe)?;
    let mut captured = Captured::keeping(kept);
    let exit = {
        let read = async {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(count @ 1..) = stdout.read(&mut buffer).await {
                captured.push(&buffer[..count]);
            }
        };
        let mut wait = pin!(async {
            let status = timeout(limit, running.child.wait()).await;
            running.end();
            running.child.wait().await?;
            status.map_or(Ok(Exit::TimedOut(limit)), |status| status.map(exit))
        });
        let mut read = pin!(read);
        tokio::select! {
            () = &mut read => wait.await,
            exit = &mut wait => {
                let _ = timeout(DRAIN_TIMEOUT, read).await;
                exit
            }
        }
    };
    Ok((exit?, captured))
}

pub(super) fn exit(status: ExitStatus) -> Exit {
    Exit::Code(
        status
            .code()
            .unwrap_or_else(|| 128 + status.signal().unwrap_or_default()),
    )
}
