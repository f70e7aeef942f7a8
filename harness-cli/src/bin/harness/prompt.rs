//! Asks the person at the terminal. Only a typed yes is a yes.

use std::io::{self, Write};

use harness_core::{Answer, Pending, Value, approval::Need};

use crate::console::{tell, write_err};

/// Puts a request to the person. `None` leaves it for later.
pub async fn ask(request: Pending) -> Option<Answer> {
    on_own_thread(move || {
        tell(format!("\n{}", describe(&request)));
        loop {
            let line = read_line(choices(request.kind))?;
            let (word, reason) = line
                .split_once(' ')
                .unwrap_or((&line, "no reason was given"));
            let answer = match (request.kind, line.to_lowercase().as_str()) {
                (_, "l" | "later") => return None,
                (_, "") => continue,
                (Need::Outcome, "h" | "happened") => Answer::Happened,
                (Need::Outcome, "d" | "did not") => Answer::DidNotHappen,
                (Need::Outcome, _) => continue,
                (Need::Question, _) => Answer::reply(&line),
                (_, "y" | "yes") => Answer::Approve,
                (Need::Approval, "e" | "edit") => match edit(&request.arguments) {
                    Ok(edited) if agrees(&format!("Approve {} {edited}?", request.subject)) => {
                        Answer::ApproveWith(edited)
                    }
                    Ok(_) => continue,
                    Err(error) => {
                        tell(format!("The arguments were not changed: {error}"));
                        continue;
                    }
                },
                _ if matches!(word.to_lowercase().trim_end_matches(','), "n" | "no") => {
                    Answer::reject(reason.trim())
                }
                _ => continue,
            };
            return Some(answer);
        }
    })
    .await
}

/// Whether the person says yes to `question`.
pub async fn confirm(question: String) -> bool {
    on_own_thread(move || Some(agrees(&question)))
        .await
        .unwrap_or(false)
}

/// A request with every line after its first marked, so that none can pass for the command's own output.
pub fn describe(request: &Pending) -> String {
    request.to_string().trim_end().replace('\n', "\n  | ")
}

fn choices(need: Need) -> &'static str {
    match need {
        Need::Approval => "Approve? [y]es, [n]o and why, [e]dit, [l]ater: ",
        Need::Question => "Your answer, or [l]ater: ",
        Need::Outcome => "Did it take effect? [h]appened, [d]id not, [l]ater: ",
        _ => "Accept? [y]es, [n]o and why, [l]ater: ",
    }
}

fn agrees(question: &str) -> bool {
    tell(question);
    read_line("[y]es or [n]o: ")
        .is_some_and(|line| matches!(line.to_lowercase().as_str(), "y" | "yes"))
}

/// A read from the terminal cannot be cancelled, so it must not hold up the runtime when that ends.
async fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> Option<T> + Send + 'static,
) -> Option<T> {
    let (send, result) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || send.send(work()).ok());
    result.await.ok().flatten()
}

fn read_line(prompt: &str) -> Option<String> {
    // What was typed before the question was shown is no answer to it.
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    write_err(prompt);
    io::stdin()
        .lines()
        .next()?
        .ok()
        .map(|line| line.trim().to_owned())
}

fn edit(arguments: &Value) -> io::Result<Value> {
    let mut file = tempfile::Builder::new().suffix(".json").tempfile()?;
    writeln!(file, "{arguments:#}")?;
    let editor = ["VISUAL", "EDITOR"]
        .into_iter()
        .find_map(crate::variable)
        .unwrap_or_else(|| "vi".into());
    let mut command = std::process::Command::new("sh");
    let status = command
        .args(["-c", &format!("{editor} \"$1\""), "sh"])
        .arg(file.path())
        .stdout(io::stderr())
        .status()?;
    if !status.success() {
        return Err(io::Error::other(format!("`{editor}` ended with {status}")));
    }
    Ok(serde_json::from_str(
        std::fs::read_to_string(file.path())?.trim_start_matches('\u{feff}'),
    )?)
}
