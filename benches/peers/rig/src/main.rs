//! rig. Its own mock keeps every request, so the script here is a transport that keeps nothing.

use std::{convert::Infallible, time::Duration};

use futures::StreamExt;
use rig_agent::{AgentBuilder, agent::MultiTurnStreamItem};
use rig_core::{
    completion::{AssistantContent, CompletionRequest, CompletionResponse, Usage},
    driver::{Exchange, Model, Opened, Opening, Transport},
    message::{Origin, ToolCall, ToolFunction, ToolName},
    providers::openai::OpenAIConfig,
    test_utils::{MOCK_API, MOCK_MODEL, MOCK_PROVIDER, MockFrame, MockScript},
    tool::{Tool, ToolContext},
};
use serde_json::{Value, json};
use work::{ANSWER, CALLS, DESCRIPTION, Job, Mode, SCHEMA, TASK, TOOL};

#[derive(Clone)]
struct Script {
    steps: usize,
    latency: Duration,
}

impl Transport<MockScript> for Script {
    fn send(&self, request: CompletionRequest, _: Exchange) -> Opening<MockFrame> {
        let (step, latency) = (request.chat_history.len() / 2, self.latency);
        let content = if step < self.steps {
            let function = ToolFunction::new(
                ToolName::new(TOOL).expect("the name is valid"),
                json!({"id": step}),
            );
            AssistantContent::ToolCall(ToolCall::from_wire(format!("call_{step}"), function))
        } else {
            AssistantContent::text(ANSWER)
        };
        Opening::new(async move {
            if !latency.is_zero() {
                tokio::time::sleep(latency).await;
            }
            let origin = Origin::new(MOCK_API, MOCK_PROVIDER, MOCK_MODEL);
            let reply =
                CompletionResponse::new(vec![content], Usage::default(), origin, Value::Null);
            Ok(Opened::new(futures::stream::iter([Ok(
                MockFrame::Response(Box::new(reply)),
            )])))
        })
    }
}

struct Lookup(Value);

#[derive(serde::Deserialize)]
struct Arguments {
    id: usize,
}

impl Tool for Lookup {
    const NAME: &'static str = TOOL;
    type Args = Arguments;
    type Output = String;
    type Error = Infallible;

    fn description(&self) -> String {
        DESCRIPTION.into()
    }

    fn parameters(&self) -> Value {
        self.0.clone()
    }

    async fn call(&self, _: &mut ToolContext, arguments: Arguments) -> Result<String, Infallible> {
        Ok(work::lookup(arguments.id))
    }
}

fn main() -> serde_json::Result<()> {
    let job = Job::from_arguments();
    let builder = match &job.mode {
        Mode::Http { url, .. } => AgentBuilder::new(
            OpenAIConfig::new("none")
                .with_base_url(url)
                .client()
                .chat("bench"),
        ),
        Mode::Sqlite { .. } | Mode::Durable { .. } | Mode::Forgetting => {
            panic!("rig is not measured with a store")
        }
        _ => AgentBuilder::new(Model::new(
            MockScript::default(),
            Script {
                steps: job.steps,
                latency: job.latency(),
            },
        )),
    };
    let agent = builder.tool(Lookup(serde_json::from_str(SCHEMA)?)).build();
    let (turns, stream) = (
        job.steps + 2,
        matches!(job.mode, Mode::Http { stream: true, .. }),
    );
    job.measure(&CALLS, async move || {
        let run = agent.prompt(TASK).max_turns(turns);
        if !stream {
            return assert_eq!(run.await.expect("the run goes through").output(), ANSWER);
        }
        let (mut items, mut answer) = (Box::pin(run.stream()), None);
        while let Some(item) = items.next().await {
            if let MultiTurnStreamItem::FinalResponse(response) =
                item.expect("the run goes through")
            {
                answer = Some(response.output());
            }
        }
        assert_eq!(answer.as_deref(), Some(ANSWER));
    });
    Ok(())
}
