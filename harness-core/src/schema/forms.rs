//! Alternatives that a tag tells apart, such as the variants of an enum.
//!
//! A validator tries each alternative in full, and may reach the tag last. Where they nest, as in a filter made of
//! `and`, `or` and `not`, that multiplies the time at each level.

use serde_json::{Map, Value, json};

/// Whether parts of the schema can be moved or copied: it has one scope, and refers only to itself or to whole
/// definitions.
pub(super) fn is_plain(schema: &Value) -> bool {
    match schema {
        Value::Array(items) => items.iter().all(is_plain),
        Value::Object(fields) => fields.iter().all(|(key, value)| match (key.as_str(), value.as_str()) {
            ("$ref", Some(to)) => {
                let name = to.strip_prefix("#/$defs/").or(to.strip_prefix("#/definitions/"));
                to == "#" || name.is_some_and(|name| !name.contains(['/', '%', '~']))
            }
            ("$defs", _) => value.is_object() && is_plain(value),
            _ => (!key.starts_with('$') || key == "$comment") && is_plain(value),
        }),
        _ => true,
    }
}

/// The same schema, in which an alternative is tried only if its tags fit.
pub fn tag_first(schema: &Value) -> Value {
    let mut bare = schema.clone();
    // Drafts 4 and 6 have no `if`.
    let draft = bare.as_object_mut().and_then(|root| root.remove("$schema"));
    let has_if =
        draft.as_ref().is_none_or(|it| it.as_str().is_some_and(|it| it.contains("/draft/") || it.contains("-07")));
    bare.as_object_mut().and_then(|root| root.remove("$id"));
    let mut rewritten = schema.clone();
    if has_if && is_plain(&bare) {
        guard(&mut rewritten, schema);
    }
    rewritten
}

pub(super) fn guard(schema: &mut Value, root: &Value) {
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

/// The fields that may have only one value.
fn tags(form: &Value, root: &Value) -> Map<String, Value> {
    let target = |form: &&Value| root.pointer(form["$ref"].as_str()?.strip_prefix('#')?);
    // Older drafts ignore what stands beside a reference.
    let form = std::iter::successors(Some(form), target).take(4).find(|form| form.get("$ref").is_none());
    let tag = |(name, field): (&String, &Value)| {
        let only = field["enum"].as_array().filter(|values| values.len() == 1).and_then(|values| values.first());
        let value = field.get("const").or(only).filter(|_| field.get("$ref").is_none())?;
        Some((name.clone(), json!({"const": value})))
    };
    form.and_then(|form| form["properties"].as_object()).into_iter().flatten().filter_map(tag).collect()
}

/// Whether an error at this place in a guarded schema says only that the value has another form's tag.
pub(super) fn is_about_tag(place: &str) -> bool {
    matches!(place.rsplit('/').take(4).collect::<Vec<_>>()[..], ["const", _, "properties", "else"])
}
