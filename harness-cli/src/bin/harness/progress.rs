//! What a run is doing, on stderr: a line for each call and verdict, and on a terminal a live line of totals.

use std::{
    io::{IsTerminal, stderr},
    time::{Duration, Instant},
};

use harness_core::{
    Live, Money, Receipt, Result, RunHandle, Spent, Value,
    model::Call,
    verify::{Evidence, Outcome, Pass},
};
use tokio_util::sync::CancellationToken;

use crate::console::{Console, one_line, write_err};

const CLEAR_LINE: &str = "\r\x1b[K";
const WIDTH: usize = 110;

pub struct Progress<'a> {
    console: &'a Console,
    /// Whether stderr is a terminal, on which the line of totals is drawn.
    live: bool,
    spent: Spent,
    since: Instant,
    /// The model's line so far.
    words: String,
    doing: &'static str,
    /// Why the last request failed, if it did.
    failure: String,
}

impl<'a> Progress<'a> {
    /// Progress for a run that has already spent this much.
    pub fn new(console: &'a Console, spent: Spent) -> Self {
        let terminal =
            stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        let live = terminal && !console.quiet;
        Self {
            console,
            live,
            spent,
            since: Instant::now(),
            words: String::new(),
            doing: "",
            failure: String::new(),
        }
    }

    /// Shows the run until it returns. An interrupt cancels it, which leaves it resumable.
    pub async fn follow(
        mut self,
        mut run: RunHandle,
        interrupt: &CancellationToken,
    ) -> Result<Receipt> {
        let mut ticks = tokio::time::interval(Duration::from_millis(100));
        let mut cancelled = false;
        loop {
            tokio::select! {
                event = run.next_event() => match event {
                    Some(event) => self.show(event),
                    None => break,
                },
                _ = ticks.tick(), if self.live => self.draw(),
                () = interrupt.cancelled(), if !cancelled => {
                    cancelled = true;
                    self.line("Stopping. A second Ctrl-C ends the process at once.");
                    run.cancel();
                }
            }
        }
        self.end_words();
        self.clear();
        run.await
    }

    fn show(&mut self, event: Live) {
        match event {
            Live::Text(piece) if self.live => {
                for (at, part) in piece.split('\n').enumerate() {
                    if at > 0 {
                        self.end_words();
                    }
                    self.words += part;
                }
            }
            Live::Reasoning(_) => self.doing = "thinking",
            Live::Spent { usage, cost } => {
                self.end_words();
                self.doing = "";
                self.failure.clear();
                self.spent.steps += 1;
                self.spent.tokens = self.spent.tokens.saturating_add(usage.total());
                self.spent.cost = self.spent.cost + cost;
                self.draw();
            }
            Live::Failed { reason, .. } => {
                self.words.clear();
                let why = if reason == self.failure {
                    "the same again".into()
                } else {
                    one_line(&reason, 300)
                };
                self.line(&format!("! {why}"));
                self.failure = reason;
            }
            Live::Call(call) => self.line(&call_line(&call)),
            Live::Result(end) if end.failure.is_some() => {
                self.line(&one_line(
                    &format!("✗ {}: {}", end.tool, end.content.text),
                    2 * WIDTH,
                ));
            }
            Live::Verdict(evidence) => self.line(&verdict_line(&evidence)),
            Live::AnswerVoided => self.line("! The model's answer was not accepted."),
            Live::FreshStart => {
                self.line("! Starting afresh: the changes of this attempt are undone.")
            }
            _ => {}
        }
    }

    /// Prints the model's line with a `>` in front, so that it cannot pass for the command's own output.
    fn end_words(&mut self) {
        let words = std::mem::take(&mut self.words);
        if !words.trim().is_empty() {
            self.line(&format!("  > {}", words.trim_end()));
        }
    }

    fn line(&self, text: &str) {
        self.clear();
        self.console.note(text);
    }

    fn clear(&self) {
        if self.live {
            write_err(CLEAR_LINE);
        }
    }

    fn draw(&self) {
        if !self.live {
            return;
        }
        let Spent {
            steps,
            tokens,
            cost,
            time_ms,
            ..
        } = self.spent;
        let cost = if cost > Money::ZERO {
            format!(" · {cost}")
        } else {
            String::new()
        };
        let seconds = time_ms / 1000 + self.since.elapsed().as_secs();
        let latest = &self.words[self
            .words
            .ceil_char_boundary(self.words.len().saturating_sub(40))..];
        let doing = one_line(
            if latest.is_empty() {
                self.doing
            } else {
                latest
            },
            40,
        );
        // With wrapping off, the line can be cleared whatever the terminal's width.
        write_err(&format!(
            "{CLEAR_LINE}\x1b[?7l[step {steps} · {tokens} tokens{cost} · {seconds}s] {doing}\x1b[?7h"
        ));
    }
}

fn call_line(call: &Call) -> String {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let subject = ["command", "pattern", "path", "url"]
        .into_iter()
        .find_map(|key| arguments.get(key)?.as_str());
    one_line(
        &format!("→ {} {}", call.name, subject.unwrap_or(&call.arguments)),
        WIDTH,
    )
}

fn verdict_line(evidence: &Evidence) -> String {
    let outcome = evidence.verdict.outcome;
    let at_start = evidence.pass == Pass::Start;
    let (mark, lines) = match outcome {
        Outcome::Pass => ("✓ passed", 0),
        Outcome::Fail => ("✗ failed", 1),
        Outcome::Inconclusive | Outcome::Waiting => ("? undecided", 3),
    };
    let when = if at_start { " before any work" } else { "" };
    let why = evidence
        .verdict
        .evidence
        .lines()
        .take(lines)
        .map(|line| format!("\n  | {}", one_line(line, WIDTH)));
    let mut text =
        one_line(&format!("{mark}{when}: {}", evidence.name), WIDTH) + &why.collect::<String>();
    if at_start && outcome == Outcome::Inconclusive {
        text += "\n  The run cannot end verified while this check cannot decide.";
    }
    text
}
