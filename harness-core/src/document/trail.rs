//! Finds a value's line by parsing its document again and failing at that value, so that the parser reports the line.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// The message of the error that marks the value.
pub(super) const FOUND: &str = "the trail ends here";

/// A search for the value that some keys, texts and list indexes lead to.
#[derive(Clone, Copy, Default)]
pub(super) struct Trail<'a> {
    /// The words still to be found: none at the value itself, and `None` in a branch that cannot hold it.
    words: Option<&'a [&'a str]>,
    at_top: bool,
}

impl<'a> Trail<'a> {
    pub(super) fn new(words: &'a [&'a str]) -> Self {
        Self {
            words: Some(words),
            at_top: true,
        }
    }

    /// The search under the key or index `name`. The first word and an index must match at once, and any other word
    /// may lie deeper.
    fn enter(self, name: &str) -> Self {
        match self.words {
            Some([word, rest @ ..]) if *word == name => Self {
                words: Some(rest),
                at_top: false,
            },
            Some([word, ..]) if self.at_top || is_index(word) => Self::default(),
            _ => self,
        }
    }

    fn fail_if_found<E: Error>(self) -> Result<Self, E> {
        if let Some([]) = self.words {
            Err(E::custom(FOUND))
        } else {
            Ok(self)
        }
    }
}

fn is_index(word: &str) -> bool {
    word.starts_with('[') && word.trim_matches(['[', ']']).parse::<usize>().is_ok()
}

/// Reading a key gives the search for that key's value.
impl<'de> DeserializeSeed<'de> for Trail<'_> {
    type Value = Self;
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E: Error>(self, value: $type) -> Result<Self, E> {
            self.enter(&value.to_string()).fail_if_found()
        }
    )*};
}

impl<'de> Visitor<'de> for Trail<'_> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_str: &str, visit_bool: bool, visit_u64: u64, visit_i64: i64, visit_f64: f64);

    fn visit_unit<E: Error>(self) -> Result<Self, E> {
        self.fail_if_found()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        let mut index = 0;
        while items
            .next_element_seed(self.enter(&format!("[{index}]")))?
            .is_some()
        {
            index += 1;
        }
        self.fail_if_found()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        while let Some(under_key) = map.next_key_seed(self)? {
            map.next_value_seed(under_key)?;
        }
        self.fail_if_found()
    }
}
