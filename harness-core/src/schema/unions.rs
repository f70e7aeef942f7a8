//! Unions whose branches a tag tells apart, such as the variants of an enum.
//!
//! To report why a value fits no branch, a validator collects the errors of every branch. Where unions nest, as in a
//! filter made of `and`, `or` and `not`, that doubles the time at each level: a quarter of a second at depth 12.

use serde_json::{Map, Value, json};

/// Whether branches can be moved without breaking a reference: the schema has one scope, and refers only to its root
/// or to whole definitions.
fn is_plain(schema: &Value) -> bool {
    let is_fine = |(key, value): (&String, &Value)| {
        matches!(key.as_str(), "$id" | "$schema") || is_plain_at(key, value)
    };
    schema.as_object().into_iter().flatten().all(is_fine)
}

fn is_plain_at(key: &str, value: &Value) -> bool {
    match (key, value) {
        ("$ref", Value::String(to)) => {
            let name = to
                .strip_prefix("#/$defs/")
                .or(to.strip_prefix("#/definitions/"));
            to == "#" || name.is_some_and(|name| !name.contains(['/', '%', '~']))
        }
        (
            "properties" | "patternProperties" | "dependentSchemas" | "dependencies" | "$defs"
            | "definitions",
            Value::Object(parts),
        ) => parts.values().all(|part| is_plain_at("", part)),
        _ if key.starts_with('$') => key == "$comment",
        (_, Value::Array(items)) => items.iter().all(|item| is_plain_at("", item)),
        (_, Value::Object(fields)) => fields.iter().all(|(key, value)| is_plain_at(key, value)),
        _ => true,
    }
}

/// The same schema, in which an alternative is tried only if its tags fit.
pub fn tag_first(schema: &Value) -> Value {
    // Drafts 4 and 6 have no `if`.
    let has_if = schema["$schema"]
        .as_str()
        .is_none_or(|draft| draft.contains("/draft/"))
        || is_draft_7(schema);
    let mut rewritten = schema.clone();
    if has_if && is_plain(schema) {
        guard(&mut rewritten, schema);
    }
    rewritten
}

fn guard(schema: &mut Value, root: &Value) {
    for (key, value) in schema.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            ("anyOf" | "oneOf", Value::Array(branches)) => {
                for branch in branches {
                    let tags = tags(branch, root);
                    guard(branch, root);
                    if !tags.is_empty() {
                        // A value that fails the tag test fails the branch too, so this accepts exactly what the branch
                        // does.
                        let test = json!({"properties": tags});
                        *branch = json!({"if": test, "then": branch.take(), "else": test});
                    }
                }
            }
            ("allOf" | "prefixItems" | "items", Value::Array(parts)) => {
                parts.iter_mut().for_each(|it| guard(it, root))
            }
            (
                "properties" | "patternProperties" | "$defs" | "definitions",
                Value::Object(parts),
            ) => {
                parts.values_mut().for_each(|it| guard(it, root));
            }
            ("items" | "additionalProperties", part) => guard(part, root),
            _ => {}
        }
    }
}

fn is_draft_7(root: &Value) -> bool {
    root["$schema"]
        .as_str()
        .is_some_and(|draft| draft.contains("draft-07"))
}

/// Draft 7 ignores the keywords beside a `$ref`.
fn is_honored(part: &Value, root: &Value) -> bool {
    part.get("$ref").is_none() || !is_draft_7(root)
}

/// What a part's `$ref` leads to, if it names a place in `root`.
pub(super) fn referent<'a>(part: &Value, root: &'a Value) -> Option<&'a Value> {
    root.pointer(part["$ref"].as_str()?.strip_prefix('#')?)
}

/// The branch, and then the chain of schemas that it refers to.
fn with_referents<'a>(branch: &'a Value, root: &'a Value) -> impl Iterator<Item = &'a Value> {
    std::iter::successors(Some(branch), |branch| referent(branch, root))
        .take(4)
        .filter(|layer| is_honored(layer, root))
}

/// A branch's tags: the fields that can have only one value.
fn tags(branch: &Value, root: &Value) -> Map<String, Value> {
    let tag = |(name, field): (&String, &Value)| {
        let only = field["enum"]
            .as_array()
            .filter(|values| values.len() == 1)
            .and_then(|values| values.first());
        Some((
            name.clone(),
            json!({"const": field.get("const").or(only).filter(|_| is_honored(field, root))?}),
        ))
    };
    with_referents(branch, root)
        .filter_map(|layer| layer["properties"].as_object())
        .flatten()
        .filter_map(tag)
        .collect()
}

/// The branches of a schema's `allOf`, `anyOf` and `oneOf`.
pub(super) fn branches(schema: &Value) -> impl Iterator<Item = &Value> {
    ["allOf", "anyOf", "oneOf"]
        .into_iter()
        .filter_map(|key| schema[key].as_array())
        .flatten()
}

/// `part`, and then every schema that it applies to `value` itself, without the branches for other tags. The root must
/// have passed [`check_schema`](super::check_schema), which rules out a cycle.
pub(super) fn applied_to<'a>(value: &Value, part: &'a Value, root: &'a Value) -> Vec<&'a Value> {
    let has_tags = |branch: &&Value| {
        tags(&branch["if"], root)
            .iter()
            .all(|(name, tag)| value[name] == tag["const"])
    };
    let inner = referent(part, root)
        .into_iter()
        .chain(part.get("then"))
        .chain(branches(part).filter(has_tags));
    std::iter::once(part)
        .chain(inner.flat_map(|inner| applied_to(value, inner, root)))
        .collect()
}

/// Whether an error at this path of a [`tag_first`] schema says only that the value has another branch's tag.
pub(super) fn is_about_tag(place: &str) -> bool {
    matches!(
        place.rsplit('/').take(4).collect::<Vec<_>>()[..],
        ["const", _, "properties", "else"]
    )
}
