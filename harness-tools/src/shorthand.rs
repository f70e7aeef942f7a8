//! Blocks of settings that may be written as just their main list.

/// Implements `Deserialize` for a block that is written as one item, a list or a map.
///
/// `$fields` is its map form, derived with `serde(remote)`: deriving on a public type itself would give it a public
/// `deserialize` that refuses the short forms.
macro_rules! shorthand {
    ($block:ty, $fields:ty, $from_list:expr) => {
        impl<'de> serde::Deserialize<'de> for $block {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                use serde::de::{Error, MapAccess, SeqAccess, Visitor, value};

                struct AnyForm(fn(Vec<String>) -> $block);

                impl<'de> Visitor<'de> for AnyForm {
                    type Value = $block;

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str("text, a list or a map")
                    }

                    fn visit_unit<E: Error>(self) -> Result<$block, E> {
                        <$fields>::deserialize(value::MapDeserializer::new(std::iter::empty::<(
                            (),
                            (),
                        )>()))
                    }

                    fn visit_str<E: Error>(self, item: &str) -> Result<$block, E> {
                        Ok(self.0(vec![item.into()]))
                    }

                    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<$block, A::Error> {
                        Vec::deserialize(value::SeqAccessDeserializer::new(items)).map(self.0)
                    }

                    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<$block, A::Error> {
                        <$fields>::deserialize(value::MapAccessDeserializer::new(fields))
                    }
                }

                deserializer.deserialize_any(AnyForm($from_list))
            }
        }
    };
}
pub(crate) use shorthand;
