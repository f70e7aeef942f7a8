//! Blocks of settings that may also be written as `true` or `false`.

use std::fmt;

use serde::de::{
    Deserialize, Deserializer, Error, MapAccess, Unexpected, Visitor, value::MapAccessDeserializer,
};

/// A part that is on, with its settings, or off. `ON` says which it is when the file does not.
#[derive(Clone, Debug, PartialEq)]
pub struct Switch<T, const ON: bool>(pub Option<T>);

impl<T: Default, const ON: bool> Default for Switch<T, ON> {
    fn default() -> Self {
        Self(ON.then(T::default))
    }
}

impl<'de, T: Default + Deserialize<'de>, const ON: bool> Deserialize<'de> for Switch<T, ON> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Written(Self::default()))
    }
}

/// Reads a switch, and holds the value that a blank stands for.
struct Written<T, const ON: bool>(Switch<T, ON>);

impl<'de, T: Default + Deserialize<'de>, const ON: bool> Visitor<'de> for Written<T, ON> {
    type Value = Switch<T, ON>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`true`, `false`, or keys with values")
    }

    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok(self.0)
    }

    fn visit_bool<E: Error>(self, on: bool) -> Result<Self::Value, E> {
        Ok(Switch(on.then(T::default)))
    }

    fn visit_str<E: Error>(self, word: &str) -> Result<Self::Value, E> {
        match word {
            "on" | "off" => self.visit_bool(word == "on"),
            _ => Err(E::invalid_value(Unexpected::Str(word), &self)),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(fields)).map(|settings| Switch(Some(settings)))
    }
}
