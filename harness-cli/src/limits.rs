//! Limits as a file or a command line gives them: some set, some lifted, and the rest left as they are.

use std::{fmt::Display, str::FromStr};

use harness_core::{Limits, Money, TimeSpan, Value};
use serde::{Deserialize, Deserializer, de};

/// One limit. Only the word `none` lifts it, so a value that was left blank never does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cap<T>(pub Option<T>);

impl<T: FromStr<Err: Display>> FromStr for Cap<T> {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(Self(None));
        }
        let wrong = |why: T::Err| match why.to_string() {
            why if why.starts_with('`') => format!("{why}, or `none` for no limit"),
            _ => "write a whole number in digits alone, or `none` for no limit".into(),
        };
        text.trim()
            .parse()
            .map(|limit| Self(Some(limit)))
            .map_err(wrong)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Cap<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        value
            .as_str()
            .map_or_else(|| value.to_string().parse(), str::parse)
            .map_err(de::Error::custom)
    }
}

/// Changes to a set of [`Limits`]: the `limits:` block, and the flags of the same names.
///
/// ```
/// use harness_cli::LimitSettings;
/// use harness_core::{Limits, document::Document};
///
/// let changes: LimitSettings = Document::new("limits.yaml", "{steps: 5, time: none}").parse()?;
/// let limits = changes.over(Limits::default());
/// assert_eq!((limits.steps, limits.time, limits.tokens), (Some(5), None, Some(10_000_000)));
/// # harness_core::Result::<()>::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(about = None, long_about = None, next_help_heading = "Limits (`none` lifts one)")]
#[non_exhaustive]
pub struct LimitSettings {
    /// Requests to a model.
    #[arg(long, value_name = "N")]
    pub steps: Option<Cap<u64>>,
    /// Time at work, like 90s or 10m.
    #[arg(long)]
    pub time: Option<Cap<TimeSpan>>,
    /// Input and output tokens. Cached input counts a tenth.
    #[arg(long, value_name = "N")]
    pub tokens: Option<Cap<u64>>,
    /// Money.
    #[arg(long, value_name = "DOLLARS")]
    pub cost: Option<Cap<Money>>,
    /// Claims to be done that a check may refute.
    #[arg(long, value_name = "N")]
    pub verifications: Option<Cap<u64>>,
    /// External, irreversible or destructive calls.
    #[arg(long, value_name = "N")]
    pub destructive: Option<Cap<u64>>,
}

macro_rules! for_each_limit {
    ($($limit:ident),*) => {
        impl LimitSettings {
            /// `limits` with these changes.
            pub fn over(&self, mut limits: Limits) -> Limits {
                $(limits.$limit = self.$limit.map_or(limits.$limit, |cap| cap.0);)*
                limits
            }

            /// The limits that the file has changed since it gave `before`, where `defaults` are those that it starts from.
            ///
            /// A resumed run applies these over its own limits. Deleting a money limit is no change: only `none` lifts one.
            #[must_use]
            pub fn edited_since(&self, before: Limits, defaults: Limits) -> Self {
                let now = self.over(defaults);
                let edits = Self { $($limit: (now.$limit != before.$limit).then_some(Cap(now.$limit))),* };
                Self { cost: self.cost.and(edits.cost), ..edits }
            }
        }

        impl From<Limits> for LimitSettings {
            fn from(limits: Limits) -> Self {
                Self { $($limit: Some(Cap(limits.$limit))),* }
            }
        }
    };
}
for_each_limit!(steps, time, tokens, cost, verifications, destructive);
