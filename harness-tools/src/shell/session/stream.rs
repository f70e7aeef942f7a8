//! The harness's end of a command's pipe or terminal.

use std::{
    io,
    os::fd::OwnedFd,
    task::{Context, Poll, ready},
};

use rustix::{
    pty::{self, OpenptFlags},
    termios::{self, LocalModes, OptionalActions, OutputModes, Winsize},
};
use tokio::net::unix::pipe::Receiver;

use crate::shell::Captured;

/// No pipe holds more, unless root has enlarged it.
const MAX_PIPE_BYTES: usize = 1 << 20;
const CHUNK_BYTES: usize = 16 << 10;

pub(super) struct Stream {
    end: Receiver,
    pub(super) is_terminal: bool,
    /// Whether no process has the other end any longer.
    pub(super) is_closed: bool,
    /// What the model has not been shown yet.
    pub(super) unread: Captured,
}

impl Stream {
    /// Also returns the command's end.
    pub(super) fn open(is_terminal: bool, kept: usize) -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = if is_terminal {
            terminal()?
        } else {
            let (reader, writer) = io::pipe()?;
            (reader.into(), writer.into())
        };
        rustix::io::ioctl_fionbio(&ours, true)?;
        let stream = Self {
            end: Receiver::from_owned_fd_unchecked(ours)?,
            is_terminal,
            is_closed: false,
            unread: Captured::keeping(kept),
        };
        Ok((stream, theirs))
    }

    /// Reads all that is there, whether or not the runtime has noticed it yet.
    pub(super) fn drain(&mut self) {
        let mut buffer = [0; CHUNK_BYTES];
        let mut total = 0;
        while total < MAX_PIPE_BYTES {
            let read = rustix::io::read(&self.end, &mut buffer).map_err(Into::into);
            match self.keep(read, &buffer) {
                0 => return,
                count => total += count,
            }
        }
    }

    /// Is ready when more output has been read, or the stream has just closed.
    pub(super) fn poll_output(&mut self, task: &mut Context<'_>) -> Poll<()> {
        let mut buffer = [0; CHUNK_BYTES];
        while !self.is_closed {
            let read = ready!(self.end.poll_read_ready(task))
                .and_then(|()| self.end.try_read(&mut buffer));
            if self.keep(read, &buffer) > 0 || self.is_closed {
                return Poll::Ready(());
            }
        }
        Poll::Pending
    }

    fn keep(&mut self, read: io::Result<usize>, buffer: &[u8]) -> usize {
        match read {
            Ok(count @ 1..) => {
                self.unread.push(&buffer[..count]);
                return count;
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // A terminal reports its end as an error.
            _ => self.is_closed = true,
        }
        0
    }

    /// Types as much of `input` as the terminal takes, and returns how many bytes that was.
    pub(super) fn type_in(&self, input: &[u8]) -> usize {
        rustix::io::write(&self.end, input).unwrap_or_default()
    }
}

/// A terminal that does not echo, and leaves line ends as the program wrote them.
fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = pty::openpt(flags)?;
    pty::unlockpt(&ours)?;
    let theirs = pty::ioctl_tiocgptpeer(&ours, flags)?;
    let mut modes = termios::tcgetattr(&theirs)?;
    modes.local_modes.remove(LocalModes::ECHO);
    modes.output_modes.remove(OutputModes::ONLCR);
    termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    let size = Winsize {
        ws_row: 50,
        ws_col: 200,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    termios::tcsetwinsize(&theirs, size)?;
    Ok((ours, theirs))
}
