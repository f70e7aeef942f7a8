//! A forge on loopback: a bare repository, with pull requests and deployments in the shape of GitHub's API.

use std::{path::Path, sync::Arc};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode, header::AUTHORIZATION},
    routing::post,
};
use harness_core::{Value, json};
use harness_examples::{Result, git, serve};
use tempfile::TempDir;
use tokio::sync::Mutex;

pub const TOKEN: &str = "forge-token-of-the-example";

pub struct Forge {
    pub repository: TempDir,
    pub pulls: Mutex<Vec<Value>>,
    pub deployments: Mutex<Vec<Value>>,
}

type Created = std::result::Result<(StatusCode, Json<Value>), (StatusCode, &'static str)>;

impl Forge {
    /// Starts a forge as the `origin` of the repository in `clone`, and returns it with its `HOST:PORT`.
    pub async fn start(clone: &Path) -> Result<(Arc<Self>, String)> {
        let repository = tempfile::tempdir()?;
        git(repository.path(), &["init", "--bare"])?;
        git(
            clone,
            &[
                "remote",
                "add",
                "origin",
                &repository.path().to_string_lossy(),
            ],
        )?;
        git(clone, &["push", "origin", "main"])?;
        let forge = Arc::new(Self {
            repository,
            pulls: Mutex::default(),
            deployments: Mutex::default(),
        });
        let router = Router::new()
            .route("/repos/acme/shop/pulls", post(open_pull))
            .route("/repos/acme/shop/deployments", post(deploy));
        let host = serve(router.with_state(forge.clone())).await?;
        Ok((forge, host))
    }

    /// The commit at the tip of a branch that has been pushed.
    pub fn tip(&self, branch: &str) -> Option<String> {
        git(
            self.repository.path(),
            &["rev-parse", "--verify", &format!("refs/heads/{branch}")],
        )
        .ok()
    }

    async fn create(
        &self,
        list: &Mutex<Vec<Value>>,
        headers: HeaderMap,
        mut item: Value,
        branch: &str,
    ) -> Created {
        if headers
            .get(AUTHORIZATION)
            .is_none_or(|given| *given != format!("Bearer {TOKEN}"))
        {
            return Err((StatusCode::UNAUTHORIZED, "Bad credentials"));
        }
        let sha = item[branch].as_str().and_then(|branch| self.tip(branch));
        let sha = sha.ok_or((
            StatusCode::UNPROCESSABLE_ENTITY,
            "The branch has not been pushed",
        ))?;
        let mut list = list.lock().await;
        (item["number"], item["sha"]) = (json!(list.len() + 1), json!(sha));
        list.push(item.clone());
        Ok((StatusCode::CREATED, Json(item)))
    }
}

async fn open_pull(
    State(forge): State<Arc<Forge>>,
    headers: HeaderMap,
    Json(pull): Json<Value>,
) -> Created {
    forge.create(&forge.pulls, headers, pull, "head").await
}

async fn deploy(
    State(forge): State<Arc<Forge>>,
    headers: HeaderMap,
    Json(deployment): Json<Value>,
) -> Created {
    forge
        .create(&forge.deployments, headers, deployment, "ref")
        .await
}
