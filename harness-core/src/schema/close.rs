//! Makes a schema refuse the fields that it does not declare.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::forms::{layers, referent, tags};

const BRANCHES: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// As a model is shown it.
pub(super) fn closed(declared: &Value) -> Value {
    let mut schema = declared.clone();
    Closer { root: declared, wanted: None }.close(&mut schema);
    schema
}

/// Accepts what [`closed`] does, but a reference to a whole value leads to a closed copy of its target. To close it
/// where it is used takes `unevaluatedProperties`, which applies the target twice, and so doubles the time at each
/// level of a recursive value. The schema must be [plain](super::forms::is_plain).
pub(super) fn closed_by_copies(declared: &Value) -> Value {
    let (mut schema, mut closer) = (declared.clone(), Closer { root: declared, wanted: Some(Vec::new()) });
    closer.close(&mut schema);
    while let Some(to) = closer.wanted.as_mut().and_then(Vec::pop) {
        let name = copy_name(&to);
        if schema["$defs"].get(&name).is_none() {
            let mut copy = declared.pointer(&to[1..]).cloned().unwrap_or_default();
            closer.close(&mut copy);
            schema["$defs"][name] = copy;
        }
    }
    schema
}

/// No plain schema has a name that starts with `$`.
fn copy_name(to: &str) -> String {
    format!("$closed{}", to[1..].replace('/', "."))
}

struct Closer<'a> {
    root: &'a Value,
    /// The references that have been turned to copies, if that is done.
    wanted: Option<Vec<String>>,
}

impl Closer<'_> {
    /// Forbids undeclared fields in a schema that describes a whole value, unless it has its own rule for them.
    fn close(&mut self, schema: &mut Value) {
        let (root, target) = (self.root, referent(schema, self.root));
        let declares = declares_fields(schema, root, 0);
        let Some(node) = schema.as_object_mut() else { return };
        let parts = ["allOf", "anyOf", "oneOf", "$ref", "if", "dependentSchemas"];
        let parts: Vec<_> = parts.into_iter().filter(|key| node.contains_key(*key)).collect();
        let has_fields = node.contains_key("properties");
        // Plain alternatives each describe the whole value. Any other branch describes only a part of it.
        let alternatives = !has_fields && matches!(parts[..], ["anyOf" | "oneOf"]);
        let ruled = node.contains_key("additionalProperties") || node.contains_key("unevaluatedProperties");
        if declares && !alternatives && !ruled {
            let only_refers = parts == ["$ref"] && !has_fields && !node.contains_key("patternProperties");
            if let Some(wanted) = &mut self.wanted
                && only_refers
                && target.is_none_or(|target| closes_alike(target, root))
                && let Some(to) = node["$ref"].as_str()
            {
                // The root is closed where it is.
                if to != "#" {
                    wanted.push(to.into());
                    node["$ref"] = json!(format!("#/$defs/{}", copy_name(to)));
                }
            } else {
                let rule = if parts.is_empty() { "additionalProperties" } else { "unevaluatedProperties" };
                node.insert(rule.into(), false.into());
            }
        }
        self.close_inside(schema, alternatives);
    }

    fn close_inside(&mut self, schema: &mut Value, alternatives: bool) {
        for (key, value) in schema.as_object_mut().into_iter().flatten() {
            match key.as_str() {
                "items" | "additionalProperties" if value.is_object() => self.close(value),
                "properties" | "patternProperties" | "prefixItems" | "items" => each(value, |s| self.close(s)),
                "anyOf" | "oneOf" if alternatives => each(value, |s| self.close(s)),
                "allOf" | "anyOf" | "oneOf" | "$defs" | "definitions" => each(value, |s| self.close_inside(s, false)),
                _ => {}
            }
        }
    }
}

/// Whether to close a reference's target is the same as to close the reference. Alternatives are closed one by one, so
/// they must all have a rule already, or no object may fit two of them.
fn closes_alike(target: &Value, root: &Value) -> bool {
    let forms = target.get("oneOf").or(target.get("anyOf")).filter(|_| target.get("properties").is_none());
    let takes_objects = |form: &&Value| form["type"].as_str().is_none_or(|kind| kind == "object");
    let forms: Vec<_> = forms.and_then(Value::as_array).into_iter().flatten().filter(takes_objects).collect();
    let required = |form: &Value, name: &str| {
        layers(form, root).filter_map(|layer| layer["required"].as_array()).flatten().any(|it| it == name)
    };
    let tells_apart = |name: &String| {
        let values = forms.iter().filter(|form| required(form, name)).filter_map(|form| tags(form, root).remove(name));
        let texts = values.filter_map(|tag| tag["const"].as_str().map(String::from));
        texts.collect::<HashSet<_>>().len() == forms.len()
    };
    let allows_more =
        ["additionalProperties", "unevaluatedProperties", "patternProperties"].iter().any(|key| !target[key].is_null());
    forms.iter().all(|form| layers(form, root).any(|layer| layer.get("additionalProperties").is_some()))
        || (!allows_more && forms.first().is_some_and(|first| tags(first, root).keys().any(tells_apart)))
}

fn each(collection: &mut Value, visit: impl FnMut(&mut Value)) {
    match collection {
        Value::Array(items) => items.iter_mut().for_each(visit),
        Value::Object(fields) => fields.values_mut().for_each(visit),
        _ => {}
    }
}

fn declares_fields(schema: &Value, root: &Value, depth: u8) -> bool {
    let target = referent(schema, root);
    let branches = BRANCHES.iter().filter_map(|key| schema[key].as_array()).flatten();
    schema.get("properties").is_some()
        || (depth < 4 && target.into_iter().chain(branches).any(|part| declares_fields(part, root, depth + 1)))
}
