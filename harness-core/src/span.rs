use std::{fmt, str::FromStr, time::Duration};

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A length of time as people write it in a file: `90s`, `10m`, `1h 30m`, `2 days`, or a number of seconds.
///
/// Units go from the largest to the smallest, and only hours and smaller units take a fraction.
///
/// ```
/// use harness_core::TimeSpan;
/// assert_eq!("1h 30m".parse::<TimeSpan>().unwrap().0.as_secs(), 5400);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimeSpan(pub Duration);

impl FromStr for TimeSpan {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        parse(&text.trim().to_lowercase()).map(Self).ok_or_else(|| {
            format!("`{text}` is not a length of time; write it like 90s, 10m or 1h30m")
        })
    }
}

fn parse(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    // jiff would read `1,500s` as a second and a half.
    if text.contains(',') {
        return None;
    }
    // A `SignedDuration` has no days or weeks, and a `Span` ends at 20,000 years, short of what stands for no limit.
    let with_days = |_| {
        text.parse::<Span>()?
            .to_duration(SpanRelativeTo::days_are_24_hours())
    };
    text.parse::<SignedDuration>()
        .or_else(with_days)
        .ok()?
        .try_into()
        .ok()
}

impl fmt::Display for TimeSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_millis() {
            ms if ms > 0 && ms % 3_600_000 == 0 => write!(f, "{}h", ms / 3_600_000),
            ms if ms > 0 && ms % 60_000 == 0 => write!(f, "{}m", ms / 60_000),
            ms => write!(f, "{}s", ms as f64 / 1000.0),
        }
    }
}

impl Serialize for TimeSpan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Millions of years are as good as for ever, and unlike `Duration::MAX` they can be read back.
        serializer.collect_str(&Self(self.0.min(Duration::from_secs(1 << 48))))
    }
}

impl<'de> Deserialize<'de> for TimeSpan {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(de::Error::custom)
    }
}
