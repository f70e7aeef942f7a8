//! What the examples share: the choice of a model, a scratch folder, a loopback server and a view of a run.

use std::{fs, io, path::Path, process::Command};

use axum::Router;
use harness_core::{
    Model, Money, Receipt, Run, Status, model::Price, testing::Scripted, text::printable,
};
use harness_models::Client;
use tempfile::TempDir;
use tokio::net::TcpListener;

/// A result with any error.
pub type Result<T = ()> = std::result::Result<T, Failure>;

/// Any error. `main` prints it as a sentence.
pub struct Failure(Box<dyn std::error::Error + Send + Sync>);

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl std::fmt::Debug for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&printable(&self.0.to_string()))
    }
}

/// A small crate for an agent to work on, as paths and contents.
pub const SHOP: [(&str, &str); 5] = [
    (".gitignore", "/target\n"),
    ("Cargo.lock", include_str!("../shop/Cargo.lock")),
    ("Cargo.toml", include_str!("../shop/Cargo.toml")),
    ("src/lib.rs", include_str!("../shop/src/lib.rs")),
    (
        "tests/checkout.rs",
        include_str!("../shop/tests/checkout.rs"),
    ),
];

/// Runs an example in a scratch folder.
#[derive(Debug, Default, clap::Parser)]
pub struct Models {
    /// A live model, such as anthropic:NAME or openai-chat:NAME. Without it, replies come from a script.
    #[arg(long, value_name = "API:NAME")]
    pub model: Option<String>,
    /// The server's address, such as http://127.0.0.1:8080/v1.
    #[arg(long, value_name = "URL", requires = "model")]
    pub base_url: Option<String>,
    /// Dollars for a million tokens, for a money limit on a model whose price is not known.
    #[arg(long, num_args = 2, value_names = ["INPUT", "OUTPUT"], requires = "model")]
    pub price: Vec<Money>,
}

impl Models {
    /// Reads the command line, and says which model it chose.
    pub fn from_args() -> Self {
        let models = <Self as clap::Parser>::parse();
        models.announce();
        models
    }

    /// Says whether the model is live or scripted.
    pub fn announce(&self) {
        match &self.model {
            Some(name) => println!("The model is live: {name}"),
            None => println!(
                "The model is scripted: its replies are written in the example. Everything else really runs.\n\
                 For a live model, add: -- --model API:NAME [--base-url URL]"
            ),
        }
    }

    /// The live model if one was named, or else `script`.
    pub fn or(&self, script: Scripted) -> Result<Box<dyn Model>> {
        let Some(name) = &self.model else {
            return Ok(Box::new(script));
        };
        let mut client = self
            .base_url
            .iter()
            .cloned()
            .fold(Client::new(name)?, Client::base_url);
        if let [input, output] = self.price[..] {
            client = client.price(Price::per_million(input.as_dollars(), output.as_dollars()));
        }
        client.check()?;
        Ok(Box::new(client))
    }
}

/// A folder with these files, which is removed when it is dropped.
pub fn scratch<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> io::Result<TempDir> {
    let folder = tempfile::tempdir()?;
    for (path, text) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder.path()))?;
        fs::write(path, text)?;
    }
    Ok(folder)
}

/// Runs git in `folder`, apart from the user's own settings, and returns what it printed.
pub fn git(folder: &Path, args: &[&str]) -> Result<String> {
    let mut git = Command::new("git");
    // Under a git hook, these would point at the user's repository.
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("GIT_"))
    {
        git.env_remove(name);
    }
    let output = git
        .args(args)
        .current_dir(folder)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .output();
    let output = output.map_err(|error| format!("this example needs git: {error}"))?;
    if !output.status.success() {
        return Err(format!(
            "git {}: {}",
            args.join(" "),
            String::from_utf8_lossy(&output.stderr)
        )
        .into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// Makes `folder` a repository, with its files as the first commit on `main`.
pub fn repository(folder: &Path) -> Result {
    git(folder, &["init", "--initial-branch=main"])?;
    git(folder, &["config", "user.name", "Shop bot"])?;
    git(folder, &["config", "user.email", "bot@shop.example"])?;
    git(folder, &["add", "."])?;
    git(folder, &["commit", "-m", "Open the shop"]).map(drop)
}

/// Serves `router` on a free loopback port for as long as the runtime lasts, and returns `HOST:PORT`.
pub async fn serve(router: Router) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let host = listener.local_addr()?.to_string();
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(host)
}

/// Carries out `run`, and prints its calls, results and checks as they happen.
pub async fn watch(run: Run) -> Result<Receipt> {
    let mut run = run.spawn().await?;
    while let Some(event) = run.next_event().await {
        event.summary().inspect(|line| println!("{line}"));
    }
    Ok(run.await?)
}

/// Prints the receipt, and fails unless the run has this status.
pub fn conclude(receipt: &Receipt, wanted: Status) -> Result {
    println!("\n{receipt}");
    match receipt.status() {
        status if status == wanted => Ok(()),
        status => Err(format!(
            "the run is {}, and the example needs it {}",
            status.as_str(),
            wanted.as_str()
        )
        .into()),
    }
}
