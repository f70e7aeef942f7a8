//! Headless Chromium, driven over its DevTools pipe: JSON messages that each end with a zero byte.

use std::{io, path::Path, process::Stdio};

use data_encoding::BASE64;
use harness_core::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
};

use crate::{
    evidence::clip,
    verifier::{Halt, Judged},
    work::Work,
};

/// Where the workspace's files are served. No request for it leaves the browser.
pub(super) const WORKSPACE: &str = "http://workspace.localhost/";
const MOST_MESSAGE_BYTES: u64 = 64 << 20;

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

pub(super) struct Chromium<'a> {
    work: Option<Work<'a>>,
    to: ChildStdin,
    from: BufReader<ChildStdout>,
    sent: u64,
    /// The open tab, and its main frame.
    pub(super) tab: Option<(String, String)>,
    /// What has gone wrong on the page: uncaught exceptions, and a document that came with an error.
    pub(super) faults: Vec<String>,
    child: Child,
    _profile: TempDir,
}

impl<'a> Chromium<'a> {
    /// Starts a browser with an empty profile that can reach `hosts` and nothing else.
    pub(super) async fn start(program: Option<&Path>, hosts: &[String], work: Option<Work<'a>>) -> Judged<Self> {
        let profile = tempfile::tempdir()?;
        let allowed: String = hosts.iter().map(|host| format!(", EXCLUDE {host}")).collect();
        let mut child = Command::new("sh")
            .args(["-c", LAUNCH])
            .arg(program.unwrap_or(Path::new("")))
            .args(FLAGS)
            .arg(format!("--host-resolver-rules=MAP * ~NOTFOUND{allowed}"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .envs([("HOME", profile.path()), ("TMPDIR", profile.path())])
            .env("FALLBACKS", if program.is_some() { "" } else { "chromium chromium-browser google-chrome" })
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        let (to, from) =
            child.stdin.take().zip(child.stdout.take()).ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?;
        let mut browser = Self {
            work,
            to,
            from: BufReader::new(from),
            sent: 0,
            tab: None,
            faults: Vec::new(),
            child,
            _profile: profile,
        };
        let missing = "Chromium did not start; install it on the PATH, or name it with `Flow::browser`";
        browser.call("Browser.getVersion", json!({})).await.map_err(|_| Halt::Unsure(missing.into()))?;
        Ok(browser)
    }

    /// Opens a tab that shares no cookies or storage with the one before.
    pub(super) async fn open_tab(&mut self) -> Judged<()> {
        self.tab = None;
        let context = self.call("Target.createBrowserContext", json!({})).await?["browserContextId"].take();
        self.call("Browser.setDownloadBehavior", json!({"behavior": "deny", "browserContextId": context})).await?;
        let target = self
            .call("Target.createTarget", json!({"url": "about:blank", "browserContextId": context}))
            .await?["targetId"]
            .take();
        let session =
            self.call("Target.attachToTarget", json!({"targetId": target, "flatten": true})).await?["sessionId"].take();
        self.tab = session.as_str().map(String::from).zip(target.as_str().map(String::from));
        self.faults.clear();
        for domain in ["Page", "Runtime", "Network"] {
            self.call(&format!("{domain}.enable"), json!({})).await?;
        }
        self.call("Fetch.enable", json!({"patterns": [{"urlPattern": format!("{WORKSPACE}*")}]})).await.map(drop)
    }

    /// Ends the browser and waits for it, so that its profile can be removed.
    pub(super) async fn close(mut self) {
        self.tab = None;
        if self.send("Browser.close", json!({})).await.is_ok() {
            let _ = tokio::time::timeout(std::time::Duration::from_secs(5), self.child.wait()).await;
        }
    }

    async fn send(&mut self, method: &str, params: Value) -> io::Result<u64> {
        self.sent += 1;
        let mut message = json!({"id": self.sent, "method": method, "params": params});
        if let Some((session, _)) = &self.tab {
            message["sessionId"] = json!(session);
        }
        self.to.write_all(format!("{message}\0").as_bytes()).await.map(|()| self.sent)
    }

    pub(super) async fn call(&mut self, method: &str, params: Value) -> Judged<Value> {
        self.try_call(method, params).await?.map_err(|why| Halt::Unsure(format!("the browser refused {method}: {why}")))
    }

    /// The result or the browser's refusal. Events that come first are dealt with on the way.
    pub(super) async fn try_call(&mut self, method: &str, params: Value) -> Judged<Result<Value, String>> {
        let id = self.send(method, params).await?;
        loop {
            let mut bytes = Vec::new();
            (&mut self.from).take(MOST_MESSAGE_BYTES).read_until(0, &mut bytes).await?;
            let bytes = bytes.strip_suffix(&[0]).ok_or_else(|| Halt::Unsure("the browser stopped answering".into()))?;
            let mut message: Value = serde_json::from_slice(bytes).unwrap_or_default();
            match message["error"]["message"].as_str() {
                _ if message["id"] != id => self.event(&message).await?,
                Some(why) => return Ok(Err(why.into())),
                None => return Ok(Ok(message["result"].take())),
            }
        }
    }

    async fn event(&mut self, event: &Value) -> Judged<()> {
        let Some((_, frame)) = self.tab.as_ref().filter(|(session, _)| event["sessionId"] == **session) else {
            return Ok(());
        };
        let params = &event["params"];
        let fault = match event["method"].as_str().unwrap_or_default() {
            "Fetch.requestPaused" => return self.serve(params).await,
            "Page.javascriptDialogOpening" => {
                self.send("Page.handleJavaScriptDialog", json!({"accept": true})).await?;
                None
            }
            "Runtime.exceptionThrown" => {
                let details = &params["exceptionDetails"];
                let said = details["exception"]["description"].as_str().or(details["exception"]["value"].as_str());
                Some(format!("the page threw {}", clip(&said.unwrap_or("an exception").replace(WORKSPACE, ""), 300)))
            }
            "Network.responseReceived" if params["type"] == "Document" && params["frameId"] == **frame => {
                let (status, url) =
                    (params["response"]["status"].as_u64(), params["response"]["url"].as_str().unwrap_or_default());
                status
                    .filter(|status| *status >= 400)
                    .map(|status| format!("{} answers {status}", url.replace(WORKSPACE, "")))
            }
            _ => None,
        };
        self.faults.extend(fault.filter(|_| self.faults.len() < 10));
        Ok(())
    }

    async fn serve(&mut self, paused: &Value) -> Judged<()> {
        let url = url::Url::parse(paused["request"]["url"].as_str().unwrap_or_default()).ok();
        let path = url
            .map(|url| percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().into_owned())
            .unwrap_or_default();
        let path = if path.ends_with('/') { format!("{path}index.html") } else { path };
        let body = match self.work.as_ref().filter(|_| !path.contains("/.")) {
            Some(work) if work.may_quote(path.trim_start_matches('/')) => {
                work.bytes(path.trim_start_matches('/')).await.ok()
            }
            _ => None,
        };
        let kind = match path.rsplit('.').next().unwrap_or_default() {
            "html" | "htm" => "text/html; charset=utf-8",
            "js" | "mjs" => "text/javascript",
            "css" => "text/css",
            "json" => "application/json",
            "svg" => "image/svg+xml",
            "wasm" => "application/wasm",
            _ => "application/octet-stream",
        };
        let reply = json!({
            "requestId": paused["requestId"],
            "responseCode": if body.is_some() { 200 } else { 404 },
            "responseHeaders": [{"name": "Content-Type", "value": kind}],
            "body": BASE64.encode(body.as_deref().unwrap_or(b"Not found")),
        });
        Ok(self.send("Fetch.fulfillRequest", reply).await.map(drop)?)
    }
}
