//! Closes a schema: makes it refuse the fields that it does not declare.
//!
//! Derived, hand-written and MCP schemas are all closed here, by the same rule. Journals and approvals hold the result,
//! so a change to it makes every stored tool definition look changed.

use serde_json::Value;

use super::unions::{branches, referent};

/// The schema that a model is shown, and that its values are validated against.
pub(super) fn closed(declared: &Value) -> Value {
    let mut schema = declared.clone();
    close(&mut schema, declared);
    schema
}

/// Forbids undeclared fields in a schema that describes a whole value, unless it has its own rule for them.
fn close(schema: &mut Value, root: &Value) {
    let declares = declares_fields(schema, root, 0);
    let Some(node) = schema.as_object_mut() else {
        return;
    };
    let parts = ["allOf", "anyOf", "oneOf", "$ref", "if", "dependentSchemas"];
    let parts: Vec<_> = parts
        .into_iter()
        .filter(|key| node.contains_key(*key))
        .collect();
    // Each branch of a plain union describes the whole value. Any other branch describes only a part of it.
    let is_union = !node.contains_key("properties") && matches!(parts[..], ["anyOf" | "oneOf"]);
    let has_rule =
        node.contains_key("additionalProperties") || node.contains_key("unevaluatedProperties");
    if declares && !is_union && !has_rule {
        let rule = if parts.is_empty() {
            "additionalProperties"
        } else {
            "unevaluatedProperties"
        };
        node.insert(rule.into(), false.into());
    }
    close_inside(schema, root, is_union);
}

fn close_inside(schema: &mut Value, root: &Value, is_union: bool) {
    for (key, value) in schema.as_object_mut().into_iter().flatten() {
        match key.as_str() {
            "items" | "additionalProperties" if value.is_object() => close(value, root),
            "properties" | "patternProperties" | "prefixItems" | "items" => {
                each(value, |it| close(it, root))
            }
            "anyOf" | "oneOf" if is_union => each(value, |it| close(it, root)),
            "allOf" | "anyOf" | "oneOf" | "$defs" | "definitions" => {
                each(value, |it| close_inside(it, root, false))
            }
            _ => {}
        }
    }
}

fn each(collection: &mut Value, visit: impl FnMut(&mut Value)) {
    match collection {
        Value::Array(items) => items.iter_mut().for_each(visit),
        Value::Object(fields) => fields.values_mut().for_each(visit),
        _ => {}
    }
}

fn declares_fields(schema: &Value, root: &Value, depth: u8) -> bool {
    let mut parts = referent(schema, root).into_iter().chain(branches(schema));
    schema.get("properties").is_some()
        || (depth < 4 && parts.any(|part| declares_fields(part, root, depth + 1)))
}
