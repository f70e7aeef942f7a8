//! Against otel-tui, which is the OpenTelemetry Collector's own OTLP receiver with a screen in place of an exporter.

use std::{
    net::{TcpListener, TcpStream},
    process::Command,
    time::{Duration, Instant},
};

use crate::{
    receiver::otel,
    scene::{DELEGATED, delegate},
};

/// A tmux server of its own.
struct Terminal(String);

impl Terminal {
    fn tmux(&self, args: &[&str]) -> String {
        let output = Command::new("tmux")
            .args(["-u", "-L", &self.0])
            .args(args)
            .output()
            .unwrap();
        String::from_utf8_lossy(&output.stdout).into()
    }

    fn once(&self, holds: impl Fn(&str) -> bool) -> String {
        let began = Instant::now();
        loop {
            let screen = self.tmux(&["capture-pane", "-p"]);
            if holds(&screen) {
                return screen;
            }
            assert!(began.elapsed() < Duration::from_secs(60), "{screen}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[tokio::test]
#[ignore = "needs otel-tui and tmux"]
async fn the_collectors_receiver_takes_spans_and_metrics_and_nests_the_spans() {
    let [http, grpc] = [(); 2]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|it| it.local_addr().unwrap().port());
    let terminal = Terminal(format!("harness-otel-{http}"));
    let command = format!(
        "exec otel-tui --host 127.0.0.1 --http {http} --grpc {grpc} --disable-internal-metrics"
    );
    terminal.tmux(&["new-session", "-d", "-x", "240", "-y", "70", &command]);
    terminal.once(|_| TcpStream::connect(("127.0.0.1", http)).is_ok());

    let content = ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true");
    let otel = otel(
        Some(&format!("http://127.0.0.1:{http}")),
        &[content, ("OTEL_SERVICE_NAME", "shop")],
    )
    .unwrap();
    delegate(&otel).await;
    otel.flush().unwrap();

    terminal.once(|screen| screen.contains("shop"));
    terminal.tmux(&["send-keys", "Enter"]);
    let screen = terminal.once(|screen| screen.contains("execute_tool lookup"));
    println!("{screen}");
    // Each span's name and indent, from the left-hand column. Siblings that start together come in any order.
    let shape = |text: &str, indent: usize| {
        let mut rows: Vec<_> = text
            .lines()
            .filter_map(|line| {
                let line: String = line.chars().take(40).collect();
                let at = ["invoke_agent", "chat", "execute_tool", "check"]
                    .iter()
                    .find_map(|word| line.find(word))?;
                let name = line[at..]
                    .split(|c: char| !c.is_ascii_lowercase() && !"_ ".contains(c))
                    .next()?;
                Some((
                    line[..at].replace("[!] ", "").chars().count(),
                    name.trim().to_owned(),
                ))
            })
            .collect();
        rows.sort();
        let left = rows[0].0;
        rows.into_iter()
            .map(|(at, name)| ((at - left) / indent, name))
            .collect::<Vec<_>>()
    };
    assert_eq!(shape(&screen, 1), shape(DELEGATED, 2));

    terminal.tmux(&["send-keys", "Escape"]);
    terminal.once(|screen| !screen.contains("execute_tool lookup"));
    terminal.tmux(&["send-keys", "Tab"]);
    terminal.once(|screen| {
        screen.contains("gen_ai.client.token.usage")
            && screen.contains("gen_ai.client.operation.duration")
    });
}
