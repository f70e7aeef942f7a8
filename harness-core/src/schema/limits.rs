//! Limits on the size of a schema, which are checked before it is used.

use referencing::{Draft, Registry, Resolved, Resolver, uri};
use serde_json::Value;

const MAX_SCHEMA_PARTS: usize = 1_000_000;
const MAX_SCHEMA_DEPTH: usize = 128;
/// The address that the validator gives a schema with none of its own.
const BASE: &str = "json-schema:///";

/// Refuses a schema that could take without end to apply: a few lines of `$ref` can stand for billions of checks.
pub fn check_schema(schema: &Value) -> Result<(), String> {
    let draft = Draft::default().detect(schema);
    let survey = || {
        let registry = Registry::new()
            .draft(draft)
            .add(BASE, draft.create_resource_ref(schema))?
            .prepare()?;
        let scope = registry.resolver(uri::from_str(BASE)?);
        Ok(Survey {
            left: MAX_SCHEMA_PARTS,
        }
        .all(schema, &scope, draft, 0))
    };
    survey().map_err(|error: referencing::Error| error.to_string())?
}

struct Survey {
    left: usize,
}

impl Survey {
    fn count(&mut self, depth: usize) -> Result<(), String> {
        if depth > MAX_SCHEMA_DEPTH {
            return Err(format!(
                "it refers to itself without end, or passes the limit of {MAX_SCHEMA_DEPTH} levels"
            ));
        }
        let passed = || {
            format!("with its references followed, it passes the limit of {MAX_SCHEMA_PARTS} parts")
        };
        self.left = self.left.checked_sub(1).ok_or_else(passed)?;
        Ok(())
    }

    fn all(
        &mut self,
        node: &Value,
        scope: &Resolver<'_>,
        draft: Draft,
        depth: usize,
    ) -> Result<(), String> {
        self.count(depth)?;
        match node {
            Value::Array(items) => items
                .iter()
                .try_for_each(|item| self.all(item, scope, draft, depth + 1)),
            Value::Object(fields) => {
                let (scope, draft) = enter(node, scope, draft);
                self.in_place(node, &scope, draft, 0)?;
                fields
                    .values()
                    .try_for_each(|field| self.all(field, &scope, draft, depth + 1))
            }
            _ => Ok(()),
        }
    }

    /// Follows all that applies to the same value as `node` does. Any other recursion ends with the value.
    fn in_place(
        &mut self,
        node: &Value,
        scope: &Resolver<'_>,
        draft: Draft,
        depth: usize,
    ) -> Result<(), String> {
        self.count(depth)?;
        for (key, value) in node.as_object().into_iter().flatten() {
            // A reference that leads nowhere is either data or the validator's to refuse.
            let target = match (key.as_str(), value) {
                ("$ref", Value::String(to)) => scope.lookup(to).ok(),
                ("$dynamicRef", Value::String(to)) => scope.lookup_dynamic_ref(to).ok(),
                ("$recursiveRef", Value::String(_)) => scope.lookup_recursive_ref().ok(),
                _ => None,
            };
            if let Some((part, scope, draft)) = target.map(Resolved::into_inner) {
                self.in_place(part, &scope, draft, depth + 1)?;
            }
            let mut follow = |part| {
                let (scope, draft) = enter(part, scope, draft);
                self.in_place(part, &scope, draft, depth + 1)
            };
            match (key.as_str(), value) {
                ("allOf" | "anyOf" | "oneOf", Value::Array(parts)) => {
                    parts.iter().try_for_each(follow)?
                }
                ("dependentSchemas" | "dependencies", Value::Object(parts)) => {
                    parts.values().try_for_each(follow)?
                }
                ("not" | "if" | "then" | "else", part) => follow(part)?,
                _ => {}
            }
        }
        Ok(())
    }
}

/// A part with an `$id` or a `$schema` of its own changes what the references in it mean.
fn enter<'r>(part: &Value, scope: &Resolver<'r>, draft: Draft) -> (Resolver<'r>, Draft) {
    let draft = draft.detect(part);
    (
        scope
            .in_subresource(draft.create_resource_ref(part))
            .unwrap_or_else(|_| scope.clone()),
        draft,
    )
}
