//! Headless Chromium's DevTools pipe: JSON messages that each end with a zero byte.

use std::{io, path::Path, process::Stdio};

use harness_core::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
};

const MAX_MESSAGE_BYTES: u64 = 64 << 20;

/// Gives the browser our pipes as its descriptors 3 and 4. As root it starts only without its own sandbox.
const LAUNCH: &str = r#"[ "$(id -u)" = 0 ] && set -- --no-sandbox "$@"
for name in ${0:+"$0"} ${FALLBACKS}; do
  command -v "$name" >/dev/null && exec "$name" "$@" 3<&0 4>&1 </dev/null >/dev/null
done"#;
const FLAGS: [&str; 11] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
];

/// A headless Chromium, driven by raw messages of the DevTools protocol. [`Flow`](super::Flow) is built on it. Use it
/// for a browser check that `Flow`'s steps cannot express. The browser is killed when this is dropped.
#[derive(Debug)]
pub struct DevTools {
    /// The session of the tab that commands go to. With none, they go to the browser.
    pub session: Option<String>,
    to: ChildStdin,
    from: BufReader<ChildStdout>,
    sent: u64,
    child: Child,
    _profile: TempDir,
}

impl DevTools {
    /// Starts `program`, or a Chromium from the `PATH`, with an empty profile. It can reach `hosts` and no others.
    pub fn start(program: Option<&Path>, hosts: &[String]) -> io::Result<Self> {
        let profile = tempfile::tempdir()?;
        let allowed: String = hosts
            .iter()
            .map(|host| format!(", EXCLUDE {host}"))
            .collect();
        let mut child = Command::new("sh")
            .args(["-c", LAUNCH])
            .arg(program.unwrap_or(Path::new("")))
            .args(FLAGS)
            .arg(format!("--host-resolver-rules=MAP * ~NOTFOUND{allowed}"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .envs([("HOME", profile.path()), ("TMPDIR", profile.path())])
            .env(
                "FALLBACKS",
                if program.is_some() {
                    ""
                } else {
                    "chromium chromium-browser google-chrome"
                },
            )
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        let (to, from) = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?;
        Ok(Self {
            session: None,
            to,
            from: BufReader::new(from),
            sent: 0,
            child,
            _profile: profile,
        })
    }

    /// Sends a command, and returns the `id` that its reply will have.
    pub async fn send(&mut self, method: &str, params: Value) -> io::Result<u64> {
        self.sent += 1;
        let mut message = json!({"id": self.sent, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = json!(session);
        }
        self.to
            .write_all(format!("{message}\0").as_bytes())
            .await
            .map(|()| self.sent)
    }

    /// The next reply or event, of at most 64 MiB.
    pub async fn receive(&mut self) -> io::Result<Value> {
        let mut bytes = Vec::new();
        (&mut self.from)
            .take(MAX_MESSAGE_BYTES)
            .read_until(0, &mut bytes)
            .await?;
        let bytes = bytes
            .strip_suffix(&[0])
            .ok_or_else(|| io::Error::other("the browser stopped answering"))?;
        Ok(serde_json::from_slice(bytes).unwrap_or_default())
    }

    /// Ends the browser and waits for it, so that its profile can be removed.
    pub async fn close(&mut self) {
        self.session = None;
        if self.send("Browser.close", json!({})).await.is_ok() {
            let _ =
                tokio::time::timeout(std::time::Duration::from_secs(5), self.child.wait()).await;
        }
    }
}
