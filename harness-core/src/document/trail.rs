//! Finds a value's line by reading its document again and failing there, so that the parser says where it is.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// The message of the error that marks the trail's end.
pub(crate) const FOUND: &str = "the trail ends here";

#[derive(Clone, Copy)]
pub(crate) struct Trail<'a> {
    /// The words still to be found. With none left, the value at hand is the one.
    words: &'a [&'a str],
    at_top: bool,
}

impl<'a> Trail<'a> {
    pub(crate) fn new(words: &'a [&'a str]) -> Self {
        Self { words, at_top: true }
    }

    /// The trail inside the key or place that is called `name`, unless it cannot lead there.
    fn inside(self, name: &str) -> Option<Self> {
        match self.words {
            [word, words @ ..] if *word == name => Some(Self { words, at_top: false }),
            [word, ..] if self.at_top || is_place(word) => None,
            _ => Some(self),
        }
    }

    fn arrive<E: Error>(self) -> Result<(), E> {
        if self.words.is_empty() { Err(E::custom(FOUND)) } else { Ok(()) }
    }
}

fn is_place(word: &str) -> bool {
    word.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).is_some_and(|place| place.parse::<usize>().is_ok())
}

impl<'de> DeserializeSeed<'de> for Trail<'_> {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E: Error>(self, value: $type) -> Result<(), E> {
            self.inside(&value.to_string()).map_or(Ok(()), Self::arrive)
        }
    )*};
}

impl<'de> Visitor<'de> for Trail<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_str: &str, visit_bool: bool, visit_u64: u64, visit_i64: i64, visit_f64: f64);

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.arrive()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        for place in 0.. {
            let item = match self.inside(&format!("[{place}]")) {
                Some(trail) => items.next_element_seed(trail)?,
                None => items.next_element::<IgnoredAny>()?.map(drop),
            };
            if item.is_none() {
                break;
            }
        }
        self.arrive()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(inside) = map.next_key_seed(Key(self))? {
            match inside {
                Some(trail) => map.next_value_seed(trail)?,
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        self.arrive()
    }
}

/// Reads a key, and gives the trail to follow in its value.
struct Key<'a>(Trail<'a>);

impl<'de, 'a> DeserializeSeed<'de> for Key<'a> {
    type Value = Option<Trail<'a>>;
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<'a> Visitor<'_> for Key<'a> {
    type Value = Option<Trail<'a>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<Self::Value, E> {
        self.0.inside(key).map(|trail| trail.arrive().map(|()| trail)).transpose()
    }
}
