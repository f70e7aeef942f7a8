//! Measures what a model's command costs, against bare bash and bubblewrap. `docs/performance.md` has the method.
//!
//! `cargo run --release -p harness-command-cost [-- one|many|append]`. It needs Linux, git and `bwrap`.

#[cfg(target_os = "linux")]
mod cost;

#[cfg(target_os = "linux")]
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), harness_core::BoxError> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    if let [mode, root, round] = &args[..]
        && mode == "round"
    {
        return cost::round(root, round).await;
    }
    let wants = |name| args.first().is_none_or(|only| only == name);
    if wants("one") {
        cost::one_file().await?;
    }
    if wants("many") {
        cost::many_files().await?;
    }
    if wants("append") {
        cost::appends().await?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn main() {}
