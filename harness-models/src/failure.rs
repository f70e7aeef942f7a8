//! Classifies providers' errors into the kinds that the harness acts on.

use std::time::{Duration, SystemTime};

use harness_core::model::{ModelError, ModelErrorKind as Kind};
use reqwest::header::HeaderMap;
use serde_json::Value;

/// Error codes and phrases, in lower case. Only the body of a 429 tells a spent quota from a rate limit.
const QUOTA: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit",
    "usage_limit_exceeded",
    "billing_error",
    "billing_hard_limit",
    "billing_not_active",
    "credit balance is too low",
    "insufficient balance",
    "insufficient credits",
    "api usage limits",
    "spending limit",
    "perday",
];
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "request_too_large",
    "model_context_window_exceeded",
    "prompt is too long",
    "input is too long",
    "context length",
    "context window",
    "context size",
    "context limit",
    "maximum prompt length",
    "maximum model length",
    "input token count",
    "reduce the length of the messages",
];
const RATE: &[&str] = &[
    "rate_limit",
    "rate limit",
    "resource_exhausted",
    "slow_down",
    "ramp_limit",
    "too_many_requests",
];
const KEY: &[&str] = &[
    "authentication_error",
    "permission_error",
    "invalid_api_key",
    "api_key_invalid",
    "incorrect api key",
    "api key not valid",
];
const REFUSAL: &[&str] = &[
    "content_filter",
    "content_policy",
    "invalid_prompt",
    "cyber_policy",
    "bio_policy",
    "policy_violation",
    "requires moderation",
];
/// The model wrote a call that the server could not parse. A retry usually succeeds.
const MALFORMED_CALL: &[&str] = &[
    "tool_use_failed",
    "output_parse_failed",
    "json_validate_failed",
];
const BAD_REQUEST: &[&str] = &[
    "invalid_",
    "not_found",
    "image_",
    "_image",
    "data_residency",
];

pub(crate) fn broken(message: impl Into<String>) -> ModelError {
    ModelError::new(Kind::BrokenStream, message)
}

/// A reply that exceeded a size limit. It is not retried, since a retry would probably cost as much and fail too.
pub(crate) fn oversized(message: String) -> ModelError {
    let mut error = broken(message);
    error.retry = false;
    error
}

/// A reply whose status is not a success.
pub(crate) fn rejected(status: u16, headers: &HeaderMap, body: &str) -> ModelError {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let body = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body.trim()));
    let mut error = classify(Some(status), body.get(0).unwrap_or(&body));
    error.message = format!("HTTP {status}: {}", error.message);
    if let Some(id) = header("request-id").or_else(|| header("x-request-id")) {
        error.message += &format!(" (request {id})");
    }
    let until = |date| {
        Some(
            httpdate::parse_http_date(date)
                .ok()?
                .duration_since(SystemTime::now())
                .unwrap_or_default(),
        )
    };
    error.retry_after = (header("retry-after-ms")
        .and_then(seconds)
        .map(|delay| delay / 1000))
    .or_else(|| header("retry-after").and_then(|delay| seconds(delay).or_else(|| until(delay))))
    .or(error.retry_after);
    if let Some(retry) = header("x-should-retry").and_then(|advice| advice.parse::<bool>().ok()) {
        error.retry = retry && error.kind != Kind::Quota;
    }
    // A gateway that gave up waiting does not know whether the model went on.
    if matches!(status, 504 | 524) {
        error.usage = None;
    }
    error
}

/// An error event in a stream that began with a success status. The provider may charge for the request.
pub(crate) fn midstream(event: &Value) -> ModelError {
    let code = [&event["error"]["code"], &event["code"]]
        .into_iter()
        .find_map(Value::as_u64);
    let mut error = classify(
        code.filter(|code| (400..600).contains(code))
            .map(|code| code as u16),
        event,
    );
    error.usage = None;
    error
}

fn classify(status: Option<u16>, body: &Value) -> ModelError {
    let error = body
        .get("error")
        .filter(|error| !error.is_null())
        .unwrap_or(body);
    let whole = error.to_string();
    let lower = whole.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let kind = match status {
        Some(401) => Kind::Authentication,
        Some(402) => Kind::Quota,
        _ if says(MALFORMED_CALL) => Kind::BrokenStream,
        _ if says(QUOTA) => Kind::Quota,
        Some(429) => Kind::RateLimit,
        Some(413) => Kind::ContextOverflow,
        _ if says(OVERFLOW) => Kind::ContextOverflow,
        _ if says(REFUSAL) => Kind::Refusal,
        Some(403) => Kind::Authentication,
        Some(408 | 409 | 498 | 500..) => Kind::Overloaded,
        _ if says(KEY) => Kind::Authentication,
        Some(_) => Kind::BadRequest,
        None if says(RATE) => Kind::RateLimit,
        None if says(BAD_REQUEST) => Kind::BadRequest,
        None => Kind::Overloaded,
    };
    let mut message = error
        .as_str()
        .or(error["message"].as_str())
        .unwrap_or(&whole)
        .to_owned();
    // OpenRouter's own message says only that the provider behind it failed.
    if let Some(upstream) = error["metadata"]["raw"].as_str() {
        message += &format!(": {upstream}");
    }
    let mut details = error["details"].as_array().into_iter().flatten();
    let delay =
        details.find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?));
    let mut error = ModelError::new(kind, message);
    error.retry_after = delay;
    error
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}
