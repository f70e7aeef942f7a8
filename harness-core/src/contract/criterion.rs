use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeOwned},
    ser::SerializeMap,
};
use serde_json::{Map, Value};

use crate::{mask::Masker, schema::typed, text::shorten};

/// One thing to prove, as data: a name, a kind of verifier, and arguments.
///
/// | In code | In a file | The verifier's arguments |
/// |---|---|---|
/// | `("refunded", Order { id: 7 })` | `refunded: {id: 7}` | `{id: 7}` |
/// | `("run", "cargo test")` | `run: cargo test` | `"cargo test"`, or `{run: "cargo test"}` |
/// | `Criterion::new("run", "make").with("protect", ["tests/**"])` | both keys | `{run: "make", protect: […]}` |
/// | `"reviewed"` | `reviewed` | none; one word must name a verifier |
/// | `Criterion::optional("reviewed")` | `optional: reviewed` | none; with no such verifier, it is not verified |
/// | `"mobile flow reviewed"` | `mobile flow reviewed` | the same, since a sentence need not name one |
///
/// ```
/// let tests = harness_core::Criterion::new("run", "cargo test").with("protect", ["tests/**"]).named("tests pass");
/// assert_eq!((tests.kind(), &*tests.name()), ("run", "tests pass"));
/// ```
#[derive(Clone, Debug)]
pub struct Criterion {
    name: Option<String>,
    /// As written. The first key is the kind; a sentence has none.
    keys: Vec<(String, Value)>,
    /// Why arguments given in code could not be turned into JSON.
    pub(crate) problem: Option<String>,
    source: Option<CriterionSource>,
}

/// The key under which JSON holds a criterion's source.
const SOURCE: &str = "$source";

/// The file in which a criterion is written. A verifier that searches files uses it to skip the criterion's own text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CriterionSource {
    /// An absolute path, or one from the workspace's root.
    pub path: String,
    /// Where the definition ends, if it takes only the top of the file, as front matter does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_line: Option<usize>,
}

/// Criteria are equal wherever they are written.
impl PartialEq for Criterion {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.keys == other.keys && self.problem == other.problem
    }
}

impl Criterion {
    pub(crate) const OPTIONAL: &str = "optional";

    /// A criterion for the verifier `kind`, which the harness need not have. Without it, the run starts all the same,
    /// and the criterion is reported as not verified.
    pub fn optional(kind: &str) -> Self {
        Self::new(Self::OPTIONAL, kind)
    }

    pub(crate) fn optional_kind(&self) -> Option<&str> {
        match self.keys.as_slice() {
            [(key, Value::String(kind))] if key == Self::OPTIONAL => Some(kind),
            _ => None,
        }
    }

    /// A criterion for the verifier that is registered as `kind`.
    pub fn new(kind: &str, args: impl Serialize) -> Self {
        Self {
            name: None,
            keys: Vec::new(),
            problem: None,
            source: None,
        }
        .with(kind, args)
    }

    /// Adds an argument.
    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        match serde_json::to_value(value) {
            Ok(value) => self.keys.push((key.into(), value)),
            Err(error) => self.problem = Some(format!("`{key}` is not JSON: {error}")),
        }
        self
    }

    /// Sets what the model and the receipt call it.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets where it is written. [`Contract::from_file`](crate::Contract::from_file) and rule files do this.
    pub fn with_source(mut self, source: Option<CriterionSource>) -> Self {
        self.source = source;
        self
    }

    /// Where it is written, if that was recorded.
    pub fn source(&self) -> Option<&CriterionSource> {
        self.source.as_ref()
    }

    /// What the model and the receipt call it: its name, or else its kind and arguments.
    pub fn name(&self) -> String {
        let written = || match self.keys.first() {
            Some((_, Value::String(kind))) if self.optional_kind().is_some() => kind.clone(),
            Some((kind, Value::String(text))) => format!("{kind} {text}"),
            Some((kind, Value::Null)) => kind.clone(),
            Some((kind, args)) => format!("{kind} {args}"),
            None => String::new(),
        };
        self.name
            .clone()
            .filter(|name| !name.trim().is_empty())
            .unwrap_or_else(|| shorten(&written(), 200).replace('\n', " "))
    }

    /// The kind of verifier that it needs. For a bare sentence, the sentence.
    pub fn kind(&self) -> &str {
        self.keys
            .first()
            .map(|(kind, _)| kind)
            .or(self.name.as_ref())
            .map_or("", String::as_str)
    }

    /// The arguments as `T`. A key that `T` does not have is an error, whatever `T`'s serde attributes.
    pub fn args<T: DeserializeOwned>(&self) -> Result<T, String> {
        let all = || self.keys.iter().cloned();
        let declared = fields_of::<T>();
        // In `unchanged: {optional: vendor}`, the map is the value of `unchanged` and not a set of arguments.
        let is_marked = |kind: &str, fields: &Map<_, _>| {
            let has_field = |name: &str| declared.is_some_and(|declared| declared.contains(&name));
            fields.contains_key(Self::OPTIONAL) && has_field(kind) && !has_field(Self::OPTIONAL)
        };
        let args = match self.keys.as_slice() {
            [(kind, Value::Object(fields)), ..] if is_marked(kind, fields) => all().collect(),
            [] | [(_, Value::Null)] => Value::Object(Map::new()),
            [(_, Value::Object(fields)), ..] => {
                fields.clone().into_iter().chain(all().skip(1)).collect()
            }
            // A lone value stands for itself unless `T` is a struct, which finds it under the kind.
            [(_, value)] if declared.is_none() => value.clone(),
            _ => all().collect(),
        };
        let mut given = args.as_object().into_iter().flat_map(Map::keys);
        if let Some((fields, key)) =
            declared.and_then(|f| Some((f, given.find(|key| !f.contains(&key.as_str()))?)))
        {
            let error: de::value::Error = de::Error::unknown_field(key, fields);
            return Err(crate::document::with_suggestion(&error.to_string()));
        }
        typed(&args).map_err(|problem| crate::document::with_suggestion(&problem))
    }

    pub(crate) fn is_sentence(&self) -> bool {
        self.keys.is_empty()
    }

    /// Makes the first key that `is_kind` accepts the [kind](Self::kind), since a file may list keys in any order.
    /// A harness does this with its own verifiers' kinds. Call it if you pick a verifier for a criterion yourself.
    ///
    /// ```
    /// let mut tests = harness_core::Criterion::new("protect", "tests").with("run", "cargo test");
    /// tests.find_kind(|key| key == "run");
    /// assert_eq!(tests.kind(), "run");
    /// ```
    pub fn find_kind(&mut self, is_kind: impl Fn(&str) -> bool) {
        if let Some(at) = self.keys.iter().position(|(key, _)| is_kind(key)) {
            self.keys[..=at].rotate_right(1);
        }
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|(key, _)| key.as_str())
    }

    pub(crate) fn mask(&mut self, masker: &Masker) {
        self.name = self
            .name
            .as_deref()
            .map(|name| masker.text(name).into_owned());
        for (_, value) in &mut self.keys {
            masker.json(value);
        }
    }
}

/// The fields of `T` if it is a plain struct, learnt by letting it ask for them.
fn fields_of<T: DeserializeOwned>() -> Option<&'static [&'static str]> {
    struct Probe<'a>(&'a mut Option<&'static [&'static str]>);

    impl<'de> Deserializer<'de> for Probe<'_> {
        type Error = de::value::Error;

        fn deserialize_any<V: de::Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(de::Error::custom("only probing"))
        }

        fn deserialize_struct<V: de::Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = Some(fields);
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut fields = None;
    let _ = T::deserialize(Probe(&mut fields));
    fields
}

impl From<&str> for Criterion {
    fn from(sentence: &str) -> Self {
        Self {
            name: Some(sentence.into()),
            keys: Vec::new(),
            problem: None,
            source: None,
        }
    }
}

impl From<String> for Criterion {
    fn from(sentence: String) -> Self {
        sentence.as_str().into()
    }
}

impl<A: Serialize> From<(&str, A)> for Criterion {
    fn from((kind, args): (&str, A)) -> Self {
        Self::new(kind, args)
    }
}

impl Serialize for Criterion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.is_sentence() {
            return serializer.serialize_str(self.kind());
        }
        let mut map = serializer.serialize_map(None)?;
        self.name
            .iter()
            .try_for_each(|name| map.serialize_entry("name", name))?;
        self.keys
            .iter()
            .try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        self.source
            .iter()
            .try_for_each(|source| map.serialize_entry(SOURCE, source))?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for Criterion {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Written;

        impl<'de> de::Visitor<'de> for Written {
            type Value = Criterion;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a sentence, or a check such as `run: cargo test`")
            }

            fn visit_str<E: de::Error>(self, sentence: &str) -> Result<Criterion, E> {
                Ok(sentence.into())
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Criterion, A::Error> {
                let mut criterion = Criterion {
                    name: None,
                    keys: Vec::new(),
                    problem: None,
                    source: None,
                };
                while let Some(key) = map.next_key::<String>()? {
                    if criterion
                        .keys()
                        .chain(criterion.name.as_ref().map(|_| "name"))
                        .any(|known| known == key)
                    {
                        return Err(de::Error::custom(format!("`{key}` is given twice")));
                    }
                    if criterion.keys.len() >= 100 {
                        return Err(de::Error::custom("a check may have 100 keys at most"));
                    }
                    match key.as_str() {
                        "name" => criterion.name = map.next_value()?,
                        SOURCE => criterion.source = map.next_value()?,
                        _ => criterion.keys.push((key, map.next_value()?)),
                    }
                }
                Ok(criterion)
            }
        }

        deserializer.deserialize_any(Written)
    }
}
