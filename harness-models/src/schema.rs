//! Schemas in the forms that providers take. The harness validates against the originals, so these may be looser.

use serde_json::{Map, Value, json};

const COMBINERS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
/// How many references and combiners are followed from the root. The limit also breaks cycles.
const MAX_BRANCHES: usize = 256;

/// A tool's schema with a plain object at its root, which is all that providers accept there.
pub(crate) fn for_tool(original: &Value) -> Value {
    let mut root = original.as_object().cloned().unwrap_or_default();
    let mut properties = Map::new();
    let mut branches = vec![original];
    for at in 0..MAX_BRANCHES {
        let Some(&branch) = branches.get(at) else {
            break;
        };
        for (name, schema) in branch["properties"].as_object().into_iter().flatten() {
            let known = properties.entry(name).or_insert_with(|| schema.clone());
            if known != schema {
                match known.get_mut("anyOf").and_then(Value::as_array_mut) {
                    Some(choices) => choices.push(schema.clone()),
                    None => *known = json!({"anyOf": [known.take(), schema]}),
                }
            }
        }
        branches.extend(
            COMBINERS
                .iter()
                .filter_map(|key| branch[key].as_array())
                .flatten()
                .chain(target(original, branch)),
        );
    }
    // Keywords that providers reject at the root are moved into the description.
    let banned = COMBINERS
        .into_iter()
        .chain(["$ref", "enum", "const", "not"]);
    let mut rules: Map<_, _> = banned.filter_map(|key| root.remove_entry(key)).collect();
    let (properties, odd): (Map<_, _>, Map<_, _>) =
        properties.into_iter().partition(|(name, _)| is_plain(name));
    if !odd.is_empty() {
        root.remove("additionalProperties");
        if let Some(Value::Array(required)) = root.get_mut("required") {
            required.retain(|name| name.as_str().is_none_or(is_plain));
        }
        rules.insert("properties".into(), odd.into());
    }
    if !rules.is_empty() {
        describe(&mut root, rules);
    }
    root.remove("$schema");
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    let mut root = Value::Object(root);
    visit(&mut root, &mut |node| {
        if has_type(node, "array") {
            node.entry("items").or_insert_with(|| json!({}));
        }
    });
    root
}

/// An answer's schema in the subset that constrained decoding takes, unless that would rule out a right answer.
pub(crate) fn closed(original: &Value) -> Option<Value> {
    const KEPT: [&str; 12] = [
        "type",
        "properties",
        "required",
        "items",
        "anyOf",
        "enum",
        "const",
        "description",
        "title",
        "$ref",
        "$defs",
        "additionalProperties",
    ];
    let mut schema = original.clone();
    let mut fits = true;
    visit(&mut schema, &mut |node| {
        if let Some(choices) = node.remove("oneOf") {
            fits &= node.insert("anyOf".into(), choices).is_none();
        }
        fits &= ["type", "anyOf", "$ref"]
            .iter()
            .any(|key| node.contains_key(*key));
        fits &= ["allOf", "prefixItems", "patternProperties", "definitions"]
            .iter()
            .all(|key| !node.contains_key(*key));
        fits &= !has_type(node, "array") || node.contains_key("items");
        if has_type(node, "object") {
            let open = node
                .insert("additionalProperties".into(), false.into())
                .is_some_and(|more| more != false);
            fits &= !open && node.contains_key("properties") && !node.contains_key("anyOf");
        }
        // The instructions hold the whole schema, so the model still knows the rest.
        node.retain(|key, _| KEPT.contains(&key.as_str()));
        if node.contains_key("$ref") {
            node.retain(|key, _| key.starts_with('$'));
        }
    });
    // Recursive schemas are rejected, and references are left in a derived schema only where it recurses.
    visit(&mut schema, &mut |node| fits &= !node.contains_key("$ref"));
    fits.then_some(schema)
}

/// The named schema that both OpenAI APIs take. It is strict when that changes no answer.
pub(crate) fn for_openai(original: &Value) -> Option<Value> {
    let strict = closed(original).and_then(|mut schema| {
        let mut all_required = true;
        visit(&mut schema, &mut |node| {
            let required = node
                .get("required")
                .and_then(Value::as_array)
                .map_or(0, Vec::len);
            all_required &= node
                .get("properties")
                .and_then(Value::as_object)
                .is_none_or(|all| all.len() == required);
        });
        all_required.then_some(schema)
    });
    let plain =
        original["type"] == "object" && COMBINERS.iter().all(|key| original.get(key).is_none());
    let is_strict = strict.is_some();
    let schema = strict.unwrap_or_else(|| for_tool(original));
    plain.then(|| json!({"name": "answer", "strict": is_strict, "schema": schema}))
}

fn target<'a>(root: &'a Value, node: &Value) -> Option<&'a Value> {
    root.pointer(node["$ref"].as_str()?.strip_prefix('#')?)
}

/// Anthropic rejects any other name for an argument.
fn is_plain(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

fn has_type(node: &Map<String, Value>, name: &str) -> bool {
    node.get("type").is_some_and(|is| {
        is == name
            || is
                .as_array()
                .is_some_and(|any| any.iter().any(|is| is == name))
    })
}

fn describe(node: &mut Map<String, Value>, rules: Map<String, Value>) {
    let before = node
        .get("description")
        .and_then(Value::as_str)
        .unwrap_or_default();
    let text = format!(
        "{before}\nThe arguments must also match: {}",
        Value::Object(rules)
    );
    node.insert("description".into(), text.trim_start().into());
}

/// Calls `change` on a schema and on each one inside it. `true` becomes `{}`, which more servers read.
fn visit(schema: &mut Value, change: &mut impl FnMut(&mut Map<String, Value>)) {
    if *schema == true {
        *schema = json!({});
    }
    let Value::Object(node) = schema else { return };
    change(node);
    for (key, inner) in node {
        match (key.as_str(), inner) {
            (
                "properties" | "$defs" | "definitions" | "patternProperties",
                Value::Object(named),
            ) => {
                named.values_mut().for_each(|inner| visit(inner, change));
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(listed)) => {
                listed.iter_mut().for_each(|inner| visit(inner, change));
            }
            ("items", inner) | ("additionalProperties", inner @ Value::Object(_)) => {
                visit(inner, change)
            }
            _ => {}
        }
    }
}
