//! The harness that takes proved work to the forge. It has no tool that edits, so what ships is what was proved.

use std::{path::Path, sync::Arc};

use harness_core::{
    Builder, Context, Contract, Harness, Model, Receipt, Tool, ToolError, Value, Verdict, check,
    json, tool_with,
};
use harness_examples::Result;
use harness_tools::{
    Folder, Rules, git,
    http::{Credential, Http, Method, Request},
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::forge::{Forge, TOKEN};

pub const BRANCH: &str = "feature/free-shipping";

struct Api {
    http: Http,
    url: String,
}

impl Api {
    async fn create(&self, kind: &str, body: Value) -> std::result::Result<String, ToolError> {
        let response = self
            .http
            .send(&Request::new(Method::Post, format!("{}/{kind}", self.url)).body(body))
            .await?;
        let created: Value = response.json()?;
        Ok(format!("Created {kind}/{}.", created["number"]))
    }
}

#[derive(Deserialize, JsonSchema)]
struct PullRequest {
    title: String,
}

pub fn contract(work: &Receipt) -> Contract {
    let files: Vec<_> = work
        .changed()
        .iter()
        .map(|changed| &*changed.what)
        .collect();
    let (files, objective) = (files.join(", "), work.objective());
    Contract::new(format!(
        "This work is done: {objective}. Commit {files} to a new branch {BRANCH}, push it, open a pull request and deploy."
    ))
    .done_when(("pull_request_open", BRANCH))
    .done_when(("deployed", BRANCH))
    .approval_required("deploy")
}

pub fn builder(
    model: impl Model,
    root: &Path,
    forge: &Arc<Forge>,
    host: &str,
    work: &Receipt,
) -> Result<Builder> {
    let url = format!("http://{host}/repos/acme/shop");
    let http = Http::new([host])?.credential(Credential::bearer(&url, TOKEN)?)?;

    // The model chooses the title. The body is the receipt, which it cannot word.
    let body = work.to_markdown();
    let open = tool_with(
        "open_pull_request",
        "Open a pull request",
        move |pull: PullRequest, cx: Context| {
            let pull = json!({"title": pull.title, "head": BRANCH, "base": "main", "body": body});
            async move { cx.state::<Api>()?.create("pulls", pull).await }
        },
    );
    let deploy = tool_with(
        "deploy",
        "Deploy the pushed branch to staging",
        |(): (), cx: Context| async move {
            cx.state::<Api>()?
                .create(
                    "deployments",
                    json!({"ref": BRANCH, "environment": "staging"}),
                )
                .await
        },
    )
    .preview_with(|()| format!("Deploy {BRANCH} to staging."));

    // Each check asks the forge whether it has the branch's latest commit, and that this is not just `main`.
    let has = |list: fn(&Forge) -> &tokio::sync::Mutex<Vec<Value>>| {
        let forge = forge.clone();
        check(move |branch: String| {
            let forge = forge.clone();
            async move {
                let tip = forge
                    .tip(&branch)
                    .filter(|tip| Some(tip) != forge.tip("main").as_ref());
                match list(&forge)
                    .lock()
                    .await
                    .iter()
                    .find(|item| item["sha"] == json!(tip))
                {
                    Some(item) => Verdict::pass(format!(
                        "number {} is for commit {}",
                        item["number"], item["sha"]
                    )),
                    None => Verdict::fail("the forge has none for the branch's latest commit"),
                }
            }
        })
    };

    Ok(Harness::builder(model)
        .workspace(Folder::open(root)?)
        .secrets(http.secrets())
        .state(Api { http, url })
        .tools(git::tools())
        .tool(open)
        .tool(deploy)
        .policy(
            Rules::builder()
                .allow_branches(["feature/*"])
                .allow_tools(["git_push", "open_pull_request"])
                .build()?,
        )
        .verifier("pull_request_open", has(|forge| &forge.pulls))
        .verifier("deployed", has(|forge| &forge.deployments)))
}
