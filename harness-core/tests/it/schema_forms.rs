//! A schema is rewritten to be quick to apply. It must still accept just what it says.

use harness_core::{
    Decision, ToolSpec, Value, json,
    schema::tag_first,
    testing::{self, Kit},
};
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::{select, subsequence},
    strategy::ValueTree,
    test_runner::TestRunner,
};

use crate::schemas::Raw;

const FIELDS: &[&str] = &["op", "of", "else"];

fn schema() -> impl Strategy<Value = Value> {
    let leaves = json!([{"const": "a"}, {"const": "b"}, {"enum": ["a"]}, {"enum": ["a", "b"]}, {"type": "string"}, {}]);
    select(leaves.as_array().unwrap().clone()).prop_recursive(3, 16, 3, |inner| {
        let record = (
            btree_map(select(FIELDS), inner.clone(), 1..3),
            subsequence(FIELDS, 0..2),
        )
            .prop_map(|(fields, required)| json!({"properties": fields, "required": required}));
        let tagged = (select(&["a", "b"][..]), inner.clone()).prop_map(
            |(tag, of)| json!({"properties": {"op": {"const": tag}, "of": of}, "required": ["op"]}),
        );
        let form =
            prop_oneof![3 => record.clone(), 5 => tagged, 1 => Just(json!({"required": ["of"]}))];
        let rules =
            json!([{}, {}, {}, {"additionalProperties": true}, {"patternProperties": {"^e": {}}}]);
        let rules = select(rules.as_array().unwrap().clone());
        let forms = (
            rules,
            select(&["oneOf", "anyOf", "allOf"][..]),
            vec(form, 1..3),
        );
        prop_oneof![
            2 => record,
            3 => forms.prop_map(|(mut union, how, forms)| {
                union[how] = forms.into();
                union
            }),
            1 => inner.prop_map(|item| json!({"items": item})),
        ]
    })
}

fn value() -> impl Strategy<Value = Value> {
    select(vec![json!("a"), json!("b"), json!(1)]).prop_recursive(3, 8, 2, |inner| {
        let record =
            btree_map(select(FIELDS), inner.clone(), 0..3).prop_map(|fields| json!(fields));
        prop_oneof![4 => record, 1 => vec(inner, 1).prop_map(Value::from)]
    })
}

/// Moves each record and each set of forms in `schema` to a definition of its own.
fn hoist(schema: &mut Value, definitions: &mut Value) {
    let is_part = ["properties", "oneOf", "anyOf", "allOf"]
        .iter()
        .any(|key| schema.get(key).is_some());
    match schema {
        Value::Array(items) => items.iter_mut().for_each(|item| hoist(item, definitions)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|field| hoist(field, definitions)),
        _ => {}
    }
    if is_part {
        let name = format!("d{}", definitions.as_object().unwrap().len());
        definitions[&name] = std::mem::replace(schema, json!({"$ref": format!("#/$defs/{name}")}));
    }
}

#[tokio::test]
async fn what_is_applied_accepts_what_the_model_is_shown_with_references_or_without() {
    let (mut runner, mut outcomes) = (TestRunner::deterministic(), [0, 0]);
    for _ in 0..200 {
        let (mut part, values) = (schema(), vec(value(), 20))
            .new_tree(&mut runner)
            .unwrap()
            .current();
        let (inline, mut definitions) = (
            json!({"type": "object", "properties": {"it": part}}),
            json!({}),
        );
        hoist(&mut part, &mut definitions);
        let referring = json!({"type": "object", "properties": {"it": part}, "$defs": definitions});
        let builder = |schema: &Value| {
            testing::builder()
                .tool(Raw(schema.clone()))
                .policy(harness_core::policy(|_| Decision::Allow))
        };
        let [open, tagged] =
            [&inline, &tag_first(&referring)].map(|it| jsonschema::validator_for(it).unwrap());
        for declared in [&inline, &referring] {
            let ToolSpec { schema: shown, .. } = builder(declared)
                .build()
                .unwrap()
                .describe()
                .tools
                .remove(0);
            let (shown, kit) = (
                jsonschema::validator_for(&shown).unwrap(),
                Kit::new(builder(declared)).await,
            );
            for args in values.iter().map(|value| json!({"it": value})) {
                assert_eq!(
                    tagged.is_valid(&args),
                    open.is_valid(&args),
                    "{referring} {args}"
                );
                let called = kit.call("t", &args).await;
                assert_eq!(
                    called.failure.is_none(),
                    shown.is_valid(&args),
                    "{declared} {args}: {}",
                    called.text
                );
                outcomes[usize::from(shown.is_valid(&args))] += 1;
            }
        }
    }
    assert!(outcomes.iter().all(|count| *count > 300), "{outcomes:?}");
}

#[test]
fn a_tag_is_found_behind_a_reference_and_beside_it_unless_the_draft_ignores_that() {
    let form = json!({"$ref": "#/$defs/a", "properties": {"beside": {"const": 1}}});
    let mut schema =
        json!({"oneOf": [form], "$defs": {"a": {"properties": {"behind": {"const": 2}}}}});
    let tags = |schema: &Value| tag_first(schema)["oneOf"][0]["if"]["properties"].clone();
    assert_eq!(
        tags(&schema),
        json!({"beside": {"const": 1}, "behind": {"const": 2}})
    );
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    assert_eq!(tags(&schema), json!({"behind": {"const": 2}}));
    schema["$schema"] = json!("http://json-schema.org/draft-04/schema#");
    assert_eq!(tag_first(&schema), schema);
}
