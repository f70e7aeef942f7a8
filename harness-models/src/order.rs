//! A model writes fields in the order that their schema lists them, and JSON maps sort their keys. Asked for `new`
//! before `old`, or a verdict before its reasons, it does worse. A schema's `required` keeps the declared order.

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;

/// `value` as JSON, with the required properties of every schema in it first and as declared.
pub(crate) fn in_order(value: &Value) -> String {
    serde_json::to_string(&Ordered { value, first: &[] })
        .expect("a JSON value can be written to memory")
}

struct Ordered<'a> {
    value: &'a Value,
    first: &'a [Value],
}

impl Serialize for Ordered<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.value {
            Value::Array(items) => {
                serializer.collect_seq(items.iter().map(|value| Ordered { value, first: &[] }))
            }
            Value::Object(fields) => {
                let mut sorted: Vec<_> = fields.iter().collect();
                sorted.sort_by_cached_key(|(key, _)| {
                    self.first
                        .iter()
                        .position(|name| name == *key)
                        .unwrap_or(usize::MAX)
                });
                let required = self.value["required"]
                    .as_array()
                    .map_or(&[][..], Vec::as_slice);
                let mut map = serializer.serialize_map(Some(fields.len()))?;
                for (key, value) in sorted {
                    map.serialize_entry(
                        key,
                        &Ordered {
                            value,
                            first: if key == "properties" { required } else { &[] },
                        },
                    )?;
                }
                map.end()
            }
            other => other.serialize(serializer),
        }
    }
}

#[test]
fn required_properties_come_first_as_declared() {
    let schema = serde_json::json!([{"properties": {"all": 1, "new": 2, "old": 3}, "required": ["old", "new"]}]);
    assert_eq!(
        in_order(&schema),
        r#"[{"properties":{"old":3,"new":2,"all":1},"required":["old","new"]}]"#
    );
}
