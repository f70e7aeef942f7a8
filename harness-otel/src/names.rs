//! Every exported name. OpenTelemetry's GenAI conventions are not stable, so their names are kept in this one module.

pub(crate) const CHAT: &str = "chat";
pub(crate) const EXECUTE_TOOL: &str = "execute_tool";
pub(crate) const INVOKE_AGENT: &str = "invoke_agent";

pub(crate) const OPERATION: &str = "gen_ai.operation.name";
pub(crate) const PROVIDER: &str = "gen_ai.provider.name";
pub(crate) const CONVERSATION: &str = "gen_ai.conversation.id";
pub(crate) const REQUEST_MODEL: &str = "gen_ai.request.model";
pub(crate) const MAX_TOKENS: &str = "gen_ai.request.max_tokens";
pub(crate) const RESPONSE_MODEL: &str = "gen_ai.response.model";
pub(crate) const FINISH_REASONS: &str = "gen_ai.response.finish_reasons";
/// Cached tokens are a part of this count.
pub(crate) const INPUT_TOKENS: &str = "gen_ai.usage.input_tokens";
pub(crate) const OUTPUT_TOKENS: &str = "gen_ai.usage.output_tokens";
pub(crate) const CACHE_READ: &str = "gen_ai.usage.cache_read.input_tokens";
pub(crate) const CACHE_WRITE: &str = "gen_ai.usage.cache_creation.input_tokens";
pub(crate) const TOKEN_TYPE: &str = "gen_ai.token.type";
pub(crate) const TOOL: &str = "gen_ai.tool.name";
pub(crate) const CALL_ID: &str = "gen_ai.tool.call.id";
pub(crate) const CHECK_NAME: &str = "gen_ai.evaluation.name";
pub(crate) const CHECK_OUTCOME: &str = "gen_ai.evaluation.score.label";
pub(crate) const ERROR: &str = "error.type";

// Content.
pub(crate) const INSTRUCTIONS: &str = "gen_ai.system_instructions";
pub(crate) const INPUT: &str = "gen_ai.input.messages";
pub(crate) const OUTPUT: &str = "gen_ai.output.messages";
pub(crate) const ARGUMENTS: &str = "gen_ai.tool.call.arguments";
pub(crate) const RESULT: &str = "gen_ai.tool.call.result";
pub(crate) const EVIDENCE: &str = "gen_ai.evaluation.explanation";

/// Dollars. The conventions have no name for cost, and this is the one that Langfuse reads.
pub(crate) const COST: &str = "gen_ai.usage.cost";

pub(crate) const RUN: &str = "harness.run.id";
pub(crate) const STATUS: &str = "harness.run.status";
pub(crate) const STEP: &str = "harness.step";
pub(crate) const RETRY: &str = "harness.retry";
pub(crate) const RISK: &str = "harness.tool.risk";
pub(crate) const STAGE: &str = "harness.tool.stage";
pub(crate) const CRITERION: &str = "harness.check.criterion";
pub(crate) const OCCASION: &str = "harness.check.occasion";
pub(crate) const ANSWER: &str = "harness.wait.answer";

/// A histogram, and the attributes of a span that tell its series apart.
pub(crate) struct Instrument {
    pub name: &'static str,
    pub unit: &'static str,
    /// The first bucket's bound, and the factor from each of the fourteen to the next.
    pub buckets: (f64, f64),
    pub by: &'static [&'static str],
}

const fn seconds(name: &'static str, by: &'static [&'static str]) -> Instrument {
    Instrument {
        name,
        unit: "s",
        buckets: (0.01, 2.0),
        by,
    }
}

const MODEL: &[&str] = &[OPERATION, PROVIDER, REQUEST_MODEL, RESPONSE_MODEL, ERROR];
pub(crate) const TOKEN_USAGE: Instrument = Instrument {
    name: "gen_ai.client.token.usage",
    unit: "{token}",
    buckets: (1.0, 4.0),
    by: MODEL,
};
pub(crate) const REQUEST_DURATION: Instrument = seconds("gen_ai.client.operation.duration", MODEL);
pub(crate) const REQUEST_COST: Instrument = Instrument {
    name: "harness.request.cost",
    unit: "{USD}",
    buckets: (0.000_5, 2.0),
    by: MODEL,
};
pub(crate) const TURN_DURATION: Instrument = Instrument {
    buckets: (1.0, 2.0),
    ..seconds("harness.turn.duration", &[STATUS, ERROR])
};
pub(crate) const TOOL_DURATION: Instrument = seconds("harness.tool.duration", &[TOOL, ERROR]);
pub(crate) const CHECK_DURATION: Instrument =
    seconds("harness.check.duration", &[CHECK_NAME, CHECK_OUTCOME]);
pub(crate) const INSTRUMENTS: [Instrument; 6] = [
    TOKEN_USAGE,
    REQUEST_DURATION,
    REQUEST_COST,
    TURN_DURATION,
    TOOL_DURATION,
    CHECK_DURATION,
];

/// The provider, as the conventions spell it, and the model, from a name like `anthropic:claude-sonnet-5`.
pub(crate) fn provider_and_model(name: &str) -> (&str, &str) {
    let (provider, model) = name.split_once(':').unwrap_or(("unknown", name));
    let provider = match provider {
        "openai-chat" | "openai-responses" => "openai",
        "gemini" => "gcp.gemini",
        "mistral" => "mistral_ai",
        "xai" => "x_ai",
        other => other,
    };
    (provider, model)
}
