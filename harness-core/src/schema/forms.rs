//! Alternatives that a tag tells apart, such as the variants of an enum.
//!
//! A validator tries each alternative in full, and may reach the tag last. Where they nest, as in a filter made of
//! `and`, `or` and `not`, that multiplies the time at each level.

use serde_json::{Map, Value, json};

/// Whether parts of the schema can be moved or copied: it has one scope, and refers only to itself or to whole
/// definitions.
pub(super) fn is_plain(schema: &Value) -> bool {
    let is_fine =
        |(key, value): (&String, &Value)| matches!(key.as_str(), "$id" | "$schema") || is_plain_at(key, value);
    schema.as_object().into_iter().flatten().all(is_fine)
}

fn is_plain_at(key: &str, value: &Value) -> bool {
    match (key, value) {
        ("$ref", Value::String(to)) => {
            let name = to.strip_prefix("#/$defs/").or(to.strip_prefix("#/definitions/"));
            to == "#" || name.is_some_and(|name| !name.contains(['/', '%', '~']))
        }
        ("properties" | "patternProperties" | "dependentSchemas" | "dependencies", Value::Object(parts)) => {
            parts.values().all(|part| is_plain_at("", part))
        }
        ("$defs" | "definitions", Value::Object(parts)) => {
            parts.iter().all(|(name, part)| !name.starts_with('$') && is_plain_at("", part))
        }
        _ if key.starts_with('$') => key == "$comment",
        (_, Value::Array(items)) => items.iter().all(|item| is_plain_at("", item)),
        (_, Value::Object(fields)) => fields.iter().all(|(key, value)| is_plain_at(key, value)),
        _ => true,
    }
}

/// The same schema, in which an alternative is tried only if its tags fit.
pub fn tag_first(schema: &Value) -> Value {
    // Drafts 4 and 6 have no `if`.
    let has_if = schema["$schema"].as_str().is_none_or(|draft| draft.contains("/draft/")) || is_draft_7(schema);
    if has_if && is_plain(schema) { guarded(schema) } else { schema.clone() }
}

/// [`tag_first`], for a schema that is known to allow it.
pub(super) fn guarded(schema: &Value) -> Value {
    let mut rewritten = schema.clone();
    guard(&mut rewritten, schema);
    rewritten
}

fn guard(schema: &mut Value, root: &Value) {
    for (key, value) in schema.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            ("anyOf" | "oneOf", Value::Array(forms)) => {
                for form in forms {
                    let tags = tags(form, root);
                    guard(form, root);
                    if !tags.is_empty() {
                        // What fails the test fails the form too, so this accepts just what the form does.
                        let test = json!({"properties": tags});
                        *form = json!({"if": test, "then": form.take(), "else": test});
                    }
                }
            }
            ("allOf" | "prefixItems" | "items", Value::Array(parts)) => parts.iter_mut().for_each(|it| guard(it, root)),
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(parts)) => {
                parts.values_mut().for_each(|it| guard(it, root));
            }
            ("items" | "additionalProperties", part) => guard(part, root),
            _ => {}
        }
    }
}

fn is_draft_7(root: &Value) -> bool {
    root["$schema"].as_str().is_some_and(|draft| draft.contains("draft-07"))
}

/// Draft 7 ignores what stands beside a reference.
fn counts(part: &Value, root: &Value) -> bool {
    part.get("$ref").is_none() || !is_draft_7(root)
}

/// What a part's `$ref` leads to, if it names a place in `root`.
pub(super) fn referent<'a>(part: &Value, root: &'a Value) -> Option<&'a Value> {
    root.pointer(part["$ref"].as_str()?.strip_prefix('#')?)
}

/// The form, and then what it refers to.
pub(super) fn layers<'a>(form: &'a Value, root: &'a Value) -> impl Iterator<Item = &'a Value> {
    std::iter::successors(Some(form), |form| referent(form, root)).take(4).filter(|layer| counts(layer, root))
}

/// The fields that may have only one value.
pub(super) fn tags(form: &Value, root: &Value) -> Map<String, Value> {
    let tag = |(name, field): (&String, &Value)| {
        let only = field["enum"].as_array().filter(|values| values.len() == 1).and_then(|values| values.first());
        Some((name.clone(), json!({"const": field.get("const").or(only).filter(|_| counts(field, root))?})))
    };
    layers(form, root).filter_map(|layer| layer["properties"].as_object()).flatten().filter_map(tag).collect()
}

/// Whether an error at this place in a guarded schema says only that the value has another form's tag.
pub(super) fn is_about_tag(place: &str) -> bool {
    matches!(place.rsplit('/').take(4).collect::<Vec<_>>()[..], ["const", _, "properties", "else"])
}
