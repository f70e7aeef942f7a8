//! harness-rs. Its core library is also called `harness_core`.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use harness_core::{
    Context, Model, ModelError, ModelInfo, ModelOutput, StopReason, Task, Tool, ToolCall,
    ToolError, ToolResult, ToolRisk, ToolSchema, World,
};
use harness_loop::{AgentLoop, Outcome};
use serde_json::{Value, json};
use work::{ANSWER, CALLS, DESCRIPTION, Job, Mode, SCHEMA, TASK, TOOL};

struct Script {
    steps: usize,
    latency: Duration,
}

#[async_trait]
impl Model for Script {
    async fn complete(&self, context: &Context) -> Result<ModelOutput, ModelError> {
        if !self.latency.is_zero() {
            tokio::time::sleep(self.latency).await;
        }
        let step = context.history.len() / 2;
        if step >= self.steps {
            return Ok(ModelOutput {
                text: Some(ANSWER.into()),
                ..ModelOutput::default()
            });
        }
        let call = ToolCall {
            id: format!("call_{step}"),
            name: TOOL.into(),
            args: json!({"id": step}),
        };
        Ok(ModelOutput {
            tool_calls: vec![call],
            stop_reason: StopReason::ToolUse,
            ..ModelOutput::default()
        })
    }

    fn info(&self) -> ModelInfo {
        ModelInfo {
            handle: "scripted".into(),
            provider: "scripted".into(),
            model: "scripted".into(),
            // Compaction starts at a share of this, so it never does.
            context_window: u32::MAX,
            input_cost_usd_per_million_tokens: None,
            output_cost_usd_per_million_tokens: None,
            supports_tool_use: true,
            supports_streaming: false,
            supports_web_grounding: false,
        }
    }
}

struct Lookup(ToolSchema);

#[async_trait]
impl Tool for Lookup {
    fn name(&self) -> &str {
        TOOL
    }

    fn schema(&self) -> &ToolSchema {
        &self.0
    }

    fn risk(&self) -> ToolRisk {
        ToolRisk::ReadOnly
    }

    async fn invoke(&self, arguments: Value, _: &mut World) -> Result<ToolResult, ToolError> {
        let id = arguments["id"].as_u64().expect("the script gives an id");
        Ok(ToolResult {
            ok: true,
            content: work::lookup(id as usize).into(),
            trace: None,
        })
    }
}

fn main() -> serde_json::Result<()> {
    let job = Job::from_arguments();
    assert!(
        matches!(job.mode, Mode::Serial | Mode::Concurrent),
        "harness-rs is measured only in the process"
    );
    let schema = ToolSchema {
        name: TOOL.into(),
        description: DESCRIPTION.into(),
        input: serde_json::from_str(SCHEMA)?,
    };
    let agent = AgentLoop::new(Script {
        steps: job.steps,
        latency: job.latency(),
    })
    .with_tool(Arc::new(Lookup(schema)));
    let turns = job.steps as u32 + 2;
    job.measure(&CALLS, async move || {
        let task = Task {
            description: TASK.into(),
            source: None,
            deadline: None,
        };
        let outcome = agent
            .run_with_max_iters(task, &mut harness_context::default_world("."), turns)
            .await;
        assert!(
            matches!(&outcome, Ok(Outcome::Done { text: Some(text), .. }) if text == ANSWER),
            "{outcome:?}"
        );
    });
    Ok(())
}
