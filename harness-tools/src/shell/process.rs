//! Starts a command, reads its output, and sees that nothing of it is left.

use std::{
    io,
    path::Path,
    pin::pin,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use tokio::{
    io::AsyncReadExt,
    process::{Child, Command},
    time::timeout,
};

use super::{Exit, launch, output::Captured};

/// Standard input is a pipe that only this process can write to. However this process ends, the pipe closes,
/// and the watcher that this script leaves behind ends the group.
const WATCHED: &str = r#"exec 3<&0 </dev/null 2>&1; ( (read _ <&3; kill -9 0) >/dev/null 2>&1 & ); exec "$@" 3<&-"#;

/// How long to wait for output that a process which left the group may be holding open.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

pub(super) fn command(line: &str, root: &Path) -> Command {
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    let mut command = Command::new("/bin/sh");
    command.args(["-c", WATCHED, "sh", shell, "-c", "--", line]).current_dir(root).env_clear();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    command
}

/// Ends the command's processes when it is dropped.
struct Running {
    child: Child,
    group: Option<u32>,
}

impl Running {
    fn end(&mut self) {
        if let Some(group) = self.group.take() {
            launch::end_group(group);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end();
    }
}

pub(super) async fn run(mut command: Command, limit: Duration) -> io::Result<(Exit, Captured)> {
    launch::detach(&mut command)?;
    let mut child = command.spawn()?;
    let (_lifeline, stdout) = (child.stdin.take(), child.stdout.take());
    let mut stdout = stdout.ok_or(io::ErrorKind::BrokenPipe)?;
    let mut running = Running { group: child.id(), child };
    let mut captured = Captured::default();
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
                let _ = timeout(LAST_OUTPUT, read).await;
                exit
            }
        }
    };
    Ok((exit?, captured))
}

fn exit(status: ExitStatus) -> Exit {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return Exit::Code(128 + signal);
    }
    Exit::Code(status.code().unwrap_or(1))
}
