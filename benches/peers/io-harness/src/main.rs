//! io-harness, with its SQLite store.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use io_harness::{
    ApproveAll, Compaction, CompletionRequest, CompletionResponse, ContextBudget, Policy, Provider,
    RunOutcome, StallPolicy, Store, TaskContract, Tool, ToolCall, ToolEffect, ToolFuture, ToolSpec,
    Toolbox, run_with,
};
use serde_json::{Value, json};
use work::{ANSWER, CALLS, DESCRIPTION, Job, Mode, SCHEMA, TASK, TOOL};

struct Script {
    steps: usize,
    asked: AtomicUsize,
}

impl Provider for Script {
    async fn complete(&self, _: CompletionRequest) -> io_harness::Result<CompletionResponse> {
        let step = self.asked.fetch_add(1, Relaxed);
        if step >= self.steps {
            return Ok(CompletionResponse {
                text: Some(ANSWER.into()),
                ..CompletionResponse::default()
            });
        }
        let call = ToolCall {
            name: TOOL.into(),
            arguments: json!({"id": step}),
        };
        Ok(CompletionResponse {
            tool_calls: vec![call],
            ..CompletionResponse::default()
        })
    }
}

struct Lookup {
    schema: Value,
    effect: bool,
}

impl Tool for Lookup {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: TOOL.into(),
            description: DESCRIPTION.into(),
            parameters: self.schema.clone(),
        }
    }

    fn invoke<'a>(&'a self, arguments: &'a Value) -> ToolFuture<'a> {
        Box::pin(async {
            Ok(work::lookup(
                arguments["id"].as_u64().expect("the script gives an id") as usize,
            ))
        })
    }

    fn effect(&self) -> ToolEffect {
        if self.effect {
            ToolEffect::Mutating
        } else {
            ToolEffect::ReadOnly
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let job = Job::from_arguments();
    let Mode::Sqlite { folder, effect } = &job.mode else {
        panic!("io-harness is measured only with its store")
    };
    let (steps, root) = (job.steps, format!("{folder}/empty"));
    std::fs::create_dir(&root)?;
    let contract = TaskContract::workspace(TASK, root)
        .with_tools(Toolbox::new().with(Lookup {
            schema: serde_json::from_str(SCHEMA)?,
            effect: *effect,
        }))
        .with_max_steps(steps as u32 + 2)
        .with_context_budget(ContextBudget {
            max_tokens: 1 << 30,
            ..ContextBudget::default()
        })
        .with_compaction(Compaction {
            at_share: 1.0,
            ..Compaction::default()
        })
        // It takes steps that change no file for a stall.
        .with_stall_policy(StallPolicy {
            window: 0,
            ..StallPolicy::default()
        })
        .with_full_access();
    let policy = Policy::default()
        .layer("bench")
        .allow_read("*")
        .allow_exec(TOOL);
    let store = Store::open(format!("{folder}/runs.db"))?;
    job.measure(&CALLS, async move || {
        let script = Script {
            steps,
            asked: AtomicUsize::new(0),
        };
        let result = run_with(&contract, &script, &store, &policy, &ApproveAll)
            .await
            .expect("the run goes through");
        assert!(
            matches!(result.outcome, RunOutcome::Finished { .. }),
            "{result:?}"
        );
        assert_eq!(script.asked.into_inner(), steps + 1);
    });
    Ok(())
}
