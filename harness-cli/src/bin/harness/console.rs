//! Everything that the command prints. Control characters are escaped, and a closed pipe is not an error.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    path::PathBuf,
};

use harness_core::{
    Result, RunId,
    text::{clip, printable},
};
use harness_tools::shell::quote;
use serde::Serialize;

use crate::error::Context;

// The flags that every subcommand takes.
#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Console {
    /// Act as if started in this folder.
    #[arg(short = 'C', long, global = true)]
    pub dir: Option<PathBuf>,
    /// Print one JSON value on stdout.
    #[arg(long, global = true)]
    pub json: bool,
    /// Show no progress.
    #[arg(short, long, global = true)]
    pub quiet: bool,
}

impl Console {
    /// Prints a command's result on stdout: `value` with `--json`, and otherwise `text`. It returns exit code 0.
    pub fn result(&self, value: impl Serialize, text: impl Display) -> Result<u8> {
        if self.json {
            return print_json(&value);
        }
        write_out(format!("{}\n", printable(text.to_string().trim_end_matches('\n'))).as_bytes())
    }

    /// Like [`result`](Self::result), for a value that has a text form.
    pub fn show(&self, value: impl Serialize + Display) -> Result<u8> {
        self.result(&value, &value)
    }

    /// Like [`result`](Self::result), with a line for each item, or `empty` if there are none.
    pub fn list(&self, items: &[impl Serialize + Display], empty: &str) -> Result<u8> {
        let lines: String = items.iter().map(|item| format!("{item}\n")).collect();
        self.result(items, if items.is_empty() { empty } else { &lines })
    }

    /// Prints a line on stderr, unless `--quiet` was given.
    pub fn note(&self, text: impl Display) {
        if !self.quiet {
            tell(text);
        }
    }

    /// How a suggested command starts.
    pub fn program(&self) -> String {
        self.dir.as_ref().map_or("harness".into(), |dir| {
            format!("harness -C {}", word(&dir.to_string_lossy()))
        })
    }

    /// A command about `run`, ready to paste into a shell.
    pub fn command(&self, verb: &str, run: &RunId, flags: &str) -> String {
        let id = word(run.as_str());
        let rest = if run.as_str().starts_with('-') {
            [flags, "--", &id]
        } else {
            [&id, flags, ""]
        };
        [&self.program(), verb]
            .into_iter()
            .chain(rest)
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
    }
}

/// `text` as one word of a shell command.
pub fn word(text: &str) -> String {
    if text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
    {
        text.into()
    } else {
        quote(text)
    }
}

/// Whether a person is there to be asked.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Prints a line on stderr.
pub fn tell(text: impl Display) {
    write_err(&format!("{}\n", printable(&text.to_string())));
}

/// Prints a warning on stderr, even with `--quiet`.
pub fn warn(text: impl Display) {
    tell(format!("warning: {text}"));
}

/// Writes to stderr as it is. Only for text of our own, or text that is already printable.
pub fn write_err(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Writes to stdout as it is, and returns exit code 0.
pub fn write_out(bytes: &[u8]) -> Result<u8> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => fail!("stdout: {error}"),
        _ => Ok(0),
    }
}

/// JSON leaves some characters that steer a terminal unescaped. Escaping them keeps the value the same.
pub fn print_json(value: &impl Serialize) -> Result<u8> {
    let json = serde_json::to_string_pretty(value).context("the result")?;
    let mut safe = String::new();
    for c in json.chars() {
        if c > '~' && printable(c.encode_utf8(&mut [0; 4])).starts_with('\\') {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    write_out((safe + "\n").as_bytes())
}

/// The start of `text` as one line of at most `max` characters.
pub fn one_line(text: &str, max: usize) -> String {
    let chars = text
        .split_whitespace()
        .flat_map(|word| [' '].into_iter().chain(word.chars()))
        .skip(1);
    printable(&clip(&chars.take(max + 1).collect::<String>(), max)).into_owned()
}

/// Paths as an indented list, which starts on a new line.
pub fn bullets<'a>(paths: impl IntoIterator<Item = &'a String>) -> String {
    paths
        .into_iter()
        .map(|path| format!("\n  - {}", one_line(path, 4096)))
        .collect()
}
