//! Everything that the command prints. Text stays text, and a reader that has gone away is no error.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    path::PathBuf,
};

use harness_core::{
    Error, Result, RunId,
    text::{clip, printable},
};
use harness_tools::shell::quote;
use serde::Serialize;

pub struct Console {
    pub json: bool,
    pub quiet: bool,
    /// The `-C` that was given, which every suggested command needs too.
    pub dir: Option<PathBuf>,
}

impl Console {
    /// Prints a command's result on stdout: `value` with `--json`, and otherwise `text`.
    pub fn result(&self, value: &impl Serialize, text: impl Display) -> Result<()> {
        if self.json {
            return print_json(value);
        }
        let text = text.to_string();
        write_out(format!("{}\n", printable(text.trim_end_matches('\n'))).as_bytes())
    }

    /// How a suggested command starts.
    pub fn program(&self) -> String {
        self.dir.as_ref().map_or("harness".into(), |dir| format!("harness -C {}", word(&dir.to_string_lossy())))
    }

    /// A command about `run`, ready to paste into a shell.
    pub fn command(&self, verb: &str, run: &RunId, flags: &str) -> String {
        let (program, id) = (self.program(), word(run.as_str()));
        let rest = if run.as_str().starts_with('-') { [flags, "--", &id] } else { [&id, flags, ""] };
        [&program, verb].into_iter().chain(rest).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }
}

/// `text` as one word of a shell command.
pub fn word(text: &str) -> String {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) { text.into() } else { quote(text) }
}

/// Whether a person is there to be asked.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Prints a line on stderr.
pub fn tell(text: impl Display) {
    write_err(&format!("{}\n", printable(&text.to_string())));
}

/// Writes to stderr as it is. Only for text of our own, or text that is already printable.
pub fn write_err(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Writes to stdout as it is.
pub fn write_out(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(failed("stdout", error)),
        _ => Ok(()),
    }
}

/// JSON leaves some characters that steer a terminal unescaped. Escaping them keeps the value the same.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(value).map_err(|error| failed("the result", error))?;
    let mut safe = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if c > '~' && printable(c.encode_utf8(&mut [0; 4])).starts_with('\\') {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    write_out((safe + "\n").as_bytes())
}

/// The start of `text` as one line of at most `most` characters.
pub fn one_line(text: &str, most: usize) -> String {
    let chars = text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    printable(&clip(&chars.take(most + 1).collect::<String>(), most)).into_owned()
}

/// Each item on a line of its own, or `none`.
pub fn lines(items: impl IntoIterator<Item = impl Display>, none: &str) -> String {
    let lines: String = items.into_iter().map(|item| format!("{item}\n")).collect();
    if lines.is_empty() { none.into() } else { lines }
}

pub fn switched_off(setting: &str) -> Error {
    Error::Invalid(format!("`{setting}` is off; add `{setting}: true` to harness.yaml"))
}

/// An error that is not the user's mistake.
pub fn failed(what: impl Display, why: impl Display) -> Error {
    Error::Environment(format!("{what}: {why}"))
}
