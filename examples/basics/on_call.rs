//! An on-call assistant that composes its own loop: tools by role, a forced first tool, a guard that removes personal
//! data, and a verifier that checks the order of calls.

use harness_core::{
    Answer, Candidate, Context, Contract, Guard, Harness, Model, Risk, Screening, Verdict,
    Verifier, check_with, guard, json, model::Reply, testing::Scripted, tool,
};
use harness_examples::{Models, Result, watch};
use regex::Regex;
use serde::{Deserialize, Serialize};

#[derive(PartialEq, Serialize, Deserialize)]
enum Role {
    Engineer,
    Support,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Service {
    /// The service's name, such as "checkout".
    service: String,
}

fn is_engineer(cx: &Context) -> bool {
    cx.caller::<Role>().is_ok_and(|role| role == Role::Engineer)
}

fn without_emails() -> Result<impl Guard> {
    let email = Regex::new(r"[\w.+-]+@[\w-]+(\.[\w-]+)+")?;
    Ok(guard(move |text| {
        Screening::Rewrite(email.replace_all(text, "[email]").into())
    }))
}

/// A service is restarted only after its logs have been read, and its health is checked afterwards.
fn follows_runbook() -> impl Verifier {
    check_with(|(): (), work: Candidate| async move {
        let trajectory = work.trajectory();
        let tools = trajectory.tools();
        let Some(restart) = tools.iter().position(|tool| *tool == "restart") else {
            return match tools.contains(&"read_logs") {
                true => Verdict::pass("the logs were read, and nothing was restarted"),
                false => Verdict::fail("read the logs first"),
            };
        };
        if !tools[..restart].contains(&"read_logs") {
            Verdict::fail("the service was restarted before its logs were read")
        } else if tools.last() != Some(&"check_health") {
            Verdict::fail("check the service's health after the restart")
        } else {
            Verdict::pass("the runbook was followed").data(json!(tools))
        }
    })
}

fn assistant(model: impl Model) -> Result<Harness> {
    let read_alert = tool("read_alert", "Read the open alert", |(): ()| async {
        "checkout: 40% of requests fail"
    });
    let read_logs = tool(
        "read_logs",
        "Read a service's logs",
        |Service { service }| async move {
            format!("{service}: out of connections, first for customer@shop.example")
        },
    );
    let check_health = tool(
        "check_health",
        "Check a service's health",
        |Service { service }| async move { format!("{service} is healthy") },
    );
    let restart = tool(
        "restart",
        "Restart a service",
        |Service { service }| async move { format!("{service} restarted") },
    );

    let builder = Harness::builder(model)
        .instructions("You are the on-call assistant. Read the logs before you act, and check health afterwards.")
        .tool(read_alert.risk(Risk::Read))
        .tool(read_logs.risk(Risk::Read))
        .tool(check_health.risk(Risk::Read).polls())
        .tool_if(restart.risk(Risk::External), is_engineer)
        .request_hook(|request, cx| {
            if cx.trajectory().tools().is_empty() {
                request.forced_tool = Some("read_alert".into());
            }
            Ok(())
        })
        .guard_messages(without_emails()?)
        .guard_answers(without_emails()?)
        .verifier("runbook", follows_runbook())
        // A real assistant would ask in the team's chat.
        .approver(|_| async { Some(Answer::Approve) });
    Ok(builder.build()?)
}

fn incident() -> Contract {
    Contract::new("customer@shop.example cannot pay. What is wrong?").done_when("runbook")
}

fn script() -> Scripted {
    let checkout = |tool| Reply::call(tool, json!({"service": "checkout"}));
    Scripted::new([
        Reply::call("read_alert", "{}"),
        checkout("read_logs"),
        checkout("restart"),
        Reply::text("Checkout ran out of connections, first for customer@shop.example."),
        checkout("check_health"),
        Reply::text(
            "Checkout ran out of connections, first for customer@shop.example. It is healthy again.",
        ),
    ])
}

#[tokio::main]
async fn main() -> Result {
    let assistant = assistant(Models::from_args().or(script())?)?;
    let receipt = watch(assistant.run(incident()).caller(Role::Engineer)).await?;
    println!(
        "\n{receipt}\n\n{}",
        assistant.trajectory(receipt.run()).await?
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use harness_core::{Status, tool::Failure};

    use super::*;

    #[tokio::test]
    async fn an_engineers_assistant_is_held_to_the_runbook() -> Result {
        let assistant = assistant(script())?;
        let receipt = assistant.run(incident()).caller(Role::Engineer).await?;
        assert_eq!(receipt.status(), Status::Verified);
        let trajectory = assistant.trajectory(receipt.run()).await?;
        trajectory.assert_calls(["read_alert", "read_logs", "restart", "check_health"]);
        trajectory.assert_called_with("restart", json!({"service": "checkout"}));
        Ok(())
    }

    #[tokio::test]
    async fn support_cannot_restart_a_service() -> Result {
        let assistant = assistant(script())?;
        let receipt = assistant.run(incident()).caller(Role::Support).await?;
        let trajectory = assistant.trajectory(receipt.run()).await?;
        trajectory
            .assert_calls(["read_alert", "read_logs"])
            .assert_failed("restart", Failure::UnknownTool);
        Ok(())
    }

    #[tokio::test]
    async fn the_alert_is_read_first_and_no_address_comes_in_or_goes_out() -> Result {
        let model = script();
        let receipt = assistant(model.clone())?
            .run(incident())
            .caller(Role::Engineer)
            .await?;
        let first = &model.requests()[0];
        assert_eq!(first.forced_tool.as_deref(), Some("read_alert"));
        assert!(first.last_text().starts_with("[email] cannot pay"));
        assert!(
            receipt
                .answer()
                .is_some_and(|answer| answer.contains("first for [email]."))
        );
        Ok(())
    }
}
