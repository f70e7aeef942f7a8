//! JSON Schema ignores a keyword that it does not know, so a slip in one would let anything pass.

use harness_core::Value;

use crate::verifier::require;

/// The keywords that constrain a value: by themselves, by one schema or a list of them, and by a map of them.
const PLAIN: &str = "$ref $dynamicRef $recursiveRef type enum const format pattern required dependentRequired \
    multipleOf minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems uniqueItems \
    minContains maxContains minProperties maxProperties contentEncoding contentMediaType";
const NESTING: &str = "allOf anyOf oneOf not if then else items prefixItems additionalItems unevaluatedItems contains \
    additionalProperties unevaluatedProperties propertyNames";
const MAPPING: &str = "properties patternProperties dependentSchemas dependencies";
/// The keywords that constrain nothing, and whose value may look like a field's type.
const NOTES: &str = "title description default example $comment $id $anchor $dynamicAnchor";
const TYPES: &str = "string number integer boolean array object";

fn among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

fn keywords() -> impl Iterator<Item = &'static str> {
    [PLAIN, NESTING, MAPPING].into_iter().flat_map(|words| words.split(' '))
}

/// Refuses a schema that checks nothing, or a part of which seems meant to and does not.
pub(super) fn check(schema: &Value) -> Result<(), String> {
    check_part(schema, "#")?;
    let constrains = *schema == false || keywords().any(|keyword| schema.get(keyword).is_some());
    require(constrains, "it checks nothing; give it a keyword such as `type` or `required`, or leave it out")
}

fn check_part(part: &Value, at: &str) -> Result<(), String> {
    if let Value::Array(parts) = part {
        return parts.iter().zip(0..).try_for_each(|(part, n)| check_part(part, &format!("{at}/{n}")));
    }
    let has = |keyword: &str| part.get(keyword).is_some();
    let lacks_fields = !has("properties") && (part["type"] == "object" || !keywords().any(has));
    for (key, value) in part.as_object().into_iter().flatten() {
        if among(NESTING, key) {
            check_part(value, &format!("{at}/{key}"))?;
        } else if among(MAPPING, key) || among("$defs definitions", key) {
            let mut parts = value.as_object().into_iter().flatten();
            parts.try_for_each(|(name, part)| check_part(part, &format!("{at}/{key}/{name}")))?;
        } else if !among(PLAIN, key) && !among(NOTES, key) && !key.starts_with("x-") && !key.ends_with("Type") {
            let ignored = format!("`{key}` at {at} is not a keyword, and would be ignored");
            if let Some(meant) = keywords().find(|keyword| !has(keyword) && is_slip(key, keyword)) {
                return Err(format!("{ignored}. Did you mean `{meant}`? If it is your own, call it `x-{key}`."));
            }
            let is_type = |value: &Value| value.as_str().is_some_and(|kind| among(TYPES, kind));
            let is_required = part["required"].as_array().is_some_and(|names| names.iter().any(|name| name == key));
            let is_field = if is_type(&value["type"]) {
                lacks_fields || is_required || has("properties")
            } else {
                is_type(value) && (lacks_fields || is_required)
            };
            if is_field {
                let way = format!("Write a field like `properties: {{{key}: {{type: …}}}}`");
                return Err(format!("{ignored}. {way}. If it is your own, call it `x-{key}`."));
            }
        }
    }
    Ok(())
}

/// Whether `key` is `keyword` but for case, separators and one slip after the first letter, or a usual short form.
/// Anything looser takes real extensions, such as `propertyOrder` and `@type`, for slips.
fn is_slip(key: &str, keyword: &str) -> bool {
    let short = [("ref", "$ref"), ("min", "minimum"), ("max", "maximum"), ("property", "properties")];
    let plain = |word: &str| word.trim_end().to_lowercase().replace(['_', '-'], "").into_bytes();
    let (ours, theirs) = (plain(key), plain(keyword));
    let same = ours.iter().zip(&theirs).take_while(|(a, b)| a == b).count();
    let is_near = match (&ours[same..], &theirs[same..]) {
        ([], []) => true,
        _ if same == 0 || theirs.len() < 4 => false,
        ([a, b, ours @ ..], [c, d, theirs @ ..]) if (a, b, ours) == (d, c, theirs) => true,
        (ours, theirs) => [(1, 0), (0, 1), (1, 1)]
            .into_iter()
            .any(|(a, b)| ours.get(a..).is_some_and(|it| Some(it) == theirs.get(b..))),
    };
    short.contains(&(key, keyword)) || (is_near && !key.starts_with('_'))
}
