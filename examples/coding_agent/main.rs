//! A coding agent that is all settings and rule files: see `project/`. This program only hands it three tasks.

mod script;

use std::path::Path;

use harness_cli::Project;
use harness_core::{Contract, Receipt, Status, testing::Scripted};
use harness_examples::{Models, Result, SHOP, conclude, git, repository, scratch, watch};
use tempfile::TempDir;

const QUESTION: &str = "Who sets the shipping fee?";
const ENDLESS: &str = "Find every way to make the shop faster";

#[tokio::main]
async fn main() -> Result {
    let (models, shop) = (Models::from_args(), shop()?);
    repository(shop.path())?;

    println!("\n== A task, under the rules");
    conclude(
        &run(&models, script::add_a_test(), shop.path(), task()?).await?,
        Status::Verified,
    )?;
    println!(
        "\n{}",
        git(shop.path(), &["log", "--all", "--oneline", "--decorate"])?
    );

    println!("\n== The next run starts with what the last one learned");
    println!(
        "\n{}",
        run(
            &models,
            script::answer_from_notes(),
            shop.path(),
            QUESTION.into()
        )
        .await?
    );

    println!("\n== A task with no end has $0.05 to spend");
    println!(
        "\n{}",
        run(&models, script::wander(), shop.path(), ENDLESS.into()).await?
    );
    Ok(())
}

fn shop() -> Result<TempDir> {
    Ok(scratch(SHOP.into_iter().chain([
        ("harness.yaml", include_str!("project/harness.yaml")),
        (
            ".ai/rules/scope.md",
            include_str!("project/.ai/rules/scope.md"),
        ),
        (
            ".ai/rules/tests.md",
            include_str!("project/.ai/rules/tests.md"),
        ),
        ("notes/changes.md", "- Opened the shop.\n"),
    ]))?)
}

fn task() -> Result<Contract> {
    Ok(Contract::from_yaml(include_str!("task.yaml"))?)
}

/// Each run has a harness of its own, so all that it knows of earlier runs comes from the disk.
async fn run(
    models: &Models,
    script: Scripted,
    root: &Path,
    contract: Contract,
) -> Result<Receipt> {
    let mut project = Project::open(root)?;
    project.use_model(models.or(script)?);
    watch(project.builder().await?.unattended().build()?.run(contract)).await
}

#[cfg(test)]
mod tests {
    use std::fs;

    use harness_core::{
        Money, Stop, json,
        model::{Message, Price, Reply},
    };

    use super::*;

    async fn scripted(
        script: &Scripted,
        shop: &TempDir,
        contract: impl Into<Contract>,
    ) -> Result<Receipt> {
        run(
            &Models::default(),
            script.clone(),
            shop.path(),
            contract.into(),
        )
        .await
    }

    #[tokio::test]
    async fn the_rules_hold_and_the_next_run_recalls_the_fact() -> Result {
        let (shop, model) = (shop()?, script::add_a_test());
        // There is no repository here, and git would look for one above.
        let settings = shop.path().join("harness.yaml");
        fs::write(
            &settings,
            fs::read_to_string(&settings)?.replace("git: write", "git: off"),
        )?;
        assert_eq!(
            scripted(&script::answer_from_notes(), &shop, QUESTION)
                .await?
                .answer(),
            Some("I don't know.")
        );
        conclude(&scripted(&model, &shop, task()?).await?, Status::Verified)?;

        let notes = fs::read_to_string(shop.path().join("notes/changes.md"))?;
        assert_eq!(notes, "- Opened the shop.\n- Tested the empty cart.\n");
        let told: Vec<_> = model.requests()[1]
            .messages
            .iter()
            .map(|message| message.text().into_owned())
            .collect();
        assert!(
            told.iter()
                .any(|text| text.contains("policy.commands.deny")),
            "{told:?}"
        );
        assert!(
            scripted(&script::answer_from_notes(), &shop, QUESTION)
                .await?
                .answer()
                .unwrap()
                .contains("January")
        );
        Ok(())
    }

    #[tokio::test]
    #[ignore = "needs git"]
    async fn only_a_feature_branch_gets_the_commit() -> Result {
        let shop = shop()?;
        repository(shop.path())?;
        scripted(&script::add_a_test(), &shop, task()?).await?;
        let commits = |branch| git(shop.path(), &["rev-list", "--count", branch]).unwrap();
        assert_eq!([commits("main"), commits("feature/empty-cart")], ["1", "2"]);
        Ok(())
    }

    #[tokio::test]
    async fn a_test_in_the_source_is_sent_back() -> Result {
        let write = Reply::call(
            "write_file",
            json!({"path": "src/cart.rs", "content": "#[test]\nfn cart() {}\n"}),
        );
        let model =
            Scripted::new([write, Reply::text("Done.")]).price(Price::per_million(0.0, 0.0));
        scripted(&model, &shop()?, "Test the cart").await?;
        assert!(
            model.requests()[2]
                .last_text()
                .contains("tests use the crate from outside")
        );
        Ok(())
    }

    #[tokio::test]
    async fn a_task_stops_within_five_cents() -> Result {
        let receipt = scripted(&script::wander(), &shop()?, ENDLESS).await?;
        assert!(
            matches!(receipt.stopped(), Some(Stop::Limit { .. })),
            "{receipt}"
        );
        assert!(
            (Money::dollars(0.03)..=Money::dollars(0.05)).contains(&receipt.usage().cost),
            "{receipt}"
        );
        Ok(())
    }

    #[tokio::test]
    async fn the_model_sees_twenty_turns_at_most() -> Result {
        let model = script::wander().price(Price::per_million(0.0, 0.0));
        scripted(&model, &shop()?, ENDLESS).await?;
        let turns = |messages: &[Message]| {
            messages
                .iter()
                .filter(|one| matches!(one, Message::Assistant(_)))
                .count()
        };
        assert_eq!(model.requests().len(), 200);
        assert_eq!(
            model
                .requests()
                .iter()
                .map(|seen| turns(&seen.messages))
                .max(),
            Some(20)
        );
        Ok(())
    }
}
