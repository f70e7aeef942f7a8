//! A browser's tab: it is served the workspace's files, and what goes wrong in it is noted.

use std::path::Path;

use data_encoding::BASE64;
use harness_core::{Value, json};

use super::{DevTools, request::Requests};
use crate::{
    evidence::clip,
    halt::{CheckResult, Halt},
    work::Work,
};

/// Where the workspace's files are served. No request for it leaves the browser.
pub(super) const WORKSPACE: &str = "http://workspace.localhost/";

pub(super) struct Chromium<'a> {
    work: Option<Work<'a>>,
    pub(super) pipe: DevTools,
    /// The open tab's main frame.
    pub(super) frame: Option<String>,
    /// What has gone wrong on the page: uncaught exceptions, and a document that came with an error.
    pub(super) faults: Vec<String>,
    pub(super) requests: Requests,
}

impl<'a> Chromium<'a> {
    /// Starts a browser with an empty profile that can reach `hosts` and nothing else.
    pub(super) async fn start(
        program: Option<&Path>,
        hosts: &[String],
        work: Option<Work<'a>>,
    ) -> CheckResult<Self> {
        let pipe = DevTools::start(program, hosts)?;
        let mut browser = Self {
            work,
            pipe,
            frame: None,
            faults: Vec::new(),
            requests: Requests::default(),
        };
        let missing =
            "Chromium did not start; install it on the PATH, or name it with `Flow::browser`";
        browser
            .call("Browser.getVersion", json!({}))
            .await
            .map_err(|_| Halt::Inconclusive(missing.into()))?;
        Ok(browser)
    }

    /// Opens a tab that shares no cookies or storage with the one before.
    pub(super) async fn open_tab(&mut self) -> CheckResult<()> {
        self.pipe.session = None;
        let context =
            self.call("Target.createBrowserContext", json!({})).await?["browserContextId"].take();
        self.call(
            "Browser.setDownloadBehavior",
            json!({"behavior": "deny", "browserContextId": context}),
        )
        .await?;
        let target = self
            .call(
                "Target.createTarget",
                json!({"url": "about:blank", "browserContextId": context}),
            )
            .await?["targetId"]
            .take();
        let session = self
            .call(
                "Target.attachToTarget",
                json!({"targetId": target, "flatten": true}),
            )
            .await?["sessionId"]
            .take();
        [self.pipe.session, self.frame] = [session, target].map(|id| id.as_str().map(String::from));
        self.faults.clear();
        self.requests = Requests::default();
        for domain in ["Page", "Runtime", "Network"] {
            self.call(&format!("{domain}.enable"), json!({})).await?;
        }
        self.call(
            "Fetch.enable",
            json!({"patterns": [{"urlPattern": format!("{WORKSPACE}*")}]}),
        )
        .await
        .map(drop)
    }

    pub(super) async fn call(&mut self, method: &str, params: Value) -> CheckResult<Value> {
        self.try_call(method, params)
            .await?
            .map_err(|why| Halt::Inconclusive(format!("the browser refused {method}: {why}")))
    }

    /// The result or the browser's refusal. Events that come first are dealt with on the way.
    pub(super) async fn try_call(
        &mut self,
        method: &str,
        params: Value,
    ) -> CheckResult<Result<Value, String>> {
        let id = self.pipe.send(method, params).await?;
        loop {
            let mut message = self.pipe.receive().await?;
            match message["error"]["message"].as_str() {
                _ if message["id"] != id => self.event(&message).await?,
                Some(why) => return Ok(Err(why.into())),
                None => return Ok(Ok(message["result"].take())),
            }
        }
    }

    async fn event(&mut self, event: &Value) -> CheckResult<()> {
        let is_ours = self
            .pipe
            .session
            .as_ref()
            .is_some_and(|session| event["sessionId"] == **session);
        let Some(frame) = self.frame.as_ref().filter(|_| is_ours) else {
            return Ok(());
        };
        let params = &event["params"];
        let fault = match event["method"].as_str().unwrap_or_default() {
            "Fetch.requestPaused" => return self.serve(params).await,
            "Page.javascriptDialogOpening" => {
                self.pipe
                    .send("Page.handleJavaScriptDialog", json!({"accept": true}))
                    .await?;
                None
            }
            "Runtime.exceptionThrown" => {
                let details = &params["exceptionDetails"];
                let said = details["exception"]["description"]
                    .as_str()
                    .or(details["exception"]["value"].as_str());
                Some(format!(
                    "the page threw {}",
                    clip(&said.unwrap_or("an exception").replace(WORKSPACE, ""), 300)
                ))
            }
            "Network.responseReceived"
                if params["type"] == "Document" && params["frameId"] == **frame =>
            {
                let status = params["response"]["status"].as_u64();
                let url = params["response"]["url"].as_str().unwrap_or_default();
                status
                    .filter(|status| *status >= 400)
                    .map(|status| format!("{} answers {status}", url.replace(WORKSPACE, "")))
            }
            "Network.requestWillBeSent" => {
                let mut asked = None;
                // It is asked for at once, since it goes with its page.
                if params["request"]["hasPostData"] == true
                    && params["request"]["postData"].is_null()
                {
                    let request = json!({"requestId": params["requestId"]});
                    asked = Some(
                        self.pipe
                            .send("Network.getRequestPostData", request)
                            .await?,
                    );
                }
                self.requests.note(params, asked);
                None
            }
            _ => {
                self.requests.note_reply(event);
                None
            }
        };
        self.faults.extend(fault.filter(|_| self.faults.len() < 10));
        Ok(())
    }

    async fn serve(&mut self, paused: &Value) -> CheckResult<()> {
        let url = url::Url::parse(paused["request"]["url"].as_str().unwrap_or_default()).ok();
        let path = url
            .map(|url| {
                percent_encoding::percent_decode_str(url.path())
                    .decode_utf8_lossy()
                    .into_owned()
            })
            .unwrap_or_default();
        let path = if path.ends_with('/') {
            format!("{path}index.html")
        } else {
            path
        };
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
        Ok(self
            .pipe
            .send("Fetch.fulfillRequest", reply)
            .await
            .map(drop)?)
    }
}
