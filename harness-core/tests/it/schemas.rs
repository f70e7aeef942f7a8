use std::collections::HashMap;

use harness_core::{
    Context, Output, Tool, ToolError, ToolSpec, Value, async_trait, json, testing, tool,
};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

async fn accepts<A: DeserializeOwned + JsonSchema + Send + 'static>(args: Value) -> bool {
    testing::call(tool("t", "", |_: A| async {}), args)
        .await
        .failure
        .is_none()
}

pub struct Raw(pub Value);

#[async_trait]
impl Tool for Raw {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("t", "", self.0.clone())
    }
    async fn call(&self, _: &Value, _: &Context) -> Result<Output, ToolError> {
        Ok(Output::text("ran"))
    }
}

#[allow(dead_code, reason = "only their schemas are used")]
mod shapes {
    use super::*;

    /// Ship a parcel.
    #[derive(Deserialize, JsonSchema)]
    pub struct Parcel {
        /// Where it goes.
        pub to: Option<Address>,
        #[serde(default)]
        pub stops: Vec<Address>,
        #[serde(default)]
        pub labels: HashMap<String, Address>,
        pub count: Option<u32>,
    }

    #[derive(Deserialize, JsonSchema)]
    pub struct Address {
        pub city: String,
    }

    #[derive(Deserialize, JsonSchema)]
    pub struct Flattened {
        pub id: u8,
        #[serde(flatten)]
        pub action: Action,
    }

    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "do")]
    pub enum Action {
        Move(Address),
        Hold { days: u8 },
    }

    #[derive(Deserialize, JsonSchema)]
    pub struct Tree {
        pub children: Vec<Tree>,
    }

    #[derive(Deserialize, JsonSchema)]
    pub struct Nothing {}
}
use shapes::*;

#[tokio::test]
async fn an_undeclared_field_is_refused_at_any_depth_and_in_any_shape() {
    let (city, extra) = (json!({"city": "Lviv"}), json!({"city": "Lviv", "x": 1}));
    assert!(accepts::<Parcel>(json!({"to": city, "stops": [city], "labels": {"any": city}})).await);
    for bad in [
        json!({"to": extra}),
        json!({"stops": [extra]}),
        json!({"labels": {"any": extra}}),
    ] {
        assert!(!accepts::<Parcel>(bad).await);
    }
    assert!(accepts::<Flattened>(json!({"id": 1, "do": "Move", "city": "Lviv"})).await);
    assert!(!accepts::<Flattened>(json!({"id": 1, "do": "Move", "city": "Lviv", "days": 2})).await);
    assert!(accepts::<Action>(json!({"do": "Hold", "days": 2})).await);
    assert!(!accepts::<Action>(json!({"do": "Hold", "days": 2, "x": 1})).await);
    assert!(accepts::<Tree>(json!({"children": [{"children": []}]})).await);
    assert!(!accepts::<Tree>(json!({"children": [{"children": [], "x": 1}]})).await);
    assert!(!accepts::<Nothing>(json!({"x": 1})).await && !accepts::<()>(json!({"x": 1})).await);
    assert!(accepts::<HashMap<String, u8>>(json!({"x": 1})).await);
}

#[tokio::test]
async fn what_only_the_type_refuses_is_refused_before_approval() {
    let result = testing::call(
        tool("t", "", |_: Parcel| async {}),
        json!({"count": 1u64 << 40}),
    )
    .await;
    assert_eq!(result.asked, None);
    crate::support::assert_has(result.text, "count: invalid value");
}

#[tokio::test]
async fn a_raw_schema_is_closed_unless_it_says_otherwise() {
    let runs =
        async |schema: Value, args: Value| testing::call(Raw(schema), args).await.text == "ran";
    let (a, b) = (
        json!({"properties": {"a": {"minimum": 100}}}),
        json!({"properties": {"b": {}}}),
    );
    assert!(
        !runs(a.clone(), json!({"a": 1})).await
            && !runs(a.clone(), json!({"a": 100, "b": 1})).await
    );
    assert!(
        runs(
            json!({"properties": {"a": {}}, "additionalProperties": true}),
            json!({"b": 1})
        )
        .await
    );

    let draft7 = "http://json-schema.org/draft-07/schema#";
    let both = json!({"$schema": draft7, "allOf": [{"$ref": "#/definitions/a"}, b], "definitions": {"a": a}});
    assert!(runs(both.clone(), json!({"a": 100, "b": 1})).await);
    assert!(!runs(both, json!({"a": 100, "c": 1})).await);
}

#[test]
fn doc_comments_become_descriptions() {
    let spec = ToolSpec::of::<Parcel>("ship", "");
    assert_eq!(&*spec.description, "Ship a parcel.");
    assert_eq!(
        spec.schema["properties"]["to"]["description"],
        "Where it goes."
    );
}

#[test]
fn a_schema_is_never_fetched() {
    let error = testing::builder()
        .tool(Raw(json!({"$ref": "file:///no/such/schema.json"})))
        .build()
        .unwrap_err();
    crate::support::assert_has(error, "tool `t`: its schema is wrong");
}

#[test]
fn a_schema_that_doubles_at_each_reference_is_refused_however_it_spells_them() {
    for (naming, name, referring, reference) in [
        ("title", "N", "$ref", "#/%24defs/N"),
        ("$anchor", "aN", "$ref", "#aN"),
        ("$dynamicAnchor", "aN", "$dynamicRef", "#aN"),
        ("$id", "N.json", "$ref", "N.json"),
        ("$id", "urn:part:N", "$ref", "urn:part:N"),
    ] {
        let check = |levels: usize| {
            let to = |at: usize| json!({referring: reference.replace('N', &at.to_string())});
            let part = |at: usize| {
                let parts = if at < levels {
                    vec![to(at + 1); 2]
                } else {
                    vec![json!({})]
                };
                (
                    at.to_string(),
                    json!({naming: name.replace('N', &at.to_string()), "allOf": parts}),
                )
            };
            let parts: Value = (0..=levels).map(part).collect();
            ToolSpec::new(
                "t",
                "",
                json!({"type": "object", "allOf": [to(0)], "$defs": parts}),
            )
            .check()
        };
        check(4).unwrap();
        crate::support::assert_has(check(40).unwrap_err(), "limit of 1000000 parts");
    }
}

/// If each level multiplied the work, this would never end.
#[tokio::test]
async fn a_deep_value_of_a_recursive_enum_is_judged_and_its_fault_named() {
    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "op")]
    #[allow(dead_code, reason = "only its schema is used")]
    enum Filter {
        And { of: Vec<Filter> },
        Or { of: Vec<Filter> },
        Not { of: Box<Filter> },
        Is { field: String },
    }
    #[derive(Deserialize, JsonSchema)]
    #[allow(dead_code, reason = "only its schema is used")]
    struct Group {
        of: Vec<Wrapping>,
    }
    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "op")]
    #[allow(dead_code, reason = "only its schema is used")]
    enum Wrapping {
        And(Group),
        Or(Group),
        Is { field: String },
    }
    #[derive(Deserialize, JsonSchema)]
    #[allow(dead_code, reason = "only its schema is used")]
    struct Find<F> {
        filter: F,
    }
    // As pydantic writes it, with each form a definition of its own.
    let forms =
        json!({"oneOf": [{"$ref": "#/$defs/And"}, {"$ref": "#/$defs/Or"}, {"$ref": "#/$defs/Is"}]});
    let group = |op| json!({"properties": {"of": {"items": forms}, "op": {"enum": [op]}}, "required": ["op"]});
    let leaf = json!({"properties": {"field": {"type": "string"}, "op": {"const": "Is"}}, "required": ["op"]});
    let by_reference = json!({"$id": "urn:find", "type": "object", "properties": {"filter": forms, "$top": {}},
        "$defs": {"And": group("And"), "Or": group("Or"), "Is": leaf}});
    for (leaf, said) in [
        (json!({"op": "Is", "field": "a"}), None),
        (
            json!({"op": "Is", "field": 1}),
            Some("/0/field`: 1 is not of type \"string\""),
        ),
        (
            json!({"op": "Is", "field": "a", "feild": 1}),
            Some("undeclared field `feild` (the fields are: `field`, `op`)"),
        ),
        (
            json!({"op": "Xor", "of": []}),
            Some("it fits none of the allowed forms"),
        ),
    ] {
        let args =
            json!({"filter": (0..30).fold(leaf, |inner, _| json!({"of": [inner], "op": "Or"}))});
        let derived = testing::call(tool("t", "", |_: Find<Filter>| async {}), &args).await;
        let wrapped = testing::call(tool("t", "", |_: Find<Wrapping>| async {}), &args).await;
        assert_eq!(
            wrapped.failure.is_some(),
            said.is_some(),
            "{}",
            wrapped.text
        );
        for called in [
            derived,
            testing::call(Raw(by_reference.clone()), &args).await,
        ] {
            assert_eq!(called.failure.is_some(), said.is_some(), "{}", called.text);
            assert!(
                called.text.contains(said.unwrap_or_default()),
                "no {said:?} in {}",
                called.text
            );
        }
    }
}

#[tokio::test]
async fn so_is_one_of_an_enum_with_its_tag_outside() {
    #[derive(Deserialize, JsonSchema)]
    #[allow(dead_code, reason = "only its schema is used")]
    enum Filter {
        All,
        And(Vec<Filter>),
        Or(Vec<Filter>),
    }
    for (leaf, fits) in [("All", true), ("Some", false)] {
        let filter = (0..30).fold(json!(leaf), |inner, _| json!({"Or": [inner]}));
        assert_eq!(
            accepts::<HashMap<String, Filter>>(json!({"filter": filter})).await,
            fits
        );
    }
}
