//! Blocks of settings that may be written as just their main list.

use std::{fmt, marker::PhantomData};

use serde::de::{
    Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor,
    value::{MapAccessDeserializer, SeqAccessDeserializer},
};

pub(crate) trait Shorthand: Sized {
    fn from_list(items: Vec<String>) -> Self;
    fn from_fields<'de, D: Deserializer<'de>>(fields: D) -> Result<Self, D::Error>;
}

/// Implements `Deserialize` for a block. `$fields` is its map form, derived with `serde(remote)`: deriving on a public
/// type itself would give it a public `deserialize` that refuses the short forms.
macro_rules! shorthand {
    ($block:ty, $fields:ty, |$list:ident| $from_list:expr) => {
        impl $crate::shorthand::Shorthand for $block {
            fn from_list($list: Vec<String>) -> Self {
                $from_list
            }

            fn from_fields<'de, D: serde::Deserializer<'de>>(fields: D) -> Result<Self, D::Error> {
                <$fields>::deserialize(fields)
            }
        }

        impl<'de> serde::Deserialize<'de> for $block {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::shorthand::read(deserializer)
            }
        }
    };
}
pub(crate) use shorthand;

pub(crate) fn read<'de, T: Shorthand, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    deserializer.deserialize_any(Either(PhantomData))
}

/// An empty list allows nothing, unlike no list.
#[cfg(feature = "mcp")]
pub(crate) fn given<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    harness_core::document::names(deserializer).map(Some)
}

struct Either<T>(PhantomData<T>);

impl<'de, T: Shorthand> Visitor<'de> for Either<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a list or a map")
    }

    fn visit_unit<E: Error>(self) -> Result<T, E> {
        T::from_fields(serde::de::value::MapDeserializer::new(std::iter::empty::<((), ())>()))
    }

    fn visit_str<E: Error>(self, item: &str) -> Result<T, E> {
        Ok(T::from_list(vec![item.into()]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<T, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(T::from_list)
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<T, A::Error> {
        T::from_fields(MapAccessDeserializer::new(fields))
    }
}
