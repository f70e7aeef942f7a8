//! The result of a command.

use std::{collections::VecDeque, fmt, time::Duration};

use harness_core::TimeSpan;

/// How much of the output is kept, unless the shell is told otherwise.
pub(crate) const DEFAULT_OUTPUT_BYTES: usize = 4 << 20;
/// Read beyond each cut, so that a secret that lies across it is still recognised.
const MARGIN: usize = 32 << 10;

/// A command that has ended, with every process that it started.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ran {
    /// How it ended.
    pub exit: Exit,
    /// Standard output and error as they were written, with secrets masked: by default the first and last 2 MiB.
    /// If the sandbox blocked something, last lines that start with `[sandbox]` name the setting that grants it.
    pub output: String,
    /// Whether the middle of the output was left out.
    pub shortened: bool,
    /// Whether it ran in the sandbox.
    pub confined: bool,
    /// Which changes of a check's command were taken back, and by which path rules. The check must then not pass,
    /// since the command saw other files than those that are there now.
    pub taken_back: Option<String>,
}

impl Ran {
    /// Whether it exited with code 0, and nothing was [taken back](Self::taken_back).
    pub fn success(&self) -> bool {
        self.exit == Exit::Code(0) && self.taken_back.is_none()
    }
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exit {
    /// By itself. Death by a signal is 128 plus the signal's number, as in a shell.
    Code(i32),
    /// It was ended after this long.
    TimedOut(Duration),
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::TimedOut(limit) => write!(f, "timed out after {}", TimeSpan(*limit)),
        }
    }
}

/// Both ends of a stream of any length.
pub(crate) struct Captured {
    end: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Captured {
    pub(super) fn keeping(bytes: usize) -> Self {
        Self {
            end: bytes / 2 + MARGIN,
            head: Vec::new(),
            tail: VecDeque::new(),
            dropped: 0,
        }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(self.end - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(self.end);
        self.tail.drain(..excess);
        self.dropped += excess;
    }

    /// Gives what has come so far, and starts afresh.
    #[cfg(target_os = "linux")]
    pub(super) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::keeping((self.end - MARGIN) * 2))
    }

    pub(super) fn is_shortened(&self) -> bool {
        self.dropped > 0
    }

    /// The bytes as they came, unless some were left out.
    pub(crate) fn whole(mut self) -> Option<Vec<u8>> {
        self.head.extend(self.tail);
        (self.dropped == 0).then_some(self.head)
    }

    pub(crate) fn text(mut self, mask: impl Fn(&str) -> String) -> String {
        let masked = |bytes: &[u8]| mask(&String::from_utf8_lossy(bytes));
        if self.dropped == 0 {
            self.head.extend(self.tail);
            return masked(&self.head);
        }
        let head = masked(&self.head);
        let tail = masked(self.tail.make_contiguous());
        let head = &head[..head.floor_char_boundary(head.len().saturating_sub(MARGIN))];
        let tail = &tail[tail.ceil_char_boundary(MARGIN)..];
        format!(
            "{head}\n[{} bytes left out]\n{tail}",
            self.dropped + 2 * MARGIN
        )
    }
}
