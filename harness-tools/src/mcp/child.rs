//! Starts a server's process with a clean environment, drains its stderr, and kills it when this process ends.

use std::{
    io,
    path::PathBuf,
    pin::Pin,
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, ReadBuf},
    process::{ChildStderr, ChildStdin, ChildStdout, Command},
    sync::watch,
};

use crate::http::variables::ORDINARY;

const KEPT_STDERR_BYTES: usize = 4096;
/// The client refuses a message of half this size, but only once its line has ended.
const MAX_LINE_BYTES: usize = 32 << 20;

pub(super) struct Program {
    pub(super) command: PathBuf,
    pub(super) args: Vec<String>,
    pub(super) env: Vec<(String, String)>,
    pub(super) dir: PathBuf,
}

/// Dropping this ends the server and all that it started.
pub(super) struct Child {
    _server: tokio::process::Child,
    #[cfg(unix)]
    _guard: tokio::process::Child,
    stderr: watch::Receiver<Vec<u8>>,
    line: Arc<AtomicUsize>,
}

/// A server's output, which fails when a line passes the size limit.
pub(super) struct Lines {
    stdout: ChildStdout,
    /// The length of the present line, to within one read.
    line: Arc<AtomicUsize>,
}

impl AsyncRead for Lines {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let line = self.line.load(Relaxed);
        if line > MAX_LINE_BYTES {
            return Poll::Ready(Err(io::ErrorKind::FileTooLarge.into()));
        }
        ready!(Pin::new(&mut self.stdout).poll_read(cx, buffer))?;
        let read = &buffer.filled()[before..];
        self.line.store(
            if read.contains(&b'\n') {
                0
            } else {
                line + read.len()
            },
            Relaxed,
        );
        Poll::Ready(Ok(()))
    }
}

impl Program {
    pub(super) fn start(&self) -> io::Result<(Child, (Lines, ChildStdin))> {
        let mut command = Command::new(&self.command);
        let ordinary = ORDINARY
            .iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        command
            .args(&self.args)
            .current_dir(&self.dir)
            .env_clear()
            .envs(ordinary)
            .envs(self.env.iter().cloned());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(cfg!(not(unix)));
        #[cfg(unix)]
        let guard = guard(&mut command)?;
        let mut server = command.spawn()?;
        let pipes = server
            .stdout
            .take()
            .zip(server.stdin.take())
            .zip(server.stderr.take());
        let ((stdout, stdin), stderr) =
            pipes.ok_or_else(|| io::Error::other("its pipes did not open"))?;
        let (tail, kept) = watch::channel(Vec::new());
        tokio::spawn(drain(stderr, tail));
        let lines = Lines {
            stdout,
            line: Arc::default(),
        };
        let child = Child {
            _server: server,
            #[cfg(unix)]
            _guard: guard,
            stderr: kept,
            line: lines.line.clone(),
        };
        Ok((child, (lines, stdin)))
    }
}

/// Starts the leader of the server's process group, which ends the group when its own input closes.
/// The kernel closes that pipe however this process ends, so not even SIGKILL leaves a server behind.
#[cfg(unix)]
fn guard(server: &mut Command) -> io::Result<tokio::process::Child> {
    let guard = Command::new("/bin/sh")
        .args([
            "-c",
            "trap '' TERM; read _; kill -s TERM 0; sleep 1; kill -s KILL 0",
        ])
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;
    let group = guard.id().and_then(|id| id.try_into().ok());
    server.process_group(group.ok_or_else(|| io::Error::other("its guard has ended"))?);
    Ok(guard)
}

async fn drain(mut stderr: ChildStderr, tail: watch::Sender<Vec<u8>>) {
    let mut buffer = vec![0; 16 * 1024];
    while let Ok(read @ 1..) = stderr.read(&mut buffer).await {
        tail.send_modify(|tail| {
            tail.extend_from_slice(&buffer[..read]);
            if tail.len() > KEPT_STDERR_BYTES {
                // Only whole lines go, since half of a secret could not be masked.
                let excess = tail.len() - KEPT_STDERR_BYTES;
                let line_end = tail[excess..].iter().position(|byte| *byte == b'\n');
                tail.drain(..line_end.map_or(tail.len(), |at| excess + at + 1));
            }
        });
    }
}

impl Child {
    /// The last lines of the server's stderr, after a moment for those of a server that is ending.
    pub(super) async fn stderr_tail(&self) -> String {
        if self.line.load(Relaxed) > MAX_LINE_BYTES {
            return format!(
                "\nIt was cut off in a line over the limit of {} MiB.",
                MAX_LINE_BYTES >> 20
            );
        }
        let mut stderr = self.stderr.clone();
        let _ = tokio::time::timeout(Duration::from_millis(300), stderr.wait_for(|_| false)).await;
        let tail = String::from_utf8_lossy(&stderr.borrow()).trim().to_owned();
        if tail.is_empty() {
            tail
        } else {
            format!("\nIts last output:\n{tail}")
        }
    }
}
