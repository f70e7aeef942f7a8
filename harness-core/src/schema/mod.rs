//! Validation of what a model wrote: tool arguments and typed answers alike.

mod close;
mod limits;
mod unions;

use std::{
    cmp::Reverse,
    hash::{BuildHasher, Hash},
};

use jsonschema::{ValidationError, Validator, error::ValidationErrorKind};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use limits::check_schema;
pub use unions::tag_first;

use crate::text::{listed, shorten, suggestion};

/// The most that a call's arguments or a typed answer may take. JSON nests 128 levels at most.
const MAX_BYTES: usize = 16 << 20;

/// The schema of `T`, inlined and without the titles that only cost tokens.
pub(crate) fn derive<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

/// Reads a value as `T`. An error names the field.
pub(crate) fn typed<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    if let Ok(typed) = T::deserialize(value) {
        return Ok(typed);
    }
    // No arguments are written `{}`, which `()` does not accept.
    let unit = value
        .as_object()
        .is_some_and(Map::is_empty)
        .then(|| T::deserialize(Value::Null).ok());
    unit.flatten().map_or_else(
        || serde_path_to_error::deserialize(value).map_err(|e| e.to_string()),
        Ok,
    )
}

/// A compiled schema that refuses undeclared fields.
pub(crate) struct Schema {
    pub(crate) json: Value,
    /// What the validator was built from. It accepts the same values, and finds their errors in less time.
    applied: Value,
    validator: Validator,
}

impl Schema {
    pub(crate) fn new(declared: &Value) -> Result<Self, String> {
        let json = close::closed(declared);
        // Older drafts lack `unevaluatedProperties`, and would skip it in silence.
        let mut modern = json.clone();
        let draft = modern
            .as_object_mut()
            .and_then(|root| root.remove("$schema"));
        let options = jsonschema::options()
            .offline()
            .should_validate_formats(true);
        let build = |applied: Value| {
            check_schema(&applied)?;
            Ok::<_, String>((options.build(&applied).map_err(|e| e.to_string())?, applied))
        };
        let (validator, applied) = build(tag_first(&modern))
            .or_else(|why| draft.map_or(Err(why), |_| build(json.clone())))?;
        Ok(Self {
            json,
            applied,
            validator,
        })
    }

    /// Parses and validates. The error tells the model exactly what to repair.
    pub(crate) fn parse(&self, text: &str) -> Result<Value, String> {
        if text.len() > MAX_BYTES {
            return Err(format!(
                "it is {} bytes long, and the limit is {MAX_BYTES}",
                text.len()
            ));
        }
        let value = serde_json::from_str(text).map_err(|error| match error.is_eof() {
            true => {
                "the JSON ends before it is complete, so it was probably cut off; send less at once"
                    .into()
            }
            false => format!("it is not valid JSON: {error}"),
        })?;
        self.validate(&value).map(|()| value)
    }

    pub(crate) fn validate(&self, value: &Value) -> Result<(), String> {
        if self.validator.is_valid(value) {
            return Ok(());
        }
        let mut errors: Vec<_> = self.validator.iter_errors(value).collect();
        errors.sort_by_key(unevaluated_rank);
        let shown = errors
            .partition_point(|error| unevaluated_rank(error).is_none())
            .clamp(1, 8);
        let problems = errors.iter().take(shown).map(|error| self.explain(error));
        Err(problems.collect::<Vec<_>>().join("; "))
    }

    fn explain(&self, error: &ValidationError<'_>) -> String {
        let problem = match error.kind() {
            ValidationErrorKind::AdditionalProperties { unexpected }
            | ValidationErrorKind::UnevaluatedProperties { unexpected } => {
                let location = error.schema_path().to_string();
                let part = location
                    .rsplit_once('/')
                    .and_then(|(part, _)| self.applied.pointer(part));
                let parts =
                    unions::applied_to(error.instance(), part.unwrap_or_default(), &self.applied);
                let fields = || {
                    parts
                        .iter()
                        .filter_map(|part| part["properties"].as_object())
                        .flat_map(Map::keys)
                        .map(String::as_str)
                };
                let near = unexpected
                    .first()
                    .map(|field| suggestion(field, fields()))
                    .unwrap_or_default();
                let unexpected = listed(unexpected.iter().map(String::as_str));
                format!(
                    "undeclared field {unexpected} (the fields are: {}).{near}",
                    listed(fields())
                )
            }
            ValidationErrorKind::AnyOf { context }
            | ValidationErrorKind::OneOfNotValid { context } => {
                let firsts = || {
                    context
                        .iter()
                        .filter_map(|errors| errors.iter().min_by_key(|it| unevaluated_rank(it)))
                };
                let is_meant = |error: &&ValidationError<'_>| {
                    !unions::is_about_tag(&error.schema_path().to_string())
                };
                if let [only] = firsts().filter(is_meant).collect::<Vec<_>>()[..] {
                    return self.explain(only);
                }
                let reasons: Vec<_> = firsts().take(6).map(|error| self.explain(error)).collect();
                format!(
                    "it fits none of the allowed forms ({})",
                    reasons.join(" | ")
                )
            }
            _ => error.to_string(),
        };
        let problem = shorten(problem.trim_end_matches('.'), 600);
        match error.instance_path().to_string().strip_prefix('/') {
            Some(field) => format!("`{}`: {problem}", shorten(field, 200)),
            None => problem.into_owned(),
        }
    }
}

/// When a value fails a part of a schema, the fields of that part are reported as unevaluated too, at every level above.
/// So such an error is the cause only if there is no other kind, and no deeper one. The cause has the lowest rank.
fn unevaluated_rank(error: &ValidationError<'_>) -> Option<Reverse<usize>> {
    let is_unevaluated = matches!(
        error.kind(),
        ValidationErrorKind::UnevaluatedProperties { .. }
    );
    is_unevaluated.then(|| Reverse(error.instance_path().as_str().len()))
}

/// Identifies a call whatever the order and spacing of its fields. Journals hold it, so it must never change.
pub(crate) fn digest(tool: &str, args: &Value) -> u64 {
    fn fnv(seed: u64, bytes: &[u8]) -> u64 {
        bytes.iter().fold(seed ^ 0xcbf2_9ce4_8422_2325, |h, byte| {
            (h ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
        })
    }
    fn walk(seed: u64, value: &Value) -> u64 {
        match value {
            // An optional field means the same whether it is null or left out.
            Value::Object(fields) => (fields.iter().filter(|(_, value)| !value.is_null()))
                .fold(seed, |sum, (key, value)| {
                    sum.wrapping_add(walk(fnv(seed, key.as_bytes()), value))
                }),
            Value::Array(items) => items.iter().fold(fnv(seed, b"["), walk),
            Value::String(text) => fnv(fnv(seed, b"\""), text.as_bytes()),
            Value::Number(number) => {
                match number.as_i128().or(number
                    .as_f64()
                    .filter(|n| n.fract() == 0.0)
                    .map(|n| n as i128))
                {
                    Some(whole) => fnv(seed, &whole.to_le_bytes()),
                    None => fnv(seed, &number.as_f64().unwrap_or_default().to_le_bytes()),
                }
            }
            Value::Bool(flag) => fnv(seed, &[u8::from(*flag)]),
            Value::Null => fnv(seed, b"null"),
        }
    }
    // 53 bits survive every JSON reader.
    walk(fnv(0, tool.as_bytes()), args) >> 11
}

/// A fast hash for comparisons within one process.
pub(crate) fn quick_hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
