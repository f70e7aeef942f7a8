//! Lists that may be written as a single item.

use std::{fmt, marker::PhantomData};

use serde::de::{
    Deserialize, Deserializer, Error, IntoDeserializer, MapAccess, SeqAccess, Visitor,
    value::{MapAccessDeserializer, SeqAccessDeserializer},
};

/// Reads a list, or one item written without the list around it, or nothing at all.
///
/// Use it as `#[serde(default, deserialize_with = "one_or_many")]`.
pub fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_any(Items {
        are_names: false,
        of: PhantomData,
    })
}

/// Like [`one_or_many`], for names and paths. It refuses `a, b`, which would be read as one name and match nothing.
pub fn names<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_any(Items {
        are_names: true,
        of: PhantomData,
    })
}

struct Items<T> {
    are_names: bool,
    of: PhantomData<T>,
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_unit<E: Error>(self) -> Result<Vec<T>, E> {
        Ok(Vec::new())
    }

    fn visit_str<E: Error>(self, item: &str) -> Result<Vec<T>, E> {
        if self.are_names && item.contains(',') && !item.contains('{') {
            return Err(E::custom(
                r#"write several as a list, like [a, b], and one with a comma like ["a,b"]"#,
            ));
        }
        T::deserialize(item.into_deserializer()).map(|item| vec![item])
    }

    fn visit_u64<E: Error>(self, item: u64) -> Result<Vec<T>, E> {
        T::deserialize(item.into_deserializer()).map(|item| vec![item])
    }

    fn visit_f64<E: Error>(self, item: f64) -> Result<Vec<T>, E> {
        T::deserialize(item.into_deserializer()).map(|item| vec![item])
    }

    fn visit_map<A: MapAccess<'de>>(self, item: A) -> Result<Vec<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(item)).map(|item| vec![item])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items))
    }
}
