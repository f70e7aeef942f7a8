//! Gemini's `streamGenerateContent`.

use harness_core::{
    ToolSpec,
    model::{Effort, Finish, ModelError, ModelErrorKind, Part, Request, Usage},
};
use serde_json::{Value, json};

use super::{
    Api, AssistantTurn, Choice, Decoder, Draft, Preamble, Target, UserTurn, declaration,
    draft::{Kind, as_text},
    first, items, non_blank,
    step::{effort_level, forces_call, remove, set},
    text,
    turn::{Piece, arguments},
    without_empty,
};
use crate::{names::ToolNames, schema};

/// The placeholder that Google accepts for a call with no signature.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub(crate) struct Gemini;

impl Api for Gemini {
    fn path(&self, target: &Target) -> (String, Option<&'static str>) {
        let folder = if target.name.contains('/') {
            ""
        } else {
            "models/"
        };
        (
            format!("{folder}{}:streamGenerateContent", target.name),
            Some("alt=sse"),
        )
    }

    fn headers(&self, _: &Target, key: Option<&str>) -> Vec<(&'static str, String)> {
        key.map(|key| ("x-goog-api-key", key.into()))
            .into_iter()
            .collect()
    }

    fn has_allow_list(&self, target: &Target) -> bool {
        target.name.contains("gemini-")
    }

    fn preamble(
        &self,
        _: &Target,
        instructions: &str,
        tools: &[ToolSpec],
        names: &ToolNames,
    ) -> Preamble {
        let tools: Vec<_> = tools
            .iter()
            .map(|tool| declaration(tool, names, "parametersJsonSchema"))
            .collect();
        let fields = without_empty(json!({
            "systemInstruction": non_blank(instructions).map(|text| json!({"parts": [{"text": text}]})),
            "tools": (!tools.is_empty()).then(|| json!([{"functionDeclarations": tools}])),
        }));
        Preamble {
            fields,
            list: "contents",
            first: None,
        }
    }

    fn encode_user(&self, _: &Target, turn: &UserTurn<'_>) -> Vec<Value> {
        let results = turn.results.iter().map(|result| {
            let field = if result.is_error { "error" } else { "output" };
            json!({"functionResponse": {"id": result.id, "name": result.name, "response": {field: result.text()}}})
        });
        let rest = turn.after_results().into_iter().map(|piece| match piece {
            Piece::Text(text) => json!({"text": text}),
            Piece::Image(image) => {
                json!({"inlineData": {"mimeType": image.media_type, "data": image.base64}})
            }
        });
        vec![json!({"role": "user", "parts": results.chain(rest).collect::<Value>()})]
    }

    fn encode_assistant(&self, _: &Target, turn: &AssistantTurn<'_>) -> Vec<Value> {
        let mut unsigned = Some(Value::from(UNSIGNED));
        let parts = turn.reply.parts.iter().filter_map(|part| {
            let (mut part, signature) = match part {
                Part::Text { text, opaque } => {
                    let signature = turn.signed(opaque);
                    (!text.is_empty() || signature.is_some()).then(|| (json!({"text": text}), signature))?
                }
                Part::Reasoning { text, opaque } => {
                    (json!({"text": text, "thought": true}), Some(turn.signed(opaque)?))
                }
                Part::Call(call) => {
                    let sent = json!({"id": call.id.to_string(), "name": turn.name(call), "args": arguments(call)});
                    // Only a turn's first call must be signed.
                    (json!({"functionCall": sent}), turn.signed(&call.opaque).or(unsigned.take()))
                }
            };
            part["thoughtSignature"] = signature.into();
            Some(without_empty(part))
        });
        vec![json!({"role": "model", "parts": parts.collect::<Value>()})]
    }

    fn options(&self, target: &Target, request: &Request<'_>) -> Value {
        // Before Gemini 3, a request could have a schema or tools but not both. A forced call never goes with one.
        let is_usable = !forces_call(request)
            && (!is_before_3(target) || self.declared(target, request).is_empty());
        let schema = request
            .answer_schema
            .filter(|_| is_usable)
            .and_then(schema::closed);
        json!({"generationConfig": without_empty(json!({
            "maxOutputTokens": request.max_output,
            "responseMimeType": schema.as_ref().map(|_| "application/json"),
            "responseJsonSchema": schema,
        }))})
    }

    fn apply_step(
        &self,
        target: &Target,
        request: &Request<'_>,
        choice: Option<Choice>,
        options: &mut Value,
    ) {
        let choice = choice.map(|choice| match choice {
            Choice::None => json!({"mode": "NONE"}),
            Choice::Tool(name) => json!({"mode": "ANY", "allowedFunctionNames": [name]}),
            // `AUTO` takes no allow-list. `VALIDATED` does, and also lets the model answer in text.
            Choice::Any { is_required, allowed } => without_empty(
                json!({"mode": if is_required { "ANY" } else { "VALIDATED" }, "allowedFunctionNames": allowed}),
            ),
        });
        set(options, &["toolConfig", "functionCallingConfig"], choice);
        set(
            options,
            &["generationConfig", "temperature"],
            request.temperature,
        );
        set(options, &["generationConfig", "topP"], request.top_p);
        // Gemini 2.5 takes a budget of tokens, and later models a level. A request with both is rejected.
        if target.name.contains("gemini-2.5") {
            set(
                options,
                &["generationConfig", "thinkingConfig", "thinkingBudget"],
                request.effort.map(thinking_budget),
            );
        } else if request.effort.is_some() && !is_before_3(target) {
            set(
                options,
                &["generationConfig", "thinkingConfig", "thinkingLevel"],
                effort_level(request),
            );
            remove(
                &mut options["generationConfig"]["thinkingConfig"],
                "thinkingBudget",
            );
        }
    }

    fn accepts_image(&self, media_type: &str) -> bool {
        matches!(
            media_type,
            "image/png" | "image/jpeg" | "image/webp" | "image/heic" | "image/heif"
        )
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(Chunks)
    }
}

fn is_before_3(target: &Target) -> bool {
    ["gemini-1", "gemini-2", "gemma"]
        .iter()
        .any(|old| target.name.contains(old))
}

/// Every Gemini 2.5 model takes a budget from 512 to 24,576 tokens.
fn thinking_budget(effort: Effort) -> u32 {
    match effort {
        Effort::Minimal => 512,
        Effort::Low => 2048,
        Effort::Medium => 8192,
        Effort::High => 24_576,
    }
}

struct Chunks;

impl Decoder for Chunks {
    fn event(&mut self, event: &Value, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        let candidate = first(&event["candidates"]);
        items(&candidate["content"]["parts"])
            .iter()
            .try_for_each(|part| add(part, draft))?;
        let why = candidate["finishReason"]
            .as_str()
            .or(event["promptFeedback"]["blockReason"].as_str());
        let message = || {
            format!(
                "the reply ended with {} {}",
                why.unwrap_or_default(),
                text(&candidate["finishMessage"])
            )
        };
        let mut fail = |kind| draft.fail(kind, message().trim_end());
        match why {
            None | Some("FINISH_REASON_UNSPECIFIED") => {}
            Some(_) if candidate.is_null() => fail(ModelErrorKind::Refusal),
            Some("STOP") => drop(draft.outcome.get_or_insert(Ok(Finish::Complete))),
            Some("MAX_TOKENS" | "CONTINUATION") => draft.outcome = Some(Ok(Finish::CutOff)),
            Some("MISSING_THOUGHT_SIGNATURE" | "PUP_LIMITED_DISABLED") => {
                fail(ModelErrorKind::BadRequest)
            }
            Some(why) if is_filtered(why) => fail(ModelErrorKind::Refusal),
            // For example a malformed call, which a retry usually fixes.
            Some(_) => fail(ModelErrorKind::BrokenStream),
        }
        let usage = &event["usageMetadata"];
        if let Some(prompt) = usage["promptTokenCount"]
            .as_u64()
            .filter(|_| draft.outcome.is_some())
        {
            let count = |field: &str| usage[field].as_u64().unwrap_or(0);
            let cache_read = count("cachedContentTokenCount").min(prompt);
            let output = count("candidatesTokenCount").saturating_add(count("thoughtsTokenCount"));
            draft.usage = Some(Usage {
                input: prompt - cache_read,
                cache_read,
                cache_write: 0,
                output,
            });
        }
        Ok(())
    }
}

fn is_filtered(why: &str) -> bool {
    [
        "SAFETY",
        "RECITATION",
        "PROHIBITED",
        "BLOCKLIST",
        "SPII",
        "LANGUAGE",
        "ESCALATION",
        "ARMOR",
    ]
    .iter()
    .any(|word| why.contains(word))
}

fn add(part: &Value, draft: &mut Draft<'_>) -> Result<(), ModelError> {
    let call = &part["functionCall"];
    let signature = &part["thoughtSignature"];
    let (kind, piece) = match part["text"].as_str() {
        _ if call.is_object() => (Kind::Call, as_text(&call["args"])),
        Some("") if signature.is_null() => return Ok(()),
        Some(words) => (
            if part["thought"] == true {
                Kind::Reasoning
            } else {
                Kind::Text
            },
            words.into(),
        ),
        None => return Ok(()),
    };
    // A signature must stay on the part that it came on, so a signed part is never merged with another.
    let joins = kind != Kind::Call && signature.is_null();
    let at = match draft.blocks.last() {
        Some(last) if joins && last.kind == kind && last.opaque.is_null() => draft.blocks.len() - 1,
        _ => draft.open(kind)?,
    };
    draft.write(at, &piece);
    draft.blocks[at].name = text(&call["name"]).into();
    draft.blocks[at].opaque = signature.clone();
    Ok(())
}
