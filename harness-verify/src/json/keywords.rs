//! JSON Schema ignores a keyword that it does not know, so a typo in one would let anything pass.

use harness_core::{Value, text::suggestion};

use crate::halt::require;

/// The keywords that constrain a value: by themselves, by one schema or a list of them, and by a map of them.
const PLAIN: &str = "$ref $dynamicRef $recursiveRef type enum const format pattern required dependentRequired \
    multipleOf minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems uniqueItems \
    minContains maxContains minProperties maxProperties contentEncoding contentMediaType";
const NESTING: &str = "allOf anyOf oneOf not if then else items prefixItems additionalItems unevaluatedItems contains \
    additionalProperties unevaluatedProperties propertyNames";
const MAPPING: &str = "properties patternProperties dependentSchemas dependencies";
/// The keywords of JSON Schema and OpenAPI that constrain nothing.
const ANNOTATIONS: &str = "$schema $id $anchor $dynamicAnchor $recursiveAnchor $vocabulary $comment title description \
    default example examples deprecated readOnly writeOnly contentSchema nullable discriminator externalDocs xml";

fn among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

fn keywords() -> impl Iterator<Item = &'static str> {
    [PLAIN, NESTING, MAPPING]
        .into_iter()
        .flat_map(|words| words.split(' '))
}

/// Refuses a schema that checks nothing, or that has an unknown keyword which is not among the `optional` ones.
pub(super) fn check(schema: &Value, optional: &[String]) -> Result<(), String> {
    check_part(schema, "#", optional)?;
    let constrains = *schema == false || keywords().any(|keyword| schema.get(keyword).is_some());
    require(
        constrains,
        "it checks nothing; give it a keyword such as `type` or `required`, or leave it out",
    )
}

fn check_part(part: &Value, at: &str, optional: &[String]) -> Result<(), String> {
    if let Value::Array(parts) = part {
        return parts
            .iter()
            .zip(0..)
            .try_for_each(|(part, n)| check_part(part, &format!("{at}/{n}"), optional));
    }
    for (key, value) in part.as_object().into_iter().flatten() {
        // Draft 4 writes `$id` as `id`.
        let is_annotation =
            among(ANNOTATIONS, key) || (key == "id" && part.get("$schema").is_some());
        if among(NESTING, key) {
            check_part(value, &format!("{at}/{key}"), optional)?;
        } else if among(MAPPING, key) || among("$defs definitions", key) {
            let mut parts = value.as_object().into_iter().flatten();
            parts.try_for_each(|(name, part)| {
                check_part(part, &format!("{at}/{key}/{name}"), optional)
            })?;
        } else if !(among(PLAIN, key)
            || is_annotation
            || key.starts_with("x-")
            || optional.contains(key))
        {
            return Err(format!(
                "`{key}` at {at} is not a keyword, and would be ignored.{} Write a field like \
                 `properties: {{{key}: {{type: …}}}}`. To have it ignored, add `optional_keywords: [{key:?}]` to the check.",
                suggestion(key, keywords())
            ));
        }
    }
    Ok(())
}
